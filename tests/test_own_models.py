"""Gaussian models, curved families, new parameters and fixed ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import infogeo as ig
from tests.models import assert_same_form, every_model, random_point
from tests.own_models import COV, DECAY, OWN, T, correlated, decay, decay_slopes


def filling(model):
    names = [f"u{i}" for i in range(model.dim)]
    return ig.CurvedFamily(model, lambda **u: model.from_coords([u[n] for n in names]), names)


def white_axes(p):
    return np.linalg.inv(np.linalg.cholesky(ig.fisher(p)))


def assert_same_skewness(p, twin, copies=1):
    axes = white_axes(twin)
    exact = np.einsum("...abc,...ia,...jb,...kc->...ijk", ig.amari_chentsov(twin), *[axes] * 3)
    assert_allclose(p.model._skewness(p._state, axes), copies * exact, atol=1e-8)


@every_model
def test_a_curved_family_that_fills_a_model_has_its_skewness(model):
    p = random_point(model, np.random.default_rng(0), (2, 1))
    assert_same_skewness(filling(model).from_coords(p.coords()), p)


@pytest.mark.parametrize(
    ("mean", "cov", "twin", "copies"),
    [
        (lambda a: a, lambda b: b**2, ig.Normal(), 1),
        (lambda a: a + 0 * T, lambda b: b**2, ig.Normal(), 4),
        (lambda a: a, lambda b: b**2 + 0 * T, ig.Normal(), 4),
        (0, lambda a, b, c: [[a, b], [b, c]], ig.CenteredNormal(2), 1),
        (lambda a, b: [a, b], lambda c, d, e: [[c, d], [d, e]], ig.MultivariateNormal(2), 1),
    ],
)
def test_gaussian_models_have_the_skewness_of_normals(mean, cov, twin, copies):
    p = random_point(twin, np.random.default_rng(0), (3,))
    model = ig.GaussianModel(mean, cov, list("abcde"[: twin.dim]))
    assert_same_skewness(model.from_coords(p.coords()), p, copies)


@pytest.mark.parametrize(
    "name", ["unknown noise", "varying variances", "varying matrix", "binned counts", "genotypes"]
)
def test_skewness_is_the_mean_cube_of_the_score(name):
    model, rng, n = OWN[name][0], np.random.default_rng(0), 200_000
    p = model.from_coords([0.7, 0.4, 0.9][: model.dim])
    axes = rng.normal(size=(2, model.dim)) @ white_axes(p)
    scores = p.score(p.sample(n, rng=rng)) @ axes.T
    cubes = np.einsum("ni,nj,nk->nijk", scores, scores, scores)
    miss = model._skewness(p._state, axes) - cubes.mean(axis=0)
    assert (abs(miss) < 4 * cubes.std(axis=0) / n**0.5).all()


def test_constant_noise_has_no_skewness_and_needs_no_call():
    calls = []
    p = ig.GaussianModel(lambda a: calls.append(a) or a * T, COV, ["a"])([1, 2, 3])
    assert np.array_equal(p.model._skewness(p._state, np.ones((3, 2, 1))), np.zeros((3, 2, 2, 2)))
    assert calls == [1]


@every_model
def test_a_curved_family_that_fills_a_model_has_its_metric(model):
    p = random_point(model, np.random.default_rng(0))
    q = filling(model).from_coords(p.coords())
    assert_same_form(ig.fisher(q), ig.fisher(p), 1e-9)
    x = p.sample(3, rng=0)
    assert_allclose(q.score(x), p.score(x), rtol=1e-8, atol=1e-9)
    assert ig.kl(q, p) < 1e-25


def test_a_built_in_ambient_model_may_be_large():
    gaps = abs(np.subtract.outer(range(100), range(100)))
    cov, names = (lambda a, reach: a * np.exp(-gaps / reach)), ["a", "reach"]
    embed = lambda a, reach: {"mean": np.full(100, a), "cov": cov(a, reach)}  # noqa: E731
    p = ig.CurvedFamily(ig.MultivariateNormal(100), embed, names)(1, 3)
    assert_same_form(
        ig.fisher(p), ig.fisher(ig.GaussianModel(lambda a: a, cov, names)(1, 3)), 1e-10
    )


def test_an_ill_conditioned_ambient_model_does_not_look_flat():
    bound = ig.cramer_rao(OWN["gamma by its mean"][0](shape=1e14, mean=3))
    miss = abs(bound.sd / [2**0.5 * 1e14, 3e-7] - 1)
    assert (miss < 1e-10).all()
    assert (miss <= bound.sd_error).all()


@pytest.mark.parametrize("size", [2, 200])
@pytest.mark.parametrize("level", [1e-3, 1, 1e12])
def test_a_flat_direction_stays_flat_in_a_built_in_ambient_model(size, level):
    alpha = level * np.linspace(1, 2, size)
    model = ig.CurvedFamily(ig.Dirichlet(size), lambda a, b: {"alpha": a * b * alpha}, ["a", "b"])
    assert np.isinf(ig.cramer_rao(model(0.7, 1.9)).sd).all()


def test_the_error_of_a_curved_family_covers_the_rounding_of_its_frame():
    rates = np.geomspace(1e-250, 1e250, 40)
    p = ig.CurvedFamily(ig.Poisson(), lambda a: {"rate": a}, ["a"], jacobian=lambda: 1.0)(rates)
    assert (abs(ig.fisher(p)[:, 0, 0] - 1 / rates) <= ig.fisher_error(p)[:, 0, 0]).all()


def test_one_multipole_is_counted_once():
    sky = ig.GaussianModel(np.zeros(5), lambda power: power, {"power": (0, None)})
    assert_allclose(ig.fisher(sky(1)), 2.5, rtol=1e-10)


@pytest.mark.parametrize("n", [10, 100])
def test_autoregression_has_its_exact_information(n):
    lags, phi = abs(np.subtract.outer(range(n), range(n))), np.array([-0.8, 0, 0.5, 0.999])
    model = ig.GaussianModel(0, lambda phi: phi**lags / (1 - phi**2), {"phi": (-1, 1)})
    exact = (n - 1) / (1 - phi**2) + 2 * phi**2 / (1 - phi**2) ** 2
    assert_allclose(ig.fisher(model(phi))[:, 0, 0], exact, rtol=1e-8)


def test_probabilities_near_one_keep_their_digits():
    model = ig.CurvedFamily(ig.Bernoulli(), lambda z: ig.Bernoulli().from_theta([z]), ["z"])
    assert_allclose(ig.fisher(model(40)), np.exp(-40), rtol=1e-9)


def test_an_angle_may_wrap():
    def wrapped(angle):
        return {"mean": np.angle(np.exp(1j * angle)), "concentration": 2}

    found = ig.fisher(ig.CurvedFamily(ig.VonMises(), wrapped, ["angle"])(np.pi))
    assert_allclose(found, ig.fisher(ig.VonMises()(0, 2))[0, 0], rtol=1e-9)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_units_change_nothing(unit):
    def model(unit):
        return ig.GaussianModel(
            lambda height, rate: decay(height, rate / unit),
            lambda rate: correlated(rate / unit, unit**2),
            DECAY,
        )

    scaled = ig.fisher(model(unit)(2 * unit, unit)) * unit**2
    assert_same_form(scaled, ig.fisher(model(1)(2, 1)), 1e-9)


@pytest.mark.parametrize(
    "form",
    [
        lambda a, b: (a, b),
        lambda a, b: [a, b],
        lambda a, b: np.stack([a, b], axis=-1).tolist(),
        lambda a, b: np.stack([a, b], axis=-1),
        lambda a, b: {"rate": b, "height": a},
        lambda a, b: pd.DataFrame({"rate": b, "height": a}),
    ],
)
def test_supplied_derivatives_replace_differences(form):
    calls = []
    model = ig.GaussianModel(
        lambda height, rate: calls.append(rate) or decay(height, rate),
        COV,
        DECAY,
        jacobian=lambda height, rate: form(*decay_slopes(height, rate)),
    )
    slopes = np.array(decay_slopes(2, 1))
    assert_same_form(ig.fisher(model(2, 1)), slopes @ np.linalg.solve(COV, slopes.T), 1e-13)
    assert len(calls) == 1


def test_derivatives_of_a_covariance_or_an_embedding_may_be_supplied():
    gaps = abs(T[:, None] - T)
    arguments = 0, correlated, ["rate", "level"]
    slopes = lambda rate, level: (-gaps * correlated(rate, level), correlated(rate, 1))  # noqa: E731
    found = ig.fisher(ig.GaussianModel(*arguments, cov_jacobian=slopes)(1, 2))
    assert_same_form(found, ig.fisher(ig.GaussianModel(*arguments)(1, 2)), 1e-9)
    coin = ig.CurvedFamily(
        ig.Bernoulli(), lambda u: {"prob": u**2}, ["u"], jacobian=lambda u: 2 * u
    )
    assert_allclose(ig.fisher(coin(0.5)), 1 / (0.25 * 0.75), rtol=1e-14)


def test_labels_are_matched_by_name():
    order, names = [2, 0, 3, 1], np.array(list("abcd"))
    cov = pd.DataFrame(COV * np.outer(T, T), names, names)
    plain = ig.GaussianModel(decay, cov.to_numpy(), DECAY)(2, 1)
    labelled = ig.GaussianModel(
        lambda height, rate: pd.Series(decay(height, rate), names),
        cov.iloc[order, order[::-1]],
        DECAY,
    )(2, 1)
    assert_same_form(ig.fisher(labelled), ig.fisher(plain), 1e-12)
    t = pd.Series(T, names)
    supplied = ig.GaussianModel(lambda a: a * t, cov, ["a"], jacobian=lambda: {"a": t.iloc[order]})
    assert_allclose(ig.fisher(supplied(1)), T @ np.linalg.solve(cov, T), rtol=1e-13)
    assert_allclose(labelled.logpdf(pd.Series(T, names).iloc[order]), plain.logpdf(T), rtol=1e-13)


def test_labelled_bins_are_matched_by_name():
    def counts(order):
        exposure = pd.Series(T, list("abcd")).iloc[order]
        return ig.CurvedFamily(ig.Poisson(), lambda a: {"rate": a * exposure}, ["a"])(2)

    p, data = counts([0, 1, 2, 3]), pd.Series([1, 0, 5, 3], list("abcd"))
    assert p.logpdf(data[::-1]) == p.logpdf(data.to_numpy())
    with pytest.raises(ValueError, match="in one order"):
        ig.kl(p, counts([3, 2, 1, 0]))


def test_later_changes_to_the_covariance_do_not_reach_the_model():
    cov = np.ones(4)
    model = ig.GaussianModel(lambda a: a * T, cov, ["a"])
    cov *= 2
    assert_allclose(ig.fisher(model(1)), T @ T, rtol=1e-10)


def test_points_of_different_models_have_divergences():
    p = ig.GaussianModel(decay, COV, DECAY)(2, 1)
    q = ig.MultivariateNormal(4)(T, np.eye(4))
    assert_allclose(ig.kl(p, q), ig.kl(q.model(decay(2, 1), COV), q), rtol=1e-14)
    flat, sloped = (
        ig.GaussianModel(f, 1, ["a"])(1) for f in (lambda a: a + 0 * T, lambda a: a * T)
    )
    assert_allclose(ig.kl(flat, sloped), np.sum((T - 1) ** 2) / 2, rtol=1e-14)
    white = q.model(T, np.eye(4))
    assert_allclose(ig.kl(sloped, p), ig.kl(white, p), rtol=1e-14)
    assert ig.fix(ig.Normal(), sd=2)(1).to_scipy().std() == 2


def test_a_fixed_parameter_is_not_varied():
    model = ig.GaussianModel(lambda a, order: a * T ** int(order), 1, ["a", "order"])
    assert_allclose(ig.fisher(ig.fix(model, order=2)(1)), np.sum(T**4), rtol=1e-10)
    assert ig.fix(model, order=2) == ig.fix(model, order=2) != ig.fix(model, order=3)


def gaussian(mean=decay, cov=1, params=DECAY, **options):
    return ig.fisher(ig.GaussianModel(mean, cov, params, **options)(2, 1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gaussian(params=["height"]), TypeError, "mean needs rate"),
        (lambda: gaussian(params=[*DECAY, "typo"]), TypeError, "typo, which is no argument"),
        (lambda: gaussian(params={"height": 2, "rate": 1}), ValueError, r"range \(low, high\)"),
        (lambda: gaussian(params={"height": (3, 4), "rate": None}), ValueError, "height must be"),
        (lambda: gaussian(params=["rate", "rate"]), ValueError, "each once"),
        (lambda: gaussian(cov=[1, 1, 1]), ValueError, r"cov has shape \(3,\) and mean has \(4,\)"),
        (lambda: gaussian(cov=[1, 1, 0, 1]), ValueError, r"cov\[2\] must be positive"),
        (lambda: gaussian(cov=np.triu(COV)), ValueError, "cov must be a finite, symmetric"),
        (lambda: gaussian(cov=np.ones((4, 4))), ValueError, "positive definite"),
        (lambda: gaussian(cov=lambda rate: -rate), ValueError, "is -1.0 at height=2.0, rate=1.0"),
        (lambda: gaussian(lambda height, rate: T / (rate - 1)), ValueError, r"mean\[0\] must be"),
        (lambda: gaussian(lambda height, rate: T * 1j), TypeError, "real numbers"),
        (lambda: gaussian(lambda height, rate: None), TypeError, "mean must be a number"),
        (lambda: gaussian(lambda height, rate: T[: 3 + (rate == 1)]), ValueError, "shape may not"),
        (lambda: gaussian(jacobian=lambda: np.ones((2, 4))), ValueError, "along its last axis"),
        (lambda: gaussian(jacobian=lambda: np.ones((3, 2))), ValueError, "must give 4 values"),
        (lambda: gaussian(params=["rate", "height"], jacobian=decay_slopes), ValueError, "a dict"),
        (lambda: gaussian(cov_jacobian=decay_slopes), TypeError, "cov is no function"),
        (lambda: gaussian(jacobian=lambda: [[1, 2], [0, 3]]), ValueError, "square list"),
        (
            lambda: gaussian(pd.DataFrame(np.ones((3, 2))), lambda height, rate: rate),
            TypeError,
            "stack",
        ),
        (lambda: gaussian(accuracy=-1), ValueError, "accuracy must be"),
        (lambda: gaussian(executor=4), TypeError, "concurrent.futures"),
        (lambda: ig.CurvedFamily(ig.Poisson(), lambda a: a, ["a"])(1), TypeError, "give a point"),
        (lambda: ig.CurvedFamily(ig.Poisson, lambda a: a, ["a"]), TypeError, "must be a model"),
        (
            lambda: ig.fisher(ig.CurvedFamily(ig.Bernoulli(), lambda a: {"prob": a}, ["a"])(0)),
            ValueError,
            r"embed\(a=0.0\) is on the boundary",
        ),
        (
            lambda: ig.fisher(
                ig.CurvedFamily(
                    ig.fix(ig.MultivariateNormal(80), mean=np.zeros(80)),
                    lambda a: {"cov": a * np.eye(80)},
                    ["a"],
                )(1)
            ),
            ValueError,
            "up to 3,000 dimensions",
        ),
        (lambda: ig.fix(ig.Normal(), scale=1), ValueError, "no parameter scale"),
        (lambda: ig.fix(ig.Normal(), sd=-1), ValueError, "sd must be"),
        (lambda: ig.fix(ig.Normal(), sd=[1, 2]), ValueError, "not a batch"),
        (lambda: ig.fix(ig.Poisson(), rate=1), ValueError, "would be left"),
        (lambda: ig.reparametrize(ig.Poisson(), ["a", "b"], rate=lambda a: a), TypeError, "has b"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_step_to_invalid_parameters_of_the_ambient_is_only_a_failed_step():
    def counts(energy):
        return {"rate": 100 + energy + 300 * np.exp(-(((energy - 37.3) / 0.3) ** 2) / 2)}

    p = ig.CurvedFamily(ig.Poisson(), counts, ["energy"])(35.21)
    assert_allclose(ig.fisher(p), 1 / 135.21, rtol=1e-5)
