"""Dirichlet distributions."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import Domain, Interval, Simplex
from infogeo.core.exponential import Summary
from infogeo.core.inputs import as_count, entry, first_index
from infogeo.core.manifold import Logarithmic, Manifold
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, Shape, complex_orders, dirichlet_metric, logbeta
from infogeo.numerics.arrays import joined, log_shares, outer, sum_of_others, with_diagonal
from infogeo.numerics.linear import Linear, diagonal, stretch
from infogeo.numerics.loggamma import curvature, curvature_drop, gamma_logpdf, h, slope_rise
from infogeo.numerics.logs import log_gap, log_ratio
from infogeo.numerics.ratio_moments import ratio_moments


class DirichletModel(SpreadModel):
    """The mathematics of Dirichlet and Beta. The state is the vector of shapes."""

    _chart_rules = {"theta": "every θ > 0", "eta": "Σ exp η < 1"}
    _state_ndims = (1,)
    _base_is_affine = True
    _log_volume = np.inf

    def _shares(self, x: Array) -> Array:
        """Give an observation as a point of the simplex."""
        return x

    def _statistic(self, x: Array) -> Array:
        return log_shares(self._shares(x))

    def _log_base(self, x: Array) -> Array:
        return -self._statistic(x).sum(axis=-1)

    def _mean_log_base(self, state: State) -> Array:
        return -self._eta(state).sum(axis=-1)

    def _log_partition(self, state: State) -> Array:
        alpha = state[0]
        return (h(alpha) + alpha * _log_mean(alpha)).sum(axis=-1) - h(alpha.sum(axis=-1))

    def _theta(self, state: State) -> Array:
        return state[0]

    def _eta(self, state: State) -> Array:
        return -logbeta.digamma_rise(state[0], sum_of_others(state[0]))

    def _from_theta(self, theta: Array) -> State:
        return (theta,)

    def _from_eta(self, eta: Array) -> State:
        # Take 1 − exp η from the largest η, which may be very near zero.
        ordered = np.sort(eta)
        room = -np.expm1(ordered[..., -1])
        slack = room - np.exp(ordered[..., :-1]).sum(axis=-1)
        # Within its own rounding of zero, the slack does not show that η is in the domain.
        return self._solve(eta, np.where(slack > (self.dim + 2) * 2.0**-52 * room, slack, 0))

    def _summary(self, state: State) -> Summary:
        alpha = state[0]
        return alpha / alpha.sum(axis=-1, keepdims=True), slope_rise(alpha, sum_of_others(alpha))

    def _from_summary(self, summary: Summary) -> State:
        mean, spread = summary[:2]
        return self._solve(self._eta_of(summary), -np.vecdot(mean, np.expm1(-spread)))

    def _solve(self, eta: Array, slack: Array) -> State:
        """Find the shapes from η and from slack = 1 − Σ exp η, which η alone may have lost."""
        alpha = logbeta.shapes_from_eta(eta, slack)
        failed = np.isnan(alpha[..., 0]) & (slack > 0) & np.isfinite(eta).all(axis=-1)
        if failed.any():
            where = first_index(failed)
            raise ConvergenceError(
                f"no point of {self} was found for {entry('eta', where)} = {eta[where]}: "
                "its shapes are too extreme for float64"
            )
        return (alpha,)

    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        return log_gap(x, mean, x - mean + lost)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return ratio_moments(x, shares)

    def _is_degenerate(self, summary: Summary) -> Array:
        return np.all(super()._is_degenerate(summary), axis=-1)

    def _eta_of(self, summary: Summary) -> Array:
        return log_shares(summary[0]) - summary[1]

    def _logpdf(self, state: State, x: Array) -> Array:
        total = state[0].sum(axis=-1)
        return gamma_logpdf(state[0], total[..., None], self._shares(x)).sum(axis=-1) + h(total)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        # Gamma(α) is Gamma(α + 1)·U^(1/α). In logarithms, small shapes do not underflow to 0/0.
        alpha, shape = state[0], (*shape, self.dim)
        logs = (
            np.log(rng.standard_gamma(alpha + 1, shape)) - rng.standard_exponential(shape) / alpha
        )
        draws = np.exp(logs - logs.max(axis=-1, keepdims=True))
        return draws / draws.sum(axis=-1, keepdims=True)

    def _entropy(self, state: State) -> Array:
        alpha = state[0]
        terms = h(alpha) + _log_mean(alpha) + (alpha - 1) * self._summary(state)[1]
        return terms.sum(axis=-1) - h(alpha.sum(axis=-1))

    def _score(self, state: State, x: Array) -> Array:
        return self._statistic(x) - self._eta(state)

    def _fisher(self, state: State) -> Array:
        alpha = state[0]
        total, others = alpha.sum(axis=-1, keepdims=True), sum_of_others(alpha)
        diagonal = (others / total + curvature_drop(alpha, others) / alpha) / alpha
        return with_diagonal(-1 / logbeta.inverse_trigamma(total)[..., None], diagonal)

    def _log_root_det(self, state: State) -> Array:
        alpha, total = state[0], state[0].sum(axis=-1, keepdims=True)
        shapes = joined(alpha, total)
        log_trigammas = np.log(shapes + curvature(shapes)) - 2 * np.log(shapes)
        lift = np.maximum(1, 1e-17 / total)  # down there the surplus is quadratic, and underflows
        log_surplus = np.log(logbeta.surplus(alpha * lift)) - 2 * np.log(lift[..., 0])
        return (log_trigammas.sum(axis=-1) + log_surplus) / 2

    def _inverse_fisher(self, state: State) -> Array:
        inverse = logbeta.inverse_trigamma(state[0])
        coupling = inverse / logbeta.surplus(state[0])[..., None]
        return with_diagonal(outer(coupling, inverse), inverse * (1 + coupling))

    def _kl(self, p: State, q: State) -> Array:
        return logbeta.bregman(*p, *q)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        return complex_orders.of_dirichlets(*p, *q)

    @property
    def _manifold(self) -> Manifold:
        return _Orthant(self)


class _Orthant(Logarithmic):
    def frame(self, x: Array) -> Linear:
        """Take the symmetric root of F, which is a diagonal less a matrix of rank one."""
        alpha = np.exp(x)
        slack = logbeta.surplus(alpha) / logbeta.inverse_trigamma(alpha.sum(axis=-1))
        scales = np.sqrt(alpha + curvature(alpha))
        return stretch(alpha / scales, np.sqrt(slack)) @ diagonal(scales)

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        return u * v, dirichlet_metric.skew(x, u, v)

    def kinetic(self, x: Array, v: Array) -> tuple[Array, Array, Array]:
        return dirichlet_metric.kinetic(x, v)


class Dirichlet(DirichletModel):
    """Distributions on the simplex: p(x) = Γ(Σ alpha) · Π x^(alpha − 1)/Γ(alpha).

    S = log x, θ = alpha, g = 1/Π x and ψ = Σ log Γ(alpha) − log Γ(Σ alpha). An observation has
    all k shares.

    Parameters
    ----------
    k : int
        The number of shares, at least 2.

    Examples
    --------
    >>> print(f"{ig.Dirichlet(3)(alpha=[1, 1, 1]).pdf([0.2, 0.3, 0.5]):.12f}")
    2.000000000000
    """

    k: int

    def __init__(self, k: int) -> None:
        self._fix(k=as_count(k, "k", 2))

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"alpha": Interval(0, shape=(self.k,))}

    @property
    def support(self) -> Domain:
        return Simplex(self.k)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.dirichlet(*params)


def _log_mean(alpha: Array) -> Array:
    others = sum_of_others(alpha)
    return log_ratio(alpha, alpha + others, -others)
