"""Projections of distributions onto models, in both directions of KL."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig

NORMAL, GAMMA = ig.Normal(), ig.Gamma()
SKEWED, COUNTS = GAMMA(shape=4, rate=2), ig.Binomial(10)(prob=0.3)
PAIR = ig.MultivariateNormal(2)(mean=[1, 2], cov=[[2, 1], [1, 1]])
PEAKS = ig.mixture_segment(NORMAL(-10, 1), NORMAL(10, 0.5))
TIMES = np.linspace(0, 1, 20)
WAVE = ig.MultivariateNormal(20)(np.sin(TIMES), 0.01 * np.eye(20))
ROOT = np.random.default_rng(0).normal(size=(50, 80))
MEAN, COV = ROOT[:, 0], ROOT @ ROOT.T / 80
WIDE = ig.MultivariateNormal(50)(MEAN, COV)


def line():
    return ig.GaussianModel(lambda a, b: a + b * TIMES, None, ["a", "b"])


def log_normal_density(x, m, s):
    return -(((x - m) / s) ** 2) / 2 - np.log(s * np.sqrt(2 * np.pi))


FLAT = {
    "normal": (SKEWED, NORMAL),
    "log-normal": (SKEWED, ig.LogNormal()),
    "from SciPy": (stats.weibull_min(2), GAMMA),
    "counts": (COUNTS, ig.Poisson()),
    "subfamily": (SKEWED, ig.Subfamily(GAMMA, [0, -1], origin=[2, 0])),
    "home-made": (SKEWED, ig.ExponentialFamily(lambda x: -x, None, (0, np.inf))),
    "mixture": (PEAKS(t=0.3), NORMAL),
    "product": (ig.Product(GAMMA, GAMMA)(4, 2, 3, 1), ig.Product(NORMAL, ig.Exponential())),
    "centred": (PAIR, ig.CenteredNormal(2)),
}
CURVED = {
    "logistic": (NORMAL(1, 2), ig.Logistic()),
    "fixed": (SKEWED, ig.fix(GAMMA, rate=1)),
    "curved": (NORMAL(2, 1), ig.CurvedFamily(NORMAL, lambda a: NORMAL(a, a), {"a": (0.1, 9)})),
    "gaussian": (WAVE, line()),
    "segment": (NORMAL(1, 9), PEAKS),
    "product": (PAIR, ig.Product(NORMAL, ig.fix(NORMAL, mean=3))),
    "counts": (ig.Poisson()(3), ig.NegativeBinomial(5)),
}


@pytest.mark.parametrize(("p", "model"), FLAT.values(), ids=FLAT)
def test_pythagoras_holds_for_the_m_projection_onto_an_exponential_family(p, model):
    found = ig.project(p, model)
    other = model.from_theta(1.3 * found.point.theta)
    assert (found.kind, found.point.model, found.on_bound) == ("m", model, False)
    assert_allclose(found.kl + ig.kl(found.point, other), ig.kl(p, other), rtol=1e-9)


def test_pythagoras_holds_for_the_e_projection_onto_a_mixture_segment():
    p, segment = NORMAL(0.4, 1.5), ig.mixture_segment(NORMAL(-1, 1), NORMAL(1, 1))
    found, other = ig.project(p, segment, kind="e"), segment(t=[0.1, 0.9])
    assert_allclose(ig.kl(other, found.point) + found.kl, ig.kl(other, p), rtol=1e-9)


@pytest.mark.parametrize("kind", "me")
@pytest.mark.parametrize(("p", "model"), CURVED.values(), ids=CURVED)
def test_no_neighbour_is_nearer(p, model, kind):
    found = ig.project(p, model, kind=kind)
    moves = 1e-4 * np.eye(model.dim) / np.sqrt(ig.fisher(found.point).diagonal())
    near = model.from_coords(found.point.coords() + np.stack([0 * moves, moves, -moves]))
    here, up, down = ig.kl(p, near) if kind == "m" else ig.kl(near, p)
    assert_allclose(here, found.kl, rtol=1e-9)
    assert (np.minimum(up, down) > here).all()
    assert_allclose((up - down) / 2e-4, 0, atol=1e-6)


@pytest.mark.parametrize("kind", "me")
@pytest.mark.parametrize("p", [SKEWED, WIDE, PEAKS(t=0.2), ig.Cauchy()([1, 2], 3)], ids=range(4))
def test_a_member_stays_where_it_is(p, kind):
    found = ig.project(p, p.model, kind=kind)
    assert found.point == p
    assert_allclose(found.kl, 0, atol=1e-18)


@pytest.mark.parametrize(
    ("p", "model", "kind", "expected"),
    [
        (SKEWED, ig.Exponential(), "m", [0.5]),
        (SKEWED, ig.LogNormal(), "m", [special.psi(4) - np.log(2), special.polygamma(1, 4) ** 0.5]),
        (GAMMA(1e10, 1), NORMAL, "m", [1e10, 1e5]),
        (GAMMA(0.01, 1), NORMAL, "m", [0.01, 0.1]),
        (stats.logistic(1e8), NORMAL, "m", [1e8, np.pi / 3**0.5]),
        (stats.norm(1e8), NORMAL, "m", [1e8, 1]),
        (ig.LogNormal()(0, 3), NORMAL, "m", [np.exp(4.5), np.sqrt(np.exp(9) * np.expm1(9))]),
        (stats.t(2.5, loc=1), NORMAL, "m", [1, 5**0.5]),
        (NORMAL(3, 2), ig.Laplace(), "m", [3, np.sqrt(8 / np.pi)]),
        (NORMAL(3, 2), ig.Laplace(), "e", [3, 2**0.5]),
        (SKEWED, ig.ScipyModel(stats.norm), "m", [2, 1]),
        (
            SKEWED,
            ig.DensityModel(log_normal_density, {"m": None, "s": (0, None)}, (None, None)),
            "m",
            [2, 1],
        ),
        (SKEWED, ig.Exponential(), "e", [0.5]),
        (NORMAL(0, 1), ig.Exponential(), "e", [2**0.5]),
        (ig.Poisson()(1e-5), ig.NegativeBinomial(3), "m", [3 / (3 + 1e-5)]),
        (ig.Poisson()(3), ig.Categorical(3), "e", [2 / 17, 6 / 17]),
        (ig.maxent([1, 2, 3, 4, 5, 6], 4.5), ig.Binomial(5), "m", [0.7]),
        (PAIR, ig.Product(NORMAL, ig.fix(NORMAL, mean=2)), "e", [1, 1, 0.5**0.5]),
        (
            stats.multivariate_t([1, 2], [[2, 1], [1, 1]], df=6),
            PAIR.model,
            "m",
            [1, 2, 3, 1.5, 1.5],
        ),
    ],
)
def test_known_answers(p, model, kind, expected):
    assert_allclose(ig.project(p, model, kind=kind).point.coords(), expected, rtol=1e-9)


def test_a_normal_in_many_dimensions_has_closed_forms():
    product, log_det = ig.Product(*[NORMAL] * 50), np.linalg.slogdet(COV).logabsdet
    for kind, variances in (("m", COV.diagonal()), ("e", 1 / np.linalg.inv(COV).diagonal())):
        found = ig.project(WIDE, product, kind=kind)
        assert_allclose(found.point.coords(), np.c_[MEAN, variances**0.5].ravel(), rtol=1e-13)
        assert_allclose(found.kl, abs(np.log(variances).sum() - log_det) / 2, rtol=1e-13)
        back = ig.project(found.point, WIDE.model)
        assert_allclose(back.point.params["cov"], np.diag(variances), rtol=1e-13)
    for kind, cov in (("m", COV + np.outer(MEAN, MEAN)), ("e", COV)):
        assert_allclose(ig.project(WIDE, ig.CenteredNormal(50), kind=kind).point.params["cov"], cov)
    origin = WIDE.model(0 * MEAN, np.eye(50))
    shifts = ig.Subfamily(WIDE.model, np.eye(WIDE.model.dim, 50), origin)
    assert_allclose(ig.project(WIDE, shifts).point.coords(), MEAN, rtol=1e-12)


def test_a_mixture_keeps_its_spread_far_from_zero():
    mixture = ig.mixture_segment(NORMAL(1e8, 1), NORMAL(1e8 + 2, 1))
    found = ig.project(mixture(t=[0, 0.5]), NORMAL)
    assert_allclose(found.point.coords(), [[1e8, 1], [1e8 + 1, 2**0.5]], rtol=1e-15)


def test_a_divergence_beyond_quadrature_does_not_cost_the_point():
    found = ig.project(ig.mixture_segment(WIDE, WIDE.model(-MEAN, COV))(t=0.5), WIDE.model)
    assert_allclose(found.point.params["cov"], COV + np.outer(MEAN, MEAN), atol=1e-14)
    assert "kl=" not in repr(found)
    with pytest.raises(ValueError, match="needs quadrature"):
        _ = found.kl


def test_a_signal_is_projected_by_least_squares():
    slope, intercept = np.polyfit(TIMES, np.sin(TIMES), 1)
    misfit = np.var(np.sin(TIMES) - slope * TIMES)
    for kind, variance in (("m", 0.01 + misfit), ("e", 0.01)):
        found = ig.project(WAVE, line(), kind=kind)
        assert_allclose(found.point.coords(), [intercept, slope, variance**0.5], rtol=1e-9)


def test_the_e_projection_takes_the_heavier_peak_unless_it_starts_on_the_other():
    found = ig.project(PEAKS(t=[0.4, 0.6]), NORMAL, kind="e")
    assert_allclose(found.point.coords(), [[-10, 1], [10, 0.5]], rtol=1e-9)
    assert_allclose(found.kl, -np.log(0.6), rtol=1e-9)
    for start in ({"mean": -9, "sd": 2}, {"mean": -9}, NORMAL(-9, 2)):
        assert_allclose(ig.project(PEAKS(t=0.6), NORMAL, kind="e", start=start).kl, -np.log(0.4))


def test_batches_and_labels_are_kept():
    shapes = np.array([[2.0, 3.0]])
    found = ig.project(stats.gamma(shapes), NORMAL)
    assert_allclose(found.point.params["sd"], shapes**0.5, rtol=1e-9)
    assert found.kl.shape == found.on_bound.shape == (1, 2)
    assert ig.project(GAMMA(np.ones(0), 1), NORMAL).kl.shape == (0,)
    labelled = PAIR.model(pd.Series({"b": 1.0, "a": 2.0}), np.diag([4, 9]))
    found = ig.project(labelled, ig.Product(a=NORMAL, b=NORMAL))
    assert_allclose(found.point.coords(), [2, 3, 1, 2])
    assert found.kl == 0
    assert ig.project(labelled, ig.CenteredNormal(2)).point.logpdf(pd.Series({"a": 1, "b": 3})) == (
        ig.CenteredNormal(2)([[5, 2], [2, 13]]).logpdf([3, 1])
    )


def test_bounds_are_reported():
    segment = ig.mixture_segment(NORMAL(0, 1), NORMAL(1, 1))
    found = ig.project(NORMAL([-1, 0.5, 2], 1), segment)
    assert_allclose(found.point.params["t"], [0, 0.5, 1])
    assert found.on_bound.tolist() == [True, False, True]
    assert "on_bound=True" in repr(ig.project(ig.Binomial(2)(0.3), ig.Categorical(4)))


REFUSALS = [
    (NORMAL(0, 1), GAMMA, "m", "supports allow no finite"),
    (NORMAL(-100, 1), GAMMA, "m", "supports allow no finite"),
    (NORMAL(100, 1), GAMMA, "m", "supports allow no finite"),
    (SKEWED, NORMAL, "e", "supports allow no finite"),
    (ig.Poisson()(1), ig.Binomial(30), "m", "supports allow no finite"),
    (ig.Binomial(3)([0, 0.5]), ig.Bernoulli(), "m", r"p\[1\] has no .* supports"),
    (stats.cauchy(), NORMAL, "m", "p has infinite moments"),
    (stats.t(2), NORMAL, "m", "p has infinite moments"),
    (NORMAL(0, 1), ig.Cauchy(), "e", "q has infinite moments"),
    (COUNTS, NORMAL, "m", "both discrete or both continuous"),
    (PAIR, NORMAL, "e", r"shape \(2,\) in one"),
    (PAIR, line(), "m", r"shape \(2,\) in one"),
    (SKEWED, NORMAL, "x", "kind must be"),
]


@pytest.mark.parametrize(("p", "model", "kind", "message"), REFUSALS)
def test_what_does_not_exist_is_refused(p, model, kind, message):
    with pytest.raises(ValueError, match=message):
        ig.project(p, model, kind=kind)


def test_a_singular_metric_gives_no_point():
    with pytest.raises(ig.ConvergenceError, match="singular in float64"):
        ig.project(WAVE, ig.GaussianModel(lambda a, b: (a + b) * TIMES, 1, ["a", "b"]))


def test_bad_arguments_are_named():
    with pytest.raises(TypeError, match="p must be a point"):
        ig.project([1, 2], NORMAL)
    with pytest.raises(ValueError, match="start must belong to Normal"):
        ig.project(SKEWED, NORMAL, start=SKEWED)
    with pytest.raises(TypeError, match="start goes with a model"):
        ig.project(None, ig.MixtureFamily([0, 1], 0.5), start={})
