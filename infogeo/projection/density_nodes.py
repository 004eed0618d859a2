"""Features and a reference on a support, as weighted nodes and as an exponential family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from infogeo.core.boxes import with_breaks
from infogeo.core.point import Point, State
from infogeo.core.regions import region_of
from infogeo.families.bases import Base, as_base
from infogeo.families.homemade import ExponentialFamily
from infogeo.families.statistics import Statistic, Trial
from infogeo.numerics import Array
from infogeo.numerics.quadrature import TOLERANCE, Integrand, integrate
from infogeo.numerics.relations import Affine, basis_of
from infogeo.numerics.rules import adapted_rule
from infogeo.numerics.tilts import Goal

EPSILON = np.finfo(float).eps
# Nodes with a larger feature are left out, so that its square is a float.
LARGEST = 1e150
_TRIES = 3000


class Guide(NamedTuple):
    """A density ∝ reference·exp(θ·(S − centre)) that nodes must resolve, within its window."""

    theta: Array
    centre: Array
    reach: Array
    noise: float = 0.0  # the rounding of its logarithm


class Solved(NamedTuple):
    """A solution ∝ reference·exp(θ·S). The arrays have an entry for each entry of the goal."""

    point: Point
    theta: Array
    means: Array
    residual: Array
    kl: float
    is_active: Array
    covariance: Array
    noise: float  # the rounding of the log-density
    relations: Array  # a column for each feature, in terms of independent ones


class Nodes(NamedTuple):
    log_weights: Array  # with the reference in them
    values: Array
    coords: Array

    def take(self, rows: Array) -> "Nodes":
        return self if rows.all() else Nodes(*(part[rows] for part in self))

    def logits(self, theta: Array) -> Array:
        return self.log_weights + self.values @ theta


class Setting:
    """The window of an unbounded axis ends `reach` beyond its last anchor."""

    def __init__(self, base: Base, trial: Trial) -> None:
        self.base, self.trial = base, trial
        self.axes, self._embed = region_of(trial.support)
        self.is_unbounded = np.array([axis.high - axis.low == np.inf for axis in self.axes])
        self.whole = np.full(len(self.axes), np.inf)

    def of_columns(self, columns: Array) -> "Setting":
        old = self.trial
        statistic = Statistic(_Columns(old.statistic, tuple(columns.tolist())), old.support.shape)
        values, table = old.values[:, columns], old.table[:, columns]
        return Setting(self.base, old._replace(statistic=statistic, values=values, table=table))

    def flat(self) -> "Setting":
        return Setting(as_base(None, self.base.support), self.trial)

    def log_mass(self) -> float:
        """Give that of the reference, or NaN if it was not found."""
        source, none = self.base.key, np.zeros(0)
        if isinstance(source, Point) and source.model.support == self.base.support:
            return 0.0
        if source is None and self.is_unbounded.any():
            return np.inf
        return self.of_columns(np.arange(0)).moments(Guide(none, none, self.whole))[0]

    def beyond(self, coords: Array) -> Array:
        return np.stack([axis.beyond(coords[..., i]) for i, axis in enumerate(self.axes)], -1)

    def first_reach(self, goal: Goal) -> Array:
        """Guess a window that holds the bulk of the reference, and values around each target."""
        rng, shape = np.random.default_rng(0), (_TRIES, len(self.axes))
        decades = rng.uniform(-1, 1, shape) * rng.choice([2, 12, 60], shape)
        lows, highs = np.array([axis.span for axis in self.axes]).T
        coords = np.where(rng.random(shape) < 0.5, lows - 10**decades, highs + 10**decades)
        coords = np.where([axis.integer for axis in self.axes], np.round(coords), coords)
        is_inside = ([a.low for a in self.axes] < coords) & (coords < [a.high for a in self.axes])
        inner = np.where([a.integer for a in self.axes], lows, rng.uniform(lows, highs, shape))
        coords = np.where(is_inside, coords, inner)
        rows = self._ingredients(coords, coords)
        values = rows[1:].T
        sides = np.c_[values <= goal.upper, values >= goal.lower]
        reach = self.whole.copy()
        for i in np.flatnonzero(self.is_unbounded):
            far = self.axes[i].beyond(coords[:, i])
            nearest = np.where(sides, far[:, None], np.inf).min(axis=0, initial=np.inf)
            scale = nearest[nearest < np.inf].max(initial=0)
            masses = np.nan_to_num(rows[0] + np.log(far), nan=-np.inf, posinf=-np.inf)
            if (bulk := far[masses.argmax()]) < 1e40:
                scale = max(scale, bulk)
            scale = max(scale, (highs - lows)[i] / 12)
            scale = scale if scale > 1e-40 else 1
            reach[i] = np.ceil(12 * max(scale, 2)) if self.axes[i].integer else 12 * scale
        return reach

    def _ingredients(self, _: Array, coords: Array) -> Array:
        x, log_jacobian = self._embed(coords)
        rows = np.moveaxis(self.trial.statistic(x), -1, 0)
        return np.concatenate([[self.base.log_density(x) + log_jacobian], rows])

    def _exponent(self, guide: Guide, rows: Array) -> Array:
        logs = rows[0].copy()
        for j in np.flatnonzero(guide.theta):  # a weight of zero must leave out an overflow too
            logs += guide.theta[j] * (rows[1 + j] - guide.centre[j])
        return np.where(rows[0] == -np.inf, -np.inf, logs)

    def nodes(self, guides: Sequence[Guide], tolerance: float, sizes: Array | None = None) -> Nodes:
        """Resolve all the guides in the window of the first, and features of these sizes too."""
        first, count = guides[0], len(self.axes)

        def ingredients(owners: Array, coords: Array) -> Array:
            # In this form coordinates too can be followed beyond the last float.
            return np.r_[self._ingredients(owners, coords), np.moveaxis(np.arcsinh(coords), -1, 0)]

        def coords_in(rows: Array) -> Array:
            return np.moveaxis(np.sinh(rows[-count:].clip(-690, 690)), 0, -1)

        def combine(_: Array, rows: Array) -> tuple[list[Array], list[Array]]:
            logs = [self._exponent(guide, rows) for guide in guides]
            for log, guide in zip(logs, guides, strict=True):
                if (guide.reach < first.reach).any():  # fade out, since a jump is dear to find
                    share = self.beyond(coords_in(rows)) / guide.reach
                    faded = log - 50 * np.vecdot(share, share)
                    log[...] = np.where(share.max(axis=-1) < 1, faded, -np.inf)
            if sizes is None:
                return logs, []
            scaled = (np.moveaxis(rows[1:-count], 0, -1) - first.centre) / sizes
            return logs, [np.vecdot(scaled, scaled)]

        tolerance = max(tolerance, *(20 * guide.noise for guide in guides))
        axes = [axis._replace(reach=r) for axis, r in zip(self.axes, first.reach, strict=True)]
        log_weights, rows = adapted_rule(Integrand(ingredients, combine, tolerance), axes)
        nodes = Nodes(log_weights + rows[0], rows[1:-count].T, coords_in(rows))
        is_finite = (abs(rows[1:]) < LARGEST).all(axis=0) & np.isfinite(nodes.log_weights)
        return nodes.take(is_finite)

    def moments(
        self, guide: Guide, factors: Callable[[list[Array]], list[Array]] = list
    ) -> tuple[float, Array]:
        """Give the guide's log mass and the means of `factors` of S − centre, with no window."""

        def combine(_: Array, rows: Array) -> tuple[list[Array], list[Array]]:
            centred = [row - at for row, at in zip(rows[1:], guide.centre, strict=True)]
            return [self._exponent(guide, rows)], factors(centred)

        integrand = Integrand(self._ingredients, combine, _tolerance_at(guide.noise))
        logs, means = integrate(integrand, self.axes, 1)
        return float(logs[0, 0]), means[:, 0]

    def point(self, state: State, noise: float) -> Point:
        """Make the family, and its point from the θ, ψ and η that are known already."""
        family = ExponentialFamily.__new__(ExponentialFamily)
        family._set_up(self.base, self.trial, state[0], tolerance=_tolerance_at(noise))
        return Point(family, state, ())

    def with_peaks(self, coords: Array, shares: Array) -> "Setting":
        """Put a break at each narrow peak, so that no later quadrature can miss it."""
        support, counts = self.trial.support, shares > 1e-15
        for axis, x in enumerate(coords[counts].T):
            order = np.argsort(x)
            x, weights = x[order], shares[counts][order]
            ends = 1 + np.flatnonzero(np.diff(x) > np.ptp(x) / 10)
            for near, part in zip(np.split(x, ends), np.split(weights, ends), strict=True):
                middle = np.average(near, weights=part)
                width = np.average(abs(near - middle), weights=part)
                if len(near) > 8 and abs(middle) > 30 * width:
                    support = with_breaks(support, middle * (np.arange(len(self.axes)) == axis))
        return Setting(self.base, self.trial._replace(support=support))

    def on_face(self, nodes: Nodes) -> "Setting | None":
        """Keep to the x at which S lies in the plane of these nodes. None if they have no mass."""
        face = _Face(self.base, self.trial.statistic, *basis_of(nodes.values))
        if len(face.basis) >= len(basis_of(self.trial.table)[0]):  # they merely lie close together
            return None
        # A face with mass holds the neighbours of most of its nodes.
        coords = nodes.coords * np.random.default_rng(0).normal(1, 1e-5, nodes.coords.shape)
        coords = np.where([axis.integer for axis in self.axes], nodes.coords.round(), coords)
        if np.isfinite(face(self._embed(coords)[0])).mean() < 0.1:
            return None
        old, log_base = self.trial, face(self.trial.x)
        kept = np.isfinite(log_base)
        trial = old._replace(x=old.x[kept], log_base=log_base[kept], values=old.values[kept])
        key = self.base.key, *(part.tobytes() for part in (face.basis, *face.plane))
        return Setting(Base(old.support, face, key), trial._replace(table=nodes.values))


def misses(goal: Goal, theta: Array, centre: Array, offsets: Array) -> Array:
    """Give how far the means, centre + offsets, are from the conditions for an optimum."""
    pulled = offsets if goal.noise is None else offsets + goal.noise @ theta
    low, high = goal.lower - centre, goal.upper - centre
    wanted = np.where(theta > 0, low, np.where(theta < 0, high, pulled.clip(low, high)))
    return abs(pulled - wanted) - 2 * EPSILON * abs(centre)


def _tolerance_at(noise: float) -> float:
    """Give the least error that quadrature can show, though rounding mostly averages out."""
    return max(TOLERANCE, 10 * noise)


@dataclass(frozen=True)
class _Columns:
    statistic: Statistic
    columns: tuple[int, ...]

    def __call__(self, x: Array) -> Array:
        return self.statistic(x)[..., list(self.columns)]


@dataclass(frozen=True)
class _Face:
    """The log-density of a base, cut to where S lies in a plane."""

    base: Base
    statistic: Statistic
    basis: Array
    plane: Affine

    def __call__(self, x: Array) -> Array:
        values = self.statistic(x)
        is_on = self.plane.gives(values[..., self.basis], values)
        return np.where(is_on, self.base.log_density(x), -np.inf)
