"""The errors, intervals, tests and diagnoses of fits."""

import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import infogeo as ig
from infogeo.models.inner import Inner
from tests.models import assert_same_form, every_model, random_point
from tests.own_models import OWN

KINDS = ("fisher", "hessian", "opg", "sandwich")
Z = stats.norm.ppf(0.975)
X = np.linspace(0, 3, 30)
DESIGN = np.c_[np.ones(30), X]
Y = 1 + 2 * X + np.random.default_rng(0).normal(size=30) * (0.2 + X)
CAUCHY = np.random.default_rng(1).standard_t(3, 60)


def line(a, b):
    return a + b * X


def regression(y=Y, cov=None, params=("a", "b"), mean=line):
    return ig.fit(ig.GaussianModel(mean, cov, params), y, start=dict.fromkeys(params, 0.5))


def observed_information(estimate, x):
    """Take second differences of the log-likelihood itself."""
    p, root = estimate.point, np.linalg.cholesky(estimate.covariance())
    moves, signs = 2e-3 * root.T, np.array([1, -1])
    grid = np.multiply.outer(signs, moves)
    points = p.model.from_coords(p.coords() + grid[:, None, :, None] + grid[None, :, None])
    logs = points.logpdf(x[:, None, None, None, None]).sum(axis=0)
    white = -np.einsum("s,t,stij->ij", signs, signs, logs) / 16e-6
    return np.linalg.inv(root).T @ white @ np.linalg.inv(root)


def check_laws(estimate, x):
    scores, hessian = estimate.point.score(x), observed_information(estimate, x)
    inverse, outer = np.linalg.inv(hessian), scores.T @ scores
    fisher = len(x) * ig.fisher(estimate.point)
    expected = np.linalg.inv(fisher), inverse, np.linalg.inv(outer), inverse @ outer @ inverse
    for kind, cov in zip(KINDS, expected, strict=True):
        assert_same_form(estimate.covariance(kind), cov, 1e-4)
    influence = estimate.influence
    assert_same_form(influence.T @ influence / len(x) ** 2, estimate.covariance("sandwich"), 1e-9)
    assert_allclose(estimate.tic, 2 * np.trace(inverse @ outer) - 2 * estimate.loglik, atol=1e-3)
    assert "sandwich sd\n" in repr(estimate)
    for name, value, sd in list(
        zip(estimate.names, estimate.point.coords(), estimate.sd, strict=True)
    )[-2:]:
        assert_allclose((estimate.profile_interval(name) - value) / sd, [-Z, Z], rtol=0.45)


@every_model
def test_laws_in_exponential_families(model):
    rng = np.random.default_rng(0)
    x = random_point(model, rng, reach=0.5).sample(300, rng=rng)
    check_laws(ig.fit(model, x), x)


@pytest.mark.parametrize(
    "name",
    [
        "white",
        "varying variances",
        "varying matrix",
        "binned counts",
        "genotypes",
        "gamma by its mean",
        "Student",
        "Logistic",
        "known covariance",
    ],
)
def test_laws_in_other_models(name):
    model = OWN[name][0]
    truth = model.from_coords(np.full(model.dim, 0.6))
    x = truth.sample(200, rng=0)
    check_laws(ig.fit(model, x, start=truth), x)


@pytest.mark.parametrize(
    "name", [name for name, (model, _) in OWN.items() if isinstance(model, Inner)]
)
def test_term_scores_add_up_to_the_score(name):
    model = OWN[name][0]
    p = model.from_coords(np.linspace([0.3] * model.dim, 0.7, 3))
    x = p.sample(1, rng=0)[0]
    assert_allclose(model._term_scores(p._state, x).sum(axis=0), p.score(x), rtol=1e-7)


def test_terms_of_correlated_noise_are_conditional():
    model, twin = OWN["varying matrix"]
    coords, x = np.array([0.7, 1.2]), np.array([0.3, 1.9, 1.1, 2.4])

    def terms(coords):
        law = twin(*coords)
        heads = (stats.multivariate_normal(law.mean[:k], law.cov[:k, :k]) for k in range(1, 5))
        return np.diff([head.logpdf(x[: head.dim]) for head in heads], prepend=0)

    expected = [(terms(coords + h) - terms(coords - h)) / 2e-5 for h in 1e-5 * np.eye(2)]
    found = model._term_scores(model.from_coords([coords])._state, x[None])
    assert_allclose(found[:, 0].T, expected, atol=1e-8)


@pytest.mark.parametrize("model", [ig.Normal(), ig.Student(4)], ids=repr)
def test_weights_and_batches_are_like_separate_fits(model):
    x, weights = CAUCHY.reshape(30, 2), np.arange(30) % 3
    both, one = ig.fit(model, x, weights=weights), ig.fit(model, x[:, 1].repeat(weights))
    for kind in KINDS:
        assert_same_form(both.covariance(kind)[1], one.covariance(kind), 1e-6)
    assert_allclose(both.influence[:, 1].repeat(weights, axis=0), one.influence, atol=1e-6)
    assert_allclose(both.profile_interval(one.names[1])[1], one.profile_interval(one.names[1]))
    assert np.isfinite(both.influence).all()


def test_groups_are_like_separate_fits():
    groups = np.random.default_rng(0).permutation(np.repeat(["a", "b", "c"], [9, 21, 30]))
    model, rows = ig.Logistic(), groups == "b"
    each, one = ig.fit(model, CAUCHY, groups=groups), ig.fit(model, CAUCHY[rows])
    assert list(each.groups) == ["a", "b", "c"]
    assert_same_form(each.covariance("sandwich")[1], one.covariance("sandwich"), 1e-6)
    assert_allclose(each.influence[rows], one.influence, atol=1e-6)
    assert_allclose(each.profile_interval("loc")[1], one.profile_interval("loc"))
    tests = [ig.likelihood_ratio_test(ig.Normal()(0, 9), e).statistic for e in (each, one)]
    assert_allclose(tests[0][1], tests[1])


def test_influence_of_a_variance():
    x = CAUCHY[:, None]
    estimate, variance = ig.fit(ig.CenteredNormal(1), x), np.mean(x**2)
    cumulant = np.mean(x**4) - 3 * variance**2
    assert_allclose(estimate.influence, x**2 - variance, rtol=1e-12)
    assert_allclose(estimate.covariance("sandwich"), (2 * variance**2 + cumulant) / 60, rtol=1e-12)
    assert_allclose(estimate.efficiency, 1 / (1 + cumulant / variance**2 / 2), rtol=1e-12)


def test_influence_is_the_effect_of_a_weight():
    estimate = ig.fit(ig.Cauchy(), CAUCHY)
    up, down = (ig.fit(ig.Cauchy(), CAUCHY, weights=1 + h * np.eye(60)[7]) for h in (0.01, -0.01))
    slope = (up.point.coords() - down.point.coords()) / 0.02
    assert_allclose(estimate.influence[7] / 60, slope, rtol=1e-4)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
def test_linear_regression(unit):
    estimate = regression(Y * unit, mean=lambda a, b: line(a * unit, b * unit**2))
    design, y = DESIGN * [1, unit], Y
    inverse = np.linalg.inv(DESIGN.T @ DESIGN) / np.outer([1, unit], [1, unit])
    best = inverse @ design.T @ y
    residuals = y - design @ best
    cov, moves = inverse * (residuals @ residuals) / 28, residuals[:, None] * design @ inverse
    for kind, expected in {"fisher": cov, "hessian": cov, "sandwich": moves.T @ moves}.items():
        assert_same_form(estimate.covariance(kind)[:2, :2], expected, 1e-6)
    assert_allclose(estimate.influence[:, :2], 30 * moves, rtol=1e-5)
    exact = best[:, None] + np.outer(np.diag(cov) ** 0.5, stats.t(28).interval(0.9))
    assert_allclose(estimate.wald_interval(0.9)[:2], exact, rtol=1e-7)
    assert_allclose([estimate.profile_interval(name, 0.9) for name in "ab"], exact, rtol=1e-7)


def test_poisson_regression_has_bins_as_units():
    counts = np.random.default_rng(0).negative_binomial(3, 3 / (3 + np.exp(line(1, 0.5))))
    model = ig.CurvedFamily(ig.Poisson(), lambda a, b: {"rate": np.exp(line(a, b))}, ["a", "b"])
    estimate = ig.fit(model, counts, start={"a": 1, "b": 0.5})
    rates = np.exp(line(**estimate.params))
    moves = (counts - rates)[:, None] * DESIGN @ np.linalg.inv(DESIGN.T * rates @ DESIGN)
    assert_same_form(estimate.covariance("sandwich"), moves.T @ moves, 1e-6)


def test_nist_standard_deviations():
    path = Path(__file__).parents[2] / "shared" / "data" / "nist_strd_nls.json"
    if not path.exists():
        pytest.skip("NIST's regressions are not in ../shared/data")
    for title, case in json.loads(path.read_text()).items():
        names, x = [f"b{i}" for i in range(len(case["certified"]))], np.array(case["x"])
        code = compile(case["formula"], title, "eval")

        def mean(code=code, x=x, **b):
            return eval(code, {"np": np, "x": x, "b": list(b.values())})

        start = dict(zip(names, case["certified"], strict=True))
        estimate = ig.fit(ig.GaussianModel(mean, None, names), case["y"], start=start)
        # The residuals of Lanczos1 are at the rounding of its data.
        tolerance = 1e-2 if title == "Lanczos1" else 1e-6
        assert_allclose(estimate.sd[:-1], case["certified_sd"], rtol=tolerance, err_msg=title)


def test_sandwich_intervals_cover_the_projection():
    x = ig.Gamma()(shape=0.5, rate=2).sample(400 * 4000, rng=0).reshape(400, 4000)
    estimate = ig.fit(ig.Exponential(), x)
    for kind, share in {"sandwich": 0.95, "fisher": 2 * stats.norm.cdf(Z / 2**0.5) - 1}.items():
        low, high = estimate.wald_interval(kind=kind)[:, 0].T
        assert abs(np.mean((low < 4) & (high > 4)) - share) < 0.015


@pytest.mark.parametrize("n", [1000, 1001])
def test_kinks_have_a_sandwich_but_no_hessian(n):
    x = np.random.default_rng(n).normal(size=(n, 40))
    estimate = ig.fit(ig.Laplace(), x)
    sd = estimate.bound("sandwich").sd * n**0.5
    assert_allclose(np.median(sd, axis=0), [(np.pi / 2) ** 0.5, (1 - 2 / np.pi) ** 0.5], rtol=0.06)
    with pytest.raises(ig.ConvergenceError, match="kinks"):
        estimate.covariance("hessian")


def test_profile_of_a_gamma_shape():
    x = np.array([0.2, 0.5, 1.5, 2, 4])
    estimate = ig.fit(ig.Gamma(), x)

    def excess(shape):
        fall = estimate.loglik - stats.gamma(shape, scale=x.mean() / shape).logpdf(x).sum()
        return 2 * fall - Z**2

    ends = [optimize.brentq(excess, estimate.params["shape"], far) for far in (1e-3, 1e3)]
    assert_allclose(estimate.profile_interval("shape"), ends, rtol=1e-8)


def test_profile_that_never_falls_enough():
    saturating = regression([0.9] * 30, 9, ["a"], lambda a: np.tanh(a) + 0 * X)
    low, high = saturating.profile_interval("a")
    assert_allclose([np.tanh(low), high], [0.9 - Z * 0.3**0.5, np.inf], rtol=1e-7)


def test_profile_finds_a_higher_peak():
    estimate = regression(
        [0, 0], 1, ["a"], lambda a: np.array([2 * a - 1, 1]) / (1 + (a - 0.5) ** 4)
    )
    with pytest.raises(ig.ConvergenceError, match="not the maximum"):
        estimate.profile_interval("a")


def test_likelihood_ratio():
    full, flat = regression(), regression(params=["a"], mean=lambda a: line(a, 0))
    test = ig.likelihood_ratio_test(flat, full)
    assert_allclose(test.statistic, -30 * np.log(1 - np.corrcoef(X, Y)[0, 1] ** 2))
    assert_allclose([test.df, test.pvalue], [1, stats.chi2(1).sf(test.statistic)])
    assert_allclose(flat.aic - full.aic, test.statistic - 2)
    counts = ig.fit(ig.Categorical(3), [0, 1, 2], weights=[5, 9, 16])
    test = ig.likelihood_ratio_test(ig.Categorical(3)([1 / 3] * 3), counts)
    assert_allclose([test.statistic, test.pvalue], stats.power_divergence([5, 9, 16], lambda_=0))


def test_estimate_near_zero():
    estimate = regression([1.1, 0.9, 0.9, 1.1], mean=lambda a, b: a + b * np.arange(1, 5))
    assert_allclose(estimate.sd[:2], [0.17320508, 0.06324555], rtol=1e-7)


def test_not_identifiable():
    x, y = np.arange(1, 6), [1.1, 1.9, 3.2, 3.9, 5]
    estimate = regression(y, 0.01, mean=lambda a, b: (a + b) * x)
    assert np.isinf(estimate.sd).all()
    assert_allclose(estimate.bound().propagate(lambda a, b: a + b).sd, 0.013484, rtol=1e-5)
    assert list(estimate.profile_interval("a")) == [-np.inf, np.inf]


@pytest.mark.parametrize("kind", KINDS)
def test_what_is_identifiable_keeps_its_errors(kind):
    estimate = regression(params=["a", "b", "c"], mean=lambda a, b, c: line(a, b * c))
    bound, plain = estimate.bound(kind), regression().bound(kind).sd
    assert_allclose(bound.sd, [plain[0], np.inf, np.inf, plain[2]], rtol=1e-5)
    assert_allclose(bound.propagate(lambda b, c: b * c).sd, plain[1], rtol=1e-5)
    assert [list(direction) for direction in estimate.flat] == [["b", "c"]]
    assert "not identifiable: flat along b - " in repr(estimate)


def test_on_a_bound():
    estimate = regression([6], 4, {"a": (-1, 1)}, lambda a: [a])
    assert (estimate.params, estimate.on_bound) == ({"a": 1}, ("a",))
    assert_allclose(estimate.profile_interval("a"), [6 - np.hypot(5, 2 * Z), 1])
    with pytest.raises(ValueError, match="on the boundary of the model in a"):
        estimate.wald_interval()


def test_summary_shows_the_errors_of_what_is_not_on_a_bound():
    held = regression(params={"a": None, "b": (0, 1)})
    rows = [row.split() for row in repr(held).splitlines()]
    known = regression(params=["a"], mean=lambda a: line(a, 1))
    assert rows[2] == repr(known).splitlines()[2].split()
    assert (rows[3], rows[5]) == (["b", "1"], ["on", "a", "bound:", "b"])


def test_empty_categories():
    estimate = ig.fit(ig.Categorical(4), [0, 0, 2])
    assert estimate.on_bound == ("probs[1]", "probs[3]")
    assert_allclose(estimate.profile_interval("probs[1]"), [0, -np.expm1(-(Z**2) / 6)])
    low = estimate.profile_interval("probs[0]")[0]
    assert_allclose(6 * special.rel_entr([2 / 3, 1 / 3], [low, 1 - low]).sum(), Z**2)
    batch = ig.fit(ig.Categorical(3), [[0, 0], [1, 2], [2, 2], [2, 0]])
    for kind in KINDS:
        assert_allclose(batch.bound(kind).sd ** 2, [[3 / 64] * 2, [1 / 16, np.nan]])


@pytest.mark.parametrize("model", [ig.Normal(), ig.Logistic()], ids=repr)
def test_failed_fits_have_errors_of_nan(model):
    whole = ig.fit(model, CAUCHY.reshape(30, 2))
    state = tuple(array * [np.nan, 1] for array in whole.point._state)
    part = replace(whole, point=ig.Point(model, state, (2,)), loglik=whole.loglik * [np.nan, 1])
    none = replace(part, point=part.point[[0, 0]])
    for result in [
        lambda e: e.wald_interval(),
        lambda e: e.covariance("sandwich"),
        lambda e: e.influence.swapaxes(0, 1),
        lambda e: e.profile_interval(model.names[0]),
        lambda e: e.tic,
    ]:
        assert np.isnan([result(part)[0], *result(none)]).all()
        assert_allclose(result(part)[1], result(whole)[1], atol=1e-7)
    assert "1 of 2 fits failed" in repr(part)


def test_without_the_data():
    whole = ig.fit(ig.Normal(), CAUCHY)
    bare = replace(whole, _sample=None)
    assert_allclose(bare.covariance("hessian"), whole.covariance())
    assert_allclose(bare.profile_interval("sd"), whole.profile_interval("sd"))
    assert "no sandwich sd: this needs the data" in repr(bare)
    with pytest.raises(ValueError, match="needs the data"):
        bare.influence  # noqa: B018


def test_printing_and_pickling():
    odd = regression(params=["<a>"], mean=lambda **a: line(a["<a>"], 2))
    assert "<a>" not in odd._repr_html_() and "&lt;a&gt;" in odd._repr_html_()
    rng = np.random.default_rng(0)
    for model, shape in {ig.Normal(): (5, 10**4), ig.MultivariateNormal(30): (99, 30)}.items():
        assert len(repr(ig.fit(model, rng.normal(size=shape))).splitlines()) < 30
    estimate = ig.fit(ig.Cauchy(), CAUCHY)
    assert repr(estimate) == repr(pickle.loads(pickle.dumps(estimate)))


def gamma_fit(x=(1, 2, 4)):
    return ig.fit(ig.Gamma(), x)


REFUSALS = {
    "kind must be one of": lambda: gamma_fit().covariance("robust"),
    "name must be one of 'shape', 'rate'": lambda: gamma_fit().profile_interval("scale"),
    "level must be": lambda: gamma_fit().profile_interval("rate", 95),
    "more data than parameters": lambda: gamma_fit([1, 2]).covariance("sandwich"),
    "singular for these data": lambda: gamma_fit([1, 2, 1, 2]).covariance("opg"),
    "no data are left": lambda: regression([1, 2], mean=lambda a, b: [a, b]).sd,
    "same data": lambda: ig.likelihood_ratio_test(ig.fit(ig.Exponential(), [1, 2, 5]), gamma_fit()),
    "fewer parameters": lambda: ig.likelihood_ratio_test(gamma_fit(), gamma_fit()),
    "not contained": lambda: ig.likelihood_ratio_test(
        gamma_fit().point, ig.fit(ig.Exponential(), [1, 2, 4])
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()
