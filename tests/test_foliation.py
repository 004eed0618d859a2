"""Mixed coordinates, on every model that has two dimensions or more."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import infogeo as ig
from tests.models import MODELS, assert_same_point, derivative, random_pair, random_point

wide_models = pytest.mark.parametrize("model", [m for m in MODELS if m.dim > 1], ids=repr)


def choices(model, rng):
    return [*range(model.dim + 1), rng.permutation(model.dim)[: model.dim // 2], [model.dim - 1]]


@wide_models
def test_mixed_coordinates_go_there_and_back(model):
    rng = np.random.default_rng(0)
    p = random_point(model, rng, (4, 3))
    for first in choices(model, rng):
        assert_same_point(ig.from_mixed(model, ig.mixed_coords(p, first), first), p, 1e-9)


@wide_models
def test_the_blocks_are_orthogonal(model):
    p, first = random_point(model, np.random.default_rng(1)), model.dim // 2
    jacobian = derivative(lambda q: ig.mixed_coords(q, first), p, "theta")
    inverse = jacobian @ ig.fisher(p, "eta") @ jacobian.T
    sd = np.sqrt(inverse.diagonal())
    assert abs((inverse / np.outer(sd, sd))[:first, first:]).max() < 1e-6


@wide_models
def test_any_two_leaves_meet_and_split_kl(model):
    rng = np.random.default_rng(2)
    p, q = random_pair(model, rng, (6,))
    first = model.dim // 2
    r = ig.from_mixed(model, np.c_[p.eta[:, :first], q.theta[:, first:]], first)
    assert_allclose(ig.kl(p, q), ig.kl(p, r) + ig.kl(r, q), rtol=1e-9)


@pytest.mark.parametrize(
    "p",
    [
        ig.Normal()(1e6, 1e3),
        ig.Normal()(1e-12, 1e-12),
        ig.Normal()(-3e20, 1e20),
        ig.Gamma()(1e-3, 1e9),
        ig.Gamma()(1e5, 1e-9),
        ig.Beta()(1e4, 0.01),
        ig.Categorical(3).from_theta([-200, -100]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("first", [[0], [1]])
def test_far_points(p, first):
    assert_same_point(ig.from_mixed(p.model, ig.mixed_coords(p, first), first), p, 1e-6)


def test_a_home_made_family_with_names():
    model = ig.ExponentialFamily(lambda x: [x, x**2], support=(0, np.inf), names=["a", "b"])
    p = ig.from_mixed(model, pd.Series({"b": -0.5, "a": np.sqrt(2 / np.pi)}), 1)
    assert_allclose(p.theta, [0, -0.5], atol=1e-8)


@pytest.mark.parametrize(
    ("model", "coords"),
    [(ig.Normal(), [0, 1]), (ig.Categorical(3), [1.5, 0]), (ig.Categorical(3), [0, 0])],
)
def test_coordinates_outside_the_domain(model, coords):
    with pytest.raises(ig.ConvergenceError, match=r"coords\[1\]"):
        ig.from_mixed(model, [[0.5, -1], coords], 1)


@pytest.mark.parametrize("first", [3, -1, [0, 0], [2], 0.5, [True, False]])
def test_bad_choices(first):
    with pytest.raises((ValueError, TypeError), match="first must"):
        ig.mixed_coords(ig.Normal()(0, 1), first)
