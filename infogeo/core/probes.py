"""Observations at which to try a user's functions, and the test that a statistic is minimal."""

import numpy as np

from infogeo.core.domains import Domain, Interval
from infogeo.core.regions import region_or_none
from infogeo.numerics import Array
from infogeo.numerics.panels import Axis

_COUNT = 4000
_DEPENDENT = 2e-13


def probes(domain: Domain) -> Array:
    """Give the same observations every time: evenly spread, and at every scale near each end."""
    region = region_or_none(domain)
    if region is None:
        return np.empty((0, *domain.shape))
    rng = np.random.default_rng(0)
    columns = [rng.permutation(np.resize(_along(axis, rng), _COUNT)) for axis in region.axes]
    return region.embed(np.stack(columns, axis=-1))[0]


def _along(axis: Axis, rng: np.random.Generator) -> Array:
    anchors = np.array([x for x in (axis.low, axis.high, 0, *axis.breaks) if np.isfinite(x)])
    decades = rng.normal(0, rng.choice([0.5, 4], 2 * _COUNT)).clip(-12, 12)
    x = rng.choice(anchors, 2 * _COUNT) + rng.choice([-1, 1], 2 * _COUNT) * 10**decades
    if axis.high - axis.low < np.inf:
        x = rng.permutation(np.r_[x, rng.uniform(axis.low, axis.high, _COUNT)])
    x = np.round(x) if axis.integer else x
    return x[Interval(axis.low, axis.high, closed=axis.integer).contains(x)]


def check_minimal(statistic: Array) -> None:
    """Raise if some combination of the columns is the same in every row, up to rounding."""
    design = np.c_[statistic, np.ones(len(statistic))]
    sizes = [np.median(abs(column[column != 0])) if column.any() else 1 for column in design.T]
    design = design / sizes
    design /= abs(design).max(axis=-1, keepdims=True)
    design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    square = np.linalg.qr(np.r_[design, np.zeros((design.shape[1],) * 2)], mode="r")
    _, singular, axes = np.linalg.svd(square)
    if singular[-1] < _DEPENDENT * singular[0]:
        involved = np.flatnonzero(
            abs(axes[singular < _DEPENDENT * singular[0], :-1]).max(axis=0) > 1e-6
        )
        what = "its entry" if len(involved) == 1 else "a combination of its entries"
        raise ValueError(
            f"the statistic is not minimal: {what} {', '.join(map(str, involved))} is constant on "
            "the support, to within rounding; drop one, or centre x if it lies far from zero"
        )
