"""Sampling from an integrand: a panel by its mass, then a point in it by rejection."""

from collections.abc import Sequence

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.panels import Axis, Panels, rules
from infogeo.numerics.progress import progress
from infogeo.numerics.quadrature import Integrand, Nest, Outer, blocks

_BLOCK = 4096
# Between the nodes of a panel that quadrature has resolved, a log-density rises by less than this.
_HEADROOM = 0.2


def draw(
    integrand: Integrand, axes: Sequence[Axis], count: int, n: int, rng: np.random.Generator
) -> Array:
    """Sample n times from the first function of each owner. Give shape (n, count, axes)."""
    out = np.empty((n, count, len(axes)))
    for outer in blocks(axes, count if n else 0, 0.0):
        size = len(outer.owners)
        x = _draw(Nest(integrand, axes, np.inf), outer, np.tile(np.arange(size), n), rng)
        out[:, outer.owners] = x.reshape(n, size, len(axes))
    return out


def _draw(nest: Nest, outer: Outer, rows: Array, rng: np.random.Generator) -> Array:
    """Draw the next coordinate, and then the rest given that, once for each of `rows`."""
    kept: list[tuple[Panels, Array]] = []
    outer = outer._replace(log_weights=np.full(len(outer.owners), np.nan))  # none is negligible
    totals = nest.refine(outer, kept).logs[0]
    panels = Panels(*map(np.concatenate, zip(*(part for part, _ in kept), strict=True)))
    order = np.argsort(panels.owner, kind="stable")
    panels, masses = panels.take(order), np.concatenate([mass for _, mass in kept])[order]
    cumulative = np.cumsum(np.exp(masses - totals[panels.owner]))
    chosen = np.searchsorted(cumulative, rows + rng.uniform(1e-10, 1 - 1e-10, len(rows)))

    def heights(part: Panels, t: Array) -> Array:
        nodes = nest.place(outer, part, t)
        values = nest.values(outer, part.owner, nodes, np.full(1, np.nan), outer.log_floors)
        return values.logs[0] + nodes.log_speed

    used, places = np.unique(chosen, return_inverse=True)
    part = panels.take(used)
    roofs = np.fmax.reduce(heights(part, rules(part)[0]), axis=1) + _HEADROOM

    out = np.empty((len(rows), len(nest.axes)))
    for start in progress(range(0, len(rows), _BLOCK), len(rows), "sampling"):
        block = slice(start, start + _BLOCK)
        part, roof = panels.take(chosen[block]), roofs[places[block]]
        t, waiting = np.empty((len(roof), 1)), np.arange(len(roof))
        while len(waiting):
            t[waiting] = rng.random((len(waiting), 1))
            excess = heights(part.take(waiting), t[waiting])[:, 0] - roof[waiting]
            waiting = waiting[~(excess > -rng.standard_exponential(len(waiting)))]
        inner = outer.fixed(rows[block], nest.place(outer, part, t))
        is_done = inner.x.shape[1] == len(nest.axes)
        out[block] = inner.x if is_done else _draw(nest, inner, np.arange(len(t)), rng)
    return out
