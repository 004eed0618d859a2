"""The geometry of a model that gives only values of F and T, as a user's model does."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.connections import Connection, Solved
from infogeo.core.curves import Curve, SolvedCurve
from infogeo.core.fields import Metric, checked_root, opened
from infogeo.core.inputs import first_index
from infogeo.core.lines import Line
from infogeo.core.manifold import Charted, Manifold
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, linear, marching, measured_paths, shortest_paths, stencils
from infogeo.numerics.arrays import flat, length
from infogeo.numerics.atlas import Atlas
from infogeo.numerics.flows import Flow, Rates
from infogeo.numerics.linear import Linear
from infogeo.numerics.patches import MOST_BLUR, Jet, Survey
from infogeo.numerics.paths import Group
from infogeo.numerics.progress import progress
from infogeo.numerics.threads import alone

if TYPE_CHECKING:
    pass

# A patch takes F at dim²/2 points or more.
MAX_MEASURED_DIM = 24
# The values of F that a patch may take for a higher degree: along a path, and at a single point.
_PATH_BUDGET, _POINT_BUDGET = 40, 500
# With more blur than this a path takes the larger budget. The error of a length is the square.
_BLUR, _BLUR_OF_LENGTHS = 1e-7, 1e-5
_BLOCK_SIZE = 1 << 20


class Measured(Manifold):
    """The frame is Cholesky's factor of F in the parameters."""

    _latest: tuple[State, object, Array] | None = None

    def connection(self, alpha: float) -> Connection:
        return (_Surveyed if alpha or self.model.dim > 1 else _Arcs)(self, alpha)

    def frame_in(self, p: State, chart: str) -> Linear:
        root = checked_root(self.model, p)
        return linear.dense(root, np.linalg.inv(root))

    def skew(self, p: State, u: Array, v: Array) -> Array:
        return _applied(self._tensor(p, np.inf, self._skewness), u, v)

    def symbols_in(self, p: State, u: Array, v: Array, alpha: float, chart: str) -> Array:
        return _applied(self._tensor(p, alpha, self._symbols), u, v)

    def curvature(self, p: State, u: Array, v: Array, w: Array, alpha: float) -> Array:
        riemann = self._tensor(p, alpha, self._riemann)
        return np.einsum("...lijk,...i,...j,...k->...l", riemann, u, v, w, optimize=True)

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        return np.einsum("...iijj", self._tensor(p, alpha, self._riemann))

    def _tensor(self, p: State, alpha: float, find: Callable[[State, float], Array]) -> Array:
        """Remember the last one, which is asked for once for each axis."""
        if not (self._latest and self._latest[0] is p and self._latest[1] == (alpha, find)):
            self._latest = p, (alpha, find), find(p, alpha)
        return self._latest[2]

    def _skewness(self, p: State, _: float) -> Array:
        return self.model._skewness(p, np.linalg.inv(checked_root(self.model, p)).mT)

    def _symbols(self, p: State, alpha: float) -> Array:
        def in_frame(jet: Jet) -> Array:
            return _lowered(_in_frame(jet.slopes, jet.inverse, 1))

        root = checked_root(self.model, p)
        symbols = self._at_points(p, Metric(self.model), False, 1, in_frame)
        symbols = symbols - alpha / 2 * self._skewness(p, alpha) if alpha else symbols
        parts = np.linalg.inv(root), symbols, root, root
        return np.einsum("...kc,...cab,...ai,...bj->...kij", *parts, optimize=True)

    def _riemann(self, p: State, alpha: float) -> Array:
        def from_jet(jet: Jet) -> Array:
            slopes = _in_frame(jet.slopes, jet.inverse, 1)
            symbols, rates = _lowered(slopes), _lowered(_in_frame(jet.bends, jet.inverse, 2))
            if alpha:
                symbols = symbols - alpha / 2 * jet.skew
                rates = rates - alpha / 2 * _in_frame(jet.skew_slopes, jet.inverse, 1)
            turns = symbols.swapaxes(1, 2) - slopes
            half = rates.swapaxes(1, 2) + np.einsum("nilm,nmjk->nlijk", turns, symbols)
            riemann = half - half.swapaxes(2, 3)
            riemann[jet.doubt > MOST_BLUR * np.maximum(1, abs(flat(riemann)).max(axis=1))] = np.nan
            return riemann

        if self.model.dim == 1:
            return np.zeros((*self.model._batch_shape(p), 1, 1, 1, 1))
        return self._at_points(p, opened(self.model, p), bool(alpha), 2, from_jet)

    def _at_points(
        self,
        p: State,
        metric: Metric,
        needs_skew: bool,
        order: int,
        use: Callable[[Jet], Array],
    ) -> Array:
        """Centre a patch on each point. Derivatives of an order need only so many axes at once."""
        model, coords = self.model, metric.locate(p)
        survey = _survey(metric, needs_skew, order, (8, 6, 4), _POINT_BUDGET)
        x, parts = coords.reshape(-1, model.dim), []
        step = 1 + _BLOCK_SIZE // (len(survey.powers) * model.dim**3)
        for start in progress(range(0, max(1, len(x)), step), len(x), "derivatives of F"):
            patches = survey.fit(x[start : start + step])
            parts.append(use(survey.read(patches, patches.centres, order)))
        tensors = np.concatenate(parts)
        if (failed := np.isnan(flat(tensors)).any(axis=1).reshape(coords.shape[:-1])).any():
            point = Point(model, p, failed.shape)[first_index(failed)]
            self.check(point._state, needs_skew)
            raise ConvergenceError(
                f"the derivatives of F at {point} cannot be found to about 1%: F is too noisy, "
                "too uneven or too nearly singular there"
            )
        return tensors.reshape(failed.shape + tensors.shape[1:])

    def excuse(self, p: State, q: State, alpha: float) -> str:
        for end in (p, q):
            self.check(end, bool(alpha))
        return (
            "; it may have to leave the ranges of the parameters, or to pass where F is singular "
            "or too noisy"
        )

    def check(self, p: State, needs_skew: bool) -> None:
        """Let the model say what is wrong at a point, if anything is."""
        checked_root(self.model, p)
        if needs_skew:
            self._skewness(p, 0.0)


def _survey(
    metric: Metric, needs_skew: bool, most_axes: int, degrees: tuple[int, ...], budget: int
) -> Survey:
    if (d := metric.model.dim) > MAX_MEASURED_DIM:
        raise ValueError(
            f"geodesics and curvature of {metric.model} come from differences of F, in up to "
            f"{MAX_MEASURED_DIM} dimensions, not {d}"
        )
    degree = next((k for k in degrees if stencils.size(d, k, most_axes) <= budget), degrees[-1])
    return Survey(metric, metric.skewness if needs_skew else None, degree, most_axes)


def _in_frame(derivatives: Array, inverse: Array, order: int) -> Array:
    """Turn the leading derivatives, after one axis of points, from the chart to the frame."""
    for _ in range(order):
        derivatives = np.moveaxis(np.einsum("ni...,nia->na...", derivatives, inverse), 1, order)
    return derivatives


def _lowered(slopes: Array) -> Array:
    """Give Γ[l, i, j] of the Fisher connection from ∂ᵢF[l, j], on the last three axes."""
    swapped = slopes.swapaxes(-3, -2)
    return (swapped + swapped.mT - slopes) / 2


def _applied(tensor: Array, u: Array, v: Array) -> Array:
    return np.matvec(np.matvec(tensor, v[..., None, :]), u)


class _Arcs(Line):
    """The Fisher connection of a model with one parameter."""

    power = 1.0

    def _laid(self, *points: State) -> tuple[Metric, marching.LogDensity, Array, Array]:
        """Give a chart, log √F in it, the place of the first point, and the noise at any."""
        metric = opened(self.model, *points)
        noise = reduce(np.fmax, (metric.roots(metric.locate(p))[1] for p in points), np.zeros(()))

        def log_root(x: Array) -> Array:
            return np.log(metric.roots(x[..., None])[0][..., 0, 0])

        return metric, log_root, metric.locate(points[0])[..., 0], noise

    def span(self, p: State, q: State) -> Array:
        metric, log_root, start, noise = self._laid(p, q)
        width = metric.chord(p, q)[..., 0]
        end = (start + width).clip(*metric.ends[:, 0])
        # The chart is rounded, which would cost a close pair its digits.
        end = np.where(end == start, np.nextafter(start, np.copysign(np.inf, width)), end)
        mean = marching.integral(log_root, start, end, noise) / (end - start)
        return np.where(width == 0, 0, mean * width)

    def advance(self, p: State, span: Array) -> tuple[State, Array]:
        metric, log_root, start, noise = self._laid(p)
        limit = np.where(span < 0, *metric.ends[:, 0])
        end, total = marching.march(log_root, start, limit, span, noise)
        is_short = abs(total) < abs(span) * (1 - 1e-9 - noise)
        return metric.displace(p, np.where(is_short, np.nan, end - start)[..., None]), total


class _Surveyed(Connection):
    """Lays a working chart about the points that it is given, and passes them to the solvers."""

    def _solver(self, metric: Metric, x: Array, v: Array, blur: float = _BLUR) -> _Solver:
        chart = _Chart(metric, bool(self.alpha), _PATH_BUDGET)
        if (chart._jet(x).blur(v) > blur).any():
            chart = _Chart(metric, bool(self.alpha), _POINT_BUDGET)
        return _Solver(chart, self.alpha)

    def _between(self, p: State, q: State, blur: float = _BLUR) -> _Solver:
        metric = opened(self.model, p, q)
        chord = metric.chord(p, q)
        return self._solver(metric, metric.locate(p) + chord / 2, chord, blur)

    def _starting(self, p: State, u: Array) -> tuple[_Solver, Array, Array]:
        metric = opened(self.model, p)
        x = metric.locate(p)
        velocity = np.matvec(np.linalg.inv(metric.roots(x)[0]), u)
        return self._solver(metric, x, velocity), x, velocity

    @alone()
    def distance(self, p: State, q: State) -> Array:
        return self._between(p, q, _BLUR_OF_LENGTHS).distance(p, q)

    def curve(self, p: State, q: State) -> Curve:
        return self._between(p, q).curve(p, q)

    def rough_curve(self, p: State, q: State) -> Curve:
        return self._between(p, q).rough_curve(p, q)

    def exp(self, p: State, u: Array) -> State:
        solver, x, velocity = self._starting(p, u)
        return solver.manifold.displace(p, solver.follow(x, velocity).offsets)

    def exit_time(self, p: State, u: Array) -> float:
        self.manifold.check(p, bool(self.alpha))
        solver, x, velocity = self._starting(p, u)
        return float(solver.follow(x, velocity).elapsed)

    def transport(self, p: State, q: State, w: Array) -> Array:
        return self._between(p, q).transport(p, q, w)


class _Solver(Solved):
    rough_curve = alone()(Solved.rough_curve)

    @alone()
    def _flow(self, rates: Rates, x: Array, vectors: Array) -> Flow:
        if (self.manifold.blur(x, vectors[..., 0, :]) > MOST_BLUR).any():
            raise self._too_blurred()
        return super()._flow(rates, x, vectors)

    def _too_blurred(self) -> ConvergenceError:
        return ConvergenceError(
            f"a geodesic of {self.model} cannot be followed from its start: it magnifies the "
            "errors of F too much, by its length or because F is nearly singular"
        )

    @alone()
    def curve(self, p: State, q: State) -> Curve:
        return _Curve(self, p, q, shortest_paths.PATH_TOLERANCE)

    def follow(self, x: Array, velocity: Array) -> Flow:
        """Follow two neighbours as well, as far off as the noise of F could have put it."""
        frame, blur = self.manifold.frame(x), self.manifold._jet(x).blur(velocity)[..., None]
        slip = blur * length(frame(velocity))[..., None]
        nudge = slip * frame.inverse(np.cos(np.arange(x.shape[-1])))
        flows = super().follow(x, np.stack([velocity + k * nudge for k in (0, 1, -1)]))
        offset, sd = flows.offsets[0], length(self.manifold._jet(x).inverse)
        allowed = np.maximum(1e-5, 100 * blur) * np.maximum(abs(offset), sd) + 100 * slip * sd
        if (abs(flows.offsets - offset) > allowed).any():
            raise self._too_blurred()
        return Flow(*(part[0] for part in flows))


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
        self._atlas = Atlas(_survey(metric, needs_skew, d, (8, 6, 4, 2), budget))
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
            skew = frame.inverse(_applied(jet.skew, frame(u), frame(v)))
        return symbols - skew / 2, skew

    def units(self, x: Array) -> Array:
        return 1 / length(self._jet(x).root, -2)

    def blur(self, x: Array, v: Array) -> Array:
        """The solvers judge it in the chart, where it may lie along the least seen direction."""
        jet = self._jet(x)
        sizes = length(jet.root, -2)
        spread = length(sizes * length(jet.inverse)) * length(np.matvec(jet.root, v))
        return np.fmax(jet.blur(v) * np.fmax(1, spread / length(sizes * v)), 1e-15)

    def shortest_paths(
        self, origins: Array, chords: Array, tolerance: float, keep: bool = True
    ) -> tuple[Array, list[Group]]:
        return measured_paths.solve(self._atlas, origins, chords, tolerance, keep)
