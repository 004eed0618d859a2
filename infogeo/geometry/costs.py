"""What each of many fixed points costs at each of a few moving centres, for k-means."""

import numpy as np

from infogeo.core.exponential import ExponentialModel
from infogeo.core.point import Point
from infogeo.geometry.divergences import hellinger, kl, symmetric_kl
from infogeo.geometry.estimates import Sides, kl_sides
from infogeo.geometry.geodesics import distance
from infogeo.geometry.pairwise import _Table, pairwise
from infogeo.numerics import Array, pair_sums

# An infinite divergence costs this much, and up to twice that by the Hellinger distance.
INFINITE = 1e250
# With fewer points, the quick sums cost more to set up than they save.
_FEWEST_POINTS = 500
_FROM_CENTRE = {"m": lambda c, p: kl(p, c), "e": kl, "symmetric_kl": symmetric_kl}


class Costs:
    """The squared distance or the divergence that a `kind` of centroid minimises."""

    def __init__(self, points: Point, kind: str) -> None:
        self.points, self.kind, self.sides = points, kind, None
        if kind != "fisher" and len(points) >= _FEWEST_POINTS:
            assert isinstance(points.model, ExponentialModel)
            # The points' half of the sums of `pairwise` is most of its work, and never changes.
            self.sides = kl_sides(points.model, [points])
            if self.sides:
                self.columns = self._packed(self.sides.first, self.sides.second)

    def table(self, centres: Point) -> Array:
        """Give the cost for every centre, down the rows, and every point."""
        if self.kind == "fisher":
            return pairwise(distance, centres, self.points) ** 2
        if self.sides:
            costs = self._estimated(centres, self.sides)
        else:
            costs = pairwise(_FROM_CENTRE[self.kind], centres, self.points)
        if costs.max() >= INFINITE:
            ranked = INFINITE * (1 + pairwise(hellinger, centres, self.points))
            costs = np.where(costs < INFINITE, costs, ranked)
        return costs

    def nearest(self, centres: Point) -> tuple[Array, Array]:
        """Give the cheapest centre for each point, and its cost."""
        costs = self.table(centres)
        return costs.argmin(axis=0), costs.min(axis=0)

    def offers(self, rivals: Point, centres: Point, labels: Array, costs: Array) -> Array:
        """Give the table for rivals, or inf where one cannot beat the cost at a point's centre."""
        if self.kind != "fisher":
            return self.table(rivals)
        # By the triangle inequality, a rival must be within twice that distance of the centre.
        gaps = pairwise(distance, rivals, centres)
        gaps[gaps == 0] = np.inf
        rows, columns = np.nonzero(gaps[:, labels] < 2 * np.sqrt(costs))
        offers = np.full((len(rivals), len(labels)), np.inf)
        offers[rows, columns] = distance(rivals[rows], self.points[columns]) ** 2
        return offers

    def reassigned(self, centres: Point, labels: Array) -> tuple[Array, Array]:
        """Do what `nearest` does, given labels that are mostly right. A tie keeps its label."""
        own = labels, np.arange(len(labels))
        if self.kind == "fisher":
            costs = distance(centres[labels], self.points) ** 2
            offers = self.offers(centres, centres, labels, costs)
            offers[own] = costs
        else:
            offers = self.table(centres)
        costs, labels = offers.min(axis=0), labels.copy()
        moves = costs < offers[own]
        labels[moves] = offers[:, moves].argmin(axis=0)
        return labels, costs

    def _estimated(self, centres: Point, fixed: Sides) -> Array:
        assert isinstance(centres.model, ExponentialModel)
        moving = kl_sides(centres.model, [centres], fixed.origin)
        assert moving
        rows, floor = self._packed(moving.second, moving.first), max(fixed.floor, moving.floor)
        table = _Table(_FROM_CENTRE[self.kind], centres, self.points, is_symmetric=False)
        table.fill_from(pair_sums.Estimate(pair_sums.products, rows, self.columns, floor=floor))
        return table.out

    def _packed(self, for_m: Array, for_e: Array) -> Array:
        if self.kind == "symmetric_kl":
            return pair_sums.joined(for_m, for_e)
        return for_m if self.kind == "m" else for_e
