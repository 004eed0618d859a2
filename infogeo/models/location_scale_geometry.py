"""The Fisher geometry of a location–scale model, which is a hyperbolic half-plane.

If F at scale 1 has Cholesky's factor [[a, b], [0, c]], then x = √2·(a·loc + b·scale)/c turns it
into the metric of normal distributions, times c²/2.
"""

import math
from functools import cached_property

import numpy as np

from infogeo.core.connections import Connection, Explicit
from infogeo.core.fields import checked_root
from infogeo.core.measured import Measured
from infogeo.core.point import State
from infogeo.numerics import Array, half_plane


class HalfPlane(Measured):
    @cached_property
    def shape(self) -> tuple[float, float, float]:
        """The slopes of x in loc and in scale, and the factor c/√2 on lengths."""
        (a, b), (_, c) = checked_root(self.model, (np.zeros(()), np.ones(()))).tolist()
        return math.sqrt(2) * a / c, math.sqrt(2) * b / c, c / math.sqrt(2)

    def connection(self, alpha: float) -> Connection:
        return super().connection(alpha) if alpha else _Semicircles(self, alpha)

    def _riemann(self, p: State, alpha: float) -> Array:
        """Take it at scale 1, since it is the same everywhere."""
        if alpha:
            tensor = super()._riemann((np.zeros(()), np.ones(())), alpha)
        else:
            pairs = np.einsum("li,jk->lijk", np.eye(2), np.eye(2))
            tensor = (pairs.swapaxes(1, 2) - pairs) / (2 * self.shape[2] ** 2)
        return np.broadcast_to(tensor, self.model._batch_shape(p) + tensor.shape)


class _Semicircles(Explicit):
    manifold: HalfPlane

    def _ends(self, p: State, q: State) -> tuple[Array, ...]:
        (of_loc, of_scale, _), rise = self.manifold.shape, q[1] - p[1]
        return of_loc * (q[0] - p[0]) + of_scale * rise, p[1], q[1], rise

    def distance(self, p: State, q: State) -> Array:
        return self.manifold.shape[2] * half_plane.distance(*self._ends(p, q))

    def log(self, p: State, q: State) -> Array:
        return self.manifold.shape[2] * half_plane.log(*self._ends(p, q))

    def exp(self, p: State, u: Array) -> State:
        of_loc, of_scale, unit = self.manifold.shape
        shift, scale = half_plane.exp(p[1], u / unit)
        return p[0] + (shift - of_scale * (scale - p[1])) / of_loc, scale
