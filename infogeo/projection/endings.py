"""What it means when a search ends at no regular minimum: a bound, a kink, or none at all."""

from typing import NoReturn

import numpy as np

from infogeo.core.functions import described
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, scoring
from infogeo.numerics.arrays import length
from infogeo.numerics.scoring import Minima
from infogeo.projection.objectives import Objective

# The standard errors that a search may have left to go, where a kink has stalled it.
_STALLED = 3.0
# A parameter whose gap to some value has shrunk by this factor is on its way there.
FAR = 1e-6
# Values that differ by less are equal.
_LEVEL = 1e-9


def _value(objective: Objective, x: Array, row: int) -> float:
    return float(
        np.nan_to_num(objective.value(x[None], np.array([row]))[0], nan=np.inf, posinf=np.inf)
    )


def put_on_bounds(objective: Objective, start: Array, best: Minima, row: int) -> bool:
    """Finish the way to a bound at which F is infinite, and so allows no step. Tell if it did."""
    ends, x = objective.ends, best.x[row]
    is_near = abs(ends - x) < 1e-3 * abs(ends - start)
    is_held = is_near.any(axis=0)
    there = np.select(list(is_near), list(ends), x)
    if (there == x).all() or _value(objective, there, row) > best.value[row] + 1e-12:
        return False
    rest = scoring.minimise(objective, x[None], np.array([row]), np.where(is_held, x, ends))
    if rest.is_found[0]:
        best.x[row], best.is_held[row] = np.where(is_held, there, rest.x[0]), rest.is_held[0]
        best.value[row], best.is_found[row] = _value(objective, best.x[row], row), True
    return bool(rest.is_found[0])


def escape(objective: Objective, start: Array, best: Minima, row: int) -> str:
    """Name what does ever better on its way to an end of its range."""
    x, value, names = best.x[row], best.value[row], np.array(objective.model.names)
    is_each, is_free = np.eye(len(x), dtype=bool), objective.ends[0] < objective.ends[1]
    ways: list[tuple[Array, Array | float, str]] = [
        (is_each[axis], end, f"{names[axis]} tends to {end:g}")
        for axis in np.flatnonzero(is_free)
        for end in objective.ends[:, axis]
        if end * x[axis] != -np.inf
    ]
    ways.append((is_free, np.inf, f"{', '.join(names[is_free])} grow without bound"))
    is_near = abs(x - objective.ends) < 1e-3 * abs(start - objective.ends)
    aims = np.select([*is_near, abs(x) > 1e3 * abs(start)], [*objective.ends, np.inf], np.nan)
    if (is_gone := ~np.isnan(aims)).sum() > 1:
        ways.append((is_gone, aims, f"{', '.join(names[is_gone])} run off together"))

    def at(is_own: Array, end: Array | float, share: float) -> float:
        moved = np.where(np.isfinite(end), end + (x - end) * share, x / share)
        return _value(objective, np.where(is_own, moved, x), row)

    for is_own, end, words in ways:
        # Having come so near a singular end, it is stopped only by the rounding of the others.
        is_there = (abs(x - end) < FAR * abs(start - end))[is_own].all()
        if is_there and best.decrement[row] > 0.1 and at(is_own, end, 0) == np.inf:
            return words
        if (first := at(is_own, end, 0.5)) < value + _LEVEL:
            values = np.array([value, first, at(is_own, end, 0.1), at(is_own, end, 1e-3)])
            values = values[values < np.inf]  # further out the model may overflow
            # It may have come so far that only the way back shows a slope.
            is_plateau = np.isinf(end).any() and at(is_own, end, 1e14) > value + 1e-3
            if (np.diff(values) < _LEVEL).all() and (values[-1] < value - _LEVEL or is_plateau):
                return words
    return ""


def polish(objective: Objective, start: Array, best: Minima, row: int) -> None:
    """Finish without derivatives, by Nelder and Mead's simplex in units of the standard errors."""
    from scipy.optimize import minimize

    x, d = best.x[row].copy(), objective.model.dim
    root = objective.slope(x[None], np.array([row])).root[0]
    sizes = np.where(root.any(axis=0), length(root, -2), 1)
    sd = np.linalg.pinv(root / sizes, 1e-9) / sizes[:, None] * np.sqrt(objective.weight[row])
    if ((abs(x) > 1e3 * abs(start)) & (length(sd) > abs(x))).any():
        return  # it has run off to where the values are level
    # Where F all but vanishes, a standard error says nothing of how far the minimum may be.
    sd /= np.maximum(1, (abs(sd) / np.where(x, abs(x), np.inf)[:, None]).max(axis=0))

    def place(z: Array) -> Array:
        return (x + sd @ z).clip(*objective.ends)

    z = np.zeros(d)
    # Noise in the values would mislead the simplex more than it does the gradient.
    jitter = np.ptp([_value(objective, place(z + tiny), row) for tiny in (0, 1e-11, 3e-11)])
    if jitter > 1e-8 + 1e-13 * abs(best.value[row]):
        best.is_found[row] = best.decrement[row] < 0.1
        return
    for width in (0.3, 0.01):  # a simplex may collapse along a kink
        options = {"initial_simplex": z + width * np.eye(d + 1, d, -1), "xatol": 1e-7}
        options |= {"fatol": np.inf, "maxfev": 600 * d}
        found = minimize(
            lambda z: _value(objective, place(z), row), z, method="Nelder-Mead", options=options
        )
        z = found.x
    around = (
        _value(objective, place(z + move), row) for move in 1e-4 * np.r_[np.eye(d), -np.eye(d)]
    )
    if found.success and length(z) < _STALLED and max(around) < np.inf:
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
            f"{what} cannot start at {place}, where the model fails or gives a density of 0; "
            "give another start="
        )
    if (
        words := escape(objective, np.nan_to_num(start[row], nan=1), found, row)
    ) or found.is_running[row]:
        raise ValueError(
            f"{what} of {model} does not exist, or not near its start: it keeps improving as "
            f"{words or 'the parameters run off'}, and was stopped at {place}; another start= "
            "may do better"
        )
    raise ConvergenceError(
        f"{what} of {model} stopped at {place}, short of an optimum; there may be none, or the "
        "model may fail nearby. Try another start="
    )
