"""Fits, against SciPy."""

from functools import partial

import numpy as np
from scipy import stats

import infogeo as ig
from benchmarks.harness import Row, Side

GROUPS = 2000


def _scipy_gamma(x):
    shape, _, scale = stats.gamma.fit(x, floc=0)
    return shape, 1 / scale


def _scipy_beta(x):
    return stats.beta.fit(x, floc=0, fscale=1)[:2]


def _sides(model, peer, parts, data, groups=None):
    """Time one call on all the data against a loop of SciPy's over parts that are split already."""
    means = [model.statistic(x).T.copy().mean(axis=1) for x in parts]

    def ours():
        estimate = ig.fit(model, data, groups=groups)
        return estimate.point.coords(), estimate.loglik

    def error(params):
        """Tell how far the fits are from matching the mean of S."""
        return abs(model.from_coords(params).eta / means - 1).max()

    return [
        Side("infogeo", ours, lambda result: error(result[0])),
        Side("SciPy", lambda: [peer(x) for x in parts], error),
    ]


def _one(model, peer, n):
    x = model(2.5, 4.0).sample(n, rng=0)
    return _sides(model, peer, [x], x)


def _batch(model, peer):
    x = model(2.5, 4.0).sample(100 * GROUPS, rng=0).reshape(100, GROUPS)
    return _sides(model, peer, x.T.copy(), x)


def _grouped(model, peer, spread=0, labels=None):
    """Shuffle the rows of groups whose sizes are within `spread` of 100."""
    rng = np.random.default_rng(0)
    sizes = 100 + rng.integers(-spread, spread + 1, GROUPS)
    codes = rng.permutation(np.repeat(np.arange(GROUPS), sizes))
    x = model(2.5, 4.0).sample(len(codes), rng=rng)
    parts = np.split(x[np.argsort(codes)], np.cumsum(sizes)[:-1])
    return _sides(model, peer, parts, x, codes if labels is None else np.array(labels)[codes])


def _rows(model, peer):
    one, grouped = partial(_one, model, peer), partial(_grouped, model, peer)
    strings = [f"s{i:04}" for i in range(GROUPS)]
    return [
        Row(f"Fit, {model}, 100 samples", partial(one, 100)),
        Row(f"Fit, {model}, 1e6 samples", partial(one, 10**6), target=2),
        Row(f"Fit, {model}, batch of 2,000 × 100", partial(_batch, model, peer), target=30),
        Row(f"Fit, {model}, 2,000 groups of 100", grouped, target=30),
        Row(f"Fit, {model}, 2,000 groups of 10 to 190", partial(grouped, spread=90)),
        Row(f"Fit, {model}, 2,000 groups, string labels", partial(grouped, labels=strings)),
    ]


ROWS = _rows(ig.Gamma(), _scipy_gamma) + _rows(ig.Beta(), _scipy_beta)
