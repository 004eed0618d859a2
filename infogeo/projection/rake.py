"""Raking: the table nearest to a given one that has given margins."""

from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np

from infogeo.core.inputs import first_index
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.numerics import Array, Shape
from infogeo.numerics.margins import Margins
from infogeo.numerics.raking import fit_margins
from infogeo.numerics.scaling import SLACK, Unattainable
from infogeo.projection.rake_input import Grid, Margin, read_margins

_TOLERANCE = 1e-10


def rake(table: Any, margins: Any) -> Any:
    """Give the table nearest in KL to `table` that has the given margins.

    It minimises Σ p log(p/q) − p + q for the table q, and is q times one factor for each margin:
    pᵢⱼ = qᵢⱼ·uᵢ·vⱼ for rows and columns. Every margin entry is met to 1e-10 of itself. Cells that
    the margins force to zero are exactly zero.

    Parameters
    ----------
    table : array_like, DataFrame or Series
        Entries that are not negative, in any units. Zeros stay zero. A pandas object has one axis
        for each level of its index and columns, and combinations that it lacks count as zero.
    margins : list or dict
        A list has the totals along each axis, or None for a free axis. A dict maps an axis, or a
        tuple of axes, to the totals over all the others; these sets may overlap. The axes of a
        pandas table may go by name, and its margins are matched by label where they have labels.

    Returns
    -------
    ndarray, DataFrame or Series
        In the form of `table`.

    Raises
    ------
    InfeasibleError
        If no table with the zeros of `table` has the margins. `constraints` has the keys of those
        that clash. `certificate` maps each key to weights y for that margin's entries: the weights
        over any positive cell sum to at most 0, yet Σ y·margin > 0. `nearest` maps the keys to
        attainable margins, or is None.
    ConvergenceError
        If the margins are neither met nor shown to clash.

    Examples
    --------
    >>> ig.rake([[1, 1], [1, 1]], [[30, 70], [40, 60]])
    array([[12., 18.],
           [28., 42.]])
    >>> ig.rake([[1, 1], [0, 1]], {0: [1, 1], 1: [1, 1]})
    array([[1., 0.],
           [0., 1.]])
    """
    grid = Grid(table, "table")
    if not (grid.array.ndim and grid.array.size):
        raise ValueError(f"table must have axes and entries, but its shape is {grid.array.shape}")
    given = sorted(read_margins(grid, margins), key=lambda margin: sorted(margin.axes))
    if not given:
        return grid.like(grid.array.copy())
    with np.errstate(all="ignore"):
        return grid.like(_Raking(grid, given).solve())


class _Raking:
    """One problem, with what it takes to say why it has no solution."""

    def __init__(self, grid: Grid, given: list[Margin]) -> None:
        self.grid, self.given = grid, given
        self.margins = Margins(grid.array.shape, [tuple(sorted(margin.axes)) for margin in given])
        self.targets = np.concatenate([margin.values.ravel() for margin in given])

    def solve(self) -> Array:
        margins, seed = self.margins, np.ascontiguousarray(self.grid.array)
        # Margins that come as float32, or from very long sums, may clash by their rounding.
        rounding = min(1e-3, 100 * max(margin.precision for margin in self.given))
        strict = max(_TOLERANCE, margins.rounding)
        loose = max(_TOLERANCE, 10 * margins.rounding, rounding)
        totals = np.array([margin.values.sum() for margin in self.given])
        if totals.max() == np.inf:
            raise ValueError("the total of margins overflows; give them in larger units")
        common = totals[np.argmin([margin.precision for margin in self.given])]
        sizes = [margin.values.size for margin in self.given]
        targets = self.targets * np.repeat(np.where(totals > 0, common / totals, 1), sizes)
        is_free = margins.are_disjoint and not self.grid.has_zeros and totals.all()
        self._compare_shared_sums(SLACK * loose, targets if is_free else None)
        try:
            if loose > strict:
                with suppress(Unattainable, ConvergenceError):
                    return fit_margins(seed, self.grid.has_zeros, margins, targets, strict)
            return fit_margins(seed, self.grid.has_zeros, margins, targets, loose)
        except Unattainable as clash:
            raise self._error(self._explain(clash.proof), clash.proof, clash.nearest) from None

    def _compare_shared_sums(self, slack: float, nearest: Array | None) -> None:
        margins = self.margins
        parts = margins.split(self.targets)
        for i, j in combinations(range(len(parts)), 2):
            shared = set(margins.axes[i]) & set(margins.axes[j])
            a, b = (margins.sum_to(parts[k], shared) for k in (i, j))
            differs = abs(a - b) > slack * np.maximum(a, b)
            if not differs.any():
                continue
            where, proof = first_index(differs), np.zeros(margins.size)
            weights = np.zeros(a.shape)
            weights[where] = np.sign(a - b)[where]
            margins.split(proof)[i] += weights
            margins.split(proof)[j] -= weights
            place = " and ".join(
                f"axis {axis} is {self._label(axis, where)}" for axis in sorted(shared)
            )
            raise self._error(
                f"margins[{self.given[i].key!r}] and margins[{self.given[j].key!r}] have different "
                f"totals{place and ' where '}{place}: {a[where]:.15g} against {b[where]:.15g}; "
                "scale one to the other",
                proof,
                nearest,
            )

    def _explain(self, proof: Array) -> str:
        if np.isin(proof, (-1, 0, 1)).all() and self.margins.spread(1 * (proof > 0)).max() == 1:
            need, have = (self.targets[side].sum() for side in (proof > 0, proof < 0))
            wanted = f"{self._entries(proof > 0)} must hold {need:.15g}, but "
            if not (proof < 0).any():
                return wanted + "table is empty there; give it a positive cell or merge it"
            return wanted + (
                f"all the positive cells there lie in {self._entries(proof < 0)}, which may hold "
                f"only {have:.15g}; fill some zeros of table or merge entries"
            )
        sizes = abs(proof) * self.targets
        return (
            "no table that keeps the zeros of table has all these margins; the certificate "
            f"weighs most on {self._entries(sizes > sizes.max() / 2)}"
        )

    def _entries(self, chosen: Array) -> str:
        names = [
            f"margins[{margin.key!r}][{', '.join(self._label(axis, at) for axis in margin.axes)}]"
            for margin, part in zip(self.given, self.margins.split(chosen), strict=True)
            for at in map(tuple, np.argwhere(part)[:4])
        ]
        more = chosen.sum() - len(names)
        return ", ".join(names) + (f" and {more} more" if more else "")

    def _label(self, axis: int, where: Shape) -> str:
        labels = self.grid.labels
        return repr(list(labels[axis])[where[axis]]) if labels else str(where[axis])

    def _error(self, message: str, proof: Array, nearest: Array | None) -> InfeasibleError:
        certificate = self._by_key(proof)
        keys = [key for key, weights in certificate.items() if weights.any()]
        attainable = None if nearest is None else self._by_key(nearest)
        return InfeasibleError(message, keys, certificate=certificate, nearest=attainable)

    def _by_key(self, flat: Array) -> dict[Any, Array]:
        """Cut a flat vector into arrays whose axes are in the order of the keys."""
        return {
            margin.key: np.einsum(part, list(range(part.ndim)), list(margin.axes))
            for margin, part in zip(self.given, self.margins.split(flat), strict=True)
        }
