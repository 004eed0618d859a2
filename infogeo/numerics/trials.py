"""Probabilities and entropies of counts of trials, for any number of trials.

They rest on Poisson terms, in which the parts x·log x of the factorials have already cancelled.
A probability comes with its complement, and the smaller of the two is taken as exact.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import elementwise, fill, fma, inlined, kernel
from infogeo.numerics.floats import argmax, two_sum
from infogeo.numerics.loggamma import log_scaled_factorial
from infogeo.numerics.logs import deviance, log_ratio

# From this many successes on, a negative binomial is a peak that a fixed grid can cover.
_PEAKED = 40


@elementwise
def shortfall(hits: float, misses: float, prob: float, rest: float) -> float:
    """Give (hits + misses)·prob − hits: by how much the hits fall short of their mean."""
    total, error = two_sum(hits, misses)
    small, count, sign = (prob, hits, 1.0) if prob <= rest else (rest, misses, -1.0)
    return sign * fma(error, small, fma(total, small, -count))


@inlined
def _binomial_logpdf(hits: float, misses: float, prob: float, rest: float, short: float) -> float:
    total = hits + misses
    peak = log_scaled_factorial(total) - log_scaled_factorial(hits) - log_scaled_factorial(misses)
    return peak - deviance(hits, total * prob, short) - deviance(misses, total * rest, -short)


@elementwise
def negative_binomial_logpdf(r: float, x: float, prob: float, rest: float, short: float) -> float:
    """Give log p(x), where `short` is the shortfall of r hits with x misses."""
    return _binomial_logpdf(r, x, prob, rest, short) - log_ratio(r + x, r, x)


@inlined
def grid(mean: float, sd: float) -> tuple[float, float]:
    """Give the offset from ⌊mean⌋ of the first of a fixed number of counts, and their stride.

    On a smooth peak a stride of a quarter of a standard deviation changes nothing in float64.
    """
    stride = max(1.0, np.floor(sd / 4))
    return -min(np.floor(mean), 68 * stride), stride


@inlined
def _surprise(count: float, others: float, prob: float, short: float, base: float) -> float:
    """Give minus the Poisson log-probability of a count, less `base`."""
    return (log_scaled_factorial(count) - base) + deviance(count, (count + others) * prob, short)


@kernel("(),(k),(k)->()")
def multinomial_entropy(trials: Array, probs: Array, rests: Array, out: Array) -> None:
    """Sum the mean surprise of each count, which is binomial. The largest bears the term in n."""
    work = np.empty((8, 160))
    counts, others, prob, rest, base = work[0], work[1], work[2], work[3], work[4]
    shorts, logs, surprises = work[5], work[6], work[7]
    for i, n in enumerate(trials):
        out[i], top = 0.0, argmax(probs[i])
        for j in range(probs.shape[1]):
            prob[:], rest[:] = probs[i, j], rests[i, j]
            base[:] = log_scaled_factorial(n) if j == top else 0.0
            # The grid suits a peak that leans to the right, as that of the rarer outcome does.
            rare, common = (counts, others) if prob[0] <= rest[0] else (others, counts)
            mean = n * min(prob[0], rest[0])
            first, stride = grid(mean, math.sqrt(n * prob[0] * rest[0]))
            for m in range(len(rare)):
                rare[m] = np.floor(mean) + first + m * stride
                common[m] = n - rare[m]
            fill(shorts, shortfall, (counts, others, prob, rest))
            fill(logs, _binomial_logpdf, (counts, others, prob, rest, shorts))
            fill(surprises, _surprise, (counts, others, prob, shorts, base))
            for m in range(len(rare)):
                if common[m] >= 0 and logs[m] > -np.inf:
                    out[i] += stride * math.exp(logs[m]) * surprises[m]


@inlined
def _mean_log_coefficient(r: float, odds: float) -> float:
    """Give E log C(x + r − 1, x) for negative binomial x, however long its tail.

    By Malmstén's formula for log Γ it is ∫ (1 − E e^(−tx))·(e^(−t) − e^(−rt))/(1 − e^(−t)) dt/t.
    In log t the integrand is analytic within π/2 of the axis, so a step of ¼ is exact to rounding.
    """
    total, slower = 0.0, min(r, 1.0)
    for node in range(int(-4 * (44 + math.log1p(odds))), int(4 * (4 - math.log(slower)))):
        t = math.exp(node / 4)
        rise = -math.expm1(-t)
        decays = math.exp(-slower * t) * math.expm1(-abs(r - 1) * t)
        total += math.expm1(-r * math.log1p(odds * rise)) * (decays / rise) if t > 0 else 0.0
    return math.copysign(total / 4, r - 1)


@kernel("(),(),()->()")
def negative_binomial_entropy(successes: Array, probs: Array, rests: Array, out: Array) -> None:
    """Sum over a grid, which is longer for the skew, or integrate where the tail is too long."""
    work = np.empty((6, 224))
    rs, counts, prob, rest, shorts, logs = work[0], work[1], work[2], work[3], work[4], work[5]
    for i, r in enumerate(successes):
        p, q = probs[i], rests[i]
        if r < _PEAKED:  # beyond that these terms cancel
            out[i] = -r * (log_ratio(p, 1.0, -q) + q / p * log_ratio(q, 1.0, -p))
            out[i] -= 0.0 if r == 1 else _mean_log_coefficient(r, q / p)
            continue
        rs[:], prob[:], rest[:] = r, p, q
        mean = r * q / p
        first, stride = grid(mean, math.sqrt(r * q) / p)
        for m in range(len(counts)):
            whole, offset = np.floor(mean), first + m * stride
            counts[m], shorts[m] = whole + offset, (offset - (mean - whole)) * p
        fill(logs, negative_binomial_logpdf, (rs, counts, prob, rest, shorts))
        out[i] = stride * sum_of_surprises(logs)


@inlined
def sum_of_surprises(logs: Array) -> float:
    """Give −Σ p·log p."""
    total = 0.0
    for log in logs:
        total -= math.exp(log) * log
    return total
