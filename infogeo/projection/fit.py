"""Maximum likelihood, as the m-projection of data onto a model."""

from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import Point, State
from infogeo.families.product import Product
from infogeo.geometry.volume import boxes
from infogeo.numerics import Array
from infogeo.numerics.arrays import joined
from infogeo.projection.estimate import Estimate
from infogeo.projection.matching import matched
from infogeo.projection.samples import Sample, as_sample
from infogeo.projection.scored import as_start, scored
from infogeo.projection.sufficient import SufficientStatistics, matched_statistics


@np.errstate(all="ignore")
def fit(
    model: Model,
    data: Any,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    start: Any = None,
    on_failure: Literal["raise", "nan"] = "raise",
) -> Estimate:
    """Fit a model by maximum likelihood: the m-projection of the data, which minimises KL(data, p).

    In an exponential family that is the point whose η is the mean of S. Elsewhere it is found by
    Fisher scoring in a trust region, and is the local maximum that the start leads to.

    Parameters
    ----------
    model : Model
    data : array_like, shape (n, *batch, *event), or SufficientStatistics
        Observations along the first axis. Batch axes hold separate samples, each with its own fit.
        One observation that is an array, as for a `GaussianModel`, needs no axis of its own.
    weights : array_like, shape (n,), optional
        Frequencies: a weight of 2 counts an observation twice.
    groups : array_like, shape (n,), optional
        A label for each observation. Each label gets its own fit, in sorted order.
    start : dict or Point, optional
        Where the search begins. Parameters that are left out are chosen by the model, or by trial.
    on_failure : {"raise", "nan"}
        What to do with a fit that does not exist or is not found: raise, or give NaN for it.

    Raises
    ------
    ValueError
        If an observation is outside the support, or the likelihood has no maximum.
    ConvergenceError
        If the search stops short of one.

    Examples
    --------
    >>> ig.fit(ig.Normal(), [1, 5]).point
    Normal(mean=3, sd=2)
    >>> decay = ig.GaussianModel(lambda rate: np.exp(-rate * np.arange(3)), 0.01, ["rate"])
    >>> print(f"{ig.fit(decay, [1, 0.5, 0.25], start={'rate': 1}).point.params['rate']:.9f}")
    0.693147181
    """
    check_model_type(model, "model")
    inputs.check_choice(on_failure, "on_failure", ("raise", "nan"))
    if isinstance(data, SufficientStatistics):
        point, loglik = matched_statistics(model, data, weights, groups, on_failure == "nan")
        is_held = np.zeros((*point.batch_shape, model.dim), bool)
        return Estimate(point, loglik[()], data.n, None, is_held)
    if not isinstance(model, ExponentialModel):
        _meet(model, as_start(model, start, {}))
        data = [data] if np.isscalar(data) else data
    sample = as_sample(model.support, data, weights, groups)
    first = as_start(model, start, dict(sample.labels))
    if inputs.common_shape({"start": first.shape[:-1], "the fits": sample.shape}) != sample.shape:
        raise ValueError(
            f"start is a batch of shape {first.shape[:-1]}, but the fits have {sample.shape}"
        )
    state, loglik, is_held = _by_factors(model, sample, first, on_failure == "nan")
    point = Point(model, state, sample.shape, sample.labels)
    return Estimate(point, loglik[()], sample.n[()], sample, is_held)


def _meet(model: Model, start: Array) -> None:
    """Make a point, since the support of a user's model shows only then."""
    for box in boxes(model, {}):
        own, start = start[..., : box.model.dim], start[..., box.model.dim :]
        given = own.reshape(-1, box.model.dim)[:1]
        if not np.isnan(given).all():
            middle = box.lens(given[0]).centre
            with nullcontext() if np.isfinite(given[0, :-1]).all() else suppress(Exception):
                box.model.from_coords(np.where(np.isnan(given), middle, given))
        box.meet()


def _by_factors(
    model: Model, sample: Sample, start: Array, may_fail: bool
) -> tuple[State, Array, Array]:
    """Give the fits, their log-likelihoods, and what the bounds held back."""
    if isinstance(model, ExponentialModel):
        return *matched(model, sample, may_fail), np.zeros((*sample.shape, model.dim), bool)
    if not isinstance(model, Product):
        coords, loglik, is_held = scored(model, sample, start, may_fail)
        return model._from_coords(coords, "params"), loglik, is_held
    parts = zip(
        model.factors, model.support.split(sample.x), model._runs(lambda m: m.dim), strict=True
    )
    found = (_by_factors(m, replace(sample, x=x), start[..., run], may_fail) for m, x, run in parts)
    states, logliks, helds = zip(*found, strict=True)
    return tuple(chain(*states)), np.sum(logliks, axis=0), joined(*helds)
