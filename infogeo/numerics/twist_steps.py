"""Steps that lower Σ ρ² as a function of the twist; `twists` has the notation.

Its valleys can be 1e12 times longer than wide. So the twist is written in a basis that follows
the axes of the covariance half way along the path, where the Hessian is roughly diagonal.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import fma, subroutine
from infogeo.numerics.small_matrices import invert, multiply, orthogonalise

# The d × d matrices in `local`. X and Y hold the rows w and S⁻¹v over √cosh ρ, in the basis.
PARTS = 14
_X, _Y, _XT, _YT, BASIS, _BASIS_T, _DIRECT, _CROSSED = range(8)
_DIAGONAL, _IMAGE, _RESIDUAL, _SEARCH, STEP, _WORK = range(8, PARTS)


@subroutine
def _sandwich(local: Array, left: int, middle: int, right: int, out: int) -> None:
    for a, b, product in ((left + 0, middle + 0, _WORK + 0), (_WORK + 0, right + 0, out + 0)):
        multiply(local[a], local[b], local[product])


@subroutine
def _curvatures(rho: Array, cosh: Array, sinh: Array, direct: Array, crossed: Array) -> None:
    """Give Σ ρ² to second order as Σ direct·Δ² + crossed·Δ·Δᵀ, with Δ = WᵀδC·V/√(cosh·coshᵀ)."""
    for k in range(len(rho)):
        for m in range(k + 1):
            i, j = (k, m) if rho[k] > rho[m] else (m, k)
            lower = rho[j] / sinh[j] if rho[j] > 0 else 1.0
            # The divided difference of ρ·coth ρ, as a function of cosh² ρ.
            if rho[i] < 1e-3:
                slope = 1 / 3
            elif rho[i] - rho[j] < 1e-5 * rho[i]:
                slope = (1 - rho[i] / (sinh[i] * cosh[i])) / (2 * sinh[i] ** 2)
            else:
                rise = rho[i] * cosh[i] / sinh[i] - lower * cosh[j]
                slope = rise / ((sinh[i] - sinh[j]) * (sinh[i] + sinh[j]))
            direct[i, j] = direct[j, i] = slope * cosh[i] * cosh[j]
            crossed[i, j] = crossed[j, i] = (slope * cosh[j] - lower) * cosh[j]


@subroutine
def expand(rows: Array, logs: Array, sizes: Array, basis: Array, local: Array) -> None:
    """Turn the basis, and find the gradient and the pieces of the Hessian in it."""
    d = len(logs)
    rho, cosh, sinh, scale = sizes[0], sizes[1], sizes[2], sizes[3]
    for k in range(d):
        scale[k] = math.exp(-logs[k] / 2)
    for i in range(d):
        weight = 1 / math.sqrt(cosh[i])
        rate = weight * (rho[i] / sinh[i] if rho[i] > 0 else 1.0)
        for k in range(d):
            pulled = rows[i, d + 1 + k] * scale[k]
            local[_X, k, i] = (rows[i, k] + pulled) * weight / cosh[i]
            local[_Y, k, i], local[STEP, k, i] = pulled * weight, rows[i, k] * rate
    for part in range(2):
        multiply(local[BASIS], local[_X + part], local[_WORK])
        for k in range(d):
            for i in range(d):
                basis[k, part * d + i] = local[_WORK, k, i]
                basis[k, 2 * d + i] = local[BASIS, k, i]
    orthogonalise(basis, 2 * d, scale, 0.03)
    for k in range(d):
        for i in range(d):
            local[_XT, k, i] = local[_X, i, k] = basis[k, i]
            local[_YT, k, i] = local[_Y, i, k] = basis[k, d + i]
            local[BASIS, k, i] = local[_BASIS_T, i, k] = basis[k, 2 * d + i]
    _sandwich(local, BASIS, STEP, _Y, _RESIDUAL)
    _curvatures(rho, cosh, sinh, local[_DIRECT], local[_CROSSED])

    # The terms of the Hessian's diagonal that are matrix products, to precondition it.
    for part in range(2):
        for k in range(d):
            for i in range(d):
                x, y = local[_XT, k, i], local[_YT, k, i]
                local[STEP, k, i] = abs(x * y) if part else x * x
                local[_SEARCH, i, k] = abs(x * y) if part else y * y
        _sandwich(local, STEP, _DIRECT + part, _SEARCH, _DIAGONAL + part)
    for i in range(d):
        for j in range(i + 1):
            size = abs(local[_DIAGONAL, i, j] + local[_DIAGONAL, j, i]) - 2 * local[_IMAGE, i, j]
            local[_DIAGONAL, i, j] = local[_DIAGONAL, j, i] = size / 4
            descent = (local[_RESIDUAL, j, i] - local[_RESIDUAL, i, j]) / 2
            local[_RESIDUAL, i, j], local[_RESIDUAL, j, i] = descent, -descent


@subroutine
def newton_step(local: Array, value: float, negligible: float) -> float:
    """Find Newton's step by conjugate gradients, and give the rate at which it lowers Σ ρ²."""
    d = local.shape[1]
    step, search, image = local[STEP], local[_SEARCH], local[_IMAGE]
    residual, diagonal = local[_RESIDUAL], local[_DIAGONAL]
    step.fill(0)
    search.fill(0)
    # Σ ρ² grows like a logarithm: a longer step than this, measured by the diagonal, is a guess.
    room = 3 * math.sqrt(1 + math.sqrt(value))
    fall, last, goal = 0.0, np.inf, 0.0
    for count in range(10 * d):
        size = 0.0
        for i in range(d):
            for j in range(i):
                size += 2 * residual[i, j] * (residual[i, j] / diagonal[i, j])
        if not count:
            goal = max(size * min(1e-3, size / value), 1e-4 * negligible)
        if size <= goal:
            break
        reach = 0.0
        for i in range(d):
            for j in range(i):
                entry = residual[i, j] / diagonal[i, j] + size / last * search[i, j]
                search[i, j], search[j, i] = entry, -entry
                reach += 2 * entry * (entry * diagonal[i, j])
        _sandwich(local, _X, _SEARCH, _YT, _IMAGE)
        for i in range(d):
            for j in range(i + 1):
                a, b = image[i, j], image[j, i]
                direct, crossed = local[_DIRECT, i, j], local[_CROSSED, i, j]
                image[i, j], image[j, i] = direct * a + crossed * b, direct * b + crossed * a
        _sandwich(local, _XT, _IMAGE, _Y, _IMAGE)
        curvature = 0.0
        for i in range(d):
            for j in range(i):
                curvature = fma((image[i, j] - image[j, i]) / 2, search[i, j], curvature)
        # Where a logarithm curves down, this length is the one that reaches its well.
        length, longest = size / abs(curvature), room / math.sqrt(reach)
        is_last, length = curvature <= 0 or length > longest, min(length, longest)
        for i in range(d):
            for j in range(d):
                step[i, j] += length * search[i, j]
                residual[i, j] -= length * (image[i, j] - image[j, i]) / 4
        fall, last = fall + length * size, size
        if is_last:
            break
    _sandwich(local, _BASIS_T, STEP, BASIS, STEP)
    return fall


@subroutine
def settling_step(local: Array, sizes: Array) -> None:
    """Find the step to the floor of a curved valley: −2∫ Σ(t)·gradient·Σ(t) dt along the path.

    It leads to the end of the horizontal lift of the path's shadow, which is never further.
    """
    d = local.shape[1]
    rho, cosh = sizes[0], sizes[1]
    nodes = 2
    for i in range(d):
        nodes = max(nodes, int(rho[i]))
    local[STEP].fill(0)
    for node in range(nodes):
        t = (node + 0.5) / nodes
        for i in range(d):
            angle = max(rho[i], 1e-8)
            scale = math.sqrt(cosh[i]) / math.sinh(angle)
            a, b = scale * math.sinh((1 - t) * angle), scale * math.sinh(t * angle)
            for k in range(d):
                local[_IMAGE, i, k] = a * local[_X, i, k] + b * local[_Y, i, k]
        # That is a root of the precision at t. X and Y's transposes are not needed again.
        invert(local[_IMAGE], local[_XT])
        for i in range(d):
            for k in range(d):
                local[_YT, i, k] = local[_XT, k, i]
        _sandwich(local, _YT, _RESIDUAL, _XT, _IMAGE)
        _sandwich(local, _XT, _IMAGE, _YT, _IMAGE)
        for i in range(d):
            for k in range(d):
                local[STEP, i, k] += (local[_IMAGE, i, k] - local[_IMAGE, k, i]) / nodes
    _sandwich(local, _BASIS_T, STEP, BASIS, STEP)
