"""The exponential and logarithmic maps, and parallel transport."""

from typing import Literal

import numpy as np

from infogeo.core import inputs
from infogeo.core.point import Point, paired
from infogeo.core.tangent import Tangent, check_tangent, finite, frame_of, tangent_at
from infogeo.geometry.kinds import as_alpha, check_solved, refuse_exit
from infogeo.numerics import Array


def log_map(
    p: Point,
    q: Point,
    kind: str | float = "fisher",
    *,
    on_failure: Literal["raise", "nan"] = "raise",
) -> Tangent:
    """Give the velocity at p of the geodesic that reaches q at t = 1: the inverse of `exp_map`.

    For ``"fisher"`` its norm is the distance. For ``"e"`` it is θ_q − θ_p in the chart θ, and for
    ``"m"`` it is η_q − η_p in the chart η.

    Parameters
    ----------
    p, q : Point
        Points of one model. Their batches broadcast.
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.
    on_failure : {"raise", "nan"}
        As for `distance`.

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> ig.log_map(poisson(rate=1), poisson(rate=9))
    Tangent(Poisson(rate=1), [4])
    """
    q, _ = paired(p, q)
    alpha = as_alpha(kind)
    inputs.check_choice(on_failure, "on_failure", ("raise", "nan"))
    connection = p.model._manifold.connection(alpha)
    with np.errstate(all="ignore"):
        vector, step = connection.log_along(p._state, q._state)
    given = {connection.chart: step} if connection.chart else {}
    return tangent_at(p, _solved(vector, p, q, alpha, on_failure), q._labels | p._labels, given)


def exp_map(v: Tangent, kind: str | float = "fisher") -> Point:
    """Give the point at t = 1 on the geodesic that starts with the velocity v.

    Parameters
    ----------
    v : Tangent
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.

    Raises
    ------
    ValueError
        If the geodesic leaves the model first. The message says at which t.

    Examples
    --------
    >>> ig.exp_map(ig.Tangent(ig.Poisson()(rate=1), [4]))
    Poisson(rate=9)
    """
    check_tangent(v, "v")
    p, alpha, model = v.point, as_alpha(kind), v.point.model
    connection = model._manifold.connection(alpha)
    with np.errstate(all="ignore"):
        finite(v._vector, "v")
        if connection.chart in v._given:
            state = connection.exp_along(p._state, v._vector, v._given[connection.chart])
        else:
            state = connection.exp(p._state, v._vector)
        valid = np.broadcast_to(model._is_valid(state), p.batch_shape)
        if not valid.all():
            where = inputs.first_index(~valid)
            start, u = p[where]._state, v._vector[where]
            known = connection.exit_time(start, u)
            refuse_exit(
                model, lambda t: connection.exp(start, t[:, None] * u), 1.0, alpha, where, known
            )
    return Point(model, state, p.batch_shape, p._labels)


def transport(
    v: Tangent,
    q: Point,
    kind: str | float = "fisher",
    *,
    on_failure: Literal["raise", "nan"] = "raise",
) -> Tangent:
    """Carry v to q, keeping it parallel, along the geodesic of the same kind.

    The Fisher connection keeps inner products. The e-connection keeps the components in θ, and
    the m-connection those in η.

    Parameters
    ----------
    v : Tangent
    q : Point
        Its batch broadcasts against that of v.
    kind : {"fisher", "e", "m"} or float
        The connection, or Amari's α.
    on_failure : {"raise", "nan"}
        As for `distance`.

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> ig.transport(ig.Tangent(poisson(rate=1), [1]), poisson(rate=9))
    Tangent(Poisson(rate=9), [3])
    """
    check_tangent(v, "v")
    p, alpha = v.point, as_alpha(kind)
    q, _ = paired(p, q)
    inputs.check_choice(on_failure, "on_failure", ("raise", "nan"))
    connection = p.model._manifold.connection(alpha)
    given = {chart: values for chart, values in v._given.items() if chart == connection.chart}
    with np.errstate(all="ignore"):
        vector = connection.transport(p._state, q._state, v._vector)
        for chart, values in given.items():
            exact = frame_of(q, chart)(values)
            vector = np.where(np.isnan(exact), vector, exact)
    return tangent_at(q, _solved(vector, p, q, alpha, on_failure), q._labels | p._labels, given)


def _solved(vector: Array, p: Point, q: Point, alpha: float, on_failure: str) -> Array:
    failed = np.asarray(~np.isfinite(vector).all(axis=-1))
    if on_failure == "raise":
        check_solved(failed, p, q, alpha, can_go_on=True)
    return np.where(failed[..., None], np.nan, vector)
