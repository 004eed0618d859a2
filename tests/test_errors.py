"""Bad input is refused with a message that names the cause."""

import pickle

import numpy as np
import pandas as pd
import pytest

import infogeo as ig
from tests.models import every_chart, every_model, random_point

gamma, three, plane = ig.Gamma(), ig.Categorical(3), ig.MultivariateNormal(2)
p = gamma(2, 1)

VALUE_ERRORS = {
    r"shape must be finite and greater than 0, but it is -0.5": lambda: gamma(-0.5, 1),
    r"rate\[1, 0\] must be .* inf": lambda: gamma(1, [[1], [np.inf]]),
    r"prob must be .*\[0, 1\].* 1.0000001": lambda: ig.Bernoulli()(1.0000001),
    r"probs\[1\] must be .*sum to 1": lambda: three([[0, 0, 1], [1, 1, 1]]),
    r"probs must have shape \(..., 3\), not \(2,\)": lambda: three([0.5, 0.5]),
    r"cov must be .*positive definite": lambda: plane([0, 0], -np.eye(2)),
    r"cov\[1\] must be .*positive definite": lambda: plane([0, 0], [np.eye(2), [[1, 2], [2, 1]]]),
    r"cov must be .*but it is \[\[2.0, 2.0\]": lambda: plane([0, 0], [[2, 2], [2, 2]]),
    r"cov must be a finite, symmetric": lambda: plane([0, 0], [[1, 0.5], [0, 1]]),
    r"shape\[1\] is masked": lambda: gamma(np.ma.array([1, 2], mask=[0, 1]), 1),
    r"shape \(2,\) and rate \(3,\) do not broadcast": lambda: gamma([1, 2], [1, 2, 3]),
    r"labels of rate .*\[0, 1\]": lambda: gamma(pd.Series({0: 1}), pd.Series({1: 1})),
    r"k must be at least 2": lambda: ig.Categorical(1),
    r"theta must be .*θ\[1\] < 0": lambda: gamma.from_theta([1, 1]),
    r"eta\[1\] must be .*η\[1\] > exp η\[0\]": lambda: gamma.from_eta([[-1, 1], [1, 1]]),
    r"eta must be .*Σ exp η < 1": lambda: ig.Beta().from_eta([-0.1, -0.1]),
    r"eta must be .*Σ η ≤ 1": lambda: three.from_eta([0.6, 0.6]),
    r"eta must be .*positive definite": lambda: plane.from_eta([1, 1, 1.5, 2, 1.5]),
    r"theta must have shape \(..., 2\)": lambda: gamma.from_theta([1, -1, 1]),
    r"theta\[0\] is undefined": lambda: three([0, 1, 0]).theta,
    r"chart must be one of 'params', 'theta', 'eta'": lambda: ig.fisher(p, "natural"),
    r"x\[1\] must be a number": lambda: p.logpdf([1, np.nan]),
    r"x must be finite and at least 0": lambda: p.score(-1),
    r"p is in Gamma\(\) and q in Beta\(\)": lambda: ig.distance(p, ig.Beta()(2, 1)),
    r"one sample space.*finite.*in one, and an integer": lambda: ig.kl(p, ig.Poisson()(1)),
    r"angles must lie in": lambda: ig.kl(p, ig.VonMises()(0, 1)),
    r"order\[1\] must be finite and greater than 0": lambda: ig.renyi(p, p, [1, 0]),
    r"alpha \(3,\) and the points \(2,\)": lambda: ig.alpha_divergence(
        p, gamma([1, 2], 1), [0] * 3
    ),
    r"at most 3 dimensions": lambda: ig.kl(
        ig.CenteredNormal(4)(np.eye(4)), ig.Product(*[ig.Normal()] * 4)(*[1] * 8)
    ),
    r"Categorical\(3\) and q in Categorical\(2\)": lambda: ig.distance(
        three([1, 0, 0]), ig.Categorical(2)([1, 0])
    ),
    r"p \(2,\) and q \(3,\) do not broadcast": lambda: ig.kl(gamma([1, 2], 1), gamma([1, 2, 3], 1)),
    r"kind must be": lambda: ig.geodesic(p, p, "straight"),
    r"t must be finite": lambda: ig.geodesic(p, p)(np.nan),
    r"t \(3,\) and the curve \(2,\)": lambda: ig.geodesic(p, gamma([1, 2], 1))([0, 0.5, 1]),
    r"one batch shape": lambda: ig.stack([p, gamma([1, 2], 1)]),
    r"data\[2\] must be .* nan": lambda: ig.fit(gamma, [1, 2, np.nan]),
    r"data\[1\] must be strictly inside": lambda: ig.fit(gamma, [1, 0, 2]),
    r"data\[2\] must be strictly inside": lambda: ig.fit(ig.Beta(), [0, 0.5, 1], weights=[0, 1, 1]),
    r"data\[0\] must be an integer": lambda: ig.fit(ig.Poisson(), [1.5]),
    r"data\[1, 0\] must be finite": lambda: ig.fit(
        ig.Normal(), pd.DataFrame({"a": [1, None], "b": 1}, dtype="Int64")
    ),
    r"data must have observations": lambda: ig.fit(gamma, []),
    r"Normal\(\) has no maximum.*all equal": lambda: ig.fit(ig.Normal(), [0.1] * 3),
    r"no maximum likelihood for data\[:, 1\]": lambda: ig.fit(
        gamma, [[1, 0.1], [2, 0.1], [3, 0.1]]
    ),
    r"Beta\(\) has no maximum": lambda: ig.fit(ig.Beta(), [0.1] * 3),
    r"beyond the range of float64": lambda: ig.fit(ig.Normal(), [1e-160, 3e-160]),
    r"subspace": lambda: ig.fit(plane, np.outer([0.1, 0.7, 1.3, 2.9], [1, 0.3])),
    r"on the boundary": lambda: ig.fit(three, [0, 0, 1]).sd,
    r"weights\[0\] must be .*not negative": lambda: ig.fit(gamma, [1, 2], weights=[-1, 1]),
    r"features\[1, 0\] must be finite": lambda: ig.maxent([[1], [np.nan]], [1]),
    r"targets\[0\] must be finite": lambda: ig.maxent([1, 2], np.inf),
    r"targets must have shape \(1,\)": lambda: ig.maxent([1, 2], [1, 2]),
    r"reference is zero everywhere": lambda: ig.maxent([1, 2], 1.5, reference=[0, 0]),
    r"labels of targets .*'a', 'b'": lambda: ig.maxent(pd.DataFrame({"a": [1, 2]}), {"b": 1}),
    r"up to 5000 columns": lambda: ig.maxent(np.ones((1, 5001)), np.ones(5001)),
}
TYPE_ERRORS = {
    r"takes shape and rate, but got shape, scale": lambda: gamma(shape=1, scale=2),
    r"call the model: ig.Gamma\(\)\(shape=": lambda: ig.Gamma(shape=1, rate=2),
    r"shape must be .*real numbers: got complex": lambda: gamma(1j, 1),
    r"rate must be .*real numbers": lambda: gamma(1, "2"),
    r"k must be an integer": lambda: ig.Dirichlet(2.5),
    r"q must be a point": lambda: ig.kl(p, [2, 1]),
    r"model must be a model": lambda: ig.fit(ig.Gamma, [1, 2]),
}


@pytest.mark.parametrize("message", VALUE_ERRORS | TYPE_ERRORS)
def test_message(message):
    with pytest.raises(ValueError if message in VALUE_ERRORS else TypeError, match=message):
        (VALUE_ERRORS | TYPE_ERRORS)[message]()


@every_model
def test_nan_in_any_parameter_is_named(model):
    params = random_point(model, np.random.default_rng(0), (3,)).params
    for name, values in params.items():
        spoiled = values.copy()
        spoiled.flat[-1] = np.nan
        with pytest.raises(ValueError, match=rf"{name}\[2\].*nan"):
            model(**params | {name: spoiled})


@every_model
@every_chart
def test_nan_in_any_coordinate_is_refused(model, chart):
    coords = random_point(model, np.random.default_rng(0)).coords(chart)
    for spoiled in np.where(np.eye(model.dim), np.nan, coords):
        with pytest.raises(ValueError, match=r"\[1\] must be in the domain.*nan"):
            model.from_coords([coords, spoiled], chart)


def test_infeasible_error_survives_pickling():
    assert pickle.loads(pickle.dumps(ig.InfeasibleError("no", ["a"]))).constraints == ("a",)
