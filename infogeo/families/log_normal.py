"""Log-normal distributions: log x is normal."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.change_of_variable import ChangeOfVariable
from infogeo.core.domains import POSITIVE, REAL
from infogeo.core.exponential import Summary
from infogeo.core.inputs import require
from infogeo.core.point import State
from infogeo.families.normal import Normal
from infogeo.numerics import Array
from infogeo.numerics.arrays import average
from infogeo.numerics.logs import log_ratio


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

    # The rounding of log x may be much of the width. So a summary of data also holds mu as
    # log(anchor) + offset, and logarithms are taken of ratios to an anchor among the data.

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return self._merge((np.log(x), np.zeros_like(x[:1]), x, np.zeros(())), shares)

    def _merge(self, summaries: Summary, shares: Array | None) -> Summary:
        means, variances, anchors, offsets = summaries
        anchor = np.minimum(np.exp(average(means, shares)), np.finfo(float).max)
        logs = log_ratio(anchors, anchor, anchors - anchor) + offsets
        offset, between, _ = self._moments(logs, shares)
        return np.log(anchor) + offset, between + average(variances, shares), anchor, offset

    def _is_degenerate(self, summary: Summary) -> Array:
        return super()._is_degenerate((np.maximum(abs(summary[0]), 1), summary[1]))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        mu = np.asarray(params[0])
        require(abs(mu) <= 708, mu, "mu", "in [-708, 708] for SciPy, which stores exp(mu)")
        return stats.lognorm(params[1], scale=np.exp(mu))
