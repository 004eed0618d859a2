"""The Riemannian volume √det F, on the part of a model that lies within bounds."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from infogeo.core.boxes import ranges_of
from infogeo.core.domains import REAL, UNIT, Angles, Domain, Simplex, Symmetric
from infogeo.core.exponential import ExponentialModel
from infogeo.core.inputs import as_floats, entry, show
from infogeo.core.masses import TRUSTED, Mass
from infogeo.core.model import Model, factors_of
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.arrays import length, vector
from infogeo.numerics.peaks import Lens
from infogeo.numerics.quadrature import MAX_AXES

Terms: TypeAlias = Callable[[State], tuple[Array, Array]]

# How far from the middle of a box to look, in turn, for a point at which the model works.
_SCALES = (0.3, 1, 1, 1, 1e-2, 3, 10, 1e-4, 20, 1e2, 30, 1e-8, 1e4, 1e-12, 1e8, 1e-20, 1e12, 1e-40)

_SCAN = 512


def element(model: Model, state: State) -> tuple[Array, Array]:
    """Give log √det F and its error. Where F cannot be told from singular, that is −inf."""
    if (logs := model._log_root_det(state)) is not None:
        return logs, np.zeros(())
    root, floors, scatter = model._information(state)
    triangle = np.asarray(np.linalg.qr(root, mode="r"))
    sizes = abs(triangle).max(axis=-2)
    pivots = abs(triangle.diagonal(0, -2, -1))
    is_regular = (pivots > 0).all(axis=-1) & np.isfinite(sizes).all(axis=-1)
    scaled = np.where(
        is_regular[..., None, None], triangle / sizes[..., None, :], np.eye(model.dim)
    )
    error = np.vecdot(floors / sizes, np.linalg.norm(np.linalg.inv(scaled), axis=-1))
    logs = np.where((pivots == 0).any(axis=-1) | (error >= 1), -np.inf, np.log(pivots).sum(axis=-1))
    return logs, np.fmin(error + np.asarray(scatter) * model.dim / 2, 1)


def _range(domain: Domain) -> Array:
    """Give the lows and the highs of the coordinates, and of the last entry of a simplex."""
    sides = ranges_of(REAL if isinstance(domain, Angles) else domain)
    sides += [UNIT] * isinstance(domain, Simplex)
    return np.array([[side.low for side in sides], [side.high for side in sides]], float)


def boxes(model: Model, bounds: Mapping[str, Any]) -> list["Box"]:
    """Read bounds, and give the box of each factor."""
    ends = {name: _range(domain) for name, domain in model.parameters.items()}
    views, names = dict(ends), iter(model.names)
    for name, domain in model.parameters.items() if bounds else ():
        own = list(itertools.islice(names, len(domain.free_entries())))
        own += [entry(name, (len(own),))] * isinstance(domain, Simplex)
        views.update((key, ends[name][:, i : i + 1]) for i, key in enumerate(own))
    for name in bounds:
        if name not in views:
            raise ValueError(f"bounds names {name!r}, but {model} has only {', '.join(views)}")
    sides = {
        name: _as_side(side, f"bounds[{name!r}]", views[name]) for name, side in bounds.items()
    }
    for name, (low, high) in sides.items():
        views[name][:] = np.maximum(views[name][0], low), np.minimum(views[name][1], high)
    tables = iter(ends.values())
    return [
        Box(factor, np.concatenate([next(tables) for _ in factor.parameters], axis=1))
        for factor, _ in factors_of(model)
    ]


def _as_side(side: Any, name: str, limits: Array) -> Array:
    try:
        pairs = zip(list(side), (-np.inf, np.inf), limits, strict=True)
        given = np.array(
            [np.broadcast_to(far if end is None else end, own.shape) for end, far, own in pairs]
        )
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be (low, high), not {side!r}") from None
    given = as_floats(given, name)
    if not (given[0] < given[1]).all():
        raise ValueError(f"{name} must have low < high, but it is {side}")
    if (np.isfinite(given) & ((given < limits[0]) | (given > limits[1]))).any():
        raise ValueError(f"{name} must lie within {show(limits.T.squeeze())}, but it is {side}")
    return given


class Box:
    """A model that is no product, with the lows and the highs of `_range` narrowed.

    Quadrature sees the coordinates themselves; on a simplex, the share of its room that each takes;
    and for a 2 × 2 covariance, a variance, a slope and the variance left. With `chart="theta"` it
    sees θ, which must be unbounded.
    """

    def __init__(self, model: Model, ends: Array, chart: str = "params") -> None:
        self.model, self.ends, self.chart = model, ends, chart
        domains = list(model.parameters.values())
        self.is_whole = np.array_equal(ends, np.hstack([_range(domain) for domain in domains]))
        self.is_simplex = ends.shape[1] > model.dim
        self.is_bounded = bool(np.isfinite(ends).all())
        self.is_pair = self.is_whole and domains == [Symmetric(2)]
        sizes = [len(domain.free_entries()) for domain in domains]
        self.is_angle = np.repeat([isinstance(domain, Angles) for domain in domains], sizes)
        self.failure: Exception | None = None
        low, high = ends
        if self.is_simplex and len(domains) > 1:
            raise ValueError(f"the factors of {model} are hidden; fix them, then take the product")
        if (low >= high).any() or (self.is_simplex and not low.sum() < 1 < high.sum()):
            raise ValueError(f"bounds leave no part of {model}; widen them")
        for i in np.flatnonzero(self.is_angle):
            if np.isfinite(ends[:, i]).any() and high[i] - low[i] > 2 * np.pi * (1 + 1e-15):
                raise ValueError(f"bounds on the angle {model.names[i]} must span at most 2π")
        if not (self.is_whole or self.is_simplex) and model.dim <= MAX_AXES:
            self._check_corners()

    @np.errstate(all="ignore")
    def _check_corners(self) -> None:
        """Refuse a box that passes an edge which no parameter declares."""
        corners = np.array(list(itertools.product(*self.ends.T)))
        corners = corners[np.isfinite(corners).all(axis=-1)]
        lens = self.lens()
        inside = corners + 1e-9 * (lens.centre - corners)
        is_outside = self(inside, np.inf)[2] == np.inf if len(inside) else np.zeros(0, bool)
        if is_outside.any():
            raise ValueError(
                f"bounds must lie in the domain of {self.model} "
                f"({self.model._chart_rule('params')}), but reach {show(corners[is_outside][0])}"
            )

    def contains(self, coords: Array) -> Array:
        low, high = self.ends
        if self.is_whole:
            return np.array(True)
        if self.is_simplex:
            coords = Simplex(len(low)).unflatten(coords)
        elif self.is_angle.any():
            turns = np.nan_to_num(np.floor((coords - low) / (2 * np.pi)), posinf=0)
            coords = coords - 2 * np.pi * turns * self.is_angle
        slack = 2e-16 * self.is_simplex
        return np.asarray(((low - slack <= coords) & (coords <= high + slack)).all(axis=-1))

    def lens(self, near: Array | None = None) -> Lens:
        """Open the box around its middle, or around those entries of `near` that are inside."""
        low, high = self.ends[:, : self.model.dim]
        if self.chart == "theta" or self.is_simplex:
            sides = (-np.inf, np.inf) if self.chart == "theta" else (0.0, 1.0)
            low, high = (np.full(self.model.dim, side) for side in sides)
            near = near if self.chart == "theta" else None
        near = np.full(len(low), np.nan) if near is None else near
        if self.is_pair:
            near = vector(near[0], slope := near[1] / near[0], near[2] - slope * near[1])
        is_free = self.is_angle & np.isinf(low)
        low = np.where(is_free, np.nan_to_num(near) - np.pi, low)
        high = np.where(is_free, low + 2 * np.pi, high)
        near = np.where(self.is_angle, low + (near - low) % (2 * np.pi), near)
        middle = np.where(low * high > 0, np.sqrt(abs(low)) * np.sqrt(abs(high)), 0) * np.sign(low)
        middle = np.where(middle == 0, low / 2 + high / 2, middle)
        middle = np.where(np.isinf(high), low + np.maximum(1, abs(low)), middle)
        middle = np.where(np.isinf(low), high - np.maximum(1, abs(high)), middle)
        centre = np.where((low < near) & (near < high), near, np.nan_to_num(middle))
        return Lens(low, high, centre, np.ones(len(low)))

    def tries(self, count: int) -> Iterator[Lens]:
        """Give lenses with `count` centres each, at ever less likely distances from the middle."""
        lens, rng = self.lens(), np.random.default_rng(0)
        for scale in _SCALES:
            x = lens.shifted(scale * rng.logistic(size=(count, self.model.dim)))[0]
            yield lens._replace(centre=x, focus=np.where(lens.is_line, scale, 1))

    def placed(self, x: Array) -> tuple[State, Array | float]:
        """Give the state, and the logarithm of the Jacobian to the coordinates in `chart`."""
        if self.is_pair:
            first, slope, rest = np.moveaxis(x, -1, 0)
            last = rest + first * slope * slope
            state = self.model._from_coords(vector(first, first * slope, last), "params")
            return state, np.log(first * (rest > 1e-14 * last))  # below that, rounding is all
        if not self.is_simplex or self.chart == "theta":
            return self.model._from_coords(x, self.chart), 0.0
        low, room = self.ends[0], self.ends[1] - self.ends[0]
        spare, parts, widths = np.full(x.shape[:-1], 1 - low.sum()), [], []
        for j, share in enumerate(np.moveaxis(x, -1, 0)):
            least, most = np.maximum(0, spare - room[j + 1 :].sum()), np.minimum(room[j], spare)
            widths.append(most - least)
            parts.append(least + widths[-1] * share)
            spare = (spare - most) + widths[-1] * (1 - share)
        return self.model._store(low + vector(*parts, spare)), np.log(widths).sum(axis=0)

    def state(self, x: Array) -> State:
        return self.placed(x)[0]

    # A box is a `Density`.

    @cached_property
    def is_slow(self) -> bool:
        model = self.model
        empty = model._from_coords(np.empty((0, model.dim)), "params")
        return model._log_root_det(empty) is None

    def __call__(
        self, x: Array, least: Array | float = -np.inf, likelihood: Terms | None = None
    ) -> Array:
        try:
            state, log_jacobian = self.placed(x)
            out = self.evaluate(state, least, likelihood)
        except (ConvergenceError, ValueError, ArithmeticError) as error:
            self.failure = error
            if len(x) == 1:
                return np.full((3, 1), np.nan)
            least = np.broadcast_to(least, len(x))
            if likelihood and least.min() < np.inf:  # F is cheaper in one batch, so sift first
                out = self(x, np.inf, likelihood)
                if not (matters := out[0] > least).all():
                    if matters.any():
                        out[:, matters] = self(x[matters], least[matters], likelihood)
                    return out
            parts = np.array_split(np.arange(len(x)), min(8, len(x)))
            return np.hstack([self(x[part], least[part], likelihood) for part in parts])
        out[1] += log_jacobian
        out[:, ~np.isfinite(x).all(axis=-1)] = np.nan
        return out

    def evaluate(self, state: State, least: Array | float, likelihood: Terms | None) -> Array:
        """Give the rows of a `Density` for a row of states, or pass on the model's error."""
        model = self.model
        is_valid = model._is_valid(state)
        out = np.zeros((3, len(is_valid)))
        out[1], out[2, ~is_valid] = -np.inf, np.inf
        if likelihood and is_valid.any():
            out[0, is_valid], out[2, is_valid] = likelihood(self._rows(state, is_valid))
        if (matters := is_valid & (out[0] > least)).any():
            logs, error = element(model, state := self._rows(state, matters))
            out[1, matters] = in_chart(model, state, logs, self.chart)
            out[2, matters] += error
        return out

    def _rows(self, state: State, chosen: Array) -> State:
        return state if chosen.all() else self.model._take(state, chosen.shape, chosen)

    def meet(self) -> None:
        """Make a point, since the support of a user's model shows only then."""
        for lens in self.tries(4) if self.is_slow else ():
            if (self(lens.centre, np.inf)[2] == 0).any():
                return
        try:
            _ = self.model.support
        except ValueError:
            raise self.unusable() from self.failure

    # The volume.

    @property
    def known_volume(self) -> float | None:
        return self.model._log_volume if self.is_whole else None

    def scan(self) -> Array:
        """Give rows (n, dim) at every usual size, and evenly across a bounded side.

        On one axis they are in order. On several, the axes are shuffled against each other.
        """
        low, high, *_ = self.lens()
        rng, columns = np.random.default_rng(0), []
        sizes = np.geomspace(1e-3, 1e7, _SCAN)
        for a, b in zip(low, high, strict=True):
            x = np.linspace(a, b, _SCAN + 2) if b - a < np.inf else np.r_[-sizes, sizes]
            x = np.unique(x if ((a < x) & (x < b)).sum() > 9 else np.r_[a + sizes, b - sizes])
            x = x[(a < x) & (x < b)]
            columns.append(x if len(low) == 1 else rng.choice(x, _SCAN))
        return vector(*columns)

    def _trial_centre(self) -> Lens | None:
        best, least = None, 1.0
        for tried, lens in enumerate(self.tries(4)):
            _, logs, noise = self(lens.centre)
            is_inside = ((lens.low < lens.centre) & (lens.centre < lens.high)).all(axis=-1)
            noise = np.where(is_inside & np.isfinite(logs), noise, 1)
            if noise.min() < least / 10:
                best, least = lens._replace(centre=lens.centre[noise.argmin()]), noise.min()
            if best is not None and (least < TRUSTED / 30 or tried > 3):
                break
        return best

    def _is_degenerate(self) -> bool:
        """Tell whether some point shows parameters that each have an effect, but not apart."""
        for x in (x for lens in self.tries(2) for x in lens.centre):
            with suppress(ConvergenceError, ValueError, ArithmeticError):
                state = self.state(x)
                if self.model._is_valid(state):
                    root, floors, _ = self.model._information(state)
                    if (length(root, -2) > 100 * floors).all():
                        return True
        return False

    @cached_property
    def _scanned(self) -> tuple[Array, Array]:
        """The scan, and the log of the volume near each row where F is sure there."""
        x = self.scan()
        _, logs, noise = self(x)
        widths = np.gradient(x[:, 0]) if self.model.dim == 1 else 1
        return x, np.where(noise < 1e3 * TRUSTED, logs + np.log(widths), -np.inf)

    @cached_property
    def mass(self) -> Mass | None:
        """The volume as a mass, centred where F is sure. None if it is singular everywhere."""
        if (best := self._trial_centre()) is None and self._is_degenerate():
            return None
        return self._mass_around(best or self._densest())

    def _densest(self) -> Lens:
        x, logs = self._scanned
        if logs.max() == -np.inf:
            raise self.unusable() from self.failure
        lens = self.lens()._replace(centre=x[logs.argmax()])
        # The scan's own spacing is the finest width that it can have seen.
        ahead = lens.shifted(np.full(self.model.dim, 1e-6))[0] - lens.centre
        spacing = (
            np.where(lens.high - lens.low < np.inf, lens.high - lens.low, 23 * abs(lens.centre))
            / _SCAN
        )
        return lens._replace(
            focus=np.fmin(1e-6 * spacing / ahead, np.where(lens.is_line, np.inf, 1))
        )

    def _mass_around(self, best: Lens) -> Mass:
        # On this frame a pole like 1/√x at an end is smooth.
        mass = Mass(self, best, np.diag(np.where(best.is_line, 1.0, 2.0)))
        is_own = np.eye(self.model.dim, dtype=bool)  # a zero amplitude makes a kink, like |x|
        zeros = is_own[(best.low < 0) & (best.high > 0) & (self.model.dim <= MAX_AXES)]
        if len(zeros):
            _, logs, noise = self(np.where(zeros, 0, best.centre))
            mass.marks += list(np.where(zeros, 0, np.nan)[(logs == -np.inf) & (noise <= 1)])
        return mass

    def unusable(self) -> ValueError:
        cause = f" ({self.failure})" if self.failure else ""
        return ValueError(
            f"no point was found within the bounds at which {self.model} can be evaluated and each "
            f"parameter has an effect{cause}; give bounds around the region that matters"
        )

    @cached_property
    def volume(self) -> tuple[float, float]:
        """The logarithm of the volume, or NaN if it takes too many axes; and its error."""
        if self.known_volume is not None:
            return self.known_volume, 0.0
        with np.errstate(all="ignore"):
            if self.mass is None:
                return -np.inf, 0.0
            try:
                return self._total(self.mass)
            except ConvergenceError:
                if self.model.dim > 1:
                    raise
            # The centre may have been on a far flank, where F fades into rounding.
            self.mass = self._mass_around(self._densest())
            return self._total(self.mass)

    def _total(self, mass: Mass) -> tuple[float, float]:
        if mass.diverges():
            return np.inf, 0.0
        if self.model.dim > MAX_AXES:
            return np.nan, np.nan
        total = mass.total
        if self.model.dim == 1 and mass.has_faded:
            self._check_islands()
        return total

    def _check_islands(self) -> None:
        """Where F is lost in rounding quadrature stops, though the model may move again beyond."""
        x, logs = self._scanned
        lit = np.flatnonzero(logs > logs.max() - 700)
        runs = np.split(lit, np.flatnonzero(np.diff(lit) > 3) + 1) if len(lit) else []
        tops = [run[logs[run].argmax()] for run in runs if logs[run].max() > logs.max() - 10]
        if len(tops) > 1:
            raise ConvergenceError(
                f"the volume of {self.model} lies in parts with next to none between them, near "
                f"{show(x[tops, 0].round(3))}; give bounds around each, and add the volumes"
            )

    def sample(self, n: int, rng: np.random.Generator) -> State:
        if self.known_volume is not None:
            return self.model._draw_evenly(n, rng)
        assert self.mass is not None
        return self.state(self.mass.sample(n, rng))


def in_chart(model: Model, state: State, logs: Array, chart: str) -> Array:
    if chart == "params":
        return logs
    assert isinstance(model, ExponentialModel)
    return model._root_det_in(state, logs, chart)
