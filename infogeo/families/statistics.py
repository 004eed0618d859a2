"""A user's statistic: the forms that its result may take, and its first trial."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.domains import Domain
from infogeo.core.inputs import as_floats, show
from infogeo.core.jumps import with_jumps
from infogeo.core.probes import probes
from infogeo.core.regions import listed_values
from infogeo.families.bases import Base, called
from infogeo.numerics import Array, Shape

# A number of observations that is unlikely to be the number of entries too.
_ODD_COUNT = 1009


class Statistic(NamedTuple):
    function: Callable[[Array], Any]
    event_shape: Shape
    # True if the function gives its entries one after another, and not a row for each observation.
    is_stacked: bool = False
    name: str = "statistic"  # of the argument, for messages

    def __call__(self, x: Array) -> Array:
        rows = x.reshape(-1, *self.event_shape)
        table = self._table(rows)
        table = table.T if self.is_stacked else table
        if table.ndim not in (1, 2) or len(table) != len(rows):
            raise ValueError(
                f"{self.name} must give shape (n, dim) for n observations, but for {len(rows)} "
                f"it gave {table.shape}"
            )
        batch_shape = x.shape[: x.ndim - len(self.event_shape)]
        return table.reshape(batch_shape + (table.shape[1:] or (1,)))

    def _table(self, rows: Array) -> Array:
        result = called(self.function, rows, self.name)
        if isinstance(result, dict):
            result = np.stack(np.broadcast_arrays(*result.values()), axis=-1)
        if isinstance(result, list | tuple) and (self.is_stacked or len(result) != len(rows)):
            result = np.broadcast_arrays(*result)  # since an entry may be a constant
        return as_floats(result, f"the result of {self.name}")


class Trial(NamedTuple):
    """A statistic, and its values: on the whole support if that is listed, else at probes."""

    statistic: Statistic
    support: Domain  # which knows of the jumps that were found
    is_listed: bool
    x: Array
    log_base: Array
    values: Array
    table: Array  # the values, and those on both sides of each jump


def tried(function: Callable[[Array], Any], base: Base, name: str = "statistic") -> Trial:
    """Try a statistic and a base on their support, and refuse them unless they are finite."""
    listed = listed_values(base.support)
    x = probes(base.support) if listed is None else listed
    log_base = base.log_density(x)
    x, log_base = x[log_base != -np.inf], log_base[log_base != -np.inf]
    if not len(x):
        raise ValueError(f"{base.name} is zero everywhere on the support")

    statistic = laid_out(Statistic(function, base.support.shape, name=name), x)
    values = statistic(x)
    _check_pointwise(statistic(x[: (len(x) + 1) // 2]), values, name)

    # Far out a function may overflow. Anywhere else that is a fault.
    is_near = abs(x).reshape(len(x), -1).max(axis=-1) < 10
    is_kept = np.isfinite(values).all(axis=-1) & np.isfinite(log_base)
    for culprit, table in ((base.name, log_base[:, None]), (name, values)):
        is_fault = ~np.isfinite(table).all(axis=-1)
        if listed is None and is_kept.any():
            is_fault = np.isnan(table).any(axis=-1) & is_near
        if is_fault.any():
            i = is_fault.argmax()
            raise ValueError(
                f"{culprit} must be finite on the support, but at x = {show(x[i])} it gives "
                f"{show(table[i].squeeze())}"
            )
    support, table = base.support, values[is_kept]
    if listed is None:
        support, beside = with_jumps(
            support, lambda x: np.c_[statistic(x), base.log_density(x)], x[is_kept]
        )
        if len(beside) and (is_inside := np.isfinite(base.log_density(beside))).any():
            table = np.r_[table, statistic(beside[is_inside])]
    table = table[np.isfinite(table).all(axis=-1)]
    return Trial(
        statistic,
        support,
        listed is not None,
        x[is_kept],
        log_base[is_kept],
        values[is_kept],
        table,
    )


def laid_out(statistic: Statistic, x: Array) -> Statistic:
    shape = statistic._table(x[np.arange(_ODD_COUNT) % len(x)]).shape
    return statistic._replace(is_stacked=shape[1:] == (_ODD_COUNT,))


def _check_pointwise(first_rows: Array, values: Array, name: str) -> None:
    rounding = 1e-9 * np.median(abs(np.nan_to_num(values)), axis=0)
    if not np.allclose(first_rows, values[: len(first_rows)], 1e-6, rounding, equal_nan=True):
        raise ValueError(
            f"{name} must treat each observation on its own, but its value changes with the "
            "others in x; to centre x, subtract a fixed number"
        )
