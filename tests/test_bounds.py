"""Cramér–Rao bounds and their algebra."""

import pickle

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from infogeo.core.domains import Interval
from infogeo.core.information import Information
from infogeo.models.declared import DeclaredModel
from tests.black_boxes import BOXES, marginal_errors
from tests.models import assert_same_form, every_chart, every_model, random_point

X = np.arange(1.0, 6)
COV = np.array([[4, -1.2, 0.3], [-1.2, 1, 0.1], [0.3, 0.1, 0.25]])


class Design(DeclaredModel):
    """A linear model in unit noise, whose columns are off by up to `noise` of their length."""

    support = Interval()
    _logpdf = _sample = _score = None

    def __init__(self, columns, names="abcdefgh", noise=0.0, seed=0):
        columns = np.array(columns, float).T
        sizes = np.linalg.norm(columns, axis=0)
        errors = np.random.default_rng(seed).uniform(-1, 1, columns.shape) / np.sqrt(len(columns))
        self._declare(list(names[: len(sizes)]))
        vars(self).update(found=(columns + noise * sizes * errors, noise * sizes))

    def _information(self, state):
        return Information.of_columns(*self.found)


def bound_of(*args, **kwargs):
    model = Design(*args, **kwargs)
    return ig.cramer_rao(model(*np.ones(model.dim)))


def exact_cov(columns):
    with mp.workdps(60):
        rows = mp.matrix(np.array(columns).tolist())
        return np.array(((rows * rows.T) ** -1).tolist(), float)


@every_model
@every_chart
def test_the_bound_inverts_fisher(model, chart):
    p = random_point(model, np.random.default_rng(0), (2,))
    bound = ig.cramer_rao(p, 7, chart=chart)
    assert_array_equal(bound.centre, p.coords(chart))
    assert chart != "params" or bound.names == model.names
    copy = bound.propagate(np.eye(model.dim))
    for i, fisher in enumerate(7 * ig.fisher(p, chart)):
        for found in (bound, copy):
            assert_same_form(found.fisher[i], fisher, 1e-10)
            assert_same_form(found.cov[i], np.linalg.inv(fisher), 1e-10)
            assert_allclose(found.conditional_sd[i], np.diag(fisher) ** -0.5, 1e-10)


@every_model
def test_two_experiments_are_twice_the_observations(model):
    p = random_point(model, np.random.default_rng(1), (3,))
    one, expected = ig.cramer_rao(p), ig.cramer_rao(p, 2)
    for twice in (one + one.select(*one.names[::-1]), np.int64(2) * one, sum([one, one])):
        assert twice.names == one.names
        assert_allclose(twice.sd, expected.sd, 1e-12)
        assert_allclose(twice.corr, expected.corr, atol=1e-12)


@every_model
def test_fisher_error_of_a_built_in_family_is_rounding(model):
    p = random_point(model, np.random.default_rng(2))
    sizes = np.sqrt(np.diag(ig.fisher(p)))
    shares = ig.fisher_error(p) / np.outer(sizes, sizes)
    assert np.diag(shares).min() > 1e-16 and shares.max() < 1e-14


def test_fisher_error_covers_quadrature():
    model = ig.ExponentialFamily(lambda x: [np.log(x), x], support=(0, np.inf))
    p, exact = model.from_theta([1, -1]), ig.fisher(ig.Gamma()(2, 1), "theta")
    assert (abs(ig.fisher(p) - exact) < ig.fisher_error(p)).all()
    assert ig.cramer_rao(p).sd_error.max() < 1e-9


def gamma_fisher(shape, rate):
    return mp.matrix([[mp.psi(1, shape), -1 / rate], [-1 / rate, shape / rate**2]])


def beta_fisher(a, b):
    return mp.diag([mp.psi(1, a), mp.psi(1, b)]) - mp.psi(1, a + b) * mp.ones(2)


@pytest.mark.parametrize(
    ("model", "fisher", "size"), [(ig.Gamma(), gamma_fisher, 1e15), (ig.Beta(), beta_fisher, 1e9)]
)
def test_closed_forms_keep_their_digits(model, fisher, size):
    with mp.workdps(60):
        matrix = fisher(mp.mpf(size), mp.mpf(size))
        cov = matrix**-1
        sd, given = float(mp.sqrt(cov[0, 0])), float(matrix[0, 0] ** -0.5)
        gap = float(mp.sqrt(cov[0, 0] + cov[1, 1] - 2 * cov[0, 1]))
    bound, first, second = ig.cramer_rao(model(size, size)), *model.names
    assert bound.flat == ()
    assert_allclose([bound.sd[0], bound.conditional_sd[0]], [sd, given], 2e-15)
    assert_allclose(
        [*bound.fix(second).sd, *bound.select(first).conditional_sd], [given, sd], 1e-14
    )
    assert_allclose(bound.propagate([1, -1]).sd, gap, 1e-13)
    assert_allclose((bound + bound).sd[0], sd / np.sqrt(2), 1e-7)


def test_an_ill_conditioned_normal_is_not_flat():
    r = 1 - 2.0**-40
    p = ig.MultivariateNormal(2)([0, 0], [[1, r], [r, 1]])
    bound = ig.cramer_rao(p)
    assert_allclose(bound.sd**2, [1, 1, 2, 1 + r * r, 2], 1e-15)
    assert_allclose(bound.fix("mean[1]").sd[0], np.sqrt((1 - r) * (1 + r)), 1e-14)
    pair = ig.Product(x=p.model, y=Design([X, X]))
    mixed = ig.cramer_rao(pair(p, pair.factors[1](1, 1)))
    assert_allclose(mixed.sd, [*bound.sd, np.inf, np.inf], 1e-14)


@pytest.mark.parametrize("sd", [(3e-11, 0.5), (1e-150, 1e150), (1e150, 1e-150)])
def test_units_change_nothing(sd):
    sd, corr = np.array(sd), np.array([[1, 0.6], [0.6, 1]])
    scales = np.outer(sd, sd)
    for given in ({"cov": corr * scales}, {"fisher": np.linalg.inv(corr) / scales}):
        bound = ig.Bound(**given, names=["a", "b"])
        assert_allclose([bound.sd, bound.conditional_sd], [sd, 0.8 * sd], 1e-14)
        assert_allclose(bound.corr, corr, 1e-14)
        assert_allclose(bound.fix("a").sd, 0.8 * sd[1], 1e-14)
        assert_allclose((bound + bound).sd, sd / np.sqrt(2), 1e-14)
        assert_allclose(bound.with_prior(a=sd[0]).sd, sd * np.sqrt([0.5, 0.82]), 1e-14)
        assert_allclose(bound.propagate(1 / sd).sd, np.sqrt(3.2), 1e-14)
        assert bound.flat == () and "error" not in repr(bound)


@pytest.mark.parametrize("kind", ["cov", "fisher"])
def test_the_algebra_is_that_of_matrices(kind):
    fisher, inv = np.linalg.inv(COV), np.linalg.inv
    bound = ig.Bound(**{kind: COV if kind == "cov" else fisher}, names=["a", "b", "c"])
    assert_same_form(bound.marginalise("b").fisher, inv(COV[::2, ::2]), 1e-14)
    assert_same_form(bound.select("c", "a").cov, COV[::-2, ::-2], 1e-14)
    assert_same_form(bound.fix("b").cov, inv(fisher[::2, ::2]), 1e-14)
    assert_same_form(
        bound.with_prior({"c": 0.5}, a=2).cov, inv(fisher + np.diag([0.25, 0, 4])), 1e-14
    )
    assert_allclose(bound.with_prior(b=1e-100).sd, np.insert(bound.fix("b").sd, 1, 1e-100), 1e-14)
    total = bound + ig.Bound(fisher=[[2, 1], [1, 3]], names=["d", "b"])
    expected = np.pad(fisher, (0, 1))
    expected[1::2, 1::2] += [[3, 1], [1, 2]]
    assert total.names == ("a", "b", "c", "d")
    assert_same_form(total.cov, inv(expected), 1e-14)
    assert_same_form(total.fisher, expected, 1e-14)


@pytest.mark.parametrize("noise", [0, 1e-11, 1e-4])
def test_flat_directions(noise):
    tolerance, columns = 1e-13 + 10 * noise, [10 * X, 10 * X, 1e9 * X**0, 0 * X]
    bound, sd = bound_of(columns, noise=noise), np.sqrt(np.diag(exact_cov(columns[1:3])))
    assert_allclose(bound.sd, [np.inf, np.inf, sd[1], np.inf], tolerance)
    assert bound.flat == (pytest.approx({"a": 1, "b": -1}, tolerance), pytest.approx({"d": 1}))
    assert repr(bound).endswith("flat along a - b\nflat along d")
    assert_array_equal(np.isnan(bound.cov[2]), [True, True, False, True])
    assert_allclose(bound.propagate({"a": 1, "b": 1}).sd, sd[0], tolerance)
    assert_allclose(bound.propagate({"a": 1, "b": 1.01}).sd, np.inf)
    assert_allclose(bound.fix("a").sd, [*sd, np.inf], tolerance)
    assert_allclose(bound.with_prior(a=3).sd[:3], [3, np.hypot(3, sd[0]), sd[1]], 30 * tolerance)
    rest = bound.marginalise("a", "d")
    assert_allclose(rest.conditional_sd, [np.inf, sd[1]], tolerance)
    assert rest.flat == ({"b": pytest.approx(1)},)
    again = bound + bound_of(columns, noise=noise, seed=1)
    assert_allclose(again.sd, bound.sd / np.sqrt(2), tolerance)
    cured = bound + bound_of([X, -X])
    assert_allclose(cured.sd[0], np.hypot(sd[0], 55**-0.5) / 2, tolerance)


def test_flat_directions_of_a_matrix_are_named_apart():
    columns = np.array([X, X**2, 2e-9 * X, X**3, X**2 + 4 * X**3])
    bound = ig.Bound(fisher=columns @ columns.T, names=list("abcde"))
    assert repr(bound).endswith("flat along a - 5e+08*c\nflat along b + 4*d - e")


@pytest.mark.parametrize(("degree", "noise"), [(8, 1e-11), (3, 1e-4)])
def test_the_error_of_sd_covers_the_truth(degree, noise):
    columns = np.linspace(1, 2, 30) ** np.arange(degree)[:, None]
    bound, cov = bound_of(columns, noise=noise), exact_cov(columns)
    assert (abs(bound.sd / np.sqrt(np.diag(cov)) - 1) < bound.sd_error).all()
    assert bound.sd_error.max() < 0.02 and "error of sd" in repr(bound)
    fitted = bound.propagate(columns[:, 15])
    assert_allclose(fitted.sd, np.linalg.norm(np.linalg.qr(columns.T).Q[15]), fitted.sd_error[0])
    assert fitted.sd_error < bound.sd_error.min()
    model = Design(columns, noise=noise)
    p = model(*np.ones(degree))
    assert (abs(ig.fisher(p) - columns @ columns.T) < ig.fisher_error(p)).all()


def test_what_cannot_be_trusted_is_refused():
    with pytest.raises(ig.ConvergenceError, match=r"along a - 0\.99\d*\*b is too near"):
        bound_of([X, X + 1e-3 * X**2], noise=1e-4)
    with pytest.raises(ig.ConvergenceError, match="along amplitude"):  # identifiable, so not flat
        ig.cramer_rao(BOXES["acoustic spectrum"].point(2e-4))
    # No gap parts the flat directions from the rest, so a small share in them may be real.
    with pytest.raises(ig.ConvergenceError, match="too near"):
        bound_of(np.linspace(1, 2, 40) ** np.arange(13)[:, None], "abcdefghijklm", 1e-12)
    with pytest.raises(ig.ConvergenceError, match="on a in one bound is lost"):
        bound_of([X, X], noise=1e-4).with_prior(a=1e6)


def test_closed_forms_outlast_their_root():
    axes = np.linalg.qr(COV).Q
    cov = (axes * [1, 3e-8, 1e-15]) @ axes.T
    bound = ig.cramer_rao(ig.CenteredNormal(3)(cov), 2)
    assert_allclose(bound.select(["cov[0, 0]"]).sd, cov[0, 0], 1e-15)
    with pytest.raises(ig.ConvergenceError, match="ill-conditioned"):
        bound.cell()
    tiny = ig.cramer_rao(ig.Normal()(0, 1e-150), 1e20)
    assert_allclose([tiny.sd[0], tiny.conditional_sd[0]], 1e-160, 1e-15)


def test_more_derived_quantities_than_parameters():
    jacobian = np.array([[1, 0, 0], [0.1, 0.7, 0], [0, 0, 1], [0.3, -2, 0], [0, 0, 0]])
    cov = jacobian @ COV @ jacobian.T
    derived = ig.Bound(cov=COV, names=list("abc")).propagate(jacobian, names=list("uvwxy"))
    for bound in (derived, ig.Bound(cov=cov, names=list("uvwxy"))):
        assert_allclose(bound.cov, cov, 1e-13)
        of_c = np.linalg.inv(COV)[2, 2] ** -0.5
        assert_allclose(bound.conditional_sd, [0, 0, of_c, 0, 0], 1e-13)
        assert_allclose(bound.fix("u", "v").sd, [of_c, 0, 0], 1e-13)
        assert_allclose(bound.fix("y", "u", "v", "x").sd, of_c, 1e-13)
        assert_allclose((bound + bound).cov, cov / 2, 1e-13)


def test_random_algebra_matches_wide_and_narrow_limits():
    """A tiny prior stands for flatness, and a tiny variance for a tie."""
    rng = np.random.default_rng(3)
    for _ in range(40):
        rows, jacobian = rng.integers(-2, 3, (3, 4)), rng.integers(-1, 2, (5, 4))
        units = 10.0 ** rng.integers(-30, 30, 4)
        bound = bound_of((rows * units).T).propagate(jacobian * units, names=list("uvwxy"))
        found = bound.fix("u").with_prior(w=2)
        with mp.workdps(120):
            a, j, tiny = mp.matrix(rows.tolist()), mp.matrix(jacobian.tolist()), mp.mpf(1e-40)
            fisher = ((j * (a.T * a + tiny * mp.eye(4)) ** -1 * j.T + tiny * mp.eye(5)) ** -1)[
                1:, 1:
            ]
            fisher[1, 1] += 0.25
            squares = [[(fisher**-1)[i, i], 1 / fisher[i, i]] for i in range(4)]
        sd = np.sqrt(np.array(squares, float)).T
        sd = np.where(sd > 1e10, np.inf, sd * (sd > 1e-10))
        assert_allclose([found.sd, found.conditional_sd], sd, 1e-12)


def test_functions_are_propagated():
    shape = np.array([4.0, 1e6])
    bound = ig.cramer_rao(ig.Gamma()(shape, 2), 100)
    found = bound.propagate(
        lambda rate, shape: {"mean": shape / rate, "logs": np.log([shape, rate])}
    )
    assert found.names == ("mean", "logs[0]", "logs[1]")
    assert_allclose(found.centre[:, 0], shape / 2)
    assert_allclose(found.sd, np.c_[np.sqrt(shape) / 20, bound.sd / bound.centre], 1e-9)
    assert_array_equal(found.conditional_sd, 0)
    assert bound.propagate(lambda rate: rate, names="r").names == ("r",)


def test_a_function_may_take_whole_arrays():
    bound = ig.cramer_rao(ig.Categorical(3)([0.2, 0.3, 0.5]))
    assert_allclose(bound.propagate(lambda probs: probs).sd ** 2, [0.16, 0.21, 0.25], 1e-10)
    assert_allclose(bound.propagate(lambda **p: p["probs[0]"]).sd, 0.4, 1e-10)
    bound = ig.cramer_rao(ig.MultivariateNormal(3)(np.zeros(3), COV))
    assert_allclose(bound.propagate(lambda cov: np.log(np.linalg.det(cov))).sd, np.sqrt(6), 1e-9)


def test_steps_stay_in_range():
    seen = []
    bound = ig.cramer_rao(ig.Bernoulli()(1 - 2.0**-20))
    found = bound.propagate(lambda prob: seen.append(prob) or np.log(prob / (1 - prob)))
    assert max(seen) < 1
    assert_allclose(found.sd, 1 / bound.sd, 1e-8)


def test_a_model_that_is_not_identifiable():
    model = ig.GaussianModel(lambda a, b: (a + b) * X, 0.01, ["a", "b"])
    bound = pickle.loads(pickle.dumps(ig.cramer_rao(model(a=1, b=2))))
    assert_array_equal(bound.sd, np.inf)
    assert repr(bound).endswith("flat along a - b")
    found = bound.propagate(lambda a, b: [a + b, np.exp(a) * np.exp(b), a * b])
    assert_allclose(found.sd, np.array([1, np.exp(3), np.inf]) * 0.1 / np.sqrt(55), 1e-9)


@pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)
@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-9), (1e-5, 1e-2)])
def test_black_boxes(box, noise, tolerance):
    bound = ig.cramer_rao(box.point(noise))
    errors = abs(bound.sd / marginal_errors(box.fisher()) - 1)
    assert (errors < np.minimum(tolerance, bound.sd_error)).all()


def test_a_product_of_users_models():
    gamma = ig.Gamma()
    curve = ig.CurvedFamily(gamma, lambda k, m: gamma(k, k / m), {"k": (0, None), "m": (0, None)})
    model = ig.Product(curve, ig.Poisson())
    p = model(curve(4, 2), ig.Poisson()([1, 9]))
    of_k = float((mp.psi(1, 4) - 0.25) ** -0.5)
    assert_allclose(ig.cramer_rao(p).sd, [[of_k, 1, 1], [of_k, 1, 3]], 1e-9)
    assert_allclose(model._information(p._state).matrix, ig.fisher(p), atol=1e-15)


def test_labels_are_matched_by_name():
    frame = pd.DataFrame(COV, index=list("abc"), columns=list("abc"))
    bound = ig.Bound(cov=frame.iloc[::-1, [1, 0, 2]], centre=pd.Series({"c": 3, "a": 1}))
    assert bound.names == ("b", "a", "c")
    assert_array_equal(bound.centre, [np.nan, 1, 3])
    assert_array_equal(bound.select("a", "b", "c").cov, COV)
    assert_array_equal(ig.Bound(cov=frame, names=["c", "b", "a"]).cov, COV[::-1, ::-1])
    rows = {"s": {"a": 1, "b": 1}, "t": {"c": 2}}
    for derived in (rows, pd.DataFrame(rows).T.fillna(0), {"s": [1, 1, 0], "t": [0, 0, 2]}):
        found = bound.propagate(derived)
        assert found.names == ("s", "t")
        assert_allclose(found.cov, [[2.6, 0.8], [0.8, 1]], 1e-14)


def test_centres_must_agree():
    normal = ig.Normal()
    with pytest.raises(ValueError, match=r"mean = 100000000\.0 and 100000001\.0"):
        ig.cramer_rao(normal(1e8, 1)) + ig.cramer_rao(normal(1e8 + 1, 1))
    total = ig.Bound(cov=[[1]], names="mean") + ig.cramer_rao(normal(0.3, 1))
    assert_array_equal((total + ig.cramer_rao(normal(0.1 + 0.2, 1))).centre, [0.3, 1])


def test_batches_are_not_added_across_labels():
    rates = pd.Series({"u": 1, "v": 2})
    one = ig.cramer_rao(ig.Poisson()(rates)).propagate([2])
    assert_allclose((one + ig.cramer_rao(ig.Exponential()(rates))).sd[1], [8**0.5, 2])
    with pytest.raises(ValueError, match="labelled differently"):
        one + ig.cramer_rao(ig.Exponential()(rates[::-1]))


def test_bounds_are_values():
    matrix = COV.copy()
    for bound in (ig.Bound(cov=matrix, names=list("abc")), ig.cramer_rao(ig.Gamma()(2, [1, 2]))):
        sd = bound.sd.copy()
        matrix[:] = bound.cov[:] = bound.sd[:] = 0
        assert_array_equal(pickle.loads(pickle.dumps(bound)).sd, sd)
        with pytest.raises(AttributeError, match="immutable"):
            bound.names = ()


def test_tables_are_escaped_and_abridged():
    html = ig.Bound(fisher=[[0]], names=["<b>"])._repr_html_()
    assert html.count("&lt;b&gt;") == 2 and "<b>" not in html
    text = repr(ig.cramer_rao(ig.Categorical(100)(np.full(100, 0.01))))
    assert len(text.splitlines()) == 22 and text.endswith("and 79 more")
    assert repr(ig.cramer_rao(ig.Poisson()([1, 4, 9]))).split()[4:7] == ["rate", "1", "3"]


AB = ig.Bound(cov=np.eye(2), names=["a", "b"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ig.Bound(names=["a"]), "either fisher or cov"),
        (lambda: ig.Bound(cov=[[1]]), "names must list"),
        (lambda: ig.Bound(cov=np.eye(2), names=["a", "a"]), "each once"),
        (lambda: ig.Bound(cov=[1, 2], names=AB.names), "square"),
        (
            lambda: ig.Bound(cov=[[1, np.nan], [0, 1]], names=AB.names),
            r"cov\[0, 1\] must be finite",
        ),
        (lambda: ig.Bound(cov=[[1e-30, 1e-16], [0, 1]], names=AB.names), "symmetric"),
        (lambda: ig.Bound(fisher=[[1e-30, 1.1e-15], [1.1e-15, 1]], names=AB.names), "semi-def"),
        (lambda: ig.Bound(fisher=[[0, 1], [1, 1]], names=AB.names), "semi-def"),
        (lambda: ig.Bound(fisher=[[-1]], names=["a"]), "semi-def"),
        (lambda: ig.Bound(cov=[[1]], names=["a"], centre=[[1], [2]]), "centre must have shape"),
        (lambda: AB.fix("c"), "'c', which is not one of a, b"),
        (lambda: AB.select("a", "a"), "each name once"),
        (lambda: AB.marginalise("a", "b"), "keep at least one"),
        (lambda: AB.with_prior(a=0), "prior sd of a"),
        (lambda: AB.propagate([1, 2, 3]), r"derived must have shape \(..., 2\)"),
        (lambda: AB.propagate(lambda a: a), "centre is known"),
        (lambda: AB.propagate(lambda c: c), "derived needs c"),
        (lambda: ig.cramer_rao(ig.Normal()(0, 1)).propagate(lambda mean: np.log(mean)), "finite"),
        (lambda: -1 * AB, "n must be"),
        (lambda: AB + 1, "unsupported"),
        (lambda: ig.cramer_rao(ig.Normal()), "p must be a point"),
        (lambda: ig.cramer_rao(ig.Normal()(0, 1), chart="x"), "chart must be"),
        (lambda: ig.cramer_rao(ig.Bernoulli()([0.5, 0])), r"p\[1\] .* boundary"),
        (lambda: ig.cramer_rao(ig.Categorical(3)([0.5, 0.5, 0])), "boundary"),
        (lambda: ig.cramer_rao(ig.Poisson()([1, 2])).flat, "single point"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
