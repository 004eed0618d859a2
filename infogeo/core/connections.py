"""Amari's α-connections on arrays: by the general solvers, from closed forms, or flat.

Vectors are orthonormal components, and all batch axes broadcast. A failure is NaN, or a state that
is not valid.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from infogeo.core.curves import Curve, ExplicitCurve, SolvedCurve
from infogeo.core.point import Point, State
from infogeo.numerics import Array, flows, linear, shortest_paths
from infogeo.numerics.arrays import vector
from infogeo.numerics.linear import Linear

# The error that the rounding of θ or η may leave: in a vector, against it; in a point, in standard
# errors. Beyond it the working chart takes over.
_BLUR = 1e-12


class Connection(ABC):
    """One connection on one manifold."""

    def __init__(self, manifold: Any, alpha: float) -> None:
        self.manifold, self.model, self.alpha = manifold, manifold.model, alpha

    @abstractmethod
    def curve(self, p: State, q: State) -> Curve: ...

    @abstractmethod
    def log(self, p: State, q: State) -> Array: ...

    @abstractmethod
    def exp(self, p: State, u: Array) -> State: ...

    @abstractmethod
    def transport(self, p: State, q: State, w: Array) -> Array: ...

    def distance(self, p: State, q: State) -> Array:
        """Give the length of the geodesic. Only the Fisher connection is asked for it."""
        return linear.length(self.log(p, q))


class Solved(Connection):
    """The general route, in the working chart of a `Charted` manifold."""

    def distance(self, p: State, q: State) -> Array:
        manifold = self.manifold
        return shortest_paths.lengths(manifold.kinetic, manifold.origin(p), manifold.chord(p, q))

    def curve(self, p: State, q: State) -> Curve:
        return SolvedCurve(self, p, q)

    def log(self, p: State, q: State) -> Array:
        return self.curve(p, q).velocity(np.zeros(()))

    def exp(self, p: State, u: Array) -> State:
        x = self.manifold.origin(p)
        return self.manifold.displace(p, self.follow(x, self.manifold.frame(x).inverse(u))[0])

    def transport(self, p: State, q: State, w: Array) -> Array:
        curve = self.curve(p, q)
        if self.alpha == 0 and self.model.dim <= 2:
            return turned(w, *curve.end_velocities())
        # Each leg starts on the known geodesic: one shot from p would stray from it exponentially.
        for x, velocity in curve.legs():
            w = self._carry(x, velocity, w, self._geodesic_rates)
        return w

    def follow(self, x: Array, velocity: Array) -> tuple[Array, Array]:
        """Give the offset and the velocity after unit time, all in the working chart."""
        offset, vectors = flows.flow(self._geodesic_rates, x, velocity[..., None, :])
        return offset, vectors[..., 0, :]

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
        offset, vectors = flows.flow(rates, x, vectors)
        return self.manifold.frame(x + offset)(vectors[..., 1, :])


class Explicit(Solved):
    """A connection whose `log` and `exp` have closed forms."""

    distance = Connection.distance

    @abstractmethod
    def log(self, p: State, q: State) -> Array: ...

    @abstractmethod
    def exp(self, p: State, u: Array) -> State: ...

    def curve(self, p: State, q: State) -> Curve:
        return ExplicitCurve(self, p, q)

    def between(self, p: State, q: State, t: Array) -> State:
        """Start from the nearer end: an error in the direction grows exponentially on the way."""
        swap = t > 0.5
        u = np.where(swap[..., None], self.log(q, p), self.log(p, q))
        return self.exp(self.model._choose(swap, q, p), np.where(swap, 1 - t, t)[..., None] * u)


class Flat(Explicit):
    """The e- or m-connection of an exponential family, which is arithmetic in θ or η.

    Those charts lose the digits of narrow distributions and of close pairs. Such rows go by the
    general route; and since no path matters to a flat connection, along the working chart's chord.
    """

    @property
    def chart(self) -> str:
        return "theta" if self.alpha == 1 else "eta"

    def between(self, p: State, q: State, t: Array) -> State:
        model = self.model
        batch = np.broadcast_shapes(model._batch_shape(p), model._batch_shape(q))
        ndim = max(len(batch), t.ndim)
        # Give the ends and t the same number of batch axes, without repeating any of them.
        p, q = (Point(model, end, (1,) * (ndim - len(batch)) + batch)._state for end in (p, q))
        t = t.reshape((1,) * (ndim - t.ndim) + t.shape)
        return (model._e_geodesic if self.alpha == 1 else model._m_geodesic)(p, q, t)

    def log(self, p: State, q: State) -> Array:
        start, end = self.model._coords(p, self.chart), self.model._coords(q, self.chart)
        frame = self.manifold.frame_in(p, self.chart)
        u = frame(end - start)
        is_blurred = ~(_blur(frame, abs(start) + abs(end)) <= _BLUR * linear.length(u))
        return self._mended(u, is_blurred, lambda p, q, u: self._along_chord(q, p, 0 * u, 1), p, q)

    def transport(self, p: State, q: State, w: Array) -> Array:
        v = self.manifold.frame_in(p, self.chart).inverse(w)
        frame = self.manifold.frame_in(q, self.chart)
        moved = frame(v)
        is_blurred = ~(
            _blur(frame, np.broadcast_to(v, moved.shape)) <= _BLUR * linear.length(moved)
        )
        moved = np.where(is_blurred[..., None], w, moved)
        return self._mended(moved, is_blurred, self._along_chord, p, q)

    def exp(self, p: State, u: Array) -> State:
        model, start = self.model, self.model._coords(p, self.chart)
        step = self.manifold.frame_in(p, self.chart).inverse(u)
        q = model._from_coords(start + step, self.chart)
        inside = model._choose(np.asarray(model._is_valid(q)), q, p)
        blur = _blur(self.manifold.frame_in(inside, self.chart), abs(start) + abs(step))
        if (is_blurred := ~(blur <= _BLUR)).any():
            u = np.broadcast_to(u, step.shape)[is_blurred]
            exact = Solved.exp(self, model._take(p, blur.shape, is_blurred), u)
            q = tuple(map(np.array, Point(model, q, blur.shape)._state))
            for whole, part in zip(q, exact, strict=True):
                whole[is_blurred] = part
        return q

    def _mended(
        self, w: Array, rows: Array, route: Callable[[State, State, Array], Array], *ends: State
    ) -> Array:
        if rows.any():
            p, q = (self.model._take(end, rows.shape, rows) for end in ends)
            w[rows] = route(p, q, np.nan_to_num(w[rows]))
        return w

    def _along_chord(self, p: State, q: State, w: Array, drift: float = 0.0) -> Array:
        """Transport w. With a drift of 1 it points at p throughout, if it starts as zero."""

        def rates(x: Array, vectors: Array) -> Array:
            chord, carried = vectors[:, :1], vectors[:, 1:]
            rate = -self.manifold.symbols(x, chord, carried, self.alpha) - drift * chord
            return np.concatenate([np.zeros(rate.shape), rate], axis=1)

        return self._carry(self.manifold.origin(p), self.manifold.chord(p, q), w, rates)


def _blur(frame: Linear, values: Array) -> Array:
    """Estimate the length of the rounding error of `values`, by two uneven patterns of it."""
    patterns = np.cos(np.outer([2.4, 4.1], 1 + np.arange(values.shape[-1])))
    errors = np.finfo(float).eps * values * patterns.reshape(2, *[1] * (values.ndim - 1), -1)
    return np.asarray(linear.length(frame(errors)).sum(axis=0))


def turned(w: Array, first: Array, last: Array) -> Array:
    """Transport on a line or a surface, where a vector keeps its angle with the geodesic."""
    if w.shape[-1] == 1:
        return w + 0 * first
    angle = np.arctan2(last[..., 1], last[..., 0]) - np.arctan2(first[..., 1], first[..., 0])
    angle = np.where(linear.length(first) == 0, 0, angle)[..., None]
    return np.cos(angle) * w + np.sin(angle) * vector(-w[..., 1], w[..., 0])
