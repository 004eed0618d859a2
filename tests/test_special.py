"""The special functions written here, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from infogeo.numerics import logbeta, loggamma, logs
from tests import oracles


def slope(x):
    return mp.digamma(x) - mp.log(x)


def bend(x):
    return mp.psi(1, x) - 1 / x


CASES = {
    "log_ratio": (lambda x, y: logs.log_ratio(x, y, x - y), lambda x, y: mp.log(x / y)),
    "log_gap": (lambda x, y: logs.log_gap(x, y, x - y), lambda x, y: x / y - 1 - mp.log(x / y)),
    "deviance": (lambda x, y: logs.deviance(y, x, x - y), lambda x, y: y * mp.log(y / x) - y + x),
    "exp_gap": (
        lambda x, y: logs.exp_gap((x - y) / (x + y)),
        lambda x, y: mp.expm1((x - y) / (x + y)) - (x - y) / (x + y),
    ),
    # h has a zero, so its error is measured against a value away from zero.
    "h": (lambda x, y: loggamma.h(x) + 20, lambda x, y: mp.loggamma(x) - x * mp.log(x) + x + 20),
    "log_minus_digamma": (lambda x, y: loggamma.log_minus_digamma(x), lambda x, y: -slope(x)),
    "curvature": (lambda x, y: loggamma.curvature(x), lambda x, y: x * x * bend(x)),
    "slope_rise": (loggamma.slope_rise, lambda x, y: slope(x + y) - slope(x)),
    "curvature_drop": (loggamma.curvature_drop, lambda x, y: x * x * (bend(x) - bend(x + y))),
    "digamma_rise": (logbeta.digamma_rise, lambda x, y: mp.digamma(x + y) - mp.digamma(x)),
}


@pytest.mark.parametrize("name", CASES)
def test_against_mpmath(name):
    ours, exact = CASES[name]
    rng = np.random.default_rng(0)
    x = 10 ** np.r_[rng.uniform(-12, 12, 100), rng.uniform(-1, 1.5, 100)]
    y = np.where(
        rng.random(200) < 0.5, rng.permutation(x), x * (1 + 10 ** rng.uniform(-14, 0, 200))
    )
    with mp.workdps(90):
        expected = [float(exact(mp.mpf(a), mp.mpf(b))) for a, b in zip(x, y, strict=True)]
    assert_allclose(ours(x, y), expected, rtol=4e-15)


def test_logarithm_at_the_ends_of_the_floats():
    x, y = np.meshgrid(*[[5e-324, 1e-310, 1.1e-310, 1.0, 1.6e308, 1.7e308]] * 2)
    expected = [float(mp.log(mp.mpf(a) / b)) for a, b in zip(x.flat, y.flat, strict=True)]
    assert_allclose(logs.log_ratio(x, y, x - y).ravel(), expected, rtol=1e-13)


@pytest.mark.parametrize("model", [ig.Normal(), ig.Gamma(), ig.Beta(), ig.Dirichlet(5)], ids=repr)
def test_the_short_route_for_moderate_parameters_changes_no_digit(model):
    first, second = 2.0 ** np.random.default_rng(0).uniform(-124, 124, (2, 1000, model.dim))
    second[:500] = first[:500] * np.geomspace(1 + 1e-9, 3, 500 * model.dim).reshape(500, -1)
    moderate = ig.kl(model.from_coords(first), model.from_coords(second))
    first[0], second[0] = 1e-320, 2e-320  # which sends the whole block the long way
    mixed = ig.kl(model.from_coords(first), model.from_coords(second))
    assert_array_equal(mixed[1:], moderate[1:])
    assert_allclose(mixed[0], oracles.kl(model, first[0], second[0], digits=400), rtol=1e-14)
