"""Derivatives of users' functions: hard cases, black boxes, and how the functions are called."""

import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import infogeo as ig
from infogeo.numerics.jacobians import jacobian
from tests import own_models
from tests.black_boxes import BOXES, marginal_errors

X, T = np.arange(1.0, 6.0), np.arange(1000.0)
every_box = pytest.mark.parametrize("box", BOXES.values(), ids=BOXES)


def information(mean, at, ends=None):
    return ig.fisher(ig.GaussianModel(mean, 1, {"m": ends})(m=at))[0, 0]


def decay(m):
    if m < 0:
        raise ValueError("negative mass")
    return np.exp(-m * X)


def line(m):
    return np.exp(-((X + 1e9 - m) ** 2))


@pytest.mark.parametrize(
    ("mean", "at", "slope", "tolerance"),
    [
        (lambda m: np.sin(m * T), 1, T * np.cos(T), 1e-9),
        (lambda m: np.sin(m * T * 1e4), 1, 1e4 * T * np.cos(1e4 * T), 1e-6),
        (lambda m: np.round(np.exp(-m * X), 6), 0.06, X * np.exp(-0.06 * X), 5e-5),
        (lambda m: np.exp(-np.float32(m) * X.astype("f4")), 0.06, X * np.exp(-0.06 * X), 2e-5),
        (decay, 0, X, 1e-9),
        (decay, 1e-14, X, 1e-9),
        (lambda m: 1 + np.sin(m * X), 1e-17, X, 1e-9),
        (lambda m: 1 + np.sin(m * X), 1e-300, X, 1e-9),
        (lambda m: 1 + np.sin(m * X / 1e25), 0, X / 1e25, 1e-9),
        (lambda m: 1 + np.sin(m * X * 1e21), 0, X * 1e21, 1e-9),
        (lambda m: np.log(m), 1e-12, 1e12, 1e-9),
        (lambda m: np.sqrt(1 - m), 1 - 2**-23, 2**10.5, 1e-9),
        (line, 1e9 + 2.25, 2 * (X - 2.25) * line(1e9 + 2.25), 1e-9),
        (lambda m: 1 + 1e-4 * line(m), 1e9 + 2.25, 2e-4 * (X - 2.25) * line(1e9 + 2.25), 1e-7),
        (lambda m: (X + 1e9 - m) ** 2 + np.sin(X + 1e9 - m), 1e9, 2 * X + np.cos(X), 1e-9),
        (lambda m: abs(m - X), 2.000001, np.ones(5), 1e-8),
        (lambda m: X + 0 * m, 3, 0, 0),
    ],
)
def test_steps_suit_the_function(mean, at, slope, tolerance):
    assert_allclose(information(mean, at), np.sum(np.square(slope)), rtol=tolerance)


def test_a_stationary_point_has_no_information():
    assert ig.cramer_rao(ig.GaussianModel(lambda m: np.cos(m * X), 1, ["m"])(0)).sd == np.inf


@pytest.mark.parametrize(("at", "ends"), [(0, (0, None)), (1, (0, 1)), (0.3, (0.3 - 1e-4, 0.3001))])
def test_no_call_leaves_the_range(at, ends):
    seen = []
    found = information(lambda m: seen.append(m) or np.exp(-m * X), at, ends)
    assert_allclose(found, np.sum((X * np.exp(-at * X)) ** 2), rtol=1e-9)
    assert ends[0] <= min(seen) and max(seen) <= (ends[1] or np.inf)


@pytest.mark.parametrize(
    ("mean", "at"),
    [
        (lambda m: abs(m - X), 2),
        (lambda m: np.sqrt(m) * X, 0),
        (lambda m: np.round(np.exp(-m * X), 1), 0.06),
        (lambda m: np.sin(m * X) + np.random.default_rng(hash(m) % 2**32).normal(0, 0.1, 5), 1),
        (lambda m: X if m == 1 else X * np.nan, 1),
    ],
)
def test_what_cannot_be_trusted_is_refused(mean, at):
    with pytest.raises(ig.ConvergenceError, match="derivative of mean in m cannot be trusted"):
        information(mean, at)


@pytest.mark.parametrize("m", [1, 30])
@pytest.mark.parametrize(
    ("spoil", "typical"),
    [
        (lambda y, rng: y, 1e-11),
        (lambda y, rng: y * (1 + 1e-9 * rng.normal(size=y.shape)), 1e-6),
        (lambda y, rng: y * (1 + 1e-5 * rng.normal(size=y.shape)), 1e-3),
        (lambda y, rng: y.round(6), 1e-4),
        (lambda y, rng: y.astype("f4").astype(float), 1e-5),
    ],
)
def test_errors_are_honest_in_any_units(spoil, typical, m):
    rng, n = np.random.default_rng(0), 500
    unit = 10 ** rng.uniform(-20, 20, (n, 1))
    x, offsets = unit * 10 ** rng.uniform(-3, 3, (n, 1)), rng.uniform(-2, 2, (n, m))

    def at(rows, owners):
        return spoil(np.tanh(offsets[owners] + (rows - x[owners]) / unit[owners]), rng)[:, None]

    here, ends = at(x, np.arange(n)), np.array([[-np.inf], [np.inf]])
    values, errors, is_trusted = jacobian(
        lambda r, owners: at(r, owners) - here[owners], x, ends, here
    )
    exact = np.cosh(offsets) ** -2 / unit
    miss = np.linalg.norm(values[:, 0, 0] - exact, axis=-1)
    assert is_trusted.mean() > 0.98
    assert np.median(miss / np.linalg.norm(exact, axis=-1)) < typical
    assert np.mean(miss > 3 * errors.ravel()) < 0.02


def test_a_parameter_that_cancels_is_flat():
    shape = ig.GaussianModel(
        lambda a, k: a * np.exp(-k * X) / (a * np.exp(-k * X)).sum(), 1, ["a", "k"]
    )
    assert ig.cramer_rao(shape(2.3, 1)).flat == ({"a": 1},)
    mix = ig.GaussianModel(
        lambda w, k: w * np.exp(-k * X) + (1 - w) * np.exp(-k * X), 1, ["w", "k"]
    )
    assert ig.cramer_rao(mix(0.3, 1)).flat == ({"w": 1},)


@pytest.mark.parametrize("birth", [1.0, 1.1, 1.28])
def test_a_solver_that_jumps_is_refused(birth):
    def foxes(a, b, c, d):
        def rates(_, y):
            return [a * y[0] - b * y[0] * y[1], d * y[0] * y[1] - c * y[1]]

        return solve_ivp(rates, (0, 20), [10, 5], t_eval=np.linspace(0, 20, 40)).y

    with pytest.raises(ig.ConvergenceError, match="tolerance of its solver"):
        ig.fisher(ig.GaussianModel(foxes, 1, list("abcd"))(birth, 0.4, 0.4, 0.1))


@pytest.mark.parametrize("tolerance", [1e-5, 1e-9])
def test_a_stated_accuracy_shows_flat_directions_through_a_solver(tolerance):
    def solved(dose, uptake, volume):
        def rates(_, y):
            return [-uptake * y[0], uptake * y[0] - 0.2 * y[1]]

        path = solve_ivp(rates, (0, 5), [dose, 0], t_eval=X, rtol=tolerance, atol=tolerance / 1e3)
        return path.y[1] / volume

    def exact(dose, uptake, volume):
        return dose / volume * uptake / (uptake - 0.2) * (np.exp(-0.2 * X) - np.exp(-uptake * X))

    names = ["dose", "uptake", "volume"]
    found = ig.cramer_rao(ig.GaussianModel(solved, 1, names, accuracy=10 * tolerance)(8, 1, 3))
    assert np.isinf(found.sd).tolist() == [True, False, True]
    assert_allclose(found.sd, ig.cramer_rao(ig.GaussianModel(exact, 1, names)(8, 1, 3)).sd, 1e-3)


@every_box
@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-9), (1e-5, 1e-2)])
@pytest.mark.parametrize("seed", range(3))
def test_black_boxes(box, noise, tolerance, seed):
    found = ig.cramer_rao(box.point(noise, seed)).sd
    assert_allclose(found, marginal_errors(box.fisher()), rtol=tolerance)
    assert box.calls_a_parameter <= 15


@every_box
def test_no_function_is_called_twice_at_one_point(box):
    p = box.point()
    x = p.sample(2, rng=0)
    ig.fisher(p), p.score(x), p.logpdf(x), ig.fisher(ig.stack([p, p])), ig.kl(p, p.model(**box.at))
    ig.fisher(ig.fix(p.model, **{p.model.names[0]: p.coords()[0]}).from_coords(p.coords()[1:]))
    assert len(set(box.calls)) == len(box.calls)


def test_calls_run_side_by_side_on_an_executor():
    meeting = threading.Barrier(2, timeout=10)

    def mean(m):
        if m != 1:
            meeting.wait()
        return np.exp(-m * X)

    with ThreadPoolExecutor(2) as pool:
        found = ig.fisher(ig.GaussianModel(mean, 1, ["m"], executor=pool)(1))
    assert_allclose(found, np.sum((X * np.exp(-X)) ** 2), rtol=1e-9)


def test_an_executor_may_use_processes():
    arguments = ig.Poisson(), own_models.counts, own_models.DECAY
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        found = ig.fisher(ig.CurvedFamily(*arguments, executor=pool)(3, 1))
    assert (found == ig.fisher(ig.CurvedFamily(*arguments)(3, 1))).all()


def test_a_function_may_reuse_its_buffer():
    out = np.empty(5)
    assert_allclose(information(lambda m: np.multiply(m**2, X, out=out), 1), 4 * 55, rtol=1e-10)


def test_a_function_that_broadcasts_is_called_seldom():
    calls = []
    model = ig.GaussianModel(lambda m: calls.append(m) or np.exp(-m * X), 1, ["m"], broadcasts=True)
    m = np.linspace(0.1, 1, 1000)
    exact = np.sum((X * np.exp(-m[:, None] * X)) ** 2, axis=1)
    assert_allclose(ig.fisher(model(m))[:, 0, 0], exact, rtol=1e-9)
    assert len(calls) < 15


@pytest.mark.parametrize(
    "mean", [lambda m: np.exp(-m * X) / np.exp(-m * X).sum(), lambda m: X * max(m, 0.5) ** 2]
)
def test_a_false_claim_to_broadcast_is_refused(mean):
    with pytest.raises(ValueError, match="mean does not broadcast"):
        ig.fisher(ig.GaussianModel(mean, 1, ["m"], broadcasts=True)(1))


def test_a_failure_at_the_point_itself_is_passed_on():
    with pytest.raises(ValueError, match="negative mass") as caught:
        information(decay, -1)
    assert caught.value.__notes__ == ["raised by mean(m=-1.0)"]


@pytest.mark.parametrize("slope", [0, -3e-17])
def test_an_estimate_near_zero_has_its_errors(slope):
    line = ig.GaussianModel(lambda a, b: a + b * X[:4], None, ["a", "b"])
    assert_allclose(ig.cramer_rao(line(1, slope, 0.02**0.5)).sd[:2], [0.17320508, 0.06324555], 1e-7)
