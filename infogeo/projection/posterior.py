"""Posteriors under Jeffreys' prior, and their evidence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.labels import AxisLabels
from infogeo.core.model import Model, factors_of
from infogeo.core.point import Point, State, defined
from infogeo.geometry.volume import Box, element, in_chart
from infogeo.numerics import Array
from infogeo.numerics.arrays import block_diagonal
from infogeo.numerics.quadrature import MAX_AXES
from infogeo.projection.likelihoods import Likelihood
from infogeo.projection.posterior_factors import Factor

if TYPE_CHECKING:
    from infogeo.projection.jeffreys import JeffreysPrior


class OnModel(ABC):
    """A distribution on the points of a model, under which its factors are independent."""

    def __init__(self, model: Model, boxes: Sequence[Box], labels: AxisLabels) -> None:
        self.model, self._boxes, self._labels = model, boxes, labels

    @abstractmethod
    def _log_density(self, state: State, chart: str) -> Array: ...

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> list[State]: ...

    def _log_element(self, state: State, chart: str) -> Array:
        total = np.zeros(())
        for box, (model, part) in zip(self._boxes, factors_of(self.model, state), strict=True):
            logs = in_chart(model, part, element(model, part)[0], chart)
            total = total + np.where(box.contains(model._coords(part, "params")), logs, -np.inf)
        return total

    def logpdf(self, p: Point, chart: str = "params") -> Array:
        """Give the log-density of the coordinates of p in a chart; −inf outside the bounds.

        For a prior that is not normalised (see `is_normalized`) it is log √det F itself.

        Examples
        --------
        >>> model = ig.Exponential()
        >>> ig.jeffreys_prior(model, {"rate": (1, np.e)}).pdf(model(rate=[2, 4]))
        array([0.5, 0. ])
        """
        self.model._check_member(p, "p")
        inputs.check_choice(chart, "chart", self.model.charts)
        state = p._ordered_by(dict(self._labels), "p")._state
        with np.errstate(all="ignore"):
            return defined(np.asarray(self._log_density(state, chart)), "logpdf")

    def pdf(self, p: Point, chart: str = "params") -> Array:
        """Give the exponential of `logpdf`."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(p, chart))

    @np.errstate(all="ignore")
    def sample(self, n: int, *, rng: np.random.Generator | int | None = None) -> Point:
        """Draw a batch of n independent points.

        Examples
        --------
        >>> ig.jeffreys_prior(ig.Categorical(3)).sample(10, rng=0).batch_shape
        (10,)
        """
        states = self._draw(n := inputs.as_count(n, "n", 0), np.random.default_rng(rng))
        return Point(self.model, tuple(chain(*states)), (n,), self._labels)


class Posterior(OnModel):
    """The result of `JeffreysPrior.posterior`. Arrays follow ``model.names``.

    Attributes
    ----------
    prior : JeffreysPrior
    log_integral : float
        log ∫ likelihood·√det F, which needs no proper prior.
    error : float
        An estimate of the relative error of that integral.

    Examples
    --------
    >>> posterior = ig.jeffreys_prior(ig.Bernoulli()).posterior([1, 0], weights=[7, 2])
    >>> print(posterior)
    Jeffreys posterior on Bernoulli() from 9 observations
                  mean          sd
    prob          0.75       0.131
    >>> print(f"{posterior.log_evidence:.6f}")
    -6.127510
    """

    @np.errstate(all="ignore")
    def __init__(
        self, prior: JeffreysPrior, parts: Sequence[Likelihood], labels: AxisLabels, start: Any
    ) -> None:
        super().__init__(model := prior.model, prior._boxes, labels)
        if max(box.model.dim for box in self._boxes) > MAX_AXES:
            raise ValueError(
                f"a posterior needs quadrature, which takes at most {MAX_AXES} parameters, but "
                f"{model} has {model.dim}; give prior.log_posterior(data) to a sampler"
            )
        if start is not None:
            start = model(**start) if isinstance(start, Mapping) else start
            model._check_member(start, "start")
            if start.batch_shape:
                raise ValueError(f"start must be one point, not a batch of {start.batch_shape}")
        starts = (state for _, state in factors_of(model, start._state if start else ()))
        self.prior, self._factors = prior, list(map(Factor, self._boxes, parts, starts))
        totals = np.sum([factor.mass.total for factor in self._factors], axis=0)
        self._log_mass, self.error = totals.tolist()
        self.log_integral = float(self._log_mass + sum(part.offset for part in parts))

    @property
    def log_evidence(self) -> float:
        """Log ∫ likelihood·prior. It is refused if the prior is improper."""
        if not self.prior.is_proper:
            raise ValueError(
                "the prior is improper, so the evidence has an arbitrary factor and cannot compare "
                "models; give bounds, or take log_integral, which leaves the prior as √det F"
            )
        return self.log_integral - self.prior.log_volume

    @property
    def evidence(self) -> float:
        """The probability, or the density, of the data: the exponential of `log_evidence`."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_evidence))

    @property
    def mean(self) -> Array:
        """The mean of the parameters; infinite where it diverges."""
        return np.concatenate([factor.moments[0] for factor in self._factors])

    @property
    def sd(self) -> Array:
        """The standard deviations; inf where they diverge."""
        return np.concatenate([factor.moments[1] for factor in self._factors])

    @property
    def cov(self) -> Array:
        """The covariance matrix; inf where an entry diverges."""
        return block_diagonal([factor.moments[2] for factor in self._factors])

    @cached_property
    def mode(self) -> Point:
        """The peak of the density of the parameters, uphill from its bulk. Other charts differ."""
        return Point(self.model, tuple(chain(*(f.mode() for f in self._factors))), (), self._labels)

    def _log_density(self, state: State, chart: str) -> Array:
        pairs = zip(self._factors, factors_of(self.model, state), strict=True)
        loglik = sum(factor.likelihood(part)[0] for factor, (_, part) in pairs)
        total = loglik + self._log_element(state, chart) - self._log_mass
        return np.where(loglik == -np.inf, -np.inf, total)

    def _draw(self, n: int, rng: np.random.Generator) -> list[State]:
        return [factor.box.state(factor.mass.sample(n, rng)) for factor in self._factors]

    def __repr__(self) -> str:
        n, width = self._factors[0].likelihood.n, max(map(len, self.model.names))
        rows = zip(self.model.names, self.mean, self.sd, strict=True)
        lines = [f"{name:{width}}  {mean:12.6g}{sd:12.3g}" for name, mean, sd in rows]
        heading = f"Jeffreys posterior on {self.model} from {n:.15g} observations"
        return "\n".join([heading, f"{'':{width}}  {'mean':>12}{'sd':>12}", *lines])
