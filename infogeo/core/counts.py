"""The set of the ways to share a number of trials among categories."""

from dataclasses import dataclass

from infogeo.core.domains import Domain, Interval
from infogeo.numerics import Array, Shape


@dataclass(frozen=True)
class Counts(Domain):
    """Vectors of `size` non-negative integers that sum to `total`."""

    size: int
    total: int

    @property
    def shape(self) -> Shape:
        return (self.size,)

    @property
    def rule(self) -> str:
        return f"non-negative integers that sum to {self.total}"

    def contains(self, values: Array) -> Array:
        each = Interval(0, self.total, closed=True, integer=True).contains(values)
        return each.all(axis=-1) & (values.sum(axis=-1, where=each) == self.total)
