"""The search for the minimum of an objective: its starts and its retries."""

import numpy as np

from infogeo.numerics import Array, scoring
from infogeo.numerics.scoring import MAX_STEPS, Minima
from infogeo.projection.endings import FAR, escape, polish, put_on_bounds
from infogeo.projection.objectives import Objective
from infogeo.projection.orders import keep_order
from infogeo.projection.starts import starts

# The first steps of further tries, against the parameters.
_RETRIES = (1.0, 30.0)
# The steps that each of several starts is given, and each try but the last.
_RACE, _TRY = 30, 250


def search(objective: Objective, start: Array, sizes: Array | None = None) -> Minima:
    """Minimise each function of the objective, from the rows of `start` (k, dim).

    Entries that are NaN are first chosen by trial, among usual values and the `sizes` (k, any).
    """
    rows, ends = np.arange(len(start)), objective.ends
    first, *others = starts(objective, start, sizes)
    best = scoring.minimise(objective, first, rows, ends, steps=_RACE if others else _TRY)
    for other in others:
        # A likelihood may have no upper limit, and then its best local maximum is what is meant.
        found = scoring.minimise(objective, other, rows, ends, steps=_RACE)
        _keep_better(best, found, rows, np.inf)

    def retry(
        x: Array, is_due: Array, boldness: float = scoring.CAUTIOUS, steps: int = _TRY
    ) -> None:
        if len(rows := np.flatnonzero(is_due & np.isfinite(best.decrement))):
            found = scoring.minimise(objective, x[rows].clip(*ends), rows, ends, boldness, steps)
            _keep_better(best, found, rows, 1e-6)

    retry(best.x, ~best.is_found & bool(others))
    # Where only a parameter's square matters, F vanishes at 0 and the steps never get there.
    has_vanished = (abs(best.x) < FAR * abs(first)) & ~best.is_found[:, None]
    retry(np.where(has_vanished, 0, best.x), np.asarray(has_vanished.any(axis=1)))
    # Other steps may miss the plateau that these ended on, and a symmetric start may be a saddle.
    nudged = first + 0.01 * np.where(first, first, 1) * np.cos(np.arange(first.shape[1]))
    for boldness in _RETRIES:
        is_due = best.is_flat.copy()
        for row in _rows(~best.is_found & ~best.is_flat & (best.decrement > 0.5)):
            is_due[row] = not escape(objective, first[row], best, row)
        retry(nudged, is_due, boldness)
    retry(best.x, ~(best.is_found | best.has_stopped | best.is_running), steps=MAX_STEPS)
    is_extreme = (abs(best.x - ends[:, None]) < FAR * abs(first - ends[:, None])).any(axis=(0, 2))
    is_doubtful = ~best.is_found | best.is_flat | is_extreme | (best.decrement > scoring.ACCEPTED)
    for row in _rows(is_doubtful & np.isfinite(best.decrement)):
        if put_on_bounds(objective, first[row], best, row):
            continue
        if escape(objective, first[row], best, row):
            best.is_found[row] = False
        elif best.has_stopped[row] and not (best.is_found[row] or best.is_running[row]):
            polish(objective, first[row], best, row)
    keep_order(objective, start, best)
    return best


def _rows(holds: Array) -> list[int]:
    return np.flatnonzero(holds).tolist()


def _keep_better(best: Minima, found: Minima, rows: Array, margin: float) -> None:
    """Take the lower. One that is a regular minimum may be higher than the other by the margin."""
    old, new = (np.where(np.isnan(each.decrement), np.inf, each.value) for each in (best, found))
    gain = old[rows] - new
    was_regular, is_regular = (best.is_found & ~best.is_flat)[rows], found.is_found & ~found.is_flat
    margins = [-margin, margin, -1e-6]
    cases = [
        is_regular & ~was_regular,
        was_regular & ~is_regular,
        found.is_found & ~best.is_found[rows],
    ]
    is_better = gain > np.select(cases, margins, 1e-6)
    for whole, part in zip(best, found, strict=True):
        whole[rows[is_better]] = part[is_better]
