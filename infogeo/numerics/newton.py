"""Solve ∇ψ(θ) = η for a batch of targets, by Newton's method on ψ(θ) − θ·η in a trust region."""

from collections.abc import Callable

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import outer
from infogeo.numerics.progress import progress

_MAX_STEPS = 400
_MAX_FAILURES = 4  # of `moments` or `hessian`, which are slow to give up
# A log-density this far below zero may rise by only this share of its depth in one step.
_DEEP, _RISE = 30, 0.35
# A target that has receded by this factor, in standard errors, may be outside the domain.
_RECEDED = 1e3
_EPSILON = np.finfo(float).eps


def match_gradient(
    moments: Callable[[Array], tuple[Array, Array]],
    hessian: Callable[[Array, Array], Array],
    start: Array,
    targets: Array,
    outposts: tuple[Array, Array],
    separates: Callable[[Array, Array], Array],
) -> tuple[Array, Array]:
    """Give θ for each row of `targets`, and whether it is the solution or only the last try.

    `moments` gives ψ and ∇ψ for rows of θ, with ψ = inf outside the domain. `hessian` takes θ
    and ∇ψ. Both give NaN if they fail. Steps are measured by the Hessian, so units do not matter.
    `outposts` are S and log g at a few far observations, which show where the domain ends.
    `separates` takes θ and targets, and tells where θ shows that the target is out of reach.
    """
    count = len(targets)
    psi, eta = moments(start[None])
    theta, objective = np.tile(start, (count, 1)), psi - targets @ start
    white = np.repeat(whitening(hessian(start[None], eta)), count, axis=0)
    means = np.repeat(eta, count, axis=0)
    pull = np.vecmat(means - targets, white)
    # The drift is how much the Hessian changed in the last step.
    radius, drift, failures = np.ones(count), np.full(count, np.nan), np.zeros(count)
    stride, nearest = np.zeros(count), np.full(count, np.inf)
    is_solved, rows = np.zeros(count, bool), np.arange(count)
    for _ in progress(range(_MAX_STEPS), None, "Newton"):
        size = np.linalg.norm(pull[rows], axis=-1)
        rounding = np.vecmat(4 * _EPSILON * abs(targets[rows]), abs(white[rows]))
        at_rounding = size <= np.linalg.norm(rounding, axis=-1)
        # Towards a target on the boundary the steps shrink too, but the Hessian keeps shrinking.
        is_done = np.where(at_rounding, ~(drift[rows] > 0.3), (size < 1e-7) & (drift[rows] < 1e-3))
        is_solved[rows[is_done]] = True
        is_stuck = at_rounding | (failures[rows] >= _MAX_FAILURES)
        nearest[rows] = np.minimum(nearest[rows], np.maximum(size, 1))
        far = size > _RECEDED * nearest[rows]
        is_stuck[far] |= separates(theta[rows[far]], targets[rows[far]])
        goes_on = ~is_done & ~is_stuck & (radius[rows] > 1e-18 * np.minimum(size, 1))
        rows, size = rows[goes_on], size[goes_on]
        if not len(rows):
            break

        length = np.minimum(size, radius[rows])
        move = -(length / size)[:, None] * pull[rows]
        heights = outposts[1] + theta[rows] @ outposts[0].T
        depths = (objective[rows] + np.vecdot(theta[rows], targets[rows]))[:, None] - heights
        # A peak that merely shifts, by twice its last stride, lifts its flanks by the second term.
        room = _RISE * depths + 2 * stride[rows, None] * np.sqrt(2 * depths)
        room[~(depths > _DEEP)] = np.inf
        move = _deflected(move, white[rows], outposts[0], means[rows], room)
        trial = theta[rows] + np.matvec(white[rows], move)
        psi, eta = moments(trial)
        value = psi - np.vecdot(trial, targets[rows])
        noise = 1e-9 + 1e-14 * np.vecdot(abs(trial), abs(targets[rows]))
        gains = value <= objective[rows] + np.vecdot(move, pull[rows]) / 10 + noise
        form = np.full(white[rows].shape, np.nan)
        is_tried = gains & np.isfinite(eta).all(axis=-1)
        form[is_tried] = hessian(trial[is_tried], eta[is_tried])
        failures[rows] += np.isnan(psi) | (gains & np.isnan(form).any(axis=(-2, -1)))
        new_white = whitening(form)
        change = abs(white[rows].mT @ form @ white[rows] - np.eye(len(start))).max(axis=(-2, -1))
        # A small step may still overshoot, where it is small only because an event is rare.
        gains &= np.isfinite(new_white).all(axis=(-2, -1)) & ((length > 1e-3) | (change < 100))
        radius[rows] = length * np.where(gains, np.sqrt(16 + change), 0.25)
        taken = np.linalg.norm(move, axis=-1)
        stride[rows] = np.where(gains & (change < 1), taken, 0)
        radius[rows[taken < 1e-10 * np.minimum(length, 1)]] = 0  # the best θ is on the edge

        moved = rows[gains]
        theta[moved], objective[moved], drift[moved] = trial[gains], value[gains], change[gains]
        white[moved], means[moved] = new_white[gains], eta[gains]
        pull[moved] = np.vecmat(means[moved] - targets[moved], white[moved])
    return np.where(is_solved[:, None], theta - np.matvec(white, pull), theta), is_solved


def _deflected(move: Array, white: Array, normals: Array, means: Array, room: Array) -> Array:
    """Bend moves so that the log-density far out rises only part of the way from its depth.

    ψ may be smooth right up to where it becomes infinite. Newton's steps, if only shortened,
    would then come to rest against that edge instead of sliding along it.
    """
    rows, used = np.arange(len(move)), np.zeros((*move.shape, 0))
    for _ in range(min(3, *normals.shape)):
        step = np.matvec(white, move)
        rises = step @ normals.T - np.vecdot(step, means)[:, None]
        worst = np.argmax(rises / room, axis=-1)
        excess, normal = (rises - room)[rows, worst], np.vecmat(normals[worst] - means, white)
        free = normal - np.matvec(used, np.vecmat(normal, used))
        size = np.linalg.norm(free, axis=-1)
        is_new = size > 1e-6 * np.linalg.norm(normal, axis=-1)
        binds = is_new & (excess > 0.01 * room[rows, worst])
        unit = np.where(binds[:, None], free / size[:, None], 0)
        move = move - np.where(binds, excess / size, 0)[:, None] * unit
        used = np.concatenate([used, unit[..., None]], axis=-1)
    return move


def whitening(hessian: Array) -> Array:
    """Give W such that Wᵀ·hessian·W is the identity, or NaN."""
    scale = np.sqrt(np.diagonal(hessian, axis1=-2, axis2=-1))
    correlation = hessian / outer(scale, scale)
    is_regular = np.isfinite(correlation).all(axis=(-2, -1), keepdims=True)
    variances, axes = np.linalg.eigh(np.where(is_regular, correlation, 0))
    white = axes / np.sqrt(np.maximum(variances, _EPSILON))[:, None, :] / scale[..., None]
    return np.where(is_regular, white, np.nan)
