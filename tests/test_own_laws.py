"""Laws of all regular models, each run on every kind that users build."""

import pickle

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose

import infogeo as ig
from tests.models import assert_same_form, derivative, generators, random_point
from tests.own_models import TWINS, every_own_model

few = generators(3)


def point(model, rng, batch=()):
    return random_point(model, rng, batch, reach=0.7)


@every_own_model
@given(few)
def test_density_and_entropy_agree_with_scipy(model, rng):
    p = point(model, rng)
    peer, x = TWINS[model](**p.params), p.sample(5, rng=rng)
    logpdf = peer.logpmf if hasattr(peer, "logpmf") else peer.logpdf
    assert_allclose(p.logpdf(x), [np.sum(logpdf(one)) for one in x], rtol=1e-11, atol=1e-12)
    assert_allclose(p.entropy(), np.sum(peer.entropy()), rtol=1e-8, atol=1e-8)


@every_own_model
@given(few)
def test_score_is_the_gradient_of_the_log_density(model, rng):
    p = point(model, rng)
    x, scale = p.sample(3, rng=rng), np.sqrt(np.diag(ig.fisher(p)))
    slopes = derivative(lambda q: q.logpdf(x), p, "params")
    assert_allclose(p.score(x) / scale, slopes / scale, atol=1e-7)


@every_own_model
@given(generators(1))
def test_score_has_mean_zero_and_covariance_fisher(model, rng):
    p, n = point(model, rng), 40_000
    scores = p.score(p.sample(n, rng=rng))
    for values, expected in ((scores, 0), (scores[:, :, None] * scores[:, None, :], ig.fisher(p))):
        error = values.std(axis=0) / np.sqrt(n)
        assert (abs(values.mean(axis=0) - expected) <= 5 * error + 1e-9).all()


@every_own_model
@given(few)
def test_fisher_is_the_curvature_of_the_divergences(model, rng):
    p = point(model, rng)
    fisher = ig.fisher(p)
    move = 1e-4 * rng.normal(size=model.dim) / np.sqrt(np.diag(fisher))
    before, after = (model.from_coords(p.coords() + sign * move / 2) for sign in (-1, 1))
    assert_allclose(ig.symmetric_kl(before, after), move @ fisher @ move, rtol=1e-4)
    assert_allclose(8 * ig.bhattacharyya(before, after), move @ fisher @ move, rtol=1e-4)


@every_own_model
@given(generators(1))
def test_a_batch_gives_what_its_points_give(model, rng):
    p, q = point(model, rng, (2, 1)), point(model, rng, (2,))
    x = q.sample(2, rng=rng)
    assert x.shape == (2, 2, *model.support.shape)
    fisher, kl, scores = ig.fisher(p), ig.kl(p, q), p.score(x[0])
    renyi, logpdf = ig.renyi(p, q, [0.3, 0.6]), p.logpdf(x[0])
    for i, j in np.ndindex(2, 2):
        assert_same_form(fisher[i, 0], ig.fisher(p[i, 0]), 1e-8)
        assert_allclose(kl[i, j], ig.kl(p[i, 0], q[j]), rtol=1e-8)
        assert_allclose(renyi[i, j], ig.renyi(p[i, 0], q[j], [0.3, 0.6][j]), rtol=1e-8)
        assert_allclose(logpdf[i, j], p[i, 0].logpdf(x[0, j]), rtol=1e-12)
        assert_allclose(scores[i, j], p[i, 0].score(x[0, j]), rtol=1e-7, atol=1e-8)
    assert_allclose(ig.pairwise(ig.kl, p[:, 0], q), kl, rtol=1e-8)
    assert ig.fisher(q[:0]).shape == (0, model.dim, model.dim)


@every_own_model
@given(generators(1))
def test_points_pickle(model, rng):
    p = point(model, rng)
    copy = pickle.loads(pickle.dumps(p))
    assert copy == p and hash(copy) == hash(p)
    assert_same_form(ig.fisher(copy), ig.fisher(p), 1e-12)


@every_own_model
@given(generators(1))
def test_a_sound_model_passes_its_check(model, rng):
    check = ig.check_model(point(model, rng))
    assert check.faults == ()
    assert max(check.normalisation, check.mean_score, check.two_forms) < 1e-4
