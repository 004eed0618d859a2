"""Sample spaces that users describe: finite sets, boxes, and what two spaces share."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from infogeo.core.complex_domains import ComplexDomain
from infogeo.core.counts import Counts
from infogeo.core.domains import Angles, Domain, Interval
from infogeo.core.inputs import as_floats, require
from infogeo.core.labels import Labels, labels_of
from infogeo.numerics import Array, Shape
from infogeo.numerics.panels import NODES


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
            return np.searchsorted(self.values[:-1] + np.diff(self.values) / 2, values)
        return np.searchsorted(self._keys, self._keys_of(values)).clip(max=len(self._keys) - 1)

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


def named(domain: Domain, names: Labels | None) -> Domain:
    """Give names to the entries of a box."""
    if names is None or not domain.shape or (sides := sides_of(domain)) is None:
        return domain
    return Joined(tuple(sides), tuple(names))


def _is_side(side: Any) -> bool:
    if isinstance(side, list | tuple):
        return np.shape(side) == (2,) and side[0] < side[1]
    return isinstance(side, range | Interval)


def sides_of(domain: Domain) -> list[Interval] | None:
    """Give the interval of each entry, if the domain is a box."""
    if isinstance(domain, Interval):
        return [replace(domain, shape=()) if domain.shape else domain] * int(np.prod(domain.shape))
    if isinstance(domain, Joined):
        sides = [sides_of(part) for part in domain.parts]
        return None if None in sides else list(itertools.chain.from_iterable(filter(None, sides)))
    return None


def with_breaks(domain: Domain, x: Array) -> Domain:
    """Make quadrature look closely at one observation, if the domain is a box."""
    if (sides := sides_of(domain)) is None:
        return domain
    pairs = zip(sides, np.ravel(x).tolist(), strict=True)
    return box([replace(side, breaks=(*side.breaks, at)) for side, at in pairs], domain)


def box(sides: list[Interval], like: Domain) -> Domain:
    return Joined(tuple(sides), like.names) if like.shape else sides[0]


def union(a: Domain, b: Domain) -> Domain:
    """Give a domain that holds both, in whose measure both have their densities."""
    if a.shape != b.shape:
        raise ValueError(
            "the distributions must be on one sample space, but an observation has shape "
            f"{a.shape} in one and {b.shape} in the other"
        )
    if a.names and b.names and a.names != b.names:
        raise ValueError(
            f"the entries of an observation are {a.names} in one, and {b.names} in the other; "
            "give them in one order"
        )
    if isinstance(a, Finite) and isinstance(b, Finite):
        return a if a == b else Finite(np.r_[a.values, b.values[~a.contains(b.values)]], a.names)
    if isinstance(a, Counts) and a == b:
        return a
    first, second = _enclosing_sides(a), _enclosing_sides(b)
    if not (first and second) and a == b:
        return a
    kinds = [[side.integer for side in sides or []] for sides in (first, second)]
    if not (first and second and kinds[0] == kinds[1]):
        raise ValueError(
            "the distributions must be on one sample space, both discrete or both continuous, "
            f"but an observation is {a.rule} in one, and {b.rule} in the other"
        )
    sides = []
    for one, other in zip(first, second, strict=True):
        ends = one.low, one.high, other.low, other.high
        marks = (*one.breaks, *other.breaks, *(() if one.integer else ends))
        on_circle = [isinstance(side, Angles) for side in (one, other)]
        if any(on_circle) and max(map(abs, ends)) > np.pi + 1e-12:
            raise ValueError("a distribution that goes with one of angles must lie in [-π, π]")
        kind = Angles if all(on_circle) else Interval
        termwise = one.termwise or other.termwise
        sides.append(kind(min(ends), max(ends), True, one.integer, (), marks, termwise))
    return box(sides, a)


def intersection(a: Domain, b: Domain) -> Domain | None:
    """Give the values that two domains share, or None if there are none."""
    first, second = sides_of(a), sides_of(b)
    for one, other in ((a, b), (b, a)):
        if isinstance(one, Finite) and a.shape == b.shape:
            shared = one.values[other.contains(one.values)]
            return Finite(shared, one.names) if len(shared) else None
    if not (first and second and a.shape == b.shape):
        return a if a == b else None
    sides = []
    for side, cut in zip(first, second, strict=True):
        low, high = max(side.low, cut.low), min(side.high, cut.high)
        if isinstance(side, Angles) and cut.high - cut.low <= 2 * np.pi + 1e-12:
            sides.append(replace(cut, breaks=side.breaks + cut.breaks))
            continue
        if integer := side.integer or cut.integer:
            low, high = float(np.ceil(low)), float(np.floor(high))
        if low > high or (low == high and not integer):
            return None
        marks, termwise = side.breaks + cut.breaks, side.termwise or cut.termwise
        sides.append(Interval(low, high, True, integer, (), marks, termwise))
    return box(sides, a)


def _enclosing_sides(domain: Domain) -> list[Interval] | None:
    if isinstance(domain, Counts):
        return [Interval(0, domain.total, True, True, termwise=True)] * domain.size
    if isinstance(domain, Finite) and (domain.values == np.floor(domain.values)).all():
        columns = domain.flatten(domain.values).T
        # Quadrature sums term by term only near a break.
        starts = (np.unique(column // NODES * NODES) for column in columns)
        marks = (tuple(np.r_[start, start + NODES].tolist()) for start in starts)
        return [
            Interval(column.min(), column.max(), True, True, breaks=breaks)
            for column, breaks in zip(columns, marks, strict=True)
        ]
    return sides_of(domain)
