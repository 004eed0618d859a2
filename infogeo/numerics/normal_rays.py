"""Fisher–Rao geodesics from N(0, I) among normal distributions, in closed form.

They are Eriksen's matrix exponential, written with its singular vectors so that nothing large
cancels; `twists` has the notation. A velocity is the rates of the mean and of the covariance.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from infogeo.numerics import Array, small_matrices
from infogeo.numerics.arrays import joined
from infogeo.numerics.covariances import eigen
from infogeo.numerics.linear import length

Velocity: TypeAlias = tuple[Array, Array]

_ROOT2 = math.sqrt(2)


class Ray(NamedTuple):
    """At t ≥ 0 the precision is zᵀz and the mean is z⁻¹·drift·sinh(tρ)/ρ.

    Here z = W·exp(−tρ) + gap·sinh(tρ)/ρ, with one ρ to each row. ρ and drift are columns.
    """

    rho: Array
    w: Array
    gap: Array
    drift: Array

    def _at(self, t: Array) -> tuple[Array, Array, Array]:
        """Give tρ, sinh(tρ)/ρ and z⁻¹."""
        angle = t[..., None, None] * self.rho
        growth = t[..., None, None] / _over_sinh(angle)
        z = self.w * np.exp(-angle) + self.gap * growth
        scale = abs(z).max(axis=-1, keepdims=True)  # or the largest row would give every pivot
        return angle, growth, small_matrices.inverse(z / scale) / scale.mT

    def point(self, t: Array) -> tuple[Array, Array, Array]:
        """Give the mean, a root of the covariance, and root·W − I without cancellation."""
        angle, growth, root = self._at(t)
        step = -root @ (self.w * np.expm1(-angle) + self.gap * growth)
        return (root @ (self.drift * growth))[..., 0], root, step

    def velocity(self, t: Array) -> tuple[Velocity, Array]:
        """Give the velocity as whitened by a root of the covariance, and that root."""
        angle, growth, root = self._at(t)
        rate = (self.gap * np.cosh(angle) - self.rho * self.w * np.exp(-angle)) @ root
        of_mean = self.drift * np.cosh(angle) - rate @ (self.drift * growth)
        return (of_mean[..., 0], -(rate + rate.mT)), root


def ray_along(of_mean: Array, of_cov: Array) -> tuple[Array, Ray]:
    """Give the axes of the covariance's velocity, and the geodesic as seen from them."""
    d = of_mean.shape[-1]
    rates, axes = eigen(of_cov / 2)
    pull = np.vecmat(of_mean, axes) / _ROOT2
    rows = joined(rates[..., None] * np.eye(d), pull[..., None], np.eye(d))
    rows = small_matrices.orthogonalised(rows, d + 1)
    rho, last, w = length(rows[..., : d + 1])[..., None], rows[..., d, None], rows[..., d + 1 :]
    # The gap is (ρ − rate)·w. Where a variance grows that cancels, but (ρ² − rate²)·w is known.
    rates, pull = rates[..., None, :], pull[..., None, :]
    gap = np.where(rates > 0, pull * last / (rho + abs(rates)), (rho - rates) * w)
    return axes, Ray(rho, w, gap, _ROOT2 * last)


class Arc(NamedTuple):
    """A geodesic that reaches N(shift, diag exp logs) at t = 1, from `twists.shortest`."""

    logs: Array
    shift: Array
    rows: Array

    def _parts(self) -> tuple[Array, Array, Array, Array, Array]:
        """Give ρ, the two parts of the rows B·v, the rows S⁻¹v, and W."""
        d = self.logs.shape[-1]
        sinh = length(self.rows[..., : d + 1])[..., None]
        top, last = self.rows[..., :d], self.rows[..., d, None]
        pulled = self.rows[..., d + 1 :] * np.exp(-self.logs / 2)[..., None, :]
        return np.arcsinh(sinh), top, last, pulled, (top + pulled) / np.hypot(1, sinh)

    def velocity(self) -> Velocity:
        """Give the velocity at t = 0."""
        rho, top, last, _, w = self._parts()
        w = w * _over_sinh(rho)
        half = top.mT @ w
        return _ROOT2 * (last.mT @ w)[..., 0, :], half + half.mT

    def ray(self) -> Ray:
        """Take the gap from the far end: an error in the direction grows exponentially."""
        rho, top, last, pulled, w = self._parts()
        gap = np.where(rho > 1, pulled - np.exp(-rho) * w, np.sinh(rho) * w - top)
        return Ray(rho, w, gap * _over_sinh(rho), _ROOT2 * last * _over_sinh(rho))

    def reversed(self) -> "Arc":
        """Give a long geodesic as its end sees it. That transposes C, so V and W change roles."""
        rho, *_, w = self._parts()
        d, sds = self.logs.shape[-1], np.exp(self.logs / 2)
        top = self.rows[..., d + 1 :] * np.cosh(rho) - w * sds[..., None, :]
        last = -np.matvec(w, self.shift)[..., None] / _ROOT2
        return Arc(-self.logs, -self.shift / sds, joined(top, last, w))


def _over_sinh(x: Array) -> Array:
    return np.where(x == 0, 1, x / np.sinh(x))
