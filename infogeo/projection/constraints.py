"""Targets, bounds and noise as users give them, turned into the solvers' goal."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from infogeo.core import inputs
from infogeo.core.labels import Labels, labels_of, order_of
from infogeo.errors import InfeasibleError
from infogeo.numerics import Array
from infogeo.numerics.tilts import Goal
from infogeo.projection.features import is_keyed, keyed_items


class Constraints(NamedTuple):
    """The goal has an entry for each feature, then one for each bound beside a noisy target."""

    names: Labels
    goal: Goal
    # The feature that each entry constrains.
    columns: Array
    # The entries that are targets, and their covariance, which is zero where they are exact.
    is_target: Array
    cov: Array | None

    @property
    def is_noisy(self) -> Array:
        return np.zeros(len(self.columns), bool) if self.cov is None else self.cov.diagonal() > 0

    def gathered(self, values: Array) -> Array:
        """Add up the entries of each feature, along the first axis."""
        k = len(self.names)
        total = values[:k].copy()
        total[self.columns[k:]] += values[k:]
        return total

    def misses(self, means: Array) -> Array:
        """Give how far the features' means are from each entry."""
        means = means[self.columns]
        return means - means.clip(self.goal.lower, self.goal.upper)

    def stated(self, entry: int | np.integer, digits: int) -> str:
        """Say what an entry asks of its mean."""
        low, high = self.goal.lower[entry], self.goal.upper[entry]
        if self.cov is not None and self.cov[entry, entry]:
            return f"{low:.{digits}g} ± {self.cov[entry, entry] ** 0.5:.3g}"
        if low == high:
            return f"{low:.{digits}g}"
        if np.isfinite([low, high]).all():
            return f"{low:.{digits}g} to {high:.{digits}g}"
        return f"at least {low:.{digits}g}" if high == np.inf else f"at most {high:.{digits}g}"


def names_from(given: dict[str, Any], count: int | None) -> Labels:
    """Name features that have no names: as a Series of constraints does, else by position."""
    if count is None:
        count = max(map(_length, given.values()))
    for value in given.values():
        if len(axes := labels_of(value)) == 1 and len(value) == count:
            return range(count) if set(axes[0]) == set(range(count)) else list(axes[0])
    return range(count)


def _length(value: Any) -> int:
    if isinstance(value, Mapping):
        return max((int(k) + 1 for k in value if isinstance(k, int | np.integer)), default=1)
    return int(np.size(value))


def read_constraints(names: Labels, given: dict[str, Any], cov: Any, alpha: Any) -> Constraints:
    """Read those of targets, lower, upper and sigma that were given."""
    k = len(names)
    targets, lower, upper = (
        _per_feature(given[name], name, names) if name in given else np.full(k, np.nan)
        for name in ("targets", "lower", "upper")
    )
    is_target, columns = np.isfinite(targets), np.arange(k)
    precision = 1e-6 if any(_is_single(given[n]) for n in given if n != "sigma") else 1e-13
    cov = _covariance(given.get("sigma"), cov, names, is_target)
    weight = as_positive(alpha, "alpha")
    if given.keys() <= {"targets", "sigma"} and is_target.all():
        lower = upper = targets
    else:
        inputs.require(~np.isinf(targets), targets, "targets", "finite")
        inputs.require(lower != np.inf, lower, "lower", "less than inf")
        inputs.require(upper != -np.inf, upper, "upper", "greater than -inf")
        lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
        is_bounded = np.isfinite(lower) | np.isfinite(upper)
        if (is_free := ~is_target & ~is_bounded).any():
            raise ValueError(
                f"feature {names[int(is_free.argmax())]!r} has neither a finite entry in targets "
                "nor a bound; give it one, or drop the column"
            )
        is_noisy = np.zeros(k, bool) if cov is None else cov.diagonal() > 0
        _check_agreement(names, np.where(is_noisy, np.nan, targets), lower, upper, precision)
        twice = np.flatnonzero(is_noisy & is_bounded)
        lower, upper = (np.r_[np.where(is_target, targets, a), a[twice]] for a in (lower, upper))
        columns, is_target = np.r_[columns, twice], np.r_[is_target, np.zeros(len(twice), bool)]
        cov = None if cov is None else np.pad(cov, (0, len(twice)))
    goal = Goal(lower, upper, None if cov is None else weight * cov, precision)
    return Constraints(names, goal, columns, is_target, cov)


def _per_feature(value: Any, name: str, names: Labels) -> Array:
    """Give a new array (k,), with NaN for what is left out."""
    k = len(names)
    if is_keyed(value):
        if not isinstance(value, Mapping) and value.index.tolist() == list(names):
            return np.array(inputs.as_floats(value, name))
        items, values = keyed_items(value), np.full(k, np.nan)
        places = _positions([key for key, _ in items], name, names)
        for place, (key, part) in zip(places, items, strict=True):
            if part is not None:
                values[place] = _as_number(part, f"{name}[{key!r}]")
        return values
    values = inputs.as_floats(value, name)
    if values.ndim == 2 and len(values) == 1:  # as sparse matrices give their means
        values = values[0]
    if values.shape != (k,) and (values.ndim or (name == "targets" and k > 1)):
        raise ValueError(
            f"{name} must have shape ({k},), one for each column of features, not {values.shape}"
        )
    return np.full(k, values)


def _positions(keys: Labels, name: str, names: Labels) -> list[int]:
    position = {key: i for i, key in enumerate(names)}
    if unknown := [key for key in keys if key not in position]:
        unmatched: list[Hashable] = [key for key in names if key not in keys][:2]
        raise ValueError(
            f"the labels of {name} do not match those of features: {unmatched + unknown[:3]} are "
            "on one side only; pass plain arrays to match by position"
        )
    return [position[key] for key in keys]


def _as_number(value: Any, name: str) -> float:
    number = inputs.as_floats(value, name)
    if number.ndim:
        raise ValueError(f"{name} must be one number, not an array of shape {number.shape}")
    return float(number)


def as_positive(value: Any, name: str) -> float:
    if not 0 < (number := _as_number(value, name)) < np.inf:
        raise ValueError(f"{name} must be finite and greater than 0, but it is {number}")
    return number


def _is_single(value: Any) -> bool:
    parts = value.values() if isinstance(value, Mapping) else value
    parts = parts if isinstance(value, Mapping | list | tuple) else [value]
    return any(getattr(part, "dtype", None) == np.float32 for part in parts)


def _covariance(sigma: Any, cov: Any, names: Labels, is_target: Array) -> Array | None:
    """Give the covariance of the targets, or None if all are exact."""
    if sigma is None and cov is None:
        return None
    if sigma is not None and cov is not None:
        raise ValueError("give sigma or cov, not both")
    if cov is None:
        sd = _per_feature(sigma, "sigma", names)
        # A dict leaves out the exact targets. In an array, NaN is more likely an accident.
        if is_keyed(sigma):
            named = dict(keyed_items(sigma))
            sd[[key not in named for key in names]] = 0
        sd[~is_target & np.isnan(sd)] = 0
        is_fit = (sd == 0) | ((sd > 1e-150) & (sd < 1e150))
        inputs.require(is_fit, sd, "sigma", "0 for an exact target, or from 1e-150 to 1e150")
        matrix = np.diag(sd**2)
    else:
        matrix = _as_covariance(cov, names)
    kept = matrix * np.outer(is_target, is_target)
    if matrix.any() and not kept.any():
        name = "cov" if sigma is None else "sigma"
        raise ValueError(f"{name} applies to no target; it is ignored by bounds, which are hard")
    return kept if kept.any() else None


def _as_covariance(cov: Any, names: Labels) -> Array:
    k, matrix = len(names), np.array(inputs.as_floats(cov, "cov"), ndmin=2)
    if len(axes := labels_of(cov)) == 2:
        rows, columns = (list(axis) for axis in axes)
        if len(set(rows)) < len(rows):
            raise ValueError("cov has a repeated label; each feature must have one row at most")
        order, places = (
            order_of(columns, rows, "the columns of cov"),
            _positions(rows, "cov", names),
        )
        part, matrix = matrix if order is None else matrix[:, order], np.zeros((k, k))
        matrix[np.ix_(places, places)] = part
    if matrix.shape != (k, k):
        raise ValueError(
            f"cov must have shape ({k}, {k}), not {np.shape(cov)}; standard deviations go in sigma"
        )
    inputs.require(np.isfinite(matrix), matrix, "cov", "finite")
    sd = np.sqrt(abs(matrix.diagonal()))
    is_even = abs(matrix - matrix.T) <= 2e-6 * np.outer(sd, sd)
    inputs.require(is_even, matrix, "cov", "equal to the entry across the diagonal")
    matrix, used = (matrix + matrix.T) / 2, matrix.any(axis=0)
    if used.any() and not (
        sd[used].all()
        and np.linalg.eigvalsh(matrix[used][:, used] / np.outer(sd[used], sd[used]))[0] > 1e-14 * k
    ):
        raise ValueError(
            "cov must be positive definite, apart from rows of zeros for exact targets; drop any "
            "feature whose noise is a combination of the others'"
        )
    return matrix


def _check_agreement(
    names: Labels, exact: Array, lower: Array, upper: Array, precision: float
) -> None:
    leeway = precision * abs(exact)
    is_clash = (lower > upper) | (exact + leeway < lower) | (exact - leeway > upper)
    if is_clash.any():
        j = int(is_clash.argmax())
        target = "" if np.isnan(exact[j]) else f", and a target of {exact[j]:.15g}"
        raise InfeasibleError(
            f"feature {names[j]!r} has lower = {lower[j]:.15g} and upper = {upper[j]:.15g}"
            f"{target}, which no mean satisfies",
            [names[j]],
        )
