"""Affine subfamilies of an exponential family, and affine changes of its statistic and origin."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.boxes import named
from infogeo.core.domains import REAL, Domain
from infogeo.core.exponential import ROUNDING, ExponentialModel, Summary
from infogeo.core.inputs import as_floats, require
from infogeo.core.labels import EVENT
from infogeo.core.manifold import Manifold
from infogeo.core.model import Model
from infogeo.core.natural import NaturalModel
from infogeo.core.point import Point, State
from infogeo.core.probes import check_minimal, probes
from infogeo.core.regions import listed_values
from infogeo.families.affine_geometry import Slice
from infogeo.families.cumulants import BySummation
from infogeo.numerics import Array, Shape


class Subfamily(NaturalModel):
    """The points θ = origin + directions·α of an exponential family, which form one again.

    Its natural coordinate is α, and its statistic is directionsᵀ·S + shift. With a square matrix
    it is the whole family under an affine change of statistic, and with none a change of origin.

    Parameters
    ----------
    parent : ExponentialModel
    directions : array_like, shape (parent.dim, dim) or (parent.dim,), optional
        Independent columns. The default is the identity.
    origin : Point or array_like, optional
        A point of `parent`, which becomes the base g, so that ψ(0) = 0. Or a θ, which may lie
        outside the domain, and tilts the base to g·exp(S·origin). The default is θ = 0.
    shift : array_like, shape (dim,), optional
    names, start : optional
        As for `ExponentialFamily`.

    Examples
    --------
    >>> normal = ig.Normal()
    >>> unit_variance = ig.Subfamily(normal, [1, 0], origin=normal(mean=0, sd=1), names=["mean"])
    >>> p = ig.fit(unit_variance, [2, 4]).point
    >>> p, unit_variance.to_parent(p)
    (Subfamily(mean=3), Normal(mean=3, sd=1))
    >>> ig.Subfamily(normal, [[2, 0], [0, 1]], shift=[0, -1]).statistic(3)
    array([6., 8.])
    """

    parent: ExponentialModel
    _directions: Array
    _origin: Array
    _shift: Array
    _base: Point | None

    def __init__(
        self,
        parent: ExponentialModel,
        directions: ArrayLike | None = None,
        origin: Point | ArrayLike | None = None,
        *,
        shift: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        if not isinstance(parent, ExponentialModel):
            raise TypeError(f"parent must be an exponential family, not {parent!r}")
        matrix = np.eye(parent.dim) if directions is None else _as_directions(directions, parent)
        self._declare(matrix.shape[1], names, start)
        offset = np.zeros(self._size) if shift is None else self._vector(shift, "shift")
        theta, base = np.zeros(parent.dim), None
        if isinstance(origin, Point):
            parent._check_member(origin, "origin")
            theta, base = origin.theta, origin
        elif origin is not None:
            theta = np.array(as_floats(origin, "origin"), ndmin=1)
        if theta.shape != (parent.dim,):
            raise ValueError(f"origin must be one point, or a θ of shape ({parent.dim},)")
        require(np.isfinite(theta), theta, "origin's θ", "finite")
        vars(self).update(_directions=matrix, _origin=theta, _shift=offset, _base=base)
        key = *(a.tobytes() for a in (matrix, theta, offset)), base, self._scalar_names
        self._fix(parent=parent, _key=key)

    def __repr__(self) -> str:
        return f"{self._name}({self.parent}, dim={self.dim})"

    @cached_property
    def support(self) -> Domain:
        """The set of possible observations."""
        return named(self.parent.support, self._base._labels.get(EVENT) if self._base else None)

    def to_parent(self, p: Point) -> Point:
        """Give the same distributions as points of `parent`.

        Examples
        --------
        >>> tilts = ig.Subfamily(ig.Gamma(), origin=ig.Gamma()(shape=2, rate=1))
        >>> tilts.to_parent(tilts(theta=[1, -4]))
        Gamma(shape=3, rate=5)
        """
        self._check_member(p, "p")
        return Point(self.parent, p._state[3:], p.batch_shape, p._labels)

    def from_parent(self, p: Point) -> Point:
        """Give the m-projection of a point of `parent`: the point itself, if it is in this family.

        Examples
        --------
        >>> exponentials = ig.Subfamily(ig.Gamma(), [0, -1], origin=[1, 0], names=["rate"])
        >>> exponentials.from_parent(ig.Gamma()(shape=3, rate=6))
        Subfamily(rate=2)
        """
        self.parent._check_member(p, "p")
        if self.dim == self.parent.dim:
            return self.from_theta(self._alpha(p.theta))
        with np.errstate(all="ignore"):
            return self.from_eta(self._mean(p._state))

    def _alpha(self, theta: Array) -> Array:
        return np.linalg.solve(self._directions, (theta - self._origin)[..., None])[..., 0]

    def _renamed(self, state: State) -> Array:
        """Give α or NaN, for points of a parent that has no more dimensions than this family."""
        is_valid = self.parent._is_valid(state)[..., None]
        return self._alpha(np.where(is_valid, self.parent._theta(state), np.nan))

    # A state is α, ψ and η, and then the parent's state.

    @property
    def _state_ndims(self) -> tuple[int, ...]:
        return (1, 0, 1, *self.parent._state_ndims)

    def _parent_state(self, alpha: Array) -> State:
        return self.parent._from_theta(self._origin + alpha @ self._directions.T)

    def _mean(self, state: State) -> Array:
        """Give the mean of this family's statistic, at a point of the parent."""
        return self.parent._eta(state) @ self._directions + self._shift

    def _psi(self, alpha: Array, state: State) -> Array:
        psi = self.parent._log_partition(state) + alpha @ self._shift
        if self._base is None:
            return psi
        # ψ less its value at the base is also a KL plus a tangent. The smaller terms round less.
        base = self._base._state
        at_base, kl = self.parent._log_partition(base), self.parent._kl(base, state)
        return np.where(kl < abs(at_base), kl + alpha @ self._mean(base), psi - at_base)

    def _state_of(self, theta: Array) -> State:
        state = self._parent_state(theta)
        is_valid = self.parent._is_valid(state)
        if self._base is not None and not is_valid.all():
            state = self.parent._choose(is_valid, state, self._base._state)
        return theta, np.where(is_valid, self._psi(theta, state), np.inf), self._mean(state), *state

    def _ambient(self, state: State) -> tuple[Model, State]:
        return self.parent._ambient(state[3:])

    def _starts(self) -> Iterator[Array]:
        if self.dim == self.parent.dim and isinstance(self.parent, NaturalModel):
            return map(self._alpha, self.parent._starts())
        return super()._starts()

    def _invert(self, eta: Array, starts: Iterable[Array]) -> tuple[Array, Array]:
        if self.dim < self.parent.dim:
            return super()._invert(eta, starts)
        whole = self._parent_eta(eta)
        if isinstance(self.parent, NaturalModel):
            starts = (self._origin + self._directions @ start for start in starts)
            theta, last_tries = self.parent._invert(whole, starts)
            return self._alpha(theta), self._alpha(last_tries)
        return self._renamed(self.parent._from_eta(whole)), np.full(eta.shape, np.nan)

    def _parent_eta(self, eta: Array) -> Array:
        return np.linalg.solve(self._directions.T, (eta - self._shift)[..., None])[..., 0]

    def _is_degenerate(self, summary: Summary) -> Array:
        """Tell where the rounding of η nears a standard error, unless Newton's method will."""
        if self.dim < self.parent.dim or isinstance(self.parent, NaturalModel):
            return super()._is_degenerate(summary)
        state = self.parent._from_eta(self._parent_eta(summary[0]))
        blur = (
            ROUNDING * (abs(summary[0]) + abs(self._shift)) @ abs(np.linalg.inv(self._directions))
        )
        return np.vecdot(blur**2, self.parent._fisher_in(state, "eta").diagonal(0, -2, -1)) > 0.1

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        x = probes(self.support)
        statistic = self._statistic(x)
        is_finite = np.isfinite(statistic).all(axis=-1)
        return x[is_finite], statistic[is_finite]

    @property
    def _outposts(self) -> tuple[Array, Array]:
        if not isinstance(self.parent, NaturalModel):
            return super()._outposts
        statistic, log_base = self.parent._outposts
        return statistic @ self._directions, log_base + statistic @ self._origin

    def _statistic(self, x: Array) -> Array:
        return _weighted(self.parent._statistic(x), self._directions) + self._shift

    def _log_base(self, x: Array) -> Array:
        if self._base is not None:
            return self.parent._logpdf(self._base._state, x)
        tilt = _weighted(self.parent._statistic(x), self._origin[:, None])[..., 0]
        return self.parent._log_base(x) + tilt

    def _logpdf(self, state: State, x: Array) -> Array:
        return self.parent._logpdf(state[3:], x)

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        return self.parent._sample(state[3:], shape, rng)

    def _entropy(self, state: State) -> Array:
        return self.parent._entropy(state[3:])

    def _score(self, state: State, x: Array) -> Array:
        return _weighted(self.parent._score_in(state[3:], x, "theta"), self._directions)

    def _fisher(self, state: State) -> Array:
        form = self.parent._fisher_along(state[3:], self._directions)
        return (form + form.mT) / 2

    @cached_property
    def _table(self) -> BySummation | None:
        """The family as a sum, if its support is short."""
        if (x := listed_values(self.support)) is None or len(x) > 256:
            return None
        return BySummation(x, self._log_base(x), self._statistic(x))

    def _log_root_det(self, state: State) -> Array | None:
        if self.dim < self.parent.dim or (logs := self.parent._log_root_det(state[3:])) is None:
            return None if self._table is None else self._table.log_root_det(state[0])
        in_theta = self.parent._root_det_in(state[3:], logs, "theta")
        return in_theta + np.linalg.slogdet(self._directions).logabsdet

    @property
    def _log_volume(self) -> float | None:
        return self.parent._log_volume if self.dim == self.parent.dim else None

    def _draw_evenly(self, n: int, rng: np.random.Generator) -> State:
        return self._from_theta(self._renamed(self.parent._draw_evenly(n, rng)))

    def _kl(self, p: State, q: State) -> Array:
        with np.errstate(all="ignore"):
            return self._kl_by_curvature(p, q, self.parent._kl(p[3:], q[3:]))

    @property
    def _manifold(self) -> Manifold:
        return Slice(self)

    def _kl_floor(self, state: State) -> Array | float:
        return self.parent._kl_floor(state[3:])

    def _jensen_shannon(self, p: State, q: State) -> Array:
        # The parent's points are rounded, which scales all divergences between close ones alike.
        rounded = self.parent._kl(p[3:], q[3:])
        scale = np.where((rounded > 0) & (rounded < 1e-5), self._kl(p, q) / rounded, 1)
        return np.where(
            rounded > 0, scale * self.parent._jensen_shannon(p[3:], q[3:]), self._kl(p, q) / 4
        )


def _as_directions(directions: ArrayLike, parent: ExponentialModel) -> Array:
    matrix = REAL.checked(np.array(as_floats(directions, "directions"), ndmin=1), "directions")
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or len(matrix) != parent.dim or not matrix.size:
        raise ValueError(
            f"directions must have shape ({parent.dim}, dim), a row for each entry of the parent's "
            f"θ, not {matrix.shape}"
        )
    check_minimal(np.r_[matrix, 0 * matrix[:1]])
    return matrix


def _weighted(values: Array, matrix: Array) -> Array:
    """Give values·matrix, in which a weight of zero leaves out even an infinite value."""
    if np.isfinite(values).all():
        return values @ matrix
    return np.where(matrix != 0, values[..., None] * matrix, 0).sum(axis=-2)
