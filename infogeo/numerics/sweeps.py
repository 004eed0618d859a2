"""Compiled passes over dense rows: their tilted weights and weighted sum, and samples of them.

Each block is read from memory once, and used twice from the cache. Rows are taken less an origin,
so that columns far from zero keep their digits.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import add_freely, fill, fma, horner, inlined, procedure
from infogeo.numerics.floats import power_of_two

_SERIES = tuple(1 / math.factorial(n) for n in range(12, -1, -1))


@inlined
def _exp(height: float, offset: float, shift: float) -> float:
    """Give exp(height + offset − shift) without a call to a library, so that a loop vectorises."""
    t = min(height + (offset - shift), 709.0)
    k = np.rint(t * 1.4426950408889634)
    rest = fma(k, -2.3190468138462996e-17, fma(k, -0.6931471805599453, t))
    return 0.0 if t < -708 else horner(_SERIES, (rest,))[0] * power_of_two(k)


@inlined
def _weigh(heights: Array, logs: Array, shift: float, weights: Array) -> float:
    if len(logs):
        fill(weights, _exp, (heights, logs, shift))
    else:
        fill(weights, _exp, (heights, 0.0, shift))
    total = 0.0
    for i in range(len(weights)):
        total = add_freely(total, weights[i])
    return total


@procedure
def by_rows(
    x: Array,
    start: int,
    stop: int,
    origin: Array,
    theta: Array,
    logs: Array,
    shift: float,
    weights: Array,
    sums: Array,
) -> float:
    """Set weights = exp(logs + (x − origin)·θ − shift) on a span of rows, and give their total.

    Add the weighted rows to `sums`. Empty `logs` stand for zeros.
    """
    k, total = x.shape[1], 0.0
    size = 4 * max(2, 512 // k)
    h = np.empty(size)
    for first in range(start, stop, size):
        end = min(first + size, stop)
        # Four rows at once share the cost of a short loop. The last row stands in for missing ones.
        for i in range(first, end, 4):
            a, b, c, d = _four_rows(x, i, end - 1)
            p = q = r = s = 0.0
            for j in range(k):
                o, t = origin[j], theta[j]
                p, q = add_freely(p, (a[j] - o) * t), add_freely(q, (b[j] - o) * t)
                r, s = add_freely(r, (c[j] - o) * t), add_freely(s, (d[j] - o) * t)
            at = i - first
            h[at], h[at + 1], h[at + 2], h[at + 3] = p, q, r, s
        total += _weigh(h, logs[first:end], shift, weights[first:end])
        for i in range(first, end, 4):
            a, b, c, d = _four_rows(x, i, end - 1)
            p, q = weights[i], weights[i + 1] if i + 1 < end else 0.0
            r, s = weights[i + 2] if i + 2 < end else 0.0, weights[i + 3] if i + 3 < end else 0.0
            for j in range(k):
                o = origin[j]
                sums[j] += fma(a[j] - o, p, fma(b[j] - o, q, fma(c[j] - o, r, (d[j] - o) * s)))
    return total


@inlined
def _four_rows(x: Array, i: int, last: int) -> tuple[Array, Array, Array, Array]:
    return x[i], x[min(i + 1, last)], x[min(i + 2, last)], x[min(i + 3, last)]


@procedure
def by_columns(
    columns: Array,
    start: int,
    stop: int,
    origin: Array,
    theta: Array,
    logs: Array,
    shift: float,
    weights: Array,
    sums: Array,
) -> float:
    """Do `by_rows` for the transpose of x, which is how pandas lays it out."""
    total, size = 0.0, 1024
    for first in range(start, stop, size):
        end = min(first + size, stop)
        heights, block = np.zeros(end - first), weights[first:end]
        for j in range(len(columns)):
            column, o, t = columns[j, first:end], origin[j], theta[j]
            for i in range(len(column)):
                heights[i] = fma(column[i] - o, t, heights[i])
        total += _weigh(heights, logs[first:end], shift, block)
        for j in range(len(columns)):
            column, o, s = columns[j, first:end], origin[j], 0.0
            for i in range(len(column)):
                s = add_freely(s, (column[i] - o) * block[i])
            sums[j] += s
    return total


@procedure
def draw(weights: Array, step: float, rows: Array, counts: Array) -> int:
    """Draw one row from each `step` of the running total. List them, and give their number."""
    found, drawn, total, mark = 0, 0, 0.0, step / 2
    for i in range(len(weights)):
        total += weights[i]
        if total > mark:
            before = drawn
            while total > mark and drawn < len(rows):
                drawn += 1
                # An even stride might keep step with a pattern in the rows.
                mark = step * (drawn + (drawn * drawn * 40503 & 65535) / 65536)
            if drawn > before:
                rows[found], counts[found] = i, drawn - before
                found += 1
    return found


@procedure
def transpose(x: Array, out: Array) -> None:
    """Transpose a block at a time. NumPy would read all of x from memory for each column."""
    for first in range(0, len(x), 256):
        block = x[first : first + 256]
        for j in range(len(out)):
            column = out[j, first : first + 256]
            for i in range(len(column)):
                column[i] = block[i, j]
