"""Laws of tangents, exp, log and transport on every model, and outside answers."""

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose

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
gamma, beta, normal = ig.Gamma(), ig.Beta(), ig.Normal()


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
