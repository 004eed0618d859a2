"""What all exponential families share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.model import Model
from infogeo.core.point import Point, State, defined
from infogeo.numerics import Array
from infogeo.numerics.arrays import average, blanked, blend

# A form of η that can be averaged without losing digits. By default it is (η,).
# One of data may have further entries, which keep the rounding of its mean for `_merge`.
Summary: TypeAlias = tuple[Array, ...]

# Data whose standard deviation is within this share of their size differ only by rounding.
ROUNDING = 2.0**-50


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
        return self._potential(p, self._log_partition, "log_partition")

    def dual_potential(self, p: Point) -> Array:
        """Give φ(η) = θ·η − ψ(θ) = E log(p/g) at a point of this model. Its gradient is θ.

        Examples
        --------
        >>> poisson = ig.Poisson()
        >>> print(poisson.dual_potential(poisson.from_eta([1])))
        -1.0
        """
        return self._potential(p, self._dual_potential, "dual_potential")

    def _potential(self, p: Point, hook: Callable[[State], Array], name: str) -> Array:
        self._check_member(p, "p")
        with np.errstate(all="ignore"):
            return defined(np.array(hook(p._state)), name)

    # What a family must give.

    # The domains of "theta" and "eta" in words, for error messages.
    _chart_rules: Mapping[str, str]
    # True where log g is affine in S, so that the maximum log-likelihood is −n times the entropy.
    _base_is_affine = False
    # Whichever of "theta" and "eta" is the plainer function of the parameters.
    _plain_chart = "theta"
    # What is wrong with data whose likelihood has no maximum.
    _degeneracy = "the mean of S is on the edge of its domain, to within rounding"

    @abstractmethod
    def _statistic(self, x: Array) -> Array: ...

    def _log_base(self, x: Array) -> Array:
        return np.zeros(self.support.batch_shape(x))

    def _mean_log_base(self, state: State) -> Array | float:
        """Give E log g(x), where log g is affine in S, unless `_dual_potential` is overridden."""
        return 0.0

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
        """Give the triangular ∂(plain chart)/∂params and its inverse; None if they are one."""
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

    def _kl_floor(self, state: State) -> Array | float:
        """Give the KL below which the error of ψ here would spoil a difference of potentials."""
        return 0.0

    def _dual_potential(self, state: State) -> Array:
        if self._base_is_affine:
            return 0 - self._entropy(state) - self._mean_log_base(state)
        return np.vecdot(self._theta(state), self._eta(state)) - self._log_partition(state)

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        """Give order·KL(r, p) + (1 − order)·KL(r, q), at the e-geodesic's r ∝ p^order q^(1−order).

        That is the Jensen gap of ψ without its cancellation. It is stationary in r, so the
        rounding of r shows only where p and q nearly coincide.
        """
        r = self._e_geodesic(q, p, order)
        exists = self._is_valid(r)
        r = r if exists.all() else self._choose(exists, r, p)
        to_p, to_q = self._kl(r, p), self._kl(r, q)
        value = np.array(order * to_p + (1 - order) * to_q)
        close = exists & (np.maximum(to_p, to_q) < 1e-4)
        if close.any():
            p, q, r = (self._take(state, value.shape, close) for state in (p, q, r))
            t, to_p, to_q = (np.broadcast_to(a, value.shape)[close] for a in (order, to_p, to_q))
            forth, back = self._kl(p, q), self._kl(q, p)
            # A cubic in the order is fixed by its slopes at 0 and 1. The three asymmetries of KL
            # tell the quartic term, and a disagreement beyond that is the rounding of r.
            cubic = t * (1 - t) * (t * forth + (1 - t) * back)
            early, late = _asymmetry(to_q, self._kl(q, r)), _asymmetry(self._kl(p, r), to_p)
            quartic = abs((1 - t) * early - t * late)
            quartic += 3 * abs(t * (1 - t)) * _asymmetry(forth, back) ** 2
            is_rounded = (quartic < 1e-6) & (abs(value[close] - cubic) >= 4 * quartic * abs(cubic))
            value[close] = np.where(is_rounded, cubic, value[close])
        # Beyond the ends r may leave the domain. Between them it can only overflow.
        diverges = (order < 0) | (order > 1)
        value = np.where(exists, value, np.nan)
        return np.where(np.isnan(value) & diverges, -np.inf, value)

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

    def _root_det_in(self, state: State, logs: Array, chart: str) -> Array:
        """Take log √det F from the "params" chart to θ or η."""
        if (jacobians := self._jacobians(state)) is not None:
            logs = logs - np.log(abs(jacobians[0].diagonal(0, -2, -1))).sum(axis=-1)
        return logs if chart == self._plain_chart else -logs

    def _fisher_along(self, state: State, directions: Array) -> Array:
        """Give directionsᵀ·F·directions in θ, without forming F there: it may be near singular."""
        if self._plain_chart == "theta" or (jacobians := self._jacobians(state)) is None:
            return directions.T @ self._fisher_in(state, "theta") @ directions
        rows = directions.T @ jacobians[0]
        return rows @ self._inverse_fisher(state) @ rows.mT

    def _change_to(self, chart: str, state: State) -> Array | None:
        """Give the matrix that takes a score (raised by F⁻¹, for the dual chart) to `chart`."""
        if chart == "params" or (jacobians := self._jacobians(state)) is None:
            return None
        return jacobians[1].mT if chart == self._plain_chart else jacobians[0]

    def _guess(self, x: Array, weights: Array) -> Array:
        return self._coords(self._match(x, weights / weights.sum(axis=0)), "params")

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return self._from_theta(blend(self._theta(p), self._theta(q), t[..., None]))

    def _m_geodesic(self, p: State, q: State, t: Array) -> State:
        """Take p and q with one batch shape, and as many batch axes as t has."""
        ends = tuple(map(np.stack, zip(self._summary(p), self._summary(q), strict=True)))
        return self._from_summary(self._pool(ends, np.stack([1 - t, t])))

    def _match(self, x: Array, shares: Array | None) -> State:
        """Find the point whose η is the mean of S over the observations along the first axis."""
        return self._estimate(self._summarise(x, shares))

    def _estimate(self, summary: Summary) -> State:
        return self._from_summary(blanked(summary, self._is_degenerate(summary)))

    def _is_degenerate(self, summary: Summary) -> Array:
        """Tell where only rounding keeps a summary of data off the edge of the domain."""
        return np.zeros((), bool)

    def _eta_of(self, summary: Summary) -> Array:
        """Give η, also where no point has it."""
        return summary[0]

    def _summary(self, state: State) -> Summary:
        return (self._eta(state),)

    def _from_summary(self, summary: Summary) -> State:
        return self._from_eta(summary[0])

    def _pool(self, summaries: Summary, shares: Array | None) -> Summary:
        """Summarise the mixture of the distributions along the first axis."""
        return (average(summaries[0], shares),)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        """Summarise the observations along the first axis. Shares may span the batch axes too."""
        return self._merge((self._statistic(x),), shares)

    def _merge(self, summaries: Summary, shares: Array | None) -> Summary:
        """Summarise the union of the data sets along the first axis."""
        return self._pool(summaries, shares)


def _asymmetry(a: Array, b: Array) -> Array:
    return np.where(a == b, 0, (a - b) / (a + b))
