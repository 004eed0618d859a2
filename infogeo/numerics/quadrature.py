"""Adaptive sums and integrals over boxes, for a batch of integrands given by their logarithms.

Several axes are integrated one inside another. Each integrand, or owner, refines its own panels.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics import panels as cut
from infogeo.numerics.nodes import Nodes, Stencil, correction, place
from infogeo.numerics.panel_sums import Sums, joined, pooled, summed
from infogeo.numerics.panels import Axis, Panels
from infogeo.numerics.progress import progress

TOLERANCE = 1e-9
MAX_AXES = 3

_MAX_ROUNDS = 120
_MAX_PANELS, _MAX_TERMWISE_PANELS = 4000, 120_000
# On one axis, owners go together until they start with this many panels.
_FIRST_PANELS = 1024
# The values that one integral may spend, by its number of axes.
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
    tolerance: float = TOLERANCE


class Outer(NamedTuple):
    """What is fixed while one axis is integrated, for each owner of that integral."""

    owners: Array
    x: Array
    stencils: tuple[tuple[Array, Stencil], ...]  # each with the owners' rows in it, or −1
    log_weights: Array
    log_floors: Array

    def take(self, rows: Array) -> "Outer":
        stencils = tuple((places[rows], stencil) for places, stencil in self.stencils)
        weights, floors = self.log_weights[rows], self.log_floors[:, rows]
        return Outer(self.owners[rows], self.x[rows], stencils, weights, floors)

    def fixed(self, rows: Array, nodes: Nodes) -> "Outer":
        """Fix one more axis, making an owner of each node of the panels of `rows`."""
        outer = self.take(np.repeat(rows, nodes.x.shape[1]))
        return outer._replace(
            x=np.column_stack([outer.x, nodes.x.ravel()]),
            stencils=(*outer.stencils, (nodes.places.ravel(), nodes.stencil)),
        )


def integrate(
    integrand: Integrand,
    axes: Sequence[Axis],
    count: int,
    floors: Array | float = 0.0,
    covers: Array | None = None,
) -> tuple[Array, Array]:
    """Give the logarithms of the integrals, and the means of the factors, for `count` owners.

    Each is right to the tolerance, relative to the integral of its absolute value, or to its floor.
    It is inf if it diverges, and NaN if neither could be shown. `covers` has an object for each
    owner: None, or the panels that served a like integrand. It is given those that served this one.
    """
    logs, means = [], []
    for outer in blocks(axes, count, floors):
        nest = Nest(integrand, axes, _BUDGET[len(axes) - 1])
        sums = nest.refine(outer) if covers is None else _resumed(nest, outer, covers)
        allowed = np.maximum(_yardsticks(sums) + np.log(integrand.tolerance), outer.log_floors)
        values = np.where(sums.log_errors <= allowed, np.r_[sums.logs, sums.means], np.nan)
        values = np.where(sums.log_sizes == np.inf, np.inf, values)
        logs.append(values[: len(sums.logs)])
        means.append(values[len(sums.logs) :])
    return np.concatenate(logs, axis=1), np.concatenate(means, axis=1)


def _resumed(nest: "Nest", outer: Outer, covers: Array) -> Sums:
    """Start from the owners' covers, which saves most rounds of cutting, and renew them."""
    first = np.array(cut.first_panels(nest.axes[0], 1)[1:])
    tables = [first if cover is None else cover for cover in covers[outer.owners]]
    owners = np.repeat(np.arange(len(tables)), [table.shape[1] for table in tables])
    kept: list[tuple[Panels, Array]] = []
    sums = nest.refine(outer, kept, Panels(owners, *np.concatenate(tables, axis=1)))
    table = np.concatenate([np.array(part) for part, _ in kept], axis=1)
    table = table[:, np.argsort(table[0], kind="stable")]
    covers[outer.owners] = np.fromiter(
        np.split(table[1:], np.flatnonzero(np.diff(table[0])) + 1, axis=1), object
    )
    return sums


def _yardsticks(sums: Sums) -> Array:
    """Give the logs of what errors are measured against. Far beyond float64 only logs count."""
    slack = np.log(np.maximum(1, np.nan_to_num(abs(sums.logs), posinf=0) / 1000)).clip(max=15)
    return sums.log_sizes + np.r_[slack, np.zeros(sums.means.shape)]


def blocks(axes: Sequence[Axis], count: int, floors: Array | float) -> Iterator[Outer]:
    """Cut the batch into the owners that are integrated together."""
    size = _FIRST_PANELS // len(cut.first_panels(axes[0], 1).owner) + 1 if len(axes) == 1 else 1
    size = min(size, 8) if axes[0].termwise else size
    log_floors = np.log(np.atleast_2d(floors))
    log_floors = np.broadcast_to(log_floors, (len(log_floors), count))
    for start in progress(range(0, count, size), count, "quadrature"):
        owners = np.arange(start, min(start + size, count))
        none = np.zeros((len(owners), 0))
        yield Outer(owners, none, (), np.zeros(len(owners)), log_floors[:, owners])


class Nest:
    """The integrals over each axis in turn, which share a budget of values."""

    def __init__(self, integrand: Integrand, axes: Sequence[Axis], budget: float) -> None:
        self.integrand, self.axes, self.budget = integrand, axes, budget

    def refine(
        self,
        outer: Outer,
        kept: list[tuple[Panels, Array]] | None = None,
        start: Panels | None = None,
    ) -> Sums:
        """Integrate over the next axis and those after it. `kept` gains the last panels."""
        depth = outer.x.shape[1]
        panels = cut.first_panels(self.axes[depth], len(outer.owners))
        is_first = start is None or len(start.owner) == len(panels.owner)
        most, panels = np.count_nonzero(panels.owner == 0), start or panels
        sums = self._sum(outer, panels, outer.log_floors, is_first)
        totals = pooled(sums, panels.owner)
        most += _MAX_TERMWISE_PANELS if self.axes[depth].termwise else _MAX_PANELS
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            live, slot, counts = np.unique(panels.owner, return_inverse=True, return_counts=True)
            wanted = _yardsticks(totals)
            if depth:  # an inner integral matters only as much as it adds to the outer one
                largest = np.fmax.reduce(wanted + outer.log_weights, axis=1, keepdims=True)
                wanted = np.fmax(wanted, largest - outer.log_weights - 4)
            aim = self.integrand.tolerance / 5 / 4**depth
            allowed = np.fmax(wanted + np.log(aim), outer.log_floors)
            is_open = (totals.log_errors > allowed) & (totals.log_sizes < np.inf)
            is_open = is_open[:, live] & (counts < most)
            is_large = sums.log_errors > (allowed[:, live] - np.log(counts))[:, slot]
            split = (is_open[:, slot] & is_large & ~sums.is_stuck).any(axis=0) & ~panels.is_last
            split &= rounds_left > 0 and self.budget > 0
            goes_on = np.bincount(slot, split)[slot] > 0
            if kept is not None:
                kept.append((panels.take(~goes_on), sums.logs[0, ~goes_on]))
            if not split.any():
                break
            new, stays = cut.halves(panels.take(split)), goes_on & ~split
            sums = joined([sums.take(stays), self._sum(outer, new, allowed)])
            panels = Panels(*map(np.concatenate, zip(panels.take(stays), new, strict=True)))
            order = np.argsort(panels.owner, kind="stable")
            panels, sums = panels.take(order), sums.take(order)
            refined = np.unique(panels.owner)
            for whole, part in zip(totals, pooled(sums, panels.owner), strict=True):
                whole[:, refined] = part
        return totals

    def _sum(self, outer: Outer, panels: Panels, allowed: Array, is_first: bool = False) -> Sums:
        size = _LAST_CHUNK if outer.x.shape[1] + 1 == len(self.axes) else _CHUNK
        parts, is_bold = [], len(self.axes) == MAX_AXES  # where caution costs its cube
        for start in range(0, len(panels.owner), size):
            part = panels.take(slice(start, start + size))
            t, matrix = cut.rules(part)
            nodes = self.place(outer, part, t)
            values = self.values(outer, part.owner, nodes, matrix[..., 0], allowed)
            parts.append(
                summed(part, values, nodes.log_speed, nodes.log_r, matrix, is_first, is_bold)
            )
        return joined(parts)

    def place(self, outer: Outer, panels: Panels, t: Array) -> Nodes:
        least = 1e-300 ** (1 / len(self.axes))  # so that a product of the coordinates is a float
        return place(panels, t, self.axes[outer.x.shape[1]].integer, least)

    def values(
        self, outer: Outer, rows: Array, nodes: Nodes, weights: Array, allowed: Array
    ) -> Sums:
        """Give the integrand at the nodes, or its integral over the later axes."""
        if outer.x.shape[1] + 1 == len(self.axes):
            return self._evaluate(outer, rows, nodes)
        log_weights = nodes.log_speed + np.log(abs(weights))
        inner = outer.fixed(rows, nodes)
        inner = inner._replace(
            log_weights=inner.log_weights + log_weights.ravel(),
            log_floors=(allowed[:, rows, None] - log_weights - 8).reshape(len(allowed), -1),
        )
        return Sums(*(part.reshape(len(part), *nodes.x.shape) for part in self.refine(inner)))

    def _evaluate(self, outer: Outer, rows: Array, nodes: Nodes) -> Sums:
        self.budget -= nodes.x.size
        values = self.ingredients(outer, rows, nodes)
        logs, factors = self.integrand.combine(outer.owners[rows, None], values)
        shape = nodes.x.shape
        means, none = np.reshape(factors, (len(factors), *shape)), np.empty((0, *shape))
        return Sums(np.asarray(logs), np.where(np.isinf(means), np.nan, means), none, none, none)

    def ingredients(self, outer: Outer, rows: Array, nodes: Nodes) -> Array:
        """Give the ingredients at the true nodes of the last axis, not at the rounded ones."""
        shape, owners = nodes.x.shape, outer.owners[rows, None]
        coords = np.empty((len(self.axes), *shape))
        coords[:-1], coords[-1] = outer.x[rows].T[..., None], nodes.x
        coords = np.moveaxis(coords, 0, -1)
        values = rounded = _unless_underflowed(self.integrand.ingredients(owners, coords))
        stencils = [(places[rows, None], stencil) for places, stencil in outer.stencils]
        for axis, (places, stencil) in enumerate([*stencils, (nodes.places, nodes.stencil)]):
            if len(stencil.miss) and places.max() >= 0:
                places = np.broadcast_to(places, shape)
                index = panel, node = np.nonzero(places >= 0)
                stencil = Stencil(*(column[places[index]] for column in stencil))
                probes = np.repeat(coords[index][:, None], 2, axis=1)
                probes[..., axis] = stencil.probes
                there = self.integrand.ingredients(owners[panel], probes)
                values = values.copy() if values is rounded else values
                values[:, panel, node] += correction(stencil, rounded[:, panel, node], there)
        return values


def _unless_underflowed(logs: Array) -> Array:
    """Give NaN for zeros that a density fades into: log(pdf(x)) does so at about −745."""
    is_zero = logs == -np.inf
    if not is_zero.any():
        return logs
    least = np.where(is_zero, 0, logs).min(axis=-1, keepdims=True)
    return np.where(is_zero & (least > -750) & (least < -700), np.nan, logs)
