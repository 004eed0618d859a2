"""Exact operations on floats, for compiled code."""

from typing import Any

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import elementwise, fma, inlined

_SMALLEST_NORMAL = 2.0**-1022
_ONE_BITS = 1023 << 52
_FRACTION_BITS = (1 << 52) - 1


@inlined
def two_sum(a: float, b: float) -> tuple[float, float]:
    """Give a + b rounded, and the error of that rounding."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


@elementwise
def multiply_add(a: float, b: float, c: float) -> float:
    """Give a·b + c with a single rounding, for arrays too."""
    return fma(a, b, c)


@inlined
def argmax(values: Array) -> int:
    top = 0
    for j in range(1, len(values)):
        top = j if values[j] > values[top] else top
    return top


@inlined
def _bits(x: float) -> Any:
    return np.float64(x).view(np.int64)


@inlined
def _from_bits(bits: Any) -> float:
    return np.int64(bits).view(np.float64)


@inlined
def fold(x: float, low: float) -> tuple[float, float]:
    """Give m in [low, 2·low) and an integer e such that x = m·2^e. Both must be normal floats."""
    above = _bits(x) - _bits(low)
    # AVX2 cannot convert 64-bit integers, so the exponent is laid into the last bits of 2^52.
    exponent = _from_bits((above >> 52 & 4095) ^ (1075 << 52 | 2048)) - (2.0**52 + 2048)
    return _from_bits(_bits(low) + (above & _FRACTION_BITS)), exponent


@inlined
def split(x: float, moderate: bool = False) -> tuple[float, float]:
    """Give m in [1, 2) and an integer e such that x = m·2^e, for x > 0.

    Formulas split their operands only to keep clear of overflow and underflow, which can be half
    their work. A caller that knows x to be `moderate` gets it back whole, and the same results.
    """
    if moderate:
        return x, 0.0
    subnormal = x < _SMALLEST_NORMAL
    bits = _bits(x * (2.0**54 if subnormal else 1.0))
    exponent = _from_bits(bits >> 52 & 2047 | 1075 << 52)
    offset = 2.0**52 + 1077 if subnormal else 2.0**52 + 1023
    return _from_bits(bits & _FRACTION_BITS | _ONE_BITS), exponent - offset


@inlined
def power_of_two(exponent: float) -> float:
    """Give 2^exponent for a whole number in [−1022, 1023]."""
    return _from_bits(_bits(exponent + (2.0**52 + 1023)) << 52)
