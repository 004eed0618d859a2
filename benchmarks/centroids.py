"""Fréchet means and k-means, against geomstats where it has them."""

from functools import partial

import numpy as np
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.normal import UnivariateNormalDistributions
from geomstats.learning.frechet_mean import FrechetMean
from geomstats.learning.kmeans import RiemannianKMeans

import infogeo as ig
from benchmarks.harness import Row, Side, parameters

# geomstats solves for one geodesic after another at every step, so it averages the first few.
_PEER_POINTS = 8
_K = 8


def _points(model, n):
    return model(*parameters(model, n, np.random.default_rng(0)))


def _mean_log(points, mean):
    """Bound the distance to the true mean: under negative curvature it is at most this."""
    return np.linalg.norm(ig.log_map(mean, points).coords("orthonormal").mean(axis=0))


def _frechet_mean():
    points = _points(ig.Beta(), 1000)
    few, learner = points[:_PEER_POINTS], FrechetMean(BetaDistributions())
    return [
        Side("infogeo", partial(ig.centroid, points), partial(_mean_log, points), len(points)),
        Side(
            "geomstats",
            lambda: learner.fit(few.coords()).estimate_,
            lambda mean: _mean_log(few, few.model.from_coords(mean)),
            len(few),
        ),
    ]


def _normal_kmeans(n):
    points = _points(ig.Normal(), n)
    coords, space = points.coords(), UnivariateNormalDistributions()
    return [
        Side("infogeo", partial(ig.kmeans, points, _K, start=points[:_K])),
        Side("geomstats", lambda: RiemannianKMeans(space, _K, init=coords[:_K].copy()).fit(coords)),
    ]


def _kmeans(model, n, kind):
    call = partial(ig.kmeans, _points(model, n), _K, kind=kind, restarts=1, rng=0)
    return [Side("infogeo", call)]


ROWS = [
    Row("Fréchet mean, Beta(), per point of 1,000", _frechet_mean),
    Row("8-means, Fisher, 10,000 Normals", partial(_normal_kmeans, 10_000)),
    Row("8-means, Fisher, 1,000 Betas", partial(_kmeans, ig.Beta(), 1000, "fisher")),
    Row("8-means, KL, 100 Betas", partial(_kmeans, ig.Beta(), 100, "m")),
    Row("8-means, KL, 100,000 Betas", partial(_kmeans, ig.Beta(), 100_000, "m")),
]
