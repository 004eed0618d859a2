"""Divergences between all pairs, written as the sums that `numerics.pair_sums` does quickly."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.exponential import ExponentialModel
from infogeo.core.point import Point, State
from infogeo.geometry import divergences
from infogeo.numerics import Array, pair_sums
from infogeo.numerics.pair_sums import Estimate, entropies, products, rounding, side
from infogeo.numerics.threads import cut, run_all

# With fewer points on a side, or fewer terms in all, setting up costs more than it saves.
_FEWEST_POINTS, _FEWEST_TERMS = 16, 1 << 14
_CANDIDATE_CENTRES = 15
# Batches that hold few numbers go through the hooks as one, since a call costs as much as its work.
_FEW_NUMBERS, _MOST_NUMBERS = 1 << 14, 1 << 18


def estimate_for(function: Callable[..., Any], p: Point, q: Point) -> Estimate | None:
    """Give an estimate of a function between two batches with one axis, if there is a quick one."""
    model, n, m = p.model, len(p), len(q)
    if model != q.model or min(n, m) < _FEWEST_POINTS or n * m * model.dim < _FEWEST_TERMS:
        return None
    if function in (divergences.kl, divergences.symmetric_kl, divergences.cross_entropy):
        return _of_kl(function, model, p, q) if isinstance(model, ExponentialModel) else None
    first, second = model._probabilities(p._state), model._probabilities(q._state)
    if first is None or second is None:
        return None
    if function is divergences.jensen_shannon:
        # The entropy of the mean less the mean of the entropies, none of which passes log k.
        size = 1 + np.log(first.shape[1])
        rows = side(-p.entropy() / 2, first / 2, size, 1.0)
        return Estimate(entropies, rows, side(-q.entropy() / 2, second / 2, size, 1.0))
    if function not in (divergences.hellinger, divergences.bhattacharyya):
        return None
    # These sums are 1 − Σ√(pq), which loses Σ√(pq) in turn where that is small.
    sides = side(1.0, -np.sqrt(first), 1.0, 1.0), side(0.0, np.sqrt(second), 1.0, 1.0)
    if function is divergences.hellinger:
        return Estimate(products, *sides, lambda gaps: np.sqrt(np.minimum(gaps, 1)))
    ceiling = 1 - 4e9 * rounding(first.shape[1])
    return Estimate(products, *sides, lambda gaps: -np.log1p(-gaps), ceiling)


def _of_kl(
    function: Callable[..., Any], model: ExponentialModel, p: Point, q: Point
) -> Estimate | None:
    if not (sides := kl_sides(model, [p] if p is q else [p, q])):
        return None
    first, second, floor, _ = sides
    rows, columns = first[: len(p)], second[-len(q) :]
    if function is divergences.symmetric_kl:
        rows = pair_sums.joined(rows, second[: len(p)])
        columns = pair_sums.joined(columns, first[-len(q) :])
    elif function is divergences.cross_entropy:
        pair_sums.add_to_offsets(rows, p.entropy())
    return Estimate(products, rows, columns, floor=floor)


class Sides(NamedTuple):
    """What points bring to KL as its first and its second argument, about one origin."""

    first: Array
    second: Array
    floor: float
    origin: tuple[State, Array]


def kl_sides(
    model: ExponentialModel, batches: list[Point], origin: tuple[State, Array] | None = None
) -> Sides | None:
    """Give the sides of batches laid end to end, unless none of their points can be the origin."""
    parts = _parts([batch._state for batch in batches])
    count = parts[-1][0].stop
    eta, theta = np.empty((2, count, model.dim))
    first, second = (pair_sums.blank_side(count, model.dim) for _ in range(2))

    def find_charts(number: int) -> None:
        span, state = parts[number]
        eta[span], theta[span] = model._eta(state), model._theta(state)

    def find_sides(number: int) -> None:
        span, state = parts[number]
        legs = model._kl(state, central), model._kl(central, state)
        pair_sums.fill_bregman_sides(
            first[span], second[span], eta[span], theta[span], *legs, centre
        )

    run_all(find_charts, len(parts), "pairwise")
    if origin is None:
        usable = np.flatnonzero(np.isfinite(np.einsum("ij,ij->i", eta, theta)))
        if not len(usable):
            return None
        candidates = usable[:: 1 + len(usable) // _CANDIDATE_CENTRES]
        best, centre = _centre(eta[candidates], theta[candidates])
        span, state = next(part for part in parts if candidates[best] < part[0].stop)
        origin = tuple(array[candidates[best] - span.start, ...] for array in state), centre
    central, centre = origin
    run_all(find_sides, len(parts), "pairwise")
    floor = max(np.max(model._kl_floor(state)) for _, state in parts)
    return Sides(first, second, float(floor), origin)


def _parts(states: list[State]) -> list[tuple[slice, State]]:
    """Lay batches end to end, and cut them into parts for the threads to share."""
    numbers = sum(array[0].size for array in states[0])
    if numbers * sum(len(state[0]) for state in states) <= _FEW_NUMBERS:
        states = [tuple(map(np.concatenate, zip(*states, strict=True)))]
    parts, start = [], 0
    for state in states:
        for span in cut(slice(0, len(state[0])), 1 + _MOST_NUMBERS // numbers):
            place = slice(start + span.start, start + span.stop)
            parts.append((place, tuple(array[span] for array in state)))
        start += len(state[0])
    return parts


def _centre(eta: Array, theta: Array) -> tuple[int, Array]:
    """Choose the point with the least median divergence. Give its η, its θ, and their units."""
    best = _median(np.vecdot(eta[:, None] - eta, theta[:, None] - theta)).argmin()
    weights = np.sqrt(_median(abs(theta))) / np.sqrt(_median(abs(eta)))
    weights[~((weights > 0) & (weights < np.inf))] = 1
    return int(best), np.array([eta[best], theta[best], weights])


def _median(values: Array) -> Array:
    return np.sort(values, axis=0)[len(values) // 2]  # which, unlike np.median, puts NaN last
