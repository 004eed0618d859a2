"""Models that users' functions map into a larger one, whose metric they inherit: F = JᵀF J."""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from infogeo.core.domains import Domain
from infogeo.core.functions import Arrays, UserFunction, require_trust
from infogeo.core.information import Information
from infogeo.core.inputs import as_floats
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.models.declared import DeclaredModel
from infogeo.models.inner import Inner
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import joined
from infogeo.numerics.jacobians import jacobian, length
from infogeo.numerics.progress import progress

_BLOCK_VALUES = 2**21


class Part(NamedTuple):
    """One of the functions that place a point, and its derivative if the user gave that."""

    function: UserFunction
    derivative: UserFunction | None


class Metric(NamedTuple):
    """The larger model's metric at k points, on the coordinates that the parts give."""

    scales: list[Array]  # the root of its diagonal for each part, (k or 1, width)
    # Takes each part's velocities (k, dim, width) to orthonormal components (k, dim, m).
    whiten: Callable[[list[Array]], Array]
    # The errors that the larger model brings, given the velocities: as in `Information`.
    errors: Callable[[list[Array]], tuple[Array | float, Array | float]] = lambda _: (0.0, 0.0)


class Embedded(DeclaredModel, Inner):
    """Everything but the derivatives is done by the larger model."""

    _parts: tuple[Part, ...]
    # What the first call of the functions shows: the larger model, and the support.
    _shown: dict[str, Any]

    @abstractmethod
    def _image(self, rows: Array) -> tuple[Model, State]:
        """Call the functions at k points, check the results, and give the larger model's points."""

    @abstractmethod
    def _flat(self, results: Arrays) -> Array:
        """Give the coordinates (k, width) that a function's results stand for."""

    @abstractmethod
    def _metric(self, rows: Array) -> Metric: ...

    @abstractmethod
    def _larger_scores(self, state: State, x: Array) -> list[Array]:
        """Give the score in the coordinates of each part."""

    def _difference(self, end: Array, start: Array) -> Array:
        return end - start

    def _set_parts(self, *parts: Part) -> None:
        used = {name for part in parts for name in part.function.names}
        if unused := [name for name in self.parameters if name not in used]:
            functions = " or ".join(part.function.name for part in parts) or "any function"
            raise TypeError(f"params has {', '.join(unused)}, which is no argument of {functions}")
        vars(self).update(_parts=parts, _shown={})

    def _without(self, held: Mapping[str, float]) -> Self:
        other = super()._without(held)
        parts = tuple(Part(f.holding(held), g and g.holding(held)) for f, g in self._parts)
        vars(other).update(_parts=parts)
        return other

    @property
    def support(self) -> Domain:
        """The set of possible observations. It is known once a point has been made."""
        if "support" not in self._shown:
            raise ValueError(f"the shape of an observation of {self} shows only at a point of it")
        return self._shown["support"]

    def _further_checks(self, state: State) -> dict[str, Array]:
        """Call the functions at the very first point, to learn the support and fail early."""
        if "support" not in self._shown:
            rows = self._coords(state, "params").reshape(-1, self.dim)
            rows = rows[((self._ends[0] <= rows) & (rows <= self._ends[1])).all(axis=-1)][:1]
            if len(rows):
                self._shown.update(support=self._named(self._image(rows)[0].support))
        return {}

    def _named(self, support: Domain) -> Domain:
        return support

    def _columns(self, rows: Array) -> dict[str, Array]:
        return dict(zip(self.parameters, rows.T, strict=True))

    def _rows(self, state: State) -> tuple[Array, Shape]:
        coords = self._coords(state, "params")
        return coords.reshape(-1, self.dim), coords.shape[:-1]

    def _placed(self, state: State) -> tuple[Model, State]:
        rows, shape = self._rows(state)
        larger, image = self._image(rows)
        # What all the points share stays single, so that the larger model works on it once.
        shapes = (shape if len(array) == len(rows) else () for array in image)
        return larger, tuple(a.reshape(s + a.shape[1:]) for a, s in zip(image, shapes, strict=True))

    def _score(self, state: State, x: Array) -> Array:
        rows, shape = self._rows(state)
        slopes = self._slopes(rows, self._metric(rows))[0]
        pairs = zip(slopes, self._larger_scores(state, x), strict=True)
        return np.sum([np.matvec(j.reshape(shape + j.shape[1:]), score) for j, score in pairs], 0)

    def _information(self, state: State) -> Information:
        rows, shape = self._rows(state)
        root, floors = np.empty((len(rows), self.dim, self.dim)), np.empty(rows.shape)
        scatter = np.empty(len(rows))
        width = sum(part.function.size for part in self._parts)
        count = 1 + _BLOCK_VALUES // (self.dim * width + 1)
        for start in progress(range(0, len(rows), count), len(rows), "Fisher matrices"):
            block = slice(start, start + count)
            metric = self._metric(rows[block])
            slopes, errors = self._slopes(rows[block], metric)
            inherited, scatter[block] = metric.errors(slopes)
            columns = metric.whiten(slopes).mT
            root[block], floors[block], _ = Information.of_columns(columns, errors + inherited)
        root, floors = root.reshape(*shape, self.dim, self.dim), floors.reshape(*shape, self.dim)
        return Information(root, floors, scatter.reshape(shape))

    def _slopes(self, rows: Array, metric: Metric) -> tuple[list[Array], Array]:
        """Give each part's J (k, dim, width), and the length of its error for each parameter."""
        pairs = list(zip(self._parts, metric.scales, strict=True))
        unknown = [(part.function, scale) for part, scale in pairs if not part.derivative]
        found, errors = self._differenced(rows, unknown)
        pieces = []
        for (function, derivative), scale in pairs:
            if derivative is None:
                pieces.append(found.pop(0))
                continue
            values, precision = derivative(self._columns(rows))
            piece = np.zeros((*rows.shape, scale.shape[-1]))
            for name, slope in zip(function.names, values.swapaxes(0, 1), strict=True):
                if name in self.parameters:
                    piece[:, self.names.index(name)] = self._read_slope(derivative, slope, scale)
            errors = errors + 2 * precision[:, None] * length(piece * scale[:, None])
            pieces.append(piece)
        return pieces, errors

    def _read_slope(self, derivative: UserFunction, slope: Array, scale: Array) -> Array:
        if (size := math.prod(slope.shape[1:])) not in (1, scale.shape[-1]):
            raise ValueError(
                f"{derivative.name} must give {scale.shape[-1]} values for each parameter, "
                f"not {size}"
            )
        if not np.isfinite(slope).all():
            raise ValueError(f"{derivative.name} is not finite at a point of {self}")
        return slope.reshape(len(slope), size)

    def _differenced(
        self, rows: Array, unknown: list[tuple[UserFunction, Array]]
    ) -> tuple[list[Array], Array]:
        """Differentiate some parts as one vector, in which a unit is one standard deviation."""
        if not unknown:
            return [], np.zeros(rows.shape)

        def at(points: Array, is_trial: bool = False) -> Array:
            results = [self._flat(f(self._columns(points), is_trial)) for f, _ in unknown]
            return np.concatenate(results, axis=-1) if len(results) > 1 else results[0]

        def change(near: Array, owners: Array) -> Array:
            own = owners if len(rows) > 1 else slice(None)
            return (self._difference(at(near, True), here[own]) * scales[own])[:, None]

        here = at(rows)
        scales = np.broadcast_to(joined(*(scale for _, scale in unknown)), here.shape)
        found = jacobian(change, rows, self._ends, (here * scales)[:, None])
        names = " and ".join(function.name for function, _ in unknown)
        require_trust(found.is_trusted[..., 0], names, self.names, rows)
        ends = np.cumsum([scale.shape[-1] for _, scale in unknown])
        slopes = found.values[:, :, 0] / scales[:, None]
        return np.split(slopes, ends[:-1], axis=-1), found.errors[..., 0]


def part_of(
    function: Callable[..., Any],
    derivative: Callable[..., Any] | None,
    labels: tuple[str, str],
    names: Sequence[str],
    read: Callable[[Any], Arrays],
    event_ndim: int = 0,
    **options: Any,
) -> Part:
    """Wrap a function and its derivative, which `labels` name."""
    wrapped = UserFunction(function, labels[0], names, read, event_ndim=event_ndim, **options)
    if derivative is None:
        return Part(wrapped, None)
    is_ordered = wrapped.names == [name for name in names if name in wrapped.names]
    read = partial(_as_slopes, labels[1], wrapped.names, is_ordered)
    executor = options.get("executor")
    return Part(wrapped, UserFunction(derivative, labels[1], names, read, executor=executor))


def _as_slopes(label: str, names: list[str], is_ordered: bool, value: Any) -> Arrays:
    """Give derivatives along the first axis, and the precision that they came in."""
    if hasattr(value, "columns") and set(value.columns) == set(names):
        value = dict(value.items())
    if isinstance(value, Mapping):
        if missing := [name for name in names if name not in value]:
            raise ValueError(f"{label} gives no derivative in {', '.join(missing)}")
        value = [value[name] for name in names]
    elif not is_ordered:
        raise ValueError(f"{label} must give a dict, since params and the function differ in order")
    elif not isinstance(value, list | tuple):
        is_stacked = np.shape(value)[-1:] == (len(names),) or len(names) > 1
        value = list(np.moveaxis(np.atleast_1d(value), -1, 0)) if is_stacked else [value]
    if len(value) != len(names):
        raise ValueError(
            f"{label} must give derivatives in {', '.join(names)}: a dict, a tuple, or an array "
            f"with those along its last axis; but it gives {len(value)}"
        )
    is_single = any(np.asarray(slope).dtype == np.float32 for slope in value)
    slopes = np.broadcast_arrays(*(as_floats(slope, f"the result of {label}") for slope in value))
    return np.array(slopes), np.array(np.finfo(np.float32 if is_single else float).eps, float)
