"""Users' functions of the quantities of a bound, and their derivatives."""

from collections.abc import Callable, Mapping
from inspect import signature
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import REAL, Domain
from infogeo.core.functions import UserFunction, taken_names
from infogeo.core.labels import labels_of
from infogeo.geometry.coordinates import Coordinate
from infogeo.numerics import Array


def differentiate(
    function: Callable[..., Any], coordinates: Mapping[str, Coordinate], centre: Array
) -> tuple[list[str], Array, Array, Array]:
    """Give the names and values of the results, their Jacobian, and its error."""
    names, arrays = list(coordinates), _whole_arrays(function, coordinates)
    taken = taken_names(function, "derived", [*names, *arrays])
    used = [key for name in taken for key in (arrays[name][1] if name in arrays else [name])]
    used = list(dict.fromkeys(used))
    columns = [names.index(name) for name in used]
    rows = centre.reshape(-1, len(names))[:, columns]
    if not rows.size or np.isnan(rows).any():
        raise ValueError(
            f"derived must take one or more names whose centre is known, but it takes {used}, "
            f"at {len(rows)} points; give the bound a centre, or pass the derivatives"
        )
    labels: list[str] = []

    def call(**values: Any) -> Array:
        for name, (domain, keys) in arrays.items():
            values[name] = domain.unflatten(np.array([values[key] for key in keys]))
        result = _entries(function(**{name: values[name] for name in taken}))
        labels[:] = labels or result
        return np.array([result[label] for label in labels])

    wrapped = UserFunction(call, "derived", used)
    values = REAL.checked(wrapped(dict(zip(used, rows.T, strict=True)))[0], "the result of derived")
    domains = [coordinates[name].domain for name in used]
    ends = np.array([(each.low, each.high) for each in domains]).T
    found, place = wrapped.slopes(used, rows, ends), np.eye(len(names))[columns]
    shape = (*centre.shape[:-1], len(labels))
    jacobian, error = ((part.mT @ place).reshape(*shape, -1) for part in found[:2])
    return labels, values.reshape(shape), jacobian, error


def _whole_arrays(
    function: Callable[..., Any], coordinates: Mapping[str, Coordinate]
) -> dict[str, tuple[Domain, tuple[str, ...]]]:
    """Find the vectors and matrices that the function names, and the names of their entries."""
    try:
        asked = signature(function).parameters.keys() - coordinates.keys()
    except ValueError:  # compiled, with no signature
        return {}
    wholes = {each.whole[0]: each.whole[1:] for each in coordinates.values() if each.whole}
    return {
        name: wholes[name]
        for name in asked & wholes.keys()
        if coordinates.keys() >= set(wholes[name][1])
    }


def _entries(result: Any) -> dict[str, float]:
    is_named = isinstance(result, Mapping) or len(labels_of(result)) == 1
    return {
        inputs.entry(str(name), index): value
        for name, part in (result.items() if is_named else [("value", result)])
        for index, value in np.ndenumerate(inputs.as_floats(part, "the result of derived"))
    }
