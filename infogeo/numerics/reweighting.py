"""MaxEnt on a finite set: the one entry to its solvers."""

import functools
import itertools

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, clashes, simplex, tilting
from infogeo.numerics.arrays import softmax, spread_out
from infogeo.numerics.bounds import Outcome, meet_bounds
from infogeo.numerics.caps import reach
from infogeo.numerics.equalities import ROUNDING, Problem, Refutation, Solution
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Clash, Goal, Tilt
from infogeo.numerics.whitening import sizes


def reweight(
    table: Table,
    goal: Goal,
    log_reference: Array | None = None,
    caps: Array | None = None,
    *,
    explain: bool = True,
) -> Tilt | Clash:
    """Minimise KL(p, reference) + ½·missᵀ·noise⁻¹·miss under the hard constraints and p ≤ caps.

    The reference may have any total, and logarithms of −inf. The caps, one for each row, must
    sum to at least one over the rows that have reference weight. Without `explain`, a clash keeps
    the first certificate found, and its nearest means are NaN.
    """
    n = table.shape[0]
    logs = None if log_reference is None else log_reference - log_reference.max()
    log_mass = np.log(n if logs is None else np.exp(logs).sum())
    rows = None if logs is None else logs > -np.inf
    if caps is not None:
        rows = caps > 0 if rows is None else rows & (caps > 0)

    @functools.cache
    def scales() -> Array:
        return table.mean_and_sd(softmax(np.zeros(n) if logs is None else logs)[0])[1]

    every_column = np.full(table.shape[1], True)
    whole = Problem(table, goal.lower, goal.precision, goal.noise, logs, caps, scales)
    problem = whole.part(rows, every_column)
    found = _meet(problem, goal)
    if isinstance(found, Refutation):
        return _clash(problem, goal, found.direction, explain)
    solution, targets, is_active = found
    probs = solution.probs
    if rows is not None and len(probs) < n:
        probs = spread_out(probs, rows)
    means = targets + solution.miss
    residual = np.where(is_active, solution.miss, means - means.clip(goal.lower, goal.upper))
    kl = -1.0 if solution.log_ratio is None else solution.log_ratio + log_mass
    if kl < max(1e-6, 1 / n):  # that sum has lost digits that the solution has
        logits = whole.log_reference()
        kl = float(simplex.kl(probs, 0.0, (), softmax(logits)[0], 0.0, logits))
    return Tilt(probs, solution.theta, means, residual, kl, is_active)


def _meet(problem: Problem, goal: Goal) -> tuple[Solution, Array, Array] | Refutation:
    """Give the solution, the origin of its misses, and which columns are active."""
    if (is_target := goal.lower == goal.upper).all():
        found = tilting.solve(problem)
        return found if isinstance(found, Refutation) else (found, goal.lower, is_target)
    table, rounds = problem.table, itertools.count()
    last: list[tuple[Solution, Array, Array]] = []

    def solve(is_active: Array, targets: Array) -> Outcome:
        part = problem._replace(targets=targets).part(None, is_active)
        found = tilting.solve(part, last[0][0].theta[is_active] if last else None)
        if isinstance(found, Refutation):
            return Outcome(spread_out(found.direction, is_active), None)
        origin = np.where(is_active, targets, found.probs @ table.x)
        miss = spread_out(found.miss, is_active)
        # Measure a mean from a bound that is near, so that a slight breach keeps its digits.
        bound = np.where(origin - goal.lower < goal.upper - origin, goal.lower, goal.upper)
        near = ~is_active & (abs(bound - origin) < 1e-8 * table.units + 1e-12 * abs(origin))
        allowed = np.zeros(len(origin))
        if near.any():
            origin[near], close = bound[near], table.part(None, near)
            miss[near] = close.units * close.average(found.probs, bound[near])
            # Such a breach may hide a face, but chasing one that is only rounding goes in circles.
            leeway = 10.0 ** min(-9, next(rounds) / 3 - 14)
            allowed[near] = leeway * sizes(close, bound[near], found.probs)
            allowed += 4 * ROUNDING * abs(origin)
        is_below = goal.lower - origin - miss > allowed
        is_above = origin - goal.upper + miss > allowed
        theta = spread_out(found.theta, is_active)
        last[:] = [(found._replace(theta=theta, miss=miss), origin, is_active)]
        return Outcome(theta + spread_out(found.escape, is_active), 1.0 * is_below - is_above)

    outcome = meet_bounds(goal.lower, goal.upper, solve)
    return Refutation(outcome.theta) if outcome.breaches is None else last[0]


def _clash(problem: Problem, goal: Goal, proof: Array, explain: bool) -> Clash:
    table, nearest = problem.table, np.full(len(proof), np.nan)

    def refute(columns: Array) -> Array | None:
        fewer = Goal(goal.lower[columns], goal.upper[columns])
        try:
            found = _meet(problem.part(None, columns), fewer)
        except ConvergenceError:
            return None
        return spread_out(found.direction, columns) if isinstance(found, Refutation) else None

    if explain:
        scales = np.where(problem.scales() > 0, problem.scales(), table.units)
        proof = clashes.fewest(proof, scales, table.shape[0], refute)
        lower, upper = goal.hard_ends()
        nearest = clashes.nearest_means(table, lower, upper, scales, problem.caps)
    proof = proof / abs(proof).max()
    needed = proof @ np.where(proof > 0, goal.lower, np.where(proof < 0, goal.upper, 0))
    possible = reach(table.heights(proof, 0 * proof), problem.caps)
    return Clash(proof, float(needed), possible, nearest)
