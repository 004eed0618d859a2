"""The state of a categorical distribution, which keeps the digits of the chart it was given in.

It is all k probabilities; what rounding took from the last, if that was found from the others; and
the k logits, which are NaN unless they were given.
"""

import numpy as np

from infogeo.core.point import State
from infogeo.numerics import Array, simplex
from infogeo.numerics.arrays import log_shares, softmax


def from_probs(probs: Array, error: Array | float = 0.0) -> State:
    return probs, np.asarray(error), np.full(probs.shape[-1], np.nan)


def from_logits(logits: Array) -> State:
    return softmax(logits)[0], np.zeros(()), logits


def log_probs(state: State) -> Array:
    probs, _, logits = state
    of_logits = (
        logits - logits.max(axis=-1, keepdims=True) + np.log(probs.max(axis=-1, keepdims=True))
    )
    return np.where((probs < simplex.UNDERFLOW) & ~np.isnan(logits), of_logits, log_shares(probs))


def operands(p: State, q: State) -> State:
    """Give the operands of a kernel of `simplex`. Two single points have no copying to save."""
    return p + q if p[0].ndim == q[0].ndim == 1 else _lean(p) + _lean(q)


def _lean(state: State) -> State:
    """Leave out logits that no point of the batch has, to save copying them."""
    probs, error, logits = state
    return probs, error, logits[..., :0] if np.isnan(logits[..., 0]).all() else logits
