"""Sets of matrices that only a factorisation can tell."""

import numpy as np

from infogeo.core.domains import Symmetric
from infogeo.numerics import Array, cholesky


class PositiveDefinite(Symmetric):
    """Symmetric matrices that are tested for being positive definite, as observations must be."""

    def contains(self, values: Array) -> Array:
        with np.errstate(all="ignore"):
            is_definite = cholesky.exists(cholesky.factor(self.tidy(values)))
        return np.asarray(super().contains(values) & is_definite)
