"""`pairwise` against the functions that it stands for."""

import json
import tracemalloc
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import infogeo as ig
from infogeo.geometry import estimates
from infogeo.geometry import pairwise as module
from tests.models import every_model, random_point

OF_KL = [ig.kl, ig.symmetric_kl, ig.cross_entropy]
OF_PROBABILITIES = [ig.hellinger, ig.bhattacharyya, ig.jensen_shannon]
gamma, normal, ten = ig.Gamma(), ig.Normal(), ig.Categorical(10)


def check(function, p, q=None):
    """Compare with the function itself. Zeros and infinities must match exactly."""
    expected = function(p[:, None], p if q is None else q)
    assert_allclose(ig.pairwise(function, p, q), expected, rtol=2e-10)


def check_estimates(p, q=None):
    extra = OF_PROBABILITIES if isinstance(p.model, ig.Categorical) else []
    for function in OF_KL + extra:
        check(function, p, q)


def joined(*batches):
    return ig.stack([point for batch in batches for point in batch])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(module, "_MOST_PAIRS", 50)
    monkeypatch.setattr(module, "_ESTIMATED_PAIRS", 5000)
    monkeypatch.setattr(module, "_FEW", 100)
    monkeypatch.setattr(estimates, "_FEW_NUMBERS", 0)
    monkeypatch.setattr(estimates, "_MOST_NUMBERS", 500)


@every_model
@pytest.mark.parametrize("reach", [0.01, 1.5, 9])
def test_random_points(model, reach):
    rng = np.random.default_rng(0)
    p, q = random_point(model, rng, (131,), reach), random_point(model, rng, (300,), reach)
    with np.errstate(all="ignore"):
        assert estimates.estimate_for(ig.kl, p, q)
    check_estimates(p, q)
    check_estimates(p)


def reference_groups():
    groups = defaultdict(list)
    for line in (Path(__file__).parent / "data" / "divergences.jsonl").read_text().splitlines():
        row = json.loads(line)
        if hasattr(ig, row["family"]):
            groups[getattr(ig, row["family"])(*row["args"])].append(row)
    return [pytest.param(model, rows, id=repr(model)) for model, rows in groups.items()]


@pytest.mark.parametrize(("model", "rows"), reference_groups())
def test_reference_rows(model, rows):
    rows = rows * (1 + 130 // len(rows))  # enough for the matrix product
    p, q = (ig.stack([model(**row[key]) for row in rows]) for key in "pq")
    expected = [float(row["kl"]) for row in rows]
    assert_allclose(np.diag(ig.pairwise(ig.kl, p, q)), expected, rtol=1e-9)
    check_estimates(p, q)
    for regime in {row["regime"] for row in rows}:
        chosen = np.resize([i for i, row in enumerate(rows) if row["regime"] == regime], 130)
        check(ig.kl, p[chosen], q[chosen])


@every_model
@pytest.mark.parametrize("width", [1e-3, 1e-5, 1e-7, 1e-13])
def test_tight_clusters_and_outliers(model, width, small_blocks):
    rng = np.random.default_rng(0)
    centres = random_point(model, rng, (2,)).coords()[[0] * 110 + [1] * 20]
    clusters = model.from_coords(centres * (1 + width * rng.normal(size=centres.shape)))
    p = joined(
        random_point(model, rng, (3,), 9),
        clusters,
    )
    check(ig.kl, p)
    check(ig.symmetric_kl, p)


@pytest.mark.parametrize("model", [normal, gamma, ig.Beta(), ig.Poisson()], ids=repr)
@pytest.mark.parametrize(("low", "high"), [(-300, 300), (-310, -305), (150, 160), (305, 308)])
def test_the_ends_of_the_floats(model, low, high):
    rng = np.random.default_rng(0)
    check(ig.kl, model.from_coords(10 ** rng.uniform(low, high, (150, model.dim))))


@pytest.mark.parametrize("offset", [1e2, 1e4, 1e8])
def test_far_from_the_origin(offset):
    rng = np.random.default_rng(0)
    check_estimates(normal(offset + rng.normal(size=200), rng.uniform(1, 2, 200)))
    check_estimates(gamma(offset**2 + offset * rng.normal(size=200), offset))


@pytest.mark.parametrize("condition", [1e3, 1e6, 1e12])
@pytest.mark.parametrize("width", [1, 1e-2, 1e-4])
def test_ill_conditioned_covariances(condition, width):
    rng = np.random.default_rng(0)
    frame = np.linalg.qr(rng.normal(size=(3, 3))).Q * np.geomspace(1, condition**-0.5, 3)
    roots = frame @ (np.eye(3) + 0.2 * width * rng.normal(size=(100, 3, 3)))
    means = width * rng.normal(size=(100, 3)) @ frame.T
    check_estimates(ig.MultivariateNormal(3)(means, roots @ roots.mT))


@pytest.mark.parametrize("share", [0.02, 0.8])
def test_zeros_and_extreme_logits(share, small_blocks):
    rng = np.random.default_rng(0)
    weights = rng.random((60, 10)) ** 8 * (rng.random((60, 10)) > share)
    weights[range(60), rng.integers(10, size=60)] = 1
    sparse = ten(weights / weights.sum(axis=-1, keepdims=True))
    extreme = ten.from_theta(rng.normal(size=(30, 9)) * np.geomspace(1, 2000, 30)[:, None])
    check_estimates(sparse)
    check_estimates(joined(sparse, extreme))
    check_estimates(sparse, extreme)


def test_a_family_whose_coordinates_are_rough():
    class Rough(ig.Gamma):
        def _eta(self, state):
            return super()._eta(state) * (1 + 1e-9 * np.sin(1e6 * state[0]))[..., None]

    check(ig.kl, random_point(Rough(), np.random.default_rng(0), (200,)))


@pytest.mark.parametrize(
    "function",
    [
        *OF_KL,
        *OF_PROBABILITIES,
        ig.chernoff,
        ig.distance,
        partial(ig.renyi, order=2),
        partial(ig.alpha_divergence, alpha=0.5),
        lambda p, q: p.entropy() - 2 * q.entropy(),
    ],
)
def test_every_function_in_blocks(function, small_blocks):
    rng = np.random.default_rng(0)
    p, q = random_point(ten, rng, (17,)), random_point(ten, rng, (9,))
    check(function, p, q)
    check(function, p)


def test_options_are_passed_on():
    p = gamma([1, 2, 3], 1)
    expected = ig.renyi(p[:, None], p, 0.3)
    assert_array_equal(ig.pairwise(ig.renyi, p, order=0.3), expected)
    assert_array_equal(ig.pairwise(partial(ig.renyi, order=2), p, order=0.3), expected)


def test_different_models_and_scipy():
    p = gamma([2, 3], 1)
    check(ig.kl, p, normal([1, 2, 3], 2))
    assert_allclose(ig.pairwise(ig.kl, p, stats.norm(1, 2)), ig.kl(p, normal(1, 2)))


@pytest.mark.parametrize("first", [(), (0,), (4, 0), (1,), (10, 13)])
@pytest.mark.parametrize("second", [(), (0,), (2, 1, 70)])
def test_shapes(first, second):
    rng = np.random.default_rng(0)
    p, q = random_point(gamma, rng, first), random_point(gamma, rng, second)
    found = ig.pairwise(ig.kl, p, q)
    assert found.shape == first + second
    assert_allclose(found, ig.kl(p[(..., *[None] * len(second))], q), rtol=1e-9)
    assert ig.pairwise(ig.symmetric_kl, p).shape == first + first


def test_symmetric_functions_do_half_the_work(monkeypatch, small_blocks):
    sizes, exact = [], normal._manifold.levi_civita.distance

    def counted(*arguments):
        sizes.append(exact(*arguments).size)
        return exact(*arguments)

    monkeypatch.setattr(normal._manifold.levi_civita, "distance", counted)
    p = random_point(normal, np.random.default_rng(0), (150,))
    for function in (ig.distance, ig.symmetric_kl):
        found = ig.pairwise(function, p)
        assert_array_equal(found, found.T)
    assert sum(sizes) == 150 * 151 // 2


def test_event_labels_are_matched_and_batch_labels_are_not():
    probs = random_point(ten, np.random.default_rng(0), (100,)).params["probs"]
    frame = pd.DataFrame(probs, columns=list("abcdefghij"))
    for rows in (5, 50):
        first, second = frame[:rows], frame[rows : 2 * rows].iloc[::-1, ::-1]
        expected = ig.kl(ten(probs[:rows, None]), ten(probs[rows : 2 * rows][::-1]))
        assert_allclose(ig.pairwise(ig.kl, ten(first), ten(second)), expected, rtol=1e-9)
    with pytest.raises(ValueError, match="labels of Q"):
        ig.pairwise(ig.kl, ten(frame), ten(frame.rename(columns=str.upper)))


def test_threads_do_not_change_results(small_blocks):
    p = random_point(gamma, np.random.default_rng(0), (300,))
    expected, before = ig.pairwise(ig.kl, p), ig.limit_threads(1)
    found = ig.pairwise(ig.kl, p)
    ig.limit_threads(before)
    assert_array_equal(found, expected)


def test_working_memory_is_bounded():
    def total_variation(p, q):
        return abs(p.params["probs"] - q.params["probs"]).sum(axis=-1) / 2

    rng = np.random.default_rng(0)
    p, q = (random_point(ig.Categorical(200), rng, (n,)) for n in (3, 20_000))
    tracemalloc.start()
    for pair in ((p, q), (q, p), (q[:300],)):
        ig.pairwise(total_variation, *pair)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e7  # all the differences at once would take 1e8 bytes


@pytest.mark.parametrize(
    ("arguments", "options", "error", "words"),
    [
        (("kl", gamma(1, 1)), {}, TypeError, "function must be callable"),
        ((ig.kl, [1, 2]), {}, TypeError, "P must be a point"),
        ((ig.kl, gamma(1, 1), [1, 2]), {}, TypeError, "Q must be a point"),
        ((ig.kl, gamma(np.ones(10**5), 1)), {}, ValueError, r"100,000 × 100,000 entries \(80 GB\)"),
        ((ig.renyi, gamma([1, 2], 1)), {"order": [2, 3]}, ValueError, "order must be one number"),
        ((ig.kl, gamma(np.ones(200), 1)), {"order": 2}, TypeError, "order"),
        ((lambda p, q: 1.0, gamma([1, 2], 1)), {}, ValueError, "one number for each pair"),
    ],
)
def test_bad_input(arguments, options, error, words):
    with pytest.raises(error, match=words):
        ig.pairwise(*arguments, **options)
