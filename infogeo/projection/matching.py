"""Fits that have a closed form: in an exponential family, η is the mean of S.

Each factor of a product is fitted alone, and the batch of fits is flat until the end.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.families.product import Product
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import average, blanked
from infogeo.projection.samples import Sample


class Fits(NamedTuple):
    """The fits of one factor."""

    model: ExponentialModel
    state: State  # NaN where there is none
    exists: Array
    is_unsolved: Array  # true where a solver gave up, so that there may yet be one

    def evaluate(self, function: Callable[[State], Array]) -> Array:
        """Give a function of each fit, or NaN. It sees valid states only, as hooks expect."""
        if self.exists.all():
            return function(self.state)
        if not self.exists.any():
            return np.full(self.exists.shape, np.nan)
        index = np.where(self.exists, np.arange(len(self.exists)), self.exists.argmax())
        return np.where(self.exists, function(tuple(part[index] for part in self.state)), np.nan)


class Factor(NamedTuple):
    """One factor of a model, with the places, its own observations and the shares of each block."""

    model: ExponentialModel
    blocks: list[tuple[Array, Array, Array | None]]

    def summary(self) -> Summary:
        return self._joined(self.model._summarise(x, shares) for _, x, shares in self.blocks)

    def mean_log_base(self) -> Array:
        return self._joined((average(self.model._log_base(x), s),) for _, x, s in self.blocks)[0]

    def mean_logpdf(self, fits: Fits) -> Array:
        if self.model._base_is_affine:
            return fits.evaluate(lambda state: -self.model._entropy(state))
        return fits.evaluate(self._average_logpdf)

    def _average_logpdf(self, state: State) -> Array:
        return self._joined(
            (average(self.model._logpdf(tuple(part[places] for part in state), x), shares),)
            for places, x, shares in self.blocks
        )[0]

    def _joined(self, results: Iterable[tuple[Array, ...]]) -> tuple[Array, ...]:
        if len(self.blocks) == 1:
            return next(iter(results))
        order = np.argsort(np.concatenate([places for places, _, _ in self.blocks]))
        return tuple(np.concatenate(parts)[order] for parts in zip(*results, strict=True))


def matched(model: ExponentialModel, sample: Sample, may_fail: bool) -> tuple[State, Array]:
    """Give the fits and their log-likelihoods, in the batch shape.

    Where there is no maximum raise ValueError, or, if it `may_fail`, give NaN.
    """
    factors = factors_with_data(model, sample)
    fits = [solved(factor.model, factor.summary()) for factor in factors]
    if not may_fail and not all(each.exists.all() for each in fits):
        require_inside(model, sample)
        groups = None if sample.codes is None else sample.labels[-1]
        require_fits(model, fits, sample.shape, groups, _counts(sample))
    return assembled(fits, list(map(Factor.mean_logpdf, factors, fits)), sample.n)


def factors_with_data(model: ExponentialModel, sample: Sample) -> list[Factor]:
    def split(model: Any, xs: Sequence[Array]) -> Iterator[Factor]:
        if isinstance(model, Product):
            for factor, *pieces in zip(model.factors, *map(model.support.split, xs), strict=True):
                yield from split(factor, pieces)
        else:
            yield Factor(model, list(zip(places, xs, shares, strict=True)))

    places, xs, shares = zip(*((b.places, b.x, b.shares) for b in sample.blocks), strict=True)
    return list(split(model, xs))


def solved(model: ExponentialModel, summary: Summary) -> Fits:
    """Fit each summary along the first axis."""
    count = len(summary[0])
    try:
        state, is_unsolved = model._estimate(summary), np.zeros(count, bool)
    except ConvergenceError:
        if count == 1:
            is_unsolved = np.ones(1, bool)
            state = model._estimate(blanked(summary, is_unsolved))
        else:  # halve the batch, to keep the fits that can be found
            halves = slice(count // 2), slice(count // 2, None)
            a, b = (solved(model, tuple(part[half] for part in summary)) for half in halves)
            state = tuple(map(np.concatenate, zip(a.state, b.state, strict=True)))
            is_unsolved = np.concatenate([a.is_unsolved, b.is_unsolved])
    if any(part.ndim == ndim for part, ndim in zip(state, model._state_ndims, strict=True)):
        state = Point(model, state, (count,))._state
    return Fits(model, state, model._is_valid(state), is_unsolved)


def assembled(fits: Sequence[Fits], means: Sequence[Array], n: Array) -> tuple[State, Array]:
    """Join the factors' fits and mean log-densities, in the shape of the total weights `n`."""
    loglik, state = n.ravel() * sum(means), tuple(part for each in fits for part in each.state)
    for each in fits:
        state = blanked(state, ~each.exists)
    return tuple(part.reshape(n.shape + part.shape[1:]) for part in state), loglik.reshape(n.shape)


def require_inside(model: ExponentialModel, sample: Sample) -> None:
    inside = np.isfinite(model._log_base(sample.x))
    if sample.weights is not None:
        inside[sample.weights == 0] = True
    inputs.require(inside, sample.x, "data", f"strictly inside the support to fit {model}")


def require_fits(
    model: ExponentialModel, fits: Sequence[Fits], shape: Shape, groups: Any, counts: Array
) -> None:
    """Say where and why the likelihood has no maximum, given how many observations each fit has."""
    for factor, _, exists, is_unsolved in fits:
        if exists.all():
            continue
        place = int(exists.argmin())
        index = "".join(f", {i}" for i in np.unravel_index(place, shape))
        where = f"data[:{index}]" if index else "these data"
        where = where if groups is None else f"group {groups.item(place)!r}"
        cause = factor._degeneracy if factor is model else f"in {factor}, {factor._degeneracy}"
        if counts[place] < 2:
            cause = f"there is only one observation, and {cause}" if counts[place] else "n is zero"
        remedy = '; on_failure="nan" keeps the other fits' if len(exists) > 1 else ""
        if is_unsolved[place]:
            raise ConvergenceError(
                f"no fit of {factor} was found for {where}: the mean of S may be on the edge of "
                f"its domain, as for constant data, or too near it for float64{remedy}"
            )
        raise ValueError(f"{model} has no maximum likelihood for {where}: {cause}{remedy}")


def _counts(sample: Sample) -> Array:
    counts = np.empty(sample.n.size)
    for block in sample.blocks:
        counts[block.places] = np.count_nonzero(block.weights, axis=0)
    return counts
