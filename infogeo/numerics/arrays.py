"""Small operations on batches of arrays."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from infogeo.numerics import Array


def vector(*entries: Array | float) -> Array:
    """Stack entries, which broadcast, along a new last axis."""
    return np.stack(np.broadcast_arrays(*entries), axis=-1)


def matrix(*rows: tuple[Array | float, ...]) -> Array:
    """Arrange entries, which broadcast, along two new last axes."""
    entries = vector(*(entry for row in rows for entry in row))
    return entries.reshape(*entries.shape[:-1], len(rows), len(rows[0]))


def outer(a: Array, b: Array) -> Array:
    return a[..., :, None] * b[..., None, :]


def applied(tensor: Array, u: Array, v: Array) -> Array:
    """Give a tensor of order 3 with two vectors in its last places."""
    return np.matvec(np.matvec(tensor, v[..., None, :]), u)


def plane_products(u: Array, v: Array) -> tuple[Array, Array, Array]:
    """Give u₀v₀, u₀v₁ + u₁v₀ and u₁v₁: all that a symmetric form on a plane depends on."""
    (a, b), (c, d) = (u[..., 0], u[..., 1]), (v[..., 0], v[..., 1])
    return a * c, a * d + b * c, b * d


def with_diagonal(off_diagonal: Array, diagonal: Array) -> Array:
    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], off_diagonal)


def blend(a: Array, b: Array, t: Array) -> Array:
    """Give (1 − t)·a + t·b, exactly a and b at the ends, and even where they are infinite."""
    return np.where((t == 0) | (a == b), a, np.where(t == 1, b, (1 - t) * a + t * b))


def average(values: Array, shares: Array | None) -> Array:
    """Average over the first axis. `shares` sum to one, and may span more of the leading axes."""
    if shares is None:
        return values.mean(axis=0)
    return (leading(shares, values) * values).sum(axis=0)


def fine_average(x: Array, shares: Array | None, lost: Array | float = 0.0) -> tuple[Array, Array]:
    """Give the mean of x + lost, which is exact for constant data, and what its rounding lost."""
    rough = average(x, shares)
    rest = average(x - rough + lost, shares)
    mean = rough + rest
    return mean, rough - mean + rest


def leading(values: Array, other: Array) -> Array:
    """Make `values` broadcast against the first axes of `other`."""
    return values.reshape(values.shape + (1,) * (other.ndim - values.ndim))


def blanked(arrays: tuple[Array, ...], where: Array) -> tuple[Array, ...]:
    """Put NaN in arrays where a mask on their first axes is true."""
    return tuple(np.where(leading(where, a), np.nan, a) for a in arrays) if where.any() else arrays


def sum_of_others(values: Array) -> Array:
    """Give, for each entry, the sum of the others along the last axis, without subtracting."""
    others = np.zeros(values.shape)
    others[..., 1:] += np.cumsum(values[..., :-1], axis=-1)
    others[..., :-1] += np.cumsum(values[..., :0:-1], axis=-1)[..., ::-1]
    return others


def log_shares(shares: Array) -> Array:
    """Give the logarithms of numbers that sum to one; that of a large one comes from the rest."""
    return np.where(shares > 0.5, np.log1p(-sum_of_others(shares)), np.log(shares))


def joined(*vectors: Array) -> Array:
    """Lay vectors, whose batch axes broadcast, end to end."""
    shape = np.broadcast_shapes(*(v.shape[:-1] for v in vectors))
    return np.concatenate([np.broadcast_to(v, shape + v.shape[-1:]) for v in vectors], axis=-1)


def spread_out(values: Array | float, mask: Array) -> Array:
    """Put values where a mask is true, and zeros elsewhere."""
    whole = np.zeros(len(mask))
    whole[mask] = values
    return whole


def block_diagonal(blocks: Sequence[Array]) -> Array:
    corners = np.cumsum([(0, 0), *(block.shape[-2:] for block in blocks)], axis=0)
    out = np.zeros((*np.broadcast_shapes(*(b.shape[:-2] for b in blocks)), *corners[-1]))
    for block, ((top, left), (bottom, right)) in zip(blocks, pairwise(corners), strict=True):
        out[..., top:bottom, left:right] = block
    return out


def softmax(logits: Array) -> tuple[Array, Array]:
    """Give exp(logits) as shares along the last axis, and the logarithm of their total."""
    top = logits.max(axis=-1, keepdims=True)
    weights = logits - top
    total = np.exp(weights, out=weights).sum(axis=-1, keepdims=True)
    weights /= total
    return weights, (top + np.log(total))[..., 0]


def flat(values: Array) -> Array:
    """Join all axes but the first."""
    return values.reshape(len(values), math.prod(values.shape[1:]))


def taken(values: Array, rows: Array) -> Array:
    """Take some rows, unless there is only one, which broadcasts."""
    return values if len(values) == 1 else values[rows]


def length(vectors: Array, axis: int = -1) -> Array:
    """Give Euclidean lengths, whose squares need not be floats, with nothing to compile."""
    vectors = vectors if axis == -1 else np.moveaxis(vectors, axis, -1)
    lengths = np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))
    if (is_extreme := (lengths < 1e-140) | (lengths == np.inf)).any():
        lengths[is_extreme] = np.hypot.reduce(vectors[is_extreme], -1, initial=0.0)
    return lengths
