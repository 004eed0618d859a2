"""Laws of geodesics on every model, and the solver against outside answers."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

import infogeo as ig
from infogeo.numerics import shortest_paths
from infogeo.numerics.arrays import vector
from tests import oracles
from tests.models import (
    assert_same_point,
    assert_same_tangent,
    every_kind,
    every_model,
    generators,
    random_pair,
    random_point,
)

solved_models = pytest.mark.parametrize("model", [ig.Gamma(), ig.Beta(), ig.Dirichlet(3)], ids=repr)
gamma, beta, normal = ig.Gamma(), ig.Beta(), ig.Normal()


@every_model
@every_kind
@given(generators(2))
def test_geodesics_join_their_ends_and_can_be_reversed(model, kind, rng):
    p, q = random_pair(model, rng, (3,))
    curve = ig.geodesic(p, q, kind)
    assert_same_point(curve([[0], [1]]), ig.stack([p, q]))
    t = rng.random(3)
    assert_same_point(curve(t), ig.geodesic(q, p, kind)(1 - t), 1e-8)
    assert_same_point(curve(t)[1], ig.geodesic(p[1], q[1], kind)(t[1]))


@every_model
@pytest.mark.parametrize(
    ("kind", "chart"), [("e", "theta"), (1, "theta"), ("m", "eta"), (-1, "eta")]
)
@given(generators(5))
def test_flat_geodesics_are_straight_in_their_chart(model, kind, chart, rng):
    p, q, t = random_point(model, rng), random_point(model, rng, (2,)), rng.random((4, 1, 1))
    line = (1 - t) * p.coords(chart) + t * q.coords(chart)
    assert_allclose(ig.geodesic(p, q, kind)(t[..., 0]).coords(chart), line, rtol=1e-10, atol=1e-11)


@every_model
@given(generators(5))
def test_fisher_geodesics_have_constant_speed_equal_to_the_distance(model, rng):
    p, q = random_pair(model, rng)
    curve, t, step = ig.geodesic(p, q), rng.uniform(0, 0.99, 5), 1e-5
    before, after = curve(t), curve(t + step)
    speed = np.sqrt(ig.kl(before, after) + ig.kl(after, before)) / step
    assert_allclose(speed, ig.distance(p, q), rtol=1e-6)
    assert_allclose(ig.norm(curve.velocity(t)), curve.length, rtol=1e-11)
    assert_allclose(curve.length, ig.distance(p, q), rtol=1e-10)


@every_model
@every_kind
@given(generators(1))
def test_velocity_is_the_derivative_and_length_is_its_integral(model, kind, rng):
    p, q = (random_point(model, rng, reach=0.5) for _ in "pq")
    curve, (roots, weights) = ig.geodesic(p, q, kind), np.polynomial.legendre.leggauss(60)
    t = (roots + 1) / 2
    assert_allclose(curve.length, ig.norm(curve.velocity(t)) @ weights / 2, rtol=1e-9)
    far, near = (
        curve(0.3 + h).coords("theta") - curve(0.3 - h).coords("theta") for h in (2e-3, 1e-3)
    )
    slope = ig.Tangent(curve(0.3), (8 * near - far) / 12e-3, "theta")
    assert_same_tangent(slope, curve.velocity(0.3), 1e-7)


@every_model
@every_kind
@given(generators(1))
def test_geodesics_go_on_beyond_their_ends(model, kind, rng):
    whole = ig.geodesic(*random_pair(model, rng, (2,)), kind)
    part = ig.geodesic(whole(0.25), whole(0.75), kind)
    assert_same_point(part([[-0.5], [0.5], [1.5]]), whole([[0], [0.5], [1]]), 1e-7)


@pytest.mark.parametrize("kind", ["e", "m", 0.5])
def test_on_a_line_every_geodesic_is_as_long_as_the_distance(kind):
    coin = ig.Bernoulli()
    for p, q in (
        (ig.Exponential()(1), ig.Exponential()([1.01, 10, 30, 100, 1e4, 1e30])),
        (coin.from_theta([-9]), coin.from_theta([[-8], [0], [25]])),
    ):
        assert_allclose(ig.geodesic(p, q, kind).length, ig.distance(p, q), rtol=1e-10)


@every_model
@given(generators(5))
def test_triangle_inequality(model, rng):
    p, q, r = (random_point(model, rng, (8,)) for _ in "pqr")
    assert (ig.distance(p, r) <= (ig.distance(p, q) + ig.distance(q, r)) * (1 + 1e-10)).all()


@every_model
@given(generators(5))
def test_distance_is_symmetric_and_below_the_length_of_the_e_geodesic(model, rng):
    p, q = random_pair(model, rng, (4,))
    distance = ig.distance(p, q)
    assert_allclose(distance, ig.distance(q, p), rtol=1e-10)
    assert (distance**2 <= (ig.kl(p, q) + ig.kl(q, p)) * (1 + 1e-12)).all()
    assert (ig.distance(p, p) == 0).all()


@solved_models
@given(generators(3))
def test_solver_agrees_with_scipy_on_the_geodesic_equation(model, rng):
    p, q = random_point(model, rng), random_point(model, rng)
    assert_allclose(ig.distance(p, q), oracles.distance(model, p.coords(), q.coords()), rtol=1e-9)


@given(generators(5))
def test_solver_agrees_with_the_closed_form_for_normals(rng):
    def kinetic(x, v):  # in (mean, log sd)
        drift = np.exp(-2 * x[..., 1]) * v[..., 0]
        energy = drift * v[..., 0] / 2 + v[..., 1] ** 2
        return energy, vector(0, -drift * v[..., 0]), vector(drift, 2 * v[..., 1])

    p, q = random_point(normal, rng, (5,)), random_point(normal, rng, (5,))
    start, end = (vector(x.params["mean"], np.log(x.params["sd"])) for x in (p, q))
    assert_allclose(
        shortest_paths.solve(kinetic, start, end - start, shortest_paths.LENGTH_TOLERANCE)[0],
        ig.distance(p, q),
        rtol=1e-10,
    )


@solved_models
@pytest.mark.parametrize("decades", [(-6, 6), (0, 9)])
def test_solver_is_reliable_over_wide_ranges(model, decades):
    rng = np.random.default_rng(0)
    p, q = (model.from_coords(10 ** rng.uniform(*decades, (100, model.dim))) for _ in "pq")
    distance, middle = ig.distance(p, q), ig.geodesic(p, q)(0.5)
    assert_allclose(ig.distance(middle, ig.stack([p, q])), [distance / 2] * 2, rtol=1e-8)


@solved_models
def test_no_pair_of_ten_thousand_fails(model):
    rng = np.random.default_rng(1)
    p, q = (model.from_coords(10 ** rng.uniform(-2, 4, (10_000, model.dim))) for _ in "pq")
    assert_allclose(ig.distance(p, q), ig.distance(q, p), rtol=1e-10)


def test_a_missed_tolerance_raises_or_gives_nan():
    p, q = beta([2, 1e40], [3, 1e40]), beta(4, 1)
    with pytest.raises(ig.ConvergenceError, match=r"1e\+40.*entry \(1,\)"):
        ig.distance(p, q)
    with pytest.raises(ig.ConvergenceError):
        ig.geodesic(p, q)
    assert_allclose(ig.distance(p, q, on_failure="nan"), [ig.distance(p[0], q), np.nan])


@pytest.mark.parametrize(
    ("p", "q", "kind", "t", "expected"),
    [
        (normal(0, 1), normal(0, 1e8), "fisher", 3, normal(0, 1e24)),
        (normal(1e8, 1), normal(1e8 + 2, 1), "m", 0.5, normal(1e8 + 1, 2**0.5)),
        (gamma(1, 1), gamma(2, 3), "e", 2, gamma(3, 5)),
        (gamma(1e14, 1e14), gamma(3e14, 3e14), "m", 0.5, gamma(1.5e14, 1.5e14)),
        (beta(1e14, 1e14), beta(3e14, 3e14), "m", 0.5, beta(1.5e14, 1.5e14)),
        (ig.Poisson()(1), ig.Poisson()(4), "fisher", 2, ig.Poisson()(9)),
        (ig.Bernoulli()(0), ig.Bernoulli()(0.5), "fisher", 2, ig.Bernoulli()(1)),
    ],
)
def test_known_points_on_geodesics(p, q, kind, t, expected):
    assert_allclose(ig.geodesic(p, q, kind)(t).coords(), expected.coords(), rtol=1e-12)


@pytest.mark.parametrize(
    ("p", "q", "kind", "t", "exit"),
    [
        (gamma(2, 1), gamma(1, 1), "e", 3, 2),
        (normal(0, 1), normal(3, 1), "m", 2, (1 + 13**0.5 / 3) / 2),
        (normal(0, 1), normal(0, 4), 0.5, 2, 4 / 3),
        (ig.Poisson()(4), ig.Poisson()(1), "fisher", 3, 2),
        (ig.Poisson()(1), ig.Poisson()(16), 0.5, -3, -1),
        (ig.Bernoulli()(0), ig.Bernoulli()(0.5), "fisher", 2.5, 2),
        (ig.Bernoulli()(0), ig.Bernoulli()(0.5), "fisher", 9, 2),
        (ig.Bernoulli()(0), ig.Bernoulli()(1), "e", 0.5, 0),
    ],
)
def test_leaving_the_model_is_reported_with_the_time(p, q, kind, t, exit):
    with pytest.raises(ValueError, match=f"at t = {exit:.5g}, so it has no point at t = {t}"):
        ig.geodesic(p, q, kind)([0, t])


def test_a_model_too_large_for_the_solver_is_refused():
    wide = ig.Dirichlet(201)(np.ones(201))
    with pytest.raises(ValueError, match="up to 200 dimensions"):
        ig.distance(wide, wide)
