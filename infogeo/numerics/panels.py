"""The pieces into which quadrature cuts an axis, and the rule on each.

An axis is cut at its anchors: its ends, zero, and any breaks. A density may be singular or narrow
there, so a panel is placed by its distance r from an anchor, and wide ones are even in log r.
"""

import functools
import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array

NODES = 24
# Panels that are even in r, that are even in log r, and that hold the integers in [inner, outer).
# A LOG panel whose outer end is infinite is a tail. It is even in r or in 1/r.
LINEAR, LOG, WHOLE = range(3)

# The end nodes lie just inside a panel, so that no jump can hide from them and no pole is hit.
NUDGE = 1e-14
_LAST_LOG = 1e9
# Integers are summed one by one near an anchor and in short runs, as a smooth function in long
# runs, and as an integral far out.
_NEAR, _SHORT_RUN, _FAR = 4096, 256, 2.0**40


class Axis(NamedTuple):
    """An interval, or the integers in it.

    On a `termwise` axis no run is taken as smooth. On a `listed` one the integers are labels, in no
    order, so none is negligible for being among negligible ones. An endless axis is covered only up
    to `reach` beyond its last anchor.
    """

    low: float
    high: float
    integer: bool = False
    breaks: tuple[float, ...] = ()
    termwise: bool = False
    listed: bool = False
    reach: float = np.inf

    @property
    def span(self) -> tuple[float, float]:
        """The first and the last finite anchor."""
        anchors = [anchor for anchor in _anchors(self) if math.isfinite(anchor)]
        return anchors[0], anchors[-1]

    def beyond(self, x: Array) -> Array:
        """Give how far x lies past the last anchor, towards an infinite end."""
        return abs(x - x.clip(*self.span))


class Panels(NamedTuple):
    """Panels at x = anchor + sign·r, running from r or log r = `outer` at t = 0 to `inner`."""

    owner: Array
    anchor: Array
    sign: Array
    log_reach: Array  # where the first panels of this ray met; for a run, where it is exact
    kind: Array
    inner: Array
    outer: Array

    def take(self, index: Array | slice) -> "Panels":
        return Panels(*(column[index] for column in self))

    @property
    def width(self) -> Array:
        return abs(self.outer - self.inner)

    @property
    def is_last(self) -> Array:
        """Tell which panels cannot be split."""
        size = np.where(self.kind == LINEAR, abs(self.anchor) + self.inner, 1.0)
        narrow = self.width <= np.where(self.kind == WHOLE, NODES, 1e-14 * size)
        return narrow | ((self.kind == LOG) & (abs(self.inner) > _LAST_LOG))

    @property
    def is_rough(self) -> Array:
        """Tell which runs of integers must be split unless they are negligible."""
        coarse = (self.width < _SHORT_RUN) | (self.inner < np.exp(self.log_reach))
        return (self.kind == WHOLE) & (self.width > NODES) & coarse


def first_panels(axis: Axis, count: int) -> Panels:
    """Cover the axis once for each of `count` owners."""
    rows = _cover(axis)
    return Panels(np.repeat(np.arange(count), len(rows)), *np.tile(rows.T, count))


def _anchors(axis: Axis) -> list[float]:
    inside = [] if axis.listed else [x for x in (0, *axis.breaks) if axis.low < x < axis.high]
    return sorted({axis.low, axis.high, *(np.floor(inside) if axis.integer else inside)})


@functools.lru_cache(16)
def _cover(axis: Axis) -> Array:
    ends = _anchors(axis)
    if axis.integer:
        ends = [*ends[:-1], axis.high + 1] if len(ends) > 1 else [axis.low, axis.low + 1]
    rows: list[tuple[float, ...]] = []
    for low, high in pairwise(ends):
        length = high - low if axis.integer else high / 2 - low / 2
        rays = [(low, 1), (high - axis.integer, -1)]
        if axis.integer and length < np.inf:
            rays = [rays[0 if low >= 0 else 1]]
        length = axis.reach if length == np.inf else length
        for anchor, sign in rays:
            if math.isfinite(anchor):
                pieces = _runs(length, axis) if axis.integer else _tails(length, anchor)
                rows += [(anchor, sign, *piece) for piece in pieces]
    return np.array(rows)


def _tails(length: float, anchor: float) -> list[tuple[float, ...]]:
    log_reach = math.log(length if length < np.inf else max(4, 1e-3 * abs(anchor)))
    outer_ends = [-np.inf] if length < np.inf else [-np.inf, np.inf]
    return [(log_reach, LOG, log_reach, end) for end in outer_ends]


def _runs(length: float, axis: Axis) -> list[tuple[float, ...]]:
    last = min(length, _FAR)
    starts = range(0, int(last), NODES) if axis.listed else (0, NODES, 48, 96, 192, _NEAR)
    edges = [*(start for start in starts if start < last), last]
    log_reach = math.log(_FAR if axis.termwise else _NEAR - 0.5)
    runs: list[tuple[float, ...]] = [(log_reach, WHOLE, *run) for run in pairwise(edges)]
    if length > _FAR:
        runs.append((math.log(_FAR), LOG, math.log(_FAR - 0.5), math.log(length - 0.5)))
    return runs


def halves(panels: Panels) -> Panels:
    kind, inner, outer = panels.kind, panels.inner, panels.outer
    onward = inner + np.sign(outer) * np.maximum(1.4, 2 * abs(inner - panels.log_reach))
    middle = np.where(np.isinf(outer), onward, inner + (outer - inner) / 2)
    whole = np.floor(np.where(outer > 16 * inner, np.sqrt(inner * outer), middle))
    middle = np.where(kind == WHOLE, whole, middle)
    both = panels.take(np.tile(np.arange(len(kind)), 2))
    both = both._replace(inner=np.r_[inner, middle], outer=np.r_[middle, outer])
    # Logarithms would waste the digits that a narrow peak needs.
    narrow = (both.kind == LOG) & (both.width < 0.6) & (abs(both.inner) < 600)
    narrow &= np.exp(both.inner) > 1e-12 * abs(both.anchor)
    return both._replace(
        kind=np.where(narrow, LINEAR, both.kind),
        inner=np.where(narrow, np.exp(both.inner), both.inner),
        outer=np.where(narrow, np.exp(both.outer), both.outer),
    )


def rules(panels: Panels) -> tuple[Array, Array]:
    """Give the nodes t of each panel, and the matrix of its rule; see `_rule`."""
    whole = panels.kind == WHOLE
    if not whole.any():
        return _rule(np.inf)
    counts, index = np.unique(np.where(whole, panels.width, np.inf), return_inverse=True)
    nodes, matrices = zip(*map(_rule, counts), strict=True)
    return np.array(nodes)[index], np.array(matrices)[index]


@functools.lru_cache(4096)
def _rule(count: float) -> tuple[Array, Array]:
    """Give nodes among `count` evenly spaced points of [0, 1], which may be infinitely many.

    The matrix takes values there to their mean over all the points, and to the last three and the
    middle three coefficients of their interpolant in orthonormal polynomials, which show the error.
    """
    matrix = np.zeros((NODES, 7))
    if count < _SHORT_RUN:
        used = int(min(count, NODES))
        matrix[:used, 0] = 1 / used
        return (np.arange(NODES).clip(max=used - 1) + 0.5) / used, matrix
    lobatto = np.polynomial.Legendre.basis(NODES - 1, domain=[0, 1]).deriv().roots()
    t = np.r_[NUDGE, lobatto, 1 - NUDGE]
    if count < np.inf:
        t = (np.round(t * (count - 1)) + 0.5) / count
    k = np.arange(NODES)
    couplings = np.sqrt(k**2 * (1 - (k / count) ** 2) / (4 * k**2 - 1))
    rows = [np.zeros(NODES), np.ones(NODES)]
    for j in range(1, NODES):
        rows.append(((2 * t - 1) * rows[-1] - couplings[j - 1] * rows[-2]) / couplings[j])
    return t, np.linalg.inv(rows[1:])[:, [0, -3, -2, -1, 10, 11, 12]]


def interval_rule() -> tuple[Array, Array]:
    """Give the nodes and the matrix of the rule on the interval [0, 1]."""
    return _rule(np.inf)
