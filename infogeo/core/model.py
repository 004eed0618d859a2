"""Models: manifolds of distributions."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from types import ModuleType
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import expectation, inputs
from infogeo.core.crossing import Crossing
from infogeo.core.domains import Domain
from infogeo.core.information import Information
from infogeo.core.labels import AxisLabels, as_named
from infogeo.core.manifold import Manifold
from infogeo.core.measured import Measured
from infogeo.core.point import Point, State, check_point
from infogeo.numerics import Array, Shape


class Model(ABC):
    """A manifold of probability distributions, with the Fisher information as its metric.

    Models hold only their structure, and compare by value. Call one with its parameters, which
    broadcast, to get a `Point`.

    Examples
    --------
    >>> gamma = ig.Gamma()
    >>> gamma.dim, gamma.names
    (2, ('shape', 'rate'))
    >>> gamma(shape=[5, 9], rate=3)
    Gamma(shape=[5, 9], rate=[3, 3])
    """

    charts: tuple[str, ...] = ("params",)
    _settings: tuple[Hashable, ...] = ()
    # True where reordering the entries of an observation reorders every axis of the parameters.
    _permutes_with_x = True
    # True where the last parameter only scales Gaussian noise, which makes a fit least squares.
    _has_noise_level = False
    # True where `_guess` is the maximum of the likelihood.
    _guess_is_fit = False
    # True where F takes a quadrature at each point.
    _integrates_fisher = False

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Domain]:
        """The name and domain of each parameter, in the order of the call."""

    @property
    @abstractmethod
    def support(self) -> Domain:
        """The set of possible observations."""

    @cached_property
    def dim(self) -> int:
        """The number of coordinates."""
        return sum(len(domain.free_entries()) for domain in self.parameters.values())

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the coordinates in the ``"params"`` chart."""
        return tuple(
            inputs.entry(name, np.unravel_index(position, domain.shape))
            for name, domain in self.parameters.items()
            for position in domain.free_entries()
        )

    def __init__(self, *args: object, **kwargs: object) -> None:
        if args or kwargs:
            raise TypeError(
                f"{self} takes no arguments; for a point, call the model: "
                f"ig.{self}({', '.join(f'{name}=...' for name in self.parameters)})"
            )

    def _fix(self, **settings: Hashable) -> None:
        """Record the structure, from `__init__` and in the order of its arguments."""
        vars(self).update(settings, _settings=tuple(settings.values()))

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("models are immutable")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._settings == other._settings

    def __hash__(self) -> int:
        return hash((type(self), self._settings))

    @property
    def _name(self) -> str:
        return type(self).__name__

    def __repr__(self) -> str:
        return f"{self._name}({', '.join(map(repr, self._settings))})"

    def __call__(self, *args: ArrayLike, **kwargs: ArrayLike) -> Point:
        """Make the point, or the batch of points, that has these parameters."""
        given = dict(zip(self.parameters, args, strict=False)) | kwargs
        if given.keys() != self.parameters.keys() or len(given) != len(args) + len(kwargs):
            got = [*(["a positional value"] * len(args)), *kwargs]
            raise TypeError(
                f"{self} takes {' and '.join(self.parameters)}, "
                f"but got {', '.join(got) or 'nothing'}"
            )
        params, shapes = {}, {}
        labels: AxisLabels = {}
        for name, domain in self.parameters.items():
            values = domain.checked(domain.convert(given[name], name, labels), name)
            params[name], shapes[name] = np.array(values, order="C"), domain.batch_shape(values)
        shape = inputs.common_shape(shapes)
        state = self._store(*params.values())
        for name, holds in self._further_checks(state).items():
            inputs.require(holds, params[name], name, self.parameters[name].rule)
        return Point(self, state, shape, labels)

    def from_coords(self, values: ArrayLike, chart: str = "params") -> Point:
        """Make the point that has these coordinates: the inverse of `Point.coords`.

        Parameters
        ----------
        values : array_like, shape (..., dim)
            In the ``"params"`` chart, labelled values are matched to `names`.
        chart : {"params", "theta", "eta"}

        Examples
        --------
        >>> ig.Normal().from_coords([1, 5], "eta")
        Normal(mean=1, sd=2)
        """
        inputs.check_choice(chart, "chart", self.charts)
        name = "values" if chart == "params" else chart
        wanted = self._names_in(chart)
        labels: AxisLabels = {}
        coords = np.array(as_named(values, name, wanted, labels), ndmin=1)
        if coords.shape[-1] != self.dim:
            raise ValueError(f"{name} must have shape (..., {self.dim}), not {coords.shape}")
        with np.errstate(all="ignore"):
            state = self._from_coords(coords, chart)
        rule = f"in the domain of {self} ({self._chart_rule(chart)})"
        inputs.require(self._is_valid(state), coords, name, rule)
        return Point(self, state, coords.shape[:-1], labels)

    def _check_member(self, p: Point, name: str) -> None:
        check_point(p, name)
        if p.model != self:
            raise ValueError(f"{name} must belong to {self}, but it is in {p.model}")

    # Everything below is for models to fill in and for the library to call. A state is the tuple
    # of arrays that a point stores. Hooks take arrays whose batch axes broadcast; they check
    # nothing, and answer a value outside the domain with a state that is not valid. A hook whose
    # own solver fails raises ConvergenceError.

    @property
    def _state_ndims(self) -> tuple[int, ...]:
        """How many trailing axes of each array of a state are not batch axes."""
        return tuple(len(domain.shape) for domain in self.parameters.values())

    def _store(self, *params: Array) -> State:
        return params

    def _params(self, state: State) -> tuple[Array, ...]:
        return state

    def _batch_shape(self, state: State) -> Shape:
        pairs = zip(state, self._state_ndims, strict=True)
        return np.broadcast_shapes(*(array.shape[: array.ndim - ndim] for array, ndim in pairs))

    def _take(self, state: State, shape: Shape, index: Any) -> State:
        """Index the batch axes of a state, once they are broadcast to `shape`."""
        return tuple(array[index] for array in Point(self, state, shape)._state)

    def _choose(self, holds: Array, state: State, otherwise: State) -> State:
        parts = zip(state, otherwise, self._state_ndims, strict=True)
        return tuple(np.where(holds.reshape(holds.shape + (1,) * n), a, b) for a, b, n in parts)

    def _each(self, *states: State) -> Iterator[Any]:
        """Give each independent factor with its part of each state. Only a product has several."""
        yield self, *states

    def _further_checks(self, state: State) -> dict[str, Array]:
        """Tell where each parameter is sound, for faults that show only once it is stored."""
        return {}

    def _is_valid(self, state: State) -> Array:
        valid = np.array(True)
        for holds in self._further_checks(state).values():
            valid = valid & holds
        for domain, values in zip(self.parameters.values(), self._params(state), strict=True):
            valid = valid & domain.contains(values)
        return valid

    def _names_in(self, chart: str) -> tuple[str, ...] | None:
        return self.names if chart == "params" else None

    def _chart_rule(self, chart: str) -> str:
        return "; ".join(f"{name} is {domain.rule}" for name, domain in self.parameters.items())

    def _coords(self, state: State, chart: str) -> Array:
        pairs = zip(self.parameters.values(), self._params(state), strict=True)
        return np.concatenate([domain.flatten(values) for domain, values in pairs], axis=-1)

    def _from_coords(self, coords: Array, chart: str) -> State:
        domains = self.parameters.values()
        ends = np.cumsum([len(domain.free_entries()) for domain in domains])
        parts = zip(domains, np.split(coords, ends[:-1], axis=-1), strict=True)
        return self._store(*(domain.unflatten(part) for domain, part in parts))

    @abstractmethod
    def _logpdf(self, state: State, x: Array) -> Array:
        """Evaluate log p(x). What it gives outside the support is discarded."""

    @abstractmethod
    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        """Draw an array of shape (*shape, *event), where `shape` ends with the batch shape."""

    @abstractmethod
    def _score(self, state: State, x: Array) -> Array:
        """Differentiate log p(x) in the "params" chart."""

    def _log_density(self, state: State, x: Array) -> Array:
        inside = self._logpdf(state, self.support.tidy(x))
        return np.where(self.support.contains(x), inside, -np.inf)

    def _total_score(self, state: State, x: Array, weights: Array) -> Array:
        """Add up the scores of observations (n, k, *event) with weights (n, k), for k points."""
        return np.asarray((weights[..., None] * self._score(state, x)).sum(axis=0))

    def _guess(self, x: Array, weights: Array) -> Array:
        """Give coordinates (k, dim) from which to fit such data; NaN where there is no guess."""
        return np.full((x.shape[1], self.dim), np.nan)

    def _term_scores(self, state: State, x: Array) -> Array:
        """Split the score of one observation at each of k points into (terms, k, dim).

        They come from independent or conditional factors of p(x), and so are uncorrelated.
        """
        return self._score(state, x)[None]

    def _noise_level(self, state: State, x: Array, weights: Array) -> Array:
        """Give the likeliest value of the last parameter for such data, if `_has_noise_level`."""
        raise NotImplementedError

    # The general routes, by quadrature. A model overrides those that it has a closed form for.

    def _entropy(self, state: State) -> Array:
        return expectation.entropy(self, state)

    def _fisher(self, state: State) -> Array:
        """Give F in the "params" chart."""
        return expectation.fisher(self, state)

    def _information(self, state: State) -> Information:
        """Give a root of F in the "params" chart, with its errors."""
        return Information.of_matrix(self._fisher(state))

    def _skewness(self, state: State, axes: Array) -> Array:
        """Give T = E[score³] on velocities in "params", (*batch, k, dim), as (*batch, k, k, k).

        A model whose geometry is measured overrides this. It is given the velocities, since T in an
        ill-conditioned chart would have lost its digits.
        """
        manifold, shape = self._manifold, self._batch_shape(state)
        axes = np.moveaxis(np.broadcast_to(axes, shape + axes.shape[-2:]), -2, 0)
        white = manifold.frame_in(state, "params")(axes)
        return np.einsum("ij...a,k...a->...ijk", manifold.skew(state, white[:, None], white), white)

    def _inverse_fisher(self, state: State) -> Array:
        """Give F⁻¹ in the "params" chart, where F is often too ill-conditioned to invert."""
        return np.linalg.inv(self._fisher(state))

    def _kl(self, p: State, q: State) -> Array:
        return Crossing(self, self)._kl(p, q)

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        """Give −log ∫ p^order q^(1 − order), for any order but 0 and 1. It may be ±inf."""
        return Crossing(self, self)._bhattacharyya(p, q, order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        return Crossing(self, self)._jensen_shannon(p, q)

    def _log_root_det(self, state: State) -> Array | None:
        """Give log √det F in the "params" chart, if the model can without forming F."""
        return None

    @property
    def _log_volume(self) -> float | None:
        """The logarithm of the whole model's volume, if it is known. It may be inf."""
        return None

    def _draw_evenly(self, n: int, rng: np.random.Generator) -> State:
        """Draw n points from Jeffreys' prior, where `_log_volume` is finite."""
        raise NotImplementedError

    def _probabilities(self, state: State) -> Array | None:
        """Give the probability of every outcome along a last axis, if the state holds them."""
        return None

    def _log_ratio(self, p: State, q: State, x: Array) -> Array | None:
        """Give log q(x)/p(x) with all its digits, if the model can, where it is small."""
        return None

    def _hidden_peaks(self, state: State) -> list[Array]:
        """Give observations on peaks that quadrature does not find by itself."""
        return []

    def _noise_floor(self, p: State, q: State) -> Array | float:
        """Give the size below which a divergence by quadrature is lost in the rounding of q/p."""
        return expectation.NOISE_FLOOR

    def _ambient(self, state: State) -> tuple["Model", State]:
        """Give the same distributions as points of the largest model that holds this one."""
        return self, state

    def _towards(self, other: "Model", state: State) -> tuple["Model", State]:
        """Give them as points of `other`, if it holds them but is too costly to be the ambient."""
        return self, state

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        """Give the frozen distribution of `stats`, which is scipy.stats."""
        raise ValueError(f"SciPy has no distribution that matches {self}")

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        return self._score(state, x)

    def _fisher_in(self, state: State, chart: str) -> Array:
        return self._fisher(state)

    def _information_in(self, state: State, chart: str) -> Information:
        if chart == "params":
            return self._information(state)
        return Information.of_matrix(self._fisher_in(state, chart))

    @property
    def _manifold(self) -> Manifold:
        """The geodesics, connections and curvature."""
        return Measured(self)


def check_model_type(model: Any, name: str) -> None:
    if not isinstance(model, Model):
        raise TypeError(f"{name} must be a model, such as ig.Gamma(), not {model!r}")


def factors_of(model: Model, state: State = ()) -> list[tuple[Model, State]]:
    """Split a point into independent factors, none of which is a product."""
    return [
        factor
        for part, own in model._each(state)
        for factor in ([(part, own)] if part is model else factors_of(part, own))
    ]
