"""The mass, moments and samples of a density on parameters, which may be noisy or unknown.

Rays from a centre show whether the mass diverges, and how far the density can be trusted. Beyond
that it is continued as a power law, and the doubt about this joins the error.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count
from typing import NoReturn, Protocol, TypeAlias

import numpy as np

from infogeo.core.domains import Interval
from infogeo.core.expectation import Integral, Rows
from infogeo.core.inputs import show
from infogeo.core.supports import Joined
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.peaks import FARTHEST, Lens
from infogeo.numerics.progress import progress
from infogeo.numerics.quadrature import TOLERANCE

LOOSEST = 1e-3
TRUSTED = 1e-5
# Beyond this w the density is faded out, and what lies there counts as error.
_REACH = 150.0
# The nodes that one integral may take, for a quick density and for a slow one.
_MAX_NODES = (2e7, 3e6)
# Quadrature first cuts the half-line here.
_PIVOT = 4.0

# Takes t and the noise there to a weight for the density, and to factors to average under both.
Factors: TypeAlias = Callable[[Array, Array], tuple[Array | float, Rows]]


class _Spent(Exception):
    """An integral has taken all the nodes that it may."""


def _meter() -> Iterator[int]:
    """Give a progress bar for nodes, which closes once it is dropped."""
    return progress(count(0, 64), None, "nodes")


def _refuse() -> NoReturn:
    raise ConvergenceError(
        "quadrature over the parameters failed: the model is too noisy or too intricate, it "
        "cannot be evaluated in a part that matters, or the mass diverges; give narrower bounds"
    )


class Density(Protocol):
    """A likelihood times a volume element, at rows of coordinates."""

    @property
    def is_slow(self) -> bool:
        """Whether its values are worth remembering."""

    def __call__(self, x: Array, least: Array | float = ...) -> Array:
        """Give three rows: the logs of both factors, and the relative error of the product.

        What is unknown is NaN. The error is inf outside the domain. The element may be given as
        zero where the log-likelihood is below `least`.
        """


class Mass:
    """A density in the coordinates t = frame·w of a lens.

    If the lens is on a peak, the frame spans three standard deviations. `peaks` are any others.
    """

    def __init__(
        self, density: Density, lens: Lens, frame: Array, peaks: Sequence[Array] | None = None
    ) -> None:
        self.density, self.lens, self.frame = density, lens, frame
        self.marks, self.dim = list(peaks or ()), len(frame)  # where quadrature looks closely
        self.spread = 1.2 if peaks is None else 0.4  # of w
        self.limits = np.full((2, self.dim), FARTHEST) * [[-1], [1]]
        # Whole lines go innermost: a location spreads with a scale, and is then easily found.
        self._order = np.argsort(lens.is_line, kind="stable")
        self._memory: dict[bytes, Array] = {}
        self._ticks, self._budget, self._roof = _meter(), np.inf, -np.inf
        self._leeway = 50 if density.is_slow else 300  # a close pass over a rough one, in nodes
        self._sharpness = abs(np.linalg.inv(frame)).max(axis=0).clip(min=1)
        loglik, element, noise = density(lens.centre[None])[:, 0]
        self._least, self.top = loglik - 40 if density.is_slow else -np.inf, loglik + element
        self._highest = lens.place(np.zeros(self.dim))[1].sum()
        self.summit = self._highest + 10, lens.centre  # unless quadrature meets a higher peak
        self._has_tails = np.False_  # heavy enough for a moment to diverge
        self._even = element + self._highest
        # A likelihood is steep everywhere, so the rounding of x shows in it.
        self._grain = self._rounding(*lens.place(np.zeros(self.dim))) * (peaks is not None)
        self.noise = noise + self._grain

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_ticks": count()}

    def _rounding(self, x: Array, log_slopes: Array) -> Array:
        return np.exp(np.log(np.spacing(abs(x))) - log_slopes) @ self._sharpness / 2

    def _at(self, t: Array, lens: Lens) -> Array:
        """Give the log-density of x over that at the centre, its error, and log dx/dt."""
        x, log_slopes = lens.place(t)
        # A volume element and a second moment each grow by no more than about exp 2|t|.
        least, log_slopes = self._least - 4 * abs(t).sum(axis=-1), log_slopes.sum(axis=-1)
        loglik, element, noise = self.density(x, least)
        # Below that any element will do but zero, which would hide the flank of a peak.
        logs = loglik + np.where(loglik < least, self._even - log_slopes, element) - self.top
        return np.array([np.where(logs < np.inf, logs, np.nan), noise, log_slopes])

    def _recalled(self, t: Array) -> Array:
        if not self.density.is_slow:
            return self._at(t, self.lens)
        keys = [row.tobytes() for row in t]
        new = list({key: i for i, key in enumerate(keys) if key not in self._memory}.values())
        for start in range(0, len(new), 64):
            rows = new[start : start + 64]
            found = self._at(t[rows], self.lens).T
            self._memory.update(zip((keys[i] for i in rows), found, strict=True))
            next(self._ticks)
        return np.array([self._memory[key] for key in keys]).reshape(-1, 3).T

    @property
    def has_faded(self) -> bool:
        """Whether trust or the density gave out well short of the ends."""
        pairs = ((np.frombuffer(key), row[0]) for key, row in self._memory.items())
        is_cut = bool(abs(self.limits).min() < 8)
        return is_cut or any(abs(t).max() < 8 and not logs > -20 for t, logs in pairs)

    # Rays.

    def diverges(self) -> bool:
        """Follow each axis both ways, and keep the limits of trust."""
        return any(self._follow(self.lens, *ray) for ray in np.ndindex(self.dim, 2))

    def _follow(self, lens: Lens, axis: int, side: int, is_cut: bool = False) -> bool:
        direction = np.eye(1, self.dim, axis) * (2 * side - 1)
        # An edge that bisection found is blurred, so the ray stops short of it.
        times, logs = self._walk(lens, direction, 16 if is_cut else FARTHEST)
        self._highest = max(self._highest, logs.max())
        reach = times[logs > logs.max() - 40].max(initial=0) / (0.9 * _REACH)
        self.frame[axis] *= max(1, reach / abs(self.frame[axis]).max())
        if logs[-1] < logs.max() - 60:
            return False
        last, beyond = lens.place(np.outer([times[-1], times[-1] + 2], direction))[0]
        # Past a huge mass, what looks like an edge of the domain is an overflow.
        is_huge = logs[-1] + self.top > 30 or abs(beyond[axis]) > 1e100
        if not (is_cut or is_huge) and self.density(beyond[None], np.inf)[2, 0] == np.inf:
            ends = np.array(lens[:2])
            ends[side, axis] = self._edge(last, beyond)[axis]
            cut = Lens(ends[0], ends[1], lens.centre, lens.focus.copy())
            cut.focus[axis] = 1
            self.lens = cut if self.dim == 1 else self.lens
            return self._follow(cut, axis, side, True)
        slopes, end = np.diff(logs) / np.diff(times), lens[side][axis]
        # Where rounding does not force it, only a power law is continued.
        is_straight = len(slopes) > 1 and abs(slopes[-1] - slopes[-2]) < 0.01
        if (is_straight or 0 < abs(end) < np.inf) and (self.dim == 1 or not is_cut):
            self.limits[side, axis] = np.clip(lens.locate(last)[axis], -FARTHEST, FARTHEST)
        slopes = slopes[times[1:] <= (10 if is_cut else np.inf)]
        if len(slopes) and slopes[-1] < (-0.02 if is_cut else -1e-3):
            return False
        is_near = is_cut or np.isinf(end) or end == 0 or abs(last[axis] - end) < 1e-3 * abs(end)
        if times[-1] < 6 or not is_near:
            raise ConvergenceError(
                f"the model cannot be evaluated, or its Fisher matrix trusted, beyond {show(last)}"
                ", where mass is left; give bounds that stop short of that"
            )
        return True

    def _walk(self, lens: Lens, direction: Array, farthest: float) -> Array:
        """Give the times at which the log-density of t is trusted, and its values then."""
        times, logs = [0.0], [self._at(0 * direction, lens)[2, 0]]
        centred = self._rounding(*lens.place(0 * direction))[0]
        bar, stride, growth = np.clip(30 * (self.noise + centred), TRUSTED, 0.1), 2.0, 2
        while logs[-1] >= max(logs) - 60:
            ahead = np.minimum(times[-1] + stride * np.arange(1, 5), farthest + 2)
            found, noise, log_slopes = self._at(t := ahead[:, None] * direction, lens)
            found, noise = found + log_slopes, noise + self._rounding(*lens.place(t))
            is_faint = (found < max(logs) - 60) & (found > -np.inf)
            is_good = ((noise < bar) | is_faint) & (ahead <= farthest) & ~np.isnan(found)
            times, logs = [*times, *ahead[is_good]], [*logs, *found[is_good]]
            if is_good[-1]:
                stride *= growth if times[-1] > 30 else 1
            elif stride > (finest := 2 if times[-1] > 8 else 0.5):
                stride, growth = max(finest, stride / 4), 1
            else:
                break
        return np.array([times, logs])

    def _edge(self, inside: Array, outside: Array) -> Array:
        """Bisect for the end of a domain that no parameter declares."""
        size = abs(outside - inside)
        for _ in range(56):
            middle = inside + (outside - inside) / 2
            is_outside = self.density(middle[None], np.inf)[2, 0] == np.inf
            inside, outside = (inside, middle) if is_outside else (middle, outside)
        return np.where(abs(outside) < 1e-15 * size, 0, outside)

    # Integrals.

    def _continued(self, w: Array) -> Array:
        """Give the log-density of t, less `top`, and its error."""
        t = w @ self.frame.T
        held = t.clip(*self.limits)
        logs, noise, log_slopes = self._recalled(held)
        before = logs + log_slopes
        for axis, unit in enumerate(np.eye(self.dim)):
            if len(far := np.flatnonzero((held != t)[:, axis] & np.isfinite(before))):
                steps, back = abs(t - held)[far, axis], np.sign(t[far]) * unit
                here, near, next_near = (self._recalled(held[far] - k * back)[0] for k in range(3))
                # Rounding would grow with every step, and most powers are halves.
                power, half = here - near, np.round(2 * (here - near)) / 2
                logs[far] += np.where(abs(power - half) < 2 * TRUSTED, half, power) * steps
                noise[far] += abs(power - near + next_near) * steps * (steps + 1)
        far = (held != t).any(axis=-1)
        log_slopes[far] = self.lens.place(t[far])[1].sum(axis=-1)
        fading = (np.maximum(0, abs(w) - _REACH) ** 2).sum(axis=-1)
        logs = np.where(logs + log_slopes > before, np.nan, logs + log_slopes - fading)
        # The rule gives its end nodes a weight that the error there does not deserve.
        noise = np.fmin(noise + _REACH * fading, _REACH) * (logs > self._highest - 27)
        return np.array([logs, noise + self._grain])

    def _whitened(self, u: Array) -> Array:
        return np.log(u / _PIVOT)[:, np.argsort(self._order)]

    def _integral(self, factors: Factors, tolerance: float, stretch: float = 1) -> Integral:
        """Integrate over u = exp(w/stretch) on half-lines, which takes the fewest nodes."""

        def ingredients(_: object, u: Array) -> Rows:
            w = stretch * self._whitened(u.reshape(-1, self.dim))
            self._budget -= len(w)
            if self._budget < 0:
                raise _Spent
            t, (logs, noise) = w @ self.frame.T, self._continued(w)
            self._roof = np.fmax.reduce(logs - self._log_proposal(w), initial=self._roof)
            if (summit := np.fmax.reduce(logs)) > self.summit[0]:
                self.summit = summit, self.lens.place(t[logs == summit][0])[0]
            outward = np.where(np.isinf(np.where(t > 0, self.lens.high, self.lens.low)), abs(t), 0)
            moment = np.where((far := outward.max(axis=-1)) > 8, logs + 2 * far, -np.inf)
            self._has_tails |= (moment > self._highest - 25).any()
            rows = [logs - w.sum(axis=-1) / stretch, noise, *t.T]
            return [row.reshape(u.shape[:-1]) for row in rows]

        def combine(_: object, rows: Array) -> tuple[Rows, Rows]:
            weight, values = factors(np.moveaxis(rows[2:], 0, -1), np.fmin(abs(rows[1]), _REACH))
            return [rows[0] + np.log(weight)], values

        offsets = self.lens.locate(np.reshape(self.marks, (-1, self.dim))).T
        w = np.where(np.isnan(offsets), np.nan, np.linalg.solve(self.frame, np.nan_to_num(offsets)))
        marks = (_PIVOT * np.exp(row[abs(row) < _REACH] / stretch) for row in w[self._order])
        space = Joined(tuple(Interval(0, breaks=tuple(row.tolist())) for row in marks))
        return Integral(space, (), ingredients, combine, tolerance)

    def _found(self, factors: Factors, floors: list[float], *plan: float) -> list[float]:
        """Give the log of the integral and then the means, or nothing if they are not found."""
        try:
            integral = self._integral(factors, *plan)
            found = np.concatenate(integral.values((1, len(floors)), [0.0, *floors]))
        except _Spent:
            return []
        finally:
            self._ticks = _meter()
        return found.tolist() if np.isfinite(found[0]) and not np.isnan(found).any() else []

    @cached_property
    def total(self) -> tuple[float, float]:
        """The log of the mass and its error: what the mean noise allows, or more if that fails."""
        self._budget = most = _MAX_NODES[self.density.is_slow]
        rough = self._found(lambda _, noise: (1, [noise]), [np.inf], LOOSEST)
        if not rough or not rough[1] < 0.01:
            _refuse()
        noise, spent = 3 * self.dim * rough[1], most - self._budget
        error, most = max(LOOSEST, noise), min(most, self._leeway * spent)
        for tolerance in np.geomspace(max(TOLERANCE, noise), error, 4)[:-1]:
            self._budget = most
            if tolerance < error and (found := self._found(lambda *_: (1, []), [], tolerance)):
                rough, error = found, tolerance
        scale = np.linalg.slogdet(self.frame).logabsdet - self.dim * np.log(_PIVOT)
        return float(rough[0] + self.top + scale), float(error)

    def means(self, factors: Callable[[Array], Rows], is_bounded: bool) -> Array:
        """Average functions of x, of a size near 1. One that gathers far out gives inf."""
        inverse, error = np.linalg.inv(self.frame), self.total[1] + 100 * self._grain
        is_finite = np.ones(count := len(factors(self.lens.centre)), bool)

        # They join the density as a weight, since quadrature looks for hidden peaks only in that.
        def weighted(t: Array, _: Array) -> tuple[Array, Rows]:
            values = np.array(factors(self.lens.place(t.clip(-300, 300))[0]))[is_finite]
            values = np.nan_to_num(values).clip(-1e300, 1e300)
            weight = np.hypot.reduce(values, initial=1e4)  # which is flat in the bulk
            return weight, [1 / weight, *values / weight]

        def near_and_far(t: Array, noise: Array) -> tuple[Array, Rows]:
            weight, (least, *values) = weighted(t, noise)
            sizes, is_far = np.hypot(least, values), abs(t @ inverse.T).max(axis=-1) > _REACH / 2
            return weight, [*sizes, *sizes * is_far]

        if self._has_tails and not is_bounded:
            self._budget = _MAX_NODES[self.density.is_slow]
            floors = [0.0] * count + [np.inf] * count
            # Stretched, the first nodes already pass the reach, and none outweighs the rest.
            rough = self._found(near_and_far, floors, max(error, LOOSEST), 6)
            whole, far = np.reshape(rough[1:] or _refuse(), (2, count))
            is_finite = far < LOOSEST * whole
        for tolerance in (error, max(10 * error, 1e-6)):
            self._budget, means = _MAX_NODES[self.density.is_slow], np.full(count, np.inf)
            if found := self._found(weighted, [0.0] * (1 + is_finite.sum()), tolerance):
                means[is_finite] = np.divide(found[2:], found[1])
                return means
        _refuse()

    # Samples.

    def _log_proposal(self, w: Array) -> Array:
        return -np.log(np.pi * (self.spread + w * w / self.spread)).sum(axis=-1)

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        """Reject from Cauchy distributions, under the roof that quadrature saw, if enough pass."""
        log_mass = self.total[0] - self.top - np.linalg.slogdet(self.frame).logabsdet
        w, roof = np.empty((0, self.dim)), self._roof + 0.1
        while len(w) < n and (share := np.exp(log_mass - roof)) > 30.0**-self.dim:
            size = int(min(1e5, 10 + (n - len(w)) / share))
            tries = self.spread * rng.standard_cauchy((size, self.dim))
            excess = self._continued(tries)[0] - self._log_proposal(tries) - roof
            w = np.r_[w, tries[excess > -rng.standard_exponential(len(tries))]]
            if (breach := np.fmax.reduce(excess)) > 0:
                w, roof = w[:0], roof + breach + 0.1
        if len(w) < n:
            self._budget = np.inf
            u = self._integral(lambda *_: (1, []), max(1e-6, self.total[1])).sample(n, rng)
            w = self._whitened(u)
        (low, high), self._ticks = self.lens[:2], _meter()
        x = self.lens.place(w[:n] @ self.frame.T)[0]
        return x.clip(np.nextafter(low, high), np.nextafter(high, low))
