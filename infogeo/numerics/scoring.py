"""Fisher scoring in a trust region, for a batch of problems with bounds.

The information stands in for the Hessian, and a secant update learns what that leaves out. Steps
bend with a curved valley, and none depends on the units of the parameters.
"""

from typing import NamedTuple, Protocol

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import length, outer
from infogeo.numerics.ladders import EPSILON
from infogeo.numerics.progress import progress

MAX_STEPS, _MAX_IDLE, _ROUND = 2000, 6, 25
# Newton's decrement, in standard errors: the aim, the most to accept once it has stopped falling,
# and where the gradient may overrule the value.
_AIM, ACCEPTED, _NEAR = 1e-10, 1e-3, 0.2
# The first step, against the parameters. A longer one may swap like terms, or end on a plateau.
CAUTIOUS = 0.03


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
    grain: Array  # the rounding of the value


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
    walk = _Walk(problem, start, rows, ends, boldness)
    out, earlier = walk.result(), walk.value.copy()
    walk.keep(np.isfinite(out.decrement))
    for count in progress(range(1, steps + 1), None, "fit"):
        goes_on = walk.propose()
        if count % _ROUND == 0:  # a way that gains next to nothing for so long is endless
            goes_on &= earlier[walk.places] - walk.value > 1e-5 * walk.noise**2
            earlier[walk.places] = walk.value
        if count == steps or not goes_on.all():
            for whole, part in zip(out, walk.result()._replace(has_stopped=~goes_on), strict=True):
                whole[walk.places] = part
            walk.keep(goes_on)
        if not len(walk.x):
            break
        walk.advance()
    return out


class _Walk:
    """The searches that go on. Every array has a row for each."""

    def __init__(
        self, problem: Problem, start: Array, rows: Array, ends: Array, boldness: float
    ) -> None:
        (k, d), self.problem = start.shape, problem
        self.places, self.rows, self.x = np.arange(k), rows, start.copy()
        self.ends = np.broadcast_to(ends.reshape(2, -1, d), (2, k, d)).swapaxes(0, 1)
        self.noise = np.sqrt(problem.weight[rows])  # a standard error, if weights were counts
        self.value = problem.value(self.x, rows)
        self.slope = Slope(*map(np.array, problem.slope(self.x, rows)))
        # A parameter that matters little at the start is not yet free to change by a large factor.
        sizes = _sizes(self.slope)
        even = length(sizes * self.x)[:, None] / np.sqrt(d) / abs(self.x)
        self.scales = np.fmin(np.fmax(even, sizes), 10 * sizes)
        self.radius = boldness * length(self.scales * self.x)
        self.radius[self.radius == 0] = np.inf
        self.is_open = np.zeros((k, 2, d), bool)  # ends at which the function has failed
        self.secant, self.boost = np.zeros((k, d, d)), np.ones(k)
        # The last step, and the part of the gradient's change that the information did not foresee.
        self.last, self.surprise = np.zeros((2, k, d))
        self.uses_secant, self.is_running = np.zeros((2, k), bool)
        self.least, self.idle = np.full(k, np.inf), np.zeros(k, int)

    def keep(self, mask: Array) -> None:
        arrays = {name: a[mask] for name, a in vars(self).items() if isinstance(a, np.ndarray)}
        vars(self).update(arrays, slope=_taken(self.slope, mask))

    def _model_at(self, x: Array, slope: Slope) -> _Model:
        return _model(slope, self.scales, _is_held(x, slope, self.ends))

    def _grain(self) -> Array:
        """Estimate the rounding of the value. That of the model's functions is about that of x."""
        of_functions = length(self.x * length(self.slope.root, -2)) * self.noise
        of_terms = self.noise**2 * self.problem.terms[self.rows]
        return 4 * EPSILON * (abs(self.value) + of_terms + of_functions)

    def propose(self) -> Array:
        """Choose the next trial points, and tell which are worth trying."""
        x, model = self.x, self._model_at(self.x, self.slope)
        self.decrement, self.grain = model.decrement / self.noise, self._grain()
        self.idle = np.where(self.decrement < self.least / 2, 0, self.idle + 1)
        self.least = np.where(self.idle == 0, self.decrement, self.least)
        self.is_near = (self.decrement < _NEAR) | (model.decrement**2 < 30 * self.grain)

        secant = self.secant * self.uses_secant[:, None, None]
        step, reach, self.white = _step(model, secant, self.radius)
        self.boost = np.minimum(self.boost, np.maximum(1, self.radius / reach))
        step, self.reach = step * self.boost[:, None], reach * self.boost
        # Along a curved valley, bend across it by as much as the last step should have.
        old, new = self.scales * self.last, self.scales * step
        overlap = np.vecdot(old, new) / length(old)
        is_across = (
            model.sizes > 10 * (length(np.matvec(self.slope.root, step)) / self.reach)[:, None]
        )
        bend = np.vecmat(np.matvec(self.white, self.surprise) * is_across, self.white)
        bend *= -((overlap / length(old))[:, None] ** 2)
        is_bent = (overlap > 0.9 * self.reach) & (length(self.scales * bend) < self.reach / 4)
        self.bend = np.where((is_bent & ~self.uses_secant)[:, None], bend, 0)

        gaps = (self.ends - x[:, None]) * np.where(self.is_open, 0.9, 1)
        step = (step + self.bend).clip(gaps[:, 0], gaps[:, 1])
        is_at = abs(step[:, None] - gaps) <= 4 * np.spacing(abs(x) + abs(step))[:, None]
        is_at &= ~self.is_open
        self.trial = np.select(list(is_at.swapaxes(0, 1)), list(self.ends.swapaxes(0, 1)), x + step)
        # One step is taken however little it promises, since it shows whether the way is endless.
        goes_on = (self.decrement > _AIM * self.last.any(axis=-1)) & (self.trial != x).any(axis=-1)
        return goes_on & (~self.is_near | (self.idle < _MAX_IDLE))

    def advance(self) -> None:
        """Try the points, and learn from each how far to trust the next step."""
        here, step, grain = self.slope, self.trial - self.x - self.bend, self.grain
        value = self.problem.value(self.trial, self.rows)
        gain, linear = self.value - value, -np.vecdot(here.gradient, step)
        plain = linear - length(np.matvec(here.root, step)) ** 2 / 2
        learnt = plain - np.vecdot(step, np.matvec(self.secant, step)) / 2
        promise = np.where(self.uses_secant & (learnt > 0), learnt, plain)
        promise = np.where(self.boost > 1, linear / 2, promise)
        ratio = np.where((promise > 0) & np.isfinite(gain), gain / promise, -1)
        is_better = (ratio > 1e-4) & (gain > 30 * grain)
        # Near the minimum the value is too flat to judge a step by, so the gradient does.
        is_level = self.is_near & (gain > -((_NEAR * self.noise) ** 2) - 100 * grain)
        tried, new = is_better | is_level, Slope(*(np.full(a.shape, np.nan) for a in here))
        for whole, part in zip(
            new, self.problem.slope(self.trial[tried], self.rows[tried]), strict=True
        ):
            whole[tried] = part
        is_sound = np.isfinite(length(new.gradient) + length(_sizes(new)))
        after = self._model_at(self.trial, new).decrement / self.noise
        is_closer = is_level & (
            after < self.decrement * np.where(self.reach < 0.9 * self.radius, 1, 0.9)
        )
        accepted = is_sound & (is_better | is_closer)

        has_failed = (self.trial != self.x) & ~(is_sound | (~tried & np.isfinite(gain)))[:, None]
        self.is_open |= (self.trial[:, None] == self.ends) & has_failed[:, None]
        # In the tails of a density the information may be far above the curvature.
        self.boost = np.where(is_better & (abs(gain / linear - 1.4) < 0.5), 3 * self.boost, 1)
        self.idle[is_better & (ratio > 0.2) & (ratio < 2.5)] = 0
        is_learnt = accepted & (abs(gain - learnt) < abs(gain - plain) / 3)
        is_local = self.is_near | (self.reach < 0.9 * self.radius)
        self.uses_secant = np.where(abs(plain - learnt) > 30 * grain, is_learnt, True) & is_local
        is_sure = is_closer | (ratio > 0.75)
        growth = np.select([~accepted, is_sure, ratio < 0.25], [0.25, 2, 0.5], 1)
        self.radius = np.maximum(growth * self.reach, np.where(growth < 1, 0, self.radius))
        self._move(accepted, value, new)

    def _move(self, accepted: Array, value: Array, new: Slope) -> None:
        here, step = self.slope, self.trial - self.x
        white, shrink = np.matvec(here.root, step), (here.unit / new.unit)[:, None]
        drift = np.log(length(np.matvec(new.root, step) / shrink) / length(white))
        share = length(white) / (self.decrement * self.noise)
        is_running = np.where(share > 0.01, abs(drift) > 0.1 * share, self.is_running)
        changes = [
            (self.is_running, is_running & (self.decrement < 10 * ACCEPTED)),
            (
                self.surprise,
                new.gradient - (here.gradient + np.vecmat(white, here.root)) * shrink**2,
            ),
            (self.secant, _updated(self.secant, step, new.gradient - here.gradient, new)),
            (self.scales, np.maximum(self.scales, _sizes(new))),
            *zip(
                (self.last, self.x, self.value, *here), (step, self.trial, value, *new), strict=True
            ),
        ]
        for whole, part in changes:
            whole[accepted] = part[accepted]

    def result(self) -> Minima:
        is_held = _is_held(self.x, self.slope, self.ends)
        model = _model(self.slope, _sizes(self.slope), is_held)
        left = model.decrement + 0 * (
            self.value + length(self.slope.gradient) + length(self.scales)
        )
        is_running = self.is_running & (left > 0)
        grain, has_stopped = self._grain(), np.zeros(len(left), bool)
        is_found = ((left < ACCEPTED * self.noise) | (left**2 < 100 * grain)) & ~is_running
        is_flat = np.isinf(model.sizes).sum(axis=-1) > is_held.sum(axis=-1)
        signs = is_held, is_flat, is_running, has_stopped
        return Minima(self.x.copy(), self.value.copy(), is_found, left / self.noise, *signs, grain)


def _taken(slope: Slope, index: Array) -> Slope:
    return Slope(*(part[index] for part in slope))


def _sizes(slope: Slope) -> Array:
    return length(slope.root, -2) * slope.unit[:, None]


def _is_held(x: Array, slope: Slope, ends: Array) -> Array:
    return ((x <= ends[:, 0]) & (slope.gradient >= 0)) | ((x >= ends[:, 1]) & (slope.gradient <= 0))


def _model(slope: Slope, scales: Array, is_held: Array) -> _Model:
    moves = np.where(is_held | ~(scales > 0), 0, 1 / scales)
    _, sizes, axes = np.linalg.svd(np.nan_to_num(slope.root * moves[:, None]))
    axes = axes * moves[:, None]
    errors = length(axes * (slope.floors + 1e-14 * length(slope.root, -2))[:, None])
    is_seen = (sizes > 3 * errors) & (length(np.matvec(slope.root[:, None], axes)) > sizes / 2)
    return _Model(axes, np.where(is_seen, sizes, np.inf), -np.matvec(axes, slope.gradient))


def _step(model: _Model, secant: Array, radius: Array) -> tuple[Array, Array, Array]:
    """Give Levenberg's step within about the radius, its length, and its damped inverse's root."""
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
    return np.vecmat(moves, model.axes), length(moves), white


def _updated(secant: Array, step: Array, change: Array, new: Slope) -> Array:
    """Give Dennis, Gay and Welsch's update of the Hessian less the information."""
    wanted = change - np.vecmat(np.matvec(new.root, step), new.root)
    shrink = abs(np.vecdot(step, wanted) / np.vecdot(step, np.matvec(secant, step)))
    secant = secant * np.fmin(1, shrink)[:, None, None]
    miss, overlap = wanted - np.matvec(secant, step), np.vecdot(change, step)[:, None]
    half = outer(miss - np.vecdot(miss, step)[:, None] * change / overlap / 2, change / overlap)
    return np.nan_to_num(np.where(overlap[..., None] > 0, secant + half + half.mT, secant))
