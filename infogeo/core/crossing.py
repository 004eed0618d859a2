"""Divergences by quadrature, between points of any two models on one sample space."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.boxes import union
from infogeo.core.expectation import NOISE_FLOOR, Integral, Rows, check_found, closer_look, taker
from infogeo.core.point import State
from infogeo.numerics import Array, ratio_terms
from infogeo.numerics.quadrature import TOLERANCE

if TYPE_CHECKING:
    from infogeo.core.model import Model

# A function of log p, log q, log(q/p) and the order, giving the logarithms of integrands.
_Terms = Callable[[Array, Array, Array, Array], Rows]
# A log-density below this may be about to underflow.
_FAINT = -600


class Crossing:
    """Two models, with the hooks that one model has for divergences between its own points."""

    def __init__(self, first: Model, second: Model) -> None:
        self._first, self._second, self._is_one_model = first, second, first == second
        self._space = first.support if self._is_one_model else union(first.support, second.support)

    def _kl(self, p: State, q: State) -> Array:
        def terms(log_p: Array, log_q: Array, log_ratio: Array, _: Array) -> Rows:
            return [ratio_terms.log_kl(log_p, log_q, log_ratio)]

        with np.errstate(over="ignore"):
            return np.exp(self._integrate(p, q, np.array(1.0), terms, [self._floor(p, q)])[..., 0])

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        def terms(log_p: Array, log_q: Array, log_ratio: Array, t: Array) -> Rows:
            gap = ratio_terms.log_power_gap(log_p, log_q, log_ratio, t)
            return [gap, ratio_terms.log_power_mean(log_p, log_q, t)]

        logs = self._integrate(p, q, order, terms, [self._floor(p, q), 0.0])
        shortfall = order * (1 - order) * np.exp(logs[..., 0])
        return np.where(abs(shortfall) < 0.5, -np.log1p(-shortfall), -logs[..., 1])

    def _jensen_shannon(self, p: State, q: State) -> Array:
        """Correct the squared Hellinger distance, which differs from it only at fourth order."""

        def terms(log_p: Array, log_q: Array, log_ratio: Array, _: Array) -> Rows:
            return [ratio_terms.log_hellinger_excess(log_p, log_q, log_ratio)]

        half, route = np.array(0.5), self._first if self._is_one_model else self
        hellinger = -np.expm1(-route._bhattacharyya(p, q, half))
        excess = self._integrate(p, q, half, terms, [TOLERANCE / 10 * hellinger + 1e-50])
        return (hellinger - np.exp(excess[..., 0])).clip(math.log(2) * hellinger, math.log(2))

    def _floor(self, p: State, q: State) -> Array | float:
        return self._first._noise_floor(p, q) if self._is_one_model else NOISE_FLOOR

    def _integrate(
        self, p: State, q: State, order: Array, terms: _Terms, floors: Sequence[Array | float]
    ) -> Array:
        """Give the log of the integral of each term, or inf if a zero density makes it so."""

        def faint_terms(log_p: Array, log_q: Array, _: Array, t: Array) -> Rows:
            over, under = _quotient(log_p, log_q, t)
            return [np.where((under < _FAINT) & (under > -np.inf), over, -np.inf)]

        logs = self._rows(p, q, order, terms, [NOISE_FLOOR, *floors])
        if space := closer_look(self._space, logs[..., :2], (self._first, p), (self._second, q)):
            self._space = space
            logs = self._rows(p, q, order, terms, [NOISE_FLOOR, *floors])
        is_infinite = logs[..., 2] == np.inf
        if (doubtful := ~is_infinite & (logs[..., 2] > _FAINT)).any():
            # Inside the support, a zero is real only if the density does not fade into it.
            found = self._rows(p, q, order, faint_terms, [0.0, np.inf])
            is_infinite |= doubtful & (found[..., 3] < found[..., 2] - 30)
        logs = np.where(is_infinite[..., None], [0, 0, *[np.inf] * (1 + len(floors))], logs)
        check_found(logs[..., :2], logs[..., 3:], "the divergence")
        return logs[..., 3:]

    def _rows(
        self, p: State, q: State, order: Array, terms: _Terms, floors: Sequence[Array | float]
    ) -> Array:
        """Integrate p, q, the mass of a numerator over zeros of its denominator, and the terms.

        That mass is inf where the zeros lie outside the denominator's support.
        """
        first, second = self._first, self._second
        shape = np.broadcast_shapes(first._batch_shape(p), second._batch_shape(q), order.shape)
        p_at, q_at, order = taker(first, p, shape), taker(second, q, shape), order + np.zeros(shape)

        def ingredients(index: tuple[Array, ...], x: Array) -> Rows:
            p, q = p_at(index), q_at(index)
            rows = [first._log_density(p, x), second._log_density(q, x)]
            if not self._is_one_model:
                return [*rows, first.support.contains(x), second.support.contains(x)]
            exact = first._log_ratio(p, q, x)
            return rows if exact is None else [*rows, exact]

        def combine(index: tuple[Array, ...], rows: Array) -> tuple[Rows, Rows]:
            (log_p, log_q, *more), t = rows, order[index]
            log_ratio, (over, under) = log_q - log_p, _quotient(log_p, log_q, t)
            stranded = np.where(under == -np.inf, over, -np.inf)
            if not self._is_one_model:
                stranded[(np.where(t > 0, more[1], more[0]) < 0.5) & (stranded > -np.inf)] = np.inf
            elif more:
                log_ratio = np.where(abs(more[0]) < 1, more[0], log_ratio)
            return [log_p, log_q, stranded, *terms(log_p, log_q, log_ratio, t)], []

        integral = Integral(self._space, shape, ingredients, combine)
        return integral.values((2 + len(floors), 0), [0.0, 0.0, *floors])[0]


def _quotient(log_p: Array, log_q: Array, order: Array) -> tuple[Array, Array]:
    """Give the numerator and the denominator of p^order·q^(1 − order), if it has the latter."""
    under = np.where(order >= 1, log_q, np.where(order <= 0, log_p, 0))
    return np.where(order >= 1, log_p, log_q), under
