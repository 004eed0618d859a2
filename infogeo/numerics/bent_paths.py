"""Geodesics between given ends, for a connection that has no energy to minimise.

Newton's method solves the geodesic equation, starting from the shortest path and turning the
connection on by degrees. The paths keep a constant speed: in its own time such a geodesic may do
nearly all its moving in an instant.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.elements import MODES, SLOPES, TIMES, VALUES, WEIGHTS, at_nodes
from infogeo.numerics.linear import Linear, basis_vectors, length
from infogeo.numerics.paths import Group, refine

# As `paths.Steady`, for a share of the way from the Fisher connection to the wanted one.
Steady: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array]]
# Gives the map from velocities at some positions to orthonormal components.
Frame: TypeAlias = Callable[[Array], Linear]
# Takes places in the batch and times (places, ...); gives offsets on the shortest paths.
Guess: TypeAlias = Callable[[Array, Array], Array]

# The share of an element's velocity that may be in its highest modes: at the end, and on the way.
_SMOOTH, _SMOOTH_ENOUGH = 1e-7, 3e-3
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
_STIFFNESS = SLOPES.T * WEIGHTS @ SLOPES
# For the slope of the acceleration in x and in v, at each node: its weight between two modes.
_COUPLING = np.einsum("n,na,snb->snab", WEIGHTS, VALUES, np.stack([VALUES, SLOPES]))


def solve(steady: Steady, frame: Frame, guess: Guess, origins: Array, chords: Array) -> list[Group]:
    """Find the geodesics from each row of `origins` to `origins + chords`."""
    # A short path is straighter than the rounding of the guess would be.
    is_guessed = _sizes(frame(origins[:, None]), chords[:, None]).max(axis=0) <= _GUESS_ERROR
    reached, strides = np.zeros(len(chords)), np.ones(len(chords))

    def improve(index: Array, paths: Array, widths: Array) -> tuple[Array, Array, Array]:
        starts, roughness = origins[index, None, None], np.zeros(widths.shape)
        if (fresh := ~is_guessed[index]).any():
            paths[fresh] = _fitted(guess, index[fresh], paths[fresh], widths[fresh])
            roughness[fresh] = np.maximum(*_highest_modes(frame, starts[fresh], paths[fresh]))
            is_guessed[index[fresh]] = roughness[fresh].max(axis=1) <= _GUESS_ERROR
        active, is_done = np.flatnonzero(is_guessed[index]), np.zeros(len(index), bool)
        for _ in range(_MAX_STAGES):
            if not len(active):
                break
            at = index[active]
            shares = np.minimum(1, reached[at] + strides[at])
            trial = paths[active]
            found, rough = _newton(steady, frame, starts[active], trial, widths[active], shares)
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


def _sizes(frame: Linear, vectors: Array) -> Array:
    """Give the largest on each element, in the metric and then in the chart.

    Neither would do alone: the metric overlooks a coordinate that is about to run off.
    """
    return np.stack([length(frame(vectors)).max(axis=-1), abs(vectors).max(axis=(-2, -1))])


def _highest_modes(frame: Frame, origins: Array, paths: Array) -> Array:
    return _sizes(frame(origins + at_nodes(paths)[0]), SLOPES[:, -3:-1] @ paths[:, :, -3:-1])


def _share(part: Array, whole: Array) -> Array:
    return np.where(part == 0, 0, part / whole).max(axis=0)


def _newton(
    steady: Steady, frame: Frame, origins: Array, paths: Array, widths: Array, shares: Array
) -> tuple[Array, Array]:
    """Improve the paths in place. Tell which converged, and give their roughness."""
    found, roughness = np.zeros(len(paths), bool), np.zeros(widths.shape)
    active, previous = np.arange(len(paths)), np.full(len(paths), np.inf)
    for _ in range(_MAX_STEPS):
        x, v = at_nodes(paths[active])
        x += origins[active]
        here, share = frame(x), shares[active, None, None]
        speeds = _sizes(here, v)
        accelerations, growth, slopes = _linearised(steady, here, x, v, speeds.max(axis=0), share)
        step = _step(v, accelerations, slopes, widths[active])
        paths[active] += step
        size = _share(_sizes(here, VALUES @ step).max(axis=-1), speeds.sum(axis=-1))
        highest = _sizes(here, SLOPES[:, -3:-1] @ paths[active, :, -3:-1])
        unevenness = _SMOOTH * (abs(growth).max(axis=-1) / _MOST_GROWTH) ** 4
        roughness[active] = np.maximum(_share(highest, speeds), unevenness)
        is_last = (share.ravel() == 1) & (roughness[active].max(axis=1) <= _SMOOTH)
        found[active] = size <= np.where(is_last, _LAST_STEP, _LAST_STEP_ON_THE_WAY)
        goes_on = ~found[active] & (size < 0.7 * previous)
        active, previous = active[goes_on], size[goes_on]
        if not len(active):
            break
    return found, roughness


def _linearised(
    steady: Steady, frame: Linear, x: Array, v: Array, speeds: Array, share: Array
) -> tuple[Array, Array, Array]:
    """Give the acceleration, the growth, and the acceleration's derivatives in x and in v."""
    d = x.shape[-1]
    # Nudges follow the metric, which may be far narrower across some line than along it.
    moves = frame.inverse(basis_vectors(d, 3))
    scales = _NUDGE / np.maximum(
        1, abs(moves).max(axis=-1, keepdims=True) / (1 + length(x)[..., None])
    )
    moves, speeds = moves * scales, np.where(speeds > 0, speeds, 1)[..., None, None]
    accelerations, growth = steady(x, np.concatenate([v[None], v + moves * speeds]), share)
    changes = np.stack([steady(x + moves, v, share)[0], accelerations[1:]]) - accelerations[0]
    changes[1] /= speeds
    slopes = frame.T(np.swapaxes(changes / scales, 1, -1))
    return accelerations[0], growth[0], slopes


def _step(v: Array, accelerations: Array, slopes: Array, widths: Array) -> Array:
    """Solve the linearised weak form, ∫ v·φ′ + acceleration·φ = 0 for every mode φ."""
    from scipy.linalg import solve_banded

    count, elements, _, d = v.shape
    size, stride = MODES * d, (MODES - 1) * d
    residuals = SLOPES.T * WEIGHTS @ v + VALUES.T * WEIGHTS @ accelerations
    residuals = residuals.reshape(count, elements, size) / widths[..., None]
    blocks = np.tensordot(slopes, _COUPLING, ((0, 4), (0, 1))).transpose(1, 2, 4, 0, 5, 3)
    blocks = blocks.reshape(count, elements, size, size) + np.kron(_STIFFNESS, np.eye(d))
    blocks /= widths[..., None, None]
    # All paths are solved as one banded system, so one that is lost must not spoil the rest.
    lost = ~np.isfinite(blocks.sum(axis=(1, 2, 3)) + residuals.sum(axis=(1, 2)))
    blocks[lost], residuals[lost] = np.eye(size), 0
    # Neighbours add their equations for the end that they share. A path's own ends stay put.
    blocks[:, 1:, :d, :d] += blocks[:, :-1, -d:, -d:]
    blocks[:, :-1, -d:, -d:] = blocks[:, 1:, :d, :d]
    residuals[:, 1:, :d] += residuals[:, :-1, -d:]
    residuals[:, :-1, -d:] = residuals[:, 1:, :d]
    for element, end in ((0, np.s_[:d]), (-1, np.s_[-d:])):
        blocks[:, element, :, end] = residuals[:, element, end] = 0
        blocks[:, element, end] = np.eye(size)[end]

    unknowns = elements * stride + d
    places = np.add.outer(unknowns * np.arange(count), stride * np.arange(elements))
    places = places[..., None] + np.arange(size)
    band, right = np.zeros((2 * size - 1, count * unknowns)), np.zeros(count * unknowns)
    band[size - 1 + np.subtract.outer(*[np.arange(size)] * 2), places[..., None, :]] = blocks
    right[places] = -residuals
    step = solve_banded((size - 1, size - 1), band, right, check_finite=False)[places]
    step[lost] = np.nan
    return step.reshape(count, elements, MODES, d)
