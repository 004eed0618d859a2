"""Geodesics and curvature of users' models: laws on every kind, and outside answers."""

import threading

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import infogeo as ig
from tests.models import assert_same_tangent, derivative, generators, random_point, random_tangent
from tests.own_models import POSITIVE, decay, every_own_model

once = generators(1)


def log_normal(x, mean, sd):
    return -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))


def log_gamma(x, shape, rate):
    return shape * np.log(rate) + special.xlogy(shape - 1, x) - rate * x - special.gammaln(shape)


def log_beta(x, a, b):
    return special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)


def direction(polar, azimuth):
    return np.array([*np.sin(polar) * np.array([np.cos(azimuth), np.sin(azimuth)]), np.cos(polar)])


def normal_with(params):
    return ig.GaussianModel(lambda mean: mean, lambda sd: sd**2, params, broadcasts=True)


normal, gamma, beta = ig.Normal(), ig.Gamma(), ig.Beta()
DENSITIES = {
    normal: ig.DensityModel(log_normal, ["mean", "sd"], (-np.inf, np.inf), broadcasts=True),
    gamma: ig.DensityModel(log_gamma, dict.fromkeys(gamma.names, POSITIVE), POSITIVE),
    beta: ig.DensityModel(log_beta, dict.fromkeys(beta.names, POSITIVE), (0, 1)),
}
own_normal = normal_with({"mean": None, "sd": POSITIVE})


def near_pair(model, rng):
    p = random_point(model, rng, reach=0.5)
    return p, model.from_coords(p.coords() * np.exp(0.1 * rng.normal(size=model.dim)))


def assert_near(p, q, tolerance):
    assert (ig.norm(ig.Tangent(q, p.coords() - q.coords())) <= tolerance).all()


@every_own_model
@pytest.mark.parametrize("kind", ["fisher", -0.6])
@given(once)
def test_exp_undoes_log_and_follows_the_geodesic(model, kind, rng):
    p, q = near_pair(model, rng)
    v = ig.log_map(p, q, kind)
    assert_near(ig.exp_map(v * [0.4, 1], kind), ig.geodesic(p, q, kind)([0.4, 1]), 1e-7)
    assert_same_tangent(ig.transport(v, q, kind), -ig.log_map(q, p, kind), 1e-6)


@every_own_model
@given(once)
def test_distance_is_the_length_of_its_path_and_no_more_than_a_straight_one(model, rng):
    p, q = near_pair(model, rng)
    distance, (roots, weights) = ig.distance(p, q), np.polynomial.legendre.leggauss(8)
    t, chord, curve = (roots + 1) / 2, q.coords() - p.coords(), ig.geodesic(p, q)
    slopes = (curve(t + 1e-3).coords() - curve(t - 1e-3).coords()) / 2e-3
    assert_allclose(ig.norm(ig.Tangent(curve(t), slopes)), distance, rtol=1e-6)
    straight = ig.Tangent(model.from_coords(p.coords() + t[:, None] * chord), chord)
    assert distance <= ig.norm(straight) @ weights / 2 * (1 + 1e-9)
    assert_allclose(ig.distance(ig.stack([p, q]), p), [0, distance], rtol=1e-9)
    v = random_tangent(p, rng)
    assert_allclose(ig.norm(ig.transport(v, q)), ig.norm(v), rtol=1e-7)


@every_own_model
@given(once)
def test_symbols_follow_from_the_metric_and_curvature_from_the_symbols(model, rng):
    p, alpha = random_point(model, rng, reach=0.3), 0.6
    fisher, slopes = ig.fisher(p), derivative(ig.fisher, p, "params")
    lowered = (slopes + slopes.transpose(0, 2, 1) - slopes.transpose(2, 0, 1)) / 2
    symbols, expected = ig.christoffel(p, kind=alpha), lowered - alpha / 2 * ig.amari_chentsov(p)
    assert_allclose(np.tensordot(fisher, symbols, 1), expected, atol=1e-6 * (1 + abs(slopes).max()))
    rates = derivative(lambda x: ig.christoffel(x, kind=alpha), p, "params")
    half = np.einsum("ljki->lijk", rates) + np.einsum("lim,mjk->lijk", symbols, symbols)
    riemann = ig.riemann(p, kind=alpha)
    assert_allclose(riemann, half - half.swapaxes(1, 2), atol=1e-4 * (1 + abs(half).max()))
    scalar = np.trace(np.linalg.solve(fisher, np.einsum("iijk", riemann)))
    assert_allclose(ig.scalar_curvature(p, alpha), scalar, rtol=1e-6, atol=1e-8)


@every_own_model
@given(once)
def test_skewness_is_the_mean_cube_of_the_score(model, rng):
    p, n = random_point(model, rng, reach=0.3), 40_000
    a = rng.normal(size=model.dim) / np.sqrt(np.diag(ig.fisher(p)))
    cubes = (p.score(p.sample(n, rng=rng)) @ a) ** 3
    assert abs(cubes.mean() - ig.amari_chentsov(p) @ a @ a @ a) <= 5 * cubes.std() / np.sqrt(n)


@pytest.mark.parametrize(
    ("model", "p", "q"),
    [
        (normal, (0, 0.01), (1, 0.02)),
        (normal, (1e6, 1e-3), (1e6 + 0.01, 3e-3)),
        (normal, (0, 1), (1e-8, 1)),
        (gamma, (0.2, 4 / 3), (90, 45)),
        (gamma, (1000, 1e-3), (1200, 1.1e-3)),
        (beta, (2, 50), (50, 2)),
        (beta, (1, 1), (1e4, 1e4)),
    ],
)
def test_densities_have_the_distance_and_curvature_of_their_families(model, p, q):
    own = DENSITIES[model]
    assert_allclose(ig.distance(own(*p), own(*q)), ig.distance(model(*p), model(*q)), rtol=1e-8)
    assert_allclose(ig.scalar_curvature(own(*p)), ig.scalar_curvature(model(*p)), rtol=1e-6)


@pytest.mark.parametrize("kind", ["fisher", "e", "m", 0.4])
def test_a_model_with_other_parameters_has_the_same_geodesics(kind):
    own = ig.reparametrize(gamma, {"mean": POSITIVE}, rate=lambda shape, mean: shape / mean)
    t = np.array([[-0.02], [0.3], [1.02]])
    shape, mean = ig.geodesic(own(2, 1), own([3, 1], [2, 0.7]), kind)(t).params.values()
    expected = ig.geodesic(gamma(2, 2), gamma([3, 1], [3 / 2, 1 / 0.7]), kind)(t)
    assert_near(gamma(shape, shape / mean), expected, 1e-8)


@pytest.mark.parametrize("sd", [1e-8, 1, 1e4])
def test_a_sphere_has_great_circles_in_any_units(sd):
    sphere = ig.GaussianModel(direction, sd**2, {"polar": (0, np.pi), "azimuth": None})
    angle = np.arccos(direction(0.3, 0) @ direction(0.4, 3))
    assert_allclose(ig.distance(sphere(0.3, 0), sphere(0.4, 3)), angle / sd, rtol=1e-10)
    assert_allclose(ig.scalar_curvature(sphere([1, 2], 0)), 2 * sd**2, rtol=1e-7)


def test_location_scale_models_are_half_planes():
    cauchy, gumbel = ig.Cauchy(), ig.LocationScale(stats.gumbel_r())
    expected = np.arccosh(1 + (1e18 + 1) / 4) / np.sqrt(2)
    assert_allclose(ig.distance(cauchy(0, 1), cauchy(1e9, 2)), expected, rtol=1e-14)
    assert_allclose(ig.scalar_curvature(cauchy(3, 2), "e"), -4, rtol=1e-9)
    general = ig.ScipyModel(stats.gumbel_r)
    assert_allclose(*(ig.distance(m(0, 1), m(2, 3)) for m in (gumbel, general)), rtol=1e-9)


def test_a_fixed_mean_leaves_the_geometry_of_covariances():
    ends = [[2, 1], [1, 3]], [[1, -0.5], [-0.5, 1]]
    models = ig.fix(ig.MultivariateNormal(2), mean=[1, 2]), ig.CenteredNormal(2)
    assert_allclose(*(ig.distance(*map(m, ends)) for m in models), rtol=1e-11)
    assert_allclose(*(ig.scalar_curvature(m(ends[0])) for m in models), rtol=1e-7)


def test_lengths_on_a_line_pass_zeros_and_ripples_and_go_round_a_circle():
    cubic = ig.GaussianModel(lambda a: a**3, 1, ["a"])
    assert_allclose(ig.distance(cubic(-1), cubic(2)), 9, rtol=1e-10)
    t, omega = np.arange(100), np.linspace(0.1, 0.3, 20_001)
    tone = ig.GaussianModel(lambda omega: np.sin(omega * t), 1, ["omega"], broadcasts=True)
    length = integrate.simpson(np.linalg.norm(t * np.cos(np.outer(omega, t)), axis=1), x=omega)
    assert_allclose(ig.distance(tone(0.1), tone(0.3)), length, rtol=1e-10)
    compass = ig.fix(ig.VonMises(), concentration=2)
    assert_allclose(*ig.distance(compass([-3, 0]), compass([3, 2 * np.pi - 6])), rtol=1e-12)


def test_narrow_features_are_not_passed_over():
    def bump(a):
        return 5 * np.exp(-((a - 37.3) ** 2) / 2)

    def length(low, high):
        a = np.linspace(low, high, 20_001)
        return integrate.simpson(np.hypot(1, (a - 37.3) * bump(a)), x=a)

    line = ig.GaussianModel(lambda a: np.array([a, bump(a)]), 1, ["a"])
    assert_allclose(ig.distance(line(-200), line(100)), length(-200, 100), rtol=1e-9)
    plane = ig.GaussianModel(lambda a, b: np.array([a, bump(a), b]), 1, ["a", "b"])
    end = ig.exp_map(ig.Tangent(plane(25, 0), [length(25, 45), 3]))
    assert_allclose(end.coords(), [45, 3], rtol=1e-7)
    found = ig.distance(plane([25, 30], 0), plane(45, 3), on_failure="nan")
    expected = np.hypot([length(25, 45), length(30, 45)], 3)
    assert np.nanmax(abs(found / expected - 1)) < 1e-8


def test_geodesics_run_along_a_bound_and_stop_at_it():
    def line(a, b):
        assert min(a, b) >= 0, "called outside the ranges"
        calls.append(threading.get_ident())
        return np.array([a, a + b])

    calls, model = [], ig.GaussianModel(line, 1, {"a": POSITIVE, "b": POSITIVE})
    assert_allclose(ig.distance(model(0, 0), model([0, 3], 1)), [1, 5], rtol=1e-10)
    with pytest.raises(ValueError, match=r"leaves .* at t = 0.25,"):
        ig.exp_map(ig.Tangent(model(1, 1), [-4, 0]))
    with pytest.raises(ValueError, match=r"leaves .* at t = 2,"):
        ig.geodesic(model(1, 1), model(0.5, 1))(3)
    assert_allclose(ig.geodesic(model(0, 1), model(0, 3))(0.5).coords(), [0, 2], atol=1e-9)
    assert_allclose(ig.exp_map(ig.Tangent(model(1, 1), [-1, 0])).coords(), [0, 1], atol=1e-9)
    assert set(calls) == {threading.get_ident()}


@pytest.mark.parametrize("noise", [1e-9, 1e-5])
def test_geometry_withstands_noise(noise):
    rng = np.random.default_rng(0)
    rough = ig.GaussianModel(
        lambda mean: mean * (1 + noise * rng.normal(size=9)),
        lambda sd: sd**2 * (1 + noise * rng.normal(size=9)),
        {"mean": None, "sd": POSITIVE},
    )
    p, q, curve = rough(1, 1), rough(4, 2), ig.geodesic(normal(1, 1), normal(4, 2))
    assert_allclose(ig.distance(p, q), 3 * curve.length, rtol=10 * noise)
    assert_allclose(ig.geodesic(p, q)(0.3).coords(), curve(0.3).coords(), rtol=30 * noise)
    assert_allclose(ig.scalar_curvature(p), -1 / 9, rtol=noise**0.4)


def test_centroids_balls_and_products_take_own_models():
    points = [0, 1, 2], [1, 2, 1.5]
    assert_near(*(normal(*ig.centroid(m(*points)).coords()) for m in (own_normal, normal)), 1e-7)
    balls = [ig.geodesic_ball(m(3, 2), n=4).boundary(9) for m in (own_normal, normal)]
    assert_allclose(*balls, atol=1e-8)
    inside = ig.geodesic_ball(own_normal(0, 1), n=4).contains([[0, 1.1], [0, 0]])
    assert inside.tolist() == [True, False]
    both = ig.Product(a=own_normal, b=ig.Poisson())
    p, q = both.from_coords([[0, 1, 1], [1, 2, 4]])
    expected = np.hypot(ig.distance(normal(0, 1), normal(1, 2)), 2)
    assert_allclose(ig.distance(p, q), expected, rtol=1e-10)


def test_what_has_no_geodesic_is_refused():
    boxed = normal_with({"mean": None, "sd": (0, 2)})
    p, q = boxed(0, 1), boxed([1, 20], 1)
    with pytest.raises(ig.ConvergenceError, match=r"entry \(1,\).*leave the ranges"):
        ig.distance(p, q)
    assert_allclose(ig.distance(p, q, on_failure="nan"), [0.980258143469, np.nan])
    sphere = ig.GaussianModel(direction, 1, ["polar", "azimuth"])
    with pytest.raises(ig.ConvergenceError):  # the long way round is a saddle
        ig.distance(sphere(np.pi / 2, 0), sphere(np.pi / 2, 4))
    with pytest.raises(ig.ConvergenceError, match="magnifies the errors"):
        ig.exp_map(ig.Tangent(own_normal(0, 1), [1e6, 0]), "e")


@pytest.mark.parametrize(
    "call", [lambda p: ig.distance(p, p.model(1, 2)), ig.scalar_curvature, ig.christoffel]
)
def test_a_singular_metric_is_named(call):
    with pytest.raises(ValueError, match="F is singular at"):
        call(ig.GaussianModel(lambda a, b: decay(a + b, 1), 1, ["a", "b"])(1, 1))


def test_too_many_parameters_have_tangents_but_no_geodesics():
    p = ig.fix(ig.MultivariateNormal(25), cov=4 * np.eye(25))(np.zeros(25))
    assert_allclose(ig.norm(ig.Tangent(p, np.ones(25))), 2.5)
    with pytest.raises(ValueError, match="up to 24 dimensions"):
        ig.distance(p, p)
