"""Gaussian noise at k points, or alike at all: its metric on changes of the mean and of itself.

Arrays have a leading axis for the points. Changes are flat, and `owners` gives the point of each.
"""

import math
from functools import cached_property

import numpy as np

from infogeo.core.domains import Symmetric
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.centered_normal import CenteredNormal
from infogeo.families.independent import independent
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.normal import Normal
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import flat, outer, taken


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

    def whiten_mean(self, changes: Array, owners: Array) -> Array:
        return changes * taken(self.mean_scale, owners)

    def whiten_cov(self, changes: Array, owners: Array) -> Array:
        return changes * taken(self.cov_scale, owners)

    def cov_score(self, white: Array) -> Array:
        """Give the score in the components of `whiten_cov`, from whitened residuals."""
        score = (white**2 - 1) / math.sqrt(2 * self._copies)
        return score.sum(axis=-1, keepdims=True) if self._copies > 1 else score

    def cov_changes(self, components: Array) -> Array:
        """Give the diagonals of the whitened changes B, from n results of `whiten_cov` a point."""
        return components * math.sqrt(2 / self._copies)

    def cov_terms(self, b: Array, white: Array) -> Array:
        """Give the score of each entry, given those before it, along the changes B."""
        return b * (white**2 - 1) / 2

    def forms(self, a: Array, b: Array) -> Array:
        """Give aᵥᵀBᵤa_w, shape (k, n, n, n)."""
        return np.stack([(a * b[:, u, None]) @ a.mT for u in range(b.shape[1])], axis=1)

    def traces(self, b: Array) -> Array:
        """Give tr(BᵤBᵥB_w), shape (k, n, n, n)."""
        return self._copies * self.forms(b, b)


class Covariance:
    """Correlated noise. Making it raises LinAlgError unless the matrices are positive definite."""

    def __init__(self, cov: Array) -> None:
        self.layout, self._cov = cov.shape[-1:], cov
        # Scaled, or pivoting would depend on the units. SciPy's triangular solver would wake a
        # second pool of BLAS threads, which costs more than it saves.
        sd = np.sqrt(cov.diagonal(0, 1, 2))
        self._inverse = np.linalg.inv(np.linalg.cholesky(cov) / sd[..., None]) / sd[:, None]
        self.mean_scale = np.linalg.norm(self._inverse, axis=1)

    @cached_property
    def cov_scale(self) -> Array:
        return flat(outer(self.mean_scale, self.mean_scale)) / math.sqrt(2)

    @cached_property
    def _state(self) -> State:
        return CenteredNormal(*self.layout)._store(self._cov)

    def image(self) -> tuple[Model, State]:
        return MultivariateNormal(*self.layout), self._state

    def whiten_mean(self, changes: Array, owners: Array) -> Array:
        changes = np.broadcast_to(changes, (len(changes), *self.layout))
        if len(self._inverse) == 1:
            return changes @ self._inverse[0].T
        return np.matvec(self._inverse[owners], changes)

    def whiten_cov(self, changes: Array, owners: Array) -> Array:
        moves = changes.any(axis=-1)
        inverse = taken(self._inverse, owners[moves])
        out = np.zeros((len(changes), len(self._triangle[0])))
        out[moves] = self._components(
            inverse @ changes[moves].reshape(-1, *self.layout * 2) @ inverse.mT
        )
        return out

    def cov_score(self, white: Array) -> Array:
        return self._components(outer(white, white) - np.eye(*self.layout))

    def cov_changes(self, components: Array) -> Array:
        return Symmetric(*self.layout).unflatten(components / self._triangle[1])

    def cov_terms(self, b: Array, white: Array) -> Array:
        return white * np.matvec(np.tril(b, -1), white) + b.diagonal(0, -2, -1) * (white**2 - 1) / 2

    def forms(self, a: Array, b: Array) -> Array:
        return a[:, None] @ b @ a.mT[:, None]

    def traces(self, b: Array) -> Array:
        shape = *b.shape[:2], -1
        products = ((b[:, u, None] @ b).reshape(shape) for u in range(b.shape[1]))
        return np.stack([product @ b.reshape(shape).mT for product in products], axis=1)

    @cached_property
    def _triangle(self) -> tuple[Array, Array]:
        """The flat positions in the upper triangle, and weights that make its square tr(A²)/2."""
        rows, columns = np.triu_indices(*self.layout)
        return rows * self.layout[0] + columns, np.where(rows == columns, math.sqrt(0.5), 1)

    def _components(self, matrices: Array) -> Array:
        return flat(matrices).take(self._triangle[0], axis=1) * self._triangle[1]
