"""Importance sampling on a box, from a Student proposal that is fitted to the density."""

from collections.abc import Callable

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.dependence import stacked_root

_FREEDOM = 4
_PILOT, _MAX_ROUNDS, _LAST_ROUNDS = 4096, 200, 4
_POWERS = 0.5 ** np.arange(80)


def weighted_draws(
    log_density: Callable[[Array], Array],
    low: Array,
    high: Array,
    start: Array,
    sets: int,
    size: int,
) -> tuple[Array, Array]:
    """Give independent sets of draws (sets, size, d) from a proposal q on a box, and −log q.

    q lives on an unbounded image of the box. It moves from `start` towards the density by
    weights that are flattened until enough draws share them.
    """
    from scipy import special, stats

    d, has_low, has_high = len(start), np.isfinite(low), np.isfinite(high)
    rng = np.random.default_rng(0)

    def draw(count: int) -> tuple[Array, Array, Array, Array]:
        u = stats.qmc.Sobol(d + 1, seed=rng).random(count) + 2.0**-31  # which is never 0
        z = special.ndtri(u[:, 1:]) / np.sqrt(special.chdtri(_FREEDOM, u[:, :1]) / _FREEDOM)
        y, radii = centre + z @ root.T, 1 + np.vecdot(z, z) / _FREEDOM
        log_q = special.gammaln([(_FREEDOM + d) / 2, _FREEDOM / 2]) @ [1, -1]
        log_q -= d / 2 * np.log(np.pi * _FREEDOM) + np.linalg.slogdet(root)[1]
        cases = [has_low & has_high, has_low, has_high]
        share = special.expit(y)
        x = np.select(cases, [low + (high - low) * share, low + np.exp(y), high - np.exp(-y)], y)
        speeds = np.select(cases, [np.log(high - low) + 2 * special.log_expit(y) - y, y, -y])
        return y, radii, x, speeds.sum(axis=-1) - log_q + (_FREEDOM + d) / 2 * np.log(radii)

    centre = np.where(has_low, np.log(start - low), 0) - np.where(has_high, np.log(high - start), 0)
    centre, root, rounds = np.where(has_low | has_high, centre, start), np.eye(d), 0
    for _ in range(_MAX_ROUNDS):
        y, radii, x, logs = draw(_PILOT)
        logs = np.nan_to_num(logs + log_density(x), nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        if (logs > -np.inf).sum() < 4 * d:  # a peak that underflows is narrower than this
            root = root / 3
            continue
        for power in _POWERS:
            weights = softmax(power * logs)[0]
            if 1 / (weights @ weights) > (logs > -np.inf).sum() / 8:
                break
        if power == 1:  # the step of EM for a Student law, which needs no variance
            weights, rounds = weights / radii / (weights @ (1 / radii)), rounds + 1
        centre = weights @ y
        root = stacked_root([np.sqrt(weights)[:, None] * (y - centre)], d).T
        if rounds == _LAST_ROUNDS:
            break
    _, _, x, logs = map(np.array, zip(*(draw(size) for _ in range(sets)), strict=True))
    return x, logs
