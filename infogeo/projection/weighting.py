"""A solution on a finite support, and the point of an exponential family that it is."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from infogeo.core.model import Model
from infogeo.core.point import Point, State
from infogeo.core.supports import Finite
from infogeo.families.affine import Subfamily
from infogeo.families.bases import Base, looked_up
from infogeo.families.categorical import Categorical
from infogeo.families.homemade import ExponentialFamily
from infogeo.families.probabilities import from_logits
from infogeo.families.statistics import Statistic, Trial
from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.dependence import independent_columns
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Tilt
from infogeo.projection.rows import Rows


class Tabulated(ExponentialFamily):
    """A family on a finite set, from tables of log g and of a statistic known to be minimal.

    It compares by value, so all solutions with the same features and reference share it.
    """

    # The size of the Categorical model that holds it, if its observations are row indices.
    _row_count: int | None

    def __init__(
        self, support: Finite, log_base: Array, table: Array, row_count: int | None, start: Array
    ) -> None:
        statistic = Statistic(partial(looked_up, support, table), support.shape)
        digest = hashlib.blake2b(log_base.tobytes() + table.tobytes()).digest()
        base = Base(support, partial(looked_up, support, log_base), digest)
        self._set_up(
            base, Trial(statistic, support, True, support.values, log_base, table, table), start
        )
        vars(self).update(_row_count=row_count)
        self._fix(_key=(support, digest, row_count))

    def _ambient(self, state: State) -> tuple[Model, State]:
        if self._row_count is None:
            return self, state
        logits = np.full((*state[0].shape[:-1], self._row_count), -np.inf)
        logits[..., self._trial.x] = self._trial.log_base + state[0] @ self._trial.values.T
        return Categorical(self._row_count), from_logits(logits)


@dataclass(frozen=True, eq=False)
class Weighting:
    """What the solver was given, and what it found."""

    rows: Rows
    columns: Array
    log_weights: Array | None
    caps: Array | None
    tilt: Tilt

    @property
    def log_reference(self) -> Array:
        logs = np.zeros(len(self.rows)) if self.log_weights is None else self.log_weights
        return logs - softmax(logs)[1]

    @cached_property
    def is_capped(self) -> Array:
        probs = self.tilt.probs
        if self.caps is None:
            return np.zeros(len(probs), bool)
        return (probs >= self.caps * (1 - 1e-12)) & (self.caps < 1) & (self.log_reference > -np.inf)

    def table_of(self, entries: Array) -> Table:
        """Give the columns of some constraints, after a check that they are as they were."""
        tilt, table = self.tilt, self.rows.table_of(self.columns[entries])
        if table.shape[1]:
            means, sd = table.mean_and_sd(tilt.probs)
            leeway = 1e-6 * sd + 1e-12 * (abs(means) + table.units)
            if not (abs(means - tilt.means[entries]) <= leeway).all():
                raise ValueError("features was changed after the solution was found; pass a copy")
        return table

    @cached_property
    def point(self) -> Point:
        rows, tilt, logs = self.rows, self.tilt, self.log_reference
        if self.is_capped.any():
            return rows.categorical(tilt.probs)
        table, is_kept = self.table_of(np.arange(rows.table.shape[1])), tilt.probs > 0
        x, centre, units, kept, folding = _standardised(table.part(is_kept))
        if not len(kept):
            return rows.categorical(tilt.probs)
        if (logs[~is_kept] > -np.inf).any():
            # A face has fewer dimensions than the whole. Other zeros have merely underflowed.
            whole = _standardised(table.part(logs > -np.inf))
            if len(whole[3]) == len(kept):
                is_kept, (x, centre, units, kept, folding) = logs > -np.inf, whole
        theta = folding @ (np.bincount(self.columns, tilt.theta) * units)
        model = self._family(np.flatnonzero(is_kept), logs[is_kept], x[:, kept], theta)
        # The sums run in standard units, and the statistic that users see is in their own.
        p = Subfamily(model, np.diag(units[kept]), shift=centre[kept])(theta / units[kept])
        return rows.labelled(p) if rows.values is None else p

    def seen_from(self, other: Rows | None) -> Point:
        """Give the weights by row; or by value, for a function on another support."""
        own, probs = self.rows.values, self.tilt.probs
        if own is None or (other and (other.values is None or np.array_equal(own, other.values))):
            return self.rows.categorical(probs)
        places = np.flatnonzero(probs)
        no_statistic = np.zeros((len(places), 1))  # since only its density is asked for
        return self._family(places, np.log(probs[places]), no_statistic, np.zeros(1))(0)

    def _family(self, places: Array, logs: Array, x: Array, start: Array) -> Tabulated:
        rows = self.rows
        if rows.values is None or rows.support is None:
            return Tabulated(Finite(places), logs, x, len(rows), start)
        values = rows.values[places]
        support = Finite(values, rows.support.names)
        at, count = support.positions(values), len(support.values)
        log_base, table = np.full(count, -np.inf), np.empty((count, x.shape[1]))
        np.logaddexp.at(log_base, at, logs)
        table[at] = x
        return Tabulated(support, log_base, table, None, start)


def _standardised(table: Table) -> tuple[Array, Array, Array, Array, Array]:
    """Give (x − centre)/units, centre, units, and the results of `independent_columns`.

    None of them depends on the weights, and the centre is an entry, so that it rounds little.
    """
    x = np.array(table.dense(), float, order="C")
    centre = np.quantile(x[:: 1 + len(x) // 1000], 0.5, axis=0, method="lower")
    x -= centre
    x /= table.units
    return x, centre, table.units, *independent_columns(x, centre / table.units)
