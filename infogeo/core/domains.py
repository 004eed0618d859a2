"""The sets in which parameters and observations live."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from infogeo.core.inputs import as_floats, require
from infogeo.core.labels import EVENT, AxisLabels, Labels, as_aligned
from infogeo.numerics import Array, Shape
from infogeo.numerics.circle import within_reach
from infogeo.numerics.simplex import complement

# Sums and symmetry hold only to this in input that was once float32.
_SINGLE_ROUNDING = 2e-6
_DOUBLE_ROUNDING = 4e-15


class Domain(ABC):
    """A set of arrays of one shape. Methods take any number of batch axes before that shape."""

    # The names of the entries of a vector, where the set has its own.
    names: Labels | None = None

    @property
    @abstractmethod
    def shape(self) -> Shape: ...

    @property
    @abstractmethod
    def rule(self) -> str:
        """Words that complete "x must be ..."."""

    @abstractmethod
    def contains(self, values: Array) -> Array:
        """Tell which members of a batch belong, up to rounding. NaN never does."""

    def tidy(self, values: Array) -> Array:
        """Remove the rounding that `contains` lets through."""
        return values

    def free_entries(self) -> Array:
        """List the flat positions of the entries that serve as coordinates."""
        return np.arange(np.prod(self.shape, dtype=int))

    def flatten(self, values: Array) -> Array:
        size = np.prod(self.shape, dtype=int)
        return values.reshape(*self.batch_shape(values), size)[..., self.free_entries()]

    def unflatten(self, coords: Array) -> Array:
        return coords.reshape(coords.shape[:-1] + self.shape)

    def batch_shape(self, values: Array, name: str = "values") -> Shape:
        batch_ndim = values.ndim - len(self.shape)
        if batch_ndim < 0 or values.shape[batch_ndim:] != self.shape:
            expected = ", ".join(map(str, self.shape))
            raise ValueError(f"{name} must have shape (..., {expected}), not {values.shape}")
        return values.shape[:batch_ndim]

    def convert(self, value: Any, name: str, labels: AxisLabels) -> Array:
        """Make an array of the right shape, ordered by `labels`, which gains any new ones."""
        if self.names is not None:
            labels[EVENT] = self.names
        values = as_aligned(value, name, len(self.shape), labels)
        self.batch_shape(values, name)
        return values

    def checked(self, values: Array, name: str) -> Array:
        require(self.contains(values), values, name, self.rule)
        return self.tidy(values)


@dataclass(frozen=True)
class Interval(Domain):
    """Numbers between two ends, or vectors of them. An infinite end is never included."""

    low: float = -np.inf
    high: float = np.inf
    closed: bool = False
    integer: bool = False
    shape: Shape = ()
    # Where a density on it may jump or have a narrow peak.
    breaks: tuple[float, ...] = field(default=(), compare=False, repr=False)
    # True where a density on these integers may be uneven anywhere, so every term must be summed.
    termwise: bool = field(default=False, compare=False, repr=False)

    @property
    def rule(self) -> str:
        kind = "an integer" if self.integer else "finite"
        if self.high < np.inf:
            ends = f"{self.low:.15g}, {self.high:.15g}"
            return f"{kind} and in [{ends}]" if self.closed else f"{kind} and in ({ends})"
        if self.low > -np.inf:
            return f"{kind} and {'at least' if self.closed else 'greater than'} {self.low:.15g}"
        return kind

    def contains(self, values: Array) -> Array:
        below = np.less_equal if self.closed and self.low > -np.inf else np.less
        above = np.greater_equal if self.closed and self.high < np.inf else np.greater
        inside = below(self.low, values) & above(self.high, values)
        if self.integer:
            inside &= values == np.floor(values)
        return np.asarray(
            inside.all(axis=tuple(range(-len(self.shape), 0))) if self.shape else inside
        )


class Angles(Interval):
    """The circle. Its ends span one turn, but every real number names a point of it."""

    rule = "a finite angle"

    def contains(self, values: Array) -> Array:
        return REAL.contains(values)

    def tidy(self, values: Array) -> Array:
        return within_reach(values)


@dataclass(frozen=True)
class Simplex(Domain):
    """Vectors of `size` non-negative numbers that sum to one. The last is not a coordinate."""

    size: int
    rule = "non-negative numbers that sum to 1"

    @property
    def shape(self) -> Shape:
        return (self.size,)

    def contains(self, values: Array) -> Array:
        return (values >= 0).all(axis=-1) & (abs(values.sum(axis=-1) - 1) <= _SINGLE_ROUNDING)

    def tidy(self, values: Array) -> Array:
        # Dividing by a sum that is 1 but for its own rounding would only spoil exact input.
        total = values.sum(axis=-1, keepdims=True)
        is_off = abs(total - 1) > _DOUBLE_ROUNDING
        return values / np.where(is_off, total, 1) if is_off.any() else values

    def free_entries(self) -> Array:
        return np.arange(self.size - 1)

    def unflatten(self, coords: Array) -> Array:
        return np.concatenate([coords, complement(coords)[0][..., None]], axis=-1)


@dataclass(frozen=True)
class Symmetric(Domain):
    """Symmetric matrices with a positive diagonal. The upper triangle gives the coordinates.

    Whether one is positive definite shows when a model factors it.
    """

    size: int
    rule = "a finite, symmetric, positive definite matrix"

    @property
    def shape(self) -> Shape:
        return (self.size, self.size)

    def contains(self, values: Array) -> Array:
        diagonal = np.diagonal(values, axis1=-2, axis2=-1)
        if np.array_equal(values, values.mT) and np.isfinite(values).all():
            return np.asarray((diagonal > 0).all(axis=-1))
        with np.errstate(all="ignore"):
            scale = np.sqrt(diagonal)
            skew = abs(values - values.mT) / scale[..., None] / scale[..., None, :]
        return (skew <= _SINGLE_ROUNDING).all(axis=(-2, -1))

    def tidy(self, values: Array) -> Array:
        return values if np.array_equal(values, values.mT) else values / 2 + values.mT / 2

    def free_entries(self) -> Array:
        return np.ravel_multi_index(np.triu_indices(self.size), self.shape)

    def unflatten(self, coords: Array) -> Array:
        rows, columns = np.triu_indices(self.size)
        matrix = np.empty(coords.shape[:-1] + self.shape)
        matrix[..., rows, columns] = matrix[..., columns, rows] = coords
        return matrix


REAL = Interval()
POSITIVE = Interval(0)
NON_NEGATIVE = Interval(0, closed=True)
UNIT = Interval(0, 1, closed=True)
ANGLES = Angles(-np.pi, np.pi, closed=True)


def as_number(value: Any, name: str, domain: Interval = POSITIVE) -> float:
    if (number := as_floats(value, name)).ndim:
        raise ValueError(f"{name} must be one number, but it has shape {number.shape}")
    return float(domain.checked(number, name))
