"""The families with a covariance, over twelve decades of scale and of condition."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import infogeo as ig
from infogeo.numerics import jensen_shannon
from tests import oracles_matrix
from tests.models import assert_same_form, assert_same_point, generators, random_point, rngs

centered, circular, wishart = ig.CenteredNormal(3), ig.ComplexCenteredNormal(2), ig.Wishart(2)
matrix_models = pytest.mark.parametrize(
    "model", [centered, ig.MultivariateNormal(3), circular, ig.Wishart(3)], ids=repr
)


@pytest.fixture(autouse=True)
def _many_digits():
    with mp.workdps(130):
        yield


def oracle(model):
    return oracles_matrix.FAMILIES[type(model).__name__]


def exact(point):
    return [mp.mpf(value) for value in point.coords()]


def hard_pair(model, rng):
    """Draw an ill-conditioned p, and a q that is unrelated or shares its axes, at any gap."""

    def draw_root():
        turn = rng.normal(size=(model.d, model.d, 2)) @ [1, 1j if model == circular else 0]
        return np.linalg.qr(turn).Q * 10 ** rng.uniform(-3, 3, model.d)

    def point(root, white_mean, excess):
        others = {"mean": root.real @ white_mean, "df": model.d - 1 + excess}
        return model(*(others.get(name, root @ root.conj().T) for name in model.parameters))

    root, mean, excess = draw_root(), rng.normal(size=model.d), 10 ** rng.uniform(-6, 6)
    p, gap = point(root, mean, excess), 10 ** rng.uniform(-13, -0.5)
    if rng.random() < 0.25:
        return p, point(draw_root(), mean, 10 ** rng.uniform(-6, 6))
    root = root + gap * root @ rng.normal(size=root.shape)
    return p, point(root, mean + gap, excess * (1 + rng.choice([0, gap, 1e3])))


def bhattacharyya(p, q, order):
    with np.errstate(all="ignore"):
        return p.model._bhattacharyya(p._state, q._state, np.asarray(order, float))


def js(p, q):
    return p.model._jensen_shannon(p._state, q._state)


@matrix_models
@given(generators(40))
def test_kl_and_bhattacharyya_keep_their_digits(model, rng):
    p, q = hard_pair(model, rng)
    assert_allclose(ig.kl(p, q), float(oracle(model).kl(exact(p), exact(q))), rtol=1e-12)
    orders = np.array([1e-9, 0.3, 0.5, 2, -0.7, -1e-9])
    found, expected = bhattacharyya(p, q, orders), oracle(model).bhattacharyya(exact(p), exact(q))
    assert np.isfinite(found[:3]).all()
    for order, value in zip(orders, found, strict=True):
        if value > -np.inf:
            assert_allclose(value, complex(expected(mp.mpf(order))), rtol=1e-12)


def test_bhattacharyya_up_to_where_it_diverges():
    line, edge = ig.CenteredNormal(1), 2 - 2.0**-40
    found = bhattacharyya(line([[[edge]], [[2]], [[3]]]), line([[1]]), 2)
    assert_allclose(found, [np.log((2 - edge) * edge) / 2, -np.inf, -np.inf], rtol=1e-14)
    p = wishart(3, np.eye(2))
    found = bhattacharyya(p, wishart([4.9, 5, 3], np.multiply.outer([1, 1, 0.5], np.eye(2))), 2)
    assert_array_equal(found == -np.inf, [False, True, True])


@matrix_models
@given(generators(8))
def test_density_potentials_and_fisher_keep_their_digits(model, rng):
    p, family = hard_pair(model, rng)[0], oracle(model)
    at, x = exact(p), p.sample(1, rng=rng)[0]
    psi = family.psi(family.theta(at))
    expected = family.logpdf(at, mp.matrix(x)), psi, mp.fdot(family.theta(at), family.eta(at)) - psi
    found = p.logpdf(x), model.log_partition(p), model.dual_potential(p)
    assert_allclose(found, np.array(expected, complex), rtol=1e-12, atol=1e-13)

    step = mp.mpf(10) ** -50
    moved = [[v + step * (i == j) for j, v in enumerate(at)] for i in range(model.dim)]
    theta, eta = (
        mp.matrix([list(mp.matrix(chart(one)) - mp.matrix(chart(at))) for one in moved]) / step
        for chart in (family.theta, family.eta)
    )
    deviation = mp.matrix(family.statistic(mp.matrix(x))) - mp.matrix(family.eta(at))
    for chart, change in {"params": mp.eye(model.dim), "theta": theta**-1, "eta": eta**-1}.items():
        fisher = np.array((change * theta * eta.T * change.T).tolist(), complex).real
        assert_same_form(ig.fisher(p, chart), fisher, 1e-12)
        score, scale = np.array(change * theta * deviation, complex), np.sqrt(np.diag(fisher))
        assert_allclose(p.score(x, chart=chart) / scale, score.ravel() / scale, atol=1e-10)


@matrix_models
@given(generators(4))
def test_jensen_shannon_keeps_its_digits(model, rng):
    p, q = hard_pair(model, rng)
    with mp.workdps(70):
        expected = oracles_matrix.jensen_shannon(oracle(model).bhattacharyya(exact(p), exact(q)))
    assert_allclose([js(p, q), js(q, p)], float(expected), rtol=1e-10)
    assert js(p, p) == 0


def test_the_rule_for_jensen_shannon_is_right_at_every_ratio():
    logs = np.r_[1e-9, 1e-3, np.arange(0.1, 100, 0.1)]
    terms = np.sinh(logs[:, None] / 4) ** 2 + np.sin(logs[:, None] * jensen_shannon._NODES / 2) ** 2
    ends = [(mp.exp(log / 2), mp.exp(-log / 2)) for log in logs]
    expected = [float(sum(one * mp.log(2 * one / sum(pair)) for one in pair)) for pair in ends]
    assert_allclose(4 * terms @ jensen_shannon._WEIGHTS, expected, rtol=1e-11)


def test_jensen_shannon_agrees_with_quadrature_over_x():
    line, x = ig.MultivariateNormal(1), np.linspace(-50, 50, 4001)
    a, b = stats.norm(0, 2).pdf(x), stats.norm(3, 4).pdf(x)
    expected = (stats.entropy(a, a + b) + stats.entropy(b, a + b)) / 2
    assert_allclose(js(line([0], [[4]]), line([3], [[16]])), expected, rtol=1e-10)


def test_jensen_shannon_beyond_float64_raises():
    line = ig.Wishart(1)
    with pytest.raises(ig.ConvergenceError, match=r"entry \(1,\)"):
        js(line(1e-3, [[1e200]]), line(1e-3, [[[1e199]], [[1e-200]]]))


@pytest.mark.parametrize("d", [1, 2, 7])
def test_wishart_inverts_eta_over_twelve_decades(d):
    rng, model = np.random.default_rng(0), ig.Wishart(d)
    excess, size = 10 ** rng.uniform(-6, 6, (2, 500))
    p = model(d - 1 + excess, size[:, None, None] * (np.eye(d) + 0.5))
    # Rounding log det X alone moves a df of 1e6 by this much.
    assert_allclose(model.from_eta(p.eta).params["df"] - (d - 1), excess, rtol=1e-8)


def test_a_variance_within_the_last_bit_of_eta_is_exact():
    mean = 1.1
    second = np.nextafter(mean * mean, 2)
    cov = ig.MultivariateNormal(1).from_eta([mean, second]).params["cov"]
    assert cov == float(second - mp.mpf(mean) ** 2) != second - mean * mean


@given(rngs)
def test_wishart_on_the_line_is_gamma(rng):
    shape, rate = np.exp2(rng.uniform(-20, 20, 2)), np.exp2(rng.integers(-20, 20, 2))
    ours, gamma = ig.Wishart(1)(2 * shape, (0.5 / rate)[:, None, None]), ig.Gamma()(shape, rate)
    x = ours.sample(1, rng=rng)[0]
    for call in (
        lambda p, x: ig.kl(p, p[::-1]),
        lambda p, x: [p.theta, p.eta],
        lambda p, x: ig.fisher(p, "theta"),
        lambda p, x: [p.entropy(), p.logpdf(x)],
        lambda p, x: ig.geodesic(p[0], p[1], "m")(0.3).theta,
    ):
        assert_allclose(call(ours, x), call(gamma, x[:, 0, 0]), rtol=1e-12, atol=1e-14)


def test_wishart_draws_stay_in_the_support():
    p = ig.Wishart(4)(3.001, np.eye(4) + 100)
    assert np.isfinite(p.logpdf(p.sample(20_000, rng=0))).all()
    outside = [[[1, 2], [2, 1]], [[1, 1], [1, 1]], [[1, 0.5], [0, 1]], np.full((2, 2), np.inf)]
    assert (wishart(3, np.eye(2)).logpdf(outside) == -np.inf).all()


@given(rngs)
def test_a_real_covariance_makes_two_independent_real_vectors(rng):
    p, q = (random_point(ig.CenteredNormal(2), rng) for _ in "pq")
    twins = [circular(point.params["cov"]) for point in (p, q)]
    assert_allclose(ig.kl(*twins), 2 * ig.kl(p, q), rtol=1e-13)
    assert_allclose(ig.distance(*twins), 2**0.5 * ig.distance(p, q), rtol=1e-13)


def test_complex_input_keeps_its_labels():
    z = pd.DataFrame(random_point(circular, np.random.default_rng(0)).sample(9, rng=0))
    z.columns = ["a", "b"]
    cov = z.T @ np.conj(z) / len(z)
    p = circular(cov.loc[["a", "b"], ["b", "a"]])
    assert_same_point(p, ig.fit(circular, z[["b", "a"]]).point)
    assert_array_equal(p.logpdf(z[["b", "a"]]), p.logpdf(z.to_numpy()))
    assert p.logpdf([z.iloc[0, ::-1]]) == p.logpdf(z.to_numpy()[:1])
    assert ig.stack([p, pickle.loads(pickle.dumps(p))])[1] == circular(cov[::-1])
    assert "1.+2.j" in repr(circular([[9, 1 + 2j], [1 - 2j, 9]]))


@pytest.mark.parametrize("model", [centered, wishart], ids=repr)
def test_scipy_gets_the_same_distribution(model):
    p = random_point(model, np.random.default_rng(0))
    x = p.sample(1, rng=0)[0]
    assert_allclose(p.to_scipy().logpdf(x), p.logpdf(x), rtol=1e-12)


ERRORS = {
    r"df must be finite and greater than 1, but it is 1.0": lambda: wishart(1, np.eye(2)),
    r"scale must be .*positive definite": lambda: wishart(3, [[1, 2], [2, 1]]),
    r"data\[1\] must be .*positive definite": lambda: ig.fit(wishart, [np.eye(2), np.ones((2, 2))]),
    r"Wishart\(2\) has no maximum.*all equal": lambda: ig.fit(wishart, [np.eye(2) + 0.1] * 3),
    r"eta must be .*log det E X > η\[0\]": lambda: wishart.from_eta([0, 1, 0, 1]),
    r"eta must be .*E X is positive definite": lambda: wishart.from_eta([-9, 1, 2, 1]),
    r"theta must be .*θ\[0\] > \(d − 1\)/2": lambda: wishart.from_theta([0.5, -1, 0, -1]),
    r"CenteredNormal\(3\) has no max.*subspace": lambda: ig.fit(centered, [[1, 2, 3], [0.1, 5, 7]]),
    r"Normal\(2\) has no max.*subspace": lambda: ig.fit(circular, np.outer([1, 0.3j], [0.7, 1j])),
    r"cov must be a finite, Hermitian": lambda: circular([[2, 1j], [1j, 2]]),
    r"cov\[1\] must be .*Hermitian": lambda: circular([np.eye(2), [[1 + 1j, 0], [0, 1]]]),
    r"eta must be .*zzᴴ is positive definite": lambda: circular.from_eta([1, 0, 1, 1]),
    r"x\[1\] is masked": lambda: circular(np.eye(2)).pdf(np.ma.array([1j, 2], mask=[0, 1])),
    r"x must be an array of real or complex": lambda: circular(np.eye(2)).pdf(["1", "2"]),
    r"SciPy has no distribution": lambda: circular(np.eye(2)).to_scipy(),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input_is_named(message):
    with pytest.raises(TypeError if "or complex" in message else ValueError, match=message):
        ERRORS[message]()
