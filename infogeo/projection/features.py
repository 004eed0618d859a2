"""Features as users hold them, turned into a matrix with a name for each column."""

import sys
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from infogeo.core import inputs
from infogeo.core.labels import LabelError, Labels, labels_of, order_of
from infogeo.numerics import Array

MAX_FEATURES = 5000
# Indicators are kept sparse where less than this share of the matrix is then stored.
_SPARSE_BELOW = 0.1


class Level(NamedTuple):
    """The name of an indicator. It equals the plain pair."""

    column: Hashable
    level: Hashable

    def __repr__(self) -> str:
        return repr(tuple(self))


@dataclass(frozen=True)
class ByName:
    """A function of x whose results, if they have labels, are put in the order of the names."""

    function: Callable[[Array], Any]
    names: tuple[Hashable, ...]
    # False if the constraints have an order of their own, as a Series has.
    needs_labels: bool

    def __call__(self, x: Array) -> Any:
        result = self.function(x)
        if not (isinstance(result, Mapping) or len(labels_of(result)) == 2):
            if self.needs_labels:
                raise LabelError(
                    f"the constraints name {list(self.names)[:5]}, so features must give a dict or "
                    "a DataFrame with those keys; or give the constraints as arrays"
                )
            return result
        order_of(list(result), self.names, "the result of features")
        return {name: result[name] for name in self.names}


def by_name(function: Callable[[Array], Any], given: dict[str, Any]) -> ByName | None:
    """Match a function's results to constraints that have names other than positions."""
    keyed = [value for value in given.values() if is_keyed(value)]
    names = tuple(dict.fromkeys(key for value in keyed for key, _ in keyed_items(value)))
    if all(isinstance(name, int | np.integer) for name in names):
        return None
    is_ordered = any(labels_of(value) and tuple(value.index) == names for value in keyed)
    return ByName(function, names, not is_ordered)


def is_keyed(value: Any) -> bool:
    """Tell a dict or a Series from an array."""
    return isinstance(value, Mapping) or len(labels_of(value)) == 1


def check_count(count: int) -> None:
    if count > MAX_FEATURES:
        raise ValueError(f"features may have up to {MAX_FEATURES} columns, not {count}")


def as_matrix(features: Any) -> Any:
    """Give an array (n, k) of float32 or float64, or CSR of float64, copying only to convert."""
    sparse = sys.modules.get("scipy.sparse")  # which is slow to import, and was if it is needed
    x = features
    if is_sparse := sparse and sparse.issparse(x):
        if x.dtype.kind not in "biuf":
            raise TypeError(f"features must be real numbers, not {x.dtype.name}")
    elif not (type(x) is np.ndarray and x.dtype == np.float32):
        x = inputs.as_floats(x, "features")
    if x.ndim not in (1, 2) or 0 in x.shape:
        raise ValueError(
            f"features must have shape (n, k) or (n,), and not be empty, but has {x.shape}"
        )
    x = x if x.ndim == 2 else x.reshape(-1, 1)
    check_count(x.shape[1])
    if sparse and is_sparse:
        x = sparse.csr_array(x, dtype=float)
        if not x.has_canonical_format:
            x = x.copy()  # since it may share the user's arrays
            x.sum_duplicates()
    return x


def read_frame(
    frame: Any, given: dict[str, Any], is_exact: bool
) -> tuple[Any, Labels, dict[str, Any]]:
    """Give the matrix of a DataFrame or Series, its names, and the constraints under those names.

    A column whose constraints name its levels becomes one indicator for each level named.
    """
    if len(labels_of(frame)) == 1:
        frame = frame.to_frame()
        given = {name: _under(frame, value) for name, value in given.items()}
    columns, dtypes = frame.columns.tolist(), frame.dtypes.tolist()
    if len(set(columns)) < len(columns):
        repeated = frame.columns[frame.columns.duplicated()][0]
        raise ValueError(f"features has several columns named {repeated!r}; rename them")
    given = {name: _flattened(value, set(columns)) for name, value in given.items()}
    levels: dict[Hashable, dict[Hashable, None]] = {}
    for key in (key for value in given.values() if isinstance(value, dict) for key in value):
        if isinstance(key, Level):
            levels.setdefault(key.column, {})[key.level] = None

    if not levels and all(isinstance(t, np.dtype) and t.kind in "biuf" for t in dtypes):
        is_single = all(dtype == np.float32 for dtype in dtypes)
        return as_matrix(frame.to_numpy(np.float32 if is_single else float)), columns, given
    names: list[Hashable] = []
    entries = []
    for column, values in frame.items():
        if column in levels:
            codes, found = _levels_of(values)
            if is_exact:
                levels[column].update(_zero_the_rest(values.name, found, given))
            _check_named(
                values, found, levels[column], given.get("targets", ()) if is_exact else ()
            )
            listed, places = _places(codes, found, levels[column])
            entries.append((np.where(places < 0, 0, places) + len(names), places >= 0))
            names += [Level(column, level) for level in listed]
        else:
            entries.append((np.full(len(values), len(names)), _numbers(values)))
            names.append(column)
    check_count(len(names))
    if "sigma" in given:
        given["sigma"] = _for_each_level(given["sigma"], names)
    for name, value in given.items():
        is_by_level = isinstance(value, dict) and levels.keys().isdisjoint(value)
        if levels and name != "sigma" and not is_by_level:
            raise TypeError(
                f"{name} must be a dict, in which a categorical column has a dict of its levels"
            )
    return as_matrix(_assembled(entries, len(names))), names, given


def _under(frame: Any, value: Any) -> Any:
    """Let the shares of a lone column come without its name, unless they may be its mean."""
    if not is_keyed(value) or (len(value) == 1 and frame.dtypes.iloc[0].kind != "O"):
        return value
    column, keys = frame.columns[0], [key for key, _ in value.items()]
    is_named = all(key == column or (isinstance(key, tuple) and key[0] == column) for key in keys)
    return value if is_named else {column: value}


def _flattened(value: Any, columns: set[Hashable]) -> Any:
    """Give a dict in which the share of each level has a key of its own."""
    if not is_keyed(value):
        return value
    flat: dict[Hashable, Any] = {}
    for key, part in value.items():
        if key in columns and is_keyed(part):
            pairs = [(Level(key, level), share) for level, share in keyed_items(part)]
        elif key not in columns and isinstance(key, tuple) and len(key) == 2 and key[0] in columns:
            pairs = [(Level(*key), part)]
        else:
            pairs = [(key, part)]
        flat.update(pairs)
    return flat if isinstance(value, Mapping) or any(type(k) is Level for k in flat) else value


def keyed_items(value: Any) -> list[tuple[Hashable, Any]]:
    """List the entries of a dict or a Series, keeping the precision of each."""
    if isinstance(value, Mapping):
        return list(value.items())
    if not value.index.is_unique:
        repeated = value.index[value.index.duplicated()][0]
        raise ValueError(f"the label {repeated!r} is repeated among the constraints; keep one")
    return list(zip(value.index.tolist(), value.to_numpy(), strict=True))


def _for_each_level(sigma: Any, names: Labels) -> Any:
    """Let one number stand for every level of a column."""
    if not is_keyed(sigma):
        return sigma
    sigma = dict(keyed_items(sigma))
    shared = {n: sigma[n.column] for n in names if isinstance(n, Level) and n.column in sigma}
    split = {name.column for name in shared}
    return shared | {key: value for key, value in sigma.items() if key not in split}


def _levels_of(values: Any) -> tuple[Array, list[Hashable]]:
    codes, found = values.factorize(sort=True)
    if (codes < 0).any():
        raise ValueError(
            f"features[{values.name!r}] is missing in row {np.argmax(codes < 0)}; drop such rows, "
            "or give them a level of their own"
        )
    return codes, found.tolist()


def _zero_the_rest(
    column: Hashable, found: list[Hashable], given: dict[str, Any]
) -> dict[Hashable, None]:
    """Where exact shares leave nothing over, add a target of zero for each level left out.

    The solver would find that too, but only as a face, which is far slower.
    """
    targets = given["targets"] if isinstance(given.get("targets"), dict) else {}
    shares = [
        share for key, share in targets.items() if isinstance(key, Level) and key.column == column
    ]
    is_whole = all(isinstance(share, float) for share in shares) and abs(sum(shares) - 1) < 1e-13
    rest = [level for level in found if Level(column, level) not in targets]
    if not is_whole or len(targets) + len(rest) > MAX_FEATURES:
        return {}
    targets.update({Level(column, level): 0.0 for level in rest})
    return dict.fromkeys(rest)


def _check_named(
    values: Any, found: list[Hashable], named: Iterable[Hashable], exact: Container[Hashable]
) -> None:
    """Refuse a level that no row has, unless it has an exact share, which the solver will judge."""
    known = {*found, *getattr(values.dtype, "categories", ())}
    for level in named:
        if level not in known and Level(values.name, level) not in exact:
            raise ValueError(
                f"features[{values.name!r}] has no level {level!r}, only {found[:5]}"
                f"{' and more' * (len(found) > 5)}; correct it, or declare it as a category"
            )


def _places(
    codes: Array, found: list[Hashable], named: Mapping[Hashable, None]
) -> tuple[list[Hashable], Array]:
    """Give the named levels in the column's own order, and each row's place among them or −1."""
    is_named = np.array([level in named for level in found], bool)
    listed = dict.fromkeys(level for level in found if level in named) | dict(named)
    return list(listed), np.where(is_named, is_named.cumsum() - 1, -1)[codes]


def _numbers(values: Any) -> Array:
    is_plain_object = values.dtype == object and not any(isinstance(v, str) for v in values)
    if values.dtype.kind in "biuf" or is_plain_object:
        return inputs.as_floats(values, f"features[{values.name!r}]")
    raise TypeError(
        f"features[{values.name!r}] holds {values.dtype}, not numbers; give it a share for each "
        f"level, as in targets={{{values.name!r}: {{level: share, ...}}}}, or drop it"
    )


def _assembled(entries: list[tuple[Array, Array]], count: int) -> Any:
    """Make a matrix in which each column of the frame gives one entry to each row."""
    places, values = (np.stack(parts, axis=-1) for parts in zip(*entries, strict=True))
    if len(entries) >= _SPARSE_BELOW * count:
        x = np.zeros((len(values), count))
        np.put_along_axis(x, places, values, axis=1)
        return x
    from scipy import sparse

    starts = np.arange(0, values.size + 1, len(entries))
    return sparse.csr_array((values.ravel() * 1.0, places.ravel(), starts), (len(values), count))
