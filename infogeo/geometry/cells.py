"""Resolution cells: the ellipsoids of bounds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import REAL, Interval, as_number
from infogeo.core.labels import AxisLabels
from infogeo.core.point import Point
from infogeo.errors import ConvergenceError
from infogeo.geometry.bound_input import by_name, positions
from infogeo.geometry.coordinates import Coordinate, centre_of, labels_in, names_in
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import length, vector
from infogeo.numerics.elimination import System, echelon


@dataclass(frozen=True, eq=False, repr=False)
class Cell:
    """The ellipsoid {δ : δᵀFδ ≤ radius²} about a centre, from `resolution_cell` or `Bound.cell`.

    It is endless along a flat direction, and has no width across an exact tie.

    Examples
    --------
    >>> ig.Bound(cov=[[4, -1.2], [-1.2, 1]], names=["x", "y"]).cell(level=0.95)
    Cell(x, y; semi_axes=[5.14664, 1.86264], angle=-19.3299)
    """

    _coordinates: dict[str, Coordinate]
    _system: System
    radius: float

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coordinates."""
        return tuple(self._coordinates)

    @property
    def centre(self) -> Array:
        """The centre, shape (*batch, dim). It is 0 where the bound has none."""
        return np.nan_to_num(centre_of(self._coordinates, self._system.scatter.shape))

    @property
    def semi_axes(self) -> Array:
        """The half-lengths of the principal axes, longest first, shape (*batch, dim)."""
        return self.radius * self._principal[0]

    @property
    def axes(self) -> Array:
        """The unit vectors along the principal axes, as columns, shape (*batch, dim, dim)."""
        return self._principal[1].copy()

    @property
    def angle(self) -> Array:
        """In two dimensions, the degrees from the first coordinate to the long axis: (−90, 90]."""
        if len(self.names) != 2:
            raise ValueError("only a cell in two dimensions has an angle; see axes")
        return np.degrees(np.arctan2(self.axes[..., 1, 0], self.axes[..., 0, 0]))

    @property
    def volume(self) -> Array:
        """The volume in coordinates: that of the unit ball, times the semi-axes."""
        half, sizes = len(self.names) / 2, self.semi_axes
        with np.errstate(all="ignore"):
            logs = np.log(sizes).sum(axis=-1) + half * math.log(math.pi) - math.lgamma(half + 1)
            return np.where(sizes[..., -1] == 0, 0.0, np.exp(logs))[()]

    def contains(self, q: Any) -> Array:
        """Tell which points, or coordinates of shape (..., dim), are inside. Batches broadcast."""
        labels = labels_in(self._coordinates)
        if isinstance(q, Point):
            q = self._coords(q._ordered_by(labels, "q"))
        values = as_coords(q, self.names, labels, {"the cell": self.centre.shape[:-1]})
        pairs = zip(self._coordinates.values(), values.T, strict=True)
        offset = vector(*(coordinate.offset(column.T) for coordinate, column in pairs))
        root, ties = self._information
        rounding = np.matvec(abs(ties), 1e-9 * abs(offset) + 1e-15 * abs(values))
        keeps_ties = (abs(offset - np.matvec(ties, offset)) <= rounding).all(axis=-1)
        return keeps_ties & (length(np.matvec(root, offset)) <= self.radius)

    def boundary(self, count: int = 201) -> Array:
        """Give coordinates on the surface, shape (rows, *batch, dim).

        In one dimension they are the two ends. In two they are a closed curve of `count` rows.
        Beyond, such curves follow each other: one in the plane of each axis and the next.
        """
        sizes = self.semi_axes
        if np.isinf(sizes).any():
            raise ValueError(
                "the cell is endless along a flat direction; add a prior or fix a name"
            )
        sphere = unit_sphere(len(self.names), count, sizes.ndim - 1)
        return self.centre + np.matvec(self.axes, sizes * sphere)

    def __repr__(self) -> str:
        style = {"float_kind": "{:.6g}".format}
        sizes = np.array2string(self.semi_axes, separator=", ", threshold=12, formatter=style)  # type: ignore[arg-type]
        angle = f", angle={self.angle:.6g}" if self.semi_axes.shape == (2,) else ""
        names = ", ".join(self.names[:12]) + ", ..." * (len(self.names) > 12)
        return f"Cell({names}; semi_axes={sizes}{angle})"

    def _coords(self, q: Point) -> Array:
        charts = dict(each.home for each in self._coordinates.values() if each.home)
        if charts and repr(q.model) not in charts:
            raise ValueError(f"q must belong to {' or '.join(charts)}, but it is in {q.model}")
        chart = charts.get(repr(q.model), "params")
        return q.coords(chart)[..., positions(self.names, names_in(q.model, chart), "the cell")]

    @cached_property
    def _information(self) -> tuple[Array, Array]:
        return self._system.information()

    @cached_property
    def _principal(self) -> tuple[Array, Array]:
        spread, ties = self._system.spread(), self._information[1]
        sizes, axes = np.empty(ties.shape[:-1]), np.empty(ties.shape)
        for i in np.ndindex(ties.shape[:-2]):
            flat = echelon(spread.flat[i], spread.flat_slack[i])
            sizes[i], axes[i] = _principal_axes(spread.root[i], flat)
        # Rounding would leave some width across each tie.
        sizes[np.sort(ties.diagonal(0, -2, -1))[..., ::-1] == 0] = 0
        first = np.take_along_axis(axes, (axes != 0).argmax(axis=-2, keepdims=True), -2)
        return sizes, axes * np.sign(first) + 0.0


def as_level(level: float) -> float:
    return as_number(level, "level", Interval(0, 1))


def radius_at(level: float | None, dim: int) -> float:
    """Give the root of the χ²(dim) quantile at a level, or 1 without one."""
    from scipy.special import gammaincinv

    if level is None:
        return 1.0
    return math.sqrt(2 * gammaincinv(dim / 2, as_level(level)))


def unit_sphere(dim: int, count: int, ndim: int) -> Array:
    """Give the rows of a boundary as unit vectors, with `ndim` axes for a batch."""
    turns = np.linspace(0, 2 * np.pi, inputs.as_count(count, "count", 4) - 1, endpoint=False)
    circle = vector(np.cos(turns), np.sin(turns))[[*range(len(turns)), 0]]
    planes = [circle @ np.eye(2, dim, i) for i in range(dim - 1)] or [np.c_[[-1.0, 1.0]]]
    return np.concatenate(planes).reshape(-1, *[1] * ndim, dim)


def as_coords(q: Any, names: tuple[str, ...], labels: AxisLabels, batch: dict[str, Shape]) -> Array:
    """Read the coordinates that `contains` is given, which must broadcast against a named batch."""
    values = by_name(q, "q", names, np.nan, labels)
    inputs.common_shape({"q": values.shape[:-1], **batch})
    return REAL.checked(values, "q")


def _principal_axes(root: Array, flat: Array) -> tuple[Array, Array]:
    """Take the singular values across the flat directions, by Jacobi: it keeps the small ones."""
    from scipy.linalg import lapack

    dim, count = flat.shape
    frame = np.eye(dim)
    if count:
        # With the leading rows first, the reflections leave alone the rows that are not flat.
        order = list(dict.fromkeys([*(flat != 0).argmax(axis=0), *range(dim)]))
        frame[order] = np.linalg.qr(flat[order], mode="complete").Q
    if count == dim:
        return np.full(dim, np.inf), frame
    tall = np.concatenate([root.T @ frame[:, count:], np.zeros((dim, dim - count))])
    sizes, _, axes, work, _, failed = lapack.dgejsv(tall, joba=2, jobu=0, jobv=0, jobr=0, jobp=0)
    if failed:
        raise ConvergenceError("the principal axes of the cell were not found")
    sizes = np.r_[np.full(count, np.inf), sizes * (work[0] / work[1])]
    return sizes, np.c_[frame[:, :count], frame[:, count:] @ axes]
