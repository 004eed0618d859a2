"""Random MaxEnt problems on the line, made from a known θ by a fixed rule that is very fine."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

import infogeo as ig

inf = np.inf


class Problem(NamedTuple):
    arguments: dict[str, Any]
    x: np.ndarray
    weights: np.ndarray
    pdf: np.ndarray
    means: np.ndarray
    sd: np.ndarray
    kl: float


def fine_rule(edges):
    t, w = special.roots_legendre(12)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (1 + t)).ravel(), (half * w).ravel()


def _polynomial(rng):
    k = rng.choice([2, 4, 4, 6])
    theta = np.r_[rng.normal(0, 1, k - 1), -rng.uniform(0.2, 2)]
    return lambda z: z[:, None] ** np.arange(1, k + 1), theta, (-inf, inf)


def _bounded(rng):
    k = rng.integers(1, 8)
    theta = rng.normal(0, 10 ** rng.uniform(-1, 1.3), k)
    return lambda z: z[:, None] ** np.arange(1, k + 1), theta, (-1, 1)


def _waves(rng):
    return lambda z: np.c_[np.cos(z), np.sin(z), np.cos(3 * z)], rng.normal(0, 4, 3), (-3, 4)


def _singular(rng):
    theta = np.array([10 ** rng.uniform(-0.7, 1) - 1, rng.normal(0, 2), -rng.uniform(0.2, 2)])
    return lambda z: np.c_[np.log(z), z, z * z], theta, (0, inf)


def _jumps(rng):
    theta = np.r_[rng.normal(0, 2, 3), -rng.uniform(0.3, 2)]
    return lambda z: np.c_[z > 0.75, abs(z + 0.5), z, z * z], theta, (-inf, inf)


def _counts(rng):
    theta = np.array([rng.normal(0, 1), rng.normal(0, 1), -rng.uniform(0.2, 2)])
    return lambda z: np.c_[z == 0, np.log1p(z), z], theta, (0, inf)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    kind = [_polynomial, _bounded, _waves, _singular, _jumps, _counts][seed % 6]
    features, theta, (low, high) = kind(rng)
    scale = 10 ** rng.uniform(-9, 9) if rng.random() < 0.5 else 1.0
    shift = scale * rng.choice([0, 3, -40, 1000]) * (kind is not _singular)
    edges = np.linspace(max(low, -64), min(high, 64), 2049)
    z, weights = fine_rule(
        np.r_[np.geomspace(1e-90, 1 / 32, 300), edges[2:]] if low == 0 else edges
    )
    support: Any = (shift + scale * low, shift + scale * high)
    if kind is _counts:
        z, weights, scale, shift = np.arange(2000.0), np.ones(2000), 1.0, 0.0
        support = ig.integers(0)
    x, weights, units = shift + scale * z, scale * weights, 10 ** rng.uniform(-6, 6, len(theta))

    reference, logs, log_mass = None, np.zeros(len(z)), 0.0
    if kind is not _counts and rng.random() < 0.4:
        reference = [stats.cauchy, stats.norm][rng.integers(2)](shift, 2 * scale)
        logs, log_mass = reference.logpdf(x), np.log(np.diff(reference.cdf(support))[0])
    elif high - low < inf:
        log_mass = np.log(scale * (high - low))

    mode, k = rng.choice(["exact", "bounds", "noise"]), len(theta)
    is_idle = (mode == "bounds") & (rng.random(k) < 0.3) & (np.arange(k) < k - 1)
    theta = np.where(is_idle, 0, theta)
    exponent = logs + features(z) @ theta
    log_pdf = exponent - special.logsumexp(exponent, b=weights)
    probs, values = weights * np.exp(log_pdf), features(z) * units
    means = probs @ values
    sd, theta = np.sqrt(probs @ (values - means) ** 2), theta / units

    arguments = {"targets": means}
    if mode == "noise":
        sigma = sd * 10 ** rng.uniform(-3, 0.5, k)
        arguments = {"targets": means + sigma**2 * theta, "sigma": sigma}
    if mode == "bounds":
        far = sd * rng.choice([0.1, 2, inf], (2, k))
        far[0, is_idle] = sd[is_idle]
        arguments = {
            "lower": means - np.where(theta > 0, 0, far[0]),
            "upper": means + np.where(theta < 0, 0, far[1]),
        }
    arguments |= {
        "features": lambda x: features((x - shift) / scale) * units,
        "reference": reference,
        "support": support,
    }
    kl = probs @ (log_pdf - logs) + log_mass
    return Problem(arguments, x, weights, np.exp(log_pdf), means, sd, kl)


def errors(problem):
    """Give the largest miss of a mean in sd, the L1 error of the density, and the error of KL."""
    solution = ig.maxent(**problem.arguments)
    pdf = solution.point.pdf(problem.x)
    means = (problem.weights * pdf) @ (problem.arguments["features"](problem.x) - problem.means)
    l1 = problem.weights @ abs(pdf - problem.pdf)
    return abs(means / problem.sd).max(), l1, abs(solution.kl - problem.kl)
