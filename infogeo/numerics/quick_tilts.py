"""The quick way to a tilt: BFGS on the dual, in axes whitened on a sample of the rows.

A step is one pass over the table, which is never copied. This gives up on anything that it cannot
prove: a target on the boundary, or columns that nearly but not quite repeat each other.
"""

import contextlib
import math
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array, gram, sweeps
from infogeo.numerics.arrays import softmax
from infogeo.numerics.caps import weigh
from infogeo.numerics.compiled import procedure
from infogeo.numerics.equalities import ROUNDING, Problem, Refutation, Solution
from infogeo.numerics.progress import progress

_MAX_STEPS = 60
# The most by which a mean may miss, in standard deviations; and the same for the root mean square
# over all directions.
_TOLERANCE = 2e-9
# The length of Newton's step, in standard deviations, within which the Hessian hardly changes.
_NEAR = 0.3
# Tables with no more entries than this take exact Newton steps, down to rounding.
_SMALL = 30_000
# A variance below this, in standardised columns, is too faint for the rounding of the Hessian.
_FLAT = 1e-11


class _Iterate(NamedTuple):
    theta: Array
    # The probabilities times `total`, and the same with zeros for capped rows.
    weights: Array
    free: Array
    total: float
    # The dual, without and with the term for noise, and the gradients of those two.
    log_total: float
    value: float
    miss: Array
    gradient: Array


class _Curvature(NamedTuple):
    """Axes in which the Hessian is the identity if the `rows` stand for all, with these probs."""

    axes: Array
    flats: Array
    sd: Array
    rows: Array
    probs: Array


class _TooHardError(Exception):
    pass


@np.errstate(all="ignore")
def attempt(problem: Problem, start: Array | None = None) -> Solution | Refutation | None:
    try:
        return _minimise(problem, _rough_theta(problem) if start is None else start)
    except _TooHardError:
        return None


def _sample_size(n: int, k: int) -> int:
    """Balance the cost of a Hessian against the passes that a better one would save."""
    return max(80 * k, 2500, n // (30 + k // 10))


def _rough_theta(problem: Problem) -> Array | None:
    """Solve on a sample of the rows, if that is much cheaper than a step on all of them."""
    n, k = problem.table.shape
    if n < 16 * (count := _sample_size(n, k)) or problem.caps is not None:
        return None
    weights = np.ones(n) if problem.logs is None else softmax(problem.logs)[0]
    rows, probs = _sample(weights, weights.sum(), count)
    sample = problem._replace(table=problem.table.part(rows), logs=np.log(probs / probs.max()))
    with contextlib.suppress(_TooHardError):
        if isinstance(found := _minimise(sample, None, is_rough=True), Solution):
            return found.theta
    return None


def _minimise(
    problem: Problem, start: Array | None, is_rough: bool = False
) -> Solution | Refutation:
    n, k = problem.table.shape
    is_small, here = n * k <= _SMALL and not is_rough, _start(problem, start)
    # No solution lies further from the reference than its lightest row does.
    floor = -1 + (0 if problem.logs is None else problem.logs.min())
    count, spare, plain_sd = n if is_small else _sample_size(n, k), np.empty(n), _plain_sd(problem)
    travelled, size, last_size, stalls = np.inf, np.inf if start is None else 0.0, np.inf, 0
    is_sketch, aim = False, _TOLERANCE * math.sqrt(k)
    for _ in progress(range(_MAX_STEPS), None, "MaxEnt"):
        if here.value < floor and problem.noise is None:
            return _refutation(problem, here.theta)
        is_near = size < _NEAR
        if travelled > (1e-4 if is_small else 0.5) or stalls > 2 or (is_sketch and is_near):
            # A Hessian from far away will soon be replaced, so it is only sketched.
            count *= 4 if stalls > 2 else 1
            is_sketch = not (is_near or is_small) and count == _sample_size(n, k)
            curvature, drawn = _curvature(problem, here, count // 5 if is_sketch else count)
            count = max(count, drawn)
            inverse, sd = np.eye(curvature.axes.shape[1]), np.minimum(curvature.sd, plain_sd)
            gradient = here.gradient @ curvature.axes
            step, travelled, last_size, stalls = -gradient, 0.0, np.inf, 0
            size = math.sqrt(gradient @ gradient)
        stalls += (is_stalled := size >= last_size / 2)
        if is_rough and size < math.sqrt(k / n) / 2:
            return Solution(here.weights, here.theta, here.miss)
        is_close = size < (1e-15 if is_small else aim)
        is_met = is_close and (abs(here.gradient) <= _TOLERANCE * sd).all()
        if is_met or (size < aim and is_stalled):  # rounding shows as a stall
            if _is_interior(problem, here, curvature, size):
                return _solution(problem, here, curvature.flats, sd)
            if count >= n and not travelled:
                break
            travelled, count = np.inf, 4 * count
            continue
        there, length = _line_search(problem, here, curvature.axes @ step, spare)
        spare, here, last_size = here.weights, there, size
        travelled += length * math.sqrt(step @ step)
        before, gradient = gradient, here.gradient @ curvature.axes
        step = _update(inverse, length * step, before, gradient)
        size = math.sqrt(gradient @ gradient)
    raise _TooHardError


def _start(problem: Problem, theta: Array | None) -> _Iterate:
    (n, k), top = problem.table.shape, 0.0 if problem.logs is None else problem.logs.max()
    if theta is not None:
        # At θ = 0 the value is within log n of the top.
        found = _evaluate(problem, theta, top, np.empty(n))
        if -600 < found.value - top <= np.log(n):
            return found
    return _evaluate(problem, np.zeros(k), top, np.empty(n))


def _evaluate(problem: Problem, theta: Array, shift: float, weights: Array) -> _Iterate:
    table, targets, free = problem.table, problem.targets, weights
    if problem.caps is None:
        total, sums = table.sweep(targets, theta, problem.logs, shift, weights)
        miss, log_total = sums / total, shift + np.log(total)
    else:
        logits = table.heights(theta, targets) + problem.log_reference()
        weights, level, pressures = weigh(logits, problem.caps)
        free, total = weights * (pressures == 0), 1.0
        log_total = level + (weights * pressures).sum()
        miss = table.units * table.average(weights, targets)
    if problem.noise is None:
        return _Iterate(theta, weights, free, total, log_total, log_total, miss, miss)
    pull = problem.noise @ theta
    value = log_total + theta @ pull / 2
    return _Iterate(theta, weights, free, total, log_total, value, miss, miss + pull)


def _line_search(
    problem: Problem, here: _Iterate, direction: Array, weights: Array
) -> tuple[_Iterate, float]:
    length, decrement = 1.0, -(here.gradient @ direction)
    for _ in range(12):
        there = _evaluate(problem, here.theta + length * direction, here.log_total, weights)
        gain = here.value - there.value
        # Where rounding hides the gain, the slope still shows it.
        is_level = gain > -1e-12 and there.gradient @ direction < 0.8 * decrement
        if there.total > 1e-200 and (gain > length * decrement / 10 or is_level):
            return there, length
        length *= 0.5 if gain > -1 else 0.1
    raise _TooHardError


@procedure
def _update(inverse: Array, step: Array, before: Array, gradient: Array) -> Array:
    """Make the BFGS update of an inverse Hessian in place, and give the next step."""
    k, change = len(step), gradient - before
    image, bend, following = np.zeros(k), 0.0, np.zeros(k)
    for i in range(k):
        bend += step[i] * change[i]
        for j in range(k):
            image[j] += inverse[i, j] * change[i]
    share = 1 / bend if bend > 0 else 0.0
    half = share * ((1 + share * (change * image).sum()) / 2 * step - image)
    for i in range(k):
        for j in range(k):
            inverse[i, j] += step[i] * half[j] + half[i] * step[j]
            following[j] -= inverse[i, j] * gradient[i]
    return following


def _sample(weights: Array, total: float, count: int) -> tuple[Array, Array]:
    """Draw rows by weight. Give those that came up, and their shares of the draws."""
    if count >= len(weights) / 2:
        return np.arange(len(weights)), weights / total
    rows, counts = np.empty(count, np.intp), np.empty(count)
    found = sweeps.draw(weights, total / count, rows, counts)
    return rows[:found], counts[:found] / counts[:found].sum()


def _curvature(problem: Problem, here: _Iterate, count: int) -> tuple[_Curvature, int]:
    """Whiten on `count` draws, or on more if a rare column needs it."""
    table, units = problem.table, problem.table.units
    total = here.total if problem.caps is None else here.free.sum()
    rows, probs = _sample(here.free, total, count)
    hessian = table.covariance(rows, probs, problem.targets + here.miss) * (total / here.total)
    if problem.noise is not None:
        hessian += problem.noise / units / units[:, None]
    if not np.isfinite(hessian).all():
        raise _TooHardError
    vectors, is_flat = np.zeros(hessian.shape), np.empty(len(units), bool)
    gram.conjugate(hessian, _FLAT, vectors, is_flat)
    vectors /= units
    axes, flats = vectors[~is_flat].T, vectors[is_flat].T
    sd = units * np.sqrt(np.maximum(hessian.diagonal(), 1e-24))
    if not flats.size or _are_flat(problem, flats, sd):
        return _Curvature(axes, flats, sd, rows, probs * (total / here.total)), count
    if len(rows) == table.shape[0]:
        raise _TooHardError
    return _curvature(problem, here, 8 * count)


def _plain_sd(problem: Problem) -> Array:
    """Estimate the reference's standard deviations, which may be far below the solution's."""
    table, logs, n = problem.table, problem.logs, problem.table.shape[0]
    rows = np.arange(0, n, 1 + n // 200)
    probs = np.full(len(rows), 1 / len(rows)) if logs is None else softmax(logs[rows])[0]
    variances = table.covariance(rows, probs, problem.targets).diagonal()
    return table.units * np.sqrt(np.fmax(variances, 0.1 / n))


def _are_flat(problem: Problem, flats: Array, sd: Array) -> bool:
    """Tell if all the rows have one height along these directions, to rounding."""
    direction = flats @ (2 + np.cos(np.arange(flats.shape[1])))
    if (abs(direction * sd)[~problem.is_hard] > 1e-9).any():
        return False
    rounding = ROUNDING * abs(problem.targets) + 3e-14 * problem.table.units
    heights = problem.table.heights(direction, problem.targets)
    return bool(np.ptp(heights) <= rounding @ abs(direction))


def _is_interior(problem: Problem, here: _Iterate, curvature: _Curvature, size: float) -> bool:
    """Tell if an exact Newton step would move every logit by less than ½.

    Then p·(1 + move) is positive and meets the targets. The true Hessian is at least `share` of
    the sample's, which bounds that step without forming it.
    """
    share = min(1, np.fmin.reduce(here.free[curvature.rows] / curvature.probs) / here.total)
    longest_row = np.linalg.norm(problem.table.units @ abs(curvature.axes))
    return bool((size + 1e-16) * longest_row < share / 2)


def _solution(problem: Problem, here: _Iterate, flats: Array, sd: Array) -> Solution | Refutation:
    if (abs(here.gradient) > _TOLERANCE * sd + problem.slack).any():
        # Columns that repeat each other have targets that do not.
        return _refutation(problem, -flats @ (here.gradient @ flats) * problem.is_hard)
    probs = np.multiply(here.weights, 1 / here.total, out=here.weights)
    theta = problem.shortest(here.theta, flats)
    return Solution(probs, theta, here.miss, log_ratio=here.theta @ here.miss - here.log_total)


def _refutation(problem: Problem, direction: Array) -> Refutation:
    if not problem.is_refuted_by(direction):
        raise _TooHardError
    return Refutation(direction)
