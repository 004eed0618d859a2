"""Derivatives of a function of a vector, by extrapolating differences. They choose their step."""

import itertools
from collections.abc import Callable

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array

# The error that may be left: in a slope, against √curvature; in a curvature, against itself.
TOLERANCE = 1e-6
_EPSILON = np.finfo(float).eps
_LEVELS, _ORDER = 24, 6

Function = Callable[[Array], float]


def gradient(function: Function, x: Array) -> Array:
    """Differentiate a convex function, which is not finite outside its domain."""
    moves = _moves(function, x)
    return np.array([_along(function, x, move)[0] for move in moves]) / moves.diagonal()


def hessian(function: Function, x: Array) -> Array:
    """Differentiate a convex function twice."""
    moves = _moves(function, x)
    own = np.array([_along(function, x, move)[1] for move in moves])
    # Mixed terms come from diagonal moves, to which both coordinates contribute alike.
    scales = np.sqrt(own.min() / own)
    moves, out = moves * scales, np.diag(own * scales**2)
    for i, j in itertools.combinations(range(len(x)), 2):
        both = _along(function, x, moves[i] + moves[j], floor=own.min())[1]
        out[i, j] = out[j, i] = both / 2 - own.min()
    return out / moves.diagonal() / moves.diagonal()[:, None]


def _moves(function: Function, x: Array) -> Array:
    """Find a move along each axis that stays in the domain, and bends the function noticeably."""
    here, moves = function(x), np.diag(2.0 ** np.frexp(x)[1])
    wanted = max(0.1, 1e-3 * abs(here))

    def bend(step: Array) -> float:
        return function(x + step) + function(x - step) - 2 * here

    for move in moves:
        for _ in range(100):
            if not abs(bend(4 * move)) < wanted:
                break
            move *= 4
        # Across a pole a formula may be finite again, but it does not look like a parabola.
        for _ in range(1000):
            whole, half = bend(move), bend(move / 2)
            if whole < 16 * wanted and 3 * half <= whole <= 5 * half:
                break
            move /= 2
    return moves


def _along(function: Function, x: Array, move: Array, floor: float = 0.0) -> tuple[float, float]:
    """Give the first two derivatives along `move`: the best entries of Richardson's table."""
    here, previous = function(x), np.empty((0, 2))
    # Terms that cancel inside the function make it noisier than its size suggests.
    nearby = [function(x + k * 2.0**-20 * move) for k in range(8)]
    jitter = abs(np.diff(nearby, 3)).max() / 4
    best, errors = np.full(2, np.nan), np.full(2, np.inf)
    for level in range(_LEVELS):
        h = 2.0**-level
        ahead, behind = function(x + h * move), function(x - h * move)
        noise = max(jitter, _EPSILON * (abs(ahead) + abs(behind))) * np.array([1 / h, 4 / h**2])
        if (noise > errors).all():
            break
        row = [np.array([(ahead - behind) / (2 * h), (ahead + behind - 2 * here) / h**2])]
        for order, coarser in enumerate(previous[:_ORDER], 1):
            row.append(row[-1] + (row[-1] - coarser) / (4**order - 1))
            error = np.maximum(abs(row[-1] - coarser) / 4, noise)
            best, errors = np.where(error < errors, row[-1], best), np.fmin(error, errors)
        previous = np.array(row)
    size = max(best[1], floor)
    if not (errors <= TOLERANCE * np.array([np.sqrt(size) + abs(best[0]), size])).all():
        raise ConvergenceError(
            f"the derivatives at {x} could not be found to {TOLERANCE:g}: the function is not "
            "smooth and convex there, or rounding hides its curvature"
        )
    return best[0], best[1]
