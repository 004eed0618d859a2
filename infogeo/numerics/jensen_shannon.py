"""The Jensen–Shannon divergence in any dimension, from Z(t) = ∫ p^t·q^(1 − t) at complex t.

    JS = 2 ∫₀^∞ (1 − Re Z(½ + is)) · sech(πs)/(1 + 4s²) ds

This holds at each x on its own, where only p(x)/q(x) matters. The trapezoid rule here is right to
1e-11 at every such ratio, and so for every pair of distributions. That leaves the rounding of Z.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.compiled import inlined

_STEP = 0.1
_NODES = _STEP * np.arange(90)
_WEIGHTS = np.where(_NODES > 0, 2, 1) * _STEP / np.cosh(np.pi * _NODES) / (1 + 4 * _NODES**2)
_TOLERANCE = 1e-9
_ROUNDING = 2e-15


@inlined
def integrate(exponent: Callable[..., tuple[complex, float]], arguments: tuple[Any, ...]) -> float:
    """Give JS, or NaN if rounding may have spoiled it, in compiled code.

    `exponent(t, *arguments)` gives −log Z(t), and the size of the terms that cancelled in it.
    """
    total = doubt = 0.0
    for k in range(len(_NODES)):
        value, cancelled = exponent(complex(0.5, _NODES[k]), *arguments)
        shortfall = -math.expm1(-value.real)
        if shortfall == 1:  # whatever the phase is
            total += _WEIGHTS[k]
        else:
            turn = 2 * math.sin(value.imag / 2) ** 2
            total += _WEIGHTS[k] * (shortfall + (1 - shortfall) * turn)
            doubt += _WEIGHTS[k] * (1 - shortfall) * (cancelled + abs(value))
    return min(total, math.log(2)) if _ROUNDING * doubt <= _TOLERANCE * total else np.nan


def checked(divergence: Callable[..., Array]) -> Callable[..., Array]:
    """Make a function that runs `integrate` raise where that fails."""

    @functools.wraps(divergence)
    def function(*arguments: Array) -> Array:
        values = divergence(*arguments)
        if np.isnan(values).any():
            where = tuple(map(int, np.argwhere(np.isnan(values))[0]))
            raise ConvergenceError(
                f"the Jensen–Shannon divergence could not be found to {_TOLERANCE:g}"
                + (f" for entry {where}" if where else "")
                + ": the parameters are too extreme for float64"
            )
        return values

    return function
