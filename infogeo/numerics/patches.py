"""Local polynomials for a metric that is known only by its values, which are slow and noisy.

Each patch chooses its steps so that its highest differences are near the noise. It holds Cholesky's
factor, times the inverse of that at its centre. The metric itself would square the condition.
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
_QUIET, _TEST = 1e-4, 1 / 16
# The most relative error that the metric, or anything found from it, may have.
MOST_BLUR = 0.02
# The parts into which a path is cut, to look for features between the nodes of its solver.
SCAN = 128


class Field(Protocol):
    """A metric on coordinates (..., d), between the `ends` (2, d)."""

    ends: Array
    widest: Array  # the steps that would show any feature that is known, (d,)

    def roots(self, x: Array) -> tuple[Array, Array]:
        """Give Cholesky's upper factor, and the relative error of the metric; NaN for a failure."""

    def strides(self, x: Array) -> Array:
        """Give about the distance from each point (..., m, d) to the next, by other means."""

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
    noise: Array  # the relative error of the metric
    fineness: Array  # how many of the patch's steps a move of unit length may take

    @property
    def doubt(self) -> Array:
        """The error of the second derivatives, along moves of unit length."""
        return self.noise * self.fineness**2

    def symbols(self, u: Array, v: Array) -> Array:
        """Give the Fisher connection's Γ(u, v) in the frame, for velocities in the chart."""
        a, b = np.matvec(self.root, u), np.matvec(self.root, v)
        along_a, along_b = (np.matvec(self.slopes, w[..., None, :]) for w in (a, b))
        force = np.vecmat(np.matvec(along_a, b), self.inverse)
        return (np.vecmat(u, along_b) + np.vecmat(v, along_a) - force) / 2

    def blur(self, v: Array) -> Array:
        """Estimate the relative error that noise leaves in a geodesic with this velocity.

        Beside a direction that the metric hardly sees, that is far more than the noise.
        """
        sizes, speed = length(self.root, -2), length(np.matvec(self.root, v))
        of_columns = self.noise / length(sizes * length(self.inverse))
        turning = np.nan_to_num(length(self.symbols(v, v)) / speed)
        return self.noise + of_columns * length(sizes * v) * self.fineness / (1 + turning)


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

    def _share(self, noise: Array) -> Array:
        """Give the best step, against the scale on which the metric changes."""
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
        most, share = 4 * self._share(stated)[:, None] * longest, self._share(noise)[:, None]
        limit = np.maximum(self.field.widest, share * first)
        steps = np.fmin(neighbours.best_steps, most) if neighbours else share * first
        room, (last, cuts) = np.stack([x - low, high - x]), np.full((2, n, d), np.inf)
        blank = np.full((n, len(self.powers), d * d + (d**3 if self.skewness else 0)), np.nan)
        out = Patches(x, np.ones(x.shape), 0 * x, steps, roots, np.nan * noise, blank)
        rows = np.flatnonzero(np.isfinite(stated))
        for attempt in range(_MAX_TRIES):
            if not len(rows):
                break
            signed, is_one_sided = self._placed(x[rows], steps[rows], room[:, rows])
            own = [stencils.stencil(self.degree, self.most_axes, tuple(s)) for s in is_one_sided]
            moves = np.array([each.nodes for each in own]) * signed[:, None]
            near = x[rows, None] + moves
            found = np.concatenate([roots[rows, None], self.field.roots(near[:, 1:])[0]], axis=1)
            changes = ((found - found[:, :1]) @ inverse[rows, None]).reshape(len(rows), -1, d * d)
            sizes = abs(np.array([each.differences for each in own]) @ changes)

            top = np.where(self._holds(self.degree), sizes.max(axis=2)[..., None], 0).max(axis=1)
            # Differences fall slowly at a kink too. Only a far shorter step tells it from noise.
            is_slow = top > last[rows] * cuts[rows] ** (self.degree / 2)
            is_noise = (top < _QUIET) & (cuts[rows] <= _TEST) & (top > last[rows] * _TEST**0.5)
            is_noise |= is_slow & (top < 10 * stated[rows, None])
            noise[rows] = np.maximum(noise[rows], 3 * np.where(is_noise, top, 0).max(axis=1))
            most[rows] *= np.where(is_noise, 1000, 1)
            failed = np.isnan(changes).any(axis=-1)
            growth = self._growth(sizes, noise[rows], flat(abs(roots[rows]) @ abs(inverse[rows])))
            growth = np.where(
                failed.any(axis=1)[:, None], _retreat(failed, moves, room, rows), growth
            )
            widest = np.minimum(most[rows], room[:, rows].max(axis=0) / self.degree).clip(
                0, limit[rows]
            )
            growth = np.minimum(growth, widest / abs(signed))
            is_long = growth < _LEAST_GROWTH
            growth = np.where(is_long & is_slow, np.minimum(growth, _TEST), growth)
            is_short = (growth > _MOST_GROWTH) & (attempt < _MAX_TRIES / 2)
            steps[rows] = growth * abs(signed)
            most[rows] = np.where(is_long, steps[rows], most[rows])
            last[rows], cuts[rows] = np.where(is_long, top, np.inf), growth

            is_done = ~(is_long | is_short).any(axis=1) & ~failed.any(axis=1)
            if len(done := rows[is_done]):
                values = changes[is_done]
                if self.skewness:
                    axes = np.linalg.inv(found[is_done]).mT.reshape(-1, d, d)
                    skew = self.skewness(near[is_done].reshape(-1, d), axes)
                    values = np.concatenate([values, skew.reshape(*values.shape[:2], -1)], axis=-1)
                fits = np.array([own[i].coefficients for i in np.flatnonzero(is_done)])
                out.coefficients[done] = fits @ (values - values[:, :1])
                out.coefficients[done, 0] = values[:, 0]
                reach = abs(signed) * self.degree / np.where(is_one_sided, 16, 4)
                out.steps[done], out.reach[done] = signed[is_done], reach[is_done]
                out.noise[done] = noise[done]
            rows = rows[~is_done]
        return out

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

    def _growth(self, sizes: Array, noise: Array, terms: Array) -> Array:
        """Give factors for the steps, with which differences fall geometrically to the noise.

        They fall from the size of the `terms` that make each entry, which may have cancelled.
        """
        noise, terms = noise[:, None, None], np.maximum(terms, 1)[:, None]
        degrees = self.powers.sum(axis=1).clip(1)[:, None]
        factors = self._share(noise / terms) / (sizes / terms) ** (1 / degrees)
        of_seen = np.where(sizes > 3 * noise, factors, np.inf).min(axis=2, keepdims=True)
        highest = np.where(self._holds(self.degree - 1), factors.min(axis=2)[..., None], np.inf)
        seen = np.where(self._holds(1), of_seen, np.inf)
        return np.maximum(highest.min(axis=1), seen.min(axis=1)).clip(1e-3, 1e3)

    def read(self, patches: Patches, x: Array, order: int) -> Jet:
        """Evaluate each patch at its row of x, with derivatives up to an order of 1 or 2."""
        n, d = x.shape
        orders = stencils.powers(d, order, 2)
        basis = stencils.monomials((x - patches.centres) / patches.steps, self.powers, orders)
        values = (
            basis @ patches.coefficients / (patches.steps[:, None] ** orders).prod(2)[..., None]
        )
        factors = values[..., : d * d].reshape(n, len(orders), d, d)
        turn = np.triu(np.eye(d) + factors[:, 0])
        turn[~(turn.diagonal(0, 1, 2) > 0).all(axis=1)] = np.nan
        back = np.linalg.inv(turn)
        rates, bends = factors[:, 1 : 1 + d] @ back[:, None], np.zeros((n, 0))
        if order > 1:
            bends, (i, j) = np.empty((n, d, d, d, d)), np.triu_indices(d)
            half = factors[:, 1 + d :] @ back[:, None] + rates[:, i].mT @ rates[:, j]
            bends[:, i, j] = bends[:, j, i] = half + half.mT
        skew = values[:, : 1 + d, d * d :]
        if self.skewness:  # which is held in the frame, and that turns
            skew = skew.reshape(n, 1 + d, d, d, d)
            turned = skew[:, :1] @ rates[:, :, None]
            skew[:, 1:] += turned + turned.mT + turned.swapaxes(2, 4)
        root, inverse = turn @ patches.roots, np.linalg.inv(patches.roots) @ back
        noise = patches.noise + 0 * turn[:, 0, 0]
        fineness = length(flat(inverse / patches.steps[..., None]))
        return Jet(root, inverse, rates + rates.mT, bends, skew[:, 0], skew[:, 1:], noise, fineness)


def _retreat(failed: Array, moves: Array, room: Array, rows: Array) -> Array:
    """Take a failure on just one side of an axis for a wall. Else give factors to shrink by."""
    is_alone = failed[..., None] & (np.count_nonzero(moves, axis=-1) == 1)[..., None]
    sides = np.stack([(is_alone & (moves < 0)).any(axis=1), (is_alone & (moves > 0)).any(axis=1)])
    is_wall = sides & ~sides[::-1] & (room[:, rows].min(axis=0) > 0)
    room[:, rows] = np.where(is_wall, 0, room[:, rows])
    is_corner = np.asarray(failed.any(axis=1) & ~sides.any(axis=(0, 2)))
    return np.where((sides & ~is_wall).any(axis=0) | is_corner[:, None], 1 / 16, 1)
