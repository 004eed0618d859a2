"""Sufficient statistics as a value: all that an exponential family needs to know of its data."""

import math
from collections.abc import Sized
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.labels import AxisLabels, LabelError, order_of
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import Point, State
from infogeo.families.homemade import ExponentialFamily
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import average, blanked, joined
from infogeo.projection import matching
from infogeo.projection.samples import as_sample, sorted_labels


class _Tally(NamedTuple):
    """What is kept for one factor of the model. Each array starts with the flat batch of fits.

    The log-likelihood needs no more than the summary where log g is affine in S. Elsewhere it is
    mean log g + φ(η̂). Those two cancel for large counts, so the mean log-density at the fit is kept
    too, which a merge moves by a KL.
    """

    model: ExponentialModel
    summary: Summary
    levels: tuple[Array, ...]  # nothing; or mean log g; or that, the mean log-density and the fit

    @classmethod
    def of(cls, factor: matching.Factor) -> "_Tally":
        model, summary = factor.model, factor.summary()
        levels: tuple[Array, ...] = () if model._base_is_affine else (factor.mean_log_base(),)
        if levels and not isinstance(model, ExponentialFamily):  # whose logpdf is that very sum
            fits = matching.solved(model, summary)
            levels += factor.mean_logpdf(fits), *fits.state
        return cls(model, summary, levels)

    def merged(self, other: "_Tally", rows: Array, shares: Array) -> "_Tally":
        """Merge pairs of rows, (2, k), which count through this tally and then the other."""
        summaries, levels = (
            tuple(np.concatenate(pair)[rows] for pair in zip(ours, theirs, strict=True))
            for ours, theirs in zip(self[1:], other[1:], strict=True)
        )
        model, summary = self.model, self.model._merge(summaries, shares)
        if len(levels) < 2:
            return _Tally(model, summary, tuple(average(level, shares) for level in levels))
        log_base, logpdf, *own = levels

        def level_at(state: State) -> Array:
            has_fit = ~np.isnan(logpdf)
            moved = logpdf - model._kl(model._choose(has_fit, tuple(own), state), state)
            exponent = np.vecdot(model._theta(state), model._eta_of(summaries))
            plain = log_base + exponent - model._log_partition(state)
            return average(np.where(has_fit, moved, plain), shares)

        fits = matching.solved(model, summary)
        levels = average(log_base, shares), fits.evaluate(level_at), *fits.state
        return _Tally(model, summary, levels)

    def mean_logpdf(self, fits: matching.Fits) -> Array:
        if not self.levels:
            return -fits.evaluate(self.model._entropy)
        log_base, *kept = self.levels
        plain = log_base + fits.evaluate(self.model._dual_potential)
        cancels = abs(log_base) > 100 * np.maximum(abs(plain), 1)
        return np.where(cancels, kept[0], plain) if kept else plain


@dataclass(frozen=True, repr=False, eq=False)
class SufficientStatistics:
    """The size n of a sample and its mean statistic η̂ = Σ weight·S(x) / n.

    Make them with `sufficient_statistics`. ``a + b`` and ``sum(chunks)`` give those of all the
    data together, with groups matched by label, and `fit` takes them in the place of data. They
    are immutable and can be pickled. Inside, η̂ is held in a form that keeps a narrow spread.

    Attributes
    ----------
    model : ExponentialModel

    Examples
    --------
    >>> early = ig.sufficient_statistics(ig.Normal(), [1, 2])
    >>> early + ig.sufficient_statistics(ig.Normal(), [6])
    SufficientStatistics(Normal(), n=3, mean=[3, 13.6666667])
    """

    model: ExponentialModel
    _n: Array
    _tallies: tuple[_Tally, ...]  # none, if there were no rows at all
    _labels: AxisLabels
    _is_grouped: bool

    @property
    def n(self) -> Array:
        """The number of observations, which is the sum of the weights, in the batch shape."""
        return self._n.copy()[()]

    @property
    @np.errstate(all="ignore")
    def mean(self) -> Array:
        """η̂, shape (*batch, dim). It is NaN where n is zero."""
        if not self._tallies:
            return np.full(self.model.dim, np.nan)
        eta = joined(*(tally.model._eta_of(tally.summary) for tally in self._tallies))
        return np.where(self._n[..., None] > 0, eta.reshape(*self._n.shape, eta.shape[-1]), np.nan)

    @property
    def groups(self) -> Array | None:
        """The sorted labels of the groups, or None."""
        return np.array(self._labels[-1]) if self._is_grouped else None

    @np.errstate(all="ignore")
    def __add__(self, other: "SufficientStatistics") -> "SufficientStatistics":
        if not isinstance(other, SufficientStatistics):
            return NotImplemented
        _require_model(self.model, other)
        if not self._tallies or not other._tallies:
            return self if self._tallies else other
        labels, shape, places = self._aligned(other)
        weights = np.zeros((2, math.prod(shape)))
        rows = np.zeros(weights.shape, np.intp)
        for side, part in enumerate((self, other)):
            rows[side, places[side]] = side * self._n.size + np.arange(part._n.size)
            weights[side, places[side]] = part._n.ravel()
        # A side without data repeats the other, with a share of zero.
        rows, n = np.where(weights > 0, rows, rows[::-1]), weights.sum(axis=0)
        shares = np.where(n > 0, weights / n, 0.5)
        pairs = zip(self._tallies, other._tallies, strict=True)
        tallies = tuple(a.merged(b, rows, shares) for a, b in pairs)
        return replace(self, _n=n.reshape(shape), _tallies=tallies, _labels=labels)

    def __radd__(self, other: int) -> "SufficientStatistics":
        """Take the 0 with which `sum` starts."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def _aligned(self, other: "SufficientStatistics") -> tuple[AxisLabels, Shape, list[Any]]:
        """Give the labels and batch shape of the sum, and the flat places of each side in it."""
        if self._is_grouped != other._is_grouped:
            raise ValueError("statistics with groups cannot be added to statistics without them")
        labels = other._labels | self._labels
        for role in other._labels.keys() - ({-1} if self._is_grouped else set()):
            if order_of(other._labels[role], labels[role], "the second statistics") is not None:
                raise LabelError("the chunks have their columns in different orders; use one order")
        if self._is_grouped:
            ours, theirs = (np.asarray(part._labels[-1]) for part in (self, other))
            # NumPy would make strings of numbers that meet strings.
            kind = None if ours.dtype.kind == theirs.dtype.kind else object
            names, places = sorted_labels(np.concatenate([ours, theirs], dtype=kind))
            return labels | {-1: names}, names.shape, np.split(places, [len(ours)])
        if self._n.shape != other._n.shape:
            raise ValueError(
                f"statistics must have one batch shape to be added, not {self._n.shape} and "
                f"{other._n.shape}"
            )
        return labels, self._n.shape, [slice(None)] * 2

    def __repr__(self) -> str:
        parts = [repr(self.model)]
        for name in ("groups", "n", "mean")[not self._is_grouped :]:
            text = np.array2string(
                np.asarray(getattr(self, name)),
                separator=", ",
                threshold=36,
                prefix=f"    {name}=",
                formatter={"float_kind": ("{:.15g}" if name == "n" else "{:.9g}").format},
            )
            parts.append(f"{name}={text}")
        separator = ",\n    " if self._n.shape else ", "
        return f"SufficientStatistics({separator.join(parts)})"


@np.errstate(all="ignore")
def sufficient_statistics(
    model: ExponentialModel,
    data: Any,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
) -> SufficientStatistics:
    """Reduce data to n = Σ weight and η̂ = Σ weight·S(x) / n, which are all that a fit needs.

    Parameters
    ----------
    model : ExponentialModel
    data : array_like, shape (n, *batch, *event)
        They need not have a fit of their own, and may be empty.
    weights : array_like, shape (n,), optional
        Frequencies.
    groups : array_like, shape (n,), optional
        A label for each observation. Each group gets statistics of its own.

    Returns
    -------
    SufficientStatistics

    Examples
    --------
    >>> chunks = [1e9 - 1], [], [1e9 + 1]
    >>> total = sum(ig.sufficient_statistics(ig.Normal(), chunk) for chunk in chunks)
    >>> ig.fit(ig.Normal(), total).point
    Normal(mean=1e+09, sd=1)
    """
    check_model_type(model, "model")
    if not isinstance(model, ExponentialModel):
        raise TypeError(f"model must be an exponential family, not {model}; fit it to the data")
    if all(map(_is_empty, (data, *(a for a in (weights, groups) if a is not None)))):
        return SufficientStatistics(model, np.zeros(()), (), {}, False)
    filled = sample = as_sample(model.support, data, weights, groups, is_part=True)
    if sample.weights is not None and not sample.n.all():
        # A fit without weight gets a summary all the same, which nothing reads.
        lacks = True if sample.codes is None else sample.n[sample.codes] == 0
        filled = replace(sample, weights=sample.weights + lacks)
    tallies = tuple(map(_Tally.of, matching.factors_with_data(model, filled)))
    if not all(np.isfinite(part).all() for t in tallies for part in t.summary + t.levels[:1]):
        matching.require_inside(model, sample)
    return SufficientStatistics(model, sample.n, tallies, sample.labels, groups is not None)


def matched_statistics(
    model: Model, statistics: SufficientStatistics, weights: Any, groups: Any, may_fail: bool
) -> tuple[Point, Array]:
    """Give the fits and their log-likelihoods from statistics, as `matched` does from data."""
    _require_model(model, statistics)
    if weights is not None or groups is not None:
        raise ValueError("give weights and groups to sufficient_statistics, not to their fit")
    n, tallies = statistics._n, statistics._tallies
    if not tallies:
        raise ValueError(f"{model} cannot be fitted to statistics of no observations")
    is_empty = n.ravel() == 0
    fits = [matching.solved(tally.model, blanked(tally.summary, is_empty)) for tally in tallies]
    if not may_fail:
        counts = np.where(is_empty, 0, np.inf)  # weights do not tell how many rows there were
        matching.require_fits(statistics.model, fits, n.shape, statistics.groups, counts)
    state, loglik = matching.assembled(fits, list(map(_Tally.mean_logpdf, tallies, fits)), n)
    return Point(model, state, n.shape, statistics._labels), loglik


def _is_empty(values: Any) -> bool:
    return isinstance(values, Sized) and getattr(values, "ndim", 1) > 0 and not len(values)


def _require_model(model: Model, statistics: SufficientStatistics) -> None:
    if statistics.model != model:
        raise ValueError(f"these statistics are sufficient for {statistics.model}, not for {model}")
