"""Batched Cholesky factors in twice the precision, and triangular solves."""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import fma, inlined, kernel
from infogeo.numerics.floats import two_sum


@inlined
def _subtract_product(
    high: Array, low: Array, a: float, a_low: float, b: Array, b_low: Array
) -> None:
    """Subtract (a + a_low)(b + b_low) from high + low."""
    for j in range(len(high)):
        product = a * b[j]
        lost = fma(a, b_low[j], fma(a_low, b[j], fma(a, b[j], -product)))
        high[j], error = two_sum(high[j], -product)
        low[j] += error - lost


@kernel("(d,d)->(d,d),(d,d)")
def factor(matrices: Array, factors: Array, errors: Array) -> None:
    """Give the lower triangular L with L·Lᵀ = matrix, and its rounding error.

    L is right to its last digit whatever the condition number, which plain Cholesky would lose.
    It is NaN if the matrix is not positive definite.
    """
    d = matrices.shape[1]
    high, low = np.empty((d, d)), np.empty((d, d))  # Lᵀ, so that the inner loop runs along rows
    for n in range(len(matrices)):
        for i in range(d):
            for j in range(i, d):
                high[i, j], low[i, j] = matrices[n, i, j], 0.0
            for k in range(i):
                _subtract_product(
                    high[i, i:], low[i, i:], high[k, i], low[k, i], high[k, i:], low[k, i:]
                )
            square, square_low = two_sum(high[i, i], low[i, i])
            # A pivot this small is the rounding error of a singular matrix.
            root = math.sqrt(square) if square > 1e-26 * matrices[n, i, i] else np.nan
            root_low = (fma(-root, root, square) + square_low) / (2 * root)
            for j in range(i, d):
                value, value_low = two_sum(high[i, j], low[i, j])
                quotient = value / root
                remainder = fma(-quotient, root, value) + value_low - quotient * root_low
                high[i, j], low[i, j] = two_sum(quotient, remainder / root)
                factors[n, i, j] = errors[n, i, j] = 0.0
                factors[n, j, i], errors[n, j, i] = high[i, j], low[i, j]


@kernel("(d,d),(d,d)->(d,d)")
def solve(factors: Array, right: Array, out: Array) -> None:
    """Give L⁻¹·right, for lower triangular L and right."""
    for n in range(len(out)):
        for i in range(out.shape[1]):
            for j in range(out.shape[1]):
                out[n, i, j] = right[n, i, j]
        substitute(factors[n], out[n], 0)


@inlined
def substitute(lower: Array, rows: Array, dense: int) -> None:
    """Multiply `rows` by L⁻¹ in place. They are lower triangular after `dense` full columns."""
    for i in range(len(lower)):
        for k in range(i):
            for j in range(np.uintp(dense + k + 1)):
                rows[i, j] = fma(-lower[i, k], rows[k, j], rows[i, j])
        inverse = 1 / lower[i, i]
        for j in range(np.uintp(dense + i + 1)):
            rows[i, j] *= inverse


def inverse(factors: Array) -> Array:
    return solve(factors, np.eye(factors.shape[-1]))
