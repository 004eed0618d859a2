"""The connections of a measured model: its F, laid out for the general solvers."""

from __future__ import annotations

import numpy as np

from infogeo.core.connections import Connection, Solved
from infogeo.core.curves import Curve, SolvedCurve
from infogeo.core.fields import Metric, opened
from infogeo.core.lines import Line
from infogeo.core.manifold import Charted
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, linear, marching, measured_paths, shortest_paths
from infogeo.numerics.arrays import applied, length
from infogeo.numerics.atlas import Atlas
from infogeo.numerics.flows import Flow, Rates
from infogeo.numerics.linear import Linear
from infogeo.numerics.patches import MOST_BLUR, Jet
from infogeo.numerics.paths import Group
from infogeo.numerics.threads import alone

# The values of F that a patch may take. With more than this blur, a path takes the larger number.
_BUDGET, _LARGE_BUDGET = 40, 500
_BLUR, _BLUR_OF_LENGTHS = 1e-7, 1e-5  # the error of a length is the square


class Arcs(Line):
    """The Fisher connection of a model with one parameter."""

    power = 1.0

    def span(self, p: State, q: State) -> Array:
        metric = opened(self.model, p, q)
        start, width = metric.locate(p)[..., 0], metric.chord(p, q)[..., 0]
        end = (start + width).clip(*metric.ends[:, 0])
        # The chart is rounded, which would cost a close pair its digits.
        end = np.where(end == start, np.nextafter(start, np.copysign(np.inf, width)), end)
        reached, total = _marched(metric, start, end, np.copysign(np.inf, width), end)
        return np.where(width == 0, 0, total * width / (reached - start))

    def advance(self, p: State, span: Array) -> tuple[State, Array]:
        metric = opened(self.model, p)
        start, limit = metric.locate(p)[..., 0], metric.ends[(span >= 0).astype(int), 0]
        end, total = _marched(metric, start, limit, span, None)
        is_short = abs(total) < abs(span) * (1 - 1e-7)
        return metric.displace(p, np.where(is_short, np.nan, end - start)[..., None]), total


def _marched(
    metric: Metric, start: Array, limit: Array, wanted: Array, end: Array | None
) -> tuple[Array, Array]:
    """Integrate √F, in short steps where the way to the `end`, once known, has narrow features."""
    start, limit, wanted = np.broadcast_arrays(start, limit, wanted)
    sides = start[None] if end is None else np.array([start, limit])
    noise = np.nan_to_num(metric.roots(sides[..., None])[1]).max(axis=0).clip(max=1e-4)

    def march(floor: Array | float, longest: Array | float) -> tuple[Array, ...]:
        def log_root(x: Array) -> Array:
            return np.log(metric.speeds(x) + floor)

        return marching.march(log_root, start, limit, wanted, noise, longest)

    found = march(0.0, np.inf) if end is None else (end,)
    way = found[0] - start
    least, is_uneven = metric.scan(start[..., None], way[..., None])
    if end is not None or is_uneven.any():
        # Without a floor, the steps would follow tails that count for nothing.
        floor = 1e-15 * np.min(least / abs(way), initial=np.inf, where=least > 0)
        found = march(np.nan_to_num(floor, posinf=0), np.where(is_uneven, abs(way) / 32, np.inf))
    if end is None and is_uneven.any():
        least = metric.scan(start[..., None], (found[0] - start)[..., None])[0]
    is_missed = least > (1.003 + 1e4 * noise) * abs(found[1]) + 1e-5
    return np.where(is_missed, np.nan, found[0]), found[1]


class Surveyed(Connection):
    """Lays a working chart about the points that it is given, and passes them to the solvers."""

    def _solver(self, metric: Metric, x: Array, v: Array, blur: float = _BLUR) -> _Solver:
        chart = _Chart(metric, bool(self.alpha), _BUDGET)
        if (chart._jet(x).blur(v) > blur).any():
            chart = _Chart(metric, bool(self.alpha), _LARGE_BUDGET)
        return _Solver(chart, self.alpha)

    def _between(self, p: State, q: State, blur: float = _BLUR) -> _Solver:
        metric = opened(self.model, p, q)
        x, chord = metric.locate(p), metric.chord(p, q)
        return self._solver(metric.narrowed(x, chord)[0], x + chord / 2, chord, blur)

    def _shot(self, p: State, u: Array) -> tuple[Metric, Flow]:
        """Follow geodesics, and again in short steps if they seem to have met narrow features."""
        metric = opened(self.model, p)
        x = metric.locate(p)
        velocity = np.matvec(np.linalg.inv(metric.roots(x)[0]), u)
        flow = self._solver(metric, x, velocity).follow(x, velocity)
        metric, is_uneven = metric.narrowed(x, flow.offsets)
        if is_uneven.any():
            longest = np.where(is_uneven, 1 / 32, 1)
            flow = self._solver(metric, x, velocity).follow(x, velocity, longest)
        return metric, flow

    @alone()
    def distance(self, p: State, q: State) -> Array:
        return self._between(p, q, _BLUR_OF_LENGTHS).distance(p, q)

    def curve(self, p: State, q: State) -> Curve:
        return self._between(p, q).curve(p, q)

    def rough_curve(self, p: State, q: State) -> Curve:
        return self._between(p, q).rough_curve(p, q)

    def exp(self, p: State, u: Array) -> State:
        metric, flow = self._shot(p, u)
        return metric.displace(p, flow.offsets)

    def exit_time(self, p: State, u: Array) -> float:
        self.manifold.check(p, bool(self.alpha))
        return float(self._shot(p, u)[1].elapsed)

    def transport(self, p: State, q: State, w: Array) -> Array:
        return self._between(p, q).transport(p, q, w)


class _Solver(Solved):
    rough_curve = alone()(Solved.rough_curve)

    @alone()
    def _flow(self, rates: Rates, x: Array, vectors: Array, *longest: Array) -> Flow:
        if (self.manifold.blur(x, vectors[..., 0, :]) > MOST_BLUR).any():
            raise self._too_blurred()
        return super()._flow(rates, x, vectors, *longest)

    def _too_blurred(self) -> ConvergenceError:
        return ConvergenceError(
            f"a geodesic of {self.model} cannot be followed from its start: it magnifies the "
            "errors of F too much, by its length or because F is nearly singular"
        )

    @alone()
    def curve(self, p: State, q: State) -> Curve:
        return _Curve(self, p, q, shortest_paths.PATH_TOLERANCE)

    def follow(self, x: Array, velocity: Array, *longest: Array) -> Flow:
        """Follow two neighbours as well, as far off as the noise of F could have put it."""
        frame, blur = self.manifold.frame(x), self.manifold._jet(x).blur(velocity)[..., None]
        slip = blur * length(frame(velocity))[..., None]
        nudge = slip * frame.inverse(np.cos(np.arange(x.shape[-1])))
        starts = np.stack([velocity + k * nudge for k in (0, 1, -1)])[..., None, :]
        flows = self._flow(self._geodesic_rates, x, starts, *longest)
        offset, sd = flows.offsets[0], length(self.manifold._jet(x).inverse)
        allowed = np.maximum(1e-5, 100 * blur) * np.maximum(abs(offset), sd) + 100 * slip * sd
        if (abs(flows.offsets - offset) > allowed).any():
            raise self._too_blurred()
        # The last node of a step lies short of its end, which may be beyond a bound.
        end, last = x + offset, flows.vectors[0, ..., 0, :]
        beyond = end - end.clip(*self.manifold._metric.ends)
        has_left = np.asarray(beyond.any(axis=-1) & np.isfinite(end).all(axis=-1))
        has_left[has_left] = np.isnan(self.manifold._jet(end[has_left]).noise)
        elapsed = flows.elapsed[0] - np.nan_to_num(beyond / last).max(axis=-1)
        return Flow(np.where(has_left[..., None], np.nan, offset), last, elapsed)


class _Curve(SolvedCurve):
    def exit_time(self, t: float) -> float:
        start, offset, velocity, _ = self._knots.before(np.array(t))
        flow = self.connection.follow(self._origins + offset, (t - start) * velocity)
        return float(start + (t - start) * flow.elapsed)


class _Chart(Charted):
    """It serves the solvers for one call. Without `needs_skew`, T counts as zero."""

    is_unitless = False

    def __init__(self, metric: Metric, needs_skew: bool, budget: int) -> None:
        super().__init__(metric.model)
        self._metric, self._needs_skew, d = metric, needs_skew, metric.model.dim
        self._atlas = Atlas(metric.survey(needs_skew, d, (8, 6, 4, 2), budget))
        self._latest: tuple[Array, Jet] | None = None
        self._fisher_alone = _Chart(metric, False, budget) if needs_skew else self

    def _jet(self, x: Array) -> Jet:
        if not (self._latest and np.array_equal(self._latest[0], x)):
            self._latest = x.copy(), self._atlas(x)
        return self._latest[1]

    def connection(self, alpha: float) -> Connection:
        return _Solver(self if alpha else self._fisher_alone, alpha)

    def origin(self, p: State) -> Array:
        return self._metric.locate(p)

    def chord(self, p: State, q: State) -> Array:
        return self._metric.chord(p, q)

    def displace(self, p: State, offset: Array) -> State:
        return self._metric.displace(p, offset)

    def frame(self, x: Array) -> Linear:
        return linear.dense(*self._jet(x)[:2])

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        jet, frame = self._jet(x), self.frame(x)
        symbols = frame.inverse(jet.symbols(u, v))
        skew = np.zeros(symbols.shape)
        if self._needs_skew:
            skew = frame.inverse(applied(jet.skew, frame(u), frame(v)))
        return symbols - skew / 2, skew

    def units(self, x: Array) -> Array:
        return 1 / length(self._jet(x).root, -2)

    def blur(self, x: Array, v: Array) -> Array:
        """Give it as the solvers judge it: in the chart, along the direction that F sees least."""
        jet = self._jet(x)
        sizes = length(jet.root, -2)
        spread = length(sizes * length(jet.inverse)) * length(np.matvec(jet.root, v))
        return np.fmax(jet.blur(v) * np.fmax(1, spread / length(sizes * v)), 1e-15)

    def shortest_paths(
        self, origins: Array, chords: Array, tolerance: float, keep: bool = True
    ) -> tuple[Array, list[Group]]:
        return measured_paths.solve(self._atlas, origins, chords, tolerance, keep)
