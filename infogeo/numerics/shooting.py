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
# Legs this short, against both the time gone and the time to go, are closing in on an exit.
_LEAST_LEG = 1e-8
# The time of a known exit is extrapolated from the legs, until it changes this little.
_EXIT_TOLERANCE = 3e-7
_MAX_LEGS, _MAX_FAILURES = 2000, 40
_BLOCK = 256


def shoot(
    jets: Jets, alpha: float, theta: Array, velocity: Array, is_leaving: bool = False
) -> tuple[Array, Array, Array]:
    """Give θ after unit time, or NaN; the velocity; and the time for which they existed."""
    shape = np.broadcast_shapes(theta.shape, velocity.shape)
    x, v = (np.broadcast_to(a, shape).reshape(-1, shape[-1]).copy() for a in (theta, velocity))
    times = np.zeros(len(x))
    for first in range(0, len(x), _BLOCK):
        block = slice(first, first + _BLOCK)
        _follow(jets, alpha, x[block], v[block], times[block], is_leaving)
    return x.reshape(shape), v.reshape(shape), times.reshape(shape[:-1])


def _follow(jets: Jets, alpha: float, x: Array, v: Array, times: Array, is_leaving: bool) -> None:
    rows, failures = np.flatnonzero(v.any(axis=-1)), np.zeros(len(x))
    longest, (previous, horizon) = np.ones(len(x)), np.full((2, len(x)), np.nan)
    # At a steady skewness θ would run off at twice this strain.
    most_strain = 1 / max(1 / _LEG_STRAIN, abs(1 - alpha))
    for _ in range(_MAX_LEGS):
        if not len(rows):
            return
        jet, left = jets(x[rows]), 1 - times[rows]
        if failures[rows].max() > _MAX_FAILURES or jet.is_blurred(x[rows]).any():
            break
        lapse = np.minimum(np.minimum(left, longest[rows]), most_strain / jet.strain(v[rows]))
        offset, moved = _leg(jets, alpha, x[rows], v[rows] * lapse[:, None], jet.units)
        is_sound = np.isfinite(offset).all(axis=-1)
        went = rows[is_sound]
        x[went], v[went] = x[went] + offset[is_sound], (moved[:, 0] / lapse[:, None])[is_sound]
        times[went] += lapse[is_sound]
        longest[rows] = np.where(is_sound, 1.5 * longest[rows], lapse / 4)
        failures[rows] += ~is_sound
        is_lost = ~(lapse >= _LEAST_LEG * np.minimum(left, times[rows]))
        if is_leaving:
            limit = np.where(is_sound, times[rows] + lapse**2 / (previous[rows] - lapse), np.nan)
            is_settled = abs(limit - horizon[rows]) < _EXIT_TOLERANCE * limit
            is_settled &= abs(limit - times[rows]) < 1e-3 * limit
            previous[rows], horizon[rows], is_lost = lapse, limit, is_lost | is_settled
            times[rows[is_settled]] = limit[is_settled]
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

    return flows.flow(rates, x, step[:, None], units)[:2]
