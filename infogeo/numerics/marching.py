"""Integrate a positive density along a line: to a given end, or until a given total.

Every row has its own steps, and one call of the density serves all the nodes of all. The line may
stop anywhere, beyond which the density is NaN.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.panels import NODES, interval_rule
from infogeo.numerics.quadrature import TOLERANCE

LogDensity: TypeAlias = Callable[[Array], Array]

# Between neighbouring nodes the density may change by this many e-folds: no peak can hide there.
_MOST_CHANGE = 6.0
# A row gives up once this many steps have overshot the line while it was gaining next to nothing.
_MAX_MISSES = 5
_MAX_STEPS = 1500
_BLOCK = 4096


def integral(log_density: LogDensity, starts: Array, ends: Array, *limits: Array) -> Array:
    """Integrate from `starts` to `ends`; NaN for a failure."""
    reached, total = march(log_density, starts, ends, np.copysign(np.inf, ends - starts), *limits)
    return np.where(np.isnan(reached), np.nan, total)


def march(
    log_density: LogDensity,
    starts: Array,
    ends: Array,
    totals: Array,
    noise: Array | float = 0.0,
    longest: Array | float = np.inf,
) -> tuple[Array, ...]:
    """Go towards `ends` until the integral, which has the sign of the way, reaches `totals`.

    Give where that is, or else the end, or NaN if the line stops first; and the integral so far.
    `noise` is the relative error of the density, and `longest` limits the steps.
    """
    given = np.stack(
        np.broadcast_arrays(starts, ends, totals, np.maximum(TOLERANCE / 5, noise), longest)
    )
    rows, out = given.reshape(5, -1), np.empty((2, given[0].size))
    for first in range(0, rows.shape[1], _BLOCK):
        out[:, first : first + _BLOCK] = _march(log_density, *rows[:, first : first + _BLOCK])
    return tuple(part.reshape(given.shape[1:]) for part in out)


def _march(
    log_density: LogDensity, starts: Array, ends: Array, totals: Array, slack: Array, longest: Array
) -> Array:
    x, (gathered, last_gain, misses) = starts.copy(), np.zeros((3, len(starts)))
    strides, density = longest.copy(), np.ones(len(x))
    is_done = (starts == ends) | (totals == 0)
    rows = np.flatnonzero(~is_done & ~np.isnan(starts + ends + totals))
    if len(aimed := rows[np.isfinite(totals[rows])]):
        density[aimed] = np.exp(log_density(starts[aimed]))
    for _ in range(_MAX_STEPS):
        if not len(rows):
            break
        here, wanted = x[rows], totals[rows] - gathered[rows]
        newton = wanted / density[rows]
        there = here + newton.clip(-strides[rows], strides[rows])
        there = np.where((there - ends[rows]) * np.sign(totals[rows]) > 0, ends[rows], there)
        logs, gain, error = _panel(log_density, here, there)
        allowed = slack[rows] * (abs(gathered[rows]) + abs(gain))
        change = abs(np.diff(logs)).max(axis=-1)
        is_modest = (abs(gain) / 1.5 <= abs(wanted)) | (there == np.nextafter(here, there))
        is_fine = (error <= allowed) & (change <= _MOST_CHANGE) & is_modest
        growth = np.fmin((allowed / error) ** (2 / NODES), _MOST_CHANGE / change).clip(0.5, 4)
        strides[rows] = np.minimum(
            abs(there - here) * np.where(is_fine, growth, 0.25), longest[rows]
        )
        # A step that leaves the line almost at once was only a wild guess.
        is_miss = np.isnan(change) & np.isfinite(logs[:, 3])
        misses[rows] += is_miss & (abs(last_gain[rows]) < 5 * slack[rows] * abs(wanted))

        went, rest = rows[is_fine], wanted - gain
        x[went], density[went] = there[is_fine], np.exp(logs[is_fine, -1])
        gathered[went] += gain[is_fine]
        last_gain[went] = gain[is_fine]
        is_done[went] = ((there == ends[rows]) & (rest * np.sign(totals[rows]) >= 0))[is_fine]
        # Over a last step this short, the density is constant.
        finish = rest / density[rows]
        is_near = abs(finish) * change <= 1e-9 * abs(there - here)
        is_near = is_near & (abs(rest) <= 1e-8 * abs(totals[rows])) | (
            abs(finish) <= abs(np.spacing(there))
        )
        is_near &= is_fine & ~is_done[rows] & np.isfinite(finish)
        near = rows[is_near]
        x[near], gathered[near], is_done[near] = x[near] + finish[is_near], totals[near], True
        can_move = (x[rows] + strides[rows] != x[rows]) & np.isfinite(strides[rows])
        can_move &= ~np.isnan(logs[:, 0])
        rows = rows[~is_done[rows] & can_move & (misses[rows] < _MAX_MISSES)]
    return np.array([np.where(is_done, x, np.nan), gathered])


def _panel(log_density: LogDensity, here: Array, there: Array) -> tuple[Array, Array, Array]:
    """Give the log-density at the nodes, the integral, and a bound on its error."""
    times, rule = interval_rule()
    logs = log_density(here[:, None] + (there - here)[:, None] * times)
    top = logs.max(axis=-1)
    sums = np.exp(logs - top[:, None]) @ rule * ((there - here) * np.exp(top))[:, None]
    return logs, np.where(np.isinf(sums[:, 0]), np.nan, sums[:, 0]), abs(sums[:, 1:4]).sum(axis=-1)
