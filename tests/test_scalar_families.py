"""Counts of trials, changes of variable, the inverse Gaussian and the von Mises, at full range."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from tests import oracles
from tests.models import assert_same_form, generators, random_point
from tests.oracles_scalar import family

von_mises, geometric, wald = ig.VonMises(), ig.Geometric(), ig.InverseGaussian()
COUNTS = [
    *map(ig.Binomial, (1, 300, 10**12)),
    ig.Multinomial(4, 1000),
    *map(ig.NegativeBinomial, (1e-6, 0.7, 39.5, 40, 1e6)),
    geometric,
]
WIDE = [*COUNTS, ig.InverseGamma(), wald, von_mises]
every_wide_model = pytest.mark.parametrize("model", WIDE, ids=repr)


def exact(values):
    return [mp.mpf(float(v)) for v in values] if np.ndim(values) else mp.mpf(float(values))


def assert_close(actual, expected, floor=0):
    assert abs(actual - float(expected)) <= 1e-12 * max(floor, abs(float(expected)))


def wide_point(model, rng, batch=()):
    return model.from_coords(random_point(model, rng, batch, reach=14).coords())


@pytest.mark.parametrize("model", [*WIDE, ig.LogNormal()], ids=repr)
@given(generators(8))
def test_kl_far_apart_and_one_ulp_apart(model, rng):
    p = wide_point(model, rng)
    for b in (wide_point(model, rng).coords(), np.nextafter(p.coords(), 0)):
        assert_close(ig.kl(p, model.from_coords(b)), oracles.kl(model, p.coords(), b))


@every_wide_model
@given(generators(8))
def test_density_potentials_score_and_fisher_over_twelve_decades(model, rng):
    p, oracle = wide_point(model, rng), family(model)
    x = np.minimum(p.sample(1, rng=rng)[0], 1e100)  # an inverse gamma can overflow
    with mp.workdps(100):
        a = exact(p.coords())
        assert_close(p.logpdf(x), oracle.logpdf(a, exact(x)), 1)
        assert_close(model.log_base(x), oracle.log_base(exact(x)), 1)
        assert_close(model.log_partition(p), oracle.psi(*a), 1)
        assert_close(model.dual_potential(p), oracle.dual_potential(a), 1)
        for chart in model.charts:
            forms = oracle.score_and_fisher(a, exact(x), chart)
            score, fisher = (np.array(form.tolist(), float) for form in forms)
            assert_same_form(ig.fisher(p, chart), fisher, 1e-12)
            for i, found in enumerate(p.score(x, chart=chart)):
                assert_close(found, score[i, 0], np.sqrt(fisher[i, i]))


@every_wide_model
@given(generators(2))
def test_entropy_over_twelve_decades(model, rng):
    p = wide_point(model, rng)
    with mp.workdps(100):
        assert_close(p.entropy(), family(model).entropy(*exact(p.coords())), model not in COUNTS)


@pytest.mark.parametrize("p", [ig.Binomial(10**15)(0.3), ig.NegativeBinomial(1e40)(0.3)], ids=repr)
def test_entropy_of_very_many_trials_is_that_of_a_normal(p):
    assert_close(p.entropy(), np.log(2 * np.pi * np.e * ig.fisher(p, "theta")[0, 0]) / 2)


@every_wide_model
def test_eta_is_inverted_over_twelve_decades(model):
    eta = wide_point(model, np.random.default_rng(0), (2000,)).eta
    assert_allclose(model.from_eta(eta).eta, eta, rtol=1e-13, atol=1e-15 * (model not in COUNTS))


@pytest.mark.parametrize("model", [wald, von_mises], ids=repr)
def test_kl_over_the_whole_range_of_floats(model):
    for a, b in 10 ** np.random.default_rng(0).uniform(-300, 300, (12, 2, 2)):
        if model == von_mises:
            a[0], b[0] = np.log(a[0]), np.log(b[0])
        for other in (b, a * [1, 1 + 1e-9]):
            kl = ig.kl(model.from_coords(a), model.from_coords(other))
            assert_allclose(kl, oracles.kl(model, a, other, 900), rtol=1e-12, atol=1e-307)


def test_repeated_trials_scale_the_divergences_of_one():
    one, many = ig.Categorical(3), ig.Multinomial(3, 16)
    a, b = [0.2, 0.3, 0.5], [0.6, 0.4, 0]
    assert ig.distance(many(a), many(b)) == 4 * ig.distance(one(a), one(b))
    states = one(a)._state, one(b)._state, np.array(0.3)
    with np.errstate(all="ignore"):
        assert many._bhattacharyya(*states) == 16 * one._bhattacharyya(*states)


def test_probabilities_of_zero_and_logits_beyond_underflow():
    coins = ig.Binomial(3)
    assert_array_equal(coins([[0], [1]]).pdf([0, 1, 3, 4]), [[1, 0, 0, 0], [0, 0, 1, 0]])
    assert_array_equal(coins([0, 1]).entropy(), 0)
    assert_allclose(coins.from_theta([800]).logpdf([0, 2, 3]), [-2400, np.log(3) - 800, 0])
    assert_allclose(coins.from_theta([40]).logpdf(3), -3 * np.exp(-40), rtol=1e-14)
    dice = ig.Multinomial(3, 3)([0.4, 0, 0.6])
    assert_allclose(dice.entropy(), coins(0.4).entropy())
    assert_allclose(dice.pdf([[1, 0, 2], [1, 1, 1], [1, 0, 1]]), [coins(0.4).pdf(1), 0, 0])
    assert ig.fit(coins, [3, 3]).point == coins(1)


def test_a_negative_binomial_keeps_its_digits_where_prob_rounds_to_one():
    model = ig.NegativeBinomial(2)
    p, q = model.from_eta([1e-30]), model.from_eta([4e-30])
    assert p.params["prob"] == 1
    assert_allclose(ig.kl(p, q), 1e-30 * (3 - np.log(4)), rtol=1e-14)
    assert_allclose(ig.distance(p, q), 2e-15, rtol=1e-14)
    assert_allclose(ig.geodesic(p, q)(0.5).eta, 2.25e-30, rtol=1e-14)
    theta = [[-1e-200], [-50], [-700]]
    assert_allclose(geometric.from_theta(theta).theta, theta, rtol=1e-15)


def test_a_narrow_log_normal_is_as_exact_as_the_logarithm_of_x():
    x = np.exp(3 + 1e-6 * np.arange(3))
    assert_allclose(
        ig.LogNormal()(3, 1e-6).logpdf(x), ig.Normal()(3, 1e-6).logpdf(np.log(x)) - np.log(x)
    )
    assert_allclose(ig.LogNormal().dual_potential(ig.LogNormal()(1e15, 1)), -1.4189385332046727)


@pytest.mark.parametrize("turns", [1, -7, 10**6, 10**12])
def test_means_whole_turns_apart_keep_their_digits(turns):
    a, b = [-np.pi, 5], [-np.pi + 2 * np.pi * turns, 5]
    assert_close(ig.kl(von_mises(*a), von_mises(*b)), oracles.kl(von_mises, a, b))


def test_any_real_number_is_an_angle():
    x = np.array([-4, 7, 1e9, 1e200])
    wrapped, p = np.arctan2(np.sin(x), np.cos(x)), von_mises(1, 2)
    assert_allclose(p.logpdf(x), p.logpdf(wrapped), rtol=1e-14)
    assert_allclose(p.score(x), p.score(wrapped), rtol=1e-13)
    assert_allclose(von_mises(x, 2).logpdf(1), p.logpdf(wrapped), rtol=1e-14)
    fits = [ig.fit(von_mises, data).point.coords() for data in (x, wrapped)]
    assert_allclose(*fits, rtol=1e-13)
    assert (abs(von_mises(x[:, None], [0, 1, 1e9]).sample(100, rng=0)) <= np.pi).all()


def test_the_uniform_distribution_is_an_ordinary_point():
    uniform = von_mises(2, 0)
    assert ig.kl(uniform, von_mises.from_eta([0, 0])) == 0
    assert_allclose(uniform.entropy(), np.log(2 * np.pi), rtol=1e-15)
    assert_allclose(ig.fisher(uniform, "theta"), np.eye(2) / 2, atol=1e-14)
    assert_allclose(uniform.score(0, chart="eta"), [2, 0], atol=1e-14)
    assert_allclose(ig.geodesic(uniform, von_mises(1, 4), "e")(0.25).coords(), [1, 1])


def test_concentrations_over_the_whole_range_of_floats():
    p = von_mises(1, 10.0 ** np.arange(-300, 301, 4))
    for kind in "em":
        assert_allclose(ig.geodesic(p, p, kind)(0.3).coords(), p.coords(), rtol=1e-13)
    narrow = ig.fit(von_mises, 3 + 2.0**-40 * np.array([-1, 1])).point
    assert_allclose(narrow.coords(), [3, 2.0**80], rtol=1e-13)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ig.Binomial(0), "n must be at least 1"),
        (lambda: ig.Multinomial(2, 2**53), r"n must be below 2\*\*53"),
        (lambda: ig.NegativeBinomial(0), "r must be finite and greater than 0"),
        (lambda: ig.LogNormal()(800, 1).to_scipy(), "mu must be in"),
        (lambda: geometric(1), r"prob must be finite and in \(0, 1\)"),
        (lambda: ig.Binomial(3).from_eta([3.001]), "Σ η ≤ n"),
        (lambda: ig.NegativeBinomial(3).from_eta([-4]), "η > 0"),
        (lambda: geometric.from_eta([1]), "η > 1"),
        (lambda: geometric.from_theta([0]), "θ < 0"),
        (lambda: wald.from_eta([2, 0.5]), r"η\[1\] > 1/η\[0\]"),
        (lambda: wald.from_theta([1, 1]), r"θ\[0\] < 0"),
        (lambda: von_mises.from_eta([0, 1]), r"\|η\| < 1"),
        (lambda: ig.fit(ig.Multinomial(2, 3), [[1, 2], [1, 1]]), r"data\[1\].*sum to 3"),
        (lambda: ig.fit(ig.LogNormal(), [1, 0]), r"data\[1\] must be finite and greater than 0"),
        (lambda: ig.fit(ig.NegativeBinomial(2), [0, 0]), "no maximum"),
        (lambda: ig.fit(geometric, [1, 1]), "no maximum"),
        (lambda: ig.fit(ig.InverseGamma(), [0.3] * 3), "no maximum"),
        (lambda: ig.fit(wald, [0.1] * 3), "no maximum"),
        (lambda: ig.fit(von_mises, [0.1] * 3), "no maximum"),
        (lambda: ig.geodesic(geometric(0.5), geometric(0.9))(3), "t = 3"),
        (lambda: ig.geodesic(wald(1, 1), wald(100, 1))(3), "t = 3"),
        (lambda: ig.geodesic(von_mises(0, 1), von_mises(0, 9), "m")(2), "t = 2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
