"""MaxEnt on a table, against SciPy on the dual and two libraries made for the job."""

import logging
from functools import partial

import numpy as np
from scipy import optimize, sparse

import infogeo as ig
from benchmarks.harness import Row, Side


def _scipy_maxent(x, targets, method):
    """Minimise the dual on standardised columns, as a careful user would."""
    z = np.array(x, order="F")  # in which NumPy and BLAS are fastest on narrow tables
    z -= targets
    z /= z.std(axis=0)
    last = {}

    def dual(theta):
        logits = z @ theta
        top = logits.max()
        weights = np.exp(logits - top)
        total = weights.sum()
        last.update(theta=theta.copy(), probs=weights / total)
        return top + np.log(total), last["probs"] @ z

    def probs_at(theta):
        if not np.array_equal(theta, last["theta"]):
            dual(theta)
        return last["probs"]

    def hessian(theta):
        probs = probs_at(theta)
        weighted, mean = z * np.sqrt(probs)[:, None], probs @ z
        return weighted.T @ weighted - np.outer(mean, mean)

    extra = {"hess": hessian, "options": {"gtol": 1e-8}}
    if method == "L-BFGS-B":
        extra = {"options": {"gtol": 1e-8, "ftol": 0}}
    return probs_at(
        optimize.minimize(dual, np.zeros(len(targets)), jac=True, method=method, **extra).x
    )


def _problem(n, k):
    """Correlated columns, half of them skewed, with the means of a tilted population."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, k)) + rng.normal(size=(n, 1))
    x[:, ::2] = np.exp(x[:, ::2] / 3)
    tilt = (x - x.mean(axis=0)) / x.std(axis=0) @ rng.normal(size=k) / k**0.5
    weights = 1 / (1 + np.exp(-2 * tilt))
    return x, weights @ x / weights.sum()


def _scipy(x, targets):
    methods = "L-BFGS-B", "trust-exact"
    return {f"SciPy {method}": partial(_scipy_maxent, x, targets, method) for method in methods}


# These two get standardised columns for nothing, and stop at tolerances of their own.
def _pooling(x, targets):
    from entropy_pooling import ep

    rows = np.r_[np.ones((1, len(x))), ((x - targets) / x.std(axis=0)).T]
    operands = np.full((len(x), 1), 1 / len(x)), rows, np.eye(len(rows), 1)
    return {"entropy-pooling": lambda: ep(*operands, method="L-BFGS-B")[:, 0]}


def _calibration(x, targets):
    from empirical_calibration import Objective, calibrate

    logging.disable(logging.INFO)
    operands = (x - targets) / x.std(axis=0), np.zeros((1, len(targets)))
    return {"emp.-calibration": lambda: calibrate(*operands, objective=Objective.ENTROPY)[0]}


def _against(peers, n, k, order="C"):
    x, targets = _problem(n, k)
    x = np.asarray(x, order=order)

    def error(probs):
        """Give the largest miss, in standard deviations."""
        return abs(probs @ (x - targets) / x.std(axis=0)).max()

    calls = {"infogeo": lambda: ig.maxent(x, targets).probs, **peers(x, targets)}
    return [Side(name, call, error) for name, call in calls.items()]


def _variant(options):
    x, targets = _problem(10**5, 20)
    return [Side("infogeo", partial(ig.maxent, x, **options(targets, x.std(axis=0))))]


def _infeasible():
    x, targets = _problem(10**5, 20)
    targets += 2.5 * x.std(axis=0) * (-1) ** np.arange(20)

    def refused():
        try:
            ig.maxent(x, targets)
        except ig.InfeasibleError:
            return
        raise AssertionError("these targets cannot be met")

    return [Side("infogeo", refused)]


def _dummies():
    """Five categorical variables of 100 levels each."""
    rng, n = np.random.default_rng(0), 10**6
    levels = rng.integers(100, size=(n, 5)) + 100 * np.arange(5)
    x = sparse.csr_array((np.ones(5 * n), levels.ravel(), 5 * np.arange(n + 1)))
    weights = np.exp(x @ rng.normal(0, 0.3, 500))
    return [Side("infogeo", partial(ig.maxent, x, weights @ x / weights.sum()))]


_SIZES = [("1e6 rows × 20", 10**6, 20, 5), ("1e5 × 200", 10**5, 200, 4), ("1e4 × 10", 10**4, 10, 2)]
_VARIANTS = {
    "exact": lambda means, sd: {"targets": means},
    "noisy": lambda means, sd: {"targets": means, "sigma": sd / 10},
    "intervals": lambda means, sd: {"lower": means - sd / 20, "upper": means + sd / 20},
    "capped": lambda means, sd: {"targets": means, "max_prob": 2e-5},
}
ROWS = [
    *(Row(f"MaxEnt, {name}", partial(_against, _scipy, *size), aim) for name, *size, aim in _SIZES),
    Row("MaxEnt, 1e6 × 20 in pandas' layout", partial(_against, _scipy, 10**6, 20, "F")),
    *(
        Row(f"MaxEnt library, {name}", partial(_against, peer, n, k))
        for peer in (_pooling, _calibration)
        for name, n, k, _ in _SIZES
    ),
    *(Row(f"MaxEnt, 1e5 × 20, {name}", partial(_variant, v)) for name, v in _VARIANTS.items()),
    Row("MaxEnt, 1e5 × 20, infeasible", _infeasible),
    Row("MaxEnt, 1e6 × 500 sparse dummies", _dummies),
]
