"""A family that is another one, observed through a one-to-one map."""

from abc import abstractmethod

import numpy as np

from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.point import State
from infogeo.numerics import Array, Shape


class ChangeOfVariable(ExponentialModel):
    """The distributions of x, when y(x) follows the family `_original`.

    List this class before that family's among the bases. The statistic is S(y(x)), so θ, η, ψ and
    all the geometry are inherited, and only the hooks that see x change. Those call `_original`
    rather than `super()`, whose hooks call one another and would map x twice.
    """

    _original: ExponentialModel

    @abstractmethod
    def _to_original(self, x: Array) -> Array: ...

    @abstractmethod
    def _from_original(self, y: Array) -> Array: ...

    def _log_slope(self, x: Array) -> Array | float:
        """Give log |dy/dx|, which must be affine in S. Counts have none."""
        return 0.0

    def _mean_log_slope(self, state: State) -> Array | float:
        return 0.0

    def _statistic(self, x: Array) -> Array:
        return self._original._statistic(self._to_original(x))

    def _log_base(self, x: Array) -> Array:
        return self._original._log_base(self._to_original(x)) + self._log_slope(x)

    def _dual_potential(self, state: State) -> Array:
        return self._original._dual_potential(state)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return self._original._summarise(self._to_original(x), shares)

    def _logpdf(self, state: State, x: Array) -> Array:
        return self._original._logpdf(state, self._to_original(x)) + self._log_slope(x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return self._from_original(self._original._sample(state, shape, rng))

    def _entropy(self, state: State) -> Array:
        return self._original._entropy(state) - self._mean_log_slope(state)

    def _score(self, state: State, x: Array) -> Array:
        return self._original._score(state, self._to_original(x))

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        return self._original._score_in(state, self._to_original(x), chart)
