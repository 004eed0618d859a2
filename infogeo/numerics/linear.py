"""Invertible linear maps, held as what they do to vectors, since a matrix may be far too large."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import joined
from infogeo.numerics.compiled import kernel

Action: TypeAlias = Callable[[Array], Array]


@dataclass(frozen=True, slots=True)
class Linear:
    """A batch of maps M, as the products of a vector with M, M⁻¹, Mᵀ and M⁻ᵀ.

    Vectors lie along the last axis, and their other axes broadcast against the batch.
    """

    forth: Action
    back: Action
    forth_transposed: Action
    back_transposed: Action

    def __call__(self, v: Array) -> Array:
        return self.forth(v)

    @property
    def inverse(self) -> "Linear":
        return Linear(self.back, self.forth, self.back_transposed, self.forth_transposed)

    @property
    def T(self) -> "Linear":
        return Linear(self.forth_transposed, self.back_transposed, self.forth, self.back)

    def __matmul__(self, first: "Linear") -> "Linear":
        return Linear(
            lambda v: self.forth(first.forth(v)),
            lambda v: first.back(self.back(v)),
            lambda v: first.forth_transposed(self.forth_transposed(v)),
            lambda v: self.back_transposed(first.back_transposed(v)),
        )


def symmetric(forth: Action, back: Action) -> Linear:
    return Linear(forth, back, forth, back)


def diagonal(scales: Array | float) -> Linear:
    return symmetric(lambda v: v * scales, lambda v: v / scales)


def dense(matrix: Array, inverse: Array) -> Linear:
    return Linear(*(partial(np.matvec, m) for m in (matrix, inverse, matrix.mT, inverse.mT)))


def stretch(axis: Array, factor: Array) -> Linear:
    """Scale the part of a vector that lies along `axis`. An axis of zero changes nothing."""
    return symmetric(partial(_stretched, axis, factor), partial(_stretched, axis, 1 / factor))


def blockwise(maps: Sequence[Linear], runs: Sequence[slice]) -> Linear:
    """Apply each map to its run of the entries."""

    def action(name: str) -> Action:
        pairs = list(zip(maps, runs, strict=True))
        return lambda v: joined(*(getattr(block, name)(v[..., run]) for block, run in pairs))

    return Linear(*map(action, Linear.__slots__))


@kernel("(k)->()")
def length(v: Array, out: Array) -> None:
    """Give the Euclidean length of vectors, whose squares need not be floats."""
    for i in range(len(out)):
        squares = 0.0
        for j in range(v.shape[1]):
            squares += v[i, j] * v[i, j]
        out[i] = math.sqrt(squares)
        if squares < 1e-280 or squares > 1e280:
            out[i] = 0.0
            for j in range(v.shape[1]):
                out[i] = math.hypot(out[i], v[i, j])


def basis_vectors(dim: int, ndim: int) -> Array:
    """Give the unit vectors along a first axis, before `ndim` axes for a batch."""
    return np.eye(dim).reshape(dim, *[1] * ndim, dim)


@kernel("(k),(),(k)->(k)")
def _stretched(axes: Array, factors: Array, v: Array, out: Array) -> None:
    """Take out the largest entry of the axis first: it would cancel if the factor is small."""
    k = v.shape[1]
    for i in range(len(out)):
        top = 0
        for j in range(k):
            top = j if abs(axes[i, j]) > abs(axes[i, top]) else top
        if axes[i, top] == 0:
            out[i] = v[i]
            continue
        overlap, square = 0.0, 0.0
        for j in range(k):
            slope = axes[i, j] / axes[i, top]
            out[i, j] = v[i, j] - v[i, top] * slope
            overlap += slope * out[i, j]
            square += slope * slope
        along = factors[i] * (v[i, top] + overlap / square) - overlap / square
        for j in range(k):
            out[i, j] += along * (axes[i, j] / axes[i, top])
