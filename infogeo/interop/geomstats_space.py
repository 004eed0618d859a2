"""The subclasses that geomstats sees. Only `to_geomstats` imports this file."""

from collections.abc import Callable
from typing import Any, NoReturn

import geomstats.backend as gs
import numpy as np
from geomstats.geometry.manifold import Manifold
from geomstats.geometry.riemannian_metric import RiemannianMetric
from numpy.typing import ArrayLike

from infogeo.core.domains import REAL
from infogeo.core.inputs import as_floats
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.core.tangent import Tangent
from infogeo.geometry.connections import exp_map, log_map, transport
from infogeo.geometry.geodesics import distance, geodesic
from infogeo.geometry.pairwise import pairwise
from infogeo.interop.domain_points import by_parameter, clipped, squeezed
from infogeo.numerics import Array


class ModelSpace(Manifold):
    """A model. Points are in its "params" chart, and tangent vectors in an orthonormal frame."""

    def __init__(self, model: Model, equip: bool = True) -> None:
        self.model = model
        super().__init__(dim=model.dim, shape=(model.dim,), equip=equip)

    def __repr__(self) -> str:
        return f"to_geomstats({self.model})"

    @staticmethod
    def default_metric() -> type["FisherMetric"]:
        return FisherMetric

    def belongs(self, point: ArrayLike, atol: float = gs.atol) -> Array:
        """Tell which points the model accepts. That test is exact, so `atol` plays no part."""
        coords = as_floats(point, "point")
        if coords.shape[-1:] != self.shape:
            return np.zeros(coords.shape[:-1], bool)[()]
        with np.errstate(all="ignore"):
            return self.model._is_valid(self.model._from_coords(coords, "params"))[()]

    def is_tangent(self, vector: ArrayLike, base_point: Any = None, atol: float = gs.atol) -> Array:
        components = as_floats(vector, "vector")
        holds = np.isfinite(components).all(axis=-1) & (components.shape[-1:] == self.shape)
        return _repeated(holds, 0, base_point)

    def to_tangent(self, vector: ArrayLike, base_point: Any = None) -> Array:
        return _repeated(as_floats(vector, "vector"), 1, base_point)

    def projection(self, point: ArrayLike) -> Array:
        """Keep the points that belong, and clip the others to just inside the model."""
        coords = REAL.checked(as_floats(point, "point"), "point")
        belongs = self.belongs(coords)
        if belongs.all():
            return coords.copy()
        inside = np.where(belongs[..., None], coords, by_parameter(self.model, clipped, coords))
        return self.model.from_coords(inside).coords()

    def random_point(self, n_samples: int = 1, bound: float = 1.0) -> Array:
        """Draw parameters within about a factor exp(bound) of a usual size."""
        shape = self.shape if n_samples == 1 else (n_samples, *self.shape)
        coords = by_parameter(self.model, squeezed, gs.random.uniform(-bound, bound, shape))
        return self.model.from_coords(coords).coords()


class FisherMetric(RiemannianMetric):
    """The Fisher metric, by the functions of this library."""

    def metric_matrix(self, base_point: Any = None) -> Array:
        return _repeated(np.eye(self._space.dim), 2, base_point)

    def inner_product(
        self, tangent_vec_a: Array, tangent_vec_b: Array, base_point: Any = None
    ) -> Array:
        return _repeated(np.vecdot(tangent_vec_a, tangent_vec_b), 0, base_point)

    def inner_product_derivative_matrix(self, base_point: Any = None) -> NoReturn:
        # Christoffel symbols and curvature are derived from this, and would all come out as zero.
        raise NotImplementedError(
            "tangent vectors here are in an orthonormal frame, which belongs to no chart; "
            "take Christoffel symbols and curvature from infogeo itself"
        )

    def log(self, point: ArrayLike, base_point: ArrayLike) -> Array:
        return log_map(self._point(base_point), self._point(point)).coords("orthonormal")

    def exp(self, tangent_vec: ArrayLike, base_point: ArrayLike) -> Array:
        """Follow a geodesic. If it leaves the model give NaN, so that a line search can go on."""
        v, model = self._tangent(tangent_vec, base_point), self._space.model
        with np.errstate(all="ignore"):
            end = model._manifold.connection(0).exp(v.point._state, v.coords("orthonormal"))
            end = Point(model, end, v.point.batch_shape)._state
            return np.where(model._is_valid(end)[..., None], model._coords(end, "params"), np.nan)

    def dist(self, point_a: ArrayLike, point_b: ArrayLike) -> Array:
        return distance(self._point(point_a), self._point(point_b))

    def squared_dist(self, point_a: ArrayLike, point_b: ArrayLike) -> Array:
        """Take a `point_a` of NaN, as `exp` may give, to be infinitely far."""
        has_left = np.asarray(np.isnan(as_floats(point_a, "point_a")).all(axis=-1))
        if not has_left.any():
            return self.dist(point_a, point_b) ** 2
        point_a = np.where(has_left[..., None], point_b, point_a)
        return np.where(has_left, np.inf, self.dist(point_a, point_b) ** 2)[()]

    def dist_pairwise(self, points: ArrayLike, n_jobs: int = 1, **joblib_kwargs: Any) -> Array:
        return pairwise(distance, self._point(points))

    def parallel_transport(
        self,
        tangent_vec: ArrayLike,
        base_point: ArrayLike,
        direction: Any = None,
        end_point: Any = None,
    ) -> Array:
        if (direction is None) == (end_point is None):
            raise ValueError("give either direction or end_point")
        end = (
            self._point(end_point)
            if direction is None
            else exp_map(self._tangent(direction, base_point))
        )
        return transport(self._tangent(tangent_vec, base_point), end).coords("orthonormal")

    def _geodesic_bvp(self, initial_point: Array, end_point: Array) -> Callable[[Array], Array]:
        # geomstats puts the times after the batch axes.
        curve = geodesic(self._point(initial_point)[..., None], self._point(end_point)[..., None])
        return lambda t: curve(np.ravel(t)).coords()

    def _point(self, coords: ArrayLike) -> Point:
        return self._space.model.from_coords(coords)

    def _tangent(self, components: ArrayLike, base_point: ArrayLike) -> Tangent:
        return Tangent(self._point(base_point), components, chart="orthonormal")


def _repeated(values: Array, ndim: int, base_point: Any) -> Array:
    """Give values, which have `ndim` axes of their own, once for each base point."""
    batch = np.shape(base_point)[:-1] + (1,) * ndim
    return np.array(np.broadcast_to(values, np.broadcast_shapes(values.shape, batch)))[()]
