"""What a ladder of steps tells about a derivative, and where its next rung should go.

The difference quotients of neighbouring rungs are extrapolated to a step of zero. Dropping the
finest nodes of such a window shows its error, be that from noise, truncation or a kink. New rungs
first scout for the noise and the curvature, and then fill in where those two balance.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from infogeo.numerics import Array
from infogeo.numerics.arrays import length

# The error of a window against the move at its finest rung: at which the search stops, up to which
# the slope is trusted, and up to which a smooth function is seen at all.
_GOAL, _TRUSTED, _SEEN = 2e-11, 0.05, 0.15
# Wiggles of this share of f may be the function itself, and not noise.
_LOUD = 1e-3
# Ratios between rungs. Simple ones would let a rounded or periodic function look straight.
_RATIO, _LEAP = 2.618034, 97.31707
EPSILON = float(np.finfo(float).eps)


def least_step(x: Array) -> Array:
    return np.where(x, 4 * np.spacing(abs(x)), 1e-40)


class Ladder:
    """Rungs from fine to coarse. Arrays have axes for tracks, then rungs if any, then groups.

    `nodes` (tracks, rungs, 2) are the moves from x, `changes` (tracks, rungs, 2, groups, m) those
    of f, and `sizes` the lengths of f, whose relative error is at least `accuracy`. Everything is
    kept as a change in f, not as a slope.
    """

    def __init__(
        self, nodes: Array, changes: Array, x: Array, sizes: Array, accuracy: float
    ) -> None:
        self._x = abs(x)[:, None]
        self._steps, self._sizes, count = abs(nodes[..., 1:]), sizes, nodes.shape[1]
        windows = (_windows(nodes, changes, rungs) for rungs in range(1, min(count, 3) + 1))
        self._estimates, terms = zip(*windows, strict=True)
        self._bends = terms[0][:, :, 0]
        self._moves = moves = np.hypot(length(self._estimates[0]), self._bends)
        # The best window that starts at each rung. A lone rung is all error.
        misses, noises, self._widths = moves.copy(), moves.copy(), np.zeros(moves.shape, int)
        self._gaps = np.zeros(moves.shape)  # between the slopes of a rung and of the one below
        for width, term in enumerate(terms[1:], 1):
            miss, rungs = term.sum(axis=2), np.s_[:, : count - width]
            is_better = miss < misses[rungs]
            for whole, part in ((misses, miss), (noises, 2 * term[:, :, 0]), (self._widths, width)):
                np.copyto(whole[rungs], part, where=is_better)
            if width == 1:
                self._gaps[:, 1:] = term[:, :, 1]

        # A function that stands still at the finest step is rounded, perhaps to its least move.
        least = np.where(moves > 0, moves, np.inf).min(axis=1)
        grain = np.maximum(np.where(moves[:, 0] == 0, least, 0), accuracy * sizes)[:, None]
        self._noises = np.where(moves > 0, np.fmax(noises, grain), 0)
        self._crooks = np.fmin(np.maximum(self._bends, grain) / moves, 1)
        # Noise that a fine window shows is there for the coarse ones too, even if they hide it.
        self._misses = np.maximum(misses, np.maximum.accumulate(self._noises, axis=1))
        self._choose()

    def _choose(self) -> None:
        misses, moves, errors = self._misses, self._moves, self._misses / self._steps
        # Above steps that are too long for it, a function may look smooth again.
        sure = np.minimum.accumulate(np.where(misses < 1e-3 * moves, errors, np.inf), axis=1)
        is_beyond = np.logical_or.accumulate(errors > 30 * sure, axis=1)
        errors = np.where((misses < _SEEN * moves) & ~is_beyond, errors, np.inf)
        self._is_seen = errors.min(axis=1) < np.inf
        rung = np.where(self._is_seen, errors.argmin(axis=1), (moves > 0).argmax(axis=1))
        track, group = np.indices(rung.shape, sparse=True)
        self._best = best = track, rung, group
        self._step, self._miss, self._move = self._step_of(rung), misses[best], moves[best]
        # A coordinate that cancels in f leaves only rounding, which grows with the coordinate.
        growth = 1 + self._steps / np.where(self._x, self._x, 1)[:, None]
        is_rounding = np.fmax.reduce(moves / growth, axis=1) <= 16 * EPSILON * self._sizes
        self._is_idle = is_rounding & ~self._is_seen
        below = self._noises[track, np.maximum(rung - 1, 0), group]
        self._noise = np.fmin(self._noises[best], np.where(below > 0, below, np.inf))
        self._scale = self._turning_step(10 * self._noise)

    def _step_of(self, rung: Array) -> Array:
        return self._steps[np.arange(len(rung))[:, None], rung, 0]

    def _above(self) -> Array:
        return self._step_of(np.minimum(self._best[1] + 1, self._steps.shape[1] - 1))

    def result(self) -> tuple[Array, Array, Array]:
        """Give the best slopes, their errors, and where they can be trusted."""
        track, rung, group = self._best
        values = self._estimates[0][self._best]
        for width, estimates in enumerate(self._estimates[1:], 1):
            wider = estimates[track, np.minimum(rung, estimates.shape[1] - 1), group]
            np.copyto(values, wider, where=(self._widths[self._best] == width)[..., None])
        # Of noise, a window's miss shows three or four times what is left in the slope.
        errors = self._miss / self._step / 2
        values[self._is_idle] = 0
        is_trusted = self._is_idle | (self._miss <= _TRUSTED * self._move)
        return values / self._step[..., None], np.where(self._is_idle, 0, errors), is_trusted

    def unexplored(self) -> Array:
        """Give how far the slope should stand for f, where the steps were far shorter; else 0."""
        is_fine = self._is_seen & (self._step < 0.005 * self._x)
        return np.where(is_fine, np.minimum(0.03 * self._x, 10 * self._scale), 0)

    def next_step(self, room: Array) -> Array:
        """Give the finest step that any group wants, or inf. `room` is that on the wider side."""
        size, least, most = self._x, least_step(self._x), room[:, None] / 2
        bottom, top, is_seen = self._steps[:, 0], self._steps[:, -1], self._is_seen
        is_faint = self._moves[:, -1] <= 0.01 * self._sizes
        # Beyond this step a user's function may be slow or senseless, and little is to be gained.
        far = np.where(size, np.maximum(1, 1e5 * size), 1e30)
        far = np.where(is_faint, far, np.where(size, size / 2, 1))
        ample = np.fmax(size / 4, 0.15 * self._step * self._sizes / self._move)
        ample = np.minimum(np.where(is_seen, ample, far), most / _RATIO)

        # Before any window holds, the straightest rung is the one to build on.
        straightest = self._step_of(np.maximum(self._crooks, 1e-3).argmin(axis=1))
        ideal = np.maximum(np.fmin(self._balance(), ample), least)
        step = self._missing(np.where(is_seen, ideal, straightest / _RATIO), least, most)
        # If that was aimed too high, the best rung still lies below a wide gap.
        above, is_poor = self._above(), ~(self._miss < 1e3 * _GOAL * self._move)
        is_apart = (step == np.inf) & is_seen & is_poor & (above > 8 * self._step)
        step = np.where(is_apart, above / _RATIO, step)
        is_full = step == np.inf

        climbs = np.where(is_seen, self._scale == np.inf, (straightest == top) | is_full)
        climbs |= is_faint & is_full & (self._miss > 1e-3 * self._move)
        climbs &= (top < ample / 1.6) & ~np.isnan(self._moves[:, -1])
        step = np.where(climbs, np.minimum(self._leap(), ample), step)
        is_stuck = np.where(
            is_seen, self._step == bottom, ~self._is_idle & (self._moves[:, 0] != 0)
        )
        is_stuck &= (step == np.inf) & is_poor
        step[self._miss < _GOAL * self._move] = np.inf

        is_tried = (self._steps < 4 * bottom[:, None]).sum(axis=1) > 1
        is_tried = is_tried | is_full | is_seen | (self._crooks[:, 0] > 0.3)
        descends = is_stuck | (self._is_loud() & is_tried)
        lower = np.maximum(bottom / np.where(size, _LEAP, _LEAP**2), least)
        return np.where(descends & (bottom > _RATIO * least), lower, step).min(axis=-1)

    def _turning_step(self, loud: Array) -> Array:
        """Give the step over which f turns, from the finest rung where noise does not hide it."""
        steps, moves = self._steps, self._moves
        odd = np.sqrt(6 * self._gaps * steps / np.roll(steps, 1, axis=1) / moves)
        turns = np.where(self._bends > loud[:, None], 2 * self._bends / moves, 0)
        turns = np.maximum(turns, np.where(self._gaps > loud[:, None], np.minimum(odd, 2), 0))
        turns[np.isnan(moves)] = 2
        rung = (turns > 0).argmax(axis=1)
        return self._step_of(rung) / turns[self._best[0], rung, self._best[2]]

    def _balance(self) -> Array:
        """Give the step at which noise costs a window as much as truncation does."""
        noise, scale = self._noise, self._scale
        ideal = 0.8 * scale * (noise * self._step / self._move / scale) ** 0.2
        is_truncated = (self._miss > 5 * noise) & (self._above() <= 8 * self._step)
        return np.where(is_truncated, np.minimum(ideal, self._step / _RATIO), ideal)

    def _missing(self, start: Array, least: Array, most: Array) -> Array:
        """Give the first of three steps from `start` that has no rung near it, or inf."""
        wanted = start[..., None] * _RATIO ** np.arange(3)
        is_new = (abs(np.log(wanted[:, None] / self._steps[..., None])) > np.log(1.6)).all(axis=1)
        is_new &= (wanted >= least[..., None]) & (wanted < 1.01 * most[..., None])
        is_new[..., 2] &= (
            (self._step < start / 1.6) | (self._miss > 2.5 * self._noise) | ~self._is_seen
        )
        is_new &= (self._is_seen | (self._crooks.min(axis=1) < 0.3))[..., None]
        return np.where(is_new, wanted, np.inf).min(axis=-1)

    def _leap(self) -> Array:
        """Give a step far above the top: further if f hardly moves, but not at once past zero."""
        size, top, move = self._x, self._steps[:, -1], self._moves[:, -1]
        still = np.where(top < size / 4, _LEAP * top, np.maximum(1e6 * top, 1e-30))
        leap = np.where(move == 0, still, top * np.fmax(_LEAP, 1e-7 * self._sizes / move))
        return np.where((top < size / 4) & (leap < 100 * size), np.minimum(leap, size / 2), leap)

    def _is_loud(self) -> Array:
        """Tell where the finest rung shows no smooth function, and more than noise should be."""
        roughness = (self._misses if self._steps.shape[1] > 2 else self._bends)[:, 0]
        is_smooth = self._misses[:, 0] < _SEEN * self._moves[:, 0]
        return ~(roughness <= _LOUD * self._sizes + 1e-9) & ~is_smooth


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
