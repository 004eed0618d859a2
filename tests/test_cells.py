"""Resolution cells."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import infogeo as ig
from tests.models import every_chart, every_model, random_point
from tests.test_bounds import COV, X, bound_of


@every_model
@every_chart
def test_a_cell_is_the_ellipsoid_of_fisher(model, chart):
    p, dim = random_point(model, np.random.default_rng(0), (2,)), model.dim
    cell = ig.resolution_cell(p, 50, level=0.9, chart=chart)
    form = 50 * ig.fisher(p, chart) / stats.chi2(dim).ppf(0.9)
    ball = np.pi ** (dim / 2) / special.gamma(dim / 2 + 1)
    assert_allclose(cell.volume, ball / np.sqrt(np.linalg.det(form)), 1e-9)
    assert_allclose(cell.semi_axes, np.linalg.eigvalsh(form) ** -0.5, 1e-9)
    offsets = cell.boundary(9) - p.coords(chart)
    assert_allclose(np.vecdot(offsets, np.matvec(form, offsets)), 1, 1e-9)
    assert cell.contains(p).all() and cell.contains(cell.centre + 0.999 * offsets).all()
    assert not cell.contains(cell.centre + 1.001 * offsets).any()


def test_level_and_angle():
    cell = ig.Bound(cov=COV, names=list("abc"), centre=[1, 2, 3]).cell("a", "b", level=0.95)
    cell = pickle.loads(pickle.dumps(cell))
    assert_allclose(cell.semi_axes, [5.146639, 1.862642], atol=5e-7)
    assert_allclose(cell.angle, -19.3299, atol=5e-5)
    curve = cell.boundary()
    assert_array_equal(curve[0], curve[-1])
    assert_allclose(curve[:-1].mean(axis=0), [1, 2])
    assert_array_equal(cell.contains({"b": 2, "a": [4, 6]}), [True, False])
    assert ig.Bound(cov=np.diag([1, 4]), names=["a", "b"]).cell().angle == 90
    assert_allclose(ig.resolution_cell(ig.Poisson()(9)).boundary(), [[6], [12]])


@pytest.mark.parametrize("units", [(1e-11, 1, 1e9), (1, 1e140, 1e-140), (1e20, 1e-20, 1e20)])
def test_small_axes_keep_their_digits(units):
    cov = COV * np.outer(units, units)
    with mp.workdps(700):
        exact = [float(mp.sqrt(x)) for x in mp.eigsy(mp.matrix(cov.tolist()))[0]][::-1]
    for given in ({"cov": cov}, {"fisher": np.linalg.inv(COV) / np.outer(units, units)}):
        assert_allclose(ig.Bound(**given, names=list("abc")).cell().semi_axes, exact, 1e-14)


def test_the_volume_of_a_thin_cell():
    with mp.workdps(50):
        exact = float(mp.pi * 1e15 / mp.sqrt(1e15 * mp.psi(1, 1e15) - 1))
    assert_allclose(ig.resolution_cell(ig.Gamma()(1e15, 1e15)).volume, exact, 1e-7)


def test_angles_wrap():
    model = ig.VonMises()
    cell = ig.resolution_cell(model(3.1, 4), 10)
    assert_array_equal(cell.contains(model([-3.1, -2.9, 3.1 + 4 * np.pi], 4)), [True, False, True])


def test_labelled_points_are_matched_by_name():
    values = pd.Series({"u": 0.1, "v": 0.3, "w": 0.6})
    for model in (ig.Categorical(3), ig.Poisson()):
        assert ig.resolution_cell(model(values), 1000).contains(model(values[::-1])).all()
    assert ig.resolution_cell(model(values), 1000).contains(values[::-1].to_frame("rate")).all()


def test_a_flat_cell_is_endless():
    cell = bound_of([1e20 * (X == 1), X * (X > 1), X * (X > 1)]).cell()
    assert cell.volume == np.inf
    assert_allclose(cell.semi_axes, [np.inf, 108**-0.5, 1e-20], 1e-14)
    assert_allclose(cell.axes[:, 0], [0, 0.5**0.5, -(0.5**0.5)], 1e-14)
    assert_array_equal(cell.contains([[1, 1e6 + 1, 1 - 1e6], [1, 1.2, 1]]), [True, False])
    with pytest.raises(ValueError, match="endless"):
        cell.boundary()


def test_a_tied_cell_is_a_segment():
    cell = ig.Bound(cov=[[9, 12], [12, 16]], names=["a", "b"]).cell()
    assert cell.volume == 0
    assert_allclose(cell.semi_axes, [5, 0], 1e-15)
    assert_array_equal(cell.contains([[2.7, 3.6], [3.3, 4.4], [0, 0.01]]), [True, False, False])


def test_bad_input_is_named():
    p = ig.Normal()(0, 1)
    cell = ig.resolution_cell(p)
    for call, message in [
        (lambda: ig.resolution_cell(p, level=95), r"level must be finite and in \(0, 1\)"),
        (lambda: cell.contains(ig.Gamma()(1, 1)), r"q must belong to Normal\(\)"),
        (lambda: cell.contains([0, 1, 2]), "q must have shape"),
        (lambda: cell.contains({"mean": 0}), r"q\[1\] must be finite"),
        (lambda: ig.resolution_cell(ig.Poisson()(1)).angle, "two dimensions"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
