"""The connections of an exponential family whose working chart is θ."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from infogeo.core.connections import Flat, Solved
from infogeo.core.curves import Curve, ExplicitCurve, SolvedCurve
from infogeo.core.lines import Line
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, convex_paths, linear, marching, shooting, shortest_paths
from infogeo.numerics.arrays import blend
from infogeo.numerics.quadrature import TOLERANCE


class Exponential(Flat):
    """Points are stored as θ, so no other route has more digits than arithmetic there."""

    def log_along(self, p: State, q: State) -> tuple[Array, Array]:
        return self.manifold.frame(p[0])(q[0] - p[0]), q[0] - p[0]

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        if np.isnan(step).any():
            step = np.where(np.isnan(step), self.manifold.frame(p[0]).inverse(u), step)
        return self.manifold.displace(p, step)


class Mixture(Flat):
    """The m-connection, where η is inverted by Newton's method. Beyond an exit that finds no θ."""

    def curve(self, p: State, q: State) -> Curve:
        return _MixtureCurve(self, p, q)

    def exit_time(self, p: State, u: Array) -> float:
        """Follow the geodesic, since Newton's method is slow to fail just beyond an exit."""
        time = Curved(self.manifold, self.alpha).exit_time(p, u)
        if time > 1 - 1e-12:
            raise ConvergenceError(
                f"the m geodesic stays in {self.model}, but the θ of its end could not be found"
            )
        return time

    def between(self, p: State, q: State, t: Array) -> State:
        return self._reach(p, blend(p[2], q[2], t[..., None]), (t >= 0) & (t <= 1))

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        frame = self.manifold.frame_in(p, "eta")
        roundings = np.spacing(p[2]) * linear.basis_vectors(self.model.dim, p[2].ndim - 1)
        if (linear.length(frame(roundings)) > TOLERANCE).any():
            return super().exp_along(p, u, step)
        eta = p[2] + np.where(np.isnan(step), frame.inverse(u), step)
        return self._reach(p, eta, np.array(False))

    def _reach(self, p: State, eta: Array, is_between: Array) -> State:
        """Find θ. Between two points, a failure is an exit only if it ends on θ's own boundary."""
        model = self.model

        def starts() -> Iterator[Array]:
            known = p[0].reshape(-1, model.dim)[:1]
            if len(known) and model._clearance(known[0]) > 1e-4:
                yield known[0]
            else:
                yield from model._starts()

        theta, last_tries = model._invert(eta, starts())
        is_open = np.array(np.isfinite(last_tries).all(axis=-1) & is_between)
        is_open[is_open] = [model._clearance(row) > 1e-4 for row in last_tries[is_open]]
        if is_open.any():
            theta[is_open] = model._from_eta(eta[is_open])[0]
        return model._choose((eta == p[2]).all(axis=-1), p, model._state_of(theta))


class _MixtureCurve(ExplicitCurve):
    def exit_time(self, t: float) -> float | None:
        end, start = (1, self.q) if t > 1 else (0, self.p)
        u = self.connection.manifold.frame_in(start, "eta")((t - end) * (self.q[2] - self.p[2]))
        share = self.connection.exit_time(start, u)
        return None if share is None else end + (t - end) * share


class InTheta(Line):
    """Any other connection, where θ is one number."""

    @property
    def power(self) -> float:
        return 1 - self.alpha

    def _log_density(self, theta: Array) -> Array:
        return self.power * np.log(self.manifold.jet(theta[..., None]).root[..., 0, 0])

    def span(self, p: State, q: State) -> Array:
        return marching.integral(self._log_density, p[0][..., 0], q[0][..., 0])

    def advance(self, p: State, span: Array) -> tuple[State, Array]:
        theta, total = marching.march(
            self._log_density, p[0][..., 0], np.copysign(np.inf, span), span
        )
        return self.model._state_of(theta[..., None]), total


class Curved(Solved):
    """Any other connection, by the general solvers."""

    def distance(self, p: State, q: State) -> Array:
        return convex_paths.lengths(self.manifold.jet, p[0], q[0])

    def curve(self, p: State, q: State) -> Curve:
        return _Curve(self, p, q, shortest_paths.PATH_TOLERANCE)

    def rough_curve(self, p: State, q: State) -> Curve:
        return _Curve(self, p, q, shortest_paths.VELOCITY_TOLERANCE)

    def exp(self, p: State, u: Array) -> State:
        return self.model._state_of(self.shoot(p[0], self.manifold.frame(p[0]).inverse(u))[0])

    def exit_time(self, p: State, u: Array) -> float:
        velocity = self.manifold.frame(p[0]).inverse(u)
        return float(self.shoot(p[0], velocity, is_leaving=True)[2])

    def shoot(self, theta: Array, velocity: Array, is_leaving: bool = False) -> tuple[Array, ...]:
        return shooting.shoot(self.manifold.jet, self.alpha, theta, velocity, is_leaving)


class _Curve(SolvedCurve):
    connection: Curved

    @cached_property
    def _shortest(self) -> SolvedCurve:
        fisher = Curved(self.connection.manifold, 0.0)
        return SolvedCurve(fisher, self.p, self.q, shortest_paths.LENGTH_TOLERANCE)

    def _guess(self, index: Array, t: Array) -> Array:
        """Find the shortest paths once, however often the guess is refined."""
        times = np.zeros((*t.shape[1:], int(np.prod(self.shape))))
        times[..., index] = np.moveaxis(t, 0, -1)
        offsets = self._shortest._paths.offsets(times.reshape(t.shape[1:] + self.shape))
        return np.moveaxis(offsets.reshape(*times.shape, -1)[..., index, :], -2, 0)

    def _beyond(self, t: Array, is_leaving: bool = False) -> tuple[Array, ...]:
        """Shoot from the nearer end. Give θ, the velocity there, and the last time with a point."""
        end = t.clip(0, 1)
        theta = np.where((t > 1)[..., None], self.q[0], self.p[0])
        lapse, velocity = (t - end)[..., None], self._from_knot(np.where(t > 1, 1.0, 0.0))[1]
        theta, moved, share = self.connection.shoot(theta, lapse * velocity, is_leaving)
        return theta, moved / lapse, end + (t - end) * share

    def at(self, t: Array) -> State:
        model, is_beyond = self.connection.model, np.asarray((t < 0) | (t > 1))
        state = super().at(t.clip(0, 1))
        if not is_beyond.any():
            return state
        return model._choose(is_beyond, model._state_of(self._beyond(t)[0]), state)

    def velocity(self, t: Array) -> Array:
        velocity, is_beyond = super().velocity(t.clip(0, 1)), (t < 0) | (t > 1)
        if not is_beyond.any():
            return velocity
        theta, moved, _ = self._beyond(t)
        return np.where(
            is_beyond[..., None], self.connection.manifold.frame(theta)(moved), velocity
        )

    def exit_time(self, t: float) -> float | None:
        return None if 0 <= t <= 1 else float(self._beyond(np.array(t), is_leaving=True)[2])
