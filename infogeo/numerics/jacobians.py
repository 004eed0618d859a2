"""First derivatives of noisy functions, from few calls, with estimates of their errors.

Each coordinate of each point is a track, with a ladder of steps and two calls to a rung. The
difference quotients of neighbouring rungs are extrapolated to a step of zero. Dropping the finest
nodes of such a window shows its error, be that from noise, truncation or a kink. New rungs first
scout for the noise and the curvature, and then fill in where those two balance.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infogeo.numerics import Array

# Takes rows (k, dim) and the point that each is near, and gives f(row) − f(point), of shape
# (k, groups, m). It is not finite where f fails. Each group chooses its own window, by its length.
Change: TypeAlias = Callable[[Array, Array], Array]

# Relative errors: at which a track stops, up to which it is trusted, and up to which it shows
# a smooth function at all.
_GOAL, TRUSTED, _SEEN = 2e-11, 5e-2, 0.15
# Wiggles finer than this share of a coordinate count as noise, unless they are loud against f.
_FIRST_STEP, _LOUD = 1.1e-5, 1e-3
# Ratios between rungs. Simple ones would let a rounded or periodic function look straight.
_RATIO, _LEAP = 2.618034, 97.31707
_MAX_RUNGS = 20
_BLOCK_VALUES = 2**18
_EPSILON = np.finfo(float).eps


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
    steps = np.maximum(steps.ravel(), 4 * np.spacing(abs(tracks.x)))
    count = 1 + _BLOCK_VALUES // (8 + here.shape[1] * here.shape[2])
    blocks = (slice(start, start + count) for start in range(0, x.size, count))
    found = [_follow(change, x, tracks.take(block), steps[block]) for block in blocks]
    none = Slopes(here, here[..., 0], here[..., 0] > 0)
    wholes = map(np.concatenate, zip(*found or [none], strict=True))
    return Slopes(*(a.reshape(x.shape + a.shape[1:]) for a in wholes))


def length(vectors: Array) -> Array:
    return np.sqrt(np.vecdot(vectors, vectors))


def _follow(change: Change, points: Array, tracks: _Tracks, step: Array) -> Slopes:
    """Add rungs until no track wants another."""
    live, out = np.arange(len(step)), None
    nodes, changes = (a[:, None] for a in _rung(change, points, tracks, step))
    for _ in range(_MAX_RUNGS):
        ladder = _Ladder(nodes, changes, tracks)
        step = ladder.next_step()
        found = ladder.slopes()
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


def _windows(nodes: Array, changes: Array, rungs: int) -> tuple[Array, Array]:
    """Give the slope from each run of rungs, and how far each of its two finest nodes moves that.

    Both are multiplied by the finest step, which keeps their squares within float64.
    """
    count, width, (*_, groups, m) = len(nodes), 2 * rungs, changes.shape
    t = sliding_window_view(nodes.reshape(count, -1), width, axis=1)[:, ::2]
    values = sliding_window_view(changes.reshape(count, -1, groups * m), width, axis=1)[:, ::2]
    factors = t[..., :, None] / (t[..., :, None] - t[..., None, :])
    factors[..., range(width), range(width)] = 1
    lagrange = np.triu(np.cumprod(factors[..., ::-1, :], axis=-2)[..., ::-1, :][..., :3, :])
    lagrange[..., 1:, :] -= lagrange[..., :-1, :].copy()
    sums = (lagrange * (abs(t[..., 1:2]) / t)[..., None, :]) @ values.mT
    sums = sums.reshape(*sums.shape[:3], groups, m)
    return sums[:, :, 0], length(sums[:, :, 1:])


class _Ladder:
    """What the rungs so far tell. Arrays have axes for tracks, rungs or windows, and groups."""

    def __init__(self, nodes: Array, changes: Array, tracks: _Tracks) -> None:
        self.tracks, self.steps = tracks, abs(nodes[..., 1:])
        count = nodes.shape[1]
        sizes = range(1, min(count, 3) + 1)
        self.estimates, terms = zip(*(_windows(nodes, changes, n) for n in sizes), strict=True)
        self.bends = terms[0][:, :, 0]
        self.moves = np.hypot(length(self.estimates[0]), self.bends)
        # For each rung, the best window that starts there. A lone rung is all error.
        self.misses, self.noises = self.moves.copy(), self.moves.copy()
        self.widths = np.zeros(self.moves.shape, int)
        self.gaps = np.zeros(self.moves.shape)
        for width, term in enumerate(terms[1:], 1):
            miss, rungs = term.sum(axis=2), np.s_[:, : count - width]
            is_better = miss < self.misses[rungs]
            for whole, part in (
                (self.misses, miss),
                (self.noises, 2 * term[:, :, 0]),
                (self.widths, width),
            ):
                np.copyto(whole[rungs], part, where=is_better)
            if width == 1:
                self.gaps[:, 1:] = term[:, :, 1]
        self._choose()

    def _choose(self) -> None:
        # A function that stands still at the finest step is rounded, perhaps to its least move.
        least = np.where(self.moves > 0, self.moves, np.inf).min(axis=1)
        grain = np.maximum(np.where(self.moves[:, 0] == 0, least, 0), _EPSILON * self.tracks.sizes)
        self.noises = np.where(self.moves > 0, np.fmax(self.noises, grain[:, None]), 0)
        self.crooks = np.nan_to_num(np.maximum(self.bends, grain[:, None]) / self.moves, nan=1.0)
        # Noise that a fine window shows is there for the coarse ones too, even if they hide it.
        self.misses = np.maximum(self.misses, np.maximum.accumulate(self.noises, axis=1))
        errors = np.where(self.misses < _SEEN * self.moves, self.misses / self.steps, np.inf)
        # Above steps that are too long for it, a function may look smooth again.
        sure = np.where(self.misses < 1e-3 * self.moves, errors, np.inf)
        has_risen = self.misses / self.steps > 30 * np.minimum.accumulate(sure, axis=1)
        errors[np.logical_or.accumulate(has_risen, axis=1)] = np.inf
        self.is_seen = errors.min(axis=1) < np.inf
        rung = np.where(self.is_seen, errors.argmin(axis=1), (self.moves > 0).argmax(axis=1))
        track, group = np.indices(rung.shape, sparse=True)
        self.best = track, rung, group
        self.step, self.miss = self.steps[track, rung, 0], self.misses[self.best]

    def slopes(self) -> Slopes:
        track, rung, group = self.best
        values = self.estimates[0][self.best]
        for width, estimates in enumerate(self.estimates[1:], 1):
            wider = estimates[track, rung.clip(max=estimates.shape[1] - 1), group]
            np.copyto(values, wider, where=(self.widths[self.best] == width)[..., None])
        is_trusted = self.miss <= TRUSTED * self.moves[self.best]
        # Of noise, the two terms show about three times what is left in the slope.
        return Slopes(values / self.step[..., None], self.miss / self.step / 2, is_trusted)

    def next_step(self) -> Array:
        """Give the finest step that any group wants, or inf."""
        size, sizes = abs(self.tracks.x)[:, None], self.tracks.sizes
        bottom, top, move = self.steps[:, 0], self.steps[:, -1], self.moves[self.best]
        least = np.where(size > 0, 4 * np.spacing(size), 1e-40)
        most = self.tracks.room.max(axis=-1, keepdims=True) / 2
        # Beyond this step a user's function may be slow or senseless, and little is to be gained.
        ample = np.fmax(size / 4, 0.05 * self.step * sizes / move)
        is_faint = self.moves[:, -1] <= 0.01 * sizes
        far = np.where(size > 0, np.maximum(np.where(is_faint, 1e5, 1) * size, 1), 1e30)
        ample = np.where(self.is_seen, ample, far)
        ample = np.minimum(ample, most / _RATIO)

        # Aim where noise and truncation balance; before any window holds, at the straightest rung.
        track, rung, group = self.best
        below = self.noises[track, (rung - 1).clip(0), group]
        noise = np.fmin(self.noises[self.best], np.where(below > 0, below, np.inf))
        scale = self._scale(10 * noise)
        ideal = np.fmin(0.6 * scale * (noise * self.step / move / scale) ** 0.2, ample)
        above = self.steps[track, (rung + 1).clip(max=self.steps.shape[1] - 1), 0]
        is_truncated = (self.miss > 10 * noise) & (above < 4 * self.step)
        ideal = np.where(is_truncated, np.minimum(ideal, self.step / _RATIO), ideal)
        bends = self.crooks
        straightest = self.steps[track, bends.argmin(axis=1), 0]
        ideal = np.where(self.is_seen, np.maximum(ideal, least), straightest / _RATIO)
        wanted = ideal[..., None] * _RATIO ** np.arange(3)
        is_new = (abs(np.log(wanted[:, None] / self.steps[..., None])) > np.log(1.6)).all(axis=1)
        is_new &= (wanted >= least[..., None]) & (wanted < 1.01 * most[..., None])
        is_new[..., 2] &= (self.step < ideal / 1.6) | (self.miss > 3 * noise) | ~self.is_seen
        step = np.where(is_new, wanted, np.inf).min(axis=-1)
        step[~self.is_seen & (bends.min(axis=1) > 0.3)] = np.inf

        leap = top * np.fmax(_LEAP, 1e-7 * sizes / self.moves[:, -1])
        still = np.where(top < size / 4, _LEAP * top, np.maximum(1e6 * top, 1e-30))
        leap = np.minimum(np.where(self.moves[:, -1] == 0, still, leap), ample)
        leap = np.where((top < size / 4) & (leap < 100 * size), np.minimum(leap, size / 2), leap)
        climbs = np.where(self.is_seen, scale == np.inf, (straightest == top) | (step == np.inf))
        climbs |= is_faint & (step == np.inf) & (self.miss > 1e-3 * move)
        climbs &= (top < ample / 1.6) & ~np.isnan(self.moves[:, -1])

        # What passes for loud noise may be the function itself, at a finer scale.
        roughness = self.misses[:, 0] if bends.shape[1] > 2 else self.bends[:, 0]
        is_rough = ~(roughness <= _LOUD * sizes + 1e-9) & ~(self.misses < _SEEN * self.moves)[:, 0]
        is_rough &= (step == np.inf) | self.is_seen | (bends[:, 0] > 0.3)
        is_rough |= ~self.is_seen & ~climbs & (step == np.inf) & (self.moves[:, 0] != 0)
        step = np.where(self.miss < _GOAL * move, np.inf, np.where(climbs, leap, step))
        is_rough |= (step == np.inf) & (self.step == bottom) & (self.miss > 1e3 * _GOAL * move)
        lower = np.maximum(bottom / np.where(size > 0, _LEAP, _LEAP**2), least)
        return np.where(is_rough & (bottom > _RATIO * least), lower, step).min(axis=-1)

    def _scale(self, loud: Array) -> Array:
        """Give the step over which f turns, from the finest rung where noise does not hide it."""
        odd = np.sqrt(6 * self.gaps * self.steps / np.roll(self.steps, 1, axis=1) / self.moves)
        turns = np.where(self.bends > loud[:, None], 2 * self.bends / self.moves, 0)
        turns = np.maximum(turns, np.where(self.gaps > loud[:, None], np.minimum(odd, 2), 0))
        turns[np.isnan(self.moves)] = 2
        track, rung, group = self.best[0], (turns > 0).argmax(axis=1), self.best[2]
        return self.steps[track, rung, 0] / turns[track, rung, group]
