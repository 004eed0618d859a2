"""The names of the connections, and the ways in which their geodesics fail."""

import math
from collections.abc import Callable
from numbers import Real
from typing import NoReturn

import numpy as np

from infogeo.core import inputs
from infogeo.core.model import Model
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, Shape

_ALPHAS = {"fisher": 0.0, "e": 1.0, "m": -1.0}


def as_alpha(kind: str | float) -> float:
    if isinstance(kind, str) and kind in _ALPHAS:
        return _ALPHAS[kind]
    if isinstance(kind, Real) and not isinstance(kind, bool) and math.isfinite(kind):
        return float(kind)
    raise ValueError(f"kind must be 'fisher', 'e', 'm' or one finite number α, not {kind!r}")


def name_of(alpha: float) -> str | float:
    return next((name for name, value in _ALPHAS.items() if value == alpha), alpha)


def described(alpha: float) -> str:
    kind = name_of(alpha)
    return f"{kind if isinstance(kind, str) else f'α = {kind:g}'} geodesic"


def check_solved(failed: Array, p: Point, q: Point, alpha: float, can_go_on: bool = False) -> None:
    if not failed.any():
        return
    where = inputs.first_index(failed)
    start, end = (Point(x.model, x._state, failed.shape)[where] for x in (p, q))
    place = f" (entry {where}, of {failed.sum()} that failed)" if where else ""
    with np.errstate(all="ignore"):
        chart = "theta" if "theta" in p.model.charts else "params"
        inside = all(np.isfinite(p.model._coords(x._state, chart)).all() for x in (start, end))
    if not inside:
        raise ValueError(
            f"the {described(alpha)} from {start} to {end} is not available{place}: an end is "
            "on the boundary of the model, where its speed is infinite or undefined"
        )
    with np.errstate(all="ignore"):
        parts = p.model._each(start._state, end._state)
        excuses = {model._manifold.excuse(*ends, alpha): None for model, *ends in parts}
    raise ConvergenceError(
        f"the {described(alpha)} from {start} to {end} could not be found to its tolerance in "
        f"float64{place}{''.join(excuses)}"
        + ("; for α beyond ±1 there may be none" if abs(alpha) > 1 else "")
        + ('; on_failure="nan" keeps the others' if where and can_go_on else "")
    )


def refuse_exit(
    model: Model,
    path: Callable[[Array], State],
    t: float,
    alpha: float,
    where: Shape,
    known: float | None,
) -> NoReturn:
    """Say when one path, in the model at time 0 but not at t, leaves it. That may be `known`."""
    inside, outside = (0.0, t) if known is None else (known, known)
    for _ in range(12 if known is None else 0):
        times = np.linspace(inside, outside, 33)
        valid = np.broadcast_to(model._is_valid(path(times[1:-1])), 31)
        first = 1 + np.append(valid, False).argmin()
        inside, outside = times[first - 1], times[first]
        if abs(outside - inside) < 1e-6 * abs(outside):
            break
    raise ValueError(
        f"the {described(alpha)}{f' of entry {where}' if where else ''} leaves {model}, or what "
        f"float64 can hold, at t = {(inside + outside) / 2 if inside else 0:.5g}, so it has no "
        f"point at t = {t:g}" + ("" if inside else "; its ends may share no support")
    )
