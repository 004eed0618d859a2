"""A large table of features, dense or sparse, that is read in place."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from infogeo.numerics import Array, gram, sweeps
from infogeo.numerics.threads import cut, run_all

# Numbers in one thread's task. Sums go by task, so they do not depend on the number of threads.
_TASK_SIZE = 1 << 19
# A table that fits the cache is copied, since passes are then twice as fast by columns.
_SMALL = 1 << 18
_NO_LOGS = np.empty(0)


def row_blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    """Cut rows into runs that stay in cache."""
    size = max(1024, (1 << 15) // max(1, shape[1]))
    return (slice(start, start + size) for start in range(0, shape[0], size))


class Table:
    """Rows (n, k): a float32 or float64 array with any strides, or a SciPy CSR array of float64.

    Methods take the rows less an `origin`, so that columns far from zero keep their digits.
    """

    def __init__(self, x: Any) -> None:
        self.shape, self.is_sparse = x.shape, not isinstance(x, np.ndarray)
        self.x: Any = x
        if not self.is_sparse and x.size <= _SMALL:
            self.x = np.empty(x.shape, order="F")
            if x.flags.c_contiguous and x.dtype == float and x.size > 10_000:
                sweeps.transpose(x, self.x.T)
            else:
                self.x[...] = x
        self._is_by_columns = not self.is_sparse and abs(self.x.strides[0]) == self.x.itemsize
        self._tasks = cut(slice(0, x.shape[0]), _TASK_SIZE // max(1, x.shape[1]))

    def part(self, rows: Array | None, columns: Array | None = None) -> "Table":
        """Select by masks or positions. A mask that keeps everything makes no copy."""
        x = self.x
        if rows is not None and not (rows.dtype == bool and rows.all()):
            x = x[rows]
        if columns is not None and not (columns.dtype == bool and columns.all()):
            x = x[:, columns]
        return self if x is self.x else Table(x)

    def dense(self) -> Array:
        return self.x.toarray() if self.is_sparse else self.x

    def row(self, index: int | np.integer) -> Array:
        return self.part(np.array([index])).dense()[0].astype(float)

    @cached_property
    def ranges(self) -> Array:
        """The least and the greatest entry of each column."""
        if self.is_sparse:
            return np.array([ends.toarray().ravel() for ends in (self.x.min(0), self.x.max(0))])
        ends = np.empty((2, len(self._tasks), self.shape[1]))

        def scan(number: int) -> None:
            x = self.x[self._tasks[number]]
            parts = [x, x]
            if not self._is_by_columns and x.flags.c_contiguous and (whole := len(x) // 64 * 64):
                # NumPy is slow along short rows, so lay 64 of them end to end.
                wide = x[:whole].reshape(whole // 64, -1)
                folded = (a.reshape(64, -1) for a in (wide.min(0), wide.max(0)))
                parts = [np.concatenate([a, x[whole:]]) for a in folded]
            ends[:, number] = parts[0].min(0), parts[1].max(0)

        run_all(scan, len(self._tasks), "MaxEnt")
        return np.array([ends[0].min(0), ends[1].max(0)])

    @cached_property
    def units(self) -> Array:
        """A power of two near the width of each column, in which squares cannot overflow."""
        return np.ldexp(1.0, np.frexp(self.ranges[1] - self.ranges[0])[1].clip(-1000, 1000))

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.x.data if self.is_sparse else self.ranges).all())

    def heights(self, direction: Array, origin: Array) -> Array:
        """Give (x − origin)·direction for each row."""
        if self.is_sparse:
            return self.x @ direction - origin @ direction
        return np.concatenate([(self.x[b] - origin) @ direction for b in row_blocks(self.shape)])

    def average(
        self, probs: Array, origin: Array, function: Callable[[Array], Array] = np.positive
    ) -> Array:
        """Give the mean of function((x − origin)/units), which must treat each entry alone."""
        units = self.units
        if not self.is_sparse:
            terms = [
                probs[b] @ function((self.x[b] - origin) / units) for b in row_blocks(self.shape)
            ]
            return np.sum(terms, axis=0)
        at, k = self.x.indices, self.shape[1]
        shares = np.repeat(probs, np.diff(self.x.indptr))
        has_zeros = np.bincount(at, minlength=k) < len(probs)
        on_zeros = np.maximum(probs.sum() - np.bincount(at, shares, k), 0)
        stored = np.bincount(at, shares * function((self.x.data - origin[at]) / units[at]), k)
        return stored + on_zeros * function(np.where(has_zeros, -origin, 0) / units)

    def mean_and_sd(self, probs: Array) -> tuple[Array, Array]:
        origin = self.row(probs.argmax())
        mean = origin + self.units * self.average(probs, origin)
        return mean, self.units * np.sqrt(self.average(probs, mean, np.square))

    def covariance(self, rows: Array, probs: Array, origin: Array) -> Array:
        """Give the covariance of x/units on some rows. The origin must be near their mean."""
        units, k = self.units, self.shape[1]
        if self.is_sparse:
            scaled = self.x[rows].multiply(1 / units).tocsr()
            mean = probs @ scaled
            return (scaled.T @ scaled.multiply(probs[:, None])).toarray() - np.outer(mean, mean)
        shares = min(8, 1 + len(rows) * k // 100_000, 1 + (1 << 25) // k**2)
        parts = cut(slice(0, len(rows)), -(-len(rows) // shares))
        totals = np.zeros((len(parts), k // 4 * 4 + 4, k // 4 * 4 + 4))

        def run(number: int) -> None:
            part = parts[number]
            gram.add_products(self.x, rows[part], probs[part], origin, units, totals[number])

        run_all(run, len(parts), "MaxEnt")
        gram.centre(totals, out := np.empty((k, k)))
        return out

    def sweep(
        self, origin: Array, theta: Array, logs: Array | None, shift: float, weights: Array
    ) -> tuple[float, Array]:
        """Set weights = exp(logs + heights − shift). Give Σ weights and Σ weights·(x − origin)."""
        if self.is_sparse:
            np.exp(self.heights(theta, origin) + (0 if logs is None else logs) - shift, out=weights)
            return (total := weights.sum()), weights @ self.x - total * origin
        loop, x = (sweeps.by_columns, self.x.T) if self._is_by_columns else (sweeps.by_rows, self.x)
        operands = origin, theta, _NO_LOGS if logs is None else logs, shift, weights
        totals, sums = [0.0] * len(self._tasks), [np.zeros(len(origin)) for _ in self._tasks]

        def run(number: int) -> None:
            task = self._tasks[number]
            totals[number] = loop(x, task.start, task.stop, *operands, sums[number])

        run_all(run, len(self._tasks), "MaxEnt")
        return sum(totals), sum(sums[1:], sums[0])
