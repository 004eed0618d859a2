"""Raking: known answers, hard seeds, verdicts against a linear program, and labelled input."""

import tracemalloc
from collections import Counter
from itertools import combinations
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import infogeo as ig
from infogeo.numerics import scaling

SURVEY = Path(__file__).parents[2] / "shared" / "data" / "api_clus1.csv"
LINES, PAIRS = [(0,), (1,)], [(0, 1), (0, 2), (1, 2)]


def margins_of(table, sets):
    return {axes: np.einsum(table, range(table.ndim), axes) for axes in sets}


def features(shape, sets):
    """Give the matrix that takes a flat table to its margins."""
    cells = np.indices(shape).reshape(len(shape), -1)
    entries = (np.ravel_multi_index(cells[list(s)], [shape[a] for a in s]) for s in sets)
    return np.vstack([np.arange(entry.max() + 1)[:, None] == entry for entry in entries]) * 1.0


def flat(parts):
    return np.concatenate([np.ravel(part) for part in parts.values()])


def assert_meets(table, margins, rtol=1.2e-10):
    assert_allclose(flat(margins_of(table, margins)), flat(margins), rtol=rtol)


def assert_scaled(table, seed, sets):
    """Check that log(table / seed) is a sum of one term for each margin."""
    kept = table > 1e-300
    basis, logs = features(seed.shape, sets).T[kept.ravel()], np.log([table[kept], seed[kept]])
    shift = logs[0] - logs[1]
    assert_allclose(basis @ np.linalg.lstsq(basis, shift)[0], shift, rtol=0, atol=1e-10)


def clash_of(seed, margins):
    """Give the error, once its certificate is seen to prove it."""
    with pytest.raises(ig.InfeasibleError) as caught:
        ig.rake(seed, margins)
    y = flat({axes: caught.value.certificate[axes] for axes in margins})
    sums = y @ features(np.shape(seed), margins)
    assert (sums[np.ravel(seed) > 0] <= 1e-14 * abs(y).max()).all()
    assert y @ flat(margins) > 0
    return caught.value


def corners(n):
    """Give a table whose two-way margins force its two blocks of zeros."""
    table = np.random.default_rng(0).uniform(1, 2, (2 * n,) * 3)
    table[:n, :n, :n] = table[n:, n:, n:] = 0
    return table


def test_survey_weights_match_r():
    if not SURVEY.exists():
        pytest.skip("the survey's licence keeps it out of the repository, in ../shared/data")
    units, by = pd.read_csv(SURVEY), ["stype", "sch.wide"]
    cells = units.groupby(by)["pw"].sum()
    totals = {"sch.wide": {"Yes": 5122, "No": 1072}, "stype": {"H": 755, "M": 1018, "E": 4421}}
    factors = (ig.rake(cells, totals) / cells).rename("factor")
    assert_allclose(units["pw"] * units.join(factors, on=by)["factor"], units["w_rake2"], 1e-9)


@pytest.mark.parametrize(
    "sets", [[(1,)], [()], [(0,), (2,)], [(2, 0), (1,)], [(1, 0), (1, 2)], [(0,), (0, 1)], PAIRS]
)
def test_a_scaled_seed_is_recovered(sets):
    rng = np.random.default_rng(0)
    seed = rng.lognormal(size=(3, 4, 5))
    truth = seed.copy()
    for axes in sets:
        truth *= rng.lognormal(size=[n if a in axes else 1 for a, n in enumerate(seed.shape)])
    assert_allclose(ig.rake(seed, margins_of(truth, sets)), truth, rtol=1e-9)


def test_free_axes():
    assert_allclose(ig.rake([[1, 2], [0, 3]], [None, [2, 10]]), [[2, 4], [0, 6]])
    seed = np.ones((2, 2))
    assert not np.shares_memory(ig.rake(seed, [None, None]), seed)


@pytest.mark.parametrize(
    ("seed", "rows", "columns"),
    [
        ([[5e-324, 1e-323], [1.5e-323, 2e-323]], [1, 2], [2, 1]),
        ([[1e308, 1e300], [1e-300, 1e-308]], [1e-300, 3e-300], [2e-300, 2e-300]),
        ([[1, 5e-324], [1e-20, 1]], [2e300, 1e300], [1e300, 2e300]),
        ([[1, 1e-300], [1e30, 1]], [2, 1], [1, 2]),
        ([[1, 2], [3, 4]], [1, 1e-150], [1e-140, 1]),
    ],
)
def test_extreme_entries_keep_their_digits(seed, rows, columns):
    with mpmath.workdps(2000):
        (a, b), (c, d), (r, s), (t, _) = (
            [mpmath.mpf(x) for x in v] for v in (*seed, rows, columns)
        )
        # The first cell x keeps the odds ratio: x·(s − t + x) = odds·(r − x)·(t − x).
        odds = a * d / (b * c)
        half = (s - t + odds * (r + t)) / 2
        x = odds * r * t / (half + mpmath.sqrt(half**2 + (1 - odds) * odds * r * t))
        exact = np.array([[x, r - x], [t - x, s - t + x]], float)
    assert_allclose(ig.rake(seed, [rows, columns]), exact, rtol=1e-9)


def hard_seeds():
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 120, 2))
    squares, gaps = ((x[:, None] - y) ** 2).sum(-1), abs(np.arange(120)[:, None] - np.arange(120))
    blocks, noise = np.kron(np.eye(6), np.ones((20, 20))), rng.lognormal(size=(120, 120))
    for width in (0.003, 1e-4):
        yield pytest.param(np.exp(-squares / width), noise, LINES, id=f"Gaussian {width}")
    for leak in (1e-8, 1e-300):
        yield pytest.param(blocks + leak, noise, LINES, id=f"blocks {leak}")
    yield pytest.param(1.0 * (gaps <= 1), noise * (gaps <= 1), LINES, id="band")
    sizes = np.outer(*10 ** rng.uniform(-100, 0, (2, 120)))
    yield pytest.param(np.exp(-squares / 0.003), sizes, LINES, id="tiny margins")
    sharp = 10 ** rng.uniform(-300, 0, (9, 9, 9))
    yield pytest.param(sharp, rng.random(sharp.shape), PAIRS, id="three-way")


@pytest.mark.parametrize(("seed", "other", "sets"), list(hard_seeds()))
def test_sharp_and_slowly_mixing_seeds(seed, other, sets):
    table = ig.rake(seed, margins_of(other, sets))
    assert_meets(table, margins_of(other, sets))
    assert_scaled(table, seed, sets)


def test_forced_zeros_of_matrices_are_exact():
    for corner in (1, 1e-300):
        assert_array_equal(ig.rake([[1, corner], [0, 1]], [[1, 1], [1, 1]]), np.eye(2))
    assert_array_equal(ig.rake(np.ones((2, 2)), [[0, 0], [0, 0]]), 0)
    assert_allclose(ig.rake(np.ones((2, 2)), [[0, 3], [1, 2]]), [[0, 0], [1, 2]])
    assert_allclose(ig.rake([[1, 1, 1], [0, 0, 1]], [[0.3, 1], [0.1, 0.2, 1]])[0], [0.1, 0.2, 0])
    rng = np.random.default_rng(0)
    sizes, order = rng.lognormal(size=1000), rng.permutation(1000)
    table = ig.rake(np.tri(1000)[order], [sizes[order], sizes])
    assert_allclose(table, np.diag(sizes)[order], rtol=1e-10)


def test_forced_zeros_of_other_tables_are_exact():
    for truth in (corners(1), corners(12)):
        assert_array_equal(ig.rake(np.ones(truth.shape), margins_of(truth, PAIRS)) > 0, truth > 0)
    i, j, k = np.indices((20, 20, 20))
    assert_allclose(ig.rake((i <= j) & (j <= k), [np.ones(20)] * 3), (i == j) & (j == k), 1e-10)
    truth = np.repeat(np.eye(2), 5000, axis=0)
    assert_allclose(ig.rake(np.maximum(truth, [1, 0]), margins_of(truth, LINES)), truth, 1e-10)


def test_cells_near_the_boundary_stay_positive():
    assert_allclose(ig.rake([[1, 1], [0, 1]], [[2e-200, 1], [1e-200, 1]])[0], 1e-200, rtol=1e-9)
    truth = corners(2)
    truth[0, 0, 0] = 1e-6
    assert ig.rake(np.ones(truth.shape), margins_of(truth, PAIRS)).all()


@pytest.mark.parametrize(
    ("seed", "rows", "columns", "words"),
    [
        ([[1, 1], [1, 1]], [30, 70], [45, 56], "100 against 101"),
        ([[0, 0], [1, 1]], [1, 1], [1, 1], "[0] must hold 1, but table is empty"),
        ([[1, 0], [1, 1]], [1, 1], [0, 2], "may hold only 0"),
        ([[1, 1], [0, 1]], [1, 2], [2, 1], "[1] must hold 2,"),
        ([[1, 1], [0, 1]], [1, 2e-200], [1, 1e-200], "may hold only 1e-200"),
        ([[1, 1], [0, 1]], [1e-200, 1], [2e-200, 1], "may hold only 1e-200"),
    ],
)
def test_infeasible_matrices(seed, rows, columns, words):
    assert words in str(clash_of(seed, {(0,): rows, (1,): columns}))


def test_nearest_margins():
    error = clash_of(np.tri(3), {(0,): [3, 1, 2], (1,): [1, 2, 3]})
    # The first row can use only the first column, so 2 must move there from the others.
    assert abs(flat(error.nearest) - [3, 1, 2, 1, 2, 3]).sum() == 4
    error = clash_of(np.ones((2, 2)), {(0,): [30, 70], (1,): [50, 150]})
    assert_allclose(flat(error.nearest), [30, 70, 25, 75])


def test_overlapping_margins_that_clash():
    margins = {(0, 1): [[1, 2], [3, 4]], (2, 1): [[1, 2], [4, 3]], (0,): [3, 7]}
    error = clash_of(np.ones((2, 2, 2)), margins)
    assert "where axis 1 is 0: 4 against 5" in str(error)
    assert error.constraints == ((0, 1), (2, 1))
    for shortfall in (0.1, 1e-7):  # any two of these agree
        table = corners(2)
        table[0, 0, 0] = -shortfall
        assert clash_of(np.ones(table.shape), margins_of(table, PAIRS)).constraints == tuple(PAIRS)


def usable_by_linear_program(matrix, targets):
    """Mark the cells that are positive in some table with a multiple of the margins, if any is."""
    n = matrix.shape[1]
    found = linprog(
        np.r_[-np.ones(n), np.zeros(n + 1)],
        A_eq=np.c_[matrix, matrix, -targets],
        b_eq=0 * targets,
        bounds=[(0, 1)] * n + [(0, None)] * n + [(1, None)],
    )
    return found.x[:n] > 0.5 if found.success else None


def test_verdicts_match_a_linear_program():
    rng, verdicts = np.random.default_rng(0), Counter()
    for _ in range(400):
        ndim = rng.integers(2, 5)
        shape = rng.integers(2, {2: 16, 3: 6, 4: 4}[ndim], ndim)
        sets = list(combinations(range(ndim), rng.integers(1, ndim)))
        allowed = rng.random(shape) < rng.choice([0.2, 0.5, 0.9])
        counts = rng.integers(1, 6, shape) * (rng.random(shape) < rng.choice([0.2, 0.6]))
        counts *= allowed | (rng.random(shape) < rng.choice([0, 0.5]))
        seed = allowed * 10 ** rng.uniform(-rng.choice([1, 20]), 0, shape)
        matrix = features(shape, sets)
        usable = usable_by_linear_program(matrix[:, allowed.ravel()], matrix @ counts.ravel())
        margins = margins_of(counts * 10 ** rng.uniform(-9, 9), sets)
        verdicts["outside" if usable is None else usable.all(), ndim == 2] += 1
        if usable is None:
            nearest = clash_of(seed, margins).nearest
            if nearest:
                assert_meets(ig.rake(seed, nearest), nearest)
            continue
        table = ig.rake(seed, margins)
        assert_array_equal(table[allowed] > 0, usable)
        assert_meets(table, margins)
        assert_scaled(table, seed, sets)
    assert len(verdicts) == 6 and min(verdicts.values()) >= 10


def test_a_miss_is_never_returned(monkeypatch):
    monkeypatch.setattr(scaling, "_MAX_STEPS", 1)
    seed = 10 ** np.random.default_rng(0).uniform(-300, 0, (6, 6, 6))
    with pytest.raises(ig.ConvergenceError, match="still off"):
        ig.rake(seed, margins_of(np.ones(seed.shape), PAIRS))


def test_rounded_margins():
    rng = np.random.default_rng(0)
    for shape, sets, rtol in ((40, 30), LINES, 1e-6), ((5, 4, 3), PAIRS, 1.2e-5):
        margins = margins_of(rng.random(shape, np.float32), sets)
        assert_meets(ig.rake(rng.random(shape), margins), margins, rtol)
    table = np.full((10**6, 2), 0.1)  # the errors of its long sums all have one sign
    assert_allclose(ig.rake(table * [1, 3], [table.sum(1), table.sum(0)]), table, rtol=1e-9)


def test_forms_of_input_agree():
    seed, margins = np.array([[1.0, 2, 0], [3, 4, 5]]), [np.array([3.0, 9]), np.array([4.0, 6, 2])]
    for array in (seed, *margins):
        array.flags.writeable = False
    expected = ig.rake(seed, margins)
    for form in (np.ndarray.tolist, np.int32, np.float32, lambda x: np.stack([x, x], -1)[..., 0]):
        assert_array_equal(ig.rake(form(seed), [form(margin) for margin in margins]), expected)
    assert_array_equal(ig.rake(np.asfortranarray(seed), {-1: margins[1], 0: margins[0]}), expected)
    assert_array_equal(ig.rake(seed, [pd.Series(margin)[::-1] for margin in margins]), expected)


def test_labels_are_matched():
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([[*"ab"], [*"abc"], [*"xy"]], names=list("ijk"))
    seed, truth = (pd.Series(rng.random(12), index, name="n") for _ in range(2))
    seed.iloc[4] = truth.iloc[4] = 0
    arrays = [series.to_numpy().reshape(2, 3, 2) for series in (seed, truth)]
    expected = pd.Series(ig.rake(arrays[0], margins_of(arrays[1], PAIRS)).ravel(), index, name="n")
    margins = {
        ("i", "j"): truth.groupby(["j", "i"]).sum()[::-1],
        ("k", 0): truth.groupby(["i", "k"]).sum().unstack()[::-1],
        (1, 2): truth.groupby(["j", "k"]).sum().rename_axis([None, None])[::-1],
    }
    shuffled = seed[seed > 0].sample(frac=1, random_state=0)
    pd.testing.assert_series_equal(ig.rake(shuffled, margins), expected[shuffled.index])
    pd.testing.assert_frame_equal(ig.rake(seed.unstack(), margins), expected.unstack())


def test_errors_name_labels():
    table = pd.DataFrame([[1, 1], [0, 1]], ["a", "b"], ["a", "b"])
    table = table.rename_axis(index="from", columns="to")
    with pytest.raises(ig.InfeasibleError, match=r"margins\['from'\]\['b'\] must hold 2"):
        ig.rake(table, {"from": {"b": 2, "a": 1}, "to": [2, 1]})
    with pytest.raises(ValueError, match=r"\['b', 'c'\] are on one side only"):
        ig.rake(table, {"to": {"a": 1, "c": 2}})
    with pytest.raises(ValueError, match="other axes"):
        ig.rake(table, [table.sum(axis=0), table.sum(axis=1)])
    with pytest.raises(ValueError, match="repeated labels"):
        ig.rake(pd.concat([table.stack()] * 2), {})


@pytest.mark.parametrize(
    ("table", "margins", "kind", "words"),
    [
        ([[1, -1]], {}, ValueError, r"table\[0, 1\] must be finite and not negative"),
        ([[1], [np.nan]], {}, ValueError, r"table\[1, 0\]"),
        ([[1, 1]], [[1], [1, np.inf]], ValueError, r"margins\[1\]\[1\]"),
        ([[1, 1]], [[1], [1]], ValueError, r"margins\[1\] must have shape \(2,\)"),
        ([[1, 1]], [[1]], ValueError, "None for a free axis"),
        ([[1, 1]], {2: [1]}, ValueError, r"those of table are \[0, 1\]"),
        ([[1, 1]], {(0, -2): [[1]]}, ValueError, "twice"),
        ([[1, 1]], {1: [1e308, 1e308]}, ValueError, "overflows"),
        ([[1, 1]], 2, TypeError, "margins must be a list"),
        ([["a"]], {}, TypeError, "table must be"),
        ([], [[]], ValueError, "must have axes and entries"),
    ],
)
def test_bad_input(table, margins, kind, words):
    with pytest.raises(kind, match=words):
        ig.rake(table, margins)


def test_memory_is_a_small_multiple_of_the_table():
    seed, other = np.random.default_rng(0).lognormal(size=(2, 25, 25, 25, 25))
    margins = margins_of(other, combinations(range(4), 2))
    tracemalloc.start()
    ig.rake(seed, margins)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * seed.nbytes


def test_an_empty_level_need_only_be_on_one_side():
    table = pd.DataFrame([[1, 1], [0, 0], [1, 1]], list("abc"))
    raked = ig.rake(table, [{"c": 2, "x": 0, "a": 4}, None])
    assert raked.to_numpy().tolist() == [[2, 2], [0, 0], [1, 1]]
    with pytest.raises(ValueError, match="one side only"):
        ig.rake(table, [{"c": 2, "x": 1, "a": 4}, None])
