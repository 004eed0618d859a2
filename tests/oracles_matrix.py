"""Textbook formulas for the matrix families in mpmath, on coordinates in the "params" chart."""

import math

import mpmath as mp
import numpy as np
from scipy import stats


def _triangle(d):
    return [(i, j) for i in range(d) for j in range(i, d)]


def _symmetric(coords):
    matrix = mp.zeros(math.isqrt(2 * len(coords)))
    for (i, j), value in zip(_triangle(matrix.rows), coords, strict=True):
        matrix[i, j] = matrix[j, i] = value
    return matrix


def _hermitian(coords):
    matrix, parts = mp.zeros(math.isqrt(len(coords))), iter(coords)
    for i, j in _triangle(matrix.rows):
        matrix[i, j] = next(parts) + (0 if i == j else 1j * next(parts))
        matrix[j, i] = mp.conj(matrix[i, j])
    return matrix


def _real_parts(matrix):
    return [matrix[at] for at in _triangle(matrix.rows)]


def _complex_parts(matrix):
    parts = ((mp.re,) if i == j else (mp.re, mp.im) for i, j in _triangle(matrix.rows))
    return [part(z) for z, own in zip(_real_parts(matrix), parts, strict=True) for part in own]


def _scale_diagonal(matrix, factor):
    return matrix + mp.diag([(factor - 1) * matrix[i, i] for i in range(matrix.rows)])


def _log_det(matrix):
    """Sum the logarithms of the pivots: the right branch where the real part is definite."""
    matrix, total = matrix.copy(), 0
    for i in range(matrix.rows):
        total += mp.log(matrix[i, i])
        matrix -= matrix[:, i] * matrix[i, :] / matrix[i, i]
    return total


class Family:
    """θ, η and S as lists, and ψ as a function of θ. Divergences follow from these alone."""

    def log_base(self, x):
        return 0

    def kl(self, p, q):
        start, end = self.theta(p), self.theta(q)
        slope = mp.fdot(self.eta(p), [b - a for a, b in zip(start, end, strict=True)])
        return mp.re(self.psi(end) - self.psi(start) - slope)

    def bhattacharyya(self, p, q):
        """Give −log ∫ p^t·q^(1 − t) as a function of t."""
        ends = self.theta(p), self.theta(q)
        first, second = map(self.psi, ends)

        def at(t):
            theta = [t * a + (1 - t) * b for a, b in zip(*ends, strict=True)]
            return t * first + (1 - t) * second - self.psi(theta)

        return at

    def logpdf(self, p, x):
        theta = self.theta(p)
        return mp.re(self.log_base(x) + mp.fdot(self.statistic(x), theta) - self.psi(theta))


class CenteredNormal(Family):
    def statistic(self, x):
        return _real_parts(x * x.T)

    def theta(self, p):
        return _real_parts(_scale_diagonal(-(_symmetric(p) ** -1), 0.5))

    def eta(self, p):
        return list(p)

    def precision(self, theta):
        return _scale_diagonal(-_symmetric(theta), 2)

    def psi(self, theta):
        return -_log_det(self.precision(theta) / (2 * mp.pi)) / 2


_CENTERED = CenteredNormal()


class MultivariateNormal(Family):
    def split(self, coords):
        d = (math.isqrt(9 + 8 * len(coords)) - 3) // 2
        return mp.matrix(coords[:d]), coords[d:]

    def statistic(self, x):
        return [*x, *_CENTERED.statistic(x)]

    def theta(self, p):
        mean, cov = self.split(p)
        return [*(_symmetric(cov) ** -1 * mean), *_CENTERED.theta(cov)]

    def eta(self, p):
        mean, cov = self.split(p)
        return [*mean, *_real_parts(_symmetric(cov) + mean * mean.T)]

    def psi(self, theta):
        linear, rest = self.split(theta)
        return (linear.T * _CENTERED.precision(rest) ** -1 * linear)[0] / 2 + _CENTERED.psi(rest)


class ComplexCenteredNormal(Family):
    def statistic(self, x):
        return _complex_parts(x * x.H)

    def theta(self, p):
        return _complex_parts(_scale_diagonal(-2 * _hermitian(p) ** -1, 0.5))

    def eta(self, p):
        return list(p)

    def psi(self, theta):
        # Conjugating the entries would conjugate a complex θ too, so each part has its own matrix.
        real, imaginary = (_hermitian([part(v) for v in theta]) for part in (mp.re, mp.im))
        return -_log_det(_scale_diagonal(real + 1j * imaginary, 2) / (-2 * mp.pi))


class Wishart(Family):
    def log_base(self, x):
        return -(x.rows + 1) * _log_det(x) / 2

    def statistic(self, x):
        return [_log_det(x), *_real_parts(x)]

    def theta(self, p):
        return [p[0] / 2, *_CENTERED.theta(p[1:])]

    def eta(self, p):
        scale = _symmetric(p[1:])
        shapes = sum(mp.digamma((p[0] - i) / 2) for i in range(scale.rows))
        return [shapes + _log_det(2 * scale), *_real_parts(p[0] * scale)]

    def psi(self, theta):
        rate = _CENTERED.precision(theta[1:]) / 2
        terms = (mp.loggamma(theta[0] - i / 2) + i * mp.log(mp.pi) / 2 for i in range(rate.rows))
        return sum(terms) - theta[0] * _log_det(rate)


class Dirichlet(Family):
    def theta(self, p):
        return list(p)

    def psi(self, theta):
        return sum(map(mp.loggamma, theta)) - mp.loggamma(sum(theta))


FAMILIES = {family.__name__: family() for family in Family.__subclasses__()}
KL = {name: FAMILIES[name].kl for name in ("CenteredNormal", "ComplexCenteredNormal", "Wishart")}


class ScipyComplexNormal:
    """SciPy's normal distribution of the real and the imaginary parts."""

    def __init__(self, cov):
        real = np.block([[cov.real, -cov.imag], [cov.imag, cov.real]]) / 2
        self._parts = stats.multivariate_normal(cov=real)
        self.entropy = self._parts.entropy

    def logpdf(self, z):
        return self._parts.logpdf(np.r_[z.real, z.imag])


def jensen_shannon(bhattacharyya):
    """Integrate over complex orders on a finer and longer grid than the library's."""
    step = mp.mpf(1) / 13
    terms = [
        mp.re(-mp.expm1(-bhattacharyya(mp.mpc(0.5, s)))) * mp.sech(mp.pi * s) / (1 + 4 * s * s)
        for s in mp.arange(0, 11, step)
    ]
    return step * (2 * sum(terms) - terms[0])
