"""The Bessel function log I₀(κ) as a convex potential, for all κ ≥ 0.

Its slope is A = I₁/I₀. From SciPy's I₀ and I₁, 1 − A, A′ and the Bregman divergence would all
cancel. Here log I₀ = f(s) = s − log(s)/2 + P(t), with s = √(κ² + 9) and t = 10/(s + 2) − 1, so one
polynomial serves for every κ, and differences are taken term by term.
"""

import math

import numpy as np

from infogeo.numerics.compiled import elementwise, fma, horner, inlined
from infogeo.numerics.logs import log_gap, log_ratio

# A Chebyshev fit for t in [−1, 1].
_P = (
    7.82038338889411e-06,
    -6.635266919147921e-06,
    -8.141037988110237e-05,
    7.362582558683751e-05,
    0.0003877028865301258,
    -0.000378425065434032,
    -0.0011114190630964764,
    0.0011914916472875485,
    0.0021141188019217507,
    -0.002556388411753115,
    -0.0027484511007163054,
    0.0039204067294039855,
    0.002366687246702476,
    -0.004355401212454306,
    -0.001122038588754754,
    0.003424083239824449,
    -4.9426795562827913e-05,
    -0.0017226267421058452,
    0.0003873710850592982,
    0.0003440193113053339,
    -1.817504903912808e-05,
    0.00010390888648221456,
    -0.0004005103123894742,
    0.00013122619026221304,
    0.00038532311039192804,
    -0.0005278433525267555,
    -8.021073285389994e-05,
    0.0005602079933679539,
    -0.000543715937881381,
    -0.0007560739834603993,
    0.0004034258412462763,
    -0.0003369135056530447,
    -0.0025128745234745914,
    -0.002951518514596927,
    -0.0028334976935091697,
    -0.007052163765048604,
    -0.019200405850371857,
    -0.042022176268816894,
    -0.08514798605024577,
    -0.18524650624631467,
    -0.6560799885081002,
    -1.4466524919237458,
)


@inlined
def _variables(kappa: float) -> tuple[float, float, float]:
    """Give s, 1/(s + 2) and t."""
    s = math.sqrt(fma(kappa, kappa, 9.0)) if kappa < 1e100 else kappa
    z = 1 / (s + 2)
    return s, z, fma(10.0, z, -1.0)


@inlined
def _slopes(kappa: float) -> tuple[float, float, float, float]:
    """Give s, A·s/κ = f′(s), (1 − A)·s and A′·s². The last three neither grow nor vanish."""
    s, z, t = _variables(kappa)
    _, slope, bend = horner(_P, (t, t, t))
    sz, share = s * z, kappa / s
    lag = 0.5 + 10 * sz * z * slope
    rise = 1 - lag / s
    bending = 0.5 + 20 * sz * sz * z * fma(10 * z, bend, slope)
    return s, rise, lag + 9 * rise / (s + kappa), bending * share * share + 9 * rise / s


@elementwise
def log_scaled_i0(kappa: float) -> float:
    """Give log I₀(κ) − κ."""
    s, _, t = _variables(kappa)
    return 9 / (s + kappa) - log_ratio(s, 1.0, s - 1) / 2 + horner(_P, (t,))[0]


@elementwise
def ratio_over_argument(kappa: float) -> float:
    """Give A/κ, which is ½ at 0."""
    s, rise, _, _ = _slopes(kappa)
    return rise / s


@elementwise
def ratio_complement(kappa: float) -> float:
    """Give 1 − A."""
    s, _, complement, _ = _slopes(kappa)
    return complement / s


@elementwise
def ratio_slope(kappa: float) -> float:
    """Give A′ = 1 − A/κ − A²."""
    s, _, _, slope = _slopes(kappa)
    return slope / s / s


@inlined
def log_slope_rate(kappa: float) -> float:
    """Give the derivative of log A′."""
    s, z, t = _variables(kappa)
    _, slope, bend, twist = horner(_P, (t, t, t, t))
    share, (_, rise, _, variance) = kappa / s, _slopes(kappa)
    third = -1 - 60 * (s * z) ** 3 * z * fma(20 * z, fma(5 * z, twist, bend), slope)
    return (
        (third * share * share / s + 27 * rise * _log_rise_rate(kappa) / s / s) * share / variance
    )


@inlined
def _log_rise_rate(kappa: float) -> float:
    """Give the derivative of log(A/κ) in log s."""
    s, z, t = _variables(kappa)
    _, slope, bend = horner(_P, (t, t, t))
    bending = 0.5 + 20 * (s * z) ** 2 * z * fma(10 * z, bend, slope)
    return bending / s / _slopes(kappa)[1] - 1


@inlined
def log_ratio_rate(kappa: float) -> float:
    """Give the derivative of log(A/κ)."""
    s = _variables(kappa)[0]
    return _log_rise_rate(kappa) * (kappa / s) / s


@inlined
def bregman(a: float, b: float) -> tuple[float, float]:
    """Give log I₀(b) − log I₀(a) − A(a)(b − a) ≥ 0, and A(a).

    By the chain rule, that is the divergence of f plus f′ times the divergence of s.
    """
    s_a, z_a, t_a = _variables(a)
    s_b, z_b, t_b = _variables(b)
    _, slope, bend = horner(_P, (t_a, t_a, t_b))
    over_a, over_b = 1 / s_a, 1 / s_b
    step = (b - a) * ((a / 2 + b / 2) / (s_a / 2 + s_b / 2))
    of_f = log_gap(s_b, s_a, step) / 2
    of_f += (step * z_a) * (step * z_b) * (10 * z_a * fma(10 * z_b, bend, slope))
    overlap = 1 + 9 * over_a * over_b + (a * over_a) * (b * over_b)
    of_s = ((b - a) * over_a) * ((b - a) * over_b) * (9 * over_a / overlap)
    rise = 1 - over_a / 2 - 10 * z_a * z_a * slope
    return of_f + rise * of_s, rise * (a * over_a)


@inlined
def _improved(kappa: float, ratio: float, complement: float) -> float:
    """Take a Newton step on the odds A/(1 − A), which are nearly linear in κ."""
    _, rise, rest, slope = _slopes(kappa)
    return kappa + (ratio / complement * rest - rise * kappa) * (rest / slope)


@elementwise
def invert_ratio(ratio: float, complement: float) -> float:
    """Solve A(κ) = ratio, given 1 − ratio too. The start is within 7%, so four steps suffice."""
    kappa = ratio * (2 - ratio * ratio) / (1 + ratio) / complement
    for _ in range(4):
        kappa = _improved(kappa, ratio, complement)
    return kappa if complement > 0 else np.nan
