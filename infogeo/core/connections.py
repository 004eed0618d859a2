"""Amari's α-connections on arrays: by the general solvers, from closed forms, or flat.

Vectors are orthonormal components, and all batch axes broadcast. A failure is NaN, or a state that
is not valid.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from infogeo.core.curves import Curve, ExplicitCurve, SolvedCurve
from infogeo.core.point import Point, State
from infogeo.numerics import Array, flows, linear, shortest_paths
from infogeo.numerics.arrays import vector
from infogeo.numerics.linear import Linear

if TYPE_CHECKING:
    from infogeo.core.model import Model

# The α of the connection whose geodesics are straight in a chart.
FLAT_IN = {"theta": 1.0, "eta": -1.0}
# The error that the rounding of θ or η may leave: in a vector, against it; in a point, in standard
# errors. Beyond it the working chart takes over.
_BLUR = 1e-12


class Connection(ABC):
    """One connection on one manifold."""

    def __init__(self, manifold: Any, alpha: float) -> None:
        self.manifold, self.model, self.alpha = manifold, manifold.model, alpha

    @abstractmethod
    def curve(self, p: State, q: State) -> Curve: ...

    def rough_curve(self, p: State, q: State) -> Curve:
        """Give a curve whose velocities are exact, but whose points may have half their digits."""
        return self.curve(p, q)

    def log(self, p: State, q: State) -> Array:
        return self.rough_curve(p, q).velocity(np.zeros(()))

    @abstractmethod
    def exp(self, p: State, u: Array) -> State: ...

    @abstractmethod
    def transport(self, p: State, q: State, w: Array) -> Array: ...

    def distance(self, p: State, q: State) -> Array:
        """Give the length of the geodesic. Only the Fisher connection is asked for it."""
        return linear.length(self.log(p, q))

    def exit_time(self, p: State, u: Array) -> float | None:
        """Tell when one geodesic leaves the model, where a search with `exp` would be slow."""
        return None

    # The e- and m-connections of an exponential family are flat in a chart, where a long vector
    # has digits that its orthonormal components lose. A row of NaN in that chart is not known.

    @property
    def chart(self) -> str | None:
        return next((c for c in self.model.charts if FLAT_IN.get(c) == self.alpha), None)

    def log_along(self, p: State, q: State) -> tuple[Array, Array]:
        """Give `log`, and the same in the chart."""
        u = self.log(p, q)
        return u, np.full(u.shape, np.nan)

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        """Give `exp`, with u in the chart as well."""
        return self.exp(p, u)


class Solved(Connection):
    """The general route, in the working chart of a `Charted` manifold."""

    def distance(self, p: State, q: State) -> Array:
        ends = self.manifold.origin(p), self.manifold.chord(p, q)
        return self.manifold.shortest_paths(*ends, shortest_paths.LENGTH_TOLERANCE, keep=False)[0]

    def curve(self, p: State, q: State) -> Curve:
        return SolvedCurve(self, p, q, shortest_paths.PATH_TOLERANCE)

    def rough_curve(self, p: State, q: State) -> Curve:
        return SolvedCurve(self, p, q, shortest_paths.VELOCITY_TOLERANCE)

    def exp(self, p: State, u: Array) -> State:
        x = self.manifold.origin(p)
        return self.manifold.displace(p, self.follow(x, self.manifold.frame(x).inverse(u))[0])

    def transport(self, p: State, q: State, w: Array) -> Array:
        curve = self.rough_curve(p, q)
        if self.alpha == 0 and self.model.dim <= 2:
            return turned(w, *curve.end_velocities())
        # Each leg starts on the known geodesic: one shot from p would stray from it exponentially.
        for x, velocity in curve.legs():
            w = self._carry(x, velocity, w, self._geodesic_rates)
        return w

    def follow(self, x: Array, velocity: Array) -> flows.Flow:
        """Give the offset and the velocity after unit time, all in the working chart."""
        flow = self._flow(self._geodesic_rates, x, velocity[..., None, :])
        return flow._replace(vectors=flow.vectors[..., 0, :])

    def _flow(self, rates: flows.Rates, x: Array, vectors: Array, *longest: Array) -> flows.Flow:
        blur = self.manifold.blur(x, vectors[..., 0, :])
        return flows.flow(rates, x, vectors, self.manifold.units(x), blur, *longest)

    def steady(self, x: Array, v: Array, share: Array | float = 1.0) -> tuple[Array, Array]:
        """Give the geodesic equation at constant speed, as `paths.Steady`, for a share of α."""
        exponential, skew = self.manifold.bends(x, v, v)
        if self.alpha == 0:
            return -exponential - skew / 2, np.zeros(v.shape[:-1])
        frame, half = self.manifold.frame(x), np.asarray(share * self.alpha / 2)
        speed = linear.length(white := frame(v))
        along = np.where(speed > 0, np.vecdot(frame(skew), white / speed[..., None]) / speed, 0)
        across = skew - along[..., None] * v
        return half[..., None] * across - exponential - skew / 2, -half * along

    def _geodesic_rates(self, x: Array, vectors: Array) -> Array:
        return -self.manifold.symbols(x, vectors[:, :1], vectors, self.alpha)

    def _carry(self, x: Array, velocity: Array, w: Array, rates: flows.Rates) -> Array:
        vectors = np.stack(np.broadcast_arrays(velocity, self.manifold.frame(x).inverse(w)), -2)
        offset, vectors, _ = self._flow(rates, x, vectors)
        return self.manifold.frame(x + offset)(vectors[..., 1, :])


class Explicit(Solved):
    """A connection whose `log` and `exp` have closed forms."""

    distance, rough_curve = Connection.distance, Connection.rough_curve

    @abstractmethod
    def log(self, p: State, q: State) -> Array: ...

    @abstractmethod
    def exp(self, p: State, u: Array) -> State: ...

    def curve(self, p: State, q: State) -> Curve:
        return ExplicitCurve(self, p, q)

    def between(self, p: State, q: State, t: Array) -> State:
        p, q, t = from_nearer_end(self.model, p, q, t)
        return self.exp(p, t[..., None] * self.log(p, q))

    def velocity(self, p: State, q: State, here: State) -> Array:
        """Take both ends, so that the rounding of the point on the geodesic cancels."""
        return self.log(here, q) - self.log(here, p)


class Flat(Explicit):
    """The e- or m-connection of an exponential family, which is arithmetic in θ or η."""

    def between(self, p: State, q: State, t: Array) -> State:
        model = self.model
        batch = np.broadcast_shapes(model._batch_shape(p), model._batch_shape(q))
        ndim = max(len(batch), t.ndim)
        # Give the ends and t the same number of batch axes, without repeating any of them.
        p, q = (Point(model, end, (1,) * (ndim - len(batch)) + batch)._state for end in (p, q))
        t = t.reshape((1,) * (ndim - t.ndim) + t.shape)
        return (model._e_geodesic if self.alpha == 1 else model._m_geodesic)(p, q, t)

    def log(self, p: State, q: State) -> Array:
        return self.log_along(p, q)[0]

    def log_along(self, p: State, q: State) -> tuple[Array, Array]:
        return self._difference(p, q, p, lambda p, q, _: self.careful_log(p, q))

    def velocity(self, p: State, q: State, here: State) -> Array:
        return self._difference(p, q, here, super().velocity)[0]

    def _difference(
        self, p: State, q: State, here: State, careful: Callable[..., Array]
    ) -> tuple[Array, Array]:
        """Give q − p in the chart as a vector here, and as it is."""
        start, end = self.model._coords(p, self.chart), self.model._coords(q, self.chart)
        frame = self.manifold.frame_in(here, self.chart)
        u = frame(end - start)
        sizes = np.broadcast_to(abs(start) + abs(end), u.shape)
        blurred = ~(_blur(frame, sizes) <= _BLUR * linear.length(u))
        if blurred.any():
            u[blurred] = careful(
                *(self.model._take(s, blurred.shape, blurred) for s in (p, q, here))
            )
        return u, np.where(blurred[..., None], np.nan, end - start)

    def transport(self, p: State, q: State, w: Array) -> Array:
        frame = self.manifold.frame_in(p, self.chart)
        v = frame.inverse(w)
        moved = self.manifold.frame_in(q, self.chart)(v)
        blurred = np.broadcast_to(_blur(frame, v) > _BLUR * linear.length(w), moved.shape[:-1])
        if blurred.any():
            p, q = (self.model._take(end, blurred.shape, blurred) for end in (p, q))
            moved[blurred] = self.careful_transport(p, q, np.broadcast_to(w, moved.shape)[blurred])
        return moved

    def exp(self, p: State, u: Array) -> State:
        return self.exp_along(p, u, np.full(self.model.dim, np.nan))

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        model, frame = self.model, self.manifold.frame_in(p, self.chart)
        start, step = model._coords(p, self.chart), np.where(np.isnan(step), frame.inverse(u), step)
        q = model._from_coords(start + step, self.chart)
        blurred = np.broadcast_to(_blur(frame, start) > _BLUR, step.shape[:-1])
        if blurred.any():
            p, u = model._take(p, blurred.shape, blurred), np.broadcast_to(u, step.shape)[blurred]
            q = tuple(map(np.array, Point(model, q, blurred.shape)._state))
            for whole, part in zip(q, self.careful_exp(p, u), strict=True):
                whole[blurred] = part
        return q

    # Those charts lose the digits of narrow distributions and of close pairs, and such rows come
    # here. No path matters to a flat connection, so the working chart's chord will do.

    def careful_log(self, p: State, q: State) -> Array:
        return self._along_chord(q, p, np.zeros(self.model.dim), drift=1)

    def careful_transport(self, p: State, q: State, w: Array) -> Array:
        return self._along_chord(p, q, w, drift=0)

    def careful_exp(self, p: State, u: Array) -> State:
        return Solved.exp(self, p, u)

    def _along_chord(self, p: State, q: State, w: Array, drift: float) -> Array:
        """Transport w. With a drift of 1 it points at p throughout, if it starts as zero."""

        def rates(x: Array, vectors: Array) -> Array:
            chord, carried = vectors[:, :1], vectors[:, 1:]
            rate = -self.manifold.symbols(x, chord, carried, self.alpha) - drift * chord
            return np.concatenate([np.zeros(rate.shape), rate], axis=1)

        return self._carry(self.manifold.origin(p), self.manifold.chord(p, q), w, rates)


def from_nearer_end(model: Model, p: State, q: State, t: Array) -> tuple[State, State, Array]:
    """Reverse a geodesic past its middle: an error in its direction grows along the way."""
    swap = t > 0.5
    return model._choose(swap, q, p), model._choose(swap, p, q), np.where(swap, 1 - t, t)


def _blur(frame: Linear, values: Array) -> Array:
    """Estimate the length of the rounding error of `values`, by two uneven patterns of it."""
    errors = values * _roundings(values.shape[-1]).reshape(2, *[1] * (values.ndim - 1), -1)
    return np.asarray(linear.length(frame(errors)).sum(axis=0))


@cache
def _roundings(dim: int) -> Array:
    return np.finfo(float).eps * np.cos(np.outer([2.4, 4.1], 1 + np.arange(dim)))


def turned(w: Array, first: Array, last: Array) -> Array:
    """Transport on a line or a surface, where a vector keeps its angle with the geodesic."""
    if w.shape[-1] == 1:
        return w + 0 * first
    angle = np.arctan2(last[..., 1], last[..., 0]) - np.arctan2(first[..., 1], first[..., 0])
    angle = np.where(linear.length(first) == 0, 0, angle)[..., None]
    return np.cos(angle) * w + np.sin(angle) * vector(-w[..., 1], w[..., 0])
