"""Users' functions of named parameters, which may be slow and may fail."""

import contextlib
import copy
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from infogeo.core.inputs import as_floats
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.jacobians import Slopes, jacobian
from infogeo.numerics.progress import progress

Arrays: TypeAlias = tuple[Array, ...]
Columns: TypeAlias = Mapping[str, Array]

# The oldest results are forgotten once they take this much memory.
_MEMORY_BYTES, _BYTES_AN_ENTRY = 2**29, 400


def taken_names(function: Any, name: str, names: Sequence[str], leading: int = 0) -> list[str]:
    """List the `names` that a function takes, in its own order, after `leading` other arguments."""
    if not callable(function):
        raise TypeError(f"{name} must be a function, not {type(function).__name__}")
    try:
        arguments = list(inspect.signature(function).parameters.values())
    except ValueError:  # compiled, with no signature
        return list(names)
    places = [a for a in arguments if a.kind <= a.POSITIONAL_OR_KEYWORD]
    wanted = [*places[leading:], *(a for a in arguments if a.kind == a.KEYWORD_ONLY)]
    taken = [a.name for a in wanted if a.name in names and a.kind != a.POSITIONAL_ONLY]
    if missing := [a.name for a in wanted if a.name not in taken and a.default is a.empty]:
        raise TypeError(
            f"{name} needs {', '.join(missing)}, but it is called with parameters by name, "
            f"and they are {', '.join(names)}"
        )
    if any(a.kind == a.VAR_KEYWORD for a in arguments):
        taken += [other for other in names if other not in taken]
    return taken


def check_executor(executor: Any) -> None:
    if not (executor is None or hasattr(executor, "submit")):
        raise TypeError(f"executor must be one of concurrent.futures, not {executor!r}")


def described(names: Sequence[str], values: Iterable[float]) -> str:
    return ", ".join(f"{name}={float(value)!r}" for name, value in zip(names, values, strict=True))


class UserFunction:
    """A function f(**params), called at most once at each point. It may ignore some parameters.

    `read` turns a result into arrays, whose shapes may not change. If f `broadcasts`, parameters
    have an axis for the points, and one of length 1 for each axis of the first array but its last
    `event_ndim`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        names: Sequence[str],
        read: Callable[[Any], Arrays] | None = None,
        *,
        broadcasts: bool = False,
        executor: Executor | None = None,
        event_ndim: int = 0,
    ) -> None:
        check_executor(executor)
        self.function, self.name, self.names = function, name, taken_names(function, name, names)
        self._read = read or partial(_as_one_array, name)
        self._broadcasts, self._executor, self._event_ndim = broadcasts, executor, event_ndim
        self._held: dict[str, float] = {}
        self._memory: dict[tuple[float, ...], Arrays | Exception] = {}
        self._blank: Arrays = ()  # NaN in the shapes of a result
        self._is_checked = False

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_memory": {}, "_executor": None}

    @property
    def size(self) -> int:
        """How many numbers a result has, once there has been one."""
        return sum(blank.size for blank in self._blank)

    def holding(self, values: Mapping[str, float]) -> "UserFunction":
        """Fix some parameters. The two functions share what they remember."""
        other = copy.copy(self)
        vars(other).update(vars(self), _held={**self._held, **values})
        return other

    def __call__(self, columns: Columns, is_trial: bool = False) -> Arrays:
        """Stack the results at k points. In a trial, a point at which f raises gives NaN."""
        count = len(next(iter(columns.values())))
        table = np.empty((count, len(self.names)))
        for column, name in zip(table.T, self.names, strict=True):
            column[:] = self._held[name] if name in self._held else columns[name]
        is_batch = self._broadcasts and count > 1 and table.size > 0
        return (is_batch and self._at_once(table, is_trial)) or self._one_by_one(table, is_trial)

    def slopes(self, names: Sequence[str], rows: Array, ends: Array) -> Slopes:
        """Give the derivatives (k, dim, m) of a result, each entry to its own accuracy."""

        def at(points: Array, is_trial: bool = False) -> Array:
            values = self(dict(zip(names, points.T, strict=True)), is_trial)[0]
            return values.reshape(len(points), -1, 1)

        here = at(rows)
        found = jacobian(lambda near, owners: at(near, True) - here[owners], rows, ends, here)
        require_trust(np.asarray(found.is_trusted.all(axis=-1)), self.name, names, rows)
        return found._replace(values=found.values[..., 0])

    def call_at(self, values: Sequence[float]) -> str:
        return f"{self.name}({described(self.names, values)})"

    def _one_by_one(self, table: Array, is_trial: bool) -> Arrays:
        keys = list(map(tuple, table.tolist()))
        known = {key: self._memory.get(key) for key in keys}
        # Outside a trial a failure is tried again, since the user may have mended its cause.
        settled = (tuple, Exception) if is_trial else tuple
        new = [key for key, result in known.items() if not isinstance(result, settled)]
        calls: list[Any] = [
            partial(_quietly, self.function, dict(zip(self.names, key, strict=True))) for key in new
        ]
        futures = [self._executor.submit(call) for call in calls] if self._executor else []
        try:
            for i in progress(range(len(new)), len(new), self.name):
                result = futures[i].result() if futures else calls[i]()
                known[new[i]] = self._remember(new[i], result)
        finally:
            for future in futures:
                future.cancel()
        results = []
        for key in keys:
            if isinstance(result := known[key], Exception) and not is_trial:
                raise result
            results.append(result if isinstance(result, tuple) else self._blank)
        stacks = [np.array(parts) for parts in zip(*results, strict=True)]
        return tuple(stacks or (np.empty((0, *blank.shape)) for blank in self._blank))

    def _arrays(self, result: Any) -> Arrays | Exception:
        """Read a result. One that is outside its domain is a failure of f at that point."""
        try:
            return result if isinstance(result, Exception) else self._read(result)
        except ValueError as error:
            return error

    def _remember(self, key: tuple[float, ...], result: Any) -> Arrays | Exception:
        if isinstance(result := self._arrays(result), Exception):
            result.add_note(f"raised by {self.call_at(key)}")
        else:
            result = tuple(map(np.array, result))  # f may reuse its buffer
            self._blank = self._blank or tuple(np.full(a.shape, np.nan) for a in result)
            for array, blank in zip(result, self._blank, strict=True):
                if array.shape != blank.shape:
                    raise ValueError(
                        f"{self.call_at(key)} has shape {array.shape}, but elsewhere "
                        f"{blank.shape}; the shape may not depend on the parameters"
                    )
        if len(self._memory) * (_BYTES_AN_ENTRY + 8 * self.size) > _MEMORY_BYTES:
            for old in list(self._memory)[: 1 + len(self._memory) // 4]:
                self._memory.pop(old, None)
        self._memory[key] = result
        return result

    def _at_once(self, table: Array, is_trial: bool) -> Arrays:
        """Make one call for all the points. Give nothing if some point makes a trial fail."""
        if not self._is_checked:
            alone = self._one_by_one(table[-1:], is_trial)
        shape = (-1, *[1] * (self._blank[0].ndim - self._event_ndim))
        params = dict(zip(self.names, table.T.reshape(len(self.names), *shape), strict=True))
        if isinstance(result := self._arrays(_quietly(self.function, params)), Exception):
            if is_trial and self._is_checked:
                return ()
            self._one_by_one(table, is_trial=False)  # which names the point at fault, if one is
        with contextlib.suppress(ValueError):
            if not isinstance(result, Exception):
                pairs = zip(result, self._blank, strict=True)
                results = tuple(np.broadcast_to(a, (len(table), *b.shape)) for a, b in pairs)
                if self._is_checked or _agree(results[0][-1], alone[0][0]):
                    self._is_checked = True
                    return results
        raise ValueError(
            f"{self.name} does not broadcast: with parameters of shape {(len(table), *shape[1:])} "
            "it does not give its results at single points, stacked; leave out broadcasts=True"
        ) from (result if isinstance(result, Exception) else None)


def require_trust(is_trusted: Array, name: str, names: Sequence[str], rows: Array) -> None:
    """Raise for the first point and parameter whose derivative cannot be trusted."""
    if not is_trusted.all():
        row, axis = np.argwhere(~is_trusted)[0]
        raise ConvergenceError(
            f"the derivative of {name} in {names[axis]} cannot be trusted at "
            f"{described(names, rows[row])}: no step gives it to about 1%. The "
            "function is too noisy there, jumps, has a kink, or fails nearby; tighten the "
            "tolerance of its solver, interpolate tables by splines, or supply the derivative"
        )


def as_slopes(
    label: str,
    names: Sequence[str],
    params: Sequence[str],
    read: Callable[[Any], Arrays] | None,
    value: Any,
) -> Arrays:
    """Give derivatives in `names` along the first axis, and the precision that they came in."""
    if hasattr(value, "columns") and (len(names) > 1 or value.shape[1] == 1):
        value = dict(value.items())
    if isinstance(value, list):  # of rows, or of the derivatives in each parameter
        has_rows = bool(value) and np.shape(value[0])[-1:] == (len(names),)
        if has_rows and len(value) == len(names) > 1:
            raise ValueError(f"{label} gives a square list, which is ambiguous; give a dict")
        value = np.array(value) if has_rows or len(value) != len(names) else tuple(value)
    if isinstance(value, Mapping):
        if missing := [name for name in names if name not in value]:
            raise ValueError(f"{label} gives no derivative in {', '.join(missing)}")
        value = [value[name] for name in names]
    elif list(names) != [name for name in params if name in names]:
        raise ValueError(f"{label} must give a dict, since params and the function differ in order")
    elif not isinstance(value, tuple):
        is_stacked = np.shape(value)[-1:] == (len(names),) or len(names) > 1
        value = list(np.moveaxis(np.atleast_1d(value), -1, 0)) if is_stacked else [value]
    if len(value) != len(names):
        raise ValueError(
            f"{label} must give derivatives in {', '.join(names)}: a dict, a tuple, or an array "
            f"with those along its last axis; but it gives {len(value)} derivatives"
        )
    is_single = any(np.asarray(slope).dtype == np.float32 for slope in value)
    read = read or partial(_as_one_array, label)
    slopes = np.broadcast_arrays(*(read(slope)[0] for slope in value))
    return np.array(slopes), np.array(np.finfo(np.float32 if is_single else float).eps, float)


def _as_one_array(name: str, value: Any) -> Arrays:
    return (as_floats(value, f"the result of {name}"),)


def _agree(a: Array, b: Array) -> bool:
    return np.allclose(a, b, 1e-3, 1e-3 * np.nan_to_num(abs(b)).max(initial=0), equal_nan=True)


def _quietly(function: Callable[..., Any], params: Mapping[str, Any]) -> Any:
    """Give the result, or the exception: a step may have left where the function works."""
    try:
        with np.errstate(all="ignore"):
            return function(**params)
    except Exception as error:
        return error
