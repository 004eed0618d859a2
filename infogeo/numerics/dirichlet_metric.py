"""The Fisher metric of Dirichlet distributions, and its derivative, in x = log α.

A velocity v splits into w = Σαv/A, which scales all the shapes, and the slips v − w. As in
`logbeta`, the top shape is differenced together with the total A.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import fill, inlined, kernel
from infogeo.numerics.floats import argmax
from infogeo.numerics.logbeta import surplus_of
from infogeo.numerics.loggamma import curvature, curvature_rate, skewness_rise


@inlined
def _shapes(x: Array) -> tuple[Array, Array, Array]:
    """Give the shapes and then their total, with `curvature` and its rate at each."""
    rows, k = x.shape
    shapes, stiffness, rate = (
        np.empty((rows, k + 1)),
        np.empty((rows, k + 1)),
        np.empty((rows, k + 1)),
    )
    for i in range(rows):
        total = 0.0
        for j in range(k):
            shapes[i, j] = math.exp(x[i, j])
            total += shapes[i, j]
        shapes[i, k] = total
    fill(stiffness, curvature, (shapes,))
    fill(rate, curvature_rate, (shapes,))
    return shapes, stiffness, rate


@kernel("(k),(k)->(),(k),(k)")
def kinetic(x: Array, v: Array, energy: Array, force: Array, momentum: Array) -> None:
    """Give T = δᵀ∇²ψ δ / 2 at α = exp x along δ = α·v, with its gradients in x and in v.

    With c = `curvature` and w = Σαv/A, 2T = Σ α(v − w)² + Σ c(α)v² − c(A)w².
    """
    rows, k = x.shape
    shapes, stiffness, rate = _shapes(x)
    for i in range(rows):
        top = argmax(x[i])
        inverse_total, rest, lag = 1 / shapes[i, k], 0.0, 0.0
        for j in range(k):
            rest += 0.0 if j == top else shapes[i, j] * inverse_total
            lag += shapes[i, j] * inverse_total * (v[i, j] - v[i, top])
        w, c = v[i, top] + lag, stiffness[i, k]
        drop = (
            stiffness[i, top] - c
            if rest > 1e-5
            else (rate[i, top] + rate[i, k]) / 2 * -rest / (1 - rest / 2)
        )
        twice = drop * v[i, top] * v[i, top] - c * lag * (v[i, top] + w)
        for j in range(k):
            alpha, speed, share = shapes[i, j], v[i, j], shapes[i, j] * inverse_total
            slip = (speed - v[i, top]) - lag
            twice += alpha * slip * slip + (0.0 if j == top else stiffness[i, j] * speed * speed)
            if j == top:
                momentum[i, j] = alpha * slip + drop * speed + c * (rest * w - lag)
            else:
                momentum[i, j] = alpha * slip + stiffness[i, j] * speed - c * share * w
            bending = rate[i, j] * speed * speed - rate[i, k] * share * w * w
            force[i, j] = (alpha * slip * slip + bending) / 2 - c * share * w * slip
        energy[i] = twice / 2


@kernel("(k),(k),(k)->(k)")
def skew(x: Array, u: Array, v: Array, out: Array) -> None:
    """Give F⁻¹·∇³ψ(u, v, ·).

    With b = α³h‴(α), entry j of ∇³ψ(u, v, ·) is α(w_u·w_v − uv) + b(α)·uv − b(A)·w_u·w_v·α/A.
    """
    rows, k = x.shape
    shapes, stiffness, rate = _shapes(x)
    for i in range(rows):
        top, total = argmax(x[i]), shapes[i, k]
        rest = lag_u = lag_v = common = 0.0
        for j in range(k):
            rest += 0.0 if j == top else shapes[i, j]
            lag_u += shapes[i, j] / total * (u[i, j] - u[i, top])
            lag_v += shapes[i, j] / total * (v[i, j] - v[i, top])
        w_u, w_v, at_total = u[i, top] + lag_u, v[i, top] + lag_v, rate[i, k] - 2 * stiffness[i, k]
        for j in range(k):
            alpha, share, own = shapes[i, j], shapes[i, j] / total, rate[i, j] - 2 * stiffness[i, j]
            slip_u, slip_v = (u[i, j] - u[i, top]) - lag_u, (v[i, j] - v[i, top]) - lag_v
            excess = w_u * slip_v + slip_u * v[i, j]
            bending = own * u[i, j] * v[i, j] - at_total * share * w_u * w_v
            if j == top and share > 0.9:
                drop = skewness_rise(alpha, rest) + share * (1 + share) * (rest / total) * at_total
                bending = own * excess - drop * w_u * w_v
            out[i, j] = (bending - alpha * excess) / (alpha + stiffness[i, j])
            common += alpha * out[i, j]
        common /= surplus_of(shapes[i, :k])
        for j in range(k):
            out[i, j] += common * (shapes[i, j] / (shapes[i, j] + stiffness[i, j]))
