"""Fisher–Rao geometry of the matrix families, against outside references."""

import itertools

import numpy as np
import pytest
from infogeo.core.connections import Solved
from infogeo.core.manifold import Manifold
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from infogeo.numerics import twists
from tests import oracles_normal_geodesics as oracles
from tests.models import assert_same_point, random_point

PLANE = ig.MultivariateNormal(2)
STANDARD = PLANE([0, 0], np.eye(2))


def covariances(rng, n, d, low, high):
    axes = np.linalg.qr(rng.normal(size=(n, d, d))).Q
    return (axes * np.exp(rng.uniform(np.log(low), np.log(high), (n, 1, d)))) @ axes.mT


def wide_normals(rng, n, d):
    mean = rng.normal(size=(n, d)) * 10 ** rng.uniform(-2, 6, (n, 1))
    return ig.MultivariateNormal(d)(mean, covariances(rng, n, d, 1e-3, 1e6))


def turned_normal(mean, variances, angle=0.4):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return PLANE(turn @ mean, (turn * variances) @ turn.T)


def test_no_bound_is_passed_off_as_the_distance():
    assert_allclose(ig.distance(STANDARD, PLANE([5, 0], np.eye(2))), 3.7750424433, rtol=1e-10)
    p, q = PLANE([0, 0], np.diag([1, 0.1])), PLANE([1, 1], np.diag([0.1, 1]))
    assert_allclose(ig.distance(p, q), 3.1329316711, rtol=2e-11)


@pytest.mark.parametrize(
    "q",
    [
        turned_normal([3e6, 1e6], [0.5, 3]),
        turned_normal([1e9, 2e9], [0.5, 3]),
        turned_normal([1, 2], [1e12, 3e12]),
        turned_normal([1, 2], [1e-12, 3e-12]),
        turned_normal([1, 2e3], [1e-6, 1e6]),
        turned_normal([1e-12, 2e-12], [1 + 1e-12, 1 - 3e-12]),
    ],
    ids=["far", "further", "wider", "narrower", "both", "near"],
)
def test_extreme_pairs_of_normals(q):
    expected = oracles.geodesic_lengths(STANDARD.params, q.params)[0]
    assert_allclose([ig.distance(STANDARD, q), ig.distance(q, STANDARD)], expected, rtol=1e-11)


@pytest.mark.parametrize("mean", [[1e2, 1e4], [3e2, 2e3]])
def test_the_shorter_of_two_geodesics_is_chosen(mean):
    q = turned_normal(mean, [1e-12, 1], angle=0)
    shorter, longer = oracles.geodesic_lengths(STANDARD.params, q.params)
    assert longer > 1.001 * shorter
    assert_allclose([ig.distance(STANDARD, q), ig.distance(q, STANDARD)], shorter, rtol=1e-11)


def test_the_search_finds_the_best_of_all_cuts():
    rng, d = np.random.default_rng(0), 5
    logs = np.sort(rng.uniform(-20, 20, (100, d)))
    shift = rng.normal(size=logs.shape) * np.exp(
        np.maximum(logs, 0) / 2 + rng.uniform(0, 6, logs.shape)
    )
    cuts = np.array(list(itertools.product([0, 1], repeat=d - 1)))[:, None]
    minima = twists._descend(logs, shift, cuts, np.inf, e=2 * d + 1)[0]
    assert (minima[0] > 1.001 * minima.min(axis=0)).sum() > 10
    assert_allclose(twists.shortest(logs, shift)[0], minima.min(axis=0), rtol=1e-10)


@pytest.mark.parametrize(("d", "n"), [(2, 3000), (3, 2000), (5, 500), (10, 20)])
def test_wide_pairs_are_solved_alike_both_ways(d, n):
    rng = np.random.default_rng(d)
    p, q = wide_normals(rng, n, d), wide_normals(rng, n, d)
    assert_allclose(ig.distance(p, q), ig.distance(q, p), rtol=1e-9)


@pytest.mark.parametrize("speed", [1e-3, 0.3, 2])
@pytest.mark.parametrize("d", [1, 2, 4])
def test_curves_follow_eriksen(d, speed):
    rng, model = np.random.default_rng(d), ig.MultivariateNormal(d)
    p = random_point(model, rng)
    v = ig.Tangent(
        p, speed * np.linalg.cholesky(np.linalg.inv(ig.fisher(p))) @ rng.normal(size=model.dim) / d
    )
    rates = v.coords()
    rates = rates[:d], model.parameters["cov"].unflatten(rates[d:])
    times = [1, -1.5, 0.2, 0.5, 0.9, 2.5]
    expected = ig.stack([model(*oracles.eriksen(*p.params.values(), *rates, t)) for t in times])
    assert_same_point(ig.exp_map(v), expected[0], 1e-12)
    assert_same_point(ig.geodesic(p, expected[0])(times), expected, 1e-10)
    assert_allclose(ig.log_map(p, expected[0]).coords(), v.coords(), rtol=1e-9)


def test_a_variance_can_grow_far_along_a_shot():
    rates = [1e-9, 1e-3], [[40, 0], [0, -30]]
    found = ig.exp_map(ig.Tangent(STANDARD, [*rates[0], 40, 0, -30])).params
    mean, cov = oracles.eriksen(*STANDARD.params.values(), *rates, 1)
    assert_allclose(found["mean"], mean, rtol=1e-12)
    assert_allclose(found["cov"], cov, rtol=1e-12)


def test_fifty_axes():
    model = ig.MultivariateNormal(50)
    p, q = random_point(model, np.random.default_rng(0), (2,))
    assert_same_point(ig.exp_map(ig.log_map(p, q)), q, 1e-9)
    assert_allclose(ig.distance(p, ig.geodesic(p, q)(0.3)), 0.3 * ig.distance(q, p), rtol=1e-12)
    assert ig.scalar_curvature(p) == -50 * 51**2 / 4


def test_more_axes_need_a_closed_form():
    model, unit = ig.MultivariateNormal(60), np.eye(60)
    p, q = model(np.zeros(60), unit), model([np.ones(60), np.zeros(60)], [unit, 4 * unit])
    expected = np.sqrt([2 * np.arccosh(1 + 60 / 4) ** 2, 30 * np.log(4) ** 2])
    assert_allclose(ig.distance(p, q), expected, rtol=1e-14)
    assert_allclose(ig.distance(p, ig.geodesic(p, q)(0.5)[1]), expected[1] / 2, rtol=1e-14)
    assert_allclose(ig.geodesic(p, q)(0.5).params["mean"][0], 0.5, rtol=1e-14)
    for function in (ig.distance, ig.geodesic, ig.log_map):
        with pytest.raises(ValueError, match="beyond d = 50"):
            function(p, model(np.ones(60), 4 * unit))


def test_a_pair_beyond_the_tolerance_fails_alone():
    q = PLANE([[1, 2], [1e40, 3e40]], np.diag([2, 3]))
    assert_array_equal(np.isnan(ig.distance(STANDARD, q, on_failure="nan")), [False, True])
    with pytest.raises(ig.ConvergenceError):
        ig.distance(STANDARD, q)


@pytest.mark.parametrize("d", [1, 2, 3, 8])
def test_distances_between_covariances(d):
    rng, model = np.random.default_rng(d), ig.CenteredNormal(d)
    plain, wide = covariances(rng, 3, d, 0.3, 30), covariances(rng, 2, d, 1e-3, 1e6)
    covs = np.concatenate([plain, wide, 1e-30 * plain[:1], [np.eye(d)]])
    others = np.concatenate(
        [covs[1:], covs[:1], covs + 1e-11 * covs @ covs / abs(covs).max((1, 2), keepdims=True)]
    )
    p, q = model(np.tile(covs, (2, 1, 1))), model(others)
    expected = list(map(oracles.covariance_distance, p.params["cov"], q.params["cov"]))
    assert_allclose(ig.distance(p, q), expected, rtol=1e-12)
    assert_array_equal(ig.pairwise(ig.distance, p, q).diagonal(), list(map(ig.distance, p, q)))
    assert not ig.pairwise(ig.distance, p).diagonal().any()


def test_wishart_on_the_line_is_gamma():
    df, scale = np.exp(np.random.default_rng(0).uniform(-3, 6, (2, 2, 20)))
    wisharts, gammas = ig.Wishart(1)(df, scale[..., None, None]), ig.Gamma()(df / 2, 0.5 / scale)
    assert_allclose(ig.distance(*wisharts), ig.distance(*gammas), rtol=1e-9)
    assert_allclose(ig.scalar_curvature(wisharts), ig.scalar_curvature(gammas), rtol=1e-10)


@pytest.mark.parametrize(
    "model", [PLANE, ig.CenteredNormal(3), ig.ComplexCenteredNormal(2), ig.Wishart(2)], ids=repr
)
@np.errstate(all="ignore")
def test_closed_forms_match_the_general_routes(model):
    rng, manifold = np.random.default_rng(0), model._manifold
    p, q = (random_point(model, rng, (2,), reach=0.7)._state for _ in range(2))
    w, closed, general = rng.normal(size=model.dim), manifold.connection(0), Solved(manifold, 0)
    assert_allclose(closed.log(p, q), general.log(p, q), atol=1e-7)
    assert_allclose(closed.transport(p, q, w), general.transport(p, q, w), atol=1e-7)
    summed = Manifold.scalar_curvature(manifold, p, 0.5)
    assert_allclose(manifold.scalar_curvature(p, 0.5), summed, rtol=1e-11)
