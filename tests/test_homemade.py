"""Home-made families, subfamilies and products, against the families that they rebuild."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig
from tests.models import assert_same_form, assert_same_point

LINE, HALF = (-np.inf, np.inf), (0, np.inf)
normal, gamma, plane = ig.Normal(), ig.Gamma(), ig.MultivariateNormal(2)


def rebuilt(model, support, **options):
    return ig.ExponentialFamily(model.statistic, model.log_base, support, **options)


def gamma_psi(theta):
    return special.gammaln(theta[0]) - theta[0] * np.log(-theta[1])


def powers(x):
    return [x, x**2]


@pytest.mark.parametrize(
    ("p", "support", "options", "tolerance"),
    [
        (normal([0, 50, 1e-6, 1e6], [1, 5, 1e-6, 1e6]), LINE, {}, 1e-11),
        (gamma([0.01, 2, 300], [5, 1, 1e-4]), HALF, {}, 1e-10),
        (gamma([0.01, 2, 300], [5, 1, 1e-4]), HALF, {"log_partition": gamma_psi}, 1e-8),
        (ig.Beta()([0.3, 40], [0.2, 2]), (0, 1), {}, 1e-11),
        (ig.Poisson()([1e-6, 3, 1e4]), ig.integers(), {}, 1e-10),
        (ig.Categorical(3)([[0.2, 0.3, 0.5], [1e-9, 0.5, 0.5 - 1e-9]]), range(3), {}, 1e-12),
        (plane([[1, 2], [0, 0]], [[2, 1], [1, 3]]), [LINE, LINE], {}, 1e-11),
    ],
)
def test_a_built_in_family_is_rebuilt(p, support, options, tolerance):
    family = rebuilt(p.model, support, **options)
    ours = family.from_theta(p.theta)
    psi = p.model.log_partition(p)
    assert_allclose(family.log_partition(ours), psi, rtol=tolerance, atol=tolerance)
    assert_allclose(ours.eta, p.eta, rtol=tolerance, atol=1e-15)
    for found, expected in zip(ig.fisher(ours), ig.fisher(p, "theta"), strict=True):
        assert_same_form(found, expected, tolerance)
    assert_same_point(p.model.from_theta(family.from_eta(p.eta).theta), p, 10 * tolerance)
    assert_allclose(ig.kl(ours[1], ours[0]), ig.kl(p[1], p[0]), rtol=tolerance)


@pytest.mark.parametrize(
    "family",
    [
        rebuilt(gamma, HALF),
        rebuilt(gamma, HALF, log_partition=gamma_psi),
        ig.Subfamily(gamma, origin=[1e-30, 0]),
    ],
    ids=["quadrature", "formula", "subfamily"],
)
@pytest.mark.parametrize("function", [ig.kl, ig.bhattacharyya, ig.jensen_shannon])
def test_close_points_keep_their_digits(family, function):
    theta = np.array([2, -1]) * (1 + np.outer([0, 1e-1, 1e-3, 1e-6, 1e-10, 1e-15], [1, -2]))
    p, q = family.from_theta(theta), gamma.from_theta(theta)
    assert_allclose(function(p[0], p), function(q[0], q), rtol=1e-9)


@pytest.mark.parametrize(
    ("base", "support", "psi"),
    [
        (normal(0, 1), None, 0.125),
        (normal(1e4, 1e-2), None, 5000 + 1.25e-5),
        (stats.laplace(), None, -np.log(0.75)),
        (stats.Uniform(a=0, b=2), None, np.log(np.e - 1)),
        (normal(0, 1), HALF, 0.125 + stats.norm.logcdf(0.5)),
        (ig.Poisson()(1), (0, 1), np.log1p(np.exp(0.5)) - 1),
        (lambda x: -x, HALF, np.log(2)),
        (lambda x: -x, range(10**30), -np.log1p(-np.exp(-0.5))),
        ([3, 0, 1], [0, 7, 2], np.log(3 + np.e)),
        (pd.Series({"b": 1, "a": 3}), pd.Series({"a": 0, "b": 2}), np.log(3 + np.e)),
        (pd.Series([2, 0, 0, 0]).value_counts()[::-1], [0, 2], np.log(3 + np.e)),
        (np.float32([0, 2, 0, 0]), None, np.log((3 + np.e) / 4)),
        (None, range(0, 4, 2), np.log1p(np.e)),
    ],
)
def test_every_kind_of_base(base, support, psi):
    family = ig.ExponentialFamily(lambda x: x, base, support)
    p = family(theta=0.5)
    assert_allclose(family.log_partition(p), psi, rtol=1e-11)
    x = p.sample(4000, rng=0)
    assert abs(x.mean() - p.eta[0]) < 4 * np.sqrt(ig.fisher(p)[0, 0] / len(x))


@pytest.mark.parametrize(
    ("statistic", "base", "support", "theta"),
    [
        (powers, None, ig.integers(), [[3, -0.5], [100, -0.1], [-1, -1e-3]]),
        (lambda x: [x, special.gammaln(x + 1)], None, ig.integers(), [[5.3, -1], [3, -0.5]]),
        (powers, None, HALF, [[1e3, -0.5], [1e-3, -1e-7], [-5, -0.1]]),
        (
            lambda x: x[:, None] ** [1, 2, 3, 4],
            normal(0, 1),
            None,
            [[3, 2, 1, -0.2], [1, 0, 0, -1e-4]],
        ),
        (lambda x: [x, 1 / x, np.log(x)], None, HALF, [[-0.01, -20, -3], [-9, -0.01, 2]]),
    ],
)
def test_eta_is_inverted_where_psi_is_finite_on_its_edge(statistic, base, support, theta):
    family = ig.ExponentialFamily(statistic, base, support)
    assert_same_point(family.from_eta(family(theta).eta), family(theta), 1e-8)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda x: (x, x**2),
        lambda x: np.array([x, x**2]),
        lambda x: np.array([x, x**2]).T,
        lambda x: [[one, one**2] for one in x],
        lambda x: pd.DataFrame({"x": x, "square": x**2}),
    ],
)
def test_every_form_of_statistic(statistic):
    family = ig.ExponentialFamily(statistic, support=range(3))
    assert family.statistic([1, 2]).tolist() == [[1, 1], [2, 4]]
    assert family.statistic(2).tolist() == [2, 4]


def test_labels_are_matched_by_name_or_refused():
    named = ig.ExponentialFamily(powers, support=range(3), names=["a", "b"])
    assert named.from_theta(pd.Series({"b": 2, "a": 1})) == named(1, 2)
    assert named.from_eta({"b": 1.5, "a": 1}) == named.from_eta([1, 1.5])
    table = pd.DataFrame({"u": [0.0, 1, 5], "v": [2.0, 0, 1]})
    turned, gaussian = table[["v", "u"]], plane(table.mean(), table.cov())
    for p in (
        ig.ExponentialFamily(np.positive, table)([0.1, 0.2]),
        ig.Subfamily(plane, origin=gaussian)(np.zeros(5)),
        ig.mixture_segment(gaussian, plane([0, 0], np.eye(2)))(0.5),
    ):
        assert_allclose(p.logpdf(turned), p.logpdf(table.to_numpy()))
    fitted = ig.fit(ig.Subfamily(plane), table).point
    with pytest.raises(ValueError, match="cannot be reordered"):
        ig.kl(fitted, ig.fit(fitted.model, turned).point)


@pytest.mark.parametrize(
    ("feature", "base", "support", "mean"),
    [
        (lambda x: (x > 30) & (x < 30.01), None, (0, 100), 1e-4),
        (lambda x: np.exp(-(((x - 37) / 0.01) ** 2)), None, (0, 100), np.sqrt(np.pi) * 1e-4),
        (lambda x: np.maximum(0.01 - abs(x - 5), 0), stats.uniform(0, 10), None, 1e-5),
        (lambda x: abs(x - 2) < 0.01, normal(0, 1), None, np.ptp(stats.norm.cdf([1.99, 2.01]))),
        (lambda x: abs(x[:, 1] - 0.3) < 1e-3, None, [(0, 1), (0, 1)], 2e-3),
        (lambda x: x == 5000, stats.poisson(5000), None, stats.poisson.pmf(5000, 5000)),
        (lambda x: x % 1000 == 0, stats.geom(1e-4), None, 1e-4 / 0.9999 / (0.9999**-1000 - 1)),
        (lambda x: x % 2, stats.geom(1e-4), None, 1 / (2 - 1e-4)),
    ],
)
def test_narrow_features_are_not_missed(feature, base, support, mean):
    assert_allclose(ig.ExponentialFamily(feature, base, support)(0).eta, mean, rtol=1e-9)


def test_a_grid_forgives_its_own_rounding():
    for grid in (np.arange(0, 1, 0.1), np.arange(10, dtype="f") / 10):
        p = ig.ExponentialFamily(np.positive, support=grid)(0)
        assert_allclose(p.pdf([0.3, 0.7, 0.3001]), [0.1, 0.1, 0])


def test_neighbouring_floats_stay_apart():
    values = 1 + np.array([-(2**52), 1, 2]) * 2.0**-52
    assert_allclose(
        ig.ExponentialFamily(np.positive, [5, 2, 3], values)(0).pdf(values), [0.5, 0.2, 0.3]
    )


def test_a_function_of_one_number_is_refused_with_the_remedy():
    with pytest.raises(TypeError, match=r"base must take a NumPy array.*np.vectorize"):
        ig.ExponentialFamily(powers, math.lgamma, HALF)


def test_a_box_of_three_sides():
    family = ig.ExponentialFamily(lambda x: x, support=[(0, 1), (0, 2), range(3)])
    p = family.from_eta([0.5, 1 / np.tanh(1), 1])
    assert_allclose(p.theta, [0, 1, 0], atol=1e-12)
    assert family.support.contains(p.sample(20, rng=0)).all()


def test_a_formula_serves_in_any_dimension():
    family = ig.ExponentialFamily(
        lambda x: x,
        lambda x: stats.norm.logpdf(x).sum(axis=1),
        [LINE] * 5,
        log_partition=lambda theta: theta @ theta / 2,
    )
    assert_allclose(family.from_eta(range(1, 6)).theta, range(1, 6), rtol=1e-11)


def test_a_point_may_have_no_mean():
    p = ig.ExponentialFamily(lambda x: x, stats.cauchy())(theta=0)
    assert_allclose(p.pdf(0), 1 / np.pi)
    with pytest.raises(ValueError, match="undefined"):
        p.eta  # noqa: B018


def test_families_compare_by_value_and_pickle():
    p = ig.ExponentialFamily(powers, stats.t(3), names=["tilt", "squeeze"])(tilt=1, squeeze=-1)
    assert pickle.loads(pickle.dumps(p)) == p
    assert p.model == ig.ExponentialFamily(powers, stats.t(3), names=["tilt", "squeeze"])
    assert p.model != ig.ExponentialFamily(powers, stats.t(4), names=["tilt", "squeeze"])


def test_a_subfamily_has_the_projected_statistic():
    directions, origin = np.array([[1.0], [-2.0]]), gamma(3, 2)
    family, x = ig.Subfamily(gamma, directions, origin, shift=[5]), np.array([0.5, 4])
    p = family(theta=0.25)
    assert_allclose(family.statistic(x), gamma.statistic(x) @ directions + 5)
    assert_allclose(family.log_base(x), origin.logpdf(x))
    assert family.to_parent(p) == gamma(3.25, 2.5)
    # Pythagoras: the m-projection splits the divergence from any point of the parent.
    outside = gamma(9, 1)
    foot = family.from_parent(outside)
    assert_allclose(ig.kl(outside, p), ig.kl(outside, foot) + ig.kl(foot, p), rtol=1e-12)


def test_a_change_of_statistic_or_origin_changes_no_distribution():
    family = ig.Subfamily(normal, [[2, 1], [0, -3]], normal(1, 2), shift=[1, -1])
    p = normal([0, 5], [1, 3])
    moved = family.from_parent(p)
    assert_same_point(family.to_parent(family.from_eta(moved.eta)), p)
    assert_allclose(ig.kl(moved[0], moved[1]), ig.kl(p[0], p[1]), rtol=1e-13)
    assert family.log_partition(family(theta=[0, 0])) == 0


def test_a_missing_edge_is_a_subfamily_of_the_normals():
    space = ig.MultivariateNormal(3)
    chain = ig.Subfamily(space, np.eye(9)[:, [3, 4, 6, 7, 8]])
    x = space(np.zeros(3), np.eye(3) + 0.5).sample(50, rng=0)
    cov, scatter = chain.to_parent(ig.fit(chain, x).point).params["cov"], x.T @ x / len(x)
    assert_allclose(cov[0, 2], scatter[0, 1] * scatter[1, 2] / scatter[1, 1], rtol=1e-12)


def test_a_product_takes_points_and_labelled_columns():
    model = ig.Product(size=normal, count=ig.Poisson())
    table = pd.DataFrame({"count": [1, 5], "size": [0.0, 4.0]})
    p = ig.fit(model, table).point
    assert p == model(count=ig.Poisson()(3), size=normal(2, 2))
    assert model.split(p) == (normal(2, 2), ig.Poisson()(3))
    assert_allclose(p.logpdf(table), p.logpdf([[0, 1], [4, 5]]))


def test_a_product_of_any_models_adds_what_it_can():
    segment = ig.mixture_segment(normal(0, 1), normal(3, 1))
    model = ig.Product(gamma, segment)
    p, q = model(2, 1, 0.3), model(3, 1, 0.6)
    assert not isinstance(model, ig.ExponentialModel)
    assert_allclose(
        ig.kl(p, q), ig.kl(gamma(2, 1), gamma(3, 1)) + ig.kl(segment(0.3), segment(0.6))
    )
    assert_allclose(ig.fisher(p)[2], [0, 0, ig.fisher(segment(0.3))[0, 0]])


die = ig.ExponentialFamily(lambda x: x, support=range(1, 7))
quadratic = ig.ExponentialFamily(powers, support=LINE)
REFUSALS = {
    r"theta\[1\] must be in the domain": lambda: quadratic(theta=[[0, -1], [0, 1e-9]]),
    r"theta must be in the domain.*\[0.0, 0.0\]": lambda: quadratic.from_theta([0, 0]),
    r"theta must be in the domain.*-1.5": lambda: rebuilt(gamma, HALF, log_partition=gamma_psi)(
        [-1.5, -1]
    ),
    r"theta must be in the domain of Subfamily": lambda: ig.Subfamily(normal, [0, 1])(theta=1),
    r"eta must be in the domain.*0.5\]": lambda: quadratic.from_eta([1, 0.5]),
    r"eta must be in the domain.*6.0\]": lambda: die.from_eta(6),
    r"eta\[1\] must be in the domain.*6.001": lambda: die.from_eta([[3], [6.001]]),
    r"not minimal: a combination of its entries 0, 2": lambda: ig.ExponentialFamily(
        lambda x: [np.sin(x) ** 2, x, 1e8 * np.cos(x) ** 2], normal(0, 1)
    ),
    r"not minimal.* 0, 1 ": lambda: ig.ExponentialFamily(powers, ig.Bernoulli()(0.5)),
    r"not minimal: its entry 1": lambda: ig.ExponentialFamily(lambda x: [x, 1], support=(0, 1)),
    r"not minimal.*entries 0, 1 is": lambda: ig.ExponentialFamily(
        lambda x: [x, 3 * x], support=(0, 1)
    ),
    r"each observation on its own": lambda: ig.ExponentialFamily(
        lambda x: x - x.mean(), None, (0, 1)
    ),
    r"in one order": lambda: ig.kl(
        ig.Product(a=normal, b=gamma)(1, 1, 1, 1), ig.Product(b=gamma, a=normal)(1, 1, 1, 1)
    ),
    r"not minimal": lambda: ig.Subfamily(gamma, [[1, 2], [2, 4]]),
    r"statistic must be finite on the support": lambda: ig.ExponentialFamily(np.log, normal(0, 1)),
    r"statistic must give shape \(n, dim\)": lambda: ig.ExponentialFamily(np.mean, support=HALF),
    r"support \[0, 1\] is ambiguous": lambda: ig.ExponentialFamily(powers, support=[0, 1]),
    r"support must be given": lambda: ig.ExponentialFamily(powers, np.negative),
    r"base has no mass": lambda: ig.ExponentialFamily(powers, gamma(1, 1), (-2, -1)),
    r"at most 3 dimensions": lambda: ig.ExponentialFamily(lambda x: x, support=[(0, 1)] * 4),
    r"log_partition gives": lambda: rebuilt(gamma, HALF, log_partition=sum)([2, -1]),
    r"with one as start=": lambda: ig.ExponentialFamily(lambda x: x, stats.cauchy()).from_eta(1),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(ValueError, match=message):
        REFUSALS[message]()


def test_a_density_that_float64_cannot_resolve_is_not_guessed_at():
    with pytest.raises(ig.ConvergenceError, match="centre the statistic"):
        quadratic.from_theta(normal(1e7, 1).theta)
