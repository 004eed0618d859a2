"""The geometry of multivariate normal distributions: a whitened mean, and then `Covariances`."""

from functools import cached_property, partial

import numpy as np

from infogeo.core import inputs
from infogeo.core.connections import Explicit
from infogeo.core.curves import Curve
from infogeo.core.manifold import Charted
from infogeo.core.point import State
from infogeo.families.covariance_geometry import Covariances
from infogeo.numerics import (
    Array,
    cholesky,
    covariance_distance,
    covariances,
    half_plane,
    linear,
    twists,
)
from infogeo.numerics.arrays import joined, outer
from infogeo.numerics.linear import Linear
from infogeo.numerics.normal_rays import Arc, Ray, Velocity, ray_along

# Beyond this d, the search for the shortest geodesic could take minutes a pair.
_MOST_AXES = 50


class _Eriksen(Explicit):
    """The Fisher connection."""

    manifold: "Normals"

    def distance(self, p: State, q: State) -> Array:
        general = self._general(p, q)
        if general.all():
            return _Shortest(self, p, q).distance()
        separation = linear.length(whitened_shift(p, q))
        if self.model.d == 1:
            rise = covariances.step(p[2:], q[2:])[..., 0, 0]
            return half_plane.distance(separation, 1.0, (q[2] / p[2])[..., 0, 0], rise)
        # One of these two is zero.
        stretch = covariance_distance.distance(p[2:], q[2:])
        result = np.asarray(stretch + half_plane.distance(separation, 1.0, 1.0, 0.0))
        if general.any():
            ends = (self.model._take(end, general.shape, general) for end in (p, q))
            result[general] = _Shortest(self, *ends).distance()
        return result

    def _general(self, p: State, q: State) -> Array:
        """Tell which pairs have no closed form."""
        d = self.model.d
        general = (p[0] != q[0]).any(axis=-1) & (p[1] != q[1]).any(axis=(-2, -1)) & (d > 1)
        if d > _MOST_AXES and general.any():
            raise ValueError(
                f"beyond d = {_MOST_AXES}, Fisher–Rao geodesics between multivariate normals need "
                f"equal means or equal covariances, but d = {d} and both differ in "
                f"{inputs.entry('the pair', inputs.first_index(general))}; a divergence such as "
                "bhattacharyya has no such limit"
            )
        return general

    def curve(self, p: State, q: State) -> Curve:
        self._general(p, q)
        return _Shortest(self, p, q)

    def log(self, p: State, q: State) -> Array:
        return self.curve(p, q).velocity(np.zeros(()))

    def exp(self, p: State, u: Array) -> State:
        d = self.model.d
        axes, ray = ray_along(u[..., :d], self.manifold.covs.whitened(u[..., d:]))
        return self.point_on(ray, p, p[2] @ axes, np.ones(()))

    def point_on(self, ray: Ray, p: State, frame: Array, t: Array) -> State:
        """Follow a ray that is seen through a root of p's covariance."""
        mean, root, step = ray.point(t)
        cov = covariances.moved(p[1], frame, root, step)
        return self.model._store(p[0] + np.matvec(frame, mean), cov)


class _Shortest(Curve):
    """Geodesics from `twists`, as seen from the principal axes of the ends."""

    connection: _Eriksen

    def __init__(self, connection: _Eriksen, p: State, q: State) -> None:
        super().__init__(connection, p, q)
        axes, logs = covariances.principal_axes(p[2:], q[2:])
        shift = np.vecmat(whitened_shift(p, q), axes)
        if (is_round := logs[..., :1] == logs[..., -1:]).any():
            # Any axes will do, and with the mean on the first there is nothing left to solve.
            turn, aligned = np.linalg.qr(shift[..., None], "complete")
            axes = np.where(is_round[..., None], axes @ turn, axes)
            shift = np.where(is_round, aligned[..., 0], shift)
        squares, rows = twists.shortest(logs, shift)
        self._axes, self._arc, self._length = axes, Arc(logs, shift, rows), np.sqrt(2 * squares)
        self.failed = np.isnan(squares)

    def distance(self) -> Array:
        return np.asarray(self._length)

    def at(self, t: Array) -> State:
        model, (swap, lapse, axes, arc) = self.connection.model, self._from_nearer_end(t)
        start, end = model._choose(swap, self.q, self.p), model._choose(swap, self.p, self.q)
        # Whitening and back would blur the step between far means, which dwarfs the covariance.
        frame, size = start[2] @ axes, linear.length(arc.shift)[..., None]
        lost, size = end[0] - start[0] - np.matvec(frame, arc.shift), np.where(size > 0, size, 1)
        frame, ray = _onward(arc, frame + outer(lost / size, arc.shift / size), lapse)
        return model._choose(
            t == 1, self.q, self.connection.point_on(ray, start, frame, abs(lapse))
        )

    def velocity(self, t: Array) -> Array:
        if not t.ndim and t == 0:
            return self._components(self._arc.velocity(), self._axes)
        swap, lapse, axes, arc = self._from_nearer_end(t)
        axes, ray = _onward(arc, axes, lapse)
        rates, root = ray.velocity(abs(lapse))
        velocity = self._components(rates, covariances.rotation(axes @ root))
        return np.where((swap != (lapse < 0))[..., None], -velocity, velocity)

    def _components(self, velocity: Velocity, axes: Array) -> Array:
        of_cov = self.connection.manifold.covs.components(axes @ velocity[1] @ axes.mT)
        return np.where(
            self.failed[..., None], np.nan, joined(np.matvec(axes, velocity[0]), of_cov)
        )

    def _from_nearer_end(self, t: Array) -> tuple[Array, Array, Array, Arc]:
        """Tell where a long curve is better seen from q, and give the time, axes and arc so."""
        swap, axes, arc = (t > 0.5) & (self._length > 1), self._axes, self._arc
        if swap.any():
            axes = _where(swap, covariances.carried_axes(axes, arc.logs), axes, 2)
            arc = Arc(*map(_where, [swap] * 3, arc.reversed(), arc, (1, 1, 2)))
        return swap, np.where(swap, 1 - t, t), axes, arc


def _onward(arc: Arc, frame: Array, t: Array) -> tuple[Array, Ray]:
    """Give the ray that is at the arc's point t after a time |t|, and the frame for that ray."""
    beyond, ray = (t < 0) | (t > 1), arc.ray()
    if not beyond.any():
        return frame, ray
    (of_mean, of_cov), sign = arc.velocity(), np.sign(t)[..., None]
    turn, shot = ray_along(sign * of_mean, sign[..., None] * of_cov)
    return _where(beyond, frame @ turn, frame, 2), Ray(
        *map(_where, [beyond] * 4, shot, ray, [2] * 4)
    )


class Normals(Charted):
    """The working chart is the mean where p is N(0, I), and then that of the covariance."""

    levi_civita = _Eriksen

    @cached_property
    def covs(self) -> Covariances:
        return self.model._centered._manifold

    def _split(self, v: Array) -> tuple[Array, Array]:
        return v[..., : self.model.d], v[..., self.model.d :]

    def _blocks(self, of_mean: Linear, of_cov: Linear) -> Linear:
        return linear.blockwise([of_mean, of_cov], [slice(self.model.d), slice(self.model.d, None)])

    def _products(self, a: Array, b: Array) -> Array:
        """Give the upper triangle of abᵀ + baᵀ."""
        return self.covs.pack(outer(a, b) + outer(b, a))

    def origin(self, p: State) -> Array:
        return np.zeros((*self.model._batch_shape(p), self.model.dim))

    def chord(self, p: State, q: State) -> Array:
        return joined(whitened_shift(p, q), self.covs.chord(p[1:], q[1:]))

    def displace(self, p: State, offset: Array) -> State:
        shift, rest = self._split(offset)
        return p[0] + np.matvec(p[2], shift), *self.covs.displace(p[1:], rest)

    def frame(self, x: Array) -> Linear:
        x = self._split(x)[1]
        return self._blocks(linear.dense(*self.covs.roots(x)).inverse, self.covs.frame(x))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        (_, x), (u_mean, u), (v_mean, v) = map(self._split, (x, u, v))
        covs = self.covs
        (root, inverse), frame = covs.roots(x), covs.frame(x)
        a, b = np.matvec(inverse, u_mean), np.matvec(inverse, v_mean)
        mixed = np.matvec(covs.whitened(frame(u)), b) + np.matvec(covs.whitened(frame(v)), a)
        mixed, shifts = (
            np.matvec(root, mixed),
            frame.inverse(covs.components(outer(a, b) + outer(b, a))),
        )
        exponential, skew = covs.bends(x, u, v)
        return joined(-mixed, exponential), joined(mixed, skew + shifts)

    def from_params(self, p: State) -> Linear:
        whiten = linear.dense(cholesky.inverse(p[2:]), p[2])
        return self._blocks(whiten, self.covs.from_params(p[1:]))

    def from_plain(self, p: State) -> Linear:
        def shear(sign: int, v: Array) -> Array:
            of_mean, of_cov = self._split(v)
            return joined(of_mean, of_cov + sign * self._products(p[0], of_mean))

        def transposed(sign: int, v: Array) -> Array:
            of_mean, of_cov = self._split(v)
            form = self.covs.unpack(of_cov) * (1 + np.eye(self.model.d))
            return joined(of_mean + sign * np.matvec(form, p[0]), of_cov)

        actions = (partial(action, sign) for action in (shear, transposed) for sign in (-1, 1))
        return self.from_params(p) @ Linear(*actions)

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        return joined(np.zeros(self.model.d), self._products(self._split(u)[0], self._split(v)[0]))

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        d = self.model.d
        return np.full(self.model._batch_shape(p), (alpha**2 - 1) * d * (d + 1) ** 2 / 4)


def whitened_shift(p: State, q: State) -> Array:
    return cholesky.whiten(p[2:], q[0], p[0])


def _where(holds: Array, a: Array, b: Array, ndim: int) -> Array:
    return np.where(holds.reshape(holds.shape + (1,) * ndim), a, b)
