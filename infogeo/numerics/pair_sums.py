"""Quick estimates of a function on all pairs, with a list of the entries not to be trusted.

Entry (i, j) is offsetᵢ + offsetⱼ + Σₖ term(factorᵢₖ, factorⱼₖ): a matrix product, if the term
is one. Such sums cancel, so each entry is tested against a bound on its error as it is written.
BLAS could not do that in the same pass, nor keep to `limit_threads`.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import add_freely, fma, inlined, prefetch, procedure
from infogeo.numerics.logs import log_ratio

# An entry is trusted if the bound on its error is below this part of it.
_TOLERANCE = 5e-10
_UNDERFLOW = 2.0**-1022
# A side has a row for each point: these three columns, two factors, then more in groups of four.
_OFFSET, _WHOLE, _STEP, _FACTORS = range(4)
_GROUPS = _FACTORS + 2
# The patch of sums that is worked on at once. It stays in the first cache.
_HEIGHT, _WIDTH = 8, 256


def side(
    offsets: Array | float, factors: Array, whole: Array | float, step: Array | float
) -> Array:
    """Pack what the points of the rows, or of the columns, bring to the sums.

    The error of entry (i, j) must be at most wholeᵢ·stepⱼ + stepᵢ·wholeⱼ times `rounding`.
    """
    count, terms = factors.shape
    packed = blank_side(count, terms)
    packed[:, _OFFSET], packed[:, _WHOLE], packed[:, _STEP] = offsets, whole, step
    packed[:, _FACTORS : _FACTORS + terms] = factors
    return packed


def blank_side(count: int, terms: int) -> Array:
    return np.zeros((count, _FACTORS + terms + (2 - terms) % 4))


@procedure
def fill_bregman_sides(
    first: Array,
    second: Array,
    eta: Array,
    theta: Array,
    to_centre: Array,
    from_centre: Array,
    centre: Array,
) -> None:
    """Fill in what points bring to a Bregman divergence, as its first and its second argument.

    That is D(p, q) = D(p, c) + D(c, q) + (η_p − η_c)·(θ_c − θ_q). The rows of `centre` are η_c,
    θ_c, and weights that make η·weights and θ/weights free of units.
    """
    count, terms = eta.shape
    weights, inverses = centre[2], np.empty(terms)
    eta_size = theta_size = 0.0
    for k in range(terms):
        inverses[k] = 1 / weights[k]
        eta_size += ((abs(centre[0, k]) + _UNDERFLOW) * weights[k]) ** 2
        theta_size += ((abs(centre[1, k]) + _UNDERFLOW) * inverses[k]) ** 2
    for i in range(count):
        miss, u_square, v_square = to_centre[i] + from_centre[i], _UNDERFLOW, _UNDERFLOW
        for k in range(terms):
            u, v = eta[i, k] - centre[0, k], centre[1, k] - theta[i, k]
            first[i, _FACTORS + k], second[i, _FACTORS + k] = u, v
            miss = add_freely(miss, u * v)
            u_square = add_freely(u_square, (u * weights[k]) ** 2)
            v_square = add_freely(v_square, (v * inverses[k]) ** 2)
        u_step, v_step = math.sqrt(u_square), math.sqrt(v_square)
        u_whole, v_whole = u_step + 2 * math.sqrt(eta_size), v_step + 2 * math.sqrt(theta_size)
        # D(p, p) = 0 tests each point. Its η and θ may be worse than rounding, if they are
        # ill-conditioned or come by quadrature, and its bounds then grow to match.
        excess = 16 * abs(miss) / (rounding(terms) * (u_whole * v_step + u_step * v_whole))
        growth = excess if excess > 1 else 1.0
        _set_head(first, i, to_centre[i], growth * u_whole, growth * u_step)
        _set_head(second, i, from_centre[i], growth * v_whole, growth * v_step)


@inlined
def _set_head(packed: Array, i: int, offset: float, whole: float, step: float) -> None:
    packed[i, _OFFSET], packed[i, _STEP] = offset, step
    packed[i, _WHOLE] = whole if offset < 1e300 else np.inf  # lest the sum overflow


def add_to_offsets(packed: Array, values: Array) -> None:
    packed[:, _OFFSET] += values


def joined(first: Array, second: Array) -> Array:
    """Give the side whose sums are those of two sides, added."""
    offsets, whole, step = (first[:, :_FACTORS] + second[:, :_FACTORS]).T
    return side(offsets, np.hstack([first[:, _FACTORS:], second[:, _FACTORS:]]), whole, step)


@inlined
def rounding(terms: int) -> float:
    """Bound the relative error of a sum of so many terms, each a few dozen roundings off."""
    return (terms + 32) * 2.0**-53


class Estimate(NamedTuple):
    """Sums, a formula to apply to them, and the largest and smallest sizes to trust them at."""

    loop: Callable[..., Array]
    rows: Array
    columns: Array
    finish: Callable[[Array], Array] | None = None
    ceiling: float = np.inf
    floor: float = 0.0

    def write(self, out: Array, rows: slice, columns: slice) -> Array:
        """Fill a block of `out`, and give the row and the column of each doubtful entry."""
        doubt = rounding(self.rows.shape[1]) / _TOLERANCE
        corner = rows.start, columns.start
        found = self.loop(self.rows[rows], self.columns[columns], doubt, self.floor, out, *corner)
        if self.finish:
            sums = out[rows, columns]
            found = np.vstack([found, np.argwhere(sums > self.ceiling) + corner])
            sums[...] = self.finish(sums)
        return found


@inlined
def _is_trusted(
    value: float, whole: float, step: float, floor: float, strip: Array, j: int
) -> bool:
    return abs(value) > fma(whole, strip[_STEP, j], fma(step, strip[_WHOLE, j], floor))


@inlined
def _add_groups(
    add: Callable[..., float], left: Array, strip: Array, width: int, sums: Array
) -> None:
    for k in range(_GROUPS, len(strip), 4):
        for i in range(len(left)):
            a, b, c, d = left[i, k], left[i, k + 1], left[i, k + 2], left[i, k + 3]
            for j in range(width):
                total = add(b, strip[k + 1, j], add(a, strip[k, j], sums[i, j]))
                sums[i, j] = add(d, strip[k + 3, j], add(c, strip[k + 2, j], total))


@inlined
def _sums(
    add: Callable[..., float],
    left: Array,
    right: Array,
    doubt: float,
    floor: float,
    out: Array,
    top: int,
    start: int,
) -> Array:
    """Do the work of `Estimate.write`, where add(a, b, total) is total + term(a, b)."""
    found, count = np.empty((len(left) * len(right), 2), np.intp), 0
    # Rows of a power of two in length would compete for the same lines of the cache.
    strip, sums = np.empty((right.shape[1], _WIDTH + 8)), np.zeros((_HEIGHT, _WIDTH + 8))
    has_groups = len(strip) > _GROUPS
    for first in range(0, len(right), _WIDTH):
        width = min(_WIDTH, len(right) - first)
        for j in range(width):
            for k in range(len(strip)):
                strip[k, j] = right[first + j, k]
        for i in range(len(left)):
            if has_groups and i % _HEIGHT == 0:
                sums[:] = 0
                _add_groups(add, left[i : i + _HEIGHT], strip, width, sums)
            offset, whole, step = left[i, _OFFSET], doubt * left[i, _WHOLE], doubt * left[i, _STEP]
            a, b = left[i, _FACTORS], left[i, _FACTORS + 1]
            row, doubts = out[top + i, start + first :], 0
            for j in range(0, width, 8):  # the processor does not foresee a jump to another row
                prefetch(row, j + 4 * out.shape[1])
            for j in range(width):
                value = sums[i % _HEIGHT, j] if has_groups else -0.0
                value = add(b, strip[_FACTORS + 1, j], add(a, strip[_FACTORS, j], value))
                row[j] = value = value + (offset + strip[_OFFSET, j])
                doubts += not _is_trusted(value, whole, step, floor, strip, j)
            for j in range(width):
                if not doubts:
                    break
                if not _is_trusted(row[j], whole, step, floor, strip, j):
                    found[count, 0], found[count, 1] = top + i, start + first + j
                    count, doubts = count + 1, doubts - 1
    return found[:count]


@procedure
def products(*operands: Any) -> Array:
    """Sum the terms a·b."""
    return _sums(fma, *operands)


@inlined
def _add_entropy(a: float, b: float, total: float) -> float:
    mean = a + b + 1e-300  # zero has no logarithm
    return fma(-mean, log_ratio(mean, 1.0, mean - 1, True), total)


@procedure
def entropies(*operands: Any) -> Array:
    """Sum the terms −(a + b)·log(a + b)."""
    return _sums(_add_entropy, *operands)
