"""Fisher–Rao geodesics between given ends: minimise the energy of a batch of paths."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import procedure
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
    noise: float = 0.0,
) -> tuple[Array, Array, Array, Array]:
    """Improve the paths in place by damped Newton.

    Give energy, roughness, which paths are done, and the rows that ran out of steps. `noise` is
    the relative error of the metric.
    """
    energy, roughness = np.full(len(paths), np.inf), np.empty(widths.shape)
    steps, is_done = np.zeros_like(paths), np.zeros(len(paths), bool)
    active = np.arange(len(paths))
    for _ in range(most_steps):
        trial = paths[active] + steps[active]
        found = stepper(origins[active], trial, widths[active])
        state = paths, steps, energy, roughness, is_done
        active = active[_judge(active, trial, found, tolerance, 1e-9 + noise, *state)]
        if not len(active):
            break
    return energy, roughness, is_done, active


@procedure
def _judge(
    active: Array,
    trials: Array,
    found: Step,
    tolerance: float,
    margin: float,
    paths: Array,
    steps: Array,
    energy: Array,
    roughness: Array,
    is_done: Array,
) -> Array:
    """Accept each trial path or shorten its step, in place. Tell which are to go on."""
    goes_on, (next_steps, energies, falls, roughs) = np.empty(len(active), np.bool_), found
    for n, row in enumerate(active):
        # The margin lets through last steps whose gain is less than the energy's rounding.
        better, total_rough = energies[n] <= energy[row] * (1 + margin), 0.0
        for e in range(roughs.shape[1]):
            total_rough += roughs[n, e]
            roughness[row, e] = roughs[n, e] if better else roughness[row, e]
        is_smooth = total_rough <= tolerance * energies[n]
        # There is no use in polishing a path that needs more elements.
        enough = tolerance * energies[n] if is_smooth else min(100 * total_rough, energies[n] / 100)
        stop = better and falls[n] <= enough
        for at in np.ndindex(paths.shape[1:]):
            steps[row][at] = next_steps[n][at] if better else steps[row][at] / 3
            if better:
                paths[row][at] = trials[n][at] + (next_steps[n][at] if stop else 0.0)
        if better:
            energy[row] = energies[n] - (falls[n] / 2 if stop else 0.0)
        is_done[row], goes_on[n] = stop and is_smooth, not stop and np.isfinite(energy[row])
    return goes_on
