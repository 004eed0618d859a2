"""Tilt weights q to p ∝ q·exp(θ·x) so that the rows x have given means, or prove that none do.

A target on the boundary of the rows' hull leaves only the rows on one face, and the same problem
on those. Inside, the quick solver goes first and the careful one takes what it gives up on.
"""

from functools import partial

import numpy as np

from infogeo.numerics import Array, careful_tilts, quick_tilts
from infogeo.numerics.arrays import spread_out
from infogeo.numerics.caps import SHORTFALL, weigh
from infogeo.numerics.equalities import ROUNDING, Problem, Refutation, Solution

# A logit this far below the others gives a weight of exactly zero.
_UNDERFLOW = 800


def solve(problem: Problem, start: Array | None = None) -> Solution | Refutation:
    """Take finite rows and a positive reference. `start` is a guess at θ."""
    if not len(problem.targets):
        probs = weigh(problem.log_reference(), problem.caps).probs
        return Solution(probs, problem.targets, problem.targets)
    if found := _by_single_columns(problem):
        return found
    caps, found = problem.caps, quick_tilts.attempt(problem._replace(caps=None), start)
    if caps is not None and isinstance(found, Solution) and (found.probs > caps).any():
        found = quick_tilts.attempt(problem, found.theta)
    if found:
        return found
    if problem.noise is None:
        return careful_tilts.descend(problem, partial(_on_face, problem))

    # Only the hard targets can clash or lie on a face.
    hard = solve(problem.part(None, problem.is_hard))
    if isinstance(hard, Refutation):
        return Refutation(spread_out(hard.direction, problem.is_hard))
    if hard.support is not None:
        return _on_face(problem, hard.support, spread_out(hard.escape, problem.is_hard))
    # Aim at the means that were reached, which agree with each other as the targets may not quite.
    reached = problem._replace(targets=problem.targets + spread_out(hard.miss, problem.is_hard))
    found = careful_tilts.descend(reached, partial(_on_face, reached))
    assert isinstance(found, Solution)
    return found._replace(miss=found.miss + (reached.targets - problem.targets))


def _by_single_columns(problem: Problem) -> Solution | Refutation | None:
    """Settle a target that is at or beyond the end of its column's range."""
    table, targets = problem.table, problem.targets
    lowest, highest = table.ranges
    rounding = np.maximum(ROUNDING * abs(targets), np.minimum(problem.slack, 1e-14 * table.units))
    at_end = (np.minimum(targets - lowest, highest - targets) <= rounding) & problem.is_hard
    if not at_end.any():
        return None
    nearest = targets.clip(lowest, highest)
    outward = np.where(highest - targets <= targets - lowest, 1, -1) / table.units
    is_beyond = at_end & (abs(targets - nearest) > problem.loosest_slack())
    if is_beyond.any():
        alone = np.arange(len(targets)) == is_beyond.argmax()
        return Refutation(np.sign(targets - nearest) * alone / table.units)
    if (is_constant := at_end & (highest - lowest <= rounding)).any():
        return _on_face(problem, np.full(table.shape[0], True), 0 * outward, ~is_constant)
    normal = outward * at_end
    face = table.heights(normal, nearest) >= -rounding @ abs(normal)
    found = _on_face(problem, face, normal, ~at_end)
    # Rows that only rounding has ruled out may be what the other columns need.
    is_sound = isinstance(found, Solution) or problem.is_refuted_by(found.direction)
    return found if is_sound else None


def _on_face(
    problem: Problem, face: Array, normal: Array, columns: Array | None = None
) -> Solution | Refutation:
    """Solve on the only rows that can have weight, and the columns that still say something."""
    table, targets = problem.table, problem.targets
    columns = np.full(len(targets), True) if columns is None else columns
    if (face.sum() if problem.caps is None else problem.caps[face].sum()) < 1 - SHORTFALL:
        return Refutation(normal)
    found = solve(problem.part(face, columns))

    def escape(logits: Array, depth: float) -> Array:
        """Give the multiple of the normal that sinks the other rows below all on the face."""
        if face.all():
            return 0 * normal
        heights = table.heights(normal, targets)
        excess = logits[~face] - logits[face].min() + depth
        return normal * max(0, (excess / (heights[face].min() - heights[~face])).max())

    if isinstance(found, Refutation):
        direction = spread_out(found.direction, columns)
        return Refutation(direction + escape(table.heights(direction, targets), 0))
    theta, inner = (spread_out(a, columns) for a in (found.theta, found.escape))
    probs = spread_out(found.probs, face)
    support = face if found.support is None else spread_out(found.support, face) > 0
    logits = table.heights(theta, targets) + problem.log_reference()
    outer = escape(table.heights(inner, targets), _UNDERFLOW + np.ptp(logits))
    miss = table.units * table.average(probs, targets)
    return Solution(probs, theta, miss, None if support.all() else support, inner + outer)
