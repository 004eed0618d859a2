"""Fisher–Rao geometry of normal vectors in high precision, by the textbook formulas."""

import itertools

import mpmath as mp
import numpy as np

_DIGITS = 120


def _exact(values):
    return mp.matrix(np.asarray(values).tolist())


def _rounded(matrix):
    return np.array(matrix.tolist(), float)


@mp.workdps(_DIGITS)
def eriksen(mean, cov, of_mean, of_cov, t):
    """Give the mean and covariance at t along the geodesic with a given velocity."""
    d, root = len(mean), mp.cholesky(_exact(cov))
    a, b = root**-1 * _exact(of_mean), root**-1 * _exact(of_cov) * root.T**-1
    generator = mp.zeros(2 * d + 1)
    generator[:d, :d], generator[d + 1 :, d + 1 :] = -b, b
    generator[:d, d], generator[d, :d] = a, a.T
    generator[d + 1 :, d], generator[d, d + 1 :] = -a, -a.T
    lifted = mp.expm(generator * t)
    white = lifted[:d, :d] ** -1
    end = _exact(mean) + root * white * lifted[:d, d]
    return _rounded(end)[:, 0], _rounded(root * white * root.T)


@mp.workdps(_DIGITS)
def covariance_distance(p, q):
    whiten = mp.cholesky(_exact(p)) ** -1
    ratios = mp.eigsy(whiten * _exact(q) * whiten.T, eigvals_only=True)
    return float(mp.sqrt(sum(mp.log(ratio) ** 2 for ratio in ratios) / 2))


@mp.workdps(_DIGITS)
def geodesic_lengths(p, q):
    """Give the local minima over the fibre of Kobayashi's lift, for d = 2, by a scan."""
    whiten = mp.cholesky(_exact(p["cov"])) ** -1
    mean, cov = (
        whiten * (_exact(q["mean"]) - _exact(p["mean"])),
        whiten * _exact(q["cov"]) * whiten.T,
    )
    blocks, shear = mp.eye(5), mp.eye(5)
    blocks[:2, :2], blocks[3:, 3:] = cov**-1, cov
    shear[2, :2], shear[3:, 2] = mean.T, -mean

    def length(twist):
        shear[3:, :2] = mp.matrix([[0, twist], [-twist, 0]]) - mean * mean.T / 2
        lifted = shear * blocks * shear.T
        # The eigenvalues are 1 and two reciprocal pairs, so two traces fix them.
        one = sum(lifted[i, i] for i in range(5)) - 1
        two = mp.norm(lifted, 2) ** 2 + 3
        gap = mp.sqrt(abs(2 * two - one**2))
        return mp.sqrt(sum(abs(mp.acosh((one + sign * gap) / 4)) ** 2 for sign in (1, -1)) / 2)

    def least(low, high):
        for _ in range(70):
            a, b = (3 * low + 2 * high) / 5, (2 * low + 3 * high) / 5
            low, high = (low, b) if length(a) < length(b) else (a, high)
        return float(length(low))

    reach = (mean.T * mean)[0] / 4
    steps = [reach * mp.mpf(2) ** (-k / 4) for k in range(-4, 80)]
    twists = sorted(itertools.chain(steps, (-step for step in steps)))
    values = list(map(length, twists))
    wells = [k for k in range(1, len(values) - 1) if values[k - 1] > values[k] <= values[k + 1]]
    return sorted(least(twists[k - 1], twists[k + 1]) for k in wells)
