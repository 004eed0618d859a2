"""Exact operations on floats, for compiled code."""

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import inlined

_SMALLEST_NORMAL = 2.0**-1022
_ONE_BITS = 1023 << 52
_FRACTION_BITS = (1 << 52) - 1


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Give a + b rounded, and the error of that rounding."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@inlined
def argmax(values: Array) -> int:
    top = 0
    for j in range(1, len(values)):
        top = j if values[j] > values[top] else top
    return top


@inlined
def split(x: float) -> tuple[float, float]:
    """Give m in [1, 2) and an integer e such that x = m·2^e, for x > 0."""
    subnormal = x < _SMALLEST_NORMAL
    bits = np.float64(x * (2.0**54 if subnormal else 1.0)).view(np.int64)
    mantissa = np.int64(bits & _FRACTION_BITS | _ONE_BITS).view(np.float64)
    # AVX2 cannot convert 64-bit integers, so the exponent is laid into the last bits of 2^52.
    exponent = np.int64(bits >> 52 & 2047 | 1075 << 52).view(np.float64)
    return mantissa, exponent - (2.0**52 + 1077 if subnormal else 2.0**52 + 1023)


@inlined
def power_of_two(exponent: float) -> float:
    """Give 2^exponent for a whole number in [−1022, 1023]."""
    return np.int64(np.float64(exponent + (2.0**52 + 1023)).view(np.int64) << 52).view(np.float64)
