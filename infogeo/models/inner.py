"""Models that lie inside a larger one, which gives their densities and divergences."""

from abc import abstractmethod

import numpy as np

from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.numerics import Array, Shape


class Inner(Model):
    @abstractmethod
    def _placed(self, state: State) -> tuple[Model, State]:
        """Give the same distributions as points of the next larger model."""

    def _both(self, p: State, q: State) -> tuple[Model, State, State]:
        return *self._placed(p), self._placed(q)[1]

    def _ambient(self, state: State) -> tuple[Model, State]:
        larger, image = self._placed(state)
        return larger._ambient(image)

    def _logpdf(self, state: State, x: Array) -> Array:
        larger, image = self._placed(state)
        return larger._logpdf(image, x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        larger, image = self._placed(state)
        return larger._sample(image, shape, rng)

    def _entropy(self, state: State) -> Array:
        larger, image = self._placed(state)
        return larger._entropy(image)

    def _kl(self, p: State, q: State) -> Array:
        larger, p, q = self._both(p, q)
        return larger._kl(p, q)

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        larger, p, q = self._both(p, q)
        return larger._bhattacharyya(p, q, order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        larger, p, q = self._both(p, q)
        return larger._jensen_shannon(p, q)
