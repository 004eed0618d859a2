"""The hyperbolic half-plane with the metric of normal distributions, (dx² + 2dy²)/y²."""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import elementwise, inlined, kernel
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


@kernel("(),(),(),()->(d)")
def _log(shift: Array, y0: Array, y1: Array, rise: Array, out: Array) -> None:
    for i in range(len(out)):
        scale = _hypot(shift[i] / _ROOT2, y0[i] + y1[i])
        sideways = shift[i] / _ROOT2 / scale
        across = 2 * (y0[i] / scale) * sideways
        up = sideways * sideways + rise[i] / scale * ((y1[i] + y0[i]) / scale)
        norm = _hypot(across, up)
        size = distance(shift[i], y0[i], y1[i], rise[i])
        out[i, 0], out[i, 1] = (across / norm * size, up / norm * size) if norm else (0.0, 0.0)


def log(shift: Array, y0: Array, y1: Array, rise: Array) -> Array:
    """Give the orthonormal components, across and up, of the velocity that `distance` measures."""
    return _log(shift, y0, y1, rise, d=2)


@kernel("(),(d)->(),()")
def exp(y: Array, u: Array, shift: Array, height: Array) -> None:
    """Give the move in x, and the new y."""
    for i in range(len(y)):
        size = _hypot(u[i, 0], u[i, 1])
        across, up = (u[i, 0] / size, u[i, 1] / size) if size else (0.0, 1.0)
        # The sine and cosine of half the angle from straight up; the smaller from their product.
        larger = math.sqrt((1 + abs(up)) / 2)
        smaller = abs(across) / (2 * larger)
        sine, cosine = (smaller, larger) if up > 0 else (larger, smaller)
        growth = math.exp(size / (2 * _ROOT2))
        height[i] = y[i] / ((sine * growth) ** 2 + (cosine / growth) ** 2)
        shift[i] = _ROOT2 * height[i] * (across * math.sinh(size / _ROOT2))
