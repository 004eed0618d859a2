"""Mixture and exponential segments, against SciPy's quadrature and the laws that tie them."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import infogeo as ig
from tests.models import assert_same_point

normal, gamma = ig.Normal(), ig.Gamma()
every_pair = pytest.mark.parametrize(
    ("a", "b"),
    [
        (stats.norm(), stats.norm(2, 0.8)),
        (stats.norm(), stats.laplace(1)),
        (stats.gamma(0.7), stats.lognorm(1)),
        (stats.poisson(3), stats.nbinom(2, 0.4)),
    ],
)


def total(function, a, b):
    """Sum or integrate a function of the two densities."""
    if hasattr(a, "pmf"):
        return function(a.pmf(np.arange(150)), b.pmf(np.arange(150))).sum()
    x, slope, ends = (
        (np.exp, np.exp, (-60, 12)) if a.ppf(0) == 0 else (float, np.ones_like, (-25, 25))
    )
    return integrate.quad(
        lambda u: function(a.pdf(x(u)), b.pdf(x(u))) * slope(u),
        *ends,
        points=[1],
        epsrel=1e-11,
        epsabs=0,
        limit=200,
    )[0]


@every_pair
def test_mixture_segment(a, b):
    segment, t = ig.mixture_segment(a, b), 0.3
    p, x = segment(t=t), a.rvs(5, random_state=0)
    density = "pmf" if hasattr(a, "pmf") else "pdf"
    assert_allclose(p.pdf(x), (1 - t) * getattr(a, density)(x) + t * getattr(b, density)(x))
    fisher = total(lambda u, v: (v - u) ** 2 / ((1 - t) * u + t * v), a, b)
    assert_allclose(ig.fisher(p), [[fisher]], rtol=1e-9)
    assert_allclose(ig.kl(p, segment(t + 2.0**-40)), fisher * 2.0**-81, rtol=1e-9)
    middle = segment(0.5)
    assert_allclose(ig.jensen_shannon(a, b), (ig.kl(a, middle) + ig.kl(b, middle)) / 2, rtol=1e-9)
    scores = p.score(p.sample(20_000, rng=0))
    assert abs(scores.mean()) < 4 * np.sqrt(fisher / len(scores))
    assert pickle.loads(pickle.dumps(p)) == p


@every_pair
def test_exponential_segment(a, b):
    segment, t = ig.exponential_segment(a, b), 0.3
    p, x = segment(t=t), a.rvs(5, random_state=0)
    u, v = (getattr(d, "pmf" if hasattr(a, "pmf") else "pdf")(x) for d in (a, b))
    mass = total(lambda u, v: u ** (1 - t) * v**t, a, b)
    assert_allclose(segment([[0], [t], [1]]).pdf(x), [u, u ** (1 - t) * v**t / mass, v], rtol=1e-9)
    assert_allclose(segment.log_partition(p), np.log(mass), rtol=1e-9)
    assert_allclose(p.eta, ig.kl(p, a) - ig.kl(p, b), rtol=1e-9)
    slope = np.diff(segment([t - 1e-4, t + 1e-4]).eta, axis=0) / 2e-4
    assert_allclose(ig.fisher(p), slope, rtol=1e-6)
    assert_allclose(segment.from_eta(p.eta).theta, t, rtol=1e-9)
    assert pickle.loads(pickle.dumps(p)) == p


def test_the_m_geodesic_is_the_m_projection_of_the_mixture_segment():
    a, b, t = gamma(2, 1), gamma(9, 2), 0.4
    mixture, foot = ig.mixture_segment(a, b)(t), ig.geodesic(a, b, "m")(t)
    others = gamma([1, 3, 20], [0.5, 1, 4])
    assert_allclose(ig.kl(mixture, others), ig.kl(mixture, foot) + ig.kl(foot, others), rtol=1e-9)


def test_within_a_family_the_exponential_segment_is_the_e_geodesic():
    a, b = normal(1e8, 1), normal(1e8 + 1, 2)
    segment, t = ig.exponential_segment(a, b), np.array([-1, 0, 0.5, 1])
    assert_same_point(segment(t), ig.geodesic(a, b, "e")(t))
    near_zero = ig.exponential_segment(normal(0, 1), normal(1, 2))
    assert_allclose(segment(t).eta, near_zero(t).eta, rtol=1e-7)
    assert_allclose(ig.fisher(segment(t)), ig.fisher(near_zero(t)), rtol=1e-7)


def test_the_information_at_an_end_is_chi_square():
    fisher = ig.fisher(ig.mixture_segment(normal(0, 1), normal(0, 2))([0, 1]))
    assert_allclose(fisher.ravel(), [np.inf, 4 / np.sqrt(7) - 1], rtol=1e-12)


def test_a_narrow_component_is_not_missed():
    p = ig.mixture_segment(normal(0, 1), normal(300, 1e-3))(0.5)
    assert_allclose([ig.fisher(p)[0, 0], p.entropy()], [4, normal(0, 1e-3**0.5 * 2).entropy()])


def test_an_end_with_heavy_tails_is_reached():
    segment = ig.exponential_segment(stats.norm(), stats.cauchy())
    assert_allclose(segment(1).pdf([0, 1e9]), stats.cauchy.pdf([0, 1e9]))
    with pytest.raises(ValueError, match="must be in the domain"):
        segment(1.01)


def test_zeros_leave_the_common_support():
    three = ig.Categorical(3)
    segment = ig.exponential_segment(three([0.2, 0.8, 0]), three([0.4, 0.1, 0.5]))
    assert_allclose(segment(0.5).pdf([0, 1, 2]), [0.5, 0.5, 0])


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        (normal(0, 1), ig.Poisson()(1), "one sample space"),
        (normal(0, 1), stats.norm(), "the same distribution"),
        (normal([0, 1], 1), normal(0, 2), "a must be one distribution"),
        (stats.uniform(0, 1), stats.uniform(2, 1), "share no support"),
    ],
)
def test_refusal(a, b, message):
    with pytest.raises(ValueError, match=message):
        ig.exponential_segment(a, b)
