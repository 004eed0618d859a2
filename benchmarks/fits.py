"""Fits, against SciPy."""

from functools import partial

from scipy import stats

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


ROWS = [
    Row("Fit, Gamma(), 1e6 samples", partial(_fit, ig.Gamma(), _scipy_gamma, 10**6)),
    Row("Fit, Beta(), 1e6 samples", partial(_fit, ig.Beta(), _scipy_beta, 10**6)),
]
