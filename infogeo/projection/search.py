"""The search for the minimum of an objective: its retries, and what it means if they fail."""

from typing import NoReturn

import numpy as np

from infogeo.core.functions import described
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, scoring
from infogeo.numerics.arrays import length
from infogeo.numerics.scoring import Minima
from infogeo.projection.objectives import Objective
from infogeo.projection.starts import starts

# The first steps of further tries, against the parameters.
_RETRIES = (0.01, 30.0)
# A search that ends within this many standard errors may have met a kink, or noise.
_STALLED = 3.0


def search(objective: Objective, start: Array, sizes: Array | None = None) -> Minima:
    """Minimise each function of the objective, from the rows of `start` (k, dim).

    Entries that are NaN are first chosen by trial, among usual values and the `sizes` (k, any).
    """
    rows, ends = np.arange(len(start)), objective.ends
    first, *others = starts(objective, start, sizes)
    best = scoring.minimise(objective, first, rows, ends)
    for other in others:
        _keep_better(best, scoring.minimise(objective, other, rows, ends), rows)
    # A bold step may end on a plateau, and a symmetric start may be a saddle.
    nudged = first + 0.01 * np.where(first, first, 1) * np.cos(np.arange(first.shape[1]))
    for boldness in _RETRIES:
        rows = np.flatnonzero((~best.is_found | best.is_flat) & np.isfinite(best.decrement))
        if len(rows):
            found = scoring.minimise(objective, nudged[rows].clip(*ends), rows, ends, boldness)
            _keep_better(best, found, rows)
    for row in np.flatnonzero(~best.is_found & (best.decrement < _STALLED)):
        _put_on_bounds(objective, first[row], best, row)
        if not (best.is_found[row] or best.is_running[row] or _escape(objective, best, row)):
            _polish(objective, best, row)
    return best


def _keep_better(best: Minima, found: Minima, rows: Array) -> None:
    gain = np.nan_to_num(best.value[rows], nan=np.inf) - found.value
    is_better = gain > np.where(found.is_found & ~best.is_found[rows], -1e-6, 1e-6)
    for whole, part in zip(best, found, strict=True):
        whole[rows[is_better]] = part[is_better]


def _value(objective: Objective, x: Array, row: int) -> float:
    return float(np.nan_to_num(objective.value(x[None], np.array([row]))[0], nan=np.inf))


def _put_on_bounds(objective: Objective, start: Array, best: Minima, row: int) -> None:
    """Finish the way to a bound at which F is infinite, and so allows no step."""
    ends, x = objective.ends, best.x[row]
    is_near = abs(ends - x) < 1e-6 * abs(ends - start)
    there = np.select(list(is_near), list(ends), x)
    value = _value(objective, there, row) if is_near.any() else np.inf
    if abs(value - best.value[row]) < scoring.ACCEPTED and best.decrement[row] < scoring.ACCEPTED:
        best.x[row], best.value[row], best.is_found[row] = there, value, True
        best.is_held[row] |= is_near.any(axis=0)


def _escape(objective: Objective, best: Minima, row: int) -> str:
    """Name a parameter that does ever better on its way to an end of its range."""
    x = best.x[row]
    for axis, name in enumerate(objective.model.names):
        for end in objective.ends[:, axis]:
            shares = np.array([0.5, 0.1, 1e-3])
            path = end + (x[axis] - end) * shares if np.isfinite(end) else x[axis] / shares
            if end * x[axis] == -np.inf or (path == x[axis]).any():
                continue
            points = (np.where(np.arange(len(x)) == axis, each, x) for each in path)
            values = [best.value[row], *(_value(objective, point, row) for point in points)]
            if (np.diff(values) < 0).all():
                return f"{name} tends to {end:g}"
    return ""


def _polish(objective: Objective, best: Minima, row: int) -> None:
    """Finish without derivatives, by Nelder and Mead's simplex in units of the standard errors."""
    from scipy.optimize import minimize

    x, d = best.x[row].copy(), objective.model.dim
    root = objective.slope(x[None], np.array([row])).root[0]
    sizes = np.where(root.any(axis=0), length(root, -2), 1)
    sd = np.linalg.pinv(root / sizes, 1e-9) / sizes[:, None] * np.sqrt(objective.weight[row])
    # Where F all but vanishes, a standard error says nothing of how far the minimum may be.
    sd /= np.maximum(1, (abs(sd) / np.maximum(abs(x), 1 / sizes.max())[:, None]).max(axis=0))

    def place(z: Array) -> Array:
        return (x + sd @ z).clip(*objective.ends)

    z = np.zeros(d)
    for width in (0.3, 0.01):  # a simplex may collapse along a kink
        options = {"initial_simplex": z + width * np.eye(d + 1, d, -1), "xatol": 1e-7}
        options |= {"fatol": np.inf, "maxfev": 600 * d}
        found = minimize(
            lambda z: _value(objective, place(z), row), z, method="Nelder-Mead", options=options
        )
        z = found.x
    if found.success and length(z) < _STALLED:
        best.x[row], best.value[row], best.is_found[row] = place(z), found.fun, True
        best.is_held[row] = (best.x[row] == objective.ends).any(axis=0)


def refuse(objective: Objective, start: Array, found: Minima, row: int, what: str) -> NoReturn:
    """Raise the error that says why one search failed. `what` names it, as in "the fit"."""
    model, x, rows = objective.model, found.x[row], np.array([row])
    state = model._from_coords(x[None], "params")
    shown = model._coords(objective._settled(state, rows)[0], "params")[0]
    place = described(model.names, np.array([float(f"{value:.6g}") for value in shown]))
    if np.isnan(found.decrement[row]):
        if model._is_valid(state).all() and np.isfinite(objective._value(state, rows)).all():
            objective.packed(state, rows)  # the model's own error says the most
        raise ValueError(
            f"{what} cannot start at {place}, where the data are impossible or the model fails; "
            "give a start= at which they are not"
        )
    if (escape := _escape(objective, found, row)) or found.is_running[row]:
        raise ValueError(
            f"{what} of {model} does not exist, or not near its start: it keeps improving as "
            f"{escape or 'the parameters run off'}, and was stopped at {place}"
        )
    raise ConvergenceError(
        f"{what} of {model} stopped at {place}, about {found.decrement[row]:.2g} standard errors "
        "short of an optimum; there may be none, or the model may fail nearby. Try another start="
    )
