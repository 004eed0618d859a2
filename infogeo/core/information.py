"""The Fisher matrix as a root, with its errors: what bounds and volumes are taken from."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import outer
from infogeo.numerics.dependence import SQUARED_ROUNDING, square_root

# The relative error of an entry of F that has a closed form.
ROUNDING = 1e-15


class Information(NamedTuple):
    """F = rootᵀ·root. Squaring would hide any dependence that holds to eight digits."""

    root: Array  # (*batch, dim, dim)
    # How long the error in each column of the root may be, (*batch, dim). A direction that the root
    # shrinks to less than this cannot be told from one that carries no information.
    floors: Array
    # The relative error of vᵀF v that averaging over observations leaves, alike for every v.
    scatter: Array | float = 0.0

    @classmethod
    def of_matrix(cls, fisher: Array) -> "Information":
        root = square_root(fisher)
        sizes = np.linalg.norm(root, axis=-2)
        # Rounding in F moves a singular value s of the scaled root by about ε/s.
        least = np.linalg.norm(root / np.where(sizes > 0, sizes, 1)[..., None, :], axis=-1).min(-1)
        rounding = ROUNDING * sizes.shape[-1]
        return cls(root, sizes * (rounding / least.clip(rounding / SQUARED_ROUNDING))[..., None])

    @classmethod
    def of_columns(cls, columns: Array, floors: Array) -> "Information":
        """Take a matrix (*batch, rows, dim) whose Gram matrix is F."""
        missing = max(0, columns.shape[-1] - columns.shape[-2])
        columns = np.pad(columns, [(0, 0)] * (columns.ndim - 2) + [(0, missing), (0, 0)])
        return cls(np.asarray(np.linalg.qr(columns, mode="r")), floors)

    @property
    def matrix(self) -> Array:
        return self.root.mT @ self.root

    @property
    def error(self) -> Array:
        """How far each entry of F may be off."""
        sizes = np.linalg.norm(self.root, axis=-2)
        half = outer(self.floors + np.asarray(self.scatter)[..., None] / 2 * sizes, sizes)
        return half + half.mT
