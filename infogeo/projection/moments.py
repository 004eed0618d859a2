"""The means of a family's features under any distribution, or None if it leaves their support."""

from typing import Any, NamedTuple

import numpy as np

from infogeo.core.model import Model
from infogeo.core.supports import as_support
from infogeo.errors import InfeasibleError
from infogeo.families.scipy_twins import as_single_point
from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.tilts import Goal
from infogeo.projection.densities import Density, Space
from infogeo.projection.rows import Rows, as_statistic, is_distribution

# Mass that a distribution may seem to have outside the support, since quadrature is inexact.
_STRAY_MASS = 1e-8


class Moments(NamedTuple):
    means: Array
    sd: Array
    # The largest share by which a probability passes its cap.
    overflow: float = 0.0


def is_seen_outside(p: Any, function: Any, support: Any) -> bool:
    """Tell if a draw from p misses the support. If none does, there is some mass to integrate."""
    support = function if support is None and isinstance(function, Model) else support
    if support is None or not is_distribution(p):
        return False
    domain = support.support if isinstance(support, Model) else as_support(support)
    x = as_single_point(p, "p").sample(9, rng=0)
    return x.shape[1:] != domain.shape or not domain.contains(x).any()


@np.errstate(all="ignore")
def on_rows(p: Any, rows: Rows, caps: Array | None) -> Moments | None:
    probs, log_total = softmax(rows.log_weights(p, "p"))
    if is_distribution(p) and not abs(log_total) <= _STRAY_MASS:
        return None
    overflow = 0.0 if caps is None else np.nanmax(probs / caps) - 1
    return Moments(*rows.table.mean_and_sd(probs), overflow)


def of_density(p: Any, space: Space, function: Any) -> Moments | None:
    """Project p with nothing to meet, which gives p itself, cut to the support."""
    p, ends = as_single_point(p, "p"), np.full(space.count, np.inf)
    try:
        found = space.project(Goal(-ends, ends), np.arange(space.count))
    except InfeasibleError:
        raise ValueError("the features have no finite means under p") from None
    assert isinstance(found, Density)
    x = found.point.sample(9, rng=0)
    if abs(np.median(found.point.logpdf(x) - p.logpdf(x))) > _STRAY_MASS:
        return None
    sd = np.sqrt(found.covariance.diagonal())
    if not np.isfinite(sd).all():  # which would let any mean pass
        typical = np.median(abs(as_statistic(function, x, "features")(x) - found.means), axis=0)
        sd = np.where(np.isfinite(sd), sd, typical)
    return Moments(found.means, sd)
