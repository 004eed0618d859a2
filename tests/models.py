"""The list of models that every law is tested on, and random points of them."""

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import special, stats

import infogeo as ig
from infogeo.core import complex_domains, domains
from tests.oracles_matrix import ScipyComplexNormal


def fifth(x):
    return x / 5


class ScipyGammaAndPoisson:
    def __init__(self, shape_0, rate_0, rate_1):
        self.gamma, self.poisson = stats.gamma(shape_0, scale=1 / rate_0), stats.poisson(rate_1)

    def logpdf(self, x):
        return self.gamma.logpdf(x[0]) + self.poisson.logpmf(x[1])

    def entropy(self):
        return self.gamma.entropy() + self.poisson.entropy()


# Each model, with the SciPy distribution that has the same parameters.
MODELS = {
    ig.Normal(): lambda mean, sd: stats.norm(mean, sd),
    ig.Exponential(): lambda rate: stats.expon(scale=1 / rate),
    ig.Poisson(): lambda rate: stats.poisson(rate),
    ig.Bernoulli(): lambda prob: stats.bernoulli(prob),
    ig.Categorical(4): lambda probs: stats.rv_discrete(values=(range(4), probs)),
    ig.Gamma(): lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    ig.Beta(): lambda a, b: stats.beta(a, b),
    ig.Dirichlet(3): lambda alpha: stats.dirichlet(alpha),
    ig.MultivariateNormal(1): lambda mean, cov: stats.multivariate_normal(mean, cov),
    ig.MultivariateNormal(3): lambda mean, cov: stats.multivariate_normal(mean, cov),
    ig.CenteredNormal(3): lambda cov: stats.multivariate_normal(cov=cov),
    ig.ComplexCenteredNormal(2): ScipyComplexNormal,
    ig.Wishart(3): lambda df, scale: stats.wishart(df, scale),
    ig.Binomial(7): lambda prob: stats.binom(7, prob),
    ig.Multinomial(3, 5): lambda probs: stats.multinomial(5, probs),
    ig.Geometric(): lambda prob: stats.geom(prob),
    ig.NegativeBinomial(2.5): lambda prob: stats.nbinom(2.5, prob),
    ig.LogNormal(): lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    ig.InverseGamma(): lambda shape, scale: stats.invgamma(shape, scale=scale),
    ig.InverseGaussian(): lambda mean, shape: stats.invgauss(mean / shape, scale=shape),
    ig.VonMises(): lambda mean, concentration: stats.vonmises(concentration, loc=mean),
    ig.Product(ig.Gamma(), ig.Poisson()): ScipyGammaAndPoisson,
    ig.Subfamily(ig.Normal(), [1, 0], ig.Normal()(0, 1)): lambda theta: stats.norm(theta[0], 1),
    ig.ExponentialFamily(fifth, [1, 2, 1], range(3), names=["tilt"]): (
        lambda tilt: stats.binom(2, special.expit(tilt / 5))
    ),
}
BUILT = ig.Product | ig.Subfamily | ig.ExponentialFamily

every_model = pytest.mark.parametrize("model", MODELS, ids=repr)
every_chart = pytest.mark.parametrize("chart", ["params", "theta", "eta"])
every_kind = pytest.mark.parametrize("kind", ["e", "m", "fisher", 0.4])


def generators(count):
    """Give few enough seeds that Hypothesis tries them all, so every run is the same."""
    return st.sampled_from(range(count)).map(np.random.default_rng)


rngs = generators(25)


def _draw(domain, batch, rng, reach):
    shape = batch + domain.shape
    sizes = np.exp(rng.uniform(-reach, reach, shape))
    match domain:
        case domains.Simplex():
            return sizes / sizes.sum(axis=-1, keepdims=True)
        case domains.Symmetric():
            axes = np.linalg.qr(rng.normal(size=shape)).Q
            return (axes * sizes[..., :1, :]) @ axes.mT
        case complex_domains.Hermitian():
            axes = np.linalg.qr(rng.normal(size=shape) + 1j * rng.normal(size=shape)).Q
            return (axes * sizes[..., :1, :]) @ axes.conj().mT
        case domains.Interval(high=1):
            return sizes / (1 + sizes)
        case domains.Interval(low=low) if low >= 0:
            return low + 3 * sizes
    return sizes * rng.normal(size=shape)


def random_point(model, rng, batch=(), reach=1.5):
    """Draw parameters from their declared domains, within a factor exp(reach) of a usual size."""
    return model(*(_draw(domain, batch, rng, reach) for domain in model.parameters.values()))


def random_pair(model, rng, batch=()):
    return random_point(model, rng, batch), random_point(model, rng, batch)


def random_tangent(p, rng):
    return ig.Tangent(p, rng.normal(size=(*p.batch_shape, p.model.dim)), "orthonormal")


def derivative(function, p, chart):
    """Differentiate a function of points along each coordinate, which becomes the last axis."""
    steps = 1e-3 / np.sqrt(np.diag(ig.fisher(p, chart)))
    columns = []
    for step, move in zip(steps, np.diag(steps), strict=True):
        at = [
            function(p.model.from_coords(p.coords(chart) + k * move, chart)) for k in (-2, -1, 1, 2)
        ]
        columns.append((8 * (at[2] - at[1]) - (at[3] - at[0])) / (12 * step))
    return np.stack(columns, axis=-1)


def assert_same_form(actual, expected, tolerance):
    """Compare two positive definite matrices, against their diagonal."""
    scale = np.sqrt(np.diag(expected))
    assert abs((actual - expected) / np.outer(scale, scale)).max() <= tolerance


def assert_same_point(p, q, tolerance=1e-10):
    """Compare in standard errors of one observation, which no chart affects."""
    assert p.batch_shape == q.batch_shape
    assert np.sqrt(2 * ig.kl(p, q)).max() <= tolerance


def assert_same_tangent(u, v, tolerance=1e-10):
    assert u.batch_shape == v.batch_shape
    assert (ig.norm(u - v) <= tolerance * ig.norm(v)).all()
