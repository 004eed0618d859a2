"""MaxEnt on supports that are not a finite list: in a named family, or else by quadrature."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from infogeo.core.expectation import refuse
from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.core.regions import dimension, listed_values, region_of
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.families.bases import Base, as_base
from infogeo.families.homemade import ExponentialFamily
from infogeo.families.statistics import tried
from infogeo.numerics import Array
from infogeo.numerics.quadrature import MAX_AXES
from infogeo.numerics.relations import independent
from infogeo.numerics.tilts import Clash, Goal
from infogeo.projection import density_search
from infogeo.projection.density_named import as_named
from infogeo.projection.density_nodes import Guide, Setting, Solved


class Density(Solved):
    """A solution with the shortest θ."""

    @np.errstate(all="ignore")
    def mean(self, function: Callable[[Array], Any]) -> Array:
        """Give the means (m,) of a function that is laid out as the features are."""
        p, model = self.point, self.point.model
        if isinstance(model, ExponentialFamily):  # whose support is marked already
            base = Base(model.support, partial(model._logpdf, p._state), p)
        else:
            base = as_base(p, None)
        if dimension(model.support) > MAX_AXES and (named := as_named(model, function, base)):
            return named.means(p._state)
        region_of(model.support)  # which refuses too many dimensions
        setting = Setting(base, tried(function, base, "function"))
        zeros = np.zeros(setting.trial.values.shape[1])
        means = setting.moments(Guide(zeros, zeros, setting.whole, self.noise))[1]
        if np.isnan(means).any():
            refuse(np.isnan(means), "mean")
        if np.isinf(means).any():
            raise ValueError(f"entry {np.isinf(means).argmax()} of function has no finite mean")
        return means


class Space:
    """Features and a reference, on a support."""

    def __init__(self, features: Callable[[Array], Any], base: Base, models: list[Model]) -> None:
        self._features, self._base = features, base
        trials = (as_named(model, features, base) for model in dict.fromkeys(models))
        self._named = named = next(filter(None, trials), None)
        self.count = len(named.features.shift) if named else self._setting.trial.values.shape[1]

    @cached_property
    def _setting(self) -> Setting:
        region_of(self._base.support)  # which refuses too many dimensions
        return Setting(self._base, tried(self._features, self._base, "features"))

    @np.errstate(all="ignore")
    def project(self, goal: Goal, columns: Array) -> Density | Clash:
        """Meet a goal whose entries constrain the features that `columns` lists."""
        try:
            return self._project(goal, columns)
        except InfeasibleError as error:  # which lists entries of the goal
            features = np.unique(columns[np.array(error.constraints, np.intp)])
            error.constraints = tuple(features.tolist())
            raise

    def _project(self, goal: Goal, columns: Array) -> Density | Clash:
        named = self._named and self._named.of_columns(columns)
        if named:
            try:
                return _density(named.solve(goal), goal)
            except (ConvergenceError, InfeasibleError):
                # Quadrature finds what the family's own solver missed, or tells why there is none.
                if dimension(self._base.support) > MAX_AXES:
                    raise
        found = density_search.solve(self._setting.of_columns(columns), goal)
        if isinstance(found, Clash):
            return found
        family = found.point.model
        is_whole = isinstance(family, ExponentialFamily) and family._base is self._base  # no face
        if named and is_whole and named.model._is_valid(state := named.state_at(found.theta)):
            found = found._replace(point=named.point(state))
        if np.isnan(log_mass := self._setting.log_mass()):
            refuse(np.array(True), "the mass of reference")
        if log_mass < np.inf:
            found = found._replace(kl=max(0.0, found.kl + log_mass))
        return _density(found, goal)


def _density(found: Solved, goal: Goal) -> Density:
    """Of all the θ that give this density, take the shortest in standardised features."""
    theta, is_exact = found.theta.copy(), (goal.lower == goal.upper) & goal.is_hard
    relations = found.relations[:, is_exact]
    if len(rows := independent(relations.T)) < is_exact.sum():
        sd = np.sqrt(found.covariance.diagonal()[is_exact])
        sd[~((sd > 0) & (sd < np.inf))] = 1
        axes = np.linalg.qr((relations[rows] / sd).T).Q
        theta[is_exact] = axes @ ((theta[is_exact] * sd) @ axes) / sd
    return Density(*found._replace(theta=theta))


@np.errstate(all="ignore")
def density_space(features: Any, reference: Any, support: Any) -> Space | None:
    """Read a function or a model, a reference and a support. Give None for a finite list."""
    models = [features, support]
    if isinstance(support, Model):
        support = support.support
    if isinstance(features, ExponentialModel):
        support = features.support if support is None else support
        reference = features._log_base if reference is None else reference
        features = features._statistic
    base = as_base(reference, support, "reference")
    if listed_values(base.support) is not None:
        return None
    models.append(base.key.model if isinstance(base.key, Point) else None)
    return Space(features, base, [model for model in models if isinstance(model, Model)])
