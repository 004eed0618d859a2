"""Inverse Gaussian distributions."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import Explicit
from infogeo.core.domains import POSITIVE
from infogeo.core.exponential import Summary
from infogeo.core.manifold import Logarithmic, Manifold
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.families.normal import LOG_ROOT_2PI
from infogeo.numerics import Array, Shape, half_plane
from infogeo.numerics.arrays import matrix, plane_products, vector
from infogeo.numerics.compiled import elementwise
from infogeo.numerics.linear import Linear, diagonal
from infogeo.numerics.logs import ratio_gap


class InverseGaussian(SpreadModel):
    """Passage times: p(x) = √(shape/2πx³) · exp(−shape·(x − mean)²/(2·mean²·x)) for x > 0.

    S = (x, 1/x), θ = (−shape/2mean², −shape/2), g = 1/√(2πx³) and ψ = −shape/mean − log √shape.
    The manifold is that of the normal distributions with a positive mean, which is 2/√mean, and
    an sd of 1/√shape.

    Examples
    --------
    >>> ig.InverseGaussian()(mean=2, shape=4).eta
    array([2.  , 0.75])
    """

    parameters = {"mean": POSITIVE, "shape": POSITIVE}
    support = POSITIVE
    _chart_rules = {"theta": "θ[0] < 0 and θ[1] < 0", "eta": "η[1] > 1/η[0] > 0"}
    _log_volume = np.inf
    _plain_chart = "eta"

    def _statistic(self, x: Array) -> Array:
        return vector(x, 1 / x)

    def _log_base(self, x: Array) -> Array:
        return -1.5 * np.log(x) - LOG_ROOT_2PI

    def _log_partition(self, state: State) -> Array:
        mean, shape = state
        return -shape / mean - np.log(shape) / 2

    def _dual_potential(self, state: State) -> Array:
        return (np.log(state[1]) - 1) / 2

    def _theta(self, state: State) -> Array:
        mean, shape = state
        return vector(-shape / 2 / mean / mean, -shape / 2)

    def _eta(self, state: State) -> Array:
        return self._eta_of(self._summary(state))

    def _from_theta(self, theta: Array) -> State:
        return np.sqrt(-theta[..., 1]) / np.sqrt(-theta[..., 0]), -2 * theta[..., 1]

    def _from_eta(self, eta: Array) -> State:
        return self._from_summary((eta[..., 0], eta[..., 1] - 1 / eta[..., 0]))

    def _jacobians(self, state: State) -> tuple[Array, Array]:
        mean, shape = state
        forth = matrix((1, 0), (-(mean**-2), -(shape**-2)))
        return forth, matrix((1, 0), (-((shape / mean) ** 2), -(shape**2)))

    def _summary(self, state: State) -> Summary:
        return state[0], 1 / state[1]

    def _from_summary(self, summary: Summary) -> State:
        return summary[0], 1 / summary[1]

    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        excess = (x - mean + lost) / mean
        return excess * (excess / x)

    def _eta_of(self, summary: Summary) -> Array:
        return vector(summary[0], 1 / summary[0] + summary[1])

    def _logpdf(self, state: State, x: Array) -> Array:
        mean, shape = state
        return (np.log(shape) - shape * self._deviation(x, mean)) / 2 + self._log_base(x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        """Draw the deviation, which is χ², and then one of the two x that have it."""
        mean = state[0]
        half = mean / state[1] * rng.standard_normal(shape) ** 2 / 2
        factor = 1 + half + np.sqrt(half) * np.sqrt(half + 2)
        return mean * np.where(rng.random(shape) * (1 + factor) < 1, factor, 1 / factor)

    def _entropy(self, state: State) -> Array:
        # Beyond this the mean no longer matters, and shape/mean could underflow.
        mean, shape = np.minimum(state[0], 1e20 * state[1]), state[1]
        mean_log = np.log(mean) - _scaled_exp1(2 * shape / mean)
        return 1.5 * mean_log + LOG_ROOT_2PI - self._dual_potential(state)

    def _score(self, state: State, x: Array) -> Array:
        mean, shape = state
        pull = (x - mean) / mean * (shape / mean) / mean
        return vector(pull, (1 / shape - self._deviation(x, mean)) / 2)

    def _fisher(self, state: State) -> Array:
        mean, shape = state
        return matrix((shape / mean / mean / mean, 0), (0, 0.5 / shape / shape))

    def _log_root_det(self, state: State) -> Array:
        return -(np.log(2) + 3 * np.log(state[0]) + np.log(state[1])) / 2

    def _inverse_fisher(self, state: State) -> Array:
        mean, shape = state
        return matrix((mean / shape * mean * mean, 0), (0, 2 * shape * shape))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.invgauss(params[0] / params[1], scale=params[1])

    def _kl(self, p: State, q: State) -> Array:
        return _kl(*p, *q)

    @property
    def _manifold(self) -> Manifold:
        return _QuarterPlane(self)


class _Semicircles(Explicit):
    """Both axes of the half-plane run against those of the working chart."""

    def distance(self, p: State, q: State) -> Array:
        return _distance(*p, *q)

    def log(self, p: State, q: State) -> Array:
        shift, rise = 2 * _inverse_root_step(p[0], q[0]), _inverse_root_step(p[1], q[1])
        return -half_plane.log(shift, 1 / np.sqrt(p[1]), 1 / np.sqrt(q[1]), rise)

    def exp(self, p: State, u: Array) -> State:
        shift, y = half_plane.exp(1 / np.sqrt(p[1]), -u)
        x = 2 / np.sqrt(p[0]) + shift
        return 4 / x / abs(x), y**-2  # not valid once x has passed through zero


class _QuarterPlane(Logarithmic):
    levi_civita = _Semicircles
    constant_curvature = -0.5

    def frame(self, x: Array) -> Linear:
        return diagonal(vector(np.exp((x[..., 1] - x[..., 0]) / 2), math.sqrt(0.5)))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        means, mixed, shapes = plane_products(u, v)
        skew = vector(3 * means - mixed, -2 * (shapes + np.exp(x[..., 1] - x[..., 0]) * means))
        return vector(mixed - 2 * means, shapes), skew

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        (mean, shape), (means, _, shapes) = p, plane_products(u, v)
        return vector(0, -2 * (shapes / shape + (shape / mean) ** 2 * means / mean))


def _scaled_exp1(z: Array) -> Array:
    """Give exp(z)·E₁(z), by a continued fraction where the factors would leave the range."""
    from scipy.special import exp1

    return np.where(z < 600, np.exp(z) * exp1(z), 1 / (z + 1 - 1 / (z + 3 - 4 / (z + 5))))


@elementwise
def _kl(mean_p: float, shape_p: float, mean_q: float, shape_q: float) -> float:
    shift = (mean_p - mean_q) / mean_q * (math.sqrt(shape_q) / math.sqrt(mean_p))
    return shift * shift / 2 + ratio_gap(shape_q, shape_p) / 2


@elementwise
def _inverse_root_step(a: float, b: float) -> float:
    """Give 1/√b − 1/√a."""
    return (a - b) / (math.sqrt(a) + math.sqrt(b)) / math.sqrt(a) / math.sqrt(b)


@elementwise
def _distance(mean_p: float, shape_p: float, mean_q: float, shape_q: float) -> float:
    shift, rise = 2 * _inverse_root_step(mean_p, mean_q), _inverse_root_step(shape_p, shape_q)
    return half_plane.distance(shift, 1 / math.sqrt(shape_p), 1 / math.sqrt(shape_q), rise)
