"""Maximum entropy: the e-projection of a reference distribution onto a mixture family."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import REAL
from infogeo.core.labels import EVENT, AxisLabels, Labels, as_named, as_weights, labels_of
from infogeo.core.point import Point
from infogeo.errors import InfeasibleError
from infogeo.families.categorical import Categorical
from infogeo.numerics import Array
from infogeo.numerics.reweighting import reweight
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Clash, Goal

_MAX_FEATURES = 5000


@dataclass(frozen=True, repr=False, eq=False)
class MaxEntSolution:
    """The result of `maxent`.

    Attributes
    ----------
    probs : ndarray, shape (n,)
        The weight of each row. They sum to one.
    theta : ndarray, shape (k,)
        The multipliers: probs ∝ reference·exp(features @ theta) wherever probs is not zero.
    kl : float
        KL(probs, reference), in nats.
    residual : ndarray, shape (k,)
        The means reached less their targets.

    Examples
    --------
    >>> solution = ig.maxent([0, 1], 0.75)
    >>> solution.point
    Categorical(probs=[0.25, 0.75])
    >>> print(f"{solution.ess:.3f}")
    1.600
    """

    probs: Array
    theta: Array
    kl: float
    residual: Array
    _labels: AxisLabels

    @property
    def ess(self) -> float:
        """Kish's effective sample size, 1/Σ probs²."""
        return float(1 / (self.probs @ self.probs))

    @property
    def point(self) -> Point:
        """The weights as a distribution over the rows, of which there must be two or more."""
        point = Categorical(len(self.probs))(self.probs)
        return Point(point.model, point._state, (), self._labels)

    def __repr__(self) -> str:
        return (
            f"MaxEntSolution({len(self.probs)} rows, {len(self.theta)} constraints, "
            f"kl={self.kl:.6g}, ess={self.ess:.6g}, "
            f"largest residual={abs(self.residual).max():.1e})"
        )


def maxent(
    features: ArrayLike,
    targets: ArrayLike | Mapping[Any, float],
    *,
    reference: ArrayLike | None = None,
) -> MaxEntSolution:
    """Find the weights nearest to a reference under which the features have the given means.

    It minimises KL(p, reference) subject to Σ pᵢ·features[i] = targets. The solution is
    p ∝ reference·exp(features @ θ). Redundant features do no harm, and a target on the boundary
    of what is possible gives weights of exactly zero.

    Parameters
    ----------
    features : array_like, shape (n, k) or (n,)
        One row for each point of the support.
    targets : array_like, shape (k,)
        A Series or a dict is matched by name to the columns of a DataFrame.
    reference : array_like, shape (n,), optional
        Non-negative weights of any total. Uniform by default.

    Raises
    ------
    InfeasibleError
        If no weights have these means. It names targets that clash, and none that does not matter.

    Examples
    --------
    >>> ig.maxent([1, 2, 3, 4, 5, 6], 4.5).probs.round(5)
    array([0.05435, 0.07877, 0.11416, 0.16545, 0.23977, 0.34749])
    """
    x, means, names = _constraints(features, targets)
    weights = np.ones(len(x))
    if isinstance(reference, Point):
        raise TypeError('reference must be weights, not a point; pass its params["probs"]')
    if reference is not None:
        weights = as_weights(reference, "reference", features, len(x))
    is_single = getattr(targets, "dtype", None) == np.float32
    with np.errstate(divide="ignore"):
        logs = None if reference is None else np.log(weights)
    tilt = reweight(Table(x), Goal(means, means, None, 1e-6 if is_single else 1e-13), logs)
    if isinstance(tilt, Clash):
        _refuse(tilt, means, names)
    labels = dict(zip([EVENT], labels_of(features), strict=False))
    return MaxEntSolution(tilt.probs, tilt.theta, tilt.kl, tilt.residual, labels)


def _constraints(features: Any, targets: Any) -> tuple[Array, Array, Labels]:
    """Give the features (n, k), the targets (k,), and the name of each."""
    x = inputs.as_floats(features, "features")
    if x.ndim not in (1, 2) or not x.size:
        raise ValueError(
            f"features must have shape (n, k) or (n,), and not be empty, but has {x.shape}"
        )
    names = labels_of(features)[1] if len(labels_of(features)) == 2 else None
    means = np.atleast_1d(as_named(targets, "targets", names, {}))
    k = x.size // len(x)
    if k > _MAX_FEATURES:
        raise ValueError(f"features may have up to {_MAX_FEATURES} columns, not {k}")
    if means.shape != (k,):
        raise ValueError(
            f"targets must have shape ({k},), one for each column of features {x.shape}, "
            f"not {means.shape}"
        )
    REAL.checked(means, "targets")
    inputs.require(np.isfinite(x), x, "features", "finite")
    return x.reshape(len(x), k), means, range(k) if names is None else list(names)


def _refuse(clash: Clash, means: Array, names: Labels) -> NoReturn:
    columns = np.flatnonzero(clash.certificate)
    clashing: list[Hashable] = [names[column] for column in columns]
    if len(columns) == 1:
        sign, target = clash.certificate[columns[0]], means[columns[0]]
        end, limit = "largest" if sign > 0 else "smallest", sign * clash.possible
        fault = (
            f"feature {clashing[0]!r} a mean of {target:.15g}: the {end} possible is {limit:.15g}"
        )
    else:
        listed = ", ".join(f"{names[column]!r}: {means[column]:.15g}" for column in columns)
        fault = f"these features their means at once: {{{listed}}}; drop or change one of them"
    raise InfeasibleError(f"no weights give {fault}", clashing)
