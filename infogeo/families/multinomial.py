"""Multinomial distributions: the counts of n categorical trials."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.counts import Counts
from infogeo.core.domains import Domain
from infogeo.core.exponential import Summary
from infogeo.core.inputs import as_count
from infogeo.core.manifold import Manifold
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.categorical import Categorical, CategoricalModel
from infogeo.families.probabilities import log_probs
from infogeo.families.sphere import Sphere
from infogeo.numerics import Array, Shape, simplex, trials
from infogeo.numerics.arrays import average, log_shares, sum_of_others
from infogeo.numerics.loggamma import log_scaled_factorial
from infogeo.numerics.logs import deviance


class RepeatedTrials(CategoricalModel):
    """The mathematics of Multinomial and Binomial: n independent copies of `_trial`.

    The state and θ are those of one trial. Hooks call `_trial` rather than `super()`, whose hooks
    call one another and would count n twice.
    """

    n: int
    _trial: CategoricalModel
    _chart_rules = CategoricalModel._chart_rules | {"eta": "η ≥ 0 and Σ η ≤ n"}
    _base_is_affine = False
    _jensen_shannon = Model._jensen_shannon  # it is not additive over trials

    @property
    def parameters(self) -> Mapping[str, Domain]:
        return self._trial.parameters

    def _store(self, *params: Array) -> State:
        return self._trial._store(*params)

    def _params(self, state: State) -> tuple[Array, ...]:
        return self._trial._params(state)

    def _counts(self, x: Array) -> Array:
        """Give an observation as a count for each of the probabilities."""
        return x

    def _statistic(self, x: Array) -> Array:
        return self._counts(x)[..., :-1]

    def _log_base(self, x: Array) -> Array:
        counts = self._counts(x)
        logs = np.where(counts > 0, log_shares(counts / self.n), 0)
        return self._log_peak(counts) - np.vecdot(counts, logs)

    def _log_peak(self, counts: Array) -> Array:
        """Give the log-probability of the counts where they are the mean."""
        return log_scaled_factorial(self.n) - log_scaled_factorial(counts).sum(axis=-1)

    def _log_partition(self, state: State) -> Array:
        return self.n * self._trial._log_partition(state)

    def _dual_potential(self, state: State) -> Array:
        return self.n * self._trial._dual_potential(state)

    def _eta(self, state: State) -> Array:
        return self.n * self._trial._eta(state)

    def _from_eta(self, eta: Array) -> State:
        return self._trial._from_eta(eta / self.n)

    def _from_coords(self, coords: Array, chart: str) -> State:
        return self._from_eta(coords) if chart == "eta" else self._trial._from_coords(coords, chart)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        counts = average(self._counts(x), shares)
        return (counts / counts.sum(axis=-1, keepdims=True),)

    def _shortfalls(self, state: State, counts: Array) -> Array:
        return trials.shortfall(counts, self.n - counts, state[0], sum_of_others(state[0]))

    def _logpdf(self, state: State, x: Array) -> Array:
        probs, counts = state[0], self._counts(x)
        terms = deviance(counts, self.n * probs, self._shortfalls(state, counts))
        if (faint := probs < simplex.UNDERFLOW).any():
            from_logits = counts * (np.log(counts / self.n) - log_probs(state) - 1)
            terms = np.where(faint & (counts > 0), from_logits, terms)
        return self._log_peak(counts) - terms.sum(axis=-1)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.multinomial(self.n, np.minimum(state[0], 1), shape)

    def _entropy(self, state: State) -> Array:
        return trials.multinomial_entropy(self.n, state[0], sum_of_others(state[0]))

    def _score(self, state: State, x: Array) -> Array:
        counts = self._counts(x)
        excess = np.where(counts > 0, -self._shortfalls(state, counts) / state[0], -self.n)
        return excess[..., :-1] - excess[..., -1:]

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        if chart == "theta":
            return 0 - self._shortfalls(state, self._counts(x))[..., :-1]
        return self._score(state, x) / (self.n if chart == "eta" else 1)

    def _fisher(self, state: State) -> Array:
        return self._fisher_in(state, "params")

    def _log_root_det(self, state: State) -> Array:
        return self._trial._log_root_det(state) + self.dim / 2 * np.log(self.n)

    def _root_det_in(self, state: State, logs: Array, chart: str) -> Array:
        return self._trial._root_det_in(state, logs - self.dim * np.log(self.n), chart)

    @property
    def _log_volume(self) -> float:
        return self._trial._log_volume + self.dim / 2 * np.log(self.n)

    def _inverse_fisher(self, state: State) -> Array:
        return self._trial._inverse_fisher(state) / self.n

    def _fisher_in(self, state: State, chart: str) -> Array:
        form = self._trial._fisher_in(state, chart)
        return form / self.n if chart == "eta" else form * self.n

    def _kl(self, p: State, q: State) -> Array:
        return self.n * self._trial._kl(p, q)

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return self.n * self._trial._bhattacharyya(p, q, order)

    @property
    def _manifold(self) -> Manifold:
        return Sphere(self, self.n)


def as_trials(n: int) -> int:
    n = as_count(n, "n", 1)
    if n >= 2**53:
        raise ValueError(f"n must be below 2**53, where float64 can no longer count, not {n}")
    return n


class Multinomial(RepeatedTrials):
    """Counts of k categories in n trials: p(x) = n!·Π probs^x/x!, where x sums to n.

    S is the first k − 1 counts, θ = log(probs / probs[−1]) and ψ = −n·log probs[−1].
    Probabilities of zero are valid. The metric is n times that of `Categorical`.

    Parameters
    ----------
    k : int
        The number of categories, at least 2.
    n : int
        The number of trials, at least 1.

    Examples
    --------
    >>> print(f"{ig.Multinomial(3, 4)(probs=[0.5, 0.25, 0.25]).pdf([2, 1, 1]):.4f}")
    0.1875
    """

    k: int

    def __init__(self, k: int, n: int) -> None:
        self._fix(k=as_count(k, "k", 2), n=as_trials(n))
        vars(self)["_trial"] = Categorical(k)

    @property
    def support(self) -> Domain:
        return Counts(self.k, self.n)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.multinomial(self.n, *params)
