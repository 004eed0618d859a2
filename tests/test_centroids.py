"""Centroids and k-means."""

import itertools

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import infogeo as ig
from infogeo.geometry import descent
from tests.models import assert_same_point, every_model, random_point

# What each kind minimises, between a point and a centre.
COSTS = {
    "fisher": lambda p, c: ig.distance(p, c) ** 2,
    "m": ig.kl,
    "e": lambda p, c: ig.kl(c, p),
    "symmetric_kl": ig.symmetric_kl,
}
every_cost = pytest.mark.parametrize("kind", COSTS)
NORMAL, GAMMA, THREE = ig.Normal(), ig.Gamma(), ig.Categorical(3)


@every_model
@every_cost
def test_centroid_is_where_the_total_cost_is_least(model, kind):
    rng = np.random.default_rng(0)
    points, weights = random_point(model, rng, (5,)), rng.uniform(size=5)
    centre = ig.centroid(points, kind=kind, weights=weights)
    steps = 1e-4 * np.linalg.cholesky(np.linalg.inv(ig.fisher(centre))).T
    ahead, behind = (model.from_coords(centre.coords() + step)[:, None] for step in (steps, -steps))
    least, *around = (COSTS[kind](points, c) @ weights for c in (centre, ahead, behind))
    assert (np.array(around) > least).all()
    assert abs(around[0] - around[1]).max() / 2e-4 < 1e-6 * least


@every_model
@every_cost
def test_weights_count_points_and_other_axes_are_separate_sets(model, kind):
    points = random_point(model, np.random.default_rng(1), (2, 4))
    together = ig.centroid(points, kind=kind, weights=[2, 0, 1, 1], axis=-1)
    assert_same_point(together[1], ig.centroid(points[1, [0, 0, 2, 3]], kind=kind), 1e-8)
    assert ig.centroid(points, kind=kind, weights=[0, 3]) == points[1]
    assert_same_point(ig.centroid(points[0, [1, 1, 1]], kind=kind), points[0, 1], 1e-12)


@every_model
def test_centroid_of_two_is_on_their_geodesic(model):
    pair = random_point(model, np.random.default_rng(2), (2,))
    for kind in ("e", "m", "fisher"):
        expected = ig.geodesic(*pair, kind)(0.3)
        assert_same_point(ig.centroid(pair, kind=kind, weights=[7, 3]), expected, 1e-8)


@pytest.mark.parametrize("kind", ["fisher", "symmetric_kl"])
def test_against_scipy_minimisation(kind):
    points = GAMMA(shape=[0.2, 3, 40, 7], rate=[5, 0.1, 2, 30])
    found = optimize.minimize(
        lambda x: COSTS[kind](points, GAMMA(*np.exp(x))).mean(), [0, 0], jac="3-point", tol=1e-9
    )
    assert ig.centroid(points, kind=kind).coords() == pytest.approx(np.exp(found.x), rel=1e-6)


def test_symmetric_centroid_of_histograms_against_lambert_w():
    points = random_point(ig.Categorical(30), np.random.default_rng(3), (6,), reach=12)
    mean, logs = points.params["probs"].mean(axis=0), np.log(points.params["probs"]).mean(axis=0)

    def probs(shift):
        return mean / special.lambertw(mean * np.exp(shift - logs)).real

    expected = probs(optimize.brentq(lambda s: probs(s).sum() - 1, -30, 30, xtol=1e-15))
    assert_same_point(ig.centroid(points, kind="symmetric_kl"), points.model(expected), 1e-9)


@pytest.mark.parametrize("model", [NORMAL, GAMMA, ig.Beta(), ig.CenteredNormal(3)], ids=repr)
def test_frechet_mean_of_widely_spread_points(model):
    # Each point has its mirror image in the centre, which is then the mean.
    rng = np.random.default_rng(4)
    centre, directions = random_point(model, rng), rng.normal(size=(3, model.dim))
    steps = 6 * directions / np.linalg.norm(directions, axis=-1, keepdims=True)
    points = ig.exp_map(ig.Tangent(centre, np.r_[steps, -steps / 2], chart="orthonormal"))
    assert_same_point(ig.centroid(points, weights=[1, 1, 1, 2, 2, 2]), centre, 1e-7)


@every_cost
def test_a_change_of_place_or_units_changes_nothing_else(kind):
    mean, sd, far = np.array([0, 1, 4.5]), np.array([1, 2, 0.5]), 2.0**27
    near = ig.centroid(NORMAL(mean, sd), kind=kind).coords()
    moved = ig.centroid(NORMAL(mean + far, sd), kind=kind).coords()
    assert moved - [far, 0] == pytest.approx(near, abs=4 * np.spacing(far))
    scaled = ig.centroid(NORMAL(mean * 1e-100, sd * 1e-100), kind=kind).coords()
    assert scaled * 1e100 == pytest.approx(near, rel=1e-10)
    # Gammas this narrow are normals, to within 1e-6.
    narrow = ig.centroid(GAMMA(((1e6 + mean) / sd) ** 2, (1e6 + mean) / sd**2), kind=kind)
    shape, rate = narrow.coords()
    assert [shape / rate - 1e6, shape**0.5 / rate] == pytest.approx(near, abs=2e-5)


@pytest.mark.parametrize("kind", ["fisher", "symmetric_kl"])
def test_search_recovers_from_a_step_into_far_steeper_ground(kind):
    points = ig.Beta()([0.018, 37.8], [3.5e-5, 3.8e-5])
    centre = ig.centroid(points, kind=kind)
    nearby = points.model.from_coords(centre.coords() * (1 + 1e-5 * np.r_[np.eye(2), -np.eye(2)]))
    assert (COSTS[kind](points, nearby[:, None]).sum(1) > COSTS[kind](points, centre).sum()).all()


@pytest.mark.parametrize("kind", ["m", "e", "symmetric_kl"])
def test_products_and_angles_keep_their_digits(kind):
    factors = NORMAL([1e8, 1e8 + 2], 1), ig.VonMises()([3.1, -3.1], 1e4)
    model = ig.Product(NORMAL, ig.VonMises())
    normal, angle = model.split(ig.centroid(model(*factors), kind=kind))
    sd = {"m": 2**0.5, "e": 1, "symmetric_kl": 2**0.25}[kind]
    assert normal.coords() == pytest.approx([1e8 + 1, sd], abs=3e-8)
    assert abs(angle.params["mean"]) == pytest.approx(np.pi, abs=1e-10)


@every_cost
def test_ill_conditioned_covariances(kind):
    # These small integers make the change of basis exact. Its square has condition 4e10.
    basis, model = np.array([[1, 256], [1, 259]]) @ [[1, 0], [2, 1]], ig.CenteredNormal(2)
    covs = np.array([[[2, 1], [1, 3]], [[5, -2], [-2, 1]], [[1, 0], [0, 4]]])
    plain = ig.centroid(model(covs), kind=kind).params["cov"]
    with mpmath.workdps(40):
        exact = mpmath.matrix(basis) * mpmath.matrix(plain) * mpmath.matrix(basis.T)
    expected = model(np.array(exact.tolist(), float))
    rounding = np.linalg.cond(expected.params["cov"]) * 2.0**-52
    assert_same_point(ig.centroid(model(basis @ covs @ basis.T), kind=kind), expected, 2 * rounding)


def test_zero_probabilities():
    points = THREE([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    assert ig.centroid(points, kind="m") == THREE([0.25, 0.5, 0.25])
    assert_same_point(ig.centroid(points, kind="e"), THREE([0, 1, 0]), 0)
    assert_same_point(ig.centroid(THREE(np.eye(3))), THREE(np.full(3, 1 / 3)))
    assert ig.centroid(points).params["probs"] == pytest.approx([1 / 6, 2 / 3, 1 / 6], rel=1e-10)
    for kind, apart in [("symmetric_kl", points), ("e", THREE(np.eye(3)))]:
        with pytest.raises(ValueError, match="supports differ"):
            ig.centroid(apart, kind=kind)


@every_cost
@pytest.mark.parametrize("empty", range(3))
def test_points_on_one_face_have_the_centroid_of_that_face(kind, empty):
    probs = np.array([[0.1, 0.9], [0.5, 0.5], [0.7, 0.3]])
    expected = ig.centroid(ig.Categorical(2)(probs), kind=kind).params["probs"]
    found = ig.centroid(THREE(np.insert(probs, empty, 0, axis=1)), kind=kind).params["probs"]
    assert found == pytest.approx(np.insert(expected, empty, 0), rel=1e-10, abs=1e-25)


def test_labels_are_matched_by_name():
    table = pd.DataFrame([[0, 10], [4, 30]], index=["x", "y"], columns=["a", "b"])
    centres = ig.centroid(NORMAL(table, 1), kind="e", weights=pd.Series({"b": 3, "a": 1}), axis=1)
    assert centres == NORMAL(pd.Series({"y": 23.5, "x": 7.5}), 1)
    centres = ig.centroid(NORMAL(table, 1), kind="e", weights=pd.Series({"y": 3, "x": 1}))
    assert centres == NORMAL(pd.Series({"b": 25, "a": 3}), 1)
    points = NORMAL(pd.Series({"a": 0, "b": 4, "c": 99}), 1)
    clusters = ig.kmeans(points, 2, kind="e", weights=pd.Series({"c": 1, "b": 3, "a": 1}), rng=0)
    assert_same_point(clusters.centres, NORMAL([3, 99], 1), 1e-14)


def test_an_unfinished_search_raises(monkeypatch):
    monkeypatch.setattr(descent, "_MAX_STEPS", 2)
    with pytest.raises(ig.ConvergenceError, match="1 of 1 sets"):
        ig.centroid(NORMAL([0, 5, 90], [1, 0.1, 3]))


@every_model
@every_cost
def test_kmeans_ends_with_nearest_centres_that_are_centroids(model, kind):
    rng = np.random.default_rng(5)
    points, weights = random_point(model, rng, (12,)), np.r_[0, rng.uniform(size=11)]
    found = ig.kmeans(points, 3, kind=kind, weights=weights, restarts=1, rng=rng)
    costs = COSTS[kind](points[:, None], found.centres)
    assert np.array_equal(found.labels, costs.argmin(axis=1))
    assert found.inertia == pytest.approx(weights @ costs.min(axis=1), rel=1e-9)
    for label, centre in enumerate(found.centres):
        expected = ig.centroid(points, kind=kind, weights=weights * (found.labels == label))
        assert_same_point(centre, expected, 1e-7)


@every_cost
def test_kmeans_finds_the_best_of_all_splits(kind):
    points = NORMAL([0, 1, 2, 4, 5, 7, 8], [1, 3, 1, 0.5, 2, 1, 4])

    def total(part):
        return COSTS[kind](points[part], ig.centroid(points[part], kind=kind)).sum()

    splits = np.array([(True, *rest) for rest in itertools.product([False, True], repeat=6)][:-1])
    least = min(total(split) + total(~split) for split in splits)
    assert ig.kmeans(points, 2, kind=kind, restarts=10, rng=0).inertia == pytest.approx(least)


@every_cost
@pytest.mark.parametrize("offset", [0, 1e8])
def test_kmeans_of_many_points_recovers_uneven_groups(kind, offset):
    rng = np.random.default_rng(6)
    groups = np.repeat(range(4), [1500, 30, 300, 3])
    points = NORMAL(offset + 30 * groups + rng.normal(0, 0.1, 1833), rng.uniform(1, 1.2, 1833))
    found = ig.kmeans(points, 4, kind=kind, rng=0)
    assert np.array_equal(found.labels, groups)
    assert found.inertia == pytest.approx(
        COSTS[kind](points, found.centres[groups]).sum(), rel=1e-9
    )


@every_cost
def test_kmeans_refills_an_empty_cluster(kind):
    points = NORMAL([0, 1, 20, 21], 1)
    for start in (NORMAL([10, 1e6], 1), NORMAL([10, 10], 1)):
        labels = ig.kmeans(points, 2, kind=kind, start=start).labels
        assert labels[0] == labels[1] != labels[2] == labels[3]
    for options in ({"rng": 0}, {"start": NORMAL([0, 1, 2], 1)}):
        with pytest.raises(ValueError, match="k is 3, but fewer"):
            ig.kmeans(points[[0, 0, 0, 2, 2]], 3, kind=kind, **options)


@every_cost
def test_kmeans_with_infinite_divergences(kind):
    points = THREE([[0.5, 0.5, 0], [0, 0.3, 0.7], [0.6, 0.4, 0], [0, 0.2, 0.8]])
    for options in ({"rng": 0}, {"start": THREE([[1, 0, 0], [0, 0, 1]])}):
        assert list(ig.kmeans(points, 2, kind=kind, **options).labels) == [0, 1, 0, 1]
    if kind in ("e", "symmetric_kl"):
        with pytest.raises(ValueError, match="finite inertia"):
            ig.kmeans(THREE(np.eye(3)), 2, kind=kind, rng=0)


def test_kmeans_of_sparse_histograms_recovers_their_topics():
    rng = np.random.default_rng(7)
    topics, groups = rng.dirichlet(np.full(40, 0.3), 3), np.repeat(range(3), 200)
    points = ig.Categorical(40)(rng.multinomial(30, topics[groups]) / 30)
    assert np.array_equal(ig.kmeans(points, 3, kind="m", rng=0).labels, groups)


SOME = NORMAL([0, 1, 5], 1)
SEGMENT = ig.mixture_segment(NORMAL(0, 1), NORMAL(3, 1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ig.centroid([SOME[0]]), TypeError, "ig.stack makes one"),
        (lambda: ig.centroid(SOME[0]), ValueError, "points is a single point"),
        (lambda: ig.centroid(SOME[:0]), ValueError, "points is empty"),
        (lambda: ig.centroid(SOME, kind="kl"), ValueError, "kind must be one of"),
        (lambda: ig.centroid(SOME, axis=1), ValueError, "axis must be less than 1"),
        (lambda: ig.centroid(SOME, weights=[1, 1]), ValueError, r"weights must have shape \(3,\)"),
        (lambda: ig.centroid(SOME, weights=[1, -1, 1]), ValueError, r"weights\[1\]"),
        (lambda: ig.centroid(SEGMENT([0.1, 0.2]), kind="e"), ValueError, "exponential family"),
        (lambda: ig.kmeans(SOME[None], 1), ValueError, "one batch axis"),
        (lambda: ig.kmeans(SOME, 2.0), TypeError, "k must be an integer"),
        (lambda: ig.kmeans(SOME, 4), ValueError, "k is 4"),
        (lambda: ig.kmeans(SOME, 4, start=SOME[[0, 1, 2, 2]]), ValueError, "k is 4"),
        (lambda: ig.kmeans(NORMAL([0, 1e200], 1e200), 1, kind="m"), ValueError, "beyond float64"),
        (lambda: ig.kmeans(SOME, 2, restarts=0), ValueError, "restarts"),
        (lambda: ig.kmeans(SOME, 2, tolerance=-1), ValueError, "tolerance"),
        (lambda: ig.kmeans(SOME, 2, start=SOME), ValueError, "start must be a batch of k = 2"),
        (lambda: ig.kmeans(SOME, 1, start=GAMMA([1], 1)), ValueError, "start must belong"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
