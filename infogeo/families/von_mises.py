"""Von Mises distributions on the circle."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import ANGLES, NON_NEGATIVE, Angles
from infogeo.core.exponential import ROUNDING, ExponentialModel, Summary
from infogeo.core.manifold import Charted, Manifold
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.numerics import Array, Shape, bessel, circle, von_mises_metric
from infogeo.numerics.arrays import average, matrix, outer, plane_products, vector
from infogeo.numerics.compiled import elementwise
from infogeo.numerics.linear import Linear, dense, diagonal, length, stretch

_LOG_2PI = math.log(2 * math.pi)


class VonMises(ExponentialModel):
    """Angles: p(x) = exp(κ·cos(x − mean)) / (2π·I₀(κ)), where κ is the concentration.

    S = (cos x, sin x), θ = κ·(cos mean, sin mean) and ψ = log(2π·I₀(κ)). Observations and means
    are in radians, and may be any real numbers; samples and fitted means lie in [−π, π].
    A concentration of 0 gives the uniform distribution, an ordinary point in θ and η.

    Examples
    --------
    >>> ig.fit(ig.VonMises(), np.radians([350, 30])).point
    VonMises(mean=0.174532925, concentration=8.56803898)
    """

    parameters = {"mean": Angles(), "concentration": NON_NEGATIVE}
    support = ANGLES
    _chart_rules = {"theta": "|θ| is finite", "eta": "|η| < 1"}
    _base_is_affine = True
    _degeneracy = SpreadModel._degeneracy
    _log_volume = np.inf

    def _store(self, *params: Array) -> State:
        return circle.within_reach(params[0]), params[1]

    def _statistic(self, x: Array) -> Array:
        return vector(np.cos(x), np.sin(x))

    def _log_partition(self, state: State) -> Array:
        return state[1] + bessel.log_scaled_i0(state[1]) + _LOG_2PI

    def _theta(self, state: State) -> Array:
        return state[1][..., None] * self._statistic(state[0])

    def _eta(self, state: State) -> Array:
        return self._eta_of(self._summary(state))

    def _from_theta(self, theta: Array) -> State:
        return _polar(theta)

    def _from_eta(self, eta: Array) -> State:
        mean, length = _polar(eta)
        return self._from_summary((mean, length, 1 - length))

    # A summary is the angle of η, its length, and 1 − length.

    def _summary(self, state: State) -> Summary:
        mean, kappa = state
        return mean, kappa * bessel.ratio_over_argument(kappa), bessel.ratio_complement(kappa)

    def _from_summary(self, summary: Summary) -> State:
        return summary[0], bessel.invert_ratio(*summary[1:])

    def _pool(self, summaries: Summary, shares: Array | None) -> Summary:
        angles, lengths, complements = summaries
        weighted = lengths / len(angles) if shares is None else (shares.T * lengths.T).T
        mean, length, offsets = circle.resultant(angles, weighted)
        between = circle.scaled_versine(lengths, offsets, 0)
        return mean, length, average(complements + between, shares)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return self._merge((x, np.ones_like(x), np.zeros(())), shares)

    def _merge(self, summaries: Summary, shares: Array | None) -> Summary:
        mean, *rest = self._pool(summaries, shares)
        return circle.difference(mean, 0), *rest

    def _is_degenerate(self, summary: Summary) -> Array:
        return summary[2] <= (ROUNDING * math.pi) ** 2 / 2

    def _eta_of(self, summary: Summary) -> Array:
        return summary[1][..., None] * self._statistic(summary[0])

    def _logpdf(self, state: State, x: Array) -> Array:
        mean, kappa = state
        return -circle.scaled_versine(kappa, x, mean) - (bessel.log_scaled_i0(kappa) + _LOG_2PI)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.vonmises(circle.difference(state[0], 0), state[1], shape)

    def _entropy(self, state: State) -> Array:
        kappa = state[1]
        return kappa * bessel.ratio_complement(kappa) + bessel.log_scaled_i0(kappa) + _LOG_2PI

    def _score(self, state: State, x: Array) -> Array:
        across, along = _residuals(state, x)
        return vector(state[1] * across, along)

    def _fisher(self, state: State) -> Array:
        kappa = state[1]
        across, along = _variances(kappa)
        return matrix((kappa * (kappa * across), 0), (0, along))

    def _log_root_det(self, state: State) -> Array:
        return self._root_det_in(state, np.zeros(()), "theta") + np.log(state[1])

    def _inverse_fisher(self, state: State) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return np.where(np.eye(2), 1 / self._fisher(state), 0)

    # The parameters are singular at κ = 0, so θ and η are reached by a rotation, not a Jacobian.

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        if chart == "params":
            return self._score(state, x)
        parts = vector(*_residuals(state, x))
        parts = parts if chart == "theta" else parts / vector(*_variances(state[1]))
        return np.vecmat(parts, _axes(state[0]))

    def _fisher_in(self, state: State, chart: str) -> Array:
        if chart == "params":
            return self._fisher(state)
        variances, axes = vector(*_variances(state[1]))[..., None, None], _axes(state[0])
        return (outer(axes, axes) * (variances if chart == "theta" else 1 / variances)).sum(axis=-3)

    def _root_det_in(self, state: State, logs: Array, chart: str) -> Array:
        beyond = np.maximum(1, state[1] / 1e100)  # where the variances go as 1/κ and 1/2κ²
        across, along = _variances(state[1] / beyond)
        logs = (np.log(across * along) - 3 * np.log(beyond)) / 2
        return logs if chart == "theta" else -logs

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.vonmises(params[1], loc=params[0])

    def _kl(self, p: State, q: State) -> Array:
        return _kl(*p, *q)

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        """Turn the heavier end to 0, where the mean between the two can have all its digits."""
        origin = np.where(abs(order * p[1]) > abs((1 - order) * q[1]), p[0], q[0])
        p, q = ((circle.difference(mean, origin), kappa) for mean, kappa in (p, q))
        return super()._bhattacharyya(p, q, order)

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        ends = np.stack(np.broadcast_arrays(p[0], q[0], (1 - t) * p[1], t * q[1]))
        return circle.resultant(ends[:2], ends[2:])[:2]

    @property
    def _manifold(self) -> Manifold:
        return _Plane(self)


class _Plane(Charted):
    """The working chart is θ with its length κ shrunk to r = arcsinh κ: it is smooth at κ = 0."""

    def origin(self, p: State) -> Array:
        return np.arcsinh(p[1])[..., None] * _axes(p[0])[..., 1, :]

    def chord(self, p: State, q: State) -> Array:
        turn, (r_p, r_q) = (
            circle.difference(q[0], p[0]),
            np.arcsinh([*np.broadcast_arrays(p[1], q[1])]),
        )
        # κ_q − κ_p = 2·cosh(mean r)·sinh(half the rise in r).
        rise = 2 * np.arcsinh((q[1] - p[1]) / (2 * np.cosh((r_p + r_q) / 2)))
        local = vector(r_q * np.sin(turn), rise - circle.scaled_versine(r_q, turn, 0))
        return np.vecmat(local, _axes(p[0]))

    def displace(self, p: State, offset: Array) -> State:
        across, along = np.moveaxis(np.matvec(_axes(p[0]), offset), -1, 0)
        turn, r = _polar(vector(np.arcsinh(p[1]) + along, across))
        return p[0] + turn, np.sinh(r)

    def frame(self, x: Array) -> Linear:
        r = length(x)
        across, along = np.sqrt(_variances(np.sinh(r)))
        return _radially(x, across * _sinhc(r), along * np.cosh(r))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        return von_mises_metric.bends(x, u, v)

    def kinetic(self, x: Array, v: Array) -> tuple[Array, Array, Array]:
        return von_mises_metric.kinetic(x, v)

    def from_params(self, p: State) -> Linear:
        axes = _axes(p[0])
        return dense(axes.mT, axes) @ diagonal(vector(np.arcsinh(p[1]), 1 / np.hypot(1, p[1])))

    def from_plain(self, p: State) -> Linear:
        return _radially(self.origin(p), _sinhc(np.arcsinh(p[1])), np.hypot(1, p[1])).inverse

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        means, mixed, _ = plane_products(u, v)
        return vector(mixed / p[1], -p[1] * means)


def _radially(x: Array, across: Array, along: Array) -> Linear:
    return stretch(x, along / across) @ diagonal(across[..., None])


def _sinhc(r: Array) -> Array:
    return np.where(r > 0, np.sinh(r) / r, 1)


def _polar(point: Array) -> tuple[Array, Array]:
    return np.arctan2(point[..., 1], point[..., 0]), np.hypot(point[..., 0], point[..., 1])


def _axes(mean: Array) -> Array:
    """Give, as rows, the directions across the mean and along it."""
    cos, sin = np.cos(mean), np.sin(mean)
    return matrix((-sin, cos), (cos, sin))


def _residuals(state: State, x: Array) -> tuple[Array, Array]:
    """Give S(x) − η on those axes."""
    mean, kappa = state
    along = bessel.ratio_complement(kappa) - circle.scaled_versine(1, x, mean)
    return np.sin(circle.difference(x, mean)), along


def _variances(kappa: Array) -> tuple[Array, Array]:
    """Give the variances of S on those axes, on which it is uncorrelated."""
    return bessel.ratio_over_argument(kappa), bessel.ratio_slope(kappa)


@elementwise
def _kl(mean_p: float, kappa_p: float, mean_q: float, kappa_q: float) -> float:
    """Add a term in the concentrations to a term in the means. Neither is negative."""
    concentrations, length = bessel.bregman(kappa_p, kappa_q)
    return concentrations + circle.scaled_versine(kappa_q * length, mean_p, mean_q)
