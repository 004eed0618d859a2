"""Local polynomials for a metric that is known only by its values, which are slow and noisy.

Each patch chooses its steps so that its highest differences are near the noise. It holds the metric
in the frame that is orthonormal at its centre, where no direction is lost in the others' rounding.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from infogeo.numerics import Array, stencils
from infogeo.numerics.arrays import flat, length

_MAX_TRIES = 12
# A step is kept if it is within these factors of the best.
_LEAST_GROWTH, _MOST_GROWTH = 0.7, 4.0
# Differences that do not fall with the step are noise, up to this size.
LOUDEST = 3e-3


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

    def take(self, index: Array | slice) -> "Patches":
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

    def fit(self, x: Array, guess: Array | None = None) -> Patches:
        """Make a patch about each row. One that fails has NaN for its noise."""
        (n, d), (low, high) = x.shape, self.field.ends
        roots, noise = self.field.roots(x)
        inverse, share = np.linalg.inv(roots), self.blur(noise)[:, None]
        first, longest = (share * s for s in self.field.scales(x, length(inverse)))
        steps, most = first if guess is None else np.fmin(guess, 4 * longest), 4 * longest
        room, tops = np.stack([x - low, high - x]), np.full(x.shape, np.inf)
        entries = d * d + (d**3 if self.skewness else 0)
        blank = np.full((n, len(self.powers), entries), np.nan)
        out = Patches(x, np.ones(x.shape), 0 * x, steps.copy(), roots, np.nan * noise, blank)
        rows = np.flatnonzero(np.isfinite(noise))
        for attempt in range(_MAX_TRIES):
            if not len(rows):
                break
            signed, is_one_sided = self._placed(x[rows], steps[rows], room[:, rows])
            own = [stencils.stencil(self.degree, self.most_axes, tuple(s)) for s in is_one_sided]
            moves = np.array([each.nodes for each in own]) * signed[:, None]
            near = x[rows, None] + moves[:, 1:]
            white = self.field.roots(near.reshape(-1, d))[0].reshape(*near.shape, d)
            white = white @ inverse[rows, None]
            changes = (white.mT @ white - np.eye(d)).reshape(*near.shape[:2], -1)
            sizes = [each.differences[:, 1:] @ c for each, c in zip(own, changes, strict=True)]
            growth, top = self._growth(abs(np.array(sizes)).max(axis=-1), noise[rows])

            is_stuck = (top > tops[rows] / 2) & (growth < _LEAST_GROWTH) & (top < LOUDEST)
            noise[rows] = np.maximum(noise[rows], 3 * np.where(is_stuck, top, 0).max(axis=1))
            failed = np.isnan(changes).any(axis=-1)
            growth = np.where(failed.any(axis=1)[:, None], 1, np.where(is_stuck, 1, growth))
            growth *= _retreat(failed, moves[:, 1:], room, rows)
            best = np.minimum(abs(signed) * growth, most[rows])
            best = np.minimum(best, room[:, rows].max(axis=0) / self.degree)
            is_long = best < _LEAST_GROWTH * abs(signed)
            is_short = (best > _MOST_GROWTH * abs(signed)) & (attempt < _MAX_TRIES / 2)
            is_done = ~(is_long | is_short).any(axis=1) & ~failed.any(axis=1)
            steps[rows], tops[rows] = best, np.where(is_long, top, np.inf)
            most[rows] = np.where(is_long, best, most[rows])

            done = rows[is_done]
            values = np.pad(changes[is_done], [(0, 0), (1, 0), (0, 0)])
            if self.skewness and len(done):
                at = (x[done, None] + moves[is_done]).reshape(-1, d)
                skew = self.skewness(at, inverse[done].mT.repeat(moves.shape[1], axis=0))
                values = np.concatenate([values, skew.reshape(*values.shape[:2], -1)], axis=-1)
            for row, i, value in zip(done, np.flatnonzero(is_done), values, strict=True):
                out.coefficients[row] = own[i].coefficients @ (value - value[0])
                out.coefficients[row, 0] = value[0]
            reach = abs(signed) * self.degree / np.where(is_one_sided, 16, 4)
            out.steps[done], out.reach[done] = signed[is_done], reach[is_done]
            out.best_steps[done], out.noise[done] = best[is_done], noise[done]
            rows = rows[~is_done]
        return out

    def _placed(self, x: Array, steps: Array, room: Array) -> tuple[Array, Array]:
        """Turn away from a wall. Give steps that float64 takes exactly, and which are one-sided."""
        steps = np.minimum(steps, room.max(axis=0) / (self.degree + 0.1))
        grain = np.spacing(abs(x) + self.degree * steps)
        steps = np.maximum(np.floor(steps / grain), 1) * grain
        is_one_sided = room.min(axis=0) <= steps * self.degree / 2
        return np.where(is_one_sided & (room[0] > room[1]), -steps, steps), is_one_sided

    def _growth(self, sizes: Array, noise: Array) -> tuple[Array, Array]:
        """Give the best factor for each step, and the highest difference along its axis.

        With the best steps, the differences fall geometrically to the noise.
        """
        degrees, holds = self.powers.sum(axis=1)[1:, None], self.powers[1:] > 0
        sizes, noise = sizes[:, 1:, None], noise[:, None, None]
        factors = self.blur(noise) / sizes ** (1 / degrees)
        by_highest = np.where(holds & (degrees >= self.degree - 1), factors, np.inf).min(axis=1)
        by_all = np.where(holds & (sizes > 3 * noise), factors, np.inf).min(axis=1)
        top = np.where(holds & (degrees == self.degree), sizes, 0).max(axis=1)
        return np.maximum(by_highest, by_all).clip(1e-3, 1e3), top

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
