"""Read the parameters that users declare by name and range."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from infogeo.core.domains import Interval
from infogeo.core.inputs import as_floats
from infogeo.core.supports import with_ends

Params: TypeAlias = Iterable[str] | Mapping[str, tuple[float | None, float | None] | None]


def as_parameters(params: Params) -> dict[str, Interval]:
    """Read a list of names, or a dict from name to (low, high). A finite end is included."""
    if not isinstance(params, Iterable) or isinstance(params, set | frozenset):
        raise TypeError(f"params must list names, or map them to (low, high), not be {params!r}")
    names = [params] if isinstance(params, str) else list(params)
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"the names in params must be strings, but they are {names}")
    if not names or len(set(names)) < len(names):
        raise ValueError(f"params must name one or more parameters, each once, not {names}")
    ranges = params if isinstance(params, Mapping) else {}
    return {str(name): _as_range(ranges.get(name), f"params[{name!r}]") for name in names}


def _as_range(ends: Any, name: str) -> Interval:
    if isinstance(ends, Interval):
        return ends
    ends = (None, None) if ends is None else ends
    if np.shape(ends) != (2,):
        raise ValueError(f"{name} must be the range (low, high) of the parameter, not {ends!r}")
    low, high = as_floats(with_ends(list(ends)), name).tolist()
    if not low < high:
        raise ValueError(f"{name} must have low < high, but it is {ends}")
    return Interval(low, high, closed=True)
