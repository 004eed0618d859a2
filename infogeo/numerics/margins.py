"""The margins of a table as a linear map A, which is applied but never formed."""

import functools
import math
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise, product

import numpy as np

from infogeo.numerics import Array, Shape


class Margins:
    """Sets of axes, each in increasing order. A flat vector holds a number for every entry."""

    def __init__(self, shape: Shape, axes: Sequence[Shape]) -> None:
        self.shape, self.axes = shape, axes
        self.shapes = [self._kept(kept) for kept in axes]
        ends = [0, *accumulate(map(math.prod, self.shapes))]
        self.spans = [slice(*pair) for pair in pairwise(ends)]
        self.size = ends[-1]
        # The most that the longest sum loses, relative to itself.
        self.rounding = 1e-16 * math.prod(shape) / min(map(math.prod, self.shapes))
        self.are_disjoint = sum(map(len, axes)) == len(set().union(*axes))
        self.is_matrix = len(shape) == 2 and list(axes) == [(0,), (1,)]

    def _kept(self, axes: Iterable[int]) -> Shape:
        return tuple(n if axis in axes else 1 for axis, n in enumerate(self.shape))

    def split(self, flat: Array) -> list[Array]:
        """Give a view for each margin, which broadcasts against the table."""
        return [
            flat[span].reshape(shape) for span, shape in zip(self.spans, self.shapes, strict=True)
        ]

    def sum_to(self, table: Array, axes: Iterable[int]) -> Array:
        """Sum over all other axes, and keep them with length one."""
        kept = sorted(axes)
        return np.einsum(table, list(range(table.ndim)), kept).reshape(self._kept(kept))

    def ratio(self, table: Array, axes: Shape, target: Array) -> Array:
        """Give the factor that makes a table meet one margin."""
        return np.where(target > 0, target / self.sum_to(table, axes), 1)

    def top(self, table: Array, axes: Shape) -> Array:
        """Do `sum_to` with the maximum."""
        return table.max(tuple(set(range(table.ndim)) - set(axes)), keepdims=True)

    def sums(self, table: Array) -> Array:
        """Give A·table."""
        return np.concatenate([self.sum_to(table, axes).ravel() for axes in self.axes])

    def spread(self, flat: Array, combine: np.ufunc = np.add) -> Array:
        """Give Aᵀ·flat, or combine the entries that cover each cell in some other way."""
        return functools.reduce(combine, self.split(flat))

    def under(self, flat: Array) -> Array:
        """Mark the cells that only positive entries cover."""
        return np.broadcast_to(self.spread(flat > 0, np.logical_and), self.shape)


class Curvature:
    """Solves (A·diag(weights)·Aᵀ + diag(damping))·x = y, for one set of weights after another.

    Conjugate gradients get the time that a factorisation would take. Once they have run out of
    it, the matrix is factorised, if it is not much larger than the table.
    """

    def __init__(self, margins: Margins) -> None:
        self.margins = margins
        # The block of the largest margin is diagonal, so that only the rest needs a matrix.
        self.rest = np.ones(margins.size, bool)
        self.rest[max(margins.spans, key=lambda span: span.stop - span.start)] = False
        cells, rest = math.prod(margins.shape), int(self.rest.sum())
        self.can_factorise = margins.size * rest <= max(4 * cells, 1 << 24)
        self.patience = 2000
        if self.can_factorise:
            self.patience = margins.size * rest**2 // (50 * len(margins.axes) * (cells + 10**4))

    def solve(self, weights: Array, damping: Array, y: Array, accuracy: float) -> Array:
        from scipy.sparse.linalg import LinearOperator, cg

        margins = self.margins
        diagonal = margins.sums(weights) + damping
        if self.patience >= 20:
            unit = diagonal**-0.5

            def times(x: Array) -> Array:
                x = unit * x
                return unit * (margins.sums(weights * margins.spread(x)) + damping * x)

            matrix = LinearOperator((margins.size,) * 2, times, dtype=float)
            x, is_short = cg(matrix, unit * y, rtol=accuracy, maxiter=self.patience)
            if not (is_short and self.can_factorise):
                return unit * x
            self.patience = 0
        return self._factorise(weights, diagonal, y)

    def _factorise(self, weights: Array, diagonal: Array, y: Array) -> Array:
        from scipy.linalg import cho_factor, cho_solve

        margins, rest = self.margins, self.rest
        place = np.where(rest, np.cumsum(rest), np.cumsum(~rest)) - 1
        parts = list(zip(margins.axes, margins.split(place), margins.spans, strict=True))
        inner, cross = np.zeros((rest.sum(),) * 2), np.zeros(((~rest).sum(), rest.sum()))
        for (axes, rows, span), (other_axes, columns, other_span) in product(parts, parts):
            if rest[other_span.start]:
                block = inner if rest[span.start] else cross
                block[rows, columns] = margins.sum_to(weights, {*axes, *other_axes})
        # Rounding must not make the matrix indefinite.
        np.fill_diagonal(inner, diagonal[rest] * (1 + margins.rounding))
        root = np.sqrt(diagonal[~rest])
        cross /= root[:, None]
        inner -= cross.T @ cross
        x, first = np.empty(margins.size), y[~rest] / root
        factor = cho_factor(inner.T, overwrite_a=True, check_finite=False)
        x[rest] = cho_solve(factor, y[rest] - first @ cross, check_finite=False)
        x[~rest] = (first - cross @ x[rest]) / root
        return x
