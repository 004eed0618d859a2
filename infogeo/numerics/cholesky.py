"""Batched Cholesky factors and triangular solves, in twice the precision."""

import math
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import fma, inlined, kernel
from infogeo.numerics.floats import two_sum

# L, the rounding error of L, and its condition: how much a plain solve amplifies rounding.
Factor: TypeAlias = tuple[Array, ...]
# Numbers, or arrays, in twice the precision: what is rounded, and what rounding left out.
Double: TypeAlias = tuple[float, float]
Doubles: TypeAlias = tuple[Array, Array]

# Up to this condition, plain solves lose no more than two digits.
WELL_CONDITIONED = 100.0


@inlined
def _less_dot(value: float, a: Array, i: int, b: Array, j: int, start: int) -> float:
    """Give value − Σ a[i, k]·b[j, k] over start ≤ k < i."""
    other = 0.0  # two sums take turns, so that neither waits for its last step
    for k in range(np.uintp(start), np.uintp(i)):
        value, other = other, fma(-a[i, k], b[j, k], value)
    return value + other


@inlined
def _less_exact_dot(value: Double, a: Doubles, i: int, b: Doubles, j: int, start: int) -> Double:
    high, low = value
    for k in range(np.uintp(start), np.uintp(i)):
        x, y = a[0][i, k], b[0][j, k]
        high, error = two_sum(high, -(x * y))
        low += error - fma(x, b[1][j, k], fma(a[1][i, k], y, fma(x, y, -(x * y))))
    return two_sum(high, low)


@inlined
def substitute(
    value: Double, lower: Doubles, i: int, solved: Doubles, j: int, start: int, exact: bool
) -> float:
    """Find and store entry i of the solution of L·solved[j] = b, where b[i] is `value`.

    The entries before `start` are zero, and the others before i are known.
    """
    inverse = 1 / lower[0][i, i]
    if exact:
        high, low = _less_exact_dot(value, lower, i, solved, j, start)
        quotient = high * inverse
        remainder = fma(-quotient, lower[0][i, i], high) + low - quotient * lower[1][i, i]
        entry, solved[1][j, i] = two_sum(quotient, remainder * inverse)
    else:
        entry = _less_dot(value[0] + value[1], lower[0], i, solved[0], j, start) * inverse
    solved[0][j, i] = entry
    return entry


@inlined
def _blend(a: float, b: float, t: float) -> Double:
    step, step_low = two_sum(b, -a)
    high, low = two_sum(a, t * step)
    return high, low + fma(t, step_low, fma(t, step, -t * step))


@inlined
def decompose(a: Array, b: Array, t: float, lower: Doubles, probe: Array) -> float:
    """Fill the lower triangle with the factor of (1 − t)·a + t·b, and give its condition."""
    condition = 0.0
    for i in range(len(a)):
        diagonal = _blend(a[i, i], b[i, i], t)
        square, square_low = _less_exact_dot(diagonal, lower, i, lower, i, 0)
        # A pivot this small is the rounding error of a singular matrix.
        root = math.sqrt(square) if square > 1e-26 * abs(diagonal[0]) else np.nan
        root_low = (fma(-root, root, square) + square_low) / (2 * root)
        lower[0][i, i], lower[1][i, i] = two_sum(root, root_low)
        for j in range(np.uintp(i + 1), np.uintp(len(a))):
            substitute(_blend(a[i, j], b[i, j], t), lower, i, lower, j, 0, True)
        # Solve L·probe = ±√diagonal, with the signs that make it grow.
        rest = _less_dot(0.0, lower[0], i, probe, 0, 0)
        probe[0, i] = (rest + math.copysign(math.sqrt(diagonal[0]), rest)) / root
        condition = max(condition, abs(probe[0, i]))
    return condition


@kernel("(d,d),(d,d),()->(d,d),(d,d),()")
def factor_blend(a: Array, b: Array, t: Array, lower: Array, error: Array, out: Array) -> None:
    """Give the `factor` of (1 − t)·a + t·b, without rounding that sum."""
    lower.fill(0)
    error.fill(0)
    probe = np.empty((1, a.shape[1]))
    for n in range(len(a)):
        out[n] = decompose(a[n], b[n], t[n], (lower[n], error[n]), probe)


def factor(matrices: Array) -> Factor:
    """Give the lower triangular L with L·Lᵀ = matrix, its rounding error and its condition.

    L is right to its last digit whatever the condition number, which plain Cholesky would lose.
    Its last entry is NaN if the matrix is not positive definite.
    """
    return factor_blend(matrices, matrices, 0.0)


def exists(factor: Factor) -> Array:
    return factor[0][..., -1, -1] > 0


@kernel("(d,d),(d,d),(),(k,d),(k,d)->(k,d)")
def _solve(lower: Array, error: Array, condition: Array, a: Array, b: Array, out: Array) -> None:
    low = np.empty(out.shape[1:])
    for n in range(len(out)):
        known, solved = (lower[n], error[n]), (out[n], low)
        for j in range(out.shape[1]):
            start = 0
            for i in range(out.shape[2]):
                value = two_sum(a[n, j, i], -b[n, j, i])
                substitute(value, known, i, solved, j, start, condition[n] > WELL_CONDITIONED)
                start += start == i and value[0] == 0


def solve(factor: Factor, a: Array, b: Array) -> Array:
    """Give L⁻¹(a − b) for matrices, without rounding the difference."""
    return _solve(*factor, a.mT, b.mT).mT


def inverse(factor: Factor) -> Array:
    d = factor[0].shape[-1]
    return solve(factor, np.eye(d), np.zeros((d, d)))


def quotient(bottom: Factor, top: Factor) -> Array:
    """Give L_bottom⁻¹·L_top."""
    return solve(bottom, top[0], -top[1])


def whiten(factor: Factor, x: Array, mean: Array) -> Array:
    """Give L⁻¹(x − mean) for vectors."""
    if x.ndim > 1 and factor[0].ndim == 2 and factor[2] <= WELL_CONDITIONED:
        return (x - mean) @ inverse(factor).T
    return solve(factor, x[..., None], mean[..., None])[..., 0]


def precision(factor: Factor) -> Array:
    """Give (L·Lᵀ)⁻¹."""
    root = inverse(factor)
    return root.mT @ root


def log_det(factor: Factor) -> Array:
    """Give log det(L·Lᵀ). Powers of two are summed apart, so large and small pivots cancel."""
    mantissas, exponents = np.frexp(np.diagonal(factor[0], axis1=-2, axis2=-1))
    return 2 * (np.log(mantissas).sum(axis=-1) + math.log(2) * exponents.sum(axis=-1))
