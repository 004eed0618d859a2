"""Geodesic balls."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import infogeo as ig
from tests.models import every_chart, every_model, random_point, random_tangent


@every_model
def test_the_boundary_is_at_the_radius(model):
    p = random_point(model, np.random.default_rng(0), (2,))
    ball, cell = (make(p, 900, level=0.9) for make in (ig.geodesic_ball, ig.resolution_cell))
    assert (ball.names, ball.radius) == (cell.names, cell.radius)
    assert_array_equal(ball.centre, cell.centre)
    boundary = ball.boundary(5)
    assert boundary.shape == cell.boundary(5).shape
    assert_allclose(30 * ig.distance(p, model.from_coords(boundary)), ball.radius, rtol=1e-8)


@every_model
@every_chart
def test_points_and_coordinates_are_inside_up_to_the_radius(model, chart):
    rng = np.random.default_rng(1)
    p = random_point(model, rng, (2,))
    v = random_tangent(p, rng)
    q = ig.exp_map(v / ig.norm(v) * [[0.0999], [0.1001]])
    for given in (q, q.coords(chart)):
        found = ig.geodesic_ball(p, 100, chart=chart).contains(given)
        assert found.tolist() == [[True, True], [False, False]]


@every_model
@every_chart
def test_a_small_ball_is_the_cell(model, chart):
    p = random_point(model, np.random.default_rng(2))
    boundary = ig.geodesic_ball(p, 1e12, chart=chart).boundary(5)
    assert ig.resolution_cell(p, 0.999e12, chart=chart).contains(boundary).all()
    assert not ig.resolution_cell(p, 1.001e12, chart=chart).contains(boundary).any()


@pytest.mark.parametrize("n", [0.05, 1, 100])
def test_the_ball_of_a_normal_is_an_ellipse(n):
    boundary = ig.geodesic_ball(ig.Normal()(3, 2), n).boundary()
    (mean, sd), r = boundary.T, (2 * n) ** -0.5
    assert_allclose(np.hypot((mean - 3) / 2**0.5, sd - 2 * np.cosh(r)), 2 * np.sinh(r), rtol=1e-13)
    assert_array_equal(boundary[0], boundary[-1])


@pytest.mark.parametrize(
    ("p", "ends"),
    [
        (ig.Poisson()(0.01), [0, 0.36]),
        (ig.Poisson()(1e-30), [0, 0.25]),
        (ig.Bernoulli()(np.sin(0.1) ** 2), [0, np.sin(0.6) ** 2]),
        (ig.Bernoulli()(np.cos(0.1) ** 2), [np.cos(0.6) ** 2, 1]),
        (ig.Bernoulli()(1), [np.cos(0.5) ** 2, 1]),
        (ig.Binomial(100)(0), [0, np.sin(0.05) ** 2]),
        (ig.Geometric()(np.cosh(0.1) ** -2), [np.cosh(0.6) ** -2, 1]),
    ],
    ids=repr,
)
def test_a_ball_stops_at_the_edge(p, ends):
    assert_allclose(np.sort(ig.geodesic_ball(p).boundary()[:, 0]), ends, rtol=1e-13)


def test_an_edge_is_given_in_eta_and_refused_in_theta():
    p = ig.Multinomial(2, 4)([[0.5, 0.5], [0, 1]])
    ends = ig.geodesic_ball(p, chart="eta").boundary()[..., 0]
    assert_allclose(ends, 4 * np.sin([[np.pi / 4 - 0.25, 0], [np.pi / 4 + 0.25, 0.25]]) ** 2)
    with pytest.raises(ValueError, match=r"about p\[1\] .* θ is infinite"):
        ig.geodesic_ball(p, chart="theta").boundary()


@pytest.mark.parametrize("n", [0.01, 4])
@pytest.mark.parametrize("probs", [[0.01, 0.3, 0.69], [0.6, 0.39, 0.01], [0, 0.5, 0.5], [1, 0, 0]])
def test_a_ball_follows_the_sides_of_a_simplex(probs, n):
    head = ig.geodesic_ball(ig.Categorical(3)(probs), n).boundary()
    found = np.c_[head, 1 - head.sum(axis=-1)]
    on_side = found.min(axis=-1) < 1e-15
    angles = 2 * np.arccos((np.sqrt(found.clip(0)) @ np.sqrt(probs)).clip(max=1))
    assert on_side.any()
    assert (angles <= n**-0.5 + 1e-7).all()
    assert_allclose(angles[~on_side], n**-0.5, rtol=1e-9)


def test_a_product_stops_at_the_edge_of_a_factor():
    p = ig.Product(ig.Normal(), ig.Poisson()).from_coords([0, 1, 0.01])
    boundary = ig.geodesic_ball(p).boundary(21)
    on_edge = boundary[:, 2] == 0
    boundary[on_edge, 2] = 1e-300
    distances = ig.distance(p, p.model.from_coords(boundary))
    assert on_edge.any()
    assert (distances[on_edge] < 1).all()
    assert_allclose(distances[~on_edge], 1, rtol=1e-13)


def test_coordinates_outside_the_model_are_outside_the_ball():
    ball = ig.geodesic_ball(ig.Poisson()(0.01))
    assert ball.contains([[-0.01], [1e-9], [0.3], [0.4]]).tolist() == [False, True, True, False]
    assert not ball.contains({"rate": -1})


def test_labels_are_matched_by_name():
    ball = ig.geodesic_ball(ig.Normal()(pd.Series({"a": 0, "b": 9}), 1))
    assert ball.contains({"sd": 1, "mean": pd.Series({"b": 9, "a": 5})}).tolist() == [False, True]
    assert ball.contains(ig.Normal()(pd.Series({"b": 9, "a": 5}), 1)).tolist() == [False, True]


def test_angles_wrap_and_the_boundary_does_not():
    ball = ig.geodesic_ball(ig.VonMises()(3.1, 5), 4)
    assert ball.contains([[-3.1, 5], [3.1 + 2 * np.pi, 5], [0, 5]]).tolist() == [True, True, False]
    offsets = ball.boundary()[:, 0] - 3.1
    assert_allclose(offsets.max(), -offsets.min(), rtol=1e-3)


def test_a_ball_may_hold_every_angle():
    p = ig.VonMises()(1, 0.2)
    boundary = ig.geodesic_ball(p).boundary(41)
    assert np.ptp(boundary[:, 0]) > 6
    assert_allclose(ig.distance(p, p.model.from_coords(boundary)), 1, rtol=1e-8)


def test_rays_past_the_cut_locus_are_refused(monkeypatch):
    def on_cylinder(p, q):
        mean, sd = q.params.values()
        return ig.distance(p, q.model((mean + 1) % 2 - 1, sd))

    monkeypatch.setattr("infogeo.geometry.balls.distance", on_cylinder)
    p = ig.Normal()(0, 1)
    assert abs(ig.geodesic_ball(p, 2).boundary()[:, 0]).max() < 1
    with pytest.raises(ValueError, match="cut locus"):
        ig.geodesic_ball(p, 1).boundary()


def test_rounding_is_not_taken_for_a_cut_locus():
    boundary = ig.geodesic_ball(ig.Normal()(1e9, 1), 1e10).boundary()
    assert_allclose(np.ptp(boundary, axis=0), [2e-5, 2**0.5 * 1e-5], rtol=0.02)


@pytest.mark.parametrize(
    ("p", "n", "message"),
    [
        (ig.Normal()(0, 1), 1e-7, "leaves Normal"),
        (ig.Normal()(0, 1e-300), 1e-4, "leaves Normal"),
        (ig.Exponential()(1e300), 1e-3, "leaves Exponential"),
        (ig.InverseGaussian()([1, 100], [100, 1]), 1, r"about p\[1\] .* leaves InverseGaussian"),
        (ig.mixture_segment(ig.Normal()(0, 1), ig.Normal()(1, 1))(0.1), 1, "leaves"),
        (ig.MultivariateNormal(2)([0, 0], np.eye(2)), 0.003, "digits of float64"),
    ],
)
def test_a_boundary_that_rays_do_not_find_is_refused(p, n, message):
    ball = ig.geodesic_ball(p, n)
    with pytest.raises(ValueError, match=message):
        ball.boundary(21)
    assert ball.contains(p).all()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda p: ig.geodesic_ball([0, 1]), TypeError, "p must be"),
        (lambda p: ig.geodesic_ball(p, 0), ValueError, "n must be"),
        (lambda p: ig.geodesic_ball(p, level=95), ValueError, "level must be"),
        (lambda p: ig.geodesic_ball(p, chart="polar"), ValueError, "chart must be"),
        (lambda p: ig.geodesic_ball(p).boundary(2), ValueError, "count must be"),
        (lambda p: ig.geodesic_ball(p).contains([1, 2, 3]), ValueError, "q must have shape"),
        (lambda p: ig.geodesic_ball(p).contains([np.nan, 1]), ValueError, r"q\[0\] must be"),
        (lambda p: ig.geodesic_ball(p).contains(np.ones((3, 2))), ValueError, "the ball"),
        (lambda p: ig.geodesic_ball(p).contains(ig.Gamma()(1, 1)), ValueError, "Gamma"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call(ig.Normal()([0, 1], 1))
