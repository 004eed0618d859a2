"""Turn what users pass into clean arrays, or say what is wrong with it."""

import operator
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from infogeo.numerics import Array, Shape


def as_floats(value: Any, name: str) -> Array:
    """Convert to float64, without a copy where none is needed."""
    if np.ma.is_masked(value):
        where = first_index(np.ma.getmaskarray(value))
        raise ValueError(f"{entry(name, where)} is masked; drop or fill the masked entries")
    if hasattr(value, "toarray"):
        raise TypeError(f"{name} must be dense here; pass {name}.toarray()")
    try:
        array = np.asarray(value)
        if value is None or array.dtype.kind not in "biufO":
            raise TypeError(f"got {'None' if value is None else array.dtype.name}")
        if array.dtype == object and hasattr(value, "to_numpy"):  # pandas, which may hold NA
            return value.to_numpy(float, na_value=np.nan)
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be a number or an array of real numbers: {error}") from None


def as_count(value: Any, name: str, least: int) -> int:
    """Convert to a Python integer that is at least `least`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an integer, not {value!r}") from None
    if count < least:
        raise ValueError(f"{name} must be at least {least}, not {count}")
    return count


def check_choice(value: Any, name: str, choices: Collection[Hashable]) -> None:
    if not isinstance(value, Hashable) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require(holds: Array, values: Array, name: str, rule: str) -> None:
    """Raise for the first entry of `values` at which `holds` is false."""
    if not holds.all():
        where = first_index(~holds)
        raise ValueError(f"{entry(name, where)} must be {rule}, but it is {show(values[where])}")


def common_shape(shapes: Mapping[str, Shape], remedy: str = "") -> Shape:
    """Broadcast named batch shapes."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = " and ".join(f"{name} {shape}" for name, shape in shapes.items())
        remedy = remedy or "for all combinations, give one a new axis with [:, None]"
        raise ValueError(f"the batch shapes of {listed} do not broadcast; {remedy}") from None


def first_index(mask: Array) -> Shape:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask)))


def entry(name: str, index: Shape) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def show(values: Array) -> str:
    """Format values for a message, with every digit: the last one may be the fault."""
    return np.array2string(
        np.asarray(values), separator=", ", threshold=12, formatter={"float_kind": str}
    ).replace("\n", "")
