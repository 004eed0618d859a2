"""Follow a geodesic from its start, and carry vectors along: Gauss collocation, by iteration.

Every row of a batch has its own steps, and one call of the equations serves all the nodes of all.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.compiled import inlined, procedure
from infogeo.numerics.elements import INTEGRALS, NODES, SPECTRUM, TIMES, WEIGHTS
from infogeo.numerics.threads import cut, run_all

# Takes positions (rows, 1, nodes, d) and vectors (rows, m, nodes, d), of which the first is the
# velocity. Gives the vectors' derivatives in time.
Rates: TypeAlias = Callable[[Array, Array], Array]

# The share of a vector that may be in the highest modes of a step. Its error is about the square.
_SMOOTH = 3e-8
# Entries under this share of the largest may be mere rounding.
_FAINT = 1e-5
# An iteration ends once it changes the vectors this little, or stalls in their noise.
_SETTLED, _NOISE = 3e-15, 1e-9
_MAX_ITERATIONS = 30
# A step this short, against the time so far, means that the path is running off the chart.
_LEAST_STEP, _LEAST_BLURRED_STEP = 1e-14, 1e-7
_MAX_SWEEPS = 100_000
_BLOCK_SIZE = 1 << 15

# The columns of a row's clock.
_ELAPSED, _STEP, _CHANGE, _ITERATIONS, _STALLS, _BLUR, _LONGEST = range(7)


class Flow(NamedTuple):
    offsets: Array
    vectors: Array
    elapsed: Array  # 1, or the time at which the path left the chart


def flow(
    rates: Rates,
    origins: Array,
    vectors: Array,
    units: Array | None = None,
    blur: Array | float = 0.0,
    longest: Array | float = 1.0,
) -> Flow:
    """Give the offsets from `origins` (..., d) and the vectors (..., m, d), after unit time.

    They are NaN where the path leaves the chart before then. Where the axes have `units`
    (..., d), entries are compared in those. `blur` is the relative error of measured rates,
    and `longest` limits the steps.
    """
    shape = np.broadcast_shapes(origins.shape[:-1], vectors.shape[:-2])
    m, d = vectors.shape[-2:]
    state = np.zeros((*shape, 1 + m, d))
    state[..., 1:, :] = vectors
    rows, origins = state.reshape(-1, 1 + m, d), np.broadcast_to(origins, (*shape, d))
    origins = origins.reshape(-1, d).copy()
    if units is not None:
        units = np.broadcast_to(units, (*shape, d)).reshape(-1, d)
        origins /= units
        rows /= units[:, None]
    clocks = np.zeros((len(rows), 7))
    for column, value in ((_STEP, longest), (_LONGEST, longest), (_BLUR, blur)):
        clocks[:, column] = np.broadcast_to(value, shape).ravel()
    moving = np.flatnonzero(rows[:, 1].any(axis=-1))
    blocks = cut(slice(0, len(moving)), max(1, _BLOCK_SIZE // (NODES * d)))

    def run_block(number: int) -> None:
        _follow(rates, origins, units, rows, clocks, moving[blocks[number]])

    run_all(run_block, len(blocks), "geodesics")
    if units is not None:
        rows *= units[:, None]
    return Flow(state[..., 0, :], state[..., 1:, :], clocks[:, _ELAPSED].reshape(shape))


def _follow(
    rates: Rates, origins: Array, units: Array | None, state: Array, clocks: Array, active: Array
) -> None:
    vectors = np.repeat(state[active, 1:, None], NODES, axis=2)
    x = (
        origins[active, None, None]
        + TIMES[:, None] * vectors[:, :1] * clocks[active, _STEP, None, None, None]
    )
    for _ in range(_MAX_SWEEPS):
        if units is None:
            slopes = np.ascontiguousarray(rates(x, vectors))
        else:
            unit = units[active, None, None]
            slopes = np.ascontiguousarray(rates(x * unit, vectors * unit) / unit)
        if _sweep(slopes, origins, state, active, clocks, x, vectors):
            goes_on = clocks[active, _STEP] > 0
            active, x, vectors = (a[goes_on] for a in (active, x, vectors))
            if not len(active):
                return
    raise ConvergenceError("a geodesic is too long, or too narrow for float64, to be followed")


@inlined
def _iterate(
    slopes: Array, start: Array, step: float, faint: float, vectors: Array
) -> tuple[float, float]:
    """Integrate the slopes into the vectors at the nodes. Give their change and their roughness."""
    change = roughness = 0.0
    for k in range(len(vectors)):
        largest = 1e-300
        for i in range(vectors.shape[2]):
            largest = max(largest, abs(vectors[k, 0, i]), abs(vectors[k, -1, i]))
        for i in range(vectors.shape[2]):
            size, moved, high, highest = faint * largest, 0.0, 0.0, 0.0
            for node in range(NODES):
                rise = 0.0
                for other in range(NODES):
                    rise += INTEGRALS[node, other] * slopes[k, other, i]
                value = start[1 + k, i] + step * rise
                if not abs(value) < np.inf:
                    return np.inf, np.inf
                size, moved = max(size, abs(value)), max(moved, abs(value - vectors[k, node, i]))
                vectors[k, node, i] = value
                high += SPECTRUM[-2, node] * slopes[k, node, i]
                highest += SPECTRUM[-1, node] * slopes[k, node, i]
            change = max(change, moved / size)
            roughness = max(roughness, step * (abs(high) + abs(highest)) / (4 * NODES * size))
    return change, roughness


@inlined
def _advance(slopes: Array, vectors: Array, step: float, state: Array) -> None:
    for i in range(state.shape[1]):
        for k in range(len(state)):
            rise = 0.0
            for node in range(NODES):
                rise += WEIGHTS[node] * (slopes[k - 1, node, i] if k else vectors[0, node, i])
            state[k, i] += step * rise


@inlined
def _next_step(clock: Array, change: float, roughness: float) -> tuple[bool, float]:
    """Tell whether the step is accepted, and give a factor for its length; 0 to iterate again."""
    clock[_ITERATIONS] += 1
    noise = max(_NOISE, clock[_BLUR])
    clock[_STALLS] += 0.8 * clock[_CHANGE] < change <= noise and clock[_ITERATIONS] > 1
    clock[_CHANGE] = change
    smooth = max(_SMOOTH, clock[_BLUR] ** 0.5 / 10)
    factor = min(4.0, 0.85 * (smooth / (roughness + 1e-300)) ** (1 / (NODES - 1)))
    if change <= max(_SETTLED, min(clock[_BLUR], 1e-10)) or (
        change <= noise and clock[_STALLS] > 1
    ):
        return roughness <= smooth, factor
    if change == np.inf or clock[_ITERATIONS] > _MAX_ITERATIONS:
        return False, 0.125
    is_hopeless = roughness > 3 * smooth and clock[_ITERATIONS] > 3 and roughness > change * 1e-4
    return False, max(factor, 0.1) if is_hopeless else 0.0


@procedure
def _sweep(
    slopes: Array,
    origins: Array,
    states: Array,
    active: Array,
    clocks: Array,
    x: Array,
    vectors: Array,
) -> bool:
    """Take one iteration for each row. Tell whether any has ended; its step is then 0."""
    has_ended = False
    for n in range(len(active)):
        state, clock = states[active[n]], clocks[active[n]]
        step, faint = clock[_STEP], max(_FAINT, clock[_BLUR] ** 0.25)
        change, roughness = _iterate(slopes[n], state, step, faint, vectors[n])
        is_accepted, factor = _next_step(clock, change, roughness)
        if is_accepted:
            _advance(slopes[n], vectors[n], step, state)
            clock[_ELAPSED] = 1.0 if step == 1 - clock[_ELAPSED] else clock[_ELAPSED] + step
        if factor > 0:
            least = _LEAST_BLURRED_STEP if clock[_BLUR] else _LEAST_STEP
            is_lost = step * factor < max(least * clock[_ELAPSED], 1e-300)
            step = min(step * factor, clock[_LONGEST], 1 - clock[_ELAPSED])
            if is_lost and step > 0:
                state[:] = np.nan
                step = 0.0
            clock[_STEP], clock[_ITERATIONS], clock[_STALLS] = step, 0, 0
            has_ended |= step == 0
        for i in range(state.shape[1]):
            for node in range(NODES):
                travel = TIMES[node] * state[1, i] if factor > 0 else 0.0
                for k in range(len(state) - 1 if factor > 0 else 0):
                    vectors[n, k, node, i] = state[1 + k, i]
                for other in range(0 if factor > 0 else NODES):
                    travel += INTEGRALS[node, other] * vectors[n, 0, other, i]
                x[n, 0, node, i] = origins[active[n], i] + (state[0, i] + step * travel)
    return has_ended
