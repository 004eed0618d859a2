"""Fisher–Rao distances and geodesics, against geomstats."""

from functools import partial

import numpy as np
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.dirichlet import DirichletDistributions
from geomstats.information_geometry.gamma import GammaDistributions
from geomstats.information_geometry.normal import UnivariateNormalDistributions

import infogeo as ig
from benchmarks.harness import Row, Side, parameters, relative_error
from tests import oracles

# geomstats solves a batch one pair after another, so it is timed on the first few.
_PEER_PAIRS = 20


def _pairs(model, n):
    """Give two batches of points, geomstats' metric, and the points in its coordinates."""
    rng = np.random.default_rng(0)
    p, q = model(*parameters(model, n, rng)), model(*parameters(model, n, rng))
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


_TIMES = np.linspace(0, 1, 100)
ROWS = [
    Row("Distance, Beta(), per pair of 1,000", partial(_distance, ig.Beta(), 1000), target=500),
    Row("Distance, Gamma(), per pair of 1,000", partial(_distance, ig.Gamma(), 1000)),
    Row("Distance, Dirichlet(3), per pair of 1,000", partial(_distance, ig.Dirichlet(3), 1000)),
    Row("Distance, Normal(), per pair of 1e6", partial(_distance, ig.Normal(), 10**6, 10**6)),
    Row(
        "Distance, Beta(), one pair a call",
        partial(_singly, ig.distance, lambda metric, a, b: metric.dist(a, b), ig.Beta(), True),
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
]
