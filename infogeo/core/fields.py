"""A model's F and T as functions of a working chart, which may fail at any point."""

from __future__ import annotations

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.boxes import ranges_of
from infogeo.core.domains import REAL, Angles, Interval
from infogeo.core.inputs import first_index
from infogeo.core.point import Point, State
from infogeo.numerics import Array, circle, stencils
from infogeo.numerics.arrays import flat, length
from infogeo.numerics.patches import MOST_BLUR, SCAN, Survey
from infogeo.numerics.peaks import Lens
from infogeo.numerics.threads import cut

if TYPE_CHECKING:
    from infogeo.core.model import Model

# A patch takes F at dim²/2 points or more.
MAX_MEASURED_DIM = 24


def _sides(model: Model) -> list[Interval]:
    return [side for domain in model.parameters.values() for side in ranges_of(domain)]


def ends_of(model: Model) -> Array:
    """Give the lows and the highs of the parameters, (2, dim). An angle has none."""
    sides = (REAL if isinstance(side, Angles) else side for side in _sides(model))
    return np.array([(side.low, side.high) for side in sides], float).T


def root_of(model: Model, state: State) -> tuple[Array, Array]:
    """Give Cholesky's upper factor of F, and the relative error of F in its worst direction."""
    root, floors, scatter = model._information(state)
    root = np.asarray(np.linalg.qr(root, mode="r"))
    signs = np.sign(root.diagonal(0, -2, -1))
    root = np.where((signs != 0).all(axis=-1)[..., None, None], root * signs[..., None], np.nan)
    # Most of the error of averaging varies smoothly with the point.
    return root, length(floors * length(np.linalg.inv(root))) + scatter / 100 + 1e-15


def checked_root(model: Model, state: State) -> Array:
    root, noise = root_of(model, state)
    if not (is_regular := np.asarray(noise < MOST_BLUR)).all():
        p = Point(model, state, is_regular.shape)[first_index(~is_regular)]
        raise ValueError(
            f"F is singular at {p}, so there is no geometry there; ig.cramer_rao names the "
            "directions that are not identifiable, and ig.fix can hold a parameter of each"
        )
    return root


def tried(model: Model, rows: Array, find: Callable[[State, Array], Array], out: Array) -> Array:
    """Fill `out` with find(state, index) at those rows of parameters at which the model works."""

    def fill(index: Array) -> None:
        try:
            state = model._from_coords(rows[index], "params")
            if (is_valid := np.broadcast_to(model._is_valid(state), index.shape)).any():
                index, state = index[is_valid], model._take(state, index.shape, is_valid)
                out[index] = find(state, index)
        except Exception:  # a solver's step may leave where the user's function works
            for part in np.array_split(index, min(4, len(index))) if len(index) > 1 else ():
                fill(part)

    fill(np.flatnonzero(np.isfinite(rows).all(axis=-1)))
    return out


class Metric:
    """The chart is the parameters, but their logarithm or logit where a `lens` has ends.

    `spans` are moves in the parameters that the caller's points show to be harmless.
    """

    def __init__(self, model: Model, lens: Lens | None = None, spans: Array | float = 0) -> None:
        if model.dim > MAX_MEASURED_DIM:
            raise ValueError(
                f"geodesics and curvature of {model} come from differences of F, in up to "
                f"{MAX_MEASURED_DIM} dimensions, not {model.dim}"
            )
        self._is_angle = np.array([isinstance(side, Angles) for side in _sides(model)])
        ends, endless = ends_of(model), np.outer([-np.inf, np.inf], np.ones(model.dim))
        lens = lens or Lens(endless[0], endless[1], np.zeros(model.dim), np.ones(model.dim))
        self.model, self._lens, self._spans = model, lens, spans
        self.widest = endless[1]
        is_opened = np.array([ends[0] <= lens.low, ends[1] >= lens.high])
        self.ends = np.where(is_opened, endless, lens.shift_to(ends))

    def survey(
        self, needs_skew: bool, most_axes: int, degrees: tuple[int, ...], budget: int
    ) -> Survey:
        """Take the first of the degrees whose patches need at most so many values, or the last."""
        d = self.model.dim
        degree = next((k for k in degrees if stencils.size(d, k, most_axes) <= budget), degrees[-1])
        return Survey(self, self.skewness if needs_skew else None, degree, most_axes)

    def locate(self, p: State) -> Array:
        return self._lens.shift_to(self.model._coords(p, "params"))

    def chord(self, p: State, q: State) -> Array:
        start, end = self.model._coords(p, "params"), self.model._coords(q, "params")
        chord = self._lens._replace(centre=start).shift_to(end)
        return np.where(self._is_angle, circle.difference(end, start), chord)

    def displace(self, p: State, offset: Array) -> State:
        """Put on a bound what noise has taken beyond it. The solvers go no further than that."""
        moved = self._lens._replace(centre=self.model._coords(p, "params")).shifted(offset)[0]
        return self.model._from_coords(moved.clip(*ends_of(self.model)), "params")

    def strides(self, x: Array) -> Array:
        """Give √(8·Bhattacharyya) from each point (..., m, dim) to the next, or NaN.

        That is about their distance. It costs far less than F, and sees a leap however narrow.
        """
        rows, model = self._lens.shifted(x)[0], self.model
        starts, ends = (a.reshape(-1, model.dim) for a in (rows[..., :-1, :], rows[..., 1:, :]))
        gaps = np.full(len(starts), np.nan)
        for block in cut(slice(0, len(starts)), 1024) if len(starts) else ():
            with suppress(Exception):  # as where divergences are refused
                p, q = (model._from_coords(a[block], "params") for a in (starts, ends))
                gaps[block] = model._bhattacharyya(p, q, np.array(0.5))
        return np.sqrt(8 * gaps).reshape(*x.shape[:-2], x.shape[-2] - 1)

    def scan(self, x: Array, chord: Array) -> tuple[Array, Array]:
        """Give about the length of straight paths, and tell which cross a narrow feature."""
        strides = self.strides(
            x[..., None, :] + np.linspace(0, 1, SCAN + 1)[:, None] * chord[..., None, :]
        )
        total = np.nansum(strides, axis=-1)
        logs = np.log(strides + 1e-7 + total[..., None] / SCAN / 100)
        ripples = abs(np.diff(logs, 6))
        return total, np.asarray(ripples.max(axis=-1) > 1e-3 + 30 * np.median(ripples, axis=-1))

    def narrowed(self, x: Array, chord: Array) -> tuple[Metric, Array]:
        """Keep patches from spanning the features that some straight paths cross. Tell which do."""
        is_uneven, other = self.scan(x, chord)[1], copy.copy(self)
        moves = abs(np.broadcast_to(chord, (*is_uneven.shape, self.model.dim))[is_uneven])
        other.widest = moves.min(axis=0, initial=np.inf) / SCAN * 2
        return other, is_uneven

    def roots(self, x: Array) -> tuple[Array, Array]:
        def find(state: State, _: Array) -> Array:
            root, noise = root_of(self.model, state)
            return np.c_[np.where(noise < MOST_BLUR, noise, np.nan), flat(root)]

        d, (rows, log_slopes) = x.shape[-1], self._lens.shifted(x)
        found = np.full((x.size // d, 1 + d * d), np.nan)
        found[np.isnan(tried(self.model, rows.reshape(-1, d), find, found)[:, 0])] = np.nan
        roots = found[:, 1:].reshape(*x.shape, d) * np.exp(log_slopes)[..., None, :]
        is_lost = ~(roots.diagonal(0, -2, -1) > 1e-300).all(axis=-1)
        roots[is_lost] = np.nan
        return roots, np.where(is_lost, np.nan, found[:, 0].reshape(x.shape[:-1]))

    def speeds(self, x: Array) -> Array:
        """Give √F of one parameter at each entry of x. Unlike a root, it may be zero."""
        rows, log_slopes = self._lens.shifted(x.reshape(-1, 1))
        found = np.full(len(rows), np.nan)
        tried(self.model, rows, lambda p, _: abs(self.model._information(p).root[:, 0, 0]), found)
        return (found * np.exp(log_slopes[:, 0])).reshape(x.shape)

    def skewness(self, x: Array, axes: Array) -> Array:
        rows, log_slopes = self._lens.shifted(x)
        axes, blank = axes * np.exp(log_slopes)[:, None], np.full(x.shape + axes.shape[1:], np.nan)
        return tried(self.model, rows, lambda p, index: self.model._skewness(p, axes[index]), blank)

    def scales(self, x: Array, sd: Array) -> tuple[Array, Array]:
        size = np.maximum(abs(x), self._spans)
        first, longest = np.where(size > 0, np.minimum(size, sd), sd), np.maximum(size, sd).clip(1)
        return np.where(self._lens.is_line, first, 1), np.where(self._lens.is_line, longest, 1)


def opened(model: Model, *points: State) -> Metric:
    """Take logarithms at each end towards which F grows or fades, since paths bend sharply there.

    Where no end is declared, 0 counts as one if the model fails there.
    """
    plain = Metric(model)
    x = np.concatenate([plain.locate(p).reshape(-1, model.dim) for p in points])
    endless = np.outer([-np.inf, np.inf], np.ones(model.dim))
    if not len(x):
        return plain
    nearest = x[[x.argmin(axis=0), x.argmax(axis=0)]]  # (2, dim, dim)
    own = nearest.diagonal(0, 1, 2)
    is_beside_zero = (own * [[1], [-1]] > 0) & (plain.ends * [[1], [-1]] < 0) & ~plain._is_angle
    walls = np.where(is_beside_zero, 0, plain.ends)
    where = sides, axes = np.nonzero(np.isfinite(walls) & (own != walls))

    def log_sizes(shares: list[float], chosen: Array | slice = slice(None)) -> Array:
        rows = np.repeat(nearest[where][None, chosen], len(shares), axis=0)
        moved = walls[where] + np.outer(shares, own[where] - walls[where])
        rows[:, np.arange(rows.shape[1]), axes[chosen]] = moved[:, chosen]
        return np.log(length(plain.roots(rows)[0], -2))

    near, nearer = log_sizes([1 / 8, 1 / 64])
    is_wall = ~(abs(nearer - near) < 0.6).all(axis=-1)
    is_doubtful = is_wall & is_beside_zero[where]
    is_wall[is_doubtful] = np.isnan(log_sizes([0], is_doubtful)[0, :, 0])
    endless[sides[is_wall], axes[is_wall]] = walls[where][is_wall]
    centre = np.where(np.isinf(endless).all(axis=0), 0, x[0])
    return Metric(
        model, Lens(endless[0], endless[1], centre, np.ones(model.dim)), np.ptp(x, axis=0)
    )
