"""Laws that tie the divergences together on every model, and divergences between families."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig
from infogeo.core.crossing import Crossing
from infogeo.core.regions import dimension
from tests.models import MODELS, every_model, generators, random_point

normal, gamma, poisson = ig.Normal(), ig.Gamma(), ig.Poisson()
SYMMETRIC = [ig.symmetric_kl, ig.bhattacharyya, ig.hellinger, ig.jensen_shannon, ig.chernoff]


@every_model
@given(generators(10))
def test_renyi_is_the_jensen_gap_of_psi(model, rng):
    p, q, order = random_point(model, rng), random_point(model, rng), np.array([0.01, 0.5, 0.9])
    psi = model.log_partition(model.from_theta(q.theta + np.outer(order, p.theta - q.theta)))
    gap = order * model.log_partition(p) + (1 - order) * model.log_partition(q) - psi
    assert_allclose(ig.renyi(p, q, order), gap / (1 - order), rtol=1e-9, atol=1e-11)


@every_model
@given(generators(3))
def test_divergences_are_related_as_their_definitions_say(model, rng):
    p, q = random_point(model, rng, (2, 1)), random_point(model, rng, (2,))
    forth, back, hellinger = ig.kl(p, q), ig.kl(q, p), ig.hellinger(p, q)
    assert_allclose(ig.symmetric_kl(p, q), forth + back, rtol=1e-14)
    assert_allclose(ig.cross_entropy(p, q) - p.entropy(), forth, rtol=1e-10)
    assert_allclose(ig.renyi(p, q, 0.5), 2 * ig.bhattacharyya(p, q), rtol=1e-14)
    assert_allclose(ig.renyi(p, q, [[[1]], [[1 - 1e-13]]]), [forth] * 2, rtol=1e-9)
    alphas = np.array([-1, -1 + 1e-13, 0, 1 - 1e-13, 1])[:, None, None]
    expected = [forth, forth, 4 * hellinger**2, back, back]
    assert_allclose(ig.alpha_divergence(p, q, alphas), expected, rtol=1e-9)
    ratio = ig.jensen_shannon(p, q) / hellinger**2
    assert ((np.log(2) - 1e-9 <= ratio) & (ratio <= 1)).all()


@every_model
@given(generators(3))
def test_chernoff_is_the_top_of_the_gap(model, rng):
    p, q, order = random_point(model, rng), random_point(model, rng), np.linspace(0, 1, 202)[1:-1]
    highest = ((1 - order) * ig.renyi(p, q, order)).max()
    assert highest * (1 - 1e-12) <= ig.chernoff(p, q) <= highest * 1.001


@every_model
@pytest.mark.parametrize("function", SYMMETRIC)
def test_symmetry_zero_and_empty_batches(model, function):
    p = random_point(model, np.random.default_rng(0), (2,))
    forth, same = function(p[1], p)
    assert_allclose(function(p[0], p[1]), forth, rtol=1e-10)
    assert same == 0
    assert not np.signbit(same)
    assert function(p[:0], p[0]).shape == (0,)


@every_model
@given(generators(3))
def test_close_points_see_only_the_fisher_metric(model, rng):
    p = random_point(model, rng)
    p, q = (model.from_coords(p.coords() * (1 - gap * rng.random(model.dim))) for gap in (0, 1e-12))
    found = [
        4 * ig.bhattacharyya(p, q),
        4 * ig.jensen_shannon(p, q),
        4 * ig.chernoff(p, q),
        ig.renyi(p, q, 3) / 3,
        ig.alpha_divergence(p, q, 2),
    ]
    assert_allclose(found, ig.kl(p, q), rtol=1e-9)


@pytest.mark.parametrize("model", [m for m in MODELS if dimension(m.support) <= 2], ids=repr)
@given(generators(2))
def test_closed_forms_agree_with_quadrature(model, rng):
    p, q = (random_point(model, rng, reach=1)._state for _ in "pq")
    general, order = Crossing(model, model), np.array([-0.5, 0.3, 2])
    with np.errstate(all="ignore"):
        assert_allclose(general._kl(p, q), model._kl(p, q), rtol=1e-9)
        assert_allclose(general._jensen_shannon(p, q), model._jensen_shannon(p, q), rtol=1e-9)
        found = general._bhattacharyya(p, q, order)
        assert_allclose(found, model._bhattacharyya(p, q, order), rtol=1e-9)
        assert_allclose(ig.Model._entropy(model, p), model._entropy(p), rtol=1e-9)
        assert_allclose(ig.Model._fisher(model, p), model._fisher(p), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(
    "p",
    [
        ig.ComplexCenteredNormal(1)([[2]]),
        ig.Wishart(1)(0.5, [[2]]),
        ig.Wishart(2)(7, [[2, 1], [1, 3]]),
    ],
    ids=lambda p: repr(p.model),
)
def test_quadrature_covers_complex_numbers_and_small_matrices(p):
    assert_allclose(ig.Model._entropy(p.model, p._state), p.entropy(), rtol=1e-9)


HISTOGRAM = stats.rv_histogram(([1, 0, 3], [0, 0.25, 0.5, 1]), density=False)


@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        (gamma(2, 1), normal(2, 2**0.5), np.log(4 * np.pi) / 2 - 0.5 - np.euler_gamma),
        (gamma(1, [2, 3]), ig.Exponential()(2), [0, np.log(1.5) - 1 / 3]),
        (gamma(1e-3, 1), stats.gamma(2), ig.kl(gamma(1e-3, 1), gamma(2, 1))),
        (normal(1e6, 1e-2), stats.norm(1e6 + 1, 1e-2), 5000),
        (stats.t(3), normal(0, 1), (np.log(2 * np.pi) + 3) / 2 - stats.t(3).entropy()),
        (stats.t(2), normal(0, 1), np.inf),
        (normal(0, 1), stats.gumbel_r(), np.exp(0.5) - stats.norm.entropy()),
        (normal(0, 1), stats.uniform(-40, 80), np.inf),
        (normal(0, 1), gamma(2, 1), np.inf),
        (HISTOGRAM, stats.Uniform(a=0, b=1), 0.75 * np.log(1.5)),
        (stats.uniform(), HISTOGRAM, np.inf),
        (ig.Bernoulli()(0.5), poisson(1), 1 - np.log(2)),
        (poisson(50), stats.binom(400, 0.125), np.inf),
        (stats.rv_discrete(values=([1, 9000], [0.5, 0.5])), stats.geom(0.5), 4499.5 * np.log(2)),
        (
            stats.zipf(3),
            stats.zipf(2),
            np.log(special.zeta(2) / special.zeta(3))
            + float(mp.zeta(3, derivative=1) / mp.zeta(3)),
        ),
        (
            ig.Multinomial(2, 5)([0.4, 0.6]),
            ig.Product(poisson, poisson)(2, 3),
            -stats.poisson.logpmf(5, 5),
        ),
        (ig.Multinomial(3, 5)([0.2, 0.3, 0.5]), ig.Multinomial(3, 6)([0.2, 0.3, 0.5]), np.inf),
        (ig.CenteredNormal(9)(np.eye(9)), ig.MultivariateNormal(9)(np.ones(9), np.eye(9)), 4.5),
        (
            ig.MultivariateNormal(2)(pd.Series({"b": 5, "a": 0}), np.eye(2)),
            ig.Product(a=normal, b=normal)(1, 1, 5, 1),
            0.5,
        ),
        (stats.multivariate_normal([3, 4]), ig.CenteredNormal(2)(np.eye(2)), 12.5),
        (ig.Product(normal, normal)(3, 1, 4, 1), ig.CenteredNormal(2)(np.eye(2)), 12.5),
    ],
)
def test_kl_between_families(p, q, expected):
    assert_allclose(ig.kl(p, q), expected, rtol=1e-10, atol=1e-18)


def test_every_divergence_between_families_agrees_with_mpmath():
    p, q = normal(0, 1), stats.laplace(0.3)

    def integral(function):
        return mp.quad(lambda x: function(mp.npdf(x), mp.exp(-abs(x - 0.3)) / 2), [-60, 0.3, 60])

    def gap(t):
        return -mp.log(integral(lambda u, v: u**t * v ** (1 - t)))

    js = integral(lambda u, v: u * mp.log(2 * u / (u + v)) + v * mp.log(2 * v / (u + v))) / 2
    best = mp.findroot(lambda t: integral(lambda u, v: u**t * v ** (1 - t) * mp.log(u / v)), 0.4)
    found = ig.bhattacharyya(p, q), ig.renyi(p, q, 2), ig.jensen_shannon(p, q), ig.chernoff(p, q)
    assert_allclose(found, np.array([gap(0.5), -gap(2), js, gap(best)], float), rtol=1e-9)
    assert ig.renyi(q, p, 2) == np.inf


@pytest.mark.parametrize("convert", [lambda p: p, ig.Point.to_scipy], ids=["closed", "general"])
def test_supports_that_differ(convert):
    four = ig.Categorical(4)
    p, inside, apart = (convert(four(v)) for v in ([0.5, 0.5, 0, 0], np.eye(4)[0], np.eye(4)[3]))
    assert_allclose([ig.chernoff(p, inside), ig.chernoff(inside, p)], np.log(2), rtol=1e-9)
    assert_allclose(ig.alpha_divergence(inside, p, [-3, 3]), [0.5, np.inf])
    found = [function(p, apart) for function in SYMMETRIC]
    assert_allclose(found, [np.inf, np.inf, 1, np.log(2), np.inf])


def test_a_density_that_underflows_is_not_taken_for_zero():
    class Careless(stats.rv_continuous):
        def _pdf(self, x):
            return np.exp(-x * x / 2) / np.sqrt(2 * np.pi)

        def _ppf(self, q):
            return special.ndtri(q)

    assert_allclose(ig.kl(normal(0, 2), Careless()), 1.5 - np.log(2), rtol=1e-10)
    with pytest.raises(ig.ConvergenceError):
        ig.kl(normal(0, 30), Careless())


def test_orders_are_matched_by_label():
    p, q = normal(pd.Series({"a": 1, "b": 2}), 1), normal(0, 1)
    assert_allclose(ig.renyi(p, q, pd.Series({"b": 1, "a": 2})), [1, 2])
