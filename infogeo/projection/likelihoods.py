"""The likelihood of data, factor by factor, and the log-posterior that samplers call."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import AxisLabels, as_named, as_weights, event_labels
from infogeo.core.model import Model
from infogeo.core.point import State, defined
from infogeo.core.supports import Joined
from infogeo.errors import ConvergenceError
from infogeo.geometry.volume import Box
from infogeo.numerics import Array
from infogeo.numerics.arrays import average
from infogeo.projection.fit import fit

_ROUNDING = 2e-16


class Likelihood:
    """The log-likelihood less `offset`, with its rounding, for a model that is no product."""

    def __init__(self, model: Model, x: Array, weights: Array) -> None:
        self.model, self.n, self.offset = model, weights.sum(), 0.0
        self.peak: State | None = None
        self.mean: Array | None = None
        if isinstance(model, ExponentialModel):
            log_base = model._log_base(x)
            inputs.require(np.isfinite(log_base), x, "data", f"inside the support of {model}")
            with suppress(ValueError, ConvergenceError):
                estimate = fit(model, x, weights=weights)
                self.peak, self.offset = estimate.point._state, float(estimate.loglik)
            if self.peak and model._kl_floor(self.peak) > 0:  # its small KL takes a quadrature
                self.mean = average(model._statistic(x), weights / self.n)
                self.offset = float(weights @ log_base)
        if self.peak is None:
            self.x, rows = np.unique(x, return_inverse=True) if x.ndim == 1 else (x.copy(), None)
            self.weights = weights.copy() if rows is None else np.bincount(rows, weights)

    def __call__(self, state: State) -> tuple[Array, Array]:
        model = self.model
        if self.mean is not None:
            assert isinstance(model, ExponentialModel)
            linear, psi = model._theta(state) @ self.mean, model._log_partition(state)
            return self.n * (linear - psi), _ROUNDING * self.n * (abs(linear) + abs(psi))
        if self.peak is not None:
            return -self.n * model._kl(self.peak, state), np.zeros(())
        shape = model._batch_shape(state)
        count, size = int(np.prod(shape)), max(1, (1 << 18) // self.x.size)
        sums = np.empty((2, count))
        for start in range(0, count, size):
            rows = np.arange(start, min(start + size, count))
            part = model._take(state, shape, np.unravel_index(rows, shape)) if shape else state
            terms = model._logpdf(part, self.x[:, None])
            sums[:, rows] = self.weights @ terms, self.weights @ np.nan_to_num(abs(terms), posinf=0)
        return sums[0].reshape(shape), _ROUNDING * sums[1].reshape(shape)


@np.errstate(all="ignore")
def likelihoods(
    model: Model, boxes: Sequence[Box], data: ArrayLike, weights: ArrayLike | None
) -> tuple[list[Likelihood], AxisLabels]:
    """Read data, and give the likelihood of each factor."""
    for box in boxes:
        box.meet()
    labels = AxisLabels()
    x = model.support.checked(model.support.convert(data, "data", labels), "data")
    if len(shape := model.support.batch_shape(x)) > 1 or shape == (0,):
        raise ValueError(
            f"data must have observations of shape {model.support.shape} along its first axis, "
            f"or be one of them, but has shape {x.shape}"
        )
    x, table = (x, data) if shape else (x[None], None)
    weights = np.ones(len(x)) if weights is None else as_weights(weights, "weights", table, len(x))

    def split(model: Model, x: Array) -> Iterator[Likelihood]:
        parts = [factor for factor, _ in model._each(())]
        if parts[0] is model:
            yield Likelihood(model, x, weights[weights > 0])
            return
        assert isinstance(model.support, Joined)
        for factor, piece in zip(parts, model.support.split(x), strict=True):
            yield from split(factor, piece)

    return list(split(model, x[weights > 0])), event_labels(labels)


@dataclass(frozen=True)
class LogPosterior:
    """What `JeffreysPrior.log_posterior` gives."""

    model: Model
    boxes: Sequence[Box]
    likelihoods: Sequence[Likelihood]

    @np.errstate(all="ignore")
    def __call__(self, coords: ArrayLike) -> Array:
        x = np.array(as_named(coords, "coords", self.model.names, {}), ndmin=1)
        if x.shape[-1] != self.model.dim:
            raise ValueError(f"coords must have shape (..., {self.model.dim}), not {x.shape}")
        rest, total = x.reshape(-1, self.model.dim), np.zeros(x.size // self.model.dim)
        for box, likelihood in zip(self.boxes, self.likelihoods, strict=True):
            own, rest = rest[:, : box.model.dim], rest[:, box.model.dim :]
            total[~box.contains(own) | ~np.isfinite(own).all(axis=-1)] = -np.inf
            if len(rows := np.flatnonzero(total != -np.inf)):
                total[rows] += self._term(box, likelihood, own[rows])
        return defined(total.reshape(x.shape[:-1]), "the log-posterior")

    def _term(self, box: Box, likelihood: Likelihood, x: Array) -> Array:
        """Take a point where the likelihood fails as outside the domain, but pass on F's errors."""
        try:
            loglik, logs, _ = box.evaluate(box.model._from_coords(x, "params"), -np.inf, likelihood)
        except ValueError:
            terms, works = np.full(len(x), -np.inf), box(x, np.inf, likelihood)[0] > -np.inf
            if works.all():
                raise
            if works.any():
                terms[works] = self._term(box, likelihood, x[works])
            return terms
        return np.where(loglik > -np.inf, loglik + logs + likelihood.offset, -np.inf)
