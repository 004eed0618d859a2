"""SciPy's families as models."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig

REST = 1 - np.euler_gamma


@pytest.mark.parametrize(
    ("family", "fixed", "names"),
    [
        (stats.gamma, {}, ("a", "scale")),
        (stats.gamma, {"loc": 2}, ("a", "scale")),
        (stats.beta, {}, ("a", "b")),
        (stats.t, {}, ("df", "loc", "scale")),
        (stats.t, {"df": 3}, ("loc", "scale")),
        (stats.pareto, {}, ("b",)),
        (stats.genextreme, {"c": 0}, ("loc", "scale")),
        (stats.vonmises, {}, ("kappa", "loc")),
        (stats.poisson, {}, ("mu",)),
        (stats.nbinom, {"n": 2.5}, ("p",)),
    ],
)
def test_free_parameters(family, fixed, names):
    assert ig.ScipyModel(family, **fixed).names == names


@pytest.mark.parametrize(
    ("family", "fixed", "values", "expected"),
    [
        (stats.gamma, {"loc": 2}, (3, 2), [[special.polygamma(1, 3), 0.5], [0.5, 0.75]]),
        (stats.weibull_min, {}, (2, 1), [[(REST**2 + np.pi**2 / 6) / 4, -REST], [-REST, 4]]),
        (stats.gumbel_r, {}, (5, 1), [[1, -REST], [-REST, REST**2 + np.pi**2 / 6]]),
        (stats.logistic, {}, (1e3, 1), np.diag([1 / 3, (3 + np.pi**2) / 9])),
        (stats.laplace, {}, (0.3, 2), np.diag([0.25, 0.25])),
        (stats.triang, {}, (0.2,), [[1 / 0.16]]),
        (stats.pareto, {"scale": 3}, (0.5,), [[4]]),
        (stats.vonmises, {}, (2, 3), ig.fisher(ig.VonMises()(3, 2))[::-1, ::-1]),
        (stats.binom, {"n": 10}, (0.2,), [[62.5]]),
        (stats.poisson, {"loc": -3}, (4,), [[0.25]]),
    ],
)
def test_fisher(family, fixed, values, expected):
    found = ig.fisher(ig.ScipyModel(family, **fixed)(*values))
    assert_allclose(found, expected, rtol=1e-8, atol=1e-9)


def test_batches_draws_and_the_way_back():
    p = ig.ScipyModel(stats.gamma, loc=1)(a=[2, 5], scale=0.5)
    x, twin = p.sample(2000, rng=0), stats.gamma([2, 5], 1, 0.5)
    assert_allclose(p.logpdf(x), twin.logpdf(x))
    assert_allclose(p.to_scipy().logpdf(x), twin.logpdf(x))
    assert stats.kstest(twin.cdf(x).ravel(), "uniform").pvalue > 0.01
    assert_allclose(ig.kl(p[0], p[1]), ig.kl(ig.Gamma()(2, 2), ig.Gamma()(5, 2)), rtol=1e-9)


def test_models_compare_by_value():
    model = ig.ScipyModel(stats.t, df=3)
    assert pickle.loads(pickle.dumps(model(0, 1))) == ig.fix(ig.ScipyModel(stats.t), df=3)(0, 1)
    assert len({model, ig.ScipyModel(stats.t, df=3.0), ig.ScipyModel(stats.t, df=4)}) == 2
    assert repr(model) == "ScipyModel(t, df=3)"


def test_own_subclass():
    class Power(stats.rv_continuous):
        def _pdf(self, x, k):
            return k * x ** (k - 1)

    model = ig.ScipyModel(Power(a=0, b=1))
    assert_allclose(ig.fisher(model(k=2)), [[0.25]], rtol=1e-9)
    with pytest.raises(ValueError, match="k must be finite and greater than 0"):
        model(k=-1)


@pytest.mark.parametrize(
    ("make", "kind", "message"),
    [
        (lambda: ig.ScipyModel(stats.binom), ValueError, r"'n' .* integer.*stats.binom, n=\.\.\."),
        (lambda: ig.ScipyModel(stats.genextreme), ValueError, r"'c' moves the support.*c=\.\.\."),
        (lambda: ig.ScipyModel(stats.uniform), ValueError, "no parameter left"),
        (lambda: ig.ScipyModel(stats.norm(0, 1)), TypeError, "not frozen"),
        (lambda: ig.ScipyModel(stats.dirichlet), TypeError, "univariate"),
        (lambda: ig.ScipyModel(stats.t, nu=3), TypeError, "no parameter 'nu', only df, loc"),
        (lambda: ig.ScipyModel(stats.t, df=-1), ValueError, "SciPy does not allow"),
        (lambda: ig.ScipyModel(stats.t, df=[1, 2]), ValueError, "one number"),
        (lambda: ig.ScipyModel(stats.poisson, loc=0.5), ValueError, "loc must be an integer"),
        (lambda: ig.ScipyModel(stats.gamma)(0, 1), ValueError, "a must be finite and greater"),
        (lambda: ig.ScipyModel(stats.norminvgauss)(1, [0, 2], 0, 1), ValueError, "a=1.0, b=2.0"),
        (lambda: ig.fisher(ig.ScipyModel(stats.pearson3)(1, 0, 1)), ValueError, "support moves"),
        (lambda: ig.from_scipy(stats.weibull_min), TypeError, r"ScipyModel\(scipy.stats.weibull"),
    ],
)
def test_refusals(make, kind, message):
    with pytest.raises(kind, match=message):
        make()


def test_shapes_may_be_whatever_scipy_takes():
    assert ig.ScipyModel(stats.nbinom).names == ("n", "p")
    assert_allclose(ig.fisher(ig.ScipyModel(stats.nbinom)(2.5, 0.4))[0, 1], -1 / 0.4, rtol=1e-8)
    half = ig.ScipyModel(stats.truncnorm, a=0, b=np.inf)
    assert_allclose(ig.fisher(half(scale=1)), 2, rtol=1e-8)
