"""From logits to probabilities, which may have caps, at a point and along a line."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax

# Caps that fall short of one by no more than this are taken to fill it.
SHORTFALL = 1e-14
# How far above the total, in nats, one step may safely lift a row.
_CLIMB = 8


class Weights(NamedTuple):
    """probs = min(caps, exp(logits − level)). A capped logit's pressure is its excess."""

    probs: Array
    level: float
    pressures: Array | float = 0.0


def weigh(logits: Array, caps: Array | None) -> Weights:
    if caps is None:
        probs, total = softmax(logits)
        return Weights(probs, float(total))
    excesses = logits - np.log(caps)
    order, room = _fill(excesses, caps)
    others = np.delete(logits, order)
    beyond = softmax(others)[1] if len(others) else -np.inf
    # The level at which the rest fill the room, if all the rows before each one are capped.
    levels = np.logaddexp.accumulate(np.r_[beyond, logits[order[::-1]]])[:0:-1] - np.log(room)
    is_free = excesses[order] <= levels
    count = is_free.argmax() if is_free.any() else len(order) - 1
    is_capped = np.zeros(len(caps), bool)
    is_capped[order[:count]] = True
    probs, total = softmax(np.where(is_capped, -np.inf, logits))
    probs = np.where(is_capped, caps, np.minimum(probs * room[count], caps))
    level = float(total - np.log(room[count]))
    return Weights(probs, level, np.maximum(excesses - level, 0) * is_capped)


def line_search(
    logits: Array, here: Weights, caps: Array | None, change: Array, decrement: float, bend: float
) -> tuple[float, Array, Weights]:
    """Take a Newton step on the dual, or the share of it at which the dual stops falling.

    `change` is the step in the logits, less its mean, and `bend` the second derivative of the
    dual's other terms. Give the share, and the logits and weights there.
    """
    logits, rises = logits - here.level, change * (here.pressures == 0)
    highest = rises.max()
    safe = min(1, 1 / (rises / (_CLIMB - np.minimum(logits, 0))).max()) if highest > _CLIMB else 1
    # A row that climbs too far takes all the weight. With caps, it only costs the logits' digits.
    low, high = 0.0, safe
    if caps is not None and safe < 1:
        high = min(1, 10 * (100 + np.ptp(logits)) / np.ptp(change))
    length = high
    for _ in range(100):
        there = weigh(trial := logits + length * change, caps)
        # The slope, unlike the value, is not lost in rounding.
        slope = (there.probs - here.probs) @ change + length * bend - decrement
        is_quadratic = length * highest < 0.5 and (caps is None or slope < decrement / 4 + 1e-28)
        is_whole = length == high and (slope < 0 or is_quadratic)
        if is_whole or -0.3 * decrement < slope <= 0 or high - low < 1e-9 * high:
            return length, trial, there
        low, high = (length, high) if slope < 0 else (low, length)
        length = np.sqrt(low * high) if low else min(high / 2, safe)
    raise FloatingPointError


def highest_weights(heights: Array, caps: Array | None) -> tuple[Array, Array]:
    """Give the rows, highest first, and their probabilities, that have the greatest mean height."""
    if caps is None:
        return np.array([heights.argmax()]), np.ones(1)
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
