"""Estimators that users define by an estimating equation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import REAL, Interval
from infogeo.core.labels import as_weights
from infogeo.core.parameters import Params, as_parameters
from infogeo.geometry.bound_input import positions
from infogeo.geometry.coordinates import Coordinate
from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.elimination import ratio
from infogeo.projection.equations import Equations, Linear, as_columns, descend, rounding, solve
from infogeo.projection.moment_estimate import MomentEstimate

# Jumps are sought within this many standard errors, down to this share of the size of g.
_WINDOW, _LEAST_JUMP = 4, 1e-4
_FINEST = 1e-14  # the share of that window at which a bend counts as a jump


@np.errstate(all="ignore")
def solve_equations(
    equations: Callable[..., Any],
    data: Any,
    start: Mapping[str, ArrayLike],
    *,
    params: Params | None = None,
    weight: Any = "optimal",
    weights: ArrayLike | None = None,
) -> MomentEstimate:
    """Solve ḡ = mean of g(x, params) = 0; with equations to spare, GᵀWḡ = 0 for G = ∂ḡ/∂params.

    Parameters
    ----------
    equations : callable
        ``equations(data, **params)`` gives g: shape (n,) or (n, k), or a tuple of columns. It may
        have kinks in the parameters, but a jump is refused.
    data : array_like, DataFrame, or a tuple or dict of columns
        Passed on as it is.
    start : dict
        A number or an array for each parameter.
    params : dict, optional
        The range (low, high) of any of them.
    weight : {"optimal", "identity"}, array_like or callable
        W, as in `fit_moments`.
    weights : array_like, shape (n,), optional
        How many times each observation counts.

    Examples
    --------
    >>> def huber(x, centre):
    ...     return np.clip(x - centre, -2, 2)
    >>> ig.solve_equations(huber, np.array([1, 2, 2, 3, 50]), {"centre": 2})
    1 equation on 5 observations
            estimate      sd
    centre       2.5  0.6614
    """
    if not isinstance(start, Mapping):
        raise TypeError(f"start must be a dict from each parameter to a value, not {start!r}")
    ranges = {} if params is None else as_parameters(params)
    positions(ranges, list(start), "params")
    domains, values = as_parameters(dict.fromkeys(start) | ranges), []
    for name, side in domains.items():
        value = side.checked(inputs.as_floats(start[name], f"start[{name!r}]"), f"start[{name!r}]")
        domains[name] = replace(side, shape=value.shape)
        values.append(value.ravel())
    x = np.concatenate(values)
    problem = _Given(equations, data, domains, x, weight, weights)
    return MomentEstimate(problem, solve(problem, x), None)


class _Given(Equations):
    label = "equations"

    def __init__(
        self, g: Any, data: Any, domains: dict[str, Interval], x: Array, weight: Any, weights: Any
    ) -> None:
        self.domains, self._data, self._sides = domains, data, dict[str, Coordinate]()
        for name, side in domains.items():
            keys = tuple(inputs.entry(name, index) for index in np.ndindex(side.shape))
            own = Coordinate(domain=replace(side, shape=()), whole=(name, side, keys))
            self._sides |= dict.fromkeys(keys, own)
        self.names, self._function = tuple(self._sides), self.bind(g, self.label, 1)
        self.ends = np.array([(c.domain.low, c.domain.high) for c in self._sides.values()]).T
        n, k = self.terms(x, data).shape
        self.weights = np.ones(n) if weights is None else as_weights(weights, "weights", data, n)
        self.set_weight(weight, k)

    def terms(self, x: Array, data: Any = None) -> Array:
        if data is None:
            return as_columns(self._function(x, self._data), self.label)
        sizes = list(_checked_sizes(data, "data"))
        terms = as_columns(self._function(x, data), self.label)
        if sizes and len(terms) not in sizes:
            raise ValueError(
                f"equations must give a row for each observation, but it gave shape {terms.shape}"
            )
        return REAL.checked(terms, "equations(data)")

    def mean(self, x: Array) -> Array:
        return self.weights @ self.terms(x) / self.weights.sum()

    def _linear(self, x: Array) -> Linear:
        mean, noise = self.scatter(self.terms(x))
        slopes, errors = self.differences(x, np.hypot(mean, length(noise, 0)))
        sure = (abs(slopes) - 10 * errors).clip(0)  # at a jump the slope is all error
        return Linear(mean, slopes, errors, noise, rounding(noise, mean, sure, x))

    def coordinates(self, x: Array) -> dict[str, Coordinate]:
        pairs = zip(self._sides.items(), x, strict=True)
        return {name: side._replace(centre=np.array(value)) for (name, side), value in pairs}

    def approach(self, start: Array) -> Array:
        """Weigh each equation by its own size: far from the answer, Ω says little."""
        here = self.linear(start)
        is_given = not isinstance(self.weight, str) and len(here.mean) > len(start)
        if (abs(here.mean) < (spread := length(here.noise, 0))).all() or is_given:
            return start
        sizes = np.hypot(here.mean, spread) + (spread <= here.floors) * (
            abs(here.slopes) @ abs(start)
        )
        return descend(self, start, np.diag(ratio(1.0, sizes)))[0]

    def check(self, x: Array) -> None:
        """Refuse jumps: they add to the slope of E[g], but not to that of any sample's mean."""
        here = self.linear(x)
        sd = here.inverted(here.whitener(x))[0].sd / np.sqrt(np.count_nonzero(self.weights))
        widths, floors = np.where(sd < np.inf, _WINDOW * sd, np.maximum(abs(x), 1)), here.floors
        for name, move in zip(self.names, np.diag(widths + 1e-9 * abs(x)), strict=True):
            if self._jumps(
                (x - move).clip(self.ends[0]), (x + move).clip(None, self.ends[1]), floors
            ):
                raise ValueError(
                    f"equations jumps as {name} changes, so the covariance would need the density "
                    "of the data; smooth each step over a few gaps between observations, as "
                    "np.tanh(r / width) smooths np.sign(r)"
                )

    def _jumps(self, low: Array, high: Array, floors: Array) -> bool:
        """Follow the more crooked half of a segment, until g is straight there."""

        def at(share: float) -> Array:
            terms = self.attempt(self.terms, low + share * (high - low), len(floors))
            return np.broadcast_to(terms, (len(self.weights), len(floors)))[self.weights > 0]

        # Uneven ends keep the nodes off a step that lies at the estimate.
        first, width = 0.0137, 0.9
        left, middle, right = (at(first + width * share) for share in (0, 0.5, 1))
        sizes = np.fmax.reduce([abs(terms).mean(axis=0) for terms in (left, middle, right)])
        least = _LEAST_JUMP * sizes + 1e3 * floors
        # On neighbouring floats, the three values of a sign would look straight.
        grain = 64 * (np.spacing(abs(high)) / (high - low))[high > low].max(initial=0)
        while (width := width / 2) > max(grain, _FINEST):
            halves = (left, at(first + width / 2), middle), (middle, at(first + 1.5 * width), right)
            bends = [np.fmax(ratio(abs(a - 2 * b + c), least), 0).max() for a, b, c in halves]
            if max(bends) <= 1:
                return False
            is_later = bends[1] > bends[0]
            first, (left, middle, right) = first + width * is_later, halves[int(is_later)]
        return True


def _checked_sizes(data: Any, name: str) -> Iterator[int]:
    """Give the length of each column. Refuse NaN, which a comparison in g could hide."""
    is_nested = isinstance(data, tuple | list) and not all(map(np.isscalar, data))
    if is_nested or isinstance(data, Mapping) or hasattr(data, "iterrows"):
        yield from [len(data)] if isinstance(data, list) else []  # of rows, or of columns
        for key, column in enumerate(data) if is_nested else data.items():
            yield from _checked_sizes(column, f"{name}[{key!r}]")
        return
    values = np.asarray(data)
    is_missing = data.isna() if hasattr(data, "isna") else values != values
    if (is_missing := np.asarray(is_missing) | np.ma.getmask(data)).any():
        where = inputs.entry(name, inputs.first_index(is_missing))
        raise ValueError(f"{where} is NaN or missing; drop or fill such observations")
    yield from values.shape[:1]
