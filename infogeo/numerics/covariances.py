"""Two normal distributions compared through their Cholesky factors.

Everything starts from L_q⁻¹(L_p − L_q). The difference is exact, so nothing cancels however close
or ill-conditioned the covariances are.
"""

import numpy as np

from infogeo.numerics import Array, cholesky
from infogeo.numerics.cholesky import WELL_CONDITIONED, Doubles, Factor, decompose, substitute
from infogeo.numerics.compiled import fill, fma, inlined, kernel
from infogeo.numerics.floats import two_sum
from infogeo.numerics.logs import stretch_kl


@inlined
def _shift(mean_p: Array, mean_q: Array, q: Doubles, exact: bool, work: Doubles) -> float:
    """Give ‖L_q⁻¹(mean_p − mean_q)‖²."""
    squares = 0.0
    for i in range(len(mean_p)):
        entry = substitute(two_sum(mean_p[i], -mean_q[i]), q, i, work, 0, 0, exact)
        squares = fma(entry, entry, squares)
    return squares if squares < np.inf else np.inf


@inlined
def _sum_shear(p: Doubles, q: Doubles, exact: bool, work: Doubles) -> float:
    squares = 0.0
    for i in range(len(p[0])):
        for j in range(i + 1):
            high, low = two_sum(p[0][i, j], -q[0][i, j])
            low = (low if exact else 0.0) + (p[1][i, j] - q[1][i, j])
            entry = substitute((high, low), q, i, work, j, j, exact)
            squares = fma(entry, entry, squares) if j < i else squares
    return squares if squares < np.inf else np.inf


@inlined
def solve_step(p: Doubles, q: Doubles, exact: bool, work: Doubles) -> float:
    """Put L_q⁻¹(L_p − L_q), transposed, in `work`. Give its sum of squares off the diagonal."""
    # Two calls, so that each is compiled without a branch in its loops.
    return _sum_shear(p, q, True, work) if exact else _sum_shear(p, q, False, work)


@inlined
def _note_pivots(pivots: Array, n: int, p: Doubles, q: Doubles) -> None:
    """Set aside what `stretch_kl` needs, so that it can run as one vectorised loop."""
    for i in range(len(p[0])):
        pivots[0, n, i], pivots[1, n, i] = p[0][i, i], q[0][i, i]
        pivots[2, n, i] = (p[0][i, i] - q[0][i, i]) + (p[1][i, i] - q[1][i, i])


@inlined
def _add_pivot_terms(out: Array, pivots: Array) -> None:
    fill(pivots[3], stretch_kl, (pivots[0], pivots[1], pivots[2], False))
    for n in range(len(out)):
        total = out[n]
        for i in range(pivots.shape[2]):
            total += pivots[3, n, i]
        out[n] = total if total < np.inf else np.inf


@kernel("(d),(d,d),(d,d),(d),(d,d),(d,d),()->()")
def kl(
    mean_p: Array,
    lower_p: Array,
    error_p: Array,
    mean_q: Array,
    lower_q: Array,
    error_q: Array,
    condition: Array,
    out: Array,
) -> None:
    """Give ½‖L_q⁻¹[Δmean, ΔL]‖² + Σ (r − 1 − log r), where r are the ratios of the diagonals."""
    rows, d = mean_p.shape
    work, pivots = (np.empty((d, d)), np.empty((d, d))), np.empty((4, rows, d))
    for n in range(rows):
        p, q = (lower_p[n], error_p[n]), (lower_q[n], error_q[n])
        exact = condition[n] > WELL_CONDITIONED
        out[n] = (_shift(mean_p[n], mean_q[n], q, exact, work) + solve_step(p, q, exact, work)) / 2
        _note_pivots(pivots, n, p, q)
    _add_pivot_terms(out, pivots)


@kernel("(d,d),(d,d),(d,d),(d,d),()->()")
def shear(
    lower_p: Array, error_p: Array, lower_q: Array, error_q: Array, condition: Array, out: Array
) -> None:
    """Give the sum of the squares of L_q⁻¹L_p below its diagonal."""
    work = np.empty(lower_p.shape[1:]), np.empty(lower_p.shape[1:])
    for n in range(len(out)):
        p, q = (lower_p[n], error_p[n]), (lower_q[n], error_q[n])
        out[n] = solve_step(p, q, condition[n] > WELL_CONDITIONED, work)


@kernel("(d),(d,d),(d,d),(d,d),(),(d),(d,d),(d,d),(d,d),(),()->()")
def bhattacharyya(
    mean_p: Array,
    cov_p: Array,
    lower_p: Array,
    error_p: Array,
    condition_p: Array,
    mean_q: Array,
    cov_q: Array,
    lower_q: Array,
    error_q: Array,
    condition_q: Array,
    order: Array,
    out: Array,
) -> None:
    """Give (1 − t)·KL(cov_p, b) + t·KL(cov_q, b) − KL(m, b) + t(1 − t)·Δmeanᵀm⁻¹Δmean/2 at order t.

    Here m = (1 − t)·cov_p + t·cov_q, and the integral diverges unless that is positive definite.
    Any b will do. The middle one of the three leaves terms that all have one sign.
    """
    rows, d = mean_p.shape
    work, m = (np.empty((d, d)), np.empty((d, d))), (np.empty((d, d)), np.empty((d, d)))
    kls, pivots = np.empty(2 * rows), np.empty((4, 2 * rows, d))
    for n in range(rows):
        p, q, t = (lower_p[n], error_p[n]), (lower_q[n], error_q[n]), order[n]
        condition = decompose(cov_p[n], cov_q[n], t, m, work[0])
        out[n] = _shift(mean_p[n], mean_q[n], m, condition > WELL_CONDITIONED, work)
        middle = p if t < 0 else q if t > 1 else m
        condition = condition_p[n] if t < 0 else condition_q[n] if t > 1 else condition
        for side in range(2):
            end = (m if t > 1 else q) if side else (m if t < 0 else p)
            kls[2 * n + side] = solve_step(end, middle, condition > WELL_CONDITIONED, work) / 2
            _note_pivots(pivots, 2 * n + side, end, middle)
    _add_pivot_terms(kls, pivots)
    for n in range(rows):
        t = order[n]
        stretch = (-1 if t < 0 else 1 - t) * kls[2 * n] + (-1 if t > 1 else t) * kls[2 * n + 1]
        out[n] = stretch + t * (1 - t) * out[n] / 2


def step(p: Factor, q: Factor) -> Array:
    """Give L_p⁻¹(L_q − L_p)."""
    return cholesky.solve(p, q[0], p[0]) + cholesky.solve(p, q[1], p[1])


def _excess(step: Array) -> Array:
    """Give (I + step)(I + step)ᵀ − I."""
    return step + step.mT + step @ step.mT


def _is_short(step: Array) -> Array:
    return np.linalg.norm(step, axis=(-2, -1)) < 0.5


def principal_axes(p: Factor, q: Factor) -> tuple[Array, Array]:
    """Give the eigenvectors and log eigenvalues of q's covariance, in the frame of p."""
    steps = step(p, q)
    near = _is_short(steps)
    axes, logs = np.empty(steps.shape), np.empty(steps.shape[:-1])
    if near.any():
        excess, axes[near] = np.linalg.eigh(_excess(steps[near]))
        logs[near] = np.log1p(excess)
    if not near.all():
        # Only large singular values are exact, so the small ones come from the inverse matrix.
        axes[~near], forth, _ = np.linalg.svd(cholesky.quotient(p, q)[~near])
        back = np.linalg.svdvals(cholesky.quotient(q, p)[~near])[:, ::-1]
        is_large = forth / forth[:, :1] >= back / back[:, -1:]
        logs[~near] = 2 * np.log(np.where(is_large, forth, 1 / back))
    return axes, logs


def stretched(cov: Array, frame: Array, logs: Array) -> Array:
    """Multiply the variance along each column of a root of cov by exp(log).

    The change is added to cov, unless that would cancel.
    """
    keeps = logs.min(axis=-1, keepdims=True) > -1
    factors = np.where(keeps, np.expm1(logs), np.exp(logs))
    return np.where(keeps[..., None], cov, 0) + along(frame, factors)


def moved(cov: Array, frame: Array, root: Array, step: Array) -> Array:
    """Give the square of frame·root, where frame is a root of cov and root is I + step, rotated.

    A small change is added to cov, which keeps its digits.
    """
    added, root = cov + frame @ _excess(step) @ frame.mT, frame @ root
    return np.where(_is_short(step)[..., None, None], added, root @ root.mT)


def eigen(matrices: Array) -> tuple[Array, Array]:
    """Do `eigh`, with NaN and no error for a matrix that is not finite."""
    is_finite = np.asarray(np.isfinite(matrices).all(axis=(-2, -1), keepdims=True))
    values, axes = np.linalg.eigh(np.where(is_finite, matrices, 0))
    return np.where(is_finite[..., 0], values, np.nan), axes


def rotation(root: Array) -> Array:
    """Give the orthogonal O in root = L·O, where L is the Cholesky factor of root·rootᵀ."""
    # Householder reflections keep the short columns of a root only if the long ones come first.
    order = np.argsort(-abs(root).max(axis=-2), axis=-1)[..., None, :]
    turn, upper = np.linalg.qr(np.take_along_axis(root, order, -1).mT)
    turn = turn.mT * np.copysign(1, np.diagonal(upper, axis1=-2, axis2=-1))[..., None]
    return np.take_along_axis(turn, np.argsort(order, axis=-1), -1)


def carried_axes(axes: Array, logs: Array) -> Array:
    """Give principal axes as the covariance `stretched` along them has them, in its own frame."""
    return rotation(axes * np.exp(logs / 2)[..., None, :])


def along(axes: Array, values: Array) -> Array:
    """Give the symmetric matrix with these eigenvectors and eigenvalues."""
    return (axes * values[..., None, :]) @ axes.mT
