"""The multivariate log-gamma function less its growing part: h(a) = log Γ_d(a) − d·(a·log a − a).

Γ_d(a) is a product of Γ(a − c) over c = 0, ½, ..., (d − 1)/2. These functions take the least of
those arguments, x = a − (d − 1)/2, since a would lose the digits of a small one.
"""

import math

import numpy as np

from infogeo.numerics import Array, loggamma
from infogeo.numerics.compiled import elementwise, kernel
from infogeo.numerics.logs import deviance, log_gap, log_ratio


def _arguments(x: Array, d: int) -> tuple[Array, Array, Array]:
    """Give a − c, a and c, with c along a new last axis."""
    offsets = np.arange(d) / 2
    return x[..., None] + offsets[::-1], x[..., None] + offsets[-1], offsets


def h(x: Array, d: int) -> Array:
    """Give log Γ_d(a) − d·(a·log a − a)."""
    y, a, c = _arguments(x, d)
    terms = loggamma.h(y) + deviance(y, a, c) - c * np.log(a)
    return terms.sum(axis=-1) + d * (d - 1) / 4 * math.log(math.pi)


def spread(x: Array, d: int) -> Array:
    """Give −h′ = Σ (log a − digamma(a − c)) > 0."""
    y, a, c = _arguments(x, d)
    return (loggamma.log_minus_digamma(y) + log_ratio(a, y, c)).sum(axis=-1)


def stiffness(x: Array, d: int) -> Array:
    """Give h″ = Σ (trigamma(a − c) − 1/a) > 0."""
    return curvature(x, np.arange(d) / 2)[0] / x / x


@kernel("(),(d)->(),()")
def curvature(x: Array, offsets: Array, out: Array, slope: Array) -> None:
    """Give x²·h″ and its derivative in log x, where the offsets are 0, ½, ..., (d − 1)/2."""
    for n in range(len(x)):
        a, out[n], slope[n] = x[n] + offsets[n, -1], 0.0, 0.0
        for above in offsets[n]:
            y, c = x[n] + above, offsets[n, -1] - above
            share, term = x[n] / y, loggamma.curvature(y) + c * (y / a)
            rate = share * loggamma.curvature_rate(y) + c * (c / a) * (x[n] / a)
            out[n] += share * share * term
            slope[n] += share * share * (2 * term * (above / y) + rate)


@elementwise
def _bregman_term(y_p: float, a_p: float, c: float, y_q: float, a_q: float, rise: float) -> float:
    """Add a_q·KL(Bernoulli(c/a_q), Bernoulli(c/a_p)) to the divergence of the plain h."""
    split = c * log_gap(a_q, a_p, rise) + deviance(y_q, a_q * (y_p / a_p), -rise * (c / a_p))
    return loggamma.bregman(y_p, y_q, rise) + (split if c > 0 else 0.0)


def bregman(x_p: Array, x_q: Array, rise: Array, d: int) -> Array:
    """Give h(x_q) − h(x_p) − h′(x_p)·rise ≥ 0, with rise = x_q − x_p."""
    return _bregman_term(*_arguments(x_p, d), *_arguments(x_q, d)[:2], rise[..., None]).sum(axis=-1)


def from_spread(target: Array, d: int) -> Array:
    """Solve spread(x) = target by Newton's method in 1/x, in which it is nearly linear."""
    x = np.where(target > 0, d * (d + 1) / 4 / target, np.nan)
    for _ in range(20):
        step = (target - spread(x, d)) / (stiffness(x, d) * x)
        x = x / (1 + step)
        if not (abs(step) > 1e-9).any():
            break
    return np.where(abs(step) <= 1e-9, x, np.nan)
