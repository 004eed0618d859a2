"""`check_model` finds each kind of fault. That sound models pass is a law of its own."""

import numpy as np
import pytest

import infogeo as ig
from tests.black_boxes import BOXES
from tests.own_models import DECAY, decay, decay_slopes

LINE, PARAMS = (-np.inf, np.inf), {"mean": None, "sd": (0, None)}


def normal(x, mean, sd):
    terms = -(((x - mean) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
    return terms if terms.ndim == 1 else terms.sum(axis=-1)


def doubled(x, mean, sd):
    z = (x.reshape(len(x), -1) - mean) / sd
    return 2 * z.sum(axis=-1) / sd, (z**2 - 1).sum(axis=-1) / sd


def flipped(height, rate):
    return np.array([[1], [-1]]).T * np.transpose(decay_slopes(height, rate))


def density(logpdf=normal, support=LINE, **options):
    return ig.DensityModel(logpdf, PARAMS, support, **options)(1, 1)


@pytest.mark.parametrize(
    ("p", "fault"),
    [
        (lambda: density(lambda x, **at: normal(x, **at) + 1), "mass found is 2.718"),
        (lambda: density(lambda x, mean, sd: normal(x, mean, sd) + np.log(sd)), "'sd' has mean"),
        (lambda: density(score=doubled), "along mean, F is 4 from the scores but 1 from"),
        (lambda: density(support=[LINE] * 2, score=doubled), "along mean"),
        (lambda: density(support=[LINE] * 5, score=doubled, draws=4096), "along mean"),
        (lambda: ig.GaussianModel(decay, 1, DECAY, jacobian=flipped)(2, 1), "height and rate"),
        (lambda: ig.GaussianModel(lambda a: abs(a), 1, ["a"])(0), "cannot be trusted"),
        (
            lambda: density(
                lambda x, mean, sd: np.where(x > mean, (mean - x) / sd - np.log(sd), -np.inf)
            ),
            "support moves with 'mean'",
        ),
    ],
)
def test_faults_are_reported(p, fault):
    check = ig.check_model(p())
    assert not check
    assert fault in check.faults[0] and "FAULT" in repr(check)


@pytest.mark.parametrize(
    "p",
    [
        lambda: density(support=[LINE] * 2),
        lambda: density(support=[LINE] * 5, draws=4096),
        lambda: ig.DensityModel(normal, PARAMS, LINE)(1e6, 1e-3),
        lambda: ig.GaussianModel(decay, 1, DECAY)(2, 0),
        lambda: ig.GaussianModel(decay, 1, DECAY)(0, 1),
        lambda: ig.GaussianModel(decay, 1e20, DECAY)(2, 1),
        lambda: ig.GaussianModel(decay, 1e-20, DECAY)(2, 1),
        lambda: ig.GaussianModel(lambda a, b: a + b, 1, ["a", "b"])(2, 1),
        lambda: BOXES["acoustic spectrum"].point(),
        lambda: BOXES["two sinusoids"].point(1e-5),
        lambda: ig.Dirichlet(3)([1, 2, 3]),
    ],
)
def test_hard_but_sound_models_pass(p):
    assert ig.check_model(p()).faults == ()
