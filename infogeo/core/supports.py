"""Sample spaces that users describe: finite sets, joined vectors, and how to write them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from infogeo.core.complex_domains import ComplexDomain
from infogeo.core.domains import Domain, Interval
from infogeo.core.inputs import as_floats, require
from infogeo.core.labels import Labels, labels_of
from infogeo.numerics import Array, Shape


class Finite(Domain):
    """A finite set of numbers or vectors. `values` has each once, in an order of its own."""

    rule = "one of the values in the support"

    def __init__(self, values: Array, names: Labels | None = None) -> None:
        self._shape, self.names = values.shape[1:], names
        self._keys, first = np.unique(self._keys_of(values), return_index=True)
        self.values = values[first]

    @property
    def shape(self) -> Shape:
        return self._shape

    def _keys_of(self, values: Array) -> Array:
        if not self.shape:
            return values
        rows = np.ascontiguousarray(self.flatten(values) + 0.0)  # −0 and 0 differ as bytes
        return rows.view(f"V{rows.itemsize * rows.shape[-1]}")[..., 0]

    def positions(self, values: Array) -> Array:
        """Give the place in `values` of each member."""
        if not self.shape:
            return np.searchsorted(self._borders, values)
        return np.searchsorted(self._keys, self._keys_of(values)).clip(max=len(self._keys) - 1)

    @cached_property
    def _borders(self) -> Array:
        """The last number that is nearer to each value than to the next."""
        lower, upper = self.values[:-1], self.values[1:]
        return np.minimum(lower + (upper - lower) / 2, np.nextafter(upper, -np.inf))

    @cached_property
    def _leeway(self) -> Array:
        """How far rounding, of float32 or of a grid such as 0.1·n, may have moved each number."""
        gaps = np.diff(self.values, prepend=-np.inf, append=np.inf)
        gap = np.minimum(gaps[1:], gaps[:-1])
        return np.minimum(
            1e-7 * abs(self.values) + 1e-12 * np.nan_to_num(gap, posinf=0), 1e-4 * gap
        )

    def contains(self, values: Array) -> Array:
        at = self.positions(values)
        if not self.shape:
            return np.asarray(abs(values - self.values[at]) <= self._leeway[at])
        return np.asarray(self._keys[at] == self._keys_of(values))

    def tidy(self, values: Array) -> Array:
        return values if self.shape else self.values[self.positions(values)]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Finite) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.shape)


@dataclass(frozen=True)
class Joined(Domain):
    """Vectors that lay one flattened member of each part end to end."""

    parts: tuple[Domain, ...]
    names: Labels | None = None

    @cached_property
    def _ends(self) -> Array:
        return np.cumsum([np.prod(part.shape, dtype=int) for part in self.parts])

    @property
    def shape(self) -> Shape:
        return (int(self._ends[-1]),)

    @property
    def rule(self) -> str:
        return "in turn: " + "; ".join(part.rule for part in self.parts)

    def split(self, values: Array) -> list[Array]:
        pieces = []
        for part, piece in zip(self.parts, np.split(values, self._ends[:-1], axis=-1), strict=True):
            if np.iscomplexobj(piece) and not isinstance(part, ComplexDomain):
                piece = np.where(piece.imag == 0, piece.real, np.nan)
            pieces.append(piece.reshape(values.shape[:-1] + part.shape))
        return pieces

    def join(self, pieces: Sequence[Array]) -> Array:
        rows = zip(self.parts, pieces, np.diff(self._ends, prepend=0), strict=True)
        return np.concatenate([x.reshape(*part.batch_shape(x), size) for part, x, size in rows], -1)

    def contains(self, values: Array) -> Array:
        pairs = zip(self.parts, self.split(values), strict=True)
        return np.all([part.contains(piece) for part, piece in pairs], axis=0)

    def tidy(self, values: Array) -> Array:
        return self.join([d.tidy(x) for d, x in zip(self.parts, self.split(values), strict=True)])


class ComplexJoined(ComplexDomain, Joined):
    """Joined vectors of which some parts are complex."""


def integers(low: float = 0, high: float = np.inf) -> Domain:
    """Give the integers from `low` to `high`, both included, as a support. Either may be infinite.

    Examples
    --------
    >>> zipf = ig.ExponentialFamily(np.log, support=ig.integers(1))
    >>> print(f"{zipf(theta=-2).pdf(1) * np.pi**2:.9f}")
    6.000000000
    """
    if not (low <= high and low < np.inf and high > -np.inf and np.ceil(low) <= np.floor(high)):
        raise ValueError(f"there are no integers from low = {low} to high = {high}")
    return Interval(float(np.ceil(low)), float(np.floor(high)), closed=True, integer=True)


def as_support(support: Any) -> Domain:
    """Read (low, high), a range, a list of those, or an array of values."""
    if isinstance(support, Domain):
        return support
    if isinstance(support, range) and support.step == 1:
        # A range cannot be endless, so one that passes the last whole float stands for that.
        low, high = support.start, support.stop - 1
        return integers(low if low > -(2**53) else -np.inf, high if high < 2**53 else np.inf)
    if isinstance(support, list | tuple) and support and all(map(_is_side, support)):
        sides = [as_support(tuple(s) if isinstance(s, list) else s) for s in support]
        return Joined(tuple(sides))
    if isinstance(support, tuple) and len(support) == 2:
        support = with_ends(support)
    values = as_floats(sorted(support) if isinstance(support, set) else support, "support")
    if values.shape == (2,) and (isinstance(support, tuple) or np.isinf(values).any()):
        if not values[0] < values[1]:
            raise ValueError(f"support must have low < high, but it is {support}")
        return Interval(float(values[0]), float(values[1]), closed=True)
    if values.shape == (2,) and isinstance(support, list):
        raise ValueError(
            f"support {support} is ambiguous: write {tuple(support)} for the interval, "
            f"or np.array({support}) for the two values"
        )
    return Finite(as_values(values, "support"), column_names(support))


def as_values(values: Any, name: str) -> Array:
    """Convert to finite observations along the first axis."""
    values = as_floats(values, name)
    if not values.ndim or not values.size:
        raise ValueError(f"{name} must list values along its first axis, not be {values!r}")
    require(np.isfinite(values), values, name, "finite")
    return values


def column_names(table: Any) -> Labels | None:
    labels = labels_of(table)
    return tuple(labels[1]) if len(labels) == 2 else None


def with_ends(side: Sequence[Any]) -> tuple[Any, Any]:
    """Read None as no end."""
    return -np.inf if side[0] is None else side[0], np.inf if side[1] is None else side[1]


def _is_side(side: Any) -> bool:
    if isinstance(side, list | tuple):
        return np.shape(side) == (2,) and operator.lt(*with_ends(side))
    return isinstance(side, range | Interval)
