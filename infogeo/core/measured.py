"""The geometry of a model that gives only values of F and T, as a user's model does."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from infogeo.core.connections import Connection
from infogeo.core.fields import Metric, checked_root, opened
from infogeo.core.inputs import first_index
from infogeo.core.manifold import Manifold
from infogeo.core.measured_connections import Arcs, Surveyed
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, linear
from infogeo.numerics.arrays import applied, flat
from infogeo.numerics.linear import Linear
from infogeo.numerics.patches import MOST_BLUR, Jet
from infogeo.numerics.progress import progress

# The values of F that the derivatives at one point may take.
_BUDGET = 500
_BLOCK_SIZE = 1 << 20


class Measured(Manifold):
    """The frame is Cholesky's factor of F in the parameters."""

    _latest: tuple[State, object, Array] | None = None

    def connection(self, alpha: float) -> Connection:
        return (Surveyed if alpha or self.model.dim > 1 else Arcs)(self, alpha)

    def frame_in(self, p: State, chart: str) -> Linear:
        root = checked_root(self.model, p)
        return linear.dense(root, np.linalg.inv(root))

    def skew(self, p: State, u: Array, v: Array) -> Array:
        return applied(self._tensor(p, 0.0, self._skewness), u, v)

    def symbols_in(self, p: State, u: Array, v: Array, alpha: float, chart: str) -> Array:
        return applied(self._tensor(p, alpha, self._symbols), u, v)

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
        inverse = np.linalg.inv(root)
        if alpha:
            symbols = symbols - alpha / 2 * self.model._skewness(p, inverse.mT)
        parts = inverse, symbols, root, root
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
        self, p: State, metric: Metric, needs_skew: bool, order: int, use: Callable[[Jet], Array]
    ) -> Array:
        """Centre a patch on each point. Derivatives of an order need only so many axes at once."""
        model, coords = self.model, metric.locate(p)
        survey = metric.survey(needs_skew, order, (8, 6, 4), _BUDGET)
        x, parts = coords.reshape(-1, model.dim), []
        step = 1 + _BLOCK_SIZE // (len(survey.powers) * model.dim**3)
        for start in progress(range(0, max(1, len(x)), step), len(x), "derivatives of F"):
            patches = survey.fit(x[start : start + step])
            parts.append(use(survey.read(patches, patches.centres, order)))
        tensors = np.concatenate(parts)
        failed = np.asarray(np.isnan(flat(tensors)).any(axis=1)).reshape(coords.shape[:-1])
        if failed.any():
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
        root = checked_root(self.model, p)
        if needs_skew:
            self.model._skewness(p, np.linalg.inv(root).mT)


def _in_frame(derivatives: Array, inverse: Array, order: int) -> Array:
    """Turn the leading derivatives, after one axis of points, from the chart to the frame."""
    for _ in range(order):
        derivatives = np.moveaxis(np.einsum("ni...,nia->na...", derivatives, inverse), 1, order)
    return derivatives


def _lowered(slopes: Array) -> Array:
    """Give Γ[l, i, j] of the Fisher connection from ∂ᵢF[l, j], on the last three axes."""
    swapped = slopes.swapaxes(-3, -2)
    return (swapped + swapped.mT - slopes) / 2
