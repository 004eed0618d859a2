"""Models from a user's log-density, against the built-in families and closed forms."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import infogeo as ig

LINE, HALF_LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf), (0, None)
PLACE = {"m": None, "s": POSITIVE}


def normal(x, m, s):
    return -0.5 * ((x - m) / s) ** 2 - np.log(s) - 0.5 * np.log(2 * np.pi)


def normal_score(x, m, s):
    return (x - m) / s**2, ((x - m) ** 2 / s**2 - 1) / s


def gamma(x, a, b):
    return a * np.log(b) + (a - 1) * np.log(x) - b * x - special.gammaln(a)


def beta(x, a, b):
    return (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)


def laplace(x, m, s):
    return -abs(x - m) / s - np.log(2 * s)


def underflowing(x, m, s):
    return np.log(np.exp(normal(x, m, s)))


def correlated(x, m, s, r):
    d = x.shape[1]
    return stats.multivariate_normal.logpdf(x, [m] * d, s**2 * ((1 - r) * np.eye(d) + r))


def correlated_fisher(d, s, r):
    inverse = np.linalg.inv((1 - r) * np.eye(d) + r)
    turn = inverse @ (1 - np.eye(d))
    cross = np.trace(turn) / s
    return [[inverse.sum() / s**2, 0, 0], [0, 2 * d / s**2, cross], [0, cross, np.sum(turn**2) / 2]]


NORMAL = ig.DensityModel(normal, PLACE, LINE)
CORRELATED = PLACE | {"r": (-0.1, 1)}


def check_fisher(p, expected, tolerance, errors=1):
    """Compare against the diagonal, and with the error that the model claims."""
    found, expected = p.model._information(p._state), np.asarray(expected, float)
    expected = np.diag(expected) if expected.ndim == 1 else expected
    sizes = np.sqrt(expected.diagonal(0, -2, -1))
    miss = abs(found.matrix - expected)
    assert (miss <= tolerance * sizes[..., None] * sizes[..., None, :]).all()
    assert (miss <= errors * found.error).all()
    return found


FAMILIES = {
    "normal": (ig.Normal(), normal, lambda a, b: stats.norm(a, b), LINE),
    "gamma": (ig.Gamma(), gamma, lambda a, b: stats.gamma(a, scale=1 / b), HALF_LINE),
    "beta": (ig.Beta(), beta, stats.beta, (0, 1)),
}


@pytest.mark.parametrize("form", ["formula", "scipy", "underflowing"])
@pytest.mark.parametrize(
    ("family", "values"),
    [("normal", v) for v in [(3, 2), (0, 0.01), (1e6, 1e-3), (1e-9, 1e-12)]]
    + [("gamma", v) for v in [(2, 1), (1e4, 1e-3), (0.05, 1)]]
    + [("beta", v) for v in [(2, 3), (0.1, 0.1), (2e3, 5e3)]],
)
def test_fisher_matches_the_built_in_family(family, values, form):
    twin, formula, frozen, support = FAMILIES[family]
    logpdf = {
        "formula": lambda x, a, b: formula(x, a, b),
        "scipy": lambda x, a, b: frozen(a, b).logpdf(x),
        "underflowing": lambda x, a, b: np.log(frozen(a, b).pdf(x)),
    }[form]
    ranges = {"a": None if family == "normal" else POSITIVE, "b": POSITIVE}
    check_fisher(ig.DensityModel(logpdf, ranges, support)(*values), ig.fisher(twin(*values)), 1e-8)


@pytest.mark.parametrize(("m", "s"), [(0, 1), (0.3, 2), (1000.1, 0.1)])
def test_kink(m, s):
    check_fisher(ig.DensityModel(laplace, PLACE, LINE)(m, s), [s**-2, s**-2], 1e-8)


@pytest.mark.parametrize("df", [0.3, 1, 30])
def test_heavy_tails(df):
    model = ig.DensityModel(lambda x, df, m: stats.t.logpdf(x, df, m), ["df", "m"], LINE)
    halves = special.polygamma(1, df / 2) - special.polygamma(1, (df + 1) / 2)
    expected = [halves / 4 - (df + 5) / (2 * df * (df + 1) * (df + 3)), (df + 1) / (df + 3)]
    check_fisher(model(df, 2), expected, 1e-9)


@pytest.mark.parametrize("part", [normal, underflowing])
@pytest.mark.parametrize("w", [0.3, 1e-7])
def test_far_apart_narrow_modes(part, w):
    def logpdf(x, a, b):
        return np.logaddexp(np.log1p(-w) + part(x, a, 1e-3), np.log(w) + part(x, b, 1e-3))

    check_fisher(
        ig.DensityModel(logpdf, ["a", "b"], LINE)(-50, 1e4), [1e6 - 1e6 * w, 1e6 * w], 1e-8
    )


@pytest.mark.parametrize("rate", [1e-30, 3, 1e6])
def test_counts(rate):
    model = ig.DensityModel(lambda x, r: stats.poisson.logpmf(x, r), {"r": POSITIVE}, ig.integers())
    check_fisher(model(rate), [1 / rate], 1e-8)


def test_listed_values():
    model = ig.DensityModel(lambda x, t: t * x - np.log(2 * np.cosh(t)), ["t"], np.array([-1, 1]))
    check_fisher(model(0.7), [np.cosh(0.7) ** -2], 1e-9)
    assert set(model(0.7).sample(50, rng=0)) == {-1, 1}


def test_parameter_at_the_end_of_its_range():
    def logpdf(x, w, s):
        assert 0 <= w <= 1
        return np.logaddexp(np.log1p(-w) + normal(x, 0, 1), np.log(w) + normal(x, 0, s))

    model = ig.DensityModel(logpdf, {"w": (0, 1), "s": POSITIVE}, LINE)
    check_fisher(ig.fix(model, s=1.1)(w=0), [1 / np.sqrt(1.21 * 0.79) - 1], 1e-8)
    for s in (1.4, 1.5, 3):  # χ² is infinite from √2 on
        with pytest.raises(
            ig.ConvergenceError, match=r"in 'w' at w=0.0 is infinite, or too nearly"
        ):
            ig.fisher(ig.fix(model, s=s)(w=0))


@pytest.mark.parametrize("family", [stats.gennorm(0.5), stats.dgamma(2)])
@pytest.mark.parametrize("m", [0, 0.7])
def test_infinite_information_of_a_cusp_or_a_zero(family, m):
    with pytest.raises(ig.ConvergenceError, match="is infinite"):
        ig.fisher(ig.DensityModel(lambda x, m: family.logpdf(x - m), ["m"], LINE)(m))


@pytest.mark.parametrize("d", [2, 3])
def test_several_dimensions(d):
    model = ig.DensityModel(correlated, CORRELATED, [LINE] * d)
    check_fisher(model(5, 0.5, 0.8), correlated_fisher(d, 0.5, 0.8), 1e-8)


def test_kinks_on_both_axes():
    model = ig.DensityModel(lambda x, m, s: laplace(x, m, s).sum(axis=1), PLACE, [LINE] * 2)
    check_fisher(model(0, 1), [2, 2], 1e-5)


def test_first_axis_follows_the_scores():
    def model(first, side):
        return ig.DensityModel(
            lambda x, a: first(x[:, 0], a) + normal(x[:, 1], 0, 1), ["a"], [side, LINE]
        )

    check_fisher(model(lambda x, a: beta(x, a, 2), (0, 1))(1), [1.25], 1e-6)
    with pytest.raises(ig.ConvergenceError, match="is infinite"):
        ig.fisher(model(lambda x, a: stats.dgamma.logpdf(x, 2, a), LINE)(0))


def test_a_count_with_a_measurement():
    def logpdf(x, m, s):
        return stats.poisson.logpmf(x[:, 0], s) + normal(x[:, 1], m, 1)

    check_fisher(ig.DensityModel(logpdf, PLACE, [ig.integers(), LINE])(0.3, 4), [1, 0.25], 1e-9)


@pytest.mark.parametrize("broadcasts", [False, True])
def test_large_batch_takes_few_calls(broadcasts):
    calls = []

    def logpdf(x, a, b):
        calls.append(np.ndim(a))
        assert (x >= 0).all() and np.min([a, b]) >= 0
        return gamma(x, a, b)

    a, b = np.exp(np.random.default_rng(0).uniform(-1, 3, (2, 2, 200)))
    model = ig.DensityModel(
        logpdf, {"a": POSITIVE, "b": POSITIVE}, HALF_LINE, broadcasts=broadcasts
    )
    check_fisher(model(a, b), ig.fisher(ig.Gamma()(a, b)), 1e-9)
    assert len(calls) < (100 if broadcasts else 50 * a.size)
    assert any(calls) == broadcasts


def test_directions_without_information_are_within_the_floors():
    model = ig.DensityModel(lambda x, a, b, c: normal(x, a + b + c**2, 1), ["a", "b", "c"], LINE)
    root, floors, _ = model._information(model(1, 2.5, 0)._state)
    for direction in np.array([[1, -1, 0], [0, 0, 1]]):
        assert np.linalg.norm(root @ direction) <= floors @ abs(direction) < 1e-8
    assert_allclose(np.linalg.norm(root[:, 0]), 1, rtol=1e-9)


def test_floors_allow_for_a_score_in_single_precision():
    def score(x, a, b):
        return np.outer(x - a * b, [b, a]).astype("float32")

    model = ig.DensityModel(lambda x, a, b: normal(x, a * b, 1), ["a", "b"], LINE, score=score)
    root, floors, _ = model._information(model(0.7, 1.3)._state)
    assert np.linalg.norm(root @ [0.7, -1.3]) < floors @ [0.7, 1.3] < 1e-5


NOISES = {
    "everywhere": lambda logs, x, m, s, size: logs + size * np.sin(1e9 * (x + 1.7 * m + s) ** 2),
    "in the constant": lambda logs, x, m, s, size: logs + size * np.sin(1e9 * (1.7 * m + s) ** 2),
    "rounded": lambda logs, x, m, s, size: np.round(logs / size) * size,
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_solver_noise(noise):
    def model(size):
        return ig.DensityModel(lambda x, m, s: noise(normal(x, m, s), x, m, s, size), PLACE, LINE)

    check_fisher(model(1e-6)(1, 2), [0.25, 0.5], 1e-4)
    with pytest.raises((ig.ConvergenceError, ValueError), match=r"too noisy|integrate to 1"):
        ig.fisher(model(1e-3)(1, 2))


def binomial(x, t):
    logs = special.gammaln(t + 1) - special.gammaln(x + 1) - special.gammaln(t - x + 1)
    return np.where(x <= t, logs - t * np.log(2), -np.inf)


@pytest.mark.parametrize("outside", [-np.inf, np.nan])
@pytest.mark.parametrize(
    ("logpdf", "support", "t"),
    [
        (lambda x, t: stats.uniform.logpdf(x, 0, t), HALF_LINE, 2),
        (lambda x, t: stats.uniform.logpdf(x, t), LINE, 2),
        (lambda x, t: stats.expon.logpdf(x, t), LINE, 1.3),
        (lambda x, t: stats.gamma.logpdf(x, 3, t), LINE, 1.3),
        (lambda x, t: stats.gamma.logpdf(x, 3, t), HALF_LINE, 0),
        (lambda x, t: stats.pareto.logpdf(x, 2, scale=t), HALF_LINE, 1.5),
        (lambda x, t: stats.binom.logpmf(x, t, 0.5), ig.integers(), 10),
        (binomial, ig.integers(), 20),
    ],
)
def test_moving_support_is_refused(logpdf, support, t, outside):
    def written(x, unused, t):
        logs = logpdf(x, t)
        return np.where(logs > -np.inf, logs, outside)

    p = ig.DensityModel(written, ["unused", "t"], support)(1, t)
    for ask in (ig.fisher, lambda p: p.score(2)):
        with pytest.raises(ValueError, match="the support moves with 't'"):
            ask(p)


def test_zeros_that_do_not_move():
    def shifted(x, r, t):
        return np.where(x > t, np.log(r) - r * (x - t), np.nan)

    model = ig.fix(ig.DensityModel(shifted, ["r", "t"], LINE), t=1.3)
    check_fisher(model(r=2), [0.25], 1e-9)
    assert_allclose(model(r=2).score(2), [-0.2], rtol=1e-9)


def test_tails_that_round_to_zero():
    def binned(x, m):
        return np.log(special.ndtr((x + 0.5 - m) / 3) - special.ndtr((x - 0.5 - m) / 3))

    edges = (np.arange(-20.5, 21) - 0.3) / 3
    expected = np.sum(np.diff(stats.norm.pdf(edges)) ** 2 / np.diff(special.ndtr(edges))) / 9
    assert_allclose(ig.fisher(ig.DensityModel(binned, ["m"], ig.integers(-np.inf))(0.3)), expected)


def test_range_that_was_not_declared():
    def logpdf(x, p):
        return np.where(x, math.log(p), math.log(1 - p))

    check_fisher(ig.DensityModel(logpdf, ["p"], range(2))(0.999), [1 / 0.000999], 1e-9)


@pytest.mark.parametrize(
    "form",
    [
        lambda parts: parts,
        lambda parts: np.column_stack(parts),
        lambda parts: {"s": parts[1], "m": parts[0]},
        lambda parts: pd.DataFrame({"s": parts[1], "m": parts[0]}),
    ],
)
def test_given_score(form):
    model = ig.DensityModel(normal, PLACE, LINE, score=lambda x, m, s: form(normal_score(x, m, s)))
    check_fisher(model(1, [2, 1]), [np.diag([0.25, 0.5]), np.diag([1, 2])], 1e-12)
    assert_array_equal(model(0, 1).score([2, 0]), [[2, 3], [0, -1]])
    assert_array_equal(ig.fix(model, m=0)(s=1).score(2), [3])


def test_density_and_score_broadcast():
    values, x = ([0, 1, 1e6], [[2], [1e-3]]), np.array([0.5, -3, 1e6]).reshape(3, 1, 1)
    p, twin = NORMAL(*values), ig.Normal()(*values)
    assert_allclose(p.logpdf(x), twin.logpdf(x), rtol=1e-13)
    assert_allclose(p.score(x), twin.score(x), rtol=1e-7, atol=1e-9)
    assert_array_equal(p[0, 1].score(pd.Series([1, 2], dtype="float32")), p[0, 1].score([1, 2]))
    assert ig.fisher(NORMAL([], 1)).shape == (0, 2, 2)


def test_equal_points_share_a_call():
    calls = []

    def logpdf(x, m, s):
        calls.append(m)
        return normal(x, m, s)

    m, x = np.array([1, 1, 0, 1, 0]), np.array([[0.5], [2]])
    assert_array_equal(ig.DensityModel(logpdf, PLACE, LINE)(m, 2).logpdf(x), normal(x, m, 2))
    assert sorted(calls) == [0, 1]


def test_score_checks_the_mass_once_at_a_point():
    sizes = []

    def logpdf(x, m, s):
        sizes.append(len(x))
        return normal(x, m, s) + (m > 5)

    model = ig.DensityModel(logpdf, PLACE, LINE, score=normal_score)
    model(0, 1).score(2)
    sizes.clear()
    model(0, 1).score(3)
    assert sizes == [1]
    for _ in range(2):
        with pytest.raises(ValueError, match="must integrate to 1"):
            model(6, 1).score(3)


def test_logpdf_sees_only_copies_inside_the_support():
    def logpdf(x, r):
        assert (x >= 0).all() and isinstance(r, float)
        x *= -r
        return x + np.log(r)

    x = np.array([-1.0, 2.0])
    assert_array_equal(ig.DensityModel(logpdf, ["r"], HALF_LINE)(1).logpdf(x), [-np.inf, -2])
    assert_array_equal(x, [-1, 2])


@pytest.mark.parametrize(("logpdf", "m", "s"), [(normal, 1, 2), (underflowing, 1e4, 1e-3)])
def test_entropy_divergences_and_draws(logpdf, m, s):
    model, values = ig.DensityModel(logpdf, PLACE, LINE), ([m, m + s], [s, 1.2 * s])
    p, twin = model(*values), ig.Normal()(*values)
    assert_allclose(p.entropy(), twin.entropy(), rtol=1e-8)
    for divergence in (ig.kl, ig.hellinger, ig.jensen_shannon):
        for other in (p[1], twin[1], twin[1].to_scipy()):
            assert_allclose(divergence(p[0], other), divergence(twin[0], twin[1]), rtol=1e-8)
    assert_allclose(ig.pairwise(ig.kl, p), ig.pairwise(ig.kl, twin), rtol=1e-8)
    x = p.sample(2000, rng=0)
    assert min(stats.kstest(x[:, i], twin[i].to_scipy().cdf).pvalue for i in range(2)) > 0.01


def test_products_and_segments():
    p, twin = NORMAL(1, 2), ig.Normal()(1, 2)
    pair = ig.Product(NORMAL, ig.Poisson())(p, ig.Poisson()(4))
    assert_allclose(ig.fisher(pair), np.diag([0.25, 0.5, 0.25]), atol=1e-10)
    for segment in (ig.mixture_segment, ig.exponential_segment):
        ours, theirs = (ig.fisher(segment(a, stats.laplace())(t=0.3)) for a in (p, twin))
        assert_allclose(ours, theirs, rtol=1e-8)


def test_executor_and_pickling():
    class Counting(ThreadPoolExecutor):
        calls = 0

        def submit(self, *args):
            self.calls += 1
            return super().submit(*args)

    with Counting(2) as pool:
        p = ig.DensityModel(normal, PLACE, LINE, executor=pool)([0, 1], 2)
        assert_array_equal(ig.fisher(p), ig.fisher(NORMAL([0, 1], 2)))
    assert pool.calls > 10
    assert pickle.loads(pickle.dumps(p)) == p == NORMAL([0, 1], 2)
    assert ig.DensityModel(laplace, PLACE, LINE) != NORMAL


def correlated_draws(n, rng, m, s, r):
    return rng.multivariate_normal([m] * 6, s**2 * ((1 - r) * np.eye(6) + r), n)


@pytest.mark.parametrize("sample", [None, correlated_draws])
@pytest.mark.parametrize(("m", "s"), [(1, 2), (1e4, 0.01)])
def test_sampling_beyond_three_dimensions(sample, m, s):
    model = ig.DensityModel(correlated, CORRELATED, [LINE] * 6, sample=sample, draws=2**14)
    found = check_fisher(model(m, s, 0.5), correlated_fisher(6, s, 0.5), 0.08, errors=3.5)
    assert 1e-3 < found.scatter < 0.04
    assert_array_equal(ig.fisher(model([0, m], s, 0.5))[1], found.matrix)


@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_sampling_on_a_bounded_box(family):
    twin, formula, _, side = FAMILIES[family]
    model = ig.DensityModel(lambda x, a, b: formula(x, a, b).sum(axis=1), ["a", "b"], [side] * 5)
    check_fisher(model(0.7, 30), 5 * ig.fisher(twin(0.7, 30)), 0.03, errors=3.5)


@pytest.mark.parametrize(
    ("part", "side", "kind", "message"),
    [
        (lambda x, m: normal(x, m, 1) + 0.1, LINE, ValueError, r"mass found is 1\.49.*sample="),
        (lambda x, m: stats.cauchy.logpdf(x, m), LINE, ig.ConvergenceError, "effective.*sample="),
        (lambda x, m: stats.expon.logpdf(x, m), LINE, ValueError, "support moves with 'm'"),
        (stats.poisson.logpmf, ig.integers(), ValueError, "needs sample="),
    ],
)
def test_refusals_of_sampling(part, side, kind, message):
    with pytest.raises(kind, match=message):
        ig.fisher(ig.DensityModel(lambda x, m: part(x, m).sum(axis=1), ["m"], [side] * 4)(1))


@pytest.mark.parametrize(
    ("logpdf", "options", "kind", "message"),
    [
        (lambda x, m, s: normal(x, m, s) + 1, {}, ValueError, "mass found is 2.718282"),
        (
            lambda x, m, s: normal(x, m, s) + np.log(s),
            {},
            ValueError,
            "'s' has mean 1 .*normalised",
        ),
        (lambda x, m, s: stats.norm.pdf(x, m, s), {}, ValueError, "must give the logarithm"),
        (lambda x, m, s: -math.fabs(x), {}, TypeError, "np.vectorize"),
        (lambda x, m, s: normal(x, m, s).sum(), {}, ValueError, "one value for each observation"),
        (lambda x, mu, s: x, {}, TypeError, "logpdf needs mu"),
        (lambda x, s: x, {}, TypeError, r"every parameter by name: logpdf\(x, m, s\)"),
        (None, {}, TypeError, "logpdf must be a function"),
        (normal, {"score": lambda x, m, s: x}, ValueError, r"along its last axis"),
        (normal, {"score": lambda x, m, s: {"m": x}}, ValueError, "score gives no derivative in s"),
        (normal, {"score": lambda x, m, s: (x, x**2)}, ValueError, "score or sample is wrong"),
        (normal, {"draws": 10}, ValueError, "draws must be at least"),
        (normal, {"executor": 4}, TypeError, "executor must be"),
        (
            lambda x, m, s: normal(x, np.max(m) - np.ptp(m) / 3, s),
            {"broadcasts": True},
            ValueError,
            "not broadcast",
        ),
    ],
)
def test_bad_input(logpdf, options, kind, message):
    with pytest.raises(kind, match=message):
        ig.fisher(ig.DensityModel(logpdf, PLACE, LINE, **options)([0, 1], 1))


def test_given_sample_is_checked():
    def model(sample):
        return ig.DensityModel(gamma, ["a", "b"], HALF_LINE, sample=sample)

    x = model(lambda n, rng, a, b: rng.gamma(a, 1 / b, n))(2, [1, 4]).sample(3, rng=0)
    assert_array_equal(x.T, np.random.default_rng(0).gamma(2, [[1], [0.25]], (2, 3)))
    with pytest.raises(ValueError, match=r"sample must give shape \(3,\)"):
        model(lambda n, rng, a, b: rng.gamma(a))(2, 1).sample(3)
    with pytest.raises(ValueError, match=r"result of sample\[0\] must be finite and at least 0"):
        model(lambda n, rng, a, b: -rng.gamma(a, 1, n))(2, 1).sample(3)


def ripple(x, a):
    return np.log((1 + a * (x - 125.3) * np.exp(-((x - 125.3) ** 2) / 2)) / 1000)


def faint_line(x, share):
    return np.log((1 - share) / 1000 + share * stats.norm.pdf(x, 125.3, 0.5))


@pytest.mark.parametrize(
    ("logpdf", "params", "exact"),
    [
        (ripple, {"a": (-1, 1)}, np.pi**0.5 / 2000),
        (faint_line, {"share": (0, 1)}, 1000 / np.pi**0.5 - 1),
    ],
)
def test_a_narrow_feature_of_the_score_alone_is_found(logpdf, params, exact):
    assert_allclose(ig.fisher(ig.DensityModel(logpdf, params, (0, 1000))(0)), exact, rtol=1e-7)


def test_none_is_no_end_of_a_support():
    model = ig.DensityModel(lambda x, rate: np.log(rate) - rate * x, ["rate"], (0, None))
    assert_allclose(ig.fisher(model(2)), 0.25, rtol=1e-9)


def whitening(p):
    return np.linalg.inv(np.linalg.cholesky(ig.fisher(p)))


def check_skewness(p, twin, tolerance, copies=1):
    axes = whitening(twin)
    exact = np.einsum("...abc,...ia,...jb,...kc->...ijk", ig.amari_chentsov(twin), *[axes] * 3)
    assert_allclose(p.model._skewness(p._state, axes) / copies, exact, tolerance, tolerance)


@pytest.mark.parametrize(
    ("family", "a", "b"),
    [
        ("normal", [3, 1e6, 1e-9, 3], [2, 1e-3, 1e-12, 2]),
        ("gamma", [[2], [0.05], [1e3]], [1, 1e-3]),
        ("beta", [2, 0.1, 200], [3, 0.1, 500]),
    ],
)
def test_skewness_matches_the_built_in_family(family, a, b):
    twin, formula, _, support = FAMILIES[family]
    ranges = {"a": None if family == "normal" else POSITIVE, "b": POSITIVE}
    model = ig.DensityModel(lambda x, a, b: formula(x, a, b), ranges, support)
    check_skewness(model(a, b), twin(a, b), 1e-7)


def test_skewness_of_counts():
    rates = [1e-30, 3, 1e4]
    check_skewness(ig.ScipyModel(stats.poisson)(rates), ig.Poisson()(rates), 1e-7)


def test_skewness_on_fewer_axes_that_a_batch_shares():
    found = NORMAL._skewness(NORMAL(0, [1, 2])._state, np.array([[0.0, 1.0]]))
    assert_allclose(found, np.reshape([8, 1], (2, 1, 1, 1)), rtol=1e-9)


def cusp(x, t):
    return stats.gennorm.logpdf(x, 0.6, t)


def cusp_score(x, t):
    return (np.nan_to_num(0.6 * np.sign(x - t) * abs(x - t) ** -0.4),)


def wider_part(x, t):
    return np.logaddexp(np.log1p(-t) + normal(x, 0, 1), np.log(t) + normal(x, 0, 1.3))


@pytest.mark.parametrize(
    ("logpdf", "score", "ends", "t"),
    [
        (cusp, cusp_score, None, 0.7),
        (lambda x, t: stats.dgamma.logpdf(x, 3, t), None, None, 0),
        (wider_part, None, (0, 1), 0),
    ],
)
def test_infinite_skewness_with_finite_information(logpdf, score, ends, t):
    p = ig.DensityModel(logpdf, {"t": ends}, LINE, score=score)(t)
    with pytest.raises(ig.ConvergenceError, match=r"third moment of the score at t=.* is infinite"):
        p.model._skewness(p._state, whitening(p))


def test_skewness_by_sampling():
    def point(draws):
        return ig.DensityModel(
            lambda x, m, s: normal(x, m, s).sum(axis=1),
            PLACE,
            [LINE] * 4,
            sample=lambda n, rng, m, s: rng.normal(m, s, (n, 4)),
            draws=draws,
        )(1, 2)

    check_skewness(point(2**18), ig.Normal()(1, 2), 0.05, copies=4)
    with pytest.raises(ig.ConvergenceError, match=r"third moment.*standard error.*raise draws="):
        check_skewness(point(2**13), ig.Normal()(1, 2), 0.05, copies=4)
