"""The geometry of a mixture segment, which is m-flat in t and includes its ends."""

from functools import cached_property

import numpy as np

from infogeo.core.connections import Connection
from infogeo.core.lines import Line
from infogeo.core.manifold import Manifold
from infogeo.core.point import State
from infogeo.numerics import Array, linear, marching
from infogeo.numerics.linear import Linear
from infogeo.numerics.logs import log_ratio

_DEPTHS = np.array([72.0, 150, 300, 600])
# The share of an integral that may lie beyond the logit at which an end is cut off.
_NEGLIGIBLE = 1e-13
# A geodesic that overshoots an end by this share of its length is taken to stop there.
_OVERSHOOT = 1e-12


class Mixtures(Manifold):
    """The frame is √F, which may be infinite at an end."""

    def connection(self, alpha: float) -> Connection:
        return (_Straight if alpha == -1 else _InLogits)(self, alpha)

    def frame_in(self, p: State, chart: str) -> Linear:
        return linear.diagonal(np.sqrt(self.model._fisher(p)[..., 0]))

    def _growth(self, p: State) -> Array:
        """Give E[score³]/F, which is minus the slope of log F."""
        return self.model._score_moments(p[0], 1 - p[0], with_third=True)[1][..., None]

    def skew(self, p: State, u: Array, v: Array) -> Array:
        return self.frame_in(p, "params").inverse(self._growth(p) * u * v)

    def symbols_in(self, p: State, u: Array, v: Array, alpha: float, chart: str) -> Array:
        growth = np.zeros((*p[0].shape, 1)) if alpha == -1 else self._growth(p)
        return -(1 + alpha) / 2 * growth * u * v


class _Straight(Line):
    """The m-connection."""

    power = 0.0

    def span(self, p: State, q: State) -> Array:
        return q[0] - p[0]

    def advance(self, p: State, span: Array) -> tuple[State, Array]:
        t = p[0] + span
        inside = t.clip(0, 1)
        return (np.where(abs(t - inside) <= _OVERSHOOT * abs(span), inside, t),), inside - p[0]


class _InLogits(Line):
    """Integrate in log t/(1 − t), where a power of t at an end is a smooth exponential."""

    @property
    def power(self) -> float:
        return 1 + self.alpha

    @cached_property
    def _depth(self) -> float:
        """The logit that stands for an end. As F ≤ 1/t, the least will do up to the power 1."""
        if self.power <= 1:
            return float(_DEPTHS[0])
        logs = self._log_density(np.r_[0, _DEPTHS, -_DEPTHS])
        has_died_out = logs[1:].reshape(2, -1) < logs[0] + np.log(_NEGLIGIBLE / 100)
        return float(_DEPTHS[has_died_out.argmax(axis=-1)].max())

    def _log_density(self, logits: Array) -> Array:
        log_t, log_rest = -np.logaddexp(0, -logits), -np.logaddexp(0, logits)
        log_fisher = self.model._score_moments(np.exp(log_t), np.exp(log_rest))[0]
        return self.power / 2 * log_fisher + log_t + log_rest

    def _reaches_end(self, logits: Array, at_end: Array, total: Array) -> Array:
        """Tell where the integral has died out by these logits, if they stand for an end."""
        at_end, logits, total = np.broadcast_arrays(at_end, logits, total)
        holds = np.ones(at_end.shape, bool)
        if self.power > 1:
            holds[at_end] = self._log_density(logits[at_end]) < np.log(
                _NEGLIGIBLE * abs(total[at_end])
            )
        return holds

    def span(self, p: State, q: State) -> Array:
        low, high = np.minimum(p[0], q[0]), np.maximum(p[0], q[0])
        start, end = _logit(low), _logit(high)
        start = np.where(low == 0, np.minimum(end, 0) - self._depth, start)
        end = np.where(high == 1, np.maximum(start, 0) + self._depth, end)
        # The logits are rounded, which would cost a close pair its digits.
        end = np.where(low == high, start, np.maximum(end, np.nextafter(start, np.inf)))
        width = log_ratio(high, low, high - low) + log_ratio(1 - low, 1 - high, high - low)
        total = marching.integral(self._log_density, start, end)
        total *= np.where((end > start) & (end < start + 1e-3), width / (end - start), 1)
        exists = self._reaches_end(start, (low == 0) & (high > 0), total)
        exists &= self._reaches_end(end, (high == 1) & (low < 1), total)
        return np.where(exists, np.sign(q[0] - p[0]) * total, np.nan)

    def advance(self, p: State, span: Array) -> tuple[State, Array]:
        t, side = p[0], np.where(span < 0, -1, 1)
        at_end = (t == 0) | (t == 1)
        # From an end, a short way needs a start that is deeper still.
        depth = np.minimum(700, self._depth - 2 * np.log(abs(span)).clip(max=0))
        start = np.where(at_end, (2 * t - 1) * depth, _logit(t))
        limit = side * (np.maximum(side * start, 0) + self._depth)
        end, total = marching.march(self._log_density, start, limit, span)
        is_short, is_over = abs(total) < abs(span), abs(total) < (1 - _OVERSHOOT) * abs(span)
        inside = np.exp(-np.logaddexp(0, -end))
        exists = ~is_over & ~np.isnan(end) & self._reaches_end(start, at_end & (span != 0), span)
        moved = np.where(exists, np.where(is_short, (1 + side) / 2, inside), np.nan)
        return (np.where(span == 0, t, moved),), total


def _logit(t: Array) -> Array:
    return np.log(t) - np.log1p(-t)
