"""Read the table and margins of `rake`, matching pandas objects by label."""

import importlib
import operator
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.inputs import as_floats, require
from infogeo.core.labels import AxisLabels, Labels, labels_of, order_of
from infogeo.numerics import Array, Shape


class Grid:
    """An array, or a pandas object with one axis for each level of its index and columns."""

    def __init__(self, value: Any, name: str) -> None:
        self.value = value
        self.array = given = as_floats(value, name)
        least = given.min(initial=np.inf)
        if not (least >= 0 and given.max(initial=0) < np.inf):
            require((given >= 0) & (given < np.inf), given, name, "finite and not negative")
        self.has_zeros = least == 0
        indexes: Any = labels_of(value)
        self.labels = [index.get_level_values(i) for index in indexes for i in range(index.nlevels)]
        self.names = [level.name for level in self.labels]
        self.cells: Any = ...  # where the given entries are in the array
        if len(self.labels) > given.ndim:
            if not all(index.is_unique for index in indexes):
                raise ValueError(f"{name} has repeated labels; sum them with groupby first")
            levels = [level.factorize(use_na_sentinel=False) for level in self.labels]
            self.labels = [labels for _, labels in levels]
            down = indexes[0].nlevels * (given.ndim - 1)
            self.cells = tuple(at[:, None] if i < down else at for i, (at, _) in enumerate(levels))
            self.array = np.zeros([len(labels) for labels in self.labels])
            self.array[self.cells] = given
            self.has_zeros |= given.size < self.array.size

    def like(self, array: Array) -> Any:
        """Give an array of this grid's shape in the form that the grid came in."""
        if not self.labels:
            return array
        values = array[self.cells]
        named = {"name": self.value.name} if values.ndim == 1 else {}
        return type(self.value)(values, *labels_of(self.value), **named)


class Margin(NamedTuple):
    key: Hashable
    axes: Shape  # in the order of the key
    values: Array  # with its axes in increasing order
    precision: float  # of the type that it came in


def read_margins(table: Grid, margins: Any) -> list[Margin]:
    ndim = table.array.ndim
    if not isinstance(margins, Mapping):
        if labels_of(margins) or not isinstance(margins, list | tuple | np.ndarray):
            raise TypeError(
                "margins must be a list with one margin for each axis, or a dict from axes to "
                f"margins, not {type(margins).__name__}"
            )
        if len(margins) != ndim:
            raise ValueError(
                f"margins must have {ndim} items, one for each axis of table, not {len(margins)}; "
                "give None for a free axis"
            )
        margins = dict(enumerate(margins))
    known: AxisLabels = dict(enumerate(table.labels))
    return [_margin(table, key, part, known) for key, part in margins.items() if part is not None]


def _margin(table: Grid, key: Hashable, value: Any, known: AxisLabels) -> Margin:
    name = f"margins[{key!r}]"
    axes = tuple(_axis(table, part, name) for part in (key if isinstance(key, tuple) else [key]))
    if len(set(axes)) < len(axes):
        raise ValueError(f"{name} names an axis twice")
    if isinstance(value, Mapping) and table.labels:
        value = importlib.import_module("pandas").Series(value)
    grid, order = Grid(value, name), list(axes)
    values = grid.array
    if len(grid.labels) == len(axes):
        if all(level is not None and table.names.count(level) == 1 for level in grid.names):
            order = [table.names.index(level) for level in grid.names]
        if sorted(order) != sorted(axes):
            raise ValueError(
                f"{name} is labelled by {grid.names}, which are other axes of table; "
                "move it, or rename its levels"
            )
        for i, (axis, labels) in enumerate(zip(order, grid.labels, strict=True)):
            # On an axis without labels, 0, 1, ... name positions, and others follow the first seen.
            if axis not in known:
                positions = range(len(labels))
                known[axis] = positions if set(labels) == set(positions) else labels
            if table.labels:
                values, labels = _with_empty_levels(values, i, labels, table, axis)
            if (places := order_of(labels, known[axis], name)) is not None:
                values = values.take(places, i)
    shape = tuple(table.array.shape[axis] for axis in order)
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, as those axes do, not {values.shape}")
    kind = np.asarray(value).dtype
    precision = float(np.finfo(kind if kind.kind == "f" else float).eps)
    return Margin(key, axes, values.transpose(np.argsort(order)), precision)


def _with_empty_levels(
    values: Array, i: int, labels: Labels, table: Grid, axis: int
) -> tuple[Array, Labels]:
    """Drop a margin's empty levels that the table lacks, and add the table's that it lacks."""
    own, wanted = set(labels), set(table.labels[axis])
    if own == wanted:
        return values, labels
    is_used, is_filled = (
        np.moveaxis(array, at, 0).reshape(array.shape[at], -1).max(axis=1) > 0
        for array, at in ((values, i), (table.array, axis))
    )
    kept = [j for j, label in enumerate(labels) if is_used[j] or label in wanted]
    added = [label for label in table.labels[axis][~is_filled] if label not in own]
    padding = [(0, len(added) * (at == i)) for at in range(values.ndim)]
    return np.pad(values.take(kept, i), padding), [*(labels[j] for j in kept), *added]


def _axis(table: Grid, part: Any, name: str) -> int:
    ndim = table.array.ndim
    if hasattr(part, "__index__") and -ndim <= operator.index(part) < ndim:
        return operator.index(part) % ndim
    if part is not None and table.names.count(part) == 1:
        return table.names.index(part)
    choices = [*range(ndim), *(level for level in table.names if level is not None)]
    raise ValueError(f"{name} names the axis {part!r}, but those of table are {choices}")
