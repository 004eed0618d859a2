"""SciPy's distributions as points: each is the only point of a model with no parameters."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.boxes import with_breaks
from infogeo.core.domains import ANGLES, Domain, Interval
from infogeo.core.model import Model
from infogeo.core.point import Point, State, check_point
from infogeo.core.scipy_forms import frozen, scipy_classes, unpacked
from infogeo.core.supports import Finite
from infogeo.numerics import Array, Shape


def as_point(value: Any, name: str) -> Point:
    """Pass on a point, or wrap one distribution of SciPy."""
    if isinstance(value, Point):
        return value
    if not scipy_classes(value):
        check_point(value, name)
    return Point(Foreign(frozen(value, name), name), (), ())


class Foreign(Model):
    """One distribution of SciPy: of a number, or a multivariate normal or t."""

    parameters: dict[str, Domain] = {}

    def __init__(self, distribution: Any, name: str) -> None:
        classes = scipy_classes(distribution)
        is_discrete = bool(classes & {"rv_discrete_frozen", "DiscreteDistribution"})
        if classes & {"multivariate_normal_frozen", "multivariate_t_frozen"}:
            support = with_breaks(Interval(shape=(distribution.dim,)), _centre(distribution))
        elif hasattr(distribution, "support") and "multi_rv_frozen" not in classes:
            support = _support(distribution, is_discrete, name)
        else:
            raise TypeError(
                f"{name} is a SciPy {type(distribution).__name__}, which cannot be used as it is; "
                "ig.from_scipy converts those that match a family"
            )
        log_function = distribution.logpmf if is_discrete else _log_density(distribution)
        vars(self).update(_distribution=distribution, _support=support, _log_function=log_function)
        # SciPy compares by identity, which pickling loses. Equal draws show equal distributions.
        x = self._sample((), (8,), np.random.default_rng(0))
        self._fix(_fingerprint=(x.tobytes(), self._logpdf((), x).tobytes(), support))

    _distribution: Any
    _support: Domain
    _log_function: Callable[[Array], Array]

    @property
    def support(self) -> Domain:
        return self._support

    @property
    def _name(self) -> str:
        family = getattr(self._distribution, "dist", self._distribution)
        return f"scipy.stats.{getattr(family, 'name', None) or type(family).__name__}"

    def __repr__(self) -> str:
        return self._name

    def _logpdf(self, state: State, x: Array) -> Array:
        logs = self._log_function(x.reshape(-1, *self.support.shape))
        return np.reshape(logs, self.support.batch_shape(x))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        count, source = int(np.prod(shape)), self._distribution
        is_frozen = hasattr(source, "rvs")
        x = source.rvs(size=count, random_state=rng) if is_frozen else source.sample(count, rng=rng)
        return np.reshape(x, shape + self.support.shape)

    def _score(self, state: State, x: Array) -> Array:
        return np.zeros((*self.support.batch_shape(x), 0))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return self._distribution


def _log_density(distribution: Any) -> Callable[[Array], Array]:
    from scipy import stats

    family, arguments = unpacked(distribution)
    if type(family).__name__ == "laplace_gen":  # whose logpdf underflows, unlike this twin's
        return partial(stats.gennorm.logpdf, beta=1, **arguments)
    return distribution.logpdf


def _centre(distribution: Any) -> Array:
    return distribution.loc if hasattr(distribution, "loc") else distribution.mean


def _support(distribution: Any, is_discrete: bool, name: str) -> Domain:
    low, high = distribution.support()
    middle = distribution.median()
    if np.ndim(middle):
        raise ValueError(
            f"{name} is a batch of SciPy distributions, which only ig.from_scipy takes"
        )
    if np.isnan(low) or np.isnan(high):
        raise ValueError(f"{name} has parameters that SciPy holds to be invalid")
    family = getattr(distribution, "dist", None)
    if (values := getattr(family, "xk", None)) is not None:
        return Finite(values + (low - values.min()) + 0.0)
    if is_discrete and middle % 1:
        raise ValueError(f"{name} is shifted off the integers, which is not supported")
    if type(family).__name__ == "vonmises_gen" and high == np.inf:
        return ANGLES
    breaks = [float(middle)]
    if (edges := getattr(family, "_hbins", None)) is not None:  # a histogram jumps at each
        breaks = (low + (edges - edges[0]) * ((high - low) / np.ptp(edges)))[1:-1].tolist()
    return Interval(float(low), float(high), True, is_discrete, breaks=tuple(breaks))
