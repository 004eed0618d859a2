"""Poisson distributions."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import Explicit
from infogeo.core.domains import POSITIVE, Interval
from infogeo.core.exponential import ExponentialModel
from infogeo.core.manifold import Logarithmic, Manifold
from infogeo.core.point import State
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import matrix, vector
from infogeo.numerics.compiled import elementwise, fill, kernel
from infogeo.numerics.linear import Linear, diagonal
from infogeo.numerics.loggamma import log_scaled_factorial
from infogeo.numerics.logs import deviance
from infogeo.numerics.trials import grid, sum_of_surprises


class Poisson(ExponentialModel):
    """Counts: p(x) = rate^x·exp(−rate)/x! for x = 0, 1, 2, ...

    S = x, θ = log rate, η = rate and ψ = rate.

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> print(ig.distance(poisson(rate=1), poisson(rate=9)))
    4.0
    """

    parameters = {"rate": POSITIVE}
    support = Interval(0, closed=True, integer=True)
    _chart_rules = {"theta": "exp θ is positive and finite in float64", "eta": "η > 0"}
    _log_volume = np.inf
    _plain_chart = "eta"
    _degeneracy = "all the counts are zero"

    def _statistic(self, x: Array) -> Array:
        return vector(x)

    def _log_base(self, x: Array) -> Array:
        return _logpdf(x, 1.0, 1 - x) + 1

    def _log_partition(self, state: State) -> Array:
        return state[0]

    def _theta(self, state: State) -> Array:
        return vector(np.log(state[0]))

    def _eta(self, state: State) -> Array:
        return vector(state[0])

    def _from_theta(self, theta: Array) -> State:
        return (np.exp(theta[..., 0]),)

    def _from_eta(self, eta: Array) -> State:
        return (eta[..., 0],)

    def _logpdf(self, state: State, x: Array) -> Array:
        return _logpdf(x, state[0], state[0] - x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.poisson(state[0], shape)

    def _entropy(self, state: State) -> Array:
        return _entropy(state[0])

    def _score(self, state: State, x: Array) -> Array:
        return vector((x - state[0]) / state[0])

    def _fisher(self, state: State) -> Array:
        return matrix((1 / state[0],))

    def _log_root_det(self, state: State) -> Array:
        return -np.log(state[0]) / 2

    def _inverse_fisher(self, state: State) -> Array:
        return matrix((state[0],))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.poisson(*params)

    def _kl(self, p: State, q: State) -> Array:
        return _kl(*p, *q)

    @property
    def _manifold(self) -> Manifold:
        return _Line(self)


class _Straight(Explicit):
    """Arc length is 2√rate."""

    def distance(self, p: State, q: State) -> Array:
        return _distance(*p, *q)

    def log(self, p: State, q: State) -> Array:
        return vector(np.copysign(self.distance(p, q), q[0] - p[0]))

    def exp(self, p: State, u: Array) -> State:
        root = np.sqrt(p[0]) + u[..., 0] / 2
        return (root * abs(root),)  # not valid once the root has passed through zero


class _Line(Logarithmic):
    levi_civita = _Straight

    def frame(self, x: Array) -> Linear:
        return diagonal(np.exp(x / 2))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        return np.zeros(x.shape), u * v * np.ones(x.shape)


@elementwise
def _kl(p: float, q: float) -> float:
    return deviance(p, q, q - p)


@elementwise
def _distance(p: float, q: float) -> float:
    return 2 * (abs(q - p) / (math.sqrt(p) + math.sqrt(q)))


@elementwise
def _logpdf(x: float, rate: float, difference: float) -> float:
    return -deviance(x, rate, difference) - log_scaled_factorial(x)


@kernel("()->()")
def _entropy(rates: Array, out: Array) -> None:
    """Sum −p·log p over a fixed number of counts around the mean."""
    terms = np.empty((4, 160))
    counts, means, differences, logs = terms[0], terms[1], terms[2], terms[3]
    for i, rate in enumerate(rates):
        first, stride = grid(rate, math.sqrt(rate))
        whole = np.floor(rate)
        for j in range(len(counts)):
            offset = first + j * stride
            counts[j], means[j], differences[j] = whole + offset, rate, (rate - whole) - offset
        fill(logs, _logpdf, (counts, means, differences))
        out[i] = stride * sum_of_surprises(logs)
