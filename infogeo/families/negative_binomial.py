"""Negative binomial distributions."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import Explicit
from infogeo.core.domains import Interval, as_number
from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.manifold import Charted, Manifold
from infogeo.core.point import State
from infogeo.numerics import Array, Shape, trials
from infogeo.numerics.arrays import matrix, vector
from infogeo.numerics.compiled import elementwise
from infogeo.numerics.linear import Linear, diagonal
from infogeo.numerics.logs import deviance, log_gap, log_ratio


class NegativeBinomialModel(ExponentialModel):
    """The mathematics of NegativeBinomial and Geometric.

    The state is prob and the rest, 1 − prob. The smaller is exact, and the larger may round to 1.
    """

    r: float
    parameters = {"prob": Interval(0, 1)}
    support = Interval(0, closed=True, integer=True)
    _chart_rules = {"theta": "θ < 0, and exp θ is positive in float64", "eta": "η > 0"}
    _log_volume = np.inf
    _state_ndims = (0, 0)
    _degeneracy = "all the counts are zero"

    def _store(self, *params: Array) -> State:
        return params[0], np.asarray(1 - params[0])

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:1]

    def _is_valid(self, state: State) -> Array:
        return (state[0] > 0) & (state[1] > 0)

    def _statistic(self, x: Array) -> Array:
        return vector(x)

    def _log_base(self, x: Array) -> Array:
        """Take it from the distribution whose mean is x, where nothing cancels."""
        prob, rest = _from_odds(x / self.r)
        exponent = x * log_ratio(rest, 1, -prob) + self.r * log_ratio(prob, 1, -rest)
        return np.where(x > 0, self._logpdf((prob, rest), x) - exponent, 0)

    def _log_partition(self, state: State) -> Array:
        return -self.r * log_ratio(state[0], 1, -state[1])

    def _theta(self, state: State) -> Array:
        return vector(log_ratio(state[1], 1, -state[0]))

    def _eta(self, state: State) -> Array:
        return self._eta_of(self._summary(state))

    def _from_theta(self, theta: Array) -> State:
        return -np.expm1(theta[..., 0]), np.exp(theta[..., 0])

    def _from_eta(self, eta: Array) -> State:
        return self._from_summary((eta,))

    def _jacobians(self, state: State) -> tuple[Array, Array]:
        return matrix((-1 / state[1],)), matrix((-state[1],))

    def _summary(self, state: State) -> Summary:
        return (vector(self.r * state[1] / state[0]),)

    def _from_summary(self, summary: Summary) -> State:
        return _from_odds(summary[0][..., 0] / self.r)

    def _logpdf(self, state: State, x: Array) -> Array:
        return trials.negative_binomial_logpdf(
            self.r, x, *state, trials.shortfall(self.r, x, *state)
        )

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.poisson(rng.standard_gamma(self.r, shape) * (state[1] / state[0]))

    def _entropy(self, state: State) -> Array:
        return trials.negative_binomial_entropy(self.r, *state)

    def _score(self, state: State, x: Array) -> Array:
        return vector(-trials.shortfall(self.r, x, *state) / state[0] / state[1])

    def _fisher(self, state: State) -> Array:
        return matrix((self.r / state[0] / state[0] / state[1],))

    def _log_root_det(self, state: State) -> Array:
        return (np.log(self.r) - np.log(state[1])) / 2 - np.log(state[0])

    def _inverse_fisher(self, state: State) -> Array:
        return matrix((state[0] / self.r * state[0] * state[1],))

    def _kl(self, p: State, q: State) -> Array:
        return _kl(self.r, *p, *q)

    @property
    def _manifold(self) -> Manifold:
        return _Line(self)


class NegativeBinomial(NegativeBinomialModel):
    """Failures before the r-th success: p(x) = C(x + r − 1, x)·prob^r·(1 − prob)^x for x ≥ 0.

    S = x, θ = log(1 − prob), η = r·(1 − prob)/prob and ψ = −r·log prob. A point made from θ or η
    keeps its digits, even where prob rounds to 1.

    Parameters
    ----------
    r : float
        The number of successes, which is positive but need not be whole.

    Examples
    --------
    >>> ig.fit(ig.NegativeBinomial(2), [0, 3, 15]).point
    NegativeBinomial(prob=0.25)
    """

    def __init__(self, r: float) -> None:
        self._fix(r=as_number(r, "r"))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.nbinom(self.r, *params)


class _Straight(Explicit):
    """Arc length is 2√r·arcsinh √odds."""

    def distance(self, p: State, q: State) -> Array:
        return 2 * math.sqrt(self.model.r) * np.arcsinh(_sinh_of_arc(*p, *q))

    def log(self, p: State, q: State) -> Array:
        return vector(np.copysign(self.distance(p, q), -_step(*p, *q)))

    def exp(self, p: State, u: Array) -> State:
        root = np.sinh(np.arcsinh(np.sqrt(p[1] / p[0])) + u[..., 0] / (2 * math.sqrt(self.model.r)))
        return _from_odds(root * abs(root))  # not valid once the root has passed through zero


class _Line(Charted):
    """The working chart is the logarithm of the odds, rest/prob."""

    levi_civita = _Straight

    def origin(self, p: State) -> Array:
        return vector(np.log(p[1]) - np.log(p[0]))

    def chord(self, p: State, q: State) -> Array:
        step = _step(*p, *q)
        return vector(log_ratio(q[1], p[1], -step) - log_ratio(q[0], p[0], step))

    def displace(self, p: State, offset: Array) -> State:
        return _from_odds(p[1] / p[0] * np.exp(offset[..., 0]))

    def frame(self, x: Array) -> Linear:
        return diagonal(np.sqrt(self.model.r * _from_odds(np.exp(x))[1]))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        rest = _from_odds(np.exp(x))[1]
        return -rest * u * v, (1 + rest) * u * v

    def from_params(self, p: State) -> Linear:
        return diagonal(vector(-p[0] * p[1])).inverse

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        return u * v / vector(p[1])


def _from_odds(odds: Array) -> State:
    return 1 / (1 + odds), odds / (1 + odds)


@elementwise
def _step(prob_p: float, rest_p: float, prob_q: float, rest_q: float) -> float:
    """Give prob_q − prob_p from the exact half of each state."""
    return (min(prob_q, 0.5) - min(prob_p, 0.5)) + (min(rest_p, 0.5) - min(rest_q, 0.5))


@elementwise
def _kl(r: float, prob_p: float, rest_p: float, prob_q: float, rest_q: float) -> float:
    """Multiply the divergence of one trial by the mean number of trials, r/prob_p."""
    step = _step(prob_p, rest_p, prob_q, rest_q)
    return r * (log_gap(prob_q, prob_p, step) + deviance(rest_p, rest_q, -step) / prob_p)


@elementwise
def _sinh_of_arc(prob_p: float, rest_p: float, prob_q: float, rest_q: float) -> float:
    gap = abs(_step(prob_p, rest_p, prob_q, rest_q)) / (math.sqrt(rest_p) + math.sqrt(rest_q))
    return gap / math.sqrt(prob_p) / math.sqrt(prob_q)
