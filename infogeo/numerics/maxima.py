"""The maxima of a batch of concave functions on (0, 1)."""

from collections.abc import Callable

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.progress import progress

_MAX_STEPS = 200
_BLOCK = 1 << 14


def concave_maximum(
    function: Callable[[Array, Array], Array], count: int, tolerance: float
) -> Array:
    """Give the supremum of function(t, rows), which is not negative, for each of `count` rows."""
    out = np.empty(count)
    for start in progress(range(0, count, _BLOCK), count, "maxima"):
        _climb(function, np.arange(start, min(start + _BLOCK, count)), tolerance, out)
    return out


def _climb(
    function: Callable[[Array, Array], Array], rows: Array, tolerance: float, out: Array
) -> None:
    """Narrow a bracket by parabolas until concavity bounds the top. The ends count as zero."""
    low, best, high = np.zeros(len(rows)), np.full(len(rows), 0.5), np.ones(len(rows))
    at_low, at_best, at_high = low, function(best, rows), low
    older_width = old_width = np.full(len(rows), np.inf)
    for count in range(_MAX_STEPS):
        out[rows] = at_best
        left, right = best - low, high - best
        rise, fall = (at_best - at_low) / left, (at_best - at_high) / right
        is_open = (np.maximum(rise * right, fall * left) > tolerance * at_best) & (
            high - low > 1e-12
        )
        if not is_open.any():
            return
        wider = np.where(right > left, right, -left)
        step = (rise * right - fall * left) / (rise + fall) / 2
        # Step no less than the tolerance needs, so that the far side closes in too.
        least = np.sqrt(tolerance * at_best * (high - low) / (rise + fall)) / 3
        step = np.where(abs(step) < least, np.sign(wider) * np.minimum(least, abs(wider) / 2), step)
        is_slow = (high - low > older_width / 2) & (abs(step) > np.minimum(left, right) / 2)
        step = np.where(is_slow, wider * 0.382, step)
        if count >= 5:  # the supremum may be at an end
            step = np.where(high == 1, 0.99 * right, np.where(low == 0, -0.99 * left, step))
        older_width, old_width = old_width, high - low

        columns = rows, step, low, best, high, at_low, at_best, at_high, older_width, old_width
        rows, step, low, best, high, at_low, at_best, at_high, older_width, old_width = (
            column[is_open] for column in columns
        )
        trial = best + step
        value = function(trial, rows)
        is_better = value > at_best
        edge, at_edge = np.where(is_better, best, trial), np.where(is_better, at_best, value)
        is_low = is_better == (step > 0)
        low, at_low = np.where(is_low, edge, low), np.where(is_low, at_edge, at_low)
        high, at_high = np.where(is_low, high, edge), np.where(is_low, at_high, at_edge)
        best, at_best = np.where(is_better, trial, best), np.maximum(value, at_best)
    raise ConvergenceError("the maximum over the order was not found")
