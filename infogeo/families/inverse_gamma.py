"""Inverse gamma distributions: 1/x is gamma."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.change_of_variable import ChangeOfVariable
from infogeo.core.domains import POSITIVE
from infogeo.core.exponential import Summary
from infogeo.core.point import State
from infogeo.families.gamma import Gamma
from infogeo.numerics import Array
from infogeo.numerics.floats import multiply_add


class InverseGamma(ChangeOfVariable, Gamma):
    """Inverse gammas: p(x) = scale^shape · x^(−shape − 1) · exp(−scale/x) / Γ(shape) for x > 0.

    S = (−log x, 1/x), θ = (shape, −scale), g = 1/x and ψ = log Γ(shape) − shape·log scale. The
    geometry is that of `Gamma`, whose rate is this scale.

    Examples
    --------
    >>> ig.InverseGamma()(shape=2, scale=4).theta
    array([ 2., -4.])
    """

    parameters = {"shape": POSITIVE, "scale": POSITIVE}
    support = POSITIVE
    _original = Gamma()

    def _to_original(self, x: Array) -> Array:
        return 1 / x

    def _from_original(self, y: Array) -> Array:
        return 1 / y

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        y = self._to_original(x)
        return self._moments(y, shares, y * multiply_add(-x, y, 1.0))

    def _log_slope(self, x: Array) -> Array:
        return -2 * np.log(x)

    def _mean_log_slope(self, state: State) -> Array:
        return 2 * self._eta(state)[..., 0]

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.invgamma(params[0], scale=params[1])
