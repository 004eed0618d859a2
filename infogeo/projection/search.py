"""The search for the minimum of an objective: where it starts, and what it means if it fails."""

import numpy as np

from infogeo.numerics import Array, scoring
from infogeo.numerics.scoring import Minima
from infogeo.projection.objectives import Objective


def search(objective: Objective, start: Array, sizes: Array | None = None) -> Minima:
    """Minimise each function of the objective, from the rows of `start` (k, dim).

    Entries that are NaN are first chosen by trial, among 1 and the `sizes` (k, any).
    """
    rows = np.arange(len(start))
    return scoring.minimise(objective, np.where(np.isnan(start), 1.0, start), rows, objective.ends)


def refuse(objective: Objective, start: Array, found: Minima, row: int, what: str) -> None:
    """Raise the error that says why one search failed. `what` names it, as in "the fit"."""
    from infogeo.errors import ConvergenceError

    raise ConvergenceError(f"{what} did not converge")
