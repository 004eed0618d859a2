"""Fisher–Rao geodesics of multivariate normal distributions."""

import numpy as np

from infogeo.core import inputs
from infogeo.core.connections import Explicit
from infogeo.core.curves import Curve
from infogeo.core.point import State
from infogeo.numerics import (
    Array,
    cholesky,
    covariance_distance,
    covariances,
    flows,
    half_plane,
    linear,
    twists,
)
from infogeo.numerics.arrays import joined, outer
from infogeo.numerics.normal_rays import Arc, Ray, Velocity, ray_along

# Beyond this d, the search for the shortest geodesic could take minutes a pair.
_MOST_AXES = 50


class Eriksen(Explicit):
    """The Fisher connection."""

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

    def transport(self, p: State, q: State, w: Array) -> Array:
        """Stay in the orthonormal frame, where the equations are the same at every point."""
        for x, velocity in self.curve(p, q).legs():
            vectors = np.stack(np.broadcast_arrays(self.manifold.frame(x)(velocity), w), axis=-2)
            w = flows.flow(self._turning, x, vectors)[1][..., 1, :]
        return w

    def _turning(self, _: Array, vectors: Array) -> Array:
        shifts, of_cov = self.manifold.split(vectors)
        stretches = self.manifold.covs.whitened(of_cov)
        spin = np.triu(stretches[:, :1], 1) / 2
        spin = spin - spin.mT
        of_mean = np.matvec(spin, shifts) + np.matvec(stretches, shifts[:, :1]) / 2
        half = spin @ stretches - outer(shifts, shifts[:, :1]) / 2
        return joined(of_mean, self.manifold.covs.components(half + half.mT))

    def point_on(self, ray: Ray, p: State, frame: Array, t: Array) -> State:
        """Follow a ray that is seen through a root of p's covariance."""
        mean, root, step = ray.point(t)
        cov = covariances.moved(p[1], frame, root, step)
        return self.model._store(p[0] + np.matvec(frame, mean), cov)


class _Shortest(Curve):
    """Geodesics from `twists`, as seen from the principal axes of the ends."""

    connection: Eriksen

    def __init__(self, connection: Eriksen, p: State, q: State) -> None:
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


def whitened_shift(p: State, q: State) -> Array:
    return cholesky.whiten(p[2:], q[0], p[0])


def _where(holds: Array, a: Array, b: Array, ndim: int) -> Array:
    return np.where(holds.reshape(holds.shape + (1,) * ndim), a, b)
