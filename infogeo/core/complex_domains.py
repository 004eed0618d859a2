"""Sets of complex arrays, and the real arrays that stand for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from infogeo.core.domains import Domain, Symmetric
from infogeo.core.labels import AxisLabels, labels_of
from infogeo.numerics import Array, Shape


class ComplexDomain(Domain):
    """A set of complex arrays. Real input is taken as complex."""

    def convert(self, value: Any, name: str, labels: AxisLabels) -> Array:
        try:
            real, imaginary = _part(value, np.real), _part(value, np.imag)
        except (TypeError, ValueError):
            raise TypeError(f"{name} must be an array of real or complex numbers") from None
        values = super().convert(real, name, labels).astype(complex)
        values.imag = super().convert(imaginary, name, labels)
        return values


@dataclass(frozen=True)
class ComplexVectors(ComplexDomain):
    """Vectors of `size` complex numbers."""

    size: int
    rule = "finite"

    @property
    def shape(self) -> Shape:
        return (self.size,)

    def contains(self, values: Array) -> Array:
        return np.asarray(np.isfinite(values).all(axis=-1))


@dataclass(frozen=True)
class Hermitian(ComplexDomain):
    """Hermitian matrices with a positive diagonal.

    The upper triangle gives the coordinates, row by row: one for an entry on the diagonal, and
    the real and then the imaginary part of any other.
    """

    size: int
    rule = "a finite, Hermitian, positive definite matrix"

    @property
    def shape(self) -> Shape:
        return (self.size, self.size)

    def contains(self, values: Array) -> Array:
        return Symmetric(2 * self.size).contains(real_form(values))

    def tidy(self, values: Array) -> Array:
        adjoint = values.conj().mT
        return values if np.array_equal(values, adjoint) else values / 2 + adjoint / 2

    def free_entries(self) -> Array:
        rows, columns = np.triu_indices(self.size)
        return np.repeat(rows * self.size + columns, 1 + (rows < columns))

    def is_imaginary(self) -> Array:
        """Tell which coordinates are imaginary parts."""
        return np.diff(self.free_entries(), prepend=-1) == 0

    def flatten(self, values: Array) -> Array:
        entries = super().flatten(values)
        return np.where(self.is_imaginary(), entries.imag, entries.real)

    def unflatten(self, coords: Array) -> Array:
        rows, columns = np.divmod(self.free_entries(), self.size)
        parts = np.zeros((*coords.shape[:-1], *self.shape, 2))
        parts[..., rows, columns, self.is_imaginary().astype(int)] = coords
        upper = parts.view(complex)[..., 0]
        return upper + np.triu(upper, 1).conj().mT


def real_form(matrices: Array) -> Array:
    """Give the matrix that acts on (x, y) as a complex one acts on x + iy."""
    return np.block([[matrices.real, -matrices.imag], [matrices.imag, matrices.real]])


def _part(value: Any, take: Callable[[Any], Any]) -> Any:
    """Take the real or the imaginary part, and keep any labels or mask."""
    if isinstance(value, list | tuple) and value and labels_of(value[0]):
        return [_part(row, take) for row in value]
    if labels_of(value):
        return type(value)(take(value.to_numpy(complex, na_value=np.nan)), *labels_of(value))
    array = np.asanyarray(value)
    return take(array.astype(complex, casting="unsafe" if array.dtype == object else "same_kind"))
