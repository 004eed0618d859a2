"""The standard errors of MaxEnt, against the spread of repeated experiments."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infogeo as ig

ROWS, REPEATS = 500, 400
# Three standard errors of a standard deviation from that many repeats.
LEEWAY = 3 / np.sqrt(2 * REPEATS)
TARGETS, COV = np.array([0.4, 0.6]), 1e-3 * np.array([[2, 0.5], [0.5, 1]])


def draw(rng, count=ROWS):
    x = np.c_[rng.uniform(-2, 2, count), rng.random(count) < 0.5]
    return (
        x,
        x[:, 0] ** 2 + 2 * x.sum(axis=1) + rng.normal(size=count),
        rng.uniform(0.5, 1.5, count),
    )


def noisy(rng, targets):
    return {"targets": rng.multivariate_normal(targets, COV), "cov": COV, "alpha": 100}


SETTINGS = {
    "exact": lambda rng, targets: {"targets": targets},
    "bounds": lambda rng, targets: {"lower": [0.4, 0.1]},
    "caps": lambda rng, targets: {"targets": targets, "max_prob": 1.8 / ROWS},
    "noise": noisy,
    "noise and a bound": lambda rng, targets: noisy(rng, targets) | {"upper": [0.2, None]},
}


def assert_errors_match_the_spread(solutions, outcomes, **options):
    pairs = list(zip(solutions, outcomes, strict=True))
    errors = [solution.standard_error(y, **options) for solution, y in pairs[:20]]
    assert_allclose(np.std([s.mean(y) for s, y in pairs]), np.mean(errors), rtol=LEEWAY)
    stated = np.mean([solution.covariance(**options) for solution in solutions[:20]], axis=0)
    found, sd = (
        np.cov([solution.theta for solution in solutions], rowvar=False),
        np.sqrt(stated.diagonal()),
    )
    assert (abs(found - stated) <= 2 * LEEWAY * np.outer(sd, sd)).all()


@pytest.mark.parametrize("setting", SETTINGS)
def test_rows_drawn_anew(setting):
    rng = np.random.default_rng(0)
    samples = [draw(rng) for _ in range(REPEATS)]
    solutions = [
        ig.maxent(x, reference=w, **SETTINGS[setting](rng, TARGETS)) for x, _, w in samples
    ]
    assert_errors_match_the_spread(solutions, [y for _, y, _ in samples])


@pytest.mark.parametrize("setting", ["exact", "caps", "noise"])
def test_targets_drawn_anew(setting):
    rng = np.random.default_rng(1)
    x, y, _ = draw(rng)
    x = np.c_[x, 1 - x[:, 1]] if setting == "exact" else x  # a redundant column
    targets = np.r_[TARGETS, 0.4][: x.shape[1]]
    probs = ig.maxent(x, **SETTINGS[setting](rng, targets)).probs
    means = rng.multinomial(2000, probs, REPEATS) @ x / 2000
    solutions = [ig.maxent(x, **SETTINGS[setting](rng, mean)) for mean in means]
    assert_errors_match_the_spread(solutions, [y] * REPEATS, n=2000)


@pytest.mark.parametrize("cap", [None, 0.055])
def test_they_are_the_derivatives_of_the_solution(cap):
    x, y, weights = draw(np.random.default_rng(2), 40)
    x = np.c_[x, x[:, 0] > 1.8]

    def solved(counts):
        caps = None if cap is None else cap * counts
        return ig.maxent(x, [*TARGETS, 0], reference=weights * counts, max_prob=caps)

    ends = [[solved(1 + step * row) for row in np.eye(40) - 1 / 40] for step in (1e-4, -1e-4)]
    ends = np.array([[[*s.theta, s.mean(y)] for s in end] for end in ends])
    slopes, solution = (ends[0] - ends[1]) / 2e-4, solved(np.ones(40))
    assert ("capped" in str(solution)) == bool(cap)
    assert_allclose(solution.covariance(), slopes[:, :3].T @ slopes[:, :3], rtol=1e-4, atol=1e-12)
    assert_allclose(solution.standard_error(y), np.linalg.norm(slopes[:, 3]), rtol=1e-4)


def test_redundancy_units_and_basis_change_nothing():
    x, y, _ = draw(np.random.default_rng(3))
    plain, units = ig.maxent(x, TARGETS), np.array([1e-8, 1e8])
    assert_allclose(plain.covariance(n=50), np.linalg.inv(ig.fisher(plain.point)) / 50)
    scaled = ig.maxent((x + 1e6) * units, (TARGETS + 1e6) * units)
    assert_allclose(scaled.covariance() * np.outer(units, units), plain.covariance(), rtol=1e-6)
    redundant = ig.maxent(np.c_[x, x @ [0.1, 0.3], 0 * y], [*TARGETS, TARGETS @ [0.1, 0.3], 0])
    for other in (scaled, redundant):
        assert_allclose(other.standard_error(np.c_[y, -y]), plain.standard_error(y), rtol=1e-6)

    u = (x[:, 0] + 2) / 4
    bases = u[:, None] ** np.arange(1, 13), np.polynomial.legendre.legvander(2 * u - 1, 12)
    errors = [ig.maxent(b, plain.probs @ b).standard_error(y) for b in bases]
    assert_allclose(*errors, rtol=1e-6)
