"""Divergences, η → θ, and the cost of getting ready for them, against torch, efax and SciPy."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
from scipy import spatial, special
from torch.distributions import kl_divergence

import infogeo as ig
from benchmarks.harness import Row, Side, parameters, relative_error
from benchmarks.peers import efax_side, in_torch
from tests import oracles

_CHECKED = 50


def _points(model, n, gap=None):
    rng = np.random.default_rng(0)
    first, second = parameters(model, n, rng), parameters(model, n, rng)
    if gap:
        second = [values * (1 + gap * rng.normal(size=values.shape)) for values in first]
    return model(*first), model(*second)


def _error(oracle, p, q):
    pairs = zip(*np.broadcast_arrays(p[:_CHECKED].coords(), q[:_CHECKED].coords()), strict=True)
    return relative_error(np.array([oracle(p.model, *pair) for pair in pairs]))


def _kl_peers(p, q, error):
    first, second = ([np.array(values) for values in x.params.values()] for x in (p, q))
    peers = [
        Side(
            "torch", partial(kl_divergence, *(in_torch(p.model, x) for x in (first, second))), error
        ),
        efax_side("kl", p.model, [p.theta, q.theta], error),
    ]
    if isinstance(p.model, ig.Categorical) and p.batch_shape == q.batch_shape:
        peers.append(Side("SciPy", lambda: special.rel_entr(*first, *second).sum(axis=-1), error))
    return peers


def _kl(model, n, gap=None):
    p, q = _points(model, n, gap)
    error = _error(oracles.kl, p, q)
    p, q = (p[0], q[0]) if n == 1 else (p, q)
    return [Side("infogeo", partial(ig.kl, p, q), error), *_kl_peers(p, q, error)]


def _pairwise_kl(model, against_filling=False):
    p, q = _points(model, 2000)
    error = _error(oracles.kl, p[:1], q)
    ours = Side("infogeo", partial(ig.pairwise, ig.kl, p, q), error)
    if against_filling:
        return [ours, Side("np.full", partial(np.full, (2000, 2000), 1.0))]
    torch, efax = _kl_peers(p[:, None], q[None], error)
    # For these torch would hold a vector or a matrix for every pair, which is gigabytes.
    is_large = isinstance(model, ig.MultivariateNormal | ig.Categorical)
    return [ours, efax] if is_large else [ours, torch, efax]


def _pairwise_jensen_shannon(model):
    p, q = _points(model, 2000)
    roots = partial(spatial.distance.cdist, p.params["probs"], q.params["probs"], "jensenshannon")
    error = _error(_jensen_shannon, p[:1], q)
    return [
        Side("infogeo", partial(ig.pairwise, ig.jensen_shannon, p, q), error),
        Side("SciPy", roots, lambda result: error(result**2)),
    ]


def _jensen_shannon(model, p, q):
    # The sum is stationary in the midpoint, so its rounding does not show.
    return (oracles.kl(model, p, (p + q) / 2) + oracles.kl(model, q, (p + q) / 2)) / 2


def _from_eta(model, n):
    p, _ = _points(model, n)
    eta, width = p.eta, 1 if isinstance(model, ig.Gamma) else model.dim
    error = relative_error(p.theta[:, :width].ravel())
    return [
        Side("infogeo", partial(model.from_eta, eta), lambda point: error(point.theta[:, :width])),
        efax_side("shapes", model, [eta], error),
    ]


def _build(model, n):
    params = parameters(model, n, np.random.default_rng(0))
    return [
        Side("infogeo", partial(model, *params)),
        Side("torch", partial(in_torch, model, params)),
    ]


def _start(cold):
    def run(code, cold=False):
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            subprocess.run([sys.executable, "-c", code], env=env, check=True)

    ours = "import infogeo as ig; p = ig.Gamma()(2, 1); ig.kl(p, p)"
    peer = "import torch.distributions as d; p = d.Gamma(2.0, 1.0); d.kl_divergence(p, p)"
    other = Side("cache warm", partial(run, ours)) if cold else Side("torch", partial(run, peer))
    return [Side("infogeo", partial(run, ours, cold)), other]


def _rows(name, sides, models, target=None):
    return [Row(name.format(model), partial(sides, model), target) for model in models]


_GAMMA, _BETA, _NORMAL = ig.Gamma(), ig.Beta(), ig.Normal()
_PLAIN = [ig.Exponential(), ig.Poisson(), ig.Bernoulli()]
_VECTOR = [ig.Dirichlet(10), ig.Categorical(100), ig.MultivariateNormal(8)]
_MILLION, _SQUARE = partial(_kl, n=10**6), "{}, 2000²"
ROWS = [
    *_rows("KL, {}, 1e6 pairs", _MILLION, [_GAMMA, _BETA], 5),
    *_rows("KL, {}, 1e6 pairs 1e-8 apart", partial(_MILLION, gap=1e-8), [_GAMMA]),
    *_rows("KL, {}, 1e6 pairs", _MILLION, [_NORMAL], 1.5),
    *_rows("KL, {}, 1e6 pairs", _MILLION, _PLAIN),
    *_rows("KL, {}, 1e5 pairs", partial(_kl, n=10**5), _VECTOR, 5),
    *_rows("KL, {}, one pair", partial(_kl, n=1), [_GAMMA, _BETA, _NORMAL, *_PLAIN], 2),
    *_rows(f"Pairwise KL, {_SQUARE}", _pairwise_kl, [_BETA, *_VECTOR], 5),
    *_rows(
        f"Pairwise KL, {_SQUARE}",
        partial(_pairwise_kl, against_filling=True),
        [_NORMAL, _GAMMA],
        0.5,
    ),
    *_rows(f"Pairwise JS, {_SQUARE}", _pairwise_jensen_shannon, _VECTOR[1:2], 8),
    *_rows("η → θ, {}, 1e5 points", partial(_from_eta, n=10**5), [_GAMMA], 5),
    *_rows("η → θ, {}, 1e5 points", partial(_from_eta, n=10**5), [_BETA, _VECTOR[0]], 10),
    *_rows("Build {}, 1e6 points", partial(_build, n=10**6), [_GAMMA]),
    *_rows("Build {}, 1e5 points", partial(_build, n=10**5), _VECTOR[1:]),
    Row("Import and first KL, cache warm", partial(_start, cold=False), target=1),
    Row("Import and first KL, compiling", partial(_start, cold=True), extra_seconds=3),
]
