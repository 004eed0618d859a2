"""MaxEnt on supports that are not a finite list."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.boxes import sides_of
from infogeo.core.expectation import Integral, refuse
from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.core.regions import listed_values
from infogeo.families.bases import Base, as_base
from infogeo.families.statistics import Statistic, laid_out, tried
from infogeo.numerics import Array
from infogeo.numerics.tilts import Clash, Goal
from infogeo.projection.density_nodes import Guide, Setting
from infogeo.projection.density_search import solve


class Density(NamedTuple):
    """A solution ∝ reference·exp(θ·S). The arrays have an entry for each entry of the goal."""

    point: Point
    theta: Array
    means: Array
    residual: Array
    kl: float
    is_active: Array
    covariance: Array

    def mean(self, function: Callable[[Array], Any]) -> Array:
        """Give the means (m,) of a function that is laid out as the features are."""
        raise NotImplementedError


class Space:
    """Features and a reference, on a support."""

    def __init__(self, features, base):
        self.setting = Setting(base, tried(features, base))
        self.count = self.setting.trial.values.shape[1]

    @np.errstate(all="ignore")
    def project(self, goal: Goal, columns: Array) -> Density | Clash:
        """Meet a goal whose entries constrain the features that `columns` lists."""
        s = solve(self.setting.of_columns(columns), goal)
        if isinstance(s, Clash):
            return s
        return Density(s.point, s.theta, s.means, s.residual, s.log_ratio, s.is_active, s.covariance)


@np.errstate(all="ignore")
def density_space(features: Any, reference: Any, support: Any) -> Space | None:
    """Give None if the support is a finite list."""
    return Space(features, as_base(reference, support))
