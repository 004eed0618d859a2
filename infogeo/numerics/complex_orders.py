"""Jensen–Shannon divergences between normals, Wisharts and Dirichlets, from −log Z(t).

That is the Jensen gap t·ψ(θ_p) + (1 − t)·ψ(θ_q) − ψ(θ_t). It splits into the same terms as KL does,
each taken from the complex θ_t to the two ends.
"""

import cmath
import math

from infogeo.numerics import Array
from infogeo.numerics.compiled import inlined, kernel
from infogeo.numerics.jensen_shannon import checked, integrate

# Stirling's series as a polynomial in 1/x, highest power first, and the least Re x to use it at.
_ODD_TERMS = (
    -3617 / 122400,
    1 / 156,
    -691 / 360360,
    1 / 1188,
    -1 / 1680,
    1 / 1260,
    -1 / 360,
    1 / 12,
)
_STIRLING = tuple(term for odd in _ODD_TERMS for term in (odd, 0.0))
_STIRLING_FROM = 10


@inlined
def _gap(x: complex, y: complex, difference: complex) -> complex:
    """Give r − 1 − log r, where r = x/y is not on the negative axis."""
    excess = difference / y
    if abs(excess.real) + abs(excess.imag) > 0.25:
        return excess - cmath.log(x / y)
    s, series = excess / (2 + excess), 0j
    for power in range(19, 1, -2):
        series = (series + 2 / power) * (s * s)
    return s * (excess - series)


@inlined
def _bregman(a: complex, b: float, rise: complex) -> complex:
    """Give `loggamma.bregman` at a complex a. The fit that it uses holds only on the real axis."""
    shift = math.ceil(max(0.0, _STIRLING_FROM - min(a.real, b)))
    z, w = 1 / (a + shift), 1 / (b + shift)
    value = slope = bend = 0j
    for coefficient in _STIRLING:
        value, slope, bend = value * z + coefficient, slope * z + value, bend * w + slope
    total = (rise * z) * (rise * w) * z * (slope + w * bend)
    total += (0.5 - shift) * _gap(b + shift, a + shift, rise)
    for k in range(shift):
        total += _gap(b + k, a + k, rise)
    return total - b * _gap((b + shift) * (a * z), b, -shift * rise * z)


@inlined
def _of_h(t: complex, a: float, b: float, rise: float) -> complex:
    """Give the Jensen gap of `loggamma.h`, with rise = b − a."""
    blend = t * a + (1 - t) * b
    return t * _bregman(blend, a, (t - 1) * rise) + (1 - t) * _bregman(blend, b, t * rise)


@inlined
def _of_precision(t: complex, rest: complex, log: float) -> tuple[complex, complex]:
    """Give the Jensen gap of −log between 1 and exp(−log), and that over their blend."""
    precision, rise = math.exp(-log), math.expm1(-log)
    blend = t + rest * precision
    gap = t * _gap(1.0, blend, -rest * rise) + rest * _gap(precision, blend, t * rise)
    return gap, precision / blend


@inlined
def _normal(t: complex, logs: Array, shifts: Array) -> tuple[complex, float]:
    total = 0j
    for i in range(len(logs)):
        gap, share = _of_precision(t, 1 - t, logs[i])
        total += gap + (t * (1 - t)).real * min(shifts[i] * shifts[i], 1e300) * share
    return total / 2, 0.0


@checked
@kernel("(d),(d)->()")
def of_normals(logs: Array, shifts: Array, out: Array) -> None:
    """Give JS between N(0, I) and N(shifts, diag exp logs)."""
    for n in range(len(out)):
        out[n] = integrate(_normal, (logs[n], shifts[n]))


@inlined
def _wishart(t: complex, x_p: float, x_q: float, logs: Array) -> tuple[complex, float]:
    top, rise, total = (len(logs) - 1) / 2, x_q - x_p, 0j
    x = t * x_p + (1 - t) * x_q
    a = x + top
    for i in range(len(logs)):
        c = top - i / 2
        total += _of_h(t, x_p + i / 2, x_q + i / 2, rise)
        total += a * _of_precision(t * (x_p + top) / a, (1 - t) * (x_q + top) / a, logs[i])[0]
        for weight, end, step in ((t, x_p, (t - 1) * rise), (1 - t, x_q, t * rise)):
            y, b = end + i / 2, end + top
            split = c * _gap(b, a, step) + y * _gap(b * (x + i / 2) / a, y, -step * c / a)
            total += weight * split
    return total, 0.0


@checked
@kernel("(),(),(d)->()")
def of_wisharts(x_p: Array, x_q: Array, logs: Array, out: Array) -> None:
    """Give JS from `multigamma`'s arguments and the log eigenvalues of mean_p⁻¹·mean_q."""
    for n in range(len(out)):
        out[n] = integrate(_wishart, (x_p[n], x_q[n], logs[n]))


@inlined
def _dirichlet(t: complex, a: Array, b: Array) -> tuple[complex, float]:
    sum_a = sum_b = rise = 0.0
    for i in range(len(a)):
        sum_a, sum_b, rise = sum_a + a[i], sum_b + b[i], rise + (b[i] - a[i])
    blend, of_sums = t * sum_a + (1 - t) * sum_b, _of_h(t, sum_a, sum_b, rise)
    total = -of_sums
    for i in range(len(a)):
        mean_a, mean_b, mean = a[i] / sum_a, b[i] / sum_b, (t * a[i] + (1 - t) * b[i]) / blend
        step = (b[i] - a[i] - (mean_a if rise > 0 else mean_b) * rise) / max(sum_a, sum_b) / blend
        total += _of_h(t, a[i], b[i], b[i] - a[i])
        total += t * a[i] * _gap(mean, mean_a, (1 - t) * sum_b * step)
        total += (1 - t) * b[i] * _gap(mean, mean_b, -t * sum_a * step)
    return total, abs(of_sums)


@checked
@kernel("(k),(k)->()")
def of_dirichlets(a: Array, b: Array, out: Array) -> None:
    """Give JS between two vectors of shapes."""
    for n in range(len(out)):
        out[n] = integrate(_dirichlet, (a[n], b[n]))
