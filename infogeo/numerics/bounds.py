"""Bounds on means, met by solving for targets: Lawson and Hanson's active sets, on the dual.

A bound that holds the solution back is a target whose multiplier has a fixed sign: positive at a
lower bound, negative at an upper one. The dual falls from each set of such bounds to the next.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.progress import progress

# So many rounds drop every bound with the wrong sign. That is quicker, but might go in circles.
_BOLD_ROUNDS = 12
# After those, only rounding brings a set back. A solver may grow more lenient meanwhile.
_MOST_VISITS = 16


class Outcome(NamedTuple):
    """θ at a minimum of the dual, and where that leaves a mean below (1) or above (−1) its bounds.

    Where the targets cannot be met, `theta` is a direction that proves it, and `breaches` is None.
    """

    theta: Array
    breaches: Array | None


def meet_bounds(lower: Array, upper: Array, solve: Callable[[Array, Array], Outcome]) -> Outcome:
    """Call solve(is_active, targets) until its outcome holds for the bounds too, and give that.

    `targets` and all in an outcome have an entry for every column. Idle columns have a θ of zero.
    """
    is_target = lower == upper
    sides, theta = np.zeros((2, len(lower)))
    visits = Counter[bytes]()
    for count in progress(range(_BOLD_ROUNDS + 50 * len(lower)), None, "MaxEnt bounds"):
        key = sides.tobytes()
        visits[key] += 1
        if visits[key] > _MOST_VISITS:
            break
        is_active = is_target | (sides != 0)
        outcome = solve(is_active, np.where(is_active, np.where(sides < 0, upper, lower), 0))
        is_wrong = outcome.theta * sides < 0
        if is_wrong.any():
            step = outcome.theta if outcome.breaches is None else outcome.theta - theta
            lengths = -theta[is_wrong] / step[is_wrong]
            theta = theta + lengths.min() * step
            if count >= _BOLD_ROUNDS:
                is_wrong[is_wrong] = lengths <= lengths.min()
            sides[is_wrong] = 0
            theta = np.where(is_target | (theta * sides > 0), theta, 0)
        elif outcome.breaches is None or not outcome.breaches[~is_active].any():
            return outcome
        else:
            theta, sides = outcome.theta, np.where(is_active, sides, outcome.breaches)
    raise ConvergenceError(
        "MaxEnt could not tell which bounds are active; some may repeat others to within rounding"
    )
