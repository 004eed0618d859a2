"""Adaptive sums and integrals over boxes, for a batch of integrands given by their logarithms.

Several axes are integrated one inside another. Each integrand, or owner, refines its own panels.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics import panels as cut
from infogeo.numerics.panel_sums import Sums, joined, pooled, summed
from infogeo.numerics.panels import Axis, Panels, Stencil
from infogeo.numerics.progress import progress

TOLERANCE = 1e-9
MAX_AXES = 3

_AIM = TOLERANCE / 5
_MAX_ROUNDS = 120
_MAX_PANELS = 4000
# By the number of axes: the owners that go together, and the values that they may spend.
_OWNERS = (256, 1, 1)
_BUDGET = (np.inf, 2e7, 2e8)
# The panels evaluated at once on the last axis, and on the others.
_LAST_CHUNK, _CHUNK = 1024, 256


class Integrand(NamedTuple):
    """A function in two stages, each taking owners (m, 1) and giving rows of shape (m, n).

    `ingredients` takes coordinates (m, n, axes) to log-densities and statistics. Near an end of
    an axis those are straight in the log of the distance, so they can be followed beyond the last
    float. `combine` takes them to the logarithms of some positive functions, and to factors whose
    means are wanted under the first of those.
    """

    ingredients: Callable[[Array, Array], Array]
    combine: Callable[[Array, Array], tuple[Sequence[Array], Sequence[Array]]]


class _Outer(NamedTuple):
    """What is fixed while one axis is integrated, for each owner of that integral."""

    owners: Array
    x: Array
    stencils: tuple[tuple[Array, Stencil], ...]  # each with the owners' rows in it, or −1
    log_weights: Array
    log_floors: Array


def integrate(
    integrand: Integrand, axes: Sequence[Axis], count: int, floors: Array | float = 0.0
) -> tuple[Array, Array]:
    """Give the logarithms of the integrals, and the means of the factors, for `count` owners.

    Each is right to TOLERANCE, relative to the integral of its absolute value, or to its floor. It
    is inf if it diverges, and NaN if neither could be shown.
    """
    logs, means = [], []
    for _, nest, outer in _blocks(integrand, axes, count, floors):
        sums = nest.refine(outer)
        allowed = np.maximum(sums.log_sizes + np.log(TOLERANCE), outer.log_floors)
        values = np.where(sums.log_errors <= allowed, np.r_[sums.logs, sums.means], np.nan)
        values = np.where(sums.log_sizes == np.inf, np.inf, values)
        logs.append(values[: len(sums.logs)])
        means.append(values[len(sums.logs) :])
    return np.concatenate(logs, axis=1)[:, :count], np.concatenate(means, axis=1)[:, :count]


def draw(
    integrand: Integrand, axes: Sequence[Axis], count: int, n: int, rng: np.random.Generator
) -> Array:
    """Sample n times from the first function of each owner. Give shape (n, count, axes)."""
    out = np.empty((n, count, len(axes)))
    for block, nest, outer in _blocks(integrand, axes, count, 0.0):
        nest.budget = np.inf
        size = len(outer.owners)
        x = nest.draw(outer, np.tile(np.arange(size), n), rng)
        out[:, block] = x.reshape(n, size, len(axes))
    return out


def _blocks(
    integrand: Integrand, axes: Sequence[Axis], count: int, floors: Array | float
) -> Iterator[tuple[slice, "_Nest", _Outer]]:
    size = max(1, min(_OWNERS[len(axes) - 1], _MAX_PANELS // len(cut.first_panels(axes[0], 1)[0])))
    log_floors = np.log(np.atleast_2d(floors))
    log_floors = np.broadcast_to(log_floors, (len(log_floors), count))
    for start in progress(range(0, count, size), count, "quadrature"):
        owners = np.arange(start, min(start + size, count))
        none = np.zeros((len(owners), 0))
        outer = _Outer(owners, none, (), np.zeros(len(owners)), log_floors[:, owners])
        yield slice(start, start + size), _Nest(integrand, axes), outer


class _Nest:
    """The integrals over each axis in turn, sharing one budget."""

    def __init__(self, integrand: Integrand, axes: Sequence[Axis]) -> None:
        self.integrand, self.axes, self.budget = integrand, axes, _BUDGET[len(axes) - 1]

    def refine(self, outer: _Outer, kept: list[tuple[Panels, Array]] | None = None) -> Sums:
        """Integrate over the next axis and those after it. `kept` gains the last panels."""
        depth = outer.x.shape[1]
        panels = cut.first_panels(self.axes[depth], len(outer.owners))
        sums = self._sum(outer, panels, outer.log_floors, is_first=True)
        totals, most = pooled(sums, panels.owner), _MAX_PANELS + np.count_nonzero(panels.owner == 0)
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            live, place, counts = np.unique(panels.owner, return_inverse=True, return_counts=True)
            for whole, part in zip(totals, pooled(sums, panels.owner), strict=True):
                whole[:, live] = part
            wanted = totals.log_sizes
            if depth:  # an inner integral matters only as much as it adds to the outer one
                largest = np.fmax.reduce(wanted + outer.log_weights, axis=1, keepdims=True)
                wanted = np.fmax(wanted, largest - outer.log_weights - 4)
            allowed = np.fmax(wanted + np.log(_AIM / 4**depth), outer.log_floors)
            is_open = (totals.log_errors > allowed) & (totals.log_sizes < np.inf)
            is_open = is_open[:, live] & (counts < most)
            is_large = sums.log_errors > (allowed[:, live] - np.log(counts))[:, place]
            split = (is_open[:, place] & is_large & ~sums.is_stuck).any(axis=0) & ~panels.is_last
            split &= rounds_left > 0 and self.budget > 0
            goes_on = np.bincount(place, split)[place] > 0
            if kept is not None:
                kept.append((panels.take(~goes_on), sums.logs[0, ~goes_on]))
            if not split.any():
                break
            new, stays = cut.halves(panels.take(split)), goes_on & ~split
            sums = joined([sums.take(stays), self._sum(outer, new, allowed)])
            panels = Panels(*map(np.concatenate, zip(panels.take(stays), new, strict=True)))
            order = np.argsort(panels.owner, kind="stable")
            panels, sums = panels.take(order), sums.take(order)
        return totals

    def _sum(self, outer: _Outer, panels: Panels, allowed: Array, is_first: bool = False) -> Sums:
        size = _LAST_CHUNK if outer.x.shape[1] + 1 == len(self.axes) else _CHUNK
        parts = []
        for start in range(0, len(panels.owner), size):
            part = panels.take(slice(start, start + size))
            t, matrix = cut.rules(part)
            nodes, log_speed, log_r = self._at(outer, part, t, matrix[..., 0], allowed)
            parts.append(summed(part, nodes, log_speed, log_r, matrix, is_first))
        return joined(parts)

    def _at(
        self, outer: _Outer, panels: Panels, t: Array, weights: Array, allowed: Array
    ) -> tuple[Sums, Array, Array]:
        """Give the integrand, or its integral over the later axes, at nodes of the panels."""
        x, log_speed, log_r, stencil = self._place(outer, panels, t)
        if outer.x.shape[1] + 1 == len(self.axes):
            return self._evaluate(outer, panels.owner, x, stencil), log_speed, log_r
        log_weights = log_speed + np.log(abs(weights))
        log_floors = (allowed[:, panels.owner, None] - log_weights - 8).reshape(len(allowed), -1)
        inner = _fixed(outer, panels.owner, x, stencil)
        inner = inner._replace(
            log_weights=inner.log_weights + log_weights.ravel(), log_floors=log_floors
        )
        sums = Sums(*(rows.reshape(len(rows), *x.shape) for rows in self.refine(inner)))
        return sums, log_speed, log_r

    def _place(
        self, outer: _Outer, panels: Panels, t: Array
    ) -> tuple[Array, Array, Array, Stencil]:
        least = 1e-300 ** (1 / len(self.axes))  # so that a product of the coordinates is a float
        return cut.place(panels, t, self.axes[outer.x.shape[1]].integer, least)

    def _evaluate(self, outer: _Outer, rows: Array, x: Array, stencil: Stencil) -> Sums:
        self.budget -= x.size
        owners = outer.owners[rows, None]
        coords = np.empty((len(self.axes), *x.shape))
        coords[:-1], coords[-1] = outer.x[rows].T[..., None], x
        coords = np.moveaxis(coords, 0, -1)
        rounded = self.integrand.ingredients(owners, coords)
        values = rounded.copy()
        stencils = [
            *(_spread(s, places[rows], x.shape[1]) for places, s in outer.stencils),
            stencil,
        ]
        for axis, part in enumerate(stencils):
            if len(part.miss):
                probes = np.repeat(coords[part.index][:, None], 2, axis=1)
                probes[..., axis] = part.probes
                there = self.integrand.ingredients(owners[part.index[0]], probes)
                values[:, *part.index] += cut.correction(part, rounded[:, *part.index], there)
        logs, factors = self.integrand.combine(owners, values)
        means = np.reshape(factors, (len(factors), *x.shape))
        none = np.empty((0, *x.shape))
        return Sums(np.asarray(logs), np.where(np.isinf(means), np.nan, means), none, none, none)

    def draw(self, outer: _Outer, rows: Array, rng: np.random.Generator) -> Array:
        """Draw the remaining coordinates once for each of `rows`: a panel, then by rejection."""
        kept: list[tuple[Panels, Array]] = []
        outer = outer._replace(log_weights=np.full(len(outer.owners), np.nan))  # all of them matter
        totals = self.refine(outer, kept).logs[0]
        panels = Panels(*map(np.concatenate, zip(*(part for part, _ in kept), strict=True)))
        order = np.argsort(panels.owner, kind="stable")
        panels, masses = panels.take(order), np.concatenate([mass for _, mass in kept])[order]
        cumulative = np.cumsum(np.exp(masses - totals[panels.owner]))
        chosen = np.searchsorted(cumulative, rows + rng.uniform(1e-10, 1 - 1e-10, len(rows)))

        def heights(part: Panels, t: Array) -> Array:
            nodes, log_speed, _ = self._at(outer, part, t, np.full(1, np.nan), outer.log_floors)
            return nodes.logs[0] + log_speed

        used, place = np.unique(chosen, return_inverse=True)
        part = panels.take(used)
        roofs = np.fmax.reduce(heights(part, cut.rules(part)[0]), axis=1)[place] + 0.2
        panels, t, waiting = panels.take(chosen), np.empty((len(rows), 1)), np.arange(len(rows))
        while len(waiting):
            now, waiting = np.split(waiting, [1 << 16 if len(self.axes) == 1 else 1 << 10])
            t[now] = rng.random((len(now), 1))
            excess = heights(panels.take(now), t[now])[:, 0] - roofs[now]
            waiting = np.r_[waiting, now[~(excess > -rng.standard_exponential(len(now)))]]

        out = np.empty((len(rows), len(self.axes)))
        for start in progress(range(0, len(rows), _MAX_PANELS), len(rows), "sampling"):
            block = slice(start, start + _MAX_PANELS)
            x, _, _, stencil = self._place(outer, panels.take(block), t[block])
            inner = _fixed(outer, rows[block], x, stencil)
            is_done = inner.x.shape[1] == len(self.axes)
            out[block] = inner.x if is_done else self.draw(inner, np.arange(len(x)), rng)
        return out


def _fixed(outer: _Outer, rows: Array, x: Array, stencil: Stencil) -> _Outer:
    """Fix one more axis, making an owner of each node."""
    rows = np.repeat(rows, x.shape[1])
    places = np.full(x.shape, -1)
    places[stencil.index] = np.arange(len(stencil.miss))
    return _Outer(
        outer.owners[rows],
        np.column_stack([outer.x[rows], x.ravel()]),
        (*((known[rows], part) for known, part in outer.stencils), (places.ravel(), stencil)),
        outer.log_weights[rows],
        outer.log_floors[:, rows],
    )


def _spread(stencil: Stencil, places: Array, nodes: int) -> Stencil:
    """Repeat the stencil of an outer axis for every node of the panels that have a place in it."""
    index = rows, _ = np.nonzero(np.broadcast_to((places >= 0)[:, None], (len(places), nodes)))
    return Stencil(index, *(column[places[rows]] for column in stencil[1:]))
