"""Gaussian noise at k points, or alike at all: its metric on changes of the mean and of itself.

Arrays have a leading axis for the points. Changes have one more for the parameters, and are flat.
"""

import math
from functools import cached_property

import numpy as np

from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.centered_normal import CenteredNormal
from infogeo.families.independent import independent
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.normal import Normal
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import outer


class Variances:
    """Independent noise, with a variance for each entry or one for all."""

    def __init__(self, variances: Array, layout: Shape) -> None:
        self.layout, self._variances = layout, flat(variances)
        self._sd = np.sqrt(self._variances)
        self.mean_scale = np.broadcast_to(1 / self._sd, (len(variances), math.prod(layout)))
        self._copies = math.prod(layout) // self._sd.shape[-1]

    @cached_property
    def cov_scale(self) -> Array:
        return math.sqrt(self._copies / 2) / self._variances

    def image(self) -> tuple[Model, State]:
        """Give the larger model, and what follows the mean in its state."""
        sd = np.broadcast_to(self._sd, self.mean_scale.shape).reshape(-1, *self.layout)
        return independent(Normal(), self.layout), (sd,)

    def whiten_mean(self, changes: Array) -> Array:
        return changes * self.mean_scale[:, None]

    def whiten_cov(self, changes: Array) -> Array:
        return changes * self.cov_scale[:, None]

    def pull(self, residuals: Array) -> Array:
        """Give the score in the mean, for residuals of shape (..., k, entries)."""
        return residuals / self._variances

    def cov_score(self, pull: Array) -> Array:
        score = (pull**2 - 1 / self._variances) / 2
        return score.sum(axis=-1, keepdims=True) if self._copies > 1 else score


class Covariance:
    """Correlated noise. Making it raises LinAlgError unless the matrices are positive definite."""

    def __init__(self, cov: Array) -> None:
        from scipy.linalg import solve_triangular

        self.layout, self._cov = cov.shape[-1:], cov
        lower = np.linalg.cholesky(cov)
        if len(cov) == 1:
            self._inverse = solve_triangular(lower[0], np.eye(*self.layout), lower=True)[None]
        else:  # by its diagonal first, or pivoting would depend on the units
            sd = np.sqrt(cov.diagonal(0, 1, 2))
            self._inverse = np.linalg.inv(lower / sd[..., None]) / sd[:, None]
        self.mean_scale = np.linalg.norm(self._inverse, axis=1)

    @cached_property
    def cov_scale(self) -> Array:
        return flat(outer(self.mean_scale, self.mean_scale)) / math.sqrt(2)

    @cached_property
    def _state(self) -> State:
        return CenteredNormal(*self.layout)._store(self._cov)

    def image(self) -> tuple[Model, State]:
        return MultivariateNormal(*self.layout), self._state

    def whiten_mean(self, changes: Array) -> Array:
        return changes @ self._inverse.mT

    def whiten_cov(self, changes: Array) -> Array:
        matrices = changes.reshape(*changes.shape[:2], *self.layout * 2)
        rows, columns = np.triu_indices(*self.layout)
        out = np.zeros((*changes.shape[:2], len(rows)))
        for axis in np.flatnonzero(changes.any(axis=(0, 2))):
            white = self._inverse @ matrices[:, axis] @ self._inverse.mT
            out[:, axis] = white[:, rows, columns]
        return out * np.where(rows == columns, math.sqrt(0.5), 1)

    def pull(self, residuals: Array) -> Array:
        return np.vecmat(np.matvec(self._inverse, residuals), self._inverse)

    def cov_score(self, pull: Array) -> Array:
        score = (outer(pull, pull) - self._inverse.mT @ self._inverse) / 2
        return score.reshape(*pull.shape[:-1], -1)


def flat(values: Array) -> Array:
    return values.reshape(len(values), math.prod(values.shape[1:]))
