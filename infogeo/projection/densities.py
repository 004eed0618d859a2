"""MaxEnt on supports that are not a finite list."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from infogeo.core.point import Point
from infogeo.numerics import Array
from infogeo.numerics.tilts import Clash, Goal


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


class Space(Protocol):
    """Features and a reference, on a support."""

    @property
    def count(self) -> int:
        """The number of features."""

    def project(self, goal: Goal, columns: Array) -> Density | Clash:
        """Meet a goal whose entries constrain the features that `columns` lists."""


def density_space(features: Any, reference: Any, support: Any) -> Space | None:
    """Give None if the support is a finite list."""
    raise NotImplementedError
