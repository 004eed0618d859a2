"""Bernoulli distributions: Categorical(2), with success as the first category."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import UNIT, Interval
from infogeo.core.point import State
from infogeo.families.categorical import CategoricalModel
from infogeo.numerics import Array, Shape


class Bernoulli(CategoricalModel):
    """Coin tosses: p(1) = prob and p(0) = 1 − prob.

    S = x, θ = log(prob / (1 − prob)) and ψ = −log(1 − prob). A point made from θ keeps it, even
    where prob rounds to 1.

    Examples
    --------
    >>> print(ig.Bernoulli().from_theta([40]).logpdf(0))
    -40.0
    """

    parameters = {"prob": UNIT}
    support = Interval(0, 1, closed=True, integer=True)

    def _store(self, *params: Array) -> State:
        return self._from_eta(params[0][..., None])

    def _params(self, state: State) -> tuple[Array, ...]:
        return (state[0][..., 0],)

    def _category(self, x: Array) -> Array:
        return (x == 0).astype(np.intp)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return 1 - super()._sample(state, shape, rng)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.bernoulli(*params)
