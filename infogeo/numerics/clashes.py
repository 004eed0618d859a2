"""Explain a goal that no weights meet: the fewest constraints that clash, and the nearest means."""

from collections.abc import Callable

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.caps import highest_weights
from infogeo.numerics.progress import progress
from infogeo.numerics.tables import Table

# Trials stop after about this many multiplications for each of their Newton steps.
_BUDGET = 2e9
# Beyond so many standard deviations, a target's distance would swamp all else.
_FAR = 1e12


def fewest(
    proof: Array, scales: Array, rows: int, refute: Callable[[Array], Array | None]
) -> Array:
    """Thin out a proof until it needs each of its columns, or the budget is spent.

    `refute` takes a mask of columns, and gives a proof that uses only those, if there is one.
    """
    # Try dropping runs of columns, long runs and light columns first: a solve is dear.
    run, spent = np.count_nonzero(proof), 0.0
    while run > 1:
        run = (run + 1) // 2
        order = np.argsort(abs(proof * scales))
        order = order[proof[order] != 0]
        for start in range(0, len(order), run):
            is_kept = proof != 0
            is_kept[order[start : start + run]] = False
            if 0 < (count := is_kept.sum()) < np.count_nonzero(proof):
                spent += (rows + 5 * count) * count * (count + 30)
                if spent > _BUDGET and count > 2:
                    return proof
                proof = proof if (fewer := refute(is_kept)) is None else fewer
    return proof


def nearest_means(
    table: Table, lower: Array, upper: Array, scales: Array, caps: Array | None
) -> Array:
    """Give the attainable means that are nearest to the intervals, in units of `scales`.

    This is Wolfe's method: find the nearest mixture of a few corners of the hull, add the corners
    that lie furthest towards the intervals, and repeat.
    """
    from scipy.optimize import nnls

    k = len(scales)
    origin = table.row(0)
    lower, upper = (
        np.where(np.isinf(end), end, (end - origin).clip(-_FAR * scales, _FAR * scales) / scales)
        for end in (lower, upper)
    )
    # One equation for each target, and one with a slack for each finite end of an interval.
    low, high = np.flatnonzero(lower > -np.inf), np.flatnonzero((upper < np.inf) & (upper > lower))
    columns = np.r_[low, high]
    ends = np.r_[lower[low], upper[high]]
    signs = np.r_[-1.0 * (upper > lower)[low], np.ones(len(high))]
    slacks = np.r_[np.diag(signs)[:, signs != 0], np.zeros((1, np.count_nonzero(signs)))]

    def furthest(direction: Array) -> Array:
        heights = table.heights(direction / scales, origin)
        if caps is None:
            rows = np.argpartition(-heights, min(k, len(heights) - 1))[: k + 1]
            return (table.part(rows).dense() - origin) / scales
        rows, probs = highest_weights(heights, caps)
        part = table.part(rows)
        return part.average(probs, origin)[None] * part.units / scales

    corners, distance = furthest(np.zeros(k)), np.inf
    for _ in progress(range(1000 + 200 * k), None, "Nearest target"):
        misses = corners[:, columns] - ends
        misses /= max(1, abs(misses).max(axis=1).min())
        design = np.c_[np.r_[misses.T, np.ones((1, len(corners)))], slacks]
        shares = nnls(design, np.eye(len(design))[-1], maxiter=30 * design.shape[1])[0]
        corners, shares = corners[shares[: len(corners)] > 0], shares[: len(corners)]
        means = shares[shares > 0] @ corners / shares.sum()
        towards = means.clip(lower, upper) - means
        last, distance = distance, float(np.linalg.norm(towards))
        new = furthest(towards)
        if distance >= last or ((new - means) @ towards).max() <= 1e-13 * distance:
            break
        corners = np.r_[corners, new]
    return np.clip(origin + means * scales, *table.ranges)
