"""Run efax for the benchmarks, in its own environment: it needs a newer Python than they do.

Requests and answers are pickled on the standard streams. A task, which is its name, a family and
the θ or η of its operands, gets its result. A number gets the time of that many more runs.
"""

import pickle
import sys
import timeit

import efax
import jax
import numpy as np

jax.config.update("jax_enable_x64", True)


def _multivariate_normal(theta):
    d = (int(np.sqrt(9 + 8 * theta.shape[-1])) - 3) // 2
    upper = np.zeros((*theta.shape[:-1], d, d))
    upper[..., *np.triu_indices(d)] = theta[..., d:]
    return efax.MultivariateNormalNP(theta[..., :d], (upper + upper.mT) / 2)


FROM_THETA = {
    "Normal": lambda theta: efax.NormalNP(theta[..., 0], theta[..., 1]),
    "Exponential": lambda theta: efax.ExponentialNP(theta[..., 0]),
    "Poisson": lambda theta: efax.PoissonNP(theta[..., 0]),
    "Bernoulli": lambda theta: efax.BernoulliNP(theta[..., 0]),
    "Categorical": efax.CategoricalNP,
    "Gamma": lambda theta: efax.GammaNP(theta[..., 1], theta[..., 0] - 1),
    "Beta": lambda theta: efax.BetaNP(theta - 1),
    "Dirichlet": lambda theta: efax.DirichletNP(theta - 1),
    "MultivariateNormal": _multivariate_normal,
}
FROM_ETA = {
    "Gamma": lambda eta: efax.GammaEP(eta[..., 1], eta[..., 0]),
    "Beta": efax.BetaEP,
    "Dirichlet": efax.DirichletEP,
}


def _shapes(point):
    natural = point.to_nat()
    return 1 + getattr(natural, "alpha_minus_one", getattr(natural, "shape_minus_one", None))


TASKS = {"kl": (lambda p, q: p.kl_divergence(q), FROM_THETA), "shapes": (_shapes, FROM_ETA)}


def _prepare(task, family, *coords):
    function, makers = TASKS[task]
    function, points = jax.jit(function), jax.device_put([makers[family](c) for c in coords])
    return lambda: function(*points).block_until_ready()


while sys.stdin.buffer.peek():
    request = pickle.load(sys.stdin.buffer)
    if isinstance(request, tuple):
        call = _prepare(*request)
    answer = (
        np.asarray(call()) if isinstance(request, tuple) else timeit.timeit(call, number=request)
    )
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
