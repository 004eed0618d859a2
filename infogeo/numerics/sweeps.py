"""Iterative proportional fitting with Anderson's acceleration: the quick way to rake."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import add_freely, procedure
from infogeo.numerics.margins import Margins
from infogeo.numerics.progress import progress

# While the logarithms of a cell's factors add up to less than this, their product is a normal float.
_RANGE = 600
_DEPTH = 20


def scaled(seed: Array, margins: Margins, theta: Array) -> Array:
    """Give seed·exp(Aᵀθ). The seed comes in last, so that nothing underflows on the way."""
    factors = margins.spread(np.exp(theta), np.multiply)
    return np.multiply(factors, seed, out=factors if factors.shape == seed.shape else None)


def sweep(
    seed: Array, margins: Margins, targets: Array, tolerance: float
) -> tuple[Array, Literal["met", "slow", "out of range"]]:
    """Seek θ such that seed·exp(Aᵀθ) has the margins. Give the best one found, and why it stopped.

    The seed must be zero wherever a target is.
    """
    once = (_matrix_sweep if margins.is_matrix else _table_sweep)(seed, margins, targets)
    starts = [span.start for span in margins.spans]
    shares = targets / targets.max()
    free = slice(margins.spans[0].stop, None)  # a sweep sets the first margin from the others
    best, trial, height = np.zeros(margins.size), np.zeros(margins.size), -np.inf
    history = _History(len(best[free]), min(_DEPTH, 2 + (2 * seed.size + 10**5) // margins.size))
    # About as many as would take the time of Newton's method.
    most = 60 + 3 * min(seed.shape) * margins.is_matrix
    reach = 0.0
    for _ in progress(range(most), None, "Raking"):
        theta = once(trial)
        is_in_range = np.maximum.reduceat(abs(theta), starts).sum() < _RANGE
        # After a sweep the total is right, so this is the dual objective, which must not fall.
        new_height = shares @ theta
        if not (is_in_range and new_height >= height - 1e-14 * (shares @ abs(theta))):
            if not reach:
                return best, "slow" if is_in_range else "out of range"
            reach = reach / 4 if reach > 0.1 else 0.0
            trial = best + (trial - best) * (0.25 if reach else 0)
            if not reach:
                history.clear()
            continue
        best, height, change = theta, new_height, (theta - trial)[free]
        if abs(change).max(initial=0) * len(starts) <= tolerance:
            return best, "met"
        trial = best.copy()
        trial[free] = history.extrapolate(best[free], change)
        reach = float(history.count > 1)
    return best, "slow"


class _History:
    """The last few differences between sweeps, and the mixture of them that changes least."""

    def __init__(self, size: int, depth: int) -> None:
        self.points, self.changes = np.empty((2, depth, size))
        self.gram = np.empty((depth, depth))
        self.clear()

    def clear(self) -> None:
        self.count = 0
        self.last: tuple[Array, Array] | None = None

    def extrapolate(self, point: Array, change: Array) -> Array:
        last, self.last = self.last, (point, change)
        slot, used = (self.count - 1) % len(self.gram), min(self.count, len(self.gram))
        self.count += 1
        if last is None:
            return point
        self.points[slot], self.changes[slot] = point - last[0], change - last[1]
        changes, gram = self.changes[:used], self.gram[:used, :used]
        gram[slot] = gram[:, slot] = changes @ changes[slot]
        gram[slot, slot] += 1e-10 * (gram[slot, slot] + change @ change)
        return point - np.linalg.solve(gram, changes @ change) @ self.points[:used]


def _table_sweep(seed: Array, margins: Margins, targets: Array) -> Callable[[Array], Array]:
    parts = list(zip(margins.axes, margins.split(targets), margins.spans, strict=True))

    def once(theta: Array) -> Array:
        table, theta = scaled(seed, margins, theta), theta.copy()
        for axes, target, span in parts:
            ratio = np.where(target > 0, target / margins.sum_to(table, axes), 1)
            theta[span] += np.log(ratio).ravel()
            if span.stop < margins.size:
                table *= ratio
        return theta

    return once


def _matrix_sweep(seed: Array, margins: Margins, targets: Array) -> Callable[[Array], Array]:
    return lambda theta: np.log(_rows_then_columns(seed, targets, np.exp(theta[len(seed) :])))


@procedure
def _rows_then_columns(seed: Array, targets: Array, columns: Array) -> Array:
    """Give the factors after one sweep. Each row is used twice while it is in the cache."""
    n, m = seed.shape
    factors, sums = np.ones(n + m), np.zeros(m)
    for i in range(n):
        if targets[i] > 0:
            row, total = seed[i], 0.0
            for j in range(m):
                total = add_freely(total, row[j] * columns[j])
            factors[i] = factor = targets[i] / total
            for j in range(m):
                sums[j] += factor * row[j]
    for j in range(m):
        if targets[n + j] > 0:
            factors[n + j] = targets[n + j] / sums[j]
    return factors
