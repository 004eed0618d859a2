"""Raking: find the cells that can be positive, and scale those."""

import contextlib

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.margins import Curvature, Margins
from infogeo.numerics.scaling import SLACK, Unattainable, lowered, scale, scale_logs
from infogeo.numerics.transport import usable_cells


def fit_margins(
    seed: Array, has_zeros: bool, margins: Margins, targets: Array, tolerance: float
) -> Array:
    """Give the table nearest to the seed, or raise `Unattainable`. Shared sums must agree."""
    if has_zeros or not targets.all():
        try:
            table, allowed = _fit_within(seed > 0, seed, margins, targets, tolerance)
        except Unattainable as clash:  # its proof has left out the cells under targets of zero
            clash.proof = lowered(clash.proof, seed > 0, margins, targets)
            raise
        if _suits_flow(margins):
            return table
    else:
        table, allowed = scale(seed, margins, targets, tolerance), np.array(True)
        if margins.are_disjoint:  # then the product of the margins has no zeros
            return table
    if not (allowed & (table <= 100 * tolerance * targets.max())).any():
        return table

    # Small cells may be on their way to zero. If the margins can be met on the face that the
    # others span, they are; and if that face is the whole table, they are not.
    for share in (1e-3, 1e-6, 1e-9):
        with contextlib.suppress(Unattainable, ConvergenceError):
            face = _face(table > share * margins.spread(targets, np.minimum), allowed, margins)
            if (face == allowed).all():
                break
            return _fit_within(face, seed, margins, targets, tolerance)[0]
    return table


def _suits_flow(margins: Margins) -> bool:
    # The time of a flow grows as the square of the longer side.
    return margins.is_matrix and max(margins.shape) <= 2000 * min(margins.shape)


def _fit_within(
    allowed: Array, seed: Array, margins: Margins, targets: Array, tolerance: float
) -> tuple[Array, Array]:
    """Give a table that is zero outside the allowed cells, and those of them that are left."""
    if not targets.all():
        allowed = allowed & margins.under(targets)
    is_empty = (targets > 0) & ~margins.sums(allowed)
    if is_empty.any():
        raise Unattainable(1.0 * (np.arange(margins.size) == is_empty.argmax()))
    if not allowed.any():
        return np.zeros(seed.shape), allowed
    if _suits_flow(margins):
        allowed = usable_cells(allowed, targets, SLACK * tolerance)
    return scale(seed * allowed, margins, targets, tolerance), allowed


def _face(inside: Array, allowed: Array, margins: Margins) -> Array:
    """Give the allowed cells that are positive in some table with the margins of `inside`.

    That depends on the two patterns alone, so it is settled on tables of ones. A cell is ruled
    out only by a z = Aᵀy that is zero inside, nowhere positive, and negative there.
    """
    counts, tolerance = margins.sums(1.0 * inside), max(1e-12, margins.rounding)
    allowed = allowed & margins.under(counts)
    if np.array_equal(inside, allowed):
        return allowed
    logs = np.log(1.0 * allowed)
    scale_logs(logs, margins, counts, tolerance)
    inside = inside | (logs > np.log(1e-6))
    if np.array_equal(inside, allowed):
        return allowed
    # The logarithms are of the form Aᵀθ. What the cells inside do not explain has run off.
    logs[~allowed] = 0
    damping = 1e-11 * (1 + counts)
    fit = Curvature(margins).solve(1.0 * inside, damping, margins.sums(inside * logs), tolerance)
    z = allowed * (logs - margins.spread(fit))
    return allowed & (z > -0.1) if z.max() < 1e-3 else allowed
