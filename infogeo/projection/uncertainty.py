"""How a MaxEnt solution moves with its rows and its targets, to first order.

Let H be the second moments of the active features over the rows that are not capped, about their
mean m there, and N = α·cov. If the targets move by dt and row i counts 1 + εᵢ times, then

    (H + N)·dθ = dt − Σ pᵢ·εᵢ·(xᵢ − m).

A mean of y moves by β·dt + Σ pᵢ·εᵢ·eᵢ, where β = (H + N)⁻¹·Cov(x, y) and e is what that
regression leaves. Drawing the rows anew gives each ε unit variance, and holds their sum at zero.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from infogeo.numerics import Array, dependence
from infogeo.numerics.tables import row_blocks
from infogeo.projection.constraints import Constraints
from infogeo.projection.densities import Density
from infogeo.projection.rows import as_statistic
from infogeo.projection.weighting import Weighting


class Response(ABC):
    """Arrays cover the active constraints only, and are in `units` so that squares stay finite."""

    def __init__(
        self, constraints: Constraints, is_active: Array, units: Array, root: Array, floors: Array
    ) -> None:
        self._constraints, self._is_active, self._units = constraints, is_active, units
        self._noise = self._root_of(constraints.cov)
        stacked = np.concatenate([root, self._root_of(constraints.goal.noise)])
        self._white = dependence.whitening(stacked, floors, self._scales)

    def _root_of(self, cov: Array | None) -> Array:
        is_noisy = self._constraints.is_noisy
        root = np.zeros((is_noisy.sum(), len(is_noisy)))
        if cov is not None:
            root[:, is_noisy] = dependence.square_root(cov[is_noisy][:, is_noisy])
        return root[:, self._is_active] / self._units

    def _target_root(self, n: float | None) -> Array:
        """Give a root of the covariance of the targets. Bounds do not move."""
        if n is None:
            return self._noise
        is_target = self._constraints.is_target[self._is_active]
        return np.concatenate([self._noise, self._spread() * is_target / np.sqrt(n)])

    def _solved(self, rows: Array) -> Array:
        return rows @ self._white @ self._white.T

    def covariance(self, n: float | None) -> Array:
        moves = self._solved(self._target_root(n))
        inner = moves.T @ moves + (self._covariance_from_rows() if n is None else 0)
        cov = np.zeros((len(self._is_active),) * 2)
        cov[np.ix_(self._is_active, self._is_active)] = inner / self._units / self._units[:, None]
        return self._constraints.gathered(self._constraints.gathered(cov).T)

    def standard_error(self, y: Any, n: float | None) -> Array:
        slopes = self._solved(self._cross_moments(y))
        parts = slopes @ self._target_root(n).T
        if n is None:
            parts = np.c_[parts, self._error_from_rows(y, slopes)]
        return np.hypot.reduce(parts, axis=-1, initial=0)

    def _scales(self) -> Array:
        """Give the standard deviations in which θ has least norm."""
        return np.linalg.norm(self._spread(), axis=0)

    @abstractmethod
    def _spread(self) -> Array:
        """Give a root of the covariance of the features under the solution."""

    @abstractmethod
    def _cross_moments(self, y: Any) -> Array:
        """Give Cov(y, x), shape (m, active)."""

    def _covariance_from_rows(self) -> Array | float:
        return 0.0

    def _error_from_rows(self, y: Any, slopes: Array) -> Array:
        return np.zeros(len(slopes))


class OfRows(Response):
    """Here y is an array (m, rows)."""

    def __init__(self, constraints: Constraints, weighting: Weighting) -> None:
        self._table = weighting.table_of(weighting.tilt.is_active)
        self._weighting, self._probs = weighting, weighting.tilt.probs
        self._free = np.where(weighting.is_capped, 0, self._probs)
        self._shares = self._free / self._free.sum() if self._free.any() else self._probs
        self._centre, sd = self._table.mean_and_sd(self._shares)
        units = self._table.units
        floors = dependence.floors_of(sd, self._centre) / units
        if self._table.is_sparse:
            floors += dependence.SQUARED_ROUNDING * np.hypot(sd, self._centre) / units
        root = self._root(self._free, self._centre)
        super().__init__(constraints, weighting.tilt.is_active, units, root, floors)

    def _root(self, weights: Array, origin: Array) -> Array:
        """Give a root of Σ weights·(x − origin)(x − origin)ᵀ."""
        table, total = self._table, weights.sum()
        if table.is_sparse and total:  # where QR would fill in every zero
            shift = table.average(weights / total, origin)
            moments = table.covariance(np.arange(len(weights)), weights / total, origin)
            return dependence.square_root(total * (moments + np.outer(shift, shift)))
        blocks = (
            (table.x[b] - origin) / table.units * np.sqrt(weights[b, None])
            for b in row_blocks(table.shape)
        )
        return dependence.stacked_root(blocks if total else (), table.shape[1])

    def _scales(self) -> Array:
        return self._table.mean_and_sd(np.exp(self._weighting.log_reference))[1] / self._units

    def _spread(self) -> Array:
        return self._root(self._probs, self._table.mean_and_sd(self._probs)[0])

    def _centred(self, y: Array) -> Array:
        y = y - y[:, [self._shares.argmax()]]
        return y - (y @ self._shares)[:, None]

    def _cross_moments(self, y: Array) -> Array:
        # The weights sum to zero, so any origin serves.
        origin = self._centre * (not self._table.is_sparse)
        return np.array([self._table.average(self._free * row, origin) for row in self._centred(y)])

    def _covariance_from_rows(self) -> Array:
        moves = self._solved(self._root(self._probs**2, self._centre))
        total = self._solved(self._table.average(self._probs, self._centre))
        return moves.T @ moves - np.outer(total, total) / len(self._probs)

    def _error_from_rows(self, y: Array, slopes: Array) -> Array:
        fitted = [self._table.heights(row / self._units, self._centre) for row in slopes]
        influence = self._probs * (self._centred(y) - fitted)
        return np.hypot.reduce(influence - influence.mean(axis=-1, keepdims=True), -1, initial=0)


class OfDensity(Response):
    """Here y is a function, and only the targets can move."""

    def __init__(self, constraints: Constraints, density: Density, features: Any) -> None:
        self._density, self._features, is_active = density, features, density.is_active
        self._own_root = dependence.square_root(density.covariance[is_active][:, is_active])
        floors = dependence.SQUARED_ROUNDING * np.linalg.norm(self._own_root, axis=0)
        super().__init__(constraints, is_active, np.ones(is_active.sum()), self._own_root, floors)
        if self._white.shape[1] < min(density.point.model.dim, len(floors)):
            raise ValueError(
                "the features are too nearly dependent for their covariance to be inverted; use "
                "a better basis, such as Legendre polynomials in place of powers"
            )

    def _target_root(self, n: float | None) -> Array:
        if n is None and not len(self._noise):
            raise ValueError(
                "a density has no rows to be sampled, so exact targets leave nothing uncertain; "
                "give n, the number of draws that the targets are means of"
            )
        return super()._target_root(n)

    def _spread(self) -> Array:
        return self._own_root

    def _cross_moments(self, y: Callable[[Array], Any]) -> Array:
        density, trial = self._density, self._density.point.sample(3, rng=0)
        own = as_statistic(y, trial, "y")
        features = as_statistic(self._features, trial, "features")
        columns, means = self._constraints.columns[self._is_active], density.means[self._is_active]
        centre = density.mean(y)

        def products(x: Array) -> Array:
            pairs = (own(x) - centre)[:, :, None] * (features(x)[:, columns] - means)[:, None]
            return pairs.reshape(len(x), -1)

        found = density.mean(products) if len(columns) else np.empty(0)
        return found.reshape(len(centre), len(columns))
