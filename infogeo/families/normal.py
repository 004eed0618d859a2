"""Normal distributions on the line."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import Explicit
from infogeo.core.domains import POSITIVE, REAL
from infogeo.core.exponential import Summary
from infogeo.core.manifold import Charted, Manifold
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.numerics import Array, Shape, complex_orders, half_plane
from infogeo.numerics.arrays import matrix, plane_products, vector
from infogeo.numerics.compiled import elementwise, fill_any_size, inlined, kernel
from infogeo.numerics.floats import multiply_add
from infogeo.numerics.linear import Linear, diagonal
from infogeo.numerics.logs import log_ratio, stretch_kl

LOG_ROOT_2PI = math.log(2 * math.pi) / 2


class Normal(SpreadModel):
    """Normal distributions: p(x) = exp(−(x − mean)²/2sd²) / (sd·√2π).

    S = (x, x²), θ = (mean/sd², −1/2sd²) and ψ = mean²/2sd² + log(sd·√2π). The manifold is the
    hyperbolic half-plane in (mean/√2, sd), with lengths scaled by √2.

    Examples
    --------
    >>> normal = ig.Normal()
    >>> print(f"{ig.kl(normal(mean=0, sd=1), normal(mean=1, sd=2)):.12f}")
    0.443147180560
    """

    parameters = {"mean": REAL, "sd": POSITIVE}
    support = REAL
    _chart_rules = {"theta": "θ[1] < 0", "eta": "η[1] > η[0]²"}
    _base_is_affine = True
    _log_volume = np.inf
    _plain_chart = "eta"
    _degeneracy = f"{SpreadModel._degeneracy}, or their variance is beyond the range of float64"

    def _statistic(self, x: Array) -> Array:
        return vector(x, x * x)

    def _log_partition(self, state: State) -> Array:
        mean, sd = state
        return (mean / sd) ** 2 / 2 + np.log(sd) + LOG_ROOT_2PI

    def _theta(self, state: State) -> Array:
        mean, sd = state
        return vector(mean / sd / sd, -0.5 / sd / sd)

    def _eta(self, state: State) -> Array:
        return self._eta_of(self._summary(state))

    def _from_theta(self, theta: Array) -> State:
        variance = -0.5 / theta[..., 1]
        return theta[..., 0] * variance, np.sqrt(variance)

    def _from_eta(self, eta: Array) -> State:
        mean = eta[..., 0]
        return self._from_summary((mean, multiply_add(-mean, mean, eta[..., 1])))

    def _jacobians(self, state: State) -> tuple[Array, Array]:
        mean, sd = state
        return matrix((1, 0), (2 * mean, 2 * sd)), matrix((1, 0), (-mean / sd, 0.5 / sd))

    def _summary(self, state: State) -> Summary:
        return state[0], state[1] ** 2

    def _from_summary(self, summary: Summary) -> State:
        mean, variance = summary[:2]
        has_all_digits = variance >= np.finfo(float).smallest_normal
        return mean, np.sqrt(np.where(has_all_digits, variance, np.nan))

    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        return (x - mean + lost) ** 2

    def _eta_of(self, summary: Summary) -> Array:
        return vector(summary[0], summary[0] ** 2 + summary[1])

    def _logpdf(self, state: State, x: Array) -> Array:
        mean, sd = state
        return -0.5 * ((x - mean) / sd) ** 2 - (np.log(sd) + LOG_ROOT_2PI)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        mean, sd = state
        return mean + sd * rng.standard_normal(shape)

    def _entropy(self, state: State) -> Array:
        return np.log(state[1]) + LOG_ROOT_2PI + 0.5

    def _score(self, state: State, x: Array) -> Array:
        mean, sd = state
        z = (x - mean) / sd
        return vector(z / sd, (z * z - 1) / sd)

    def _fisher(self, state: State) -> Array:
        precision = state[1] ** -2
        return matrix((precision, 0), (0, 2 * precision))

    def _log_root_det(self, state: State) -> Array:
        return np.log(2) / 2 - 2 * np.log(state[1])

    def _inverse_fisher(self, state: State) -> Array:
        variance = state[1] ** 2
        return matrix((variance, 0), (0, variance / 2))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.norm(*params)

    def _kl(self, p: State, q: State) -> Array:
        return _kl(*p, *q)

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return _bhattacharyya(*p, *q, order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        log_variance = 2 * log_ratio(q[1], p[1], q[1] - p[1])
        return complex_orders.of_normals(vector(log_variance), vector((q[0] - p[0]) / p[1]))

    @property
    def _manifold(self) -> Manifold:
        return _HalfPlane(self)


class _Semicircles(Explicit):
    def distance(self, p: State, q: State) -> Array:
        return _distance(*p, *q)

    def log(self, p: State, q: State) -> Array:
        return half_plane.log(q[0] - p[0], p[1], q[1], q[1] - p[1])

    def exp(self, p: State, u: Array) -> State:
        shift, sd = half_plane.exp(p[1], u)
        return p[0] + shift, sd


class _HalfPlane(Charted):
    """The working chart is the mean and log sd, in the units in which p is N(0, 1)."""

    levi_civita = _Semicircles
    constant_curvature = -0.5

    def origin(self, p: State) -> Array:
        return np.zeros((*self.model._batch_shape(p), 2))

    def chord(self, p: State, q: State) -> Array:
        return vector((q[0] - p[0]) / p[1], log_ratio(q[1], p[1], q[1] - p[1]))

    def displace(self, p: State, offset: Array) -> State:
        return p[0] + p[1] * offset[..., 0], p[1] * np.exp(offset[..., 1])

    def frame(self, x: Array) -> Linear:
        return diagonal(vector(np.exp(-x[..., 1]), math.sqrt(2)))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        shifts, mixed, stretches = plane_products(u, v)
        skew = vector(2 * mixed, 4 * stretches + np.exp(-2 * x[..., 1]) * shifts)
        return -2 * vector(mixed, stretches), skew

    def from_params(self, p: State) -> Linear:
        return diagonal(vector(p[1])).inverse

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        return vector(0, np.vecdot(u, v) / p[1])


@inlined
def _kl_of_pair(mean_p: float, sd_p: float, mean_q: float, sd_q: float, moderate: bool) -> float:
    shift = (mean_p - mean_q) / sd_q
    return shift * shift / 2 + stretch_kl(sd_p, sd_q, sd_p - sd_q, moderate)


@kernel("(),(),(),()->()")
def _kl(mean_p: Array, sd_p: Array, mean_q: Array, sd_q: Array, out: Array) -> None:
    fill_any_size(out, _kl_of_pair, (mean_p, sd_p, mean_q, sd_q), (sd_p, sd_q))


@elementwise
def _bhattacharyya(mean_p: float, sd_p: float, mean_q: float, sd_q: float, order: float) -> float:
    """Work against the variance (1 − order)·sd_p² + order·sd_q², in units of the larger sd."""
    unit = max(sd_p, sd_q)
    a, b = sd_p / unit, sd_q / unit
    variance, rise = (1 - order) * a * a + order * b * b, (sd_q - sd_p) / unit * (a + b)
    sd = math.sqrt(variance)
    to_p, to_q = -order * rise / (a + sd), (1 - order) * rise / (b + sd)
    gap_p, gap_q = (
        stretch_kl(sd_p, sd * unit, to_p * unit),
        stretch_kl(sd_q, sd * unit, to_q * unit),
    )
    shift = (mean_p - mean_q) / (sd * unit)
    value = (1 - order) * gap_p + order * gap_q + order * (1 - order) * shift * shift / 2
    return value if variance > 0 else -np.inf


@elementwise
def _distance(mean_p: float, sd_p: float, mean_q: float, sd_q: float) -> float:
    return half_plane.distance(mean_q - mean_p, sd_p, sd_q, sd_q - sd_p)
