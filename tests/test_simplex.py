"""The closed forms between categorical distributions, against mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import infogeo as ig

ORDERS = [-1e6, -3, -1e-9, 1e-12, 0.3, 0.5, 0.9, 1 - 1e-10, 1 + 1e-7, 2, 50, 1e8]
three, coin = ig.Categorical(3), ig.Bernoulli()


def from_logits(theta):
    weights = [mp.exp(t) for t in (*theta, 0)]
    return three.from_theta(theta), [weight / sum(weights) for weight in weights]


def from_heads(head):
    return three.from_eta(head), [*map(mp.mpf, head), 1 - sum(map(mp.mpf, head))]


def exact_bhattacharyya(p, q, order):
    t = mp.mpf(order)
    if any((b == 0 < a and t > 1) or (a == 0 < b and t < 0) for a, b in zip(p, q, strict=True)):
        return -np.inf
    return float(-mp.log(sum(a**t * b ** (1 - t) for a, b in zip(p, q, strict=True) if a * b)))


def exact_jensen_shannon(p, q):
    pairs = [*zip(p, q, strict=True), *zip(q, p, strict=True)]
    return float(sum(a * mp.log(2 * a / (a + b)) for a, b in pairs if a) / 2)


def check(make, a, b):
    with mp.workdps(360):
        (p, exact_p), (q, exact_q) = make(a), make(b)
        gaps = [exact_bhattacharyya(exact_p, exact_q, order) for order in ORDERS]
        expected = exact_jensen_shannon(exact_p, exact_q)
    found = three._bhattacharyya(p._state, q._state, np.array(ORDERS))
    assert_allclose(found, gaps, rtol=2e-13, atol=1e-305)
    assert_allclose(three._jensen_shannon(p._state, q._state), expected, rtol=2e-13, atol=1e-305)


def test_points_given_as_logits():
    rng = np.random.default_rng(0)
    for _ in range(150):
        a = rng.normal(size=2) * 10 ** rng.uniform(-1, 3.3)
        check(from_logits, a, a + rng.normal(size=2) * 10 ** rng.uniform(-11, 3.3))


def test_points_given_as_probabilities():
    rng = np.random.default_rng(0)
    for _ in range(150):
        a = 0.3 * rng.random(2) ** (10 ** rng.uniform(0, 2))
        near = a * (1 + 0.5 * rng.uniform(-1, 1, 2) * 10 ** rng.uniform(-14, 0))
        check(from_heads, a, near if rng.random() < 0.6 else 0.5 * rng.random(2) ** 20)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0, 0.25], [0.5, 0.25]),
        ([0, 0.25], [0, 0.25 + 1e-12]),
        ([1, 0], [0, 0.5]),
        ([1, 0], [1e-200, 0.5]),
        ([1e-320, 0.5], [1e-170, 0.5]),
        ([0, 0], [1e-30, 0]),
    ],
)
def test_zeros_and_tiny_overlaps(a, b):
    check(from_heads, a, b)
    check(from_heads, b, a)


def test_equal_points_give_exactly_zero():
    for p in (three([0, 0.3, 0.7]), three.from_theta([-2000, 1]), coin([0, 0.1, 1])):
        assert not p.model._jensen_shannon(p._state, p._state).any()
        assert not p.model._bhattacharyya(p._state, p._state, np.array(ORDERS)[:, None]).any()


def test_root_of_jensen_shannon_between_close_points():
    p, q = (ig.Categorical(2)(x)._state for x in ([0.3, 0.7], [0.300000001, 0.699999999]))
    assert_allclose(np.sqrt(ig.Categorical(2)._jensen_shannon(p, q)), 7.7151676e-10, rtol=1e-7)
