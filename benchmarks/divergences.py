"""KL, and the cost of getting ready for it, against torch."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np
import torch
from torch import distributions

import infogeo as ig
from benchmarks.harness import Row, Side, parameters, relative_error
from tests import oracles


def _in_torch(model, params):
    return getattr(distributions, type(model).__name__)(*map(torch.as_tensor, params))


def _kl(model, n, gap=None):
    rng = np.random.default_rng(0)
    first, second = parameters(model, n, rng), parameters(model, n, rng)
    if gap:
        second = [values * (1 + gap * rng.normal(size=values.shape)) for values in first]
    p, q = model(*first), model(*second)
    pairs = zip(p[:50].coords(), q[:50].coords(), strict=True)
    error = relative_error(np.array([oracles.kl(model, *pair) for pair in pairs]))
    if n == 1:
        p, q, first, second = p[0], q[0], [v[0] for v in first], [v[0] for v in second]
    peer = partial(distributions.kl_divergence, _in_torch(model, first), _in_torch(model, second))
    return [Side("infogeo", partial(ig.kl, p, q), error), Side("torch", peer, error)]


def _build(model, n):
    params = parameters(model, n, np.random.default_rng(0))
    return [
        Side("infogeo", partial(model, *params)),
        Side("torch", partial(_in_torch, model, params)),
    ]


def _start(cold):
    def run(code):
        with tempfile.TemporaryDirectory() as empty:
            env = os.environ | ({"NUMBA_CACHE_DIR": empty} if cold else {})
            subprocess.run([sys.executable, "-c", code], env=env, check=True)

    ours = "import infogeo as ig; p = ig.Gamma()(2, 1); ig.kl(p, p)"
    peer = "import torch.distributions as d; p = d.Gamma(2.0, 1.0); d.kl_divergence(p, p)"
    return [Side("infogeo", partial(run, ours)), Side("torch", partial(run, peer))]


_SCALAR = [ig.Beta(), ig.Normal(), ig.Exponential(), ig.Poisson(), ig.Bernoulli()]
_VECTOR = [ig.Dirichlet(10), ig.Categorical(100), ig.MultivariateNormal(8)]
ROWS = [
    Row("KL, Gamma(), 1e6 pairs", partial(_kl, ig.Gamma(), 10**6), target=3),
    Row("KL, Gamma(), 1e6 pairs 1e-8 apart", partial(_kl, ig.Gamma(), 10**6, 1e-8)),
    *(Row(f"KL, {model}, 1e6 pairs", partial(_kl, model, 10**6)) for model in _SCALAR),
    *(Row(f"KL, {model}, 1e5 pairs", partial(_kl, model, 10**5)) for model in _VECTOR),
    Row("KL, Gamma(), one pair", partial(_kl, ig.Gamma(), 1)),
    Row("Build Gamma(), 1e6 points", partial(_build, ig.Gamma(), 10**6)),
    *(Row(f"Build {model}, 1e5 points", partial(_build, model, 10**5)) for model in _VECTOR[1:]),
    Row("Import and first KL, cache warm", partial(_start, cold=False)),
    Row("Import and first KL, compiling", partial(_start, cold=True)),
]
