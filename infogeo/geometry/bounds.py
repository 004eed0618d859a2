"""Named error bounds, and the algebra of forecasts."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import as_number
from infogeo.core.information import ROUNDING, Information
from infogeo.core.labels import EVENT
from infogeo.errors import ConvergenceError
from infogeo.geometry import bound_tables
from infogeo.geometry.bound_input import (
    as_matrix,
    as_names,
    as_rows,
    declared,
    positions,
)
from infogeo.geometry.cells import Cell, radius_at
from infogeo.geometry.coordinates import Coordinate, centre_of, labels_in
from infogeo.geometry.derived import differentiate
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import joined, length, outer, with_diagonal
from infogeo.numerics.elimination import Spread, System, echelon


class Bound:
    """The errors of named quantities: a covariance F⁻¹, which may be infinite or singular.

    Get one from `cramer_rao`, or give a matrix. ``a + b`` combines independent experiments by
    name, and ``n * a`` repeats one. Arrays have any batch axes first, and then follow `names`.

    Parameters
    ----------
    fisher, cov : array_like, shape (..., dim, dim)
        One of the two: symmetric and positive semi-definite. A DataFrame is matched by name.
    names : list of str
        By default the columns of the DataFrame.
    centre : array_like or dict, optional
        The values at which the matrix holds.

    Examples
    --------
    >>> survey = ig.Bound(fisher=[[4, 4], [4, 4]], names=["a", "b"])
    >>> survey
        sd  conditional sd
    a  inf             0.5
    b  inf             0.5
    flat along a - b
    >>> (survey + ig.Bound(cov=[[1.44]], names=["b"])).sd
    array([1.3, 1.2])
    """

    _coordinates: dict[str, Coordinate]
    _source: System | Callable[[], System]
    # These matrices where they are known outright: a root would round them.
    _cov: Array | None
    _fisher: Array | None
    __array_ufunc__ = None  # so that NumPy's numbers leave n * bound to this class

    def __init__(
        self,
        *,
        fisher: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        names: Iterable[str] | None = None,
        centre: ArrayLike | Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if (fisher is None) == (cov is None):
            raise TypeError("Bound takes either fisher or cov")
        name, value = ("cov", cov) if fisher is None else ("fisher", fisher)
        names, matrix = as_matrix(value, name, names)
        coordinates = declared(names, centre, matrix.shape[:-2], {})
        if fisher is None:
            made = Bound._of(coordinates, partial(System.of_covariance, matrix), cov=matrix)
        else:
            system = System.of_root(*Information.of_matrix(matrix))
            made = Bound._of(coordinates, system, fisher=matrix)
        vars(self).update(vars(made))

    @staticmethod
    def _of(
        coordinates: dict[str, Coordinate],
        source: System | Callable[[], System],
        cov: Array | None = None,
        fisher: Array | None = None,
    ) -> "Bound":
        """Take a system or its recipe: where the matrices are known, it may never be needed."""
        bound = object.__new__(Bound)
        vars(bound).update(_coordinates=coordinates, _source=source, _cov=cov, _fisher=fisher)
        if cov is None and (doubtful := bound._spread.doubtful.mT).any():
            where = inputs.first_index(doubtful != 0)
            direction = bound._named(doubtful[where[:-1]] / doubtful[where])
            raise ConvergenceError(
                f"the information along {bound_tables.combination(direction)}"
                f"{f' at index {where[:-2]}' if where[:-2] else ''} is too near its numerical "
                "error to trust the bound; make the function less noisy or the parameters less "
                "correlated, or fix one in the model"
            )
        return bound

    @cached_property
    def _system(self) -> System:
        return self._source() if callable(self._source) else self._source

    def _after(self, step: Callable[[System, Any], System], argument: Any) -> System:
        return step(self._system, argument)

    @cached_property
    def _spread(self) -> Spread:
        return self._system.spread()

    @cached_property
    def _information(self) -> tuple[Array, Array]:
        """Give a root of F, and where F is infinite."""
        root, ties = self._system.information()
        is_tied = ties != np.eye(len(self.names))
        return root, is_tied.any(axis=-2)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the quantities."""
        return tuple(self._coordinates)

    @property
    def batch_shape(self) -> Shape:
        """Empty for a single bound."""
        return self.sd.shape[:-1]

    @property
    def centre(self) -> Array:
        """The values at which the bound holds; NaN where they are not known."""
        return centre_of(self._coordinates, self.batch_shape)

    @property
    def sd(self) -> Array:
        """The marginal errors, √(F⁻¹)ᵢᵢ; infinite for a quantity that is not identifiable."""
        if self._cov is None:
            return self._spread.sd.copy()
        return np.sqrt(self._cov.diagonal(0, -2, -1))

    @property
    def sd_error(self) -> Array:
        """An estimate of the relative numerical error of each finite `sd`."""
        return self._spread.error.copy() if self._cov is None else np.full(self.sd.shape, ROUNDING)

    @property
    def conditional_sd(self) -> Array:
        """The error of each quantity if all the others were known, 1/√Fᵢᵢ."""
        with np.errstate(divide="ignore"):
            if self._fisher is not None:
                return 1 / np.sqrt(self._fisher.diagonal(0, -2, -1))
            root, is_tied = self._information
            return np.where(is_tied, 0, 1 / length(root, -2))

    @property
    def cov(self) -> Array:
        """The covariance. Beside an infinite variance, its row and column are NaN."""
        if self._cov is None:
            return _gram(self._spread.root.mT, np.isinf(self.sd))
        return self._cov.copy()

    @property
    def fisher(self) -> Array:
        """The information. That of an exactly tied quantity is infinite, with NaN beside it."""
        return _gram(*self._information) if self._fisher is None else self._fisher.copy()

    @property
    def corr(self) -> Array:
        """The correlations; NaN with a quantity whose sd is 0 or infinite."""
        with np.errstate(invalid="ignore"):
            corr = self.cov / outer(self.sd, self.sd)
        return with_diagonal(corr.clip(-1, 1), np.ones(len(self.names)))

    @property
    def flat(self) -> tuple[dict[str, float], ...]:
        """The directions without information: for each, how far every quantity moves along it."""
        if self.batch_shape:
            raise ValueError("a batch has no one set of flat directions; take a single point")
        if self._cov is not None:
            return ()
        return tuple(map(self._named, echelon(self._spread.flat, self._spread.flat_slack).T))

    def select(self, *names: str) -> "Bound":
        """Keep these quantities in this order, and marginalise over the rest."""
        kept = self._positions(names)
        is_whole = len(kept) == len(self.names)
        fisher = _part(self._fisher, kept) if is_whole else None
        source = partial(self._after, System.taken, kept)
        return self._on(kept, source, _part(self._cov, kept), fisher)

    def marginalise(self, *names: str) -> "Bound":
        """Drop these quantities, and leave them unknown: the others keep their `sd`."""
        return self.select(*(self.names[i] for i in self._others(names)))

    def fix(self, *names: str) -> "Bound":
        """Drop these quantities, and take them as known: the others keep their `fisher`."""
        fixed, kept = self._positions(names), self._others(names)
        system = self._system.taken(fixed + kept).held(len(fixed))
        return self._on(kept, system, None, _part(self._fisher, kept))

    def with_prior(self, sd: Mapping[str, float] | None = None, /, **more: float) -> "Bound":
        """Add independent Gaussian priors, as in ``with_prior(a=0.1)``: Fᵢᵢ gains 1/sd².

        For a correlated prior, add a `Bound`.
        """
        if not (sd is None or hasattr(sd, "keys")):
            raise TypeError(f"sd must map names to the widths of their priors, not be {sd!r}")
        given = {**({} if sd is None else sd), **more}
        self._positions(given)
        sizes = np.array([as_number(given[key], f"the prior sd of {key}") for key in given])
        prior = System.of_root(np.diag(1 / sizes), np.zeros(()), 0.0)
        return self + Bound._of(dict.fromkeys(given, Coordinate()), prior) if given else self

    def propagate(
        self, derived: Any, *, names: Iterable[str] | None = None, centre: Any = None
    ) -> "Bound":
        """Give the bound J·cov·Jᵀ of derived quantities, whose derivatives are J.

        Parameters
        ----------
        derived : callable, dict or array_like
            A function of some of the names, or of a model's vectors and matrices, which gives a
            number, an array or a dict. Or J itself: one row or several, each an array or a dict
            that may leave out zeros. A dict of rows or a DataFrame names them.
        names : list of str, optional
            By default the keys, or else "value".
        centre : array_like or dict, optional
            The derived values, which J alone does not tell.

        Examples
        --------
        >>> bound = ig.cramer_rao(ig.Gamma()(shape=4, rate=2), n=100)
        >>> bound.propagate(lambda shape, rate: {"mean": shape / rate})
              centre   sd  conditional sd
        mean       2  0.1             0.1
        """
        error: Array | float = 0.0
        if callable(derived):
            keys, values, jacobian, error = differentiate(derived, self._coordinates, self.centre)
            centre = values if centre is None else centre
        else:
            keys, jacobian = as_rows(derived, self.names)
        names = as_names(keys if names is None else names, len(keys))
        coordinates = declared(names, centre, self.batch_shape, labels_in(self._coordinates))
        return Bound._of(coordinates, self._system.mapped(jacobian, error))

    def cell(self, *names: str, level: float | None = None) -> Cell:
        """Give the ellipsoid δᵀFδ ≤ 1 of all the quantities, or of these with the rest unknown.

        With a probability as `level`, its χ²(dim) quantile replaces the 1.
        """
        bound = self.select(*names) if names else self
        return Cell(bound._coordinates, bound._system, radius_at(level, len(bound.names)))

    def __add__(self, other: "Bound") -> "Bound":
        if not isinstance(other, Bound):
            return NotImplemented
        inputs.common_shape({"one bound": self.batch_shape, "the other": other.batch_shape})
        labels = labels_in(self._coordinates)
        for role, found in labels_in(other._coordinates).items():
            if role != EVENT and list(labels.get(role, found)) != list(found):
                raise ValueError("the two batches are labelled differently; give them in one order")
        coordinates, dim = self._coordinates | other._coordinates, len(self.names)
        place = {name: dim + i for i, name in enumerate(other.names)}
        ours = [*range(dim), *(place[name] for name in list(coordinates)[dim:])]
        theirs = [place.get(name, i) for i, name in enumerate(coordinates)]
        shared = [i for i in range(dim) if ours[i] != theirs[i]]
        sd, eye = joined(self.sd, other.sd), np.eye(dim + len(other.names))
        best = np.minimum(sd[..., ours], sd[..., theirs])
        for i in shared:
            name, width = self.names[i], best[..., i]
            coordinates[name] = self._coordinates[name].merged(coordinates[name], name, width)
        # Hold the two copies of each shared quantity equal, and keep the better known one.
        kept = np.where((sd[..., ours] == best)[..., None], eye[ours], eye[theirs])
        gaps = (eye[ours] - eye[theirs])[shared] + np.zeros((*best.shape[:-1], 1, 1))
        system = self._system.beside(other._system).mapped(np.concatenate([gaps, kept], axis=-2))
        total = Bound._of(coordinates, system.held(len(shared)))
        if (is_lost := np.isinf(total.sd) & np.isfinite(best)).any():
            raise ConvergenceError(
                f"the information on {total.names[inputs.first_index(is_lost)[-1]]} in one bound "
                "is lost in the numerical error of the other; use a tighter prior, or marginalise"
            )
        return total

    def __radd__(self, other: int) -> "Bound":
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __mul__(self, n: float) -> "Bound":
        return self._repeated(as_number(n, "n"))

    def _repeated(self, n: Array | float) -> "Bound":
        """Take one n, or an array of shape (*batch, 1, 1)."""
        try:
            with np.errstate(over="raise", under="raise"):
                cov = None if self._cov is None else self._cov / n
                fisher = None if self._fisher is None else self._fisher * n
        except FloatingPointError:  # a root has twice the range
            cov = fisher = None
        return Bound._of(self._coordinates, partial(self._after, System.scaled, n), cov, fisher)

    __rmul__ = __mul__
    __repr__ = bound_tables.as_text
    _repr_html_ = bound_tables.as_html

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("bounds are immutable")

    def _positions(self, names: Iterable[str]) -> list[int]:
        listed = [n for name in names for n in (name if isinstance(name, list | tuple) else [name])]
        return positions(listed, self.names, "names")

    def _others(self, names: Iterable[str]) -> list[int]:
        return sorted(set(range(len(self.names))) - set(self._positions(names)))

    def _on(self, kept: list[int], *parts: Any) -> "Bound":
        if not kept:
            raise ValueError("no quantity would be left; keep at least one name")
        items = list(self._coordinates.items())
        return Bound._of(dict(items[i] for i in kept), *parts)

    def _named(self, direction: Array) -> dict[str, float]:
        return {name: c for name, c in zip(self.names, direction.tolist(), strict=True) if c}


def _part(matrix: Array | None, kept: list[int]) -> Array | None:
    return None if matrix is None else matrix[..., kept, :][..., kept]


def _gram(root: Array, is_infinite: Array) -> Array:
    matrix = np.where(is_infinite[..., None] | is_infinite[..., None, :], np.nan, root.mT @ root)
    return with_diagonal(matrix, np.where(is_infinite, np.inf, matrix.diagonal(0, -2, -1)))
