"""The geometry of Wishart distributions.

With the least shape x = (df − d + 1)/2 and the mean M = df·scale, the metric is a warped product:
c(x)·(d log x)² + df·(the metric of `Covariances` at M). So M keeps to one of its own geodesics, and
only x and the arc length of M are left to solve for, on a surface of negative curvature.
"""

from functools import cached_property

import numpy as np

from infogeo.core.connections import Connection, Solved, turned
from infogeo.core.curves import Curve
from infogeo.core.manifold import Charted
from infogeo.core.point import State
from infogeo.families.covariance_geometry import Covariances
from infogeo.families.gamma import Gamma
from infogeo.numerics import Array, cholesky, covariances, linear, multigamma
from infogeo.numerics.arrays import joined, plane_products, vector
from infogeo.numerics.linear import Linear
from infogeo.numerics.logs import log_ratio


class _Surface(Charted):
    """The states are x and the arc length, and the working chart is log x and the arc length."""

    def __init__(self, d: int) -> None:
        super().__init__(Gamma())  # for its states, which are also two numbers
        self.d = d

    def metric(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Give x, df, c, and the slope of c in log x."""
        shape = np.exp(x[..., 0])
        c, slope = multigamma.curvature(shape, np.arange(self.d) / 2)
        return shape, 2 * shape + (self.d - 1), c, slope

    def origin(self, p: State) -> Array:
        return vector(np.log(p[0]), p[1])

    def chord(self, p: State, q: State) -> Array:
        return vector(_growth(p[0], q[0]), q[1] - p[1])

    def displace(self, p: State, offset: Array) -> State:
        return p[0] * np.exp(offset[..., 0]), p[1] + offset[..., 1]

    def frame(self, x: Array) -> Linear:
        _, df, c, _ = self.metric(x)
        return linear.diagonal(np.sqrt(vector(c, df)))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        """Leave out the bends of M itself, which cancel in the Fisher connection."""
        of_shape, mixed, of_mean = plane_products(u, v)
        rate, skew = self.warping(x, of_shape, of_mean)
        return vector(of_shape, rate * mixed), vector(skew, -rate * mixed)

    def warping(self, x: Array, of_shape: Array, of_mean: Array) -> tuple[Array, Array]:
        """Give the slope of log df, and F⁻¹T along log x from the products of two vectors."""
        shape, df, c, slope = self.metric(x)
        return 2 * shape / df, (slope * of_shape - 2 * shape * of_mean) / c - 2 * of_shape

    def kinetic(self, x: Array, v: Array) -> tuple[Array, Array, Array]:
        shape, df, c, slope = self.metric(x)
        momentum, force = vector(c, df) * v, slope * v[..., 0] ** 2 / 2 + shape * v[..., 1] ** 2
        return np.vecdot(momentum, v) / 2, vector(force, 0), momentum


class _Warped(Connection):
    """The Fisher connection."""

    manifold: "Wisharts"

    def ends(self, p: State, q: State) -> tuple[State, State, Array, Array]:
        """Give the ends on the surface, the principal axes, and the log stretches of M."""
        axes, logs = covariances.principal_axes(p[2:], q[2:])
        logs = logs + _growth(p[0], q[0])[..., None]
        start, end = map(self.model._least_shape, (p, q))
        return (start, np.zeros(())), (end, _arc_length(logs)), axes, logs

    def distance(self, p: State, q: State) -> Array:
        return self.manifold.on_surface.distance(*self.ends(p, q)[:2])

    def curve(self, p: State, q: State) -> "_WarpedCurve":
        return _WarpedCurve(self, p, q)

    def exp(self, p: State, u: Array) -> State:
        logs, axes = covariances.eigen(self.manifold.covs.whitened(u[..., 1:]))
        start, speed = (self.model._least_shape(p), np.zeros(())), linear.length(u[..., 1:])
        shape, arc = self.manifold.on_surface.exp(start, vector(u[..., 0], speed))
        return self.moved(p, shape, axes, arc[..., None] * _per_arc(logs))

    def moved(self, p: State, shape: Array, axes: Array, logs: Array) -> State:
        df = 2 * shape + (self.model.d - 1)
        return df, *self.manifold.covs.stretched(p[1:], axes, logs - _growth(p[0], df)[..., None])

    def transport(self, p: State, q: State, w: Array) -> Array:
        """Turn the part of w that lies in the surface as the surface does. M carries the rest."""
        curve, covs = self.curve(p, q), self.manifold.covs
        heading = covs.components(covariances.along(curve.axes, _per_arc(curve.logs)))
        within = vector(w[..., 0], np.vecdot(w[..., 1:], heading))
        moved = turned(within, *curve.on_surface.end_velocities())
        rest = w[..., 1:] + (moved - within)[..., 1:] * heading
        return joined(moved[..., :1], covs.carried(rest, curve.axes, curve.logs))


class _WarpedCurve(Curve):
    connection: _Warped

    def __init__(self, connection: _Warped, p: State, q: State) -> None:
        super().__init__(connection, p, q)
        start, end, self.axes, self.logs = connection.ends(p, q)
        self.on_surface = connection.manifold.on_surface.curve(start, end)
        self.failed = self.on_surface.failed

    def distance(self) -> Array:
        return self.on_surface.distance()

    def at(self, t: Array) -> State:
        """Start from the nearer end: an error in the axes grows along the way."""
        shape, arc = self.on_surface.at(t)
        whole, model = _arc_length(self.logs), self.connection.model
        swap = (arc > whole / 2) | (t == 1)
        axes = np.where(
            swap[..., None, None], covariances.carried_axes(self.axes, self.logs), self.axes
        )
        logs = np.where(swap, arc - whole, arc)[..., None] * _per_arc(self.logs)
        return self.connection.moved(model._choose(swap, self.q, self.p), shape, axes, logs)

    def velocity(self, t: Array) -> Array:
        velocity, rates = self.on_surface.velocity(t), _per_arc(self.logs)
        axes = covariances.carried_axes(self.axes, self.on_surface.at(t)[1][..., None] * rates)
        heading = self.connection.manifold.covs.components(covariances.along(axes, rates))
        return joined(velocity[..., :1], velocity[..., 1:] * heading)


class Wisharts(Charted):
    """The working chart is log x, and then that of M."""

    levi_civita = _Warped

    @cached_property
    def covs(self) -> Covariances:
        return self.model._normal._manifold

    @cached_property
    def surface(self) -> _Surface:
        return _Surface(self.model.d)

    @cached_property
    def on_surface(self) -> Solved:
        return Solved(self.surface, 0.0)

    def _blocks(self, of_shape: Array, of_mean: Linear) -> Linear:
        return linear.blockwise(
            [linear.diagonal(vector(of_shape)), of_mean], [slice(1), slice(1, None)]
        )

    def _scaled(self, offset: Array, growth: Array) -> Array:
        """Give the position of a matrix once it is multiplied by exp(growth)."""
        growth = growth[..., None]
        return np.where(self.covs.is_diagonal, offset + growth, offset * np.exp(growth / 2))

    def origin(self, p: State) -> Array:
        return joined(vector(np.log(self.model._least_shape(p))), self.covs.origin(p[1:]))

    def chord(self, p: State, q: State) -> Array:
        start, end = map(self.model._least_shape, (p, q))
        of_mean = self._scaled(self.covs.chord(p[1:], q[1:]), _growth(p[0], q[0]))
        return joined(vector(_growth(start, end)), of_mean)

    def displace(self, p: State, offset: Array) -> State:
        df = 2 * self.model._least_shape(p) * np.exp(offset[..., 0]) + (self.model.d - 1)
        return df, *self.covs.displace(p[1:], self._scaled(offset[..., 1:], _growth(df, p[0])))

    def frame(self, x: Array) -> Linear:
        _, df, c, _ = self.surface.metric(x)
        of_mean = linear.diagonal(vector(np.sqrt(df))) @ self.covs.frame(x[..., 1:])
        return self._blocks(np.sqrt(c), of_mean)

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        frame, of_shape = self.covs.frame(x[..., 1:]), u[..., 0] * v[..., 0]
        rate, skew = self.surface.warping(
            x, of_shape, np.vecdot(frame(u[..., 1:]), frame(v[..., 1:]))
        )
        mixed = rate[..., None] * (u[..., :1] * v[..., 1:] + v[..., :1] * u[..., 1:])
        bends = self.covs.bends(x[..., 1:], u[..., 1:], v[..., 1:])
        return joined(vector(of_shape), bends[0] + mixed), joined(vector(skew), bends[1] - mixed)

    def from_params(self, p: State) -> Linear:
        return self._from(p, 0.5, self.covs.from_params(p[1:]))

    def from_plain(self, p: State) -> Linear:
        unframe = self.covs.frame(self.covs.origin(p[1:])).inverse
        return self._from(p, 1.0, unframe @ self.covs.frame_in(p[1:], "theta"))

    def _from(self, p: State, of_shape: float, of_scale: Linear) -> Linear:
        """Give the map from a chart of x and of the scale. M grows with df as well."""
        shape = self.model._least_shape(p)
        growth = joined(np.zeros(1), self.covs.is_diagonal * (2 * shape / p[0])[..., None])
        first = np.arange(self.model.dim) == 0
        shear = Linear(
            lambda v: v + growth * v[..., :1],
            lambda v: v - growth * v[..., :1],
            lambda v: v + first * np.vecdot(growth, v)[..., None],
            lambda v: v - first * np.vecdot(growth, v)[..., None],
        )
        return shear @ self._blocks(of_shape / shape, of_scale)

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        a, b = (self.covs.unpack(w[..., 1:]) @ cholesky.inverse(p[2:]).mT for w in (u, v))
        return joined(np.zeros(1), -self.covs.pack(a @ b.mT + b @ a.mT))

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        shape, df, c, slope = self.surface.metric(self.origin(p))
        n, rate = self.model.dim - 1, 2 * shape / df
        warping = n * rate * (2 * (slope - 2 * c) / c + (3 - n) * rate) / (4 * c)
        return self.covs.scalar_curvature(p[1:], alpha) / df + (1 - alpha**2) * warping


def _growth(start: Array, end: Array) -> Array:
    return log_ratio(end, start, end - start)


def _arc_length(logs: Array) -> Array:
    return linear.length(logs) / np.sqrt(2)


def _per_arc(logs: Array) -> Array:
    """Give the log stretches for a unit of arc length, or zeros if there is none."""
    arc = _arc_length(logs)[..., None]
    return logs / np.where(arc == 0, 1, arc)
