"""First derivatives of noisy functions, from few calls, with estimates of their errors.

Each coordinate of each point is a track, with its own `Ladder` of steps and two calls to a rung.
All the tracks take their rungs together, so that the calls can be made side by side.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.ladders import Ladder, least_step

# Takes rows (k, dim) and the point that each is near, and gives f(row) − f(point), of shape
# (k, groups, m). It is not finite where f fails. Each group chooses its own window, by its length.
Change: TypeAlias = Callable[[Array, Array], Array]

# Wiggles finer than this share of a coordinate count as noise, unless they are loud against f.
_FIRST_STEP = 1.1e-5
_MAX_RUNGS = 20
_BLOCK_VALUES = 2**18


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
    change: Change, x: Array, ends: Array, here: Array, steps: Array | None = None
) -> Slopes:
    """Differentiate at each row of x, staying between the `ends` (2, dim).

    `here`, of shape (n, groups, any), is f(x), or as long as what `change` cancels. `steps` may
    give the first step for each entry of x, where its scale is known.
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
    found = [_follow(change, x, tracks.take(block), steps[block]) for block in blocks]
    none = Slopes(here, here[..., 0], here[..., 0] > 0)
    wholes = map(np.concatenate, zip(*found or [none], strict=True))
    return Slopes(*(a.reshape(x.shape + a.shape[1:]) for a in wholes))


def _follow(change: Change, points: Array, tracks: _Tracks, step: Array) -> Slopes:
    """Add rungs until no track wants another."""
    live, out = np.arange(len(step)), None
    nodes, changes = (a[:, None] for a in _rung(change, points, tracks, step))
    for _ in range(_MAX_RUNGS):
        ladder = Ladder(nodes, changes, tracks.sizes)
        step, found = ladder.next_step(tracks.x, tracks.room.max(axis=-1)), Slopes(*ladder.result())
        out = out or found
        for whole, part in zip(out, found, strict=True):
            whole[live] = part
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
    return out or found


def _rung(change: Change, points: Array, tracks: _Tracks, step: Array) -> tuple[Array, Array]:
    """Call f on both sides, or twice on one side where the other is closed. Note any new walls."""

    def at(which: Array, moves: Array) -> tuple[Array, Array]:
        rows, moved = points[tracks.owners[which]], tracks.x[which] + moves
        rows[np.arange(len(which)), tracks.axes[which]] = moved
        return moved - tracks.x[which], change(rows, tracks.owners[which])

    room, count = tracks.room, len(step)
    step = np.minimum(step, room.max(axis=-1) / 2)
    step = (abs(tracks.x) + step) - abs(tracks.x)  # so that the two nodes mirror each other
    step = np.where(room[:, 1] >= room[:, 0], step, -step)
    other = np.where(room.min(axis=-1) >= 2 * abs(step), -step, step * 0.6)
    nodes, changes = at(np.arange(count).repeat(2), np.stack([other, step], axis=-1).ravel())
    nodes, changes = nodes.reshape(count, 2), changes.reshape(count, 2, *changes.shape[1:])
    failed: Array = ~np.asarray(np.isfinite(length(changes)).any(axis=-1))
    if len(rows := np.flatnonzero((failed.sum(axis=-1) == 1) & (other == -step))):
        good = failed[rows, 0].astype(int)
        room[rows, (nodes[rows, good] < 0).astype(int)] = abs(step[rows])
        nodes[rows, 1], changes[rows, 1] = nodes[rows, good], changes[rows, good]
        nodes[rows, 0], changes[rows, 0] = at(rows, nodes[rows, 1] * 0.6)
    return nodes, changes
