"""Tangent vectors."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.components import as_components
from infogeo.core.domains import REAL
from infogeo.core.labels import EVENT, AxisLabels
from infogeo.core.point import Point, defined
from infogeo.numerics import Array, Shape, linear

# Two base points count as one if their KL is under this: they are a billionth of an sd apart.
_SAME_POINT = 1e-18


class Tangent:
    """A velocity through a point of a model, or an array of them.

    Tangents are immutable, and index like points. Those at one point add and subtract, and all
    can be scaled by numbers, which broadcast against the batch.

    Parameters
    ----------
    point : Point
    components : array_like, shape (..., dim), or dict
        The rates of change of the coordinates. Labelled values are matched to ``model.names``.
        A dict may instead give the rate of change of each parameter, in that parameter's shape.
    chart : {"params", "theta", "eta", "orthonormal"}
        The last is a frame in which the Fisher metric is the identity. It varies smoothly with
        the point.

    Attributes
    ----------
    point : Point
        The base point, with the batch shape of the tangent.

    Examples
    --------
    >>> v = ig.Tangent(ig.Normal()(mean=3, sd=2), [1, 0])
    >>> (2 * v).coords("eta")
    array([ 2., 12.])
    >>> print(ig.norm(v))
    0.5
    """

    # The orthonormal components, and as a point does, the digits of any chart that it came in.
    __slots__ = ("_given", "_vector", "point")
    __array_ufunc__ = None  # so that an array times a tangent comes here
    point: Point
    _vector: Array
    _given: dict[str, Array]

    def __new__(cls, point: Point, components: Any, chart: str = "params") -> Tangent:
        """Convert to the orthonormal components that a tangent stores."""
        values, labels = as_components(point, components, "components", chart)
        with np.errstate(all="ignore"):
            vector = finite(frame_of(point, chart)(values), "the tangent")
        return tangent_at(point, vector, labels, {chart: values})

    @property
    def batch_shape(self) -> Shape:
        """Empty for a single vector."""
        return self.point.batch_shape

    def coords(self, chart: str = "params") -> Array:
        """Give the components in a chart, shape (*batch, dim).

        Examples
        --------
        >>> ig.Tangent(ig.Poisson()(rate=4), [2]).coords("theta")
        array([0.5])
        """
        values = self._coords(chart)
        # A vector that a solver gave up on stays NaN.
        is_known = np.isfinite(values).all(axis=-1) | np.isnan(self._vector).any(axis=-1)
        rule = 'finite; this chart is singular there, but "orthonormal" never is'
        inputs.require(np.asarray(is_known), values, f"the tangent in {chart!r}", rule)
        return values

    def _coords(self, chart: str) -> Array:
        with np.errstate(all="ignore"):
            values = frame_of(self.point, chart).inverse(self._vector)
        given = self._given.get(chart, values)
        return np.where(np.isnan(given), values, given) + 0.0

    def _mapped(
        self, change: Callable[[Array], Array], point: Point, labels: AxisLabels | None = None
    ) -> Tangent:
        given = {chart: change(values) for chart, values in self._given.items()}
        return tangent_at(point, change(self._vector), labels, given)

    def __add__(self, other: Tangent) -> Tangent:
        if not isinstance(other, Tangent):
            return NotImplemented
        vector, charts = self._vector + beside(self, other), self._given.keys() & other._given
        given = {chart: self._given[chart] + other._given[chart] for chart in charts}
        return tangent_at(self.point, vector, None, given)

    def __radd__(self, zero: int) -> Tangent:
        return self if isinstance(zero, int) and zero == 0 else NotImplemented  # for `sum`

    def __sub__(self, other: Tangent) -> Tangent:
        return self + -other if isinstance(other, Tangent) else NotImplemented

    def __neg__(self) -> Tangent:
        return self._mapped(np.negative, self.point)

    def __mul__(self, factor: ArrayLike) -> Tangent:
        values, labels = self._numbers(factor, "the factor")
        return self._mapped(lambda v: v * values[..., None], self.point, labels)

    __rmul__ = __mul__

    def __truediv__(self, divisor: ArrayLike) -> Tangent:
        values, labels = self._numbers(divisor, "the divisor")
        inputs.require(values != 0, values, "the divisor", "other than 0")
        return self._mapped(lambda v: v / values[..., None], self.point, labels)

    def _numbers(self, value: ArrayLike, name: str) -> tuple[Array, AxisLabels]:
        labels = dict(self.point._labels)
        values = REAL.checked(REAL.convert(value, name, labels), name)
        inputs.common_shape({name: values.shape, "the tangent": self.batch_shape})
        return values, labels

    def __getitem__(self, index: Any) -> Tangent:
        index = index if isinstance(index, tuple) else (index,)
        return self._mapped(lambda v: v[(*index, slice(None))], self.point[index])

    def __len__(self) -> int:
        return len(self.point)

    def __iter__(self) -> Iterator[Tangent]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tangent):
            return NotImplemented
        return self.point == other.point and np.array_equal(self._vector, other._vector)

    def __hash__(self) -> int:
        return hash(self.point)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("tangents are immutable")

    def __reduce__(self) -> tuple[Any, ...]:
        return tangent_at, (self.point, self._vector, None, self._given)

    def __repr__(self) -> str:
        values = self._coords("params")
        text = np.array2string(
            values, separator=", ", threshold=36, prefix=" " * 8, formatter={"all": "{:.9g}".format}
        )
        line = f"Tangent({self.point}, {text})"
        return (
            line
            if len(line) <= 100 and "\n" not in line
            else f"Tangent({self.point},\n{'':8}{text})"
        )


def tangent_at(
    point: Point,
    vector: Array,
    labels: AxisLabels | None = None,
    given: dict[str, Array] | None = None,
) -> Tangent:
    """Wrap orthonormal components, and any in charts. The arrays must be nobody else's."""
    shape = np.broadcast_shapes(point.batch_shape, vector.shape[:-1])
    if shape != point.batch_shape or labels:
        point = Point(point.model, point._state, shape, labels or point._labels)
    vector = np.broadcast_to(vector, shape + vector.shape[-1:])
    given = {chart: np.broadcast_to(v, vector.shape) for chart, v in (given or {}).items()}
    tangent = object.__new__(Tangent)
    for name, value in zip(Tangent.__slots__, (given, vector, point), strict=True):
        object.__setattr__(tangent, name, value)
    return tangent


def frame_of(point: Point, chart: str) -> linear.Linear:
    inputs.check_choice(chart, "chart", (*point.model.charts, "orthonormal"))
    if chart == "orthonormal":
        return linear.diagonal(1.0)
    return point.model._manifold.frame_in(point._state, chart)


def finite(vector: Array, name: str) -> Array:
    """Pass on vectors unless one has no finite length."""
    defined(np.where(np.isfinite(vector).all(axis=-1), 0, np.nan), name)
    return vector


def check_tangent(value: Any, name: str) -> None:
    if not isinstance(value, Tangent):
        raise TypeError(
            f"{name} must be a tangent, such as ig.Tangent(p, [1, 0]) or ig.log_map(p, q), "
            f"not {type(value).__name__}"
        )


def beside(u: Tangent, v: Tangent) -> Array:
    """Check that two tangents are at the same points, and give the components of the second."""
    check_tangent(u, "u")
    check_tangent(v, "v")
    p, q, model = u.point, v.point, u.point.model
    if p is q:
        return v._vector
    model._check_member(q, "the second tangent's point")
    shape = inputs.common_shape({"one tangent": p.batch_shape, "the other": q.batch_shape})
    if q._ordered_by(dict(p._labels), "the second tangent") is not q:
        axis = "entries" if EVENT in q._labels else "points"
        raise ValueError(f"the two tangents have their {axis} labelled in different orders")
    with np.errstate(all="ignore"):
        apart = np.broadcast_to(model._kl(p._state, q._state) > _SAME_POINT, shape)
    if apart.any():
        where = inputs.first_index(apart)
        first, second = (Point(model, end._state, shape)[where] for end in (p, q))
        raise ValueError(
            f"the tangents are at different points, {first} and {second}"
            f"{f' (entry {where})' if where else ''}; ig.transport moves one to the other's"
        )
    return v._vector
