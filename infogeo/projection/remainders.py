"""KL between a distribution p and the points q of a model: KL(p, q) for "m", KL(q, p) for "e"."""

import contextlib
import math

import numpy as np

from infogeo.core.boxes import union
from infogeo.core.crossing import Crossing
from infogeo.core.expectation import Integral, Rows, taker
from infogeo.core.model import Model
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.families.bases import marked_support
from infogeo.families.independent import Independent
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.normal import Normal
from infogeo.families.product import Product
from infogeo.numerics import Array, cholesky
from infogeo.numerics.arrays import block_diagonal, joined, length
from infogeo.numerics.jacobians import jacobian
from infogeo.projection.objectives import Objective

# The search counts in the root of this, so it aims at 1e-12 in the Fisher metric.
_WEIGHT = 1e-4


def ambient(p: Point) -> Point:
    return Point(*p.model._ambient(p._state), p.batch_shape, p._labels)


def normal_moments(p: Point) -> tuple[Array, Array] | None:
    """Give the mean vector and the covariance, if p is normal in whatever model."""
    model, state = p.model._ambient(p._state)
    if isinstance(model, Product):
        parts = [normal_moments(Point(m, own, p.batch_shape)) for m, own in model._each(state)]
        if not all(parts):
            return None
        means, covs = zip(*filter(None, parts), strict=True)
        return joined(*means), block_diagonal(covs)
    if isinstance(model, Independent):
        model, state = model._towards(MultivariateNormal(model.layout[0]), state)
    if type(model) is Normal:
        return state[0][..., None], state[1][..., None, None] ** 2
    return (state[0], state[1]) if isinstance(model, MultivariateNormal) else None


def marginals(p: Point, onto: Model, kind: str) -> list[Point] | None:
    """Give a law for each factor of a product, if those can be projected one by one."""
    if not isinstance(onto, Product):
        return None
    parts = list(p.model.split(p)) if isinstance(p.model, Product) else []
    if isinstance(p.model, Independent) and len(p.model.layout) == 1:
        whole = Point(p.model.factor, p._state, p.batch_shape + p.model.layout)
        parts = [whole[..., i] for i in range(p.model.layout[0])]
    shapes = [factor.support.shape for factor in onto.factors]
    if [part.model.support.shape for part in parts] == shapes:
        return parts
    is_mean_field = all(type(factor) in (Normal, MultivariateNormal) for factor in onto.factors)
    if not (kind == "m" or is_mean_field) or not (moments := normal_moments(p)):
        return None
    (mean, cov), parts = moments, []

    def form(matrix: Array) -> Array:  # the mean field has the blocks of the precision
        return matrix if kind == "m" else cholesky.precision(cholesky.factor(matrix))

    whole_form = form(cov)
    for shape, run in zip(shapes, onto._runs(lambda m: math.prod(m.support.shape)), strict=True):
        centre, block = mean[..., run], form(whole_form[..., run, run])
        single = Normal()(centre[..., 0], np.sqrt(block[..., 0, 0]))
        parts.append(MultivariateNormal(shape[0])(centre, block) if shape else single)
    return parts


def _in_one_model(p: Point, q: Point) -> list[Point] | None:
    pair = [ambient(p), ambient(q)]
    if pair[0].model == pair[1].model:
        return pair
    if not ((first := normal_moments(p)) and (second := normal_moments(q))):
        return None
    return [MultivariateNormal(mean.shape[-1])(mean, cov) for mean, cov in (first, second)]


def remainder(p: Point, q: Point, kind: str) -> Array:
    """Give the divergence, for one p or for batches of one shape."""
    if pair := _in_one_model(p, q):
        first, second = pair if kind == "m" else pair[::-1]
        return first.model._kl(first._state, second._state)
    p, q = ambient(p), ambient(q)
    if isinstance(q.model, Product) and (parts := marginals(p, q.model, kind)):
        pairs = zip(parts, q.model.split(q), strict=True)
        total = np.sum([remainder(*pair, kind) for pair in pairs], axis=0)
        if not isinstance(p.model, MultivariateNormal):
            return total
        return total + remainder(p, Product(*(part.model for part in parts))(*parts), kind)
    if p.batch_shape:
        values = [remainder(p[i], q[i], kind) for i in np.ndindex(p.batch_shape)]
        return np.reshape(values, p.batch_shape)
    first, second = (p, q) if kind == "m" else (q, p)
    route = Crossing(first.model, second.model)
    route._space = union(marked_support(p), q.model.support)
    return route._kl(first._state, second._state)


class Remainder(Objective):
    """The divergence as a function of q, the same for each of `count` starts."""

    def __init__(self, p: Point, model: Model, kind: str, count: int) -> None:
        super().__init__(model, np.ones(count), np.ones(count), np.full(count, _WEIGHT))
        self._p, self._kind = p, kind

    def _value(self, state: State, rows: Array) -> Array:
        return remainder(self._p, Point(self.model, state, rows.shape), self._kind)

    def _gradient(self, state: State, rows: Array) -> Array:
        root, noise, _ = self.model._information(state)
        q, sizes = Point(self.model, state, rows.shape), length(root, -2)
        if not _in_one_model(self._p, q):
            with contextlib.suppress(ConvergenceError, ValueError):
                if np.isfinite(gradient := self._integrated(q, 1e-13 * sizes + noise)).all():
                    return gradient
        x, here = q.coords(), self._value(state, rows)[:, None, None]

        def change(near: Array, owners: Array) -> Array:
            return self.value(near, rows[owners])[:, None, None] - here[owners]

        steps = np.where(sizes > 0, 1e-4 / sizes, 1e-4)
        return jacobian(change, x, self.ends, here, steps).values[..., 0, 0]

    def _integrated(self, q: Point, floors: Array) -> Array:
        """Give −E_p score, or E_q[score·log(q/p)], to floors that allow for a noisy score."""
        p, model, at = self._p, self.model, taker(q.model, q._state, q.batch_shape)

        def ingredients(index: tuple[Array, ...], x: Array) -> Rows:
            logs = p.model._log_density(p._state, x), model._log_density(at(index), x)
            return [*logs, *np.moveaxis(model._score(at(index), x), -1, 0)]

        def combine(_: tuple[Array, ...], rows: Array) -> tuple[Rows, Rows]:
            log_p, log_q = rows[:2]
            logs, factor = (log_p, -1) if self._kind == "m" else (log_q, log_q - log_p)
            return [logs], [*np.where(logs > -np.inf, factor * rows[2:], 0)]

        space = union(marked_support(p), model.support)
        integral = Integral(space, q.batch_shape, ingredients, combine)
        logs, means = integral.values((1, model.dim), [0.0, *floors.T])
        return np.where(abs(logs) < 1e-8, means, np.nan)
