"""Where a function, minimised over all its arguments but one, has risen by a given amount."""

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.scoring import Problem, minimise

_MAX_STEPS, _MAX_FAILURES = 300, 40
# In the root of twice the rise: the aim, and a change that counts as none.
_AIM, _LEVEL = 1e-9, 1e-4
# A level profile is followed this many times as far as its scale, or as near to an open end.
_FAR = 1e6


class Higher(Exception):
    """The start is not the minimum. The argument is a better point."""


class Lost(Exception):
    """The profile cannot be followed. The argument is its last point."""


def crossing(
    problem: Problem, ends: Array, axis: int, side: int, x: Array, cov: Array, radius: Array
) -> Array:
    """Go down (side 0) or up from the minima x, until the rise is radius²/2 or the range ends.

    `cov` is about the column of the inverse Hessian for that axis.
    """
    k, sign, end = len(x), 2 * side - 1, ends[side, axis]
    least, origin, sd = problem.value(x, np.arange(k)), x[:, axis], np.sqrt(cov[:, axis])
    is_told = (sd > 0) & (sd < np.inf)
    scale = np.where(is_told, radius * sd, np.where(origin == 0, 1, abs(origin)) / 10)
    trend = np.where(is_told[:, None], cov / cov[:, axis, None], 0)
    # The farthest point known to be inside, the nearest outside, and the last one with its root.
    inner, outer, last, root = x.copy(), np.full(k, sign * np.inf), origin.copy(), np.zeros(k)
    goal, failures = origin + sign * scale, np.zeros(k, int)
    is_open, found = np.zeros(k, bool), np.where(origin == end, end, np.nan)
    for _ in range(_MAX_STEPS):
        if not len(live := np.flatnonzero(np.isnan(found) & (radius > 0))):
            return found
        here = inner[live, axis]
        limit = np.where(is_open[live], end + (here - end) / 10, end)
        at = np.where(sign * (goal[live] - limit) > 0, limit, goal[live])
        guess = (inner[live] + (at - here)[:, None] * trend[live]).clip(*ends)
        guess[:, axis] = at
        point, value, is_least = _held(problem, guess, inner[live], live, ends, axis)
        if (is_higher := value < least[live] - 1e-4 - 1e-12 * abs(least[live])).any():
            raise Higher(point[is_higher][0])
        new = np.sqrt(2 * np.maximum(value - least[live], 0))
        is_in = new < radius[live]
        is_out = ~is_in & is_least & (new < np.inf)
        is_good, miss = is_in | is_out, radius[live] - new

        moved = live[is_in & (at != here)]
        trend[moved] = ((point - inner[live]) / (at - here)[:, None])[is_in & (at != here)]
        inner[live[is_in]], outer[live[is_out]] = point[is_in], at[is_out]
        is_open[live] |= ~is_good & (at == end)
        failures[live] += ~is_good
        near, far, gone = inner[live, axis], outer[live], abs(at - origin[live])
        secant = at + miss * (at - last[live]) / (new - root[live])
        is_between = (sign * (secant - near) > 0) & (sign * (far - secant) > 0)
        onward = at + sign * np.where(is_between, abs(secant - at), np.inf).clip(max=3 * gone)
        closer = np.where(is_between, secant, (near + far) / 2)
        goal[live] = np.select([~is_good, np.isinf(far)], [(here + at) / 2, onward], closer)

        is_far = gone > _FAR * np.maximum(scale[live], abs(origin[live]))
        is_beyond = is_far if np.isinf(end) else _FAR * abs(end - at) < gone
        is_level = is_beyond & np.isinf(far) & (new - root[live] < _LEVEL * miss)
        is_pinned = abs(far - near) <= _AIM * np.minimum(gone, abs(end - at)) + 2 * abs(
            np.spacing(at)
        )
        is_there = is_good & ((abs(miss) < _AIM) | is_pinned)
        found[live] = np.select([is_in & ((at == end) | is_level), is_there], [end, at], np.nan)
        last[live[is_good]], root[live[is_good]] = at[is_good], new[is_good]
        if (failures > _MAX_FAILURES).any():
            raise Lost(inner[failures.argmax()])
    raise Lost(inner[live[0]])


def _held(
    problem: Problem, guess: Array, spare: Array, rows: Array, ends: Array, axis: int
) -> tuple[Array, Array, Array]:
    """Minimise over the other axes, from the better of two starts. Tell where that succeeded."""
    value = problem.value(guess, rows)
    if guess.shape[1] == 1:
        return guess, value, np.isfinite(value)
    is_held = np.arange(guess.shape[1]) == axis
    spare = np.where(is_held, guess, spare)
    start = np.where(
        (np.isnan(value) | (problem.value(spare, rows) < value))[:, None], spare, guess
    )
    found = minimise(problem, start, rows, np.where(is_held, start, ends[:, None]))
    return found.x, found.value, found.is_found
