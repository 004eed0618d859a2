"""The shortest geodesic from N(0, I) to N(μ, S²), where S is diagonal.

Normal distributions are a quotient of the symmetric space SO(d + 1, d)/SO(d + 1) × SO(d). The
points above N(μ, S²) differ by a skew matrix A, the twist, and their squared distance from the
origin is 2 Σ ρ². Here cosh ρ and sinh ρ are the singular values of

    C = (S² + I + μμᵀ/2 + A)·S⁻¹/2    and    B = [C − S⁻¹; μᵀS⁻¹/√2],

which share their right singular vectors V; the left ones of C are W. Each twist at which Σ ρ² is
stationary gives a geodesic.

There can be several minima. With the axes in the order of S, each belongs to a way of cutting
them into blocks: the mean moves along the axes of one block together, and the blocks take turns.
"""

import functools
import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.cholesky import Doubles
from infogeo.numerics.compiled import fma, inlined, kernel, subroutine
from infogeo.numerics.floats import two_sum
from infogeo.numerics.small_matrices import refine
from infogeo.numerics.threads import cut
from infogeo.numerics.twist_steps import BASIS, PARTS, STEP, expand, newton_step, settling_step

_MOST_TRIALS = 2000
# After this many trials the valley is taken to be curved, and each step settles to its floor.
_PLAIN_TRIALS = 10
_PATIENCE = 50
# Bounds on the fall in Σ ρ² that Newton's method still expects, as a share of it: the aim, and
# what will do once rounding stops progress, before and after patience runs out.
_AIM, _NOISE, _MOST_NOISE = 1e-27, 1e-13, 1e-10
# Rounding may be amplified by this much in the singular values.
_MOST_SHRINKAGE = 1e7

# Second minima were seen only where log S² spreads over 10.4, and ‖μ/√(1 + S²)‖ passes 11.
_LEAST_SPREAD, _LEAST_SEPARATION = 7.0, 5.0
# The best start for the lowest minimum was never seen to be above it by 0.35·√(Σ ρ²).
_MARGIN = 0.4
# A search holds about this many numbers at a time.
_MOST_NUMBERS = 1 << 22


def shortest(logs: Array, shift: Array) -> tuple[Array, Array]:
    """Give the least Σ ρ², or NaN, and the rows [(B·v)ᵀ, vᵀ] there, from monotone log S² and μ."""
    d = logs.shape[-1]
    logs = np.broadcast_to(logs, shift.shape)
    separation = (shift * (shift / (1 + np.exp(logs)))).sum(axis=-1)
    spread = abs(logs[..., 0] - logs[..., -1])
    doubtful = (spread > _LEAST_SPREAD) & (separation > _LEAST_SEPARATION**2)
    # A mean on one axis needs no twist.
    needs_twist = np.count_nonzero(shift, axis=-1) > 1
    doubtful &= needs_twist
    bar = np.where(needs_twist & ~doubtful, np.inf, 0)
    values, rows = _descend(logs, shift, np.zeros(d - 1), bar, e=2 * d + 1)
    if doubtful.any():
        logs, shift, size = logs[doubtful], shift[doubtful], len(_moves(d)) * 2 * d * d
        parts = cut(slice(0, len(logs)), 1 + _MOST_NUMBERS // size)
        found = [_search(logs[part], shift[part]) for part in parts]
        values[doubtful], rows[doubtful] = map(np.concatenate, zip(*found, strict=True))
    return values, rows


@functools.cache
def _moves(d: int) -> Array:
    """Give the cuts to toggle at once: none, any one, or two that are near each other."""
    one = np.eye(d - 1, dtype=bool)
    return np.vstack([one[:1] & False, one, *(one[gap:] | one[:-gap] for gap in (1, 2, 3))])


def _search(logs: Array, shift: Array) -> tuple[Array, Array]:
    """Move the cuts for as long as that lowers the start, then descend from each good start."""
    n, d = logs.shape
    moves, run = _moves(d), functools.partial(_descend, e=2 * d + 1)
    cuts, starts, active = np.zeros((n, 1, d - 1), bool), np.empty((n, len(moves))), np.arange(n)
    while len(active):  # which ends, since each move lowers one of finitely many values
        starts[active] = run(logs[active, None], shift[active, None], cuts[active] ^ moves, 0)[0]
        chosen = starts[active].argmin(axis=-1)
        is_lower = starts[active, chosen] < starts[active, 0]
        active = active[is_lower]
        cuts[active, 0] ^= moves[chosen[is_lower]]
    values, rows = run(logs, shift, cuts[:, 0], np.inf)
    pair, move = np.nonzero(starts[:, 1:] < (values + _MARGIN * np.sqrt(values))[:, None])
    others, their_rows = run(logs[pair], shift[pair], cuts[pair, 0] ^ moves[move + 1], values[pair])
    np.minimum.at(values, pair, others)  # one start that fails leaves the least in doubt
    is_least = others == values[pair]
    rows[pair[is_least]] = their_rows[is_least]
    return values, rows


@subroutine
def _start(logs: Array, shift: Array, cuts: Array, twist: Doubles) -> None:
    """Give the twist that cancels the large one of the two entries between blocks of μμᵀ/2."""
    for i in range(len(logs)):
        twist[0][i, i] = twist[1][i, i] = is_apart = 0.0
        for j in range(i - 1, -1, -1):
            is_apart = max(is_apart, cuts[j])
            x = is_apart * math.copysign(0.5, logs[j] - logs[i]) * shift[i]
            high = x * shift[j]
            rest = 2 * high / (1 + math.exp(abs(logs[j] - logs[i])))
            _store(twist, i, j, high, fma(x, shift[j], -high), -rest)


@inlined
def _store(twist: Doubles, i: int, j: int, high: float, low: float, step: float) -> None:
    high, lost = two_sum(high, step)
    high, low = two_sum(high, low + lost)
    twist[0][i, j], twist[0][j, i], twist[1][i, j], twist[1][j, i] = high, -high, low, -low


@subroutine
def _lift(logs: Array, shift: Array, twist: Doubles, lifted: Doubles) -> None:
    """Fill Bᵀ in twice the precision: far means leave little of it after cancellation."""
    d = len(logs)
    for j in range(d):
        scale = math.exp(-logs[j] / 2) / 2
        for i in range(d + 1):
            x = shift[i] / 2 if i < d else math.sqrt(2)
            high, low = x * shift[j], fma(x, shift[j], -(x * shift[j]))
            if i < d:
                high, error = two_sum(high, math.expm1(logs[j]) if i == j else twist[0][i, j])
                low += error + twist[1][i, j]
            lifted[0][j, i] = high * scale
            lifted[1][j, i] = fma(low, scale, fma(high, scale, -(high * scale)))


@kernel("(d),(d),(c),()->(),(d,e)")
def _descend(logs: Array, shift: Array, cuts: Array, bar: Array, out: Array, found: Array) -> None:
    """Go down from the start that the cuts name, to a minimum.

    A descent that is slow to get below the bar ends above it. A bar of 0 gives the start itself.
    """
    d = logs.shape[1]
    local, basis, sizes = np.empty((PARTS, d, d)), np.empty((d, 3 * d)), np.empty((4, d))
    lifted, work = (np.empty((d, d + 1)), np.empty((d, d + 1))), np.empty((2, d + 1))
    twist, kept = (np.empty((d, d)), np.empty((d, d))), np.empty((3, d, d))
    for n in range(len(out)):
        rows = found[n]
        _start(logs[n], shift[n], cuts[n], twist)
        for i in range(d):
            for j in range(d):
                rows[i, d + 1 + j] = local[BASIS, i, j] = i == j
        best, fall, share, settling, out[n] = np.inf, 1e300, 0.0, 0, np.nan
        for trial in range(_MOST_TRIALS):
            _lift(logs[n], shift[n], twist, lifted)
            shrinkage, value = refine(lifted, rows, sizes[2], work, 1.0), 0.0
            for i in range(d):
                sizes[1, i], sizes[2, i] = math.sqrt(1 + sizes[2, i]), math.sqrt(sizes[2, i])
                sizes[0, i] = math.asinh(sizes[2, i])
                value += sizes[0, i] ** 2
            if not (bar[n] and 0 < value < np.inf) or (trial > _PATIENCE and best > bar[n]):
                out[n] = max(value, best if trial else 0.0) if value < np.inf else np.nan
                break
            if trial > _PATIENCE and shrinkage > _MOST_SHRINKAGE:
                break
            noise = _NOISE if trial <= _PATIENCE else _MOST_NOISE
            is_lower = not settling and value <= best * (1 + noise) - 1e-4 * share * fall
            if settling or is_lower:
                expand(rows, logs[n], sizes, basis, local)
            if settling:
                settling_step(local, sizes)
            elif is_lower:
                last, fall = fall, newton_step(local, value, _AIM * value)
                if fall <= _AIM * value or last / 2 <= fall <= noise * value:
                    out[n] = value if shrinkage < _MOST_SHRINKAGE else np.nan
                    break
                best, share = value, 1.0
            else:
                share /= 3
            for i in range(d):
                for j in range(i):
                    high, low, step = twist[0][i, j], twist[1][i, j], local[STEP, i, j]
                    if is_lower:
                        kept[0, i, j], kept[1, i, j], kept[2, i, j] = high, low, step
                    elif not settling:
                        high, low, step = kept[0, i, j], kept[1, i, j], share * kept[2, i, j]
                    _store(twist, i, j, high, low, step)
            settling = settling - 1 if settling else 2 * (trial > _PLAIN_TRIALS)
