"""Posteriors under Jeffreys' prior, against closed forms."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig
from infogeo import jeffreys_prior
from tests.models import every_model, random_point

TIMES = np.linspace(0, 5, 20)


def assert_moments(posterior, mean, sd, tolerance=1e-9):
    assert posterior.sd == pytest.approx(sd, rel=tolerance, abs=0)
    assert (abs(posterior.mean - mean) <= tolerance * np.minimum(sd, abs(np.array(mean)))).all()


def log_beta(*shapes):
    with mpmath.workdps(40):
        return float(sum(map(mpmath.loggamma, shapes)) - mpmath.loggamma(sum(shapes)))


@pytest.mark.parametrize(("k", "n"), [(3, 10), (0, 2), (10**6, 10**6), (300_000, 10**6)])
def test_bernoulli_gives_beta(k, n):
    posterior = jeffreys_prior(ig.Bernoulli()).posterior([1, 0], [k, n - k])
    beta = stats.beta(k + 0.5, n - k + 0.5)
    assert_moments(posterior, beta.mean(), beta.std())
    assert posterior.log_evidence == pytest.approx(log_beta(*beta.args) - np.log(np.pi), abs=1e-9)
    draws = posterior.sample(1000, rng=0)
    assert stats.kstest(draws.params["prob"], beta.cdf).pvalue > 1e-3
    assert posterior.logpdf(draws[0]) == pytest.approx(beta.logpdf(draws[0].params["prob"]))
    mode = np.clip((k - 0.5) / (n - 1), 0, 1)
    assert posterior.mode.params["prob"] == pytest.approx(mode, abs=1e-6 * beta.std())


@pytest.mark.parametrize(
    ("model", "data", "shape", "rate"),
    [
        (ig.Poisson(), [0, 0, 0], 0.5, 3),
        (ig.Poisson(), [3, 5], 8.5, 2),
        (ig.Exponential(), 2e-170, 1, 2e-170),
        (ig.Exponential(), np.full(10**6, 2.0**300), 1e6, 1e6 * 2.0**300),
        (ig.ExponentialFamily(lambda x: -x, support=(0, np.inf)), [1, 2, 3], 3, 6),
        (ig.DensityModel(lambda x, r: np.log(r) - r * x, {"r": (0, None)}, (0, np.inf)), 4, 1, 4),
    ],
)
def test_rates_give_gamma(model, data, shape, rate):
    posterior = jeffreys_prior(model).posterior(data)
    assert_moments(posterior, shape / rate, shape**0.5 / rate)
    expected = stats.gamma(shape, scale=1 / rate).logpdf(shape / rate)
    assert posterior.logpdf(model.from_coords([shape / rate])) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("n", "centre", "unit"), [(2, 0, 1), (3, 5, 2), (10, 0, 1e-100), (10**6, 1e3, 1)]
)
def test_normal_gives_student(n, centre, unit):
    x = np.random.default_rng(0).normal(centre, unit, n)
    posterior, half = jeffreys_prior(ig.Normal()).posterior(x), n * x.var() / 2
    with mpmath.workdps(40):
        sd = mpmath.sqrt(half) / mpmath.rf((n - 1) / 2, 0.5)
        square = mpmath.mpf(half) / (n / 2 - 1) if n > 2 else mpmath.inf
        spreads = np.array([mpmath.sqrt(square / n), mpmath.sqrt(square - sd**2)], float)
    assert_moments(posterior, [x.mean(), float(sd)], spreads)
    expected = special.gammaln(n / 2) - n / 2 * np.log(half) - np.log(2 * n) / 2
    expected -= (n - 1) / 2 * np.log(2 * np.pi)
    assert posterior.log_integral == pytest.approx(expected, rel=1e-14, abs=1e-9)
    mode = [x.mean(), (2 * half / (n + 2)) ** 0.5]
    assert posterior.mode.coords() == pytest.approx(mode, abs=1e-6 * unit / n**0.5)
    student = stats.t(n, x.mean(), (x.var() / n) ** 0.5)
    assert stats.kstest(posterior.sample(1000, rng=0).params["mean"], student.cdf).pvalue > 1e-3
    with pytest.raises(ValueError, match="arbitrary factor"):
        _ = posterior.log_evidence


@pytest.mark.parametrize("counts", [[3, 0, 1], [1e6, 5, 2e5]])
def test_categorical_gives_dirichlet(counts):
    posterior = jeffreys_prior(ig.Categorical(3)).posterior(range(3), counts)
    dirichlet = stats.dirichlet(np.add(counts, 0.5))
    assert posterior.mean == pytest.approx(dirichlet.mean()[:2], rel=1e-9, abs=0)
    assert posterior.cov == pytest.approx(dirichlet.cov()[:2, :2], rel=1e-9, abs=0)
    expected = log_beta(*dirichlet.alpha) - np.log(2 * np.pi)
    assert posterior.log_evidence == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("shape", [0.5, 1e4])
def test_gamma_against_mpmath(shape):
    """At a large shape the two parameters are correlated to 0.99995."""
    x = np.random.default_rng(0).gamma(shape, size=(n := 12))
    posterior = jeffreys_prior(ig.Gamma()).posterior(x)
    with mpmath.workdps(25):
        logs, total = mpmath.fsum(map(mpmath.log, x)), mpmath.fsum(x)

        def marginal(a):
            log = mpmath.loggamma(n * a) - n * mpmath.loggamma(a) - n * a * mpmath.log(total)
            log += (a - 1) * logs - posterior.log_integral
            return mpmath.exp(log) * mpmath.sqrt(a * mpmath.polygamma(1, a) - 1)

        mass = mpmath.quad(marginal, posterior.mean[0] * np.array([0, 1, 3, 20]))
    assert float(mass) == pytest.approx(1, abs=1e-9)


def test_a_covariance_gives_inverse_wishart():
    x = np.random.default_rng(0).normal(size=(60, 2)) @ [[1, 1], [0, 0.1]]
    posterior = jeffreys_prior(ig.CenteredNormal(2)).posterior(x)
    twin, upper = stats.invwishart(60, x.T @ x), np.triu_indices(2)
    assert_moments(posterior, twin.mean()[upper], twin.var()[upper] ** 0.5)


def test_a_far_off_peak_reports_its_rounding():
    x = np.random.default_rng(0).normal(1e9, 1, 10**4)
    posterior = jeffreys_prior(ig.Normal()).posterior(x)
    assert 1e-9 < posterior.error < 1e-4
    assert posterior.sd[0] == pytest.approx((x.var() / 9998) ** 0.5, rel=posterior.error)


@pytest.mark.parametrize(("model", "data"), [(ig.Categorical(3), [0, 2]), (ig.Gamma(), [3, 4])])
def test_a_density_that_is_infinite_along_a_boundary_has_no_mode(model, data):
    with pytest.raises(ValueError, match="no mode"):
        _ = jeffreys_prior(model).posterior(data).mode


def test_data_far_outside_the_bounds():
    posterior = jeffreys_prior(ig.fix(ig.Normal(), sd=1), {"mean": (0, 1)}).posterior([30])
    assert posterior.log_evidence == pytest.approx(stats.norm.logsf(29), abs=1e-9)
    assert posterior.mode.params["mean"] == 1


def test_a_product_goes_factor_by_factor():
    model = ig.Product(a=ig.Normal(), b=ig.Poisson(), c=ig.Bernoulli())
    table = pd.DataFrame({"c": [1, 1, 0, 1], "b": [3, 5, 4, 4], "a": np.float32([1, 2, 3, 6])})
    posterior = pickle.loads(pickle.dumps(jeffreys_prior(model).posterior(table)))
    assert posterior.mean[[0, 2, 3]] == pytest.approx([3, 4.125, 0.7], rel=1e-9)
    assert posterior.sample(3, rng=0).model == model


def test_a_line_whose_parameters_are_almost_dependent():
    t = TIMES + 1e4
    y, design = 3 + 2 * t + np.random.default_rng(0).normal(size=20), np.c_[np.ones(20), t]
    posterior = jeffreys_prior(ig.GaussianModel(lambda a, b: a + b * t, 1, ["a", "b"])).posterior(y)
    sd = np.linalg.norm(np.linalg.inv(np.linalg.qr(design).R), axis=1)
    assert posterior.error < 1e-6
    assert_moments(posterior, np.linalg.lstsq(design, y)[0], sd, posterior.error)


def test_two_narrow_peaks_are_both_counted():
    posterior = jeffreys_prior(ig.GaussianModel(lambda a: a * a, 1e-6, ["a"])).posterior(4)
    assert posterior.log_integral == pytest.approx(np.log(2e3), abs=1e-8)
    assert posterior.sd == pytest.approx([2], rel=1e-7)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (ig.Normal(), [3], "improper"),
        (ig.Normal(), [0, 0, 0], "improper"),
        (ig.Beta(), [0.3], "improper"),
        (ig.Exponential(), [0], "improper"),
        (ig.GaussianModel(lambda a, b: (a + b) * TIMES, 1, ["a", "b"]), TIMES, "not identifiable"),
        (ig.Categorical(5), [0, 1], "log_posterior"),
        (ig.Poisson(), [1, -1], r"data\[1\]"),
        (ig.Gamma(), [1, 0], r"data\[1\]"),
        (ig.Poisson(), [[1, 2]], "first axis"),
        (ig.Poisson(), [], "first axis"),
    ],
)
def test_refusals(model, data, message):
    with pytest.raises(ValueError, match=message):
        jeffreys_prior(model).posterior(data)


@every_model
@pytest.mark.parametrize("n", [1, 20])
def test_the_log_posterior_is_likelihood_times_root_det_f(model, n):
    rng = np.random.default_rng(0)
    p, weights = random_point(model, rng, (3,)), rng.integers(1, 4, n)
    x = p[0].sample(n, rng=rng)
    function = pickle.loads(pickle.dumps(jeffreys_prior(model).log_posterior(x, weights)))
    expected = weights @ p.logpdf(x[:, None]) + np.linalg.slogdet(ig.fisher(p)).logabsdet / 2
    assert function(p.coords()) == pytest.approx(expected, rel=1e-9)
    assert function(p[1].coords().tolist()) == pytest.approx(expected[1], rel=1e-9)


def test_the_log_posterior_is_minus_infinity_outside():
    function = jeffreys_prior(ig.Normal(), {"mean": (0, 1)}).log_posterior([1, 2])
    found = function([[0.5, 1], [2, 1], [0.5, -1], [0.5, np.inf]])
    assert np.isfinite(found[0])
    assert found[1:].tolist() == [-np.inf] * 3
    undeclared = jeffreys_prior(ig.GaussianModel(0, lambda v: v, ["v"])).log_posterior(0)
    assert undeclared([[-1], [1]]) == pytest.approx([-np.inf, -np.log(4 * np.pi) / 2])


def test_every_peak_counts():
    clusters = ig.jeffreys_prior(ig.Cauchy()).posterior([1, 2, 3, 301, 302, 303])
    assert_allclose(clusters.mean[0], 152, rtol=1e-8)
    twins = ig.jeffreys_prior(ig.GaussianModel(lambda a: (a - 100) ** 2, 1e-4, ["a"]))
    assert_allclose(twins.posterior([1.0]).mean, 100, rtol=1e-9)
    t = np.arange(20.0)
    tone = ig.GaussianModel(lambda w: np.cos(w * t), 0.01, {"w": (0, 30)}, broadcasts=True)
    aliases = [w for k in range(6) for w in (2 * np.pi * k - 1, 2 * np.pi * k + 1) if 0 < w < 30]
    assert_allclose(ig.jeffreys_prior(tone).posterior(np.cos(t)).mean, np.mean(aliases), rtol=1e-5)


def test_a_posterior_may_pile_in_a_corner_of_its_box():
    prior = ig.jeffreys_prior(ig.Normal(), {"mean": (0, 1), "sd": (1, 2)})
    # There the log-likelihood falls by 2·999/4 for each unit of the mean.
    assert_allclose(1 - prior.posterior([999, 1001]).mean[0], 1 / 499.5, rtol=1e-5)


def test_the_evidence_of_one_toss_is_a_half():
    assert_allclose(ig.jeffreys_prior(ig.Bernoulli()).posterior([1]).evidence, 0.5, rtol=1e-9)
