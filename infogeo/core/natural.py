"""Exponential families that are known through ψ(θ) alone, so that θ is their parameter."""

import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import REAL, Domain, Interval
from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.labels import EVENT, AxisLabels, as_named
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, newton
from infogeo.numerics.arrays import fine_average

# Gauss's three-point rule for ∫ (1 − t)·f(t) dt on [0, 1].
_TIMES = np.array([0.08858795951270394, 0.4094668644407347, 0.7876594617608471])
_WEIGHTS = np.array([0.20093191373895963, 0.22924110635958625, 0.06982697990145417])


class NaturalModel(ExponentialModel):
    """A family whose parameter is θ: one vector `theta`, or numbers with the user's names.

    A state starts with θ, ψ and η. Outside the domain ψ is not finite.
    """

    _size: int
    _scalar_names: tuple[str, ...] | None
    _start: tuple[float, ...] | None
    _chart_rules = {
        "theta": "∫ g·exp(θ·S) is finite",
        "eta": "η lies among the values of S, and far enough from their edge for float64",
    }
    _permutes_with_x = False

    def _declare(self, size: int, names: Sequence[str] | None, start: ArrayLike | None) -> None:
        """Record the dimension and the user's options, from `__init__`."""
        if names is not None:
            names = (names,) if isinstance(names, str) else tuple(names)
            if len(set(names)) != size or not all(isinstance(name, str) for name in names):
                raise ValueError(f"names must be {size} different strings, not {names}")
        vars(self).update(_size=size, _scalar_names=names, _start=None)
        if start is not None:
            vars(self).update(_start=tuple(self._vector(start, "start").tolist()))

    def _vector(self, value: ArrayLike, name: str) -> Array:
        vector = np.array(as_named(value, name, self._scalar_names, {}), ndmin=1)
        if vector.shape != (self._size,):
            raise ValueError(f"{name} must have shape ({self._size},), not {vector.shape}")
        return REAL.checked(vector, name)

    @property
    def parameters(self) -> dict[str, Domain]:
        """The name and domain of each parameter, in the order of the call."""
        if self._scalar_names is None:
            return {"theta": _Vectors(shape=(self._size,))}
        return dict.fromkeys(self._scalar_names, REAL)

    def __call__(self, *args: ArrayLike, **kwargs: ArrayLike) -> Point:
        """Make the point, or the batch of points, that has these parameters."""
        with np.errstate(all="ignore"):
            p = super().__call__(*args, **kwargs)
        rule = f"in the domain of {self} ({self._chart_rule('theta')})"
        inputs.require(self._is_valid(p._state), p._state[0], "theta", rule)
        return p

    @abstractmethod
    def _state_of(self, theta: Array) -> State:
        """Complete a state. Where ψ exists but was not found it is NaN."""

    def _from_theta(self, theta: Array) -> State:
        state = self._state_of(theta)
        failed = np.isnan(state[1]) & np.isfinite(theta).all(axis=-1)
        if failed.any():
            where = inputs.first_index(failed)
            raise ConvergenceError(
                f"ψ could not be found at {inputs.entry('theta', where)} = {theta[where]}: the "
                "density is too narrow or too noisy for float64 (centre the statistic), or it is "
                "singular or NaN inside the support"
            )
        return state

    def _store(self, *params: Array) -> State:
        is_vector = self._scalar_names is None
        return self._from_theta(
            params[0] if is_vector else np.stack(np.broadcast_arrays(*params), -1)
        )

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:1] if self._scalar_names is None else tuple(np.moveaxis(state[0], -1, 0))

    def _is_valid(self, state: State) -> Array:
        return np.isfinite(state[1]) & np.isfinite(state[0]).all(axis=-1)

    def _names_in(self, chart: str) -> tuple[str, ...] | None:
        return self._scalar_names or super()._names_in(chart)

    def _chart_rule(self, chart: str) -> str:
        return self._chart_rules["eta" if chart == "eta" else "theta"]

    def _theta(self, state: State) -> Array:
        return state[0]

    def _log_partition(self, state: State) -> Array:
        return state[1]

    def _eta(self, state: State) -> Array:
        return state[2]

    def _score(self, state: State, x: Array) -> Array:
        return self._statistic(x) - state[2]

    def _kl_by_curvature(self, p: State, q: State, rough: Array) -> Array:
        """Replace a small KL by ∫ (1 − t)·δᵀF δ dt along δ = θ_q − θ_p, where F hardly changes."""
        value, close = np.array(rough), rough < 1e-5
        if close.any():
            start, end = (self._take(state, value.shape, close)[0] for state in (p, q))
            delta = end - start
            fisher = self._fisher(self._state_of(start + _TIMES[:, None, None] * delta))
            forms = np.vecdot(delta, np.matvec(fisher, delta))
            is_even = forms.max(axis=0) <= 1.03 * forms.min(axis=0)
            value[close] = np.where(is_even, _WEIGHTS @ forms, value[close])
        return np.maximum(value, 0)

    # From η to θ.

    def _merge(self, summaries: Summary, shares: Array | None) -> Summary:
        """Keep the mean of data on the edge of the domain exactly there."""
        return fine_average(summaries[0], shares)[:1]

    def _from_eta(self, eta: Array) -> State:
        theta, last_tries = self._invert(eta, self._starts())
        self._refuse_unmatched(eta, np.isfinite(last_tries.sum(axis=-1)))
        return self._from_theta(theta)

    def _refuse_unmatched(self, eta: Array, failed: Array) -> None:
        if failed.any():
            where = inputs.first_index(failed)
            raise ConvergenceError(
                f"no point of {self} was found for {inputs.entry('eta', where)} = {eta[where]}: "
                "it may be outside the domain or too near its edge; if not, make the family with a "
                "start= that is nearer"
            )

    def _invert(self, eta: Array, starts: Iterable[Array]) -> tuple[Array, Array]:
        """Give θ or NaN; and the last try, where η was neither matched nor shown to be outside."""

        def moments(theta: Array) -> tuple[Array, Array]:
            _, psi, eta, *_ = self._state_of(theta)
            return psi, eta

        targets = eta.reshape(-1, self._size)
        theta, rows = np.full(targets.shape, np.nan), np.flatnonzero(np.isfinite(targets).all(-1))
        last_tries = theta.copy()
        for start in starts:
            found, is_solved = newton.match_gradient(
                moments, self._hessian, start, targets[rows], self._outposts, self._separates
            )
            theta[rows[is_solved]], last_tries[rows] = found[is_solved], np.nan
            rows, found = rows[~is_solved], found[~is_solved]
            is_open = ~self._separates(found, targets[rows])
            last_tries[rows[is_open]] = found[is_open]
            if not len(rows := rows[is_open]):
                break
        return theta.reshape(eta.shape), last_tries.reshape(eta.shape)

    def _hessian(self, theta: Array, eta: Array) -> Array:
        """Give F, or NaN where it is not found."""
        return self._fisher(self._state_of(theta))

    @property
    @abstractmethod
    def _probes(self) -> tuple[Array, Array]:
        """Observations from all over the support, and S at each."""

    def _separates(self, theta: Array, targets: Array) -> Array:
        """Tell where θ has run off along a direction in which no S gets beyond the target."""
        statistic = self._probes[1] if len(theta) else np.empty((0, self._size))
        separates = []
        for direction, target in zip(theta, targets, strict=True):
            heights = (statistic - target) * direction
            excess = heights.sum(axis=-1) - 1e-9 * abs(heights).sum(axis=-1)
            separates.append((excess <= 0).all() and (excess < 0).any())
        return np.array(separates, bool)

    @property
    def _outposts(self) -> tuple[Array, Array]:
        """S and log g at observations far out, if ψ may be finite on the edge of its domain."""
        return np.empty((0, self._size)), np.empty(0)

    def _starts(self) -> Iterator[Array]:
        """Give up to two values of θ well inside the domain, or failing that one on its edge."""
        inside, on_edge = 0, []
        for guess in dict.fromkeys(map(tuple, itertools.islice(self._guesses(), 200))):
            clearance = self._clearance(np.array(guess))
            if clearance > 1e-4:
                yield np.array(guess)
                if (inside := inside + 1) == 2:
                    return
            elif clearance >= 0:
                on_edge.append(np.array(guess))
        if not inside and not on_edge:
            raise ValueError(
                f"no θ inside the domain of {self} is known; make the family with one as start="
            )
        yield from on_edge[:1]

    def _clearance(self, theta: Array) -> float:
        """Give about how many standard errors θ is from the edge, or NaN if F does not exist."""
        _, psi, eta, *_ = self._state_of(theta[None])
        if not np.isfinite(psi + eta).all():
            return np.nan
        sd = np.sqrt(self._hessian(theta[None], eta)[0].diagonal())
        statistic, log_base = self._outposts
        depths = 1 + abs(log_base + statistic @ theta)
        clearances = depths / (abs(statistic - eta) / sd).max(axis=-1)
        return clearances.min(initial=1) if np.isfinite(sd).all() else np.nan

    def _guesses(self) -> Iterator[Array]:
        if self._start:
            yield np.array(self._start)
            return
        yield np.zeros(self._size)
        # Try for exp(−|x|²), which is often in a family whose base has no finite integral.
        x, statistic = self._probes
        squares = (abs(x) ** 2).reshape(len(x), np.prod(x.shape[1:], dtype=int)).sum(axis=-1)
        design = np.c_[statistic, np.ones(len(x))][squares < 100]
        fitted = np.linalg.lstsq(design, -squares[squares < 100])[0][:-1].round(6)
        if fitted.any():
            yield fitted
        units = np.eye(self._size)[::-1]
        for unit in (
            *units,
            np.ones(self._size),
            *(a - b for a, b in itertools.combinations(units[:14], 2)),
        ):
            yield from (-unit, unit)


class _Vectors(Interval):
    """Real vectors. Where they have one entry, a bare number serves too."""

    def convert(self, value: ArrayLike, name: str, labels: AxisLabels) -> Array:
        is_bare = self.shape == (1,) and np.shape(value)[-1:] != (1,)
        if is_bare:
            return REAL.convert(value, name, labels)[..., None]
        values = super().convert(value, name, labels)
        labels.pop(EVENT, None)  # they are not those of an observation
        return values
