"""The forms that features and constraints may take, and what is said of bad ones."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import infogeo as ig

DIE = np.arange(1.0, 7)
X = np.c_[DIE, DIE % 2, DIE > 4]
TARGETS = [4, 0.4, 0.5]
FRAME = pd.DataFrame(X, index=list("uvwxyz"), columns=list("abc"))
PEOPLE = pd.DataFrame({"sex": list("mffmfm"), "age": 10 * DIE, "town": list("aabbcc")})


@pytest.mark.parametrize(
    "features",
    [
        X.tolist(),
        X.astype(int),
        X.astype(np.float32),
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        *(form(X) for form in (sparse.csr_array, sparse.csc_matrix, sparse.lil_array)),
        sparse.coo_array(X.astype(int)),
        sparse.csr_array((np.repeat(X / 2, 2), np.tile([0, 0, 1, 1, 2, 2], 6), range(0, 37, 6))),
        FRAME,
        FRAME.astype({"a": "Int64", "b": bool, "c": object}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_every_form_gives_the_same_and_is_left_alone(features):
    before, expected = pickle.dumps(copy.deepcopy(features)), ig.maxent(X, TARGETS)
    solution = ig.maxent(features, TARGETS)
    assert_allclose(solution.probs, expected.probs, rtol=1e-8)
    assert_allclose(solution.point.eta, TARGETS)
    assert_allclose(solution.covariance(), expected.covariance(), rtol=1e-7)
    assert_allclose(solution.standard_error(DIE**2), expected.standard_error(DIE**2), rtol=1e-7)
    for now, then in zip(*map(contents, (features, pickle.loads(before))), strict=True):
        assert_array_equal(now, then)


def contents(x):
    return (x.toarray(), x.nnz) if sparse.issparse(x) else (x,)


@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("form", [np.asarray, lambda x: pd.DataFrame(x, copy=False)])
def test_a_large_matrix_is_not_copied(form, dtype):
    x = np.tile(X, (20_000, 1)).astype(dtype)
    assert np.shares_memory(ig.MixtureFamily(form(x), TARGETS)._rows.table.x, x)


def test_later_changes_to_the_inputs_do_no_harm_or_are_noticed():
    x, targets, weights = np.tile(X, (20_000, 1)), np.array(TARGETS), np.tile(DIE, 20_000)
    reference = weights.copy()
    solution = ig.maxent(x, targets, reference=reference)
    targets[:], reference[:] = 0, 1
    assert solution.family.contains(solution) and solution.split(weights).total < 1e-30
    x[::6] = 0
    with pytest.raises(ValueError, match="features was changed"):
        solution.covariance()
    for holder in (solution, solution.family):
        with pytest.raises(AttributeError, match="immutable"):
            holder.theta = 0


def test_everything_labelled_is_matched_by_name():
    cov = pd.DataFrame([[2, 0.1], [0.1, 0.5]], index=["b", "a"], columns=["b", "a"])
    caps, reference = (pd.Series(v, FRAME.index) for v in (0.1 + DIE / 30, DIE))
    named = ig.maxent(
        FRAME,
        pd.Series({"b": 0.4, "a": 4}),
        cov=cov[["a", "b"]],
        upper={"c": 0.3},
        max_prob=caps[::-1],
        reference=reference[::-1],
    )
    plain = ig.maxent(
        X,
        [4, 0.4, np.nan],
        cov=[[0.5, 0.1, 0], [0.1, 2, 0], [0, 0, 0]],
        upper=[None, np.inf, 0.3],
        max_prob=caps.to_numpy(),
        reference=DIE,
    )
    assert named.names == ("a", "b", "c") and plain.names == (0, 1, 2)
    assert_allclose(named.probs, plain.probs, rtol=1e-8)
    assert_allclose(named.mean(FRAME[::-1]), plain.means)


def test_series_are_matched_with_each_other_where_features_have_no_names():
    targets, sigma = pd.Series(TARGETS, list("abc")), pd.Series([0, 1, 2], list("cba"))
    assert_allclose(
        ig.maxent(X, targets, sigma=sigma).probs, ig.maxent(X, TARGETS, sigma=[2, 1, 0]).probs
    )


@pytest.mark.parametrize("dtype", [object, "category", "string"])
@pytest.mark.parametrize(
    "shares",
    [{"m": 0.3, "f": 0.7}, {"f": 0.7}, pd.Series({"f": 0.7, "m": 0.3, "x": 0}, dtype="f4")],
)
def test_a_categorical_column_takes_shares(dtype, shares):
    people = PEOPLE[["sex", "age"]].astype({"sex": dtype})
    solution = ig.maxent(people, {"age": 40, "sex": shares})
    expected = ig.maxent(np.c_[PEOPLE.sex == "f", PEOPLE.age], [0.7, 40])
    assert_allclose(solution.probs, expected.probs, rtol=1e-6)
    assert (solution.names[0], solution.names[-1]) == (("sex", "f"), "age")
    again = ig.maxent(people, dict(zip(solution.names, solution.means, strict=True)))
    assert_allclose(again.probs, solution.probs, rtol=1e-6)


def test_levels_that_are_left_out_share_the_rest():
    assert_allclose(ig.maxent(PEOPLE.town, {"a": 0.6}).probs, [0.3, 0.3, 0.1, 0.1, 0.1, 0.1])
    assert_array_equal(ig.maxent(PEOPLE.town, {"a": 0.5, "c": 0.5}).probs[2:4], 0)
    assert_allclose(ig.maxent(PEOPLE.town, upper={"town": {"b": 0.2}}).probs[1:3], [0.2, 0.1])
    noisy = ig.maxent(PEOPLE, {"town": {"a": 1}, "age": 30, "sex": {"f": 0.5}}, sigma={"town": 1})
    assert_allclose(noisy.residual, [0, 0, -noisy.theta[2]], atol=1e-8)


def test_many_levels_stay_sparse():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"zone": rng.integers(300, size=5000), "x": rng.normal(size=5000)})
    shares = pd.Series(rng.dirichlet(np.full(300, 9)))
    solution = ig.maxent(frame, {"zone": shares, "x": 0.1})
    assert sparse.issparse(solution.family._rows.table.x)
    assert_allclose(np.bincount(frame.zone, solution.probs), shares, atol=1e-9)
    assert solution.standard_error(frame.x + (frame.zone == 7)) < 1e-9


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ({"f": 0.5, "m": 0.6}, "shares of 'sex' sum to 1.1, not 1"),
        ({"f": 0.5, "m": 0.4}, "shares of 'sex' sum to 0.9, not 1"),
        ({"f": 50, "m": 50}, "shares of 'sex' sum to 100, not 1"),
        ({"f": 0.5, "M": 0.5}, "no row .* has the level 'M'"),
    ],
)
def test_impossible_shares(shares, words):
    with pytest.raises(ig.InfeasibleError, match=words):
        ig.maxent(PEOPLE[["sex", "age"]], {"sex": shares, "age": 30})


def powers(x):
    return [x, x**2]


@pytest.mark.parametrize(
    ("reference", "weights"),
    [
        (None, None),
        (DIE, DIE),
        (pd.Series(DIE, DIE)[::-1], DIE),
        (np.log, DIE),
        (ig.Categorical(6)(DIE / 21), DIE),
        (ig.Poisson()(3), stats.poisson(3).pmf(DIE)),
        (stats.norm(3, 2), stats.norm(3, 2).pdf(DIE)),
    ],
)
@pytest.mark.parametrize("support", [range(1, 7), DIE, ig.integers(1, 6)], ids=repr)
def test_a_function_on_a_finite_support(support, reference, weights):
    solution = ig.maxent(powers, [4, 18], support=support, reference=reference)
    assert_allclose(solution.probs, ig.maxent(np.c_[DIE, DIE**2], [4, 18], reference=weights).probs)
    assert_allclose(solution.point.pdf(DIE), solution.probs)
    assert_allclose(solution.mean(powers), [4, 18])
    assert solution.family.contains(solution.point)
    assert not solution.family.contains(ig.Poisson()(4))


def test_a_weighted_sample_keeps_its_order_and_its_repeats():
    sample, weights = np.array([[3, 1], [0, 2], [3, 1], [1, 1], [2, 5.0]]), [1, 2, 3, 4, 5]
    solution = ig.maxent(lambda x: x[:, 0], 2, support=sample, reference=weights)
    assert_allclose(solution.probs, ig.maxent(sample[:, 0], 2, reference=weights).probs)
    assert_allclose(solution.point.pdf([3, 1]), solution.probs[[0, 2]].sum())
    assert solution.family.contains(solution.point)
    assert_allclose(ig.project(solution, solution.family).probs, solution.probs)


@pytest.mark.parametrize("support", [None, DIE[::-1]])
def test_a_capped_solution_is_a_reference_by_value_on_another_support(support):
    capped = ig.maxent(lambda x: x, 4.5, support=DIE, max_prob=0.3)
    again = ig.maxent(lambda x: x, 4.5, support=support, reference=capped)
    assert_allclose(again.point.pdf(DIE), capped.probs)


def die(**options):
    return lambda: ig.maxent(DIE, **{"targets": 4} | options)


def three(features=X, **options):
    return lambda: ig.maxent(features, **{"targets": TARGETS} | options)


FAULTS = {
    "no constraints": die(targets=None),
    "feature 'c' has neither": three(FRAME, targets={"a": 4}, lower={"b": 0}),
    "feature 1 has neither": three(targets=[4, np.nan, 0.5]),
    r"labels of lower .*'d'": three(FRAME, lower={"d": 0}),
    r"targets\['a'\] must be one number": three(FRAME, targets={"a": [1, 2]}),
    "'a' is repeated": three(FRAME, targets=pd.Series(TARGETS, list("aab"))),
    "several columns named 'a'": three(FRAME.set_axis(list("aab"), axis=1)),
    r"lower\[0\] must be less than inf": die(lower=np.inf),
    "lower = 5 and upper = 4,": die(targets=None, lower=5, upper=4),
    "upper = 3, and a target of 4": die(upper=3),
    r"sigma\[1\] must be 0": three(sigma=[1, -1, 0]),
    r"sigma\[2\] must be 0": three(sigma=[1, 1, np.nan]),
    r"sigma must have shape \(3,\)": three(sigma=[1, 1]),
    "sigma applies to no target": die(targets=None, lower=4, sigma=1),
    "not both": die(sigma=1, cov=1),
    r"cov must have shape \(3, 3\)": three(cov=[1, 1, 1]),
    r"cov\[0, 1\] must be equal": three(cov=1e-30 * np.triu(np.ones((3, 3)))),
    "positive definite, apart": three(cov=np.ones((3, 3))),
    "cov must be positive": three(cov=-np.eye(3)),
    "alpha must be finite and greater than 0": die(sigma=1, alpha=0),
    "max_prob must be a probability": die(max_prob=np.nan),
    "max_prob must have one entry for each of 6": die(max_prob=[1, 1]),
    r"features\[2, 1\] must be finite": three(
        sparse.csr_array([[1, 0, 0], [0, 0, 0], [0, np.inf, 0]])
    ),
    "finite, but it is -inf at x = 0": lambda: ig.maxent(np.log, 1, support=range(5)),
    r"features\['sex'\] holds .* share for each level": three(PEOPLE),
    r"features\['sex'\] is missing in row 1": three(
        PEOPLE.sex.replace("f", None), targets={"m": 1}
    ),
    "lower must be a dict": three(PEOPLE.town, targets={"a": 0.5}, lower=0),
    "support goes with one function": die(support=range(6)),
    r"Categorical\(6\), one for each row": die(reference=ig.Poisson()(3)),
    "reference has no mass": lambda: ig.maxent(abs, 2, support=-DIE, reference=stats.expon()),
    "onto must be a model or an ig.MixtureFamily": lambda: ig.project(ig.Normal()(0, 1), DIE),
    'kind must be "e"': lambda: ig.project(None, ig.MixtureFamily(DIE, 4), kind="m"),
    r"y\[1\] must be finite": lambda: ig.maxent([0, 1], 0.5).mean([0, np.nan]),
    "n must be finite and greater": lambda: ig.maxent([0, 1], 0.5).covariance(n=0),
}


@pytest.mark.parametrize("words", FAULTS)
def test_bad_input(words):
    with pytest.raises((ValueError, TypeError), match=words):
        FAULTS[words]()


@pytest.mark.parametrize("form", [dict, pd.DataFrame])
@pytest.mark.parametrize("keyed", [dict, pd.Series])
def test_the_labelled_results_of_a_function_are_matched_by_name(form, keyed):
    def tails(x):
        return form({"up": x > 4, "down": x < 3})

    solution = ig.maxent(tails, keyed({"down": 0.1, "up": 0.6}), support=range(1, 7))
    assert solution.names == ("down", "up")
    assert_allclose(solution.probs, [0.05, 0.05, 0.15, 0.15, 0.3, 0.3])
    with pytest.raises(ValueError, match=r"\['left', 'up'\] are on one side only"):
        ig.maxent(tails, keyed({"down": 0.1, "left": 0.6}), support=range(1, 7))


def test_a_mistyped_level_is_refused():
    with pytest.raises(ValueError, match="has no level '1'"):
        ig.maxent(pd.DataFrame({"g": [1, 2, 3]}), upper={"g": {"1": 0.1}})


def test_many_levels_with_one_left_out_and_a_cap_stay_sparse():
    frame, shares = pd.DataFrame({"z": np.arange(600_000) % 500}), pd.Series(np.ones(499) / 499)
    probs = ig.maxent(frame, {"z": shares}, max_prob=0.5).probs
    assert_allclose(probs, (frame.z < 499) / (1200 * 499))
