"""Models that users' functions map into a larger one, whose metric they inherit: F = JᵀF J."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from infogeo.core.domains import UNIT, Domain, Interval, as_number
from infogeo.core.functions import Arrays, UserFunction, as_slopes, described, require_trust
from infogeo.core.information import Information
from infogeo.core.inputs import first_index
from infogeo.core.labels import AxisLabels
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.independent import Repeated
from infogeo.models.declared import DeclaredModel
from infogeo.models.inner import Inner
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import flat, joined, length, taken
from infogeo.numerics.jacobians import jacobian
from infogeo.numerics.ladders import EPSILON
from infogeo.numerics.progress import progress

_BLOCK_VALUES = 2**21


class Part(NamedTuple):
    """One of the functions that place a point, and its derivative if the user gave that."""

    function: UserFunction
    derivative: UserFunction | None


class Gauge(NamedTuple):
    """The larger model's metric at k points, on the coordinates that one part gives."""

    scales: Array  # the root of its diagonal, (k or 1, width)
    # Takes changes (n, width), and the point of each, to components in standard deviations.
    measure: Callable[[Array, Array], Array]


def _orthonormal(slopes: Array, errors: Array) -> Information:
    return Information.of_columns(slopes.mT, errors)


class Metric(NamedTuple):
    gauges: list[Gauge]
    # Gives the score at x in the measured components of all parts, for points of a batch shape.
    score: Callable[[Shape, Array], Array]
    # Gives T (k, n, n, n) on n measured velocities at each point, (k, n, m).
    skewness: Callable[[Array], Array]
    # Gives F from the measured slopes (k, dim, m) and their errors.
    pull_back: Callable[[Array, Array], Information] = _orthonormal


class Embedded(DeclaredModel, Inner):
    """Everything but the derivatives is done by the larger model."""

    _parts: tuple[Part, ...]
    # What the first call of the functions shows, such as the support, and the labels in it.
    _shown: dict[str, Any]
    _labels: AxisLabels
    _accuracy: float

    @abstractmethod
    def _image(self, rows: Array) -> tuple[Model, State]:
        """Call the functions at k points, check the results, and give the larger model's points."""

    @abstractmethod
    def _flat(self, results: Arrays) -> Array:
        """Give the coordinates (k, width) that a function's results stand for."""

    @abstractmethod
    def _metric(self, rows: Array) -> Metric: ...

    def _support_at(self, rows: Array) -> Domain:
        return self._image(rows)[0].support

    def _difference(self, end: Array, start: Array) -> Array:
        return end - start

    def _set_parts(self, labels: AxisLabels, accuracy: float, *parts: Part) -> None:
        accuracy = as_number(accuracy, "accuracy", UNIT)
        used = {name for part in parts for name in part.function.names}
        if unused := [name for name in self.parameters if name not in used]:
            functions = " or ".join(part.function.name for part in parts) or "any function"
            raise TypeError(f"params has {', '.join(unused)}, which is no argument of {functions}")
        vars(self).update(_parts=parts, _shown={}, _labels=labels, _accuracy=max(accuracy, EPSILON))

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
                self._shown.update(support=self._named(self._support_at(rows)))
        return {}

    def _named(self, support: Domain) -> Domain:
        """Let a vector keep the labels that the functions gave it."""
        if not (self._labels and isinstance(support, Interval) and len(support.shape) == 1):
            return support
        names = tuple(next(iter(self._labels.values())))
        return Repeated(replace(support, shape=()), support.shape, names)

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
        metric = self._metric(rows)
        slopes, score = self._slopes(rows, metric)[0], metric.score(shape, x)
        return np.matvec(slopes.reshape(shape + slopes.shape[1:]), score)

    def _information(self, state: State) -> Information:
        rows, shape = self._rows(state)
        root, floors = np.empty((*rows.shape, self.dim)), np.empty(rows.shape)
        scatter = np.empty(len(rows))
        for block, metric in self._blocks(rows, "Fisher matrices"):
            found = metric.pull_back(*self._slopes(rows[block], metric))
            root[block], floors[block], scatter[block] = found
        return Information(*(a.reshape(shape + a.shape[1:]) for a in (root, floors, scatter)))

    def _skewness(self, state: State, axes: Array) -> Array:
        rows, shape = self._rows(state)
        n = axes.shape[-2]
        axes = np.broadcast_to(axes, (*shape, n, self.dim)).reshape(len(rows), n, self.dim)
        tensor = np.empty((len(rows), n, n, n))
        for block, metric in self._blocks(rows, "skewness"):
            tensor[block] = metric.skewness(axes[block] @ self._slopes(rows[block], metric)[0])
        return tensor.reshape(*shape, n, n, n)

    def _blocks(self, rows: Array, label: str) -> Iterator[tuple[slice, Metric]]:
        """Give as many rows at a time as have slopes that fit in memory, with their metric."""
        count = 1 + _BLOCK_VALUES // (1 + self.dim * sum(f.size for f, _ in self._parts))
        for start in progress(range(0, len(rows), count), len(rows), label):
            block = slice(start, start + count)
            yield block, self._metric(rows[block])

    def _slopes(self, rows: Array, metric: Metric) -> tuple[Array, Array]:
        """Give the measured J (k, dim, m), and the length of its error for each parameter."""
        key, latest = (self._settings, rows.tobytes()), self._shown.get("slopes")
        if not (latest and latest[0] == key):  # a fit asks for F and for the score in turn
            latest = self._shown["slopes"] = key, self._new_slopes(rows, metric)
        return latest[1]

    def _new_slopes(self, rows: Array, metric: Metric) -> tuple[Array, Array]:
        pairs = list(zip(self._parts, metric.gauges, strict=True))
        if any(part.derivative for part in self._parts):
            found = [
                self._supplied(rows, *pair)
                if pair[0].derivative
                else self._differenced(rows, [pair])
                for pair in pairs
            ]
        else:
            found = [self._differenced(rows, pairs)]
        slopes, errors = zip(*found, strict=True)
        return np.concatenate(slopes, axis=-1), np.sum(errors, axis=0)

    def _supplied(self, rows: Array, part: Part, gauge: Gauge) -> tuple[Array, Array]:
        assert part.derivative
        values, precision = part.derivative(self._columns(rows))
        name, width = part.derivative.name, gauge.scales.shape[-1]
        if (size := math.prod(values.shape[2:])) not in (1, width):
            raise ValueError(f"{name} must give {width} values for each parameter, not {size}")
        if not np.isfinite(values).all():
            place = described(self.names, rows[first_index(~np.isfinite(values))[0]])
            raise ValueError(f"{name} is not finite at {place}")
        slopes = np.zeros((*rows.shape, width))
        for parameter, slope in zip(part.function.names, values.swapaxes(0, 1), strict=True):
            if parameter in self.parameters:
                slopes[:, self.names.index(parameter)] = flat(slope)
        measured = gauge.measure(slopes.reshape(-1, width), np.arange(len(rows)).repeat(self.dim))
        errors = 2 * precision[:, None] * length(slopes * gauge.scales[:, None])
        return measured.reshape(*rows.shape, -1), errors

    def _differenced(self, rows: Array, pairs: list[tuple[Part, Gauge]]) -> tuple[Array, Array]:
        """Differentiate parts as one vector, so that one which stays still costs no search."""
        functions, gauges = [part.function for part, _ in pairs], [gauge for _, gauge in pairs]
        here = [self._flat(f(self._columns(rows))) for f in functions]

        def change(near: Array, owners: Array) -> Array:
            pieces = []
            for f, gauge, start in zip(functions, gauges, here, strict=True):
                end = self._flat(f(self._columns(near), is_trial=True))
                pieces.append(gauge.measure(self._difference(end, taken(start, owners)), owners))
            return (joined(*pieces) if len(pieces) > 1 else pieces[0])[:, None]

        sizes = joined(*(a * gauge.scales for a, gauge in zip(here, gauges, strict=True)))
        found = jacobian(
            change, rows, self._ends, sizes[:, None], accuracy=self._accuracy, vetted=1
        )
        names = " and ".join(f.name for f in functions)
        require_trust(found.is_trusted[..., 0], names, self.names, rows)
        # The errors have a margin, for noise that few values show poorly. Many need less of it.
        share = 0.57 + 0.43 / math.sqrt(found.values.shape[-1])
        return found.values[:, :, 0], share * found.errors[..., 0]


def part_of(
    function: Callable[..., Any],
    derivative: Callable[..., Any] | None,
    labels: tuple[str, str],
    names: Sequence[str],
    read: Callable[[Any], Arrays],
    read_slope: Callable[[Any], Arrays],
    event_ndim: int = 0,
    **options: Any,
) -> Part:
    """Wrap a function and its derivative, which `labels` name."""
    wrapped = UserFunction(function, labels[0], names, read, event_ndim=event_ndim, **options)
    if derivative is None:
        return Part(wrapped, None)
    read = partial(as_slopes, labels[1], wrapped.names, names, read_slope)
    executor = options.get("executor")
    return Part(wrapped, UserFunction(derivative, labels[1], names, read, executor=executor))
