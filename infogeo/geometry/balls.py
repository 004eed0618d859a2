"""Geodesic balls: resolution cells that bend with the model."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.counts import Counts
from infogeo.core.domains import Domain, Interval, as_number
from infogeo.core.exponential import ExponentialModel
from infogeo.core.fields import root_of, tried
from infogeo.core.model import factors_of
from infogeo.core.point import Point, check_point
from infogeo.core.tangent import frame_of
from infogeo.geometry.cells import as_coords, radius_at, unit_sphere
from infogeo.geometry.coordinates import names_in
from infogeo.geometry.geodesics import distance
from infogeo.geometry.metric import has_closed_forms
from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.linear import basis_vectors

# The share of the radius by which an end may miss it: far above any solver's error.
_SLACK = 1e-4
# A parameter that has shrunk to this share of itself, where its ray ends, is a rounded zero.
_VANISHED = 1e-20
_HALVINGS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Ball:
    """The points {q : n·distance(point, q)² ≤ radius²}, from `geodesic_ball`.

    Examples
    --------
    >>> ig.geodesic_ball(ig.Poisson()(rate=4), n=10, level=0.95)
    Ball(Poisson(rate=4), n=10, radius=1.95996)
    """

    point: Point
    n: float
    radius: float
    chart: str

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coordinates."""
        return names_in(self.point.model, self.chart)

    @property
    def centre(self) -> Array:
        """The coordinates of `point`, shape (*batch, dim)."""
        return self.point.coords(self.chart)

    def contains(self, q: Any) -> Array:
        """Tell which points, or coordinates of shape (..., dim), are inside. Batches broadcast.

        Coordinates that are outside the model are outside the ball.
        """
        p, model = self.point, self.point.model
        if isinstance(q, Point):
            return distance(p, q) <= self._reach
        values = as_coords(q, self.names, p._labels, {"the ball": p.batch_shape})
        with np.errstate(all="ignore"):
            state = model._from_coords(values, self.chart)
            exists = np.broadcast_to(model._is_valid(state), values.shape[:-1])
            if not isinstance(model, ExponentialModel):  # a user's may fail on its own bound
                rows = values.reshape(-1, model.dim)
                tried(model, rows, lambda q, _: root_of(model, q)[1], noise := np.nan * rows[:, 0])
                exists = np.isfinite(noise).reshape(exists.shape)
        shape = np.broadcast_shapes(exists.shape, p.batch_shape)
        return exists & self.contains(Point(model, model._choose(exists, state, p._state), shape))

    def boundary(self, count: int = 201) -> Array:
        """Give coordinates on the surface, shape (rows, *batch, dim), in the rows of a `Cell`.

        They are the ends of geodesics from the centre, in the planes of the orthonormal frame. One
        that meets an edge of a built-in family of counts, such as a rate of 0, stops there.

        Raises
        ------
        ValueError
            If a geodesic leaves the model in another way, or its end is not at the radius.
        """
        p, model = self.point, self.point.model
        sphere = unit_sphere(model.dim, count, len(p.batch_shape))
        rays = np.broadcast_to(self._reach * sphere, (len(sphere), *p.batch_shape, model.dim))
        with np.errstate(all="ignore"):
            ends, is_whole = self._follow(rays)
            if not is_whole.all():
                ends = self._stopped(rays, ends, is_whole)
            self._check_radius(ends, is_whole)
        return ends.coords(self.chart)

    def __repr__(self) -> str:
        chart = "" if self.chart == "params" else f", chart={self.chart!r}"
        return f"Ball({self.point}, n={self.n:g}, radius={self.radius:.6g}{chart})"

    @property
    def _reach(self) -> float:
        return self.radius / math.sqrt(self.n)

    def _follow(self, rays: Array) -> tuple[Point, Array]:
        """Give `exp_map`, but tell which ends exist and raise nothing."""
        model, shape = self.point.model, rays.shape[:-1]
        state = model._manifold.connection(0.0).exp(self.point._state, rays)
        return Point(model, state, shape), np.broadcast_to(model._is_valid(state), shape)

    def _stopped(self, rays: Array, ends: Point, is_whole: Array) -> Point:
        """Put the ends of the rays that leave the model on its edge, by bisection."""
        p, model = self.point, self.point.model
        factors = factors_of(model, ends._state)
        # Only counts have an edge, where an outcome becomes impossible. Any other ray has run off
        # to infinity or defeated a solver, and to search with a solver would be slow.
        is_quick = all(has_closed_forms(factor) for factor, _ in factors)
        for factor, state in factors:
            if not (is_quick and _is_discrete(factor.support)):
                self._require(factor._is_valid(state), f"leaves {model}, or what float64 can hold")
        if self.chart == "theta":
            self._require(is_whole, 'meets an edge, where θ is infinite but "params" are not')
        shares = np.zeros((*is_whole.shape, 1))
        for step in 0.5 ** np.arange(1, _HALVINGS):
            trial = np.where(is_whole[..., None], 0, shares + step)
            shares = np.where(self._follow(trial * rays)[1][..., None], trial, shares)
        last = model._params(self._follow(shares * rays)[0]._state)
        pairs = zip(last, model._params(p._state), strict=True)
        edge = model._store(*(np.where(abs(a) < _VANISHED * abs(b), 0, a) for a, b in pairs))
        return Point(model, model._choose(is_whole, ends._state, edge), is_whole.shape)

    def _check_radius(self, ends: Point, is_whole: Array) -> None:
        """Refuse ends that are off the surface. Past the cut locus they are inside the ball."""
        p = self.point
        if p.model.dim == 1:
            return
        miss = np.where(is_whole, abs(distance(p, ends) - self._reach) - _SLACK * self._reach, 0)
        if (miss > 0).any():
            # The ends of a tiny ball are moved by their own rounding.
            steps = basis_vectors(p.model.dim, len(p.batch_shape)) * np.spacing(p.coords())
            rounding = np.nansum(length(frame_of(p, "params")(steps)), axis=0)
            self._require(miss <= 4 * rounding, "passes the cut locus, or the digits of float64")

    def _require(self, holds: Array, fault: str) -> None:
        if not holds.all():
            centre = inputs.entry("p", inputs.first_index(~holds)[1:])
            raise ValueError(
                f"the ball about {centre} is too large for boundary(): a geodesic from its centre "
                f"{fault}; raise n, or use contains() on a grid"
            )


def _is_discrete(support: Domain) -> bool:
    return isinstance(support, Counts) or (isinstance(support, Interval) and support.integer)


def geodesic_ball(
    p: Point, n: float = 1, *, level: float | None = None, chart: str = "params"
) -> Ball:
    """Give the ball {q : n·distance(p, q)² ≤ 1}, which tends to `resolution_cell` for large n.

    Unlike that ellipsoid, it is the same set in every chart, and never leaves the model.

    Parameters
    ----------
    p : Point
    n : float
    level : float, optional
        A probability. Its χ²(dim) quantile replaces the 1.
    chart : {"params", "theta", "eta"}
        The chart of the coordinates that the ball takes and gives.

    Examples
    --------
    >>> ball = ig.geodesic_ball(ig.Poisson()(rate=4))
    >>> ball.boundary().ravel()
    array([2.25, 6.25])
    >>> ball.contains([[2.1], [6.1]])
    array([False,  True])
    """
    check_point(p, "p")
    inputs.check_choice(chart, "chart", p.model.charts)
    return Ball(p, as_number(n, "n"), radius_at(level, p.model.dim), chart)
