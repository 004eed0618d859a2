"""Polynomials of a given total degree in several variables, through the fewest points of a grid."""

import itertools
import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array


class Stencil(NamedTuple):
    """As many nodes as monomials. The first node is the origin."""

    powers: Array  # (count, d)
    nodes: Array  # (count, d), whole numbers
    # From values at the nodes to a difference for each monomial, scaled so as not to magnify noise;
    # and to its coefficient.
    differences: Array
    coefficients: Array


def size(d: int, degree: int, most_axes: int) -> int:
    return sum(math.comb(d, axes) * math.comb(degree, axes) for axes in range(most_axes + 1))


@lru_cache
def powers(d: int, degree: int, most_axes: int) -> Array:
    """List the monomials that hold at most so many variables, by rising degree."""
    picks = (
        pick
        for total in range(degree + 1)
        for pick in itertools.combinations_with_replacement(range(d), total)
    )
    return np.array([np.bincount(p, minlength=d) for p in picks if len(set(p)) <= most_axes])


@lru_cache
def stencil(degree: int, most_axes: int, is_one_sided: tuple[bool, ...]) -> Stencil:
    """Interpolate in Newton's form, which on such a set is a product over the axes."""
    own = powers(len(is_one_sided), degree, most_axes)
    nodes, (divided, expanded) = np.empty(own.shape), np.ones((2, len(own), len(own)))
    steps = np.arange(degree + 1)
    for axis, at in enumerate(own.T):
        line = steps if is_one_sided[axis] else (steps + 1) // 2 * (-1) ** (steps + 1)
        weights = np.tril(1 / np.cumprod(line - line[:, None] + np.eye(degree + 1), axis=0))
        products = np.zeros(weights.shape)
        for j in steps:
            products[: j + 1, j] = np.polynomial.polynomial.polyfromroots(line[:j])
        nodes[:, axis] = line[at]
        divided *= weights[at[:, None], at]
        expanded *= products[at[:, None], at]
    scaled = divided / abs(divided).sum(axis=1, keepdims=True)
    return Stencil(own, nodes, scaled, expanded @ divided)


def monomials(z: Array, powers: Array, orders: Array) -> Array:
    """Differentiate each monomial by each row of `orders`, at z (n, d): (n, orders, monomials)."""
    out, steps = np.ones((len(z), len(orders), len(powers))), np.arange(powers.max() + 1)
    factors = np.array([[math.perm(p, o) for p in steps] for o in range(orders.max() + 1)])
    tables = factors * z[..., None, None] ** (steps - np.arange(len(factors))[:, None]).clip(0)
    for axis in range(z.shape[1]):
        out *= tables[:, axis, orders[:, axis, None], powers[:, axis]]
    return out
