"""The hyperbolic half-plane with the metric of normal distributions, (dx² + 2dy²)/y²."""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import elementwise, inlined
from infogeo.numerics.logs import log_ratio

_ROOT2 = math.sqrt(2)


@inlined
def _hypot(a: float, b: float) -> float:
    """Give √(a² + b²) without overflow or a library call."""
    large = max(abs(a), abs(b))
    ratio = min(abs(a), abs(b)) / large
    return large * math.sqrt(1 + ratio * ratio) if large > 0 else 0.0


@elementwise
def distance(shift: float, y0: float, y1: float, rise: float) -> float:
    """Give the distance from (x, y0) to (x + shift, y1), with rise = y1 − y0."""
    direct, mirrored = _hypot(shift / _ROOT2, rise), _hypot(shift / _ROOT2, y1 + y0)
    base = 2 * math.sqrt(y0) * math.sqrt(y1)
    excess = direct + direct * (direct / (mirrored + base))  # direct + mirrored − base
    return 2 * _ROOT2 * log_ratio(base + excess, base, excess) if excess < np.inf else np.nan


def geodesic(x0: Array, y0: Array, x1: Array, y1: Array, t: Array) -> tuple[Array, Array]:
    """Give the point at time t, which may lie outside [0, 1]."""
    # Start from the nearer end: an error in the direction grows exponentially along the way.
    swap = t > 0.5
    x, shift = np.where(swap, x1, x0), np.where(swap, x0 - x1, x1 - x0)
    y, other = np.where(swap, y1, y0), np.where(swap, y0, y1)
    arc = np.where(swap, 1 - t, t) * distance(shift, y, other, other - y) / _ROOT2

    # The sine and cosine of half the angle from straight up; the smaller comes from the product.
    scale = np.hypot(shift / _ROOT2, y + other)
    across = shift / _ROOT2 / scale
    up = across * across + (other - y) / scale * ((other + y) / scale)
    across = 2 * (y / scale) * across
    norm = np.hypot(across, up)
    up, across = np.where(norm > 0, up / norm, 1), np.where(norm > 0, across / norm, 0)
    larger = np.sqrt((1 + abs(up)) / 2)
    smaller = abs(across) / (2 * larger)
    sine, cosine = np.where(up > 0, smaller, larger), np.where(up > 0, larger, smaller)

    growth = np.exp(arc / 2)
    height = np.where(arc == 0, y, y / ((sine * growth) ** 2 + (cosine / growth) ** 2))
    return x + _ROOT2 * height * (across * np.sinh(arc)), height
