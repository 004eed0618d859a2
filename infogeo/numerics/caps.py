"""From logits to probabilities, which may have caps."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax

# Caps that fall short of one by no more than this are taken to fill it.
SHORTFALL = 1e-14


class Weights(NamedTuple):
    """probs = min(caps, exp(logits − level)). They maximise p·logits + entropy, at `value`."""

    probs: Array
    level: float
    value: float
    is_capped: Array | None = None


def weigh(logits: Array, caps: Array | None) -> Weights:
    probs, total = softmax(logits)
    if caps is None:
        return Weights(probs, float(total), float(total))
    pressures = logits - np.log(caps)
    order, room = _fill(pressures, caps)
    others = np.delete(logits, order)
    beyond = softmax(others)[1] if len(others) else -np.inf
    # The level at which the rest fill the room, if all the rows before each one are capped.
    levels = np.logaddexp.accumulate(np.r_[beyond, logits[order[::-1]]])[:0:-1] - np.log(room)
    is_free = pressures[order] <= levels
    count = is_free.argmax() if is_free.any() else len(order) - 1
    capped, is_capped = order[:count], np.zeros(len(caps), bool)
    is_capped[capped] = True
    probs, total = softmax(np.where(is_capped, -np.inf, logits))
    probs = np.where(is_capped, caps, np.minimum(probs * room[count], caps))
    level = float(total - np.log(room[count]))
    return Weights(probs, level, level + caps[capped] @ (pressures[capped] - level), is_capped)


def highest_weights(heights: Array, caps: Array | None) -> tuple[Array, Array]:
    """Give the rows, highest first, and their probabilities, that have the greatest mean height."""
    if caps is None:
        return heights.argmax(keepdims=True), np.ones(1)
    order, room = _fill(heights, caps)
    return order, np.r_[caps[order[:-1]], room[-1]]


def reach(heights: Array, caps: Array | None) -> float:
    """Give the greatest mean height."""
    rows, probs = highest_weights(heights, caps)
    return float(probs @ heights[rows])


def _fill(heights: Array, caps: Array) -> tuple[Array, Array]:
    """Give the fewest highest rows whose caps sum to one, and what is left of one before each."""
    most = int(min(len(caps), 2 + 1 / max(caps.min(), 1 / len(caps))))
    order = np.argpartition(-heights, most - 1)[:most]
    order = order[np.argsort(-heights[order])]
    room = (1 - np.cumsum(np.r_[0, caps[order[:-1]]], dtype=np.longdouble)).astype(float)
    count = np.count_nonzero(room > SHORTFALL)
    return order[:count], room[:count]
