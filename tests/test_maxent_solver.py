"""The verdict and the optimality conditions of MaxEnt, on random problems that are hard."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import infogeo as ig
from tests.maxent_problems import awkward, plain_columns, random_case
from tests.models import generators

INSIDE, ON_A_FACE, OUTSIDE = range(3)


def spread(x, weights):
    """Give standard deviations, with infinity for a constant column."""
    probs = weights / weights.sum()
    return np.where(np.ptp(x, axis=0) > 0, np.sqrt(probs @ (x - probs @ x) ** 2), np.inf)


def greatest_mean(heights, cap):
    return np.clip(1 - cap * np.arange(len(heights)), 0, cap) @ np.sort(heights)[::-1]


def loosened(rng, targets, outward, sd):
    """Turn most targets into bounds, keeping the ends that hold the outward direction."""
    widths = np.where(sd < np.inf, sd, 1) * 10 ** rng.uniform(-3, 0, len(sd))
    below, above = widths * rng.choice([0, 1, np.inf], (2, len(sd)))
    above[np.isinf(below) & np.isinf(above)] = 0
    is_held = abs(outward) > 1e-9 * sd
    below[is_held & (outward > 0)], above[is_held & (outward < 0)] = 0, 0
    return targets - below, targets + above


def check_solution(solution, case, lower, upper, cap):
    x, reference, member, outward = case
    probs, theta, sd = solution.probs, solution.theta, x.std(axis=0) + 1e-6 * abs(x[0])
    origin = member @ x
    means = origin + probs @ (x - origin)
    assert probs.sum() == pytest.approx(1, abs=1e-13)
    assert (abs(means - means.clip(lower, upper)) <= 1e-8 * sd).all()
    assert probs.max() <= cap
    # A weight that is only rounding may be left beside a face.
    assert probs[member == 0].sum() < 1e-7

    heights = (x - origin) @ theta
    is_free = (probs > 1e-250) & (probs < cap * (1 - 1e-9))
    if is_free.any():
        levels = np.log(probs[is_free] / reference[is_free]) - heights[is_free]
        rounding = 1e-7 + 1e-13 * abs(x).max(axis=0) @ abs(theta)
        assert np.ptp(levels) < rounding
        tilted = np.minimum(levels.mean() + heights + np.log(reference), np.log(cap))
        assert abs(np.exp(tilted) - probs)[member > 0].sum() < 2 * rounding
    if not outward.any():
        held = np.where(theta > 0, lower, np.where(theta < 0, upper, means))
        assert (abs(means - held) <= 1e-8 * sd).all()


def check_refusal(error, case, lower, upper, cap):
    x, c, nearest = case.x, error.certificate, error.nearest
    assert greatest_mean((x - np.where(c > 0, lower, np.where(c < 0, upper, 0))) @ c, cap) < 0
    assert error.constraints == tuple(np.flatnonzero(c))
    sd = spread(x, case.reference)
    towards = (nearest.clip(lower, upper) - nearest) / sd
    gain = greatest_mean((x - nearest) / sd @ towards, cap)
    assert abs(gain) < 1e-9 * np.linalg.norm(towards) + 1e-10


def check_verdict(seed, form=np.asarray, has_bounds=False, has_cap=False):
    """Check one problem, and tell if every weight that should be zero is exactly so."""
    rng, kind = np.random.default_rng(seed), seed % 3
    case = random_case(rng, kind == INSIDE)
    targets = case.member @ case.x
    if kind == OUTSIDE:
        targets += case.outward * 10 ** rng.choice([-6, rng.uniform(-6, 1)])
    lower = upper = targets
    options = {"targets": targets, "reference": case.reference}
    if has_bounds:
        lower, upper = loosened(rng, targets, case.outward, spread(case.x, 0 * case.member + 1))
        options.update(targets=None, lower=lower, upper=upper)
    cap = 1.0
    if has_cap:
        options["max_prob"] = cap = min(1, case.member.max() * rng.choice([1.0001, 1.5]))
    if kind != OUTSIDE:
        solution = ig.maxent(form(case.x), **options)
        check_solution(solution, case, lower, upper, cap)
        return (solution.probs[case.member == 0] == 0).all()
    with pytest.raises(ig.InfeasibleError) as caught:
        ig.maxent(form(case.x), **options)
    check_refusal(caught.value, case, lower, upper, cap)
    return True


def test_the_verdict_is_right_on_two_thousand_problems():
    assert [seed for seed in range(2000) if not check_verdict(seed)] == []


@pytest.mark.parametrize(
    "options",
    [
        {"form": np.asfortranarray},
        {"form": sparse.csr_array},
        {"has_bounds": True},
        {"has_cap": True},
        {"has_bounds": True, "has_cap": True},
    ],
    ids=["columns", "sparse", "bounds", "cap", "bounds and cap"],
)
def test_the_verdict_is_right_in_every_form(options):
    for seed in range(2000, 2090):
        check_verdict(seed, **options)


@given(generators(40))
def test_redundant_multipliers_have_the_least_norm(rng):
    x, reference, member, _ = random_case(rng, rng.random() < 0.5, 300)
    solution, sd = ig.maxent(x, member @ x, reference=reference), spread(x, reference)
    z = ((x - member @ x) / sd)[member > 0]
    theta = solution.theta * np.where(sd < np.inf, sd, 1)
    flats = np.linalg.svd(z - z[0])[2][np.linalg.matrix_rank(z - z[0], 1e-9) :]
    assert_allclose(flats @ theta, 0, atol=1e-6 * (1 + abs(theta).max()))


@given(generators(40))
def test_noisy_targets_pull_in_proportion_to_their_miss(rng):
    x = awkward(rng, plain_columns(rng, 300, 5))
    x = x[:, np.ptp(x, axis=0) > 0]
    k, sd = x.shape[1], x.std(axis=0)
    root = sd[:, None] * rng.normal(size=(k, 2 * k)) * 10 ** rng.uniform(-3, 1)
    targets = x.mean(axis=0) + sd * rng.normal(size=k) * 10 ** rng.uniform(-1, 1.5)
    solution = ig.maxent(x, targets, cov=root @ root.T, alpha=2)
    pull = 2 * root @ (solution.theta @ root)
    assert_allclose((solution.probs @ (x - targets) + pull) / sd, 0, atol=1e-8)
    kept = solution.probs > 1e-250
    levels = np.log(solution.probs[kept]) - (x - targets)[kept] @ solution.theta
    assert np.ptp(levels) < 1e-7 + 1e-13 * abs(x).max(axis=0) @ abs(solution.theta)


@given(generators(10))
def test_bounds_caps_and_noise_together_match_a_general_solver(rng):
    x, reference = rng.normal(size=(12, 3)), rng.dirichlet(np.full(12, 5))
    means = rng.dirichlet(np.full(12, 30)) @ x
    ours = ig.maxent(
        x,
        [means[0], None, 1],
        reference=reference,
        sigma=[0, 0, 0.2],
        lower=[None, means[1], None],
        max_prob=0.15,
    )
    theirs = optimize.minimize(
        lambda p: p @ np.log(p / reference) + ((p @ x[:, 2] - 1) / 0.2) ** 2 / 2,
        np.full(12, 1 / 12),
        method="SLSQP",
        bounds=[(1e-14, 0.15)] * 12,
        constraints=[
            {"type": "eq", "fun": lambda p: [p.sum() - 1, p @ x[:, 0] - means[0]]},
            {"type": "ineq", "fun": lambda p: p @ x[:, 1] - means[1]},
        ],
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    assert_allclose(ours.probs, theirs.x, atol=1e-4)


@given(generators(60))
def test_targets_within_rounding_of_many_faces_are_met(rng):
    x = plain_columns(rng, rng.integers(8, 30), 40)
    targets = rng.dirichlet(np.full(len(x), 0.01)) @ x
    assert_allclose(ig.maxent(x, targets).probs @ (x - targets) / x.std(axis=0), 0, atol=1e-8)


def test_the_named_constraints_are_all_needed():
    for seed in range(20):
        x, _, member, outward = random_case(np.random.default_rng(seed), False, 200)
        targets = member @ x + outward / 100
        with pytest.raises(ig.InfeasibleError) as caught:
            ig.maxent(x, targets)
        clash = list(caught.value.constraints)
        for left_out in range(len(clash)) if len(clash) > 1 else ():
            fewer = np.delete(clash, left_out)
            assert ig.maxent(x[:, fewer], targets[fewer]).probs.sum() == pytest.approx(1)


@pytest.mark.parametrize("layout", ["C", "F", "strided", "float32"])
def test_a_large_table_is_read_in_place(layout):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100_003, 40)).astype(np.float32).astype(float)
    x[:, 0], x[:, 1] = rng.random(len(x)) < 1e-4, x[:, 2] > 0
    x[:, 2] = 1 - x[:, 1]
    weights = np.exp(x[:, 5] + 4 * x[:, 0])
    targets = weights @ x / weights.sum()
    table = {
        "C": x,
        "F": np.asfortranarray(x),
        "strided": np.repeat(x, 2, axis=1)[:, ::2],
        "float32": x.astype(np.float32),
    }[layout]
    probs = ig.maxent(table, targets).probs
    assert_allclose(probs, weights / weights.sum(), rtol=1e-6)

    before = ig.limit_threads(1)
    tracemalloc.start()
    try:
        assert_array_equal(ig.maxent(table, targets).probs, probs)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()
        ig.limit_threads(before)


def test_a_face_whose_reference_underflows():
    def features(x):
        return [x > 50, x]

    grid = np.linspace(-100, 100, 400_001)
    solution = ig.maxent(features, [1, 60], reference=ig.Normal()(0, 1), support=grid)
    assert_allclose(solution.probs, ig.Normal()(60, 1).pdf(grid) / 2000, atol=1e-10)
    assert solution.kl == pytest.approx(1800)
