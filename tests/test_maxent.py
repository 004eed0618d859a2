"""MaxEnt: published answers, and the verdict on inputs that are hard to get right."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import special, stats

import infogeo as ig
from tests.models import generators

DIE = np.arange(1.0, 7)
JAYNES = [0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749]


def test_wolfs_die():
    features = np.column_stack([DIE - 3.5, [1, 1, -2, -2, 1, 1]])
    throws = np.array([3246, 3449, 2897, 2841, 3635, 3932])
    probs = ig.maxent(features, throws @ features / throws.sum()).probs
    assert_allclose(probs, [0.164330, 0.169627, 0.141175, 0.145725, 0.186564, 0.192578], atol=1e-6)


@pytest.mark.parametrize(
    ("features", "targets", "expected"),
    [
        (DIE, 4.5, JAYNES),
        (1e-8 * DIE, 4.5e-8, JAYNES),
        (1e200 * DIE, 4.5e200, JAYNES),
        (DIE + 1e12, 1e12 + 4.5, JAYNES),
        (np.column_stack([DIE, DIE, 0.1 + 0 * DIE]), [4.5, 4.5, 0.1 + 1e-15], JAYNES),
        ([-2, -1, 1, 4], 0, np.array([1.257622, 1.135478, 0.925627, 0.681274]) / 4),
        (np.eye(3)[[0, 0, 1, 2]], [0.5, 0.2, 0.3], [0.25, 0.25, 0.2, 0.3]),
        (DIE, 6, [0, 0, 0, 0, 0, 1]),
        ([0, 1, 0, 1], 0, [0.5, 0, 0.5, 0]),
        (np.column_stack([DIE, DIE**2]), [3.5, 12.5], [0, 0, 0.5, 0.5, 0, 0]),
        ([[3, 4]], [3, 4], [1]),
        ([0, 1, 2], 0.3 - 0.1 - 0.2, [1, 0, 0]),
        (np.eye(3), np.float32([0.2, 0.3, 0.5]), [0.2, 0.3, 0.5]),
        (np.eye(3), [0.89999999999, 1e-11, 0.1], [0.9, 1e-11, 0.1]),
    ],
)
def test_known_weights(features, targets, expected):
    probs = ig.maxent(features, targets).probs
    assert_allclose(probs, expected, atol=5e-6)
    assert ((probs == 0) == (np.array(expected) == 0)).all()


def test_a_far_outlier_does_not_hide_a_miss():
    assert abs(ig.maxent([1, 2, 1e12], 1.5).residual) < 1e-9


@pytest.mark.parametrize("origin", [2e6, 1e7])
def test_exact_features_far_from_zero_keep_their_last_digits(origin):
    far, near = (
        ig.maxent(np.column_stack([x, x**2]), [x.mean(), x.mean() ** 2 + 1.25]).probs
        for x in (DIE + origin, DIE)
    )
    assert_allclose(far, near, rtol=1e-7)


@given(generators(100))
def test_rare_levels_of_redundant_dummies(rng):
    x = np.hstack([np.eye(k)[rng.integers(k, size=30)] for k in (2, 3, 6)])
    targets = rng.dirichlet(np.full(30, 0.05)) @ x
    assert_allclose(ig.maxent(x, targets).probs @ x, targets, atol=1e-9)


def test_power_moments_give_the_density_that_legendre_moments_do():
    x = (np.arange(2000) + 0.5) / 2000
    truth = stats.beta(8, 20).pdf(x) + stats.beta(24, 8).pdf(x)
    bases = x[:, None] ** np.arange(1, 13), np.polynomial.legendre.legvander(2 * x - 1, 12)
    powers, legendre = (ig.maxent(basis, truth @ basis / truth.sum()).probs for basis in bases)
    assert abs(powers - legendre).sum() < 1e-6


@pytest.mark.parametrize(
    ("features", "targets", "clashing", "words"),
    [
        (DIE, 6.001, (0,), "the largest mean is 6$"),
        (np.column_stack([DIE % 2, DIE, DIE**2]), [0.5, 3.5, 12.4], (1, 2), "1: 3.5, 2: 12.4"),
        (np.column_stack([DIE, DIE % 2, DIE]), [4, 0.5, 4.1], (0, 2), "0: 4, 2: 4.1"),
        (pd.DataFrame({"a": DIE, "b": -DIE}), {"b": 0, "a": 3}, ("b",), "'b'.*largest.* -1"),
    ],
)
def test_infeasible_targets_are_named(features, targets, clashing, words):
    with pytest.raises(ig.InfeasibleError, match=words) as caught:
        ig.maxent(features, targets)
    assert caught.value.constraints == clashing


def test_rows_without_reference_weight_are_not_in_the_support():
    assert_allclose(ig.maxent(DIE, 2, reference=[7, 0, 1, 0, 0, 0]).probs, [0.5, 0, 0.5, 0, 0, 0])
    with pytest.raises(ig.InfeasibleError, match="largest mean is 3"):
        ig.maxent(DIE, 4, reference=[7, 0, 1, 0, 0, 0])


def awkward_features(rng):
    """Draw skewed, rare, collinear, badly scaled and shifted columns."""
    n = int(10 ** rng.uniform(1.5, 3))
    kinds = [rng.normal(size=n), rng.lognormal(0, 2, n), rng.random(n) < 0.03, rng.poisson(2, n)]
    x = np.column_stack([rng.permutation(kinds[i]) for i in [0, *rng.integers(4, size=5)]])
    x = np.column_stack([x, x @ rng.integers(-1, 2, 6)]) + rng.choice([0, 100], 7)
    return x * 10.0 ** rng.integers(-8, 9, 7)


@given(generators(100))
def test_solutions_are_optimal_and_obey_pythagoras(rng):
    x = awkward_features(rng)
    member, reference = rng.dirichlet(np.full(len(x), 0.3)), rng.lognormal(0, 2, len(x))
    solution = ig.maxent(x, member @ x, reference=reference)
    assert (abs(solution.probs @ x - member @ x) <= 1e-8 * x.std(axis=0) + 1e-12 * abs(x[0])).all()
    kept = solution.probs > 1e-200
    tilt = np.log(solution.probs[kept] / reference[kept]) - (x - member @ x)[kept] @ solution.theta
    assert np.ptp(tilt) < 1e-6
    model = ig.Categorical(len(x))
    p, q = model(member), model(reference / reference.sum())
    assert_allclose(ig.kl(p, q), ig.kl(p, solution.point) + solution.kl, rtol=1e-8)


@given(generators(100))
def test_targets_on_a_face_are_met_and_those_just_beyond_are_refused(rng):
    x = awkward_features(rng)
    sd = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    normal = rng.normal(size=7) / sd
    outward = (
        normal
        * np.where(sd < np.inf, sd, 0) ** 2
        / np.linalg.norm(normal * np.where(sd < np.inf, sd, 0))
    )
    heights = x @ normal
    face = heights >= np.median(heights)
    x[face] -= np.outer(heights[face] - heights[face].min(), outward / (outward @ normal))
    x[~face] -= 1e-3 * outward  # or a row may be on the face to within rounding
    targets = x[face].mean(axis=0)
    assert_allclose(ig.maxent(x, targets).probs, face / face.sum(), atol=1e-7)
    with pytest.raises(ig.InfeasibleError):
        ig.maxent(x, targets + 1e-6 * outward)


def test_a_cap_is_obeyed():
    solution = ig.maxent(DIE, 4.5, max_prob=0.3)
    assert_allclose(
        solution.probs, [0.04455, 0.071127, 0.113558, 0.181303, 0.289462, 0.3], atol=1e-6
    )
    assert_allclose(ig.maxent(DIE, 4.5, max_prob=[np.inf] * 5 + [0.3]).probs, solution.probs)
    assert_allclose(ig.maxent(DIE, 3.5, max_prob=1 / 6).probs, 1 / 6)
    with pytest.raises(ig.InfeasibleError, match=r"within max_prob.*largest mean is 4\.8$"):
        ig.maxent(DIE, 5, max_prob=0.3)
    with pytest.raises(ig.InfeasibleError, match=r"4 rows can share is 0\.25"):
        ig.maxent(DIE, 3, max_prob=0.2, reference=[1, 1, 1, 1, 0, 0])


@pytest.mark.parametrize(
    ("options", "expected", "is_active"),
    [
        ({"lower": 3}, [1 / 6] * 6, False),
        ({"lower": 4.5}, JAYNES, True),
        ({"lower": 1, "upper": [2.5]}, JAYNES[::-1], True),
        ({"targets": [None], "lower": {0: 4.5}}, JAYNES, True),
        ({"targets": 4.5, "upper": 5}, JAYNES, True),
        ({"targets": 6, "sigma": 0.01, "upper": 4.5}, JAYNES, True),
    ],
)
def test_bounds(options, expected, is_active):
    solution = ig.maxent(DIE, **options)
    assert_allclose(solution.probs, expected, atol=5e-6)
    assert solution.active.tolist() == [is_active]
    assert_allclose(special.softmax(DIE * solution.theta), solution.probs)
    assert_allclose(solution.means, solution.probs @ DIE)
    assert solution.family.contains(solution)


def test_correlated_noise():
    cov = 0.25 * np.array([[1, 0.9], [0.9, 1]])
    solution = ig.maxent(np.c_[DIE, DIE], [4.5, 4.5], cov=cov)
    assert_allclose(solution.means, 4.419981, atol=1e-6)
    assert_allclose(solution.chi2, solution.residual @ np.linalg.solve(cov, solution.residual))
    assert ig.maxent(DIE, 4.5, sigma=0).chi2 is None


def test_noise_minimises_alpha_kl_plus_half_chi2_in_any_units():
    x, targets = np.c_[DIE, DIE**2, DIE % 2], np.array([4, 22, 0.4])
    solution = ig.maxent(x, targets, sigma=[0.5, 2, 0], alpha=3)
    assert_allclose(solution.residual, -3 * np.array([0.25, 4, 0]) * solution.theta, atol=1e-9)
    units = np.array([1e-9, 1e9, 1])
    scaled = ig.maxent(x * units, targets * units, cov=np.diag([0.25, 4, 0] * units**2), alpha=3)
    assert_allclose(scaled.probs, solution.probs, rtol=1e-7)
    assert_allclose(scaled.chi2, solution.chi2, rtol=1e-7)


@pytest.mark.parametrize(
    "options",
    [
        {"targets": [3.5, 12.4]},
        {"lower": [3.5, None], "upper": [None, 12.4]},
        {"targets": [3, 12.4], "sigma": [1, 0], "lower": [3.5, None]},
    ],
)
def test_a_user_can_check_the_certificate_and_use_the_nearest_targets(options):
    x = np.c_[DIE, DIE**2]
    with pytest.raises(ig.InfeasibleError, match="nearest attainable") as caught:
        ig.maxent(x, **options)
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.constraints == (0, 1)
    assert (x @ error.certificate).max() < error.certificate @ [3.5, 12.4]
    assert_allclose(ig.maxent(x, error.nearest).probs[[0, 1, 4, 5]], 0, atol=1e-8)
    # The hull's edge from (3, 9) to (4, 16) is 0.1 away along the second axis.
    distance = np.linalg.norm((error.nearest - [3.5, 12.4]) / x.std(axis=0))
    assert_allclose(distance, 0.1 / np.linalg.norm([7, -1] * x.std(axis=0)), rtol=1e-6)


def test_the_limit_keeps_its_digits_beside_a_far_target():
    with pytest.raises(ig.InfeasibleError, match=r"smallest mean is 0\.1$"):
        ig.maxent(DIE / 10, -1e9)


def test_pythagoras():
    x, reference, p = np.c_[DIE, DIE % 2], DIE**2, np.array([3, 1, 1, 1, 1, 3]) / 10
    exact = ig.maxent(x, p @ x, reference=reference)
    total, within, across = exact.split(p)
    assert_allclose([total, within + across], stats.entropy(p, reference))
    assert exact.family.contains(p) and not exact.family.contains(reference)

    bounded = ig.maxent(x, upper=[4, 0.9], reference=reference)
    for q in (p, reference):
        total, within, across = bounded.split(ig.Categorical(6)(q / q.sum()))
        gap = bounded.theta @ (q @ x / q.sum() - bounded.means)
        assert total - within - across == pytest.approx(gap)
        assert (gap > 0) == bounded.family.contains(q)
    assert ig.maxent(DIE, 6).split(p).within == np.inf


def test_projections_onto_nested_families_compose():
    x, targets = np.c_[DIE, DIE**2], [4, 18]
    first, family = ig.maxent(DIE, 4, reference=DIE), ig.MixtureFamily(x, targets)
    direct = ig.project(DIE, family)
    for start in (first, first.point, first.probs, ig.Categorical(6)(first.probs)):
        second = ig.project(start, family, kind="e")
        assert_allclose(second.probs, direct.probs)
        assert_allclose(first.kl + second.kl, direct.kl)


def test_the_report():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).add_prefix("{x}\n")
    x["rare"] = np.arange(200) < 3
    x["last"] = np.arange(200.0)
    targets = dict.fromkeys(x.columns[:-1], 0)
    lines = str(ig.maxent(x, targets, lower={"last": 120}, max_prob=0.012)).splitlines()
    assert re.fullmatch(r"MaxEnt on 200 rows: KL 0\.\d+, effective size [\d.]+", lines[0])
    assert re.fullmatch(r"32 of 32 .* active; 3 of the weights zero; \d+ .* capped", lines[1])
    assert lines[3].startswith(r"'{x}\n0'")
    assert re.match("last +at least 120 +120 ", lines[-2])
    assert lines[-1].startswith("and 20 more")
    assert str(ig.maxent(DIE, lower=2)).endswith("inactive")
