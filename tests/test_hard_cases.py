"""Inputs on which other libraries lose digits or go wrong."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import infogeo as ig
from tests import oracles
from tests.models import rngs

normal, gamma, beta, coin = ig.Normal(), ig.Gamma(), ig.Beta(), ig.Bernoulli()
two, three, plane = ig.Categorical(2), ig.Categorical(3), ig.MultivariateNormal(2)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (normal(0, 1), normal(1, 2), 0.443147180559945),
        (
            three.from_theta([-2, -1]),
            three.from_theta([-2 - 2**-30, -1 - 2**-30]),
            9.6578746090661372e-20,
        ),
        (gamma(1e15, 1e15), gamma(2e15, 2e15), 0.153426409720027),
        (beta(1e9, 1e9), beta(1e9 + 1, 1e9), 2.500000000625e-10),
        (normal(1e8, 1), normal(1e8 + 1, 1), 0.5),
        (gamma(1e-20, 1), gamma(2e-20, 1), 0.306852819440055),
        (normal(0, 1e-170), normal(0, 1), 390.939465808988),
        (two([0.5, 0.5]), two([1e-310, 1]), 356.20754223351714),
        (three([0, 0.25, 0.75]), three([0.5, 0.25, 0.25]), 0.82395921650108227),
        (three([0.5, 0.25, 0.25]), three([0, 0.25, 0.75]), np.inf),
        (coin(0.5), coin.from_theta([2000]), 1000 - np.log(2)),
    ],
)
def test_kl(p, q, expected):
    assert_allclose(ig.kl(p, q), expected, rtol=1e-13)


def test_jensen_shannon_between_close_points():
    divergence = ig.jensen_shannon(two([0.3, 0.7]), two([0.300000001, 0.699999999]))
    assert_allclose(np.sqrt(divergence), 7.7151676e-10, rtol=2e-8)


@pytest.mark.parametrize("model", [normal, gamma, beta, ig.Poisson(), ig.Exponential()], ids=repr)
def test_kl_over_the_whole_range_of_floats(model):
    for a, b in 10 ** np.random.default_rng(0).uniform(-300, 300, (12, 2, model.dim)):
        kl = ig.kl(model.from_coords(a), model.from_coords(b))
        assert_allclose(kl, oracles.kl(model, a, b, digits=700), rtol=1e-13)


@given(rngs)
def test_points_given_as_logits_keep_their_digits(rng):
    a = rng.normal(size=2) * 10 ** rng.uniform(-1, 2)
    b = a + rng.normal(size=2) * 10 ** rng.uniform(-12, 1)
    with mp.workdps(400):
        p, q = ([mp.exp(t) / (1 + sum(map(mp.exp, x))) for t in (*x, 0)] for x in (a, b))
        kl = sum(u * mp.log(u / v) for u, v in zip(p, q, strict=True))
        distance = 2 * mp.acos(sum(mp.sqrt(u * v) for u, v in zip(p, q, strict=True)))
    p, q = three.from_theta(a), ig.stack([three([0.2, 0.3, 0.5]), three.from_theta(b)])
    assert (q[1].theta == b).all()
    assert_allclose(ig.kl(p, q)[1], float(kl), rtol=1e-12)
    assert_allclose(ig.distance(p, q)[1], float(distance), rtol=1e-12)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (gamma(0.2, 4 / 3), gamma(90, 45), 5.323288701),
        (beta(2, 50), beta(50, 2), 6.453315883),
        (beta(1, 1), beta(1e4, 1e4), 6.670426659),
        (normal(1e4, 1), normal(1e4 + 1, 1), 0.980258143469),
        (normal(0, 1), normal(1e9, 1), 57.6339890631),
        (normal(0, 1), normal(1e-8, 1), 1e-8),
        (three([0, 0.5, 0.5]), three([0.2, 0.4, 0.4]), 0.927295218002),
        (plane([0, 0], np.eye(2)), plane([5, 0], np.eye(2)), 3.7750424433),
        (gamma(1e15, 1e15), gamma(2e15, 2e15), np.log(2) / np.sqrt(2)),
    ],
)
def test_distance(p, q, expected):
    assert_allclose([ig.distance(p, q), ig.distance(q, p)], expected, rtol=2e-10)


@pytest.mark.parametrize("model", [gamma, beta, ig.Dirichlet(6)], ids=repr)
def test_eta_is_inverted_over_twelve_decades(model):
    params = 10 ** np.random.default_rng(0).uniform(-6, 6, (2000, model.dim))
    params[0, :2] = 0.01, 1
    # Rounding η alone moves shapes of 1e6 by this much.
    assert_allclose(model.from_eta(model.from_coords(params).eta).coords(), params, rtol=3e-8)


def test_densities_at_large_parameters():
    with mp.workdps(60):
        a, x = mp.mpf(10) ** 12, mp.mpf(1.000001)
        expected = a * mp.log(a * x) - a * x - mp.loggamma(a) - mp.log(x)
        assert_allclose(gamma(1e12, 1e12).logpdf(1.000001), float(expected), rtol=1e-14)
        expected = (a + 10**6) * mp.log(a) - a - mp.loggamma(a + 10**6 + 1)
        assert_allclose(ig.Poisson()(1e12).logpdf(1e12 + 1e6), float(expected), rtol=1e-14)
    assert_allclose(ig.Poisson()(1e40).entropy(), normal(0, 1e20).entropy(), rtol=1e-14)
    assert_allclose(normal(1e8, 1).score(1e8, chart="theta"), [0, -1])


def test_densities_at_the_edge_of_the_support():
    assert_allclose(gamma([0.5, 1, 2], 3).pdf(0), [np.inf, 3, 0])
    assert_allclose(beta([0.5, 1, 2], 3).pdf([[0], [1]]), [[np.inf, 3, 0], [0, 0, 0]])
    assert_allclose(coin(1e-20).logpdf([0, 1]), [-1e-20, np.log(1e-20)])
    assert not three([0.2, 0.3, 0.5]).pdf([-1, 0.5, 3, np.inf]).any()
    assert not ig.Dirichlet(2)([1, 1]).pdf([[0.5, 0.6], [-1, 2], [0, 0]]).any()


def test_sampling_at_the_edge_of_the_model():
    assert set(ig.Categorical(5)([0, 0.5, 0, 0.5, 0]).sample(200, rng=0)) == {1, 3}
    assert_allclose(ig.Dirichlet(3)([1e-5] * 3).sample(200, rng=0).sum(axis=-1), 1)


@pytest.mark.parametrize(
    ("model", "data", "expected"),
    [
        (
            gamma,
            [1e-9, 3e-6, 2e-4, 0.004, 0.03, 0.2, 0.9, 2.5],
            [0.136989906815, 1 / 3.31612295888],
        ),
        (
            beta,
            [0.03, 0.05, 0.06, 0.09, 0.22, 0.51, 0.53, 0.56, 0.66, 0.7],
            [0.86481717062, 1.7656000332],
        ),
        (normal, [1e9 - 1, 1e9 + 1], [1e9, 1]),
        (gamma, [1e9 - 1, 1e9 + 1], [1e18, 1e9]),
        (beta, [0.5 - 2**-25, 0.5 + 2**-25], [2**47, 2**47]),
    ],
)
def test_fit(model, data, expected):
    assert_allclose(ig.fit(model, data).point.coords(), expected, rtol=1e-10)
