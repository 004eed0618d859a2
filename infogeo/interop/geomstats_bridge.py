"""Our models as spaces of geomstats, and our points as its arrays."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import POSITIVE
from infogeo.core.inputs import as_floats
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import Point
from infogeo.families.beta import Beta
from infogeo.families.binomial import Binomial
from infogeo.families.categorical import Categorical
from infogeo.families.centered_normal import CenteredNormal
from infogeo.families.dirichlet import Dirichlet
from infogeo.families.exponential import Exponential
from infogeo.families.gamma import Gamma
from infogeo.families.geometric import Geometric
from infogeo.families.multinomial import Multinomial
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.normal import Normal
from infogeo.families.poisson import Poisson
from infogeo.families.product import Product
from infogeo.numerics import Array
from infogeo.numerics.arrays import joined, vector


def to_geomstats(model: Model) -> Any:
    """Give a model as a geomstats `Manifold`, equipped with the Fisher metric of this library.

    Its points are arrays in the ``"params"`` chart: ``p.coords()``, and ``model.from_coords``
    goes back. Its tangent vectors are components in an orthonormal frame, so that `TangentPCA`
    sees the Fisher metric: ``v.coords("orthonormal")``, and ``ig.Tangent(p, u, "orthonormal")``
    goes back. Its ``metric_matrix`` is therefore the identity.

    Raises
    ------
    ImportError
        Without the ``geomstats`` extra.

    Examples
    --------
    >>> space = ig.interop.to_geomstats(ig.Poisson())
    >>> from geomstats.learning.frechet_mean import FrechetMean
    >>> mean = FrechetMean(space).fit(ig.Poisson()(rate=[1, 9]).coords()).estimate_
    >>> space.model.from_coords(mean)
    Poisson(rate=4)
    """
    check_model_type(model, "model")
    try:
        with warnings.catch_warnings():
            # geomstats loads its backend by a protocol that Python has retired.
            warnings.filterwarnings("ignore", "BackendImporter", ImportWarning)
            from infogeo.interop.geomstats_space import ModelSpace
    except ImportError as error:
        raise ImportError(
            "to_geomstats needs geomstats, and a NumPy that it can run on: "
            'pip install "infogeo[geomstats]"'
        ) from error
    return ModelSpace(model)


def to_geomstats_array(p: Point, space: Any) -> Array:
    """Give points as an array of a geomstats space, shape (*batch, *space.shape).

    Parameters
    ----------
    p : Point
    space : geomstats Manifold
        One from `to_geomstats`, or a family of ``geomstats.information_geometry``.

    Examples
    --------
    geomstats knows a Gamma by its shape and its mean.

    >>> from geomstats.information_geometry.gamma import GammaDistributions
    >>> ig.interop.to_geomstats_array(ig.Gamma()(shape=6, rate=2), GammaDistributions())
    array([6., 3.])
    """
    layout = _layout(space)
    layout.model._check_member(p, "p")
    return layout.write(p)


def from_geomstats_array(values: ArrayLike, space: Any) -> Point:
    """Give the points that an array of a geomstats space stands for, as one batch.

    Parameters
    ----------
    values : array_like, shape (*batch, *space.shape)
    space : geomstats Manifold
        One from `to_geomstats`, or a family of ``geomstats.information_geometry``. Its diagonal
        normals become a `Product` of normals.

    Examples
    --------
    >>> from geomstats.information_geometry.gamma import GammaDistributions
    >>> ig.interop.from_geomstats_array([6, 3], GammaDistributions())
    Gamma(shape=6, rate=2)
    """
    layout, shape = _layout(space), as_floats(values, "values").shape
    if shape[-len(space.shape) :] != space.shape:
        expected = ", ".join(map(str, space.shape))
        raise ValueError(f"values must have shape (..., {expected}), not {shape}")
    return layout.read(values)


class _Layout(NamedTuple):
    """A model, and how a space holds its points."""

    model: Model
    write: Callable[[Point], Array]
    read: Callable[[Any], Point]


def _as_coords(model: Model) -> _Layout:
    return _Layout(model, Point.coords, model.from_coords)


def _as_its_parameter(model: Model) -> _Layout:
    return _Layout(model, lambda p: np.array(*p.params.values()), model)


def _shape_and_mean() -> _Layout:
    def swapped(values: Array) -> Array:  # the mean is shape/rate, and the rate shape/mean
        return vector(values[..., 0], values[..., 0] / values[..., 1])

    def read(values: ArrayLike) -> Point:
        return Gamma().from_coords(swapped(POSITIVE.checked(as_floats(values, "values"), "values")))

    return _Layout(Gamma(), lambda p: swapped(p.coords()), read)


def _mean_and_whole_cov(d: int) -> _Layout:
    def write(p: Point) -> Array:
        return joined(p.params["mean"], p.params["cov"].reshape(*p.batch_shape, d * d))

    def read(values: ArrayLike) -> Point:
        mean, cov = np.split(as_floats(values, "values"), [d], axis=-1)
        return MultivariateNormal(d)(mean, cov.reshape(*mean.shape, d))

    return _Layout(MultivariateNormal(d), write, read)


def _means_and_variances(d: int) -> _Layout:
    model = Product(*[Normal()] * d)

    def read(values: ArrayLike) -> Point:
        means, variances = np.split(as_floats(values, "values"), 2, axis=-1)
        pairs = vector(means, np.sqrt(POSITIVE.checked(variances, "variances")))
        return model.from_coords(pairs.reshape(*means.shape[:-1], 2 * d))

    return _Layout(model, lambda p: joined(p.coords()[..., ::2], p.coords()[..., 1::2] ** 2), read)


# By the name of the space's class.
_LAYOUTS: dict[str, Callable[[Any], _Layout]] = {
    "ModelSpace": lambda space: _as_coords(space.model),
    "BetaDistributions": lambda _: _as_coords(Beta()),
    "BinomialDistributions": lambda space: _as_coords(Binomial(space.n_draws)),
    "CategoricalDistributions": lambda space: _as_its_parameter(Categorical(space.dim + 1)),
    "CenteredNormalDistributions": lambda space: _as_its_parameter(CenteredNormal(space.n)),
    "DiagonalNormalDistributions": lambda space: _means_and_variances(space.sample_dim),
    "DirichletDistributions": lambda space: _as_coords(Dirichlet(space.dim)),
    "ExponentialDistributions": lambda _: _as_coords(Exponential()),
    "GammaDistributions": lambda _: _shape_and_mean(),
    "GeneralNormalDistributions": lambda space: _mean_and_whole_cov(space.sample_dim),
    "GeometricDistributions": lambda _: _as_coords(Geometric()),
    "MultinomialDistributions": lambda s: _as_its_parameter(Multinomial(s.dim + 1, s.n_draws)),
    "PoissonDistributions": lambda _: _as_coords(Poisson()),
    "UnivariateNormalDistributions": lambda _: _as_coords(Normal()),
}


def _layout(space: Any) -> _Layout:
    for kind in type(space).__mro__:
        if kind.__name__ in _LAYOUTS:
            return _LAYOUTS[kind.__name__](space)
    raise TypeError(
        "space must come from to_geomstats, or be a family of geomstats.information_geometry "
        f"such as GammaDistributions(), not {space!r}"
    )
