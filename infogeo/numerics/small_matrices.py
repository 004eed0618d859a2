"""Products, inverses and singular values of one small matrix, for compiled code.

One-sided Jacobi rotations find each singular value to its own size, however far apart they are.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.cholesky import Doubles
from infogeo.numerics.compiled import add_freely, fma, inlined, kernel, subroutine
from infogeo.numerics.floats import two_sum

_MOST_SWEEPS = 40
# A row that rotations shrink by more than this has lost digits, and is formed again.
_MOST_SHRINKAGE = 30.0


@subroutine
def multiply(a: Array, b: Array, out: Array) -> None:
    d = np.uintp(len(out))
    for i in range(d):
        for k in range(d):
            out[i, k] = 0.0
        for j in range(d):
            x = a[i, j]
            for k in range(d):
                out[i, k] = fma(x, b[j, k], out[i, k])


@subroutine
def invert(matrix: Array, out: Array) -> None:
    """Invert a matrix, and spoil it, by Gauss–Jordan elimination with pivots."""
    d = np.uintp(len(out))
    for i in range(d):
        for k in range(d):
            out[i, k] = i == k
    for j in range(d):
        top = j
        for i in range(j, d):
            top = i if abs(matrix[i, j]) > abs(matrix[top, j]) else top
        scale = 1 / matrix[top, j]
        for k in range(d):
            matrix[top, k], matrix[j, k] = matrix[j, k], matrix[top, k] * scale
            out[top, k], out[j, k] = out[j, k], out[top, k] * scale
        for i in range(d):
            factor = matrix[i, j] if i != j else 0.0
            for k in range(d):
                matrix[i, k] -= factor * matrix[j, k]
                out[i, k] -= factor * out[j, k]


@inlined
def _row_dot(rows: Array, i: int, j: int, width: int) -> float:
    total = 0.0
    for k in range(np.uintp(width)):
        total = add_freely(total, rows[i, k] * rows[j, k])
    return total


@subroutine
def orthogonalise(rows: Array, width: int, squares: Array, tolerance: float) -> None:
    """Rotate pairs of rows until their first `width` entries are orthogonal to a tolerance.

    The other entries are carried along, and `squares` gets the squared lengths.
    """
    for _ in range(_MOST_SWEEPS):
        for i in range(len(rows)):
            squares[i] = _row_dot(rows, i, i, width)
        settled = True
        for i in range(np.uintp(1), np.uintp(len(rows))):
            for j in range(i):
                dot = _row_dot(rows, i, j, width)
                if not (dot / squares[i]) * (dot / squares[j]) > tolerance * tolerance:
                    continue
                settled = False
                cot = (squares[j] - squares[i]) / (2 * dot)
                root = math.sqrt(1 + cot * cot) if abs(cot) < 1e100 else abs(cot)
                tan = 1 / (cot + math.copysign(root, cot))
                cos = 1 / math.sqrt(1 + tan * tan)
                sin = cos * tan
                for k in range(np.uintp(rows.shape[1])):
                    x, y = rows[i, k], rows[j, k]
                    rows[i, k], rows[j, k] = fma(cos, x, -sin * y), fma(cos, y, sin * x)
                # Noise can take the shorter row below zero, until the next sweep measures it.
                squares[i], squares[j] = abs(squares[i] - tan * dot), abs(squares[j] + tan * dot)
        if settled:
            break


@subroutine
def refine(matrix: Doubles, rows: Array, squares: Array, work: Array, floor: float) -> float:
    """Turn the orthogonal V in rows = [V·matrix, V] until the rows of V·matrix are orthogonal.

    The product is formed in twice the precision, so a good V leaves nothing to cancel. Gives the
    factor by which rounding may still be amplified, in rows longer than `floor`.
    """
    d, width = matrix[0].shape
    shrinkage = 0.0
    for _ in range(3):
        for i in range(d):
            for k in range(np.uintp(width)):
                rows[i, k] = work[0, k] = 0.0
            for j in range(d):
                x = rows[i, width + j]
                for k in range(np.uintp(width)):
                    y = matrix[0][j, k]
                    rows[i, k], error = two_sum(rows[i, k], x * y)
                    work[0, k] += error + fma(x, matrix[1][j, k], fma(x, y, -(x * y)))
            for k in range(np.uintp(width)):
                rows[i, k] += work[0, k]
            work[1, i] = _row_dot(rows, i, i, width)
        orthogonalise(rows, width, squares, 1e-15)
        shrinkage = 0.0
        for i in range(d):
            shrinkage = max(shrinkage, math.sqrt(work[1, i] / max(squares[i], floor * floor)))
        if shrinkage < _MOST_SHRINKAGE:
            break
    return shrinkage


@kernel("(d,d)->(d,d)")
def inverse(matrices: Array, out: Array) -> None:
    """Invert matrices. One that is singular, or out of range, gives NaN and no error."""
    for n in range(len(out)):
        invert(matrices[n].copy(), out[n])


@kernel("(d,e),()->(d,e)")
def orthogonalised(rows: Array, width: Array, out: Array) -> None:
    """Do `orthogonalise` on a batch, to the last digit."""
    squares = np.empty(rows.shape[1])
    for n in range(len(out)):
        for i in range(rows.shape[1]):
            for k in range(rows.shape[2]):
                out[n, i, k] = rows[n, i, k]
        orthogonalise(out[n], int(width[n]), squares, 1e-15)
