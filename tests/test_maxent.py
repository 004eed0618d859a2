"""MaxEnt: published answers, and the verdict on inputs that are hard to get right."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import stats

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
        (DIE, 6.001, (0,), "largest possible is 6"),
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
    with pytest.raises(ig.InfeasibleError, match="largest possible is 3"):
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
    model = solution.point.model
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


@pytest.mark.parametrize(
    ("rich", "effect", "ess"), [(False, 1406.304, 268.84), (True, 1571.368, 103.348)]
)
def test_lalonde(rich, effect, ess):
    def covariates(people):
        x = people.drop(columns=["treat", "re78"]).assign(
            u74=people.re74 == 0, u75=people.re75 == 0
        )
        if rich:
            skipped = {"black hisp", "educ nodegree", "re74 re75", "re74 u74", "re75 u75"}
            pairs = [*itertools.combinations(x, 2), ("age", "age"), ("educ", "educ")]
            x = x.assign(**{f"{a} {b}": x[a] * x[b] for a, b in pairs if f"{a} {b}" not in skipped})
        return x

    data = Path(__file__).parents[1] / "gallery" / "data"
    treated = pd.read_csv(data / "lalonde_nsw.csv").query("treat == 1")
    controls = pd.read_csv(data / "lalonde_cps.csv")
    solution = ig.maxent(covariates(controls), covariates(treated).mean()[::-1])
    assert treated.re78.mean() - solution.probs @ controls.re78 == pytest.approx(effect, abs=5e-4)
    assert solution.ess == pytest.approx(ess, abs=5e-3)
