"""The Cramér–Rao bound and the resolution cell at a point of a model."""

from functools import partial, reduce

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import as_number
from infogeo.core.exponential import ExponentialModel
from infogeo.core.model import Model, factors_of
from infogeo.core.point import Point, State, check_point
from infogeo.errors import ConvergenceError
from infogeo.geometry.bounds import Bound
from infogeo.geometry.cells import Cell
from infogeo.geometry.coordinates import coordinates_of
from infogeo.geometry.metric import has_closed_forms
from infogeo.numerics import Array
from infogeo.numerics.elimination import System


def cramer_rao(p: Point, n: float = 1, *, chart: str = "params") -> Bound:
    """Give F⁻¹/n: the least covariance of an unbiased estimate from n independent observations.

    Parameters
    ----------
    p : Point
    n : float
    chart : {"params", "theta", "eta"}

    Raises
    ------
    ValueError
        If p is on the boundary of its model, where there is no such bound.
    ConvergenceError
        If a user's function is too noisy to tell whether a direction carries information.

    Examples
    --------
    >>> ig.cramer_rao(ig.Gamma()(shape=2, rate=1), n=100)
           centre      sd  conditional sd
    shape       2  0.2627          0.1245
    rate        1  0.1492         0.07071
    """
    check_point(p, "p")
    n = as_number(n, "n")
    coordinates, factors = coordinates_of(p, chart), factors_of(p.model, p._state)
    if all(has_closed_forms(model) for model, _ in factors):
        forms = _closed_forms(p.model, p._state, chart)
        return n * Bound._of(coordinates, partial(System.of_covariance, *forms), *forms)
    system = reduce(System.beside, (_system(model, state, chart) for model, state in factors))
    return Bound._of(coordinates, system.scaled(n))


def resolution_cell(
    p: Point, n: float = 1, *, level: float | None = None, chart: str = "params"
) -> Cell:
    """Give the ellipsoid {δ : n δᵀFδ ≤ 1} about p, within which n observations tell little apart.

    Parameters
    ----------
    p : Point
    n : float
    level : float, optional
        A probability. Its χ²(dim) quantile replaces the 1, which gives a confidence region.
    chart : {"params", "theta", "eta"}

    Examples
    --------
    >>> normal = ig.Normal()
    >>> cell = ig.resolution_cell(normal(mean=0, sd=1), n=100)
    >>> cell.contains(normal(mean=[0.09, 0.11], sd=1))
    array([ True, False])
    """
    return cramer_rao(p, n, chart=chart).cell(level=level)


def _closed_forms(model: Model, state: State, chart: str) -> tuple[Array, Array]:
    """Give F⁻¹ and F."""
    dual = "eta" if chart == "theta" else "theta"
    with np.errstate(all="ignore"):
        fisher = model._fisher_in(state, chart)
        cov = model._inverse_fisher(state) if chart == "params" else model._fisher_in(state, dual)
    _check_finite(cov, fisher)
    return cov, fisher


def _system(model: Model, state: State, chart: str) -> System:
    if has_closed_forms(model):
        return System.of_covariance(*_closed_forms(model, state, chart))
    with np.errstate(all="ignore"):
        information = model._information_in(state, chart)
    _check_finite(information.root)
    system = System.of_root(*information)
    if isinstance(model, ExponentialModel) and system.spread().flat.any():
        raise ConvergenceError(
            f"F of {model} is too ill-conditioned to invert at p; centre the statistics there"
        )
    return system


def _check_finite(*matrices: Array) -> None:
    is_finite = np.all([np.isfinite(matrix).all(axis=(-2, -1)) for matrix in matrices], axis=0)
    if not is_finite.all():
        raise ValueError(
            f"{inputs.entry('p', inputs.first_index(~is_finite))} has no Cramér–Rao bound: it is "
            "on the boundary of its model or chart, or F is beyond the range of float64"
        )
