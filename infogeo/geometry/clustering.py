"""k-means of distributions."""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import UNIT
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import event_labels
from infogeo.core.point import Point
from infogeo.errors import ConvergenceError
from infogeo.geometry.centroids import centroid, centroids, checked_shares
from infogeo.geometry.costs import INFINITE, Costs
from infogeo.geometry.descent import put, take
from infogeo.geometry.geodesics import geodesic
from infogeo.numerics import Array
from infogeo.numerics.progress import progress

_MAX_STEPS, _MOST_PADDED = 10_000, 1000
# While points still change clusters, a centroid is wanted only to this share of their spread.
_ROUGH_AIM = 0.3


@dataclass(frozen=True, repr=False, eq=False)
class Clustering:
    """The result of `kmeans`.

    Attributes
    ----------
    labels : ndarray of int, shape (n,)
        The index of the nearest centre to each point.
    centres : Point
        A batch of k.
    inertia : float
        The weighted sum of the squared distance, or the divergence, from each point to its centre.
    kind : str

    Examples
    --------
    >>> print(ig.kmeans(ig.Poisson()(rate=[1, 9, 400, 484, 576]), 2, rng=0))
    2 clusters of 5 points, kind 'fisher', inertia 40
    sizes [2, 3]
    Poisson(rate=[4, 484])
    """

    labels: Array
    centres: Point
    inertia: float
    kind: str

    def __repr__(self) -> str:
        sizes = np.bincount(self.labels, minlength=len(self.centres))
        return (
            f"{len(sizes)} clusters of {len(self.labels):,} points, kind {self.kind!r}, "
            f"inertia {self.inertia:.6g}\nsizes {inputs.show(sizes)}\n{self.centres}"
        )


def kmeans(
    points: Point,
    k: int,
    *,
    kind: str = "fisher",
    weights: ArrayLike | None = None,
    start: Point | None = None,
    restarts: int = 3,
    tolerance: float = 1e-3,
    rng: np.random.Generator | int | None = None,
) -> Clustering:
    """Split distributions into k clusters, by a local minimum of Σ w·D(p, the centre of p).

    Lloyd's iteration gives each point to its nearest centre, and moves each centre to the
    `centroid` of its points. A centre that is left without points moves to the worst served one.

    Parameters
    ----------
    points : Point
        A batch with one axis.
    k : int
    kind : {"fisher", "m", "e", "symmetric_kl"}
        D(p, c) is distance(p, c)², KL(p, c), KL(c, p), or the sum of those two.
    weights : array_like, shape (n,), optional
        Frequencies: a weight of 2 counts a point twice.
    start : Point, optional
        The k centres to start from, once. By default they are drawn by greedy k-means++, and the
        clusters are numbered in the order of their first points.
    restarts : int
        How many starts to draw. The one that ends with the least inertia is kept.
    tolerance : float
        Stop once less than this share of the points change clusters. At 0, or by default with up
        to 1,000 points, none do, and each centre is the centroid of its cluster.
    rng : numpy.random.Generator or int, optional
        A generator or a seed.

    Raises
    ------
    ValueError
        If fewer than k points differ, or no clusters with a finite inertia were found.

    Examples
    --------
    >>> points = ig.Normal()(mean=[0, 8, 100, 102], sd=[3, 3, 1, 1])
    >>> clusters = ig.kmeans(points, 2, kind="m", rng=0)
    >>> clusters.labels
    array([0, 0, 1, 1])
    >>> clusters.centres
    Normal(mean=[4, 101], sd=[5, 1.41421356])
    """
    shares = checked_shares(points, kind, weights, 0)
    if len(points.batch_shape) != 1:
        raise ValueError(f"points must have one batch axis, not shape {points.batch_shape}")
    k, restarts = inputs.as_count(k, "k", 1), inputs.as_count(restarts, "restarts", 1)
    tolerance = UNIT.checked(inputs.as_floats(tolerance, "tolerance"), "tolerance").item()
    points, counted = points[:], shares > 0  # which drops the labels of the batch
    if start is not None:
        points.model._check_member(start, "start")
        if start.batch_shape != (k,):
            raise ValueError(f"start must be a batch of k = {k} points, not {start.batch_shape}")
        start = start[:]._ordered_by(event_labels(points._labels), "start")

    rng = np.random.default_rng(rng)
    with np.errstate(all="ignore"):
        weighted = points if counted.all() else points[counted]
        lloyd = _Lloyd(weighted, shares[counted], kind, k, tolerance)
        if start is None:
            rounds = progress(range(restarts), restarts, "k-means restarts")
            runs = (lloyd.run(*lloyd.seed(rng)) for _ in rounds)
            inertia, centres, found = min(runs, key=lambda run: run[0])
            order = np.argsort(np.unique(found, return_index=True)[1])
            centres, found = centres[order], np.argsort(order)[found]
        else:
            inertia, centres, found = lloyd.run(start, *lloyd.costs.nearest(start))
        labels = np.empty(len(points), np.intp)
        labels[counted] = found
        if not counted.all():
            labels[~counted] = Costs(points[~counted], kind).nearest(centres)[0]
    if inertia == np.inf:
        raise ValueError(
            f"no {k} clusters were found with {kind!r} centroids and a finite inertia: the "
            'supports differ too much, or the spread is beyond float64; try kind="fisher"'
        )
    labels.flags.writeable = False
    total = len(points) if weights is None else inputs.as_floats(weights, "weights").sum()
    return Clustering(labels, centres, float(total * inertia), kind)


class _Lloyd:
    """The steps of k-means, on points that all have a share of the weight."""

    def __init__(self, points: Point, shares: Array, kind: str, k: int, tolerance: float) -> None:
        self.points, self.shares, self.kind, self.k = points, shares, kind, k
        self.costs, self.tolerance = Costs(points, kind), tolerance

    def seed(self, rng: np.random.Generator) -> tuple[Point, Array, Array]:
        """Draw centres by k-means++, keeping the best of a few each time. Assign the points."""
        points, count = self.points, len(self.points)
        chosen = [rng.choice(count, p=self.shares)]
        labels, costs = self.costs.nearest(points[chosen])
        for label in range(1, self.k):
            odds = self._odds(costs)
            drawn = rng.choice(count, 2 + int(math.log(self.k)), p=odds / odds.sum())
            offers = self.costs.offers(points[drawn], points[chosen], labels, costs)
            best = self._mean(np.minimum(offers, costs, out=offers)).argmin()
            labels[offers[best] < costs] = label
            chosen, costs = [*chosen, drawn[best]], offers[best]
        centres, model = points[chosen], points.model
        if self.kind == "fisher" and isinstance(model, ExponentialModel):
            return self._warmed_up(centres, labels, costs)
        if self.kind != "m" or np.isfinite(model._coords(centres._state, "theta")).all():
            return centres, labels, costs
        # A centre with zeros would lose its neighbours to any that has none, so fill them in.
        mean = centroid(points, kind="m", weights=self.shares)
        centres = geodesic(centres, mean, "m")(0.1)
        return centres, *self.costs.nearest(centres)

    def run(self, centres: Point, labels: Array, costs: Array) -> tuple[float, Point, Array]:
        """Iterate from an assignment. Give the mean cost, the centres and the labels."""
        self._fill_empty(labels, costs)
        is_rough, is_stale = self.kind != "m", np.ones(self.k, bool)
        inertia = self._mean(costs) if is_rough else np.inf
        for _ in progress(range(_MAX_STEPS), None, "k-means"):
            old_centres, old_labels, old_inertia = centres, labels, inertia
            aim = _ROUGH_AIM if is_rough else None
            centres, is_stale = self._recentred(centres, labels, is_stale, aim)
            is_placed = not is_stale.any()
            labels, costs = self.costs.reassigned(centres, labels)
            inertia, was_full = self._mean(costs), self._fill_empty(labels, costs)
            changed = labels != old_labels
            is_stale[labels[changed]] = is_stale[old_labels[changed]] = True
            # Without a gain, points are only passing between centres that are equally near.
            gains = inertia < old_inertia or costs.max() >= INFINITE
            if gains and changed.sum() >= max(1, self.tolerance * len(labels)):
                continue
            if is_rough:
                centres, labels = (centres, labels) if gains else (old_centres, old_labels)
                is_rough, inertia, is_stale[:] = False, np.inf, True
            elif was_full:
                if np.count_nonzero(Costs(centres, self.kind).table(centres) == 0) > self.k:
                    raise self._too_few()
                return (
                    float(inertia) if is_placed and costs.max() < INFINITE else np.inf,
                    centres,
                    labels,
                )
            elif not gains:
                raise self._too_few()
        raise ConvergenceError(f"k-means did not settle in {_MAX_STEPS} steps; raise tolerance")

    def _warmed_up(self, centres: Point, labels: Array, costs: Array) -> tuple[Point, Array, Array]:
        """Go most of the way under the symmetric KL, which needs no geodesics.

        It is the squared distance for close points. For far ones it may mislead, or fail.
        """
        proxy = _Lloyd(self.points, self.shares, "symmetric_kl", self.k, self.tolerance)
        guessed, divergences = proxy.costs.nearest(centres)
        if divergences.max() < INFINITE:
            with suppress(ConvergenceError):
                _, near, guessed = proxy.run(centres, guessed, divergences)
                guessed, lower = self.costs.reassigned(near, guessed)
                if self._mean(lower) < self._mean(costs):
                    return near, guessed, lower
        return centres, labels, costs

    def _mean(self, costs: Array) -> Array:
        return np.einsum("...i,i->...", costs, self.shares)  # BLAS would start threads of its own

    def _fill_empty(self, labels: Array, costs: Array) -> bool:
        """Give each empty cluster the point that costs most. Tell whether none was empty."""
        empty = np.flatnonzero(np.bincount(labels, minlength=self.k) == 0)
        for label in empty:
            has_company = np.bincount(labels)[labels] > 1
            labels[self._odds(costs * has_company).argmax()] = label
        return not len(empty)

    def _recentred(
        self, centres: Point, labels: Array, is_stale: Array, aim: float | None
    ) -> tuple[Point, Array]:
        """Move the stale centres to the centroids of their clusters. Tell which have none."""
        model, state = self.points.model, tuple(map(np.array, centres._state))
        sizes = np.bincount(labels, minlength=self.k)
        order = np.argsort(labels.astype(np.min_scalar_type(self.k)), kind="stable")  # by radix
        firsts, stale = np.cumsum(sizes) - sizes, np.flatnonzero(is_stale)
        is_stale = is_stale.copy()
        # Small clusters are padded to one size and solved together, to share the cost of calls.
        is_large = sizes[stale] > min(_MOST_PADDED, 64 + 4 * len(labels) / self.k)
        for group in filter(len, [stale[~is_large], *stale[is_large, None]]):
            places = np.arange(sizes[group].max())[:, None]
            table = order[firsts[group] + np.minimum(places, sizes[group] - 1)]
            shares = np.where(places < sizes[group], self.shares[table], 0)
            members, start = take(self.points._state, table), take(state, group)
            found, exists = centroids(model, self.kind, members, shares / shares.sum(0), start, aim)
            put(state, group[exists], take(found, exists))
            is_stale[group] = ~exists
        return Point(model, state, (self.k,), self.points._labels), is_stale

    def _odds(self, costs: Array) -> Array:
        odds = self.shares * costs
        if not odds.any():
            raise self._too_few()
        return odds

    def _too_few(self) -> ValueError:
        return ValueError(f"k is {self.k}, but fewer of the points that have weight differ")
