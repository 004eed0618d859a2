"""A batch of paths between given ends: refining them where they are rough, and reading them."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from infogeo.numerics import Array, Shape
from infogeo.numerics.elements import (
    INTEGRALS,
    MODES,
    NODES,
    TIMES,
    WEIGHTS,
    at_nodes,
    basis,
    bisect,
)
from infogeo.numerics.threads import cut, run_all

MAX_DIM = 200
_MAX_ELEMENTS, _FEW_CUTS = 512, 3
# Numbers in the probes of one block of paths, and in the equations of any one path.
_BLOCK_SIZE = 1 << 17
_MAX_SYSTEM_SIZE = 1 << 27

# Takes places in the batch, with their paths and widths, and improves the paths in place. Gives the
# roughness of each element, which paths are done, and which are worth refining.
Improve: TypeAlias = Callable[[Array, Array, Array], tuple[Array, Array, Array]]
# Takes positions and velocities at constant speed. Gives the accelerations, and how fast the
# logarithm of the pace grows: of the rate at which the geodesic's own time passes.
Steady: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


class Group(NamedTuple):
    """Paths that have equally many elements, and their places in the batch."""

    places: Array
    paths: Array
    widths: Array


def refine(improve: Improve, chords: Array, keep: bool = True) -> list[Group]:
    """Find paths from zero to each row of `chords`. Those that fail are left out."""
    d, found = chords.shape[-1], []
    if d > MAX_DIM:
        raise ValueError(f"the geodesic solver takes models of up to {MAX_DIM} dimensions, not {d}")
    block = max(1, _BLOCK_SIZE // (NODES * (2 * d + 1) * d))
    most_elements = min(_MAX_ELEMENTS, _MAX_SYSTEM_SIZE // (MODES * d) ** 2)

    def settle(index: Array, paths: Array, widths: Array) -> None:
        roughness, is_done, is_hopeful = improve(index, paths, widths)
        if keep and is_done.any():
            found.append(Group(index[is_done], paths[is_done], widths[is_done]))
        if is_done.all():
            return
        elements = widths.shape[1]
        usual, ranks = elements if elements < 4 else elements // 2, (-roughness).argsort().argsort()
        # Beside a singularity only the nearest elements need cutting, again and again.
        is_local = np.zeros(len(index), bool)
        if elements > 4 * _FEW_CUTS:
            others = np.where(ranks < _FEW_CUTS, 0, roughness).max(axis=1)
            is_local = others < roughness.max(axis=1) / 100
        for cuts, chosen in ((usual, ~is_local), (_FEW_CUTS, is_local)):
            again = (chosen & ~is_done & is_hopeful).nonzero()[0]
            if not len(again) or elements + cuts > most_elements:
                continue
            for part in cut(slice(0, len(again)), max(1, block // elements)):
                rows = again[part]
                settle(index[rows], *bisect(paths[rows], widths[rows], ranks[rows] < cuts))

    def run_block(number: int) -> None:
        index = np.arange(number * share, min((number + 1) * share, len(chords)))
        straight = np.zeros((len(index), 1, MODES, d))
        straight[:, 0, -1] = chords[index]
        settle(index, straight, np.ones((len(index), 1)))

    share = max(1, block // 4)  # most paths end on a few elements
    run_all(run_block, -(-len(chords) // share), "geodesics")
    return found


class _Timetable:
    """Rows that belong to a path of the batch and to a time on it. Row 0 is for failed paths."""

    def __init__(self, shape: Shape, parts: list[tuple[Array, ...]]) -> None:
        """Take, for each group, its places and then arrays (paths, rows, ...), the times first."""
        self._first, self._last = np.zeros(shape, np.intp), np.zeros(shape, np.intp)
        owners, count = [], 0
        for places, times, *_ in parts:
            first = count + times.shape[1] * np.arange(len(times))
            self._first.flat[places], self._last.flat[places] = first, first + times.shape[1] - 1
            owners.append(np.repeat(first, times.shape[1]))
            count += times.size
        self.failed = self._first == 0
        self.columns = [
            np.concatenate([a.reshape(-1, *a.shape[2:]) for a in column])
            for column in zip(*(part[1:] for part in parts), strict=True)
        ]
        # Complex numbers sort by their real part first.
        self._keys = np.concatenate(owners) + 1j * self.columns[0]

    def before(self, t: Array) -> list[Array]:
        """Give each path's last row that is no later than t, or else its first."""
        at = np.searchsorted(self._keys, self._first + 1j * t, side="right") - 1
        return [column[np.maximum(at, self._first)] for column in self.columns]


class Paths(_Timetable):
    """The elements of a batch of paths."""

    def __init__(self, shape: Shape, d: int, groups: list[Group]) -> None:
        groups = [_nowhere(d), *groups]
        super().__init__(shape, [(at, np.cumsum(w, axis=-1) - w, w, x) for at, x, w in groups])

    def offsets(self, t: Array) -> Array:
        """Give the offsets from the origins at times in [0, 1], which broadcast with the batch."""
        begins, widths, elements = self.before(t)
        return np.vecmat(basis((t - begins) / widths), elements)


class Knots(_Timetable):
    """The ends of the elements, in the geodesics' own time: time, offset, velocity and duration.

    A polynomial's slope is only as good as its highest modes are small. These velocities come
    from integrating the accelerations, so their error is the square of that.
    """

    def __init__(self, origins: Array, groups: list[Group], steady: Steady) -> None:
        shape, d = origins.shape[:-1], origins.shape[-1]
        starts = origins.reshape(-1, d)
        parts = [(at, *_knots(starts[at], paths, w, steady)) for at, paths, w in groups]
        places, lost, widths = _nowhere(d)
        super().__init__(
            shape, [(places, 0 * widths, lost[:, 0, :1], lost[:, 0, :1], widths), *parts]
        )

    def legs(self) -> list[tuple[Array, Array]]:
        """List each element's start, and its velocity times its duration; the last ones idle."""
        _, offsets, velocities, durations = self.columns
        count = (self._last - self._first).max(initial=1)
        rows = (np.minimum(self._first + k, self._last) for k in range(count))
        return [(offsets[at], velocities[at] * durations[at][..., None]) for at in rows]


def _nowhere(d: int) -> Group:
    return Group(np.zeros(0, np.intp), np.full((1, 1, MODES, d), np.nan), np.ones((1, 1)))


def _knots(origins: Array, paths: Array, widths: Array, steady: Steady) -> tuple[Array, ...]:
    x, v = at_nodes(paths)
    accelerations, growth = steady(origins[:, None, None] + x, v)
    chords, spans = paths[:, :, -1] - paths[:, :, 0], widths[..., None]
    leaving = (chords - (WEIGHTS * (1 - TIMES)) @ accelerations) / spans
    arriving = (chords[:, -1:] + (WEIGHTS * TIMES) @ accelerations[:, -1:]) / spans[:, -1:]
    log_paces = np.cumulative_sum(growth @ WEIGHTS, axis=1, include_initial=True)
    paces = np.exp(log_paces - log_paces.max(axis=1, keepdims=True))
    durations = widths * paces[:, :-1] * (1 + np.expm1(growth @ INTEGRALS.T) @ WEIGHTS)
    times = np.cumulative_sum(durations, axis=1, include_initial=True)
    total = times[:, -1:]
    return (
        times / total,
        np.concatenate([paths[:, :, 0], paths[:, -1:, -1]], axis=1),
        np.concatenate([leaving, arriving], axis=1) * (total / paces)[..., None],
        np.concatenate([durations / total, 0 * total], axis=1),
    )
