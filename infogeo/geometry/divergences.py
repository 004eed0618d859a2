"""Divergences between distributions."""

from infogeo.core.point import Point, paired
from infogeo.numerics import Array


def kl(p: Point, q: Point) -> Array:
    """Give the Kullback–Leibler divergence KL(p, q) = E_p log(p/q), in nats.

    It is never negative, and keeps its relative accuracy however close p and q are.

    Parameters
    ----------
    p, q : Point
        Points of one model. Their batches broadcast.

    Examples
    --------
    >>> gamma = ig.Gamma()
    >>> ig.kl(gamma(shape=2, rate=1), gamma(shape=[5, 9], rate=3))
    array([0.41663938, 1.75760196])
    """
    q, _ = paired(p, q)
    return p.model._kl(p._state, q._state)[()]
