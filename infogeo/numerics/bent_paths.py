"""Geodesics between given ends, for a connection that has no energy to minimise.

Newton's method solves the geodesic equation, starting from the shortest path and turning the
connection on by degrees. The paths keep a constant speed: in its own time such a geodesic may do
nearly all its moving in an instant.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import inlined, kernel
from infogeo.numerics.elements import (
    MODES,
    NODES,
    SLOPES,
    TIMES,
    VALUES,
    WEIGHTS,
    at_nodes,
    back_substitute,
)
from infogeo.numerics.linear import Linear, basis_vectors, length
from infogeo.numerics.paths import Group, refine

# As `paths.Steady`, for a share of the way from the Fisher connection to the wanted one.
Steady: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
# Gives the map from velocities at some positions to orthonormal components.
Frame: TypeAlias = Callable[[Array], Linear]
# Takes places in the batch and times (places, ...); gives offsets on the shortest paths.
Guess: TypeAlias = Callable[[Array, Array], Array]

# The share of an element's velocity that may be in its highest modes: at the end, and on the way.
_SMOOTH, _SMOOTH_ENOUGH = 1e-6, 3e-3
# The size that those modes may have in the first guess.
_GUESS_ERROR = 0.02
# Newton's last step, as a share of the path: at the end, and on the way.
_LAST_STEP, _LAST_STEP_ON_THE_WAY = 1e-9, 1e-3
# The most that the logarithm of the pace may change over an element, for Gauss's rule to be exact.
_MOST_GROWTH = 3.0
_LEAST_STRIDE = 1e-4
_MAX_STAGES, _MAX_STEPS = 60, 8
_NUDGE = 1e-6

_FIT = np.linalg.pinv(VALUES[:, 1:-1])


def solve(
    steady: Steady,
    frame: Frame,
    in_chart: bool,
    guess: Guess,
    origins: Array,
    chords: Array,
    blur: Array,
) -> list[Group]:
    """Find the geodesics from each row of `origins` to `origins + chords`.

    With `in_chart`, sizes are judged in the chart as well as in the metric. `blur` is the relative
    error of measured accelerations, for each row.
    """
    # A short path is straighter than the rounding of the guess would be.
    spans = _sizes(frame(origins[:, None]), in_chart, chords[:, None])
    is_guessed = spans.max(axis=0) <= _GUESS_ERROR
    reached, strides = np.zeros(len(chords)), np.ones(len(chords))
    slack = np.maximum(1, blur / _LAST_STEP)

    def improve(index: Array, paths: Array, widths: Array) -> tuple[Array, Array, Array]:
        starts, roughness = origins[index, None, None], np.zeros(widths.shape)
        if (fresh := ~is_guessed[index]).any():
            paths[fresh] = _fitted(guess, index[fresh], paths[fresh], widths[fresh])
            highest = _highest_modes(frame, in_chart, starts[fresh], paths[fresh])
            # Where the chart has a boundary, a coarse fit to a sound guess may cross it.
            is_outside = np.isnan(highest) & np.isfinite(paths[fresh]).all(axis=(2, 3))
            roughness[fresh] = np.where(is_outside, 1e300, highest).max(axis=0)
            is_guessed[index[fresh]] = roughness[fresh].max(axis=1) <= _GUESS_ERROR
        active, is_done = np.flatnonzero(is_guessed[index]), np.zeros(len(index), bool)
        for _ in range(_MAX_STAGES):
            if not len(active):
                break
            at = index[active]
            shares = np.minimum(1, reached[at] + strides[at])
            trial = paths[active]
            found, rough = _newton(
                steady, frame, in_chart, starts[active], trial, widths[active], shares, slack[at]
            )
            strides[at] = np.minimum(1, strides[at] * np.where(found, 2, 0.25))
            paths[active[found]], reached[at[found]] = trial[found], shares[found]
            roughness[active[found]] = rough[found]
            is_done[active] = found & (shares == 1) & (rough.max(axis=1) <= _SMOOTH)
            is_due = found & ((shares == 1) | (rough.max(axis=1) > _SMOOTH_ENOUGH))
            active = active[~is_due & (strides[at] >= _LEAST_STRIDE)]
        strides[index[active]] = 0
        return roughness, is_done, (strides[index] >= _LEAST_STRIDE) & (roughness < np.inf).all(1)

    return refine(improve, chords)


def _fitted(guess: Guess, index: Array, paths: Array, widths: Array) -> Array:
    begins = np.cumsum(widths, axis=1) - widths
    offsets = guess(index, begins[..., None] + widths[..., None] * np.r_[0, TIMES])
    paths[:, 1:, 0] = paths[:, :-1, -1] = offsets[:, 1:, 0]
    paths[:, :, 1:-1] = _FIT @ (offsets[:, :, 1:] - VALUES[:, [0, -1]] @ paths[:, :, [0, -1]])
    return paths


def _sizes(frame: Linear, in_chart: bool, vectors: Array) -> Array:
    """Give the largest on each element, in the metric and then in the chart.

    Neither would do alone: the metric overlooks a coordinate that is about to run off.
    """
    return np.stack([length(frame(vectors)), *([length(vectors)] if in_chart else [])]).max(axis=-1)


def _highest_modes(frame: Frame, in_chart: bool, origins: Array, paths: Array) -> Array:
    here = frame(origins + at_nodes(paths)[0])
    return _sizes(here, in_chart, SLOPES[:, -3:-1] @ paths[:, :, -3:-1])


def _share(part: Array, whole: Array) -> Array:
    return np.where(part == 0, 0, part / whole).max(axis=0)


def _newton(
    steady: Steady,
    frame: Frame,
    in_chart: bool,
    origins: Array,
    paths: Array,
    widths: Array,
    shares: Array,
    slack: Array,
) -> tuple[Array, Array]:
    """Improve the paths in place. Tell which converged, and give their roughness."""
    found, roughness = np.zeros(len(paths), bool), np.zeros(widths.shape)
    active, previous = np.arange(len(paths)), np.full(len(paths), np.inf)
    for _ in range(_MAX_STEPS):
        x, v = at_nodes(paths[active])
        x += origins[active]
        here, share = frame(x), shares[active, None, None]
        speeds = _sizes(here, in_chart, v)
        accelerations, growth, slopes = _linearised(steady, here, in_chart, x, v, share)
        step = _step(v, accelerations, slopes, widths[active], m=MODES)
        paths[active] += step
        size = _share(_sizes(here, in_chart, VALUES @ step).max(axis=-1), speeds.sum(axis=-1))
        highest = _sizes(here, in_chart, SLOPES[:, -3:-1] @ paths[active, :, -3:-1])
        unevenness = _SMOOTH * (abs(growth).max(axis=-1) / _MOST_GROWTH) ** 4
        rough = _share(highest, speeds) / np.sqrt(slack[active, None])
        roughness[active] = np.maximum(rough, unevenness)
        is_last = (share.ravel() == 1) & (roughness[active].max(axis=1) <= _SMOOTH)
        found[active] = size <= np.where(is_last, _LAST_STEP * slack[active], _LAST_STEP_ON_THE_WAY)
        goes_on = ~found[active] & (size < 0.7 * previous)
        active, previous = active[goes_on], size[goes_on]
        if not len(active):
            break
    return found, roughness


def _linearised(
    steady: Steady, frame: Linear, in_chart: bool, x: Array, v: Array, share: Array
) -> tuple[Array, Array, Array]:
    """Give the acceleration, the growth, and the acceleration's derivatives in x and in v."""
    d = x.shape[-1]
    # Nudges follow the metric, which may be far narrower across some line than along it.
    axes = frame.inverse(basis_vectors(d, 3))
    spans = length(axes)[..., None] * in_chart
    in_x = _NUDGE * np.minimum(1, (1 + length(x)[..., None]) / spans)
    in_v = _NUDGE * np.minimum(length(frame(v))[..., None], length(v)[..., None] / spans)
    in_v = np.where(in_v > 0, in_v, _NUDGE)
    accelerations, growth = steady(x, np.concatenate([v[None], v + in_v * axes]), share)
    changes = np.stack([steady(x + in_x * axes, v, share)[0], accelerations[1:]]) - accelerations[0]
    slopes = frame.T(np.swapaxes(changes / np.stack([in_x, in_v]), 1, -1)).reshape(2 * d, *x.shape)
    return accelerations[0], growth[0], np.moveaxis(slopes, 0, -2)


@inlined
def _assemble(v: Array, accelerations: Array, slopes: Array, width: float, system: Array) -> None:
    """Fill one element's equations, with the right-hand side as a last column."""
    d = v.shape[1]
    for a in range(MODES):
        for i in range(d):
            row = system[a * d + i]
            row[:] = 0.0
            for node in range(NODES):
                weight = WEIGHTS[node] / width
                value, slope = weight * VALUES[node, a], weight * SLOPES[node, a]
                row[-1] -= slope * v[node, i] + value * accelerations[node, i]
                for b in range(MODES):
                    row[b * d + i] += slope * SLOPES[node, b]
                    by_x, by_v = value * VALUES[node, b], value * SLOPES[node, b]
                    for j in range(d):
                        row[b * d + j] += by_x * slopes[node, i, j] + by_v * slopes[node, d + i, j]


@inlined
def _eliminate(system: Array, first: int, last: int) -> None:
    """Eliminate unknowns by Gauss. The rows from `last` on are not complete, so none is a pivot."""
    for k in range(first, last):
        pivot = k
        for i in range(k + 1, last):
            pivot = i if abs(system[i, k]) > abs(system[pivot, k]) else pivot
        for j in range(k, system.shape[1] if pivot != k else 0):
            system[k, j], system[pivot, j] = system[pivot, j], system[k, j]
        for i in range(k + 1, len(system)):
            factor = system[i, k] / system[k, k]
            for j in range(np.uintp(k), np.uintp(system.shape[1])):
                system[i, j] -= factor * system[k, j]


@kernel("(e,n,d),(e,n,d),(e,n,r,d),(e)->(e,m,d)")
def _step(v: Array, accelerations: Array, slopes: Array, widths: Array, steps: Array) -> None:
    """Solve the linearised weak form, ∫ v·φ′ + acceleration·φ = 0 for every mode φ."""
    count, elements, _, d = v.shape
    size, inner = MODES * d, (MODES - 1) * d
    systems = np.empty((elements, size, size + 1))
    for p in range(count):
        for e in range(elements):
            _assemble(v[p, e], accelerations[p, e], slopes[p, e], widths[p, e], systems[e])
            for i in range(d if e else 0):
                systems[e, i, size] += systems[e - 1, inner + i, size]
                for j in range(d):
                    systems[e, i, j] += systems[e - 1, inner + i, inner + j]
            _eliminate(systems[e], 0 if e else d, inner)
        back_substitute(systems, steps[p].reshape(elements, size), d)
