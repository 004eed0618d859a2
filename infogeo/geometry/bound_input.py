"""Read the names, matrices and derived quantities that users give to a bound."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import REAL
from infogeo.core.labels import AxisLabels, as_named, labels_of, order_of
from infogeo.geometry.coordinates import Coordinate
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import outer
from infogeo.numerics.elimination import ratio


def as_names(names: Iterable[Any] | None, count: int) -> list[str]:
    if not isinstance(names, Iterable) or isinstance(names, set | frozenset):
        raise TypeError(f"names must list the {count} quantities in order, not be {names!r}")
    listed = [names] if isinstance(names, str) else [str(name) for name in names]
    if not len(listed) == len(set(listed)) == count > 0:
        raise ValueError(f"names must name {count or 'some'} quantities, each once, not {listed}")
    return listed


def positions(wanted: Iterable[Any], names: Collection[str], name: str) -> list[int]:
    known, wanted = {label: i for i, label in enumerate(names)}, list(wanted)
    if strays := [label for label in wanted if not isinstance(label, str) or label not in known]:
        listed = ", ".join([*known][:12]) + ", ..." * (len(known) > 12)
        raise ValueError(f"{name} has {strays[0]!r}, which is not one of {listed}")
    if len(set(wanted)) < len(wanted):
        raise ValueError(f"{name} must give each name once, but it has {wanted}")
    return [known[label] for label in wanted]


def by_name(
    value: Any, name: str, names: Collection[str], missing: float, labels: AxisLabels | None = None
) -> Array:
    """Convert to a new array (..., len(names)). Labelled input may leave names out."""
    if isinstance(value, Mapping) or labels_of(value):
        positions([str(key) for key, _ in value.items()], names, name)
        value = dict.fromkeys(names, missing) | {str(key): part for key, part in value.items()}
    values = np.array(as_named(value, name, list(names), dict(labels or {})), ndmin=1)
    if values.shape[-1] != len(names):
        raise ValueError(f"{name} must have shape (..., {len(names)}), not {values.shape}")
    return values


def declared(
    names: list[str], centre: Any, shape: Shape, labels: AxisLabels
) -> dict[str, Coordinate]:
    values = by_name({} if centre is None else centre, "centre", names, np.nan, labels)
    inputs.require(~np.isinf(values), values, "centre", "finite")
    if inputs.common_shape({"centre": values.shape[:-1], "the bound": shape}) != shape:
        raise ValueError(f"centre must have shape {(*shape, len(names))}, not {values.shape}")
    return {name: Coordinate(values[..., i], labels=labels) for i, name in enumerate(names)}


def as_matrix(value: Any, name: str, names: Iterable[str] | None) -> tuple[list[str], Array]:
    """Convert to symmetric positive semi-definite matrices, in the order of their names."""
    matrix, labels = REAL.checked(inputs.as_floats(value, name), name), labels_of(value)
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
        raise ValueError(f"{name} must be a square matrix, but it has shape {matrix.shape}")
    names = as_names(labels[1] if names is None and labels else names, matrix.shape[-1])
    for axis, found in enumerate(labels):
        if (order := order_of([str(label) for label in found], names, name)) is not None:
            matrix = matrix.take(order, axis)
    sizes = np.sqrt(abs(matrix.diagonal(0, -2, -1)))
    scales = outer(sizes, sizes)
    is_symmetric = abs(matrix - matrix.mT) <= 2e-6 * scales  # as what was once float32 is
    inputs.require(is_symmetric, matrix, name, "equal to its mirror entry, for a symmetric matrix")
    matrix = matrix / 2 + matrix.mT / 2
    least = np.linalg.eigvalsh(ratio(matrix, scales))[..., 0]
    is_sound = (least > -1e-12 * len(names)) & (abs(matrix) <= 2 * scales).all(axis=(-2, -1))
    inputs.require(is_sound, matrix, name, "positive semi-definite")
    return names, matrix


def as_rows(value: Any, names: Collection[str]) -> tuple[list[Any], Array]:
    """Read a Jacobian (..., rows, len(names)), and name its rows."""
    keys = list(labels_of(value)[0]) if len(labels_of(value)) == 2 else None
    if isinstance(value, Mapping) and any(np.iterable(row) for row in value.values()):
        keys, value = list(value), list(value.values())
    if isinstance(value, list | tuple) and any(np.iterable(row) for row in value):
        value = [by_name(row, "derived", names, 0) for row in value]
    jacobian = REAL.checked(by_name(value, "derived", names, 0), "derived")
    if jacobian.ndim == 1:
        return ["value"], jacobian[None]
    if jacobian.ndim > 2:
        raise ValueError(f"derived must be one row or a matrix, but it has shape {jacobian.shape}")
    return keys or [f"value[{i}]" for i in range(len(jacobian))], jacobian
