"""Log-normal distributions: log x is normal."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.change_of_variable import ChangeOfVariable
from infogeo.core.domains import POSITIVE, REAL
from infogeo.core.inputs import require
from infogeo.core.point import State
from infogeo.families.normal import Normal
from infogeo.numerics import Array


class LogNormal(ChangeOfVariable, Normal):
    """Log-normal distributions: p(x) = exp(−(log x − mu)²/2sigma²) / (x·sigma·√2π) for x > 0.

    S = (log x, log² x), θ = (mu/sigma², −1/2sigma²), g = 1/x and
    ψ = mu²/2sigma² + log(sigma·√2π). The geometry is that of `Normal`.

    Examples
    --------
    >>> ig.fit(ig.LogNormal(), np.exp([1, 5])).point
    LogNormal(mu=3, sigma=2)
    """

    parameters = {"mu": REAL, "sigma": POSITIVE}
    support = POSITIVE
    _original = Normal()

    def _to_original(self, x: Array) -> Array:
        return np.log(x)

    def _from_original(self, y: Array) -> Array:
        return np.exp(y)

    def _log_slope(self, x: Array) -> Array:
        return -np.log(x)

    def _mean_log_slope(self, state: State) -> Array:
        return -state[0]

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        mu = np.asarray(params[0])
        require(abs(mu) <= 708, mu, "mu", "in [-708, 708] for SciPy, which stores exp(mu)")
        return stats.lognorm(params[1], scale=np.exp(mu))
