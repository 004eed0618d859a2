"""Iterative proportional fitting with Anderson's acceleration: the quick way to rake."""

from typing import Literal

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import add_freely, fma, procedure
from infogeo.numerics.margins import Margins
from infogeo.numerics.progress import progress

# While the logarithms of a cell's factors add up to less than this, their product is normal.
_RANGE = 600
_DEPTH = 24
_MAX_SWEEPS = 10**5


class Sweeps:
    """Seeks θ such that seed·exp(Aᵀθ) has the margins. The seed is zero wherever a target is."""

    def __init__(self, seed: Array, margins: Margins, targets: Array) -> None:
        self.seed, self.margins, self.targets = seed, margins, targets
        self.table = np.empty(seed.shape)
        self.held: Array | None = None  # the θ that the table stands at

    def run(self, tolerance: float) -> tuple[Array, Literal["met", "slow", "out of range"]]:
        """Give the best θ found, and why the search ended."""
        margins, shares = self.margins, self.targets / self.targets.max()
        starts = [span.start for span in margins.spans]
        free = slice(margins.spans[0].stop, None)  # a sweep sets the first margin from the others
        best = trial = np.zeros(margins.size)
        depth = min(_DEPTH, 2 + (self.seed.size + 10**5) // margins.size)
        history = _History(len(best[free]), depth)
        # Each spell of sweeps, about as long as a few Newton steps, must gain two digits.
        spell, goal = 40 + min(margins.shape) // 2 * margins.is_matrix, np.inf
        height, miss, leap = -np.inf, np.inf, 0.0  # the last is the share of the extrapolation
        for count in progress(range(1, _MAX_SWEEPS), None, "Raking"):
            if count % spell == 0:
                if miss > goal:
                    break
                goal = miss / 100
            theta = self._once(trial)
            sizes = abs(theta)
            is_in_range = sum(np.maximum.reduceat(sizes, starts).tolist()) < _RANGE
            # After a sweep the total is right, so this is the dual objective, which must not fall.
            new_height = shares @ theta
            if leap and not (is_in_range and new_height >= height - 1e-14 * (shares @ (1 + sizes))):
                leap = leap / 4 if leap > 0.1 else 0.0
                trial = best + (trial - best) / 4 if leap else best
                if not leap:
                    history.clear()
                continue
            if not is_in_range:
                return best, "out of range"
            best, height, change = theta, new_height, (theta - trial)[free]
            before, miss = miss, abs(change).max(initial=0) * (len(starts) - 1)
            if miss <= 0.9 * tolerance:
                return best, "met"
            trial = best
            # A leap means building the table anew, which does not pay while plain sweeps are quick.
            if margins.is_matrix or history.count or miss > before / 3:
                trial = best.copy()
                trial[free] = history.extrapolate(best[free], change)
            leap = float(history.count > 1)
        return best, "slow"

    def build(self, theta: Array) -> Array:
        """Set the table to seed·exp(Aᵀθ). The seed comes last, so nothing underflows on the way."""
        if self.margins.is_matrix:
            return _fill_matrix(self.seed, np.exp(theta), self.table)
        product, *others = *self.margins.split(np.exp(theta)), self.seed
        for other in others:
            is_whole = np.broadcast(product, other).shape == self.table.shape
            product = np.multiply(product, other, out=self.table if is_whole else None)
        return product

    def _once(self, theta: Array) -> Array:
        margins = self.margins
        if margins.is_matrix:
            columns = np.exp(theta[margins.spans[1]])
            return np.log(_rows_then_columns(self.seed, self.targets, columns))
        if theta is not self.held:
            self.build(theta)
        self.held = theta.copy()
        for axes, target, part in zip(
            margins.axes, margins.split(self.targets), margins.split(self.held), strict=True
        ):
            ratio = margins.ratio(self.table, axes, target)
            self.table *= ratio
            part += np.log(ratio)
        return self.held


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


@procedure
def _rows_then_columns(seed: Array, targets: Array, columns: Array) -> Array:
    """Give the factors after one sweep. Each row is used twice while it is in the cache."""
    n, m = seed.shape
    factors, sums = np.ones(n + m), np.zeros(m)
    for i in range((n + 1) // 2):
        k = i + n // 2 + n % 2 if i < n // 2 else i  # memory delivers two distant rows faster
        a, b, total_a, total_b = seed[i], seed[k], 0.0, 0.0
        for j in range(m):
            total_a = add_freely(total_a, a[j] * columns[j])
            total_b = add_freely(total_b, b[j] * columns[j])
        factors[i] = targets[i] / total_a if targets[i] else 1.0
        factors[k] = targets[k] / total_b if targets[k] else 1.0
        times_a, times_b = factors[i], factors[k] * (k != i)
        for j in range(m):
            sums[j] = fma(times_a, a[j], fma(times_b, b[j], sums[j]))
    for j in range(m):
        factors[n + j] = targets[n + j] / sums[j] if targets[n + j] else 1.0
    return factors


@procedure
def _fill_matrix(seed: Array, factors: Array, out: Array) -> Array:
    columns = factors[len(seed) :]
    for i in range(len(seed)):
        factor = factors[i]
        for j in range(len(columns)):
            out[i, j] = factor * columns[j] * seed[i, j]
    return out
