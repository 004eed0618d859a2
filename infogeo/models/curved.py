"""Curved families: users' maps into any other model."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.domains import UNIT, Angles, Simplex
from infogeo.core.functions import Arrays, described, taken_names
from infogeo.core.information import ROUNDING, Information
from infogeo.core.inputs import entry, first_index
from infogeo.core.labels import EVENT, AxisLabels, as_aligned
from infogeo.core.model import Model, check_model_type, factors_of
from infogeo.core.parameters import Params, as_parameters
from infogeo.core.point import Point, State
from infogeo.families.independent import independent
from infogeo.geometry.metric import has_closed_forms
from infogeo.models.declared import check_parameter_names
from infogeo.models.embedded import Embedded, Gauge, Metric, part_of
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import flat, length, taken

# The limit for an ambient model whose F is formed and factored.
MAX_FACTORED_DIM = 3000
_PROBES = 32
# Frames pass through logarithms of parameters, which may reach 700 and are rounded.
_FRAME_SCATTER = 1e-13


class _Root(NamedTuple):
    """A root of the ambient F at each observation, with its errors as in `Information`."""

    apply: Callable[[Array], Array]
    scales: Array  # the lengths of its columns, (k, *layout, ambient dim)
    floors: Array
    scatter: Array | float


class CurvedFamily(Embedded):
    """The points of a larger model that a function of some parameters reaches: F = JᵀF J.

    Parameters
    ----------
    ambient : Model
    embed : callable
        Takes parameters by name, and gives a point of `ambient`, or a dict of its parameters. A
        batch of points stands for independent observations, such as the counts in bins.
    params : list of str, or dict
        The names, or a dict from name to (low, high). No call is made outside those ranges.
    jacobian : callable, optional
        The derivatives of ``embed(...).coords()``: a dict by name, a tuple with an array for each
        parameter, or an array with the parameters along its last axis. By default they are found
        from differences.
    accuracy : float
        The relative error of the function's values, such as ten times the tolerance of its solver.
        Noise is found without this, but an error that varies smoothly is not.
    broadcasts : bool
        True if `embed` takes many points at once. Each parameter then has an axis for the points,
        and one of length 1 for each batch axis of the result.
    executor : concurrent.futures.Executor, optional
        Runs the calls that a derivative needs side by side.

    Examples
    --------
    >>> alleles = lambda f: {"probs": [f**2, 2 * f * (1 - f), (1 - f) ** 2]}
    >>> hardy_weinberg = ig.CurvedFamily(ig.Categorical(3), alleles, {"f": (0, 1)})
    >>> ig.fisher(hardy_weinberg(f=0.2))
    array([[12.5]])
    """

    ambient: Model

    def __init__(
        self,
        ambient: Model,
        embed: Callable[..., Point | Mapping[str, Any]],
        params: Params,
        *,
        jacobian: Callable[..., Any] | None = None,
        accuracy: float = 0.0,
        broadcasts: bool = False,
        executor: Executor | None = None,
    ) -> None:
        check_model_type(ambient, "ambient")
        self._declare(params)
        options: dict[str, Any] = {"broadcasts": broadcasts, "executor": executor}
        labels = AxisLabels()
        read, ndim = partial(_state_in, ambient, labels), ambient._state_ndims[0]
        titles, read_slope = ("embed", "jacobian"), partial(_slope_in, labels)
        part = part_of(embed, jacobian, titles, self.names, read, read_slope, ndim, **options)
        self._set_parts(labels, accuracy, part)
        self._fix(ambient=ambient, _key=(embed, jacobian, self._accuracy, *self.parameters.items()))

    @cached_property
    def _chart(self) -> str:
        """The chart of the differences. Probabilities near 1 keep their digits only in θ."""
        domains = self.ambient.parameters.values()
        has_logits = all(isinstance(domain, Simplex) or domain == UNIT for domain in domains)
        is_free = self._parts[0].derivative is None and "theta" in self.ambient.charts
        return "theta" if has_logits and is_free else "params"

    def _layout(self, image: State) -> Shape:
        return self.ambient._batch_shape(image)[1:]

    def _image(self, rows: Array) -> tuple[Model, State]:
        image = self._parts[0].function(self._columns(rows))
        return independent(self.ambient, self._layout(image)), image

    def _flat(self, results: Arrays) -> Array:
        return flat(self.ambient._coords(results, self._chart))

    @cached_property
    def _is_angle(self) -> Array:
        domains = self.ambient.parameters.values()
        return np.concatenate([[isinstance(d, Angles)] * len(d.free_entries()) for d in domains])

    def _difference(self, end: Array, start: Array) -> Array:
        if not self._is_angle.any():
            return end - start
        change = (end - start).reshape(len(end), -1, self.ambient.dim)
        return flat(change - self._is_angle * np.round(change / math.tau) * math.tau)

    def _metric(self, rows: Array) -> Metric:
        """Measure changes by the diagonal of the ambient F alone, since F may be singular."""
        image = self._image(rows)[1]
        with np.errstate(all="ignore"):
            root = self._ambient_root(image)
            scales = flat(root.scales)
            is_inside = np.isfinite(scales * self._flat(image))
        if not is_inside.all():
            row, *where, _ = first_index(~is_inside.reshape(root.scales.shape))
            raise ValueError(
                f"{entry(f'embed({described(self.names, rows[row])})', tuple(where))} is on the "
                f"boundary of {self.ambient}, where F is undefined; leave out what is certain, or, "
                "if a probability was rounded to 0 or 1, give logits through from_theta"
            )
        scales = np.where(scales > 0, scales, 1)
        gauge = Gauge(scales, lambda changes, owners: changes * taken(scales, owners))
        score = partial(self._measured_score, image, scales)
        skewness = partial(self._measured_skewness, image, scales)
        return Metric([gauge], score, skewness, partial(self._pulled_back, image, root, scales))

    def _ambient_root(self, image: State) -> _Root:
        """Take the frame where it is exact: forming F costs dim² numbers, and half the digits."""
        ambient = self.ambient
        if all(has_closed_forms(factor) for factor, _ in factors_of(ambient)):
            frame = ambient._manifold.frame_in(image, self._chart)
            probes = _probes(ambient.dim).reshape(
                -1, 1, *[1] * len(self._layout(image)), ambient.dim
            )
            scales = length(frame.T(probes), axis=0)
            return _Root(frame, scales, ROUNDING * scales, _FRAME_SCATTER)
        if ambient.dim > MAX_FACTORED_DIM:
            raise ValueError(
                f"F of a curved family takes an ambient model of up to {MAX_FACTORED_DIM:,} "
                f"dimensions, unless it is a built-in exponential family, but {ambient} has "
                f"{ambient.dim:,}; let embed give a batch of independent points"
            )
        root, floors, scatter = ambient._information_in(image, self._chart)
        return _Root(partial(np.matvec, root), np.linalg.norm(root, axis=-2), floors, scatter)

    def _pulled_back(
        self, image: State, root: _Root, scales: Array, slopes: Array, errors: Array
    ) -> Information:
        """Apply the root of each observation's F to its own part of the slopes."""
        velocities = self._velocities(image, scales, slopes)
        inherited = length(_by_point(np.vecdot(abs(velocities), root.floors)))
        found = Information.of_columns(_by_point(root.apply(velocities)).mT, errors + inherited)
        scatter = np.broadcast_to(root.scatter, root.floors.shape[:-1])
        return found._replace(scatter=flat(scatter).max(axis=1))

    def _velocities(self, image: State, scales: Array, measured: Array) -> Array:
        """Take (k, n, m) to velocities in the ambient chart, (n, k, *layout, ambient dim)."""
        velocities = measured.swapaxes(0, 1) / scales
        return velocities.reshape(*velocities.shape[:2], *self._layout(image), self.ambient.dim)

    def _measured_skewness(self, image: State, scales: Array, measured: Array) -> Array:
        """Add up the T of the independent observations."""
        manifold = self.ambient._manifold
        axes = manifold.frame_in(image, self._chart)(self._velocities(image, scales, measured))
        skews = (_by_point(manifold.skew(image, axis, axes)) for axis in axes)
        return np.stack([skew @ _by_point(axes).mT for skew in skews], axis=1)

    def _term_scores(self, state: State, x: Array) -> Array:
        rows = self._rows(state)[0]
        image, metric = self._image(rows)[1], self._metric(rows)
        slopes = self._slopes(rows, metric)[0]
        if not self._layout(image) and self._chart == "params":
            return np.matvec(slopes, self.ambient._term_scores(image, x) / metric.gauges[0].scales)
        terms = slopes * metric.score((len(rows),), x)[:, None]
        return np.moveaxis(terms.reshape(*rows.shape, -1, self.ambient.dim).sum(axis=-1), -1, 0)

    def _measured_score(self, image: State, scales: Array, shape: Shape, x: Array) -> Array:
        image = tuple(array.reshape(shape + array.shape[1:]) for array in image)
        score = self.ambient._score_in(image, x, self._chart)
        batch = np.broadcast_shapes(self.support.batch_shape(x), shape)
        return score.reshape(*batch, scales.shape[-1]) / scales.reshape(*shape, scales.shape[-1])


def _by_point(vectors: Array) -> Array:
    """Take (n, k, ...) to (k, n, m)."""
    return vectors.reshape(*vectors.shape[:2], -1).swapaxes(0, 1)


@cache
def _probes(dim: int) -> Array:
    """Give rows Z with ZᵀZ ≈ I. The columns of Z·root then have about the lengths of the root's.

    Those lengths serve only as units and to size errors, so a few rows will do in any dimension.
    """
    if dim <= _PROBES:
        return np.eye(dim)
    return np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, dim)) / math.sqrt(_PROBES)


def reparametrize(model: Model, params: Params, /, **replaced: Callable[..., Any]) -> CurvedFamily:
    """Give a model new parameters, in place of some of its own.

    Parameters
    ----------
    model : Model
    params : list of str, or dict
        The new names, or a dict from name to (low, high). They follow the parameters that stay.
    **replaced : callable
        For each parameter that goes, a function of the new ones and of those that stay.

    Examples
    --------
    >>> gamma = ig.reparametrize(ig.Gamma(), ["mean"], rate=lambda shape, mean: shape / mean)
    >>> print(gamma.names, f"{ig.fisher(gamma(shape=2, mean=4))[1, 1]:.9f}")
    ('shape', 'mean') 0.125000000
    """
    check_model_type(model, "model")
    check_parameter_names(model, replaced)
    new = as_parameters(params)
    kept = {name: domain for name, domain in model.parameters.items() if name not in replaced}
    if arrays := [name for name, domain in kept.items() if domain.shape]:
        raise ValueError(f"{arrays[0]} is an array, so it must be replaced too, or fixed by ig.fix")
    ranges = {name: domain for name, domain in kept.items() if name not in new} | new
    embed = _Substitution(replaced, list(kept), list(ranges))
    if unused := [name for name in new if name not in embed.used]:
        raise TypeError(f"params has {', '.join(unused)}, which no replaced parameter depends on")
    return CurvedFamily(model, embed, ranges)


class _Substitution:
    def __init__(
        self, functions: Mapping[str, Callable[..., Any]], kept: list[str], names: list[str]
    ) -> None:
        self._kept = kept
        self._calls = tuple(
            (name, f, tuple(taken_names(f, name, names))) for name, f in functions.items()
        )
        self.used = {*kept, *(name for _, _, taken in self._calls for name in taken)}

    def __call__(self, **params: float) -> dict[str, Any]:
        made = {name: f(**{key: params[key] for key in taken}) for name, f, taken in self._calls}
        return {name: params[name] for name in self._kept} | made

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Substitution) and self._calls == other._calls

    def __hash__(self) -> int:
        return hash(self._calls)


def _state_in(ambient: Model, labels: AxisLabels, result: Any) -> State:
    if not isinstance(result, Point | Mapping):
        raise TypeError(
            f"embed must give a point of {ambient}, or a dict of its parameters, "
            f"not {type(result).__name__}"
        )
    point = ambient(**result) if isinstance(result, Mapping) else result
    ambient._check_member(point, "the result of embed")
    return point._ordered_by(labels, "the result of embed")._state


def _slope_in(labels: AxisLabels, slope: Any) -> Arrays:
    return (as_aligned(slope, "the result of jacobian", int(EVENT in labels), labels),)
