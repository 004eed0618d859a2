"""Laws of tangents, exp, log and transport on every model, and outside answers."""

import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from infogeo.core.connections import Solved
from tests.models import (
    MODELS,
    assert_same_point,
    assert_same_tangent,
    derivative,
    every_chart,
    every_kind,
    every_model,
    generators,
    random_pair,
    random_point,
    random_tangent,
)

CHARTED = [model for model in MODELS if not isinstance(model, ig.Product)]
gamma, beta, normal, plane = ig.Gamma(), ig.Beta(), ig.Normal(), ig.MultivariateNormal(2)


@every_model
@every_chart
@given(generators(2))
def test_tangents_change_chart_by_the_chain_rule_and_have_the_fisher_norm(model, chart, rng):
    p, components = random_point(model, rng), rng.normal(size=(2, model.dim))
    u, v = ig.Tangent(p, components, chart)
    fisher = ig.fisher(p, chart)
    assert_allclose(u.coords(chart), components[0], rtol=1e-9, atol=1e-11)
    assert_allclose(ig.norm(u) ** 2, components[0] @ fisher @ components[0], rtol=1e-10)
    assert_allclose(ig.inner(u, v), components[0] @ fisher @ components[1], rtol=1e-9)
    moved = derivative(lambda x: x.coords(), p, chart) @ components[0]
    assert_same_tangent(ig.Tangent(p, moved), u, 1e-6)
    assert_same_tangent(ig.natural_gradient(p, fisher @ components[0], chart), u, 1e-9)


@every_model
@every_kind
@given(generators(3))
def test_exp_undoes_log(model, kind, rng):
    p, q = random_pair(model, rng, (3,))
    v, t = ig.log_map(p, q, kind), rng.random((2, 1))
    assert_same_point(ig.exp_map(v, kind), q, 1e-9)
    assert_same_point(ig.exp_map(t * v, kind), ig.geodesic(p, q, kind)(t), 1e-8)
    assert not ig.norm(ig.log_map(p, p, kind)).any()
    assert_same_point(ig.exp_map(0 * v, kind), p)


@every_model
@every_kind
@given(generators(2))
def test_transport_takes_a_geodesic_along_itself_and_can_be_undone(model, kind, rng):
    p, q = random_pair(model, rng, (3,))
    assert_same_tangent(
        ig.transport(ig.log_map(p, q, kind), q, kind), -ig.log_map(q, p, kind), 1e-9
    )
    v = random_tangent(p, rng)
    assert_same_tangent(ig.transport(ig.transport(v, q, kind), p, kind), v, 1e-9)
    assert_same_tangent(ig.transport(v, p, kind), v)


@every_model
@pytest.mark.parametrize("kinds", [("fisher", "fisher"), ("e", "m")])
@given(generators(3))
def test_dual_transports_keep_inner_products(model, kinds, rng):
    p, q = random_pair(model, rng, (3,))
    u, v = random_tangent(p, rng), random_tangent(p, rng)
    for other in (u, v):
        moved = ig.transport(u, q, kinds[0]), ig.transport(other, q, kinds[1])
        assert_allclose(ig.inner(*moved), ig.inner(u, other), rtol=1e-10, atol=1e-10)


@every_model
@pytest.mark.parametrize(("kind", "chart"), [("e", "theta"), ("m", "eta")])
@given(generators(3))
def test_e_and_m_are_flat(model, kind, chart, rng):
    p, q = random_pair(model, rng, (3,))
    chord, v = ig.Tangent(p, q.coords(chart) - p.coords(chart), chart), random_tangent(p, rng)
    assert_same_tangent(ig.log_map(p, q, kind), chord, 1e-9)
    assert_same_tangent(ig.transport(v, q, kind), ig.Tangent(q, v.coords(chart), chart), 1e-9)
    assert not ig.riemann(p, kind=kind).any()
    assert not ig.christoffel(p, chart, kind).any()


@pytest.mark.parametrize("model", CHARTED, ids=repr)
@pytest.mark.parametrize("alpha", [1.0, -1.0])
@given(generators(2))
def test_the_route_for_narrow_distributions_agrees_with_flat_arithmetic(model, alpha, rng):
    p, q = random_pair(model, rng, (2,))
    flat, v, w = model._manifold.connection(alpha), ig.log_map(p, q, alpha), random_tangent(p, rng)
    with np.errstate(all="ignore"):
        assert_allclose(flat.careful_log(p._state, q._state), v._vector, rtol=1e-10, atol=1e-10)
        assert_same_point(ig.Point(model, flat.careful_exp(p._state, v._vector), (2,)), q, 1e-9)
        carried = flat.careful_transport(p._state, q._state, w._vector)
    assert_allclose(carried, ig.transport(w, q, alpha)._vector, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("model", CHARTED, ids=repr)
@pytest.mark.parametrize("alpha", [0.0, 1.0, -1.0])
@given(generators(1))
def test_closed_forms_agree_with_the_general_route(model, alpha, rng):
    p, q = (random_point(model, rng, (2,), reach=1) for _ in "pq")
    general, v, w = Solved(model._manifold, alpha), ig.log_map(p, q, alpha), random_tangent(p, rng)
    with np.errstate(all="ignore"):
        assert_allclose(general.log(p._state, q._state), v._vector, rtol=1e-9, atol=1e-9)
        assert_same_point(ig.Point(model, general.exp(p._state, v._vector), (2,)), q, 1e-9)
        carried = general.transport(p._state, q._state, w._vector)
    assert_allclose(carried, ig.transport(w, q, alpha)._vector, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("alpha", [-3, -0.9, 0.5, 0.99, 1.5])
def test_alpha_geodesics_of_normals_are_conics(alpha):
    """Along one, sd² + (1 − α)·mean²/2 is linear in the mean, and d mean/dt ∝ sd^(2 + 2α)."""
    curve, t = ig.geodesic(normal(0, 1), normal(3, 2), alpha), np.linspace(0, 1, 9)
    mean, sd = curve(t).params.values()
    assert_allclose(sd**2, 1 + mean + (1 - alpha) / 2 * mean * (3 - mean), rtol=1e-12)
    pace = curve.velocity(t).coords()[:, 0] / sd ** (2 + 2 * alpha)
    assert_allclose(pace, pace[0], rtol=1e-11)


@pytest.mark.parametrize("alpha", [-2, -0.5, 0.5, 0.9])
def test_alpha_geodesics_of_poissons_are_power_means(alpha):
    t, power, (low, high) = np.linspace(0, 1, 7), (1 - alpha) / 2, (1e-6, 1e6)
    rates = ig.geodesic(ig.Poisson()(low), ig.Poisson()(high), alpha)(t).params["rate"]
    assert_allclose(rates, ((1 - t) * low**power + t * high**power) ** (1 / power), rtol=1e-11)


def test_alpha_geodesics_join_far_normals_from_either_end():
    p, q = normal(0, [1, 0.3]), normal([1e6, 3e4], [1, 1e-3])
    assert_same_point(ig.geodesic(p, q, -0.5)(0.5), ig.geodesic(q, p, -0.5)(0.5), 1e-7)


def test_an_alpha_geodesic_that_does_not_exist_is_reported():
    p, q = normal(0, 1), normal([1, 10], 1)
    with pytest.raises(ig.ConvergenceError, match=r"entry \(1,\).*there may be none"):
        ig.log_map(p, q, 2)
    assert_allclose(ig.log_map(p, q, 2, on_failure="nan").coords()[:, 0] > 0, [True, False])


def test_transport_around_a_triangle_turns_a_vector_by_its_curvature():
    model, step = ig.Dirichlet(3), 1e-3
    p = model([2, 3, 0.5])
    u, v = ig.Tangent(p, np.eye(3)[:2], "orthonormal")
    corners = [ig.exp_map(step * u), ig.exp_map(step * v), p]
    turn = ig.inner(functools.reduce(ig.transport, corners, u), v)
    assert_allclose(turn, ig.sectional_curvature(u, v) * step**2 / 2, rtol=2e-3)


@every_kind
@pytest.mark.parametrize(
    ("p", "q"),
    [
        (normal(1e8, 1), normal(1e8 + 1, 2)),
        (gamma(1e12, 1e12), gamma(3e12, 3e12 + 1e6)),
        (beta(1e12, 2e12), beta(3e12, 6e12 + 1e6)),
        (beta(1, 1e-9), beta(2, 3e-9)),
        (ig.VonMises()(3, 1e10), ig.VonMises()(3 + 1e-5, 2e10)),
        (ig.VonMises()(0, 0), ig.VonMises()(2, 3)),
        (ig.Categorical(3).from_theta([40, 39]), ig.Categorical(3).from_theta([38, 41])),
        (plane([1e8, 0], [[1, 0.999999], [0.999999, 1]]), plane([1e8 + 1, 1], np.eye(2))),
    ],
    ids=repr,
)
def test_narrow_distributions_keep_their_digits(p, q, kind):
    middle = ig.geodesic(p, q, kind)(0.5)
    assert_same_point(ig.exp_map(ig.log_map(p, q, kind) / 2, kind), middle, 1e-7)
    back = -ig.log_map(q, p, kind)
    assert_same_tangent(ig.transport(ig.log_map(p, q, kind), q, kind), back, 1e-8)


@every_model
@every_kind
def test_close_points_keep_their_digits(model, kind):
    rng = np.random.default_rng(0)
    p = random_point(model, rng)
    q = model.from_coords(p.coords() * (1 + 1e-12 * rng.normal(size=model.dim)))
    p = model.from_coords(p.coords())
    assert_same_tangent(ig.log_map(p, q, kind), ig.Tangent(p, q.coords() - p.coords()), 1e-9)


@pytest.mark.parametrize(("kind", "chart"), [("e", "theta"), ("m", "eta")])
def test_a_long_flat_vector_keeps_the_digits_of_its_chart(kind, chart):
    p, q = gamma(1e-2, 1e4), gamma(1e4, 1e-2)
    assert_array_equal(ig.log_map(p, q, kind).coords(chart), q.coords(chart) - p.coords(chart))


def test_the_fisher_connection_reaches_the_boundary_of_the_simplex():
    p, q = ig.Categorical(3)([[0, 0.5, 0.5], [0.5, 0.5, 0]]), ig.Categorical(3)([0.2, 0.4, 0.4])
    assert_allclose(ig.exp_map(ig.log_map(p, q)).params["probs"], [[0.2, 0.4, 0.4]] * 2)
    assert_allclose(ig.exp_map(ig.log_map(q, p)).params["probs"], p.params["probs"], atol=1e-15)
    assert_allclose(ig.norm(ig.Tangent(p, [[0, 1], [1, -1]])), 2)
    with pytest.raises(ValueError, match="boundary"):
        ig.Tangent(p, [1, 0])
    with pytest.raises(ValueError, match="boundary"):
        ig.log_map(q, p, "e")


@pytest.mark.parametrize(
    ("p", "components", "kind", "exit"),
    [
        (gamma(2, 1), [-3, 0], "e", 2 / 3),
        (normal(0, 1), [4, 0], "m", 1 / 4),
        (normal(0, 1), [0, 4], 0.5, 1 / 4),
        (ig.Poisson()(1), [-8], "fisher", 1 / 4),
        (ig.Categorical(3)([0.2, 0.4, 0.4]), [-1, 0], "m", 0.2),
    ],
)
def test_exp_says_when_it_leaves_the_model(p, components, kind, exit):
    v = ig.Tangent(p, components) * [0, 1]
    with pytest.raises(ValueError, match=rf"entry \(1,\) leaves .* at t = {exit:.5g},"):
        ig.exp_map(v, kind)


def test_tangents_are_values():
    components = np.array([1.0, 2.0])
    v = ig.Tangent(gamma(2, 3), components)
    components[0] = 7
    assert v.coords().tolist() == [1, 2]
    assert v == pickle.loads(pickle.dumps(v)) != 2 * v
    assert v == ig.Tangent(v.point, pd.Series({"rate": 2, "shape": 1}, dtype="float32"))
    assert (np.array([1, 3]) * v - v / 2).coords().tolist() == [[0.5, 1], [2.5, 5]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda v: ig.Tangent(v.point, [1, 2, 3]), r"components must have shape \(..., 2\)"),
        (lambda v: ig.Tangent(v.point, [1, np.nan]), r"components\[1\] must be finite"),
        (lambda v: ig.Tangent(v.point, [1, 2], "polar"), "chart must be one of"),
        (lambda v: v + ig.Tangent(gamma(2, 4), [1, 2]), "at different points"),
        (lambda v: ig.Tangent(v.point, {"shape": 1}), "nothing for rate"),
        (lambda v: ig.Tangent(ig.Categorical(2)([0.5, 0.5]), {"probs": [1, 0]}), "sum to 0"),
        (lambda v: ig.inner(v, [1, 2]), "v must be a tangent"),
        (lambda v: ig.exp_map(v.point), "v must be a tangent"),
        (lambda v: ig.exp_map(v, "levi-civita"), "kind must be"),
        (lambda v: ig.transport(v, beta(1, 1)), "must belong to one model"),
        (lambda v: ig.sectional_curvature(v, 2 * v), "span a plane"),
        (lambda v: ig.riemann(ig.Dirichlet(101)(np.ones(101))), "the most is 100,000,000"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ig.Tangent(gamma(2, 3), [1, 2]))


def test_rows_of_components_are_matched_by_label():
    p = normal(0, pd.Series([1, 2, 4], list("abc")))
    rates = pd.DataFrame({"sd": 0, "mean": [4, 2, 1]}, list("cba"))
    assert_allclose(ig.norm(ig.Tangent(p, rates)), 1)


@every_model
def test_components_may_have_the_shapes_of_the_parameters(model):
    rng = np.random.default_rng(0)
    p, q = random_pair(model, rng)
    changes = {name: q.params[name] - value for name, value in p.params.items()}
    v = ig.Tangent(p, changes)
    assert_same_tangent(v, ig.Tangent(p, q.coords() - p.coords()))
    if not isinstance(model, ig.ComplexCenteredNormal):
        gradient = {name: rng.normal(size=np.shape(value)) for name, value in changes.items()}
        slope = sum(np.sum(gradient[name] * change) for name, change in changes.items())
        assert_allclose(ig.inner(ig.natural_gradient(p, gradient), v), slope, rtol=1e-10)
