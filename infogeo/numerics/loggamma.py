"""The log-gamma function less its growing part: h(x) = log Γ(x) − x·log x + x.

In every formula of the Gamma, Dirichlet and Poisson families the part x·log x − x cancels, or
joins other terms in a deviance. What is left is h, which grows only as log x, and its derivatives
h′ = digamma − log and h″ = trigamma − 1/x. SciPy has none of these without the cancellation.

All rest on one step of the recurrence, Γ(x) = Γ(x + 1)/x, and one polynomial for the remainder
R of Stirling's formula at x + 1.
"""

import math

import numpy as np

from infogeo.numerics.compiled import elementwise, fma, horner, inlined
from infogeo.numerics.logs import deviance, log_gap, log_ratio, scaled_deviance

# R″(x + 1) = z³·Q(z) with z = 1/(x + 3/2), for all x ≥ 0. Q is a Chebyshev fit, to 2e-16.
_OFFSET = 1.5
_Q = (
    -0.06427110282955313,
    0.2870136055731898,
    -0.37169010580511325,
    -0.43749837198761704,
    2.2948259224140304,
    -4.008362934037753,
    4.204347564670628,
    -2.881655261398865,
    1.2366132536852217,
    -0.23033923961334413,
    -0.025701650076088583,
    0.010363756108643147,
    0.060902336029358115,
    0.046843647326381056,
    0.055060868043744604,
    0.1249999647791238,
    0.21666666715566404,
    0.24999999999729688,
    0.16666666666666916,
)
# Integrating it gives R′ = −z²·P′(z) and R = P(z).
_P_SLOPE = tuple(np.divide(_Q, range(len(_Q) + 1, 1, -1)))
_P = tuple(np.polyint(_P_SLOPE))
# And R‴ = −z⁴·K(z).
_K = tuple(np.multiply(_Q, range(len(_Q) + 2, 2, -1)))
_CONSTANT = math.log(2 * math.pi) / 2 - 1


@elementwise
def h(x: float) -> float:
    """Give log Γ(x) − x·log x + x."""
    logs = (x + 1) * log_ratio(x + 1, x, 1.0) - log_ratio(x + 1, 1.0, x) / 2
    return logs + _CONSTANT + horner(_P, (1 / (x + _OFFSET),))[0]


@elementwise
def log_scaled_factorial(x: float) -> float:
    """Give log(x!·e^x/x^x), for x ≥ 0."""
    return h(x) + log_ratio(x, 1.0, x - 1) if x > 0 else 0.0


@elementwise
def log_minus_digamma(x: float) -> float:
    """Give −h′(x) = log x − digamma(x) > 0."""
    z = 1 / (x + _OFFSET)
    return log_gap(x + 1, x, 1.0) + 0.5 / (x + 1) + z * z * horner(_P_SLOPE, (z,))[0]


@elementwise
def slope_rise(x: float, step: float) -> float:
    """Give h′(x + step) − h′(x), for step ≥ 0."""
    y = x + step
    z, w = 1 / (x + _OFFSET), 1 / (y + _OFFSET)
    value, slope = horner(_P_SLOPE, (w, z))
    remainder = step * w * z * ((z + w) * value + z * z * slope)
    growth = step / (y + 1) / x
    return growth / y + log_gap(1 + growth, 1.0, growth) + step / (y + 1) / (2 * x + 2) + remainder


@elementwise
def curvature(x: float) -> float:
    """Give x²·h″(x) = x²·trigamma(x) − x, which falls from 1 to ½."""
    z, u = 1 / (x + _OFFSET), 1 / (x + 1)
    return u + (x * u) * (x * u) / 2 + (x * z) * (x * z) * z * horner(_Q, (z,))[0]


@inlined
def curvature_rate(x: float) -> float:
    """Give the derivative of `curvature` in log x."""
    z, u = 1 / (x + _OFFSET), 1 / (x + 1)
    value, slope = horner(_Q, (z, z))
    xz = x * z
    return xz * xz * z * (value * (2 - 3 * xz) - xz * z * slope) - x * u * u * u


@elementwise
def curvature_drop(x: float, step: float) -> float:
    """Give x²·(h″(x) − h″(x + step)), for step ≥ 0."""
    y = x + step
    z, w = 1 / (x + _OFFSET), 1 / (y + _OFFSET)
    u, v = 1 / (x + 1), 1 / (y + 1)
    value, slope = horner(_Q, (w, z))
    xz, xw = x * z, x * w
    remainder = step * w * z * ((xz * xz + xz * xw + xw * xw) * value + xz * xz * z * slope)
    pole = step * v * u + step / y * (1 + x / y) * v
    return pole + step * v * (x * u) * (x * u + x * v) / 2 + remainder


@inlined
def skewness_rise(x: float, step: float) -> float:
    """Give x³·(h‴(x + step) − h‴(x)), for step ≥ 0. Every variable is scaled by x."""
    y = x + step
    z, w = x / (x + _OFFSET), x / (y + _OFFSET)
    q, u, v = x / y, x / (x + 1), x / (y + 1)
    value, slope = horner(_K, (w / x, z / x))
    remainder = (
        ((z + w) * (z * z + w * w) * value + z**4 * slope / x) / (y + _OFFSET) / (x + _OFFSET)
    )
    pole = (2 * (1 + q + q * q) - u * (1 + q + u)) / y
    return step * (pole + u * (u * u + (v - q) * (u + v) - q * q) / (y + 1) + remainder)


@inlined
def bregman(a: float, b: float, difference: float, moderate: bool = False) -> float:
    """Give h(b) − h(a) − h′(a)(b − a) ≥ 0, with difference = b − a."""
    z, w = 1 / (a + _OFFSET), 1 / (b + _OFFSET)
    _, slope, bend = horner(_P, (z, z, w))
    remainder = (difference * z) * (difference * w) * z * fma(w, bend, slope)
    u = 1 / (a + 1)
    pole = log_gap(b, a, difference, moderate)
    value = (
        pole
        - log_gap(b + 1, a + 1, difference, moderate) / 2
        - deviance(b, (b + 1) * (a * u), -difference * u, moderate)
        + remainder
    )
    return value if moderate or pole < np.inf else pole


@inlined
def gamma_kl(
    shape_p: float, rate_p: float, shape_q: float, rate_q: float, correction: float, moderate: bool
) -> float:
    """Give KL between Gamma distributions, where q's rate is rate_q·(1 + correction).

    It adds a term in the shapes to a term in the ratio of the means. Neither is negative.
    """
    shapes = bregman(shape_p, shape_q, shape_q - shape_p, moderate)
    return shapes + scaled_deviance(shape_q, shape_p, rate_q, rate_p, correction, moderate)


@elementwise
def gamma_logpdf(shape: float, rate: float, x: float) -> float:
    """Give log(rate^shape · x^(shape − 1) · exp(−rate·x) / Γ(shape)), for x ≥ 0."""
    log_x = log_ratio(x, 1.0, x - 1)
    inside = -scaled_deviance(shape, x, rate, 1.0, 0.0) - h(shape) - log_x
    at_zero = np.inf if shape < 1 else (-np.inf if shape > 1 else log_ratio(rate, 1.0, rate - 1))
    return inside if x > 0 else at_zero
