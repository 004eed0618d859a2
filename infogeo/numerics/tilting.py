"""Tilt weights q to p ∝ q·exp(θ·x) so that the rows x have given means.

This is damped Newton on the convex dual, log Σ q·exp(θ·(x − target)). It ends with a solution or
with a proof that there is none: a direction θ along which every row falls short of the target.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.progress import progress
from infogeo.numerics.whitening import LENIENT, STRICT, Frame, column_sizes, weighted_sizes

_MAX_STEPS = 200
# Newton's decrement, squared, at which one more step reaches rounding.
_CONVERGED = 1e-11
_NEARLY_CONVERGED = 1e-7
# The most by which a mean may miss, in mean deviations from the target under the solution.
_TOLERANCE = 1e-10


class Tilt(NamedTuple):
    probs: Array
    theta: Array
    residual: Array


class _UndecidedError(Exception):
    """Newton ended with neither a solution nor a proof that there is none."""


def solve(x: Array, targets: Array, log_reference: Array) -> Tilt | None:
    """Tilt the finite rows x, (n, k), from their log weights. None means that it cannot be done."""
    if not len(targets):
        return Tilt(_softmax(log_reference)[0], targets, targets)
    lowest, highest, spread = column_sizes(x, targets)
    # Each column alone first. A target at the end of its range leaves only the rows that are there.
    nearest = targets.clip(lowest, highest)
    if (abs(targets - nearest) > LENIENT.of_target * abs(targets)).any():
        return None
    slack = STRICT.of_target * abs(targets)
    at_lowest, at_highest = nearest - lowest <= slack, highest - nearest <= slack
    if (at_end := at_lowest | at_highest).any():
        rows = (abs(x[:, at_end] - nearest[at_end]) <= slack[at_end]).all(axis=1)
        return _solve_on(rows, ~at_end, x, targets, log_reference)

    # Leniency would blur a solution that is far narrower than the rows are, so it comes second.
    for rounding in (STRICT, LENIENT):
        with suppress(_UndecidedError, FloatingPointError):
            return _newton(Frame(x, targets, spread, rounding), log_reference)
    raise ConvergenceError(
        "MaxEnt found neither a solution nor a proof that there is none; "
        "the features may be too nearly dependent, or the targets too extreme, for float64"
    )


def _solve_on(
    rows: Array, columns: Array, x: Array, targets: Array, log_reference: Array
) -> Tilt | None:
    """Solve on the only rows that can have weight, and the columns that still say something."""
    if not rows.any():
        return None
    part = solve(x[np.ix_(rows, columns)], targets[columns], log_reference[rows])
    if part is None:
        return None
    probs, theta = np.zeros(len(rows)), np.zeros(len(columns))
    probs[rows], theta[columns] = part.probs, part.theta
    return Tilt(probs, theta, weighted_sizes(x, targets, probs)[0])


def _newton(frame: Frame, log_reference: Array) -> Tilt | None:
    x, targets = frame.x, frame.targets
    theta, logits, drift = np.zeros(len(targets)), log_reference, np.inf
    probs, log_total = _softmax(logits)
    for _ in progress(range(_MAX_STEPS), None, "MaxEnt"):
        # Weights that have hardly moved have the same covariance, which is the dear part.
        if drift > 1e-2:
            drift, (axes, noise) = 0.0, frame.principal_axes(probs)
        gradient = (frame.rows @ probs) @ axes
        # A miss that rounding explains is not worth a large move, and leads nowhere along noise.
        explained = gradient**2 <= noise
        doubtful = explained & (noise < 1e-4)
        if doubtful.any():
            moves = (axes * gradient)[:, doubtful].T @ frame.rows
            explained[doubtful] = abs(moves).max(axis=-1) > 0.5
        gradient[explained] = 0
        decrement, step = gradient @ gradient, -axes @ gradient
        change, direction = step @ frame.rows, frame.axes @ step
        highest, lowest = change.max(), change.min()

        for proof, reach in ((direction, highest), (theta, (logits - log_reference).max())):
            if reach < -np.linalg.norm(frame.noise(LENIENT) * proof) / 2:
                return None
            if reach < -np.linalg.norm(frame.noise(frame.rounding) * proof) / 2:
                raise _UndecidedError

        length = 1.0
        if highest > 8:  # let no row climb far above the present total
            length = min(1, 1 / (change / (8 + log_total - logits)).max())
        for _ in range(60):
            trial = logits + length * change
            probs, trial_total = _softmax(trial)
            # While no logit rises by ½, the quadratic model holds even if rounding hides the gain.
            is_small = length * (highest + decrement) < 0.5
            if is_small or trial_total <= log_total - length * decrement / 4:
                break
            length /= 2
        theta, logits, log_total = theta + length * direction, trial, trial_total
        drift += length * max(highest, -lowest)

        # p·(1 + change) meets the targets exactly, so if it is positive they are interior.
        if decrement < _NEARLY_CONVERGED and (lowest < -0.5 or explained.any()):
            for face in _faces(frame, theta, np.where(change > -0.1, probs, 0)):
                if tilt := _solve_on(face, np.full(len(targets), True), x, targets, log_reference):
                    return tilt
        if decrement < _CONVERGED:
            # The decrement alone is blind to a far outlier that has almost no weight.
            miss, size = weighted_sizes(x, targets, probs)
            if (abs(miss) <= _TOLERANCE * size + 4 * frame.noise(frame.rounding)).all():
                return Tilt(probs, theta, miss)
    raise _UndecidedError


def _softmax(logits: Array) -> tuple[Array, float]:
    top = logits.max()
    weights = logits - top
    total = np.exp(weights, out=weights).sum()
    weights /= total
    return weights, top + np.log(total)


def _faces(frame: Frame, theta: Array, probs: Array) -> Iterator[Array]:
    """Find the rows on a face of their hull that holds the target, if it is on the boundary.

    The rows that kept their weight span the face, and θ has run off along its normal. Where no row
    lies beyond that plane, those short of it can have no weight at all.
    """
    x, targets, spread = frame.x, frame.targets, frame.spread
    noise = LENIENT.of_target * abs(targets) + LENIENT.of_spread * spread
    for threshold in (1e-5, 1e-12):
        heavy = x[probs > threshold * probs.max()]
        frame = Frame(heavy, targets, spread, LENIENT)
        axes, noise_shares = frame.principal_axes(np.full(len(heavy), 1 / len(heavy)))
        normals = (frame.axes @ axes)[:, noise_shares > 0.1]
        if not normals.size:
            return
        scaled = np.linalg.qr(normals * spread[:, None]).Q
        normal = scaled @ ((theta * spread) @ scaled) / spread
        heights, tolerance = (x - targets) @ normal, 4 * np.linalg.norm(noise * normal)
        if heights.min() < -tolerance <= heights.max() <= tolerance:
            yield heights >= -tolerance


def clashing_columns(x: Array, targets: Array) -> list[int]:
    """Find columns whose targets cannot all be met, though any fewer of them can."""

    def clash(columns: list[int]) -> bool:
        return solve(x[:, columns], targets[columns], np.zeros(len(x))) is None

    # Try dropping runs of columns, long runs first: few are needed, and a solve is dear.
    columns = list(range(len(targets)))
    run = len(columns)
    while run > 1:
        run, end = (run + 1) // 2, len(columns)
        while end > 0:
            fewer = columns[: max(0, end - run)] + columns[end:]
            columns, end = fewer if clash(fewer) else columns, end - run
    return columns
