"""Starts for a search, where neither the user nor the model gives one."""

import numpy as np

from infogeo.numerics import Array
from infogeo.projection.objectives import Objective

# Uneven, so that parameters which play like parts do not start alike.
_USUAL = np.outer([1, -1], 1.1 * 10.0 ** np.array([0, -0.5, 0.5, -1, 1, -2, 2, -3, 3]))
_SHARES = np.array([0.47, 0.1, 0.3, 0.7, 0.9])
_SWEEPS = 2
# The terms of the objective that may be spent on random starts.
_DRAWN_TERMS = 1e6


def starts(objective: Objective, start: Array, sizes: Array | None) -> list[Array]:
    """Fill the NaN of `start` (k, dim) in a few ways, of which the first is the likeliest."""
    if not (is_free := np.isnan(start)).any():
        return [start]
    rows, rng = np.arange(len(start)), np.random.default_rng(0)
    sizes = np.empty((len(start), 0)) if sizes is None else sizes
    axes = np.flatnonzero(is_free.any(axis=0))
    low, high = objective.ends
    choices = [_choices(sizes, low[i], high[i], 1 + 0.03 * i) for i in axes]

    def filled(picks: Array) -> Array:
        x = start.copy()
        for axis, own, pick in zip(axes, choices, picks, strict=True):
            x[:, axis] = own[pick % len(own)]
        return np.where(is_free, x, start)

    def lowest(trials: list[Array]) -> Array:
        values = np.array([objective.value(x, rows) for x in trials])
        return np.array(trials)[np.where(np.isfinite(values), values, np.inf).argsort(axis=0), rows]

    # The plainest values come first, and the sizes last.
    count = int(np.clip(_DRAWN_TERMS / (1 + objective.terms.sum()), 8, 12 * len(axes) ** 2))
    picks = rng.integers(-sizes.shape[1], max(4, sizes.shape[1] // 2), (count, len(axes)))
    drawn = lowest(list(map(filled, picks)))
    best = plain = filled(0 * axes)
    for axis, own in list(zip(axes, choices, strict=True)) * min(_SWEEPS, len(axes)):
        is_tried = is_free & (np.arange(start.shape[1]) == axis)
        best, *close = lowest([best, *(np.where(is_tried, each[:, None], best) for each in own)])
    found = [best, plain, *(drawn if len(axes) > 1 else close)[:3]]
    return [x for i, x in enumerate(found) if not any(np.array_equal(x, y) for y in found[:i])]


def _choices(sizes: Array, low: float, high: float, skew: float) -> Array:
    """Give rows of values within a range, one for each problem. The first row is the plainest."""
    usual = skew * _USUAL.T.ravel()
    shifted = [low + abs(usual[::2]) * max(1, abs(low)), high - abs(usual[::2]) * max(1, abs(high))]
    shared = np.concatenate([low + (high - low) * _SHARES / skew, usual, *shifted])
    shared = shared[(low < shared) & (shared < high)]
    shared = shared[np.sort(np.unique(shared, return_index=True)[1])]
    own = np.where((low < sizes) & (sizes < high), sizes, shared[0]).T
    return np.concatenate([shared[:, None].repeat(len(sizes), axis=1), own])
