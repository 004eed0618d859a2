"""Weighted moments of many rows, in axes that keep their covariance well conditioned."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.tables import Table, row_blocks


class Rounding(NamedTuple):
    """How far each column may be off: a fixed amount, and a share of its distance from target."""

    fixed: Array
    share: float

    def at(self, size: Array) -> Array:
        return self.fixed + self.share * size


def sizes(table: Table, targets: Array, probs: Array | None = None) -> Array:
    """Give the mean distance of each column from its target."""
    probs = np.full(table.shape[0], 1 / table.shape[0]) if probs is None else probs
    return table.units * table.average(probs, targets, np.abs)


class Frame:
    """The rows, less the target, in axes along which the current weights have about unit variance.

    Variance below the rounding of the rows means nothing, so that rounding is added to it. Columns
    that repeat each other then give axes that are all noise, with no separate test of rank.
    """

    def __init__(self, table: Table, targets: Array, spread: Array, rounding: Rounding) -> None:
        self.table, self.targets, self.rounding = table, targets, rounding
        self._least_size = 1e-20 * spread  # a column may equal its target in all that has weight
        self.rows = np.empty(table.shape[::-1])
        self._turn(np.diag(1 / (spread + rounding.fixed)), spread)

    def _turn(self, axes: Array, size: Array) -> None:
        """Change axes. `size` is each column's typical distance from target, under the weights."""
        self.axes, self.size = axes, size
        for block in row_blocks(self.table.shape):
            np.matmul(axes.T, (self.table.x[block] - self.targets).T, out=self.rows[:, block])

    def _covariance(self, weights: Array) -> Array:
        mean, total = (self.rows @ weights)[:, None] / weights.sum(), np.zeros_like(self.axes)
        for block in row_blocks(self.table.shape):
            centred = self.rows[:, block] - mean
            centred *= np.sqrt(weights[block])
            total += centred @ centred.T
        return total

    def principal_axes(self, weights: Array, root: Array | None = None) -> tuple[Array, Array]:
        """Give axes in which variance plus noise is one, and the noise's share of it.

        rootᵀ·root is added to the covariance, and counts as variance.
        """
        for _ in range(10):
            noise = self.rounding.at(self.size)[:, None] * self.axes
            added = noise if root is None else np.r_[noise, root @ self.axes]
            variances, vectors = np.linalg.eigh(self._covariance(weights) + added.T @ added)
            white = vectors / np.sqrt(np.maximum(variances, 1e-15 * variances[-1]))
            # Keep noisy axes apart from the others, which their size would swamp.
            _, noise_sizes, turn = np.linalg.svd(noise @ white)
            axes = white @ turn.T
            if variances[0] > 1e-8 * max(1, variances[-1]):
                return axes, noise_sizes**2
            # Rounding enters the covariance squared, so light rows count for more than in a mean.
            squares = self.table.average(weights / weights.sum(), self.targets, np.square)
            size = self.table.units * np.sqrt(squares)
            self._turn(self.axes @ axes, np.maximum(size, self._least_size))
        raise FloatingPointError("the rows could not be whitened")

    def flats(self) -> Array:
        """Give the directions along which all the rows have one height, to rounding."""
        count = self.table.shape[0]
        axes, noise_shares = self.principal_axes(np.full(count, 1 / count))
        return (self.axes @ axes)[:, noise_shares > 0.1]
