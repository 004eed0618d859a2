"""The Fisher metric: its matrix, inner products, and the natural gradient."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.components import as_components
from infogeo.core.exponential import ExponentialModel
from infogeo.core.information import ROUNDING
from infogeo.core.inputs import check_choice
from infogeo.core.model import Model, factors_of
from infogeo.core.natural import NaturalModel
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
from infogeo.numerics.arrays import block_diagonal, outer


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


def fisher_error(p: Point) -> Array:
    """Estimate the absolute error of each entry of ``fisher(p)``, shape (*batch, dim, dim).

    For a closed form that is its rounding. For a user's model it comes from the errors of the
    derivatives and integrals, and tends to be too large rather than too small.

    Examples
    --------
    >>> p = ig.Gamma()(shape=2, rate=1)
    >>> print((ig.fisher_error(p) < 1e-14).all())
    True
    """
    check_point(p, "p")
    blocks = []
    with np.errstate(all="ignore"):
        for model, state in factors_of(p.model, p._state):
            if has_closed_forms(model):
                sizes = np.sqrt(model._fisher(state).diagonal(0, -2, -1))
                blocks.append(outer(4 * ROUNDING * sizes, sizes))
            else:
                blocks.append(model._information(state).error)
    return defined(block_diagonal(blocks), "fisher_error")


def has_closed_forms(factor: Model) -> bool:
    """Tell whether both F and F⁻¹ are known to the last digits, in every chart."""
    return isinstance(factor, ExponentialModel) and not isinstance(factor, NaturalModel)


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
