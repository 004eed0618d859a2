"""Gaussian knowledge of some quantities, which may leave some free and tie others exactly.

Neither F nor a covariance can hold both, and each inversion would cost digits. So the information
stays a root on hidden unknowns, of which the quantities are linear functions.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.arrays import block_diagonal, length, outer
from infogeo.numerics.dependence import SQUARED_ROUNDING, scaled_axes

_EPS, _ROUNDING = 4e-16, 1e-14
# Multiples of its error: below the first a length is zero, but a noisy one is in doubt between the
# others. Noise alone was seen to reach 1.25, and a real direction at 3 to give sd within 1%.
_ZERO, _DOUBT = 3, (1.5, 10)
# An error this large could hide a direction that users would call well measured.
_COARSE = 3e-3
# A flat direction is sharply told from those that are this many times longer than its error.
_GAP = 100


def ratio(a: Array | float, b: Array) -> Array:
    """Divide, with 0 for a division by zero."""
    return a / np.where(b == 0, np.inf, b)


class Spread(NamedTuple):
    """The quantities vary as root·z + flat·u, where z is standard normal and u is free."""

    root: Array
    flat: Array
    flat_slack: Array
    doubtful: Array  # as columns, the directions that may or may not be flat
    sd: Array
    error: Array  # of sd, relative


class System(NamedTuple):
    """Quantities slopes·x of unknowns x, whose information is rootᵀ·root. All share batch axes."""

    root: Array
    floors: Array  # the error of root·v is up to |floors·v|
    slopes: Array
    slack: Array  # the error of each slope
    scatter: Array

    @classmethod
    def of_root(cls, root: Array, floors: Array, scatter: Array | float) -> "System":
        eye = np.broadcast_to(np.eye(root.shape[-1]), root.shape)
        floors = np.maximum(floors, _ROUNDING * length(root, -2))[..., None] * eye
        return cls(root, floors, eye, _EPS * eye, np.broadcast_to(scatter, root.shape[:-2]))

    @classmethod
    def of_covariance(cls, cov: Array, fisher: Array | None = None) -> "System":
        """Factor a covariance, with the help of its exact inverse if that is known."""
        dim = cov.shape[-1]
        # Independent runs are factored apart, so that none suffers from another's condition.
        is_linked = (cov != 0).any(axis=tuple(range(cov.ndim - 2))) | np.eye(dim, dtype=bool)
        reach = np.maximum.accumulate((is_linked * np.arange(dim)).max(axis=-1))
        runs = (
            np.s_[..., a:b, a:b]
            for a, b in pairwise([0, *np.flatnonzero(reach == np.arange(dim)) + 1])
        )
        blocks = [_factor(cov[run], None if fisher is None else fisher[run]) for run in runs]
        slopes, slack = map(block_diagonal, zip(*blocks, strict=True))
        eye = np.broadcast_to(np.eye(dim), cov.shape)
        return cls.of_root(eye, np.zeros(()), 0.0)._replace(slopes=slopes, slack=slack)

    def beside(self, other: "System") -> "System":
        """Append independent quantities."""
        blocks = (block_diagonal(pair) for pair in zip(self[:4], other[:4], strict=True))
        return System._make([*blocks, np.maximum(self.scatter, other.scatter)])

    def scaled(self, n: Array | float) -> "System":
        return self._replace(root=np.sqrt(n) * self.root, floors=np.sqrt(n) * self.floors)

    def taken(self, rows: list[int]) -> "System":
        return self._replace(slopes=self.slopes[..., rows, :], slack=self.slack[..., rows, :])

    def mapped(self, jacobian: Array, error: Array | float = 0.0) -> "System":
        slack = abs(jacobian) @ self.slack + (error + _EPS * abs(jacobian)) @ abs(self.slopes)
        return self._replace(slopes=_cleared(jacobian @ self.slopes, slack), slack=slack)

    def held(self, count: int) -> "System":
        """Hold the first `count` quantities still, and give the others."""
        system, picks = self._exchanged(count)
        is_free = ~picks.mT.any(axis=-2, keepdims=True)
        order = np.argsort(~is_free, kind="stable")[..., : is_free.sum(axis=-1).max(initial=1)]
        root, floors, slopes, slack = (
            np.take_along_axis(part * is_free, order, -1) for part in system[:4]
        )
        root, floors = (np.asarray(np.linalg.qr(part, mode="r")) for part in (root, floors))
        return System(root, floors, slopes[..., count:, :], slack[..., count:, :], self.scatter)

    def spread(self) -> Spread:
        white, flat, tilts, is_near, doubtful = _invert(self.root, self.floors)
        root, moves = self.slopes @ white, self.slopes @ flat
        sd, slack = length(root), self.slack @ abs(flat)
        # The error of the root tilts a flat direction towards the others, which excuses some motion
        # along it. Where only a nearly flat neighbour does, the motion may well be real.
        flat_slack = slack + outer(sd, tilts)
        flat = _cleared(moves, flat_slack)
        is_free = np.asarray(flat.any(axis=-1))
        unsure = _cleared(moves, slack + outer(length(root * ~is_near), tilts))
        is_unsure = (unsure * ~is_free[..., None]).any(axis=-2, keepdims=True)
        doubtful = np.concatenate([self.slopes @ doubtful, unsure * is_unsure], axis=-1)
        steepest = white @ ratio(root, sd[..., None]).mT
        error = length(self.floors @ steepest, -2) + self.scatter[..., None] / 2
        error += ratio(np.vecdot(self.slack, abs(steepest.mT)), sd)
        error += ratio(length(self.slack @ abs(white)), sd) ** 2 / 2
        sd, error = np.where(is_free, np.inf, sd), np.where(is_free, 0, error)
        return Spread(root, flat, flat_slack, doubtful, sd, error)

    def information(self) -> tuple[Array, Array]:
        """Give a root of the quantities' information, and T such that they move only as δ = T·δ."""
        system, picks = self._exchanged(self.slopes.shape[-2])
        is_hidden = ~picks.mT.any(axis=-2, keepdims=True)
        white = _invert(system.root * is_hidden, system.floors * is_hidden)[0] * is_hidden.mT
        moves = picks
        for _ in range(2):
            moves = moves - white @ ((system.root @ white).mT @ (system.root @ moves))
        root = system.root @ moves
        is_felt = length(root, -2) > _ZERO * length(system.floors @ moves, -2)
        ties = np.where(
            picks.mT.any(axis=-1, keepdims=True), np.eye(root.shape[-1]), system.slopes @ picks
        )
        return root * is_felt[..., None, :], ties

    def _exchanged(self, count: int) -> tuple["System", Array]:
        """Make unknowns of the first `count` quantities, and tell which stands for which."""
        # The least known unknown is the one to replace, or it would swamp the rest.
        sizes = np.maximum(length(self.root, -2), np.finfo(float).tiny)
        basis, picks = _exchange(self.slopes[..., :count, :], self.slack, np.log(sizes))
        root, slopes = self.root @ basis, self.slopes @ basis
        leaks = picks @ self.slack[..., :count, :] @ abs(basis)
        blur = np.vecmat(length(root, -2), leaks)[..., None] * np.eye(root.shape[-1])
        floors = np.concatenate([self.floors @ basis, blur], axis=-2)
        slack = self.slack @ abs(basis) + abs(slopes) @ leaks
        return System(root, floors, _cleared(slopes, slack), slack, self.scatter), picks


def echelon(vectors: Array, slack: Array) -> Array:
    """Recombine the columns of one matrix, so that each starts with a 1 where the others are 0."""
    if not vectors.any():
        return vectors[:, :0]
    basis, picks = _exchange(vectors, slack, np.zeros(vectors.shape[-1]))
    basis = basis @ picks[:, picks.any(axis=0)]
    return _cleared(vectors @ basis, slack @ abs(basis))


def _cleared(values: Array, errors: Array) -> Array:
    return np.where(abs(values) > _ZERO * errors, values, 0.0)


def _factor(cov: Array, fisher: Array | None) -> tuple[Array, Array]:
    """Give a root and its errors. Rounding hides the short axes in cov, but the long ones in F."""
    sd = np.sqrt(cov.diagonal(0, -2, -1))
    wide = ratio(cov, outer(sd, sd))
    narrow = np.zeros(cov.shape) if fisher is None else fisher * sd[..., None] * sd[..., None, :]
    wide_top, narrow_top = (np.trace(m, 0, -2, -1)[..., None] for m in (wide, narrow))
    # The two share their axes, and their difference keeps both ends of the spectrum apart.
    both = ratio(wide, wide_top[..., None]) - ratio(narrow, narrow_top[..., None])
    sides, axes = np.linalg.eigh(both)
    direct, inverse = (np.vecdot(axes.mT, axes.mT @ m) for m in (wide, narrow))
    variances = np.where(sides > 0, direct, ratio(1.0, inverse))
    if fisher is None:
        variances[variances < SQUARED_ROUNDING**2] = 0
    shares = np.maximum(ratio(direct, wide_top), ratio(inverse, narrow_top))
    if fisher is not None and (shares < 100 * _EPS).any():
        raise ConvergenceError(
            "F is too ill-conditioned for this in float64, though the bound's own matrices are "
            "exact; use less correlated variables"
        )
    scales = outer(sd, np.sqrt(variances))
    return scales * axes, scales * ratio(_EPS, shares)[..., None, :]


def _exchange(rows: Array, slack: Array, handicaps: Array) -> tuple[Array, Array]:
    """Find a basis in which each row that is independent of those before it is a unit vector."""
    *shape, count, width = rows.shape
    basis = np.broadcast_to(np.eye(width), (*shape, width, width))
    picks, leaks = np.zeros((*shape, width, count)), np.zeros(basis.shape)
    for i in range(count):
        row = np.vecmat(rows[..., i, :], basis)
        noise = np.vecmat(slack[..., i, :] + np.vecmat(abs(row), leaks), abs(basis))
        may = (abs(row) > _ZERO * noise) & ~picks.any(axis=-1)
        scores = np.log(abs(row), where=may, out=np.full(row.shape, -np.inf)) - handicaps
        picks[..., i] = at = may & (np.arange(width) == scores.argmax(axis=-1, keepdims=True))
        leaks += outer(at, slack[..., i, :])
        column = ratio(np.matvec(basis, at), np.vecdot(row, at)[..., None])
        rest = _cleared(basis - outer(column, row), _ROUNDING * abs(basis))
        basis = np.where(at[..., None, :], column[..., None], rest)
    return basis, picks


def _invert(root: Array, floors: Array) -> tuple[Array, ...]:
    """Give a root of F⁺, the flat axes, their errors, which others are near, and those in doubt."""
    sizes, eye = length(root, -2), np.eye(root.shape[-1])
    is_idle = (sizes <= _ZERO * length(floors, -2))[..., None, :]
    # An unknown without effect has no scale, so it sits out as a column of its own.
    padded = np.concatenate([root * ~is_idle, eye * is_idle], axis=-2)
    lengths, axes = scaled_axes(padded, np.where(is_idle[..., 0, :], 1, sizes))
    axes *= ~is_idle.mT
    lengths, limits = lengths[..., None, :], length(floors @ axes, -2)[..., None, :]
    is_flat = lengths <= _ZERO * limits
    is_near = lengths < _GAP * (limits * is_flat).max(axis=-1, keepdims=True)
    is_noisy = limits > _ZERO * SQUARED_ROUNDING
    may_be_real = (_DOUBT[0] * limits < lengths) | (limits > _COARSE)
    in_doubt = is_noisy & may_be_real & (lengths < _DOUBT[1] * limits)
    flat = np.concatenate([axes * is_flat, eye * is_idle], axis=-1)
    tilts = np.concatenate([limits * is_flat * 2 / _ZERO, 0 * limits], axis=-1)[..., 0, :]
    return axes / np.where(is_flat, np.inf, lengths), flat, tilts, is_near, axes * in_doubt
