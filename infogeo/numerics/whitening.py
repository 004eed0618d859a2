"""Weighted moments of many rows, in axes that keep their covariance well conditioned."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import kernel


class Rounding(NamedTuple):
    """How far each column may be off: a fixed amount, and a share of its distance from target."""

    fixed: Array
    share: float

    def at(self, size: Array) -> Array:
        return self.fixed + self.share * size


@kernel("(n,k),(k)->(k),(k),(k)")
def column_sizes(x: Array, targets: Array, lowest: Array, highest: Array, spread: Array) -> None:
    """Give the least and the greatest x in each column, and the mean of |x − target|."""
    _, n, k = x.shape
    share = 1 / n
    for b in range(len(x)):
        for j in range(k):
            lowest[b, j], highest[b, j], spread[b, j] = np.inf, -np.inf, 0.0
        for i in range(n):
            for j in range(k):
                lowest[b, j] = min(lowest[b, j], x[b, i, j])
                highest[b, j] = max(highest[b, j], x[b, i, j])
                spread[b, j] += abs(x[b, i, j] - targets[b, j]) * share


def _row_blocks(x: Array) -> Iterator[slice]:
    """Cut the rows into runs that stay in cache."""
    size = max(1024, (1 << 15) // x.shape[1])
    return (slice(start, start + size) for start in range(0, len(x), size))


def weighted_sizes(x: Array, targets: Array, probs: Array) -> tuple[Array, Array]:
    """Give the weighted means of x − target and of its absolute value."""
    mean, size = np.zeros((2, len(targets)))
    for block in _row_blocks(x):
        offsets = x[block] - targets
        mean += probs[block] @ offsets
        size += probs[block] @ np.abs(offsets, out=offsets)
    return mean, size


class Frame:
    """The rows, less the target, in axes along which the current weights have about unit variance.

    Variance below the rounding of the rows means nothing, so that rounding is added to it. Columns
    that repeat each other then give axes that are all noise, with no separate test of rank.
    """

    def __init__(self, x: Array, targets: Array, spread: Array, rounding: Rounding) -> None:
        self.x, self.targets, self.rounding = x, targets, rounding
        self._least_size = 1e-20 * spread  # a column may equal its target in all that has weight
        self.rows = np.empty(x.shape[::-1])
        self._turn(np.diag(1 / (spread + rounding.fixed)), spread)

    def _turn(self, axes: Array, size: Array) -> None:
        """Change axes. `size` is each column's mean distance from its target, under the weights."""
        self.axes, self.size = axes, size
        for block in _row_blocks(self.x):
            np.matmul(axes.T, (self.x[block] - self.targets).T, out=self.rows[:, block])

    def _covariance(self, probs: Array) -> Array:
        mean, total = (self.rows @ probs)[:, None], np.zeros_like(self.axes)
        for block in _row_blocks(self.x):
            centred = self.rows[:, block] - mean
            centred *= np.sqrt(probs[block])
            total += centred @ centred.T
        return total

    def principal_axes(self, probs: Array) -> tuple[Array, Array]:
        """Give axes in which variance plus noise is one, and the noise's share of it."""
        for _ in range(10):
            noise = self.rounding.at(self.size)[:, None] * self.axes
            total = self._covariance(probs) + noise.T @ noise
            variances, vectors = np.linalg.eigh(total)
            white = vectors / np.sqrt(np.maximum(variances, 1e-15 * variances[-1]))
            # Keep noisy axes apart from the others, which their size would swamp.
            _, noise_sizes, turn = np.linalg.svd(noise @ white)
            axes = white @ turn.T
            if variances[0] > 1e-8 * max(1, variances[-1]):
                return axes, noise_sizes**2
            _, size = weighted_sizes(self.x, self.targets, probs)
            self._turn(self.axes @ axes, np.maximum(size, self._least_size))
        raise FloatingPointError("the rows could not be whitened")
