"""Fits that have a closed form: in an exponential family, η is the mean of S."""

from typing import NoReturn

import numpy as np

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.point import State
from infogeo.numerics import Array
from infogeo.numerics.arrays import average
from infogeo.projection.samples import Sample


def matched(model: ExponentialModel, sample: Sample, may_fail: bool) -> tuple[State, Array]:
    """Give the fits and their log-likelihoods, in the batch shape.

    Where there is no maximum raise ValueError, or, if it `may_fail`, give NaN.
    """
    x, shares, counted = sample.x, None, None
    if sample.weights is not None:
        counted = sample.weights > 0
        x, shares = x[counted], sample.weights[counted] / sample.weights.sum()
    state = model._match(x, shares)
    valid = model._is_valid(state)
    if not valid.all():
        _refuse(model, sample.x, counted, valid)
    if model._base_is_affine:
        return state, -sample.n * model._entropy(state)
    return state, sample.n * average(model._logpdf(state, x), shares)


def _refuse(model: ExponentialModel, x: Array, counted: Array | None, valid: Array) -> NoReturn:
    """Say why the likelihood has no maximum."""
    inside = np.isfinite(model._log_base(x))
    if counted is not None:
        inside[~counted] = True
    inputs.require(inside, x, "data", f"strictly inside the support to fit {model}")
    where = "".join(f", {i}" for i in inputs.first_index(~valid))
    raise ValueError(
        f"{model} has no maximum likelihood for {f'data[:{where}]' if where else 'these data'}: "
        "the observations are all at one end of the support, all equal or in a subspace, or their "
        "spread is beyond the range of float64"
    )
