"""What users' models share: scalar parameters that are declared by name and range."""

import copy
from collections.abc import Iterable, Mapping
from typing import Any, Self, TypeAlias

import numpy as np

from infogeo.core.domains import Interval
from infogeo.core.inputs import as_floats
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.core.supports import with_ends
from infogeo.numerics import Array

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


def check_parameter_names(model: Model, names: Iterable[str]) -> None:
    if unknown := [name for name in names if name not in model.parameters]:
        raise ValueError(
            f"{model} has no parameter {', '.join(unknown)}; it has {', '.join(model.parameters)}"
        )


class DeclaredModel(Model):
    """A model of scalar parameters, which are also its state. It gives F through `_information`."""

    _parameters: dict[str, Interval]
    _permutes_with_x = False

    def _declare(self, params: Params) -> None:
        vars(self).update(_parameters=as_parameters(params))

    def _without(self, held: Mapping[str, float]) -> Self:
        """Give a copy with fewer parameters. Subclasses make their functions hold the values."""
        other = copy.copy(self)
        for name in ("dim", "names"):
            vars(other).pop(name, None)
        other._declare({name: side for name, side in self.parameters.items() if name not in held})
        vars(other).update(_settings=(self._settings, *held.items()))
        return other

    @property
    def parameters(self) -> dict[str, Interval]:
        """The name and domain of each parameter, in the order of the call."""
        return self._parameters

    @property
    def _ends(self) -> Array:
        """The lows and the highs of the parameters, shape (2, dim)."""
        return np.array([(side.low, side.high) for side in self.parameters.values()]).T

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(self.parameters)})"

    def _coords(self, state: State, chart: str) -> Array:
        return np.stack(np.broadcast_arrays(*state), axis=-1)

    def _fisher(self, state: State) -> Array:
        return self._information(state).matrix
