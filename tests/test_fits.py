"""Fits without a closed form: laws on every kind of model, NIST's regressions, and diagnoses."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig
from tests.models import generators, random_point
from tests.own_models import OWN, POSITIVE, every_own_model, genotypes

DATA = Path(__file__).parents[2] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.exists(), reason="the shared data folder is absent")
PERIODIC = OWN["heading"][0]  # whose likelihood has a maximum at every turn
T, Z = np.arange(1.0, 5), np.linspace(-2, 2, 20)


def log_normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


own_normal = ig.DensityModel(log_normal, ["mean", "sd"], (-np.inf, np.inf), broadcasts=True)
alleles = ig.CurvedFamily(ig.Categorical(3), genotypes, {"f": (0, 1)})


@every_own_model
@given(generators(1))
def test_a_fit_is_the_maximum_and_lies_near_the_truth(model, rng):
    p = random_point(model, rng, reach=0.3)
    x = p.sample(301, rng=rng)
    estimate = ig.fit(model, x, start=p if model is PERIODIC else None)
    assert_allclose(estimate.loglik, estimate.point.logpdf(x).sum(), rtol=1e-12)
    assert 0 <= estimate.loglik - p.logpdf(x).sum() < 12
    root = np.linalg.cholesky(ig.cramer_rao(estimate.point, 301).cov)
    moves = 1e-4 * np.r_[root.T, -root.T]
    around = model.from_coords(estimate.point.coords() + moves)
    assert (around.logpdf(x[:, None]).sum(axis=0) < estimate.loglik).all()


@every_own_model
@given(generators(1))
def test_weights_count_observations_and_groups_are_separate_fits(model, rng):
    p = random_point(model, rng, reach=0.3)
    x, counts, groups = p.sample(240, rng=rng), rng.integers(3, size=240), np.arange(240) >= 90
    estimate = ig.fit(model, x, weights=counts, groups=groups, start=p)
    for i in range(2):
        alone = ig.fit(model, x[groups == i].repeat(counts[groups == i], axis=0), start=p)
        assert_allclose(estimate.point[i].coords(), alone.point.coords(), rtol=1e-7, atol=1e-8)
        assert_allclose(estimate.loglik[i], alone.loglik, rtol=1e-11)


def regression(name, start, units=1.0, scale=1.0):
    """Fit one of NIST's, with the data times `units` and the parameters times `scale`."""
    problem = json.loads((DATA / "nist_strd_nls.json").read_text())[name]
    names, x = [f"b{i}" for i in range(len(problem[start]))], np.array(problem["x"])
    formula = eval(f"lambda b, x: {problem['formula']}")

    def mean(**b):
        return units * formula([b[key] / scale for key in names], x)

    first = dict(zip(names, scale * np.array(problem[start]), strict=True))
    estimate = ig.fit(
        ig.GaussianModel(mean, None, names), units * np.array(problem["y"]), start=first
    )
    assert_allclose(estimate.point.coords()[:-1] / scale, problem["certified"], rtol=1e-7)


@needs_data
@pytest.mark.parametrize(
    "name", ["BoxBOD", "Eckerle4", "ENSO", "MGH09", "Bennett5", "Rat43", "Thurber"]
)
def test_hard_regressions_from_their_far_starts(name):
    regression(name, "start1")


@needs_data
@pytest.mark.parametrize("start", ["start1", "start2"])
def test_like_terms_keep_the_places_that_the_start_gave_them(start):
    regression("Lanczos2", start)


@needs_data
@pytest.mark.parametrize(("units", "scale"), [(1e6, 1), (1e-6, 1e6), (1, 1e-6)])
def test_units_change_nothing(units, scale):
    regression("BoxBOD", "start1", units, scale)
    regression("Hahn1", "start2", units, scale)


@needs_data
def test_published_fits():
    waiting = np.loadtxt(DATA / "old_faithful.csv", delimiter=",", skiprows=1)[:, -1]

    def two_normals(x, w, a, b, s, t):
        return np.logaddexp(np.log(w) + log_normal(x, a, s), np.log1p(-w) + log_normal(x, b, t))

    ranges = {"w": (0, 1), "a": None, "b": None, "s": POSITIVE, "t": POSITIVE}
    mixture = ig.DensityModel(two_normals, ranges, (-np.inf, np.inf))
    found = ig.fit(mixture, waiting, start={"w": 0.5, "a": 50, "b": 90, "s": 10, "t": 10})
    expected = [0.360886, 54.61486, 80.09107, 5.87122, 5.86773]
    assert_allclose(found.point.coords(), expected, rtol=1e-6)


@pytest.mark.parametrize(("mean", "sd"), [(1e3, 1e-2), (1e-6, 1e-7)])
def test_a_density_finds_its_own_start_in_any_units(mean, sd):
    x = np.random.default_rng(0).normal(mean, sd, 100)
    assert_allclose(ig.fit(own_normal, x).point.coords(), [x.mean(), x.std()], rtol=1e-10)


@pytest.mark.parametrize(
    ("model", "family"),
    [
        (ig.LocationScale(stats.gumbel_r()), stats.gumbel_r),
        (ig.Logistic(), stats.logistic),
        (ig.Laplace(), stats.laplace),
        (ig.ScipyModel(stats.laplace), stats.laplace),
    ],
)
def test_fits_agree_with_scipy_even_at_a_kink(model, family):
    x = 20 + 5 * np.random.default_rng(0).standard_t(5, 201)
    assert_allclose(ig.fit(model, x).point.coords(), family.fit(x), rtol=1e-7)


def test_a_fit_crosses_the_tails_of_a_narrow_density():
    model, x = ig.fix(ig.Cauchy(), scale=0.1), [-10, -10.1, -9.9, 0, 10, 20, 30]
    p = ig.fit(model, x, start={"loc": 3}).point
    assert abs(p.score(x).sum()) < 1e-8 and p.logpdf(x).sum() > model(3).logpdf(x).sum()


def test_a_product_is_fitted_factor_by_factor():
    x = np.c_[[0.3, 1.2, -4, 2, 0.7], [1, 0, 3, 2, 4]]
    both, first = ig.fit(ig.Product(ig.Student(4), ig.Poisson()), x), ig.fit(ig.Student(4), x[:, 0])
    assert_allclose(both.point.coords(), [*first.point.coords(), 2])
    assert_allclose(both.loglik, first.loglik + stats.poisson(2).logpmf(x[:, 1]).sum())


def test_exact_data_saddles_and_noise_do_not_stop_a_fit():
    def decay(a, b):
        return a * np.exp(-b * T)

    exact = ig.fit(ig.GaussianModel(decay, None, ["a", "b"]), decay(3, 0.4))
    assert_allclose(exact.point.coords(), [3, 0.4, 0], atol=1e-14)
    assert exact.on_bound == ("noise_sd",)
    square = ig.GaussianModel(lambda a: a * a * T, 1, ["a"])
    assert_allclose(abs(ig.fit(square, 4 * T, start={"a": 0}).point.coords()), 2)
    assert abs(ig.fit(square, -T, start={"a": 1}).point.coords()) < 1e-7
    rng, y = np.random.default_rng(0), decay(3, 0.4) + np.array([0.01, -0.01, 0.02, 0])
    rough, smooth = (
        ig.fit(ig.GaussianModel(mean, 1e-4, ["a", "b"]), y, start={"a": 1, "b": 1})
        for mean in (lambda a, b: decay(a, b) * (1 + 1e-5 * rng.normal(size=4)), decay)
    )
    assert (abs(rough.point.coords() - smooth.point.coords()) < 0.02 * smooth.sd).all()


@pytest.mark.parametrize(
    ("model", "data", "value"),
    [
        (ig.GaussianModel(lambda a: a, 4, {"a": (-1, 1)}), 6.0, 1),
        (alleles, [0, 0, 0], 1),
        (alleles, [2, 2], 0),
        (
            ig.DensityModel(lambda x, f: np.log((1 + f * x) / 2), {"f": (-1, 1)}, (-1, 1)),
            [0.2, 0.9, -0.1],
            1,
        ),
        (ig.mixture_segment(ig.Normal()(0, 1), ig.Normal()(3, 1)), [-1, 0.5, 0], 0),
    ],
)
def test_an_estimate_on_a_bound_is_exactly_there(model, data, value):
    estimate = ig.fit(model, data)
    assert estimate.point.coords() == value and estimate.on_bound == model.names


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (ig.Student(3), [2, 2, 2], "all equal"),
        (ig.Laplace(), [2], "all equal"),
        (ig.Cauchy(), [2, 2, 2, 2, 3, 1], "scale tends to 0"),
        (
            ig.CurvedFamily(ig.Bernoulli(), lambda b: {"prob": special.expit(b * Z)}, ["b"]),
            Z > 0,
            "b tends to inf",
        ),
        (ig.CurvedFamily(ig.Poisson(), lambda a: {"rate": np.exp(a + Z)}, ["a"]), 0 * Z, "keeps"),
        (
            ig.CurvedFamily(
                ig.Poisson(), lambda a, b: {"rate": np.exp(a + b * (Z > 0))}, ["a", "b"]
            ),
            3 * (Z < 0),
            "b tends to -inf",
        ),
        (ig.GaussianModel(lambda v, k: v * T / (k + T), 1, ["v", "k"]), T**1.2, "v, k"),
    ],
)
def test_a_fit_that_does_not_exist_says_why(model, data, message):
    with pytest.raises(ValueError, match=f"does not exist.*{message}"):
        ig.fit(model, data)


def test_one_failed_group_is_named_or_left_out():
    x, groups = [1, 2, 4, 5, 5], list("aaabb")
    with pytest.raises(ValueError, match="group b"):
        ig.fit(ig.Logistic(), x, groups=groups)
    loglik = ig.fit(ig.Logistic(), x, groups=groups, on_failure="nan").loglik
    assert_allclose(loglik, [ig.fit(ig.Logistic(), x[:3]).loglik, np.nan])


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ([1, 2], "start must be a point, or a dict"),
        ({"centre": 1}, "start has centre"),
        ({"scale": -1}, r"start\['scale'\] must be finite and greater than 0"),
        ({"loc": [1, 2]}, "start is a batch"),
        (ig.Normal()(0, 1), "start must belong"),
    ],
)
def test_a_bad_start_is_named(start, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ig.fit(ig.Cauchy(), [1, 2, 4], start=start)
