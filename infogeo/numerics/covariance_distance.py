"""The Fisher–Rao distance between covariances, from eigenvalues found for many pairs at once.

One small eigenvalue problem is a long chain of steps that wait for each other. So pairs lie side
by side along the last axis, in lanes, and every step is a vectorised loop over them. No lane's
result depends on its neighbours.
"""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.cholesky import WELL_CONDITIONED, Factor
from infogeo.numerics.compiled import fill, fma, inlined, kernel
from infogeo.numerics.covariances import principal_axes, solve_step
from infogeo.numerics.logs import log_ratio

_LANES = 32
# Beyond this ratio of the largest eigenvalue to the least, the least has lost too many digits.
_MOST_SPREAD = 2000.0
_MOST_ITERATIONS = 40
# Where each lane's variables start in one array: fixed gaps show the compiler that none overlap.
_SHIFT, _GAMMA, _PIVOT, _SIN2, _COS2, _VALUE, _LINK, _NEGLIGIBLE = range(0, 8 * _LANES, _LANES)


def distance(p: Factor, q: Factor) -> Array:
    """Give √(Σ log²λ / 2) over the eigenvalues λ of cov_p⁻¹·cov_q."""
    result = _distance(*p, *q)
    doubtful = np.isnan(result)
    if doubtful.any():
        p, q = (
            tuple(np.broadcast_to(a, result.shape + a.shape[x[2].ndim :])[doubtful] for a in x)
            for x in (p, q)
        )
        result[doubtful] = np.linalg.norm(principal_axes(p, q)[1], axis=-1) / math.sqrt(2)
    return result


@inlined
def _form_excess(step: Array, x: Array, lanes: int) -> None:
    """Fill the lower triangle of x with (I + step)(I + step)ᵀ − I."""
    for i in range(len(x)):
        for j in range(i + 1):
            for n in range(lanes):
                x[i, j, n] = step[i, j, n] * (2.0 if i == j else 1.0)
            for k in range(j + 1):
                for n in range(lanes):
                    x[i, j, n] = fma(step[i, k, n], step[j, k, n], x[i, j, n])


@inlined
def _tridiagonalise(x: Array, values: Array, links: Array, work: Array, lanes: int) -> None:
    """Reduce x by Householder reflections to a diagonal, and the squares of the links beside it."""
    d = len(x)
    for i in range(d - 1, -1, -1):
        for n in range(lanes):
            values[i, n], links[i, n] = x[i, i, n], 0.0
        for j in range(i):
            for n in range(lanes):
                links[i, n], work[j, n] = fma(x[i, j, n], x[i, j, n], links[i, n]), 0.0
        if i < 2:
            continue
        # Row i becomes the mirror u. The block above it loses u·wᵀ + w·uᵀ, with w in `work`.
        for n in range(lanes):
            norm = math.copysign(math.sqrt(links[i, n]), x[i, i - 1, n])
            x[i, i - 1, n] += norm
            work[i, n] = 1 / (norm * x[i, i - 1, n]) if links[i, n] > 1e-280 else 0.0
            work[d, n] = 0.0
        for j in range(i):
            for k in range(i):
                a, b = max(j, k), min(j, k)
                for n in range(lanes):
                    work[j, n] = fma(x[a, b, n], x[i, k, n], work[j, n])
            for n in range(lanes):
                work[j, n] *= work[i, n]
                work[d, n] = fma(work[j, n], x[i, j, n], work[d, n])
        for j in range(i):
            for n in range(lanes):
                work[j, n] -= work[d, n] * work[i, n] / 2 * x[i, j, n]
            for k in range(j + 1):
                for n in range(lanes):
                    x[j, k, n] -= fma(x[i, j, n], work[k, n], work[j, n] * x[i, k, n])


@inlined
def _qr_step(values: Array, links: Array, last: int, state: Array, lanes: int) -> None:
    """Do a step of Pal, Walker and Kahan's QR, which has no roots, in the lanes with a shift."""
    for n in range(lanes):
        state[_GAMMA + n] = gamma = values[0, n] - state[_SHIFT + n]
        state[_PIVOT + n], state[_SIN2 + n], state[_COS2 + n] = gamma * gamma, 0.0, 1.0
    for i in range(last):
        for n in range(lanes):
            state[_VALUE + n], state[_LINK + n] = values[i + 1, n], max(links[i + 1, n], 1e-300)
        # With one array and no branch, this loop vectorises.
        for n in range(lanes):
            value, link = state[_VALUE + n], state[_LINK + n]
            pivot, before = state[_PIVOT + n], state[_GAMMA + n]
            share = 1 / (pivot + link)
            cos2, sin2 = pivot * share, link * share
            gamma = cos2 * (value - state[_SHIFT + n]) - sin2 * before
            state[_VALUE + n] = before + (value - gamma)
            state[_LINK + n] = state[_SIN2 + n] * (pivot + link)
            pivot, limit = gamma * gamma / cos2, state[_COS2 + n] * link
            state[_PIVOT + n] = pivot if cos2 > 0 else limit
            state[_GAMMA + n], state[_SIN2 + n], state[_COS2 + n] = gamma, sin2, cos2
        for n in range(lanes):
            old, new = (values[i, n], links[i, n]), (state[_VALUE + n], state[_LINK + n])
            values[i, n], links[i, n] = old if math.isnan(state[_SHIFT + n]) else new
    for n in range(lanes):
        if not math.isnan(state[_SHIFT + n]):
            values[last, n] = state[_SHIFT + n] + state[_GAMMA + n]
            links[last, n] = state[_SIN2 + n] * state[_PIVOT + n]


@inlined
def _diagonalise(values: Array, links: Array, state: Array, lanes: int) -> None:
    """Turn the diagonals of tridiagonal matrices into their eigenvalues, or NaN."""
    state.fill(1e-290)
    for i in range(len(values)):
        for n in range(lanes):
            # Dropping a link changes a sum over all the eigenvalues only by its square.
            state[_NEGLIGIBLE + n] += 1e-22 * (values[i, n] ** 2 + links[i, n])
    for last in range(len(values) - 1, 0, -1):
        for _ in range(_MOST_ITERATIONS):
            busy = 0
            for n in range(lanes):
                link, half = links[last, n], (values[last - 1, n] - values[last, n]) / 2
                root = math.copysign(math.sqrt(half * half + link), half)
                is_busy = link > state[_NEGLIGIBLE + n]
                state[_SHIFT + n] = values[last, n] - link / (half + root) if is_busy else np.nan
                busy += is_busy
            if not busy:
                break
            _qr_step(values, links, last, state, lanes)
        for n in range(lanes):
            values[last, n] = (
                values[last, n] if links[last, n] <= state[_NEGLIGIBLE + n] else np.nan
            )


@kernel("(d,d),(d,d),(),(d,d),(d,d),()->()")
def _distance(
    lower_p: Array,
    error_p: Array,
    condition_p: Array,
    lower_q: Array,
    error_q: Array,
    condition_q: Array,
    out: Array,
) -> None:
    """Give the distance, or NaN where these eigenvalues would not be exact enough."""
    rows, d = lower_p.shape[:2]
    width, solved = min(rows, _LANES), (np.empty((d, d)), np.empty((d, d)))
    step, x, state = np.empty((d, d, width)), np.empty((d, d, width)), np.empty(8 * _LANES)
    values, links, work = np.empty((d, width)), np.empty((d, width)), np.empty((d + 1, width))
    for first in range(0, rows, _LANES):
        lanes = min(_LANES, rows - first)
        for n in range(first, min(first + _LANES, rows)):
            # With the larger determinant on top, λ − 1 does not round a common factor away.
            growth = 1.0
            for i in range(d):
                growth *= lower_p[n, i, i] / lower_q[n, i, i]
            p, q = (lower_p[n], error_p[n]), (lower_q[n], error_q[n])
            top, bottom, condition = (
                (p, q, condition_q[n]) if growth > 1 else (q, p, condition_p[n])
            )
            solve_step(top, bottom, condition > WELL_CONDITIONED, solved)
            for i in range(d):
                for j in range(i + 1):
                    step[i, j, n - first] = solved[0][j, i]
        _form_excess(step, x, lanes)
        _tridiagonalise(x, values, links, work, lanes)
        _diagonalise(values, links, state, lanes)
        fill(links, _log_squared, (values,))
        for n in range(lanes):
            total, least, most = 0.0, np.inf, 0.0
            for i in range(d):
                total, value = total + links[i, n], 1 + values[i, n]
                least, most = min(least, value), max(most, value)
            is_exact = max(most, 1.0) < _MOST_SPREAD * least and most < 1e100
            out[first + n] = math.sqrt(total / 2) if is_exact else np.nan


@inlined
def _log_squared(excess: float) -> float:
    return log_ratio(1 + excess, 1.0, excess, True) ** 2 if excess > -1 else np.nan
