"""What the MaxEnt solvers take and give."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array


def hard_entries(noise: Array | None, count: int) -> Array:
    """Mark the constraints that have no noise."""
    return np.full(count, True) if noise is None else noise.diagonal() == 0


class Goal(NamedTuple):
    """Where the means of k columns must lie. A target is an interval whose ends are equal."""

    lower: Array
    upper: Array
    # The covariance of the targets, times α. It is zero in the rows of hard constraints, bounds
    # among them, and positive definite in the others.
    noise: Array | None = None
    # The share of itself by which a target may be out of reach. This allows for a long sum.
    precision: float = 1e-13

    @property
    def is_hard(self) -> Array:
        return hard_entries(self.noise, len(self.lower))

    def hard_ends(self) -> tuple[Array, Array]:
        """Give the intervals, with no limit on a mean whose target is noisy."""
        is_hard = self.is_hard
        return np.where(is_hard, self.lower, -np.inf), np.where(is_hard, self.upper, np.inf)


class Tilt(NamedTuple):
    """Weights ∝ reference·exp(x·θ), wherever they are neither zero nor capped."""

    probs: Array
    theta: Array
    means: Array
    # The means less the nearest point of their intervals, with more digits than that difference.
    residual: Array
    kl: float
    # The targets, and the bounds that hold the solution back.
    is_active: Array


class Clash(NamedTuple):
    """Why no weights meet a goal."""

    # A direction c, zero outside the columns that clash. The goal asks for c·mean ≥ `needed`, and
    # no weights give more than `possible`, which is less.
    certificate: Array
    needed: float
    possible: float
    # The attainable means that are nearest to the hard constraints, in standard deviations.
    nearest: Array
