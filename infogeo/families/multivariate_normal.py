"""Multivariate normal distributions: a mean added to `CenteredNormal`."""

from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import from_nearer_end
from infogeo.core.domains import Domain
from infogeo.core.exponential import ROUNDING, Summary
from infogeo.core.inputs import as_count
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.families.centered_normal import CenteredNormal, is_singular, scatter
from infogeo.families.normal_geodesics import whitened_shift
from infogeo.families.normal_geometry import Normals
from infogeo.numerics import Array, Shape, cholesky, complex_orders, covariances
from infogeo.numerics.arrays import joined, outer
from infogeo.numerics.floats import multiply_add


class MultivariateNormal(SpreadModel):
    """Normal vectors: p(x) = exp(−(x − mean)ᵀ cov⁻¹ (x − mean)/2) / √det(2π·cov).

    S is x and then the upper triangle of xxᵀ, row by row. With P = cov⁻¹, θ is P·mean and then
    the upper triangle of −P with its diagonal halved, and ψ = (meanᵀP·mean + log det(2π·cov))/2.
    The ``"params"`` chart is the mean and then the upper triangle of the covariance.

    Fisher–Rao distances and geodesics are exact, and are given up to d = 50. Beyond that the two
    points must share their mean or their covariance.

    Parameters
    ----------
    d : int
        The length of an observation.

    Examples
    --------
    >>> normal = ig.MultivariateNormal(2)
    >>> normal.names
    ('mean[0]', 'mean[1]', 'cov[0, 0]', 'cov[0, 1]', 'cov[1, 1]')
    >>> print(ig.kl(normal(mean=[0, 0], cov=np.eye(2)), normal(mean=[3, 4], cov=np.eye(2))))
    12.5
    """

    d: int
    _chart_rules = {
        "theta": "the precision matrix is positive definite",
        "eta": "E xxᵀ − E x·E xᵀ is positive definite",
    }
    # The mean, and then the state of x − mean.
    _state_ndims = (1, *CenteredNormal._state_ndims)
    _base_is_affine = True
    _log_volume = np.inf
    _plain_chart = "eta"
    _degeneracy = CenteredNormal._degeneracy

    def __init__(self, d: int) -> None:
        self._fix(d=as_count(d, "d", 1))

    @cached_property
    def _centered(self) -> CenteredNormal:
        return CenteredNormal(self.d)

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"mean": self.support} | self._centered.parameters

    @property
    def support(self) -> Domain:
        return self._centered.support

    def _store(self, *params: Array) -> State:
        return params[0], *self._centered._store(params[1])

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:2]

    def _further_checks(self, state: State) -> dict[str, Array]:
        return self._centered._further_checks(state[1:])

    def _statistic(self, x: Array) -> Array:
        return joined(x, self._centered._statistic(x))

    def _log_partition(self, state: State) -> Array:
        return -self._logpdf(state, np.zeros(self.d))

    def _theta(self, state: State) -> Array:
        linear = self._centered._pull(state[1:], state[0], np.zeros(self.d))
        return joined(linear, self._centered._theta(state[1:]))

    def _eta(self, state: State) -> Array:
        return self._eta_of(self._summary(state))

    def _from_theta(self, theta: Array) -> State:
        centered = self._centered._from_theta(theta[..., self.d :])
        return np.matvec(centered[0], theta[..., : self.d]), *centered

    def _from_eta(self, eta: Array) -> State:
        mean = eta[..., : self.d]
        return mean, *self._centered._from_eta(self._plus_products(eta[..., self.d :], mean, -1))

    def _plus_products(self, triangle: Array, mean: Array, sign: int) -> Array:
        """Add or subtract mean·meanᵀ with one rounding: a narrow covariance has none to spare."""
        rows, columns = np.triu_indices(self.d)
        return multiply_add(sign * mean[..., rows], mean[..., columns], triangle)

    def _jacobians(self, state: State) -> tuple[Array, Array]:
        mean, (rows, columns), unit = state[0], np.triu_indices(self.d), np.eye(self.d)
        shear = np.zeros((*mean.shape[:-1], self.dim, self.dim))
        shear[..., self.d :, : self.d] = (
            mean[..., rows, None] * unit[columns] + mean[..., columns, None] * unit[rows]
        )
        return np.eye(self.dim) + shear, np.eye(self.dim) - shear

    def _summary(self, state: State) -> Summary:
        return state[:2]

    def _from_summary(self, summary: Summary) -> State:
        return self._store(*summary[:2])

    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        return outer(x - mean + lost, x - mean + lost)

    def _scatter(self, x: Array, mean: Array, shares: Array | None, lost: Array | float) -> Array:
        return scatter(x - mean + lost, shares)

    def _is_degenerate(self, summary: Summary) -> Array:
        mean, cov = summary[:2]
        return is_singular(cov - np.eye(self.d) * (ROUNDING * mean[..., None]) ** 2)

    def _eta_of(self, summary: Summary) -> Array:
        mean, cov = summary[:2]
        return joined(mean, self._plus_products(self._centered._vector(cov), mean, 1))

    def _logpdf(self, state: State, x: Array) -> Array:
        return self._centered._logpdf(state[1:], x, state[0])

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return state[0] + self._centered._sample(state[1:], shape, rng)

    def _entropy(self, state: State) -> Array:
        return self._centered._entropy(state[1:])

    def _score(self, state: State, x: Array) -> Array:
        pull = self._centered._pull(state[1:], x, state[0])
        return joined(pull, self._centered._score_from_pull(state[1:], pull))

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        if chart != "theta":
            return super()._score_in(state, x, chart)
        # F⁻¹ times the score would lose as many digits as the condition number has.
        deviation = x - state[0]
        raised = joined(deviation, self._centered._score_in(state[1:], deviation, chart))
        return np.matvec(self._jacobians(state)[0], raised)

    def _fisher(self, state: State) -> Array:
        return self._blocks(cholesky.precision(state[2:]), self._centered._fisher(state[1:]))

    def _fisher_in(self, state: State, chart: str) -> Array:
        if chart != "eta":
            return super()._fisher_in(state, chart)
        # Multiplying by the Jacobian would cancel, for a mean along a wide axis.
        white = cholesky.whiten(state[2:], state[0], np.zeros(self.d))
        linear, precision = self._theta(state)[..., : self.d], cholesky.precision(state[2:])
        of_mean = (1 + np.vecdot(white, white))[..., None, None] * precision + outer(linear, linear)
        products = outer(precision, linear[..., None, :])
        cross = 0 - self._centered._covector(products + products.mT)
        return self._blocks(of_mean, self._centered._fisher(state[1:]), cross)

    def _log_root_det(self, state: State) -> Array:
        return self._centered._log_root_det(state[1:]) - cholesky.log_det(state[2:]) / 2

    def _inverse_fisher(self, state: State) -> Array:
        return self._blocks(state[1], self._centered._inverse_fisher(state[1:]))

    def _blocks(self, of_mean: Array, of_cov: Array, cross: Array | None = None) -> Array:
        cross = np.zeros((*of_mean.shape[:-1], self.dim - self.d)) if cross is None else cross
        return np.block([[of_mean, cross], [cross.mT, of_cov]])

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.multivariate_normal(*params)

    def _kl(self, p: State, q: State) -> Array:
        return covariances.kl(p[0], *p[2:4], q[0], *q[2:])

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return covariances.bhattacharyya(*p, *q, order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        axes, logs = covariances.principal_axes(p[2:], q[2:])
        return complex_orders.of_normals(logs, np.vecmat(whitened_shift(p, q), axes))

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        p, q, t = from_nearer_end(self, p, q, t)
        cov, gain = self._centered._e_path(p[1:], q[1:], t)
        return self._store(p[0] + np.matvec(gain, whitened_shift(p, q)), cov)

    @cached_property
    def _manifold(self) -> Normals:
        return Normals(self)
