"""Second moments of many rows, and axes that whiten them.

BLAS and LAPACK would do as well, but their threads then spin on the cores that the passes over the
table need, and halve their speed.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import add_freely, fma, procedure


@procedure
def add_products(
    x: Array, rows: Array, probs: Array, origin: Array, units: Array, total: Array
) -> None:
    """Add Σ probs·z·zᵀ to the lower triangle, for z = ((x − origin)/units, 1, 0, ...).

    The side of `total` must be a multiple of 4.
    """
    k, factors, size = len(units), 1 / units, 256
    z = np.zeros((len(total), size + 8))  # the gap keeps its rows in different sets of the cache
    for first in range(0, len(rows), size):
        count = min(size, len(rows) - first)
        chosen, roots = rows[first : first + count], z[k]
        for i in range(count):
            roots[i] = math.sqrt(probs[first + i])
        for j in range(k):
            column, own, centre, factor = x[:, j], z[j], origin[j], factors[j]
            for i in range(count):
                own[i] = (column[np.uintp(chosen[i])] - centre) * factor * roots[i]
        for j in range(0, len(z), 4):
            a, b, c, d = z[j], z[j + 1], z[j + 2], z[j + 3]
            for m in range(0, j + 4, 2):
                u, v = z[m], z[m + 1]
                au = bu = cu = du = av = bv = cv = dv = 0.0
                for i in range(count):
                    au, av = add_freely(au, a[i] * u[i]), add_freely(av, a[i] * v[i])
                    bu, bv = add_freely(bu, b[i] * u[i]), add_freely(bv, b[i] * v[i])
                    cu, cv = add_freely(cu, c[i] * u[i]), add_freely(cv, c[i] * v[i])
                    du, dv = add_freely(du, d[i] * u[i]), add_freely(dv, d[i] * v[i])
                for i, (left, right) in enumerate(((au, av), (bu, bv), (cu, cv), (du, dv))):
                    total[j + i, m] += left
                    total[j + i, m + 1] += right


@procedure
def centre(totals: Array, out: Array) -> None:
    """Add up results of `add_products`, and take off the products of the means."""
    k = len(out)
    for part in range(1, len(totals)):
        for i in range(k + 1):
            for j in range(i + 1):
                totals[0, i, j] += totals[part, i, j]
    for i in range(k):
        for j in range(i + 1):
            out[i, j] = out[j, i] = totals[0, i, j] - totals[0, k, i] * totals[0, k, j]
        if out[i, i] < 1e-12 * totals[0, i, i]:  # all that is left of a constant is rounding
            out[i, i] = 0


@procedure
def conjugate(covariance: Array, faintest: float, axes: Array, is_flat: Array) -> None:
    """Turn rows of zeros into axes of unit variance, by Gram and Schmidt's method.

    A row that has less than the `faintest` share of its terms' variances is marked as flat.
    """
    for j in range(len(axes)):
        axis, own, variance = axes[j], covariance[j], covariance[j, j]
        axis[j] = 1
        for i in range(j):
            if not is_flat[i]:
                earlier, overlap = axes[i], 0.0
                for m in range(i + 1):
                    overlap = add_freely(overlap, earlier[m] * own[m])
                for m in range(i + 1):
                    axis[m] = fma(-overlap, earlier[m], axis[m])
                variance -= overlap * overlap
        square = 1e-24
        for m in range(j + 1):
            square += axis[m] * axis[m] * covariance[m, m]
        is_flat[j] = not variance > faintest * square
        scale = 1 / math.sqrt(square if is_flat[j] else variance)
        for m in range(j + 1):
            axis[m] *= scale
