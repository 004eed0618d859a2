"""The geodesic solver: minimise the energy of a batch of paths, refining only those that need it."""

from dataclasses import dataclass

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.path_energy import MODES, NODES, Kinetic, basis, bisect, newton_step
from infogeo.numerics.threads import run_all

# Shares of the energy that may be left in the highest modes. The error of the length is
# quadratic in that of the path, so a length needs far less than a path does.
LENGTH_TOLERANCE = 1e-9
PATH_TOLERANCE = 1e-16

MAX_DIM = 200
_MAX_ELEMENTS = 1024
_MAX_STEPS = 60
_LARGEST_MOVE = 8.0
# Numbers in the probes of one block of paths, and in the equations of any one path.
_BLOCK_SIZE = 1 << 17
_MAX_SYSTEM_SIZE = 1 << 27


@dataclass(frozen=True)
class Paths:
    """A batch of paths, each a run of `counts` elements that begins at `starts`."""

    elements: Array
    starts: Array
    counts: Array

    def offsets(self, t: Array) -> Array:
        """Give the offsets from the origins at times in [0, 1], which broadcast with the batch."""
        element = np.minimum(t * self.counts, self.counts - 1).astype(np.intp)
        return np.vecmat(basis(t * self.counts - element), self.elements[self.starts + element])


def lengths(kinetic: Kinetic, origins: Array, chords: Array) -> Array:
    """Give the lengths of the geodesics from `origins` to `origins + chords`; NaN for a failure."""
    return _solve(kinetic, origins, chords, LENGTH_TOLERANCE, None)


def paths(kinetic: Kinetic, origins: Array, chords: Array) -> Paths:
    """Give the geodesics themselves. A failure has a count of zero."""
    found: list[tuple[Array, Array]] = []
    shape = _solve(kinetic, origins, chords, PATH_TOLERANCE, found).shape
    starts, counts = np.zeros(shape, np.intp), np.zeros(shape, np.intp)
    elements, total = [np.empty((0, MODES, chords.shape[-1]))], 0
    for index, group in found:
        starts.flat[index] = total + group.shape[1] * np.arange(len(index))
        counts.flat[index] = group.shape[1]
        elements.append(group.reshape(-1, *group.shape[2:]))
        total += len(elements[-1])
    return Paths(np.concatenate(elements), starts, counts)


def _solve(
    kinetic: Kinetic,
    origins: Array,
    chords: Array,
    tolerance: float,
    found: list[tuple[Array, Array]] | None,
) -> Array:
    shape, d = chords.shape[:-1], chords.shape[-1]
    if d > MAX_DIM:
        raise ValueError(f"the geodesic solver takes models of up to {MAX_DIM} dimensions, not {d}")
    origins, chords = (np.broadcast_to(a, chords.shape).reshape(-1, d) for a in (origins, chords))
    out = np.full(len(chords), np.nan)
    block = max(1, _BLOCK_SIZE // (NODES * (2 * d + 1) * d))
    most_elements = min(_MAX_ELEMENTS, _MAX_SYSTEM_SIZE // (MODES * d) ** 2)

    def settle(index: Array, path: Array) -> None:
        elements = path.shape[1]
        energy, is_done = _descend(kinetic, origins[index], path, tolerance)
        out[index[is_done]] = np.sqrt(2 * elements * energy[is_done])
        if found is not None:
            found.append((index[is_done], path[is_done]))
        again = np.flatnonzero(~is_done & np.isfinite(energy) & (2 * elements <= most_elements))
        size = max(1, block // elements)
        for start in range(0, len(again), size):
            part = again[start : start + size]
            settle(index[part], bisect(path[part]))

    def run_block(number: int) -> None:
        index = np.arange(number * share, min((number + 1) * share, len(out)))
        straight = np.zeros((len(index), 1, MODES, d))
        straight[:, 0, -1] = chords[index]
        settle(index, straight)

    share = max(1, block // 4)  # most paths end on a few elements
    run_all(run_block, -(-len(out) // share), "geodesics")
    return out.reshape(shape)


def _descend(
    kinetic: Kinetic, origins: Array, path: Array, tolerance: float
) -> tuple[Array, Array]:
    """Improve the paths in place by damped Newton. Give their energies, and which are finished."""
    energy, is_done = np.full(len(path), np.inf), np.zeros(len(path), bool)
    step, active = np.zeros_like(path), np.arange(len(path))
    for _ in range(_MAX_STEPS):
        trial = path[active] + step[active]
        new_step, new_energy, fall, roughness = newton_step(kinetic, origins[active], trial)
        # The margin lets through last steps whose gain is less than the energy's rounding.
        better = new_energy <= energy[active] * (1 + 1e-9)
        converged = better & (fall <= tolerance * new_energy)
        smooth = roughness <= tolerance * new_energy
        # There is no use in polishing a path that needs more elements.
        stop = converged | (
            better & ~smooth & (fall <= np.minimum(1e2 * roughness, 1e-2 * new_energy))
        )
        new_step /= np.maximum(1, abs(new_step).max(axis=(1, 2, 3), keepdims=True) / _LARGEST_MOVE)

        step[active] = np.where(better[:, None, None, None], new_step, step[active] / 3)
        path[active[better]] = trial[better]
        energy[active[better]] = (new_energy - np.where(stop, fall / 2, 0))[better]
        path[active[stop]] += new_step[stop]
        is_done[active] = converged & smooth
        active = active[~stop & np.isfinite(energy[active])]
        if not len(active):
            break
    return energy, is_done
