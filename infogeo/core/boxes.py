"""Sample spaces seen as boxes: their sides, and the union and intersection of two."""

import itertools
from dataclasses import replace

import numpy as np

from infogeo.core.counts import Counts
from infogeo.core.domains import POSITIVE, REAL, UNIT, Angles, Domain, Interval, Simplex
from infogeo.core.labels import Labels
from infogeo.core.supports import Finite, Joined
from infogeo.numerics import Array
from infogeo.numerics.panels import NODES


def sides_of(domain: Domain) -> list[Interval] | None:
    """Give the interval of each entry, if the domain is a box."""
    if isinstance(domain, Interval):
        return [replace(domain, shape=()) if domain.shape else domain] * int(np.prod(domain.shape))
    if isinstance(domain, Joined):
        sides = [sides_of(part) for part in domain.parts]
        return None if None in sides else list(itertools.chain.from_iterable(filter(None, sides)))
    return None


def ranges_of(domain: Domain) -> list[Interval]:
    """Give the interval of each coordinate of a parameter."""
    if isinstance(domain, Simplex):
        return [UNIT] * (domain.size - 1)
    if sides := sides_of(domain):
        return sides
    is_diagonal = domain.free_entries() % (domain.shape[0] + 1) == 0  # of a matrix
    return [POSITIVE if on_it else REAL for on_it in is_diagonal]


def named(domain: Domain, names: Labels | None) -> Domain:
    """Give names to the entries of a box."""
    if names is None or not domain.shape or (sides := sides_of(domain)) is None:
        return domain
    return Joined(tuple(sides), tuple(names))


def with_breaks(domain: Domain, x: Array) -> Domain:
    """Make quadrature look closely at one observation, if the domain is a box."""
    if (sides := sides_of(domain)) is None:
        return domain
    pairs = zip(sides, np.ravel(x).tolist(), strict=True)
    return box([replace(side, breaks=(*side.breaks, at)) for side, at in pairs], domain)


def box(sides: list[Interval], like: Domain) -> Domain:
    return Joined(tuple(sides), like.names) if like.shape else sides[0]


def check_same_names(a: Domain, b: Domain) -> None:
    if a.names and b.names and a.names != b.names:
        raise ValueError(
            f"the entries of an observation are {a.names} in one, and {b.names} in the other; "
            "give them in one order"
        )


def union(a: Domain, b: Domain) -> Domain:
    """Give a domain that holds both, in whose measure both have their densities."""
    if a.shape != b.shape:
        raise ValueError(
            "the distributions must be on one sample space, but an observation has shape "
            f"{a.shape} in one and {b.shape} in the other"
        )
    check_same_names(a, b)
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
