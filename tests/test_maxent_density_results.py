"""What a family and its solution can tell when the support is not a list."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import infogeo as ig

LINE, HALF_LINE = (-np.inf, np.inf), (0, np.inf)


def powers(x):
    return [x, x**2]


@pytest.mark.parametrize(("features", "support"), [(powers, LINE), (ig.Normal(), None)])
def test_errors_of_a_normal_from_its_moments(features, support):
    solution, normal = ig.maxent(features, [1, 5], support=support), ig.Normal()(1, 2)
    assert solution.probs is None and solution.ess is None
    assert str(solution).startswith("MaxEnt density: KL")
    assert_allclose(solution.covariance(n=50), ig.fisher(normal, "eta") / 50, rtol=1e-7)
    assert_allclose(solution.mean(lambda x: x**3), 13)
    # E x³ = 3·η₁·η₂ − 2·η₁³
    slopes = np.array([3 * 5 - 6, 3])
    expected = np.sqrt(slopes @ ig.fisher(normal, "theta") @ slopes / 50)
    assert_allclose(solution.standard_error(lambda x: x**3, n=50), expected, rtol=1e-7)
    with pytest.raises(ValueError, match="give n"):
        solution.covariance()
    with pytest.raises(TypeError, match="y must be a function"):
        solution.mean([1, 2])


def test_noise_moves_a_density_as_it_moves_a_normal_posterior():
    solution = ig.maxent(lambda x: x, 3, sigma=2, alpha=0.5, reference=stats.norm())
    assert_allclose([solution.means[0], solution.chi2], [1, 1])
    assert_allclose(
        [solution.covariance()[0, 0] ** 0.5, solution.standard_error(lambda x: x)], 2 / 3
    )


def test_membership_and_pythagoras():
    family, q = ig.MixtureFamily(lambda x: x, 2, support=HALF_LINE), ig.Exponential()(3)
    member, other = ig.Gamma()(4, 2), stats.gamma(3)
    solution = ig.project(q, family)
    assert family.contains(member) and family.contains(solution)
    assert not family.contains(other) and not family.contains(ig.Normal()(2, 1))
    for p in (member, other):
        assert_allclose(solution.split(p).total, ig.kl(p, q))
    total, within, across = solution.split(member)
    assert_allclose(total, within + across)


def test_membership_of_heavy_tails_and_of_other_supports():
    centred, shifted = (ig.MixtureFamily(lambda x: x, mean, support=LINE) for mean in (0, 1))
    assert centred.contains(stats.t(1.5)) and not shifted.contains(stats.t(1.5))
    with pytest.raises(ValueError, match="no finite means under p"):
        centred.residual(stats.cauchy())
    for support in ((0, 3), range(4)):
        assert not ig.MixtureFamily(lambda x: x, 2, support=support).contains(stats.randint(7, 9))


def test_a_finite_support_may_come_from_the_reference():
    reference = stats.rv_discrete(values=([2, 4, 6, 9], [0.25] * 4))
    solution = ig.project(reference, ig.MixtureFamily(lambda x: x, 6, max_prob=0.33))
    assert_allclose(solution.probs, ig.maxent([2, 4, 6, 9], 6, max_prob=0.33).probs)
    assert solution.family.contains(solution.point)
    assert_allclose(solution.split([1, 1, 1, 1]).total, 0, atol=1e-30)
    binomial = ig.maxent(ig.Binomial(5), 1)
    assert_allclose(binomial.point.pdf(range(6)), stats.binom(5, 0.2).pmf(range(6)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"targets": [0.5, 0.2]}, "at once: {0: 0.5, 1: 0.2}"),
        ({"targets": 0.5}, "gives 2 values .* cover 1"),
        ({"max_prob": 0.5}, "max_prob needs a finite support"),
        ({"reference": [1, 2]}, "weights need a finite support"),
        ({"support": None}, "support must be given"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(ValueError, match=words):
        ig.maxent(powers, **{"targets": [0.5, 0.3], "support": (0, 1)} | options)
