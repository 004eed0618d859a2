"""Gamma distributions."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import NON_NEGATIVE, POSITIVE
from infogeo.core.exponential import Summary
from infogeo.core.manifold import Charted, Manifold
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.numerics import Array, Shape, complex_orders
from infogeo.numerics.arrays import matrix, vector
from infogeo.numerics.compiled import elementwise, fill, fill_any_size, inlined, kernel
from infogeo.numerics.linear import Linear, dense, diagonal
from infogeo.numerics.loggamma import (
    curvature,
    curvature_rate,
    gamma_kl,
    gamma_logpdf,
    h,
    log_minus_digamma,
)
from infogeo.numerics.logs import log_gap, log_ratio
from infogeo.numerics.ratio_moments import ratio_moments


class Gamma(SpreadModel):
    """Gamma distributions: p(x) = rate^shape · x^(shape − 1) · exp(−rate·x) / Γ(shape) for x > 0.

    S = (log x, x), θ = (shape, −rate), g = 1/x and ψ = log Γ(shape) − shape·log rate.

    Examples
    --------
    >>> ig.Gamma()(shape=2, rate=4).theta
    array([ 2., -4.])
    """

    parameters = {"shape": POSITIVE, "rate": POSITIVE}
    support = NON_NEGATIVE
    _chart_rules = {"theta": "θ[0] > 0 and θ[1] < 0", "eta": "η[1] > exp η[0]"}
    _base_is_affine = True
    _log_volume = np.inf

    def _statistic(self, x: Array) -> Array:
        return vector(np.log(x), x)

    def _log_base(self, x: Array) -> Array:
        return -np.log(x)

    def _log_partition(self, state: State) -> Array:
        return h(state[0]) + state[0] * (_log_mean(state) - 1)

    def _dual_potential(self, state: State) -> Array:
        return -state[0] * log_minus_digamma(state[0]) - h(state[0])

    def _theta(self, state: State) -> Array:
        return vector(state[0], -state[1])

    def _eta(self, state: State) -> Array:
        mean, spread = self._summary(state)
        return vector(_log_mean(state) - spread, mean)

    def _from_theta(self, theta: Array) -> State:
        return theta[..., 0], -theta[..., 1]

    def _from_eta(self, eta: Array) -> State:
        return self._from_summary((eta[..., 1], np.log(eta[..., 1]) - eta[..., 0]))

    def _jacobians(self, state: State) -> tuple[Array, Array]:
        return np.diag([1.0, -1.0]), np.diag([1.0, -1.0])

    def _summary(self, state: State) -> Summary:
        return state[0] / state[1], log_minus_digamma(state[0])

    def _from_summary(self, summary: Summary) -> State:
        shape = _shape_from_spread(summary[1])
        return shape, shape / summary[0]

    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        return log_gap(x, mean, x - mean + lost)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return ratio_moments(x, shares)

    def _eta_of(self, summary: Summary) -> Array:
        return vector(np.log(summary[0]) - summary[1], summary[0])

    def _logpdf(self, state: State, x: Array) -> Array:
        return gamma_logpdf(*state, x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.standard_gamma(state[0], shape) / state[1]

    def _entropy(self, state: State) -> Array:
        shape = state[0]
        return h(shape) + (shape - 1) * log_minus_digamma(shape) + _log_mean(state)

    def _score(self, state: State, x: Array) -> Array:
        mean, spread = self._summary(state)
        return vector(np.where(x > 0, log_ratio(x, mean, x - mean), -np.inf) + spread, mean - x)

    def _fisher(self, state: State) -> Array:
        shape, rate = state
        trigamma = (1 + curvature(shape) / shape) / shape
        return matrix((trigamma, -1 / rate), (-1 / rate, shape / rate / rate))

    def _log_root_det(self, state: State) -> Array:
        return (np.log(curvature(state[0])) - np.log(state[0])) / 2 - np.log(state[1])

    def _inverse_fisher(self, state: State) -> Array:
        shape, rate = state
        scale = shape / curvature(shape)
        return matrix(
            (scale * shape, scale * rate), (scale * rate, (scale + 1) * rate / shape * rate)
        )

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.gamma(params[0], scale=1 / params[1])

    def _kl(self, p: State, q: State) -> Array:
        return _kl(*p, *q)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        return complex_orders.of_wisharts(p[0], q[0], _Surface(self).chord(p, q)[..., 1:])

    @property
    def _manifold(self) -> Manifold:
        return _Surface(self)


class _Surface(Charted):
    """The working chart is (log shape, log mean), in which the metric is diagonal."""

    def origin(self, p: State) -> Array:
        return vector(np.log(p[0]), _log_mean(p))

    def chord(self, p: State, q: State) -> Array:
        shape, rate = (log_ratio(b, a, b - a) for a, b in zip(p, q, strict=True))
        return vector(shape, shape - rate)

    def displace(self, p: State, offset: Array) -> State:
        return p[0] * np.exp(offset[..., 0]), p[1] * np.exp(offset[..., 0] - offset[..., 1])

    def frame(self, x: Array) -> Linear:
        shape = np.exp(x[..., 0])
        return diagonal(np.sqrt(vector(curvature(shape), shape)))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        return _bends(x, u, v)

    def from_params(self, p: State) -> Linear:
        swap = np.array([[1.0, 0], [1, -1]])
        return dense(swap, swap) @ diagonal(vector(*p)).inverse

    def kinetic(self, x: Array, v: Array) -> tuple[Array, Array, Array]:
        return _kinetic(x, v)


def _log_mean(state: State) -> Array:
    shape, rate = state
    return log_ratio(shape, rate, shape - rate)


@kernel("(),(),(),()->()")
def _kl(shape_p: Array, rate_p: Array, shape_q: Array, rate_q: Array, out: Array) -> None:
    params = shape_p, rate_p, shape_q, rate_q
    fill_any_size(out, gamma_kl, (*params, 0.0), params)


@inlined
def _improved(shape: float, spread: float) -> float:
    """Take a Newton step in 1/shape, in which the spread is nearly linear."""
    return shape / (1 + (spread - log_minus_digamma(shape)) * shape / curvature(shape))


@elementwise
def _shape_from_spread(spread: float) -> float:
    """Solve log shape − digamma(shape) = spread. The start is within 4%, so three steps suffice."""
    start = (1 - 0.5 / (1 + spread / 4)) / spread
    shape = _improved(_improved(_improved(start, spread), spread), spread)
    return shape if spread > 0 else np.nan


@inlined
def _metric(x: Array) -> tuple[Array, Array, Array]:
    """Give F along log mean and along log shape, and the slope of the latter."""
    shapes, stiffness, rate = np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        shapes[i] = math.exp(x[i, 0])
    fill(stiffness, curvature, (shapes,))
    fill(rate, curvature_rate, (shapes,))
    return shapes, stiffness, rate


@kernel("(d),(d),(d)->(d),(d)")
def _bends(x: Array, u: Array, v: Array, exponential: Array, skew: Array) -> None:
    shapes, stiffness, rate = _metric(x)
    for i in range(len(x)):
        of_shape, of_mean = u[i, 0] * v[i, 0], u[i, 1] * v[i, 1]
        mixed = u[i, 0] * v[i, 1] + u[i, 1] * v[i, 0]
        exponential[i, 0], exponential[i, 1] = of_shape, mixed - of_mean
        skew[i, 0] = (rate[i] * of_shape - shapes[i] * of_mean) / stiffness[i] - 2 * of_shape
        skew[i, 1] = 2 * of_mean - mixed


@kernel("(d),(d)->(),(d),(d)")
def _kinetic(x: Array, v: Array, energy: Array, force: Array, momentum: Array) -> None:
    shapes, stiffness, rate = _metric(x)
    for i in range(len(x)):
        momentum[i, 0], momentum[i, 1] = stiffness[i] * v[i, 0], shapes[i] * v[i, 1]
        energy[i] = (momentum[i, 0] * v[i, 0] + momentum[i, 1] * v[i, 1]) / 2
        force[i, 0] = (rate[i] * v[i, 0] * v[i, 0] + momentum[i, 1] * v[i, 1]) / 2
        force[i, 1] = 0.0
