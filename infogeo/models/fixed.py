"""Models with some of their parameters held at given values."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import Domain
from infogeo.core.information import Information
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.models.declared import DeclaredModel, check_parameter_names
from infogeo.models.inner import Inner
from infogeo.numerics import Array


def fix(model: Model, /, **values: ArrayLike) -> Model:
    """Hold some parameters at given values. The others make a smaller model.

    Its F is a block of the larger one. Users' functions are not differentiated in what is fixed.

    Examples
    --------
    >>> known_noise = ig.fix(ig.Normal(), sd=0.5)
    >>> ig.fisher(known_noise(mean=3))
    array([[4.]])
    """
    check_model_type(model, "model")
    check_parameter_names(model, values)
    if len(values) == len(model.parameters):
        raise ValueError(f"no parameter of {model} would be left; to get a point, call the model")
    held = {}
    for name, domain in model.parameters.items():
        if name in values:
            held[name] = np.array(domain.checked(domain.convert(values[name], name, {}), name))
            if held[name].shape != domain.shape:
                raise ValueError(f"{name} must be one value to be fixed, not a batch")
    if isinstance(model, DeclaredModel):
        return model._without({name: float(value) for name, value in held.items()})
    return Fixed(model, held)


class Fixed(Inner):
    """The result of `fix`. Its states are those of the parent."""

    parent: Model
    _held: dict[str, Array]
    _permutes_with_x = False

    def __init__(self, parent: Model, held: dict[str, Array]) -> None:
        self._fix(parent=parent, _key=tuple((name, a.tobytes()) for name, a in held.items()))
        vars(self).update(_held=held)

    @property
    def _name(self) -> str:
        return self.parent._name

    def __repr__(self) -> str:
        held = (f"{name}={'...' if a.ndim else a}" for name, a in self._held.items())
        return f"fix({self.parent}, {', '.join(held)})"

    @cached_property
    def parameters(self) -> Mapping[str, Domain]:
        """The name and domain of each parameter, in the order of the call."""
        return {name: d for name, d in self.parent.parameters.items() if name not in self._held}

    @property
    def support(self) -> Domain:
        """The set of possible observations."""
        return self.parent.support

    @cached_property
    def _axes(self) -> list[int]:
        free = set(self.names)
        return [i for i, name in enumerate(self.parent.names) if name in free]

    @property
    def _state_ndims(self) -> tuple[int, ...]:
        return self.parent._state_ndims

    def _store(self, *params: Array) -> State:
        given = self._held | dict(zip(self.parameters, params, strict=True))
        return self.parent._store(*(given[name] for name in self.parent.parameters))

    def _params(self, state: State) -> tuple[Array, ...]:
        pairs = zip(self.parent.parameters, self.parent._params(state), strict=True)
        return tuple(values for name, values in pairs if name not in self._held)

    def _further_checks(self, state: State) -> dict[str, Array]:
        checks = self.parent._further_checks(state)
        for name in self._held.keys() & checks.keys():
            if not checks.pop(name).all():
                raise ValueError(
                    f"{name}, which is fixed, must be {self.parent.parameters[name].rule}"
                )
        return checks

    def _placed(self, state: State) -> tuple[Model, State]:
        return self.parent, state

    def _score(self, state: State, x: Array) -> Array:
        return self.parent._score(state, x)[..., self._axes]

    def _term_scores(self, state: State, x: Array) -> Array:
        return self.parent._term_scores(state, x)[..., self._axes]

    def _guess(self, x: Array, weights: Array) -> Array:
        """Take the parent's, unless it has none: what is fixed may be what the data cannot tell."""
        guess = super()._guess(x, weights)
        with suppress(ConvergenceError):
            guess = self.parent._guess(x, weights)[:, self._axes]
        is_valid = self._is_valid(self._from_coords(guess, "params"))
        return np.where(is_valid[:, None], guess, np.nan)

    def _fisher(self, state: State) -> Array:
        return self.parent._fisher(state)[..., self._axes, :][..., self._axes]

    def _information(self, state: State) -> Information:
        root, floors, scatter = self.parent._information(state)
        found = Information.of_columns(root[..., self._axes], floors[..., self._axes])
        return found._replace(scatter=scatter)

    def _skewness(self, state: State, axes: Array) -> Array:
        return self.parent._skewness(state, axes @ np.eye(self.parent.dim)[self._axes])
