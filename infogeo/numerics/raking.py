"""Raking: find the cells that can be positive, and scale those."""

import contextlib

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.margins import Curvature, Margins
from infogeo.numerics.scaling import SLACK, Unattainable, lowered, scale
from infogeo.numerics.transport import usable_cells


def fit_margins(
    seed: Array, has_zeros: bool, margins: Margins, targets: Array, tolerance: float
) -> Array:
    """Give the table nearest to the seed, or raise `Unattainable`. Shared sums must agree."""
    listed = [axis for axes in margins.axes for axis in axes]
    if not has_zeros and targets.all() and len(listed) == len(set(listed)):
        return scale(seed, margins, targets, tolerance)  # the margins' product has no zeros
    try:
        table = _fit_within(seed > 0, seed, margins, targets, tolerance)
    except Unattainable as clash:  # its proof has left out the cells under targets of zero
        raise Unattainable(
            lowered(clash.proof, seed > 0, margins, targets), clash.nearest
        ) from None
    if margins.is_matrix:
        return table

    allowed = (seed > 0) & margins.spread(targets > 0, np.logical_and)
    if table.min(where=allowed, initial=np.inf) > 100 * tolerance * targets.max():
        return table
    # Small cells may be on their way to zero. If the margins can be met on the face that the
    # others span, they are; and if that face is the whole table, they are not.
    for share in (1e-3, 1e-6, 1e-9):
        face = _face(table > share * margins.spread(targets, np.minimum), allowed, margins)
        if np.array_equal(face, allowed):
            break
        with contextlib.suppress(Unattainable, ConvergenceError):
            return _fit_within(face, seed, margins, targets, tolerance)
    return table


def _fit_within(
    allowed: Array, seed: Array, margins: Margins, targets: Array, tolerance: float
) -> Array:
    if not targets.all():
        allowed = allowed & margins.spread(targets > 0, np.logical_and)
    is_empty = (targets > 0) & ~margins.sums(allowed)
    if is_empty.any():
        raise Unattainable(1.0 * (np.arange(margins.size) == is_empty.argmax()))
    if not allowed.any():
        return np.zeros(seed.shape)
    if margins.is_matrix:
        allowed = usable_cells(allowed, targets, SLACK * tolerance)
    return scale(seed * allowed, margins, targets, tolerance)


def _face(inside: Array, allowed: Array, margins: Margins) -> Array:
    """Give the allowed cells that are positive in some table with the margins of `inside`.

    That depends on the two patterns alone, so it is settled on tables of ones. A cell is ruled
    out only by a z = Aᵀy that is zero inside, nowhere positive, and negative there.
    """
    counts, tolerance = margins.sums(1.0 * inside), 1e-12
    allowed = allowed & margins.spread(counts > 0, np.logical_and)
    if np.array_equal(inside, allowed):
        return allowed
    table = scale(1.0 * allowed, margins, counts, tolerance)
    inside = inside | (table > 1e-6)
    if np.array_equal(inside, allowed):
        return allowed
    # The logarithms are of the form Aᵀθ. What the cells inside do not explain has run off.
    logs = np.log(table, where=allowed, out=np.zeros(table.shape))
    damping = 1e-11 * (1 + counts)
    fit = Curvature(margins).solve(1.0 * inside, damping, margins.sums(inside * logs), tolerance)
    z = allowed * (logs - margins.spread(fit))
    return allowed & (z > -0.1) if z.max() < 1e-3 else allowed
