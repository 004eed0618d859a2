"""Find the face of the rows' hull that holds a target, from where Newton's method is heading."""

from collections.abc import Iterator

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.caps import Weights, highest_weights
from infogeo.numerics.equalities import TOLERANCE, Problem
from infogeo.numerics.whitening import Frame, Rounding, sizes


def faces(
    problem: Problem, weights: Weights, change: Array, runaways: tuple[Array, ...], spread: Array
) -> Iterator[tuple[Array, Array]]:
    """Give masks of rows, each with a normal along which they lie highest.

    The free rows that kept their weight in the last `change` span the face, and the `runaways`
    point along its normal. Where no weights get beyond that plane, the rows short of it can have
    none at all.
    """
    table, targets = problem.table, problem.targets
    steady = weights.probs * ((change > -0.1) & (weights.pressures == 0))
    lenient = Rounding(problem.slack, TOLERANCE)
    for threshold in (1e-3, 1e-7, 1e-12) if steady.any() else ():
        heavy = table.part(steady > threshold * steady.max())
        # Flat means flat on the scale of these rows, however far off the others lie.
        size = np.maximum(sizes(heavy, targets), 1e-12 * spread)
        if not (flats := Frame(heavy, targets, size, lenient).flats()).size:
            return
        scaled = np.linalg.qr(flats * size[:, None]).Q
        for runaway in runaways:
            normal = scaled @ ((runaway * size) @ scaled) / size
            heights = table.heights(normal, targets)
            tolerance = 4 * np.linalg.norm(lenient.at(size) * normal)
            rows, top = highest_weights(heights, problem.caps)
            face = heights >= heights[rows[-1]] - tolerance
            is_face = abs(top @ heights[rows]) <= tolerance and not face.all()
            if is_face and weights.probs[~face].sum() < 1e-6:
                yield face, normal
                break
