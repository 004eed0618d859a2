"""Piecewise polynomial paths.

A path is an array (elements, MODES, d), with the widths in time of its elements. On each, the first
and last modes are the positions of its ends, and those between are integrals of Legendre
polynomials. So neighbours share one mode, and equations for a path are block tridiagonal.
"""

import numpy as np
from numpy.polynomial import legendre

from infogeo.numerics import Array
from infogeo.numerics.compiled import inlined

MODES = 8
NODES = 9


def _mode_series() -> Array:
    """Give each mode's Legendre coefficients in 2u − 1, one mode to a column."""
    series = np.zeros((MODES, MODES))
    series[:2, 0], series[:2, -1] = (0.5, -0.5), (0.5, 0.5)
    for k in range(1, MODES - 1):
        series[[k - 1, k + 1], k] = np.array([-1, 1]) / (4 * k + 2)
    return series


_SERIES = _mode_series()


def basis(u: Array) -> Array:
    """Evaluate the modes at times u in [0, 1], along a new last axis."""
    return (legendre.legvander(2 * u - 1, MODES - 1) @ _SERIES).reshape(*u.shape, MODES)


# Gauss's rule on [0, 1], and the modes and their slopes at its nodes.
_roots, _weights = legendre.leggauss(NODES)
TIMES, WEIGHTS = (_roots + 1) / 2, _weights / 2
VALUES = basis(TIMES)
SLOPES = legendre.legvander(_roots, MODES - 2) @ legendre.legder(_SERIES, scl=2)
# From values at the nodes: their Legendre coefficients, and their integrals from 0 to each node.
SPECTRUM = np.linalg.inv(legendre.legvander(_roots, NODES - 1))
INTEGRALS = legendre.legvander(_roots, NODES) @ legendre.legint(SPECTRUM, lbnd=-1, scl=0.5)
_HALVES = np.stack([np.linalg.pinv(VALUES) @ basis(TIMES / 2 + start) for start in (0, 0.5)])


def at_nodes(paths: Array) -> tuple[Array, Array]:
    """Give the positions, and the velocities as if each element took unit time."""
    moves = paths[..., 1:, :].copy()
    moves[..., -1, :] -= paths[..., 0, :]  # which is exact, unlike a sum over both ends
    return paths[..., :1, :] + VALUES[:, 1:] @ moves, SLOPES[:, 1:] @ moves


def bisect(paths: Array, widths: Array, chosen: Array) -> tuple[Array, Array]:
    """Give the same paths with the chosen elements cut in two; equally many in every path."""
    halves = _HALVES @ paths[:, :, None]
    # Rounding must neither open gaps nor move the ends.
    halves[:, :, 0, 0], halves[:, :, 1, -1] = paths[:, :, 0], paths[:, :, -1]
    halves[:, :, 1, 0] = halves[:, :, 0, -1]
    if chosen.all():
        return halves.reshape(len(paths), -1, *paths.shape[2:]), (widths / 2).repeat(2, axis=1)
    halves[~chosen, 0] = paths[~chosen]
    kept = np.stack([np.ones_like(chosen), chosen], axis=-1)
    widths = np.repeat(widths / (1 + chosen), 1 + chosen.ravel()).reshape(len(paths), -1)
    return halves[kept].reshape(*widths.shape, *paths.shape[2:]), widths


@inlined
def back_substitute(systems: Array, step: Array, d: int) -> None:
    """Fill the step, (elements, MODES·d), from triangular equations. The path's ends stay put."""
    size, inner = MODES * d, (MODES - 1) * d
    for e in range(len(systems) - 1, -1, -1):
        for i in range(d):
            step[e, inner + i] = step[e + 1, i] if e + 1 < len(systems) else 0.0
        for k in range(inner - 1, -1, -1):
            value = systems[e, k, size]
            for j in range(size - 1, k, -1):
                value -= systems[e, k, j] * step[e, j]
            step[e, k] = value / systems[e, k, k] if e or k >= d else 0.0
