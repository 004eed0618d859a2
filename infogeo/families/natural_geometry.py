"""The geometry of an exponential family that is known through the derivatives of ψ in θ."""

from collections.abc import Callable

import numpy as np

from infogeo.core.connections import Connection, Flat, Solved
from infogeo.core.manifold import Charted
from infogeo.core.natural import NaturalModel
from infogeo.core.point import State
from infogeo.families.line_geometry import Line
from infogeo.numerics import Array, convex_paths, linear, marching
from infogeo.numerics.jets import Jet
from infogeo.numerics.linear import Linear
from infogeo.numerics.paths import Group


class _Exponential(Flat):
    """Points are stored as θ, so no other route has more digits than arithmetic there."""

    def difference(self, p: State, q: State) -> Array:
        return q[0] - p[0]

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        if np.isnan(step).any():
            step = np.where(np.isnan(step), self.manifold.frame_in(p, "theta").inverse(u), step)
        return self.manifold.displace(p, step)


class NaturalManifold(Charted):
    """The working chart is θ itself. Outside the domain, everything is NaN."""

    is_unitless = False
    exponential = _Exponential

    def __init__(
        self, model: NaturalModel, jet_of_rows: Callable[[Array], Jet], has_exact_eta: bool = True
    ) -> None:
        super().__init__(model)
        self.has_exact_eta, self._jet_of_rows = has_exact_eta, jet_of_rows
        self._latest: tuple[Array, Jet] | None = None

    def jet(self, x: Array) -> Jet:
        """Remember the last one, since the solvers ask several things at the same points."""
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], x):
            rows = x.reshape(-1, x.shape[-1])
            is_finite = np.isfinite(rows).all(axis=-1)
            jet = self._jet_of_rows(rows[is_finite]).spread(is_finite, x.shape[:-1])
            self._latest = latest = x.copy(), jet
        return latest[1]

    def origin(self, p: State) -> Array:
        return p[0]

    def chord(self, p: State, q: State) -> Array:
        return q[0] - p[0]

    def displace(self, p: State, offset: Array) -> State:
        return self.model._state_of(p[0] + offset)

    def frame(self, x: Array) -> Linear:
        return self.jet(x).frame

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        jet = self.jet(x)
        frame = jet.frame
        skew = frame.inverse(np.matvec(jet.skew(frame(u)), frame(v)))
        return np.zeros(skew.shape), skew

    def skew(self, p: State, u: Array, v: Array) -> Array:
        return np.matvec(self.jet(p[0]).skew(u), v)

    def from_params(self, p: State) -> Linear:
        return linear.diagonal(1.0)

    def units(self, x: Array) -> Array:
        """Give the standard errors of θ, as powers of two so that they add no rounding."""
        return np.ldexp(1.0, np.frexp(linear.length(self.jet(x).inverse))[1])

    def shortest_paths(
        self, origins: Array, chords: Array, tolerance: float, keep: bool = True
    ) -> tuple[Array, list[Group]]:
        return convex_paths.solve(self.jet, origins, chords, tolerance, keep)

    def connection(self, alpha: float) -> Connection:
        if alpha == 1 or (alpha == -1 and self.has_exact_eta):
            return super().connection(alpha)
        return (_InTheta if self.model.dim == 1 else Solved)(self, alpha)


class _InTheta(Line):
    @property
    def power(self) -> float:
        return 1 - self.alpha

    def _log_density(self, theta: Array) -> Array:
        return self.power * np.log(self.manifold.jet(theta[..., None]).root[..., 0, 0])

    def span(self, p: State, q: State) -> Array:
        return marching.integral(self._log_density, p[0][..., 0], q[0][..., 0])

    def advance(self, p: State, span: Array) -> State:
        theta, _ = marching.march(self._log_density, p[0][..., 0], np.copysign(np.inf, span), span)
        return self.model._state_of(theta[..., None])
