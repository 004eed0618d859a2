"""Jeffreys priors: volumes, densities and samples."""

import json
from pathlib import Path

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import infogeo as ig
from infogeo import jeffreys_prior
from tests.models import every_chart, every_model, random_point

FACTS = json.loads((Path(__file__).parent / "data" / "facts.json").read_text())["jeffreys_volumes"]
TIMES = np.linspace(0, 5, 20)
NORMAL, PI, INF = ig.Normal(), np.pi, np.inf


def ar1(n):
    if n is None:
        return ig.CurvedFamily(
            ig.Bernoulli(), lambda phi: {"prob": (1 + phi) / 2}, {"phi": (-1, 1)}
        )
    lags = abs(np.subtract.outer(np.arange(n), np.arange(n)))
    return ig.GaussianModel(0, lambda phi: phi**lags / (1 - phi**2), {"phi": (-1, 1)})


@pytest.mark.parametrize("row", FACTS, ids=lambda row: row["family"])
def test_volumes_match_the_reference(row):
    model = ar1(row["n"]) if row["family"] == "AR1" else getattr(ig, row["family"])(*row["args"])
    prior = jeffreys_prior(model, row["bounds"])
    assert prior.volume == pytest.approx(row["volume"], rel=1e-9)
    assert prior.log_volume == pytest.approx(row["log_volume"], abs=1e-9)


@every_model
@every_chart
def test_the_density_is_the_root_of_det_f(model, chart):
    p, prior = random_point(model, np.random.default_rng(0), (3,)), jeffreys_prior(model)
    expected = np.linalg.slogdet(ig.fisher(p, chart)).logabsdet / 2
    expected -= prior.log_volume if prior.is_proper else 0
    assert prior.logpdf(p, chart) == pytest.approx(expected, abs=1e-8)


@every_model
def test_whole_volumes_agree_with_the_general_route(model):
    prior = jeffreys_prior(model)
    finite = ig.Bernoulli | ig.Binomial | ig.Categorical | ig.Multinomial | ig.ExponentialFamily
    assert prior.is_proper == isinstance(model, finite)
    for box in prior._boxes:
        with np.errstate(all="ignore"):
            found = INF if box.mass.diverges() else box.mass.total[0]
        assert found == pytest.approx(box.volume[0], abs=1e-9)


def trigamma(x):
    return mpmath.polygamma(1, x)


@pytest.mark.parametrize(
    ("p", "det"),
    [
        (ig.Gamma()(1e15, 1e-200), lambda a, b: (a * trigamma(a) - 1) / b**2),
        (NORMAL(1, 1e-170), lambda _, sd: 2 / sd**4),
        (ig.Geometric()(1e-200), lambda p: 1 / p**2 / (1 - p)),
        (ig.Wishart(1)(1e200, [[3]]), lambda df, s: (df / 2 * trigamma(df / 2) - 1) / 4 / s**2),
        (
            ig.MultivariateNormal(2)([0, 0], [[1, 1 - 1e-14], [1 - 1e-14, 1]]),
            lambda _, __, a, b, c: (a * c - b * b) ** -4 / 4,
        ),
        *[
            (
                ig.Beta()(*shapes),
                lambda a, b: (
                    trigamma(a) * trigamma(b) - trigamma(a + b) * (trigamma(a) + trigamma(b))
                ),
            )
            for shapes in [(1e15, 3e15), (1e-200, 3e-200), (1e-9, 1e9)]
        ],
    ],
)
def test_the_density_keeps_its_digits(p, det):
    with mpmath.workdps(250):
        expected = float(mpmath.log(det(*map(mpmath.mpf, p.coords()))) / 2)
    assert jeffreys_prior(p.model).logpdf(p) == pytest.approx(expected, rel=1e-14, abs=1e-13)


def test_the_density_at_the_ends():
    coin = ig.Bernoulli()
    assert jeffreys_prior(coin).logpdf(coin.from_theta([800])) == pytest.approx(400 - np.log(PI))
    assert jeffreys_prior(coin).pdf(coin(prob=[0, 1])).tolist() == [INF, INF]
    circle = jeffreys_prior(ig.VonMises(), {"mean": (3, 4), "concentration": (0, 1)})
    found = circle.pdf(circle.model([3.5, 3.5 - 2 * PI, 2], 0), "theta")
    assert found * circle.volume == pytest.approx([0.5, 0.5, 0])


LOG_SD = ig.reparametrize(NORMAL, ["s"], sd=lambda s: np.exp(s))
RATES = ig.ExponentialFamily(lambda x: x, support=(0, INF))
VOLUMES = [
    (ig.Categorical(40), None, PI**20 / 121645100408832000),
    (ig.Multinomial(3, 7), None, 14 * PI),
    (ig.MultivariateNormal(50), None, INF),
    (ig.MultivariateNormal(3), {"mean": (0, 1)}, INF),
    (NORMAL, {"sd": (1, 2)}, INF),
    (NORMAL, {"mean": (0, 1e-170), "sd": (1e-170, INF)}, 2**0.5),
    (ig.Exponential(), {"rate": (1e-300, 1e300)}, 600 * np.log(10)),
    (ig.Exponential(), {"rate": (0, 1)}, INF),
    (ig.Poisson(), {"rate": (1, 1 + 2**-30)}, 2**-29 / (1 + (1 + 2**-30) ** 0.5)),
    (ig.Geometric(), {"prob": (0.5, None)}, 2 * np.arctanh(0.5**0.5)),
    (ig.InverseGaussian(), {"mean": (1, INF), "shape": (0, 1)}, 8**0.5),
    (ig.Categorical(3), {"probs[2]": (0.25, 1)}, PI),
    (ig.Categorical(4), {"probs": ([0, 0.25, 0, 0], 1)}, PI**2 * stats.beta(0.5, 1.5).sf(0.25)),
    (ig.Product(ig.Poisson(), ig.Product(ig.Categorical(5))), {"rate_0": (0, 1)}, 8 * PI**2 / 3),
    (ig.fix(ig.VonMises(), concentration=2), None, 7.422538560471179),
    (ig.mixture_segment(stats.uniform(0, 1), stats.uniform(1, 1)), None, PI),
    (ig.exponential_segment(NORMAL(0, 1), NORMAL(1, 2)), None, INF),
    (ar1(10), None, INF),
    (ar1(100), None, INF),
    (ig.GaussianModel(lambda a, b: a * b * TIMES, 1, ["a", "b"]), {"a": (1, 2)}, 0),
    # The same regions in other charts.
    (ig.ExponentialFamily(lambda x: 1e9 * x, [1, 2, 1], range(3)), None, PI * 2**0.5),
    (ig.ExponentialFamily(lambda x: [x, x * x], support=range(3)), None, 2 * PI),
    (RATES, {"theta": (-3, -1)}, np.log(3)),
    (RATES, {"theta": (-3, None)}, INF),
    (ig.Subfamily(ig.Categorical(4), [[1, 2], [1, 1], [0, 1]]), None, PI**2),
    (ig.Subfamily(ig.Poisson()), {"theta": (None, 0)}, 2),
    (ig.Subfamily(ig.Poisson()), {"theta": (0, None)}, INF),
    (ig.reparametrize(ig.Bernoulli(), {"o": (0, INF)}, prob=lambda o: o / (1 + o)), None, PI),
    (ig.fix(LOG_SD, mean=0), {"s": (0, 3)}, 18**0.5),
    (ig.fix(LOG_SD, mean=0), None, INF),
    (
        ig.DensityModel(lambda x, r: np.log(r) - r * x, {"r": (0, INF)}, (0, INF)),
        {"r": (1, 3)},
        np.log(3),
    ),
]


@pytest.mark.parametrize(("model", "bounds", "volume"), VOLUMES, ids=lambda a: repr(a)[:40])
def test_volumes_with_closed_forms(model, bounds, volume):
    assert jeffreys_prior(model, bounds).volume == pytest.approx(volume, rel=1e-9, abs=0)


def test_a_noisy_model_reports_its_error():
    rng = np.random.default_rng(0)
    noisy = ig.GaussianModel(lambda k: np.exp(k) * (1 + 1e-6 * rng.normal(size=20)), 20, ["k"])
    prior = jeffreys_prior(noisy, {"k": (0, 1)})
    assert abs(prior.volume / (np.e - 1) - 1) < prior.error < 1e-2
    assert "±" in repr(prior)


@pytest.mark.parametrize(
    ("model", "bounds", "cdfs"),
    [
        (ig.Binomial(4), None, [stats.arcsine.cdf]),
        (ig.Categorical(9), None, [stats.beta(0.5, 4).cdf] * 8),
        (ig.Categorical(3), {"probs[0]": (0.25, 1)}, [lambda p: 2 * p**0.5 - 1]),
        (ig.Exponential(), {"rate": (1e-50, 1e50)}, [stats.loguniform(1e-50, 1e50).cdf]),
        (NORMAL, {"mean": (0, 1), "sd": (1, INF)}, [stats.uniform.cdf, stats.pareto(1).cdf]),
        (ig.Subfamily(ig.Bernoulli()), None, [stats.hypsecant(scale=2).cdf]),
        (ar1(None), None, [stats.arcsine(-1, 2).cdf]),
    ],
)
def test_samples_follow_the_prior(model, bounds, cdfs):
    prior = jeffreys_prior(model, bounds)
    draws = prior.sample(1000, rng=1)
    assert draws == prior.sample(1000, rng=1)
    assert prior.sample(0).batch_shape == (0,)
    for column, cdf in zip(draws.coords().T, cdfs, strict=False):
        assert stats.kstest(column, cdf).pvalue > 1e-3


def test_counts():
    assert jeffreys_prior(ig.Categorical(3)).count([1, 50]) == pytest.approx([2, 100])
    assert jeffreys_prior(NORMAL).count(5) == INF


def test_beyond_three_parameters_only_the_volume_is_refused():
    model = ig.Dirichlet(4)
    prior, p = jeffreys_prior(model, {"alpha": (1, 2)}), model(alpha=[[1.5] * 4, [3] * 4])
    assert not prior.is_normalized
    assert "not normalised" in repr(prior)
    assert prior.logpdf(p).tolist() == [jeffreys_prior(model).logpdf(p[0]), -INF]
    with pytest.raises(ValueError, match="at most 3 parameters"):
        _ = prior.volume


@pytest.mark.parametrize(
    ("model", "bounds", "message"),
    [
        (NORMAL, {"sigma": (1, 2)}, "'sigma'.*mean, sd"),
        (NORMAL, {"sd": (-1, 2)}, "must lie within"),
        (NORMAL, {"sd": (2, 1)}, "low < high"),
        (NORMAL, {"sd": (np.nan, 1)}, "low < high"),
        (NORMAL, {"sd": 2}, r"must be \(low, high\)"),
        (ig.Categorical(3), {"probs": (0.4, 1)}, "no part"),
        (ig.CenteredNormal(2), {"cov": (1, 2)}, "in the domain"),
        (ig.VonMises(), {"mean": (0, 7)}, "at most 2π"),
        (RATES, {"theta": (-3, 1)}, "in the domain"),
        (NORMAL, None, "improper.*give bounds"),
    ],
)
def test_refusals(model, bounds, message):
    with pytest.raises(ValueError, match=message):
        jeffreys_prior(model, bounds).sample(1)


YEARS = np.arange(1990, 2021.0)


def adoption(year):
    return ig.Bernoulli().from_theta((YEARS - year)[:, None])


def test_a_volume_far_from_the_origin_is_found():
    def speed(year):
        return np.sqrt(np.sum(0.25 / np.cosh((YEARS - year) / 2) ** 2))

    exact = sum(integrate.quad(speed, start, start + 10)[0] for start in range(1900, 2110, 10))
    prior = ig.jeffreys_prior(ig.CurvedFamily(ig.Bernoulli(), adoption, ["year"]))
    assert_allclose(prior.volume, exact, rtol=1e-8)
    assert_allclose(prior.posterior(YEARS > 2005).mean, 2005.5, rtol=1e-9)


def test_a_box_may_reach_where_the_model_stands_still():
    model = ig.GaussianModel(lambda a: np.tanh(a), 1, ["a"])
    assert_allclose(ig.jeffreys_prior(model, {"a": (-100, 100)}).volume, 2, rtol=1e-8)


def test_parts_of_a_volume_that_lie_apart_are_named():
    model = ig.GaussianModel(lambda a: np.tanh(a) + np.tanh(a - 100), 1, ["a"])
    with pytest.raises(ig.ConvergenceError, match="lies in parts"):
        _ = ig.jeffreys_prior(model, {"a": (-30, 130)}).volume
