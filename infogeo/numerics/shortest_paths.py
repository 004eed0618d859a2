"""The geodesic solver: minimise the energy of a batch of paths, refining them where rough."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.path_energy import MODES, NODES, Kinetic, basis, bisect, newton_step
from infogeo.numerics.threads import run_all

# Shares of the energy that may be left in the highest modes. The error of the length is
# quadratic in that of the path, so a length needs far less than a path does.
LENGTH_TOLERANCE = 1e-9
PATH_TOLERANCE = 1e-16

MAX_DIM = 200
_MAX_ELEMENTS = 512
_MAX_STEPS = 60
_LARGEST_MOVE = 5.0
# Numbers in the probes of one block of paths, and in the equations of any one path.
_BLOCK_SIZE = 1 << 17
_MAX_SYSTEM_SIZE = 1 << 27


class _Group(NamedTuple):
    """Paths that have equally many elements, and their places in the batch."""

    places: Array
    paths: Array
    widths: Array


class Paths:
    """The geodesics from `origins` to `origins + chords`, with their elements laid end to end."""

    def __init__(self, kinetic: Kinetic, origins: Array, chords: Array) -> None:
        groups: list[_Group] = []
        self.failed = np.isnan(_solve(kinetic, origins, chords, PATH_TOLERANCE, groups))
        self._ranks = np.zeros(self.failed.shape)
        elements = [np.empty((0, MODES, chords.shape[-1]))]
        widths, begins, keys = ([np.empty(0)] for _ in range(3))
        count = 0
        for group in groups:
            # Sorted keys locate an element: twice the rank of its path, plus the time it begins.
            ranks = 2 * np.arange(count, count := count + len(group.places))
            self._ranks.flat[group.places] = ranks
            begin = np.cumsum(group.widths, axis=-1) - group.widths
            elements.append(group.paths.reshape(-1, *group.paths.shape[2:]))
            widths.append(group.widths.ravel())
            begins.append(begin.ravel())
            keys.append((ranks[:, None] + begin).ravel())
        self._elements, self._widths, self._begins, self._keys = (
            np.concatenate(parts) for parts in (elements, widths, begins, keys)
        )

    def offsets(self, t: Array) -> Array:
        """Give the offsets from the origins at times in [0, 1], which broadcast with the batch."""
        at = np.searchsorted(self._keys, self._ranks + t, side="right") - 1
        return np.vecmat(basis((t - self._begins[at]) / self._widths[at]), self._elements[at])


def lengths(kinetic: Kinetic, origins: Array, chords: Array) -> Array:
    """Give the lengths of the geodesics from `origins` to `origins + chords`; NaN for a failure."""
    return _solve(kinetic, origins, chords, LENGTH_TOLERANCE, None)


def _solve(
    kinetic: Kinetic, origins: Array, chords: Array, tolerance: float, found: list[_Group] | None
) -> Array:
    shape, d = chords.shape[:-1], chords.shape[-1]
    if d > MAX_DIM:
        raise ValueError(f"the geodesic solver takes models of up to {MAX_DIM} dimensions, not {d}")
    origins, chords = (np.broadcast_to(a, chords.shape).reshape(-1, d) for a in (origins, chords))
    out = np.full(len(chords), np.nan)
    block = max(1, _BLOCK_SIZE // (NODES * (2 * d + 1) * d))
    most_elements = min(_MAX_ELEMENTS, _MAX_SYSTEM_SIZE // (MODES * d) ** 2)

    def settle(index: Array, paths: Array, widths: Array) -> None:
        energy, roughness, is_done = _descend(kinetic, origins[index], paths, widths, tolerance)
        out[index[is_done]] = np.sqrt(2 * energy[is_done])
        if found is not None:
            found.append(_Group(index[is_done], paths[is_done], widths[is_done]))
        elements = widths.shape[1]
        cuts = elements if elements < 4 else elements // 2
        again = np.flatnonzero(~is_done & np.isfinite(energy) & (elements + cuts <= most_elements))
        size = max(1, block // elements)
        for start in range(0, len(again), size):
            part = again[start : start + size]
            roughest = (-roughness[part]).argsort().argsort() < cuts
            settle(index[part], *bisect(paths[part], widths[part], roughest))

    def run_block(number: int) -> None:
        index = np.arange(number * share, min((number + 1) * share, len(out)))
        straight = np.zeros((len(index), 1, MODES, d))
        straight[:, 0, -1] = chords[index]
        settle(index, straight, np.ones((len(index), 1)))

    share = max(1, block // 4)  # most paths end on a few elements
    run_all(run_block, -(-len(out) // share), "geodesics")
    return out.reshape(shape)


def _descend(
    kinetic: Kinetic, origins: Array, paths: Array, widths: Array, tolerance: float
) -> tuple[Array, Array, Array]:
    """Improve the paths in place by damped Newton. Give energy, roughness, and which are done."""
    energy, roughness = np.full(len(paths), np.inf), np.empty(widths.shape)
    steps, is_done = np.zeros_like(paths), np.zeros(len(paths), bool)
    active = np.arange(len(paths))
    for _ in range(_MAX_STEPS):
        trial = paths[active] + steps[active]
        step, new_energy, fall, rough = newton_step(kinetic, origins[active], trial, widths[active])
        step /= np.maximum(1, abs(step).max(axis=(1, 2, 3), keepdims=True) / _LARGEST_MOVE)
        # The margin lets through last steps whose gain is less than the energy's rounding.
        better = new_energy <= energy[active] * (1 + 1e-9)
        allowed, total_rough = tolerance * new_energy, rough.sum(axis=-1)
        # There is no use in polishing a path that needs more elements.
        enough = np.where(
            total_rough <= allowed, allowed, np.minimum(100 * total_rough, new_energy / 100)
        )
        stop = better & (fall <= enough)

        steps[active] = np.where(better[:, None, None, None], step, steps[active] / 3)
        accepted = active[better]
        paths[accepted], roughness[accepted] = trial[better], rough[better]
        energy[accepted] = (new_energy - np.where(stop, fall / 2, 0))[better]
        paths[active[stop]] += step[stop]
        is_done[active] = stop & (total_rough <= allowed)
        active = active[~stop & np.isfinite(energy[active])]
        if not len(active):
            break
    return energy, roughness, is_done
