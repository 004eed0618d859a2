"""Maximum likelihood, as the m-projection of data onto a model."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import Point
from infogeo.projection.estimate import Estimate
from infogeo.projection.matching import matched
from infogeo.projection.objectives import Likelihood, Profiled
from infogeo.projection.samples import as_sample
from infogeo.projection.search import refuse, search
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
    """Fit a model by maximum likelihood.

    Examples
    --------
    >>> ig.fit(ig.Normal(), [1, 5], weights=[1, 1]).point
    Normal(mean=3, sd=2)
    """
    check_model_type(model, "model")
    inputs.check_choice(on_failure, "on_failure", ("raise", "nan"))
    if isinstance(data, SufficientStatistics):
        point, loglik = matched_statistics(model, data, weights, groups, on_failure == "nan")
        is_held = np.zeros((*point.batch_shape, model.dim), bool)
        return Estimate(point, loglik[()], data.n, None, is_held)
    if start is not None and not isinstance(start, Point):
        start = model(**({"noise_sd": 1.0} if model._has_noise_level else {}) | start)
    sample = as_sample(model.support, data, weights, groups)
    is_held = np.zeros((*sample.shape, model.dim), bool)
    if isinstance(model, ExponentialModel):
        state, loglik = matched(model, sample, on_failure == "nan")
    else:
        coords, values = np.empty((sample.n.size, model.dim)), np.empty(sample.n.size)
        for block in sample.blocks:
            objective = (Profiled if model._has_noise_level else Likelihood)(model, block)
            first = np.broadcast_to(
                np.nan if start is None else start.coords(), coords[block.places].shape
            )
            found = search(objective, first)
            for row in np.flatnonzero(~found.is_found):
                refuse(objective, first, found, row, "the fit")
            best = objective._settled(model._from_coords(found.x, "params"), np.arange(len(first)))[
                0
            ]
            coords[block.places], values[block.places] = model._coords(best, "params"), found.value
            is_held.reshape(-1, model.dim)[block.places] = found.is_held
        state = model._from_coords(coords.reshape(is_held.shape), "params")
        loglik = -values.reshape(sample.shape)
    point = Point(model, state, sample.shape, sample.labels)
    return Estimate(point, loglik[()], sample.n[()], sample, is_held)
