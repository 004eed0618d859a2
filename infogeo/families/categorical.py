"""Categorical distributions."""

import math
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import Domain, Interval, Simplex
from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.inputs import as_count
from infogeo.core.manifold import Manifold
from infogeo.core.point import State
from infogeo.families.probabilities import from_logits, from_probs, log_probs, operands
from infogeo.families.sphere import Sphere
from infogeo.numerics import Array, Shape, simplex
from infogeo.numerics.arrays import blend, leading, log_shares, outer, sum_of_others, with_diagonal
from infogeo.numerics.logs import log_ratio


class CategoricalModel(ExponentialModel):
    """The mathematics of Categorical and Bernoulli, on the state of `probabilities`."""

    _chart_rules = {"theta": "no θ is NaN, and at most one is inf", "eta": "η ≥ 0 and Σ η ≤ 1"}
    _state_ndims = (1, 0, 1)
    _base_is_affine = True
    _plain_chart = "eta"

    def _category(self, x: Array) -> Array:
        """Give an observation as an index into the probabilities."""
        return x.clip(0, self.dim).astype(np.intp)

    def _statistic(self, x: Array) -> Array:
        return (self._category(x)[..., None] == np.arange(self.dim)).astype(float)

    def _log_partition(self, state: State) -> Array:
        return -log_probs(state)[..., -1]

    def _theta(self, state: State) -> Array:
        probs, error, logits = state
        head, last = probs[..., :-1], probs[..., -1:]
        theta = log_ratio(head, last, head - last - error[..., None])
        if not probs.all():
            theta = np.where((head > 0) & (last > 0), theta, np.log(head) - np.log(last))
        given = ~np.isnan(logits[..., :1])
        return np.where(given, logits[..., :-1] - logits[..., -1:], theta) if given.any() else theta

    def _eta(self, state: State) -> Array:
        return state[0][..., :-1]

    def _from_theta(self, theta: Array) -> State:
        logits = np.concatenate([theta, np.zeros_like(theta[..., :1])], axis=-1)
        certain = logits == np.inf
        alone = (certain.sum(axis=-1) == 1) & ~np.isnan(theta).any(axis=-1)
        return from_logits(np.where(alone[..., None], np.log(certain.astype(float)), logits))

    def _from_eta(self, eta: Array) -> State:
        last, error = simplex.complement(eta)
        return from_probs(np.concatenate([eta, last[..., None]], axis=-1), error)

    def _from_coords(self, coords: Array, chart: str) -> State:
        return self._from_theta(coords) if chart == "theta" else self._from_eta(coords)

    def _is_valid(self, state: State) -> Array:
        return Simplex(self.dim + 1).contains(state[0])

    def _summary(self, state: State) -> Summary:
        return (state[0],)

    def _from_summary(self, summary: Summary) -> State:
        return from_probs(summary[0])

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        k, groups = self.dim + 1, math.prod(x.shape[1:])
        bins = self._category(x).reshape(len(x), groups) + k * np.arange(groups)
        weights = None if shares is None else np.broadcast_to(leading(shares, x), x.shape).ravel()
        counts = np.bincount(bins.ravel(), weights, k * groups).reshape(*x.shape[1:], k)
        return (counts / counts.sum(axis=-1, keepdims=True),)

    def _merge(self, summaries: Summary, shares: Array | None) -> Summary:
        (probs,) = self._pool(summaries, shares)
        return (probs / probs.sum(axis=-1, keepdims=True),)

    def _eta_of(self, summary: Summary) -> Array:
        return self._eta(summary)

    def _logpdf(self, state: State, x: Array) -> Array:
        return _pick(log_probs(state), self._category(x))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        """Invert the cumulative probabilities, by one bisection over all the draws."""
        cumulative = np.cumsum(state[0], axis=-1)
        draws, index = rng.random(shape) * cumulative[..., -1], np.zeros(shape, np.intp)
        for bit in reversed(range(self.dim.bit_length())):
            ahead = np.minimum(index + (1 << bit), self.dim)
            index = np.where(_pick(cumulative, ahead - 1) <= draws, ahead, index)
        return index

    def _entropy(self, state: State) -> Array:
        return 0 - np.vecdot(state[0], np.where(state[0] > 0, log_shares(state[0]), 0))

    def _score(self, state: State, x: Array) -> Array:
        category = self._category(x)
        sign = self._statistic(x) - (category == self.dim)[..., None]
        return sign / _pick(state[0], category)[..., None]

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        if chart != "theta":
            return self._score(state, x)
        return np.where(self._statistic(x), sum_of_others(state[0])[..., :-1], -self._eta(state))

    def _fisher(self, state: State) -> Array:
        inverse = 1 / state[0]
        return with_diagonal(inverse[..., -1:, None], inverse[..., :-1] + inverse[..., -1:])

    def _log_root_det(self, state: State) -> Array:
        return -log_probs(state).sum(axis=-1) / 2

    @property
    def _log_volume(self) -> float:
        return (self.dim + 1) / 2 * math.log(math.pi) - math.lgamma((self.dim + 1) / 2)

    def _draw_evenly(self, n: int, rng: np.random.Generator) -> State:
        return from_probs(rng.dirichlet(np.full(self.dim + 1, 0.5), n))

    def _inverse_fisher(self, state: State) -> Array:
        head = self._eta(state)
        return with_diagonal(-outer(head, head), head * sum_of_others(state[0])[..., :-1])

    def _kl(self, p: State, q: State) -> Array:
        return simplex.kl(*operands(p, q))

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return simplex.bhattacharyya(*operands(p, q), order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        return simplex.jensen_shannon(*operands(p, q))

    @property
    def _manifold(self) -> Manifold:
        return Sphere(self, 1)

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return from_logits(blend(log_probs(p), log_probs(q), t[..., None]))


class Categorical(CategoricalModel):
    """Distributions on the indices 0, ..., k − 1: p(x) = probs[x].

    S is the indicator of each of the first k − 1 indices, θ = log(probs / probs[−1]) and
    ψ = −log probs[−1]. Probabilities of zero are valid. The manifold is the positive part of
    the sphere of radius 2, through 2√probs.

    Parameters
    ----------
    k : int
        The number of categories, at least 2.

    Examples
    --------
    >>> ig.Categorical(3)(probs=[0.5, 0.25, 0.25]).theta
    array([0.69314718, 0.        ])
    """

    k: int

    def __init__(self, k: int) -> None:
        self._fix(k=as_count(k, "k", 2))

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"probs": Simplex(self.k)}

    @property
    def support(self) -> Domain:
        return Interval(0, self.k - 1, closed=True, integer=True)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        if params[0].ndim > 1:
            raise ValueError(f"SciPy has no batches of {self}; convert each point alone")
        return stats.rv_discrete(values=(range(self.k), params[0]))()

    def _store(self, *params: Array) -> State:
        return from_probs(params[0])

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:1]

    def _probabilities(self, state: State) -> Array:
        return state[0]


def _pick(values: Array, index: Array) -> Array:
    """Give values[..., index], with `index` broadcasting against the batch axes."""
    return values[*np.indices(values.shape[:-1], sparse=True), index]
