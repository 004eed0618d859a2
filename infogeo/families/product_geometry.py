"""The geometry of a product: each factor moves as it would alone."""

from collections.abc import Iterator
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from infogeo.core.connections import Connection
from infogeo.core.curves import Curve
from infogeo.core.manifold import Manifold
from infogeo.core.point import State
from infogeo.numerics import Array, linear
from infogeo.numerics.arrays import joined
from infogeo.numerics.linear import Linear


class ProductManifold(Manifold):
    """Vectors lay those of the factors end to end."""

    @property
    def runs(self) -> list[slice]:
        return self.model._runs(lambda factor: factor.dim)

    def each(self, states: tuple[State, ...], *vectors: Array) -> Iterator[Any]:
        """Give each factor's manifold, with its part of each state and then of each vector."""
        for (factor, *parts), run in zip(self.model._each(*states), self.runs, strict=True):
            yield factor._manifold, *parts, *(v[..., run] for v in vectors)

    def connection(self, alpha: float) -> Connection:
        return _Factorwise(self, alpha)

    def frame_in(self, p: State, chart: str) -> Linear:
        return linear.blockwise([m.frame_in(s, chart) for m, s in self.each((p,))], self.runs)

    def skew(self, p: State, u: Array, v: Array) -> Array:
        return joined(*(m.skew(*parts) for m, *parts in self.each((p,), u, v)))

    def symbols_in(self, p: State, u: Array, v: Array, alpha: float, chart: str) -> Array:
        return joined(*(m.symbols_in(*parts, alpha, chart) for m, *parts in self.each((p,), u, v)))

    def curvature(self, p: State, u: Array, v: Array, w: Array, alpha: float) -> Array:
        return joined(*(m.curvature(*parts, alpha) for m, *parts in self.each((p,), u, v, w)))

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        return np.asarray(sum(m.scalar_curvature(s, alpha) for m, s in self.each((p,))))


class _Factorwise(Connection):
    def _each(self, method: str, states: tuple[State, ...], *vectors: Array) -> list[Any]:
        factors = self.manifold.each(states, *vectors)
        return [getattr(m.connection(self.alpha), method)(*parts) for m, *parts in factors]

    def distance(self, p: State, q: State) -> Array:
        return _hypot(self._each("distance", (p, q)))

    def curve(self, p: State, q: State) -> Curve:
        return _Curves(self, p, q, self._each("curve", (p, q)))

    def log(self, p: State, q: State) -> Array:
        return joined(*self._each("log", (p, q)))

    def exp(self, p: State, u: Array) -> State:
        return tuple(chain(*self._each("exp", (p,), u)))

    def log_along(self, p: State, q: State) -> tuple[Array, Array]:
        vectors, steps = zip(*self._each("log_along", (p, q)), strict=True)
        return joined(*vectors), joined(*steps)

    def exp_along(self, p: State, u: Array, step: Array) -> State:
        return tuple(chain(*self._each("exp_along", (p,), u, step)))

    def exit_time(self, p: State, u: Array) -> float | None:
        parts = [(m.connection(self.alpha), *rest) for m, *rest in self.manifold.each((p,), u)]
        return _soonest([c.exit_time(*a) for c, *a in parts if not c.model._is_valid(c.exp(*a))])

    def transport(self, p: State, q: State, w: Array) -> Array:
        return joined(*self._each("transport", (p, q), w))


class _Curves(Curve):
    def __init__(self, connection: Connection, p: State, q: State, parts: list[Curve]) -> None:
        super().__init__(connection, p, q)
        self._parts, self.failed = parts, reduce(np.logical_or, (part.failed for part in parts))

    def at(self, t: Array) -> State:
        return tuple(chain(*(part.at(t) for part in self._parts)))

    def velocity(self, t: Array) -> Array:
        return joined(*(part.velocity(t) for part in self._parts))

    def exit_time(self, t: float) -> float | None:
        left = (c for c in self._parts if not c.connection.model._is_valid(c.at(np.array(t))))
        return _soonest([part.exit_time(t) for part in left])

    def distance(self) -> Array:
        return _hypot([part.distance() for part in self._parts])


def _soonest(times: list[Any]) -> float | None:
    return None if None in times else min(times, key=abs, default=None)


def _hypot(lengths: list[Array]) -> Array:
    return np.asarray(reduce(np.hypot, lengths))
