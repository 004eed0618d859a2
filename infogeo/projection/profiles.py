"""Intervals from the profile of the likelihood, followed outwards from the estimate."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.domains import Simplex
from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import factors_of
from infogeo.core.point import Point
from infogeo.errors import ConvergenceError
from infogeo.families.bernoulli import Bernoulli
from infogeo.geometry.cells import radius_at
from infogeo.numerics import Array
from infogeo.numerics.profiles import Higher, Lost, crossing
from infogeo.projection.objectives import Likelihood, Matching, Objective, Profiled

if TYPE_CHECKING:
    from infogeo.projection.estimate import Estimate


def profile_interval(estimate: Estimate, axis: int, level: float) -> Array:
    model, is_sound, errors = estimate.point.model, estimate._is_sound, estimate._covariances
    name, n = model.names[axis], np.broadcast_to(estimate.n, is_sound.shape)[is_sound]
    radius, ends = np.full(len(n), radius_at(level, 1)), np.full((len(n), 2), np.nan)
    if not len(n):
        return errors.spread_out(ends)
    if isinstance(model, ExponentialModel):
        point, n, axis = _own_factor(estimate.point[is_sound], n, axis)
        assert isinstance(point.model, ExponentialModel)
        x, cov = point.coords(), point.model._inverse_fisher(point._state)[:, axis] / n[:, None]
        parts: list[tuple[Objective, Array]]
        parts = [(Matching(point.model, point._state, n), np.arange(len(n)))]
    else:
        x, cov = estimate._coords[is_sound], np.matvec(errors.axes, errors.axes[:, axis])
        kind = Profiled if model._has_noise_level and axis < model.dim - 1 else Likelihood
        parts = [(kind(model, b), b.places) for b in errors.sound_blocks(errors.sample)]
        if kind is Profiled:
            t = np.asarray(estimate._radius(level))[is_sound][:, 0]
            radius = np.sqrt(n * np.prod(model.support.shape) * np.log1p(t**2 / errors.residual_df))
    for objective, places in parts:
        try:
            for side in (0, 1):
                given = x[places], cov[places], radius[places]
                ends[places, side] = crossing(objective, objective.ends, axis, side, *given)
        except Higher as found:
            raise ConvergenceError(
                f"the fit is not the maximum: its profile in {name} has a higher likelihood at "
                f"{objective.model.from_coords(found.args[0])}; fit again from there"
            ) from None
        except Lost as found:
            raise ConvergenceError(
                f"the profile of the likelihood cannot be followed beyond {name} = "
                f"{found.args[0][axis]:.9g}; if the model ends there, declare that in its params"
            ) from None
    return errors.spread_out(ends)


def _own_factor(point: Point, n: Array, axis: int) -> tuple[Point, Array, int]:
    """Leave out what the profile does not depend on, since that may lie on a boundary."""
    factors = iter(factors_of(point.model, point._state))
    while axis >= (factor := next(factors))[0].dim:
        axis -= factor[0].dim
    model, state = factor
    if any(isinstance(domain, Simplex) for domain in model.parameters.values()):
        return Bernoulli()(model._params(state)[0][:, axis]), n * getattr(model, "n", 1), 0
    return Point(model, state, n.shape), n, axis
