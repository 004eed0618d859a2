"""The geometry of a covariance, on which that of every matrix family is built.

The working chart is the Cholesky factor R of the covariance in the frame where p is N(0, I): its
entries below the diagonal, and on the diagonal the logarithms of their squares. The orthonormal
frame whitens a change of the covariance by that factor.
"""

from functools import cached_property, partial

import numpy as np

from infogeo.core.connections import Explicit, Flat, from_nearer_end
from infogeo.core.manifold import Charted
from infogeo.core.point import State
from infogeo.numerics import Array, cholesky, covariance_distance, covariances, linear
from infogeo.numerics.arrays import with_diagonal
from infogeo.numerics.linear import Linear
from infogeo.numerics.logs import log_ratio


class _AffineInvariant(Explicit):
    """The Fisher connection. Along the principal axes of a pair, log variances move evenly."""

    manifold: "Covariances"

    def distance(self, p: State, q: State) -> Array:
        return covariance_distance.distance(p[-3:], q[-3:])

    def log(self, p: State, q: State) -> Array:
        axes, logs = covariances.principal_axes(p[-3:], q[-3:])
        return self.manifold.components(covariances.along(axes, logs))

    def exp(self, p: State, u: Array) -> State:
        logs, axes = covariances.eigen(self.manifold.whitened(u))
        return self.manifold.stretched(p, axes, logs)

    def between(self, p: State, q: State, t: Array) -> State:
        p, q, t = from_nearer_end(self.model, p, q, t)
        axes, logs = covariances.principal_axes(p[-3:], q[-3:])
        return self.manifold.stretched(p, axes, t[..., None] * logs)

    def transport(self, p: State, q: State, w: Array) -> Array:
        return self.manifold.carried(w, *covariances.principal_axes(p[-3:], q[-3:]))


class Powers(Flat):
    """The m- and e-connections, in which the covariance or its inverse moves evenly."""

    manifold: "Covariances"

    def careful_log(self, p: State, q: State) -> Array:
        axes, logs = covariances.principal_axes(p[-3:], q[-3:])
        rates = -self.alpha * np.expm1(-self.alpha * logs)
        return self.manifold.components(covariances.along(axes, rates))

    def careful_exp(self, p: State, u: Array) -> State:
        rates, axes = covariances.eigen(self.manifold.whitened(u))
        return self.manifold.stretched(p, axes, -self.alpha * np.log1p(-self.alpha * rates))

    def careful_transport(self, p: State, q: State, w: Array) -> Array:
        return self.manifold.congruent(self.carrier(p, q), w)

    def carrier(self, p: State, q: State) -> Array:
        """Give the matrix that transports a whitened vector."""
        if self.alpha == 1:
            return cholesky.quotient(p[-3:], q[-3:]).mT
        return cholesky.quotient(q[-3:], p[-3:])


class Covariances(Charted):
    """Real covariances. A state ends with the covariance and its `cholesky.Factor`."""

    levi_civita, exponential, mixture = _AffineInvariant, Powers, Powers
    # The real numbers in each entry of an observation, which share its variance.
    parts = 1

    # How the model's coordinates and states stand for real symmetric matrices.

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """The coordinate of each entry, and the flat entry of each coordinate."""
        domain = self.model.parameters["cov"]
        return domain.unflatten(np.arange(self.model.dim)).astype(int), domain.free_entries()

    def unpack(self, v: Array) -> Array:
        return v.take(self._places[0], axis=-1)

    def pack(self, matrix: Array) -> Array:
        """Read the upper triangle only."""
        return matrix.reshape(*matrix.shape[:-2], self.model.d**2).take(self._places[1], axis=-1)

    def store(self, cov: Array) -> State:
        return self.model._store(cov)

    @cached_property
    def _lengths(self) -> Array:
        """The length of each coordinate's unit vector at N(0, I)."""
        return np.sqrt(self.parts * np.where(self.is_diagonal, 0.5, 1.0))

    @cached_property
    def is_diagonal(self) -> Array:
        return self.pack(np.eye(self.parts * self.model.d)) == 1

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        d = self.model.d
        fisher = -d * (d - 1) * (self.parts * d + 2) / 4
        return np.full(self.model._batch_shape(p), (1 - alpha**2) * fisher)

    # Orthonormal components stand for L⁻¹·δcov·L⁻ᵀ.

    def whitened(self, u: Array) -> Array:
        return self.unpack(u / self._lengths)

    def components(self, whitened: Array) -> Array:
        return self.pack(whitened) * self._lengths

    def congruent(self, matrix: Array, u: Array) -> Array:
        return self.components(matrix @ self.whitened(u) @ matrix.mT)

    def carried(self, w: Array, axes: Array, logs: Array) -> Array:
        """Transport w along the Fisher geodesic that stretches the axes by exp(logs)."""
        return self.congruent(covariances.carried_axes(axes, logs) @ axes.mT, w)

    def stretched(self, p: State, axes: Array, logs: Array) -> State:
        return self.store(covariances.stretched(p[-4], p[-3] @ axes, logs))

    def roots(self, x: Array) -> tuple[Array, Array]:
        """Give R and R⁻¹."""
        entries = self.unpack(x)
        root = with_diagonal(np.tril(entries), np.exp(_diagonal(entries) / 2))
        return root, cholesky.inverse((root, np.zeros(root.shape[-2:]), np.zeros(())))

    def origin(self, p: State) -> Array:
        return np.zeros((*self.model._batch_shape(p), self.model.dim))

    def chord(self, p: State, q: State) -> Array:
        step = covariances.step(p[-3:], q[-3:])
        ratios = _diagonal(q[-3]) / _diagonal(p[-3])
        # Taking L_p from a far smaller L_q would only round it away.
        is_small = ratios[..., None, :] < 0.5
        lower = np.where(is_small, cholesky.quotient(p[-3:], q[-3:]), step)
        return self.pack(with_diagonal(lower.mT, 2 * log_ratio(ratios, 1.0, _diagonal(step))))

    def displace(self, p: State, offset: Array) -> State:
        entries, root = self.unpack(offset), self.roots(offset)[0]
        step = with_diagonal(np.tril(entries), np.expm1(_diagonal(entries) / 2))
        return self.store(covariances.moved(p[-4], p[-3], root, step))

    def frame(self, x: Array) -> Linear:
        root, inverse = self.roots(x)
        actions = self._triangular, self._triangular_transposed
        scales = self._lengths * np.exp(np.where(self.is_diagonal, x / 2, 0))
        return Linear(*(partial(a, m) for a in actions for m in (inverse, root))) @ linear.diagonal(
            scales
        )

    def _triangular(self, lower: Array, u: Array) -> Array:
        """Multiply the lower half of a symmetric matrix, and give back the whole."""
        product = lower @ _lower_half(self.whitened(u))
        return self.components(product + product.mT)

    def _triangular_transposed(self, lower: Array, u: Array) -> Array:
        return self.components(self.whitened(u) @ lower)

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        root, inverse = self.roots(x)
        rates = [self.unpack(w) for w in (u, v)]
        sds = _diagonal(root)
        a, b = (inverse @ with_diagonal(np.tril(r), sds * _diagonal(r) / 2) for r in rates)
        second = sds * _diagonal(rates[0]) * _diagonal(rates[1]) / 4
        mixture, skew = a @ b.mT + inverse * second[..., None, :], (a + a.mT) @ (b + b.mT)
        back = self.frame(x).inverse
        mixture, skew = (back(self.components(m + m.mT)) for m in (mixture, skew))
        return mixture - skew, skew

    def from_params(self, p: State) -> Linear:
        whiten, lengths = cholesky.inverse(p[-3:]), linear.diagonal(self._lengths)
        maps = whiten, p[-3], whiten.mT, p[-3].mT
        congruence = Linear(*(partial(self.congruent, m) for m in maps))
        return linear.diagonal(self.parts * self._lengths).inverse @ congruence @ lengths


def _diagonal(matrix: Array) -> Array:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def _lower_half(symmetric: Array) -> Array:
    return with_diagonal(np.tril(symmetric), _diagonal(symmetric) / 2)
