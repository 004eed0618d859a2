"""Maximum entropy: the e-projection of a reference distribution onto a mixture family."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.numerics.reweighting import reweight
from infogeo.numerics.tilts import Clash, Tilt
from infogeo.projection.densities import Density
from infogeo.projection.mixture_family import MixtureFamily
from infogeo.projection.refusals import refusal
from infogeo.projection.rows import Rows
from infogeo.projection.solution import MaxEntSolution
from infogeo.projection.weighting import Weighting


def onto_mixture_family(p: Any, onto: MixtureFamily) -> MaxEntSolution:
    """Find the member r that minimises KL(r, p). It is r ∝ p·exp(θ·S)."""
    (space, reference), constraints = onto._placed(p), onto._constraints
    found: Tilt | Density | Clash
    if isinstance(space, Rows):
        logs = None if reference is None else space.log_weights(reference, "reference")
        if logs is not None and logs.max() == -np.inf:
            raise ValueError("reference has no mass on the support")
        table, caps = space.table_of(constraints.columns), onto._caps(space, logs)
        found = reweight(table, constraints.goal, logs, caps)
        if isinstance(found, Tilt):
            weighting = Weighting(space, constraints.columns, logs, caps, found)
            return MaxEntSolution(onto._on(space), weighting)
    elif isinstance(found := space.project(constraints.goal, constraints.columns), Density):
        return MaxEntSolution(onto, found)
    raise refusal(found, constraints, onto._max_prob is not None)


def maxent(
    features: Any,
    targets: Any = None,
    *,
    reference: Any = None,
    sigma: Any = None,
    cov: ArrayLike | None = None,
    alpha: float = 1,
    lower: Any = None,
    upper: Any = None,
    max_prob: ArrayLike | None = None,
    support: Any = None,
) -> MaxEntSolution:
    """Find the distribution nearest to a reference under which the features have the given means.

    It minimises KL(p, reference) subject to E_p features = targets, and the solution is
    p ∝ reference·exp(features @ θ). This is short for
    ``project(reference, MixtureFamily(features, targets, ...))``, and those two describe the
    arguments.

    Raises
    ------
    InfeasibleError
        If no distribution meets the constraints. It names those that clash.

    Examples
    --------
    >>> ig.maxent([1, 2, 3, 4, 5, 6], 4.5).probs.round(5)
    array([0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749])
    """
    family = MixtureFamily(
        features,
        targets,
        sigma=sigma,
        cov=cov,
        alpha=alpha,
        lower=lower,
        upper=upper,
        max_prob=max_prob,
        support=support,
    )
    return onto_mixture_family(reference, family)
