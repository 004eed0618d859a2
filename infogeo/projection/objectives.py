"""What fits minimise, as problems for `numerics/scoring.py` in the "params" chart."""

from abc import ABC, abstractmethod

import numpy as np

from infogeo.core.exponential import ExponentialModel
from infogeo.core.fields import ends_of, tried
from infogeo.core.information import Information
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.numerics import Array
from infogeo.numerics.arrays import flat, length
from infogeo.numerics.scoring import Slope
from infogeo.projection.samples import Block


class Objective(ABC):
    """Functions of a model's points, whose Hessians are about n·F. Failures become NaN."""

    def __init__(self, model: Model, n: Array, terms: Array, weight: Array) -> None:
        self.model, self.ends = model, ends_of(model)
        self.n, self.terms, self.weight = n, terms, weight
        self._latest: tuple[Array, Information] | None = None

    @abstractmethod
    def _value(self, state: State, rows: Array) -> Array: ...

    @abstractmethod
    def _gradient(self, state: State, rows: Array) -> Array: ...

    def _settled(self, state: State, rows: Array) -> tuple[State, Array]:
        """Fit the level of noise, if that is left to the objective. Give it as `Slope.unit`."""
        return state, np.ones(len(rows))

    def value(self, x: Array, rows: Array) -> Array:
        def find(state: State, index: Array) -> Array:
            return self._value(self._settled(state, rows[index])[0], rows[index])

        return tried(self.model, x, find, np.full(len(x), np.nan))

    def slope(self, x: Array, rows: Array) -> Slope:
        k, d = x.shape
        found = tried(
            self.model, x, lambda p, i: self.packed(p, rows[i]), np.full((k, (d + 1) ** 2), np.nan)
        )
        gradient, floors, root, unit = np.split(found, [d, 2 * d, -1], axis=1)
        return Slope(gradient, root.reshape(k, d, d), floors, unit[:, 0])

    def _information(self, state: State) -> Information:
        """Keep F over steps too short to change it: quadrature costs far more than a gradient."""
        x = self.model._coords(state, "params")
        if self._latest and self._latest[0].shape == x.shape and self.model._integrates_fisher:
            step, room = x - self._latest[0], np.minimum(abs(x - self.ends[:, None]).min(0), abs(x))
            is_short = length(np.matvec(self._latest[1].root, step)) < 0.01
            if is_short.all() and (abs(step) < 0.01 * room).all():
                return self._latest[1]
        self._latest = x, self.model._information(state)
        return self._latest[1]

    def packed(self, state: State, rows: Array) -> Array:
        """Give the parts of a `Slope` side by side, and pass on the model's errors."""
        state, unit = self._settled(state, rows)
        (root, floors, _), size = self._information(state), np.sqrt(self.n[rows, None])
        return np.c_[self._gradient(state, rows), size * floors, size * flat(root), unit]


class Likelihood(Objective):
    """Minus the log-likelihood of each column of a block."""

    def __init__(self, model: Model, block: Block) -> None:
        n, count = block.weights.sum(axis=0), np.count_nonzero(block.weights, axis=0)
        super().__init__(model, n, count * np.prod(model.support.shape), n / count)
        self.block = block

    def _data(self, rows: Array) -> tuple[Array, Array]:
        is_all = np.array_equal(rows, np.arange(len(self.n))) or len(self.n) == 1
        return (self.block if is_all else self.block.take(rows))[1:]

    def _value(self, state: State, rows: Array) -> Array:
        x, weights = self._data(rows)
        return -np.asarray((weights * self.model._logpdf(state, x)).sum(axis=0))

    def _gradient(self, state: State, rows: Array) -> Array:
        return -self.model._total_score(state, *self._data(rows))


class Profiled(Likelihood):
    """The same at the best level of noise, which is the last parameter. That entry of x is idle."""

    def _settled(self, state: State, rows: Array) -> tuple[State, Array]:
        level = self.model._noise_level(state, *self._data(rows))
        return (*state[:-1], level), level


class Matching(Objective):
    """n·KL(peak, ·): in an exponential family, how far the log-likelihood is below its maximum."""

    model: ExponentialModel

    def __init__(self, model: ExponentialModel, peaks: State, n: Array) -> None:
        super().__init__(model, n, np.zeros(len(n)), np.minimum(n, 1))
        self._peaks = peaks

    def _peak(self, rows: Array) -> State:
        return self.model._take(self._peaks, self.n.shape, rows)

    def _value(self, state: State, rows: Array) -> Array:
        return self.n[rows] * self.model._kl(self._peak(rows), state)

    def _gradient(self, state: State, rows: Array) -> Array:
        manifold = self.model._manifold
        towards = manifold.connection(-1.0).log(state, self._peak(rows))
        return -self.n[rows, None] * manifold.frame_in(state, "params").T(towards)
