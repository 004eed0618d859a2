"""Binomial distributions: Multinomial(2, n), seen through its first count."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import Domain, Interval
from infogeo.core.point import State
from infogeo.families.bernoulli import Bernoulli
from infogeo.families.multinomial import RepeatedTrials, as_trials
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import vector


class Binomial(RepeatedTrials):
    """Successes in n trials: p(x) = C(n, x)·prob^x·(1 − prob)^(n − x) for x = 0, ..., n.

    S = x, θ = log(prob / (1 − prob)) and ψ = −n·log(1 − prob). The metric is n times that of
    `Bernoulli`. A point made from θ keeps it, even where prob rounds to 1.

    Parameters
    ----------
    n : int
        The number of trials, at least 1.

    Examples
    --------
    >>> ig.Binomial(2)(prob=0.5).pdf([0, 1, 2])
    array([0.25, 0.5 , 0.25])
    """

    _trial = Bernoulli()

    def __init__(self, n: int) -> None:
        self._fix(n=as_trials(n))

    @property
    def support(self) -> Domain:
        return Interval(0, self.n, closed=True, integer=True)

    def _counts(self, x: Array) -> Array:
        return vector(x, self.n - x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return super()._sample(state, shape, rng)[..., 0]

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.binom(self.n, *params)
