"""Laws of exponential families, each run on every model."""

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

import infogeo as ig
from tests import oracles
from tests.models import (
    MODELS,
    assert_same_form,
    assert_same_point,
    derivative,
    every_chart,
    every_model,
    generators,
    random_point,
    rngs,
)


@every_model
@given(rngs)
def test_density_and_entropy_agree_with_scipy(model, rng):
    p = random_point(model, rng)
    peer, x = MODELS[model](**p.params), p.sample(5, rng=rng)
    logpdf = peer.logpmf if hasattr(peer, "logpmf") else peer.logpdf
    assert_allclose(p.logpdf(x), [logpdf(one) for one in x], rtol=1e-11, atol=1e-12)
    assert_allclose(p.entropy(), peer.entropy(), rtol=1e-11, atol=1e-12)


@every_model
@given(rngs)
def test_density_has_the_exponential_form(model, rng):
    p = random_point(model, rng)
    x = p.sample(5, rng=rng)
    exponent = model.log_base(x) + model.statistic(x) @ p.theta - model.log_partition(p)
    assert_allclose(p.logpdf(x), exponent, rtol=1e-11, atol=1e-11)


@every_model
@given(rngs)
def test_eta_is_the_gradient_of_psi(model, rng):
    p = random_point(model, rng)
    assert_allclose(derivative(model.log_partition, p, "theta"), p.eta, rtol=1e-7, atol=1e-8)


@every_model
@given(rngs)
def test_phi_is_the_legendre_transform_of_psi(model, rng):
    p = random_point(model, rng)
    total = model.dual_potential(p) + model.log_partition(p)
    assert_allclose(total, p.theta @ p.eta, rtol=1e-11, atol=1e-11)


@every_model
@given(rngs)
def test_fisher_is_the_hessian_of_psi(model, rng):
    p = random_point(model, rng)
    assert_same_form(derivative(lambda q: q.eta, p, "theta"), ig.fisher(p, "theta"), 1e-8)


@every_model
@every_chart
@given(rngs)
def test_score_is_the_gradient_of_the_log_density(model, chart, rng):
    p = random_point(model, rng)
    x = p.sample(3, rng=rng)
    scale = np.sqrt(np.diag(ig.fisher(p, chart)))
    slopes = derivative(lambda q: q.logpdf(x), p, chart)
    assert_allclose(p.score(x, chart=chart) / scale, slopes / scale, atol=1e-7)


@every_model
@every_chart
@given(generators(3))
def test_score_has_mean_zero_and_covariance_fisher(model, chart, rng):
    p, n = random_point(model, rng), 100_000
    scores = p.score(p.sample(n, rng=rng), chart=chart)
    products = scores[:, :, None] * scores[:, None, :]
    for values, expected in ((scores, 0), (products, ig.fisher(p, chart))):
        error = values.std(axis=0) / np.sqrt(n)
        assert (abs(values.mean(axis=0) - expected) <= 5 * error + 1e-9).all()


@every_model
@every_chart
@given(rngs)
def test_fisher_transforms_as_a_metric(model, chart, rng):
    p = random_point(model, rng)
    jacobian = derivative(lambda q: q.coords(chart), p, "params")
    assert_same_form(jacobian.T @ ig.fisher(p, chart) @ jacobian, ig.fisher(p), 1e-7)


@every_model
@every_chart
@given(rngs)
def test_coordinates_lead_back_to_the_point(model, chart, rng):
    p = random_point(model, rng, (2, 3), reach=2.5)
    assert p.coords(chart).shape == (2, 3, model.dim)
    assert_same_point(model.from_coords(p.coords(chart), chart), p, 1e-9)


@every_model
@given(rngs)
def test_theta_to_eta_to_theta(model, rng):
    theta = random_point(model, rng).theta
    assert_allclose(model.from_eta(model.from_theta(theta).eta).theta, theta, rtol=1e-9, atol=1e-11)


@every_model
@every_chart
@given(rngs)
def test_kl_does_not_depend_on_the_chart(model, chart, rng):
    p, q = random_point(model, rng), random_point(model, rng)
    moved = (model.from_coords(point.coords(chart), chart) for point in (p, q))
    assert_allclose(ig.kl(*moved), ig.kl(p, q), rtol=1e-10)


@every_model
@given(rngs)
def test_kl_is_the_bregman_divergence_of_psi(model, rng):
    p, q = random_point(model, rng), random_point(model, rng)
    bregman = model.log_partition(q) - model.log_partition(p) - p.eta @ (q.theta - p.theta)
    assert_allclose(ig.kl(p, q), bregman, rtol=1e-10, atol=1e-12)
    assert ig.kl(p, p) == 0


@every_model
@given(generators(60))
def test_kl_keeps_its_digits_at_any_gap(model, rng):
    """Some coordinates stay put while others move, which is where terms cancel."""
    has_matrix = any(len(domain.shape) == 2 for domain in model.parameters.values())
    reach = 6 if has_matrix else 15
    a = random_point(model, rng, reach=reach).coords()
    shrink = 10 ** rng.uniform(-14, -6 if has_matrix else -0.1)
    b = a * (1 - shrink * rng.choice([0, 1, rng.random()], model.dim))
    kl = ig.kl(model.from_coords(a), model.from_coords(b))
    assert_allclose(kl, oracles.kl(model, a, b), rtol=1e-12)


@every_model
@given(rngs)
def test_fit_matches_the_mean_of_the_statistic(model, rng):
    x = random_point(model, rng, (2,), reach=0.5).sample(200, rng=rng)
    weights = rng.integers(0, 4, len(x))
    estimate, repeated = ig.fit(model, x, weights=weights), np.repeat(x, weights, axis=0)
    assert_allclose(estimate.point.eta, model.statistic(repeated).mean(axis=0), atol=1e-12)
    assert_allclose(estimate.loglik, estimate.point.logpdf(repeated).sum(axis=0), rtol=1e-11)
    assert_same_point(ig.fit(model, repeated[:, 1]).point, estimate.point[1])
    information = len(repeated) * ig.fisher(estimate.point[0])
    assert_same_form(estimate.covariance()[0], np.linalg.inv(information), 1e-10)
