"""The tensors against differences of the metric, on every model."""

import functools

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import infogeo as ig
from tests.models import derivative, every_chart, every_model, generators, random_point


def assert_same_tensor(actual, expected, p, chart, upper, tolerance):
    """Compare in units of the metric. The first `upper` indices are those of vectors."""
    sizes, error = np.sqrt(np.diag(ig.fisher(p, chart))), actual - expected
    for axis in range(error.ndim):
        error = (error.swapaxes(axis, -1) * sizes ** (1 if axis < upper else -1)).swapaxes(axis, -1)
    assert abs(error).max() <= tolerance


@every_model
@every_chart
@given(generators(2))
def test_symbols_and_skewness_follow_from_the_metric(model, chart, rng):
    p = random_point(model, rng, reach=0.7)
    fisher, slopes = ig.fisher(p, chart), derivative(lambda x: ig.fisher(x, chart), p, chart)
    lowered = (slopes + slopes.transpose(0, 2, 1) - slopes.transpose(2, 0, 1)) / 2
    skew = ig.amari_chentsov(p, chart)
    for alpha in (0, 1, -0.3):
        symbols = np.tensordot(fisher, ig.christoffel(p, chart, alpha), 1)
        assert_same_tensor(symbols, lowered - alpha / 2 * skew, p, chart, 0, 1e-6)
    change = derivative(lambda x: x.theta, p, chart)
    third = derivative(lambda x: ig.fisher(x, "theta"), p, "theta")
    expected = np.einsum("abc,ai,bj,ck", third, change, change, change, optimize=True)
    assert_same_tensor(skew, expected, p, chart, 0, 1e-5)


@every_model
@every_chart
@pytest.mark.parametrize("alpha", [0, 0.6])
@given(generators(1))
def test_curvature_follows_from_the_symbols(model, chart, alpha, rng):
    p = random_point(model, rng, reach=0.7)
    symbols, riemann = ig.christoffel(p, chart, alpha), ig.riemann(p, chart, alpha)
    half = np.einsum("ljki->lijk", derivative(lambda x: ig.christoffel(x, chart, alpha), p, chart))
    half = half + np.einsum("lim,mjk->lijk", symbols, symbols)
    assert_same_tensor(riemann, half - half.swapaxes(1, 2), p, chart, 1, 1e-4)
    fisher = ig.fisher(p, chart)
    scalar = np.trace(np.linalg.solve(fisher, np.einsum("iijk", riemann)))
    assert_allclose(ig.scalar_curvature(p, alpha), scalar, rtol=1e-8, atol=1e-10)
    if model.dim > 1:
        a, b = rng.normal(size=(2, model.dim))
        u, v = ig.Tangent(p, a, chart), ig.Tangent(p, b, chart)
        area = ig.inner(u, u) * ig.inner(v, v) - ig.inner(u, v) ** 2
        sectional = fisher @ a @ (riemann @ b @ b @ a) / area
        assert_allclose(ig.sectional_curvature(u, v, alpha), sectional, rtol=1e-7, atol=1e-10)


@every_model
@pytest.mark.parametrize(
    "tensor", [ig.christoffel, ig.amari_chentsov, ig.riemann, ig.scalar_curvature]
)
def test_tensors_of_a_batch_are_those_of_its_points(model, tensor):
    p = random_point(model, np.random.default_rng(0), (2, 3))
    assert_allclose(tensor(p)[1, 2], tensor(p[1, 2]), rtol=1e-9, atol=1e-11)


def dirichlet_potential(*alpha):
    return sum(map(mp.loggamma, alpha)) - mp.loggamma(sum(alpha))


POTENTIALS = {
    ig.Gamma(): lambda a, b: mp.loggamma(a) - a * mp.log(-b),
    ig.Beta(): dirichlet_potential,
    ig.Dirichlet(3): dirichlet_potential,
    ig.VonMises(): lambda a, b: mp.log(mp.besseli(0, mp.hypot(a, b))),
}


@pytest.mark.parametrize("model", POTENTIALS, ids=repr)
@given(generators(6))
def test_scalar_curvature_agrees_with_mpmath_over_a_wide_range(model, rng):
    p, d = model.from_coords(10 ** rng.uniform(-3, 9, model.dim)), model.dim

    def derivatives(order):
        at = functools.cache(lambda counts: mp.diff(POTENTIALS[model], p.theta.tolist(), counts))
        counts = (tuple(map(index.count, range(d))) for index in np.ndindex((d,) * order))
        return np.array(list(map(at, counts))).reshape((d,) * order)

    with mp.workdps(50):
        white, skew = (
            np.array((mp.cholesky(mp.matrix(derivatives(2))) ** -1).tolist()),
            derivatives(3),
        )
        for _ in range(3):
            skew = np.tensordot(skew, white, (0, 1))
        expected = ((skew**2).sum() - (np.trace(skew) ** 2).sum()) / 4
    assert_allclose(ig.scalar_curvature(p), float(expected), rtol=1e-9)
