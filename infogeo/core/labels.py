"""Match labelled input, such as pandas objects, by name rather than by position."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from infogeo.core.inputs import as_floats, common_shape, require
from infogeo.numerics import Array

Labels: TypeAlias = Sequence[Hashable]
# Labels by axis: batch axes count back from −1, as they broadcast, and event axes share EVENT.
AxisLabels: TypeAlias = dict[int, Labels]
EVENT = 0


class LabelError(ValueError):
    """Labels do not match."""


def labels_of(value: Any) -> Sequence[Labels]:
    """Give the labels along each axis of a pandas object, and nothing for an array."""
    return getattr(value, "axes", ())


def event_labels(labels: AxisLabels) -> AxisLabels:
    return {EVENT: labels[EVENT]} if EVENT in labels else {}


def order_of(labels: Labels, wanted: Labels, name: str) -> Array | None:
    """Find the positions that put `labels` in the order of `wanted`; None if they are in it."""
    if labels is wanted or np.array_equal(labels, wanted):  # type: ignore[arg-type]
        return None
    position = {label: i for i, label in enumerate(labels)}
    if unmatched := position.keys() ^ set(wanted):
        fault = f"{sorted(unmatched, key=str)[:5]} are on one side only"
    elif not len(labels) == len(position) == len(wanted):
        fault = "some are repeated"
    else:
        return np.array([position[label] for label in wanted])
    raise LabelError(
        f"the labels of {name} do not match those that it goes with: {fault}; "
        "pass plain arrays to match by position"
    )


def as_aligned(value: Any, name: str, event_ndim: int, known: AxisLabels) -> Array:
    """Convert to floats in the order of the `known` labels, and add any new labels to them."""
    if isinstance(value, list | tuple) and value and labels_of(value[0]):
        value = [as_aligned(row, f"{name}[{i}]", event_ndim, known) for i, row in enumerate(value)]
    array = as_floats(value, name)
    for axis, labels in enumerate(labels_of(value)):
        role = min(axis - (array.ndim - event_ndim), EVENT)
        first = labels
        if role == EVENT and set(labels) == set(range(len(labels))):
            first = range(len(labels))  # these labels name positions
        order = order_of(labels, known.setdefault(role, first), name)
        if order is not None:
            array = array.take(order, axis)
    return array


def as_named(value: Any, name: str, names: Labels | None, known: AxisLabels) -> Array:
    """Convert to floats whose last axis follows `names`. A mapping gives that axis by its keys."""
    if not isinstance(value, Mapping):
        labels = {role: found for role, found in known.items() if role != EVENT}
        labels.update({} if names is None else {EVENT: names})
        array = as_aligned(value, name, 1, labels)
        known.update((role, found) for role, found in labels.items() if role != EVENT)
        return array
    if names is None:
        raise TypeError(f"{name} is a mapping, but there are no names to match its keys with")
    parts = [as_aligned(part, f"{name}[{key!r}]", 0, known) for key, part in value.items()]
    order = order_of(list(value), names, name)
    common_shape({repr(key): part.shape for key, part in zip(value, parts, strict=True)})
    array = np.stack(np.broadcast_arrays(*parts), axis=-1)
    return array if order is None else array[..., order]


def as_weights(value: Any, name: str, table: Any, count: int) -> Array:
    """Convert to one non-negative weight for each of the `count` rows of `table`."""
    shape = as_floats(value, name).shape
    if shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), one for each row, not {shape}")
    weights = as_aligned(value, name, 0, dict(zip([-1], labels_of(table), strict=False)))
    require((weights >= 0) & (weights < np.inf), weights, name, "finite and not negative")
    if not weights.any():
        raise ValueError(f"{name} is zero everywhere; at least one entry must be positive")
    return weights
