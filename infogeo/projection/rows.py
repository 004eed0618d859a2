"""A finite support: its table of features, and whatever users give for each of its rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import Domain
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import EVENT, Labels, as_aligned, as_weights, labels_of
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.core.regions import listed_values
from infogeo.core.scipy_forms import scipy_classes
from infogeo.core.supports import Finite, as_support, as_values
from infogeo.families.bases import as_base
from infogeo.families.categorical import Categorical
from infogeo.families.probabilities import log_probs
from infogeo.families.scipy_twins import as_single_point
from infogeo.families.statistics import Statistic, laid_out
from infogeo.numerics import Array
from infogeo.numerics.tables import Table
from infogeo.projection.densities import Space, density_space
from infogeo.projection.features import as_matrix


@dataclass(frozen=True, eq=False)
class Rows:
    table: Table
    labels: Labels | None = None
    # For features that are a function: the observation in each row, and the set of them.
    values: Array | None = None
    support: Domain | None = None
    # The names of the columns, if they have their own.
    names: Labels | None = None

    def __post_init__(self) -> None:
        if self.table.is_finite:
            return
        x = self.table.x
        if isinstance(x, np.ndarray):
            i, j = inputs.first_index(~np.isfinite(x))
        else:
            at = np.argmin(np.isfinite(x.data))
            i, j = int(np.searchsorted(x.indptr, at, "right")) - 1, x.indices[at]
        where = "" if self.values is None else f" at x = {inputs.show(self.values[i])}"
        where += "" if self.names is None else f" in column {self.names[j]!r}"
        raise ValueError(
            f"features[{i}, {j}] must be finite, but it is {x[i, j]}{where}; drop or fill the row"
        )

    def __len__(self) -> int:
        return self.table.shape[0]

    def table_of(self, columns: Array) -> Table:
        """Select columns, without a copy if they are all there in order."""
        is_all = len(columns) == self.table.shape[1] and (np.diff(columns) == 1).all()
        return self.table if is_all else self.table.part(None, columns)

    def categorical(self, probs: Array) -> Point:
        """Give weights as a point. A lone row needs a second category, which is empty."""
        if len(probs) == 1:
            return Categorical(2)([1, 0])
        return self.labelled(Categorical(len(probs))(probs))

    def labelled(self, p: Point) -> Point:
        """Pass the labels of the rows to a point whose observations are their indices."""
        return p if self.labels is None else Point(p.model, p._state, (), {EVENT: self.labels})

    def aligned(self, value: Any, name: str) -> Array:
        """Convert to floats with one entry, or one row of them, for each row."""
        shape = np.shape(value)
        if shape[:1] != (len(self),) or len(shape) > 2:
            raise ValueError(
                f"{name} must have one entry for each of {len(self)} rows, not {shape}"
            )
        known = {} if (labels := self._labels_for(value)) is None else {-len(shape): labels}
        return as_aligned(value, name, 0, known)

    def _labels_for(self, value: Any) -> Labels | None:
        if self.labels is not None or self.values is None or self.values.ndim > 1:
            return self.labels
        own = labels_of(value)
        is_by_value = own and len(set(own[0])) == len(self) and set(own[0]) == set(self.values)
        return self.values.tolist() if is_by_value else None

    @np.errstate(all="ignore")
    def log_weights(self, p: Any, name: str) -> Array:
        """Give log weights of any total, from weights, a distribution or a log-density."""
        if is_distribution(p):
            return self._of_point(as_single_point(p, name), name)
        if callable(p) and self.values is not None:
            logs = as_base(p, self.support, name).log_density(self.values)
            inputs.require(logs < np.inf, logs, f"the result of {name}", "a number below inf")
            return logs
        p = self.aligned(p, name) if labels_of(p) else p
        return np.log(as_weights(p, name, None, len(self)))

    def _of_point(self, p: Point, name: str) -> Array:
        over_rows = Point(*p.model._ambient(p._state), (), p._labels)
        if over_rows.model == Categorical(max(len(self), 2)):
            if self.labels is not None:
                over_rows = over_rows._ordered_by({EVENT: self.labels}, name)
            return log_probs(over_rows._state)[: len(self)]
        if self.values is None or self.support is None:
            raise ValueError(
                f"{name} must be weights or a point of Categorical({len(self)}), one for each row "
                f"of features, not a point of {p.model}; for that, give features as a function"
            )
        if p.model.support.shape != self.support.shape:
            raise ValueError(
                f"an observation has shape {p.model.support.shape} in {name}, but "
                f"{self.support.shape} in support"
            )
        # A value that is listed several times shares its mass among them.
        places = Finite(self.values).positions(self.values)
        return p.model._log_density(p._state, self.values) - np.log(np.bincount(places)[places])


class Weighted(ABC):
    """A result that can stand for its distribution."""

    @abstractmethod
    def _distribution_on(self, rows: Rows | None) -> Point: ...


def plain(p: Any, rows: Rows | None) -> Any:
    return p._distribution_on(rows) if isinstance(p, Weighted) else p


def is_distribution(p: Any) -> bool:
    return isinstance(p, Point) or bool(scipy_classes(p))


def space_of(function: Any, reference: Any, support: Any) -> Rows | Space:
    """Set features on a support that a model or the reference may give, or cut short."""
    is_named, is_law = isinstance(function, Model), is_distribution(reference)
    if support is None and not (is_named or is_law):
        raise ValueError("support must be given with a function, unless reference has one")
    is_weights = not (reference is None or is_law or callable(reference))
    if not is_weights and (space := density_space(function, reference, support)) is not None:
        return space
    support = function if support is None and is_named else support
    support = support.support if isinstance(support, Model) else support
    rows = None if support is None else listed_rows(function, support)
    if rows is None and is_law:
        rows = listed_rows(function, as_base(reference, support, "reference").support)
    if rows is None:
        raise ValueError("weights need a finite support; give a distribution or a log-density")
    return rows


def listed_rows(function: Any, support: Any) -> Rows | None:
    """Evaluate features on a finite support, in the order given. Give None for any other."""
    domain = as_support(support)
    is_as_given = isinstance(domain, Finite) and not isinstance(support, Domain | set)
    values = np.array(as_values(support, "support")) if is_as_given else listed_values(domain)
    if values is None:
        return None
    with np.errstate(all="ignore"):
        x = as_matrix(as_statistic(function, values, "features")(values))
    return Rows(Table(x), next(iter(labels_of(support)), None), values, domain)


def as_statistic(function: Any, x: Array, name: str) -> Callable[[Array], Array]:
    """Make a user's function, or a model's statistic, give (..., k). It is tried on `x`."""
    if isinstance(function, ExponentialModel):
        return function.statistic
    return laid_out(Statistic(function, x.shape[1:], name=name), x).__call__
