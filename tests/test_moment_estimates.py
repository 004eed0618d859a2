"""Estimating equations, the method of moments, and simulation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import infogeo as ig

RNG = np.random.default_rng(0)
NORMAL, GAMMA = RNG.normal(size=400), RNG.gamma(3, 2, 400)


def two(x):
    return x, x**2


def three(x):
    return x, x**2, x**3


def gamma_moments(shape, rate):
    return special.poch(shape, [1, 2, 3]) / rate ** np.arange(1, 4)


def huber(x, centre):
    return np.clip(x - centre, -1.345, 1.345)


def variance(x, var):
    return x**2 - var


def instruments(data, slope):
    z, x, y = data
    return z * (y - slope * x)[:, None]


def confounded(n, rng):
    z, u = rng.normal(size=(n, 3)), rng.normal(size=n)
    x = z @ [1, 0.5, 0.2] + u
    return z, x, 2 * x + u + rng.normal(size=n)


def assert_within_error(value, expected, error):
    assert np.all(abs(value - expected) < 3.5 * error)


def test_variance_has_its_known_influence_and_variance():
    x = RNG.laplace(size=200)
    found, var = ig.solve_equations(variance, x, {"var": 1}), np.mean(x**2)
    cumulant = np.mean(x**4) - 3 * var**2
    assert_allclose(found.params["var"], var, 1e-15)
    assert_allclose(found.influence()[:, 0], x**2 - var, 1e-9)
    assert_allclose(found.influence(np.array([0.0, 5.0])), [[-var], [25 - var]], 1e-9)
    assert_allclose(found.covariance(), (2 * var**2 + cumulant) / 200, 1e-9)


def test_variance_of_laplace_data_exactly_and_by_simulation():
    p = ig.fix(ig.Laplace(), loc=0)(scale=1)  # σ² = 2 and κ₄ = 12
    exact = ig.moment_bound(p, np.square, 50).propagate(lambda scale: 2 * scale**2)
    assert_allclose(exact.cov, 20 / 50, 1e-9)
    run = ig.simulate(lambda x: np.mean(x**2), stats.laplace(), 50, repeats=5000, target=2, rng=0)
    assert_within_error(run.cov, 20 / 50, run.cov_error)
    assert_within_error(run.bias, 0, run.bias_error)


def test_nothing_beats_the_mean_of_exponential_data():
    p = ig.Exponential()(rate=3)
    least = ig.cramer_rao(p, 10).cov
    for statistic, factor in [(lambda x: x, 1), (np.square, 1.25), (two, 1), (three, 1)]:
        assert_allclose(ig.moment_bound(p, statistic, 10).cov, factor * least, 1e-12)
    for weight in "identity", [1, 1e-2], [[1, -1], [-1, 2]]:
        assert ig.moment_bound(p, two, 10, weight=weight).cov > least
    found = ig.fit_moments(p.model, np.square, GAMMA)
    assert_allclose(found.params["rate"], np.mean(GAMMA**2 / 2) ** -0.5, 1e-13)
    assert_allclose(found.efficiency(), 0.8, 1e-12)


def test_nothing_beats_the_mean_of_exponential_data_by_simulation():
    def blends(x):
        return x.mean() + np.array([0, 1, 0.5, -0.5]) * (np.sqrt(np.mean(x**2) / 2) - x.mean())

    def target(rate):
        return np.full(4, 1 / rate)

    run = ig.simulate(blends, ig.Exponential()(rate=2), 1000, repeats=8000, target=target, rng=1)
    assert_within_error(run.efficiency, [1, 0.8, 16 / 17, 16 / 17], run.efficiency_error)
    assert run.efficiency.argmax() == 0


def test_huber_has_its_known_sandwich():
    found = ig.solve_equations(huber, NORMAL, {"centre": 3})
    root = optimize.brentq(lambda centre: huber(NORMAL, centre).sum(), -1, 1, xtol=1e-16)
    influence = huber(NORMAL, root) / np.mean(abs(NORMAL - root) < 1.345)
    assert_allclose(found.params["centre"], root, atol=1e-15)
    assert_allclose(found.influence()[:, 0], influence, 1e-8)
    assert_allclose(found.sd, influence.std() / 20, 1e-8)


@pytest.mark.parametrize(
    "equation",
    [
        lambda x, m: np.sign(x - m),
        lambda x, m: (x < m) - 0.3,
        lambda x, m: np.sign(x - m) + x - m,
        lambda x, m: (x - m) * (abs(x - m) < 2),
    ],
)
@pytest.mark.parametrize("start", [0.5, np.median(NORMAL)])
def test_steps_are_refused(equation, start):
    with pytest.raises(ValueError, match="jumps as m changes"):
        ig.solve_equations(equation, NORMAL, {"m": start})


@pytest.mark.parametrize("start", [2.5, 3])
def test_a_step_at_tied_data_is_refused(start):
    with pytest.raises(ValueError, match="jumps as m changes"):
        ig.solve_equations(lambda x, m: np.sign(x - m), np.array([1, 2, 3, 3, 4, 5]), {"m": start})


def test_instrumental_variables_have_their_closed_forms():
    z, x, y = data = confounded(300, RNG)
    slopes, weight = z.T @ x / 300, np.linalg.inv(z.T @ z)
    gain = slopes @ weight / (slopes @ weight @ slopes)
    found = ig.solve_equations(instruments, data, {"slope": 0}, weight=weight)
    assert_allclose(found.params["slope"], gain @ z.T @ y / 300, 1e-11)
    terms = instruments(data, **found.params)
    assert_allclose(found.covariance(), np.var(terms @ gain) / 300, 1e-9)

    best = ig.solve_equations(instruments, data, {"slope": 0})
    terms = instruments(data, **best.params)
    weight, mean = np.linalg.inv(np.cov(terms.T, bias=True)), terms.mean(axis=0)
    assert abs(slopes @ weight @ mean) < 1e-10
    assert_allclose(best.covariance(), 1 / (300 * slopes @ weight @ slopes), 1e-9)
    assert_allclose(best.overidentification().statistic, 300 * mean @ weight @ mean, 1e-9)


def test_the_test_is_chi_square_under_a_poor_weight():
    rng = np.random.default_rng(2)
    tests = [
        ig.solve_equations(
            instruments, confounded(300, rng), {"slope": 2}, weight=[1, 10, 100]
        ).overidentification()
        for _ in range(200)
    ]
    assert {test.df for test in tests} == {2}
    assert stats.kstest([test.statistic for test in tests], stats.chi2(2).cdf).pvalue > 0.01


def test_the_test_rejects_a_wrong_model_and_is_pearsons_on_bins():
    assert ig.fit_moments(ig.Exponential(), two, GAMMA).overidentification().pvalue < 1e-6
    edges = np.array([-np.inf, -1, 0, 1, 4.5, np.inf])

    def bins(x):
        return (edges[:-1] < x[:, None]) & (x[:, None] <= edges[1:])

    with pytest.raises(ValueError, match="empty bin"):
        ig.fit_moments(ig.Normal(), bins, NORMAL)
    found = ig.fit_moments(ig.Normal(), bins, NORMAL, weight="model")
    expected = 400 * np.diff(found.point.to_scipy().cdf(edges))
    pearson, test = stats.chisquare(bins(NORMAL).sum(0), expected, 2), found.overidentification
    assert_allclose((test("model").statistic, test("model").pvalue), pearson, 1e-7)


@pytest.mark.parametrize("weight", ["identity", [9, 1, 0.1], lambda rate: rate ** np.r_[2, 4, 6]])
@pytest.mark.parametrize("expectation", [None, gamma_moments])
def test_a_weight_is_held_while_the_squares_are_minimised(weight, expectation):
    found = ig.fit_moments(ig.Gamma(), three, GAMMA, weight=weight, expectation=expectation)
    held = weight(found.params["rate"]) if callable(weight) else weight
    roots, means = np.sqrt(1 if isinstance(held, str) else held), np.mean(three(GAMMA), axis=1)
    least = optimize.least_squares(
        lambda x: roots * (means - gamma_moments(*x)), [3, 0.5], "3-point", gtol=1e-15, ftol=1e-15
    )
    assert_allclose(found.point.coords(), least.x, 1e-6)


@pytest.mark.parametrize("weight", ["optimal", "model"])
def test_units_and_redundant_statistics_change_nothing(weight):
    def padded(x):
        return 1e9 * x, x**2, 1e-9 * x**3, 3 * x + 2, 1

    plain, other = (ig.fit_moments(ig.Gamma(), s, GAMMA, weight=weight) for s in (three, padded))
    assert_allclose(other.point.coords(), plain.point.coords(), 1e-9)
    assert_allclose(other.covariance(), plain.covariance(), 1e-8)
    assert_allclose(other.overidentification().pvalue, plain.overidentification().pvalue, 1e-8)


def test_redundant_powers_far_from_zero():
    near = ig.fit_moments(ig.Normal(), three, NORMAL)
    far = ig.fit_moments(ig.Normal(), lambda x: (*three(x), 2 * x + 1), NORMAL + 1000)
    assert_allclose(far.point.coords() - [1000, 0], near.point.coords(), atol=1e-7)


def test_sufficient_statistics_give_the_likelihoods_fit():
    found = ig.fit_moments(
        ig.Gamma(), lambda x: (x, np.log(x)), GAMMA, start={"shape": 20, "rate": 1}
    )
    assert_allclose(found.point.coords(), ig.fit(ig.Gamma(), GAMMA).point.coords(), 1e-12)
    assert_allclose(found.covariance("model"), ig.cramer_rao(found.point, 400).cov, 1e-10)
    assert_allclose(found.influence(GAMMA[:3]), found.influence()[:3])


def test_weights_count_observations():
    counts = np.arange(400) % 3
    weighted = ig.fit_moments(ig.Gamma(), three, GAMMA, weights=counts)
    repeated = ig.fit_moments(ig.Gamma(), three, GAMMA.repeat(counts))
    assert_allclose(weighted.covariance(), repeated.covariance(), 1e-9)
    weighted = ig.solve_equations(huber, NORMAL, {"centre": 0}, weights=counts)
    assert_allclose(weighted.sd, ig.solve_equations(huber, NORMAL.repeat(counts), {"centre": 0}).sd)


def test_arrays_of_parameters_and_tables_of_data():
    z, _, y = confounded(100, RNG)

    def normal_equations(table, beta):
        return (x := table[[0, 1, 2]]).mul(table["y"] - x @ beta, axis=0)

    found = ig.solve_equations(normal_equations, pd.DataFrame(z).assign(y=y), {"beta": np.zeros(3)})
    influence = (z * (y - z @ found.params["beta"])[:, None]) @ np.linalg.inv(z.T @ z)
    assert found.names == ("beta[0]", "beta[1]", "beta[2]")
    assert_allclose(found.params["beta"], np.linalg.lstsq(z, y)[0], 1e-13)
    assert_allclose(found.covariance(), influence.T @ influence, 1e-8)


def test_an_equation_without_noise_gives_the_delta_method():
    def stacked(x, mean, var, cv):
        return x - mean, (x - mean) ** 2 - var, cv - np.sqrt(var) / mean

    found = ig.solve_equations(stacked, GAMMA, {"mean": 1, "var": 1, "cv": 1})
    derived = found.bound().propagate(lambda mean, var: np.sqrt(var) / mean)
    assert_allclose((found.params["cv"], found.sd[2]), (*derived.centre, *derived.sd), 1e-8)


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e-6), (0, 1e6)])
def test_a_far_start(shift, scale):
    x = shift + scale * NORMAL
    found = ig.solve_equations(lambda x, m, v: (x - m, (x - m) ** 2 - v), x, {"m": 0, "v": 1})
    assert_allclose([*found.params.values(), found.sd[0]], [x.mean(), x.var(), x.std() / 20], 1e-8)


def test_too_few_equations_give_infinite_errors():
    found = ig.fit_moments(ig.Normal(), lambda x: x, NORMAL)
    assert_allclose(found.sd, [NORMAL.std() / 20, np.inf])
    assert np.isnan(found.influence()[:, 1]).all()
    assert "flat along a - b" in repr(
        ig.solve_equations(lambda x, a, b: x - a - b, GAMMA, {"a": 1, "b": 1})
    )
    with pytest.raises(ValueError, match="nothing to test"):
        found.overidentification()


def test_an_estimate_on_a_bound_is_reported():
    found = ig.solve_equations(variance, GAMMA, {"var": 1}, params={"var": (0, 2)})
    assert (found.params, found.on_bound) == ({"var": 2}, ("var",))
    assert "on a bound of var" in repr(found)
    with pytest.raises(ValueError, match="on a bound"):
        found.covariance()


def test_moments_that_do_not_exist_are_refused():
    with pytest.raises(ig.InfeasibleError):
        ig.fit_moments(ig.Exponential(), lambda x: (x - 1) ** 2, [1, 1.1, 0.9])
    with pytest.raises(ig.InfeasibleError):  # a logistic regression on separated data
        ig.solve_equations(lambda x, a: x * ((x > 0) - special.expit(a * x)), NORMAL[:9], {"a": 1})
    with pytest.raises(ValueError, match="mean of the statistic is infinite"):
        ig.fit_moments(ig.InverseGamma(), two, GAMMA, start={"shape": 1.5, "scale": 1})
    with pytest.raises(ValueError, match="variance of the statistic is infinite"):
        ig.moment_bound(ig.InverseGamma()(3, 1), two)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": np.array([1, np.nan, 2])}, r"data\[1\] is NaN"),
        ({"data": {"y": [1, 2, np.nan]}}, r"data\['y'\]\[2\] is NaN"),
        ({"data": pd.DataFrame({"y": [1, None]}, dtype="Int64")}, r"data\['y'\]\[1\] is NaN"),
        ({"data": np.ones(1)}, "more than 1 observations"),
        ({"start": {"centre": 100}}, "does not change"),
        ({"start": {"middle": 0}}, "needs centre"),
        ({"start": [0]}, "must be a dict"),
        ({"params": {"centre": (1, 2)}}, r"start\['centre'\] must be"),
        ({"params": {"middle": (1, 2)}}, "not one of"),
        ({"weight": "model"}, "weight must be one of"),
        ({"weight": np.ones(400)}, "weights="),
        ({"equations": lambda x, centre: (x - centre, x**3 - centre, 1)}, "no parameters"),
        ({"weight": [-1]}, "positive semi-definite"),
        ({"equations": lambda x, centre: np.array(two(x - centre))}, "a row for each"),
        ({"equations": lambda x, centre: np.log(x) - centre}, r"equations\(data\)\[1, 0\]"),
    ],
)
def test_bad_input_to_equations(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ig.solve_equations(**{"equations": huber, "data": NORMAL, "start": {"centre": 0}} | change)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": [1, np.nan, 2]}, r"data\[1\]"),
        ({"data": np.ones((5, 2))}, "one sample"),
        ({"statistic": lambda x: x[:2]}, "400 rows"),
        ({"weight": [1, 0]}, "gives too little"),
        ({"expectation": gamma_moments}, r"shape \(2,\)"),
        ({"start": ig.Normal()(0, 1)}, "must belong"),
    ],
)
def test_bad_input_to_moments(change, message):
    with pytest.raises(ValueError, match=message):
        ig.fit_moments(**{"model": ig.Gamma(), "statistic": two, "data": GAMMA} | change)


def test_batched_fits_are_those_of_the_samples_and_failures_are_shown():
    p = ig.Poisson()(rate=0.5)
    batched, means = (ig.simulate(f, p, 6, repeats=200, rng=3) for f in (None, np.mean))
    is_empty = means.estimates[:, 0] == 0
    assert list(batched.failures) == np.flatnonzero(is_empty).tolist() != []
    assert_allclose(batched.estimates[:, 0], np.where(is_empty, np.nan, means.estimates[:, 0]))
    assert f"of which {is_empty.sum()} failed" in repr(batched)


def test_simulation_matches_names_and_goes_round_a_circle():
    run = ig.simulate(lambda x: {"sd": x.std()}, ig.Normal()(5, 2), 200, rng=0)
    assert_allclose((*run.target, *run.bound.sd), (2, 0.1))
    run = ig.simulate(ig.fit, ig.VonMises()(3.1, 2), 200, rng=0)
    assert_within_error(run.efficiency[0], 1, run.efficiency_error[0])


def test_sandwich_intervals_cover_under_any_law():
    def estimator(x):
        return ig.solve_equations(huber, x, {"centre": 0})

    run = ig.simulate(estimator, stats.t(3), 100, repeats=120, target=0, level=0.8, rng=0)
    assert run.bound is None
    assert_within_error(run.coverage, 0.8, run.coverage_error)


def test_bad_input_to_simulation():
    p = ig.Gamma()(2, 1)
    with pytest.raises(ValueError, match="as target"):
        ig.simulate(ig.Exponential(), p, 10)
    with pytest.raises(ValueError, match="gives 1 numbers"):
        ig.simulate(np.mean, p, 10)
    with pytest.raises(ValueError, match="which model"):
        ig.simulate(None, stats.t(3), 10)
    with pytest.raises(ValueError, match="failed in 5 of 5"):
        ig.simulate(lambda x: np.nan, p, 10, repeats=5)


def test_refused_intervals_are_shown_and_count_as_misses():
    def estimator(x):
        return ig.solve_equations(variance, x, {"var": 0.5}, params={"var": (0, 1)})

    run = ig.simulate(estimator, stats.norm(), 20, repeats=10, target=1, rng=0)
    assert list(run.refusals) == np.flatnonzero(run.estimates == 1).tolist() != []
    assert run.coverage <= 1 - len(run.refusals) / 10
    assert "on a bound" in repr(run)
