"""A divergence or a distance between all pairs from two batches of points."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from infogeo.core.foreign import as_point
from infogeo.core.inputs import as_floats
from infogeo.core.labels import event_labels
from infogeo.core.point import Point
from infogeo.geometry import divergences
from infogeo.geometry.estimates import estimate_for
from infogeo.geometry.geodesics import distance
from infogeo.numerics import Array
from infogeo.numerics.pair_sums import Estimate
from infogeo.numerics.progress import progress
from infogeo.numerics.threads import cut, run_all

_MOST_ENTRIES = 10**9
# A call gets at most so many pairs, and pairs whose points hold at most so many numbers.
_MOST_PAIRS, _MOST_NUMBERS = 1 << 17, 1 << 21
# Estimates hold nothing for each pair, so their blocks only need to share out the work.
_ESTIMATED_PAIRS, _ESTIMATED_TERMS = 1 << 18, 1 << 25
# So few doubtful entries in a block wait for the end, to share one call.
_FEW = 1 << 9

_SYMMETRIC = (
    divergences.symmetric_kl,
    divergences.bhattacharyya,
    divergences.hellinger,
    divergences.jensen_shannon,
    divergences.chernoff,
    distance,
)
_OF_AN_ORDER = (divergences.renyi, divergences.alpha_divergence)

Block = tuple[slice, slice]


def pairwise(
    function: Callable[..., Any], P: Point, Q: Point | None = None, **options: Any
) -> Array:
    """Give function(p, q) for every point p of P and every point q of Q.

    The work is done in blocks, so it needs little memory beyond the result and the points.

    In an exponential family `kl`, `symmetric_kl` and `cross_entropy` take one matrix product:
    about a central point c, KL(p, q) = KL(p, c) + KL(c, q) + (η_p − η_c)·(θ_c − θ_q). So do
    `bhattacharyya` and `hellinger` between categorical points, whose `jensen_shannon` comes from
    entropies. Where those sums cancel, the function itself is called, so every entry is within
    1e-9 of its own size from what the function gives, and equal points give exactly 0.

    Parameters
    ----------
    function : callable
        Any divergence, `distance`, or a function of your own that takes two batches of points,
        broadcasts them, and gives one number for each pair.
    P, Q : Point
        Their batches need not broadcast, and labels on them are ignored. Q is P by default; the
        library's symmetric functions then compute each pair once.
    **options
        Passed on to `function`, and the same for all pairs.

    Returns
    -------
    ndarray, shape (*P.batch_shape, *Q.batch_shape)

    Raises
    ------
    ValueError
        If the result would have over 1e9 entries, which is 8 GB.

    Examples
    --------
    >>> P = ig.Normal()(mean=[0, 1, 3], sd=1)
    >>> ig.pairwise(ig.kl, P)
    array([[0. , 0.5, 4.5],
           [0.5, 0. , 2. ],
           [4.5, 2. , 0. ]])
    >>> ig.pairwise(ig.renyi, P, P[0], order=2)
    array([0., 1., 9.])
    """
    function, options = _unwrapped(function, options)
    P = as_point(P, "P")
    Q = P if Q is None else as_point(Q, "Q")
    n, m = math.prod(P.batch_shape), math.prod(Q.batch_shape)
    if n * m > _MOST_ENTRIES:
        raise ValueError(
            f"the result would have {n:,} × {m:,} entries ({8e-9 * n * m:,.0f} GB), and the most "
            f"is {_MOST_ENTRIES:,}; pass slices of P, and reduce each result as it comes"
        )
    is_symmetric = Q is P and function in _SYMMETRIC
    p = _flat(P)
    q = p if Q is P else _flat(Q)._ordered_by(dict(p._labels), "Q")
    table = _Table(partial(function, **options), p, q, is_symmetric)
    with np.errstate(all="ignore"):
        estimate = None if options else estimate_for(function, p, q)
        if estimate:
            table.fill_from(estimate)
    if not estimate:
        table.fill()
    return table.out.reshape(P.batch_shape + Q.batch_shape)[()]


def _unwrapped(function: Any, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Take the options out of a `partial`, so that the library's functions are recognised."""
    if not callable(function):
        raise TypeError(f"function must be callable, such as ig.kl, not {type(function).__name__}")
    if isinstance(function, partial) and not function.args:
        return _unwrapped(function.func, function.keywords | options)
    for name, value in options.items():
        if function in _OF_AN_ORDER and np.ndim(value):
            raise ValueError(f"{name} must be one number; call pairwise once for each value")
    return function, options


def _flat(point: Point) -> Point:
    if len(point.batch_shape) == 1 and not point._labels:
        return point
    count, ndim = math.prod(point.batch_shape), len(point.batch_shape)
    state = tuple(array.reshape(count, *array.shape[ndim:]) for array in point._state)
    return Point(point.model, state, (count,), event_labels(point._labels))


class _Table:
    """The result, and the ways to fill it. If it is symmetric, they mirror its upper triangle."""

    def __init__(self, function: Callable[..., Any], p: Point, q: Point, is_symmetric: bool):
        self.function, self.p, self.q, self.is_symmetric = function, p, q, is_symmetric
        self.out = np.empty((len(p), len(q)))
        self.whole = slice(0, len(p)), slice(0, len(q))
        numbers = sum(math.prod(array.shape[1:]) for array in p._state + q._state)
        self.capacity = min(_MOST_PAIRS, 1 + _MOST_NUMBERS // max(numbers, 1))

    def fill(self) -> None:
        # In one thread, as a user's function may need. The library's own start more.
        blocks = self._blocks(self.whole, self.capacity)
        for number in progress(range(len(blocks)), len(blocks), "pairwise"):
            self._compute(blocks[number])
            self._mirror(blocks[number])

    def fill_from(self, estimate: Estimate) -> None:
        capacity = min(_ESTIMATED_PAIRS, _ESTIMATED_TERMS // estimate.rows.shape[1])
        blocks = self._blocks(self.whole, max(capacity, 1 << 12))

        waiting = [np.empty((0, 2), np.intp)]

        def fill_block(number: int) -> None:
            doubtful = estimate.write(self.out, *blocks[number])
            if len(doubtful) <= _FEW:
                waiting.append(doubtful.copy())
            elif 3 * len(doubtful) <= self.out[blocks[number]].size:
                self._compute_at(*doubtful.T)
            else:
                for block in self._blocks(blocks[number], self.capacity):
                    self._compute(block)
            self._mirror(blocks[number])

        run_all(fill_block, len(blocks), "pairwise")
        self._compute_at(*np.concatenate(waiting).T)

    def _blocks(self, within: Block, capacity: int) -> list[Block]:
        """Cut a block into nearly square ones, leaving out any that is to be mirrored."""
        n, m = self.out[within].shape
        if not n * m:
            return []
        height = width = math.isqrt(capacity)
        if not self.is_symmetric:
            height = min(n, max(height, capacity // m))
            width = capacity // height
        rows, columns = cut(within[0], height), cut(within[1], width)
        return [(i, j) for i in rows for j in columns if not self.is_symmetric or i.start < j.stop]

    def _compute(self, block: Block) -> None:
        rows, columns = block
        if self.is_symmetric and rows == columns:
            self._compute_at(*np.add(np.triu_indices(rows.stop - rows.start), rows.start))
        else:
            self.out[block] = self._call(self.p[rows, None], self.q[None, columns])

    def _compute_at(self, rows: Array, columns: Array) -> None:
        if self.is_symmetric:
            rows, columns = rows[rows <= columns], columns[rows <= columns]
        for part in cut(slice(0, len(rows)), self.capacity):
            i, j = rows[part], columns[part]
            self.out[i, j] = values = self._call(self.p[i], self.q[j])
            if self.is_symmetric:
                self.out[j, i] = values

    def _call(self, p: Point, q: Point) -> Array:
        try:
            values = as_floats(self.function(p, q), "the result of function")
        except Exception as error:
            error.add_note("pairwise calls the function on blocks: indices count within one.")
            raise
        shape = np.broadcast_shapes(p.batch_shape, q.batch_shape)
        if values.shape != shape:
            raise ValueError(
                f"function must broadcast its points and give one number for each pair, but for "
                f"batches of shapes {p.batch_shape} and {q.batch_shape} it gave {values.shape}"
            )
        return values

    def _mirror(self, block: Block) -> None:
        if self.is_symmetric:
            values, (rows, columns) = self.out[block], block
            below = np.tri(len(values), k=-1, dtype=bool) if rows == columns else True
            np.copyto(self.out[columns, rows], values.T, where=below)
