"""Geodesics between given ends, on arrays. Times broadcast against the batch, and may be any."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.point import State
from infogeo.numerics import Array, bent_paths
from infogeo.numerics.paths import Knots, Paths

if TYPE_CHECKING:
    from infogeo.core.connections import Connection, Explicit, Solved

# Over a leg this long, errors grow by no more than a small factor.
_LEG_LENGTH = 2.0


class Curve(ABC):
    """The geodesics of one connection from p, at t = 0, to q, at t = 1."""

    # Where no geodesic was found.
    failed: Array = np.zeros((), bool)

    def __init__(self, connection: Connection, p: State, q: State) -> None:
        self.connection, self.p, self.q = connection, p, q
        model = connection.model
        self.shape = np.broadcast_shapes(model._batch_shape(p), model._batch_shape(q))

    @abstractmethod
    def at(self, t: Array) -> State: ...

    @abstractmethod
    def velocity(self, t: Array) -> Array:
        """Give its orthonormal components."""

    def distance(self) -> Array:
        """Give the length. Only a Fisher–Rao geodesic is asked for it."""
        return self.connection.distance(self.p, self.q)

    def exit_time(self, t: float) -> float | None:
        """Tell when one geodesic leaves the model before t, where a search would be slow."""
        return None

    def end_velocities(self) -> Iterable[Array]:
        return self.velocity(np.zeros(())), self.velocity(np.ones(()))

    def legs(self) -> Iterable[tuple[Array, Array]]:
        """Cut it into short ones, each a start and a velocity for unit time, in a working chart."""
        manifold = self.connection.manifold
        counts = 1 + np.nan_to_num(self.distance()) // _LEG_LENGTH
        for k in range(int(counts.max(initial=1))):
            t = np.minimum(k / counts, 1)
            x, step = manifold.origin(self.at(t)), self.velocity(t) * ((t < 1) / counts)[..., None]
            yield x, manifold.frame(x).inverse(step)


class ExplicitCurve(Curve):
    """Geodesics from closed forms."""

    connection: Explicit

    def at(self, t: Array) -> State:
        return self.connection.between(self.p, self.q, t)

    def velocity(self, t: Array) -> Array:
        return self.connection.velocity(self.p, self.q, self.at(t))

    def end_velocities(self) -> Iterable[Array]:
        return self.connection.log(self.p, self.q), -self.connection.log(self.q, self.p)


class SolvedCurve(Curve):
    """Geodesics from the solvers."""

    connection: Solved

    def __init__(self, connection: Solved, p: State, q: State, tolerance: float) -> None:
        super().__init__(connection, p, q)
        manifold = connection.manifold
        chords = manifold.chord(p, q)
        self._origins = origins = np.broadcast_to(manifold.origin(p), chords.shape)
        if connection.alpha == 0:
            self._distance, self._groups = manifold.shortest_paths(origins, chords, tolerance)
            self.failed = np.isnan(self._distance)
        else:
            x, v = (a.reshape(-1, chords.shape[-1]) for a in (origins, chords))
            blur = np.maximum(manifold.blur(x, v), manifold.blur(x + v, v))
            self._groups = bent_paths.solve(
                connection.steady, manifold.frame, manifold.is_unitless, self._guess, x, v, blur
            )
            self.failed = self._knots.failed

    def _guess(self, index: Array, t: Array) -> Array:
        manifold, shape = self.connection.manifold, self.shape or (1,)
        at = tuple(i[:, None, None] for i in np.unravel_index(index, shape))
        p, q = (manifold.model._take(end, shape, at) for end in (self.p, self.q))
        return manifold.chord(p, manifold.connection(0.0).rough_curve(p, q).at(t))

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self.shape, self._origins.shape[-1], self._groups)

    @cached_property
    def _knots(self) -> Knots:
        return Knots(self._origins, self._groups, self.connection.steady)

    def distance(self) -> Array:
        return self._distance

    def _from_knot(self, t: Array) -> tuple[Array, Array]:
        """Give the offset and the velocity, by following the geodesic from the knot before t."""
        times, offsets, velocities, _ = self._knots.before(t)
        lapse = (t - times)[..., None]
        moves, moved, _ = self.connection.follow(self._origins + offsets, lapse * velocities)
        return offsets + moves, np.where(abs(lapse) < 1e-200, velocities, moved / lapse)

    def at(self, t: Array) -> State:
        manifold = self.connection.manifold
        if self.connection.alpha != 0:
            offsets = self._from_knot(t)[0]
        else:
            offsets = self._paths.offsets(inside := t.clip(0, 1))
            if (t != inside).any():
                beyond = self._from_knot(np.where(t != inside, t, 0))[0]
                offsets = np.where((t != inside)[..., None], beyond, offsets)
        return manifold.model._choose(t == 1, self.q, manifold.displace(self.p, offsets))

    def velocity(self, t: Array) -> Array:
        offsets, velocities = self._from_knot(t)
        return self.connection.manifold.frame(self._origins + offsets)(velocities)

    def legs(self) -> Iterable[tuple[Array, Array]]:
        return ((self._origins + offset, step) for offset, step in self._knots.legs())
