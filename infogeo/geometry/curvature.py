"""Christoffel symbols, the Amari–Chentsov tensor, and curvature."""

import math
from collections.abc import Callable

import numpy as np

from infogeo.core import inputs
from infogeo.core.point import Point, check_point, defined
from infogeo.core.tangent import Tangent, beside
from infogeo.geometry.kinds import as_alpha
from infogeo.numerics import Array, linear
from infogeo.numerics.progress import progress

_MOST_ENTRIES = 10**8
# Two vectors at a smaller angle than this span no plane that their rounding would leave alone.
_LEAST_ANGLE = 1e-9


def christoffel(p: Point, chart: str = "params", kind: str | float = "fisher") -> Array:
    """Give the symbols Γ[k, i, j], with which a geodesic has ẍᵏ + Σ Γ[k, i, j]·ẋⁱ·ẋʲ = 0.

    Parameters
    ----------
    p : Point
    chart : {"params", "theta", "eta"}
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.

    Returns
    -------
    ndarray, shape (*batch, dim, dim, dim)

    Examples
    --------
    >>> ig.christoffel(ig.Normal()(mean=0, sd=1))[1].round(12)
    array([[ 0.5,  0. ],
           [ 0. , -1. ]])
    """
    axes, alpha = _axes(p, chart, 3), as_alpha(kind)
    symbols = p.model._manifold.symbols_in
    return _tensor(lambda i: symbols(p._state, axes[i], axes, alpha, chart), p, 3, "christoffel")


def amari_chentsov(p: Point, chart: str = "params") -> Array:
    """Give the tensor T[i, j, k] = E[scoreᵢ·scoreⱼ·scoreₖ], shape (*batch, dim, dim, dim).

    In θ it is the third derivative of ψ. The α-connection is the Fisher one less α/2·F⁻¹T.

    Parameters
    ----------
    p : Point
    chart : {"params", "theta", "eta"}

    Examples
    --------
    >>> ig.amari_chentsov(ig.Poisson()(rate=4), "theta")
    array([[[4.]]])
    """
    axes = _axes(p, chart, 3)
    with np.errstate(all="ignore"):
        frame = p.model._manifold.frame_in(p._state, chart)
        axes = frame(axes)
    skew = p.model._manifold.skew
    return _tensor(lambda i: frame.T(skew(p._state, axes[i], axes)), p, 3, "amari_chentsov")


def riemann(p: Point, chart: str = "params", kind: str | float = "fisher") -> Array:
    """Give the curvature tensor R[l, i, j, k]: component l of ∇ᵢ∇ⱼ∂ₖ − ∇ⱼ∇ᵢ∂ₖ.

    Its trace over l and i is the Ricci tensor.

    Parameters
    ----------
    p : Point
    chart : {"params", "theta", "eta"}
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.

    Returns
    -------
    ndarray, shape (*batch, dim, dim, dim, dim)

    Examples
    --------
    >>> np.einsum("iijk", ig.riemann(ig.Normal()(mean=0, sd=1))).round(12)
    array([[-0.5,  0. ],
           [ 0. , -1. ]])
    """
    axes, alpha = _axes(p, chart, 4), as_alpha(kind)
    with np.errstate(all="ignore"):
        frame = p.model._manifold.frame_in(p._state, chart)
        axes = frame(axes)
    curvature = p.model._manifold.curvature

    def turned(i: int) -> Array:
        return frame.inverse(curvature(p._state, axes[i], axes[:, None], axes, alpha))

    return _tensor(turned, p, 4, "riemann")


def sectional_curvature(u: Tangent, v: Tangent, kind: str | float = "fisher") -> Array:
    """Give the Gaussian curvature of the plane of u and v: ⟨R(u, v)v, u⟩ over their squared area.

    Parameters
    ----------
    u, v : Tangent
        At one point, and not parallel.
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.

    Examples
    --------
    >>> p = ig.Categorical(4)(probs=[0.1, 0.2, 0.3, 0.4])
    >>> print(f"{ig.sectional_curvature(ig.Tangent(p, [1, 0, 0]), ig.Tangent(p, [0, 1, 0])):g}")
    0.25
    """
    second, alpha = beside(u, v), as_alpha(kind)
    with np.errstate(all="ignore"):
        first, second = (w / linear.length(w)[..., None] for w in (u._vector, second))
        second = second - np.vecdot(first, second)[..., None] * first
        sine = linear.length(second)
        rule = "above 1e-9, so that they span a plane"
        inputs.require(sine > _LEAST_ANGLE, np.nan_to_num(sine), "the angle of u and v", rule)
        second /= sine[..., None]
        turned = u.point.model._manifold.curvature(u.point._state, first, second, second, alpha)
    return defined(np.vecdot(turned, first), "sectional_curvature")


def scalar_curvature(p: Point, kind: str | float = "fisher") -> Array:
    """Give the scalar curvature, the trace of the Ricci tensor: on a surface, twice Gauss's.

    Parameters
    ----------
    p : Point
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.

    Examples
    --------
    >>> print(f"{ig.scalar_curvature(ig.Gamma()(shape=2, rate=1)):.6f}")
    -0.971713
    """
    check_point(p, "p")
    with np.errstate(all="ignore"):
        value = p.model._manifold.scalar_curvature(p._state, as_alpha(kind))
    return defined(value + 0.0, "scalar_curvature")


def _axes(p: Point, chart: str, order: int) -> Array:
    """Check a request for a tensor, and give the chart's unit vectors along a first axis."""
    check_point(p, "p")
    inputs.check_choice(chart, "chart", p.model.charts)
    if (entries := math.prod(p.batch_shape) * p.model.dim**order) > _MOST_ENTRIES:
        raise ValueError(
            f"the tensor would have {entries:,} entries, and the most is {_MOST_ENTRIES:,}; pass "
            "fewer points, or use sectional_curvature or scalar_curvature"
        )
    return linear.basis_vectors(p.model.dim, len(p.batch_shape))


def _tensor(part: Callable[[int], Array], p: Point, order: int, name: str) -> Array:
    """Gather, for each i, an array (j, ..., *batch, l) into one of shape (*batch, l, i, j, ...)."""
    dim, ndim = p.model.dim, len(p.batch_shape)
    out = np.empty(p.batch_shape + (dim,) * order)
    parts = np.moveaxis(out, range(ndim + 1, out.ndim), range(order - 1))
    with np.errstate(all="ignore"):
        for i in progress(range(dim), dim, name):
            parts[i] = part(i) + 0.0
    return defined(out, name)
