"""Fits that have no closed form, by Fisher scoring."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from infogeo.core.labels import AxisLabels
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.numerics import Array
from infogeo.numerics.arrays import flat, vector
from infogeo.numerics.quantiles import middle_and_width, quantiles
from infogeo.projection.endings import refuse
from infogeo.projection.objectives import Likelihood, Profiled
from infogeo.projection.samples import Block, Sample
from infogeo.projection.search import search


def as_start(model: Model, start: Any, labels: AxisLabels) -> Array:
    """Give coordinates (..., dim), with NaN for what is left to the model."""
    if start is None:
        return np.full(model.dim, np.nan)
    if isinstance(start, Point):
        model._check_member(start, "start")
        return start._ordered_by(labels, "start").coords()
    if not hasattr(start, "keys"):
        raise TypeError(
            f"start must be a point, or a dict with some of {', '.join(model.parameters)}, "
            f"not {type(start).__name__}"
        )
    given: Mapping[str, Any] = dict(start)
    if unknown := given.keys() - model.parameters.keys():
        names = ", ".join(model.parameters)
        raise ValueError(f"start has {min(map(str, unknown))}, but {model} has only {names}")
    columns = []
    for name, domain in model.parameters.items():
        if name in given:
            title = f"start[{name!r}]"
            values = domain.flatten(
                domain.checked(domain.convert(given[name], title, labels), title)
            )
            columns += list(np.moveaxis(values, -1, 0))
        else:
            columns += [np.nan] * len(domain.free_entries())
    return vector(*columns)


def scored(model: Model, sample: Sample, start: Array, may_fail: bool) -> tuple[Array, ...]:
    """Give the coordinates of the fits, their log-likelihoods, and what the bounds held back."""
    count = sample.n.size
    start = np.broadcast_to(start, (*sample.shape, model.dim)).reshape(count, model.dim)
    coords, loglik, is_held = np.empty(start.shape), np.empty(count), np.zeros(start.shape, bool)
    for block in sample.blocks:
        objective = (Profiled if model._has_noise_level else Likelihood)(model, block)
        places, rows, first = block.places, np.arange(len(block.places)), start[block.places]
        if model._has_noise_level:  # which the objective fits, so the search must leave it alone
            first[:, -1] = objective.ends[:, -1] = 1e-150
        if model._guess_is_fit or np.isnan(first).any():
            guess = model._guess(block.x, block.weights)
            first = np.where(model._guess_is_fit | np.isnan(first), guess, first)
        is_hopeless = ~model._is_valid(model._from_coords(first, "params")) & np.isfinite(
            first
        ).all(axis=1)
        for row in np.flatnonzero(is_hopeless & (not may_fail))[:1]:
            raise ValueError(
                f"{_title(sample, places[row])} of {model} does not exist: the observations are "
                "all equal"
            )
        if model._guess_is_fit:
            x, value = first, objective.value(first, rows)
        else:
            found = search(objective, first, _sizes(block) if np.isnan(first).any() else None)
            for row in np.flatnonzero(~found.is_found & (not may_fail))[:1]:
                refuse(objective, first, found, row, _title(sample, places[row]))
            x, value = found.x, np.where(found.is_found, found.value, np.nan)
            is_held[places] = found.is_held & (objective.ends[0] < objective.ends[1])
        if len(rows := rows[np.isfinite(value)]):
            best = objective._settled(model._from_coords(x[rows], "params"), rows)[0]
            x[rows] = model._coords(best, "params")
        if model._has_noise_level:  # data that are met to their rounding leave no noise to fit
            is_held[places, -1] = (
                x[:, -1] < 1e-15 * abs(flat(block.x.swapaxes(0, 1))).max(axis=1) + 1e-140
            )
        coords[places], loglik[places] = x + 0 * value[:, None], -value
    return tuple(a.reshape(sample.shape + a.shape[1:]) for a in (coords, loglik, is_held))


def _title(sample: Sample, place: int) -> str:
    if sample.codes is not None:
        return f"the fit to group {sample.labels[-1][place]}"
    where = "".join(f", {i}" for i in np.unravel_index(place, sample.shape))
    return f"the fit to data[:{where}]" if where else "the fit"


def _sizes(block: Block) -> Array:
    """Give values for each fit that a parameter with the units of the data might have."""
    n, k = block.weights.shape
    x = block.x.real.reshape(n, k, -1).swapaxes(1, 2).reshape(-1, k)
    weights = block.weights.repeat(len(x) // n, axis=0)
    middle, width = middle_and_width(x, weights)
    places = quantiles(x, weights, [0.02, 0.2, 0.8, 0.98])
    return vector(
        middle, *places, width, width / 3, width**2, 1 / width, 1 / middle, np.log(abs(middle))
    )
