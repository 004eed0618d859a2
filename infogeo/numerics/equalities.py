"""The problem that the MaxEnt solvers share: tilt weights until the means meet given targets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.caps import reach
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import hard_entries

# The share of itself by which rounding may have moved an entry.
ROUNDING = 2e-15
# A mean counts as met within this share of the rows' mean distance from its target.
TOLERANCE = 1e-10


class Problem(NamedTuple):
    table: Table
    targets: Array
    # These are as in `Goal`, and None stands for no noise, a uniform reference and no caps.
    precision: float
    noise: Array | None
    logs: Array | None
    caps: Array | None
    # Gives the columns' standard deviations under the whole reference, which few problems need.
    scales: Callable[[], Array]

    def part(self, rows: Array | None, columns: Array) -> "Problem":
        logs, caps = (a if a is None or rows is None else a[rows] for a in (self.logs, self.caps))
        noise = None if self.noise is None else self.noise[np.ix_(columns, columns)]
        return Problem(
            self.table.part(rows, columns),
            self.targets[columns],
            self.precision,
            noise if noise is not None and noise.any() else None,
            logs,
            caps,
            lambda: self.scales()[columns],
        )

    @property
    def is_hard(self) -> Array:
        return hard_entries(self.noise, len(self.targets))

    @property
    def slack(self) -> Array:
        """How far out of reach each target may be, and still count as on the boundary."""
        return self.precision * abs(self.targets)

    def loosest_slack(self) -> Array:
        """Add a floor to the slack, for a target that is zero but for rounding."""
        widths = np.ptp(self.table.ranges, axis=0)
        return self.slack + 1e-14 * np.maximum(self.scales(), widths / self.table.shape[0])

    def log_reference(self) -> Array:
        return np.zeros(self.table.shape[0]) if self.logs is None else self.logs

    def is_refuted_by(self, direction: Array) -> bool:
        """Tell if all weights fall short of the targets along a direction, beyond any rounding."""
        heights = self.table.heights(direction, self.targets)
        size = self.slack + TOLERANCE * self.table.units
        return bool(reach(heights, self.caps) < -size @ abs(direction))

    def shortest(self, theta: Array, flats: Array) -> Array:
        """Move θ along directions that change no weight, to its least norm in standard units."""
        if not flats.size:
            return theta
        moves, theta = flats.any(axis=1), theta.copy()
        flats, sd = flats[moves], self.scales()[moves]
        scales = np.where(sd > 0, sd, 1 / abs(flats).max(axis=1))
        basis, rest = flats * scales[:, None], theta[moves] * sd
        basis = np.linalg.qr(basis / abs(basis).max(axis=0)).Q
        for _ in range(2):  # the first move may be far longer than what is left
            rest = rest - basis @ (rest @ basis)
        theta[moves] = np.where(sd > 0, rest / scales, 0)
        return theta


class Solution(NamedTuple):
    probs: Array
    theta: Array
    # The means less the targets.
    miss: Array
    # On the boundary: the rows that may have weight, and what to add to θ to leave the others none.
    support: Array | None = None
    escape: Array | float = 0.0
    # Σ probs·log(probs/exp(logs)), where the solver has it for nothing.
    log_ratio: float | None = None


class Refutation(NamedTuple):
    """A direction along which all weights fall short of the targets."""

    direction: Array
