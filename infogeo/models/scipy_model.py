"""The families of scipy.stats as models."""

from functools import partial
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import ANGLES, POSITIVE, REAL, Interval
from infogeo.core.inputs import as_floats, require
from infogeo.core.point import State
from infogeo.core.probes import probes
from infogeo.core.scipy_forms import scipy_classes
from infogeo.models.density import DensityModel
from infogeo.numerics import Array

_TRIALS = 2000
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
        values = {key: _number(fixed[key], key, ranges[key]) for key in ranges if key in fixed}
        # SciPy repeats this density along the whole line.
        is_circular = type(distribution).__name__ == "vonmises_gen" and distribution.b == np.inf
        if is_circular and values.setdefault("scale", 1.0) != 1:
            raise ValueError("vonmises lives on the circle, so its scale must be 1")
        for key, domain in ranges.items():
            if domain.integer and key not in values and key not in _STANDARD:
                raise ValueError(
                    f"{key!r} of {name} is an integer, so it must be fixed: "
                    f"ig.ScipyModel(stats.{name}, {key}=...)"
                )
        trials = _trials(distribution, ranges, values)
        start = _STANDARD | {key: column[0] for key, column in trials.items()} | values
        start = {key: start[key] for key in ranges} | {k: _STANDARD[k] for k in ranges.keys() & _STANDARD.keys() - values.keys()}
        ends = np.array(distribution.support(**start), float)
        for key in [key for key in ranges if key not in values]:
            moved = np.array(np.broadcast_arrays(*distribution.support(**start | {key: trials[key]}))).reshape(2, -1).T
            if ranges[key].integer or ((moved != ends) & ~np.isnan(moved)).any():
                if key not in _STANDARD:
                    raise ValueError(
                        f"{key!r} moves the support of {name}, so the model would not be regular; "
                        f"fix it: ig.ScipyModel(stats.{name}, {key}=...)"
                    )
                values[key] = _STANDARD[key]
        if not (free := {key: domain for key, domain in ranges.items() if key not in values}):
            raise ValueError(
                f"{name} has no parameter left that could be free without moving the support; "
                "divergences and segments take the frozen distribution as it is"
            )
        support = ANGLES if is_circular else Interval(*ends.tolist(), True, is_discrete)
        logpdf = partial(distribution.logpmf if is_discrete else distribution.logpdf, **values)
        sample = partial(_draws, distribution, is_circular, **values)
        super().__init__(logpdf, free, support, sample=sample, broadcasts=True)  # type: ignore[arg-type]
        vars(self).update(_family=distribution, _fixed=values)
        # SciPy compares by identity, which pickling loses. A histogram shows only in its density.
        is_built_in = bool(distribution.numargs) and type(distribution).__module__.startswith("scipy")
        logs = b"" if is_built_in else logpdf(probes(support)[:200], **{k: start[k] for k in free}).tobytes()
        self._fix(_key=(type(distribution), name, support, tuple(sorted(values.items())), logs))

    @property
    def _name(self) -> str:
        return str(self._family.name)

    def __repr__(self) -> str:
        shown = [f"{k}={value:g}" for k, value in self._fixed.items() if value != _STANDARD.get(k)]
        return f"ScipyModel({', '.join([self._name, *shown])})"

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return self._family(**self._fixed, **dict(zip(self.names, params, strict=True)))

    def _logpdf(self, state: State, x: Array) -> Array:
        return super()._logpdf(state, x)


def _shapes(family: Any) -> dict[str, Interval]:
    if not hasattr(family, "_shape_info"):  # a user's own subclass
        names = (family.shapes or "").replace(",", " ").split()
        is_positive = type(family)._argcheck.__qualname__ == "rv_generic._argcheck"
        return dict.fromkeys(names, POSITIVE if is_positive else REAL)
    shapes = {}
    for shape in family._shape_info():
        (low, high), (has_low, has_high) = map(float, shape.endpoints), shape.inclusive
        closed = (has_low or low == -np.inf) and (has_high or high == np.inf)
        shapes[shape.name] = Interval(low, high, closed, bool(shape.integrality))
    return shapes


def _number(value: Any, name: str, domain: Interval) -> float:
    if (number := as_floats(value, name)).ndim:
        raise ValueError(f"{name} fixes the model, so it must be one number, not an array")
    require(domain.contains(number), number, name, domain.rule)
    return float(number)


def _trials(family: Any, ranges: dict[str, Interval], fixed: dict[str, float]) -> dict[str, Array]:
    """Give values of the other parameters that SciPy accepts together with the fixed ones."""
    rng = np.random.default_rng(0)
    trials = {key: rng.permutation(probes(side)) for key, side in ranges.items() if key not in fixed}
    low = family.support(**trials, **fixed)[0]
    if np.isnan(low).all():
        raise ValueError(f"SciPy holds {fixed} to be invalid for {family.name}")
    return {key: column[~np.isnan(low + 0 * column)] for key, column in trials.items()}


def _draws(family: Any, is_circular: bool, n: int, rng: np.random.Generator, /, **params: float) -> Array:
    return family.rvs(**params, size=n, random_state=rng)
