"""Exponential families whose η is better held as a mean and a spread about it."""

from abc import abstractmethod

from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.point import State
from infogeo.numerics import Array
from infogeo.numerics.arrays import average


class SpreadModel(ExponentialModel):
    """A family whose statistic is, in effect, x and a convex function f of x.

    For a narrow distribution E f(x) and f(E x) agree in most of their digits, and η loses the
    width. So the summary is the mean and the spread, E f(x) − f(E x). The spread is the
    mean Bregman divergence of x from its mean: the variance, when f is the square.
    """

    @abstractmethod
    def _summary(self, state: State) -> Summary: ...

    @abstractmethod
    def _from_summary(self, summary: Summary) -> State: ...

    @abstractmethod
    def _deviation(self, x: Array, mean: Array) -> Array:
        """Give the Bregman divergence f(x) − f(mean) − f′(mean)(x − mean)."""

    def _scatter(self, x: Array, mean: Array, shares: Array | None) -> Array:
        return average(self._deviation(x, mean), shares)

    def _pool(self, summaries: Summary, shares: Array | None) -> Summary:
        mean, between = self._moments(summaries[0], shares)
        return mean, between + average(summaries[1], shares)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return self._moments(x, shares)

    def _moments(self, x: Array, shares: Array | None) -> Summary:
        mean = average(x, shares)
        mean = mean + average(x - mean, shares)  # so that constant data have no spread at all
        return mean, self._scatter(x, mean, shares)
