"""Second derivatives from a gradient that may be noisy, or jump where the function has kinks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import length

_STEPS = 2 / 4.0 ** np.arange(10)
# Relative errors: the aim, the size below which a rise can only be noise, and the most to accept.
_AIM, _SETTLED, _ACCEPTED = 1e-6, 1e-4, 1e-3


class Bend(NamedTuple):
    """One column of the Hessian of each of k functions."""

    column: Array  # (k, d)
    error: Array
    # True where there is no limit to trust, and `column` is the mean over the widest step,
    # or NaN if the ends of that step decide it.
    is_rough: Array


def bend(gradient: Callable[[float, Array], Array], k: int, d: int) -> Bend:
    """Differentiate gradient(t, rows) at t = 0, in units that make the Hessian about 1."""
    slopes = np.full((len(_STEPS), k, d), np.nan)
    limits, best, least, live = slopes.copy(), slopes[0].copy(), np.full(k, np.inf), np.arange(k)
    for i, step in enumerate(_STEPS):
        slopes[i, live] = (gradient(step, live) - gradient(-step, live)) / (2 * step)
        limits[i] = slopes[i] + (slopes[i] - slopes[i - 1]) / 15
        error = length(limits[i] - limits[i - 1]) / length(limits[i]).clip(1)
        is_better = error < least
        best[is_better], least[is_better] = limits[i, is_better], error[is_better]
        live = np.flatnonzero((least > _AIM) & (is_better | (least > _SETTLED)))
        if not len(live):
            break
    # A smooth slope nears its limit as step². Between two kinks it arrives there all at once.
    gaps = np.minimum(length(slopes - best) / length(best).clip(1), 1)
    is_rough = ((gaps[:-1] > 0.1) & (gaps[1:] < gaps[:-1] / 1000)).any(axis=0) | (least > _ACCEPTED)
    error = np.where(is_rough, 0, least * length(best).clip(1))
    is_even = length(slopes[0]) < 3 * length(slopes[1]).clip(1)
    widest = np.where(is_even[:, None], slopes[0], np.nan)
    return Bend(np.where(is_rough[:, None], widest, best), error, is_rough)
