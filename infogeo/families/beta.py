"""Beta distributions: Dirichlet(2), observed through its first share."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import POSITIVE, UNIT
from infogeo.core.exponential import Summary
from infogeo.core.point import State
from infogeo.families.dirichlet import DirichletModel
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import vector
from infogeo.numerics.ratio_moments import ratio_moments


class Beta(DirichletModel):
    """Distributions on [0, 1]: p(x) = x^(a − 1) · (1 − x)^(b − 1) / B(a, b).

    S = (log x, log(1 − x)), θ = (a, b), g = 1/x(1 − x) and ψ = log B(a, b).

    Examples
    --------
    >>> beta = ig.Beta()
    >>> print(f"{ig.distance(beta(a=2, b=50), beta(a=50, b=2)):.9f}")
    6.453315883
    """

    parameters = {"a": POSITIVE, "b": POSITIVE}
    support = UNIT

    def _store(self, *params: Array) -> State:
        return (vector(*params),)

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[0][..., 0], state[0][..., 1]

    def _shares(self, x: Array) -> Array:
        return vector(x, 1 - x)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return ratio_moments(x, shares, with_complement=True)

    def _is_degenerate(self, summary: Summary) -> Array:
        # 1 − x has the rounding of x, however small it is itself.
        return super()._is_degenerate(tuple(part[..., :1] for part in summary))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        a, b = self._params(state)
        return rng.beta(a, b, shape)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.beta(*params)
