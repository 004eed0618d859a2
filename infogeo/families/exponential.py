"""Exponential distributions."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import Explicit
from infogeo.core.domains import NON_NEGATIVE, POSITIVE
from infogeo.core.exponential import ExponentialModel
from infogeo.core.manifold import Logarithmic, Manifold
from infogeo.core.point import State
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import matrix, vector
from infogeo.numerics.compiled import elementwise
from infogeo.numerics.linear import Linear, diagonal
from infogeo.numerics.logs import log_ratio, ratio_gap


class Exponential(ExponentialModel):
    """Waiting times: p(x) = rate·exp(−rate·x) for x ≥ 0.

    S = x, θ = −rate, η = 1/rate and ψ = −log rate.

    Examples
    --------
    >>> ig.Exponential()(rate=4).eta
    array([0.25])
    """

    parameters = {"rate": POSITIVE}
    support = NON_NEGATIVE
    _chart_rules = {"theta": "θ < 0", "eta": "η > 0"}
    _base_is_affine = True
    _degeneracy = "the observations are all zero"
    _log_volume = np.inf

    def _statistic(self, x: Array) -> Array:
        return vector(x)

    def _log_partition(self, state: State) -> Array:
        return -np.log(state[0])

    def _theta(self, state: State) -> Array:
        return vector(-state[0])

    def _eta(self, state: State) -> Array:
        return vector(1 / state[0])

    def _from_theta(self, theta: Array) -> State:
        return (-theta[..., 0],)

    def _from_eta(self, eta: Array) -> State:
        return (1 / eta[..., 0],)

    def _jacobians(self, state: State) -> tuple[Array, Array]:
        return -np.eye(1), -np.eye(1)

    def _logpdf(self, state: State, x: Array) -> Array:
        return np.log(state[0]) - state[0] * x

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.standard_exponential(shape) / state[0]

    def _entropy(self, state: State) -> Array:
        return 1 - np.log(state[0])

    def _score(self, state: State, x: Array) -> Array:
        return vector(1 / state[0] - x)

    def _fisher(self, state: State) -> Array:
        return matrix((state[0] ** -2,))

    def _log_root_det(self, state: State) -> Array:
        return -np.log(state[0])

    def _inverse_fisher(self, state: State) -> Array:
        return matrix((state[0] ** 2,))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.expon(scale=1 / params[0])

    def _kl(self, p: State, q: State) -> Array:
        return ratio_gap(*q, *p)

    @property
    def _manifold(self) -> Manifold:
        return _Line(self)


class _Straight(Explicit):
    """Arc length is log rate."""

    def distance(self, p: State, q: State) -> Array:
        return _distance(*p, *q)

    def log(self, p: State, q: State) -> Array:
        return self.manifold.chord(p, q)

    def exp(self, p: State, u: Array) -> State:
        return self.manifold.displace(p, u)


class _Line(Logarithmic):
    levi_civita = _Straight

    def frame(self, x: Array) -> Linear:
        return diagonal(np.ones(x.shape))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        product = u * v * np.ones(x.shape)
        return product, -2 * product


@elementwise
def _distance(p: float, q: float) -> float:
    return abs(log_ratio(q, p, q - p))
