"""The geometry of a model, on arrays.

Tangent vectors are held as their components in an orthonormal frame, which varies smoothly over the
manifold. So an inner product is a dot product, however ill-conditioned the users' charts are.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from infogeo.core.connections import FLAT_IN, Connection, Flat, Solved
from infogeo.core.point import State
from infogeo.numerics import Array, linear, shortest_paths
from infogeo.numerics.linear import Linear
from infogeo.numerics.logs import log_ratio
from infogeo.numerics.paths import Group

if TYPE_CHECKING:
    from infogeo.core.model import Model

# Curvature that has no closed form takes dim³ numbers at each point.
MAX_CURVED_DIM = 300


class Manifold(ABC):
    """What the public functions need. The curvature, unless overridden, is a dually flat one."""

    # The sectional curvature, where it is the same everywhere.
    constant_curvature: float | None = None

    def __init__(self, model: Model) -> None:
        self.model: Any = model

    @abstractmethod
    def connection(self, alpha: float) -> Connection: ...

    @abstractmethod
    def frame_in(self, p: State, chart: str) -> Linear:
        """Give the map from a velocity in one of the model's charts to orthonormal components."""

    @abstractmethod
    def skew(self, p: State, u: Array, v: Array) -> Array:
        """Give T(u, v, ·), where T = E[score³] is the Amari–Chentsov tensor, in the frame."""

    @abstractmethod
    def symbols_in(self, p: State, u: Array, v: Array, alpha: float, chart: str) -> Array:
        """Give Γ(u, v), with everything in one of the model's charts."""

    def excuse(self, p: State, q: State, alpha: float) -> str:
        """Give words on why no geodesic was found between two points, or raise a better error."""
        return ""

    def curvature(self, p: State, u: Array, v: Array, w: Array, alpha: float) -> Array:
        """Give R(u, v)w, which is (1 − α²)/4 times a commutator of T."""
        d = self.model.dim
        if d > 2 and self.constant_curvature is None:
            turned = self.skew(p, v, self.skew(p, u, w)) - self.skew(p, u, self.skew(p, v, w))
            return (1 - alpha**2) / 4 * turned
        sectional = self.scalar_curvature(p, alpha)[..., None] / max(1, d * (d - 1))
        return sectional * (np.vecdot(v, w)[..., None] * u - np.vecdot(u, w)[..., None] * v)

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        """Sum the sectional curvatures between the axes. An axis with itself would only cancel."""
        d, shape = self.model.dim, self.model._batch_shape(p)
        if d == 1 or self.constant_curvature is not None:
            return np.full(shape, (1 - alpha**2) * d * (d - 1) * (self.constant_curvature or 0.0))
        if d > MAX_CURVED_DIM:
            raise ValueError(
                f"the scalar curvature of {self.model} is given in up to {MAX_CURVED_DIM} "
                f"dimensions, not {d}"
            )
        axes = linear.basis_vectors(d, len(shape))
        own = self.skew(p, axes, axes)
        before, total = np.cumsum(own, axis=0), np.zeros(shape)
        for i in range(1, d):
            mixed = self.skew(p, axes[i], axes[:i])
            total += np.vecdot(mixed, mixed).sum(axis=0) - np.vecdot(own[i], before[i - 1])
        return (1 - alpha**2) / 2 * total


class Charted(Manifold):
    """A manifold with a working chart, in which the general solvers find every kind of geodesic.

    The chart should have no boundary and no units. It may be placed to suit a point p, such as by
    scaling, as long as a point's frame is the same from wherever it is reached.
    """

    # A subclass of `Explicit`, where the Fisher connection has closed forms.
    levi_civita: ClassVar[type[Connection]] = Solved
    # The e- and m-connections, where they have closed forms beyond arithmetic in θ and η.
    exponential: ClassVar[type[Flat]] = Flat
    mixture: ClassVar[type[Flat]] = Flat
    # False where the size of a move in the working chart means nothing, and only the metric's does.
    is_unitless: ClassVar[bool] = True

    @abstractmethod
    def origin(self, p: State) -> Array:
        """Give the position x of p in its working chart, with the batch axes of p."""

    @abstractmethod
    def chord(self, p: State, q: State) -> Array:
        """Give the offset of q from there, without cancellation."""

    @abstractmethod
    def displace(self, p: State, offset: Array) -> State: ...

    @abstractmethod
    def frame(self, x: Array) -> Linear:
        """Give the map from a velocity at x to orthonormal components."""

    @abstractmethod
    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        """Give Γ(u, v) of the e-connection, and the vector F⁻¹T(u, v, ·). All of them broadcast."""

    def from_params(self, p: State) -> Linear:
        """Give, for `frame_in`, the map from a velocity in "params" to one in the working chart."""
        return linear.diagonal(1.0)

    def from_plain(self, p: State) -> Linear:
        """Give that map from the model's plain chart."""
        jacobians = self.model._jacobians(p)
        from_params = self.from_params(p)
        return from_params if jacobians is None else from_params @ linear.dense(*jacobians).inverse

    def params_bend(self, p: State, u: Array, v: Array) -> Array | float:
        """Give Γ(u, v) in the "params" chart, of the connection that is flat in the plain chart."""
        return 0.0

    def kinetic(self, x: Array, v: Array) -> tuple[Array, Array, Array]:
        """Give T = vᵀF(x)v/2, with ∂T/∂x and ∂T/∂v. A compiled one makes the solver far faster."""
        frame = self.frame(x)
        white = frame(v)
        momentum = frame.T(white)
        turns = self.symbols(x, linear.basis_vectors(x.shape[-1], x.ndim - 1), v, 0.0)
        return np.vecdot(white, white) / 2, np.moveaxis(np.vecdot(turns, momentum), 0, -1), momentum

    def shortest_paths(
        self, origins: Array, chords: Array, tolerance: float, keep: bool = True
    ) -> tuple[Array, list[Group]]:
        return shortest_paths.solve(self.kinetic, origins, chords, tolerance, keep)

    def units(self, x: Array) -> Array | None:
        """Give a move along each axis such that all are of a like size, unless 1 will do."""
        return None

    def blur(self, x: Array, v: Array) -> Array:
        """Give the relative error of a geodesic with this velocity, if the symbols are measured."""
        return np.zeros(x.shape[:-1])

    def symbols(self, x: Array, u: Array, v: Array, alpha: float) -> Array:
        exponential, skew = self.bends(x, u, v)
        return exponential + (1 - alpha) / 2 * skew

    def connection(self, alpha: float) -> Connection:
        connection = (Solved if alpha else self.levi_civita)(self, alpha)
        flat = self.exponential if alpha > 0 else self.mixture
        return flat(self, alpha) if connection.chart else connection

    def frame_in(self, p: State, chart: str) -> Linear:
        frame = self.frame(self.origin(p))
        if chart == "params":
            return frame @ self.from_params(p)
        plain = frame @ self.from_plain(p)
        return plain if chart == self.model._plain_chart else plain.inverse.T

    def skew(self, p: State, u: Array, v: Array) -> Array:
        x = self.origin(p)
        frame = self.frame(x)
        return frame(self.bends(x, frame.inverse(u), frame.inverse(v))[1])

    def symbols_in(self, p: State, u: Array, v: Array, alpha: float, chart: str) -> Array:
        frame = self.frame_in(p, chart)
        flat = FLAT_IN[self.model._plain_chart if chart == "params" else chart]
        turn = (flat - alpha) / 2 * frame.inverse(self.skew(p, frame(u), frame(v)))
        return turn + (self.params_bend(p, u, v) if chart == "params" else 0.0)


class Logarithmic(Charted):
    """A manifold whose working chart is the logarithms of its parameters."""

    def origin(self, p: State) -> Array:
        return np.log(self.model._coords(p, "params"))

    def chord(self, p: State, q: State) -> Array:
        start, end = self.model._coords(p, "params"), self.model._coords(q, "params")
        return log_ratio(end, start, end - start)

    def displace(self, p: State, offset: Array) -> State:
        return self.model._from_coords(self.model._coords(p, "params") * np.exp(offset), "params")

    def from_params(self, p: State) -> Linear:
        return linear.diagonal(self.model._coords(p, "params")).inverse
