"""MaxEnt on a finite set: the one entry to its solvers."""

import numpy as np

from infogeo.numerics import Array, tilting
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Clash, Goal, Tilt


def reweight(
    table: Table, goal: Goal, log_reference: Array | None = None, caps: Array | None = None
) -> Tilt | Clash:
    """Minimise KL(p, reference) + ½·missᵀ·noise⁻¹·miss under the hard constraints and p ≤ caps.

    The reference may have any total, and logarithms of −inf. The caps, one for each row, must
    sum to at least one over the rows that have reference weight.
    """
    if caps is not None or goal.noise is not None or (goal.lower != goal.upper).any():
        raise NotImplementedError
    x = np.asarray(table.x if isinstance(table.x, np.ndarray) else table.x.toarray(), float)
    logs = np.zeros(len(x)) if log_reference is None else log_reference - log_reference.max()
    rows = logs > -np.inf
    problem = tilting.pose(x[rows], goal.lower, np.ones(rows.sum()), goal.precision)
    problem = problem._replace(log_reference=logs[rows])
    found = tilting.solve(problem)
    if found is None:
        certificate = np.zeros(x.shape[1])
        certificate[tilting.clashing_columns(problem)] = 1
        return Clash(certificate, np.nan, np.nan, np.nan * certificate)
    probs = np.zeros(len(x))
    probs[rows] = found.probs
    kept = probs > 0
    kl = probs[kept] @ (np.log(probs[kept]) - logs[kept]) + np.log(np.exp(logs).sum())
    means = goal.lower + found.residual
    return Tilt(probs, found.theta, means, found.residual, kl, np.full(x.shape[1], True))
