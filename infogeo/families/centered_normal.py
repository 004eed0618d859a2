"""Normal vectors with mean zero: the mathematics of a covariance, for every matrix family."""

from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.connections import from_nearer_end
from infogeo.core.domains import Domain, Interval, Symmetric
from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.inputs import as_count
from infogeo.core.model import Model
from infogeo.core.point import State
from infogeo.families.covariance_geometry import Covariances
from infogeo.families.normal import LOG_ROOT_2PI
from infogeo.numerics import (
    Array,
    Shape,
    cholesky,
    complex_orders,
    covariances,
)
from infogeo.numerics.arrays import blend, outer


class CenteredNormal(ExponentialModel):
    """Normal vectors with mean zero: p(x) = exp(−xᵀ cov⁻¹ x/2) / √det(2π·cov).

    S is the upper triangle of xxᵀ, row by row, so η and the ``"params"`` chart are both that of
    the covariance. θ is the upper triangle of −cov⁻¹ with its diagonal halved, and
    ψ = log det(2π·cov)/2. The Fisher–Rao distance is √(Σ log²λ / 2), over the eigenvalues λ of
    cov_p⁻¹·cov_q.

    Parameters
    ----------
    d : int
        The length of an observation.

    Examples
    --------
    >>> normal = ig.CenteredNormal(2)
    >>> ig.geodesic(normal(cov=np.eye(2)), normal(cov=np.diag([4, 9])))(0.5).eta
    array([2., 0., 3.])
    """

    d: int
    _chart_rules = {
        "theta": "the precision matrix is positive definite",
        "eta": "E xxᵀ is positive definite",
    }
    # The covariance, and then its `cholesky.Factor`.
    _state_ndims = (2, 2, 2, 0)
    _base_is_affine = True
    _log_volume = np.inf
    _plain_chart = "eta"
    _degeneracy = (
        "the covariance is singular, as the observations lie in a subspace to within rounding, "
        "or it is beyond the range of float64"
    )

    def __init__(self, d: int) -> None:
        self._fix(d=as_count(d, "d", 1))

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"cov": Symmetric(self.d)}

    @property
    def support(self) -> Domain:
        return Interval(shape=(self.d,))

    def _store(self, *params: Array) -> State:
        cov = Symmetric(self.d).tidy(params[0])
        return cov, *cholesky.factor(cov)

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:1]

    def _further_checks(self, state: State) -> dict[str, Array]:
        return {"cov": cholesky.exists(state[1:])}

    def _vector(self, matrix: Array) -> Array:
        return Symmetric(self.d).flatten(matrix)

    def _covector(self, matrix: Array) -> Array:
        """Give the c with c·_vector(X) = tr(matrix·X)/2, for every symmetric X."""
        return self._vector(matrix * (1 - np.eye(self.d) / 2))

    def _statistic(self, x: Array) -> Array:
        return self._vector(outer(x, x))

    def _log_partition(self, state: State) -> Array:
        return cholesky.log_det(state[1:]) / 2 + self.d * LOG_ROOT_2PI

    def _theta(self, state: State) -> Array:
        return 0 - self._covector(cholesky.precision(state[1:]))

    def _eta(self, state: State) -> Array:
        return self._vector(state[0])

    def _from_theta(self, theta: Array) -> State:
        precision = Symmetric(self.d).unflatten(-theta) * (1 + np.eye(self.d))
        return self._store(cholesky.precision(cholesky.factor(precision)))

    def _from_eta(self, eta: Array) -> State:
        return self._store(Symmetric(self.d).unflatten(eta))

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        return (self._vector(scatter(x, shares)),)

    def _is_degenerate(self, summary: Summary) -> Array:
        return is_singular(Symmetric(self.d).unflatten(summary[0]))

    # The density and its slope take a mean too, since x − mean must not be rounded first.

    def _logpdf(self, state: State, x: Array, mean: Array | None = None) -> Array:
        white = cholesky.whiten(state[1:], x, np.zeros(self.d) if mean is None else mean)
        squares = np.einsum("...i,...i", white, white)
        return -np.where(squares < np.inf, squares, np.inf) / 2 - self._log_partition(state)

    def _pull(self, state: State, x: Array, mean: Array) -> Array:
        """Give cov⁻¹(x − mean)."""
        return np.vecmat(cholesky.whiten(state[1:], x, mean), cholesky.inverse(state[1:]))

    def _score_from_pull(self, state: State, pull: Array) -> Array:
        return self._covector(outer(pull, pull)) + self._theta(state)

    def _score(self, state: State, x: Array) -> Array:
        return self._score_from_pull(state, self._pull(state, x, np.zeros(self.d)))

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        return self._statistic(x) - self._eta(state) if chart == "theta" else self._score(state, x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        lower, white = state[1], rng.standard_normal((*shape, self.d))
        return white @ lower.T if lower.ndim == 2 else np.matvec(lower, white)

    def _entropy(self, state: State) -> Array:
        return self._log_partition(state) + self.d / 2

    def _fisher(self, state: State) -> Array:
        weights = self._covector(np.ones((self.d, self.d)))
        return outer(weights, weights) * _covariance_of_products(cholesky.precision(state[1:]))

    def _log_root_det(self, state: State) -> Array:
        return -((self.d + 1) * cholesky.log_det(state[1:]) + self.d * np.log(2)) / 2

    def _inverse_fisher(self, state: State) -> Array:
        return _covariance_of_products(state[0])

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.multivariate_normal(cov=params[0])

    def _ambient(self, state: State) -> tuple[Model, State]:
        from infogeo.families.multivariate_normal import MultivariateNormal  # which imports this

        return MultivariateNormal(self.d), (np.zeros(self.d), *state)

    def _kl(self, p: State, q: State) -> Array:
        zero = np.zeros(self.d)
        return covariances.kl(zero, *p[1:3], zero, *q[1:])

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        zero = np.zeros(self.d)
        return covariances.bhattacharyya(zero, *p, zero, *q, order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        logs = covariances.principal_axes(p[1:], q[1:])[1]
        return complex_orders.of_normals(logs, np.zeros(self.d))

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return self._store(self._e_path(*from_nearer_end(self, p, q, t))[0])

    def _e_path(self, p: State, q: State, t: Array) -> tuple[Array, Array]:
        """Give the covariance at t, and the matrix that takes L_p⁻¹Δmean to the mean's move.

        The work is done in the frame where p is N(0, I): θ is as ill-conditioned as cov is.
        """
        axes, logs = covariances.principal_axes(p[1:], q[1:])
        frame, precision = p[1] @ axes, blend(np.ones(()), np.exp(-logs), t[..., None])
        gain = t[..., None] * np.exp(-logs) / precision
        cov = covariances.stretched(p[0], frame, -np.log(precision))
        return cov, (frame * gain[..., None, :]) @ axes.mT

    @cached_property
    def _manifold(self) -> Covariances:
        return Covariances(self)


def scatter(x: Array, shares: Array | None) -> Array:
    """Average xxᵀ over the first axis as one matrix product, without a matrix for each x."""
    x = np.moveaxis(x, 0, -1)
    if shares is None:
        return x @ x.mT / x.shape[-1]
    return (x * np.moveaxis(shares, 0, -1)[..., None, :]) @ x.mT


def is_singular(cov: Array) -> Array:
    """Tell the scatter of data in a subspace, which is singular only up to rounding."""
    scale = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
    smallest = np.linalg.eigvalsh(np.nan_to_num(cov / outer(scale, scale)))[..., 0]
    return smallest <= 1e-15 * cov.shape[-1]


def _covariance_of_products(cov: Array) -> Array:
    """Give the covariance of the upper triangle of xxᵀ, for x ~ N(0, cov)."""
    k, l = np.triu_indices(cov.shape[-1])  # noqa: E741
    i, j = k[:, None], l[:, None]
    return cov[..., i, k] * cov[..., j, l] + cov[..., i, l] * cov[..., j, k]
