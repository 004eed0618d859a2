"""The two straight lines between any two distributions: in the density, and in its logarithm."""

from functools import partial
from typing import Any

import numpy as np

from infogeo.core import expectation
from infogeo.core.boxes import intersection, union
from infogeo.core.crossing import Crossing
from infogeo.core.domains import UNIT, Domain
from infogeo.core.exponential import ExponentialModel
from infogeo.core.manifold import Manifold
from infogeo.core.model import Model
from infogeo.core.natural import NaturalModel
from infogeo.core.point import Point, State, paired
from infogeo.families.affine import Subfamily
from infogeo.families.bases import marked_support
from infogeo.families.homemade import ExponentialFamily
from infogeo.families.mixture_geometry import Mixtures
from infogeo.families.scipy_twins import as_single_point
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import matrix, vector
from infogeo.numerics.quadrature import TOLERANCE


def mixture_segment(a: Any, b: Any) -> Model:
    """Give the model of the mixtures (1 − t)·a + t·b, for t in [0, 1].

    Its Fisher information is ∫ (b − a)²/p, by quadrature. At t = 0 that is Pearson's χ², which
    may be infinite.

    Parameters
    ----------
    a, b : Point or SciPy distribution
        Two single distributions on one sample space.

    Examples
    --------
    >>> from scipy import stats
    >>> segment = ig.mixture_segment(stats.uniform(0, 1), stats.uniform(1, 1))
    >>> segment(t=0.2).pdf([0.5, 1.5])
    array([0.8, 0.2])
    >>> ig.fisher(segment(t=0.2))
    array([[6.25]])
    """
    return MixtureSegment(*_ends(a, b))


def exponential_segment(a: Any, b: Any) -> ExponentialModel:
    """Give the exponential family of a^(1 − t)·b^t, normalised, with S = log(b/a) and θ = t.

    It goes on beyond [0, 1] for as long as that can be normalised. It lives where a and b are both
    positive, so if their supports differ, its ends are a and b cut to the part that they share.

    Parameters
    ----------
    a, b : Point or SciPy distribution
        Two single distributions on one sample space.

    Examples
    --------
    >>> from scipy import stats
    >>> segment = ig.exponential_segment(stats.norm(), stats.laplace())
    >>> print(f"{segment(t=0.5).pdf(0):.9f}")
    0.458176410
    """
    a, b = _ends(a, b)
    if a.model == b.model and isinstance(a.model, ExponentialModel):
        with np.errstate(all="ignore"):
            is_inside = np.isfinite([a.model._theta(a._state), a.model._theta(b._state)]).all()
        if is_inside:
            return ExponentialChord(a, b)
    return ExponentialSegment(a, b)


def _ends(a: Any, b: Any) -> tuple[Point, Point]:
    a, b = as_single_point(a, "a"), as_single_point(b, "b")
    b, _ = paired(a, b, across_models=True)
    union(a.model.support, b.model.support)  # which checks that they are on one sample space
    if a == b:
        raise ValueError("a and b are the same distribution, so there is no segment between them")
    return a, b


def _log_densities(a: Point, b: Point, x: Array) -> tuple[Array, Array]:
    return a.model._log_density(a._state, x), b.model._log_density(b._state, x)


def _log_ratio(a: Point, b: Point, x: Array) -> Array:
    log_a, log_b = _log_densities(a, b, x)
    return log_b - log_a


def _score(t: Array, rest: Array, log_a: Array, log_b: Array) -> Array:
    """Give (b − a)/(rest·a + t·b), in units of the larger of a and b."""
    gap, sign = -abs(log_b - log_a), np.sign(log_b - log_a)
    large, small = np.where(sign > 0, t, rest), np.where(sign > 0, rest, t)
    return -sign * np.expm1(gap) / (large + small * np.exp(gap))


class MixtureSegment(Model):
    """The model that `mixture_segment` gives."""

    parameters = {"t": UNIT}
    a: Point
    b: Point
    _support: Domain

    def __init__(self, a: Point, b: Point) -> None:
        self._fix(a=a, b=b)
        vars(self).update(_support=union(marked_support(a), marked_support(b)))

    @property
    def support(self) -> Domain:
        return self._support

    def _logpdf(self, state: State, x: Array) -> Array:
        t, (log_a, log_b) = state[0], _log_densities(self.a, self.b, x)
        first = np.where(t < 1, np.log1p(-t) + log_a, -np.inf)
        return np.logaddexp(first, np.where(t > 0, np.log(t) + log_b, -np.inf))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        is_b = rng.random(shape) < state[0]
        from_a, from_b = (p.sample(m.sum(), rng=rng) for p, m in ((self.a, ~is_b), (self.b, is_b)))
        x = np.empty(shape + self.support.shape, np.result_type(from_a, from_b))
        x[~is_b], x[is_b] = from_a, from_b
        return x

    def _score(self, state: State, x: Array) -> Array:
        return vector(_score(state[0], 1 - state[0], *_log_densities(self.a, self.b, x)))

    def _score_moments(self, t: Array, rest: Array, with_third: bool = False) -> expectation.Rows:
        """Give log F, and then E[score³]/F if it is wanted; NaN where they are not found.

        `rest` is 1 − t, which may be too small for t to show.
        """

        def combine(index: tuple[Array, ...], rows: Array) -> tuple[list[Array], list[Array]]:
            (log_a, log_b), share, other = rows, t[index], rest[index]
            score, top = _score(share, other, log_a, log_b), np.maximum(log_a, log_b)
            log_gap = top + np.log(-np.expm1(-abs(log_b - log_a)))
            log_p = np.logaddexp(np.log(other) + log_a, np.log(share) + log_b)
            log_terms = np.where(top == -np.inf, -np.inf, 2 * log_gap - log_p)
            return [log_terms, log_a, log_b], [
                np.where(log_terms == -np.inf, 0, score)
            ] * with_third

        integral = expectation.Integral(
            self.support, t.shape, lambda _, x: _log_densities(self.a, self.b, x), combine
        )
        logs, means = integral.values((3, int(with_third)), (expectation.NOISE_FLOOR,))
        is_whole = (abs(logs[..., 1:]) < 10 * TOLERANCE).all(axis=-1)
        return [
            np.where(is_whole, row, np.nan) for row in (logs[..., 0], *np.moveaxis(means, -1, 0))
        ]

    def _fisher(self, state: State) -> Array:
        t = state[0]
        value, inside = np.zeros(t.shape), (t > 0) & (t < 1)
        value[inside] = np.exp(self._score_moments(t[inside], 1 - t[inside])[0])
        if np.isnan(value).any():
            expectation.refuse(np.isnan(value), "fisher")
        # At an end the score is unbounded, and the other density may have mass where p has none.
        for end, p, other in ((0, self.a, self.b), (1, self.b, self.a)):
            if (t == end).any():
                route = p.model if p.model == other.model else Crossing(other.model, p.model)
                gap = route._bhattacharyya(other._state, p._state, np.array(2.0))
                value[t == end] = np.expm1(-gap)
        return matrix((value,))

    @property
    def _manifold(self) -> Manifold:
        return Mixtures(self)

    def _noise_floor(self, p: State, q: State) -> Array:
        return expectation.NOISE_FLOOR * (q[0] - p[0]) ** 2

    def _log_ratio(self, p: State, q: State, x: Array) -> Array:
        return np.log1p((q[0] - p[0]) * self._score(p, x)[..., 0])


class ExponentialChord(Subfamily):
    """The model that `exponential_segment` gives between two points of one exponential family."""

    a: Point
    b: Point
    _name = "ExponentialSegment"

    def __init__(self, a: Point, b: Point) -> None:
        model = a.model
        assert isinstance(model, ExponentialModel)
        super().__init__(model, b.theta - a.theta, a, names=["t"], start=0.5)
        self._fix(a=a, b=b)

    __repr__ = Model.__repr__

    def _parent_state(self, alpha: Array) -> State:
        return self.parent._e_geodesic(self.a._state, self.b._state, alpha[..., 0])

    def _statistic(self, x: Array) -> Array:
        return vector(_log_ratio(self.a, self.b, x))

    def _psi(self, alpha: Array, state: State) -> Array:
        t = alpha[..., 0]
        is_end = (t == 0) | (t == 1)
        gap = self.parent._bhattacharyya(self.b._state, self.a._state, np.where(is_end, 0.5, t))
        return np.where(is_end, 0, -gap)

    def _mean(self, state: State) -> Array:
        kl = self.parent._kl
        return vector(kl(state, self.a._state) - kl(state, self.b._state))

    _starts, _invert = NaturalModel._starts, NaturalModel._invert


class ExponentialSegment(ExponentialFamily):
    """The model that `exponential_segment` gives, unless both ends are in one family."""

    a: Point
    b: Point

    def __init__(self, a: Point, b: Point) -> None:
        vars(self).update(a=a, b=b)  # which the base needs when it is tried
        shared = intersection(marked_support(a), marked_support(b))
        if shared is None:
            raise ValueError("a and b share no support, so a^(1 − t)·b^t is zero everywhere")
        super().__init__(partial(_log_ratio, a, b), self._log_a, shared, names=["t"], start=0.5)
        self._fix(a=a, b=b)

    __repr__ = Model.__repr__

    def _log_a(self, x: Array) -> Array:
        log_a, log_b = _log_densities(self.a, self.b, x)
        return np.where(log_b > -np.inf, log_a, -np.inf)

    # Far out, log a + t·(log b − log a) would lose log b in the rounding of log a.

    def _ingredients(self, x: Array) -> expectation.Rows:
        return _log_densities(self.a, self.b, x)

    def _combine(self, theta: Array, rows: Array) -> tuple[Array, Array]:
        t, (log_a, log_b) = theta[..., 0], rows
        exponent = (1 - t) * log_a + t * log_b
        return np.where(np.minimum(log_a, log_b) == -np.inf, -np.inf, exponent), rows[1:] - rows[:1]
