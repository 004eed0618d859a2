"""To and from SciPy: the same distribution, or a refusal."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import infogeo as ig
from tests.models import BUILT, MODELS, random_point

WITH_TWINS = [m for m in MODELS if not isinstance(m, ig.ComplexCenteredNormal | BUILT)]
new_gamma = stats.make_distribution(stats.gamma)


def log_density(distribution, x):
    for name in ("logpdf", "logpmf"):
        if hasattr(distribution, name) and (name == "logpmf" or x.dtype.kind == "f"):
            return np.array([getattr(distribution, name)(one) for one in x])
    raise AssertionError


@pytest.mark.parametrize("model", WITH_TWINS, ids=repr)
def test_there_and_back(model):
    p = random_point(model, np.random.default_rng(0))
    x, twin = p.sample(5, rng=0), p.to_scipy()
    assert_allclose(log_density(twin, x), p.logpdf(x), rtol=1e-11)
    assert_allclose(ig.from_scipy(twin).logpdf(x), p.logpdf(x), rtol=1e-11)


@pytest.mark.parametrize(
    "model",
    [m for m in WITH_TWINS if not (m.support.shape or isinstance(m, ig.Categorical | ig.VonMises))],
    ids=repr,
)
@pytest.mark.parametrize("frozen", [True, False])
def test_batches_in_both_forms(model, frozen):
    p = random_point(model, np.random.default_rng(0), (2, 3))
    x, twin = p.sample(5, rng=0), p.to_scipy(frozen=frozen)
    assert hasattr(twin, "rvs") == frozen
    assert_allclose(log_density(twin, x), p.logpdf(x), rtol=1e-11)
    assert_allclose(ig.from_scipy(twin).logpdf(x), p.logpdf(x), rtol=1e-11)


@pytest.mark.parametrize(
    ("distribution", "expected"),
    [
        (stats.norm, ig.Normal()(0, 1)),
        (stats.gamma(2, 0, 4), ig.Gamma()(2, 0.25)),
        (stats.gamma(scale=4, a=2), ig.Gamma()(2, 0.25)),
        (stats.chi2(3), ig.Gamma()(1.5, 0.5)),
        (stats.beta(1, 2, loc=[0, 0]), ig.Beta()([1, 1], 2)),
        (1 - 3 * stats.Normal(mu=1, sigma=2), ig.Normal()(-2, 6)),
        (new_gamma(a=2) / 4, ig.Gamma()(2, 4)),
        (stats.Binomial(n=5, p=0.25), ig.Binomial(5)(0.25)),
        (stats.multinomial(3, [[0.5, 0.5]]), ig.Multinomial(2, 3)([[0.5, 0.5]])),
    ],
)
def test_other_spellings(distribution, expected):
    assert ig.from_scipy(distribution) == expected


class Impostor(stats.rv_continuous):
    def _pdf(self, x):
        return np.exp(-abs(x)) / 2


class Wider(stats.Normal):
    pass


@pytest.mark.parametrize(
    "distribution",
    [
        stats.gamma(2, 1),
        stats.expon(loc=[0, 1e-9]),
        stats.beta(1, 2, scale=2),
        stats.lognorm(1, loc=1),
        stats.vonmises(1, scale=2),
        stats.vonmises_line(1),
        stats.poisson(2, loc=1),
        stats.geom(0.5, loc=-1),
        stats.binom([3, 4], 0.5),
        stats.binom(2.5, 0.5),
        stats.norm(0, -1),
        stats.cauchy(),
        stats.rv_discrete(values=([1, 2], [0.5, 0.5])),
        stats.rv_discrete(values=([0, 1], [0.5, 0.5]))(loc=1),
        stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True),
        stats.multivariate_t([0, 0]),
        new_gamma(a=2) + 1,
        -new_gamma(a=2),
        stats.truncate(stats.Normal(), 0, 1),
        abs(stats.Normal()),
        Impostor(name="norm"),
        Wider(mu=0, sigma=2),
    ],
)
def test_what_does_not_match_is_refused(distribution):
    with pytest.raises(ValueError, match=r"no family matches|must be"):
        ig.from_scipy(distribution)


def test_what_scipy_lacks_is_refused():
    with pytest.raises(ValueError, match="no batches"):
        ig.Dirichlet(2)([[1, 2], [3, 4]]).to_scipy()
    with pytest.raises(ValueError, match="only as a frozen one"):
        ig.Dirichlet(2)([1, 2]).to_scipy(frozen=False)
    with pytest.raises(TypeError, match="must be frozen"):
        ig.interop.from_scipy(stats.gamma)
