"""The geometry of an exponential family that is known through the derivatives of ψ in θ."""

from collections.abc import Callable
from threading import get_ident

import numpy as np

from infogeo.core.connections import Connection
from infogeo.core.manifold import Charted
from infogeo.core.natural import NaturalModel
from infogeo.core.point import State
from infogeo.families.natural_connections import Curved, Exponential, InTheta, Mixture
from infogeo.numerics import Array, convex_paths
from infogeo.numerics.jets import Jet, Jets
from infogeo.numerics.linear import Linear
from infogeo.numerics.paths import Group


class NaturalManifold(Charted):
    """The working chart is θ itself. Outside the domain, everything is NaN."""

    is_unitless = False
    exponential, mixture = Exponential, Mixture

    def __init__(
        self, model: NaturalModel, make_jets: Callable[[], Jets], has_exact_eta: bool = True
    ) -> None:
        super().__init__(model)
        self.has_exact_eta, self._make_jets = has_exact_eta, make_jets
        # For each thread, the function for rows of θ, and its last question and answer.
        self._jets: dict[int, Jets] = {}
        self._latest: dict[int, tuple[Array, Jet]] = {}

    def jet(self, x: Array) -> Jet:
        """Remember the last one, since the solvers ask several things at the same points."""
        thread = get_ident()
        if thread not in self._jets:
            self._jets[thread] = self._make_jets()
        if thread not in self._latest or not np.array_equal(self._latest[thread][0], x):
            rows = x.reshape(-1, x.shape[-1])
            is_finite = np.asarray(np.isfinite(rows).all(axis=-1))
            jet = self._jets[thread](rows[is_finite]).spread(is_finite, x.shape[:-1])
            self._latest[thread] = x.copy(), jet
        return self._latest[thread][1]

    def origin(self, p: State) -> Array:
        return p[0]

    def chord(self, p: State, q: State) -> Array:
        return q[0] - p[0]

    def displace(self, p: State, offset: Array) -> State:
        return self.model._state_of(p[0] + offset)

    def frame(self, x: Array) -> Linear:
        return self.jet(x).frame

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        skew = self.jet(x).bend(u, v)
        return np.zeros(skew.shape), skew

    def skew(self, p: State, u: Array, v: Array) -> Array:
        return np.matvec(self.jet(p[0]).skew(u), v)

    def units(self, x: Array) -> Array:
        return self.jet(x).units

    def shortest_paths(
        self, origins: Array, chords: Array, tolerance: float, keep: bool = True
    ) -> tuple[Array, list[Group]]:
        return convex_paths.solve(self.jet, origins, chords, tolerance, keep)

    def connection(self, alpha: float) -> Connection:
        if alpha == 1 or (alpha == -1 and self.has_exact_eta):
            return super().connection(alpha)
        return (InTheta if self.model.dim == 1 else Curved)(self, alpha)
