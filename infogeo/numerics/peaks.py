"""Coordinates that open a box around a point, and the search for the peak of a density in it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array

FARTHEST = 700.0  # the t whose exponential is still a float
_STRIDES = np.array([1 / 1024, 1 / 64, 1 / 8, 1 / 2, 1, 2, 4, 16, 256])


class Lens(NamedTuple):
    """Maps onto a box that keep the digits near `centre`, and those near each end.

    y is the change in the logit, in the logarithm on a half-line, or in x itself on a whole line.
    t is y/focus near the centre and logarithmic beyond, so that every power law is straight in it.
    """

    low: Array
    high: Array
    centre: Array
    focus: Array

    @property
    def is_line(self) -> Array:
        return np.isinf(self.low) & np.isinf(self.high)

    def shifted(self, y: Array) -> tuple[Array, Array]:
        """Give x and log dx/dy."""
        below, above = self.centre - self.low, self.high - self.centre
        log_scale = np.logaddexp(-np.log1p(below / above), y - np.log1p(above / below))
        unit, shrink = 1 / (1 / below + 1 / above), np.exp(-log_scale)
        rise, fall = below * np.exp(y - log_scale), above * shrink
        x = np.where(fall < above / 2, self.high - fall, self.centre + unit * np.expm1(y) * shrink)
        x = np.where(rise < below / 2, self.low + rise, x)
        log_slopes = np.where(self.is_line, 0, np.log(unit) + y - 2 * log_scale)
        return np.where(self.is_line, self.centre + y, x), log_slopes

    def place(self, t: Array) -> tuple[Array, Array]:
        """Give x and log dx/dt."""
        held = t.clip(-FARTHEST, FARTHEST)
        stretched = self.focus * np.sinh(held)
        y = np.where(self.is_line, stretched, np.arcsinh(stretched))
        x, log_slopes = self.shifted(y + (t - held))
        growth = np.log(np.cosh(held)) - np.where(self.is_line, -abs(t - held), np.log(np.cosh(y)))
        return x, log_slopes + np.log(self.focus) + growth

    def shift_to(self, x: Array) -> Array:
        """Give y."""
        step = x - self.centre
        ends = np.array([self.low, self.high]).reshape(2, *[1] * (step.ndim - 1), -1)
        share = step / (self.centre - ends)
        logs = np.where(share > -0.5, np.log1p(share), np.log((x - ends) / (self.centre - ends)))
        return np.where(self.is_line, step, logs[0] - logs[1])

    def locate(self, x: Array) -> Array:
        """Give t."""
        y = self.shift_to(x)
        return np.arcsinh(np.where(self.is_line, y, np.sinh(y)) / self.focus)


def climb(
    height: Callable[[Array, Array], Array], lens: Lens, step: float
) -> tuple[Lens, Array, bool]:
    """Centre the lens on a maximum of height(x, log dx/dy), by Newton's method on differences.

    Give also a root of the covariance of y there, and whether it is a peak. Slopes are taken over
    `step` standard deviations.
    """

    def at(y: Array) -> Array:
        return np.nan_to_num(height(*lens.shifted(y)), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)

    axes = np.diag(lens.focus)  # each row is a direction
    first, second = np.triu_indices(len(axes), 1)
    stalls = 0
    for _ in range(100):
        top = at(0 * axes[:1])[0]
        axes, drops = _resized(at, axes, top, ~lens.is_line)
        pairs = axes[first] + axes[second]
        across = 2 * top - at(pairs) - at(-pairs) if len(pairs) else np.zeros(0)
        bends = np.diag(drops)
        bends[first, second] = bends[second, first] = (across - drops[first] - drops[second]) / 2
        slopes = (at(step * axes) - at(-step * axes)) / (2 * step)
        if not np.isfinite(slopes).all() or not np.isfinite(drops).all():
            break
        values, turn = np.linalg.eigh(np.nan_to_num(bends, posinf=0, neginf=0))
        sizes = np.sqrt(np.maximum(abs(values), 1e-6))
        root, pull = turn.T @ axes / sizes[:, None], slopes @ turn / sizes
        newton = pull @ root
        moves = _STRIDES[:, None] * newton / max(1, abs(newton * ~lens.is_line).max() / 2)
        # From an end that rounding has reached, there would be no way back.
        x = lens.shifted(moves)[0]
        is_inside = np.minimum(x - lens.low, lens.high - x) > 1e3 * np.spacing(abs(x))
        heights = np.where(is_inside.all(axis=-1), at(moves), -np.inf)
        stalls = stalls + 1 if heights.max() <= top + 1e-2 * step**2 else 0
        if heights.max() > top:
            lens = lens._replace(centre=lens.shifted(moves[heights.argmax()])[0])
        if stalls and values.min() > 0.02 * values.max():
            return lens, root.T, bool(pull @ pull < 4)
        if stalls > 2:  # on a plateau, whose width only quadrature can show
            return lens, axes.T, bool(pull @ pull < 4)
        axes = root / 2
    return lens, axes.T, False


def _resized(
    at: Callable[[Array], Array], axes: Array, top: float, is_logarithm: Array
) -> tuple[Array, Array]:
    """Scale each direction until the second difference along it is about ¼, and give those."""
    wanted, reach, last = 0.25 + 1e-9 * abs(top), np.full(len(axes), 16.0), np.zeros(len(axes))
    for _ in range(80):
        axes = axes / np.maximum(1, longest := abs(axes * is_logarithm).max(axis=1))[:, None]
        drops = 2 * top - at(axes) - at(-axes)
        change = np.log(wanted / abs(drops)) / 2
        change[(abs(change) < 0.7) | (reach < 0.1) | ((longest >= 1) & (change > 0))] = 0
        if not change.any():
            break
        reach[change * last < 0] /= 2
        last = change.clip(-reach, reach)
        axes = axes * np.exp(last)[:, None]
    return axes, drops
