"""The Fisher metric of von Mises distributions, in the plane of x = θ·r/κ with r = arcsinh κ.

It is diagonal along the radius and across it, and depends on r alone.
"""

import math

import numpy as np

from infogeo.numerics import Array, bessel
from infogeo.numerics.compiled import fill, horner, inlined, kernel

# (r·cosh r − sinh r)/r³ as its Taylor series in r², to 1e-17 for r ≤ 1.
_BULGE = tuple(2 * n / math.factorial(2 * n + 1) for n in range(10, 0, -1))
# The rows of a `_table`.
_R, _COS, _SIN, _KAPPA, _COSH, _SINHC, _LANGEVIN, _ALONG, _ACROSS, _ALONG_RATE, _ACROSS_RATE = (
    range(11)
)


@inlined
def _table(x: Array) -> Array:
    """Give functions of r. The last four are F in θ, and the slopes in κ of its logarithm."""
    t = np.empty((11, len(x)))
    for i in range(len(x)):
        t[_R, i] = r = math.sqrt(x[i, 0] * x[i, 0] + x[i, 1] * x[i, 1])
        t[_COS, i], t[_SIN, i] = (x[i, 0] / r, x[i, 1] / r) if r > 0 else (1.0, 0.0)
        t[_KAPPA, i] = kappa = math.sinh(r)
        t[_COSH, i] = cosh = math.sqrt(1 + kappa * kappa) if r < 20 else kappa
        t[_SINHC, i] = sinhc = kappa / r if r > 0 else 1.0
        t[_LANGEVIN, i] = cosh / kappa - 1 / r if r > 1 else r * horner(_BULGE, (r * r,))[0] / sinhc
    fill(t[_ALONG], bessel.ratio_slope, (t[_KAPPA],))
    fill(t[_ACROSS], bessel.ratio_over_argument, (t[_KAPPA],))
    fill(t[_ALONG_RATE], bessel.log_slope_rate, (t[_KAPPA],))
    fill(t[_ACROSS_RATE], bessel.log_ratio_rate, (t[_KAPPA],))
    return t


@inlined
def _turned(t: Array, i: int, sign: float, a: float, b: float) -> tuple[float, float]:
    return t[_COS, i] * a - sign * t[_SIN, i] * b, t[_COS, i] * b + sign * t[_SIN, i] * a


@kernel("(d),(d),(d)->(d),(d)")
def bends(x: Array, u: Array, v: Array, exponential: Array, skew: Array) -> None:
    """Give Γ(u, v) of the e-connection, and F⁻¹T(u, v, ·)."""
    t = _table(x)
    for i in range(len(x)):
        a, b = _turned(t, i, -1.0, u[i, 0], u[i, 1]), _turned(t, i, -1.0, v[i, 0], v[i, 1])
        along, mixed, across = a[0] * b[0], a[0] * b[1] + a[1] * b[0], a[1] * b[1]
        cosh, sinhc, langevin, fall = t[_COSH, i], t[_SINHC, i], t[_LANGEVIN, i], t[_ACROSS_RATE, i]
        radial = (t[_KAPPA, i] * along + langevin * sinhc * across) / cosh
        exponential[i, 0], exponential[i, 1] = _turned(t, i, 1.0, radial, langevin * mixed)
        weight = t[_ACROSS, i] / t[_ALONG, i] / cosh * sinhc * (sinhc * fall)
        radial = t[_ALONG_RATE, i] * cosh * along + weight * across
        skew[i, 0], skew[i, 1] = _turned(t, i, 1.0, radial, fall * cosh * mixed)


@kernel("(d),(d)->(),(d),(d)")
def kinetic(x: Array, v: Array, energy: Array, force: Array, momentum: Array) -> None:
    """Give T = vᵀF v/2, with its gradients in x and in v."""
    t = _table(x)
    for i in range(len(x)):
        along, across = _turned(t, i, -1.0, v[i, 0], v[i, 1])
        cosh, r = t[_COSH, i], t[_R, i]
        radial, angular = t[_ALONG, i] * cosh * cosh, t[_ACROSS, i] * t[_SINHC, i] * t[_SINHC, i]
        radial_rate = radial * (t[_ALONG_RATE, i] * cosh / 2 + t[_KAPPA, i] / cosh)
        angular_rate = angular * (t[_ACROSS_RATE, i] * cosh / 2 + t[_LANGEVIN, i])
        # Near the centre the two differ by a multiple of r², which subtraction would lose.
        twist = (radial - angular) / r if r > 1e-4 else radial_rate - angular_rate
        energy[i] = (radial * along * along + angular * across * across) / 2
        momentum[i, 0], momentum[i, 1] = _turned(t, i, 1.0, radial * along, angular * across)
        outward = radial_rate * along * along + angular_rate * across * across
        force[i, 0], force[i, 1] = _turned(t, i, 1.0, outward, twist * along * across)
