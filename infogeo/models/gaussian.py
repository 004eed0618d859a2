"""A signal in Gaussian noise, whose mean and covariance are users' functions."""

import copy
import math
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import POSITIVE, Domain, Interval, Symmetric
from infogeo.core.functions import Arrays, described
from infogeo.core.inputs import as_floats, entry, first_index
from infogeo.core.labels import AxisLabels, as_aligned, labels_of
from infogeo.core.model import Model
from infogeo.core.parameters import Params, as_parameters
from infogeo.core.point import State
from infogeo.models.embedded import Embedded, Gauge, Metric, part_of
from infogeo.models.noise import Covariance, Variances
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import flat, joined, length, taken
from infogeo.numerics.ladders import EPSILON

Function = Callable[..., ArrayLike]


class GaussianModel(Embedded):
    """Data x = mean(params) + noise, where the noise is normal with covariance C(params).

    F_ij = ∂ᵢmeanᵀ C⁻¹ ∂ⱼmean + tr(C⁻¹ ∂ᵢC C⁻¹ ∂ⱼC)/2. One observation is the whole array x.

    Parameters
    ----------
    mean : callable or array_like
        A function that takes parameters by name, and gives an array. It need not take all of them.
    cov : callable, array_like or None
        A variance (not a standard deviation), a variance for each entry, a matrix, or a function
        that gives one of those. None means unknown white noise, and appends ``noise_sd``.
    params : list of str, or dict
        The names, or a dict from name to (low, high). No call is made outside those ranges.
    jacobian, cov_jacobian : callable, optional
        The derivatives of `mean` and of `cov`: a dict by name, a tuple with an array for each
        parameter, or an array with the parameters along its last axis. By default they are found
        from differences.
    accuracy : float
        The relative error of the function's values, such as ten times the tolerance of its solver.
        Noise is found without this, but an error that varies smoothly is not.
    broadcasts : bool
        True if `mean` and `cov` take many points at once, which is faster for cheap functions.
        Each parameter then has an axis for the points, and one of length 1 for each of the result.
    executor : concurrent.futures.Executor, optional
        Runs the calls that a derivative needs side by side.

    Examples
    --------
    >>> t = np.arange(1000)
    >>> tone = ig.GaussianModel(lambda a, omega: a * np.sin(omega * t), 1, ["a", "omega"])
    >>> print(f"{ig.fisher(tone(a=1, omega=1))[1, 1] ** -0.5:.6e}")
    7.746173e-05
    """

    def __init__(
        self,
        mean: Function | ArrayLike,
        cov: Function | ArrayLike | None,
        params: Params,
        *,
        jacobian: Callable[..., Any] | None = None,
        cov_jacobian: Callable[..., Any] | None = None,
        accuracy: float = 0.0,
        broadcasts: bool = False,
        executor: Executor | None = None,
    ) -> None:
        ranges, labels = as_parameters(params), AxisLabels()
        names, parts = list(ranges), {}
        given = {"mean": (mean, jacobian, "jacobian"), "cov": (cov, cov_jacobian, "cov_jacobian")}
        options: dict[str, Any] = {"broadcasts": broadcasts, "executor": executor}
        for name, (value, slope, label) in given.items():
            if callable(value):
                read = partial(_read, name, labels)
                parts[name] = part_of(value, slope, (name, label), names, read, read, **options)
            elif slope is not None:
                raise TypeError(f"{label} is given, but {name} is no function")
        if cov is None:
            if "noise_sd" in ranges:
                raise ValueError("cov=None appends the parameter noise_sd; leave it out of params")
            ranges["noise_sd"] = POSITIVE
            titles, read = ("cov", "cov_jacobian"), partial(_read, "cov", labels)
            parts["cov"] = part_of(_white, _white_slope, titles, ["noise_sd"], read, read)
        self._declare(ranges)
        self._set_parts(labels, accuracy, *parts.values())
        constants = {name: copy.deepcopy(given[name][0]) for name in given if name not in parts}
        vars(self).update(_constants=constants)
        key = [_key_of(name, value) for name, (value, _, _) in given.items()]
        self._fix(_key=(*key, jacobian, cov_jacobian, self._accuracy, *ranges.items()))

    _constants: dict[str, Any]

    @property
    def _has_noise_level(self) -> bool:  # type: ignore[override]
        return self._parts[-1].function.function is _white and "noise_sd" in self.parameters

    def _noise_level(self, state: State, x: Array, weights: Array) -> Array:
        """Give the root mean square of the residuals, but no less than the rounding of the data."""
        x = x.reshape(*x.shape[:2], -1)
        residuals = length(x - flat(self._values("mean", self._rows(state)[0])))
        sizes = np.maximum(residuals, EPSILON / 4 * length(x) + 1e-150)
        return length(sizes * np.sqrt(weights / weights.sum(axis=0) / x.shape[-1]), 0)

    def _values(self, name: str, rows: Array) -> Array:
        """Give the mean or cov at each row, or once if it is constant."""
        if name in self._constants:
            return _read(name, self._labels, self._constants[name])[0][None]
        return self._parts[0 if name == "mean" else -1].function(self._columns(rows))[0]

    def _moments(self, rows: Array) -> tuple[Array, Variances | Covariance]:
        """Give the flat mean, which may be one number for all entries, and the noise."""
        mean = self._values("mean", rows)
        self._require(np.isfinite(mean), mean, "mean", "finite", rows)
        noise = self._shown.get("noise") or self._noise(rows, mean.shape[1:])
        if "cov" in self._constants:
            self._shown["noise"] = noise
        return flat(mean), noise

    def _noise(self, rows: Array, shape: Shape) -> Variances | Covariance:
        cov = self._values("cov", rows)
        own = cov.shape[1:]
        if len(own) == 2 and own[0] == own[1] and shape in ((), own[:1]):
            square = Symmetric(own[0])
            self._require(square.contains(cov), cov, "cov", square.rule, rows)
            try:
                return Covariance(square.tidy(cov))
            except np.linalg.LinAlgError:
                sd = np.sqrt(cov.diagonal(0, 1, 2))
                least = np.linalg.eigvalsh(cov / sd[:, None] / sd[..., None])[:, 0]
                self._require(least > least.min(), cov, "cov", square.rule, rows)
        if (shape and own not in ((), shape)) or 0 in (*shape, *own):
            raise ValueError(
                f"cov has shape {own} and mean has {shape}; cov must be a number, variances in the "
                "shape of mean, or a square matrix for a mean that is a vector; none may be empty"
            )
        self._require((cov > 0) & (cov < np.inf), cov, "cov", "positive and finite", rows)
        return Variances(cov, shape or own)

    def _require(self, holds: Array, values: Array, name: str, rule: str, rows: Array) -> None:
        if not holds.all():
            where = first_index(~holds)
            found = values[where] if holds.ndim == values.ndim else "not"
            place = (
                "" if name in self._constants else f" at {described(self.names, rows[where[0]])}"
            )
            raise ValueError(f"{entry(name, where[1:])} must be {rule}, but it is {found}{place}")

    def _image(self, rows: Array) -> tuple[Model, State]:
        mean, noise = self._moments(rows)
        larger, rest = noise.image()
        mean = np.broadcast_to(mean, (len(mean), math.prod(noise.layout)))
        return larger, (mean.reshape(len(mean), *noise.layout), *rest)

    def _support_at(self, rows: Array) -> Domain:
        """Spare the image, which factors a covariance in twice the precision."""
        return Interval(shape=self._moments(rows)[1].layout)

    def _flat(self, results: Arrays) -> Array:
        return flat(results[0])

    def _metric(self, rows: Array) -> Metric:
        mean, noise = self._moments(rows)
        gauges = []
        if "mean" not in self._constants:
            scales = noise.mean_scale if mean.shape[-1] > 1 else length(noise.mean_scale)[:, None]
            gauges.append(Gauge(scales, noise.whiten_mean))
        if "cov" not in self._constants:
            gauges.append(Gauge(noise.cov_scale, noise.whiten_cov))
        score = partial(self._measured_score, mean, noise)
        return Metric(gauges, score, partial(self._measured_skewness, noise))

    def _skewness(self, state: State, axes: Array) -> Array:
        if "cov" in self._constants:
            return np.zeros(self._batch_shape(state) + axes.shape[-2:-1] * 3)
        return super()._skewness(state, axes)

    def _measured_skewness(self, noise: Variances | Covariance, velocities: Array) -> Array:
        """Give T(u, v, w) = aᵤᵀB_w aᵥ + its cyclic shifts + tr(BᵤBᵥB_w).

        Here a is the whitened slope of the mean, and B that of the covariance.
        """
        width = 0 if "mean" in self._constants else math.prod(noise.layout)
        a, b = velocities[..., :width], noise.cov_changes(velocities[..., width:])
        tensor = noise.traces(b)
        if width:
            forms = noise.forms(a, b)
            tensor += forms + forms.transpose(0, 2, 3, 1) + forms.transpose(0, 3, 1, 2)
        return tensor

    def _term_scores(self, state: State, x: Array) -> Array:
        rows = self._rows(state)[0]
        (mean, noise), slopes = self._moments(rows), self._slopes(rows, self._metric(rows))[0]
        white = noise.whiten_mean(flat(x) - mean, np.arange(len(rows)))
        width = 0 if "mean" in self._constants else white.shape[-1]
        terms = slopes[..., :width] * white[:, None] if width else np.zeros(())
        if "cov" not in self._constants:
            terms = terms + noise.cov_terms(noise.cov_changes(slopes[..., width:]), white[:, None])
        return np.moveaxis(terms, -1, 0)

    def _measured_score(
        self, mean: Array, noise: Variances | Covariance, shape: Shape, x: Array
    ) -> Array:
        batch = np.broadcast_shapes(self.support.batch_shape(x), shape)
        owners = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), batch).ravel()
        x = flat(np.broadcast_to(x, batch + noise.layout).reshape(-1, *noise.layout))
        white = noise.whiten_mean(x - taken(mean, owners), owners)
        scores = [] if "mean" in self._constants else [white]
        score = joined(*scores, *([] if "cov" in self._constants else [noise.cov_score(white)]))
        return score.reshape(*batch, score.shape[-1])


def _read(name: str, labels: AxisLabels, value: Any) -> Arrays:
    if type(value) is np.ndarray and value.dtype == float:  # the usual case, of very many
        return (value,)
    if np.iscomplexobj(value):
        raise TypeError(f"{name} must be real numbers; stack the real and the imaginary parts")
    ndim = len(labels_of(value))
    if ndim == 2 and (name == "mean" or value.shape[0] != value.shape[1]):
        raise TypeError(f"{name} is a table; give {name}.stack() to keep its labels, or an array")
    return (as_aligned(value, name, ndim, labels) if ndim else as_floats(value, name),)


def _key_of(name: str, value: Any) -> Any:
    if callable(value) or (value is None and name == "cov"):
        return value
    values = _read(name, {}, value)[0]
    return values.shape, values.tobytes(), *map(tuple, labels_of(value))


def _white(noise_sd: float) -> float:
    return noise_sd**2


def _white_slope(noise_sd: float) -> tuple[float]:
    return (2 * noise_sd,)
