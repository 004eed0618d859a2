"""Points: distributions, alone or in batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.labels import EVENT, AxisLabels, event_labels, order_of
from infogeo.core.scipy_forms import as_random_variable
from infogeo.numerics import Array, Shape

if TYPE_CHECKING:
    from infogeo.core.model import Model

State: TypeAlias = tuple[Array, ...]


class Point:
    """A distribution of a model, or an array of them.

    Points are immutable, and index like NumPy arrays along their batch axes. Make one by calling
    a model, or with its `from_coords`, `from_theta` or `from_eta`.

    Attributes
    ----------
    model : Model
    batch_shape : tuple of int
        Empty for a single distribution.

    Examples
    --------
    >>> p = ig.Normal()(mean=[0, 1, 2], sd=2)
    >>> p.batch_shape
    (3,)
    >>> p[1]
    Normal(mean=1, sd=2)
    """

    __slots__ = ("_labels", "_state", "batch_shape", "model")
    model: Model
    batch_shape: Shape
    _state: State
    _labels: AxisLabels

    def __init__(
        self, model: Model, state: State, batch_shape: Shape, labels: AxisLabels | None = None
    ) -> None:
        # The arrays must be valid and nobody else's. Broadcasting makes them read-only.
        state = tuple(
            np.broadcast_to(array, batch_shape + array.shape[array.ndim - ndim :])
            for array, ndim in zip(state, model._state_ndims, strict=True)
        )
        for name, value in zip(
            self.__slots__, (labels or {}, state, batch_shape, model), strict=True
        ):
            object.__setattr__(self, name, value)

    @property
    def params(self) -> dict[str, Array]:
        """The parameters by name, each with the batch axes first."""
        values = self.model._params(self._state)
        return {name: value[()] for name, value in zip(self.model.parameters, values, strict=True)}

    @property
    def theta(self) -> Array:
        """The natural coordinates θ of an exponential family, shape (*batch, dim)."""
        return self.coords("theta")

    @property
    def eta(self) -> Array:
        """The expectation coordinates η = E S(x), shape (*batch, dim)."""
        return self.coords("eta")

    def coords(self, chart: str = "params") -> Array:
        """Give the coordinates in a chart, shape (*batch, dim).

        Examples
        --------
        >>> ig.Normal()(mean=1, sd=2).coords("eta")
        array([1., 5.])
        """
        inputs.check_choice(chart, "chart", self.model.charts)
        with np.errstate(all="ignore"):
            return defined(np.array(self.model._coords(self._state, chart)), chart)

    def logpdf(self, x: ArrayLike) -> Array:
        """Give log p(x), of a density or a probability; −inf outside the support.

        Parameters
        ----------
        x : array_like, shape (..., *event)
            Its leading axes broadcast against the batch.

        Examples
        --------
        >>> ig.Exponential()(rate=1).logpdf([2, -1])
        array([ -2., -inf])
        """
        x = self._observations(x)
        inputs.require(~np.isnan(x), x, "x", "a number")
        with np.errstate(all="ignore"):
            return defined(self.model._log_density(self._state, x), "logpdf")

    def pdf(self, x: ArrayLike) -> Array:
        """Give p(x): the exponential of `logpdf`.

        Examples
        --------
        >>> ig.Bernoulli()(prob=0.25).pdf([0, 1])
        array([0.75, 0.25])
        """
        return np.exp(self.logpdf(x))

    def score(self, x: ArrayLike, *, chart: str = "params") -> Array:
        """Give the gradient of log p(x) in the coordinates of a chart, shape (..., dim).

        Examples
        --------
        >>> ig.Normal()(mean=0, sd=1).score(2)
        array([2., 3.])
        """
        inputs.check_choice(chart, "chart", self.model.charts)
        x = self.model.support.checked(self._observations(x), "x")
        with np.errstate(all="ignore"):
            return defined(self.model._score_in(self._state, x, chart), "score")

    def entropy(self) -> Array:
        """Give −E log p(x), in nats.

        Examples
        --------
        >>> print(ig.Exponential()(rate=1).entropy())
        1.0
        """
        with np.errstate(all="ignore"):
            return defined(self.model._entropy(self._state), "entropy")

    def sample(self, n: int, *, rng: np.random.Generator | int | None = None) -> Array:
        """Draw n observations from each distribution, shape (n, *batch, *event).

        Parameters
        ----------
        n : int
        rng : numpy.random.Generator or int, optional
            A generator or a seed.

        Examples
        --------
        >>> ig.Dirichlet(3)(alpha=[[1, 2, 3], [4, 5, 6]]).sample(10, rng=0).shape
        (10, 2, 3)
        """
        shape = (inputs.as_count(n, "n", 0), *self.batch_shape)
        with np.errstate(all="ignore"):
            return self.model._sample(self._state, shape, np.random.default_rng(rng))

    def to_scipy(self, *, frozen: bool = True) -> Any:
        """Give the same distribution in `scipy.stats`.

        A batch needs observations that are numbers, since SciPy has no other batches.

        Parameters
        ----------
        frozen : bool
            True for a frozen distribution, False for one of the newer random variables.

        Examples
        --------
        >>> print(ig.Gamma()(shape=3, rate=2).to_scipy().mean())
        1.5
        >>> print(ig.Normal()(mean=3, sd=2).to_scipy(frozen=False).variance())
        4.0
        """
        from scipy import stats

        if self.batch_shape and self.model.support.shape:
            raise ValueError(f"SciPy has no batches of {self.model}; convert each point alone")
        model, state = self.model._ambient(self._state)
        twin = model._to_scipy(stats, *(np.array(values)[()] for values in model._params(state)))
        return twin if frozen else as_random_variable(twin)

    def _observations(self, x: ArrayLike) -> Array:
        x = self.model.support.convert(x, "x", dict(self._labels))
        shapes = {"x": self.model.support.batch_shape(x, "x"), "the point": self.batch_shape}
        inputs.common_shape(shapes)
        return x

    def _ordered_by(self, labels: AxisLabels, name: str) -> Point:
        """Reorder the labelled axes to follow `labels`, and add any new labels to them."""
        model, state = self.model, self._state
        for role, own in self._labels.items():
            order = order_of(own, labels.setdefault(role, own), name)
            if order is not None and role == EVENT:
                if not model._permutes_with_x:
                    raise ValueError(
                        f"the labels of {name} are in another order, and a point of {model} "
                        "cannot be reordered; give the columns in one order"
                    )
                params = list(model._params(state))
                for i, domain in enumerate(model.parameters.values()):
                    for axis in range(-len(domain.shape), 0):
                        params[i] = params[i].take(order, axis)
                state = model._store(*params)
            elif order is not None:
                state = tuple(array.take(order, len(self.batch_shape) + role) for array in state)
        return self if state is self._state else Point(model, state, self.batch_shape, labels)

    def __getitem__(self, index: Any) -> Point:
        shape = np.broadcast_to(0, self.batch_shape)[index].shape
        index = index if isinstance(index, tuple) else (index,)
        state = tuple(
            array[(*index, *[slice(None)] * ndim)]
            for array, ndim in zip(self._state, self.model._state_ndims, strict=True)
        )
        return Point(self.model, state, shape, event_labels(self._labels))

    def __len__(self) -> int:
        if not self.batch_shape:
            raise TypeError("a single point has no length")
        return self.batch_shape[0]

    def __iter__(self) -> Iterator[Point]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Point):
            return NotImplemented
        if (self.model, self.batch_shape) != (other.model, other.batch_shape):
            return False
        try:
            state = other._ordered_by(dict(self._labels), "other")._state
        except ValueError:  # the labels differ
            return False
        pairs = zip(self._state, state, strict=True)
        return all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)

    def __hash__(self) -> int:
        return hash((self.model, self.batch_shape))

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("points are immutable; call the model to make another")

    def __reduce__(self) -> tuple[Any, ...]:
        return Point, (self.model, self._state, self.batch_shape, self._labels)

    def __repr__(self) -> str:
        opening = f"{self.model._name}("
        parts = []
        for name, value in self.params.items():
            text = np.array2string(
                np.asarray(value),
                separator=", ",
                threshold=36,
                prefix=f"{opening}{name}=",
                formatter={"float_kind": "{:.9g}".format},
            )
            parts.append(f"{name}={text}")
        if np.prod(self.batch_shape) > 6:
            parts.append(f"batch_shape={self.batch_shape}")
        line = f"{opening}{', '.join(parts)})"
        if len(line) <= 100 and "\n" not in line:
            return line
        return opening + (",\n" + " " * len(opening)).join(parts) + ")"


def stack(points: Iterable[Point], *, axis: int = 0) -> Point:
    """Join points of one model and one batch shape along a new batch axis.

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> ig.stack([poisson(rate=1), poisson(rate=4)])
    Poisson(rate=[1, 4])
    """
    points = list(points)
    if not points:
        raise ValueError("points is empty; there must be at least one to stack")
    first = points[0]
    labels: AxisLabels = {}
    states = []
    for i, point in enumerate(points):
        _check_one_model(first, point, ("points[0]", f"points[{i}]"))
        if point.batch_shape != first.batch_shape:
            raise ValueError(
                f"points must have one batch shape, but points[0] has {first.batch_shape} "
                f"and points[{i}] has {point.batch_shape}"
            )
        states.append(point._ordered_by(labels, f"points[{i}]")._state)
    axis = np.lib.array_utils.normalize_axis_index(axis, len(first.batch_shape) + 1)
    state = tuple(np.stack(arrays, axis) for arrays in zip(*states, strict=True))
    shape = (*first.batch_shape[:axis], len(points), *first.batch_shape[axis:])
    return Point(first.model, state, shape, event_labels(labels))


def check_point(point: Any, name: str) -> None:
    if not isinstance(point, Point):
        raise TypeError(
            f"{name} must be a point, such as ig.Gamma()(shape=2, rate=1), "
            f"not {type(point).__name__}"
        )


def _check_one_model(p: Point, q: Point, names: tuple[str, str]) -> None:
    check_point(p, names[0])
    check_point(q, names[1])
    if p.model is not q.model and p.model != q.model:
        raise ValueError(
            f"{names[0]} and {names[1]} must belong to one model, "
            f"but {names[0]} is in {p.model} and {names[1]} in {q.model}"
        )


def paired(p: Point, q: Point, across_models: bool = False) -> tuple[Point, Shape]:
    """Check that two points can be compared. Give q in the order of p, and their batch shape."""
    if not across_models:
        _check_one_model(p, q, ("p", "q"))
    if p._labels and q._labels:
        q = q._ordered_by(dict(p._labels), "q")
    if p.batch_shape == q.batch_shape:
        return q, p.batch_shape
    return q, inputs.common_shape({"p": p.batch_shape, "q": q.batch_shape})


def defined(result: Array, name: str) -> Array:
    """Pass on a result, as a scalar if it has no axes, unless it holds NaN."""
    undefined = np.isnan(result)
    if undefined.any():
        raise ValueError(
            f"{inputs.entry(name, inputs.first_index(undefined))} is undefined: the point is on "
            "the boundary of its model, or the value is beyond the range of float64"
        )
    return result[()]
