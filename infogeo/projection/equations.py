"""Means ḡ of estimating functions, and the solution of GᵀWḡ = 0, where G = ∂ḡ/∂params."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.domains import Domain
from infogeo.core.functions import described, taken_names
from infogeo.core.information import Information
from infogeo.core.inputs import as_floats, check_choice, require
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.geometry.bound_input import as_matrix
from infogeo.geometry.bounds import Bound
from infogeo.geometry.coordinates import Coordinate
from infogeo.numerics import Array, scoring
from infogeo.numerics.arrays import length
from infogeo.numerics.dependence import floors_of, square_root, whitening
from infogeo.numerics.elimination import Spread, System, ratio
from infogeo.numerics.jacobians import jacobian

# With no equations to spare, a new weight only corrects the scale of the last.
_MAX_ROUNDS, _MAX_EXACT_ROUNDS = 300, 12
# In standard errors: a new weight that moves the estimate less than this has settled.
_SETTLED = 1e-9


class Linear(NamedTuple):
    """The k equations near one value of the d parameters."""

    mean: Array  # (k,)
    slopes: Array  # G, (k, d)
    errors: Array  # of G
    noise: Array  # (k, k), a root of the covariance Ω of g
    floors: Array  # (k,), the rounding of g

    def whitener(self, x: Array) -> Array:
        """Give a root of Ω⁻¹, with one row for each independent equation.

        A combination without noise may still tie the parameters. Rao's Ω + GAGᵀ keeps it, and gives
        the same estimate and test for any positive A.
        """
        sizes = length(self.noise, 0)
        if len(white := whitening(self.noise, self.floors, lambda: sizes).T) == len(sizes):
            return white
        reach = length(white @ self.slopes, 0)
        steps = np.where(reach, ratio(1.0, reach), np.where(x, abs(x), 1))
        root = np.r_[self.noise, (self.slopes * steps).T]
        wider = whitening(root, self.floors + 3 * self.errors @ steps, lambda: length(root, 0)).T
        return wider if len(wider) > len(white) else white

    def information(self, root: Array) -> Information:
        """Give GᵀWG, from a root of W."""
        return Information.of_columns(root @ self.slopes, length(abs(root) @ self.errors, 0))

    def inverted(self, root: Array) -> tuple[Spread, Array]:
        """Give (GᵀWG)⁻¹, and orthonormal columns for the changes of root·ḡ that can be made."""
        spread = System.of_root(*self.information(root)).spread()
        return spread, root @ self.slopes @ spread.root

    def rank(self, root: Array) -> int:
        return int(self.inverted(root)[0].root.any(axis=0).sum())


class Equations(ABC):
    """Estimating functions on their data. Parameters come as a vector x."""

    label: str  # the user's function, in messages
    domains: Mapping[str, Domain]
    names: tuple[str, ...]
    ends: Array
    weights: Array  # (n,)
    # "optimal", "model", a root of a fixed W, or a function from x to one.
    weight: str | Array | Callable[[Array], Array]
    _last: tuple[bytes, Linear] | None = None

    @abstractmethod
    def terms(self, x: Array, data: Any = None) -> Array:
        """Give g at each observation, (n, k), of the data that were fitted or of others."""

    @abstractmethod
    def mean(self, x: Array) -> Array: ...

    @abstractmethod
    def _linear(self, x: Array) -> Linear: ...

    @abstractmethod
    def coordinates(self, x: Array) -> dict[str, Coordinate]: ...

    def under_model(self, x: Array) -> Linear:
        """Take Ω from the model instead of the data."""
        raise ValueError("there is no model here, so kind must be 'sandwich'")

    def linear(self, x: Array, kind: str | None = None) -> Linear:
        if kind == "model":
            return self.under_model(x)
        if self._last is None or self._last[0] != x.tobytes():
            self._last = x.tobytes(), self._linear(x)
        return self._last[1]

    def params(self, x: Array) -> dict[str, Any]:
        ends = np.cumsum([len(domain.free_entries()) for domain in self.domains.values()])
        parts = zip(self.domains.items(), np.split(x.copy(), ends[:-1]), strict=True)
        return {name: domain.unflatten(part)[()] for (name, domain), part in parts}

    def bind(self, function: Any, name: str, leading: int = 0) -> Callable[..., Any]:
        """Make a user's function of named parameters take x, and then its leading arguments."""
        taken = taken_names(function, name, list(self.domains), leading)
        return lambda x, *first: function(
            *first, **{key: value for key, value in self.params(x).items() if key in taken}
        )

    def set_weight(self, weight: Any, count: int, *choices: str) -> None:
        if isinstance(weight, str):
            check_choice(weight, "weight", ("optimal", "identity", *choices))
            self.weight = np.eye(count) if weight == "identity" else weight
        elif callable(weight):
            at = self.bind(weight, "weight")
            self.weight = lambda x: _root_of(at(x), count)
        else:
            self.weight = _root_of(weight, count)

    @property
    def is_optimal(self) -> bool:
        return isinstance(self.weight, str) and self.weight == "optimal"

    def weight_root(self, x: Array, kind: str | None = None) -> Array:
        """Give a root of W at x. With no equations to spare, one that evens them out does too."""
        here, root = self.linear(x, kind), None
        white = here.whitener(x)
        if not isinstance(self.weight, str):
            root = self.weight(x) if callable(self.weight) else self.weight
        if len(white) <= len(x) and (root is None or root.any(axis=-1).all()):
            return white
        if root is None:
            return white if self.is_optimal else self.under_model(x).whitener(x)
        # The solver counts in standard errors, and some directions are quieter than the loudest.
        return root * 100 / (np.linalg.norm(here.noise @ root.T) or 1)

    def scatter(self, terms: Array) -> tuple[Array, Array]:
        """Give the mean of the rows, and a root of their covariance."""
        shares = self.weights / self.weights.sum()
        mean = shares @ terms
        mean += shares @ (terms - mean)
        centred = np.sqrt(shares)[:, None] * (terms - mean)
        return mean, Information.of_columns(centred, np.zeros(())).root

    def attempt(self, function: Callable[[Array], Array], x: Array, count: int) -> Array:
        try:
            return function(x)
        except Exception:  # a step may leave where the user's function works
            return np.full(count, np.nan)

    def differences(self, x: Array, sizes: Array) -> tuple[Array, Array]:
        """Give G and its errors numerically. `sizes` are those of what cancels in the mean."""
        here = self.mean(x)

        def change(rows: Array, _: Array) -> Array:
            means = [self.attempt(self.mean, row, len(here)) for row in rows]
            return (np.array(means) - here)[..., None]

        found = jacobian(change, x[None], self.ends, sizes[None, :, None])
        return found.values[0, ..., 0].T, found.errors[0].T

    @abstractmethod
    def approach(self, start: Array) -> Array:
        """Give a value at which the weight makes sense."""

    def check(self, x: Array) -> None:
        """Refuse equations whose covariance at x would mislead. Those of a model are smooth."""
        return

    def covariance(self, x: Array, n: float, kind: str | None) -> tuple[Bound, Array]:
        """Give MΩMᵀ/n, and M = (GᵀWG)⁻¹GᵀW."""
        here, root = self.linear(x, kind), self.weight_root(x, kind)
        # This refuses a direction whose information is lost in the error of G.
        Bound._of(self.coordinates(x), System.of_root(*here.information(root)))
        spread, moves = here.inverted(root)
        gain = spread.root @ moves.T @ root
        scatter = gain @ here.noise.T / np.sqrt(n)
        known = np.r_[np.ones(len(here.noise)), np.zeros(spread.flat.shape[1])]
        system = System.of_root(np.diag(known), np.zeros(()), 2 * spread.error.max()).mapped(
            np.c_[scatter, spread.flat], np.c_[0 * scatter, spread.flat_slack * (spread.flat != 0)]
        )
        return Bound._of(self.coordinates(x), system), gain


def as_columns(value: Any, name: str) -> Array:
    """Convert the result of a user's function to shape (n, k). A tuple or a list holds columns."""
    if isinstance(value, tuple | list) and any(np.ndim(part) for part in value):
        value = np.column_stack(np.broadcast_arrays(*(as_floats(part, name) for part in value)))
    table = as_floats(value, f"the result of {name}")
    if table.ndim not in (1, 2) or not table.size:
        raise ValueError(f"{name} must give shape (n,) or (n, k), but it gave {table.shape}")
    return table.reshape(len(table), -1)


def _root_of(weight: Any, count: int) -> Array:
    matrix = as_floats(weight, "weight")
    if matrix.shape not in ((count,), (count, count)):
        raise ValueError(
            f"weight must have shape ({count},) or ({count}, {count}), for the {count} equations, "
            f"not {matrix.shape}; those of the observations are weights="
        )
    matrix = np.diag(matrix) if matrix.ndim == 1 else matrix
    return square_root(as_matrix(matrix, "weight", map(str, range(count)))[1])


class _Squares:
    """|root·ḡ|²/2, as a problem for `scoring`."""

    def __init__(self, equations: Equations, root: Array) -> None:
        self.equations, self.root = equations, root
        self.terms, self.weight = np.full(1, len(root)), np.ones(1)

    def value(self, x: Array, rows: Array) -> Array:
        mean = self.equations.attempt(self.equations.mean, x[0], self.root.shape[1])
        return length(self.root @ mean)[None] ** 2 / 2

    def slope(self, x: Array, rows: Array) -> scoring.Slope:
        (k, d), gradient = x.shape, np.empty(x.shape)
        root, floors = np.empty((k, d, d)), np.empty(x.shape)
        for i, here in enumerate(map(self.equations.linear, x)):
            gradient[i] = (self.root @ here.mean) @ (self.root @ here.slopes)
            root[i], floors[i], _ = here.information(self.root)
        return scoring.Slope(gradient, root, floors, np.ones(k))


def solve(equations: Equations, start: Array) -> Array:
    """Minimise ḡᵀWḡ with W held, and renew W, until the estimate stays."""
    count, here = np.count_nonzero(equations.weights), equations.linear(start)
    if count <= len(start):
        raise ValueError(f"{len(start)} parameters need more than {count} observations")
    require(np.isfinite(here.slopes), here.slopes, "the derivatives", "finite at the start")
    if not (rank := here.rank(here.whitener(start))):
        equations.check(start)
        raise ValueError(
            f"the mean of {equations.label} does not change with the parameters at the start, "
            f"{described(equations.names, start)}; start nearer to the answer"
        )
    x, last = equations.approach(start), np.inf
    for _ in range(_MAX_ROUNDS if len(here.mean) > len(x) else _MAX_EXACT_ROUNDS):
        before, (x, is_solved) = x, descend(equations, x, equations.weight_root(x))
        here = equations.linear(x)
        move = np.sqrt(count) * length(here.whitener(x) @ here.slopes @ (x - before))
        is_found = is_solved and move < scoring.ACCEPTED
        if move < _SETTLED or (is_found and move >= last) or (not is_solved and last < np.inf):
            break
        last = move
    x = _polished(equations, x) if is_found else x
    equations.check(x)
    _check_solution(equations, x, is_found, rank)
    return x


def descend(equations: Equations, x: Array, root: Array) -> tuple[Array, bool]:
    problem = _Squares(equations, np.sqrt(np.count_nonzero(equations.weights)) * root)
    found = scoring.minimise(problem, x[None], np.zeros(1, int), equations.ends)
    return found.x[0], found.is_found[0]


def _polished(equations: Equations, x: Array) -> Array:
    """Take one more step if it helps: an equation without noise must hold to its rounding."""
    here, root = equations.linear(x), equations.weight_root(x)
    spread, moves = here.inverted(root)
    pull = moves.T @ root
    new = np.clip(x - spread.root @ (pull @ here.mean), *equations.ends)
    left = pull @ equations.attempt(equations.mean, new, len(here.mean))
    is_inside = not (x == equations.ends).any()
    return new if is_inside and length(left) < length(pull @ here.mean) else x


def _check_solution(equations: Equations, x: Array, is_found: bool, first_rank: int) -> None:
    here, label, where = equations.linear(x), equations.label, described(equations.names, x)
    white, count = here.whitener(x), np.count_nonzero(equations.weights)
    if here.rank(equations.weight_root(x)) < here.rank(white):
        raise ValueError(
            "the weight gives too little to equations that are needed to tell the parameters "
            "apart; scale them alike, or use weight='optimal'"
        )
    spread, moves = here.inverted(root := equations.weight_root(x))
    gain = spread.root @ moves.T @ root
    if (abs(gain) @ here.floors > 0.3 * length(gain @ here.noise.T) + 1e-12 * abs(x)).any():
        raise ValueError(
            f"{label} has lost its digits: its rounding would decide the estimate. Centre the data "
            "before taking their powers"
        )
    if is_found and (x == equations.ends).any():
        return
    misses = abs(here.mean) - scoring.ACCEPTED * length(here.noise, 0) / np.sqrt(count)
    # The optimal weight leaves out combinations that nothing can change, so those must be zero.
    wider = here._replace(noise=np.r_[here.noise, 1e-4 * here.mean[None]]).whitener(x)
    must_match = len(white) <= len(x) or (equations.is_optimal and len(wider) > len(white))
    if must_match and (is_missed := ~(misses <= 10 * here.floors)).any():
        missed = np.flatnonzero(is_missed).tolist()
        raise InfeasibleError(
            f"no parameters were found that match {label}: the search ended at {where}, where "
            f"columns {missed} miss by {here.mean[missed]}. If some do, give a start near them",
            missed,
        )
    if not is_found or here.rank(white) < first_rank:
        raise ConvergenceError(
            f"the estimate did not settle, and was last at {where}. It may not exist; try another "
            "start, or a fixed weight"
        )


def rounding(noise: Array, offset: Array, slopes: Array, x: Array) -> Array:
    """Estimate the rounding of g, which includes that of the parameters."""
    return floors_of(length(noise, 0), abs(offset) + abs(slopes) @ abs(x))
