"""Multivariate normal distributions."""

from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import Domain, Interval, Symmetric
from infogeo.core.exponential import Summary
from infogeo.core.inputs import as_count, entry, first_index
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.families.normal import LOG_ROOT_2PI
from infogeo.numerics import Array, Shape, cholesky, half_plane
from infogeo.numerics.arrays import blend, outer
from infogeo.numerics.compiled import fill, kernel
from infogeo.numerics.logs import log_gap


class MultivariateNormal(SpreadModel):
    """Normal vectors: p(x) = exp(−(x − mean)ᵀ cov⁻¹ (x − mean)/2) / √det(2π·cov).

    S is x and then the upper triangle of xxᵀ, row by row. With P = cov⁻¹, θ is P·mean and then
    the upper triangle of −P with its diagonal halved, and ψ = (meanᵀP·mean + log det(2π·cov))/2.
    The ``"params"`` chart is the mean and then the upper triangle of the covariance.

    Fisher–Rao distances and geodesics are given between points that share their mean or their
    covariance, where they have closed forms.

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
    # The mean, the covariance, its Cholesky factor L, and the rounding error of L.
    _state_ndims = (1, 2, 2, 2)
    _base_is_affine = True
    _plain_chart = "eta"

    def __init__(self, d: int) -> None:
        self._fix(d=as_count(d, "d", 1))

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"mean": self.support, "cov": Symmetric(self.d)}

    @property
    def support(self) -> Domain:
        return Interval(shape=(self.d,))

    def _store(self, *params: Array) -> State:
        mean, cov = params[0], Symmetric(self.d).tidy(params[1])
        return mean, cov, *cholesky.factor(cov)

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:2]

    def _further_checks(self, state: State) -> dict[str, Array]:
        return {"cov": state[2][..., -1, -1] > 0}

    def _join(self, first: Array, second: Array) -> Array:
        """Lay a vector and the upper triangle of a matrix end to end."""
        return np.concatenate([first, Symmetric(self.d).flatten(second)], axis=-1)

    def _split(self, coords: Array) -> tuple[Array, Array]:
        return coords[..., : self.d], Symmetric(self.d).unflatten(coords[..., self.d :])

    @property
    def _halves(self) -> Array:
        """The weights that count an entry off the diagonal twice as much as one on it."""
        return 1 - np.eye(self.d) / 2

    def _statistic(self, x: Array) -> Array:
        return self._join(x, outer(x, x))

    def _log_partition(self, state: State) -> Array:
        return -self._logpdf(state, np.zeros(self.d))

    def _theta(self, state: State) -> Array:
        precision = _precision(state[2])
        return self._join(np.matvec(precision, state[0]), -self._halves * precision)

    def _eta(self, state: State) -> Array:
        return self._join(state[0], state[1] + outer(state[0], state[0]))

    def _from_theta(self, theta: Array) -> State:
        linear, quadratic = self._split(theta)
        cov = _precision(cholesky.factor(-quadratic / self._halves)[0])
        return self._store(np.matvec(cov, linear), cov)

    def _from_eta(self, eta: Array) -> State:
        mean, second = self._split(eta)
        return self._store(mean, second - outer(mean, mean))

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
        return self._store(*summary)

    def _deviation(self, x: Array, mean: Array) -> Array:
        return outer(x - mean, x - mean)

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        mean, cov = self._moments(x, shares)
        # The scatter of data that lie in a subspace is singular only up to its own rounding.
        scale = np.sqrt(np.diagonal(cov, axis1=-2, axis2=-1))
        smallest = np.linalg.eigvalsh(np.nan_to_num(cov / outer(scale, scale)))[..., 0]
        return mean, np.where(smallest[..., None, None] > 1e-15 * self.d, cov, np.nan)

    def _scatter(self, x: Array, mean: Array, shares: Array | None) -> Array:
        """Average the deviations as one matrix product, without holding a matrix for each x."""
        centred = np.moveaxis(x - mean, 0, -1)
        if shares is None:
            return centred @ centred.mT / len(x)
        return (centred * np.moveaxis(shares, 0, -1)[..., None, :]) @ centred.mT

    def _logpdf(self, state: State, x: Array) -> Array:
        white = _apply(cholesky.inverse(state[2]), x - state[0])
        return (self.d - np.einsum("...i,...i", white, white)) / 2 - self._entropy(state)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return state[0] + _apply(state[2], rng.standard_normal((*shape, self.d)))

    def _entropy(self, state: State) -> Array:
        roots = np.diagonal(state[2], axis1=-2, axis2=-1)
        return np.log(roots).sum(axis=-1) + self.d * (LOG_ROOT_2PI + 0.5)

    def _score(self, state: State, x: Array) -> Array:
        precision = _precision(state[2])
        pull = _apply(precision, x - state[0])
        return self._join(pull, self._halves * (outer(pull, pull) - precision))

    def _fisher(self, state: State) -> Array:
        return self._blocks(_precision(state[2]), Symmetric(self.d).flatten(self._halves))

    def _inverse_fisher(self, state: State) -> Array:
        return self._blocks(state[1], np.ones(self.dim - self.d))

    def _blocks(self, m: Array, weights: Array) -> Array:
        """Put m beside the weighted covariance of the products xᵢxⱼ, for x ~ N(0, m)."""
        k, l = np.triu_indices(self.d)  # noqa: E741
        i, j = k[:, None], l[:, None]
        out = np.zeros((*m.shape[:-2], self.dim, self.dim))
        out[..., : self.d, : self.d] = m
        products = m[..., i, k] * m[..., j, l] + m[..., i, l] * m[..., j, k]
        out[..., self.d :, self.d :] = outer(weights, weights) * products
        return out

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.multivariate_normal(*params)

    def _kl(self, p: State, q: State) -> Array:
        return _kl(p[0], *p[2:], q[0], *q[2:])

    # Geodesics are found in the frame where p is N(0, I): θ is as ill-conditioned as cov is.

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        axes, logs = _principal_axes(p, q)
        precision = blend(np.ones(()), np.exp(-logs), t[..., None])
        shift = np.vecmat(_whitened_shift(p, q), axes) * (t[..., None] * np.exp(-logs) / precision)
        return self._store(
            p[0] + np.matvec(p[2] @ axes, shift), _stretched(p, axes, -np.log(precision))
        )

    def _distance(self, p: State, q: State) -> Array:
        separation = self._separation(p, q)
        if self.d == 1:
            rise = cholesky.solve(p[2], _factor_difference(p, q))[..., 0, 0]
            return half_plane.distance(separation, 1.0, (q[2] / p[2])[..., 0, 0], rise)
        # One of these two is zero.
        stretch = np.linalg.norm(_principal_axes(p, q)[1], axis=-1) / np.sqrt(2)
        return stretch + half_plane.distance(separation, 1.0, 1.0, 0.0)

    def _fisher_geodesic(self, p: State, q: State, t: Array) -> State:
        separation = self._separation(p, q)
        end = (q[2] / p[2])[..., 0, 0] if self.d == 1 else np.ones(())
        along, sd = half_plane.geodesic(np.zeros(()), np.ones(()), separation, end, t)
        direction = (q[0] - p[0]) / np.where(separation > 0, separation, 1)[..., None]
        if self.d == 1:
            cov = p[1] * sd[..., None, None] ** 2
        else:
            axes, logs = _principal_axes(p, q)
            cov = _stretched(p, axes, t[..., None] * logs)
            cov += (sd**2 - 1)[..., None, None] * outer(direction, direction)
        return self._store(p[0] + along[..., None] * direction, cov)

    def _separation(self, p: State, q: State) -> Array:
        """Give the Mahalanobis distance between the means, for pairs that have a closed form."""
        general = (p[0] != q[0]).any(axis=-1) & (p[1] != q[1]).any(axis=(-2, -1))
        if self.d > 1 and general.any():
            raise NotImplementedError(
                "Fisher–Rao geodesics between multivariate normals need equal means or equal "
                f"covariances, but both differ in {entry('the pair', first_index(general))}"
            )
        return np.linalg.norm(_whitened_shift(p, q), axis=-1)


def _apply(matrices: Array, vectors: Array) -> Array:
    """Multiply vectors by matrices, as one matrix product where there is a single matrix."""
    return vectors @ matrices.T if matrices.ndim == 2 else np.matvec(matrices, vectors)


def _precision(factors: Array) -> Array:
    inverse = cholesky.inverse(factors)
    return inverse.mT @ inverse


def _whitened_shift(p: State, q: State) -> Array:
    return np.matvec(cholesky.inverse(p[2]), q[0] - p[0])


def _factor_difference(p: State, q: State) -> Array:
    return (q[2] - p[2]) + (q[3] - p[3])


def _principal_axes(p: State, q: State) -> tuple[Array, Array]:
    """Give the eigenvectors and log eigenvalues of q's covariance, in the frame of p."""
    lower_p, lower_q = np.broadcast_arrays(p[2], q[2])
    step = cholesky.solve(lower_p, _factor_difference(p, q))
    near = np.linalg.norm(step, axis=(-2, -1)) < 0.5
    axes, logs = np.empty(step.shape), np.empty(step.shape[:-1])
    step = step[near]
    excess, axes[near] = np.linalg.eigh(step + step.mT + step @ step.mT)
    logs[near] = np.log1p(excess)
    # Only large singular values are exact, so the small ones come from the inverse matrix.
    lower_p, lower_q = lower_p[~near], lower_q[~near]
    axes[~near], forth, _ = np.linalg.svd(cholesky.solve(lower_p, lower_q))
    back = np.linalg.svdvals(cholesky.solve(lower_q, lower_p))[:, ::-1]
    logs[~near] = 2 * np.log(np.where(forth / forth[:, :1] >= back / back[:, -1:], forth, 1 / back))
    return axes, logs


def _stretched(p: State, axes: Array, logs: Array) -> Array:
    """Multiply p's variance along each axis by exp(log): as an increment, unless that cancels."""
    frame = p[2] @ axes
    keeps = logs.min(axis=-1)[..., None, None] > -1
    factors = np.where(keeps, np.expm1(logs)[..., None, :], np.exp(logs)[..., None, :])
    return np.where(keeps, p[1], 0) + (frame * factors) @ frame.mT


@kernel("(d),(d,d),(d,d),(d),(d,d),(d,d)->()")
def _kl(
    mean_p: Array,
    lower_p: Array,
    error_p: Array,
    mean_q: Array,
    lower_q: Array,
    error_q: Array,
    out: Array,
) -> None:
    """Give ½‖L_q⁻¹[Δmean, ΔL]‖² + Σ (r − 1 − log r), where r are the ratios of the diagonals."""
    rows, d = mean_p.shape
    steps, diagonals = np.empty((d, d + 1)), np.empty((4, rows, d))
    for n in range(rows):
        for i in range(d):
            steps[i, 0] = mean_p[n, i] - mean_q[n, i]
            for j in range(i + 1):
                error = error_p[n, i, j] - error_q[n, i, j]
                steps[i, j + 1] = (lower_p[n, i, j] - lower_q[n, i, j]) + error
            diagonals[0, n, i], diagonals[1, n, i] = lower_p[n, i, i], lower_q[n, i, i]
            diagonals[2, n, i] = steps[i, i + 1]
        cholesky.substitute(lower_q[n], steps, 1)
        squares = 0.0
        for i in range(d):
            for j in range(i + 2):
                squares += steps[i, j] * steps[i, j]
        out[n] = squares / 2 if squares < np.inf else np.inf
    fill(diagonals[3], log_gap, (diagonals[0], diagonals[1], diagonals[2]))
    for n in range(rows):
        for i in range(d):
            out[n] += diagonals[3, n, i]
