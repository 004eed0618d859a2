"""Differences and sums of angles, which keep their digits across ±π and over many turns."""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import elementwise, fma, horner
from infogeo.numerics.floats import two_sum

# Three floats that sum to 2π.
_TURN = (2 * math.pi, 2.4492935982947064e-16, -5.989539619436679e-33)
# Up to here float64 can count the turns in an angle.
_REACH = 1e14
# Taylor's series of sin(x)/x in x², for |x| up to a little over π/2.
_SINC = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(11)))


def within_reach(angles: Array) -> Array:
    """Take the turns out of those angles that are too large for `difference`."""
    far = abs(angles) > _REACH
    if not far.any():
        return angles
    return np.where(far, np.arctan2(np.sin(angles), np.cos(angles)), angles)


@elementwise
def difference(a: float, b: float) -> float:
    """Give a − b less the nearest number of whole turns."""
    gap, error = two_sum(a, -b)
    turns = np.rint(gap * (1 / _TURN[0]))
    gap, error = two_sum(fma(-turns, _TURN[0], gap), error)
    return fma(-turns, _TURN[1], gap) + fma(-turns, _TURN[2], error)


@elementwise
def scaled_versine(scale: float, a: float, b: float) -> float:
    """Give scale·(1 − cos(a − b))."""
    half = difference(a, b) / 2
    sine = half * horner(_SINC, (half * half,))[0]
    return scale * sine * (2 * sine)


def resultant(angles: Array, lengths: Array) -> tuple[Array, Array, Array]:
    """Add vectors along the first axis. Give the sum's angle and length, and their angles from it.

    All is measured from the longest vector, so that nothing is lost where the angles are close.
    """
    angles, lengths = np.broadcast_arrays(angles, lengths)
    origin = np.take_along_axis(angles, abs(lengths).argmax(axis=0, keepdims=True), axis=0)[0]
    offsets = difference(angles, origin)
    along, across = ((lengths * part(offsets)).sum(axis=0) for part in (np.cos, np.sin))
    turn = np.arctan2(across, along)
    return origin + turn, np.hypot(along, across), offsets - turn
