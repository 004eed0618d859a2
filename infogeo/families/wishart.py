"""Wishart distributions.

With a = df/2 and the mean M = df·scale, the family splits as Gamma does: into terms in a alone,
and df times the mathematics of `CenteredNormal` at M.
"""

from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import Domain, Interval, Symmetric
from infogeo.core.exponential import ROUNDING, Summary
from infogeo.core.inputs import as_count
from infogeo.core.matrix_domains import PositiveDefinite
from infogeo.core.point import State
from infogeo.core.spread import SpreadModel
from infogeo.families.centered_normal import CenteredNormal
from infogeo.families.wishart_geometry import Wisharts
from infogeo.numerics import Array, Shape, cholesky, complex_orders, covariances, multigamma
from infogeo.numerics.arrays import blend, joined, outer
from infogeo.numerics.cholesky import Factor
from infogeo.numerics.compiled import elementwise, fma
from infogeo.numerics.logs import log_ratio, scaled_deviance


class Wishart(SpreadModel):
    """Distributions of positive definite matrices, such as the scatter of df normal vectors.

    With a = df/2, p(X) = det(X)^(a − (d + 1)/2) · exp(−tr(scale⁻¹X)/2) / (det(2·scale)^a·Γ_d(a)).
    S is log det X and then the upper triangle of X, row by row. θ is a and then the upper
    triangle of −scale⁻¹ with its diagonal halved, g = det(X)^(−(d + 1)/2), and
    ψ = log Γ_d(a) + a·log det(2·scale). `df` is any number above d − 1.

    Parameters
    ----------
    d : int
        The number of rows of an observation.

    Examples
    --------
    >>> wishart = ig.Wishart(2)
    >>> p = wishart(df=5, scale=[[2, 1], [1, 3]])
    >>> p.eta[1:]
    array([10.,  5., 15.])
    >>> print(f"{ig.kl(p, wishart(df=4, scale=np.eye(2))):.9f}")
    4.438629555
    """

    d: int
    _chart_rules = {
        "theta": "θ[0] > (d − 1)/2 and the inverse scale is positive definite",
        "eta": "E X is positive definite and log det E X > η[0]",
    }
    # The degrees of freedom, and then the scale as a state of `CenteredNormal`.
    _state_ndims = (0, *CenteredNormal._state_ndims)
    _base_is_affine = True
    _log_volume = np.inf

    def __init__(self, d: int) -> None:
        self._fix(d=as_count(d, "d", 1))

    @cached_property
    def _normal(self) -> CenteredNormal:
        return CenteredNormal(self.d)

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"df": Interval(self.d - 1), "scale": Symmetric(self.d)}

    @property
    def support(self) -> Domain:
        return PositiveDefinite(self.d)

    def _store(self, *params: Array) -> State:
        return params[0], *self._normal._store(params[1])

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:2]

    def _further_checks(self, state: State) -> dict[str, Array]:
        return {"scale": cholesky.exists(state[2:])}

    def _least_shape(self, state: State) -> Array:
        """Give a − (d − 1)/2, which `multigamma` takes."""
        return (state[0] - (self.d - 1)) / 2

    def _stiffness(self, state: State) -> Array:
        """Give the Fisher information in a, at a fixed mean."""
        return multigamma.stiffness(self._least_shape(state), self.d)

    def _statistic(self, x: Array) -> Array:
        return _join(cholesky.log_det(cholesky.factor(x)), self._normal._vector(x))

    def _log_base(self, x: Array) -> Array:
        return -(self.d + 1) / 2 * cholesky.log_det(cholesky.factor(x))

    def _log_det_of_mean(self, state: State) -> Array:
        return cholesky.log_det((np.sqrt(state[0])[..., None, None] * state[2],))

    def _log_partition(self, state: State) -> Array:
        growing = state[0] / 2 * (self._log_det_of_mean(state) - self.d)
        return multigamma.h(self._least_shape(state), self.d) + growing

    def _dual_potential(self, state: State) -> Array:
        x = self._least_shape(state)
        return -state[0] / 2 * multigamma.spread(x, self.d) - multigamma.h(x, self.d)

    def _theta(self, state: State) -> Array:
        return _join(state[0] / 2, self._normal._theta(state[1:]))

    def _eta(self, state: State) -> Array:
        mean, spread = self._summary(state)
        return _join(self._log_det_of_mean(state) - spread, self._normal._vector(mean))

    def _from_theta(self, theta: Array) -> State:
        return 2 * theta[..., 0], *self._normal._from_theta(theta[..., 1:])

    def _from_eta(self, eta: Array) -> State:
        mean, *factor = self._normal._from_eta(eta[..., 1:])
        return self._from_summary((mean, cholesky.log_det(tuple(factor)) - eta[..., 0]))

    def _summary(self, state: State) -> Summary:
        spread = multigamma.spread(self._least_shape(state), self.d)
        return state[0][..., None, None] * state[1], spread

    def _from_summary(self, summary: Summary) -> State:
        df = 2 * multigamma.from_spread(summary[1], self.d) + (self.d - 1)
        return self._store(df, summary[0] / df[..., None, None])

    def _deviation(self, x: Array, mean: Array, lost: Array | float = 0.0) -> Array:
        p, q = self._normal._store(x), self._normal._store(mean)
        deviation = 2 * self._normal._kl(p, q)
        if not np.any(lost):
            return deviation
        slope = cholesky.precision(q[1:]) - cholesky.precision(p[1:])
        return deviation + (slope * lost).sum(axis=(-2, -1))

    def _is_degenerate(self, summary: Summary) -> Array:
        # Rounding is entry by entry, which an ill-conditioned mean magnifies.
        mean, spread = summary[:2]
        return spread <= self._deviation(mean * (1 + ROUNDING * np.eye(self.d)), mean)

    def _eta_of(self, summary: Summary) -> Array:
        return self._statistic(summary[0]) - _join(summary[1], np.zeros(self._normal.dim))

    def _logpdf(self, state: State, x: Array) -> Array:
        factor = cholesky.factor(x)
        log_base = -(self.d + 1) / 2 * cholesky.log_det(factor)
        misfit = _mean_term(np.ones(()), factor, state[0], state[2:])
        return log_base - misfit - multigamma.h(self._least_shape(state), self.d)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        # Bartlett's decomposition.
        diagonal, bartlett = (
            np.arange(self.d),
            np.tril(rng.standard_normal((*shape, *[self.d] * 2))),
        )
        squares = rng.chisquare(state[0][..., None] - diagonal, (*shape, self.d))
        bartlett[..., diagonal, diagonal] = np.sqrt(squares)
        root = state[2] @ bartlett
        x = self.support.tidy(root @ root.mT)
        # Near df = d − 1 many draws are singular to rounding. This much keeps them in the support.
        x[..., diagonal, diagonal] *= 1 + 2 * self.d * np.finfo(float).eps
        return x + np.finfo(float).smallest_normal * np.eye(self.d)

    def _entropy(self, state: State) -> Array:
        x = self._least_shape(state)
        shapes = multigamma.h(x, self.d) + (x - 1) * multigamma.spread(x, self.d)
        return shapes + (self.d + 1) / 2 * self._log_det_of_mean(state)

    def _score(self, state: State, x: Array) -> Array:
        return self._score_in(state, x, "params")

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        df, factor, spread = state[0], cholesky.factor(x), self._summary(state)[1]
        misfit = _mean_term(np.ones(()), factor, df, state[2:]) / (df / 2)
        root = cholesky.quotient(state[2:], factor)
        excess = root @ root.mT - df[..., None, None] * np.eye(self.d)
        of_a = np.trace(excess, axis1=-2, axis2=-1) / df - misfit + spread
        of_a = np.where(misfit < 1, of_a, cholesky.log_det(factor) - self._eta(state)[..., 0])
        if chart == "theta":
            return _join(of_a, self._normal._vector(x - self._summary(state)[0]))
        inverse = cholesky.inverse(state[2:])
        of_scale = self._normal._covector(inverse.mT @ excess @ inverse)
        if chart == "params":
            return _join(of_a / 2, of_scale)
        at_fixed_mean = (spread - misfit) / self._stiffness(state)
        of_mean = _join(np.zeros(()), of_scale / df[..., None])
        return at_fixed_mean[..., None] * self._across_means(state) + of_mean

    def _across_means(self, state: State) -> Array:
        """Give minus the gradient in η of the spread, log det M − η[0]."""
        return _join(np.ones(()), self._normal._theta(state[1:]) / (state[0][..., None] / 2))

    # F is diagonal in (a, M). Every other form is one of that, with nothing to cancel.

    def _fisher(self, state: State) -> Array:
        return self._fisher_in(state, "params")

    def _fisher_in(self, state: State, chart: str) -> Array:
        df, normal = state[0][..., None, None], self._normal
        stiffness = self._stiffness(state)[..., None, None]
        if chart == "eta":
            across = self._across_means(state)
            return outer(across, across) / stiffness + _bordered(normal._fisher(state[1:]) / df)
        trigamma = stiffness + 2 * self.d / df
        if chart == "theta":
            edge, block = 2 * normal._eta(state[1:]), df * normal._inverse_fisher(state[1:])
            return _bordered(block, edge, trigamma)
        return _bordered(df * normal._fisher(state[1:]), -normal._theta(state[1:]), trigamma / 4)

    def _log_root_det(self, state: State) -> Array:
        x = self._least_shape(state)
        of_df = np.log(multigamma.curvature(x, np.arange(self.d) / 2)[0] / 4) / 2 - np.log(x)
        of_scale = self._normal._log_root_det(state[1:]) + self._normal.dim / 2 * np.log(state[0])
        return of_df + of_scale

    def _root_det_in(self, state: State, logs: Array, chart: str) -> Array:
        log_jacobian = 2 * self._normal._log_root_det(state[1:]) - np.log(2)
        return super()._root_det_in(state, logs - log_jacobian, chart)

    def _inverse_fisher(self, state: State) -> Array:
        df = state[0][..., None, None]
        along = _join(np.ones(()), -self._normal._eta(state[1:]) / df[..., 0])
        of_df = 4 * outer(along, along) / self._stiffness(state)[..., None, None]
        return of_df + _bordered(self._normal._inverse_fisher(state[1:]) / df)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.wishart(*params)

    def _kl(self, p: State, q: State) -> Array:
        x_p, x_q = self._least_shape(p), self._least_shape(q)
        with np.errstate(over="ignore"):
            shapes = multigamma.bregman(x_p, x_q, x_q - x_p, self.d)
            return shapes + _mean_term(p[0], p[2:], q[0], q[2:])

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        """Give order·KL(b, p) + (1 − order)·KL(b, q) − KL(b, r), where r ∝ p^order·q^(1 − order).

        With b the middle one of the three, all terms have one sign. The scale of r is never
        formed: it is scale_p·m⁻¹·scale_q, so it is to either scale as the other is to m.
        """
        m = cholesky.factor_blend(p[1], q[1], order)
        x = blend(self._least_shape(q), self._least_shape(p), order)
        df, between, beyond = 2 * x + (self.d - 1), np.zeros(()), np.zeros(())
        for weight, rest, end, other in ((order, 1 - order, p, q), (1 - order, order, q, p)):
            x_end, rise = self._least_shape(end), rest * (end[0] - other[0])
            lost = np.where(abs(rise) < df / 2, ((end[0] - df) - rise) / df, 0)
            shapes = multigamma.bregman(x, x_end, rise / 2, self.d)
            between = between + weight * (shapes + _mean_term(df, other[2:], end[0], m, lost))
            if (rest < 0).any():
                shapes = multigamma.bregman(x_end, x, -rise / 2, self.d)
                to_r = shapes + _mean_term(end[0], m, df, other[2:], -lost)
                beyond = np.where(rest < 0, rest * self._kl(end, other) - to_r, beyond)
        value = np.where((order < 0) | (order > 1), beyond, between)
        return np.where((x > 0) & cholesky.exists(m), value, -np.inf)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        logs = covariances.principal_axes(p[2:], q[2:])[1]
        logs = logs + log_ratio(q[0], p[0], q[0] - p[0])[..., None]
        return complex_orders.of_wisharts(self._least_shape(p), self._least_shape(q), logs)

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return blend(p[0], q[0], t), *self._normal._e_geodesic(p[1:], q[1:], t)

    @cached_property
    def _manifold(self) -> Wisharts:
        return Wisharts(self)


def _join(first: Array, rest: Array) -> Array:
    return joined(first[..., None], rest)


def _bordered(block: Array, edge: Array | float = 0.0, corner: Array | float = 0.0) -> Array:
    """Put a first row and column around the part of a form that belongs to the matrix."""
    out = np.pad(block, [(0, 0)] * (block.ndim - 2) + [(1, 0), (1, 0)])
    out[..., :1, :1], out[..., 0, 1:], out[..., 1:, 0] = corner, edge, edge
    return out


def _mean_term(df_p: Array, p: Factor, df_q: Array, q: Factor, lost: Array | float = 0.0) -> Array:
    """Give df_q·KL(N(0, M_p), N(0, M_q)) without rounding either M, or df_p·(1 + lost)."""
    # Many degrees of freedom magnify the rounding of a solve.
    shear = covariances.shear(*p[:2], *q[:2], q[2] * np.sqrt(df_p))
    roots = (np.diagonal(part, axis1=-2, axis2=-1) for part in (*p[:2], *q[:2]))
    pivots = _pivot_term(*(np.asarray(one)[..., None] for one in (df_p, df_q, lost)), *roots)
    return df_p / 2 * shear + pivots.sum(axis=-1)


@elementwise
def _pivot_term(
    df_p: float, df_q: float, lost: float, p: float, error_p: float, q: float, error_q: float
) -> float:
    """Give Gamma's term in the ratio of means, for scales that are the squares of p and q."""
    lost_p = fma(2 * p, error_p, fma(p, p, -(p * p))) / (p * p)
    lost_q = fma(2 * q, error_q, fma(q, q, -(q * q))) / (q * q)
    return scaled_deviance(df_q, df_p, p * p, q * q, lost + (lost_p - lost_q)) / 2
