"""Geometric distributions: NegativeBinomial(1), with the success counted too."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.change_of_variable import ChangeOfVariable
from infogeo.core.domains import Interval
from infogeo.core.exponential import Summary
from infogeo.core.point import State
from infogeo.families.negative_binomial import NegativeBinomial, NegativeBinomialModel
from infogeo.numerics import Array
from infogeo.numerics.arrays import vector


class Geometric(ChangeOfVariable, NegativeBinomialModel):
    """Trials up to the first success: p(x) = prob·(1 − prob)^(x − 1) for x = 1, 2, ...

    S = x, θ = log(1 − prob), η = 1/prob and ψ = log((1 − prob)/prob).

    Examples
    --------
    >>> ig.Geometric().from_eta([4])
    Geometric(prob=0.25)
    """

    r = 1.0
    support = Interval(1, closed=True, integer=True)
    _chart_rules = {**NegativeBinomialModel._chart_rules, "eta": "η > 1"}
    _base_is_affine = True
    _degeneracy = "all the counts are 1"
    _original = NegativeBinomial(r)

    def _to_original(self, x: Array) -> Array:
        return x - 1

    def _from_original(self, y: Array) -> Array:
        return y + 1

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.geom(*params)

    # The statistic counts the success as well, so that η is the mean.

    def _statistic(self, x: Array) -> Array:
        return vector(x)

    def _log_base(self, x: Array) -> Array:
        return np.zeros(x.shape)

    def _log_partition(self, state: State) -> Array:
        return super()._log_partition(state) + self._theta(state)[..., 0]

    def _eta_of(self, summary: Summary) -> Array:
        return summary[0] + 1

    def _from_eta(self, eta: Array) -> State:
        return super()._from_eta(eta - 1)
