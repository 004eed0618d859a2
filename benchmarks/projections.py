"""Fits and MaxEnt, against SciPy."""

from functools import partial

import numpy as np
from scipy import optimize, stats

import infogeo as ig
from benchmarks.harness import Row, Side


def _fit(model, peer, n):
    x = model(2.5, 4.0).sample(n, rng=0)
    mean = model.statistic(x).T.copy().mean(axis=1)

    def error(params):
        """Tell how far the fit is from matching the mean of S."""
        return abs(model(*params).eta / mean - 1).max()

    return [
        Side("infogeo", lambda: ig.fit(model, x).point.coords(), error),
        Side("SciPy", partial(peer, x), error),
    ]


def _scipy_gamma(x):
    shape, _, scale = stats.gamma.fit(x, floc=0)
    return shape, 1 / scale


def _scipy_beta(x):
    return stats.beta.fit(x, floc=0, fscale=1)[:2]


def _scipy_maxent(x, targets, method):
    """Minimise the dual on standardised columns, as a careful user would."""
    z = (x - targets) / x.std(axis=0)
    last = {}

    def dual(theta):
        logits = z @ theta
        top = logits.max()
        weights = np.exp(logits - top)
        total = weights.sum()
        last.update(theta=theta.copy(), probs=weights / total)
        return top + np.log(total), last["probs"] @ z

    def probs_at(theta):
        if not np.array_equal(theta, last["theta"]):
            dual(theta)
        return last["probs"]

    def hessian(theta):
        probs = probs_at(theta)
        weighted, mean = z * np.sqrt(probs)[:, None], probs @ z
        return weighted.T @ weighted - np.outer(mean, mean)

    extra = {"hess": hessian, "options": {"gtol": 1e-8}}
    if method == "L-BFGS-B":
        extra = {"options": {"gtol": 1e-8, "ftol": 0}}
    return probs_at(
        optimize.minimize(dual, np.zeros(len(targets)), jac=True, method=method, **extra).x
    )


def _maxent(n, k):
    """Correlated columns, half of them skewed, with the means of a tilted population."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, k)) + rng.normal(size=(n, 1))
    x[:, ::2] = np.exp(x[:, ::2] / 3)
    weights = 1 / (
        1 + np.exp(-2 * (x - x.mean(axis=0)) / x.std(axis=0) @ rng.normal(size=k) / k**0.5)
    )
    targets = weights @ x / weights.sum()

    def error(probs):
        """Give the largest miss, in standard deviations."""
        return abs(probs @ (x - targets) / x.std(axis=0)).max()

    return [
        Side("infogeo", lambda: ig.maxent(x, targets).probs, error),
        *(
            Side(f"SciPy {method}", partial(_scipy_maxent, x, targets, method), error)
            for method in ("L-BFGS-B", "trust-exact")
        ),
    ]


ROWS = [
    Row("Fit, Gamma(), 1e6 samples", partial(_fit, ig.Gamma(), _scipy_gamma, 10**6)),
    Row("Fit, Beta(), 1e6 samples", partial(_fit, ig.Beta(), _scipy_beta, 10**6)),
    Row("MaxEnt, 1e4 rows × 10", partial(_maxent, 10**4, 10)),
    Row("MaxEnt, 1e6 rows × 20", partial(_maxent, 10**6, 20)),
    Row("MaxEnt, 1e5 rows × 200", partial(_maxent, 10**5, 200)),
]
