"""A large table of features, dense or sparse, that is read in place."""

from typing import Any

import numpy as np


class Table:
    """Rows (n, k): a float32 or float64 array with any strides, or a SciPy CSR array of float64."""

    def __init__(self, x: Any) -> None:
        self.x = x
        self.is_finite = bool(np.isfinite(x if isinstance(x, np.ndarray) else x.data).all())
