"""Local polynomials for a metric that is known only by its values, which are slow and noisy.

Each patch chooses its steps so that its highest differences are near the noise. It holds the metric
in the frame that is orthonormal at its centre, where no direction is lost in the others' rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from infogeo.numerics import Array, stencils
from infogeo.numerics.arrays import flat, length

_MAX_TRIES = 12
# A step is kept if it is within these factors of the best.
_LEAST_GROWTH, _MOST_GROWTH = 0.7, 4.0
# Differences that do not fall with the step are noise, if under this or near the stated error.
_QUIET = 1e-4


class Field(Protocol):
    """A metric on rows of coordinates (n, d), between the `ends` (2, d)."""

    ends: Array

    def roots(self, x: Array) -> tuple[Array, Array]:
        """Give Cholesky's upper factor, and the relative error of the metric; NaN for a failure."""

    def scales(self, x: Array, sd: Array) -> tuple[Array, Array]:
        """Give moves over which the metric may well change, and the longest that are of use."""


# Takes rows, with velocities at each, and gives a symmetric tensor of order 3 on those.
Skewness = Callable[[Array, Array], Array]


class Jet(NamedTuple):
    """Tensors in the orthonormal frame. Derivatives are in the chart, and their axes come first."""

    root: Array
    inverse: Array
    slopes: Array  # of the metric, (..., d, d, d)
    bends: Array  # its second derivatives
    skew: Array  # no entries unless it was asked for
    skew_slopes: Array
    noise: Array


class Patches(NamedTuple):
    centres: Array
    steps: Array  # negative where a patch lies wholly below its centre
    reach: Array  # how far from the centre it holds, along each axis
    best_steps: Array  # for a neighbour to start from
    roots: Array
    noise: Array
    coefficients: Array  # (n, monomials, entries)

    def take(self, index: Array | slice) -> Patches:
        return Patches(*(array[index] for array in self))


class Survey(NamedTuple):
    """How to make patches, and to read them. Beyond `most_axes` they hold only at the centre."""

    field: Field
    skewness: Skewness | None
    degree: int
    most_axes: int

    @property
    def powers(self) -> Array:
        return stencils.powers(self.field.ends.shape[1], self.degree, self.most_axes)

    def blur(self, noise: Array) -> Array:
        """Give the best step against the metric's own scale. The slopes err by noise over that."""
        return noise ** (1 / (self.degree + 1))

    def fit(self, x: Array, neighbours: Patches | None = None) -> Patches:
        """Make a patch about each row. One that fails has NaN for its noise."""
        (n, d), (low, high) = x.shape, self.field.ends
        roots, stated = self.field.roots(x)
        # A stated error is often far too large, so start below it.
        noise = np.minimum(stated, np.maximum(stated / 100, 1e-11))
        noise = np.fmax(noise, np.minimum(neighbours.noise, stated)) if neighbours else noise
        inverse = np.linalg.inv(roots)
        first, longest = self.field.scales(x, length(inverse))
        most, share = 4 * self.blur(stated)[:, None] * longest, self.blur(noise)[:, None]
        steps = np.fmin(neighbours.best_steps, most) if neighbours else share * first
        room, expected = np.stack([x - low, high - x]), np.full(x.shape, np.inf)
        blank = np.full((n, len(self.powers), d * d + (d**3 if self.skewness else 0)), np.nan)
        out = Patches(x, np.ones(x.shape), 0 * x, steps, roots, np.nan * noise, blank)
        rows = np.flatnonzero(np.isfinite(stated))
        for attempt in range(_MAX_TRIES):
            if not len(rows):
                break
            signed, is_one_sided = self._placed(x[rows], steps[rows], room[:, rows])
            own = [stencils.stencil(self.degree, self.most_axes, tuple(s)) for s in is_one_sided]
            moves = np.array([each.nodes for each in own]) * signed[:, None]
            changes = self._changes(x[rows], moves, inverse[rows])
            sizes = abs(np.array([each.differences for each in own]) @ changes).max(axis=-1)

            top = np.where(self._holds(self.degree), sizes[..., None], 0).max(axis=1)
            is_noise = (top > expected[rows]) & (top < np.maximum(_QUIET, 10 * stated[rows, None]))
            noise[rows] = np.maximum(noise[rows], 3 * np.where(is_noise, top, 0).max(axis=1))
            most[rows] *= np.where(is_noise, 100, 1)
            failed = np.isnan(changes).any(axis=-1)
            growth = self._growth(sizes, noise[rows])
            growth = np.where(
                failed.any(axis=1)[:, None], _retreat(failed, moves, room, rows), growth
            )
            widest = np.minimum(most[rows], room[:, rows].max(axis=0) / self.degree)
            growth = np.minimum(growth, widest / abs(signed))
            is_long = growth < _LEAST_GROWTH
            is_short = (growth > _MOST_GROWTH) & (attempt < _MAX_TRIES / 2)
            steps[rows] = growth * abs(signed)
            most[rows] = np.where(is_long, steps[rows], most[rows])
            expected[rows] = np.where(is_long, top * growth ** (self.degree / 2), np.inf)

            is_done = ~(is_long | is_short).any(axis=1) & ~failed.any(axis=1)
            if len(done := rows[is_done]):
                values = changes[is_done]
                if self.skewness:
                    near = (x[done, None] + moves[is_done]).reshape(-1, d)
                    skew = self.skewness(near, inverse[done].mT.repeat(moves.shape[1], axis=0))
                    values = np.concatenate([values, skew.reshape(*values.shape[:2], -1)], axis=-1)
                fits = np.array([own[i].coefficients for i in np.flatnonzero(is_done)])
                out.coefficients[done] = fits @ (values - values[:, :1])
                out.coefficients[done, 0] = values[:, 0]
                reach = abs(signed) * self.degree / np.where(is_one_sided, 16, 4)
                out.steps[done], out.reach[done] = signed[is_done], reach[is_done]
                out.noise[done] = noise[done]
            rows = rows[~is_done]
        return out

    def _changes(self, x: Array, moves: Array, inverse: Array) -> Array:
        """Give the change in the metric at each node, in the frame of the first."""
        near, d = x[:, None] + moves[:, 1:], x.shape[1]
        white = self.field.roots(near.reshape(-1, d))[0].reshape(*near.shape, d) @ inverse[:, None]
        changes = (white.mT @ white - np.eye(d)).reshape(*near.shape[:2], d * d)
        return np.pad(changes, [(0, 0), (1, 0), (0, 0)])

    def _holds(self, least_degree: int) -> Array:
        """Tell which axes each monomial holds, if it has at least this degree."""
        return (self.powers > 0) & (self.powers.sum(axis=1) >= least_degree)[:, None]

    def _placed(self, x: Array, steps: Array, room: Array) -> tuple[Array, Array]:
        """Turn away from a wall. Give steps that float64 takes exactly, and which are one-sided."""
        steps = np.minimum(steps, room.max(axis=0) / (self.degree + 0.1))
        grain = np.spacing(abs(x) + self.degree * steps)
        steps = np.maximum(np.floor(steps / grain), 1) * grain
        is_one_sided = room.min(axis=0) <= steps * self.degree / 2
        return np.where(is_one_sided & (room[0] > room[1]), -steps, steps), is_one_sided

    def _growth(self, sizes: Array, noise: Array) -> Array:
        """Give factors for the steps, with which differences fall geometrically to the noise."""
        sizes, noise = sizes[..., None], noise[:, None, None]
        factors = self.blur(noise) / sizes ** (1 / self.powers.sum(axis=1).clip(1)[:, None])
        by_highest = np.where(self._holds(self.degree - 1), factors, np.inf).min(axis=1)
        by_all = np.where(self._holds(1) & (sizes > 3 * noise), factors, np.inf).min(axis=1)
        return np.maximum(by_highest, by_all).clip(1e-3, 1e3)

    def read(self, patches: Patches, x: Array, order: int) -> Jet:
        """Evaluate each patch at its row of x, with derivatives up to an order of 1 or 2."""
        n, d = x.shape
        orders = stencils.powers(d, order, 2)
        basis = stencils.monomials((x - patches.centres) / patches.steps, self.powers, orders)
        values = (
            basis @ patches.coefficients / (patches.steps[:, None] ** orders).prod(2)[..., None]
        )
        metric = values[..., : d * d].reshape(n, len(orders), d, d)
        is_sound = length(flat(metric[:, 0])) < 1
        turn = np.linalg.cholesky(np.eye(d) + np.where(is_sound[:, None, None], metric[:, 0], 0)).mT
        turn[~is_sound] = np.nan
        back = np.linalg.inv(turn)
        metric = back.mT[:, None] @ metric @ back[:, None]
        bends = np.zeros((n, d, d, d, d) if order > 1 else (n, 0))
        if order > 1:
            i, j = np.triu_indices(d)
            bends[:, i, j] = bends[:, j, i] = metric[:, 1 + d :]
        skew = values[:, : 1 + d, d * d :]
        if self.skewness:
            skew = skew.reshape(n, 1 + d, d, d, d)
            for _ in range(3):
                skew = np.moveaxis(skew @ back[:, None, None], -1, 2)
        root, inverse = turn @ patches.roots, np.linalg.inv(patches.roots) @ back
        noise = np.where(is_sound, patches.noise, np.nan)
        return Jet(root, inverse, metric[:, 1 : 1 + d], bends, skew[:, 0], skew[:, 1:], noise)


def _retreat(failed: Array, moves: Array, room: Array, rows: Array) -> Array:
    """Take a failure on just one side of an axis for a wall. Else give factors to shrink by."""
    is_alone = failed[..., None] & (np.count_nonzero(moves, axis=-1) == 1)[..., None]
    sides = np.stack([(is_alone & (moves < 0)).any(axis=1), (is_alone & (moves > 0)).any(axis=1)])
    is_wall = sides & ~sides[::-1] & (room[:, rows].min(axis=0) > 0)
    room[:, rows] = np.where(is_wall, 0, room[:, rows])
    is_corner = failed.any(axis=1) & ~sides.any(axis=(0, 2))
    return np.where((sides & ~is_wall).any(axis=0) | is_corner[:, None], 1 / 16, 1)
