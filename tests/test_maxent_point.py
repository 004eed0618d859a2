"""A MaxEnt solution as a point, to which all geometry applies."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import stats

import infogeo as ig
from tests.models import generators
from tests.test_maxent import DIE, awkward_features


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), ([1e-8, 1e8], 0), (1, [1e9, -1e6])])
def test_geometry_does_not_depend_on_units(scale, shift):
    def points(scale, shift):
        x, ends = np.c_[DIE, DIE**2] * scale + shift, np.array([[4, 18], [3, 12]]) * scale + shift
        return ends, *(ig.maxent(x, targets, reference=DIE) for targets in ends)

    ends, first, second = points(scale, shift)
    p, q = first.point, pickle.loads(pickle.dumps(second)).point
    plain_p, plain_q = (solution.point for solution in points(1, 0)[1:])
    assert p.model == q.model and pickle.loads(pickle.dumps(p)) == p
    assert_allclose(p.theta, first.theta, rtol=1e-14)
    assert_allclose((p.eta - ends[0]) / scale, 0, atol=1e-8)
    assert_allclose(p.model.from_eta(ends[1]).theta, second.theta, rtol=1e-7)
    assert_allclose(p.model.log_base(range(6)), np.log(DIE / 21))
    assert_allclose(
        ig.fisher(p), np.cov(np.c_[DIE, DIE**2].T * np.c_[scale], aweights=first.probs, ddof=0)
    )
    assert_allclose(ig.kl(p, q), stats.entropy(first.probs, second.probs))
    assert_allclose(ig.distance(p, q), ig.distance(plain_p, plain_q), rtol=1e-7)
    for kind in ("e", "m", "fisher"):
        middle, expected = (
            ig.geodesic(*pair, kind=kind)(0.5) for pair in ((p, q), (plain_p, plain_q))
        )
        assert_allclose(middle.pdf(range(6)), expected.pdf(range(6)), rtol=1e-6)


@given(generators(40))
def test_the_point_has_the_weights_whatever_the_columns(rng):
    x = awkward_features(rng)
    solution = ig.maxent(x, rng.dirichlet(np.full(len(x), 0.3)) @ x)
    spread = (x - x[0])[:, np.ptp(x, axis=0) > 0]
    assert solution.point.model.dim == np.linalg.matrix_rank(spread / spread.std(axis=0), 1e-7)
    assert abs(solution.point.pdf(np.arange(len(x))) - solution.probs).sum() < 1e-8


@pytest.mark.parametrize(
    ("features", "options", "dim"),
    [
        (np.c_[DIE, 2 * DIE + 1, 0 * DIE], {"targets": [4, 9, 0]}, 1),
        (np.eye(3)[[0, 0, 1, 2]], {"targets": [0.2, 0.3, 0.5]}, 2),
        (np.c_[DIE > 4, DIE], {"targets": [0, 2]}, 1),
        (np.c_[DIE, DIE**2], {"lower": [4, 0]}, 2),
        (DIE, {"lower": 2}, 1),
        (DIE, {"targets": 6, "sigma": 0.1, "upper": 4}, 1),
        (DIE, {"targets": 4, "max_prob": 0.5, "reference": [1, 0, 1, 1, 0, 1]}, 1),
        (np.vander(np.linspace(0, 1, 99), 13), {"targets": 1 / np.arange(13, 0, -1)}, 12),
    ],
)
def test_the_family_is_minimal_on_the_support(features, options, dim):
    solution = ig.maxent(features, **options)
    p, rows = solution.point, np.arange(len(features))
    assert p.model.dim == dim
    assert_allclose(p.pdf(rows), solution.probs, rtol=1e-6)
    assert solution.probs[p.sample(50, rng=0)].all()


def test_underflow_does_not_shrink_the_family():
    x = np.arange(101.0)
    narrow, wide = (ig.maxent(np.c_[x, x**2], [50, 2500 + var]) for var in (1, 25))
    assert not narrow.probs.all() and narrow.point.model == wide.point.model


@pytest.mark.parametrize("options", [{"targets": 6}, {"targets": 4.5, "max_prob": 0.3}])
def test_a_binding_cap_or_no_dimension_gives_a_categorical_point(options):
    solution = ig.maxent(DIE, **options)
    assert solution.point == ig.Categorical(6)(solution.probs)


def test_one_row():
    solution = ig.maxent([[3, 4]], [3, 4])
    assert solution.point.pdf(0) == 1 and solution.family.contains(solution.point)
    assert not solution.covariance().any() and solution.standard_error([7]) == 0


def test_many_rows():
    count = 200_000
    x = np.random.default_rng(0).normal(size=(count, 2))
    solution, uniform = ig.maxent(x, [0.3, 0.4]), ig.Categorical(count)(np.full(count, 1 / count))
    assert_allclose(ig.kl(solution.point, uniform), solution.kl)
    assert_allclose(ig.kl(uniform, solution.point), stats.entropy(np.ones(count), solution.probs))
    assert_allclose(x[solution.point.sample(10_000, rng=0)].mean(axis=0), [0.3, 0.4], atol=0.04)
