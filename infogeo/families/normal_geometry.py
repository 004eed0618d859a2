"""The geometry of multivariate normal distributions: a whitened mean, and then `Covariances`."""

from functools import cached_property, partial

import numpy as np

from infogeo.core.connections import Flat
from infogeo.core.manifold import Charted
from infogeo.core.point import State
from infogeo.families.covariance_geometry import Covariances, Powers
from infogeo.families.normal_geodesics import Eriksen, whitened_shift
from infogeo.numerics import (
    Array,
    cholesky,
    covariances,
    linear,
)
from infogeo.numerics.arrays import joined, outer
from infogeo.numerics.linear import Linear


class _Exponential(Flat):
    """The e-connection. The covariance moves as it would alone."""

    manifold: "Normals"

    def careful_log(self, p: State, q: State) -> Array:
        of_mean = np.vecmat(-whitened_shift(q, p), cholesky.quotient(q[2:], p[2:]))
        return joined(of_mean, self.manifold.flat(1.0).careful_log(p, q))

    def careful_exp(self, p: State, u: Array) -> State:
        of_mean, of_cov = self.manifold.split(u)
        rates, axes = covariances.eigen(self.manifold.covs.whitened(of_cov))
        shift = np.matvec(covariances.along(axes, 1 / (1 - rates)), of_mean)
        cov = self.manifold.covs.stretched(p, axes, -np.log1p(-rates))
        return p[0] + np.matvec(p[2], shift), *cov

    def careful_transport(self, p: State, q: State, w: Array) -> Array:
        of_mean, of_cov = self.manifold.split(w)
        of_mean = of_mean + np.matvec(self.manifold.covs.whitened(of_cov), whitened_shift(p, q))
        return self.manifold.carried(self.manifold.flat(1.0).carrier(p, q), of_mean, of_cov)


class _Mixture(Flat):
    """The m-connection. The second moment about p's mean moves as a covariance would alone."""

    manifold: "Normals"

    def careful_log(self, p: State, q: State) -> Array:
        shift, of_cov = whitened_shift(p, q), self.manifold.flat(-1.0).careful_log(p, q)
        return joined(shift, of_cov + self.manifold.products(shift, shift) / 2)

    def careful_exp(self, p: State, u: Array) -> State:
        shift, of_moment = self.manifold.split(u)
        of_cov = of_moment - self.manifold.products(shift, shift) / 2
        return p[0] + np.matvec(p[2], shift), *self.manifold.flat(-1.0).careful_exp(p, of_cov)

    def careful_transport(self, p: State, q: State, w: Array) -> Array:
        of_mean, of_moment = self.manifold.split(w)
        of_cov = of_moment - self.manifold.products(of_mean, whitened_shift(p, q))
        return self.manifold.carried(self.manifold.flat(-1.0).carrier(p, q), of_mean, of_cov)


class Normals(Charted):
    """The working chart is the mean where p is N(0, I), and then that of the covariance."""

    levi_civita, exponential, mixture = Eriksen, _Exponential, _Mixture

    @cached_property
    def covs(self) -> Covariances:
        return self.model._centered._manifold

    def split(self, v: Array) -> tuple[Array, Array]:
        return v[..., : self.model.d], v[..., self.model.d :]

    def flat(self, alpha: float) -> Powers:
        return Powers(self.covs, alpha)

    def carried(self, carrier: Array, of_mean: Array, of_cov: Array) -> Array:
        return joined(np.matvec(carrier, of_mean), self.covs.congruent(carrier, of_cov))

    def products(self, a: Array, b: Array) -> Array:
        """Give the orthonormal components of abᵀ + baᵀ."""
        return self.covs.components(outer(a, b) + outer(b, a))

    def _blocks(self, of_mean: Linear, of_cov: Linear) -> Linear:
        return linear.blockwise([of_mean, of_cov], [slice(self.model.d), slice(self.model.d, None)])

    def _triangle(self, a: Array, b: Array) -> Array:
        """Give the upper triangle of abᵀ + baᵀ."""
        return self.covs.pack(outer(a, b) + outer(b, a))

    def origin(self, p: State) -> Array:
        return np.zeros((*self.model._batch_shape(p), self.model.dim))

    def chord(self, p: State, q: State) -> Array:
        return joined(whitened_shift(p, q), self.covs.chord(p[1:], q[1:]))

    def displace(self, p: State, offset: Array) -> State:
        shift, rest = self.split(offset)
        return p[0] + np.matvec(p[2], shift), *self.covs.displace(p[1:], rest)

    def frame(self, x: Array) -> Linear:
        x = self.split(x)[1]
        return self._blocks(linear.dense(*self.covs.roots(x)).inverse, self.covs.frame(x))

    def bends(self, x: Array, u: Array, v: Array) -> tuple[Array, Array]:
        (_, x), (u_mean, u), (v_mean, v) = map(self.split, (x, u, v))
        covs = self.covs
        (root, inverse), frame = covs.roots(x), covs.frame(x)
        a, b = np.matvec(inverse, u_mean), np.matvec(inverse, v_mean)
        mixed = np.matvec(covs.whitened(frame(u)), b) + np.matvec(covs.whitened(frame(v)), a)
        mixed, shifts = (
            np.matvec(root, mixed),
            frame.inverse(self.products(a, b)),
        )
        exponential, skew = covs.bends(x, u, v)
        return joined(-mixed, exponential), joined(mixed, skew + shifts)

    def from_params(self, p: State) -> Linear:
        whiten = linear.dense(cholesky.inverse(p[2:]), p[2])
        return self._blocks(whiten, self.covs.from_params(p[1:]))

    def from_plain(self, p: State) -> Linear:
        def shear(sign: int, v: Array) -> Array:
            of_mean, of_cov = self.split(v)
            return joined(of_mean, of_cov + sign * self._triangle(p[0], of_mean))

        def transposed(sign: int, v: Array) -> Array:
            of_mean, of_cov = self.split(v)
            form = self.covs.unpack(of_cov) * (1 + np.eye(self.model.d))
            return joined(of_mean + sign * np.matvec(form, p[0]), of_cov)

        actions = (partial(action, sign) for action in (shear, transposed) for sign in (-1, 1))
        return self.from_params(p) @ Linear(*actions)

    def params_bend(self, p: State, u: Array, v: Array) -> Array:
        return joined(np.zeros(self.model.d), self._triangle(self.split(u)[0], self.split(v)[0]))

    def scalar_curvature(self, p: State, alpha: float) -> Array:
        d = self.model.d
        return np.full(self.model._batch_shape(p), (alpha**2 - 1) * d * (d + 1) ** 2 / 4)
