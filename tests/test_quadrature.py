"""Quadrature on integrands that defeat plain rules, against their known integrals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from infogeo.numerics.drawing import draw
from infogeo.numerics.panels import Axis
from infogeo.numerics.quadrature import Integrand, integrate

LINE, HALF, UNIT = Axis(-np.inf, np.inf), Axis(0, np.inf), Axis(0, 1)
COUNTS = Axis(1, np.inf, integer=True)
ROOT_2PI = np.sqrt(2 * np.pi)


def integrand(log_density, *factors):
    def ingredients(owners, u):
        return np.array([f(*np.moveaxis(u, -1, 0)) for f in (log_density, *factors)])

    return Integrand(ingredients, lambda owners, rows: (rows[:1], rows[1:]))


@np.errstate(all="ignore")
def total_and_means(log_density, axes, *factors):
    logs, means = integrate(integrand(log_density, *factors), axes, 1)
    return np.exp(logs[0, 0]), *means[:, 0]


@pytest.mark.parametrize(("mean", "sd"), [(0, 1), (1e8, 1), (-1e12, 1), (5, 1e30), (1e-9, 1e-12)])
def test_a_peak_is_found_anywhere_and_at_any_width(mean, sd):
    def square(x):
        return ((x - mean) / sd) ** 2

    found = total_and_means(lambda x: -square(x) / 2, [LINE], square)
    assert_allclose(found, [ROOT_2PI * sd, 1], rtol=1e-12)


@pytest.mark.parametrize(("a", "b"), [(0.5, 0.5), (1e-3, 1e-3), (5, 0.01), (1e4, 0.5)])
def test_mass_beyond_the_last_float_is_counted(a, b):
    found = total_and_means(
        lambda x: (a - 1) * np.log(x) + (b - 1) * np.log1p(-x), [UNIT], lambda x: np.log1p(-x)
    )
    expected = special.beta(a, b), special.digamma(b) - special.digamma(a + b)
    assert_allclose(found, expected, rtol=1e-10)


INTEGRALS = {
    "heavy tail": (lambda x: -1.001 * np.log(x), [Axis(1, np.inf)], 1000),
    "kink": (lambda x: -abs(x - 0.3), [LINE], 2),
    "jump": (lambda x: np.log(x < 0.3123), [UNIT], 0.3123),
    "far interval": (lambda x: 1e9 - x, [Axis(1e9, 1e9 + 100)], 1),
    "zeta": (lambda x: -1.01 * np.log(x), [COUNTS], special.zeta(1.01)),
    "long sum": (lambda x: x * np.log1p(-1e-6), [COUNTS], 1e6 - 1),
    "every other term": (lambda x: np.log(x % 2) - x / 100, [COUNTS], 0.5 / np.sinh(0.01)),
    "all integers": (lambda x: -abs(x - 5), [Axis(-np.inf, np.inf, True)], 1 / np.tanh(0.5)),
    "ridge": (lambda x, y: -(x**2 + (100 * (y - x)) ** 2) / 2, [LINE] * 2, 2 * np.pi / 100),
    "steep ridge": (
        lambda x, y: -((x - 100) ** 2 + ((y - (x - 100) / 1000) * 7000) ** 2) / 2,
        [LINE] * 2,
        2 * np.pi / 7000,
    ),
    "disc": (lambda x, y: np.log(x**2 + y**2 < 1), [Axis(-1, 1)] * 2, np.pi),
    "singular sides": (lambda x, y: -np.log(x) / 2 - 0.9 * np.log1p(-y), [UNIT] * 2, 20),
    "cube": (lambda x, y, z: x + y + z, [UNIT] * 3, (np.e - 1) ** 3),
    "sum inside an integral": (lambda x, k: -x - k, [HALF, COUNTS], 1 / (np.e - 1)),
    "flat": (lambda x: 0 * x, [LINE], np.inf),
    "harmonic": (lambda x: -np.log(x), [COUNTS], np.inf),
    "pole": (lambda x: -np.log1p(-x), [UNIT], np.inf),
    "late growth": (lambda x: 1e-12 * x**4 - x**2, [LINE], np.inf),
    "saddle": (lambda x, y: 3 * x * y - x**2 - y**2, [LINE] * 2, np.inf),
    "undefined part": (lambda x: np.log(30 - x**2), [LINE], np.nan),
    "noise": (lambda x: np.sin(1e9 * x) / 1000, [UNIT], np.nan),
}


@pytest.mark.parametrize("name", INTEGRALS)
def test_integral(name):
    log_density, axes, expected = INTEGRALS[name]
    assert_allclose(total_and_means(log_density, axes)[0], expected, rtol=1e-10)


@pytest.mark.parametrize(("df", "variance"), [(3, 3), (2.2, 11), (2, np.inf), (1, np.inf)])
def test_a_moment_that_does_not_exist_is_infinite(df, variance):
    found = total_and_means(stats.t(df).logpdf, [LINE], np.square)
    assert_allclose(found, [1, variance], rtol=1e-12)


@pytest.mark.parametrize(
    ("log_density", "axes", "last"),
    [
        (lambda x: -np.log(x) / 2 - x, [HALF], stats.gamma(0.5)),
        (lambda x, y: -(x**2 + (y - x) ** 2) / 2, [LINE] * 2, stats.norm(0, 2**0.5)),
        (lambda x: x * np.log1p(-1e-5), [COUNTS], stats.geom(1e-5)),
    ],
)
def test_draws_follow_the_density(log_density, axes, last):
    with np.errstate(all="ignore"):
        x = draw(integrand(log_density), axes, 2, 2000, np.random.default_rng(0))
    assert stats.kstest(x[..., -1].ravel(), last.cdf).pvalue > 0.01
