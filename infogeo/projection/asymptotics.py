"""What every estimate shares: it is about normal, with a covariance that may come in kinds."""

from abc import ABC, abstractmethod

import numpy as np

from infogeo.geometry.bounds import Bound
from infogeo.geometry.cells import radius_at
from infogeo.numerics import Array


class Asymptotic(ABC):
    """Flat results follow `names`. Where `kind` is None, the estimate's own default is taken."""

    @abstractmethod
    def bound(self, kind: str | None = None) -> Bound:
        """Give the covariance as a `Bound` that is centred on the estimate."""

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the estimated quantities."""
        return self.bound().names

    def covariance(self, kind: str | None = None) -> Array:
        """Give the asymptotic covariance, shape (*batch, dim, dim)."""
        return self.bound(kind).cov

    @property
    def sd(self) -> Array:
        """The standard errors; infinite for what is not identifiable."""
        return self.bound().sd

    def wald_interval(self, level: float = 0.95, *, kind: str | None = None) -> Array:
        """Give the estimate ∓ z·sd, shape (*batch, dim, 2), with z the quantile for this level."""
        bound = self.bound(kind)
        return bound.centre[..., None] + np.multiply.outer(self._radius(level) * bound.sd, [-1, 1])

    def _radius(self, level: float) -> Array | float:
        """Give the half-width of an interval in standard errors, which broadcasts against `sd`."""
        return radius_at(level, 1)
