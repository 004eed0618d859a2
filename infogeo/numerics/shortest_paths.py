"""Fisher–Rao geodesics between given ends: minimise the energy of a batch of paths."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.path_energy import Kinetic, newton_step
from infogeo.numerics.paths import Group, refine

# Shares of the energy that may be left in the highest modes. The errors of the length and of the
# velocities at the knots are quadratic in that of the path, so they need far less than it does.
LENGTH_TOLERANCE = 1e-9
VELOCITY_TOLERANCE = 1e-12
PATH_TOLERANCE = 1e-16

_MAX_STEPS = 60
_LARGEST_MOVE = 5.0

# What `newton_step` gives.
Step: TypeAlias = tuple[Array, Array, Array, Array]


def solve(
    kinetic: Kinetic, origins: Array, chords: Array, tolerance: float, keep: bool = True
) -> tuple[Array, list[Group]]:
    """Give the lengths, NaN for a failure, and the paths if they are to be kept."""

    def capped_step(origins: Array, paths: Array, widths: Array) -> Step:
        step, energy, fall, roughness = newton_step(kinetic, origins, paths, widths)
        step /= np.maximum(1, abs(step).max(axis=(1, 2, 3), keepdims=True) / _LARGEST_MOVE)
        return step, energy, fall, roughness

    def improve(_: Array, origins: Array, paths: Array, widths: Array) -> tuple[Array, ...]:
        return descend(capped_step, origins, paths, widths, tolerance)[:3]

    return minimise(improve, origins, chords, keep)


def minimise(
    improve: Callable[[Array, Array, Array, Array], tuple[Array, ...]],
    origins: Array,
    chords: Array,
    keep: bool,
) -> tuple[Array, list[Group]]:
    """Refine paths until `improve` is done with them, or gives up by an energy that is not finite.

    It takes places in the batch, origins, paths and widths; it gives energy, roughness, and which
    are done.
    """
    shape, d = chords.shape[:-1], chords.shape[-1]
    origins, chords = (np.broadcast_to(a, chords.shape).reshape(-1, d) for a in (origins, chords))
    out = np.full(len(chords), np.nan)

    def record(index: Array, paths: Array, widths: Array) -> tuple[Array, Array, Array]:
        energy, roughness, is_done = improve(index, origins[index], paths, widths)
        out[index[is_done]] = np.sqrt(2 * energy[is_done])
        return roughness, is_done, np.isfinite(energy)

    groups = refine(record, chords, keep)
    return out.reshape(shape), groups


def descend(
    stepper: Callable[[Array, Array, Array], Step],
    origins: Array,
    paths: Array,
    widths: Array,
    tolerance: float,
    most_steps: int = _MAX_STEPS,
) -> tuple[Array, Array, Array, Array]:
    """Improve the paths in place by damped Newton.

    Give energy, roughness, which paths are done, and the rows that ran out of steps.
    """
    energy, roughness = np.full(len(paths), np.inf), np.empty(widths.shape)
    steps, is_done = np.zeros_like(paths), np.zeros(len(paths), bool)
    active = np.arange(len(paths))
    for _ in range(most_steps):
        trial = paths[active] + steps[active]
        step, new_energy, fall, rough = stepper(origins[active], trial, widths[active])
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
    return energy, roughness, is_done, active
