"""The families that SciPy has too."""

import contextlib
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from infogeo.core.foreign import as_point
from infogeo.core.point import Point
from infogeo.core.scipy_forms import frozen, scipy_classes, unpacked
from infogeo.families.bernoulli import Bernoulli
from infogeo.families.beta import Beta
from infogeo.families.binomial import Binomial
from infogeo.families.categorical import Categorical
from infogeo.families.dirichlet import Dirichlet
from infogeo.families.exponential import Exponential
from infogeo.families.gamma import Gamma
from infogeo.families.geometric import Geometric
from infogeo.families.inverse_gamma import InverseGamma
from infogeo.families.inverse_gaussian import InverseGaussian
from infogeo.families.log_normal import LogNormal
from infogeo.families.multinomial import Multinomial
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.negative_binomial import NegativeBinomial
from infogeo.families.normal import Normal
from infogeo.families.poisson import Poisson
from infogeo.families.von_mises import VonMises
from infogeo.families.wishart import Wishart
from infogeo.numerics import Array

# By SciPy's names for the family and its arguments. One that is not named must have its default.
_OF_NUMBERS: dict[str, Callable[..., Point]] = {
    "norm": lambda loc, scale: Normal()(loc, scale),
    "expon": lambda scale: Exponential()(1 / scale),
    "gamma": lambda a, scale: Gamma()(a, 1 / scale),
    "erlang": lambda a, scale: Gamma()(a, 1 / scale),
    "chi2": lambda df, scale: Gamma()(df / 2, 0.5 / scale),
    "beta": lambda a, b: Beta()(a, b),
    "lognorm": lambda s, scale: LogNormal()(np.log(scale), s),
    "invgamma": lambda a, scale: InverseGamma()(a, scale),
    "invgauss": lambda mu, scale: InverseGaussian()(mu * scale, scale),
    "wald": lambda scale: InverseGaussian()(scale, scale),
    "vonmises": lambda kappa, loc: VonMises()(loc, kappa),
    "poisson": lambda mu: Poisson()(mu),
    "bernoulli": lambda p: Bernoulli()(p),
    "geom": lambda p: Geometric()(p),
    "binom": lambda n, p: Binomial(_count(n))(p),
    "nbinom": lambda n, p: NegativeBinomial(_shared(n))(p),
}
_OF_ARRAYS: dict[str, Callable[[Any], Point]] = {
    "multivariate_normal_frozen": lambda d: MultivariateNormal(d.dim)(d.mean, d.cov),
    "dirichlet_frozen": lambda d: Dirichlet(len(d.alpha))(d.alpha),
    "multinomial_frozen": lambda d: Multinomial(d.p.shape[-1], _count(d.n))(
        d.p + np.zeros((*np.shape(d.n), 1))
    ),
    "wishart_frozen": lambda d: Wishart(d.dim)(d.df, d.scale),
}
_DEFAULTS = {"loc": 0, "scale": 1}


def from_scipy(distribution: Any) -> Point:
    """Give the point that is the same as a distribution of `scipy.stats`, or a batch of them.

    It takes frozen distributions and the newer random variables, such as ``stats.Normal()`` and
    those of ``stats.make_distribution``.

    Raises
    ------
    ValueError
        If no family matches exactly, as with a shifted gamma. Divergences, segments and
        `ExponentialFamily` take such a distribution as it is.

    Examples
    --------
    >>> from scipy import stats
    >>> ig.from_scipy(stats.gamma(2, scale=[0.5, 0.1]))
    Gamma(shape=[2, 2], rate=[2, 10])
    """
    if not scipy_classes(distribution):
        raise TypeError(f"distribution must be SciPy's, not {type(distribution).__name__}")
    distribution = frozen(distribution, "distribution")
    if type(distribution).__name__ in _OF_ARRAYS:
        return _OF_ARRAYS[type(distribution).__name__](distribution)
    family, given = unpacked(distribution)
    values = np.broadcast_arrays(*(np.asarray(value, float) for value in given.values()))
    arguments = dict(zip(given, values, strict=True))
    make = _maker(family)
    if make is None:
        _refuse(f"no family matches {getattr(family, 'name', None) or type(distribution).__name__}")
    takes = make.__code__.co_varnames[: make.__code__.co_argcount]
    for name in _DEFAULTS.keys() - takes:
        if (arguments.pop(name) != _DEFAULTS[name]).any():
            _refuse(f"no family matches {family.name} with {name} = {given[name]}")
    with np.errstate(all="ignore"):
        return make(**arguments)


def _maker(family: Any) -> Callable[..., Point] | None:
    from scipy import stats

    if type(family).__name__ == "rv_sample" and np.array_equal(family.xk, range(len(family.xk))):
        return lambda: Categorical(len(family.xk))(family.pk)
    # Anyone may give their own distribution one of these names, or cut one to other ends.
    if getattr(family, "name", None) not in _OF_NUMBERS:
        return None
    original = getattr(stats, family.name)
    is_original = (type(family), family.a, family.b) == (type(original), original.a, original.b)
    return _OF_NUMBERS[family.name] if is_original else None


def _refuse(reason: str) -> NoReturn:
    raise ValueError(
        f"{reason}; divergences, segments and ExponentialFamily take any univariate one as it is"
    )


def _shared(n: Array) -> float:
    if not np.size(n) or np.ptp(n):
        raise ValueError("n fixes the model, so it must be the same for the whole batch")
    return float(np.ravel(n)[0])


def _count(n: Array) -> int:
    if (count := _shared(n)) % 1:
        raise ValueError(f"n must be a whole number, not {count}")
    return int(count)


def as_single_point(value: Any, name: str) -> Point:
    """Take one distribution. One of SciPy's joins its family, if it has one."""
    if scipy_classes(value):
        with contextlib.suppress(ValueError):
            value = from_scipy(frozen(value, name))
    p = as_point(value, name)
    if p.batch_shape:
        raise ValueError(f"{name} must be one distribution, not a batch of shape {p.batch_shape}")
    return p
