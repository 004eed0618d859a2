"""Scores of a user's density at weighted observations, and the Fisher matrix that they make."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from infogeo.core.information import Information
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.jacobians import Slopes, jacobian

if TYPE_CHECKING:
    from infogeo.models.density import DensityModel

# Takes parameters (..., dim) and observations (..., *event), and gives rows of values.
Function: TypeAlias = Callable[[Array, Array], Array]

TRUSTED, _TRUSTED_SCATTER = 1e-3, 0.01
# Rounding may turn this much mass into zeros, as in a difference of two distribution functions.
_ROUNDED_AWAY = 1e-12

_NO_SCORE = (
    "the score in {name!r} is not finite at {point} or beside it: an integer cannot be a "
    "parameter, nor can anything that moves the support"
)
_NOISY = (
    "the Fisher information in {name!r} at {point} cannot be found to 0.1%: logpdf is too noisy or "
    "uneven in it, for how little it changes; make logpdf more exact, or pass score="
)
_INFINITE = (
    "the Fisher information in {name!r} at {point} is infinite, or too nearly so to be found: the "
    "score grows without bound at a cusp or a zero of the density, or in its tails"
)
_NO_SKEWNESS = (
    "the third moment of the score at {point} is infinite, or cannot be found to 0.1%: the score "
    "grows too fast at a cusp or a zero of the density or in its tails, or logpdf is too noisy"
)
_SCATTERED_SKEWNESS = (
    "the third moment of the score at {point} is infinite, or needs more draws: its standard error "
    "is {error:.1%}, and must be under 1%; raise draws="
)
_DRIFTING = (
    "the score in {name!r} has mean {mean:.3g} at {point}, not 0: the density does not stay "
    "normalised as {name!r} changes, its support moves, or score or sample is wrong"
)


class Drift(ValueError):
    """The mean of a score is not zero."""


class Grid(NamedTuple):
    """Groups of observations for each of n points."""

    coords: Array  # (n, dim)
    log_weights: Array  # (n, groups, m)
    # Evaluates a function with other parameters (k, dim), each on the observations of one point.
    at: Callable[[Function, Array, Array], Array]

    def here(self, function: Function) -> Array:
        return self.at(function, self.coords, np.arange(len(self.coords)))


def slopes(
    model: DensityModel, grid: Grid, logs: Array, roots: Array, goal: float | None
) -> Slopes:
    """Give the scores times `roots`, at observations whose log-densities are `logs`.

    With a `goal` for the relative error, one step serves all groups if it meets that, since it best
    withstands noise.
    """
    if model._user_score is not None:
        scores = np.where(roots > 0, grid.here(model._given_scores), 0).swapaxes(0, 1)
        is_exact = scores == scores.astype(np.float32)  # as JAX gives them by default
        is_single = 2 * (is_exact & (scores != 0)).sum(axis=(2, 3)) > (scores != 0).sum(axis=(2, 3))
        values = scores * roots[:, None]
        errors = np.where(is_single, 1e-6, 1e-14)[..., None] * length(values)
        return _known(values, errors, np.isfinite(errors))
    shares = np.nan_to_num(roots / roots.max(axis=(1, 2), keepdims=True))
    sizes, top = np.where(shares > 0, shares * abs(logs), 0), roots.max(axis=(1, 2))[:, None, None]

    def differentiate(points: Array, groups: int, steps: Array | None) -> Slopes:
        def change(rows: Array, owners: Array) -> Array:
            owners = points[owners]
            changes = (grid.at(model._nearby_logs, rows, owners)[0] - logs[owners]) * shares[owners]
            # A faint observation that underflows must not spoil the others.
            changes[~np.isfinite(changes) & (shares[owners] < 1e-8)] = 0
            return changes.reshape(len(rows), groups, -1)

        here = sizes[points].reshape(len(points), groups, -1)
        found = jacobian(change, grid.coords[points], model._ends, here, steps)
        values = found.values.reshape(len(points), model.dim, *logs.shape[1:])
        return _known(values * top[points, None], found.errors * top[points], found.is_trusted)

    if goal is None:
        return differentiate(np.arange(len(logs)), logs.shape[1], None)
    values, error, is_trusted = differentiate(np.arange(len(logs)), 1, None)
    parts, masses = length(values), length(roots)[:, None]
    size, mass = length(parts)[..., None], length(masses)[..., None]
    errors = error * np.hypot(np.nan_to_num(parts / size), masses / mass) / np.sqrt(2)
    is_poor = ~(error <= goal * size)
    if len(points := np.flatnonzero(is_poor.any(axis=(1, 2)))):
        # At a kink only the finest steps will do. They must agree with the coarse ones.
        x = abs(grid.coords[points])
        first = 1e-10 * np.fmin((mass / size)[points, :, 0], np.maximum(x, 1))
        fine = differentiate(points, logs.shape[1], first)
        gap = length(length(fine.values - values[points]))[..., None]
        is_closer = (fine.errors - errors[points]).sum(axis=-1, keepdims=True) < 0
        is_better = (is_closer & (gap < 10 * error[points])) | np.isnan(error[points])
        is_better &= is_poor[points] & (fine.values != 0).any(axis=(2, 3))[..., None]
        values[points] = np.where(is_better[..., None], fine.values, values[points])
        errors[points] = np.where(is_better, fine.errors, errors[points])
    return Slopes(values, errors, is_trusted)


def _known(values: Array, errors: Array, is_trusted: Array) -> Slopes:
    """Give zero for a score that is not finite, and NaN for its error."""
    is_finite = np.isfinite(errors)
    values = np.where(is_finite[..., None], values, 0)
    return Slopes(values, np.where(is_finite, errors, np.nan), is_trusted)


def check_support(
    model: DensityModel, grid: Grid, logs: Array, roots: Array, values: Array, has_edge: Array
) -> None:
    """Raise if a parameter turns a density into zero, or zero into a density.

    Underflow does that too, but not at a tiny step, nor to any mass worth the name at a moderate
    one. That is tried only where zeros may lie near, since it may leave an undeclared range.
    """
    coords, (low, high) = grid.coords, model._ends
    reach, roots = np.maximum(abs(coords), 1), roots[:, None]
    errors = length(length(roots)) / length(length(values))  # of the parameters, from one draw
    steepest = np.max(abs(values / roots), (2, 3), where=roots**2 > _ROUNDED_AWAY, initial=0)
    tiny = np.maximum(1e-7 * np.fmin(errors, reach), 2 * np.spacing(abs(coords)))
    wide = np.fmin(0.1 * np.where(errors < np.inf, errors, reach), 20 / steepest)
    for steps, bearable in ((tiny, 0), (wide * has_edge[:, None], _ROUNDED_AWAY)):
        moves = np.array([-steps, steps]).clip((low - coords) / 2, (high - coords) / 2)
        index = _, owners, axes = np.nonzero(moves)
        if not len(owners):
            continue
        rows = coords[owners]
        rows[np.arange(len(rows)), axes] += moves[index]
        before, after = logs[owners], grid.at(model._nearby_logs, rows, owners)[0]
        masses = np.nan_to_num(np.exp(np.maximum(before, after) + grid.log_weights[owners]))
        flipped = np.sum(masses, (1, 2), where=np.minimum(before, after) == -np.inf)
        # Where nothing is left, the parameter has only left a range that was not declared.
        if (is_moved := (flipped > bearable) & np.isfinite(after).any(axis=(1, 2))).any():
            name, row = model.names[axes[is_moved][0]], coords[owners[is_moved][0]]
            raise ValueError(
                f"the support moves with {name!r} at {model._show(row)}, so the model is not "
                f"regular there, and F is infinite or meaningless; fix {name!r}, or, if logpdf "
                "only fails beyond its range, give that range in params"
            )


class Tally:
    """The sums that make F, and T on some axes, and that show how far to trust them."""

    def __init__(self, model: DensityModel, coords: Array, axes: Array | None = None) -> None:
        self.model, self.coords = model, coords
        self.axes = np.empty((len(coords), 0, model.dim)) if axes is None else axes
        self.cubes = np.zeros((len(coords), *(self.axes.shape[1],) * 3))
        # For each axis: ∫ p·|score|³, and the error in ∫ p·score³.
        self.cube_sizes, self.cube_errors = np.zeros((2, *self.axes.shape[:2]))
        self.root = np.zeros((*coords.shape, model.dim))
        self.mass, self.scatter = np.zeros((2, len(coords)))
        # For each parameter: ∫ p·score, ∫ p·error, ∫ p·error², and the groups with no trust.
        self.mean, self.spread, self.noise, self.lost = np.zeros((4, *coords.shape))
        # The errors that differentiation and quadrature leave in the diagonal of F.
        self.blur, self.slack = np.zeros((2, *coords.shape))
        self.steep = np.zeros(coords.shape)  # the part of it that outlying scores make

    def add(self, owners: Array, roots: Array, found: Slopes, counts: Array) -> None:
        """Take in the groups that count. `roots` are the square roots of the masses."""
        roots = roots * counts[..., None]
        masses = np.vecdot(roots, roots)[:, None]
        values = found.values * counts[:, None, :, None]
        is_lost = np.isnan(found.errors) & (masses < _ROUNDED_AWAY**2)
        errors = np.where(counts[:, None] & ~is_lost, found.errors, 0)
        columns = values.reshape(*values.shape[:2], -1).mT
        self.root[owners] = np.linalg.qr(np.concatenate([self.root[owners], columns], 1), mode="r")
        self.mass[owners] += masses.sum(axis=(1, 2))
        self.mean[owners] += np.einsum("nigm,ngm->ni", values, roots)
        self.spread[owners] += np.vecdot(errors, np.sqrt(masses))
        self.blur[owners] += np.vecdot(errors, 2 * length(values) + errors)
        self.noise[owners] += np.vecdot(errors, errors)
        self.lost[owners] += (counts[:, None] & ~found.is_trusted).sum(axis=-1)

    def add_cubes(self, owners: Array, roots: Array, found: Slopes, counts: Array) -> Array:
        """Take in T, and give the terms of its diagonal, for the caller to judge their sum."""
        axes, roots = self.axes[owners], (roots * counts[..., None])[:, None]
        values = np.einsum("nki,nigm->nkgm", axes, found.values)
        scores = np.where(roots > 0, values / roots, 0)
        self.cubes[owners] += np.einsum("nigm,njgm,nkgm->nijk", values, values, scores)
        errors, terms = abs(axes) @ np.nan_to_num(found.errors), values**2 * scores
        self.cube_errors[owners] += 3 * np.vecdot(errors, length(values * scores))
        self.cube_sizes[owners] += abs(terms).sum(axis=(2, 3))
        return terms

    def skewness(self, is_sampled: bool) -> Array:
        """Give T, unless it cannot be trusted."""
        errors = np.where(self.cube_errors == 0, 0, self.cube_errors / self.cube_sizes)
        for i, k in np.argwhere(~(errors < (_TRUSTED_SCATTER if is_sampled else TRUSTED)))[:1]:
            message = _SCATTERED_SKEWNESS if is_sampled else _NO_SKEWNESS
            point = self.model._show(self.coords[i])
            raise ConvergenceError(message.format(point=point, error=errors[i, k]))
        return self.cubes / self.mass[:, None, None, None]

    def information(self, leeway: float = 0.0) -> Information:
        """Give F, unless it cannot be trusted. The mean score may be `leeway` standard errors."""
        root = self.root / np.sqrt(self.mass)[:, None, None]
        sizes = length(root.mT)
        floors = np.sqrt(self.noise / self.mass[:, None]) + 1e-14 * sizes
        is_null = (sizes <= 3 * floors) & (self.lost == 0)
        # Where no step was fine enough, scores may be far larger than they seem. That is harmless
        # only if the large ones that were found add little.
        slack = np.where(is_null, 0, (self.slack + self.steep * (self.lost > 0)) / sizes**2)
        drift = np.where(is_null, 0, (abs(self.mean) - floors) / sizes)
        is_blurred = ~(is_null | (self.blur < TRUSTED * sizes**2))
        # Noise errs everywhere alike; a score that grows without bound errs where there is no mass.
        is_spread = (self.spread**2 > 0.03 * self.noise) & (slack < TRUSTED)
        faults = [
            (np.isnan(floors), ValueError, _NO_SCORE),
            (is_blurred & is_spread, ConvergenceError, _NOISY),
            (is_blurred | ~(slack < TRUSTED), ConvergenceError, _INFINITE),
            (drift > TRUSTED + leeway, Drift, _DRIFTING),
        ]
        for is_fault, kind, message in faults:
            for i, j in np.argwhere(is_fault)[:1]:
                point, name = self.model._show(self.coords[i]), self.model.names[j]
                raise kind(message.format(name=name, point=point, mean=self.mean[i, j]))
        shown = np.maximum(slack, 0 if leeway else 3 * drift).max(axis=-1)
        return Information(root, floors, self.scatter + shown)
