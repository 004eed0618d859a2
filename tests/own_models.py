"""Models of every kind that users build, each with the SciPy laws of its independent parts."""

import numpy as np
import pytest
from scipy import stats

import infogeo as ig

T = np.linspace(0.5, 2, 4)
POSITIVE = (0, np.inf)


def decay(height, rate):
    return height * np.exp(-rate * T)


def decay_slopes(height, rate):
    return np.exp(-rate * T), -T * decay(height, rate)


def growing(rate, level):
    return level * (1 + rate * T)


def correlated(rate, level):
    return level * np.exp(-abs(T[:, None] - T) * rate)


def plane(a, b):
    return a * T[:, None] + np.sin(b * T[:3])


def level_of(level):
    return level


def counts(height, rate):
    return ig.Poisson()(decay(height, rate))


def genotypes(f):
    return {"probs": [f**2, 2 * f * (1 - f), (1 - f) ** 2]}


def heading(turn):
    return {"mean": 3 * turn, "concentration": 1 + turn}


def rate_of(shape, mean):
    return shape / mean


def height_of(log_height):
    return np.exp(log_height)


def log_secant(z):
    return np.log(2 / np.pi) - np.logaddexp(z, -z)


def log_weibull(x, c, scale):
    return np.log(c / scale) + (c - 1) * np.log(x / scale) - (x / scale) ** c


DECAY = {"height": POSITIVE, "rate": POSITIVE}
COV = correlated(1.0, 0.3)

OWN = {
    "white": (
        ig.GaussianModel(decay, 0.04, DECAY),
        lambda height, rate: stats.norm(decay(height, rate), 0.2),
    ),
    "unknown noise": (
        ig.GaussianModel(decay, None, DECAY, broadcasts=True),
        lambda height, rate, noise_sd: stats.norm(decay(height, rate), noise_sd),
    ),
    "fixed matrix": (
        ig.GaussianModel(decay, COV, DECAY, jacobian=decay_slopes),
        lambda height, rate: stats.multivariate_normal(decay(height, rate), COV),
    ),
    "varying variances": (
        ig.GaussianModel(decay, growing, DECAY | {"level": POSITIVE}),
        lambda height, rate, level: stats.norm(decay(height, rate), growing(rate, level) ** 0.5),
    ),
    "varying matrix": (
        ig.GaussianModel(
            level_of, correlated, {"rate": POSITIVE, "level": POSITIVE}, broadcasts=True
        ),
        lambda rate, level: stats.multivariate_normal([level] * 4, correlated(rate, level)),
    ),
    "image": (ig.GaussianModel(plane, 1, ["a", "b"]), lambda a, b: stats.norm(plane(a, b))),
    "binned counts": (
        ig.CurvedFamily(ig.Poisson(), counts, DECAY, broadcasts=True),
        lambda height, rate: stats.poisson(decay(height, rate)),
    ),
    "genotypes": (
        ig.CurvedFamily(ig.Multinomial(3, 4), genotypes, {"f": (0, 1)}),
        lambda f: stats.multinomial(4, genotypes(f)["probs"]),
    ),
    "heading": (
        ig.CurvedFamily(ig.VonMises(), heading, {"turn": POSITIVE}),
        lambda turn: stats.vonmises(1 + turn, 3 * turn),
    ),
    "gamma by its mean": (
        ig.reparametrize(ig.Gamma(), {"mean": POSITIVE}, rate=rate_of),
        lambda shape, mean: stats.gamma(shape, scale=mean / shape),
    ),
    "reparametrised box": (
        ig.reparametrize(ig.GaussianModel(decay, 1, DECAY), ["log_height"], height=height_of),
        lambda rate, log_height: stats.norm(decay(np.exp(log_height), rate)),
    ),
    "Student": (ig.Student(3.5), lambda loc, scale: stats.t(3.5, loc, scale)),
    "Cauchy": (ig.Cauchy(), stats.cauchy),
    "Laplace": (ig.Laplace(), stats.laplace),
    "Logistic": (ig.Logistic(), stats.logistic),
    "location and scale": (ig.LocationScale(stats.gumbel_r()), stats.gumbel_r),
    "location": (ig.Location(log_secant), stats.hypsecant),
    "scale": (ig.Scale(ig.Gamma()(3, 1)), lambda scale: stats.gamma(3, scale=scale)),
    "density": (
        ig.DensityModel(log_weibull, {"c": POSITIVE, "scale": POSITIVE}, POSITIVE),
        lambda c, scale: stats.weibull_min(c, scale=scale),
    ),
    "SciPy's": (ig.ScipyModel(stats.nbinom, n=3), lambda p: stats.nbinom(3, p)),
    "known covariance": (
        ig.fix(ig.MultivariateNormal(4), cov=COV),
        lambda mean: stats.multivariate_normal(mean, COV),
    ),
    "known rate": (
        ig.fix(ig.GaussianModel(decay, None, DECAY, jacobian=decay_slopes), rate=0.5),
        lambda height, noise_sd: stats.norm(decay(height, 0.5), noise_sd),
    ),
}

every_own_model = pytest.mark.parametrize("model", [model for model, _ in OWN.values()], ids=OWN)
TWINS = dict(OWN.values())
