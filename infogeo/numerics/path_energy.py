"""The energy of a piecewise polynomial path, and Newton's step towards its minimum."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import fma, inlined, kernel
from infogeo.numerics.elements import MODES, NODES, SLOPES, VALUES, WEIGHTS, back_substitute

# Takes positions and velocities (..., d); gives T = vᵀF(x)v/2, ∂T/∂x and ∂T/∂v.
Kinetic: TypeAlias = Callable[[Array, Array], tuple[Array, Array, Array]]

# The step by which second derivatives are differenced. They steer Newton, but not where it ends.
_NUDGE = 1e-7
# Pairs (trust, ridge), tried in turn until the Hessian is positive definite. Trust scales the terms
# that need not be positive: where the metric is exponential in x, ½ gives Gauss–Newton. The ridge
# charges that share of the energy for a unit move, which keeps a far-off path from swinging.
_DAMPINGS = ((1.0, 0.0), (0.49, 0.1), (0.0, 1.0))
# For each node, the weighted products of two modes: of slopes, mixed both ways, and of values.
_PRODUCTS = (
    np.einsum("n,sna,tnb->nstab", WEIGHTS, *[np.stack([SLOPES, VALUES])] * 2)
    .reshape(NODES, 4, -1)
    .copy()
)


def newton_step(
    kinetic: Kinetic, origins: Array, paths: Array, widths: Array
) -> tuple[Array, Array, Array, Array]:
    """Give Newton's step, the energy, twice the fall that the step promises, and the roughness.

    The roughness of an element is the energy in its two highest modes. Where the Hessian had to be
    damped, the promised fall is infinite; where no damping helps, the energy is NaN.
    """
    x, v = _probes(
        origins[:, None].repeat(paths.shape[1], axis=1), paths, n=NODES, r=2 * paths.shape[-1] + 1
    )
    return _step(paths, widths, *kinetic(x, v), np.full(len(paths), _NUDGE))


def exact_newton_step(
    paths: Array, widths: Array, kinetic: tuple[Array, Array, Array], hessian: tuple[Array, ...]
) -> tuple[Array, Array, Array, Array]:
    """Do as `newton_step`, from T with its first and second derivatives at the nodes.

    The second are in (x, x), (x, v) and (v, v). Nothing here depends on the units of x.
    """
    (energy, force, momentum), (xx, xv, vv) = kinetic, hessian
    forces = np.concatenate([force[..., None, :], xx, 0 * vv], axis=-2)
    momenta = np.concatenate([momentum[..., None, :], xv, vv], axis=-2)
    energies = np.broadcast_to(energy[..., None], forces.shape[:-1])
    return _step(paths, widths, energies, forces, momenta, 0.0)


@kernel("(d),(m,d)->(n,r,d),(n,r,d)")
def _probes(origins: Array, elements: Array, x: Array, v: Array) -> None:
    """List where to evaluate T: each node, then with x nudged each way, then with v = each axis."""
    d = origins.shape[1]
    for e in range(len(elements)):
        for node in range(NODES):
            for i in range(d):
                offset = speed = 0.0
                for mode in range(MODES):
                    offset = fma(VALUES[node, mode], elements[e, mode, i], offset)
                    speed = fma(SLOPES[node, mode], elements[e, mode, i], speed)
                for probe in range(2 * d + 1):
                    x[e, node, probe, i] = origins[e, i] + offset
                    v[e, node, probe, i] = speed if probe <= d else 0.0
                x[e, node, 1 + i, i] += _NUDGE
                v[e, node, 1 + d + i, i] = 1.0


@inlined
def _assemble(
    force: Array,
    momentum: Array,
    nudge: float,
    pace: float,
    trust: float,
    ridge: float,
    system: Array,
    block: Array,
) -> None:
    """Fill one element's Hessian, with minus the gradient as a last column.

    With no nudge, the rows of the nudged probes hold the derivatives themselves.
    """
    d = force.shape[2]
    scale, base = pace * trust / (nudge if nudge else 1.0), 1.0 if nudge else 0.0
    for i in range(d):
        for j in range(i, d):
            for ab in range(MODES * MODES):
                block[ab] = 0.0
            for node in range(NODES):
                vv = momentum[node, 1 + d + j, i] * pace
                vx = (momentum[node, 1 + j, i] - base * momentum[node, 0, i]) * scale
                xv = (momentum[node, 1 + i, j] - base * momentum[node, 0, j]) * scale
                xx = (force[node, 1 + j, i] - base * force[node, 0, i]) * scale
                if not nudge:
                    xx += ridge * vv / pace
                elif i == j:
                    xx += ridge * min(1.0, vv / pace)
                for ab in range(MODES * MODES):
                    first = fma(vv, _PRODUCTS[node, 0, ab], vx * _PRODUCTS[node, 1, ab])
                    second = fma(xv, _PRODUCTS[node, 2, ab], xx * _PRODUCTS[node, 3, ab])
                    block[ab] += first + second
            for a in range(MODES):
                for b in range(MODES):
                    system[a * d + i, b * d + j] = system[b * d + j, a * d + i] = block[
                        a * MODES + b
                    ]
        for a in range(MODES):
            slope = 0.0
            for node in range(NODES):
                pull = SLOPES[node, a] * momentum[node, 0, i] + VALUES[node, a] * force[node, 0, i]
                slope += WEIGHTS[node] * pull
            system[a * d + i, MODES * d] = -slope * pace


@inlined
def _eliminate(system: Array, first: int, last: int) -> float:
    """Eliminate unknowns from an upper triangle. Give their share of the fall, or NaN."""
    size = np.uintp(len(system))
    fall = 0.0
    for k in range(np.uintp(first), np.uintp(last)):
        # A pivot lost in the rounding of its row would make any path look converged.
        if not system[k, k] > 1e-14 * abs(system[k, size + np.uintp(1)]):
            return np.nan
        inverse = 1 / system[k, k]
        fall += system[k, size] * system[k, size] * inverse
        for i in range(k + np.uintp(1), size):
            factor = -system[k, i] * inverse
            for j in range(i, size + np.uintp(1)):
                system[i, j] = fma(factor, system[k, j], system[i, j])
    return fall


@inlined
def _factorise(
    force: Array,
    momentum: Array,
    nudge: float,
    widths: Array,
    trust: float,
    ridge: float,
    systems: Array,
    block: Array,
) -> float:
    """Eliminate element by element, handing on what is left at each shared end."""
    d = force.shape[3]
    size, inner = MODES * d, (MODES - 1) * d
    fall = 0.0
    for e in range(len(systems)):
        width = widths[e]
        _assemble(force[e], momentum[e], nudge, 1 / width, trust, ridge * width, systems[e], block)
        for i in range(d if e else 0):
            systems[e, i, size] += systems[e - 1, inner + i, size]
            for j in range(i, d):
                systems[e, i, j] += systems[e - 1, inner + i, inner + j]
        for i in range(size):
            systems[e, i, size + 1] = systems[e, i, i]
        fall += _eliminate(systems[e], 0 if e else d, inner)
        if np.isnan(fall):
            break
    return fall


@kernel("(e,m,d),(e),(e,n,r),(e,n,r,d),(e,n,r,d),()->(e,m,d),(),(),(e)")
def _step(
    paths: Array,
    widths: Array,
    kinetic: Array,
    force: Array,
    momentum: Array,
    nudges: Array,
    steps: Array,
    energies: Array,
    falls: Array,
    roughness: Array,
) -> None:
    count, elements, _, d = paths.shape
    # Each element's equations have two more columns: the right-hand side, and the first diagonal.
    systems, block = np.empty((elements, MODES * d, MODES * d + 2)), np.empty(MODES * MODES)
    for p in range(count):
        energy = 0.0
        for e in range(elements):
            rough = 0.0
            for node in range(NODES):
                energy += WEIGHTS[node] * kinetic[p, e, node, 0] / widths[p, e]
                for mode in range(MODES - 3, MODES - 1):
                    square = 0.0
                    for i in range(d):
                        for j in range(d):
                            metric = momentum[p, e, node, 1 + d + j, i]
                            square += paths[p, e, mode, i] * metric * paths[p, e, mode, j]
                    rough += WEIGHTS[node] * SLOPES[node, mode] * SLOPES[node, mode] * square / 2
            roughness[p, e] = rough / widths[p, e]
        for trust, ridge in _DAMPINGS:
            fall = _factorise(
                force[p], momentum[p], nudges[p], widths[p], trust, ridge * energy, systems, block
            )
            if fall >= 0:
                break
        back_substitute(systems, steps[p].reshape(elements, MODES * d), d)
        energies[p] = energy if fall >= 0 else np.nan
        falls[p] = fall if ridge == 0 else np.inf
