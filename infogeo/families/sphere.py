"""The geometry of n categorical trials: the positive part of a sphere, through 2√(n·probs)."""

import dataclasses
import math

import numpy as np

from infogeo.core.connections import Connection, Explicit, Flat
from infogeo.core.manifold import Charted
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.probabilities import from_logits, from_probs, log_probs, operands
from infogeo.numerics import Array, linear, simplex
from infogeo.numerics.arrays import joined, softmax
from infogeo.numerics.linear import Linear
from infogeo.numerics.logs import log_ratio

_ROUNDING = 1e-15


class _GreatCircles(Explicit):
    """The Fisher connection. A geodesic leaves the model where a root changes sign."""

    def _angle(self, p: State, q: State) -> Array:
        return 2 * np.arcsin(np.sqrt(simplex.squared_chord(*operands(p, q))) / 2)

    def distance(self, p: State, q: State) -> Array:
        return 2 * self.manifold.root_n * self._angle(p, q)

    def log(self, p: State, q: State) -> Array:
        roots, angle = np.sqrt(p[0]), self._angle(p, q)[..., None]
        gaps = _ratio(simplex.differences(*operands(p, q)), roots + np.sqrt(q[0]))
        heading = gaps + 2 * np.sin(angle / 2) ** 2 * roots
        return _flattened(roots, 2 * self.manifold.root_n * heading / _sinc(angle))

    def exp(self, p: State, u: Array) -> State:
        roots, u = np.sqrt(p[0]), u / (2 * self.manifold.root_n)
        angle, heading = linear.length(u)[..., None], _lifted(roots, u)
        # The last entry is a sum over u, which may itself be what is left of longer vectors.
        slack = _ROUNDING * (angle + 10 * (np.arange(roots.shape[-1]) == u.shape[-1]))
        heading = np.where((roots == 0) & (abs(heading) < slack), 0, heading)
        return _from_roots(np.cos(angle) * roots + _sinc(angle) * heading, angle)

    def between(self, p: State, q: State, t: Array) -> State:
        """Add the ends, which keeps the digits of the smallest probabilities."""
        angle, t = self._angle(p, q)[..., None], t[..., None]
        first, second = (s * _sinc(s * angle) * np.sqrt(end[0]) for s, end in ((1 - t, p), (t, q)))
        return _from_roots(first + second, abs(t) * angle)

    def transport(self, p: State, q: State, w: Array) -> Array:
        start, end = np.sqrt(p[0]), np.sqrt(q[0])
        w = _lifted(start, w)
        tilt = np.vecdot(end, w) / (1 + np.vecdot(end, start))
        return _flattened(end, w - tilt[..., None] * (start + end))


class _Mixtures(Flat):
    """The m-connection, on all k probabilities: η has lost the last if that is small."""

    log_along = Connection.log_along

    def _change(self, p: State, u: Array) -> Array:
        roots = np.sqrt(p[0])
        return roots * _lifted(roots, u) / self.manifold.root_n

    def log(self, p: State, q: State) -> Array:
        return self.manifold.from_change(p, simplex.differences(*operands(p, q)))

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        probs = p[0] + self._change(p, u)
        return from_probs(np.where(probs > -_ROUNDING * p[0], np.maximum(probs, 0), np.nan))

    def transport(self, p: State, q: State, w: Array) -> Array:
        return self.manifold.from_change(q, self._change(p, w))


class _Exponentials(Flat):
    """The e-connection, whose `log` also joins points on one face, where θ is infinite."""

    log_along = Connection.log_along

    def log(self, p: State, q: State) -> Array:
        roots, growth = np.sqrt(p[0]), _growth(p, q)
        growth = np.where((log_probs(p) == -np.inf) & (log_probs(q) == -np.inf), 0, growth)
        centred = growth - np.vecdot(p[0], growth)[..., None]
        return _flattened(roots, self.manifold.root_n * roots * centred)


class Sphere(Charted):
    """The working chart is θ. Frames are carried along great circles from the last corner."""

    levi_civita, exponential, mixture = _GreatCircles, _Exponentials, _Mixtures

    def __init__(self, model: Model, n: int) -> None:
        super().__init__(model)
        self.root_n, self.constant_curvature = math.sqrt(n), 1 / (4 * n)

    def origin(self, p: State) -> Array:
        return self.model._theta(p)

    def chord(self, p: State, q: State) -> Array:
        growth = _growth(p, q)
        return growth[..., :-1] - growth[..., -1:]

    def displace(self, p: State, offset: Array) -> State:
        return from_logits(log_probs(p) + joined(offset, np.zeros(1)))

    def frame(self, x: Array) -> Linear:
        return self._frame(_probs(x))

    def _frame(self, probs: Array) -> Linear:
        roots = np.sqrt(probs)
        scales = self.root_n * roots[..., :-1]
        scaling = linear.symmetric(lambda v: v * scales, lambda u: _ratio(u, scales))
        return linear.stretch(roots[..., :-1], roots[..., -1]) @ scaling

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        head = _probs(x)[..., :-1]
        mean_u, mean_v = np.vecdot(head, u)[..., None], np.vecdot(head, v)[..., None]
        return np.zeros(()), (u - mean_u) * v - mean_v * u

    def frame_in(self, p: State, chart: str) -> Linear:
        """Work from the probabilities, since θ is infinite on the boundary."""
        frame = self._frame(p[0])
        if chart == "theta":
            return frame

        def from_eta(v: Array) -> Array:
            last = -v.sum(axis=-1, keepdims=True)
            is_rounding = abs(last) < _ROUNDING * abs(v).sum(axis=-1, keepdims=True)
            last = np.where(is_rounding & (p[0][..., -1:] == 0), 0, last)
            return self.from_change(p, joined(v, last) / self.root_n**2)

        dual = dataclasses.replace(frame.inverse.T, forth=from_eta)
        return dual @ linear.diagonal(self.root_n**2 if chart == "params" else 1.0)

    def from_change(self, p: State, change: Array) -> Array:
        """Give the orthonormal components of a change in all k probabilities."""
        roots = np.sqrt(p[0])
        return _flattened(roots, self.root_n * _ratio(change, roots))


def _growth(p: State, q: State) -> Array:
    """Give log(q/p) for each outcome."""
    growth = log_ratio(q[0], p[0], simplex.differences(*operands(p, q)))
    is_faint = np.minimum(p[0], q[0]) < simplex.UNDERFLOW
    return np.where(is_faint, log_probs(q) - log_probs(p), growth)


def _probs(theta: Array) -> Array:
    return softmax(joined(theta, np.zeros(1)))[0]


def _sinc(angle: Array) -> Array:
    return np.sinc(angle / np.pi)


def _ratio(top: Array, bottom: Array) -> Array:
    """Divide, so that a probability of zero that does not move is no obstacle."""
    return np.where(top == 0, 0, top / bottom)


def _lifted(roots: Array, u: Array) -> Array:
    """Give a tangent in the k dimensions around the sphere."""
    head = roots[..., :-1]
    return joined(linear.stretch(head, roots[..., -1])(u), -np.vecdot(head, u)[..., None])


def _flattened(roots: Array, lifted: Array) -> Array:
    return lifted[..., :-1] - lifted[..., -1:] * roots[..., :-1] / (1 + roots[..., -1:])


def _from_roots(roots: Array, angle: Array) -> State:
    has_crossed = (roots < -_ROUNDING * angle) | (angle > 2)
    probs = np.where(has_crossed, np.nan, roots**2)
    return from_probs(probs / probs.sum(axis=-1, keepdims=True))
