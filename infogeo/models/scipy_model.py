"""The families of scipy.stats as models."""

from collections.abc import Mapping
from functools import partial
from types import ModuleType
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import ANGLES, POSITIVE, REAL, Interval, as_number
from infogeo.core.inputs import first_index
from infogeo.core.point import Point, State
from infogeo.core.probes import probes
from infogeo.core.scipy_forms import scipy_classes
from infogeo.models.density import DensityModel
from infogeo.numerics import Array
from infogeo.numerics.arrays import vector
from infogeo.numerics.quantiles import middle_and_width

_STANDARD = {"loc": 0.0, "scale": 1.0}


class ScipyModel(DensityModel):
    """A univariate family of `scipy.stats`, with p(x) = f((x − loc)/scale; shapes)/scale.

    The parameters have SciPy's names and ranges: the shapes, then ``loc`` and ``scale`` unless
    they would move the support. All else is as in `DensityModel`.

    Parameters
    ----------
    distribution : scipy.stats.rv_continuous or rv_discrete
        The family, not frozen.
    **fixed : float
        Values for the parameters that are not to be free. A shape must be fixed if it is an
        integer, or if it moves the support.

    Examples
    --------
    >>> from scipy import stats
    >>> ig.ScipyModel(stats.t).names, ig.ScipyModel(stats.weibull_min).names
    (('df', 'loc', 'scale'), ('c', 'scale'))
    >>> student = ig.ScipyModel(stats.t, df=3)
    >>> np.diag(ig.fisher(student(loc=5, scale=1)))
    array([0.66666667, 1.        ])
    """

    _family: Any
    _fixed: dict[str, float]

    @np.errstate(all="ignore")
    def __init__(self, distribution: Any, /, **fixed: float) -> None:
        if not scipy_classes(distribution) & {"rv_continuous", "rv_discrete"}:
            raise TypeError(
                "distribution must be a univariate family of scipy.stats that is not frozen, such "
                f"as stats.gamma or stats.norm, not {distribution!r}"
            )
        is_discrete, name = "rv_discrete" in scipy_classes(distribution), distribution.name
        ranges = _shapes(distribution) | {"loc": Interval(integer=is_discrete)}
        ranges |= {} if is_discrete else {"scale": POSITIVE}
        if unknown := fixed.keys() - ranges.keys():
            raise TypeError(f"{name} has no parameter {min(unknown)!r}, only {', '.join(ranges)}")
        fixed = {key: _as_fixed(value, key, ranges[key]) for key, value in fixed.items()}
        # SciPy repeats this density along the whole line.
        is_circular = type(distribution).__name__ == "vonmises_gen" and distribution.b == np.inf
        if is_circular and fixed.setdefault("scale", 1.0) != 1:
            raise ValueError("vonmises lives on the circle, so its scale must be 1")
        free, ends = _regular_part(distribution, ranges, fixed)
        fixed = {key: (_STANDARD | fixed)[key] for key in ranges if key not in free}
        support = ANGLES if is_circular else Interval(*ends, closed=True, integer=is_discrete)
        logpdf = partial(distribution.logpmf if is_discrete else distribution.logpdf, **fixed)
        sample = partial(_draws, distribution, **fixed)
        params: Any = {key: ranges[key] for key in free}
        super().__init__(logpdf, params, support, sample=sample, broadcasts=True)
        vars(self).update(_family=distribution, _fixed=fixed)
        # SciPy compares by identity, which pickling loses. A histogram shows only in its density.
        logs = b"" if distribution.numargs else logpdf(probes(support), **free).tobytes()
        key: Any = type(distribution), name, support, tuple(fixed.items()), logs
        self._fix(_key=key)

    def __call__(self, *args: ArrayLike, **kwargs: ArrayLike) -> Point:
        """Make the point, or the batch of points, that has these parameters."""
        p = super().__call__(*args, **kwargs)
        if not (is_valid := self._is_valid(p._state)).all():
            row = p.coords()[first_index(~is_valid)]
            raise ValueError(f"SciPy does not allow {self._show(row)} together in {self}")
        return p

    @property
    def _name(self) -> str:
        return str(self._family.name)

    def __repr__(self) -> str:
        shown = [f"{k}={value:g}" for k, value in self._fixed.items() if value != _STANDARD.get(k)]
        return f"ScipyModel({', '.join([self._name, *shown])})"

    def _is_valid(self, state: State) -> Array:
        low, _ = self._family.support(**self._fixed, **dict(zip(self.names, state, strict=True)))
        return super()._is_valid(state) & ~np.isnan(low)

    def _guess(self, x: Array, weights: Array) -> Array:
        """Leave the shapes to trial, and the scale too where they must make up for a location."""
        middle, width = middle_and_width(x, weights)
        known = {"loc": middle, "scale": width} if "loc" in self.names else {}
        return vector(*(known.get(name, np.nan * middle) for name in self.names))

    def _without(self, held: Mapping[str, float]) -> Self:
        return type(self)(self._family, **self._fixed, **held)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return self._family(**self._fixed, **dict(zip(self.names, params, strict=True)))


def _shapes(family: Any) -> dict[str, Interval]:
    names = (family.shapes or "").replace(",", " ").split()
    if not hasattr(family, "_shape_info"):  # a user's own subclass, which may have its own check
        is_positive = type(family)._argcheck.__qualname__ == "rv_generic._argcheck"
        return dict.fromkeys(names, POSITIVE if is_positive else REAL)
    if family.name == "poisson_binom":
        raise ValueError("the parameter of poisson_binom is a vector; write it as a DensityModel")
    shapes = {}
    for name, shape in zip(names, family._shape_info(), strict=True):
        closed = all(np.isinf(shape.endpoints) | shape.inclusive)
        low, high = map(float, shape.endpoints)
        is_whole = bool(shape.integrality) and family.name != "nbinom"  # which takes any n > 0
        shapes[name] = Interval(low, high, closed, is_whole)
    return shapes


def _as_fixed(value: Any, name: str, domain: Interval) -> float:
    """SciPy judges the shapes itself, and takes more than it declares, such as an infinite end."""
    if name in _STANDARD:
        return as_number(value, name, domain)
    is_endless = isinstance(value, float) and np.isinf(value)
    return float(value) if is_endless else as_number(value, name, REAL)


def _regular_part(
    family: Any, ranges: dict[str, Interval], fixed: dict[str, float]
) -> tuple[dict[str, float], tuple[float, float]]:
    """Give a valid value of each parameter that can be free, and the ends of the support."""
    rng, name = np.random.default_rng(0), family.name
    trials = {key: rng.permutation(probes(ranges[key])) for key in ranges if key not in fixed}
    shapes = [key for key in trials if key not in _STANDARD]
    remedy = f"so it must be fixed: ig.ScipyModel(stats.{name}, {{}}=...)".format
    if whole := [key for key in shapes if ranges[key].integer]:
        raise ValueError(f"{whole[0]!r} of {name} is an integer, {remedy(whole[0])}")
    is_valid = ~np.isnan(family.support(**{key: trials[key] for key in shapes}, **fixed)[0])
    if not is_valid.any():
        raise ValueError(f"SciPy does not allow {fixed} in {name}")
    start = {key: _STANDARD.get(key, trials[key][is_valid.argmax()]) for key in trials}
    low, high = map(float, family.support(**start, **fixed))
    free = {}
    for key, values in trials.items():
        lows, highs = family.support(**start | {key: values}, **fixed)
        if not (np.any(((lows != low) | (highs != high)) & ~np.isnan(lows)) or ranges[key].integer):
            free[key] = start[key]
        elif key in shapes:
            raise ValueError(f"{key!r} moves the support of {name}, {remedy(key)}")
    if not free:
        raise ValueError(
            f"{name} has no parameter left that can be free without moving the support; "
            "divergences and segments take the frozen distribution as it is"
        )
    return free, (low, high)


def _draws(family: Any, n: int, rng: np.random.Generator, /, **params: float) -> Array:
    return family.rvs(**params, size=n, random_state=rng)
