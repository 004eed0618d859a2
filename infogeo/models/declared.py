"""What users' models share: scalar parameters that are declared by name and range."""

import copy
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from infogeo.core.domains import Interval
from infogeo.core.model import Model
from infogeo.core.parameters import Params, as_parameters
from infogeo.core.point import State
from infogeo.numerics import Array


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
