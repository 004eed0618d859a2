"""Models and points as values: batches, immutability, printing, and input in all its forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from tests.models import every_chart, every_model, random_pair, random_point

gamma, three, plane = ig.Gamma(), ig.Categorical(3), ig.MultivariateNormal(2)


@every_model
@every_chart
@pytest.mark.parametrize("batch", [(0,), (1,), (2, 3)])
def test_a_batch_is_its_points(model, chart, batch):
    p, q = random_pair(model, np.random.default_rng(0), batch)
    x = p.sample(4, rng=0)
    assert x.shape == (4, *batch, *model.support.shape)
    calls = [
        lambda p, q, x: p.logpdf(x),
        lambda p, q, x: p.score(x, chart=chart),
        lambda p, q, x: p.entropy(),
        lambda p, q, x: ig.fisher(p, chart),
        lambda p, q, x: ig.kl(p, q),
        lambda p, q, x: ig.distance(p, q),
        lambda p, q, x: ig.geodesic(p, q)(0.3).coords(chart),
    ]
    for call in calls:
        whole = call(p, q, x[0])
        assert whole.shape[: len(batch)] == batch
        for at in np.ndindex(batch):
            assert_allclose(whole[at], call(p[at], q[at], x[0][at]), rtol=1e-12, atol=1e-14)


@every_model
def test_points_index_stack_and_pickle(model):
    p = random_point(model, np.random.default_rng(0), (2, 3))
    for index in (1, (..., 0), (slice(None), None), ([1, 0], [2, 2]), np.eye(2, 3, dtype=bool)):
        picked = np.arange(6).reshape(2, 3)[index]
        assert_array_equal(p[index].coords(), p.coords().reshape(6, -1)[picked])
    assert ig.stack(p) == p == ig.stack([p[:, j] for j in range(3)], axis=-1) != p[::-1]
    assert pickle.loads(pickle.dumps(p)) == p
    with pytest.raises(IndexError):
        p[0, 0, 0]


@every_model
def test_points_and_models_cannot_be_changed(model):
    given = {
        k: np.array(v)
        for k, v in random_point(model, np.random.default_rng(0), (2,)).params.items()
    }
    p = model(**given)
    before = p.coords()
    for values in [*given.values(), p.theta, p.eta, p.coords(), p.entropy(), ig.fisher(p)]:
        values[...] = 0
    assert_array_equal(p.coords(), before)
    for point in (p, pickle.loads(pickle.dumps(p))):
        assert not any(values.flags.writeable for values in point.params.values())
    for target in (p, model):
        with pytest.raises(AttributeError):
            target.dim = 1


def test_models_compare_by_value():
    assert (
        len({ig.Categorical(3), ig.Categorical(np.int64(3)), ig.Categorical(4), ig.Dirichlet(3)})
        == 3
    )


def test_printing():
    assert repr(gamma(2, 1e-7)) == "Gamma(shape=2, rate=1e-07)"
    assert repr(three([0.5, 0.25, 0.25])) == "Categorical(probs=[0.5, 0.25, 0.25])"
    many = repr(gamma(np.arange(1, 10**6), 1))
    assert len(many) < 200
    assert "batch_shape=(999999,)" in many


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a.tolist(),
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.float32),
        lambda a: a.astype(">f8"),
        lambda a: np.repeat(a, 2)[::2],
        np.ma.array,
        pd.Series,
        lambda a: pd.Series(a, dtype="Int64"),
    ],
)
def test_input_in_any_form_gives_the_same_result(form):
    clean = np.array([1.0, 2, 5, 200])
    for call in (
        lambda a: ig.kl(gamma(a, a), gamma(3, a)),
        lambda a: gamma(2, 3).logpdf(a),
        lambda a: ig.fit(gamma, a, weights=a).point.coords(),
        lambda a: ig.maxent(a, 4, reference=a).probs,
    ):
        assert_array_equal(call(form(clean)), call(clean))


def test_single_precision_sums_and_symmetry_are_accepted():
    assert_allclose(three(np.float32([0.1, 0.2, 0.7])).params["probs"].sum(), 1, rtol=1e-15)
    cov = plane([0, 0], [[2, 1], [1 + 1e-7, 2]]).params["cov"]
    assert cov[0, 1] == cov[1, 0]


def test_labels_are_matched_by_name():
    shares = pd.Series([0.2, 0.3, 0.5], index=list("abc"))
    assert ig.kl(three(shares), three(shares[::-1])) == 0
    assert_array_equal(ig.stack([three(shares), three(shares[::-1])]).eta, [[0.2, 0.3]] * 2)
    assert three(pd.Series([2, 0, 2, 1]).value_counts(normalize=True)).pdf(2) == 0.5
    assert gamma(shares, shares[::-1]) == gamma(shares.to_numpy(), shares.to_numpy())
    assert not ig.kl(gamma(shares, 1), gamma(shares[::-1], 1)).any()
    assert gamma.from_coords(pd.Series({"rate": 3, "shape": 2})) == gamma(2, 3)
    assert gamma.from_coords({"rate": [3, 4], "shape": 2}) == gamma(2, [3, 4])
    assert three(shares) == three(shares[::-1]) != three(shares.set_axis(list("cba")))
    assert ig.geodesic(gamma(shares, 1), gamma(1, 1), "e")((shares > 0.4)[::-1]) == gamma(
        [0.2, 0.3, 1], 1
    )
    assert ig.kl(ig.maxent(shares, 0.4).point, ig.maxent(shares[::-1], 0.4).point) < 1e-25
    coords = pd.DataFrame({"shape": shares, "rate": 1})
    assert not ig.kl(gamma.from_coords(coords), gamma.from_coords(coords[::-1])).any()
    assert three([shares, shares[::-1]]) == ig.stack([three(shares)] * 2)

    table = pd.DataFrame({"x": [1.0, 2, 4, 9], "y": [3.0, 1, 8, 2]}, index=list("pqrs"))
    turned = table[["y", "x"]]
    p = plane(table.mean(), turned.cov(ddof=0))
    assert ig.kl(p, ig.fit(plane, turned).point) < 1e-25
    assert_array_equal(p.logpdf(turned), p.logpdf(table.to_numpy()))
    assert (
        ig.fit(gamma, table.x, weights=table.y[::-1]).point
        == ig.fit(gamma, table.x, weights=table.y).point
    )
    assert_array_equal(
        ig.maxent(table, {"y": 3, "x": 4}, reference=table.x[::-1]).probs,
        ig.maxent(table.to_numpy(), [4, 3], reference=table.x.to_numpy()).probs,
    )
