"""Where the nodes of panels lie, and what to do about those that float64 cannot hold.

Near an end at 1, beyond 1e-300, or on a narrow peak far from zero, the rounding of x matters. The
values at the true node then come from those at the rounded x and at two floats nearby.
"""

import math
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.panels import LOG, NUDGE, WHOLE, Panels

# The last node of a tail to infinity looks this far out, to see growth that starts late.
_FAR_NUDGE = 1e-20


class Stencil(NamedTuple):
    """One row for each node that is missed."""

    probes: Array  # two more values of x
    steps: Array  # from the rounded x to each probe, in r or in log r
    miss: Array  # from the rounded x to the node
    is_far: Array  # true beyond the last float


class Nodes(NamedTuple):
    x: Array
    log_speed: Array  # log|dx/dt|
    log_r: Array
    places: Array  # the row of each node in the stencil, or −1
    stencil: Stencil


def place(panels: Panels, t: Array, integer: bool, least: float) -> Nodes:
    """Find the nodes at t in each panel, keeping r between `least` and its inverse."""
    if t.ndim > 1 or len(panels.owner) < 64:
        return _place(panels, t, integer, least)
    # Owners split their panels in the same way, so few of a large batch differ.
    keys = np.stack(panels[1:], axis=-1)
    _, first, copies = np.unique(keys.view(f"V{keys[0].nbytes}")[:, 0], True, True)
    *arrays, stencil = _place(panels.take(first), t, integer, least)
    x, log_speed, log_r, places = (np.take(array, copies, axis=0) for array in arrays)
    return Nodes(x, log_speed, log_r, places, stencil)


def _place(panels: Panels, t: Array, integer: bool, least: float) -> Nodes:
    _, anchor, sign, log_reach, kind, inner, outer = (column[:, None] for column in panels)
    is_log, is_tail, span = kind == LOG, np.isinf(outer), inner - outer
    log_t = np.log(np.where((t == NUDGE) & (outer == np.inf), _FAR_NUDGE, t))
    position = np.where(is_tail, inner - np.sign(outer) * log_t, outer + span * t)
    log_r = np.where(is_log, position, np.log(position))
    log_speed = np.where(is_log, log_r, 0) + np.where(is_tail, -log_t, np.log(abs(span)))
    nearest = np.maximum(least, np.spacing(abs(anchor)))
    ideal = np.where(is_log, np.exp(position), position)
    r = np.where(is_log, ideal.clip(nearest, 1 / least), ideal)
    x = anchor + sign * np.where(kind == WHOLE, np.floor(r), r)
    x = np.round(x) if integer else x

    # Of the two orders of subtraction, the one that starts with the larger term is exact.
    held = sign * (x - anchor)
    beyond = np.where(outer > abs(anchor), sign * x - outer - sign * anchor, held - outer)
    miss = np.where(is_log, log_r - np.log(held), span * t - beyond)
    noticed = abs(miss) > 1e-13 * np.where(is_log, 1 + abs(log_r), abs(span))
    index = rows, _ = np.nonzero(noticed & (kind != WHOLE))
    places = np.full(x.shape, -1)
    places[index] = np.arange(len(rows))

    start, miss, is_log = x[index][:, None], miss[index], is_log[rows]
    anchor, sign, held = anchor[rows], sign[rows], held[index][:, None]
    is_far, spacing = (r != ideal)[index][:, None], np.spacing(abs(start))
    wide = np.where(held <= 2 * spacing, math.log(4), (log_reach[rows] - np.log(held)) / 8)
    log_step = np.where(is_far, wide, np.maximum(1e-3, np.log1p(2 * spacing / held)))
    step = np.maximum(1e-3 * abs(span[rows]), spacing) + integer
    probes = np.where(
        is_log, anchor + sign * held * np.exp(log_step * [1, 2]), start + sign * step * [1, 2]
    )
    probes = np.round(probes) if integer else probes
    steps = np.where(is_log, np.log(sign * (probes - anchor) / held), sign * (probes - start))
    return Nodes(x, log_speed, log_r, places, Stencil(probes, steps, miss, is_far[:, 0]))


def correction(stencil: Stencil, here: Array, there: Array) -> Array:
    """Give what to add to values at the rounded x, from those at the probes.

    Beyond the last float, only a straight line in log r is continued: the logarithm of a power
    law. Anything else is unknown there, and becomes NaN.
    """
    near, far = stencil.steps.T
    slope = (there[..., 0] - here) / near
    bend = ((there[..., 1] - there[..., 0]) / (far - near) - slope) / far
    is_straight = abs(bend * near * far) <= 1e-4 + 1e-12 * abs(here)
    curved = np.nan_to_num(stencil.miss * (slope + (stencil.miss - near) * bend), False, 0, 0, 0)
    change = np.where(stencil.is_far, np.where(is_straight, stencil.miss * slope, np.nan), curved)
    return np.where(np.isinf(here), 0, change)
