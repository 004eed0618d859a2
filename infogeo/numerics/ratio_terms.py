"""The integrands of divergences, as logarithms, from log p, log q and log(q/p).

None is negative, and each keeps its digits where p and q are close. One that is infinite because
a density is zero is NaN, since that zero may be an underflow.
"""

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.logs import exp_gap, log_gap


def _excess(y: Array) -> Array:
    """Give exp y − 1 − y, for y ≤ 40."""
    kept = y.clip(-40, 40)
    return np.where(y < -40, -1 - y, log_gap(np.exp(kept), 1.0, np.expm1(kept)))


def _unless_both_zero(value: Array, log_p: Array, log_q: Array) -> Array:
    top = np.maximum(log_p, log_q)
    return np.where(np.isfinite(top), np.where(value == np.inf, np.nan, value), top)


def log_kl(log_p: Array, log_q: Array, log_ratio: Array) -> Array:
    """Give the log of p·log(p/q) − p + q."""
    value = np.where(log_ratio > 40, log_q, log_p + np.log(_excess(log_ratio)))
    # Far out p may be zero only by an overflow, which quadrature suspects of exact zeros alone.
    value = np.where((log_p == -np.inf) & (log_q < -1e4), -np.inf, value)
    return _unless_both_zero(value, log_p, log_q)


def log_power_mean(log_p: Array, log_q: Array, t: Array) -> Array:
    """Give the log of p^t·q^(1 − t)."""
    return _unless_both_zero(t * log_p + (1 - t) * log_q, log_p, log_q)


def log_power_gap(log_p: Array, log_q: Array, log_ratio: Array, t: Array) -> Array:
    """Give the log of (t·p + (1 − t)·q − p^t·q^(1 − t)) / t(1 − t)."""
    log_mean = log_power_mean(log_p, log_q, t)
    # Measure from the density that has the larger weight, towards the other, of weight s.
    swap = t < 0.5
    base, other = np.where(swap, log_q, log_p), np.where(swap, log_p, log_q)
    s, y = np.where(swap, t, 1 - t), np.where(swap, -log_ratio, log_ratio)
    top = np.maximum(np.maximum(base, other), log_mean)

    def rise(end: Array, step: Array) -> Array:
        return -np.sign(step) * np.exp(np.maximum(base, end) - top) * np.expm1(-abs(step))

    near = np.exp(base - top) * (exp_gap(y) - exp_gap(s * y) / s)
    far = rise(other, y) - rise(log_mean, s * y) / s
    gap = np.where(abs(y) * np.maximum(1, abs(s)) < 1, near, far) / (1 - s)
    return _unless_both_zero(top + np.log(gap), log_p, log_q)


def log_hellinger_excess(log_p: Array, log_q: Array, log_ratio: Array) -> Array:
    """Give the log of (√p − √q)²/2 less the integrand of the Jensen–Shannon divergence."""
    y = np.minimum(abs(log_ratio) / 2, 400)
    skew, odds = np.tanh(y), np.exp(-2 * y)
    near = skew * y + np.log1p(-(skew**2)) / 2
    far = np.log(2) - np.log1p(odds) - 2 * y * odds / (1 + odds)
    excess = skew**2 / (1 + 1 / np.cosh(y)) - np.where(y < 1, near, far)
    value = np.maximum(log_p, log_q) + np.log(np.maximum(excess, 0) * (1 + odds) / 2)
    return _unless_both_zero(value, log_p, log_q)
