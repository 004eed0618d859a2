"""What all exponential families share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.model import Model
from infogeo.core.point import Point, State, check_point, defined
from infogeo.numerics import Array
from infogeo.numerics.arrays import average, blend

# A form of η that can be averaged without losing digits. By default it is (η,).
Summary: TypeAlias = tuple[Array, ...]


class ExponentialModel(Model):
    """A model of the form p(x) = g(x) exp(S(x)·θ − ψ(θ)), with a minimal statistic S.

    It has two more charts: the natural coordinates θ and the expectations η = ∇ψ = E S(x).

    Examples
    --------
    >>> model = ig.Poisson()
    >>> p, x = model(rate=2), 3
    >>> exponent = model.statistic(x) @ p.theta - model.log_partition(p)
    >>> print(np.isclose(model.log_base(x) + exponent, p.logpdf(x)))
    True
    """

    charts = ("params", "theta", "eta")

    def from_theta(self, theta: ArrayLike) -> Point:
        """Make the point that has these natural coordinates, shape (..., dim).

        Examples
        --------
        >>> ig.Gamma().from_theta([2, -3])
        Gamma(shape=2, rate=3)
        """
        return self.from_coords(theta, "theta")

    def from_eta(self, eta: ArrayLike) -> Point:
        """Make the point at which E S(x) = η, shape (..., dim).

        Examples
        --------
        >>> ig.Exponential().from_eta([4])
        Exponential(rate=0.25)
        """
        return self.from_coords(eta, "eta")

    def statistic(self, x: ArrayLike) -> Array:
        """Give the sufficient statistic S(x), shape (..., dim).

        Examples
        --------
        >>> ig.Normal().statistic(3)
        array([3., 9.])
        """
        x = self.support.checked(self.support.convert(x, "x", {}), "x")
        with np.errstate(divide="ignore"):
            return np.array(self._statistic(x))

    def log_base(self, x: ArrayLike) -> Array:
        """Give log g(x), the part of log p(x) that does not depend on θ.

        Examples
        --------
        >>> ig.Poisson().log_base([2, 3])
        array([-0.69314718, -1.79175947])
        """
        x = self.support.checked(self.support.convert(x, "x", {}), "x")
        with np.errstate(divide="ignore"):
            return self._log_base(x)[()]

    def log_partition(self, p: Point) -> Array:
        """Give ψ(θ) = log ∫ g(x) exp(S(x)·θ) dx at a point of this model.

        Examples
        --------
        >>> poisson = ig.Poisson()
        >>> print(poisson.log_partition(poisson(rate=3)))
        3.0
        """
        check_point(p, "p")
        if p.model != self:
            raise ValueError(f"p must belong to {self}, but it is in {p.model}")
        with np.errstate(all="ignore"):
            return defined(np.array(self._log_partition(p._state)), "log_partition")

    # What a family must give.

    # The domains of "theta" and "eta" in words, for error messages.
    _chart_rules: Mapping[str, str]
    # True where log g is affine in S, so that the maximum log-likelihood is −n times the entropy.
    _base_is_affine = False
    # Whichever of "theta" and "eta" is the plainer function of the parameters.
    _plain_chart: str

    @abstractmethod
    def _statistic(self, x: Array) -> Array: ...

    def _log_base(self, x: Array) -> Array:
        return np.zeros(self.support.batch_shape(x))

    @abstractmethod
    def _log_partition(self, state: State) -> Array: ...

    @abstractmethod
    def _theta(self, state: State) -> Array: ...

    @abstractmethod
    def _eta(self, state: State) -> Array: ...

    @abstractmethod
    def _from_theta(self, theta: Array) -> State: ...

    @abstractmethod
    def _from_eta(self, eta: Array) -> State: ...

    def _jacobians(self, state: State) -> tuple[Array, Array] | None:
        """Give ∂(plain chart)/∂params and its inverse, or None if the two charts are the same."""
        return None

    # What follows from that. A family overrides one of these only where it would lose digits.

    def _chart_rule(self, chart: str) -> str:
        return self._chart_rules.get(chart) or super()._chart_rule(chart)

    def _coords(self, state: State, chart: str) -> Array:
        if chart == "params":
            return super()._coords(state, chart)
        return self._theta(state) if chart == "theta" else self._eta(state)

    def _from_coords(self, coords: Array, chart: str) -> State:
        if chart == "params":
            return super()._from_coords(coords, chart)
        return self._from_theta(coords) if chart == "theta" else self._from_eta(coords)

    # F in one of θ and η is F⁻¹ in the other, so neither is ever inverted.

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        score = self._score(state, x)
        if chart not in ("params", self._plain_chart):
            score = np.matvec(self._inverse_fisher(state), score)
        change = self._change_to(chart, state)
        return score if change is None else np.matvec(change, score)

    def _fisher_in(self, state: State, chart: str) -> Array:
        is_dual = chart not in ("params", self._plain_chart)
        form = self._inverse_fisher(state) if is_dual else self._fisher(state)
        change = self._change_to(chart, state)
        if change is None:
            return form
        form = change @ form @ change.mT
        return np.triu(form) + np.triu(form, 1).mT

    def _change_to(self, chart: str, state: State) -> Array | None:
        """Give the matrix that takes a score (raised by F⁻¹, for the dual chart) to `chart`."""
        if chart == "params" or (jacobians := self._jacobians(state)) is None:
            return None
        return jacobians[1].mT if chart == self._plain_chart else jacobians[0]

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return self._from_theta(blend(self._theta(p), self._theta(q), t[..., None]))

    def _m_geodesic(self, p: State, q: State, t: Array) -> State:
        """Take p and q with one batch shape, and as many batch axes as t has."""
        ends = tuple(map(np.stack, zip(self._summary(p), self._summary(q), strict=True)))
        return self._from_summary(self._pool(ends, np.stack([1 - t, t])))

    def _summary(self, state: State) -> Summary:
        return (self._eta(state),)

    def _from_summary(self, summary: Summary) -> State:
        return self._from_eta(summary[0])

    def _pool(self, summaries: Summary, shares: Array | None) -> Summary:
        """Summarise the mixture of the distributions along the first axis."""
        return (average(summaries[0], shares),)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        """Summarise the observations along the first axis."""
        return self._pool((self._statistic(x),), shares)
