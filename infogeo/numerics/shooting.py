"""Follow α-geodesics of a convex potential from their start, in θ, and find where they leave it.

They go in legs: an offset from a large θ could not hold a small one, and near an exit, where θ
runs off or the metric turns to noise, a flow alone would crawl for a long time.
"""

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, flows
from infogeo.numerics.jets import Jets

# The most strain of a leg, and the calls of the equations that a leg may take.
_LEG_STRAIN, _LEG_CALLS = 3.0, 150
# Legs this short, against both the time gone and the time to go, are closing in on an exit. Once
# there is known to be one, its time needs fewer digits.
_LEAST_LEG, _LEAST_LEG_TO_EXIT = 1e-8, 3e-7
_MAX_LEGS, _MAX_FAILURES = 2000, 40
_BLOCK = 256


def shoot(
    jets: Jets, alpha: float, theta: Array, velocity: Array, is_leaving: bool = False
) -> tuple[Array, Array, Array]:
    """Give θ after unit time, or NaN; the velocity; and the time for which they existed."""
    shape = np.broadcast_shapes(theta.shape, velocity.shape)
    x, v = (np.broadcast_to(a, shape).reshape(-1, shape[-1]).copy() for a in (theta, velocity))
    times, least = np.zeros(len(x)), _LEAST_LEG_TO_EXIT if is_leaving else _LEAST_LEG
    for first in range(0, len(x), _BLOCK):
        block = slice(first, first + _BLOCK)
        _follow(jets, alpha, x[block], v[block], times[block], least)
    return x.reshape(shape), v.reshape(shape), times.reshape(shape[:-1])


def _follow(jets: Jets, alpha: float, x: Array, v: Array, times: Array, least: float) -> None:
    rows, failures = np.flatnonzero(v.any(axis=-1)), np.zeros(len(x))
    longest = np.ones(len(x))
    # At a steady skewness θ would run off at twice this strain.
    most_strain = 1 / max(1 / _LEG_STRAIN, abs(1 - alpha))
    for _ in range(_MAX_LEGS):
        if not len(rows):
            return
        if failures[rows].max() > _MAX_FAILURES:
            break
        jet, left = jets(x[rows]), 1 - times[rows]
        lapse = np.minimum(np.minimum(left, longest[rows]), most_strain / jet.strain(v[rows]))
        offset, moved = _leg(jets, alpha, x[rows], v[rows] * lapse[:, None], jet.units)
        is_sound = np.isfinite(offset).all(axis=-1)
        went = rows[is_sound]
        x[went], v[went] = x[went] + offset[is_sound], (moved[:, 0] / lapse[:, None])[is_sound]
        times[went] += lapse[is_sound]
        longest[rows] = np.where(is_sound, 1.5 * longest[rows], lapse / 4)
        failures[rows] += ~is_sound
        is_lost = ~(lapse >= least * np.minimum(left, times[rows]))
        x[rows[is_lost]] = np.nan
        rows = rows[~is_lost & ~(is_sound & (lapse == left))]
    raise ConvergenceError("a geodesic is too long, or too narrow for float64, to be followed")


def _leg(jets: Jets, alpha: float, x: Array, step: Array, units: Array) -> tuple[Array, Array]:
    """Give up on what is left once it has taken too long, or all of it has met the boundary."""
    calls_left = _LEG_CALLS

    def rates(x: Array, velocities: Array) -> Array:
        nonlocal calls_left
        if calls_left <= 0:
            return velocities * np.nan
        found = (alpha - 1) / 2 * jets(x).bend(velocities, velocities)
        calls_left = 0 if np.isnan(found).any(axis=(1, 2, 3)).all() else calls_left - 1
        return found

    return flows.flow(rates, x, step[:, None], units)
