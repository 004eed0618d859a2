"""The connections of a model with one parameter, each of which is flat: one integral is all."""

from abc import abstractmethod

import numpy as np

from infogeo.core.connections import Connection
from infogeo.core.curves import Curve
from infogeo.core.point import State
from infogeo.numerics import Array


class Line(Connection):
    """Geodesics are even in τ = ∫ √F^power, over the one parameter. The power 1 gives length."""

    @property
    @abstractmethod
    def power(self) -> float: ...

    @abstractmethod
    def span(self, p: State, q: State) -> Array:
        """Give τ(q) − τ(p)."""

    @abstractmethod
    def advance(self, p: State, span: Array) -> tuple[State, Array]:
        """Give the point at τ(p) + span, and as much of the span as lies in the model."""

    def pace(self, p: State) -> Array:
        """Give the speed at which τ grows by 1 in unit time."""
        if self.power == 1:
            return np.ones(())
        return self.manifold.frame_in(p, "params")(np.ones(1))[..., 0] ** (1 - self.power)

    def curve(self, p: State, q: State) -> Curve:
        return _LineCurve(self, p, q)

    def log(self, p: State, q: State) -> Array:
        span = self.span(p, q)
        return np.where(span == 0, 0, span * self.pace(p))[..., None]

    def exp(self, p: State, u: Array) -> State:
        return self.advance(p, np.where(u[..., 0] == 0, 0, u[..., 0] / self.pace(p)))[0]

    def exit_time(self, p: State, u: Array) -> float:
        span = u[..., 0] / self.pace(p)
        return float(self.advance(p, span)[1] / span)

    def transport(self, p: State, q: State, w: Array) -> Array:
        shape = np.broadcast_shapes(self.model._batch_shape(p), self.model._batch_shape(q))
        return w * np.broadcast_to(self.pace(q) / self.pace(p), shape)[..., None]


class _LineCurve(Curve):
    connection: Line

    def __init__(self, connection: Line, p: State, q: State) -> None:
        super().__init__(connection, p, q)
        self._span = connection.span(p, q)
        self.failed = np.asarray(~np.isfinite(self._span))

    def at(self, t: Array) -> State:
        """Start from the nearer end, so that both are met exactly."""
        line, swap = self.connection, np.asarray(t > 0.5)
        return line.advance(line.model._choose(swap, self.q, self.p), (t - swap) * self._span)[0]

    def exit_time(self, t: float) -> float:
        end, start = (1, self.q) if t > 0.5 else (0, self.p)
        return end + float(self.connection.advance(start, (t - end) * self._span)[1] / self._span)

    def velocity(self, t: Array) -> Array:
        pace = np.ones(t.shape) if self.connection.power == 1 else self.connection.pace(self.at(t))
        return (self._span * pace)[..., None]

    def distance(self) -> Array:
        return np.asarray(abs(self._span))
