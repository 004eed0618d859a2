"""Patches of a measured metric, made wherever a solver asks and kept for its next question.

Within a patch the metric is a polynomial. So once a solver's steps are short they cost no calls of
the model, and they see no noise.
"""

from itertools import count

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import procedure
from infogeo.numerics.patches import Jet, Patches, Survey
from infogeo.numerics.progress import progress

# Numbers in the patches that are made at once, and in all those that are kept.
_BLOCK_SIZE, _KEPT_SIZE = 1 << 18, 1 << 25


class Atlas:
    def __init__(self, survey: Survey) -> None:
        self.survey, self._ticks = survey, progress(count(), None, "patches of the metric")
        self._patches = survey.fit(np.empty((0, survey.field.ends.shape[1])))
        self._size = int(np.prod(self._patches.coefficients.shape[1:]))

    def __call__(self, x: Array, order: int = 1) -> Jet:
        """Give NaN where the metric cannot be found."""
        rows, step = x.reshape(-1, x.shape[-1]), 1 + 16 * _BLOCK_SIZE // self._size
        starts = range(0, max(1, len(rows)), step)
        parts = zip(*(self._read(rows[i : i + step], order) for i in starts), strict=True)
        return Jet(*(np.concatenate(a).reshape(x.shape[:-1] + a[0].shape[1:]) for a in parts))

    def _read(self, x: Array, order: int) -> Jet:
        low, high = self.survey.field.ends
        if len(self._patches.centres) * self._size > _KEPT_SIZE:
            self._patches = self._patches.take(slice(len(self._patches.centres) // 2, None))
        index = np.full(len(x), -1)
        given, x = x, x.clip(low, high)
        rows = np.flatnonzero(np.isfinite(given).all(axis=-1))
        while len(rows):
            known = self._patches
            index[rows], is_held = _nearest(x[rows], known.centres, known.reach)
            if len(rows := rows[~is_held]):
                self._add(x[rows], known.take(index[rows]) if index[rows[0]] >= 0 else None)
        # Noise takes a path along a bound just beyond it.
        rows = np.flatnonzero(index >= 0)
        is_beyond = abs(given - x)[rows] > 1e-6 * abs(self._patches.steps[index[rows]])
        rows = rows[~is_beyond.any(axis=-1)]
        found = self.survey.read(self._patches.take(index[rows]), given[rows], order)
        jet = Jet(*(np.full((len(x), *a.shape[1:]), np.nan) for a in found))
        for whole, part in zip(jet, found, strict=True):
            whole[rows] = part
        return jet

    def _add(self, x: Array, neighbours: Patches | None) -> None:
        """Centre patches on enough rows to hold them all, if they are like their neighbours."""
        if neighbours:
            reach = neighbours.best_steps * self.survey.degree / 6
            chosen = _spread(x, reach, 1 + _BLOCK_SIZE // self._size)
        else:  # a few scouts show the steps
            chosen = np.unique(np.linspace(0, len(x) - 1, 3).astype(int))
        new = self.survey.fit(x[chosen], neighbours and neighbours.take(chosen))
        self._patches = Patches(*map(np.concatenate, zip(self._patches, new, strict=True)))
        for _ in chosen:
            next(self._ticks)


@procedure
def _nearest(x: Array, centres: Array, reach: Array) -> tuple[Array, Array]:
    """Give the oldest patch that holds each row, or else the nearest sound one, or −1."""
    index, is_held = np.full(len(x), -1), np.zeros(len(x), np.bool_)
    for row in range(len(x)):
        least = np.inf
        for patch in range(len(centres)):
            gap = 0.0
            for i in range(x.shape[1]):
                if x[row, i] != centres[patch, i]:
                    gap = max(gap, abs(x[row, i] - centres[patch, i]) / reach[patch, i])
            if gap < least:
                index[row], least = patch, gap
            if gap <= 1:
                is_held[row] = True
                break
    return index, is_held


@procedure
def _spread(x: Array, reach: Array, most: int) -> Array:
    """Choose rows, none of which is within reach of an earlier choice."""
    chosen, found = np.empty(most, np.intp), 0
    for row in range(len(x)):
        is_apart = True
        for other in chosen[:found]:
            is_apart = False
            for i in range(x.shape[1]):
                is_apart |= abs(x[row, i] - x[other, i]) > reach[other, i]
            if not is_apart:
                break
        if is_apart and found < most:
            chosen[found], found = row, found + 1
    return chosen[:found]
