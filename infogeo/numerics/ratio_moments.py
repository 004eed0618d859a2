"""The mean of positive data and their spread, log(mean x) − mean(log x), with all its digits."""

from itertools import product

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import flat, leading
from infogeo.numerics.compiled import add_freely, fill_any_size, inlined, procedure
from infogeo.numerics.floats import two_sum
from infogeo.numerics.logs import log_gap
from infogeo.numerics.threads import cut, run_all

_TASK = 1 << 16
# Terms that are held at once: they stay in the first cache, and their sum rounds little.
_RUN = 1024


def ratio_moments(
    x: Array, shares: Array | None, with_complement: bool = False
) -> tuple[Array, ...]:
    """Give the mean along the first axis, the spread, and what the rounding of the mean lost.

    `with_complement` gives them for x and for 1 − x, along a new last axis.
    """
    rows = np.ascontiguousarray(flat(x).T).view()
    if shares is not None:
        shares = np.ascontiguousarray(flat(np.broadcast_to(leading(shares, x), x.shape)).T)
    centres = rows.sum(axis=1) / len(x) if shares is None else np.vecdot(rows, shares)
    spans = cut(slice(0, len(x)), _TASK)
    tasks = list(product(enumerate(spans), range(0, len(rows), step := max(1, _TASK // len(x)))))
    sums = np.zeros((len(spans), len(rows), 2 + with_complement))
    rows.flags.writeable = False  # which spares compiling for both kinds

    def run(number: int) -> None:
        (i, span), first = tasks[number]
        _add_up(rows, shares, centres, first, step, span.start, span.stop, sums[i])

    run_all(run, len(tasks), "infogeo")
    parts = _finished(sums.sum(axis=0), centres, len(x) if shares is None else 1)
    return tuple(parts.reshape((3, *x.shape[1:]) + (2,) * with_complement))


@inlined
def _gap(x: float, centre: float, moderate: bool) -> float:
    return log_gap(x, centre, x - centre, moderate)


@inlined
def _complement_gap(x: float, centre: float, moderate: bool) -> float:
    return log_gap(1 - x, 1 - centre, centre - x, moderate)


@inlined
def _total(terms: Array, origin: float, shares: Array | None, row: int, start: int) -> float:
    total = 0.0
    for j in range(len(terms)):
        share = 1.0 if shares is None else shares[row, np.uint64(start + j)]
        total = add_freely(total, share * (terms[j] - origin))
    return total


@procedure
def _add_up(
    x: Array,
    shares: Array | None,
    centres: Array,
    first: int,
    count: int,
    start: int,
    stop: int,
    sums: Array,
) -> None:
    """Add x − centre and the gaps from the centre, over some columns of `count` rows."""
    buffer = np.empty(_RUN)
    for i in range(first, min(first + count, len(x))):
        for j in range(start, stop, _RUN):
            run = x[i, j : min(j + _RUN, stop)]
            terms = buffer[: len(run)]
            sums[i, 0] += _total(run, centres[i], shares, i, j)
            fill_any_size(terms, _gap, (run, centres[i]), (run,))
            sums[i, 1] += _total(terms, 0.0, shares, i, j)
            if sums.shape[1] > 2:
                fill_any_size(terms, _complement_gap, (run, centres[i]), (run,))
                sums[i, 2] += _total(terms, 0.0, shares, i, j)


@procedure
def _finished(sums: Array, centres: Array, total: int) -> Array:
    """Move from the rough centres to the means."""
    parts = np.empty((3, len(centres), sums.shape[1] - 1))
    for i in range(len(centres)):
        for j in range(parts.shape[2]):
            shift, gap = sums[i, 0] / total, sums[i, 1 + j] / total
            centre, error = two_sum(1.0, -centres[i]) if j else (centres[i], 0.0)
            shift = -shift if j else shift
            mean, parts[2, i, j] = two_sum(centre, shift + error)
            parts[0, i, j], parts[1, i, j] = mean, gap - log_gap(mean, centre, shift)
    return parts
