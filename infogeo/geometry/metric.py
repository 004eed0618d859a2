"""The Fisher metric."""

import numpy as np

from infogeo.core.inputs import check_choice
from infogeo.core.point import Point, check_point, defined
from infogeo.numerics import Array


def fisher(p: Point, chart: str = "params") -> Array:
    """Give the Fisher information matrix F = E[score·scoreᵀ], shape (*batch, dim, dim).

    In an exponential family it is ∇²ψ in θ, and the inverse of that in η.

    Parameters
    ----------
    p : Point
    chart : {"params", "theta", "eta"}

    Examples
    --------
    >>> ig.fisher(ig.Normal()(mean=0, sd=2))
    array([[0.25, 0.  ],
           [0.  , 0.5 ]])
    """
    check_point(p, "p")
    check_choice(chart, "chart", p.model.charts)
    with np.errstate(all="ignore"):
        return defined(p.model._fisher_in(p._state, chart), "fisher")
