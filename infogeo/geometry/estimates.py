"""Divergences between all pairs, written as the sums that `numerics.pair_sums` does quickly."""

from collections.abc import Callable
from typing import Any

import numpy as np

from infogeo.core.exponential import ExponentialModel
from infogeo.core.point import Point
from infogeo.geometry import divergences
from infogeo.numerics import Array, pair_sums
from infogeo.numerics.pair_sums import Estimate, entropies, products, rounding, side

# With fewer points on a side, or fewer terms in all, setting up costs more than it saves.
_FEWEST_POINTS, _FEWEST_TERMS = 16, 1 << 14
_CANDIDATE_CENTRES = 15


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
    # Both batches go through each hook at once, since a call can cost as much as its work.
    both = p._state if p is q else tuple(map(np.concatenate, zip(p._state, q._state, strict=True)))
    eta, theta = (np.require(hook(both), float, ["C", "W"]) for hook in (model._eta, model._theta))
    usable = np.flatnonzero(np.isfinite(np.einsum("ij,ij->i", eta, theta)))
    if not len(usable):
        return None
    candidates = usable[:: 1 + len(usable) // _CANDIDATE_CENTRES]
    best, centre = _centre(eta[candidates], theta[candidates])
    state = tuple(array[candidates[best], ...] for array in both)
    legs = model._kl(both, state), model._kl(state, both)
    first, second = pair_sums.bregman_sides(eta, theta, *legs, centre)
    rows, columns = first[: len(p)], second[-len(q) :]
    if function is divergences.symmetric_kl:
        rows = pair_sums.joined(rows, second[: len(p)])
        columns = pair_sums.joined(columns, first[-len(q) :])
    elif function is divergences.cross_entropy:
        pair_sums.add_to_offsets(rows, p.entropy())
    return Estimate(products, rows, columns)


def _centre(eta: Array, theta: Array) -> tuple[int, Array]:
    """Choose the point with the least median divergence. Give its η, its θ, and their units."""
    best = _median(np.vecdot(eta[:, None] - eta, theta[:, None] - theta)).argmin()
    weights = np.sqrt(_median(abs(theta))) / np.sqrt(_median(abs(eta)))
    weights[~((weights > 0) & (weights < np.inf))] = 1
    return int(best), np.array([eta[best], theta[best], weights])


def _median(values: Array) -> Array:
    return np.sort(values, axis=0)[len(values) // 2]  # which, unlike np.median, puts NaN last
