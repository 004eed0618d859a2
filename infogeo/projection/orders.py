"""Like terms of a model, such as two peaks, may trade places during a search. Put them back."""

import itertools
from collections.abc import Iterator

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.scoring import Minima
from infogeo.projection.objectives import Objective

# The parameters of one term, and of the whole model, up to which swaps are tried.
_MOST_IN_TERM, _MOST_IN_ALL = 3, 16


def keep_order(objective: Objective, start: Array, best: Minima) -> None:
    """Make, in place, every swap that keeps the value and brings x nearer to the start."""
    if start.shape[1] > _MOST_IN_ALL or np.isnan(start).any():
        return
    swaps = list(_swaps(start.shape[1]))

    def gap(x: Array) -> Array:
        return np.nansum(((x - start) / (abs(x) + abs(start))) ** 2, axis=1)

    has_swapped = True
    while has_swapped:  # which ends, since the gap falls
        has_swapped = False
        for order in swaps:
            rows = np.flatnonzero(best.is_found & (gap(best.x[:, order]) < gap(best.x) - 1e-6))
            if not len(rows):
                continue
            change = objective.value(best.x[rows][:, order], rows) - best.value[rows]
            rows = rows[abs(change) <= 10 * best.grain[rows]]
            best.x[rows], best.is_held[rows] = best.x[rows][:, order], best.is_held[rows][:, order]
            has_swapped |= bool(len(rows))


def _swaps(dim: int) -> Iterator[Array]:
    """Give each exchange of two terms whose parameters are listed by term, or by kind."""
    for size, stride, shift in itertools.product(range(1, _MOST_IN_TERM + 1), *[range(1, dim)] * 2):
        is_listed = (stride == 1 and shift >= size) or (size > 1 and shift < stride)
        for first in range(dim - shift - stride * (size - 1)) if is_listed else ():
            order, term = np.arange(dim), first + stride * np.arange(size)
            order[term], order[term + shift] = term + shift, term
            yield order
