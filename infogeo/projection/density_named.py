"""MaxEnt inside a named family, from its own ψ and η, where the features are affine in its S."""

from typing import NamedTuple

import numpy as np

from infogeo.core.boxes import sides_of
from infogeo.core.domains import Domain
from infogeo.core.exponential import ExponentialModel
from infogeo.core.jumps import with_jumps
from infogeo.core.labels import AxisLabels
from infogeo.core.model import Model
from infogeo.core.point import Point, State
from infogeo.core.probes import probes
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.families.affine import Subfamily
from infogeo.families.bases import Base
from infogeo.families.statistics import Statistic, laid_out
from infogeo.numerics import Array
from infogeo.numerics.bounds import Outcome, meet_bounds
from infogeo.numerics.newton import match_gradient
from infogeo.numerics.relations import Affine, affine_map, independent
from infogeo.numerics.tilts import Goal
from infogeo.projection.density_nodes import EPSILON, Solved, misses

_TOLERANCE = 1e-9
_SAMPLES = 1000


class Named(NamedTuple):
    """A family in which features and reference are both affine maps of S."""

    model: ExponentialModel
    features: Affine
    # The reference is g·exp(S·origin + shift). Where that has a finite mass, it is also a point.
    origin: Array
    shift: float
    reference: State | None
    labels: AxisLabels | None = None

    def of_columns(self, columns: Array) -> "Named":
        return self._replace(features=Affine(*(part[..., columns] for part in self.features)))

    def state_at(self, theta: Array) -> State:
        return self.model._from_theta(self.origin + theta @ self.features.matrix.T)

    def point(self, state: State) -> Point:
        return Point(self.model, state, (), self.labels)

    def means(self, state: State) -> Array:
        return self.model._eta(state) @ self.features.matrix + self.features.shift

    def solve(self, goal: Goal) -> Solved:
        """Meet a goal that has one entry for each feature, or raise."""
        model, (matrix, shift) = self.model, self.features
        found: list[Solved] = []

        def solve(is_active: Array, targets: Array) -> Outcome:
            theta, state = self._meet(goal, is_active, targets)
            if state is None:
                return Outcome(theta, None)
            means, covariance = self.means(state), model._fisher_along(state, matrix)
            residual = means - means.clip(goal.lower, goal.upper)
            found[:] = [
                Solved(
                    self.point(state),
                    theta,
                    means,
                    residual,
                    self._kl(state),
                    is_active,
                    covariance,
                    0.0,
                    matrix,
                )
            ]
            is_breach = abs(residual) > _TOLERANCE * np.sqrt(covariance.diagonal())
            return Outcome(theta, -np.sign(residual) * is_breach)

        if (outcome := meet_bounds(goal.lower, goal.upper, solve)).breaches is None:
            raise InfeasibleError(
                "some features repeat others, but the means that are asked of them do not",
                np.flatnonzero(outcome.theta).tolist(),
            )
        point, theta, means, *_ = solved = found[0]
        # A feature far from the origin of S is a difference, whose digits η may not have.
        rounding = 4 * EPSILON * (abs(point.eta) @ abs(matrix) + abs(shift) - abs(means))
        miss = misses(goal, theta, means, 0 * means) + rounding
        if not (miss <= 10 * _TOLERANCE * np.sqrt(solved.covariance.diagonal())).all():
            raise self._failure()
        return solved

    def _meet(self, goal: Goal, is_active: Array, targets: Array) -> tuple[Array, State | None]:
        """Give θ and its point; or a direction, along which repeated targets disagree."""
        model, matrix, theta = self.model, self.features.matrix, np.zeros(len(targets))
        noise = np.zeros((len(theta),) * 2) if goal.noise is None else goal.noise
        wanted, is_noisy = targets - self.features.shift, ~goal.is_hard
        hard = np.flatnonzero(is_active & ~is_noisy)
        basis = hard[independent(matrix[:, hard])]
        for j in np.setdiff1d(hard, basis):
            theta[:], theta[j] = 0, 1
            theta[basis] = -np.linalg.lstsq(matrix[:, basis], matrix[:, j])[0]
            theta[abs(theta) < 1e-13] = 0
            if abs(gap := theta @ wanted) > goal.precision * abs(theta) @ (
                abs(targets) + abs(wanted)
            ):
                return theta * np.sign(gap), None

        used = np.r_[basis, np.flatnonzero(is_noisy)]
        theta[:], part = 0, self.of_columns(used)
        if len(used) == len(basis) == model.dim:
            state = model._from_eta(np.linalg.solve(matrix[:, used].T, wanted[used]))
            theta[used] = np.linalg.solve(matrix[:, used], model._theta(state) - self.origin)
        elif len(used):
            theta[used] = part._newton(wanted[used], noise[np.ix_(used, used)])
            state = self.state_at(theta)
        else:
            state = self.reference or self.state_at(theta)
        if not model._is_valid(state):
            raise self._failure()
        return theta, state

    def _newton(self, wanted: Array, noise: Array) -> Array:
        model, matrix, start = self.model, self.features.matrix, np.zeros(len(wanted))
        if self.reference is None:
            basis = independent(matrix)
            try:
                start[basis] = next(Subfamily(model, matrix[:, basis], self.origin)._starts())
            except ValueError:
                raise self._failure() from None

        def moments(theta: Array) -> tuple[Array, Array]:
            state, pull = self.state_at(theta), theta @ noise
            psi = model._log_partition(state) + np.vecdot(theta, pull) / 2
            return np.where(model._is_valid(state), psi, np.inf), model._eta(state) @ matrix + pull

        def hessian(theta: Array, _: Array) -> Array:
            return model._fisher_along(self.state_at(theta), matrix) + noise

        outposts = np.empty((0, len(wanted))), np.empty(0)
        theta, is_solved = match_gradient(
            moments, hessian, start, wanted[None], outposts, lambda t, _: np.zeros(len(t), bool)
        )
        if not is_solved[0]:
            raise self._failure()
        return np.asarray(theta[0])

    def _kl(self, state: State) -> float:
        if self.reference is not None:
            return float(self.model._kl(state, self.reference))
        tilt = self.origin @ self.model._eta(state) + self.shift
        return float(self.model._dual_potential(state) - tilt)

    def _failure(self) -> ConvergenceError:
        return ConvergenceError(
            f"no point of {self.model} was found that meets the constraints: they may be out of "
            "reach or on the boundary, or leave the entropy without a maximum"
        )


def as_named(model: Model, features: object, base: Base) -> Named | None:
    """Tell from trials if the features and the base fit the model. A base's key is its source."""
    if not isinstance(model, ExponentialModel) or _extent(base.support) != _extent(model.support):
        return None
    source, x = base.key, probes(base.support)
    if isinstance(source, Point):
        x = np.concatenate([x, source.sample(_SAMPLES + 2 * model.dim, rng=0)])

    found: Affine | None = Affine(np.eye(model.dim), np.zeros(model.dim))
    if features != model._statistic:
        found = _in_terms_of(model, features, x, base.support)
    if found is None:
        return None
    if isinstance(source, Point) and source.model == model:
        return Named(model, found, source.theta, 0.0, source._state, source._labels)
    tilt: Affine | None = Affine(np.zeros((model.dim, 1)), np.zeros(1))
    if source != model._log_base:
        tilt = _in_terms_of(
            model, lambda x: base.log_density(x) - model._log_base(x), x, base.support
        )
    if tilt is None:
        return None
    state = model._from_theta(origin := tilt.matrix[:, 0])
    return Named(model, found, origin, tilt.shift[0], state if model._is_valid(state) else None)


def _in_terms_of(
    model: ExponentialModel, function: object, x: Array, domain: Domain
) -> Affine | None:
    """Find the affine map from S to a function, if it holds at x and on a fine scan."""
    x = x[np.isfinite(model._statistic(x)).all(axis=-1)]
    if len(x) < 2 * model.dim + 2 or not callable(function):
        return None
    statistic = laid_out(Statistic(function, domain.shape, name="features"), x)
    values = statistic(x)
    if not np.isfinite(values).all() or (found := affine_map(model._statistic(x), values)) is None:
        return None

    def differs(x: Array) -> Array:
        rows = model._statistic(x)
        is_same = found.gives(rows, statistic(x), np.median(abs(values), axis=0))
        return 1.0 * (~is_same & np.isfinite(rows).all(axis=-1))[:, None]

    return None if len(with_jumps(domain, differs, x)[1]) else found


def _extent(domain: Domain) -> object:
    sides = sides_of(domain)
    return domain if sides is None else [(side.low, side.high, side.integer) for side in sides]
