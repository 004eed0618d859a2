"""Exponential families whose η is better held as a mean and a spread about it."""

from abc import abstractmethod

from infogeo.core.exponential import ROUNDING, ExponentialModel, Summary
from infogeo.core.point import State
from infogeo.numerics import Array
from infogeo.numerics.arrays import average, fine_average


class SpreadModel(ExponentialModel):
    """A family whose statistic is, in effect, x and a convex function f of x.

    For a narrow distribution E f(x) and f(E x) agree in most of their digits, and η loses the
    width. So the summary is the mean and the spread, E f(x) − f(E x). The spread is the
    mean Bregman divergence of x from its mean: the variance, when f is the square. A summary of
    data also holds what the rounding of the mean lost, which may be much of the width.
    """

    _degeneracy = "the observations are all equal, to within rounding"

    @abstractmethod
    def _summary(self, state: State) -> Summary: ...

    @abstractmethod
    def _from_summary(self, summary: Summary) -> State: ...

    @abstractmethod
    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        """Give the Bregman divergence f(x) − f(mean) − f′(mean)(x − mean), at x + lost."""

    def _scatter(self, x: Array, mean: Array, shares: Array | None, lost: Array | float) -> Array:
        return average(self._deviation(x, mean, lost), shares)

    def _pool(self, summaries: Summary, shares: Array | None) -> Summary:
        mean = fine_average(summaries[0], shares)[0]
        return mean, self._scatter(summaries[0], mean, shares, 0.0) + average(summaries[1], shares)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return self._moments(x, shares)

    def _merge(self, summaries: Summary, shares: Array | None) -> Summary:
        means, spreads, losses = summaries
        mean, between, lost = self._moments(means, shares, losses)
        return mean, between + average(spreads, shares), lost

    def _moments(self, x: Array, shares: Array | None, lost: Array | float = 0.0) -> Summary:
        """Summarise the observations x + lost."""
        mean, rest = fine_average(x, shares, lost)
        return mean, self._scatter(x, mean, shares, lost) - self._deviation(mean, mean, rest), rest

    def _is_degenerate(self, summary: Summary) -> Array:
        mean, spread = summary[:2]
        return spread <= self._deviation(mean, mean, ROUNDING * mean)
