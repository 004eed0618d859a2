"""Any estimator's bias and covariance by simulation, beside the Cramér–Rao bound."""

import contextlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import REAL
from infogeo.core.foreign import as_point
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.geometry.bound_input import declared, positions
from infogeo.geometry.bound_tables import tabulated, text_table
from infogeo.geometry.bounds import Bound
from infogeo.geometry.cells import as_level
from infogeo.geometry.coordinates import Coordinate, centre_of, coordinates_of
from infogeo.geometry.cramer_rao import cramer_rao
from infogeo.numerics import Array
from infogeo.numerics.arrays import joined
from infogeo.numerics.progress import progress
from infogeo.projection.asymptotics import Asymptotic
from infogeo.projection.fit import fit
from infogeo.projection.moment_estimate import MomentEstimate

_BLOCK_VALUES = 2**20
_FAILURES = (ValueError, ArithmeticError, RuntimeError)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation:
    """The result of `simulate`. Each ``*_error`` is a Monte Carlo standard error.

    Attributes
    ----------
    names : tuple of str
    estimates : ndarray, shape (repeats, dim)
        NaN where a repeat failed. The figures below are of the others.
    target, bias, bias_error, cov, cov_error : ndarray
    bound : Bound or None
        The Cramér–Rao bound, where the target is a function of the parameters of p.
    efficiency, efficiency_error : ndarray
        The bound over the variance; NaN without a bound. A biased estimator can pass 1.
    coverage, coverage_error : ndarray
        The share of Wald intervals that hold the target; NaN if the estimator gives none. An
        interval that is refused counts as a miss.
    failures, refusals : dict
        The message of each repeat that gave no estimate, or no interval, by its number.

    Examples
    --------
    >>> ig.simulate(np.mean, ig.Poisson()(rate=4), 25, rng=0).bound.sd
    array([0.4])
    """

    names: tuple[str, ...]
    estimates: Array
    target: Array
    bias: Array
    bias_error: Array
    cov: Array
    cov_error: Array
    bound: Bound | None
    efficiency: Array
    efficiency_error: Array
    coverage: Array
    coverage_error: Array
    failures: dict[int, str]
    refusals: dict[int, str]

    def __repr__(self) -> str:
        sd = np.sqrt(self.cov.diagonal())
        columns = {"target": self.target, "bias": self.bias, "±": self.bias_error, "sd": sd}
        if self.bound is not None:
            columns |= {"bound": self.bound.sd, "efficiency": self.efficiency}
            columns[" ±"] = self.efficiency_error
        if not np.isnan(self.coverage).all():
            columns |= {"coverage": self.coverage, "  ±": self.coverage_error}
        heading = f"{len(self.estimates)} repeats, of which {len(self.failures)} failed"
        counts = Counter([*self.failures.values(), *self.refusals.values()])
        heading += f" and {len(self.refusals)} gave no interval" * bool(self.refusals)
        reasons = [f"{count} × {why}" for why, count in counts.most_common(3)]
        return f"{heading}\n{text_table(*tabulated(self.names, columns, reasons))}"


def simulate(
    estimator: Any,
    p: Any,
    n: int,
    *,
    repeats: int = 1000,
    target: Any = None,
    level: float = 0.95,
    kind: str | None = None,
    rng: np.random.Generator | int | None = None,
) -> Simulation:
    """Apply an estimator to samples of size n from p, and compare its covariance with F⁻¹/n.

    Parameters
    ----------
    estimator : callable, Model or None
        Takes one sample to a Point, an estimate, a dict or an array. A model stands for `fit` in
        it, which takes many samples in one call; None or ``ig.fit`` for that in the model of p.
    p : Point or SciPy distribution
    n, repeats : int
    target : Point, dict, array_like or callable, optional
        What is estimated: by default the parameters of p. A function of those has a bound too.
    level, kind : optional
        Of the Wald intervals.
    rng : numpy.random.Generator or int, optional
        One seed gives every estimator the same samples.

    Examples
    --------
    >>> median = ig.simulate(np.median, ig.Normal()(0, 1), 99, target=lambda mean: mean, rng=0)
    >>> print(abs(median.efficiency - 2 / np.pi) < 3 * median.efficiency_error)
    [ True]
    """
    p, level = as_point(p, "p"), as_level(level)
    n, repeats = inputs.as_count(n, "n", 1), inputs.as_count(repeats, "repeats", 2)
    estimator = p.model if estimator is None or estimator is fit else estimator
    if p.batch_shape:
        raise ValueError(f"p must be one point, but it has batch shape {p.batch_shape}")
    if isinstance(estimator, Model) and not estimator.dim:
        raise ValueError("p is a SciPy distribution, so estimator must say which model to fit")
    if not callable(estimator):
        raise TypeError(f"estimator must be a function of the data or a model, not {estimator!r}")
    readings = _readings(estimator, p, n, repeats, np.random.default_rng(rng), (level, kind))
    first, failures, refusals = None, {}, {}
    for i, found in zip(progress(range(repeats), repeats, "simulate"), readings, strict=True):
        if isinstance(found, Exception):
            failures[i], error = f"{type(found).__name__}: {found}", found
            continue
        if first is None:
            first, (truth, bound) = found, _truth(p, n, target, found)
            rows = np.full((repeats, len(truth), 3), np.nan)
        if (found.names, found.values.shape) != (first.names, first.values.shape):
            raise ValueError(f"estimator gave other names or another shape in repeat {i}")
        rows[i] = found.values
        if found.refusal:
            refusals[i] = found.refusal
    if len(failures) > repeats - 2:
        error.add_note(f"the estimator failed in {len(failures)} of {repeats} repeats")
        raise error
    return _summarised(rows, truth, bound, failures, refusals)


class _Reading(NamedTuple):
    model: Model | None
    names: tuple[str, ...] | None
    values: Array  # (..., dim, 3): each estimate and its interval, NaN if it has none
    refusal: str = ""


def _readings(
    estimator: Any, p: Point, n: int, repeats: int, rng: np.random.Generator, wald: Any
) -> Iterator[_Reading | Exception]:
    event, is_model = p.model.support.shape, isinstance(estimator, Model)
    size = 1 + _BLOCK_VALUES // (n * math.prod(event))
    for start in range(0, repeats, size):
        samples = p.sample(min(size, repeats - start) * n, rng=rng).reshape(-1, n, *event)
        if is_model:
            yield from _fitted(estimator, samples, wald)
        else:
            yield from (_attempt(estimator, sample, wald) for sample in samples)


def _fitted(model: Model, samples: Array, wald: Any) -> Iterator[_Reading | Exception]:
    """Fit many samples at once. A batch that fails is split, to find the samples at fault."""
    if len(samples) == 1:
        yield _attempt(partial(fit, model), samples[0], wald)
        return
    found = _attempt(partial(fit, model), samples.swapaxes(0, 1), wald, ndim=2)
    if isinstance(found, Exception) or found.refusal:
        for part in np.array_split(samples, min(8, len(samples))):
            yield from _fitted(model, part, wald)
    else:
        yield from (found._replace(values=values) for values in found.values)


def _attempt(estimator: Any, data: Array, wald: Any, ndim: int = 1) -> _Reading | Exception:
    try:
        result = estimator(data)
        found, interval = _read(result), np.full(2, np.nan)
        REAL.checked(found.values, "the estimate")
    except _FAILURES as error:
        return error
    if found.values.ndim != ndim:
        raise ValueError("estimator must give one estimate for one sample, not a batch")
    if isinstance(result, Asymptotic):
        try:
            interval = result.wald_interval(wald[0], kind=wald[1])
        except _FAILURES as error:
            found, interval = found._replace(refusal=str(error)), np.array([np.inf, -np.inf])
    return found._replace(values=joined(found.values[..., None], interval))


def _read(result: Any) -> _Reading:
    if isinstance(result, MomentEstimate) and result.point is None:
        result = result.params
    if isinstance(point := getattr(result, "point", result), Point):
        return _Reading(point.model, point.model.names, point.coords())
    if not isinstance(result, Mapping):
        return _Reading(None, None, inputs.as_floats(result, "an estimate or target").ravel())
    parts = {str(key): inputs.as_floats(value, repr(key)) for key, value in result.items()}
    names = (inputs.entry(key, i) for key, part in parts.items() for i in np.ndindex(part.shape))
    return _Reading(None, tuple(names), np.concatenate([part.ravel() for part in parts.values()]))


def _truth(
    p: Point, n: int, target: Any, found: _Reading
) -> tuple[dict[str, Coordinate], Bound | None]:
    """Give the true values in the order of the estimates, and their bound if they have one."""
    bound, target = None, p if target is None else target
    if isinstance(target, Point):
        if found.model not in (None, target.model) or not target.model.dim or target.batch_shape:
            raise ValueError(
                "the estimates are not of the parameters of p or target; give their true values "
                "as target, such as the projection of p onto the fitted model"
            )
        truth = coordinates_of(target, "params")
        with contextlib.suppress(ValueError):  # on a boundary, or where the support moves
            bound = cramer_rao(p, n) if target == p else None
    elif callable(target):
        bound = cramer_rao(p, n).propagate(target)
        truth = bound._coordinates
    else:
        _, keys, values, _ = _read(target)
        keys = keys or tuple(f"value[{i}]" for i in range(len(values)))
        truth = declared(list(keys), REAL.checked(values, "target"), (), {})
    if found.names is None or all(key.startswith("value") for key in truth):
        if len(found.values) != len(truth):
            raise ValueError(
                f"estimator gives {len(found.values)} numbers, but the target has "
                f"{', '.join(truth)}; give a dict, or say what is estimated with target="
            )
        return dict(zip(found.names or truth, truth.values(), strict=True)), bound
    positions(found.names, truth, "the estimate")
    return {name: truth[name] for name in found.names}, bound and bound.select(*found.names)


@np.errstate(all="ignore")
def _summarised(
    rows: Array, truth: dict[str, Coordinate], bound: Bound | None, failures: Any, refusals: Any
) -> Simulation:
    values, low, high = np.delete(rows, list(failures), axis=0).T
    errors = np.array([side.offset(row) for side, row in zip(truth.values(), values, strict=True)])
    count, bias = values.shape[1], errors.mean(axis=1)
    centred = errors - bias[:, None]
    cov = centred @ centred.T / (count - 1)
    cov_error = np.sqrt(((centred**2 @ centred.T**2) / count - cov**2).clip(0) / count)
    efficiency = (np.nan if bound is None else bound.sd**2) / cov.diagonal()
    is_covered = (low <= values - errors) & (values - errors <= high)
    coverage = np.where(np.isnan(low).all(axis=1), np.nan, is_covered.mean(axis=1))
    return Simulation(
        names=tuple(truth),
        estimates=rows[..., 0].copy(),
        target=centre_of(truth, ()),
        bias=bias,
        bias_error=np.sqrt(cov.diagonal() / count),
        cov=cov,
        cov_error=cov_error,
        bound=bound,
        efficiency=efficiency,
        efficiency_error=efficiency * cov_error.diagonal() / cov.diagonal(),
        coverage=coverage,
        coverage_error=np.sqrt(coverage * (1 - coverage) / count),
        failures=failures,
        refusals=refusals,
    )
