"""Mixed coordinates: η for some entries of the statistic, and θ for the others.

Fixing the η's gives a mixture family, and fixing the θ's an exponential one. Each pair of those
leaves meets in one point, at right angles under F.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.complex_domains import Hermitian
from infogeo.core.domains import REAL, Domain, Interval, Simplex, Symmetric
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import AxisLabels, as_named
from infogeo.core.natural import NaturalModel
from infogeo.core.point import Point, State, check_point, defined
from infogeo.errors import ConvergenceError
from infogeo.families.product import Product
from infogeo.numerics import Array
from infogeo.numerics.newton import whitening

_MAX_STEPS = 1000
_EPSILON = np.finfo(float).eps


def mixed_coords(p: Point, first: int | ArrayLike) -> Array:
    """Give the mixed coordinates (η₁, θ₂) of a point of an exponential family, (*batch, dim).

    The Fisher matrix is block diagonal in them, so the two parts are estimated independently.

    Parameters
    ----------
    p : Point
    first : int or sequence of int
        The entries that are η: that many from the start, or those listed. Each stays in its place.

    Examples
    --------
    >>> ig.mixed_coords(ig.Normal()(mean=3, sd=0.5), 1)  # the mean, and −1/2sd²
    array([ 3., -2.])
    """
    check_point(p, "p")
    is_eta = _chosen(p.model, first)
    with np.errstate(all="ignore"):
        eta, theta = (p.model._coords(p._state, chart) for chart in ("eta", "theta"))
    return defined(np.where(is_eta, eta, theta), "mixed_coords")


def from_mixed(model: ExponentialModel, coords: ArrayLike, first: int | ArrayLike) -> Point:
    """Make the point that has these mixed coordinates: the inverse of `mixed_coords`.

    With η₁ from p and θ₂ from q, it is the point r at which KL(p, q) = KL(p, r) + KL(r, q).

    Parameters
    ----------
    model : ExponentialModel
    coords : array_like, shape (..., dim)
    first : int or sequence of int

    Raises
    ------
    ConvergenceError
        If no point is found, as when the coordinates are outside the domain.

    Examples
    --------
    >>> ig.from_mixed(ig.Gamma(), [2, 3], [1])  # θ₀ is the shape, and η₁ the mean
    Gamma(shape=2, rate=0.666666667)
    """
    is_eta, labels = _chosen(model, first), AxisLabels()
    values = np.array(as_named(coords, "coords", model._names_in("theta"), labels), ndmin=1)
    if values.shape[-1] != model.dim:
        raise ValueError(f"coords must have shape (..., {model.dim}), not {values.shape}")
    if is_eta.all() or not is_eta.any():
        return model.from_coords(coords, "eta" if is_eta.any() else "theta")
    REAL.checked(values, "coords")
    with np.errstate(all="ignore"):
        theta = _natural(model, values.reshape(-1, model.dim), is_eta).reshape(values.shape)
    if (failed := np.isnan(theta).any(axis=-1)).any():
        where = inputs.first_index(np.asarray(failed))
        raise ConvergenceError(
            f"no point of {model} was found for {inputs.entry('coords', where)} = {values[where]}: "
            "it may be outside the domain or too near its edge"
        )
    p = model.from_theta(theta)
    return Point(model, p._state, p.batch_shape, labels)


def _chosen(model: Any, first: Any) -> Array:
    if not isinstance(model, ExponentialModel):
        raise TypeError(f"mixed coordinates need an exponential family, not {model!r}")
    if np.ndim(first):
        listed = [inputs.as_count(i, "each entry of first", 0) for i in first]
    else:
        listed = list(range(min(inputs.as_count(first, "first", 0), model.dim + 1)))
    is_eta = np.isin(np.arange(model.dim), listed)
    if is_eta.sum() != len(listed) or np.asarray(first).dtype == bool:
        raise ValueError(
            f"first must be a count up to {model.dim}, or different indices below it, not {first}"
        )
    return is_eta


def _natural(model: ExponentialModel, coords: Array, is_eta: Array) -> Array:
    """Give θ or NaN, by Newton steps along a straight line in mixed coordinates.

    Their domain is a product of convex sets, so the line stays inside. `match_gradient` would need
    a start inside the domain for each θ₂, and finding that takes this same walk.
    """
    count, one, two = len(coords), np.flatnonzero(is_eta), np.flatnonzero(~is_eta)
    theta = _typical(model)[None]
    eta, white, pull = _local(model, theta, one, two)
    theta, eta, white, pull = (np.repeat(a, count, axis=0) for a in (theta, eta, white, pull))
    share, is_solved, rows = np.ones(count), np.zeros(count, bool), np.arange(count)
    for _ in range(_MAX_STEPS):
        if not len(rows):
            break
        t, start, goal = share[rows, None], theta[rows], coords[rows]
        aim = t * np.vecmat(goal[:, one] - eta[rows], white[rows])
        trial = (1 - t) * start + t * goal
        forced = np.matvec(pull[rows], (trial - start)[:, two])
        trial[:, one] = start[:, one] + np.matvec(white[rows], aim - forced)
        new_eta, new_white, new_pull = _local(model, trial, one, two)

        # Lengths are in standard errors. A step must end near the line.
        size = np.linalg.norm(aim, axis=-1)
        stray = np.vecmat(new_eta - (1 - t) * eta[rows] - t * goal[:, one], new_white)
        gains = np.linalg.norm(stray, axis=-1) <= np.maximum(size, 1) / 2
        # Towards the boundary the steps shrink too, but F keeps changing.
        drift = abs(np.log(np.vecdot(new_white, new_white) / np.vecdot(white[rows], white[rows])))
        rounding = np.linalg.norm(
            np.vecmat(8 * _EPSILON * abs(goal[:, one]), abs(new_white)), axis=-1
        )
        is_there = (start == goal)[:, two].all(axis=-1) & (t[:, 0] == 1) & (size < 1e-7 + rounding)
        is_solved[rows] = gains & is_there & (drift.max(axis=-1) < 1e-3)
        is_stuck = (trial == start).all(axis=-1) & (t[:, 0] < 1) & ~gains

        moved = rows[gains]
        theta[moved], eta[moved] = trial[gains], new_eta[gains]
        white[moved], pull[moved] = new_white[gains], new_pull[gains]
        share[rows] = np.minimum(share[rows] * np.where(gains, 3, 0.2), 1)
        rows = rows[~is_solved[rows] & ~is_stuck]
    return np.where(is_solved[:, None], theta, np.nan)


def _local(model: ExponentialModel, theta: Array, one: Array, two: Array) -> State:
    """Give η₁, a W that whitens F₁₁, and Wᵀ·F₁₂. Outside the domain they are NaN."""
    state = (model._state_of if isinstance(model, NaturalModel) else model._from_theta)(theta)
    eta, fisher = np.full(theta.shape, np.nan), np.full((*theta.shape, model.dim), np.nan)
    is_valid = np.broadcast_to(model._is_valid(state), len(theta))
    if is_valid.any():
        state = model._take(state, is_valid.shape, is_valid)
        eta[is_valid], fisher[is_valid] = model._eta(state), model._fisher_in(state, "theta")
    white = whitening(fisher[:, one][..., one])
    return eta[:, one], white, white.mT @ fisher[:, one][..., two]


def _typical(model: Any) -> Array:
    """Give some θ well inside the domain."""
    if isinstance(model, NaturalModel):
        return next(model._starts())
    if isinstance(model, Product):
        return np.concatenate([_typical(factor) for factor in model.factors])
    return model(*map(_middle, model.parameters.values())).theta


def _middle(domain: Domain) -> Array:
    match domain:
        case Simplex():
            return np.full(domain.size, 1 / domain.size)
        case Symmetric() | Hermitian():
            return np.eye(domain.size)
        case Interval(low=low, high=high) if low > -np.inf:
            return np.full(domain.shape, min(low + 1, (low + high) / 2))
    return np.zeros(domain.shape)
