"""A batch of points, read as the law of one array of independent observations."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from infogeo.core.domains import Domain, Interval
from infogeo.core.labels import Labels
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.normal import Normal
from infogeo.numerics import Array, Shape


@dataclass(frozen=True)
class Repeated(Domain):
    """Arrays of members of another domain."""

    part: Domain
    layout: Shape
    names: Labels | None = None

    @property
    def shape(self) -> Shape:
        return self.layout + self.part.shape

    @property
    def rule(self) -> str:
        return f"{self.part.rule} in each entry"

    def contains(self, values: Array) -> Array:
        return np.asarray(self.part.contains(values).all(axis=_last(self.layout)))

    def tidy(self, values: Array) -> Array:
        return self.part.tidy(values)


class Independent(Model):
    """The last batch axes of another model's states, of shape `layout`, as axes of an observation.

    Unlike a `Product` it costs no Python call for each factor. It serves only for divergences and
    densities, and has no coordinates of its own.
    """

    factor: Model
    layout: Shape
    _permutes_with_x = False

    def __init__(self, factor: Model, layout: Shape) -> None:
        self._fix(factor=factor, layout=layout)

    @property
    def parameters(self) -> Mapping[str, Domain]:
        return {name: Repeated(part, self.layout) for name, part in self.factor.parameters.items()}

    @property
    def support(self) -> Domain:
        part = self.factor.support
        if type(part) is Interval:  # which quadrature can cover
            return replace(part, shape=self.layout + part.shape)
        return Repeated(part, self.layout)

    @property
    def _state_ndims(self) -> tuple[int, ...]:
        return tuple(len(self.layout) + ndim for ndim in self.factor._state_ndims)

    def _params(self, state: State) -> tuple[Array, ...]:
        return self.factor._params(state)

    def _towards(self, other: Model, state: State) -> tuple[Model, State]:
        is_normal = isinstance(self.factor, Normal) and isinstance(other, MultivariateNormal)
        if not (is_normal and other.support.shape == self.layout):
            return self, state
        return other, other._store(state[0], state[1][..., None] ** 2 * np.eye(self.layout[0]))

    def _total(self, terms: Array) -> Array:
        return np.asarray(terms.sum(axis=_last(self.layout)))

    def _logpdf(self, state: State, x: Array) -> Array:
        return self._total(self.factor._logpdf(state, x))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return self.factor._sample(state, shape + self.layout, rng)

    def _score(self, state: State, x: Array) -> Array:
        score = self.factor._score(state, x)
        return score.reshape(*score.shape[: -1 - len(self.layout)], -1)

    def _entropy(self, state: State) -> Array:
        return self._total(self.factor._entropy(state))

    def _kl(self, p: State, q: State) -> Array:
        return self._total(self.factor._kl(p, q))

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        order = order.reshape(order.shape + (1,) * len(self.layout))
        return self._total(self.factor._bhattacharyya(p, q, order))


def independent(factor: Model, layout: Shape) -> Model:
    return Independent(factor, layout) if layout else factor


def _last(layout: Shape) -> Shape:
    return tuple(range(-len(layout), 0))
