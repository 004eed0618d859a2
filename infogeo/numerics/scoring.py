"""Fisher scoring in a trust region, for a batch of problems with bounds.

The information stands in for the Hessian, and a secant update learns what that leaves out. No step
depends on the units of the parameters.
"""

from typing import NamedTuple, Protocol

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import length, outer
from infogeo.numerics.progress import progress

MAX_STEPS, _MAX_IDLE, _ROUND = 2000, 6, 25
# Newton's decrement, in standard errors: the aim, the most to accept once it has stopped falling,
# and where the gradient may overrule the value.
_AIM, ACCEPTED, _NEAR = 1e-10, 1e-3, 0.2
# The first step, against the parameters. A longer one may swap like terms, or end on a plateau.
CAUTIOUS = 0.03
_EPSILON = float(np.finfo(float).eps)


class Slope(NamedTuple):
    """All that is known at k points but the value. NaN marks a failure."""

    gradient: Array  # (k, d)
    root: Array  # (k, d, d), of the information
    floors: Array  # (k, d), the error of each of its columns
    # How much of the noise that the information assumes there is, where that is fitted too: (k,).
    unit: Array


class Problem(Protocol):
    """Functions like a negative log-likelihood. `rows` tell which of them each row of x is for."""

    # How many terms each is the sum of, and how much weight they have on average.
    terms: Array
    weight: Array

    def value(self, x: Array, rows: Array) -> Array:
        """Give NaN or inf outside the domain."""

    def slope(self, x: Array, rows: Array) -> Slope: ...


class Minima(NamedTuple):
    x: Array
    value: Array
    is_found: Array
    decrement: Array  # about how many standard errors are left to go
    is_held: Array  # (k, d), true where a bound holds a parameter back
    is_flat: Array  # true where some direction has no information
    # True where steps gain next to nothing but still change the information: the way is endless.
    is_running: Array
    has_stopped: Array  # false where it ran out of steps


class _Model(NamedTuple):
    """The quadratic model, on the principal axes of the scaled information."""

    axes: Array  # (k, d, d), each row a move in x
    sizes: Array  # (k, d), the root of the information along each; inf where there is none
    pull: Array  # (k, d), minus the slope along each

    @property
    def decrement(self) -> Array:
        return length(self.pull / self.sizes)


@np.errstate(all="ignore")
def minimise(
    problem: Problem,
    start: Array,
    rows: Array,
    ends: Array,
    boldness: float = CAUTIOUS,
    steps: int = MAX_STEPS,
) -> Minima:
    """Descend from each row of `start`, between `ends` (2, d) or (2, k, d).

    Equal ends hold a parameter. The first step may change x by about `boldness` times itself.
    """
    x, (k, d) = start.copy(), start.shape
    ends = np.broadcast_to(ends.reshape(2, -1, d), (2, k, d))
    value, slope = problem.value(x, rows), Slope(*map(np.array, problem.slope(x, rows)))
    scales, secant = _sizes(slope), np.zeros((k, d, d))
    radius, least = boldness * length(scales * x), np.full(k, np.inf)
    radius[radius == 0] = np.inf
    is_open = np.zeros((2, k, d), bool)
    uses_secant, is_running, has_stopped = np.zeros((3, k), bool)
    idle, boost, earlier, noise = (
        np.zeros(k, int),
        np.ones(k),
        value.copy(),
        np.sqrt(problem.weight[rows]),
    )
    live = np.flatnonzero(np.isfinite(value + length(slope.gradient) + length(scales)))
    for count in progress(range(steps), None, "fit"):
        here = _taken(slope, live)
        model = _model(here, scales[live], _is_held(x[live], here, ends[:, live]))
        decrement = model.decrement / noise[live]
        idle[live] = np.where(decrement < least[live] / 2, 0, idle[live] + 1)
        least[live] = np.where(idle[live] == 0, decrement, least[live])
        grain = _grain(problem, x[live], value[live], here, rows[live])
        is_near = (decrement < _NEAR) | (model.decrement**2 < 30 * grain)

        step, reach = _step(model, secant[live] * uses_secant[live, None, None], radius[live])
        boost[live] = np.minimum(boost[live], np.maximum(1, radius[live] / reach))
        step, reach = step * boost[live, None], reach * boost[live]
        gaps = ends[:, live] - x[live]
        step = step.clip(*np.where(is_open[:, live], 0.9 * gaps, gaps))
        is_at = abs(step - gaps) <= 4 * np.spacing(abs(x[live]) + abs(step))
        trial = np.select(list(is_at & ~is_open[:, live]), list(ends[:, live]), x[live] + step)
        # One step is taken however little it promises, since it shows whether the way is endless.
        is_unmoved = (x[live] == start[live]).all(axis=-1)
        goes_on = (decrement > _AIM * ~is_unmoved) & (trial != x[live]).any(axis=-1)
        goes_on &= ~is_near | (idle[live] < _MAX_IDLE)
        if count % _ROUND == _ROUND - 1:  # a way that gains next to nothing for so long is endless
            goes_on &= earlier[live] - value[live] > 1e-5 * noise[live] ** 2
            earlier = value.copy()
        has_stopped[live] = ~goes_on
        if not goes_on.any():
            break
        live, trial, reach, decrement, grain, is_near = (
            a[goes_on] for a in (live, trial, reach, decrement, grain, is_near)
        )

        here, step, new_value = (
            _taken(slope, live),
            trial - x[live],
            problem.value(trial, rows[live]),
        )
        gain = value[live] - new_value
        plain = -np.vecdot(here.gradient, step) - length(np.matvec(here.root, step)) ** 2 / 2
        learnt = plain - np.vecdot(step, np.matvec(secant[live], step)) / 2
        promise = np.where(uses_secant[live] & (learnt > 0), learnt, plain)
        linear = -np.vecdot(here.gradient, step)
        promise = np.where(boost[live] > 1, linear / 2, promise)
        ratio = np.where((promise > 0) & np.isfinite(gain), gain / promise, -1)
        is_level = is_near & (gain > -((_NEAR * noise[live]) ** 2) - 100 * grain)
        is_better = (ratio > 1e-4) & (gain > 30 * grain)
        tried = np.flatnonzero(is_better | is_level)
        new = Slope(*(np.full(a.shape, np.nan) for a in here))
        for whole, part in zip(new, problem.slope(trial[tried], rows[live[tried]]), strict=True):
            whole[tried] = part
        is_sound = np.isfinite(length(new.gradient) + length(_sizes(new)))
        # Near the minimum the value is too flat to judge a step by.
        after = _model(new, scales[live], _is_held(trial, new, ends[:, live])).decrement
        is_closer = is_level & (after < decrement * noise[live])
        accepted = is_sound & (is_better | is_closer)

        is_open[:, live] |= (trial == ends[:, live]) & (step != 0) & ~is_sound[:, None]
        growth = np.select([~accepted, is_closer | (ratio > 0.75), ratio < 0.25], [0.25, 2, 0.5], 1)
        radius[live] = np.where(
            growth < 1, growth * reach, np.maximum(growth * reach, radius[live])
        )
        # In the tails of a density the information may be far above the curvature.
        boost[live] = np.where(is_better & (abs(gain / linear - 1.4) < 0.5), 3 * boost[live], 1)
        idle[live[is_better & (abs(ratio - 1.5) < 1)]] = 0
        is_told = abs(plain - learnt) > 30 * grain
        uses_secant[live] = np.where(is_told, abs(gain - learnt) < abs(gain - plain), is_near)

        moved, new, change = live[accepted], _taken(new, accepted), step[accepted]
        before = length(np.matvec(slope.root[moved], change))
        drift = np.log(length(np.matvec(new.root, change)) * new.unit / slope.unit[moved] / before)
        share = before / (decrement * noise[live])[accepted]
        is_running[moved] = np.where(share > 0.01, abs(drift) > 0.1 * share, is_running[moved])
        is_running[moved] &= decrement[accepted] < 10 * ACCEPTED
        secant[moved] = _updated(secant[moved], change, new.gradient - slope.gradient[moved], new)
        x[moved], value[moved] = trial[accepted], new_value[accepted]
        scales[moved] = np.maximum(scales[moved], _sizes(new))
        for whole, part in zip(slope, new, strict=True):
            whole[moved] = part

    is_held = _is_held(x, slope, ends)
    model, grain = _model(slope, _sizes(slope), is_held), _grain(problem, x, value, slope, rows)
    decrement = np.where(np.isfinite(value + length(slope.gradient)), model.decrement, np.nan)
    is_found = (decrement < ACCEPTED * noise) | (decrement**2 < 100 * grain)
    is_flat = np.isinf(model.sizes).sum(axis=-1) > is_held.sum(axis=-1)
    is_running &= decrement > 0
    return Minima(
        x,
        value,
        is_found & ~is_running,
        decrement / noise,
        is_held,
        is_flat,
        is_running,
        has_stopped,
    )


def _taken(slope: Slope, index: Array) -> Slope:
    return Slope(*(part[index] for part in slope))


def _sizes(slope: Slope) -> Array:
    return length(slope.root, -2) * slope.unit[:, None]


def _is_held(x: Array, slope: Slope, ends: Array) -> Array:
    return ((x <= ends[0]) & (slope.gradient >= 0)) | ((x >= ends[1]) & (slope.gradient <= 0))


def _grain(problem: Problem, x: Array, value: Array, slope: Slope, rows: Array) -> Array:
    """Estimate the rounding of the value. That of the model's functions is about that of x."""
    weight = problem.weight[rows]
    of_functions = length(x * length(slope.root, -2)) * np.sqrt(weight)
    return 4 * _EPSILON * (abs(value) + weight * problem.terms[rows] + of_functions)


def _model(slope: Slope, scales: Array, is_held: Array) -> _Model:
    moves = np.where(is_held | ~(scales > 0), 0, 1 / scales)
    _, sizes, axes = np.linalg.svd(np.nan_to_num(slope.root * moves[:, None]))
    axes = axes * moves[:, None]
    errors = length(axes * (slope.floors + 1e-14 * length(slope.root, -2))[:, None])
    is_seen = (sizes > 3 * errors) & (length(np.matvec(slope.root[:, None], axes)) > sizes / 2)
    return _Model(axes, np.where(is_seen, sizes, np.inf), -np.matvec(axes, slope.gradient))


def _step(model: _Model, secant: Array, radius: Array) -> tuple[Array, Array]:
    """Give Levenberg's step, whose scaled length is at most about the radius, and that length."""
    damping, squares = np.zeros((len(radius), 1)), model.sizes**2
    for _ in range(30):
        moves = model.pull / (squares + damping)
        if not (is_long := (size := length(moves)) > 1.05 * radius).any():
            break
        rate = np.vecdot(moves / size[:, None], moves / size[:, None] / (squares + damping))
        damping += np.where(is_long, (size / radius - 1) / rate, 0)[:, None]
    roots = np.sqrt(squares + damping)
    white = model.axes / roots[..., None]
    bends, turn = np.linalg.eigh(np.nan_to_num(white @ secant @ white.mT, posinf=0, neginf=0))
    moves = np.matvec(turn, np.vecmat(moves * roots.clip(max=1e300), turn) / (1 + bends).clip(0.05))
    moves = moves / roots
    moves *= np.fmin(1, 1.1 * radius / length(moves))[:, None]
    return np.vecmat(moves, model.axes), length(moves)


def _updated(secant: Array, step: Array, change: Array, new: Slope) -> Array:
    """Give Dennis, Gay and Welsch's update of the Hessian less the information."""
    wanted = change - np.vecmat(np.matvec(new.root, step), new.root)
    shrink = abs(np.vecdot(step, wanted) / np.vecdot(step, np.matvec(secant, step)))
    secant = secant * np.fmin(1, shrink)[:, None, None]
    miss, overlap = wanted - np.matvec(secant, step), np.vecdot(change, step)[:, None]
    half = outer(miss - np.vecdot(miss, step)[:, None] * change / overlap / 2, change / overlap)
    return np.nan_to_num(np.where(overlap[..., None] > 0, secant + half + half.mT, secant))
