"""Fits of exponential families: groups, estimates that do not exist, and sufficient statistics."""

import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from infogeo import sufficient_statistics as statistics
from tests.models import MODELS, assert_same_point, every_model, random_point

normal, gamma, poisson, plane = ig.Normal(), ig.Gamma(), ig.Poisson(), ig.MultivariateNormal(2)
tilts = next(model for model in MODELS if isinstance(model, ig.ExponentialFamily))


def assert_same_fit(ours, theirs, tolerance=1e-12):
    assert_allclose(ours.point.coords(), theirs.point.coords(), rtol=tolerance)
    assert_allclose(ours.loglik, theirs.loglik, rtol=tolerance)
    assert_allclose(ours.n, theirs.n, rtol=1e-14)


def grouped_data(model):
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat([7, -2, 3, 40], [130, 70, 100, 40]))
    x = random_point(model, rng, reach=0.5).sample(len(groups), rng=rng)
    return x, groups, rng.integers(0, 4, len(x))


@every_model
def test_groups_are_fitted_as_if_alone(model):
    x, groups, counts = grouped_data(model)
    for weights in (None, counts):
        estimate = ig.fit(model, x, weights=weights, groups=groups)
        for i, label in enumerate([-2, 3, 7, 40]):
            repeats = (groups == label) * (1 if weights is None else weights)
            alone = ig.fit(model, np.repeat(x, repeats, axis=0))
            assert_same_point(estimate.point[i], alone.point)
            assert_allclose(
                [estimate.loglik[i], estimate.n[i]], [alone.loglik, alone.n], rtol=1e-12
            )


@every_model
def test_chunks_add_up_to_the_whole(model):
    x, groups, weights = grouped_data(model)
    weights[:3] = 0, 1, 1
    chunks = np.split(np.arange(len(x)), [0, 1, 2, 3, 9, 200])
    for data, labels in ((x, groups), (x, None), (np.stack([x, x[::-1]], axis=1), None)):
        total = sum(
            statistics(
                model, data[i], weights=weights[i], groups=labels if labels is None else labels[i]
            )
            for i in chunks
        )
        whole = ig.fit(model, data, weights=weights, groups=labels)
        assert_same_fit(ig.fit(model, total), whole, 1e-11)
        assert_allclose(total.mean, whole.point.eta, atol=1e-12)
    assert_allclose(statistics(model, x[:1]).mean, model.statistic(x[0]), atol=1e-13)


@every_model
def test_a_fit_that_does_not_exist_spares_the_others(model):
    x, groups, _ = grouped_data(model)
    x[groups == 3] = 0 if model in (poisson, tilts) else x[0]
    whole = statistics(model, x, groups=groups)
    for estimate in (
        ig.fit(model, x, groups=groups, on_failure="nan"),
        ig.fit(model, whole, on_failure="nan"),
    ):
        rest = ig.fit(model, x[groups != 3], groups=groups[groups != 3])
        assert_same_point(estimate.point[[0, 2, 3]], rest.point)
        assert_allclose(estimate.loglik[[0, 2, 3]], rest.loglik, rtol=1e-12)
        if np.isnan(estimate.loglik[1]):
            assert all(np.isnan(value[1]).all() for value in estimate.point.params.values())
            with pytest.raises(ValueError, match="no maximum likelihood for group 3: "):
                ig.fit(model, x, groups=groups)
        else:
            assert_allclose(estimate.point[1].eta, whole.mean[1], atol=1e-12)


def exact_fit(model, x):
    with mpmath.workdps(60):
        y = [mpmath.mpf(value) for value in x]
        if model == ig.LogNormal():
            y = [mpmath.log(value) for value in y]
        elif model == ig.InverseGamma():
            y = [1 / value for value in y]
        mean = mpmath.fsum(y) / len(y)
        if isinstance(model, ig.Normal):
            return mean, mpmath.sqrt(mpmath.fsum((value - mean) ** 2 for value in y) / len(y))
        if model == ig.InverseGaussian():
            return mean, len(y) / mpmath.fsum(1 / value - 1 / mean for value in y)
        shape = 0.5 / (mpmath.log(mean) - mpmath.fsum(map(mpmath.log, y)) / len(y))  # for ≥ 1e16
        return shape, shape / mean


def in_chunks(model, x):
    return ig.fit(model, sum(statistics(model, part) for part in np.array_split(x, 150)))


@pytest.mark.parametrize("mean", [1e9, 1e13])
@pytest.mark.parametrize(
    "model", [normal, gamma, ig.LogNormal(), ig.InverseGamma(), ig.InverseGaussian()], ids=repr
)
def test_a_large_mean_costs_no_digits(model, mean):
    x = mean + np.sort(np.random.default_rng(1).normal(size=400))
    whole, exact = ig.fit(model, x), exact_fit(model, x)
    assert_allclose(whole.point.coords(), np.array(exact, float), rtol=1e-14)
    merged = in_chunks(model, x)
    assert_allclose(merged.point.coords(), whole.point.coords(), rtol=1e-14)
    # Statistics give the maximum itself, and a sum over data is taken at the rounded mean.
    rounding = float(exact[0] - whole.point.coords()[0]) / x.std()
    shortfall = len(x) * rounding**2 / 2 if model == ig.InverseGaussian() else 0
    assert_allclose(merged.loglik, whole.loglik + shortfall, rtol=1e-13)


def test_narrow_vectors_shares_and_counts_keep_their_digits():
    noise = np.random.default_rng(2).normal(size=(400, 2)) @ [[1, 0.5], [0, 1]]
    x = 1e9 + noise
    assert_allclose(
        in_chunks(plane, x).point.params["cov"], np.cov((x - 1e9).T, ddof=0), rtol=1e-14
    )
    for model, data, tolerance in [
        (plane, x, 1e-14),
        (ig.Beta(), 0.3 + 1e-10 * noise[:, 0], 1e-13),
        (ig.Wishart(2), 1e9 * np.eye(2) + noise[:, :, None] * noise[:, None], 1e-12),
        (ig.Product(normal, ig.Product(gamma)), x, 1e-14),
        (poisson, np.round(1e9 + 3e4 * noise[:, 0]), 1e-12),
        (ig.Binomial(10**10), np.round(1e9 + 3e4 * noise[:, 0]), 1e-12),
    ]:
        assert_same_fit(in_chunks(model, data), ig.fit(model, data), tolerance)


@pytest.mark.parametrize("model", [gamma, ig.Beta()], ids=repr)
def test_long_data_are_checked_and_summed_in_parts(model):
    x = model(2, 3).sample(150_001, rng=0)
    for weights in (None, np.arange(len(x)) % 3):
        mean = [np.average(row, weights=weights) for row in model.statistic(x).T.copy()]
        assert_allclose(ig.fit(model, x, weights=weights).point.eta, mean, rtol=1e-14)
    for bad in (np.nan, -1, np.inf, 0):
        x[140_000] = bad
        with pytest.raises(ValueError, match=r"data\[140000\] must be"):
            ig.fit(model, x)


@pytest.mark.parametrize(
    "model",
    [m for m in MODELS if getattr(m.support, "integer", False) or m == tilts],
    ids=repr,
)
def test_the_likelihood_of_discrete_data_is_a_divergence_and_an_entropy(model):
    x = grouped_data(model)[0]
    values, counts = np.unique(x, return_counts=True)
    estimate = ig.fit(model, x)
    # One more category holds all the values that were not seen.
    simplex, probs = ig.Categorical(len(values) + 1), estimate.point.pdf(values)
    empirical = simplex(np.r_[counts / len(x), 0])
    fitted = simplex(np.r_[probs, max(1 - probs.sum(), 0)])
    expected = ig.kl(empirical, fitted) + empirical.entropy()
    assert_allclose(-estimate.loglik / len(x), expected, rtol=1e-13)


@pytest.mark.parametrize(
    "model",
    [
        normal,
        gamma,
        ig.Beta(),
        ig.LogNormal(),
        ig.InverseGamma(),
        ig.InverseGaussian(),
        ig.VonMises(),
        ig.MultivariateNormal(1),
        ig.Wishart(1),
        ig.Subfamily(gamma),
    ],
    ids=repr,
)
def test_rounding_is_not_a_spread(model):
    values = np.r_[0.3, 0.7, np.random.default_rng(3).uniform(0.01, 0.999, 200)]
    for x in ([values] * 7, [values, np.nextafter(values, 1), values]):
        x = np.reshape(x, (len(x), -1, *model.support.shape))
        for data in (x, statistics(model, x[:2]) + statistics(model, x[2:])):
            assert np.isnan(ig.fit(model, data, on_failure="nan").loglik).all()


@pytest.mark.parametrize("mean", [0, 1e3, 1e9])
def test_collinear_columns_have_no_fit(mean):
    x = mean + np.random.default_rng(4).normal(size=(50, 100, 2))
    x, space = np.dstack([x, x @ [0.1, 0.7]]), ig.MultivariateNormal(3)
    for data in (x, sum(statistics(space, part) for part in np.split(x, 25))):
        assert np.isnan(ig.fit(space, data, on_failure="nan").loglik).all()
    x[0, :, 2] += 1e-3
    assert np.isfinite(ig.fit(space, x).loglik).all()


def test_an_empty_category_gives_a_point_on_the_boundary():
    three = ig.Categorical(3)
    total = sum(statistics(three, [1], weights=[w], groups=["a"]) for w in (0.1, 0.2, 0.7, 0.3))
    estimate = ig.fit(three, total + statistics(three, [0, 2], groups=["b", "b"]))
    assert estimate.point == three([[0, 1, 0], [0.5, 0, 0.5]])
    assert_allclose(estimate.loglik, [0, -np.log(4)])


@pytest.mark.parametrize("repeats", [1, 3000])
@pytest.mark.parametrize(
    "labels",
    [[9, 5, 6], [10**15, -3, 0], [2.5, -1, 0.5], ["z", "a", "ab"], np.array([127, -128, 0], "i1")],
    ids=str,
)
def test_every_kind_of_label_gives_sorted_fits(labels, repeats):
    x, groups = np.tile([6, 1, 3, 8, 3, 5], repeats), np.tile(labels, 2 * repeats)
    unused = pd.Categorical(groups, [*labels[::-1], "unused"])
    for given in (groups, groups.tolist(), groups.astype(object), pd.Series(groups), unused):
        assert ig.fit(poisson, x, groups=given).point == poisson([2, 4, 7])
        assert_array_equal(statistics(poisson, x, groups=given).groups, np.sort(labels))


def test_many_strings_are_told_apart():
    labels = np.random.default_rng(5).integers(0, 20_000, 30_000).astype(str)
    found = statistics(normal, np.ones(len(labels)), groups=labels)
    assert_array_equal([found.groups, found.n.astype(int)], np.unique(labels, return_counts=True))


def test_labels_are_matched_by_name():
    table = pd.DataFrame({"x": [1, 3, 6, 8], "g": list("bbaa")}, index=[5, 2, 9, 4])
    p = ig.fit(poisson, table.x, groups=table.g[::-1]).point
    assert p == poisson(pd.Series({"b": 2, "a": 7}))
    assert_array_equal(p.params["rate"], [7, 2])
    ours, theirs = pd.Series(["a", "c"]), np.array(["c", "b"])
    total = statistics(poisson, [1, 2], groups=ours) + statistics(poisson, [4, 5], groups=theirs)
    assert ig.fit(poisson, total).point == poisson(pd.Series({"c": 3, "a": 1, "b": 5}))


@pytest.mark.parametrize("n", [6, 150_000])
def test_an_estimate_does_not_share_the_arrays_of_its_user(n):
    x, weights, groups = np.arange(n, dtype=float), np.ones(n), np.arange(n) % 2
    sample = ig.fit(normal, x, weights=weights, groups=groups)._sample
    for ours, theirs in ((sample.x, x), (sample.weights, weights), (sample.codes, groups)):
        assert not np.shares_memory(ours, theirs)


def test_statistics_are_values():
    found = statistics(poisson, [1, 2, 6], groups=["a", "a", "b"])
    found.n[0] = found.mean[0] = found.groups[0] = 0
    ig.fit(poisson, found).n[0] = 0
    text = (
        "SufficientStatistics(Poisson(),\n    groups=['a', 'b'],\n    n=[2, 1],\n    mean=[[1.5],"
    )
    assert repr(pickle.loads(pickle.dumps(found))).startswith(text)
    with pytest.raises(AttributeError):
        found.model = normal
    with pytest.raises(TypeError):
        found + 1


def by(groups, x=(1, 2, 3, 3), model=normal, **options):
    return lambda: ig.fit(model, x, groups=groups, **options)


def of(*chunks, model=normal):
    return lambda: ig.fit(model, sum(statistics(normal, x, **options) for x, options in chunks))


frame = pd.DataFrame({"u": [1, 2], "v": [3, 5]})
REFUSALS = {
    r"groups\[2\] is missing": by([0, 0, np.nan, 1]),
    r"groups\[1\] is missing": by(["a", np.nan, "b", "b"]),
    r"groups\[3\] is missing": by(["a", "a", "b", None]),
    r"groups\[0\] is missing": by(pd.Series([pd.NA, "a", "b", "b"], dtype="string")),
    r"groups\[2\] is missing;": by(np.ma.array([0, 0, 1, 1], mask=[0, 0, 1, 0])),
    r"groups must have shape \(4,\).*not \(3,\)": by([0, 0, 1]),
    r"groups must have shape \(4,\).*not \(\)": by("site"),
    r"of one kind": by([1, 1, "1", "1"]),
    r"groups cannot go with batch axes": by([0, 1], np.ones((2, 3))),
    r"labels of groups do not match": by(pd.Series([0, 0], [1, 2]), pd.Series([1, 2])),
    r"weights of group 'b' are all zero": by(list("aabb"), weights=[1, 1, 0, 0]),
    r"group 'b': the observations are all equal": by(list("aabb")),
    r"group 5: there is only one observation": by([0, 5, 0, 0]),
    r"group 1: all the counts are zero": by([0, 0, 1, 1], [1, 0, 0, 0], poisson),
    r"group 0: the covariance is singular": by([0, 0], frame, plane),
    r"in Poisson\(\), all the": by(None, [[1, 0], [2, 0]], ig.Product(normal, poisson)),
    r"mean of S is on the edge": by(None, [2] * 7, tilts),
    r"data\[1\] must be strictly inside": lambda: statistics(gamma, [1, 0]),
    r"data\[1\] must be finite": lambda: statistics(normal, [1, np.nan]),
    r"must be an exponential family": lambda: statistics(ig.Cauchy(), [1]),
    r"no observations": of(([], {})),
    r"group 1: n is zero": of(([1, 2, 3], {"groups": [0, 0, 1], "weights": [1, 1, 0]})),
    r"for these data: the observations are all equal": of(([0.3], {}), ([0.1 + 0.2], {})),
    r"sufficient for Normal\(\), not for Gamma": of(([1, 2], {}), model=gamma),
    r"with groups cannot be added": of(([1], {}), ([1], {"groups": [0]})),
    r"one batch shape": of(([1], {}), ([[1, 2]], {})),
    r"must be of one kind": of(([1], {"groups": [1]}), ([1], {"groups": np.array(["1"])})),
    r"different orders": lambda: statistics(plane, frame) + statistics(plane, frame[["v", "u"]]),
    r"to sufficient_statistics": lambda: ig.fit(normal, statistics(normal, [1]), weights=[1]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()
