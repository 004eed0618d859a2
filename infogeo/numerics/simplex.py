"""Sums of the form Σ term(pⱼ, qⱼ) over two probability vectors, exact for close vectors too.

A vector comes with the rounding error of its last entry and with its logits, which are empty or
NaN if unknown. Between close vectors those give q − p better than the rounded entries do.
"""

import math
from collections.abc import Callable

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import add_freely, fill, inlined, kernel
from infogeo.numerics.floats import argmax, two_sum
from infogeo.numerics.logs import deviance, exp_gap, log_ratio

# Below this a probability may have lost digits that its logit still has.
UNDERFLOW = 1e-300
# Below this a sum loses more than a digit and a half to the rounding of the entries.
_CLOSE = 1e-3
# Times this, every probability is a normal float, so its logarithm takes the short route.
_LIFT = 2.0**64

Vectors = tuple[Array, Array, Array]


@kernel("(k)->(),()")
def complement(heads: Array, out: Array, errors: Array) -> None:
    """Give 1 − Σ head, and its rounding error. A sum that passes 1 by rounding leaves 0."""
    for i in range(len(out)):
        rest, lost = 1.0, 0.0
        for j in range(heads.shape[1]):
            rest, error = two_sum(rest, -heads[i, j])
            lost += error
        out[i], errors[i] = (0.0, 0.0) if -4e-15 < rest + lost < 0 else two_sum(rest, lost)


@inlined
def _has_logits(logits: Array, row: int) -> bool:
    return logits.shape[1] > 0 and not math.isnan(logits[row, 0])


@inlined
def _is_faint(p: Vectors, i: int, j: int) -> bool:
    return p[0][i, j] < UNDERFLOW and _has_logits(p[2], i)


@inlined
def _log_entry(p: Vectors, i: int, j: int, top: int) -> float:
    """Give the logarithm of an entry of row i, whose largest is at `top`."""
    if _is_faint(p, i, j):
        return p[2][i, j] - p[2][i, top] + math.log(p[0][i, top])
    return math.log(p[0][i, j])


@inlined
def _tilt(p: Vectors, q: Vectors, i: int, j: int, top: int) -> float:
    """Give log(q/p) at entry j of row i less that at `top`, from the logits."""
    step, error = two_sum(q[2][i, j], -p[2][i, j])
    top_step, top_error = two_sum(q[2][i, top], -p[2][i, top])
    return (step - top_step) + (error - top_error)


@inlined
def _logit_differences(p: Vectors, q: Vectors, i: int, out: Array) -> None:
    """Fill `out` with q − p in row i: tilt p about its largest entry, then normalise."""
    top = argmax(p[0][i])
    excess = 0.0
    for j in range(len(out)):
        tilt = _tilt(p, q, i, j, top)
        if abs(tilt) < 1:
            out[j] = p[0][i, j] * math.expm1(tilt)
        else:
            out[j] = q[0][i, j] * (p[0][i, top] / q[0][i, top]) - p[0][i, j]
        excess += out[j]
    for j in range(len(out)):
        out[j] = (out[j] - p[0][i, j] * excess) / (1 + excess)


@inlined
def _terms(term: Callable[..., float], p: Vectors, q: Vectors, out: Array) -> tuple[Array, Array]:
    """Give term(p, q, q − p) and q − p for every entry. Fill `out` with the terms' row sums."""
    rows, k = p[0].shape
    differences, terms = np.empty((rows, k)), np.empty((rows, k))
    fill(differences, _difference, (p[0], q[0]))
    for i in range(rows):
        differences[i, k - 1] += q[1][i] - p[1][i]
    fill(terms, term, (p[0], q[0], differences))
    for i in range(rows):
        out[i] = _row_sum(terms, i)
        if out[i] < _CLOSE and _has_logits(p[2], i) and _has_logits(q[2], i):
            _logit_differences(p, q, i, differences[i])
            fill(terms[i], term, (p[0][i], q[0][i], differences[i]))
            out[i] = _row_sum(terms, i)
    return terms, differences


@inlined
def _difference(p: float, q: float) -> float:
    return q - p


@inlined
def _row_sum(values: Array, row: int) -> float:
    total = 0.0
    for j in range(values.shape[1]):
        total = add_freely(total, values[row, j])
    return total


@inlined
def _deviance(p: float, q: float, difference: float) -> float:
    return deviance(_LIFT * p, _LIFT * q, _LIFT * difference, True) / _LIFT


@kernel("(k),(),(m),(k),(),(n)->()")
def kl(
    p: Array, p_error: Array, p_logits: Array, q: Array, q_error: Array, q_logits: Array, out: Array
) -> None:
    """Give Σ p·log(p/q)."""
    terms, _ = _terms(_deviance, (p, p_error, p_logits), (q, q_error, q_logits), out)
    for i in range(len(out)):
        if not _has_logits(q_logits, i):
            continue
        top = -1
        for j in range(p.shape[1]):
            if q[i, j] < UNDERFLOW and p[i, j] > 1e3 * q[i, j]:
                top = argmax(q[i]) if top < 0 else top
                log_q = _log_entry((q, q_error, q_logits), i, j, top)
                terms[i, j] = p[i, j] * (math.log(p[i, j]) - log_q - 1) + q[i, j]
        if top >= 0:
            out[i] = _row_sum(terms, i)


@inlined
def _root_gap(p: float, q: float, difference: float) -> float:
    gap = difference / (math.sqrt(p) + math.sqrt(q))
    return gap * gap if p + q > 0 else 0.0


@kernel("(k),(),(m),(k),(),(n)->()")
def squared_chord(
    p: Array, p_error: Array, p_logits: Array, q: Array, q_error: Array, q_logits: Array, out: Array
) -> None:
    """Give Σ (√p − √q)²."""
    _terms(_root_gap, (p, p_error, p_logits), (q, q_error, q_logits), out)


@kernel("(k),(),(m),(k),(),(n)->(k)")
def differences(
    p: Array, p_error: Array, p_logits: Array, q: Array, q_error: Array, q_logits: Array, out: Array
) -> None:
    """Give q − p."""
    first, second = (p, p_error, p_logits), (q, q_error, q_logits)
    out[:] = _terms(_root_gap, first, second, np.empty(len(out)))[1]


@inlined
def _deviances_from_mean(p: float, q: float, difference: float) -> float:
    p, q, half = _LIFT * p, _LIFT * q, _LIFT / 2 * difference
    mean = (p + q) / 2
    return (deviance(p, mean, half, True) + deviance(q, mean, -half, True)) / (2 * _LIFT)


@kernel("(k),(),(m),(k),(),(n)->()")
def jensen_shannon(
    p: Array, p_error: Array, p_logits: Array, q: Array, q_error: Array, q_logits: Array, out: Array
) -> None:
    """Give Σ (p·log(p/m) + q·log(q/m))/2, where m = (p + q)/2."""
    _terms(_deviances_from_mean, (p, p_error, p_logits), (q, q_error, q_logits), out)
    for i in range(len(out)):
        out[i] = min(out[i], math.log(2))


@inlined
def _mean_gap(x: float, step: float, growth: float, weight: float, log_mean: float) -> float:
    """Give the arithmetic less the geometric mean of x and x + step = x·exp(growth).

    The second has the `weight`, which is at most ½. The geometric mean is exp(log_mean).
    """
    tilt = weight * growth
    if not abs(tilt) < 1:
        return weight * step + x - math.exp(log_mean)
    if abs(growth) < 1:
        return x * (weight * exp_gap(growth) - exp_gap(tilt))
    return weight * step - x * (tilt + exp_gap(tilt))


@inlined
def _log_sum_exp(logs: Array) -> float:
    top, total = logs[argmax(logs)], 0.0
    for log in logs:
        total += math.exp(log - top)
    return top + math.log(total) if abs(top) < np.inf else top


@kernel("(k),(),(m),(k),(),(n),()->()")
def bhattacharyya(
    p: Array,
    p_error: Array,
    p_logits: Array,
    q: Array,
    q_error: Array,
    q_logits: Array,
    orders: Array,
    out: Array,
) -> None:
    """Give −log Σ p^order·q^(1 − order), for any order but 0 and 1.

    Near 1 the sum is taken as 1 less the gaps between arithmetic and geometric means, which all
    have one sign. Elsewhere it is taken in logarithms.
    """
    first, second = (p, p_error, p_logits), (q, q_error, q_logits)
    growths, differences = _terms(_root_gap, first, second, out)
    fill(growths, log_ratio, (q, p, differences))
    log_means = np.empty(p.shape[1])
    for i, order in enumerate(orders):
        # Measure from the vector that has the larger power.
        x, y = (second, first) if order < 0.5 else (first, second)
        weight, sign = (order, -1.0) if order < 0.5 else (1 - order, 1.0)
        top_x, top_y, gap = argmax(x[0][i]), argmax(y[0][i]), 0.0
        shared = not _is_faint(y, i, top_x)
        for j in range(len(log_means)):
            log_x, growth = _log_entry(x, i, j, top_x), sign * growths[i, j]
            if min(p[i, j], q[i, j]) == 0 or _is_faint(x, i, j) or _is_faint(y, i, j):
                growth = _log_entry(y, i, j, top_y) - log_x
                if abs(growth) < np.inf and _is_faint(x, i, j) and _is_faint(y, i, j) and shared:
                    growth = _tilt(x, y, i, j, top_x) + sign * growths[i, top_x]
            log_means[j] = log_x + weight * growth if log_x > -np.inf else log_x
            gap += _mean_gap(x[0][i, j], sign * differences[i, j], growth, weight, log_means[j])
        out[i] = -math.log1p(-gap) if abs(gap) < 0.5 else -_log_sum_exp(log_means)
