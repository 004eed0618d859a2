"""A search for the bins, hinges and spikes of a user's functions, which quadrature could miss."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from infogeo.core.boxes import box, sides_of
from infogeo.core.domains import Domain, Interval
from infogeo.numerics import Array
from infogeo.numerics.quadrature import MAX_AXES

_GRID = 20_000
_MOST_BREAKS = 1000
_LINES = 4


def with_jumps(
    domain: Domain, function: Callable[[Array], Array], through: Array
) -> tuple[Domain, Array]:
    """Mark where the columns of a function jump, leave a level, or are uneven on integers.

    A box is scanned along lines through a few of the observations `through`. Also give
    observations on both sides of what was found.
    """
    sides, found = sides_of(domain), [through[:0]]
    if sides is None or len(sides) > MAX_AXES:
        return domain, found[0]
    for axis, side in enumerate(sides):
        scan = _uneven_integers if side.integer else _level_ends
        for start in through[: _LINES if len(sides) > 1 else 1]:
            side, beside = scan(side, partial(_along_line, function, start, axis))
            found.append(_line(start, axis, beside))
        sides[axis] = side
    return box(sides, domain), np.concatenate(found)


def _line(start: Array, axis: int, t: Array) -> Array:
    """Give copies of an observation in which one entry takes the values t."""
    x = np.tile(np.ravel(start), (len(t), 1))
    x[:, axis] = t
    return x.reshape(-1, *np.shape(start))


def _along_line(function: Callable[[Array], Array], start: Array, axis: int, t: Array) -> Array:
    return function(_line(start, axis, t))


def _anchors(side: Interval) -> Array:
    """Give the ends, zero and a few of the breaks."""
    anchors = np.unique([side.low, side.high, 0, *side.breaks[:4]])
    return anchors[np.isfinite(anchors)]


def _level_ends(side: Interval, function: Callable[[Array], Array]) -> tuple[Interval, Array]:
    distances = np.geomspace(1e-12, 1e12, _GRID)
    t = (_anchors(side)[:, None] + np.r_[-distances, distances]).ravel()
    if side.high - side.low < np.inf:
        t = np.r_[t, np.linspace(side.low, side.high, _GRID)]
    t = np.unique(t[(side.low < t) & (t < side.high)])
    # Far out the grids of two anchors nearly coincide, which would pass for a level stretch.
    t = t[np.diff(t, prepend=-np.inf) > 1e-14 * abs(t)]
    values = function(t)
    steps = np.where(values[:-1] == values[1:], 0, abs(np.diff(values, axis=0)))
    slopes = steps / np.diff(t)[:, None]
    # Rounding makes small steps of any smooth function. Those do not count.
    is_step = (steps > 1e-2 * np.minimum(abs(values[:-1]), abs(values[1:])))[1:-1]
    before, after = slopes[:-2], slopes[2:]
    is_sheer = (before > 0) & (after > 0) & (slopes[1:-1] > 20 * np.maximum(before, after))
    up, up_column = np.nonzero(is_step & ((before == 0) | is_sheer))
    down, down_column = np.nonzero(is_step & (after == 0))
    low, high = t[np.r_[up + 1, down + 2]], t[np.r_[up + 2, down + 1]]
    if not 0 < len(low) <= 2 * _MOST_BREAKS:
        return side, t[:0]
    beside, index = np.r_[low, high], (np.arange(len(low)), np.r_[up_column, down_column])
    # On a slope, the near side of a jump is level only to within a part of that jump.
    leeway = np.r_[np.where(is_sheer, steps[1:-1] / 2, 0)[up, up_column], 0 * down]
    level = function(low)[index]
    for _ in range(60):
        middle = low / 2 + high / 2
        is_level = ((value := function(middle)[index]) == level) | (abs(value - level) < leeway)
        low, high = np.where(is_level, middle, low), np.where(is_level, high, middle)
    # A jump is found from both sides, and the two are neighbours.
    breaks = np.unique(np.minimum(low, high)).tolist()
    return replace(side, breaks=(*side.breaks, *breaks)), beside


def _uneven_integers(side: Interval, function: Callable[[Array], Array]) -> tuple[Interval, Array]:
    found = []
    for anchor in _anchors(side):
        t = np.floor(anchor) + np.arange(-5 * _GRID, 5 * _GRID)
        t = t[side.contains(t)]
        values = function(t) if len(t) else np.empty((0, 0))
        rough = abs(np.diff(values, 4, axis=0))
        smooth = 0.1 * abs(np.diff(values, axis=0)[1:-2]) + 1e-9 * abs(values[2:-2])
        is_far = np.minimum(abs(t), np.minimum(t - side.low, side.high - t))[2:-2] > 100
        found.append(t[2:-2][(rough > smooth).any(axis=-1) & is_far][:_MOST_BREAKS])
    uneven = np.concatenate(found)
    return replace(side, termwise=side.termwise or len(uneven) > 0), uneven
