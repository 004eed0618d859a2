"""Weighted centroids of distributions, under the Fisher–Rao distance and under KL."""

import math
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import as_aligned, as_weights
from infogeo.core.model import Model
from infogeo.core.point import Point, State, check_point
from infogeo.errors import ConvergenceError
from infogeo.geometry.descent import Slope, descend, moved, put, take
from infogeo.numerics import Array
from infogeo.numerics.arrays import average


def centroid(
    points: Point, *, kind: str = "fisher", weights: ArrayLike | None = None, axis: int = 0
) -> Point:
    """Give the distribution c that is nearest, on the whole, to the points p along a batch axis.

    ==================  ==========================  =====================================
    kind                c minimises                 c is
    ==================  ==========================  =====================================
    ``"fisher"``        Σ w·distance(p, c)²         the Fréchet mean
    ``"m"``             Σ w·KL(p, c)                the mean of η: it matches the mixture
    ``"e"``             Σ w·KL(c, p)                the mean of θ: c ∝ Π p^w
    ``"symmetric_kl"``  Σ w·(KL(p, c) + KL(c, p))   Jeffreys' centroid
    ==================  ==========================  =====================================

    The first and the last are found by iteration, to 1e-8 of the spread of the points or to the
    rounding of the parameters. The three under KL need an exponential family.

    Parameters
    ----------
    points : Point
        A batch. Its other axes hold separate sets of points, each with its own centroid.
    kind : {"fisher", "m", "e", "symmetric_kl"}
    weights : array_like, shape (n,), optional
        One for each point along the axis. Only their ratios matter.
    axis : int
        The batch axis to average over.

    Raises
    ------
    ValueError
        If every distribution is infinitely far from some of the points.
    ConvergenceError
        If the iteration misses its tolerance.

    Examples
    --------
    >>> points = ig.Normal()(mean=[0, 8], sd=3)
    >>> ig.centroid(points, kind="m")
    Normal(mean=4, sd=5)
    >>> ig.centroid(points, kind="e", weights=[3, 1])
    Normal(mean=2, sd=3)
    >>> ig.centroid(points)
    Normal(mean=4, sd=4.12310563)
    """
    shares = checked_shares(points, kind, weights, axis)
    model, ndim = points.model, len(points.batch_shape)
    axis %= ndim
    shape = points.batch_shape[:axis] + points.batch_shape[axis + 1 :]
    counted = slice(None) if shares.all() else shares > 0
    shares = shares[counted]
    table = len(shares), math.prod(shape)
    members = tuple(
        np.moveaxis(array, axis, 0)[counted].reshape(table + array.shape[ndim:])
        for array in points._state
    )
    with np.errstate(all="ignore"):
        state, exists = centroids(model, kind, members, np.broadcast_to(shares[:, None], table))
    if not exists.all():
        where = inputs.first_index(~exists.reshape(shape))
        raise ValueError(
            f"points have no {kind!r} centroid in {model}{f' at entry {where}' if where else ''}: "
            "their supports differ too much, or their spread is beyond the range of float64"
        )
    gone = axis - ndim
    labels = {r + (r < gone): names for r, names in points._labels.items() if r != gone}
    return Point(model, tuple(a.reshape(shape + a.shape[1:]) for a in state), shape, labels)


def checked_shares(points: Point, kind: str, weights: ArrayLike | None, axis: int) -> Array:
    """Check what `centroid` and `kmeans` both take, and give the weights as shares of one."""
    if isinstance(points, list | tuple):
        raise TypeError("points must be one batch of points; ig.stack makes one from a list")
    check_point(points, "points")
    inputs.check_choice(kind, "kind", ("fisher", "m", "e", "symmetric_kl"))
    if kind != "fisher" and not isinstance(points.model, ExponentialModel):
        raise ValueError(f"kind={kind!r} needs an exponential family, not {points.model}")
    shape = points.batch_shape
    if not shape:
        raise ValueError("points is a single point; give a batch, as from ig.stack")
    if inputs.as_count(axis, "axis", -len(shape)) >= len(shape):
        raise ValueError(f"axis must be less than {len(shape)} for a batch of shape {shape}")
    if not (count := shape[axis]):
        raise ValueError(f"points is empty along axis {axis}: its batch has shape {shape}")
    if weights is None:
        return np.full(count, 1 / count)
    as_weights(weights, "weights", None, count)
    names = points._labels.get(axis % len(shape) - len(shape))
    ordered = as_aligned(weights, "weights", 0, {} if names is None else {-1: names})
    ordered = ordered / ordered.max()  # whose sum cannot overflow
    return ordered / ordered.sum()


def centroids(
    model: Model,
    kind: str,
    members: State,
    shares: Array,
    start: State | None = None,
    aim: float | None = None,
) -> tuple[State, Array]:
    """Give the centroid of each column of a table of points, and tell which exist.

    The shares of a column sum to one. Any that are zero come last, and belong to copies of
    points that count. A Fréchet mean may have a `start`. With an `aim`, a rough answer will do.
    """
    columns = shares.shape[1:]
    if len(shares) == 1 or not shares.size:
        return tuple(array[0].copy() for array in members), np.ones(columns, bool)
    factors = list(model._each(members, start or ()))
    if factors[0][0] is not model:
        # Every cost adds over the factors of a product, whose scales may be far apart.
        states, exist = zip(
            *(centroids(m, kind, s, shares, c, aim) for m, s, c in factors), strict=True
        )
        return sum(states, ()), np.all(exist, axis=0)
    if kind == "fisher":
        start = start or _first_guess(model, members, shares)
        state, is_found = descend(
            model, partial(_frechet_slope, model, members, shares), start, aim
        )
        return _if_found(model, kind, state, is_found), is_found
    assert isinstance(model, ExponentialModel)
    if kind == "symmetric_kl":
        return _jeffreys_centroids(model, members, shares, aim)
    state = _sided_centroids(model, kind, members, shares, aim)
    return state, model._is_valid(state)


def _sided_centroids(
    model: ExponentialModel, kind: str, members: State, shares: Array, aim: float | None
) -> State:
    if kind == "m":
        state = model._from_summary(model._pool(model._summary(members), shares))
    elif aim or type(model)._e_geodesic is ExponentialModel._e_geodesic:
        theta = np.where(shares[..., None] > 0, model._theta(members), 0)  # it may be infinite
        state = model._from_theta(average(theta, shares))
    else:
        state = _merged_in_pairs(model, members, shares)
    return Point(model, state, shares.shape[1:])._state


def _merged_in_pairs(model: ExponentialModel, members: State, shares: Array) -> State:
    """Average θ along a family's own e-geodesics, which it has because θ would lose digits."""
    while (half := len(shares) // 2) > 0:
        first, second, odd = slice(half), slice(half, 2 * half), slice(2 * half, None)
        total = shares[first] + shares[second]
        t = np.where(total > 0, shares[second] / total, 0)
        merged = model._e_geodesic(take(members, first), take(members, second), t)
        parts = zip(Point(model, merged, t.shape)._state, take(members, odd), strict=True)
        members, shares = tuple(map(np.concatenate, parts)), np.concatenate([total, shares[odd]])
    return tuple(array[0] for array in members)


def _first_guess(model: Model, members: State, shares: Array) -> State:
    heaviest = tuple(array[shares.argmax(axis=0), np.arange(shares.shape[1])] for array in members)
    if not isinstance(model, ExponentialModel):
        return heaviest
    try:
        m, e = (_sided_centroids(model, kind, members, shares, None) for kind in "me")
    except ConvergenceError:  # the mixture of far points may be more extreme than their mean
        return heaviest
    m = model._choose(model._is_valid(m), m, heaviest)
    return _midpoint(model, m, model._choose(model._is_valid(e), e, m))


def _midpoint(model: Model, m: State, e: State) -> State:
    """Go half way from m to e: for close points, both other centroids are there."""
    return moved(model, m, model._manifold.connection(0).log(m, e) / 2)[0]


def _frechet_slope(model: Model, members: State, shares: Array, at: State, rows: Array) -> Slope:
    # A geodesic may be costly, so none is found for a point without a share.
    columns, places = np.nonzero(shares[:, rows].T)
    chosen, firsts = (places, rows[columns]), np.flatnonzero(places == 0)
    base = at if len(rows) == 1 else take(at, columns)
    logs = model._manifold.connection(0).log(base, tuple(array[chosen] for array in members))
    weighted = shares[chosen][:, None] * logs
    variance = np.add.reduceat(np.vecdot(weighted, logs), firsts)
    return Slope(variance / 2, np.add.reduceat(weighted, firsts), np.sqrt(variance))


def _jeffreys_centroids(
    model: ExponentialModel, members: State, shares: Array, aim: float | None
) -> tuple[State, Array]:
    """Minimise KL(m, c) + KL(c, e) for the two sided centroids: the rest of the sum is constant."""
    m, e = (_sided_centroids(model, kind, members, shares, aim) for kind in "me")
    exists = model._is_valid(m) & model._is_valid(e)
    exists[exists] = model._kl(take(m, exists), take(e, exists)) < np.inf
    state, rows = tuple(map(np.array, m)), np.flatnonzero(exists)
    m, e = take(m, rows), take(e, rows)

    def slope_at(at: State, rows: Array) -> Slope:
        to_m = model._manifold.connection(-1).log(at, take(m, rows))
        to_e = model._manifold.connection(1).log(at, take(e, rows))
        value = model._kl(take(m, rows), at) + model._kl(at, take(e, rows))
        spread = np.sqrt(np.vecdot(to_m, to_m) + np.vecdot(to_e, to_e))
        return Slope(value / 2, (to_m + to_e) / 2, spread)

    if len(rows):
        found = descend(model, slope_at, _midpoint(model, m, e), aim)
        put(state, rows, _if_found(model, "symmetric_kl", *found))
    return state, exists


def _if_found(model: Model, kind: str, state: State, is_found: Array) -> State:
    if not is_found.all():
        last = Point(model, state, is_found.shape)[is_found.argmin()]
        raise ConvergenceError(
            f"the {kind!r} centroid could not be found to its tolerance in float64, for "
            f"{(~is_found).sum()} of {len(is_found)} sets of points; a search stopped at {last}"
        )
    return state
