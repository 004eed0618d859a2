"""Expectations over a sample space, and the general routes to entropy and the Fisher matrix."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeAlias

import numpy as np

from infogeo.core.boxes import with_breaks
from infogeo.core.domains import Domain, Symmetric
from infogeo.core.inputs import entry, first_index
from infogeo.core.point import State
from infogeo.core.regions import region_of
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, Shape, quadrature
from infogeo.numerics.drawing import draw

if TYPE_CHECKING:
    from infogeo.core.model import Model

Rows: TypeAlias = Sequence[Array]
# As in `quadrature.Integrand`, but of an index into the batch and of observations.
Ingredients: TypeAlias = Callable[[tuple[Array, ...], Array], Rows]
Combine: TypeAlias = Callable[[tuple[Array, ...], Array], tuple[Rows, Rows]]

# Rounding in log-densities leaves noise of up to this size in a quantity that is quadratic in
# their difference.
NOISE_FLOOR = 1e-18


class Integral:
    """Integrals over one sample space, for each entry of a batch."""

    def __init__(
        self,
        space: Domain,
        shape: Shape,
        ingredients: Ingredients,
        combine: Combine,
        tolerance: float = quadrature.TOLERANCE,
    ):
        region = region_of(space)

        def index(owners: Array) -> tuple[Array, ...]:
            # One entry for all the panels saves models from repeating work on their parameters.
            owners = owners[:1] if (owners == owners[0]).all() else owners
            # NumPy 2.4 unravels a column of over 8192 entries wrongly, but not a vector.
            return tuple(i[:, None] for i in np.unravel_index(owners[:, 0], shape)) if shape else ()

        def at_coordinates(owners: Array, u: Array) -> Array:
            x, log_jacobian = region.embed(u)
            rows = [log_jacobian, *ingredients(index(owners), x)]
            out = np.empty((len(rows), *u.shape[:-1]))
            for target, row in zip(out, rows, strict=True):
                target[...] = row
            return out

        def combined(owners: Array, rows: Array) -> tuple[Rows, Rows]:
            logs, factors = combine(index(owners), rows[1:])
            return [log + rows[0] for log in logs], factors

        self._shape, self._count = shape, math.prod(shape)
        integrand = quadrature.Integrand(at_coordinates, combined, tolerance)
        self.problem = integrand, region.axes, self._count
        self._embed = region.embed

    @np.errstate(all="ignore")
    def values(
        self,
        rows: tuple[int, int],
        floors: Sequence[Array | float] = (0.0,),
        covers: Array | None = None,
    ) -> Rows:
        """Give the logarithms of the integrals and the means, of which there are `rows`.

        Each has the batch axes first. It is inf where it diverges, and NaN where it is not found.
        `covers` are as in `quadrature.integrate`.
        """
        found: Rows = [np.empty((count, 0)) for count in rows]
        if self._count:
            least = np.array([np.broadcast_to(floor, self._shape).ravel() for floor in floors])
            found = quadrature.integrate(*self.problem, least, covers)
        return [np.transpose(a).reshape(*self._shape, n) for a, n in zip(found, rows, strict=True)]

    @np.errstate(all="ignore")
    def sample(self, n: int, rng: np.random.Generator) -> Array:
        u = draw(*self.problem, n, rng)
        return self._embed(u.reshape(n, *self._shape, u.shape[-1]))[0]


def taker(model: Model, state: State, shape: Shape) -> Callable[[tuple[Array, ...]], State]:
    """Make the function that gives the entries of a state at an index into `shape`."""
    if not model._batch_shape(state):
        return lambda _: state
    return lambda index: model._take(state, shape, index)


def _is_whole(log_masses: Array) -> Array:
    return np.asarray((abs(log_masses) < 10 * quadrature.TOLERANCE).all(axis=-1))


def closer_look(space: Domain, log_masses: Array, *points: tuple[Model, State]) -> Domain | None:
    """Mark the peaks that quadrature missed, if mass is missing and the models know of any."""
    if _is_whole(log_masses).all():
        return None
    peaks = [x for model, state in points for x in model._hidden_peaks(state)]
    return functools.reduce(with_breaks, peaks, space) if peaks else None


def check_found(log_masses: Array, values: Array, name: str) -> None:
    """Raise unless every value was found, and every density was seen to integrate to one."""
    failed = np.isnan(values).any(axis=-1) | ~_is_whole(log_masses)
    if failed.any():
        refuse(np.asarray(failed), name)


def refuse(failed: Array, name: str) -> NoReturn:
    raise ConvergenceError(
        f"quadrature could not find {entry(name, first_index(failed))} to "
        f"{quadrature.TOLERANCE:g}: a density is too narrow or too noisy for float64, is singular "
        "or NaN inside its support, or does not integrate to 1"
    )


def entropy(model: Model, state: State) -> Array:
    shape = model._batch_shape(state)
    at = taker(model, state, shape)

    def over(space: Domain) -> Rows:
        return Integral(
            space,
            shape,
            lambda index, x: [model._log_density(at(index), x)],
            lambda _, rows: ([rows[0]], [-rows[0]]),
        ).values((1, 1), (0.0, quadrature.TOLERANCE))

    logs, means = over(model.support)
    if space := closer_look(model.support, logs, (model, state)):
        logs, means = over(space)
    check_found(logs, means, "entropy")
    return means[..., 0]


def fisher(model: Model, state: State, floor: float = 0.0) -> Array:
    """Give E[score·scoreᵀ]."""
    shape, (rows, columns) = model._batch_shape(state), np.triu_indices(model.dim)
    at = taker(model, state, shape)

    def ingredients(index: tuple[Array, ...], x: Array) -> Rows:
        return [model._log_density(at(index), x), *np.moveaxis(model._score(at(index), x), -1, 0)]

    integral = Integral(
        model.support, shape, ingredients, lambda _, g: ([g[0]], [*g[1 + rows] * g[1 + columns]])
    )
    logs, means = integral.values((1, len(rows)), (floor,))
    check_found(logs, means, "fisher")
    return Symmetric(model.dim).unflatten(means)
