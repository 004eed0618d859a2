"""Affine relations between the columns of a table, which must hold in every row to rounding."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.dependence import independent_columns

_ROUNDING = 1e-13


class Affine(NamedTuple):
    """The map x ↦ x·matrix + shift. An entry that is zero to rounding is exactly zero."""

    matrix: Array
    shift: Array

    def gives(self, x: Array, y: Array, floor: Array | float = 0.0) -> Array:
        """Tell in which rows x maps to y."""
        size = abs(x) @ abs(self.matrix) + abs(self.shift) + floor
        return (abs(x @ self.matrix + self.shift - y) <= _ROUNDING * size).all(axis=-1)


def affine_map(x: Array, y: Array) -> Affine | None:
    """Find the map from finite rows x to rows y, whose sizes may differ by many decades."""
    design, floors = np.c_[x, np.ones(len(x))], small_sizes(y)
    rough = _least_squares(design, y, (abs(design) / small_sizes(design)).max(axis=-1))
    for terms, column, floor in zip(rough.T, y.T, floors, strict=True):
        # Each fit shows the size of the rounding in every row, which weights the next.
        for _ in range(2):
            used = np.flatnonzero(terms)
            size = abs(design[:, used]) @ abs(terms[used]) + floor
            terms[used] = _least_squares(design[:, used], column[:, None], size)[:, 0]
        used, left = np.flatnonzero(terms), column - design @ terms
        terms[used] += _least_squares(design[:, used], left[:, None], size)[:, 0]
    # Most maps are made of plain numbers, and the last digit of one can be all of a variance.
    plain = rough.astype(np.float32)
    rough = np.where(abs(rough - plain) < 2e-15 * abs(rough), plain, rough)
    found = Affine(rough[:-1], rough[-1])
    return found if found.gives(x, y, floors).all() else None


def basis_of(table: Array) -> tuple[Array, Affine]:
    """Give the columns that are not affine in earlier ones, and the map from those to all."""
    basis: list[int] = []
    matrix, shift = np.eye(table.shape[1]), np.zeros(table.shape[1])
    for j in range(table.shape[1]):
        if (found := affine_map(table[:, basis], table[:, [j]])) is None:
            basis.append(j)
        else:
            matrix[basis, j], shift[j] = found.matrix[:, 0], found.shift[0]
    return np.array(basis, np.intp), Affine(matrix[basis], shift)


def independent(matrix: Array) -> Array:
    """List as many columns as are linearly independent."""
    with_zero = np.r_[matrix, np.zeros((1, matrix.shape[1]))]
    return independent_columns(with_zero, with_zero[-1])[0]


def small_sizes(table: Array) -> Array:
    """Give the lower quartile of the sizes in each column, zeros apart."""
    sizes, zeros = np.sort(abs(table), axis=0), (table == 0).sum(axis=0)
    found = sizes[(3 * zeros + len(table) - 1) // 4, np.arange(table.shape[1])]
    return np.where(found > 0, found, 1)


def _least_squares(design: Array, y: Array, row_sizes: Array) -> Array:
    scaled = design / row_sizes[:, None]
    norms = np.maximum(abs(scaled).max(axis=0), 1e-300)
    terms = np.linalg.lstsq(scaled / norms, y / row_sizes[:, None], rcond=1e-15)[0]
    terms[abs(terms) < _ROUNDING / 10 * abs(terms).max(axis=0, initial=0)] = 0
    return terms / norms[:, None]
