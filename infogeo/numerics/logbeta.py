"""The log-beta function, ψ(α) = Σ log Γ(αᵢ) − log Γ(A) with A = Σα, as a convex potential.

Its terms cancel in two ways. When several shapes are large, the parts x·log x do, and they are
taken out as in `loggamma`. When one shape, the top, dwarfs the rest, its term cancels that of A,
and the two are then differenced together.
"""

import math

import numpy as np

from infogeo.numerics import Array, loggamma
from infogeo.numerics.compiled import elementwise, fill_any_size, inlined, kernel
from infogeo.numerics.floats import argmax, two_sum
from infogeo.numerics.loggamma import curvature, curvature_drop, slope_rise
from infogeo.numerics.logs import log_ratio, scaled_deviance


@inlined
def _rest(values: Array, top: int) -> float:
    rest = 0.0
    for j in range(len(values)):
        rest += 0.0 if j == top else values[j]
    return rest


@elementwise
def digamma_rise(x: float, step: float) -> float:
    """Give digamma(x + step) − digamma(x), for step ≥ 0."""
    return log_ratio(x + step, x, step) + slope_rise(x, step)


@elementwise
def inverse_trigamma(x: float) -> float:
    """Give 1/trigamma(x)."""
    return x * (x / (x + curvature(x)))


@inlined
def surplus_of(alpha: Array) -> float:
    top = argmax(alpha)
    largest, rest = alpha[top], _rest(alpha, top)
    total = largest + rest
    if rest > 1:  # x − 1/trigamma(x) lies in (0, ½), and the x sum to A
        surplus = -1 / (1 / total + 1 / curvature(total))
        for shape in alpha:
            surplus += 1 / (1 / shape + 1 / curvature(shape))
        return surplus
    drop = largest * (rest / total) + curvature_drop(largest, rest)
    surplus = drop / (largest + curvature(largest)) * inverse_trigamma(total)
    for j in range(len(alpha)):
        surplus -= 0.0 if j == top else inverse_trigamma(alpha[j])
    return surplus


@kernel("(k)->()")
def surplus(alpha: Array, out: Array) -> None:
    """Give f(A) − Σ f(αᵢ) > 0, where f = 1/trigamma. Then (∇²ψ)⁻¹ = diag f + f·fᵀ/surplus."""
    for i in range(len(out)):
        out[i] = surplus_of(alpha[i])


@inlined
def _top_less_total(a: Array, b: Array, top: int) -> float:
    """Give the Bregman divergence of h at the top less that at the total, as ∫(1 − t)·δ²h″ dt.

    After t = 1/(1 + exp(−u)) the poles lie π from the real axis, whatever the shapes are, so the
    trapezoid rule with a step of ½ is exact to rounding.
    """
    rest_a, rest_b, step, rest_step = _rest(a, top), _rest(b, top), b[top] - a[top], 0.0
    for j in range(len(a)):
        rest_step += 0.0 if j == top else b[j] - a[j]
    span = int(2 * abs(log_ratio(b[top], a[top], step)))
    integral = 0.0
    for node in range(-76 - span, 40 + span):
        odds = math.exp(node / 2)
        late, early = 1 / (1 + 1 / odds), 1 / (1 + odds)
        x, rest = early * a[top] + late * b[top], early * rest_a + late * rest_b
        total = x + rest
        own = step / x * (late * early) * (step / x * early) * curvature_drop(x, rest)
        added = rest_step / total * (late * early) * ((2 * step + rest_step) / total * early)
        integral += own - added * curvature(total)
    return integral / 2


@kernel("(k),(k)->()")
def bregman(a: Array, b: Array, out: Array) -> None:
    """Give ψ(b) − ψ(a) − ∇ψ(a)·(b − a)."""
    rows, k = a.shape
    totals, wide = np.empty((3, rows)), np.empty((4, rows, k))
    for i in range(rows):
        total_a, total_b, error_a, error_b = a[i, 0], b[i, 0], 0.0, 0.0
        for j in range(1, k):
            total_a, error = two_sum(total_a, a[i, j])
            error_a += error
            total_b, error = two_sum(total_b, b[i, j])
            error_b += error
        totals[0, i], totals[1, i] = total_a, total_b
        totals[2, i] = (total_b - total_a) + (error_b - error_a)
        correction = error_b / total_b - error_a / total_a
        for j in range(k):
            wide[0, i, j], wide[1, i, j], wide[2, i, j] = total_a, total_b, correction
    terms = wide[3]
    fill_any_size(terms, loggamma.gamma_kl, (a, wide[0], b, wide[1], wide[2]), (a, b))
    fill_any_size(out, loggamma.bregman, (totals[0], totals[1], totals[2]), (totals[0], totals[1]))
    for i in range(rows):
        value = -out[i]
        for j in range(k):
            value += terms[i, j]
        if out[i] > 64 * value:
            top = argmax(a[i])
            value = _rest(terms[i], top) + _top_less_total(a[i], b[i], top)
            value += scaled_deviance(
                b[i, top], a[i, top], totals[1, i], totals[0, i], wide[2, i, 0]
            )
        out[i] = value if out[i] < np.inf else np.inf


@inlined
def _rough_inverse_digamma(y: float) -> float:
    return math.exp(y) + 0.5 if y > -2.22 else -1 / (y + np.euler_gamma)


@inlined
def _newton_step(alpha: Array, eta: Array, slack: float, step: Array) -> float:
    """Fill `step` with Newton's relative step towards ∇ψ(α) = η, and give its largest entry."""
    top = argmax(alpha)
    rest = _rest(alpha, top)
    total = alpha[top] + rest
    # For large shapes, the size of α rests on digits of Σ exp η that rounding has taken from the
    # residuals. Their common part comes from `slack` in their place.
    mismatch = -slack
    for j in range(len(alpha)):
        others = rest if j == top else total - alpha[j]
        spread = slope_rise(alpha[j], others)
        step[j] = eta[j] + log_ratio(total, alpha[j], others) + spread
        if slack < 0.01:
            mean, shortfall = alpha[j] / total, -math.expm1(-spread)
            geometric = mean * (1 - shortfall)
            gain = geometric * math.expm1(step[j]) if step[j] < 1 else math.exp(eta[j]) - geometric
            mismatch += mean * shortfall - gain
    shift = mismatch if slack < 0.01 else 0.0
    common = 0.0
    for j in range(len(alpha)):
        step[j] = (step[j] + shift) * inverse_trigamma(alpha[j])
        common += step[j]
    common /= surplus_of(alpha)
    largest = 0.0
    for j in range(len(alpha)):
        step[j] = (step[j] + common * inverse_trigamma(alpha[j])) / alpha[j]
        largest = largest if abs(step[j]) <= largest else abs(step[j])
    return largest


@kernel("(k),()->(k)")
def shapes_from_eta(etas: Array, slacks: Array, out: Array) -> None:
    """Solve ∇ψ(α) = η, given slack = 1 − Σ exp η as well. Give NaN where that fails."""
    k = etas.shape[1]
    step = np.empty(k)
    for i in range(len(out)):
        eta, slack, alpha = etas[i], slacks[i], out[i]
        total = (k - 1) / (2 * slack)
        digamma = math.log(total) - loggamma.log_minus_digamma(total)
        for j in range(k):
            alpha[j] = _rough_inverse_digamma(eta[j] + digamma)
        size = np.nan
        for _ in range(400 if slack > 0 else 0):
            size = _newton_step(alpha, eta, slack, step)
            for j in range(k):
                # A step in 1/α, in which η is nearly linear, by a factor of at most 10.
                alpha[j] /= min(max(1 - step[j], 0.1), 10.0)
            if not size > 1e-9:
                break
        if not size <= 1e-9:
            alpha[:] = np.nan
