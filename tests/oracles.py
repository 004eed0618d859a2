"""Answers found without the library: textbook formulas in mpmath, and SciPy's boundary solver."""

import mpmath as mp
import numpy as np
from scipy.integrate import solve_bvp
from scipy.special import polygamma

from tests import oracles_matrix, oracles_scalar


def _dirichlet(p, q):
    shapes = sum(
        mp.loggamma(b) - mp.loggamma(a) + (a - b) * (mp.digamma(a) - mp.digamma(sum(p)))
        for a, b in zip(p, q, strict=True)
    )
    return shapes + mp.loggamma(sum(p)) - mp.loggamma(sum(q))


def _gamma(p, q):
    (a, r), (b, s) = p, q
    shapes = (a - b) * mp.digamma(a) - mp.loggamma(a) + mp.loggamma(b)
    return shapes + b * mp.log(r / s) + a * (s - r) / r


def _categorical(p, q):
    return sum(a * mp.log(a / b) for a, b in zip([*p, 1 - sum(p)], [*q, 1 - sum(q)], strict=True))


def _multivariate_normal(p, q):
    d = (int(mp.sqrt(9 + 8 * len(p))) - 3) // 2
    covs = mp.zeros(d), mp.zeros(d)
    for cov, coords in zip(covs, (p, q), strict=True):
        for i, j, value in zip(*np.triu_indices(d), coords[d:], strict=True):
            cov[int(i), int(j)] = cov[int(j), int(i)] = value
    precision, shift = covs[1] ** -1, mp.matrix(p[:d]) - mp.matrix(q[:d])
    ratio = precision * covs[0]
    trace = sum(ratio[i, i] for i in range(d))
    return (trace - d - mp.log(mp.det(ratio)) + (shift.T * precision * shift)[0]) / 2


_KL = {
    "Normal": lambda p, q: (
        mp.log(q[1] / p[1]) + (p[1] ** 2 + (p[0] - q[0]) ** 2) / (2 * q[1] ** 2) - 0.5
    ),
    "Exponential": lambda p, q: mp.log(p[0] / q[0]) + q[0] / p[0] - 1,
    "Poisson": lambda p, q: p[0] * mp.log(p[0] / q[0]) - p[0] + q[0],
    "Bernoulli": _categorical,
    "Categorical": _categorical,
    "Gamma": _gamma,
    "Beta": _dirichlet,
    "Dirichlet": _dirichlet,
    "MultivariateNormal": _multivariate_normal,
    # The models that tests/models.py builds from others.
    "Product": lambda p, q: _gamma(p[:2], q[:2]) + _KL["Poisson"](p[2:], q[2:]),
    "Subfamily": lambda p, q: (p[0] - q[0]) ** 2 / 2,
    "ExponentialFamily": lambda p, q: sum(
        2 * mp.sigmoid(p[0] / k) * (mp.log1p(mp.exp(-q[0] / k)) - mp.log1p(mp.exp(-p[0] / k)))
        for k in (5, -5)
    ),
} | oracles_matrix.KL


def kl(model, p, q, digits=100):
    """KL between two vectors of coordinates in the "params" chart."""
    if np.array_equal(p, q):
        return 0.0
    formula = _KL.get(model._name) or oracles_scalar.family(model).kl
    with mp.workdps(digits):
        return float(formula(*([mp.mpf(v) for v in x] for x in (p, q))))


def _gamma_forms(x, v):
    """F, and the third derivative of ψ applied to v twice, in (shape, rate)."""
    a, r = x
    fisher = np.array([[polygamma(1, a), -1 / r], [-1 / r, a / r**2]])
    bend = [polygamma(2, a) * v[0] ** 2 + (v[1] / r) ** 2, 2 * (v[0] - a * v[1] / r) * v[1] / r**2]
    return fisher.T, np.array(bend).T


def _dirichlet_forms(x, v):
    total = x.sum(axis=0)
    fisher = np.eye(len(x))[..., None] * polygamma(1, x) - polygamma(1, total)
    return fisher.T, (polygamma(2, x) * v**2 - polygamma(2, total) * v.sum(axis=0) ** 2).T


def distance(model, p, q):
    """Fisher–Rao distance, from the geodesic equation in the logarithms of the parameters."""
    if type(model).__name__ == "Normal":
        gap = ((p[0] - q[0]) ** 2 / 2 + (p[1] - q[1]) ** 2) / (2 * p[1] * q[1])
        return float(mp.sqrt(2) * mp.acosh(1 + mp.mpf(gap)))
    forms = _gamma_forms if type(model).__name__ == "Gamma" else _dirichlet_forms
    d, start, end = len(p), np.log(p), np.log(q)

    def slope(t, y):
        x = np.exp(y[:d])
        fisher, bend = forms(x, x * y[d:])
        push = np.linalg.solve(fisher, bend[..., None])[..., 0].T
        return np.vstack([y[d:], -push / (2 * x) - y[d:] ** 2])

    # Move the far end out in stages: the solver needs a good start.
    t, y = np.linspace(0, 1, 200), np.r_[start, np.zeros(d)][:, None] * np.ones(200)
    for share in np.linspace(0, 1, 9)[1:]:
        ends = np.r_[start, start + share * (end - start)]
        solution = solve_bvp(
            slope,
            lambda a, b, ends=ends: np.r_[a[:d], b[:d]] - ends,
            t,
            y,
            tol=1e-9 if share == 1 else 1e-3,
            max_nodes=100_000,
        )
        assert solution.success
        t, y = solution.x, solution.y
    velocity = p * y[d:, 0]
    fisher, _ = forms(p[:, None], velocity[:, None])
    return np.sqrt(velocity @ fisher[0] @ velocity)
