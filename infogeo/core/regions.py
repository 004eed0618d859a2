"""Sample spaces as boxes that quadrature can cover."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infogeo.core.complex_domains import ComplexVectors
from infogeo.core.counts import Counts
from infogeo.core.domains import Domain, Interval, Simplex, Symmetric
from infogeo.core.supports import Finite, Joined
from infogeo.numerics import Array
from infogeo.numerics.arrays import joined, matrix
from infogeo.numerics.panels import Axis
from infogeo.numerics.quadrature import MAX_AXES

MAX_TERMS = 2_000_000


class Region(NamedTuple):
    axes: tuple[Axis, ...]
    # Takes coordinates (..., axes) to observations and the logarithm of the Jacobian.
    embed: Callable[[Array], tuple[Array, Array | float]]


def region_of(domain: Domain) -> Region:
    region = region_or_none(domain)
    if region is None or len(region.axes) > MAX_AXES:
        raise ValueError(
            f"this needs quadrature, which takes at most {MAX_AXES} dimensions or a finite set of "
            f"{MAX_TERMS:,} values, but an observation has shape {domain.shape}; closed forms need "
            "points of one family, which ig.from_scipy makes of SciPy's distributions"
        )
    return region


def dimension(domain: Domain) -> float:
    """Give the number of axes that quadrature needs."""
    region = region_or_none(domain)
    return np.inf if region is None else len(region.axes)


def listed_values(domain: Domain) -> Array | None:
    """Give every member of a finite domain, unless there are too many."""
    region = region_or_none(domain)
    if region is None or not (region := _enumerated(region)).axes[0].listed or len(region.axes) > 1:
        return None
    return region.embed(np.arange(region.axes[0].high + 1)[:, None])[0]


def region_or_none(domain: Domain) -> Region | None:
    match domain:
        case Finite():
            return _listed(len(domain.values), lambda index: (domain.values[index], 0.0))
        case Interval():
            axis = Axis(domain.low, domain.high, domain.integer, domain.breaks, domain.termwise)
            count = math.prod(domain.shape)
            return Region((axis,) * count, lambda u: (u.reshape(u.shape[:-1] + domain.shape), 0.0))
        case Joined():
            return _product(domain)
        case ComplexVectors(size=1):
            return Region((Axis(-np.inf, np.inf),) * 2, lambda u: (u @ [[1], [1j]], 0.0))
        case Counts():
            return _counts(domain.size, domain.total)
        case Simplex():
            return Region((Axis(0, 1),) * (domain.size - 1), _broken_stick)
        case Symmetric(size=1):
            return Region((Axis(0, np.inf),), lambda u: (u[..., None], 0.0))
        case Symmetric(size=2):
            return Region((Axis(0, np.inf), Axis(0, np.inf), Axis(-1, 1)), _correlated)
    return None


def _listed(count: int, at: Callable[[Array], tuple[Array, Array | float]]) -> Region:
    axis = Axis(0, count - 1, integer=True, listed=True)
    return Region((axis,), lambda u: at(u[..., 0].astype(np.intp)))


def _product(domain: Joined) -> Region | None:
    parts = [region for part in domain.parts if (region := region_or_none(part)) is not None]
    if len(parts) < len(domain.parts):
        return None
    axes = tuple(axis for part in parts for axis in part.axes)
    ends = np.cumsum([len(part.axes) for part in parts])

    def embed(u: Array) -> tuple[Array, Array | float]:
        pieces = zip(parts, np.split(u, ends[:-1], axis=-1), strict=True)
        observations, logs = zip(*(part.embed(piece) for part, piece in pieces), strict=True)
        return domain.join(observations), sum(logs)

    return _enumerated(Region(axes, embed))


def _enumerated(region: Region) -> Region:
    """Make one list of a box of integers, unless it is too large."""
    counts = [axis.high - axis.low + 1 if axis.integer else np.inf for axis in region.axes]
    if math.prod(counts) > MAX_TERMS:
        return region
    shape, lows = tuple(map(int, counts)), np.array([axis.low for axis in region.axes], float)
    return _listed(
        math.prod(shape), lambda i: region.embed(lows + np.stack(np.unravel_index(i, shape), -1))
    )


@functools.lru_cache(1)
def _counts(size: int, total: int) -> Region:
    count = math.comb(total + size - 1, size - 1)
    if count > MAX_TERMS or count * size > 10 * MAX_TERMS:
        axes = (Axis(0, total, integer=True),) * (size - 1)
        return Region(axes, lambda u: (joined(u, total - u.sum(axis=-1, keepdims=True)), 0.0))
    # Stars and bars: the counts are the gaps between size − 1 bars in a row of places.
    bars = itertools.chain.from_iterable(itertools.combinations(range(total + size - 1), size - 1))
    places = np.fromiter(bars, float).reshape(count, size - 1)
    values = np.diff(places, prepend=-1, append=total + size - 1) - 1
    return _listed(count, lambda index: (values[index], 0.0))


def _broken_stick(u: Array) -> tuple[Array, Array]:
    one = np.ones_like(u[..., :1])
    left = np.concatenate([one, np.cumprod(1 - u, axis=-1)], axis=-1)
    return left * np.concatenate([u, one], axis=-1), np.log(left[..., :-1]).sum(axis=-1)


def _correlated(u: Array) -> tuple[Array, Array]:
    first, second, correlation = np.moveaxis(u, -1, 0)
    scale = np.sqrt(first) * np.sqrt(second)
    return matrix((first, correlation * scale), (correlation * scale, second)), np.log(scale)
