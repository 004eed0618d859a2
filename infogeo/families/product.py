"""Products of independent models."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.complex_domains import ComplexDomain
from infogeo.core.domains import Domain
from infogeo.core.exponential import ExponentialModel
from infogeo.core.information import Information
from infogeo.core.labels import EVENT, AxisLabels
from infogeo.core.manifold import Manifold
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import Point, State
from infogeo.core.supports import ComplexJoined, Joined
from infogeo.families.product_geometry import ProductManifold
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import block_diagonal, joined


class Product(Model):
    """Independent observations, one from each factor: p(x) = Π pᵢ(xᵢ).

    An observation is a vector that lays those of the factors end to end, and so are coordinates.
    F is block diagonal, and KL and Rényi divergences add. A product of exponential families is an
    exponential family.

    Call it with a point of each factor, or with all their parameters, whose names end in the
    factor's position or name.

    Parameters
    ----------
    *factors, **named : Model
        The factors, either all by position or all by name. The columns of a table are matched to
        those names.

    Attributes
    ----------
    factors : tuple of Model

    Examples
    --------
    >>> visit = ig.Product(wait=ig.Exponential(), items=ig.Poisson())
    >>> visit.names
    ('rate_wait', 'rate_items')
    >>> p = visit(ig.Exponential()(rate=1), ig.Poisson()(rate=3))
    >>> print(p == visit(rate_wait=1, rate_items=3), p.logpdf([2, 0]))
    True -5.0
    """

    factors: tuple[Model, ...]
    _keys: tuple[str, ...] | None
    _permutes_with_x = False

    def __new__(cls, *factors: Model, **named: Model) -> "Product":
        """Choose the subclass, since only some products are exponential families."""
        given = [*factors, *named.values()]
        is_exponential = given and all(isinstance(model, ExponentialModel) for model in given)
        return super().__new__(_ExponentialProduct if is_exponential else cls)

    def __init__(self, *factors: Model, **named: Model) -> None:
        if bool(factors) == bool(named):
            raise TypeError("Product takes one or more models, all by position or all by name")
        for model in factors or named.values():
            check_model_type(model, "each factor")
        self._fix(factors=factors or tuple(named.values()), _keys=tuple(named) or None)

    _name = "Product"

    def __repr__(self) -> str:
        prefixes = [f"{key}=" for key in self._keys] if self._keys else [""] * len(self.factors)
        return f"Product({', '.join(map('{}{}'.format, prefixes, self.factors))})"

    @cached_property
    def parameters(self) -> dict[str, Domain]:
        """The name and domain of each parameter, in the order of the call."""
        keys: Sequence[str | int] = self._keys or range(len(self.factors))
        return {
            f"{name}_{key}": domain
            for key, model in zip(keys, self.factors, strict=True)
            for name, domain in model.parameters.items()
        }

    @cached_property
    def support(self) -> Joined:
        """The set of possible observations."""
        parts = tuple(model.support for model in self.factors)
        kind = ComplexJoined if any(isinstance(part, ComplexDomain) for part in parts) else Joined
        return kind(parts, None if any(part.shape for part in parts) else self._keys)

    def __call__(self, *args: Any, **kwargs: Any) -> Point:
        """Make the point that has these factors, or these parameters."""
        if not any(isinstance(value, Point) for value in (*args, *kwargs.values())):
            return self._unlabelled(super().__call__(*args, **kwargs))
        keys = self._keys or tuple(map("factor {}".format, range(len(self.factors))))
        points = dict(zip(keys, args, strict=False)) | kwargs
        if points.keys() != set(keys) or len(points) != len(args) + len(kwargs):
            raise TypeError(f"{self} takes one point of each of its {len(keys)} factors")
        labels: AxisLabels = {}
        states = []
        for key, model in zip(keys, self.factors, strict=True):
            model._check_member(points[key], key)
            states.append(self._unlabelled(points[key])._ordered_by(labels, key)._state)
        shape = inputs.common_shape({key: points[key].batch_shape for key in keys})
        return Point(self, tuple(chain(*states)), shape, labels)

    def _unlabelled(self, p: Point) -> Point:
        if EVENT in p._labels and tuple(p._labels[EVENT]) != p.model.support.names:
            raise ValueError(f"{self} cannot keep the labels of a vector; pass a plain array")
        return Point(p.model, p._state, p.batch_shape, {k: v for k, v in p._labels.items() if k})

    def split(self, p: Point) -> tuple[Point, ...]:
        """Give the point of each factor: the marginal distributions.

        Examples
        --------
        >>> pair = ig.Product(ig.Poisson(), ig.Bernoulli())
        >>> pair.split(pair(rate_0=2, prob_1=0.5))
        (Poisson(rate=2), Bernoulli(prob=0.5))
        """
        self._check_member(p, "p")
        labels = self._unlabelled(p)._labels
        return tuple(Point(m, state, p.batch_shape, labels) for m, state in self._each(p._state))

    # A state lays those of the factors end to end.

    @cached_property
    def _state_ndims(self) -> tuple[int, ...]:
        return tuple(chain(*(model._state_ndims for model in self.factors)))

    def _runs(self, size: Callable[[Any], int]) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(map(size, self.factors), initial=0))]

    def _each(self, *states: State) -> Iterator[Any]:
        """Give each factor with its part of each state."""
        runs = self._runs(lambda model: len(model._state_ndims))
        return ((m, *(s[run] for s in states)) for m, run in zip(self.factors, runs, strict=True))

    def _at(self, state: State, x: Array) -> Iterator[Any]:
        pairs = zip(self._each(state), self.support.split(x), strict=True)
        return ((*factor, piece) for factor, piece in pairs)

    def _store(self, *params: Array) -> State:
        runs = zip(self.factors, self._runs(lambda model: len(model.parameters)), strict=True)
        return tuple(chain(*(model._store(*params[run]) for model, run in runs)))

    def _params(self, state: State) -> tuple[Array, ...]:
        return tuple(chain(*(m._params(s) for m, s in self._each(state))))

    def _further_checks(self, state: State) -> dict[str, Array]:
        checks = (
            m._further_checks(s).get(name) for m, s in self._each(state) for name in m.parameters
        )
        pairs = zip(self.parameters, checks, strict=True)
        return {name: holds for name, holds in pairs if holds is not None}

    def _is_valid(self, state: State) -> Array:
        return np.all(np.broadcast_arrays(*(m._is_valid(s) for m, s in self._each(state))), axis=0)

    def _chart_rule(self, chart: str) -> str:
        return "in turn: " + "; ".join(model._chart_rule(chart) for model in self.factors)

    def _coords(self, state: State, chart: str) -> Array:
        return joined(*[m._coords(s, chart) for m, s in self._each(state)])

    def _from_coords(self, coords: Array, chart: str) -> State:
        runs = zip(self.factors, self._runs(lambda model: model.dim), strict=True)
        return tuple(chain(*(model._from_coords(coords[..., run], chart) for model, run in runs)))

    def _logpdf(self, state: State, x: Array) -> Array:
        return _total(m._logpdf(s, piece) for m, s, piece in self._at(state, x))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return self.support.join([m._sample(s, shape, rng) for m, s in self._each(state)])

    def _entropy(self, state: State) -> Array:
        return _total(m._entropy(s) for m, s in self._each(state))

    def _score(self, state: State, x: Array) -> Array:
        return self._score_in(state, x, "params")

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        return joined(*[m._score_in(s, piece, chart) for m, s, piece in self._at(state, x)])

    def _fisher(self, state: State) -> Array:
        return self._fisher_in(state, "params")

    def _fisher_in(self, state: State, chart: str) -> Array:
        return block_diagonal([m._fisher_in(s, chart) for m, s in self._each(state)])

    def _information(self, state: State) -> Information:
        roots, floors, scatters = zip(
            *(m._information(s) for m, s in self._each(state)), strict=True
        )
        scatter = np.max(np.broadcast_arrays(*scatters), axis=0)
        return Information(block_diagonal(roots), joined(*floors), scatter)

    def _inverse_fisher(self, state: State) -> Array:
        return block_diagonal([m._inverse_fisher(s) for m, s in self._each(state)])

    def _kl(self, p: State, q: State) -> Array:
        return _total(m._kl(a, b) for m, a, b in self._each(p, q))

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return _total(m._bhattacharyya(a, b, order) for m, a, b in self._each(p, q))

    @property
    def _manifold(self) -> Manifold:
        return ProductManifold(self)


class _ExponentialProduct(Product, ExponentialModel):
    """A product of exponential families: S, θ and η lie end to end, and the potentials add."""

    factors: tuple[ExponentialModel, ...]

    @property
    def _base_is_affine(self) -> bool:  # type: ignore[override]
        return all(model._base_is_affine for model in self.factors)

    def _statistic(self, x: Array) -> Array:
        return joined(*[m._statistic(piece) for m, _, piece in self._at((), x)])

    def _log_base(self, x: Array) -> Array:
        return _total(m._log_base(piece) for m, _, piece in self._at((), x))

    def _log_partition(self, state: State) -> Array:
        return _total(m._log_partition(s) for m, s in self._each(state))

    def _dual_potential(self, state: State) -> Array:
        return _total(m._dual_potential(s) for m, s in self._each(state))

    def _kl_floor(self, state: State) -> Array:
        return _total(m._kl_floor(s) for m, s in self._each(state))

    def _theta(self, state: State) -> Array:
        return self._coords(state, "theta")

    def _eta(self, state: State) -> Array:
        return self._coords(state, "eta")

    def _from_theta(self, theta: Array) -> State:
        return self._from_coords(theta, "theta")

    def _from_eta(self, eta: Array) -> State:
        return self._from_coords(eta, "eta")

    def _fisher_along(self, state: State, directions: Array) -> Array:
        runs = zip(self._each(state), self._runs(lambda model: model.dim), strict=True)
        return _total(m._fisher_along(s, directions[run]) for (m, s), run in runs)

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return tuple(chain(*(m._e_geodesic(a, b, t) for m, a, b in self._each(p, q))))

    def _m_geodesic(self, p: State, q: State, t: Array) -> State:
        return tuple(chain(*(m._m_geodesic(a, b, t) for m, a, b in self._each(p, q))))

    def _match(self, x: Array, shares: Array | None) -> State:
        return tuple(chain(*(m._match(piece, shares) for m, _, piece in self._at((), x))))


def _total(terms: Iterator[Array]) -> Array:
    return np.asarray(sum(terms))
