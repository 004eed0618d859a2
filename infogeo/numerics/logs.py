"""Logarithms of ratios, and what is left of them beyond the first order.

They are free of cancellation, overflow and branches, and call no library, so loops over them
vectorise. Each takes the difference x − y as well, since callers often know it better than the
rounded x and y do. In compiled code they take `moderate` too: see `floats.split`.
"""

import math

import numpy as np

from infogeo.numerics.compiled import elementwise, fma, horner, inlined
from infogeo.numerics.floats import fold, power_of_two, split

_LN2 = math.log(2)
_ROOT_HALF = math.sqrt(0.5)

# (2·atanh(s/2)/s − 1)/s² as a polynomial in s², for s² ≤ 0.118: a Chebyshev fit, to 5e-16.
_ATANH = (
    4.461469559787785e-06,
    1.8715194379718914e-05,
    8.87836727709135e-05,
    0.00043402755933235525,
    0.0022321428614507973,
    0.012499999999968184,
    0.08333333333333337,
)
# (exp t − 1 − t)/t² as its Taylor series, to 1e-17 for |t| ≤ 1.
_EXP = tuple(1 / math.factorial(n) for n in range(19, 1, -1))


@inlined
def _log_parts(
    x: float, y: float, difference: float, moderate: bool
) -> tuple[float, float, float, bool]:
    """Write log(x/y) as k·log 2 + 2·atanh(s/2). Give k·log 2 + s, the rest, s, and if k is 0."""
    top, top_exponent = split(x, moderate)
    bottom, bottom_exponent = split(y, moderate)
    top, k = fold(top, _ROOT_HALF * bottom)
    k -= bottom_exponent - top_exponent
    near = k == 0
    step = difference if near else top - bottom
    s = step / fma(-0.5, step, x if near and not moderate else top)
    return fma(k, _LN2, s), s * s * s * horner(_ATANH, (s * s,))[0], s, near


@elementwise
def log_ratio(x: float, y: float, difference: float, moderate: bool = False) -> float:
    """Give log(x/y) for finite x, y > 0."""
    lead, rest, _, _ = _log_parts(x, y, difference, moderate)
    return lead + rest


@elementwise
def log_gap(x: float, y: float, difference: float, moderate: bool = False) -> float:
    """Give r − 1 − log r ≥ 0, where r = x/y, for x ≥ 0 and y > 0."""
    lead, rest, s, near = _log_parts(x, y, difference, moderate)
    excess = difference / y
    gap = (excess * s / 2 if near else excess - lead) - rest
    return gap if x > 0 else np.inf


@elementwise
def ratio_gap(x: float, y: float) -> float:
    """Give `log_gap` where x and y are exact."""
    return log_gap(x, y, x - y)


@inlined
def stretch_kl(x: float, y: float, difference: float, moderate: bool = False) -> float:
    """Give the KL between two centred normals on the line, from their standard deviations."""
    stretch = difference / y
    return stretch * stretch / 2 + log_gap(x, y, difference, moderate)


@elementwise
def exp_gap(t: float) -> float:
    """Give `log_gap` from t = log r, which is exp t − 1 − t, for |t| ≤ 1."""
    return t * t * horner(_EXP, (t,))[0]


@elementwise
def deviance(y: float, x: float, difference: float, moderate: bool = False) -> float:
    """Give y·log(y/x) − y + x ≥ 0, which is KL(Poisson(y), Poisson(x)), for x, y ≥ 0."""
    lead, rest, s, near = _log_parts(x, y, difference, moderate)
    value = fma(-y, rest, difference * (s / 2) if near else fma(-y, lead, difference))
    return (value if x > 0 else np.inf) if y > 0 else x


@inlined
def scaled_deviance(
    y: float, x: float, top: float, bottom: float, correction: float, moderate: bool = False
) -> float:
    """Give deviance(y, x·(top/bottom)·(1 + correction)) as if that product were exact.

    All but the tiny `correction` must be positive.
    """
    y_mantissa, y_exponent = split(y, moderate)
    x, x_exponent = split(x, moderate)
    top, top_exponent = split(top, moderate)
    bottom, bottom_exponent = split(bottom, moderate)
    # Work in units of y's power of two. Far beyond 2^±900, one term is all that matters.
    exponent = x_exponent + top_exponent - bottom_exponent - y_exponent
    kept = min(max(exponent, -900.0), 900.0)
    x *= power_of_two(kept)
    numerator, denominator = x * top, y_mantissa * bottom
    small_parts = fma(numerator, correction, fma(-y_mantissa, bottom, denominator))
    difference = fma(x, top, -denominator) + small_parts
    gap = log_gap(numerator, denominator, difference, True) + _LN2 * max(kept - exponent, 0.0)
    return y * gap * power_of_two(min(max(exponent - kept, 0.0), 1023.0))
