"""What the MaxEnt solvers take and give."""

from typing import NamedTuple

from infogeo.numerics import Array


class Goal(NamedTuple):
    """Where the means of k columns must lie. A target is an interval whose ends are equal."""

    lower: Array
    upper: Array
    # The covariance of the targets, times α. It is zero in the rows of hard constraints, bounds
    # among them, and positive definite in the others.
    noise: Array | None = None
    # The share of itself by which a target may be out of reach. This allows for a long sum.
    precision: float = 1e-13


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
