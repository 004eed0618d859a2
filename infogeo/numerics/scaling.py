"""Scale a table to its margins, in logarithms and by Newton's method where sweeps fall short."""

import math

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.compiled import elementwise
from infogeo.numerics.margins import Curvature, Margins
from infogeo.numerics.progress import progress
from infogeo.numerics.raking_sweeps import Sweeps

_MAX_ABSORPTIONS = 8
_MAX_STEPS = 300
# Margins are taken to agree if they do within this share of the tolerance.
SLACK = 0.1


class Unattainable(Exception):
    """Carries y with Aᵀy ≤ 0 wherever the seed is positive, and y·targets > 0."""

    def __init__(self, proof: Array, nearest: Array | None = None) -> None:
        self.proof, self.nearest = proof, nearest


def scale(seed: Array, margins: Margins, targets: Array, tolerance: float) -> Array:
    """Give seed·exp(Aᵀθ) with every margin entry within a relative tolerance of its target.

    The seed must be zero wherever a target is, and positive somewhere under every other target.
    Cells that ought to be zero come out only small enough to meet the tolerance.
    """
    sweeps = Sweeps(seed, margins, targets)
    theta, outcome = sweeps.run(tolerance)
    if outcome == "met":
        misses = abs(margins.sums(sweeps.build(theta)) - targets)
        if (misses <= tolerance * targets).all():
            return sweeps.table

    # Put the targets in the middle of the range of floats.
    low, high = np.frexp([targets[targets > 0].min(), targets.max()])[1].tolist()
    shift = max((low + high) // 2, min(0, high - 1000))
    logs = np.add(np.log(seed), margins.spread(theta), out=sweeps.table)
    scale_logs(logs, margins, np.ldexp(targets, -shift), tolerance, outcome != "slow")
    return np.exp(logs + shift * np.log(2))


def scale_logs(
    logs: Array, margins: Margins, targets: Array, tolerance: float, tries_sweeps: bool = True
) -> None:
    """Do `scale` in place on the logarithms of a table, which absorb factors of any size."""
    for _ in range(_MAX_ABSORPTIONS * tries_sweeps):
        theta, outcome = Sweeps(_balance(logs, margins, targets), margins, targets).run(tolerance)
        logs += margins.spread(theta)
        if outcome != "out of range":
            break
    _newton(logs, margins, targets, tolerance)


def _balance(logs: Array, margins: Margins, targets: Array) -> Array:
    """Sweep once over the logarithms of a table, in place, and give the table."""
    table = np.exp(logs)
    for axes, target in zip(margins.axes, margins.split(targets), strict=True):
        ratio = margins.ratio(table, axes, target)
        if not (abs(np.log(ratio)) < 30).all():  # cells may have underflowed, or overflowed
            logs -= np.where(target > 0, margins.top(logs, axes) - np.log(target), 0)
            table = np.exp(logs)
            ratio = margins.ratio(table, axes, target)
        table *= ratio
        logs += np.log(ratio)
    return table


def _newton(logs: Array, margins: Margins, targets: Array, tolerance: float) -> None:
    """Take damped Newton steps on the dual, with a sweep before each, until the margins are met."""
    curvature, radius = Curvature(margins), 10.0
    for _ in progress(range(_MAX_STEPS), None, "Raking"):
        table = _balance(logs, margins, targets)
        gap = targets - margins.sums(table)
        miss = np.where(targets > 0, abs(gap) / targets, 0)
        if miss.max() <= tolerance:
            return
        # The rounding of large margins that are met would drown the small ones that are not.
        gap[miss < tolerance / 4] = 0
        # Damping each entry by its own gap keeps its step near the radius, whatever its size.
        damping = (abs(gap) + tolerance * targets) / radius + 1e-13 * targets + (targets == 0)
        step = curvature.solve(table, damping, gap, min(0.1, miss.max() ** 0.5))
        if radius > 10:  # where the dual has no maximum, long steps point the way that it rises
            proof = lowered(step, logs > -np.inf, margins, targets)
            if proof @ targets > SLACK * tolerance * (abs(proof) @ targets):
                raise Unattainable(proof)
        rise, length, slope = margins.spread(step), 1.0, 0.9 * gap @ step
        while length > 1e-12 and not _excess(logs, table, rise, length).sum() <= length * slope:
            length /= 2
        logs += length * rise
        radius = min(4 * radius, 1e6) if length == 1 else max(2 * length * radius, 1)
    raise ConvergenceError(
        f"a margin is still off by {miss.max():.1e} of itself after {_MAX_STEPS} Newton steps; "
        "the margins may be just out of reach"
    )


@elementwise
def _excess(log: float, cell: float, rise: float, length: float) -> float:
    """Give cell·(exp(z) − 1 − z) for z = length·rise, even if z is tiny or the cell underflows."""
    z = length * rise
    return cell * z * z / 2 if abs(z) < 1e-3 else math.exp(log + z) - cell * (1 + z)


def lowered(y: Array, allowed: Array, margins: Margins, targets: Array) -> Array:
    """Lower y until Aᵀy ≤ 0 on the allowed cells, taking little from y·targets."""
    y, least = y.copy(), margins.spread(targets, np.minimum)
    for axes, part, target in zip(margins.axes, *map(margins.split, (y, targets)), strict=True):
        excess = np.where(allowed & (least == target), margins.spread(y), 0)
        part -= np.maximum(margins.top(excess, axes), 0)
    return y
