"""Fisher–Rao distances in the matrix families, against pyriemann and pyBregMan."""

from functools import partial

import numpy as np
from pyriemann.geometry.distance import pairwise_distance

import infogeo as ig
from benchmarks.harness import Row, Side, random_pair, relative_error
from benchmarks.workers import ask
from tests import oracles_normal_geodesics as oracles


def _normals(d, n):
    return random_pair(ig.MultivariateNormal(d), n)


def _pairwise(is_square):
    x, y = (point.params["cov"] for point in _normals(8, 500))
    covs = (x,) if is_square else (x, y)
    # The first entry of a square table is 0, so errors are taken along the second row.
    exact = np.array([oracles.covariance_distance(x[1], cov) for cov in covs[-1][2:22]])
    error, points = relative_error(exact), map(ig.CenteredNormal(8), covs)
    return [
        Side("infogeo", partial(ig.pairwise, ig.distance, *points), lambda d: error(d[1, 2:])),
        Side(
            "pyriemann",
            partial(pairwise_distance, *covs, metric="riemann"),
            lambda d: error(d[1, 2:] / np.sqrt(2)),
        ),
    ]


def _alone(d, n):
    return [Side("infogeo", partial(ig.distance, *_normals(d, n)), items=n)]


def _in_the_plane(n):
    """Time pyBregMan on the first pair only, since it takes seconds."""
    p, q = _normals(2, n)
    error = relative_error(np.array(oracles.geodesic_lengths(p[0].params, q[0].params)[:1]))
    pair = tuple([value.tolist() for value in point[0].params.values()] for point in (p, q))
    peer = partial(ask, "pybregman")
    return [
        Side("infogeo", partial(ig.distance, p, q), error, n),
        Side("pyBregMan", partial(peer, pair), error, timer=peer),
    ]


ROWS = [
    Row("Distance, CenteredNormal(8), 500 × 500", partial(_pairwise, False), target=2),
    Row("Distance, CenteredNormal(8), among 500", partial(_pairwise, True), target=2),
    Row("Distance, MVN(2), per pair of 1,000", partial(_in_the_plane, 1000), target=10_000),
    Row("Distance, MVN(2), one pair a call", partial(_in_the_plane, 1)),
    Row("Distance, MVN(10), per pair of 1,000", partial(_alone, 10, 1000)),
    Row("Distance, MVN(50), per pair of 100", partial(_alone, 50, 100)),
]
