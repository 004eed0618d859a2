"""Tilt weights q to p ∝ q·exp(θ·x) so that the rows x have given means.

This is damped Newton on the convex dual, log Σ q·exp(θ·(x − target)). It ends with a solution or
with a proof that there is none: a direction θ along which every row falls short of the target.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.progress import progress
from infogeo.numerics.whitening import Frame, Rounding, column_sizes, weighted_sizes

_MAX_STEPS = 200
# Newton's decrement, squared, at which one more step reaches rounding.
_CONVERGED = 1e-11
_NEARLY_CONVERGED = 1e-7
# The most by which a mean may miss, in mean deviations from the target under the solution.
_TOLERANCE = 1e-10
_ROUNDING = 2e-15


class Problem(NamedTuple):
    x: Array
    targets: Array
    log_reference: Array
    # A target may be out of reach by its own rounding, and, if it is near zero, by a floor.
    slack: Array
    floor: Array
    # For each column: its range, and its mean distance from the target.
    lowest: Array
    highest: Array
    spread: Array

    @property
    def lenient(self) -> Rounding:
        return Rounding(self.slack, _TOLERANCE)

    @property
    def loosest(self) -> Rounding:
        return Rounding(self.slack + self.floor, _TOLERANCE)

    def part(self, rows: Array, columns: Array) -> "Problem":
        x, targets = self.x[np.ix_(rows, columns)], self.targets[columns]
        allowances = self.slack[columns], self.floor[columns]
        return Problem(x, targets, self.log_reference[rows], *allowances, *column_sizes(x, targets))


class Tilt(NamedTuple):
    probs: Array
    theta: Array
    residual: Array


class _RoundingError(Exception):
    """Newton came as close as it can, and rounding might explain what is left."""


def pose(x: Array, targets: Array, weights: Array, precision: float) -> Problem:
    """Take finite rows (n, k), positive weights, and the relative precision of the targets."""
    lowest, highest, spread = column_sizes(x, targets)
    slack, floor = precision * abs(targets), 1e-14 * spread
    return Problem(x, targets, np.log(weights), slack, floor, lowest, highest, spread)


def solve(problem: Problem) -> Tilt | None:
    """Find the tilt. None means that there is none."""
    x, targets, log_reference, slack, floor, lowest, highest, spread = problem
    if not len(targets):
        return Tilt(softmax(log_reference)[0], targets, targets)
    # Each column alone first. A target at the end of its range leaves only the rows that are there.
    nearest = targets.clip(lowest, highest)
    if (abs(targets - nearest) > slack + floor).any():
        return None
    strict = Rounding(_ROUNDING * abs(targets), _ROUNDING)
    if (at_end := np.minimum(nearest - lowest, highest - nearest) <= strict.fixed).any():
        rows = (abs(x[:, at_end] - nearest[at_end]) <= strict.fixed[at_end]).all(axis=1)
        return _solve_on(problem, rows, ~at_end)

    # Leniency would blur a solution that is far narrower than the rows are, so it comes later, and
    # the floor comes only once rounding is known to be the obstacle.
    for rounding in (strict, problem.lenient, problem.loosest):
        try:
            return _newton(problem, Frame(x, targets, spread, rounding))
        except _RoundingError:
            continue
        except FloatingPointError:
            if rounding is not strict:
                break
    raise ConvergenceError(
        "MaxEnt found neither a solution nor a proof that there is none; "
        "the features may be too nearly dependent, or the targets too extreme, for float64"
    )


def _solve_on(problem: Problem, rows: Array, columns: Array) -> Tilt | None:
    """Solve on the only rows that can have weight, and the columns that still say something."""
    part = solve(problem.part(rows, columns)) if rows.any() else None
    if part is None:
        return None
    probs, theta = np.zeros(len(rows)), np.zeros(len(columns))
    probs[rows], theta[columns] = part.probs, part.theta
    return Tilt(probs, theta, weighted_sizes(problem.x, problem.targets, probs)[0])


def _newton(problem: Problem, frame: Frame) -> Tilt | None:
    """Raise FloatingPointError if the steps run out or stop making sense."""
    x, targets, log_reference, *_ = problem
    is_strict = frame.rounding.share == _ROUNDING
    theta, logits, drift = np.zeros(len(targets)), log_reference, np.inf
    probs, log_total = softmax(logits)
    for count in progress(range(_MAX_STEPS), None, "MaxEnt"):
        # Weights that have hardly moved have the same covariance, which is the dear part.
        if drift > 1e-2:
            drift, (axes, noise) = 0.0, frame.principal_axes(probs)
        gradient, explained = _gradient(frame, probs, axes, noise)
        if count == 0 and is_strict and not explained.any():
            # No column repeats the others, so their last digits are signal: take them as exact.
            frame.rounding, noise = Rounding(0 * targets, _ROUNDING), 0 * noise
        decrement, step = float(gradient @ gradient), -axes @ gradient
        change, direction = step @ frame.rows, frame.axes @ step
        highest, lowest = change.max(), change.min()

        for proof, reach in ((direction, highest), (theta, (logits - log_reference).max())):
            if reach < -np.linalg.norm(problem.loosest.at(frame.size) * proof) / 2:
                return None
            if reach < -np.linalg.norm(frame.rounding.at(frame.size) * proof) / 2:
                raise _RoundingError

        length, logits, probs, log_total = _line_search(logits, log_total, change, decrement)
        theta = theta + length * direction
        drift += length * max(highest, -lowest)

        # p·(1 + change) meets the targets exactly, so if it is positive they are interior.
        if decrement < _NEARLY_CONVERGED and (lowest < -0.5 or explained.any()):
            for face in _faces(problem, theta, np.where(change > -0.1, probs, 0)):
                every_column = np.full(len(targets), True)
                if probs[~face].sum() < 1e-6 and (tilt := _solve_on(problem, face, every_column)):
                    return tilt
        if decrement < _CONVERGED:
            # The decrement alone is blind to a far outlier that has almost no weight.
            miss, size = weighted_sizes(x, targets, probs)
            allowed = _TOLERANCE * size + 4 * frame.rounding.at(frame.size)
            if (abs(miss) <= allowed).all():
                return Tilt(probs, theta, miss)
    raise _RoundingError if decrement < _CONVERGED**2 else FloatingPointError


def _gradient(frame: Frame, probs: Array, axes: Array, noise: Array) -> tuple[Array, Array]:
    """Give the miss along each axis, and where it is put down to rounding and so left out.

    A miss that rounding explains is not worth a large move, and along noise it is worth none.
    """
    gradient = (frame.rows @ probs) @ axes
    explained = gradient**2 <= noise
    doubtful = explained & (noise < 1e-4)
    if doubtful.any():
        moves = (axes * gradient)[:, doubtful].T @ frame.rows
        explained[doubtful] = abs(moves).max(axis=-1) > 0.5
    return np.where(explained, 0, gradient), explained


def _line_search(
    logits: Array, log_total: Array, change: Array, decrement: float
) -> tuple[float, Array, Array, Array]:
    """Give the share of the step to take, and the logits, weights and dual value after it."""
    length, highest = 1.0, change.max()
    if highest > 8:  # let no row climb far above the present total
        length = min(1, 1 / (change / (8 + log_total - logits)).max())
    for _ in range(100):
        trial = logits + length * change
        probs, trial_total = softmax(trial)
        # While no logit rises by ½, the quadratic model holds even if rounding hides the gain.
        if (
            length * (highest + decrement) < 0.5
            or trial_total <= log_total - length * decrement / 4
        ):
            return length, trial, probs, trial_total
        length /= 2
    raise FloatingPointError


def _faces(problem: Problem, theta: Array, probs: Array) -> Iterator[Array]:
    """Find the rows on a face of their hull that holds the target, if it is on the boundary.

    The rows that kept their weight span the face, and θ has run off along its normal. Where no row
    lies beyond that plane, those short of it can have no weight at all.
    """
    for threshold in (1e-3, 1e-7, 1e-12):
        heavy = problem.x[probs > threshold * probs.max()]
        # Flat means flat on the scale of these rows, however far off the others lie.
        size = np.maximum(column_sizes(heavy, problem.targets)[2], 1e-12 * problem.spread)
        frame = Frame(heavy, problem.targets, size, problem.lenient)
        axes, noise_shares = frame.principal_axes(np.full(len(heavy), 1 / len(heavy)))
        normals = (frame.axes @ axes)[:, noise_shares > 0.1]
        if not normals.size:
            return
        scaled = np.linalg.qr(normals * size[:, None]).Q
        normal = scaled @ ((theta * size) @ scaled) / size
        heights = (problem.x - problem.targets) @ normal
        tolerance = 4 * np.linalg.norm(problem.lenient.at(size) * normal)
        if heights.min() < -tolerance <= heights.max() <= tolerance:
            yield heights >= -tolerance


def clashing_columns(problem: Problem) -> Array:
    """Find columns whose targets cannot all be met, though any fewer of them can."""
    # Try dropping runs of columns, long runs first: few are needed, and a solve is dear.
    rows, columns = map(np.arange, problem.x.shape)
    run = len(columns)
    while run > 1:
        run = (run + 1) // 2
        for end in range(len(columns), 0, -run):
            fewer = np.delete(columns, slice(max(0, end - run), end))
            columns = fewer if solve(problem.part(rows, fewer)) is None else columns
    return columns
