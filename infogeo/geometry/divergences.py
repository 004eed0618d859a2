"""Divergences between distributions.

Each takes two points on one sample space, or distributions of SciPy, and broadcasts their batches.
Within a family it is a closed form that keeps its relative accuracy however close the points are.
Between families, and for Jensen–Shannon in some, it comes by quadrature.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.boxes import check_same_names
from infogeo.core.crossing import Crossing
from infogeo.core.domains import POSITIVE, REAL, Domain
from infogeo.core.expectation import taker
from infogeo.core.foreign import as_point
from infogeo.core.labels import EVENT
from infogeo.core.model import Model
from infogeo.core.point import Point, State, defined, paired
from infogeo.numerics import Array, Shape
from infogeo.numerics.maxima import concave_maximum
from infogeo.numerics.quadrature import TOLERANCE


class _Pair(NamedTuple):
    """Two points that can be compared, and whatever has the hooks for that."""

    p: Point
    q: Point
    route: Model | Crossing
    shape: Shape

    @property
    def states(self) -> tuple[State, State]:
        return self.p._state, self.q._state


def _pair(p: Point, q: Point) -> _Pair:
    p, q = as_point(p, "p"), as_point(q, "q")
    if p.model != q.model:
        check_same_names(p.model.support, q.model.support)
        ends = [x.model._ambient(x._state) for x in (p, q)]
        p, q = (
            Point(*model._towards(other, state), x.batch_shape, x._labels)
            for x, (model, state), (other, _) in zip((p, q), ends, ends[::-1], strict=True)
        )
        if names := p.model.support.names or q.model.support.names:
            p, q = p._ordered_by({EVENT: names}, "p"), q._ordered_by({EVENT: names}, "q")
    q, shape = paired(p, q, across_models=True)
    return _Pair(p, q, p.model if p.model == q.model else Crossing(p.model, q.model), shape)


def kl(p: Point, q: Point) -> Array:
    """Give the Kullback–Leibler divergence KL(p, q) = E_p log(p/q), in nats.

    It is never negative. Within a family it keeps its relative accuracy however close p and q are.
    Between families it comes by quadrature, to 1e-9 of itself or to 1e-18.

    Parameters
    ----------
    p, q : Point or SciPy distribution
        Distributions on one sample space. Their batches broadcast.

    Examples
    --------
    >>> gamma = ig.Gamma()
    >>> ig.kl(gamma(shape=2, rate=1), gamma(shape=[5, 9], rate=3))
    array([0.41663938, 1.75760196])
    >>> print(f"{ig.kl(gamma(shape=2, rate=1), ig.Normal()(mean=2, sd=2**0.5)):.9f}")
    0.188296459
    """
    # The usual call goes straight to the formula: for one pair, the checks would outweigh it.
    is_plain = type(p) is type(q) is Point and p.model is q.model and not p._labels
    if is_plain and p.batch_shape == q.batch_shape:
        return p.model._kl(p._state, q._state)[()]
    pair = _pair(p, q)
    return pair.route._kl(*pair.states)[()]


def symmetric_kl(p: Point, q: Point) -> Array:
    """Give Jeffreys' divergence, the sum KL(p, q) + KL(q, p).

    Examples
    --------
    >>> normal = ig.Normal()
    >>> print(ig.symmetric_kl(normal(mean=0, sd=1), normal(mean=2, sd=1)))
    4.0
    """
    p, q, _, _ = _pair(p, q)
    return kl(p, q) + kl(q, p)


def cross_entropy(p: Point, q: Point) -> Array:
    """Give −E_p log q, which is the entropy of p plus KL(p, q).

    Examples
    --------
    >>> exponential = ig.Exponential()
    >>> print(ig.cross_entropy(exponential(rate=0.5), exponential(rate=1)))
    2.0
    """
    p = as_point(p, "p")
    return kl(p, q) + p.entropy()


def bhattacharyya(p: Point, q: Point) -> Array:
    """Give the Bhattacharyya distance −log ∫ √(pq).

    Examples
    --------
    >>> normal = ig.Normal()
    >>> print(ig.bhattacharyya(normal(mean=0, sd=1), normal(mean=2, sd=1)))
    0.5
    """
    pair = _pair(p, q)
    with np.errstate(all="ignore"):
        return defined(pair.route._bhattacharyya(*pair.states, np.array(0.5)), "bhattacharyya")


def hellinger(p: Point, q: Point) -> Array:
    """Give the Hellinger distance √(1 − ∫ √(pq)), which lies in [0, 1].

    Examples
    --------
    >>> coin = ig.Bernoulli()
    >>> print(ig.hellinger(coin(prob=0), coin(prob=1)))
    1.0
    """
    return np.sqrt(0 - np.expm1(-bhattacharyya(p, q)))


def jensen_shannon(p: Point, q: Point) -> Array:
    """Give (KL(p, m) + KL(q, m))/2, where m = (p + q)/2. It lies in [0, log 2].

    This is the divergence. Its square root is the metric that SciPy's `jensenshannon` gives.

    Examples
    --------
    >>> normal = ig.Normal()
    >>> print(f"{ig.jensen_shannon(normal(mean=0, sd=1), normal(mean=2, sd=1)):.9f}")
    0.336830820
    """
    pair = _pair(p, q)
    with np.errstate(all="ignore"):
        return defined(pair.route._jensen_shannon(*pair.states), "jensen_shannon")


def renyi(p: Point, q: Point, order: ArrayLike) -> Array:
    """Give the Rényi divergence log ∫ p^order q^(1 − order) / (order − 1).

    It is KL(p, q) at order 1, and inf where the integral diverges.

    Parameters
    ----------
    p, q : Point or SciPy distribution
    order : array_like
        Positive and finite. It broadcasts against the batches.

    Examples
    --------
    >>> normal = ig.Normal()
    >>> ig.renyi(normal(mean=0, sd=1), normal(mean=2, sd=1), [0.5, 1, 2])
    array([1., 2., 4.])
    """
    pair = _pair(p, q)
    order = _option(pair, order, "order", POSITIVE)
    return defined(_of_order(pair, order, lambda gap, t: gap / (1 - t)), "renyi")


def alpha_divergence(p: Point, q: Point, alpha: ArrayLike) -> Array:
    """Give Amari's divergence 4·(1 − ∫ p^((1 − α)/2) q^((1 + α)/2)) / (1 − α²).

    It is KL(p, q) at α = −1, KL(q, p) at α = 1, and half of Pearson's χ² at α = −3.

    Parameters
    ----------
    p, q : Point or SciPy distribution
    alpha : array_like
        Any real number. It broadcasts against the batches.

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> ig.alpha_divergence(poisson(rate=1), poisson(rate=4), [-1, 0, 1])
    array([1.61370564, 1.57387736, 2.54517744])
    """
    pair = _pair(p, q)
    order = (1 - _option(pair, alpha, "alpha", REAL)) / 2
    value = _of_order(pair, order, lambda gap, t: -np.expm1(-gap) / (t * (1 - t)))
    return defined(value, "alpha_divergence")


def _option(pair: _Pair, value: ArrayLike, name: str, domain: Domain) -> Array:
    values = domain.checked(domain.convert(value, name, pair.q._labels | pair.p._labels), name)
    inputs.common_shape({name: values.shape, "the points": pair.shape})
    return values


def _of_order(pair: _Pair, order: Array, formula: Callable[[Array, Array], Array]) -> Array:
    """Apply a formula of −log ∫ p^order q^(1 − order) whose limits at 1 and 0 are the two KLs."""
    is_limit, value = (order == 0) | (order == 1), np.zeros(order.shape)
    if not is_limit.all() or not order.size:
        inner = np.where(is_limit, 0.5, order)
        with np.errstate(all="ignore"):
            value = formula(pair.route._bhattacharyya(*pair.states, inner), inner) + 0.0
    for limit, ends in ((1, (pair.p, pair.q)), (0, (pair.q, pair.p))):
        if (order == limit).any():
            value = np.where(order == limit, kl(*ends), value)
    return np.asarray(value)


def chernoff(p: Point, q: Point) -> Array:
    """Give the Chernoff information: the largest −log ∫ p^t q^(1 − t) for t between 0 and 1.

    It is the best exponent of the error in telling p from q by many observations.

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> print(f"{ig.chernoff(poisson(rate=1), poisson(rate=4)):.9f}")
    0.506550749
    """
    pair = _pair(p, q)
    shape = pair.shape or (1,)
    p_at, q_at = (taker(point.model, point._state, shape) for point in (pair.p, pair.q))

    def gap(order: Array, rows: Array) -> Array:
        index = np.unravel_index(rows, shape)
        return pair.route._bhattacharyya(p_at(index), q_at(index), order)

    with np.errstate(all="ignore"):
        tolerance = TOLERANCE / 10 if isinstance(pair.route, Crossing) else 1e-13
        value = concave_maximum(gap, int(np.prod(pair.shape)), tolerance).reshape(pair.shape)
    return defined(value, "chernoff")
