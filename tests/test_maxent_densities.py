"""MaxEnt on intervals, boxes and endless integers, and inside named families."""

import pickle

import numpy as np
import pytest
from scipy import optimize, special, stats

import infogeo as ig
from tests.density_problems import errors, fine_rule, random_problem

inf = np.inf
LINE, HALF, UNIT = (-inf, inf), (0, inf), (0, 1)


def powers(k):
    return lambda x: x[:, None] ** np.arange(1, k + 1)


def quadratic(x):
    i, j = np.triu_indices(x.shape[1])
    return np.c_[x, x[:, i] * x[:, j]]


def identity(x):
    return x


def gamma(shape, rate):
    targets = [special.digamma(shape) - np.log(rate), shape / rate]
    return lambda x: [np.log(x), x], targets, HALF, stats.gamma(shape, scale=1 / rate)


def beta(a, b):
    targets = special.digamma([a, b]) - special.digamma(a + b)
    return lambda x: [np.log(x), np.log1p(-x)], targets, UNIT, stats.beta(a, b)


KNOWN = {
    "normal": (powers(2), [0, 1], LINE, stats.norm()),
    "normal on an interval": (powers(2), [50, 2525], (0, 100), stats.norm(50, 5)),
    "far": (powers(2), [1e4, 1e8 + 1], LINE, stats.norm(1e4)),
    "tiny units": (powers(2), [0, 1e-40], LINE, stats.norm(0, 1e-20)),
    "huge units": (powers(2), [1e30, 2e60], LINE, stats.norm(1e30, 1e30)),
    "narrow at an end": (identity, [1e-6], HALF, stats.expon(0, 1e-6)),
    "gamma": gamma(2, 3),
    "gamma beyond the floats": gamma(0.01, 1),
    "narrow gamma": gamma(1e4, 1e-3),
    "singular beta": beta(0.5, 0.3),
    "laplace": (lambda x: abs(x - 3.3), [0.01], LINE, stats.laplace(3.3, 0.01)),
    "pareto": (np.log, [20], (1, inf), stats.pareto(0.05)),
    "geometric": (identity, [4], ig.integers(1), stats.geom(0.25)),
    "edge: skew": (powers(3), [0, 1, 0], LINE, stats.norm()),
    "edge: kurtosis": (powers(4), [2, 5, 14, 43], LINE, stats.norm(2)),
    "edge: six moments": (powers(6), [0, 1, 0, 3, 0, 15], LINE, stats.norm()),
    "edge: half-line": (powers(2), [2, 8], HALF, stats.expon(0, 2)),
    "face": (lambda x: [x > 2, x], [1, 3], HALF, stats.expon(2)),
    "face alone": (lambda x: x > 0.3, [0], UNIT, stats.uniform(0, 0.3)),
    "face of two": (
        lambda x: [x < 0.2, (x >= 0.2) & (x < 0.5)],
        [0.4, 0.6],
        UNIT,
        stats.uniform(0, 0.5),
    ),
    "redundant": (lambda x: [x, x * x, (x - 1) ** 2, 1], [0, 1, 2, 1], LINE, stats.norm()),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_laws(name):
    features, targets, support, law = KNOWN[name]
    solution = ig.maxent(features, targets, support=support)
    x = law.ppf([0.01, 0.3, 0.5, 0.9, 0.99])
    logs = law.logpdf(x) if hasattr(law, "pdf") else law.logpmf(x)
    np.testing.assert_allclose(solution.point.logpdf(x), logs, atol=1e-7)
    log_length = np.log(support[1]) if support in (UNIT, (0, 100)) else 0
    assert solution.kl == pytest.approx(log_length - law.entropy(), abs=1e-7)


@pytest.mark.parametrize("name", ["gamma", "far", "face", "face alone", "redundant"])
def test_the_point_is_in_a_minimal_family(name):
    features, targets, support, law = KNOWN[name]
    p = ig.maxent(features, targets, support=support).point
    assert stats.kstest(p.sample(500, rng=0), law.cdf).pvalue > 1e-3
    assert (np.linalg.eigvalsh(ig.fisher(p)) > 0).all()
    assert ig.kl(p, p) == 0


def test_a_solution_can_be_pickled():
    p = ig.maxent(np.square, [1], support=LINE).point
    assert pickle.loads(pickle.dumps(p)).pdf(1) == p.pdf(1)


def test_redundant_features_share_the_shortest_theta():
    solution = ig.maxent(lambda x: [x, 1e3 * x], [2, 2e3], support=HALF)
    np.testing.assert_allclose(solution.theta, [-0.25, -0.25e-3])


def test_twelve_powers_give_the_density_of_a_legendre_basis():
    x, weights = fine_rule(np.linspace(0, 1, 65))
    truth = weights * (stats.beta(8, 20).pdf(x) + stats.beta(24, 8).pdf(x)) / 2
    basis = np.polynomial.legendre.legvander(2 * x - 1, 12)[:, 1:]
    basis, theta = basis - truth @ basis, np.zeros(12)
    for length in np.r_[np.full(60, 0.5), np.ones(10)]:
        probs = special.softmax(np.log(weights) + basis @ theta)
        theta -= length * np.linalg.solve(np.cov(basis.T, aweights=probs, ddof=0), probs @ basis)
    assert abs(probs @ basis).max() < 1e-14
    p = ig.maxent(powers(12), truth @ powers(12)(x), support=UNIT).point
    assert abs(weights * p.pdf(x) - probs).sum() < 1e-5


@pytest.mark.parametrize("seed", [*range(36), 66, 72, 204, 1704])
def test_random_problems_with_a_known_theta(seed):
    miss, l1, kl = errors(random_problem(seed))
    assert miss < 1e-8
    assert max(l1, kl) < 1e-7


@pytest.mark.parametrize("targets", [[0, 1, 0, 1.0001], [0, 1, 0.5, 5], [0, 1, 0.01, 3.5]])
def test_quartic_laws_with_narrow_or_far_modes(targets):
    p = ig.maxent(powers(4), targets, support=LINE).point
    x, weights = fine_rule(np.r_[-20:20:0.002, 20:3000:0.5])
    np.testing.assert_allclose(weights * p.pdf(x) @ powers(4)(x), targets, atol=1e-8)


@pytest.mark.parametrize("target", [0.01, 5, 1e12])
def test_a_heavy_tailed_reference(target):
    # Under Cauchy·exp(−s²x²), E (1 + x²) = 1 / (√π·s·erfcx s).
    s = np.sqrt(-ig.maxent(np.square, [target], reference=stats.cauchy()).theta[0])
    assert 1 / (np.sqrt(np.pi) * s * special.erfcx(s)) - 1 == pytest.approx(target, rel=1e-8)


def test_a_reference_that_meets_the_targets_stays_though_its_tails_are_heavy():
    solution = ig.maxent(powers(2), [0, 3], reference=stats.t(3))
    assert solution.kl == pytest.approx(0, abs=1e-9)
    assert solution.point.pdf(2) == pytest.approx(stats.t(3).pdf(2))
    with pytest.raises(ValueError, match="no finite mean"):
        solution.mean(lambda x: x**4)


@pytest.mark.parametrize(
    ("mean", "cov"),
    [
        ([1, -2], [[1, 0.5], [0.5, 2]]),
        ([100, 0], [[1, 0.99e-3], [0.99e-3, 1e-6]]),
        ([1, -2, 0], [[1, 0.5, 0.2], [0.5, 2, 0], [0.2, 0, 0.5]]),
    ],
)
def test_normal_vectors_from_their_moments(mean, cov):
    q = ig.MultivariateNormal(len(mean))(mean, cov)
    p = ig.maxent(quadratic, q.eta, support=[LINE] * len(mean)).point
    x = q.sample(20, rng=0)
    np.testing.assert_allclose(p.logpdf(x), q.logpdf(x), atol=1e-7)


def test_a_clash_has_a_certificate_for_the_whole_support_and_the_nearest_target():
    with pytest.raises(ig.InfeasibleError) as caught:
        ig.maxent(powers(2), [0.5, 0.2], support=UNIT)
    c = caught.value.certificate
    assert c[1] < 0
    assert -(c[0] ** 2) / (4 * c[1]) < c @ [0.5, 0.2]
    x = optimize.brentq(lambda x: 12 * (x - 0.5) + 45 / 2 * x * (x * x - 0.2), 0, 1)
    np.testing.assert_allclose(caught.value.nearest, [x, x * x], atol=1e-6)


@pytest.mark.parametrize(
    ("features", "targets", "support", "constraints"),
    [
        (identity, [-1], HALF, (0,)),
        (powers(2), [0.5, 0.25 - 1e-7], UNIT, (0, 1)),
        (powers(3), [1, 0.5, 0], LINE, (0, 1)),
        (powers(4), [0, 1, 0, 0.9], LINE, (1, 3)),
        (lambda x: [x, 2 * x, x * x], [0, 1, 1], LINE, (0, 1)),
        (quadratic, [0, 0, 1, 1.5, 1], [LINE] * 2, (2, 3, 4)),
        (ig.Normal(), [1, 0.5], None, (0, 1)),
    ],
)
def test_clashes(features, targets, support, constraints):
    with pytest.raises(ig.InfeasibleError, match="no distribution") as caught:
        ig.maxent(features, targets, support=support)
    assert caught.value.constraints == constraints


@pytest.mark.parametrize(
    ("features", "targets", "support", "reference"),
    [
        (identity, [1], LINE, None),
        (powers(3), [0, 1, 0.5], LINE, None),
        (powers(4), [0, 1, 0, 4], LINE, None),
        (powers(2), [1, 2.001], HALF, None),
        (identity, [1], None, stats.cauchy()),
        (identity, [2], None, stats.lognorm(1)),
        (np.square, [3], None, ig.Poisson()(1)),
    ],
)
def test_no_maximum(features, targets, support, reference):
    with pytest.raises(ig.InfeasibleError, match="no maximum exists"):
        ig.maxent(features, targets, reference=reference, support=support)


@pytest.mark.parametrize(
    ("targets", "support"),
    [([1], UNIT), ([0], HALF), ([0.3, 0.09], UNIT), ([0.5, 0.5], UNIT), ([3, 9], LINE)],
)
def test_targets_that_only_point_masses_meet(targets, support):
    with pytest.raises(ig.InfeasibleError, match="point masses"):
        ig.maxent(powers(len(targets)), targets, support=support)


def test_point_masses_are_solutions_on_integers():
    assert ig.maxent(identity, [0], reference=ig.Poisson()(1)).point.pdf(0) == pytest.approx(1)
    p = ig.maxent(powers(2), [2.5, 6.5], support=ig.integers(0)).point
    np.testing.assert_allclose(p.pdf([1, 2, 3, 4]), [0, 0.5, 0.5, 0])


NORMAL = ig.Normal()


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"features": NORMAL, "targets": [1, 5]}, NORMAL(1, 2)),
        ({"features": NORMAL, "lower": [1, -inf], "upper": [inf, 5]}, NORMAL(1, 2)),
        ({"features": identity, "targets": [3], "reference": stats.norm(1, 2)}, NORMAL(3, 2)),
        ({"features": powers(2), "targets": [1e4, 1e8 + 1], "support": NORMAL}, NORMAL(1e4, 1)),
        (
            {"features": lambda x: [x, (x - 1e4) ** 2], "targets": [1e4, 1], "support": NORMAL},
            NORMAL(1e4, 1),
        ),
        ({"features": identity, "targets": [2], "support": ig.Gamma()}, ig.Gamma()(1, 0.5)),
        ({"features": identity, "targets": [3], "reference": ig.Poisson()(1)}, ig.Poisson()(3)),
    ],
)
def test_a_named_family_gives_its_own_points(arguments, expected):
    p = ig.maxent(**arguments).point
    assert p.model == expected.model
    assert ig.kl(p, expected) < 1e-14


@pytest.mark.parametrize(
    "features",
    [lambda x: x.clip(-30, 30), lambda x: x + (abs(x - 1.3) < 0.003), lambda x: x - 1e-9 * abs(x)],
)
def test_features_that_are_only_nearly_affine_are_not_taken_for_it(features):
    assert ig.maxent(features, [1], reference=NORMAL(0, 1)).point.model != NORMAL


@pytest.mark.parametrize("sigma", [None, 2.0])
def test_views_on_a_normal_vector(sigma):
    rng = np.random.default_rng(0)
    root, views, targets = rng.normal(size=(10, 12)), rng.normal(size=(10, 3)), np.arange(3.0)
    mean, cov = np.arange(10.0), root @ root.T
    theta = np.linalg.solve(
        views.T @ cov @ views + (sigma or 0) ** 2 * np.eye(3), targets - mean @ views
    )
    q = ig.MultivariateNormal(10)(mean, cov)
    solution = ig.maxent(lambda x: x @ views, targets, reference=q, sigma=sigma)
    np.testing.assert_allclose(solution.theta, theta, rtol=1e-9)
    np.testing.assert_allclose(solution.mean(identity), mean + cov @ views @ theta, rtol=1e-9)
    np.testing.assert_allclose(solution.point.params["cov"], cov, rtol=1e-9)


def test_bounds_on_a_dirichlet():
    q = ig.Dirichlet(6)(np.ones(6))
    solution = ig.maxent(lambda x: np.log(x[:, :2]), reference=q, lower=[-1, -9])
    alpha = solution.point.params["alpha"]
    assert special.digamma(alpha[0]) - special.digamma(alpha.sum()) == pytest.approx(-1, abs=1e-12)
    np.testing.assert_array_equal(alpha[1:], 1)


def test_a_band_of_covariances_is_completed_as_a_markov_chain():
    solution = ig.maxent(
        lambda x: np.c_[x**2, x[:, 1:] * x[:, :-1]],
        [1] * 6 + [0.5] * 5,
        support=ig.MultivariateNormal(6),
    )
    lags = abs(np.arange(6) - np.arange(6)[:, None])
    np.testing.assert_allclose(solution.point.params["cov"], 0.5**lags, atol=1e-10)


def test_refusals():
    q = ig.MultivariateNormal(5)(np.zeros(5), np.eye(5))
    with pytest.raises(ValueError, match="at most 3 dimensions"):
        ig.maxent(lambda x: x**3, np.ones(5), reference=q)
    with pytest.raises(ig.InfeasibleError, match="repeat"):
        ig.maxent(lambda x: x[:, [0, 1, 0]], [1, 1, 2], reference=q)
    with pytest.raises(ig.ConvergenceError, match="out of reach"):
        ig.maxent(lambda x: [x[:, 0], x[:, 0] ** 2], [2, 1], reference=q)
    with pytest.raises(ig.ConvergenceError, match="centre x"):
        ig.maxent(powers(2), [1e5, 1e10 + 1], support=LINE)
    with pytest.raises(ValueError, match="features must be finite"):
        ig.maxent(np.log, [1], support=LINE)


def test_a_named_solution_keeps_the_labels_of_its_reference():
    pd = pytest.importorskip("pandas")
    q = ig.MultivariateNormal(2)(pd.Series({"a": 0.0, "b": 5.0}), np.eye(2))
    p = ig.maxent(lambda x: x[:, 0], [1], reference=q).point
    assert p.logpdf(pd.Series({"b": 5.0, "a": 1.0})) == pytest.approx(-np.log(2 * np.pi))


def test_a_spike_on_a_slope_is_not_missed():
    def feature(x):
        return x + 5 * (abs(x - 1.3) < 0.003)

    x = (np.arange(30_000) + 0.5) / 10_000
    density = ig.maxent(feature, 1.8, support=(0, 3)).point.pdf(x)
    assert 3 * np.mean(density * feature(x)) == pytest.approx(1.8, abs=1e-7)


@pytest.mark.parametrize("targets", [[1, 2], [2, 1], [5, 100]])
def test_the_nearest_targets_are_on_the_boundary_though_the_base_is_improper(targets):
    with pytest.raises(ig.InfeasibleError) as caught:
        ig.maxent(ig.Gamma(), targets)
    mean_log, mean = caught.value.nearest
    assert mean_log == pytest.approx(np.log(mean), abs=1e-5)
    assert mean >= targets[1] and mean_log <= targets[0]
