"""The Fisher metric: its matrix, inner products, and the natural gradient."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.components import as_components
from infogeo.core.inputs import check_choice
from infogeo.core.point import Point, check_point, defined
from infogeo.core.tangent import (
    Tangent,
    beside,
    check_tangent,
    finite,
    frame_of,
    tangent_at,
)
from infogeo.numerics import Array, linear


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


def inner(u: Tangent, v: Tangent) -> Array:
    """Give the Fisher inner product uᵀF v of two tangents at one point.

    Examples
    --------
    >>> p = ig.Poisson()(rate=4)
    >>> print(ig.inner(ig.Tangent(p, [2]), ig.Tangent(p, [6])))
    3.0
    """
    other = beside(u, v)
    return np.vecdot(u._vector, other)


def norm(v: Tangent) -> Array:
    """Give the length √(vᵀF v) of a tangent: a change in standard errors of one observation.

    Examples
    --------
    >>> print(ig.norm(ig.Tangent(ig.Poisson()(rate=4), [6])))
    3.0
    """
    check_tangent(v, "v")
    return linear.length(v._vector)[()]


def natural_gradient(
    p: Point, gradient: ArrayLike | Mapping[str, ArrayLike], chart: str = "params"
) -> Tangent:
    """Give F⁻¹·gradient: the direction of steepest ascent, which no choice of chart affects.

    F is neither formed nor inverted, so this stays exact where F is ill-conditioned.

    Parameters
    ----------
    p : Point
    gradient : array_like, shape (..., dim), or dict
        The partial derivatives of a function in the coordinates of `chart`. A dict may instead
        give those in every entry of each parameter, as automatic differentiation does.
    chart : {"params", "theta", "eta"}

    Examples
    --------
    >>> p = ig.Normal()(mean=0, sd=2)
    >>> ig.natural_gradient(p, [1, 1])
    Tangent(Normal(mean=0, sd=2), [4, 2])
    """
    values, labels = as_components(p, gradient, "gradient", chart, is_gradient=True)
    with np.errstate(all="ignore"):
        vector = frame_of(p, chart).inverse.T(values)
    return tangent_at(p, finite(vector, "the natural gradient"), labels)
