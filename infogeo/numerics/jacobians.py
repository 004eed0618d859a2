"""First derivatives of noisy functions, from few calls, with estimates of their errors.

Each coordinate of each point is a track, with its own `Ladder` of steps and two calls to a rung.
All the tracks take their rungs together, so that the calls can be made side by side.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.ladders import EPSILON, Ladder, least_step

# Takes rows (k, dim) and the point that each is near, and gives f(row) − f(point), of shape
# (k, groups, m). It is not finite where f fails. Each group chooses its own window, by its length.
Change: TypeAlias = Callable[[Array, Array], Array]

# Wiggles finer than this share of a coordinate count as noise, unless they are loud against f.
_FIRST_STEP = 1.1e-5
_MAX_RUNGS, _BISECTIONS = 20, 18
# The share of a slope that a jump nearby may put in doubt.
_BEARABLE = 0.02
_BLOCK_VALUES = 2**16


class Slopes(NamedTuple):
    values: Array  # (n, dim, groups, m)
    errors: Array  # (n, dim, groups): the length of the error; NaN where f failed on both sides
    # The same shape: true where the error is small against the slope or, if that vanishes, against
    # the curvature.
    is_trusted: Array


class _Tracks(NamedTuple):
    owners: Array
    axes: Array
    x: Array
    room: Array  # (tracks, 2): how far each may go down and up
    sizes: Array  # (tracks, groups): the length of f

    def take(self, index: Array | slice) -> "_Tracks":
        return _Tracks(*(column[index] for column in self))


@np.errstate(all="ignore")
def jacobian(
    change: Change,
    x: Array,
    ends: Array,
    here: Array,
    steps: Array | None = None,
    *,
    accuracy: float = EPSILON,
    vetted: int = 0,
) -> Slopes:
    """Differentiate at each row of x, staying between the `ends` (2, dim).

    `here`, of shape (n, groups, any), is f(x), or as long as what `change` cancels. `steps` may
    give the first step for each entry of x, where its scale is known. `accuracy` is the relative
    error that f is known to have. At the first `vetted` rows, jumps of f nearby count as errors.
    """
    owners, axes = (index.ravel() for index in np.indices(x.shape))
    room = np.stack([(x - ends[0]).ravel(), (ends[1] - x).ravel()], axis=-1)
    tracks = _Tracks(owners, axes, x.ravel(), room, length(here)[owners])
    if steps is None:
        gaps = np.where(room > 0, room, np.inf).min(axis=-1)
        steps = _FIRST_STEP * np.minimum(gaps, np.where(tracks.x, abs(tracks.x), 1))
    steps = np.maximum(steps.ravel(), least_step(tracks.x))
    count = 1 + _BLOCK_VALUES // (8 + here.shape[1] * here.shape[2])
    blocks = (slice(start, start + count) for start in range(0, x.size, count))
    found = [
        _follow(change, x, tracks.take(block), steps[block], accuracy, vetted) for block in blocks
    ]
    none = Slopes(here, here[..., 0], here[..., 0] > 0)
    wholes = map(np.concatenate, zip(*found or [none], strict=True))
    return Slopes(*(a.reshape(x.shape + a.shape[1:]) for a in wholes))


def _follow(
    change: Change, points: Array, every: _Tracks, step: Array, accuracy: float, vetted: int
) -> Slopes:
    """Add rungs until no track wants another."""
    tracks, live, reach, out = every, np.arange(len(step)), np.zeros(len(step)), None
    nodes, changes = (a[:, None] for a in _rung(change, points, tracks, step))
    for _ in range(_MAX_RUNGS):
        ladder = Ladder(nodes, changes, tracks.x, tracks.sizes, accuracy)
        step, found = ladder.next_step(tracks.room.max(axis=-1)), Slopes(*ladder.result())
        out = out or found
        for whole, part in zip(out, found, strict=True):
            whole[live] = part
        if vetted:
            reach[live] = ladder.unexplored()[:, 0]
        if not (goes_on := step < np.inf).any():
            break
        live, tracks = live[goes_on], tracks.take(goes_on)
        new = _rung(change, points, tracks, step[goes_on])
        nodes, changes = (
            np.concatenate([old[goes_on], part[:, None]], axis=1)
            for old, part in zip((nodes, changes), new, strict=True)
        )
        order = np.arange(len(live))[:, None], abs(nodes[..., 1]).argsort(axis=1)
        nodes, changes = nodes[order], changes[order]
    values, errors, is_trusted = out or found
    if len(rows := np.flatnonzero((every.owners < vetted) & (reach > 0))):
        lost = _jumps(change, points, every.take(rows), values[rows], reach[rows])
        errors[rows] += lost
        is_trusted[rows] &= lost <= _BEARABLE * length(values[rows])
    return Slopes(values, errors, is_trusted)


def _at(change: Change, points: Array, tracks: _Tracks, moves: Array) -> tuple[Array, Array]:
    """Give the moves as float64 makes them, and the changes in f."""
    rows, moved = points[tracks.owners], tracks.x + moves
    rows[np.arange(len(rows)), tracks.axes] = moved
    return moved - tracks.x, change(rows, tracks.owners)


def _jumps(change: Change, points: Array, tracks: _Tracks, slopes: Array, reach: Array) -> Array:
    """Give a jump of f within `reach`, over that distance.

    An adaptive solver is smooth between the jumps where it changes its own steps, and its slope
    there can be far from the true one. Only bisection tells that from a fast, smooth function.
    """
    down, up = tracks.room.T
    reach = np.minimum(reach, np.maximum(down, up) / 2) * np.where(up >= down, 1, -1)
    start, width, out = np.zeros(len(reach)), reach, np.zeros(slopes.shape[:2])
    high, middle = (_at(change, points, tracks, reach / n)[1] for n in (1, 2))
    low, straight = np.zeros(high.shape), slopes * reach[:, None, None]
    is_odd = length(high - 4 * middle + straight) > _BEARABLE * length(straight)
    live = np.arange(len(reach))
    for _ in range(_BISECTIONS):
        if not (keep := is_odd[:, 0]).any():
            return out
        half = slopes[live] * width[:, None, None] / 2
        is_later = (length(high - middle - half) > length(middle - low - half))[keep, :, None]
        live, low, middle, high = live[keep], low[keep], middle[keep], high[keep]
        low, high = np.where(is_later, middle, low), np.where(is_later, high, middle)
        width = width[keep] / 2
        start = start[keep] + width * is_later[:, 0, 0]
        middle = _at(change, points, tracks.take(live), start + width / 2)[1]
        is_odd = length(low + high - 2 * middle) > 0.1 * length(high - low)
    out[live] = np.where(is_odd, length(high - low), 0) / abs(reach[live, None])
    return out


def _rung(change: Change, points: Array, tracks: _Tracks, step: Array) -> tuple[Array, Array]:
    """Call f on both sides, or twice on one side where the other is closed. Note any new walls."""
    room, count = tracks.room, len(step)
    step = np.minimum(step, room.max(axis=-1) / 2)
    step = (abs(tracks.x) + step) - abs(tracks.x)  # so that the two nodes mirror each other
    step = np.where(room[:, 1] >= room[:, 0], step, -step)
    other = np.where(room.min(axis=-1) >= 2 * abs(step), -step, step * 0.6)
    nodes, changes = _at(
        change,
        points,
        tracks.take(np.arange(count).repeat(2)),
        np.stack([other, step], axis=-1).ravel(),
    )
    nodes, changes = nodes.reshape(count, 2), changes.reshape(count, 2, *changes.shape[1:])
    failed: Array = ~np.asarray(np.isfinite(length(changes)).any(axis=-1))
    if len(rows := np.flatnonzero((failed.sum(axis=-1) == 1) & (other == -step))):
        good = failed[rows, 0].astype(int)
        room[rows, (nodes[rows, good] < 0).astype(int)] = abs(step[rows])
        nodes[rows, 1], changes[rows, 1] = nodes[rows, good], changes[rows, good]
        nodes[rows, 0], changes[rows, 0] = _at(
            change, points, tracks.take(rows), nodes[rows, 1] * 0.6
        )
    return nodes, changes
