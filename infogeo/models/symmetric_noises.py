"""Location–scale models whose Fisher matrices have closed forms."""

import math
from abc import abstractmethod
from types import ModuleType
from typing import Any

import numpy as np

from infogeo.core.domains import as_number
from infogeo.core.information import ROUNDING, Information
from infogeo.core.point import State
from infogeo.models.location_scale import Moved
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import vector
from infogeo.numerics.compiled import elementwise
from infogeo.numerics.logs import exp_gap, log_gap
from infogeo.numerics.quantiles import mean_deviation, quantiles


class _Symmetric(Moved):
    # The diagonal of F at scale 1. Symmetry makes the rest zero.
    _diagonal: tuple[float, float]
    # The entries of T for (loc, loc, scale) and for scale alone.
    _cubes: tuple[float, float]

    @abstractmethod
    def _pull(self, z: Array) -> Array:
        """Give −d log f/dz."""

    def _noise_score(self, z: Array) -> Array:
        pull = self._pull(z)
        return vector(pull, z * pull - 1)

    @property
    def _noise_information(self) -> Information:
        sizes = np.sqrt(self._diagonal)
        return Information(np.diag(sizes), ROUNDING * sizes)

    @property
    def _noise_skewness(self) -> Array:
        mixed, own = self._cubes
        return np.array([[[0, mixed], [mixed, 0]], [[mixed, 0], [0, own]]])

    def _fisher(self, state: State) -> Array:
        scale = self._place(state)[1][..., None, None]
        return np.diag(self._diagonal) / scale / scale


class Student(_Symmetric):
    """Student's t, shifted and stretched: f(z) ∝ (1 + z²/df)^(−(df + 1)/2), z = (x − loc)/scale.

    F = diag(df + 1, 2·df) / ((df + 3)·scale²).

    Parameters
    ----------
    df : float
        The degrees of freedom. To make them a parameter, use ``ScipyModel(scipy.stats.t)``.

    Examples
    --------
    >>> ig.fisher(ig.Student(5)(loc=0, scale=1))
    array([[0.75, 0.  ],
           [0.  , 1.25]])
    """

    df: float

    def __init__(self, df: float) -> None:
        self._fix(df=as_number(df, "df"))

    @property
    def _diagonal(self) -> tuple[float, float]:  # type: ignore[override]
        return (self.df + 1) / (self.df + 3), 2 * self.df / (self.df + 3)

    @property
    def _cubes(self) -> tuple[float, float]:  # type: ignore[override]
        df, shared = self.df, 2 * (self.df - 1) / (self.df + 3) / (self.df + 5)
        return shared * (df + 1), shared * 4 * df

    def _log_noise(self, z: Array) -> Array:
        from scipy.special import poch

        peak = math.log(poch(self.df / 2, 0.5) / math.sqrt(math.pi * self.df))
        return peak - (self.df + 1) / 2 * _log1p_square(z / math.sqrt(self.df))

    def _pull(self, z: Array) -> Array:
        return (self.df + 1) / (self.df / z + z)

    def _draw_noise(self, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.standard_t(self.df, shape)

    @property
    def _noise_entropy(self) -> float:
        from scipy import stats

        return float(stats.t.entropy(self.df))

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.t(self.df, *params)


class Cauchy(Student):
    """Cauchy distributions: p(x) = scale / (π·((x − loc)² + scale²)).

    F = I/2scale², and KL = log(1 + (Δloc² + Δscale²) / (4·scale_p·scale_q)) both ways.

    Examples
    --------
    >>> cauchy = ig.Cauchy()
    >>> print(f"{np.exp(ig.kl(cauchy(loc=0, scale=1), cauchy(loc=2, scale=1))):.12f}")
    2.000000000000
    """

    df = 1.0
    __init__ = Moved.__init__

    def _kl(self, p: State, q: State) -> Array:
        gap = np.hypot(p[0] - q[0], p[1] - q[1])
        return _log1p_square(gap / np.sqrt(p[1]) / np.sqrt(q[1]) / 2)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.cauchy(*params)


class Laplace(_Symmetric):
    """Laplace distributions: p(x) = exp(−|x − loc|/scale) / 2scale.

    F = I/scale². With r = scale_p/scale_q and u = |Δloc|/scale_p, KL = r·(u + exp(−u)) − 1 − log r.

    Examples
    --------
    >>> ig.fisher(ig.Laplace()(loc=0, scale=2))
    array([[0.25, 0.  ],
           [0.  , 0.25]])
    """

    _diagonal, _cubes = (1.0, 1.0), (0.0, 2.0)
    _noise_entropy = 1 + math.log(2)
    _guess_is_fit = True

    def _guess(self, x: Array, weights: Array) -> Array:
        median = quantiles(x, weights, [0.5])[0]
        return vector(median, mean_deviation(x, weights, median))

    def _log_noise(self, z: Array) -> Array:
        return -abs(z) - math.log(2)

    def _pull(self, z: Array) -> Array:
        return np.sign(z)

    def _draw_noise(self, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.laplace(size=shape)

    def _kl(self, p: State, q: State) -> Array:
        return _laplace_kl(*p, *q)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.laplace(*params)


class Logistic(_Symmetric):
    """Logistic distributions: p(x) = 1 / (4·scale·cosh²((x − loc)/2scale)).

    F = diag(3, π² + 3) / 9scale².

    Examples
    --------
    >>> ig.fisher(ig.Logistic()(loc=0, scale=1))
    array([[0.33333333, 0.        ],
           [0.        , 1.42995604]])
    """

    _diagonal = (1 / 3, (math.pi**2 + 3) / 9)
    _cubes = (1 / 3, math.pi**2 / 3)
    _noise_entropy = 2.0

    def _log_noise(self, z: Array) -> Array:
        return -abs(z) - 2 * np.log1p(np.exp(-abs(z)))

    def _pull(self, z: Array) -> Array:
        return np.tanh(z / 2)

    def _draw_noise(self, shape: Shape, rng: np.random.Generator) -> Array:
        return rng.logistic(size=shape)

    def _to_scipy(self, stats: ModuleType, *params: Array) -> Any:
        return stats.logistic(*params)


def _log1p_square(z: Array) -> Array:
    """Give log(1 + z²), even where z² is beyond float64."""
    size = abs(z)
    near = np.minimum(size, 1e100)
    return np.log1p(near * near) + 2 * np.log(np.maximum(size / 1e100, 1))


@elementwise
def _laplace_kl(loc_p: float, scale_p: float, loc_q: float, scale_q: float) -> float:
    gap = abs(loc_p - loc_q)
    u = gap / scale_p
    shift = scale_p * exp_gap(-u) if u < 1 else gap + scale_p * math.expm1(-u)
    return log_gap(scale_p, scale_q, scale_p - scale_q) + shift / scale_q
