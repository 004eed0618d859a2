"""Minimise a batch of functions on a model, by quasi-Newton steps along Fisher geodesics."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.numerics import Array
from infogeo.numerics.progress import progress

_MAX_STEPS, _MEMORY = 1000, 50
# Against the spread: the gradient to aim for, and the most to accept once it has stopped falling.
_AIM, _ACCEPTED = 1e-10, 1e-8


class Slope(NamedTuple):
    """A function whose Hessian is about 1, or more, at each point of a batch."""

    value: Array
    # Minus the gradient, in orthonormal components.
    pull: Array
    # The size of the vectors that the pull is the mean of.
    spread: Array


def descend(
    model: Model, slope_at: Callable[[State, Array], Slope], start: State, aim: float | None = None
) -> tuple[State, Array]:
    """Give the minima for a batch with one axis, and tell which were found.

    `slope_at` takes points and their rows in the batch. With an `aim`, the search ends at a
    pull of that share of the spread.

    The frame turns from point to point, but that leaves the derivative of the pull unchanged where
    the pull is zero. So the steps need no parallel transport to converge faster than linearly.
    """
    count = len(start[0])
    state, rows = tuple(map(np.array, start)), np.arange(count)
    value, pull, spread = slope_at(state, rows)
    # Under negative curvature the Hessian grows with the spread, and a unit step overshoots.
    curvature = _InverseHessian(1 / np.hypot(1, spread / 2))
    radius, is_found = np.full(count, 2.0), np.zeros(count, bool)
    rows = rows[np.isfinite(value + _size(pull))]
    for _ in progress(range(_MAX_STEPS), None, "centroid"):
        if not len(rows):
            break
        here, size = take(state, rows), _size(pull[rows])
        step = curvature.times(pull[rows], rows)
        step *= np.fmin(1, radius[rows] / _size(step))[:, None]
        trial, is_inside = moved(model, here, step)

        # The last step is too short to need checking.
        is_last = size <= (aim or _AIM) * np.minimum(spread[rows], 1)
        is_found[rows[is_last]] = True
        put(state, rows[is_last & (size > 0)], take(trial, is_last & (size > 0)))
        rows, size, step, is_inside = take((rows, size, step, is_inside), ~is_last)
        if not len(rows):
            break

        trial = take(trial, ~is_last)
        new = slope_at(trial, rows)
        new_size = np.where(is_inside, _size(new.pull), np.nan)
        change = pull[rows] - new.pull
        # A step that ran into far steeper ground says nothing of the Hessian here.
        is_typical = _size(change) <= 100 * (1 + spread[rows]) * _size(step)
        curvature.learn(*take((step, change, rows), is_typical & is_inside))
        # Near the minimum the value is too flat to judge a step by, so integrate its slope.
        drop = value[rows] - new.value
        is_level = abs(drop) <= _ACCEPTED * value[rows]
        drop = np.where(is_level, np.vecdot(step, pull[rows] + new.pull), drop)
        gains = (drop > 0) & (new_size < np.inf)
        radius[rows] = np.where(gains, np.maximum(radius[rows], 4 * _size(step)), _size(step) / 4)
        put((*state, value, pull, spread), rows[gains], take((*trial, *new), gains))

        if len(stalled := rows[~(gains & (new_size < size))]):
            here = take(state, stalled)
            is_found[stalled] = _is_near_enough(model, here, pull[stalled], spread[stalled])
        rows = rows[~is_found[rows] & (radius[rows] > 1e-30 * size)]
    return state, is_found


def _is_near_enough(model: Model, state: State, pull: Array, spread: Array) -> Array:
    """Tell where the pull is small, or a safe step along it is lost in the point's rounding."""
    is_small = _size(pull) <= _ACCEPTED * np.minimum(spread, 10) + 1e-13 * spread
    safe = pull / (1 + spread[:, None])
    there, is_inside = moved(model, state, safe)
    miss = model._manifold.connection(0).log(state, there) - safe
    return is_small | (is_inside & (_size(miss) > _size(safe) / 8))


def moved(model: Model, state: State, step: Array) -> tuple[State, Array]:
    """Follow Fisher geodesics, but stay put where they leave the model. Tell which did not."""
    end = model._manifold.connection(0).exp(state, step)
    is_inside = np.broadcast_to(model._is_valid(end), step.shape[:-1])
    return model._choose(is_inside, end, state), is_inside


def take(arrays: State, rows: Array | slice) -> State:
    return tuple(array[rows] for array in arrays)


def put(arrays: State, rows: Array, values: State) -> None:
    for array, value in zip(arrays, values, strict=True):
        array[rows] = value


def _size(vectors: Array) -> Array:
    return np.linalg.norm(vectors, axis=-1)


class _InverseHessian:
    """The limited-memory BFGS estimate, for each row of a batch."""

    def __init__(self, scale: Array) -> None:
        self.scale = scale
        self.pairs: list[State] = []

    def learn(self, step: Array, change: Array, rows: Array) -> None:
        """Take in how the gradient changed over a step, where the function was convex along it."""
        product, square = np.vecdot(step, change), np.vecdot(change, change)
        rows, step, change, product, square = take(
            (rows, step, change, product, square), product > 0
        )
        pair = tuple(np.zeros((len(self.scale), step.shape[-1])) for _ in range(2))
        put(pair, rows, (step / np.sqrt(product)[:, None], change / np.sqrt(product)[:, None]))
        self.pairs = [*self.pairs, pair][-_MEMORY:]
        self.scale[rows] = product / square

    def times(self, vectors: Array, rows: Array) -> Array:
        history = []
        for pair in reversed(self.pairs):
            step, change = take(pair, rows)
            along = np.vecdot(step, vectors)
            vectors = vectors - along[:, None] * change
            history.append((step, change, along))
        vectors = self.scale[rows, None] * vectors
        for step, change, along in reversed(history):
            vectors += (along - np.vecdot(change, vectors))[:, None] * step
        return vectors
