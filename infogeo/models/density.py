"""Models made from a user's log-density."""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any, Self

import numpy as np

from infogeo.core.boxes import with_breaks
from infogeo.core.domains import Domain, Interval
from infogeo.core.functions import as_slopes, check_executor, described, taken_names
from infogeo.core.information import Information
from infogeo.core.inputs import as_count, as_floats, show
from infogeo.core.parameters import Params
from infogeo.core.point import State
from infogeo.core.regions import dimension
from infogeo.core.supports import as_support
from infogeo.errors import ConvergenceError
from infogeo.families.bases import called
from infogeo.models import density_integrals as integrals
from infogeo.models.declared import DeclaredModel
from infogeo.models.density_scores import Drift, Function, Grid, Tally, slopes
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import length
from infogeo.numerics.quadrature import MAX_AXES

_SEARCH_CUTS = 200


class DensityModel(DeclaredModel):
    """Any regular model, from its log-density: F = E[∇log p(x)·∇log p(x)ᵀ].

    Expectations come by adaptive quadrature in up to three dimensions. Beyond that, F comes from
    seeded draws, with a standard error, and entropy and divergences are refused.

    Parameters
    ----------
    logpdf : callable
        ``logpdf(x, **params)`` takes n observations, shape (n, *event), and a float for each
        parameter. It gives n logarithms of a normalised density or probability. It is never
        called outside the support or the ranges of the parameters.
    params : list of str, or dict
        The names of the parameters, or a dict from name to (low, high).
    support
        A tuple (low, high), whose ends may be infinite; a `range` or `integers`; a list of those,
        for a box; or an array of values. It must not move with the parameters.
    score : callable, optional
        ``score(x, **params)`` gives the derivatives of `logpdf`: an array (n, dim), a dict by
        name, or a tuple of one array for each parameter. By default they are found numerically.
    sample : callable, optional
        ``sample(n, rng, **params)`` gives draws, shape (n, *event), from a NumPy generator.
    broadcasts : bool
        True if `logpdf` and `score` also take parameters of shape (n,), one for each observation.
        A batch then needs far fewer calls.
    executor : concurrent.futures.Executor, optional
        Runs the calls for different parameters side by side. A pickled model leaves it behind.
    draws : int
        The least number of draws from which F comes beyond three dimensions.

    Examples
    --------
    >>> def cauchy(x, centre, width):
    ...     return -np.log(np.pi * width) - np.log1p(((x - centre) / width) ** 2)
    >>> model = ig.DensityModel(cauchy, {"centre": None, "width": (0, None)}, (-np.inf, np.inf))
    >>> np.diag(ig.fisher(model(centre=3, width=0.5)))
    array([2., 2.])
    """

    _user_logpdf: Callable[..., Any]
    _user_score: Callable[..., Any] | None
    _user_sample: Callable[..., Any] | None
    _support: Domain
    _broadcasts: bool
    _set_size: int
    _executor: Executor | None
    _arguments: dict[str, float | None]  # of the functions, with the values of those held fixed
    _order: list[str]  # of those in logpdf
    _integrates_fisher = True
    _is_seen_to_broadcast = False
    _last_checked: Array = np.empty(0)  # the points whose mass and support `score` last checked

    def __init__(
        self,
        logpdf: Callable[..., Any],
        params: Params,
        support: Any,
        *,
        score: Callable[..., Any] | None = None,
        sample: Callable[..., Any] | None = None,
        broadcasts: bool = False,
        executor: Executor | None = None,
        draws: int = 2**16,
    ) -> None:
        self._declare(params)
        functions = ("logpdf", logpdf, 1), ("score", score, 1), ("sample", sample, 2)
        for name, function, leading in functions:
            if function is not None or name == "logpdf":
                taken = taken_names(function, name, self.names, leading)
                if len(taken) < self.dim:
                    call = ", ".join(["n, rng" if name == "sample" else "x", *self.names])
                    raise TypeError(f"{name} must take every parameter by name: {name}({call})")
        check_executor(executor)
        order = taken_names(logpdf, "logpdf", self.names, 1)
        vars(self).update(_executor=executor, _arguments=dict.fromkeys(self.names), _order=order)
        self._fix(
            _user_logpdf=logpdf,
            _ranges=tuple(self.parameters.items()),
            _support=as_support(support),
            _user_score=score,
            _user_sample=sample,
            _broadcasts=bool(broadcasts),
            # Sobol points are even only in powers of two.
            _set_size=1 << ((as_count(draws, "draws", 1024) - 1) // integrals.SETS).bit_length(),
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_executor": None}

    @property
    def support(self) -> Domain:
        """The set of possible observations."""
        return self._support

    def _show(self, row: Array) -> str:
        return described(self.names, row)

    def _without(self, held: Mapping[str, float]) -> Self:
        other = super()._without(held)
        vars(other).update(_executor=self._executor, _arguments={**self._arguments, **held})
        return other

    # The user's functions. These methods take parameters as `rows`, of shape (..., dim).

    def _named(self, values: Iterable[Any]) -> dict[str, Any]:
        return self._arguments | dict(zip(self.names, values, strict=True))

    def _apply(self, call: Callable[..., Array], fill: Array, rows: Array, x: Array) -> Array:
        """Make one call for each distinct row, or one for all. Outside the support give `fill`."""
        inside = self.support.contains(x)
        shape, event = np.broadcast_shapes(rows.shape[:-1], inside.shape), self.support.shape
        flat = rows.reshape(-1, self.dim)
        kinds = np.broadcast_to(_first_copies(flat).reshape(rows.shape[:-1]), shape).ravel()
        x = np.broadcast_to(x, shape + event).reshape(-1, *event)
        out = np.full((len(fill), len(x)), fill[:, None])
        index: Any = slice(None)
        if not inside.all() or (kinds[1:] < kinds[:-1]).any():
            index = np.flatnonzero(np.broadcast_to(inside, shape))
            index = index[np.argsort(kinds[index], kind="stable")]
            x, kinds = x.take(index, 0), kinds[index]
        edges = _run_edges(kinds)
        columns = flat[kinds[edges[:-1]]].T
        if self._broadcasts and len(edges) > 2:
            out[:, index] = self._at_once(call, columns.repeat(np.diff(edges), axis=1), x).T
        elif len(x):
            parts = [x[start:stop] for start, stop in itertools.pairwise(edges.tolist())]
            params = map(self._named, zip(*columns, strict=True))
            run = self._executor.map if self._executor and len(parts) > 1 else map
            out[:, index] = np.concatenate(list(run(call, parts, params))).T
        return out.reshape(len(fill), *shape)

    def _at_once(self, call: Callable[..., Array], columns: Array, x: Array) -> Array:
        """Make one call for many points. The first time, compare it with a call for one."""
        if self._is_seen_to_broadcast:
            return call(x, self._named(columns))
        same = (columns == columns[:, -1:]).all(axis=0)
        alone = call(x[same], self._named(columns[:, -1]))
        with contextlib.suppress(TypeError, ValueError):
            values = call(x, self._named(columns))
            if np.allclose(values[same], alone, 1e-3, 1e-3, equal_nan=True):
                vars(self).update(_is_seen_to_broadcast=np.isfinite(alone).any())
                return values
        raise ValueError(
            f"logpdf or score does not broadcast: with x of shape {x.shape} and parameters of "
            f"shape {(len(x),)} it does not give its values at single points; leave out "
            "broadcasts=True"
        )

    def _logs(self, rows: Array, x: Array, is_trial: bool = False) -> Array:
        """Give log p along a new first axis. NaN counts as zero, which the total mass checks."""
        call = functools.partial(_logs_of, self._user_logpdf, is_trial)
        return np.fmax(self._apply(call, np.array([-np.inf]), rows, x), -np.inf)

    def _nearby_logs(self, rows: Array, x: Array) -> Array:
        return self._logs(rows, x, is_trial=True)

    def _given_scores(self, rows: Array, x: Array) -> Array:
        assert self._user_score is not None
        call = functools.partial(_scores_of, self._user_score, self._order)
        scores = self._apply(call, np.full(len(self._arguments), np.nan), rows, x)
        return scores[[name in self.names for name in self._arguments]]

    def _given_draws(self, row: Array, n: int, rng: np.random.Generator) -> Array:
        assert self._user_sample is not None
        x = self._user_sample(n, rng, **self._named(row))
        x = self.support.convert(x, "the result of sample", {})
        if x.shape != (shape := (n, *self.support.shape)):
            raise ValueError(f"sample must give shape {shape} for n = {n}, but it gave {x.shape}")
        return self.support.checked(x, "the result of sample")

    # The hooks.

    def _rows(self, state: State) -> tuple[Array, Array]:
        """Give the distinct points, and the place among them of each entry of the batch."""
        coords = self._coords(state, "params")
        rows, places = np.unique(coords.reshape(-1, self.dim), axis=0, return_inverse=True)
        return rows, places.reshape(coords.shape[:-1])

    def _logpdf(self, state: State, x: Array) -> Array:
        call = functools.partial(_logs_of, self._user_logpdf, False)
        return self._apply(call, np.array([-np.inf]), self._coords(state, "params"), x)[0]

    def _tally(self, rows: Array, axes: Array | None = None, only_check: bool = False) -> Tally:
        tally = Tally(self, rows, axes)
        if dimension(self.support) > MAX_AXES:
            integrals.add_by_sampling(tally, self._set_size)
        else:
            integrals.add_by_quadrature(tally, only_check)
        return tally

    def _checked_moments(self, rows: Array, axes: Array) -> list[Array]:
        is_sampled = dimension(self.support) > MAX_AXES
        leeway = 6 / np.sqrt(integrals.SETS * self._set_size) if is_sampled else 0.0
        tally = self._tally(rows, axes)
        return [*map(np.asarray, tally.information(leeway)), tally.skewness(is_sampled)]

    def _searched_moments(self, row: Array, axes: Array) -> list[Array]:
        """Cut the line at quantiles, for a narrow feature that shows in the score alone."""
        draws = self._sample(tuple(row), (_SEARCH_CUTS * 20,), np.random.default_rng(0))
        finer = copy.copy(self)
        vars(finer).update(
            _support=functools.reduce(with_breaks, np.sort(draws)[10::20], self.support)
        )
        return finer._checked_moments(row[None], axes[None])

    @np.errstate(all="ignore")
    def _moments(self, rows: Array, axes: Array) -> list[Array]:
        """Give the parts of `Information`, and then T on the axes, of which there may be none."""
        is_line = type(self.support) is Interval and not (
            self.support.integer or self.support.shape
        )
        try:
            root, floors, *_ = found = self._checked_moments(rows, axes)
            is_null = (length(root, -2) <= 3 * floors).any(axis=-1)
        except Drift:
            if not is_line:
                raise
            shapes = (self.dim, self.dim), (self.dim,), (), (axes.shape[1],) * 3
            found = [np.empty((len(rows), *shape)) for shape in shapes]
            is_null = np.ones(len(rows), bool)
        for i in np.flatnonzero(is_null & is_line):
            for whole, part in zip(found, self._searched_moments(rows[i], axes[i]), strict=True):
                whole[i] = part[0]
        return found

    def _information(self, state: State) -> Information:
        rows, places = self._rows(state)
        *parts, _ = self._moments(rows, np.empty((len(rows), 0, self.dim)))
        return Information(*(part[places] for part in parts))

    def _skewness(self, state: State, axes: Array) -> Array:
        rows, axes = np.broadcast_arrays(self._coords(state, "params")[..., None, :], axes)
        *batch, k, dim = axes.shape
        cubes = self._moments(rows[..., 0, :].reshape(-1, dim), axes.reshape(-1, k, dim))[-1]
        return cubes.reshape(*batch, k, k, k)

    def _score(self, state: State, x: Array) -> Array:
        coords, event = self._coords(state, "params"), self.support.shape
        shape = np.broadcast_shapes(coords.shape[:-1], self.support.batch_shape(x))
        scores = np.empty((math.prod(shape), self.dim))
        if len(scores):
            if not np.array_equal(coords, self._last_checked):
                self._tally(self._rows(state)[0], only_check=True)
                vars(self).update(_last_checked=coords)
            rows = coords.reshape(-1, self.dim)
            owners = np.broadcast_to(np.arange(len(rows)).reshape(coords.shape[:-1]), shape)
            order = np.argsort(owners, axis=None, kind="stable").reshape(len(rows), -1)
            x = np.broadcast_to(x, shape + event).reshape(-1, *event)[order, None]
            scores[order] = self._scores_at(rows, x)
        return scores.reshape(*shape, self.dim)

    def _total_score(self, state: State, x: Array, weights: Array) -> Array:
        """Give all the observations one step, which is quicker and bears kinks and noise."""
        rows = self._coords(state, "params")
        x = np.broadcast_to(x, (len(x), len(rows), *self.support.shape)).swapaxes(0, 1)[:, None]
        roots = np.broadcast_to(np.sqrt(weights).T[:, None], x.shape[:3])
        grid = Grid(rows, 0 * roots, functools.partial(_on_own, x))
        found = slopes(self, grid, grid.here(self._logs)[0], roots, None)
        return np.vecdot(found.values[:, :, 0], roots) + 0 * found.errors[..., 0]

    def _scores_at(self, rows: Array, x: Array) -> Array:
        """Differentiate at observations (n, groups, 1, *event), each with its own step."""
        grid = Grid(rows, np.zeros(x.shape[:3]), functools.partial(_on_own, x))
        logs = grid.here(self._logs)[0]
        found = slopes(self, grid, logs, np.isfinite(logs) + 0.0, None)
        is_dense = np.isfinite(logs).mT
        for i, j, k in np.argwhere(~found.is_trusted & is_dense)[:1]:
            raise ConvergenceError(
                f"the score in {self.names[j]!r} cannot be found at {self._show(rows[i])} and "
                f"x = {show(x[i, k, 0])}: logpdf has a kink there, or is too noisy; pass score="
            )
        return np.where(is_dense, found.values[..., 0], np.nan).mT

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        n, event = shape[0], self.support.shape
        rows = np.broadcast_to(self._coords(state, "params"), (*shape[1:], self.dim))
        rows = rows.reshape(-1, self.dim)
        x = np.empty((n, len(rows), *event))
        if self._user_sample is not None:
            for i, row in enumerate(rows):
                x[:, i] = self._given_draws(row, n, rng)
        elif dimension(self.support) > MAX_AXES:
            raise ValueError("beyond 3 dimensions, draws need sample=, a function that makes them")
        else:
            for rule, space, tolerance, _ in integrals.covers(self, rows):
                own = np.unique(rule.owners)
                x[:, own] = integrals.integral(self._logs, rows[own], space, tolerance).sample(
                    n, rng
                )
        return x.reshape(shape + event)

    @np.errstate(all="ignore")
    def _hidden_peaks(self, state: State) -> list[Array]:
        return [x for cover in integrals.covers(self, self._rows(state)[0]) for x in cover.peaks]


def _on_own(x: Array, function: Function, trials: Array, owners: Array) -> Array:
    return function(trials[:, None, None], x[owners])


def _run_edges(labels: Array) -> Array:
    """Give where each run of equal labels starts, and where the last one stops."""
    is_edge = np.ones(len(labels) + 1, bool)
    is_edge[1:-1] = labels[1:] != labels[:-1]
    return np.flatnonzero(is_edge)


def _first_copies(rows: Array) -> Array:
    """Give the first place of each row. Most rows repeat the one before."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.itemsize * rows.shape[1]}")[:, 0]
    edges, seen = _run_edges(keys), dict[bytes, int]()
    firsts = map(seen.setdefault, keys[edges[:-1]].tolist(), edges.tolist())
    return np.fromiter(firsts, np.intp).repeat(np.diff(edges))


@np.errstate(all="ignore")
def _logs_of(logpdf: Callable[..., Any], is_trial: bool, x: Array, params: dict[str, Any]) -> Array:
    try:
        logs = called(functools.partial(logpdf, **params), x, "logpdf")
    except Exception:
        if not is_trial:  # a step may leave a range that was not declared
            raise
        return np.full((len(x), 1), np.nan)
    logs = as_floats(logs, "the result of logpdf")
    if logs.shape != (len(x),) and not logs.size == len(x) == 1:
        raise ValueError(
            f"logpdf must give one value for each observation, shape {(len(x),)} for x of shape "
            f"{x.shape}, but it gave shape {logs.shape}"
        )
    return logs.reshape(-1, 1)


@np.errstate(all="ignore")
def _scores_of(
    score: Callable[..., Any], order: list[str], x: Array, params: dict[str, Any]
) -> Array:
    """Give scores (n, parameters). `order` is that of the arguments of logpdf."""
    result = called(functools.partial(score, **params), x, "score")
    scores = as_slopes("score", order, list(params), None, result)[0]
    if scores.shape[1:] not in ((), (len(x),)):
        raise ValueError(
            f"score must give {len(x)} values for each parameter, not shape {scores.shape[1:]}"
        )
    scores = scores[[order.index(name) for name in params]]
    return np.broadcast_to(scores.T, (len(x), len(params)))
