"""Distances, geodesics and connections, against geomstats."""

from functools import partial

import numpy as np
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.dirichlet import DirichletDistributions
from geomstats.information_geometry.gamma import GammaDistributions
from geomstats.information_geometry.normal import UnivariateNormalDistributions

import infogeo as ig
from benchmarks.harness import Row, Side, random_pair, relative_error
from tests import oracles

# geomstats solves a batch one pair after another, so it is timed on the first few.
_PEER_PAIRS = 20


def _pairs(model, n):
    """Give two batches of points, geomstats' metric, and the points in its coordinates."""
    p, q = random_pair(model, n)
    a, b = p.coords(), q.coords()
    match model:
        case ig.Gamma():
            space = GammaDistributions()
            a, b = (np.column_stack([x[:, 0], x[:, 0] / x[:, 1]]) for x in (a, b))
        case ig.Beta():
            space = BetaDistributions()
        case ig.Dirichlet():
            space = DirichletDistributions(model.k)
        case _:
            space = UnivariateNormalDistributions()
    return p, q, space.metric, a, b


def _exact(p, q):
    pairs = zip(p[:_PEER_PAIRS].coords(), q[:_PEER_PAIRS].coords(), strict=True)
    return np.array([oracles.distance(p.model, *pair) for pair in pairs])


def _distance(model, n, peer_n=_PEER_PAIRS):
    p, q, metric, a, b = _pairs(model, n)
    error = relative_error(_exact(p, q))
    return [
        Side("infogeo", partial(ig.distance, p, q), error, n),
        Side("geomstats", partial(metric.dist, a[:peer_n], b[:peer_n]), error, peer_n),
    ]


def _singly(ours, theirs, model, has_error):
    p, q, metric, a, b = _pairs(model, _PEER_PAIRS)
    error = relative_error(_exact(p, q)) if has_error else None
    points = list(p), list(q)
    return [
        Side("infogeo", lambda: list(map(ours, *points)), error, _PEER_PAIRS),
        Side("geomstats", lambda: list(map(partial(theirs, metric), a, b)), error, _PEER_PAIRS),
    ]


def _alone(call, model, n):
    p, q = random_pair(model, n)
    return [Side("infogeo", partial(call, p, q, ig.log_map(p, q)), items=n)]


def _exp(n):
    """Shoot from p along the true log, and measure the miss of q's parameters."""
    p, q, metric, a, b = _pairs(ig.Beta(), n)
    v, error = ig.log_map(p, q), relative_error(b[:_PEER_PAIRS].ravel())
    return [
        Side("infogeo", partial(ig.exp_map, v), lambda end: error(end.coords()), n),
        Side("geomstats", partial(metric.exp, v.coords(), a), error, n),
    ]


_TIMES = np.linspace(0, 1, 100)
_SOLVED = ig.Gamma(), ig.Beta(), ig.Dirichlet(3)
_CALLS = {
    "Distance": lambda p, q, v: ig.distance(p, q),
    "log_map": lambda p, q, v: ig.log_map(p, q),
    "log_map at α = ½": lambda p, q, v: ig.log_map(p, q, 0.5),
    "exp_map": lambda p, q, v: ig.exp_map(v),
    "transport": lambda p, q, v: ig.transport(v, q),
}
_GROWING = [
    (ig.Dirichlet(3), 1000),
    (ig.Dirichlet(10), 100),
    (ig.Dirichlet(100), 4),
    (ig.MultivariateNormal(2), 1000),
    (ig.MultivariateNormal(10), 100),
    (ig.MultivariateNormal(50), 4),
]
_WITHOUT_PEER = [
    ("Distance", ig.VonMises(), 1000),
    *(("Distance", *case) for case in _GROWING[1:3]),
    ("log_map", ig.Beta(), 1000),
    ("log_map at α = ½", ig.Beta(), 1000),
    ("transport", ig.Beta(), 1000),
    *((name, *case) for name in ("exp_map", "transport") for case in _GROWING),
]
ROWS = [
    *(
        Row(f"Distance, {model}, per pair of 1,000", partial(_distance, model, 1000), target=2000)
        for model in _SOLVED
    ),
    *(
        Row(
            f"Distance, {model}, one pair a call",
            partial(_singly, ig.distance, lambda metric, a, b: metric.dist(a, b), model, True),
            target=100,
        )
        for model in _SOLVED
    ),
    Row(
        "Distance, Normal(), per pair of 1e6",
        partial(_distance, ig.Normal(), 10**6, 10**6),
        target=10,
    ),
    Row(
        "Geodesic, Beta(), one pair at 100 times",
        partial(
            _singly,
            lambda p, q: ig.geodesic(p, q)(_TIMES),
            lambda metric, a, b: metric.geodesic(a, end_point=b)(_TIMES),
            ig.Beta(),
            False,
        ),
    ),
    Row("exp_map, Beta(), per vector of 1,000", partial(_exp, 1000)),
    Row("exp_map, Beta(), one vector", partial(_exp, 1)),
    *(
        Row(f"{name}, {model}, each of {n:,}", partial(_alone, _CALLS[name], model, n))
        for name, model, n in _WITHOUT_PEER
    ),
]
