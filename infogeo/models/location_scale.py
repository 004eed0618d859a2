"""One shape of noise, shifted and stretched: p(x) = f((x − loc)/scale)/scale."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from infogeo.core.domains import POSITIVE, REAL, Domain, Interval
from infogeo.core.information import Information
from infogeo.core.manifold import Manifold
from infogeo.core.model import Model
from infogeo.core.point import Point, State
from infogeo.core.scipy_forms import scipy_classes
from infogeo.core.supports import as_support
from infogeo.families.scipy_twins import as_single_point
from infogeo.models.density import DensityModel
from infogeo.models.location_scale_geometry import HalfPlane
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import vector
from infogeo.numerics.quantiles import middle_and_width


class Moved(Model):
    """Everything is found for loc = 0 and scale = 1, once, and then moved."""

    parameters: dict[str, Domain] = {"loc": REAL, "scale": POSITIVE}
    support: Domain = REAL
    _log_volume = np.inf

    @abstractmethod
    def _log_noise(self, z: Array) -> Array: ...

    @abstractmethod
    def _noise_score(self, z: Array) -> Array: ...

    @abstractmethod
    def _draw_noise(self, shape: Shape, rng: np.random.Generator) -> Array: ...

    @property
    @abstractmethod
    def _noise_entropy(self) -> Array | float: ...

    @property
    @abstractmethod
    def _noise_information(self) -> Information: ...

    @property
    @abstractmethod
    def _noise_skewness(self) -> Array: ...

    def _place(self, state: State) -> tuple[Array, Array]:
        given = dict(zip(self.parameters, state, strict=True))
        loc, scale = np.broadcast_arrays(given.get("loc", 0.0), given.get("scale", 1.0))
        return loc, scale

    def _logpdf(self, state: State, x: Array) -> Array:
        loc, scale = self._place(state)
        return self._log_noise((x - loc) / scale) - np.log(scale)

    def _score(self, state: State, x: Array) -> Array:
        loc, scale = self._place(state)
        return self._noise_score((x - loc) / scale) / scale[..., None]

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        loc, scale = self._place(state)
        return loc + scale * self._draw_noise(shape, rng)

    def _guess(self, x: Array, weights: Array) -> Array:
        """Match the median and the quartiles to those of the noise."""
        z = self._draw_noise((256, 1), np.random.default_rng(0))
        if "loc" not in self.parameters:
            size, usual = (middle_and_width(abs(a), w) for a, w in ((x, weights), (z, 1 + 0 * z)))
            return vector(np.add(*size) / np.add(*usual))
        (middle, width), (origin, unit) = (
            middle_and_width(x, weights),
            middle_and_width(z, 1 + 0 * z),
        )
        scale = width / unit if self.dim == 2 else 1.0
        return vector(middle - scale * origin, scale)[:, : self.dim]

    def _entropy(self, state: State) -> Array:
        return self._noise_entropy + np.log(self._place(state)[1])

    def _information(self, state: State) -> Information:
        (root, floors, scatter), scale = self._noise_information, self._place(state)[1][..., None]
        return Information(root / scale[..., None], floors / scale, scatter)

    def _fisher(self, state: State) -> Array:
        return self._information(state).matrix

    def _skewness(self, state: State, axes: Array) -> Array:
        axes = axes / self._place(state)[1][..., None, None]
        return np.einsum("abc,...ia,...jb,...kc->...ijk", self._noise_skewness, axes, axes, axes)

    @property
    def _manifold(self) -> Manifold:
        return HalfPlane(self) if self.dim == 2 else super()._manifold

    def _log_root_det(self, state: State) -> Array:
        unit = np.linalg.slogdet(self._noise_information.root).logabsdet
        return unit - self.dim * np.log(self._place(state)[1])

    def _from_origin(self, p: State, q: State) -> tuple[State, State]:
        """Move both so that the narrower is the noise itself, which quadrature cannot miss."""
        (loc_p, scale_p), (loc_q, scale_q) = self._place(p), self._place(q)
        origin, unit = np.where(scale_p <= scale_q, loc_p, loc_q), np.minimum(scale_p, scale_q)

        def moved(loc: Array, scale: Array) -> State:
            values = {"loc": (loc - origin) / unit, "scale": scale / unit}
            return tuple(values[name] for name in self.parameters)

        return moved(loc_p, scale_p), moved(loc_q, scale_q)

    def _kl(self, p: State, q: State) -> Array:
        return super()._kl(*self._from_origin(p, q))

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return super()._bhattacharyya(*self._from_origin(p, q), order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        return super()._jensen_shannon(*self._from_origin(p, q))


class LocationScale(Moved):
    """Any noise, shifted and stretched: p(x) = f((x − loc)/scale)/scale.

    F is a constant matrix over scale². One quadrature finds it for the whole model.

    Parameters
    ----------
    noise : Point, SciPy distribution or callable
        The density f, on the whole line. A function takes a vector z and gives log f(z).

    Examples
    --------
    >>> from scipy import stats
    >>> gumbel = ig.LocationScale(stats.gumbel_r())
    >>> ig.fisher(gumbel(loc=10, scale=1)).round(6)
    array([[ 1.      , -0.422784],
           [-0.422784,  1.823681]])
    """

    _origin: Point  # the noise, in a model that has the same parameters

    def __init__(self, noise: Any, *, support: Any = None) -> None:
        if isinstance(noise, Point) or scipy_classes(noise):
            if support is not None:
                raise TypeError("support goes with a function; a distribution has its own")
            noise = as_single_point(noise, "noise")
            space, log_noise = noise.model.support, partial(noise.model._log_density, noise._state)
        elif callable(noise):
            space, log_noise = as_support(REAL if support is None else support), noise
        else:
            raise TypeError(f"noise must be a distribution or a log-density, not {noise!r}")
        if type(space) is not Interval or space.integer or space.shape:
            raise ValueError(f"noise must be one continuous number, but it is {space.rule}")
        if {space.low, space.high} - {-np.inf, np.inf, *[0] * ("loc" not in self.parameters)}:
            raise ValueError(
                f"the noise is {space.rule}, so the support would move with the parameters; it "
                "must fill the line, or for Scale a half-line from 0"
            )
        self._fix(_noise=noise, support=Interval(space.low, space.high, space.closed))
        standard = DensityModel(partial(_moved, log_noise), self.parameters, space, broadcasts=True)
        origin = standard(**{name: float(name == "scale") for name in self.parameters})
        vars(self).update(_origin=origin)
        with np.errstate(all="ignore"):
            standard._tally(origin.coords()[None], only_check=True)

    _noise: Any

    def __repr__(self) -> str:
        noise = getattr(self._noise, "__name__", self._noise)
        return f"{self._name}({noise})"

    def _log_noise(self, z: Array) -> Array:
        return self._origin.model._logpdf(self._origin._state, z)

    def _noise_score(self, z: Array) -> Array:
        return self._origin.model._score(self._origin._state, z)

    def _draw_noise(self, shape: Shape, rng: np.random.Generator) -> Array:
        source = self._noise if isinstance(self._noise, Point) else self._origin
        return source.sample(int(np.prod(shape)), rng=rng).reshape(shape)

    @cached_property
    def _noise_entropy(self) -> Array:
        return self._origin.entropy()

    @cached_property
    def _noise_information(self) -> Information:
        return self._origin.model._information(self._origin._state)

    @cached_property
    def _noise_skewness(self) -> Array:
        return self._origin.model._skewness(self._origin._state, np.eye(self.dim))


class Location(LocationScale):
    """Any noise, shifted: p(x) = f(x − loc). F is a constant. See `LocationScale`.

    Examples
    --------
    >>> ig.fisher(ig.Location(ig.Normal()(mean=0, sd=0.5))(loc=7)).round(9)
    array([[4.]])
    """

    parameters = {"loc": REAL}


class Scale(LocationScale):
    """Any noise, stretched: p(x) = f(x/scale)/scale. F is a constant over scale².

    The noise is as in `LocationScale`, but it may also lie on a half-line from 0. With a function,
    say so by ``support=(0, np.inf)``.

    Examples
    --------
    >>> ig.fisher(ig.Scale(lambda z: -z, support=(0, np.inf))(scale=0.5)).round(9)
    array([[4.]])
    """

    parameters = {"scale": POSITIVE}


def _moved(
    log_noise: Callable[[Array], Array], x: Array, loc: Any = 0.0, scale: Any = 1.0
) -> Array:
    return log_noise((x - loc) / scale) - np.log(scale)
