"""The geometry of a subfamily, from the frame and the skewness of its parent."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.connections import Connection
from infogeo.core.curves import Curve
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.families.natural_geometry import NaturalManifold
from infogeo.numerics import Array, Shape, linear
from infogeo.numerics.jets import Jet, triangular_root

if TYPE_CHECKING:
    from infogeo.families.affine import Subfamily

# Under this many standard errors, the terms of third order in a chord are below 1e-10 of it.
_CLOSE = 1e-5


class Slice(NaturalManifold):
    """The points θ = origin + directions·α of the parent."""

    def __init__(self, model: Subfamily) -> None:
        self.parent = model.parent._manifold
        super().__init__(
            model, lambda: self._from_parent, getattr(self.parent, "has_exact_eta", True)
        )

    def embedding(self, state: State) -> tuple[Array, Array]:
        """Give this frame's axes as columns in the parent's frame, and the root of F."""
        directions, ndim = self.model._directions.T, len(self.model.parent._batch_shape(state))
        columns = self.parent.frame_in(state, "theta")(
            directions.reshape(len(directions), *[1] * ndim, -1)
        )
        shape = (len(directions), *self.model.parent._batch_shape(state), directions.shape[1])
        return triangular_root(np.moveaxis(np.broadcast_to(columns, shape), 0, -1))

    def _from_parent(self, alpha: Array) -> Jet:
        try:
            return self._from_states(self.model._parent_state(alpha), alpha.shape[:-1])
        except ConvergenceError:  # of a home-made parent, where one trial must not spoil the rest
            is_found = np.array([self._has_state(row) for row in alpha])
            state = self.model._parent_state(alpha[is_found])
            return self._from_states(state, (is_found.sum(),)).spread(is_found, is_found.shape)

    def _has_state(self, alpha: Array) -> bool:
        try:
            self.model._parent_state(alpha)
        except ConvergenceError:
            return False
        return True

    def _from_states(self, state: State, shape: Shape) -> Jet:
        is_valid = np.broadcast_to(self.model.parent._is_valid(state), shape)
        state = self.model.parent._take(state, shape, is_valid)
        axes, root = self.embedding(state)

        def third(_: Array) -> Array:
            units = np.moveaxis(axes, -1, 0)
            parts = [np.vecmat(self.parent.skew(state, unit, units), axes) for unit in units]
            return np.moveaxis(np.array(parts), 2, 0)

        return Jet(self.model._mean(state), root, third).spread(is_valid, shape)

    def connection(self, alpha: float) -> Connection:
        is_whole = 1 < self.model.dim == self.model.parent.dim
        return (
            _Inherited(self, alpha) if is_whole and abs(alpha) != 1 else super().connection(alpha)
        )


class _Inherited(Connection):
    """A connection of a subfamily that is its whole parent under another name."""

    def __init__(self, manifold: Slice, alpha: float) -> None:
        super().__init__(manifold, alpha)
        self.parent = manifold.parent.connection(alpha)

    def renamed(self, state: State) -> State:
        return self.model._state_of(self.model._renamed(state))

    def down(self, state: State, u: Array) -> Array:
        return np.vecmat(u, self.manifold.embedding(state)[0])

    def up(self, state: State, u: Array) -> Array:
        return np.matvec(self.manifold.embedding(state)[0], u)

    def _if_close(self, p: State, q: State) -> tuple[Array, Array]:
        """Tell which pairs the rounding of the parent's points would blur, and give their log."""
        u = self.manifold.frame(p[0])(q[0] - p[0])
        if not (is_close := np.asarray(linear.length(u) < _CLOSE)).any():
            return is_close, u
        bend = (1 - self.alpha) / 4 * self.manifold.skew(p, u, u)
        return is_close & (linear.length(bend) <= _CLOSE * linear.length(u)), u + bend

    def distance(self, p: State, q: State) -> Array:
        is_close, u = self._if_close(p, q)
        return np.where(is_close, linear.length(u), self.parent.distance(p[3:], q[3:]))

    def log(self, p: State, q: State) -> Array:
        is_close, u = self._if_close(p, q)
        return np.where(is_close[..., None], u, self.down(p[3:], self.parent.log(p[3:], q[3:])))

    def curve(self, p: State, q: State) -> Curve:
        return _InheritedCurve(self, p, q)

    def exp(self, p: State, u: Array) -> State:
        q = self.renamed(self.parent.exp(p[3:], self.up(p[3:], u)))
        return self.model._choose(np.asarray(~u.any(axis=-1)), p, q)

    def exit_time(self, p: State, u: Array) -> float | None:
        return self.parent.exit_time(p[3:], self.up(p[3:], u))

    def transport(self, p: State, q: State, w: Array) -> Array:
        return self.down(q[3:], self.parent.transport(p[3:], q[3:], self.up(p[3:], w)))


class _InheritedCurve(Curve):
    connection: _Inherited

    def __init__(self, connection: _Inherited, p: State, q: State) -> None:
        super().__init__(connection, p, q)
        self._curve = connection.parent.curve(p[3:], q[3:])
        self.failed = self._curve.failed

    def at(self, t: Array) -> State:
        choose, state = self.connection.model._choose, self.connection.renamed(self._curve.at(t))
        return choose(np.asarray(t == 0), self.p, choose(np.asarray(t == 1), self.q, state))

    def exit_time(self, t: float) -> float | None:
        return self._curve.exit_time(t)

    def velocity(self, t: Array) -> Array:
        is_close, u = self.connection._if_close(self.p, self.q)
        velocity = self.connection.down(self._curve.at(t), self._curve.velocity(t))
        if not is_close.any():
            return velocity
        back = self.connection._if_close(self.q, self.p)[1]
        return np.where(is_close[..., None], u - t[..., None] * (u + back), velocity)
