"""Textbook definitions of exponential families in mpmath, and what follows from them.

Points are lists of coordinates in the "params" chart. Callers set the precision.
"""

from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp


class Family(NamedTuple):
    statistic: Callable
    log_base: Callable
    theta: Callable
    eta: Callable
    psi: Callable
    entropy: Callable

    def kl(self, p, q):
        step = mp.matrix(self.theta(*q)) - mp.matrix(self.theta(*p))
        return self.psi(*q) - self.psi(*p) - mp.fdot(self.eta(*p), step)

    def dual_potential(self, p):
        return mp.fdot(self.theta(*p), self.eta(*p)) - self.psi(*p)

    def logpdf(self, p, x):
        return self.log_base(x) + mp.fdot(self.statistic(x), self.theta(*p)) - self.psi(*p)

    def score_and_fisher(self, p, x, chart):
        """Use that the score in θ is S − η, and that F there is ∂η/∂θ."""
        slopes = {"theta": _jacobian(self.theta, p), "eta": _jacobian(self.eta, p)}
        back = slopes[chart] ** -1 if chart in slopes else mp.eye(len(p))
        change = (slopes["theta"] * back).T
        residual = mp.matrix(self.statistic(x)) - mp.matrix(self.eta(*p))
        return change * residual, change * slopes["eta"] * back


def _jacobian(function, p):
    columns = []
    for i, value in enumerate(p):
        step = value * mp.mpf(10) ** (-mp.mp.dps // 3)
        up, down = (mp.matrix(function(*p[:i], value + s, *p[i + 1 :])) for s in (step, -step))
        columns.append(list((up - down) / (2 * step)))
    return mp.matrix(columns).T


def _mean_log_rising(generating, mean, r):
    """Give E log(Γ(r + x)/Γ(r)) from z ↦ E z^x, by Malmstén's integral."""

    def integrand(u):
        t = mp.exp(u)
        return mean * mp.exp(-t) + mp.exp(-r * t) * (1 - generating(mp.exp(-t))) / mp.expm1(-t)

    low, high = int(-80 - mp.log(1 + r) - 2 * mp.log(1 + mean)), int(6 - mp.log(min(r, 1)))
    return mp.fsum(integrand(mp.mpf(node) / 8) for node in range(8 * low, 8 * high)) / 8


def _multinomial(n, counts=list):
    def entropy(*head):
        return -mp.loggamma(n + 1) + sum(
            _mean_log_rising(lambda z, p=p: (1 - p + p * z) ** n, n * p, 1) - n * p * mp.log(p)
            for p in [*head, 1 - sum(head)]
        )

    return Family(
        statistic=lambda x: counts(x)[:-1],
        log_base=lambda x: mp.loggamma(n + 1) - sum(mp.loggamma(c + 1) for c in counts(x)),
        theta=lambda *head: [mp.log(p / (1 - sum(head))) for p in head],
        eta=lambda *head: [n * p for p in head],
        psi=lambda *head: -n * mp.log(1 - sum(head)),
        entropy=entropy,
    )


def _negative_binomial(r, least=0):
    def entropy(p):
        mean, generating = r * (1 - p) / p, lambda z: (p / (1 - (1 - p) * z)) ** r
        log_base = _mean_log_rising(generating, mean, r) - _mean_log_rising(generating, mean, 1)
        return -log_base - r * mp.log(p) - mean * mp.log(1 - p)

    return Family(
        statistic=lambda x: [x],
        log_base=lambda x: mp.log(mp.binomial(x - least + r - 1, x - least)),
        theta=lambda p: [mp.log(1 - p)],
        eta=lambda p: [r * (1 - p) / p + least],
        psi=lambda p: least * mp.log(1 - p) - r * mp.log(p),
        entropy=entropy,
    )


def _bessel_ratio(kappa):
    return mp.besseli(1, kappa) / mp.besseli(0, kappa)


_FAMILIES = {
    "Binomial": lambda model: _multinomial(model.n, lambda x: [x, model.n - x]),
    "Multinomial": lambda model: _multinomial(model.n),
    "NegativeBinomial": lambda model: _negative_binomial(mp.mpf(model.r)),
    "Geometric": lambda _: _negative_binomial(1, least=1),
    "LogNormal": lambda _: Family(
        statistic=lambda x: [mp.log(x), mp.log(x) ** 2],
        log_base=lambda x: -mp.log(x),
        theta=lambda m, s: [m / s**2, -1 / (2 * s**2)],
        eta=lambda m, s: [m, m**2 + s**2],
        psi=lambda m, s: (m / s) ** 2 / 2 + mp.log(2 * mp.pi * s**2) / 2,
        entropy=lambda m, s: m + mp.log(2 * mp.pi * mp.e * s**2) / 2,
    ),
    "InverseGamma": lambda _: Family(
        statistic=lambda x: [-mp.log(x), 1 / x],
        log_base=lambda x: -mp.log(x),
        theta=lambda a, b: [a, -b],
        eta=lambda a, b: [mp.digamma(a) - mp.log(b), a / b],
        psi=lambda a, b: mp.loggamma(a) - a * mp.log(b),
        entropy=lambda a, b: a + mp.log(b) + mp.loggamma(a) - (1 + a) * mp.digamma(a),
    ),
    "InverseGaussian": lambda _: Family(
        statistic=lambda x: [x, 1 / x],
        log_base=lambda x: -mp.log(2 * mp.pi * x**3) / 2,
        theta=lambda m, s: [-s / (2 * m**2), -s / 2],
        eta=lambda m, s: [m, 1 / m + 1 / s],
        psi=lambda m, s: -s / m - mp.log(s) / 2,
        entropy=lambda m, s: (
            (mp.log(2 * mp.pi * mp.e * m**3 / s) - 3 * mp.exp(2 * s / m) * mp.e1(2 * s / m)) / 2
        ),
    ),
    "VonMises": lambda _: Family(
        statistic=lambda x: [mp.cos(x), mp.sin(x)],
        log_base=lambda x: 0,
        theta=lambda m, k: [k * mp.cos(m), k * mp.sin(m)],
        eta=lambda m, k: [_bessel_ratio(k) * mp.cos(m), _bessel_ratio(k) * mp.sin(m)],
        psi=lambda m, k: mp.log(2 * mp.pi * mp.besseli(0, k)),
        entropy=lambda m, k: mp.log(2 * mp.pi * mp.besseli(0, k)) - k * _bessel_ratio(k),
    ),
}


def family(model):
    return _FAMILIES[type(model).__name__](model)
