"""The first three derivatives of a convex potential ψ, whose Hessian F is the metric."""

from collections.abc import Callable
from functools import cached_property
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array, Shape, linear

# The share by which the rounding of θ may change F.
_MOST_BLUR = 3e-9


class Jet:
    """∇ψ, the upper triangular R with F = RᵀR, and ∇³ψ in the orthonormal frame that R gives.

    `third` takes R⁻¹, and is called only if that tensor is used. Where R is NaN, so is the rest.
    """

    def __init__(self, gradient: Array, root: Array, third: Callable[[Array], Array]) -> None:
        self.gradient, self.root, self._third = gradient, root, third

    @cached_property
    def inverse(self) -> Array:
        is_regular = np.isfinite(self.root).all(axis=(-2, -1), keepdims=True)
        safe = np.where(is_regular, self.root, np.eye(self.root.shape[-1]))
        return np.where(is_regular, np.linalg.inv(safe), np.nan)

    @cached_property
    def third(self) -> Array:
        return self._third(self.inverse)

    @property
    def frame(self) -> linear.Linear:
        return linear.dense(self.root, self.inverse)

    @property
    def units(self) -> Array:
        """The standard errors of θ, as powers of two so that they add no rounding."""
        return np.ldexp(1.0, np.frexp(linear.length(self.inverse))[1])

    def skew(self, u: Array) -> Array:
        """Give the matrix T(u, ·, ·) in the frame: the relative rate of change of F along u."""
        return np.matvec(self.third, u[..., None, :])

    def bend(self, u: Array, v: Array) -> Array:
        """Give F⁻¹T(u, v, ·), with everything in θ."""
        frame = self.frame
        return frame.inverse(np.matvec(self.skew(frame(u)), frame(v)))

    def strain(self, moves: Array) -> Array:
        """Give the most e-folds by which moves in θ change F, to first order."""
        rates = self.skew(self.frame(moves))
        is_finite = np.isfinite(rates).all(axis=(-2, -1), keepdims=True)
        largest = abs(np.linalg.eigvalsh(np.where(is_finite, rates, 0))).max(axis=-1)
        return np.where(np.squeeze(is_finite, (-2, -1)), largest, np.nan)

    def is_blurred(self, values: Array) -> Array:
        """Tell where the rounding of these values of θ, or offsets in it, shows in F."""
        rates = abs(self.third @ self.root[..., None, :, :]).max(axis=(-3, -2))
        return np.asarray(np.vecdot(rates, np.spacing(abs(values))) > _MOST_BLUR)

    def spread(self, chosen: Array, shape: Shape) -> "Jet":
        """Put these rows at the chosen places of a batch, and NaN at the rest."""

        def placed(rows: Array) -> Array:
            out = np.full((len(chosen), *rows.shape[1:]), np.nan)
            out[chosen] = rows
            return out.reshape(shape + rows.shape[1:])

        return Jet(placed(self.gradient), placed(self.root), lambda _: placed(self.third))


Jets: TypeAlias = Callable[[Array], Jet]


def triangular_root(columns: Array) -> tuple[Array, Array]:
    """Give Q and R, with a positive diagonal so that they vary smoothly; R is NaN if singular."""
    is_finite = np.isfinite(columns).all(axis=(-2, -1), keepdims=True)
    axes, root = np.linalg.qr(np.where(is_finite, columns, 0))
    signs = np.sign(np.diagonal(root, 0, -2, -1))
    is_regular = signs.all(axis=-1)[..., None, None]
    return axes * signs[..., None, :], np.where(is_regular, root * signs[..., None], np.nan)
