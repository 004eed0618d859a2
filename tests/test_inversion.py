"""η → θ where it needs a solver, with the domain and the rounding of η judged by mpmath."""

import itertools

import mpmath as mp
import numpy as np
import pytest

import infogeo as ig

every_solved_model = pytest.mark.parametrize(
    "model", [ig.Gamma(), ig.Beta(), ig.Dirichlet(3), ig.Dirichlet(10)], ids=repr
)


def rounded_eta(model, params):
    x = [mp.mpf(value) for value in params]
    if isinstance(model, ig.Gamma):
        return [float(mp.digamma(x[0]) - mp.log(x[1])), float(x[0] / x[1])]
    return [float(mp.digamma(a) - mp.digamma(sum(x))) for a in x]


def edge(model, others):
    """Give the η[0] below which η is in the domain."""
    if isinstance(model, ig.Gamma):
        return mp.log(others[0])
    return mp.log(1 - sum(map(mp.exp, others)))


def wide_params(model, count):
    rng = np.random.default_rng(0)
    corners = list(itertools.product([-6, 0, 6], repeat=min(model.dim, 3)))
    corners = np.pad(corners, [(0, 0), (0, max(model.dim - 3, 0))], mode="edge")
    lows = rng.uniform(-6, 6, (count, 1))
    return 10 ** np.vstack(
        [
            corners,
            rng.uniform(lows, 6, (count, model.dim)),
            -rng.uniform(lows, 6, (count, model.dim)),
        ]
    )


@every_solved_model
def test_theta_is_found_as_well_as_the_rounding_of_eta_allows(model):
    params = wide_params(model, 150)
    with mp.workdps(50):
        eta = np.array([rounded_eta(model, x) for x in params])
        assert all(first < edge(model, others) for first, *others in eta)
    p = model.from_coords(params)
    # F in the η chart is ∂θ/∂η, so this is how far one unit in each last place can move θ.
    unit = np.matvec(abs(ig.fisher(p, "eta")), np.spacing(abs(eta))) + np.spacing(abs(p.theta))
    for start in (eta, p.eta):
        assert (abs(model.from_eta(start).theta - p.theta) <= 4 * unit).all()


@every_solved_model
def test_an_eta_just_outside_the_domain_is_refused(model):
    for _, *others in model.from_coords(wide_params(model, 150)).eta:
        with mp.workdps(50):
            exact = edge(model, others)
            first = float(exact) if float(exact) >= exact else np.nextafter(float(exact), np.inf)
        with pytest.raises(ValueError, match="in the domain"):
            model.from_eta([first, *others])
