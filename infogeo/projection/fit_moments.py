"""The method of moments: estimating functions g = S(x) − E[S] of a model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import REAL, Domain, as_number
from infogeo.core.expectation import Integral, Rows, check_found, closer_look
from infogeo.core.fields import ends_of
from infogeo.core.inputs import as_floats
from infogeo.core.jumps import with_jumps
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import Point, check_point
from infogeo.errors import ConvergenceError
from infogeo.families.bases import called
from infogeo.geometry.bounds import Bound
from infogeo.geometry.coordinates import Coordinate, coordinates_of
from infogeo.numerics import Array, quadrature
from infogeo.numerics.arrays import length, outer
from infogeo.numerics.dependence import SQUARED_ROUNDING, square_root, whitening
from infogeo.projection.equations import Equations, Linear, as_columns, rounding, solve
from infogeo.projection.fit import fit
from infogeo.projection.moment_estimate import MomentEstimate
from infogeo.projection.samples import as_sample


@np.errstate(all="ignore")
def fit_moments(
    model: Model,
    statistic: Callable[[Array], Any],
    data: Any,
    *,
    weight: Any = "optimal",
    expectation: Callable[..., Any] | None = None,
    weights: ArrayLike | None = None,
    start: Any = None,
) -> MomentEstimate:
    """Match the sample mean of a statistic S: solve GᵀW(mean of S − E[S]) = 0, G = ∂E[S]/∂params.

    Parameters
    ----------
    model : Model
    statistic : callable
        Takes n observations to shape (n,) or (n, k), or to a tuple of columns.
    data : array_like, shape (n, *event)
    weight : {"optimal", "model", "identity"}, array_like or callable
        W: the inverse covariance of S in the sample or in the model; a fixed matrix or its
        diagonal; or ``weight(**params)``. One that varies is taken at the estimate, and is not
        differentiated: minimising ḡᵀW(params)ḡ would favour parameters that make W small.
    expectation : callable, optional
        ``expectation(**params)`` gives E[S], shape (k,). By default it comes from quadrature.
    weights : array_like, shape (n,), optional
        How many times each observation counts.
    start : Point or dict, optional
        By default the maximum of the likelihood.

    Raises
    ------
    InfeasibleError
        If there are no statistics to spare, and no point is found that matches them.

    Examples
    --------
    >>> ig.fit_moments(ig.Gamma(), lambda x: (x, x**2), [1, 2, 3, 6]).point
    Gamma(shape=2.57142857, rate=0.857142857)
    """
    check_model_type(model, "model")
    problem = _Moments(model, statistic, data, weight, expectation, weights)
    if start is None:
        try:
            start = fit(model, data, weights=weights).point
        except (ValueError, ConvergenceError) as error:
            error.add_note("raised by ig.fit, which fit_moments starts from; give start= instead")
            raise
    start = start if isinstance(start, Point) else model(**start)
    model._check_member(start, "start")
    x = solve(problem, _single(start, "start"))
    return MomentEstimate(problem, x, model.from_coords(x))


@np.errstate(all="ignore")
def moment_bound(
    p: Point, statistic: Callable[[Array], Any], n: float = 1, *, weight: Any = "optimal"
) -> Bound:
    """Give MΩMᵀ/n, the asymptotic covariance of `fit_moments` on n observations from p.

    Ω is the covariance of the statistic under p, and M = (GᵀWG)⁻¹GᵀW. With the optimal weight this
    is (GᵀΩ⁻¹G)⁻¹/n, the least that any smooth function of the sample means attains.

    Examples
    --------
    >>> ig.moment_bound(ig.Exponential()(rate=1), np.square).cov
    array([[1.25]])
    """
    check_point(p, "p")
    x, n = _single(p, "p"), as_number(n, "n")
    # The draws only tell quadrature where the statistic lies, and how large it is.
    problem = _Moments(p.model, statistic, p.sample(256, rng=0), weight, None, None)
    return problem.covariance(x, n, "model")[0]


def _single(p: Point, name: str) -> Array:
    if p.batch_shape:
        raise ValueError(f"{name} must be one point, but it has batch shape {p.batch_shape}")
    return p.coords()


class _Moments(Equations):
    label = "the statistic"

    def __init__(
        self, model: Model, statistic: Any, data: Any, weight: Any, expectation: Any, weights: Any
    ) -> None:
        self.model, self._function, self.domains = model, statistic, model.parameters
        self.names, self.ends = model.names, ends_of(model)
        self._sample = sample = as_sample(model.support, data, weights)
        if sample.shape:
            raise ValueError(f"data must be one sample, but it has batch shape {sample.shape}")
        self.weights = np.ones(len(sample.x)) if sample.weights is None else sample.weights
        table = REAL.checked(self._statistic(sample.x), "statistic(data)")
        self._centre, self._noise = self.scatter(table)
        self._expectation = None if expectation is None else self.bind(expectation, "expectation")
        self.set_weight(weight, table.shape[1], "model")

    def _statistic(self, x: Array) -> Array:
        table = as_columns(called(self._function, x, "statistic"), "statistic")
        if len(table) != len(x):
            raise ValueError(f"statistic must give {len(x)} rows, but it gave shape {table.shape}")
        return table

    @cached_property
    def _support(self) -> Domain:
        return with_jumps(self.model.support, self._statistic, self._sample.x)[0]

    def _means(self, x: Array, what: str, factors: Callable[..., Array], scored: bool) -> Array:
        """Integrate the rows of factors(S − its sample mean, score) under the point x."""
        model, state, k = self.model, self.model.from_coords(x)._state, len(self._centre)

        def ingredients(_: Any, nodes: Array) -> Rows:
            table = self._statistic(nodes.reshape(-1, *model.support.shape)) - self._centre
            logs = model._log_density(state, nodes)
            scores = np.moveaxis(model._score(state, nodes), -1, 0) if scored else ()
            return [logs, *table.T.reshape(k, *logs.shape), *scores]

        def combine(_: Any, rows: Array) -> tuple[Rows, Rows]:
            return [rows[0]], [*factors(rows[1 : 1 + k], rows[1 + k :])]

        def over(space: Domain) -> Rows:
            count = len(factors(np.ones((k, 1, 1)), np.ones((len(x), 1, 1))))
            return Integral(space, (), ingredients, combine).values((1, count))

        logs, means = over(self._support)
        if space := closer_look(self._support, logs, (model, state)):
            logs, means = over(space)
        if np.isinf(means).any():
            raise ValueError(
                f"{what} of the statistic is infinite at {model.from_coords(x)}; use one that "
                "grows more slowly, or start where it is finite"
            )
        check_found(logs, means, f"{what} of the statistic")
        return means

    def terms(self, x: Array, data: Any = None) -> Array:
        support = self.model.support
        sample = self._sample.x if data is None else support.convert(data, "data", {})
        rows = support.checked(sample, "data").reshape(-1, *support.shape)
        return self._statistic(rows) - self._centre + self.linear(x).mean

    def mean(self, x: Array) -> Array:
        if self._expectation is None:
            return -self._means(x, "the mean", lambda table, _: table, False)
        self.model.from_coords(x)  # which refuses a step out of the domain
        value = np.atleast_1d(as_floats(self._expectation(x), "the result of expectation"))
        if value.shape != self._centre.shape:
            raise ValueError(f"expectation must give shape {self._centre.shape}, not {value.shape}")
        return self._centre - REAL.checked(value, "the result of expectation")

    def _linear(self, x: Array) -> Linear:
        mean, d = self.mean(x), len(x)
        sizes = np.hypot(mean, length(self._noise, 0))

        def factors(table: Array, scores: Array) -> Array:
            return np.concatenate([scores**2, *(table + mean[:, None, None])[:, None] * scores])

        found = np.full(d, np.nan)
        if self._expectation is None and not (x == self.ends).any():
            found = self.attempt(lambda x: self._means(x, "the slope", factors, True), x, d)
        if np.isnan(found).any():  # the score fails too where the support moves
            slopes, errors = self.differences(x, sizes + abs(self._centre))
        else:
            slopes = -found[d:].reshape(-1, d)
            errors = quadrature.TOLERANCE / 100 * (outer(sizes, np.sqrt(found[:d])) + abs(slopes))
        floors = rounding(self._noise, self._centre, slopes, x)
        return Linear(mean, slopes, errors, self._noise, floors)

    def approach(self, start: Array) -> Array:
        here = self.linear(start)
        varied = whitening(here.noise, here.floors, lambda: length(here.noise, 0)).shape[1]
        if self.is_optimal and len(here.whitener(start)) > max(varied, len(start)):
            raise ValueError(
                "some combination of the statistics varies in the model but not in the data, as an "
                "empty bin does, so its weight would be infinite; drop it, or use weight='model'"
            )
        return start

    def under_model(self, x: Array) -> Linear:
        here = self.linear(x)

        def factors(table: Array, _: Array) -> Array:
            centred = table + here.mean[:, None, None]
            return np.concatenate(centred[:, None] * centred)

        cov = self._means(x, "the variance", factors, False).reshape(len(here.mean), -1)
        floors = here.floors + SQUARED_ROUNDING * np.sqrt(cov.diagonal())
        return here._replace(noise=square_root(cov), floors=floors)

    def coordinates(self, x: Array) -> dict[str, Coordinate]:
        return coordinates_of(self.model.from_coords(x), "params")
