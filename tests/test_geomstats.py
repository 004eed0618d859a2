"""The bridge to geomstats. All but the first test need its extra."""

import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg

import infogeo as ig
from tests.models import assert_same_point, every_model, random_point

interop = ig.interop
learners_models = pytest.mark.parametrize(
    "model", [ig.Gamma(), ig.Beta(), ig.Normal(), ig.Categorical(3), ig.CenteredNormal(2)], ids=repr
)


def test_geomstats_is_imported_only_when_it_is_needed():
    code = (
        "import sys, infogeo as ig; ig.interop; assert 'geomstats' not in sys.modules; "
        "sys.modules['geomstats'] = None; ig.interop.to_geomstats(ig.Gamma())"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert error.rstrip().endswith('pip install "infogeo[geomstats]"')


def theirs(path):
    """Give a class of geomstats, or skip the test."""
    pytest.importorskip("geomstats")
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"geomstats.{module}"), name)


def space_of(model):
    pytest.importorskip("geomstats")
    return interop.to_geomstats(model)


def middle(model):
    return random_point(model, np.random.default_rng(0), reach=0.5)


def around(centre, components):
    return ig.exp_map(ig.Tangent(centre, components, chart="orthonormal"))


@every_model
def test_space_holds_the_points_of_the_model(model):
    space, rng = pickle.loads(pickle.dumps(space_of(model))), np.random.default_rng(0)
    assert isinstance(space, theirs("geometry.manifold.Manifold"))
    assert isinstance(space.metric, theirs("geometry.riemannian_metric.RiemannianMetric"))
    points = random_point(model, rng, (2, 3))
    coords = interop.to_geomstats_array(points, space)
    assert_same_point(interop.from_geomstats_array(coords, space), points, 1e-14)
    assert np.array_equal(space.projection(coords), coords)
    assert space.belongs(space.projection(rng.normal(0, 3, (20, model.dim)))).all()
    assert space.belongs(space.random_point(5)).tolist() == [True] * 5
    assert space.random_point().shape == space.shape
    assert not space.belongs(np.full(model.dim, np.nan))
    assert not space.belongs(np.ones(model.dim + 1))


@every_model
def test_metric_agrees_with_itself_and_with_ours(model):
    metric, rng = space_of(model).metric, np.random.default_rng(1)
    p, q = random_point(model, rng, reach=0.7), random_point(model, rng, (3,), reach=0.7)
    a, b, lengths = p.coords(), q.coords(), ig.distance(p, q)
    logs = metric.log(b, a)
    assert metric.norm(logs, a) == pytest.approx(lengths) == metric.dist(a, b)
    assert np.vecdot(logs, logs @ metric.metric_matrix(a)) == pytest.approx(lengths**2)
    assert metric.dist_pairwise(np.r_[[a], b])[0, 1:] == pytest.approx(lengths)
    assert_same_point(model.from_coords(metric.exp(logs, a)), q, 1e-7)
    for path in (metric.geodesic(a, b), metric.geodesic(a, initial_tangent_vec=logs)):
        found = model.from_coords(path(np.array([0.25, 0.5])))
        assert_same_point(found, ig.geodesic(p, q[:, None])([0.25, 0.5]), 1e-7)
    for end in ({"end_point": b}, {"direction": logs}):
        moved = metric.parallel_transport(logs, a, **end)
        assert moved == pytest.approx(-metric.log(a, b), abs=1e-7)


@learners_models
def test_frechet_mean(model):
    centre, steps = middle(model), np.random.default_rng(2).normal(0, 0.15, (6, model.dim))
    coords = around(centre, np.r_[steps, -steps]).coords()
    learner = theirs("learning.frechet_mean.FrechetMean")(space_of(model))
    # It stops when its squared step is below epsilon·dim, and epsilon is 1e-4 by default.
    assert_same_point(model.from_coords(learner.fit(coords).estimate_), centre, 0.02)
    assert_same_point(
        model.from_coords(learner.set(epsilon=1e-16).fit(coords).estimate_), centre, 1e-7
    )


@learners_models
def test_kmeans_and_nearest_neighbours(model):
    space, rng, groups = space_of(model), np.random.default_rng(3), np.arange(18) % 3
    centres = around(middle(model), 0.3 * np.r_[np.eye(2, model.dim), -np.eye(1, model.dim)])
    points = around(centres[groups], rng.normal(0, 0.03, (18, model.dim)))
    coords = points.coords()
    learner = theirs("learning.kmeans.RiemannianKMeans")(space, 3, init=coords[:3].copy())
    assert np.array_equal(learner.fit(coords).labels_, groups)
    ours = ig.kmeans(points, 3, rng=0)
    assert_same_point(model.from_coords(learner.cluster_centers_), ours.centres, 1e-3)
    learner = theirs("learning.knn.KNearestNeighborsClassifier")(space)
    assert list(learner.fit(coords, groups).predict(centres.coords())) == [0, 1, 2]


@learners_models
def test_principal_components_are_those_of_the_fisher_metric(model):
    centre, steps = middle(model), np.random.default_rng(4).normal(size=(8, model.dim))
    # Velocities in the parameters, and their covariance's eigenvectors under F.
    fisher = ig.fisher(centre)
    steps = np.r_[steps, -steps] * np.geomspace(0.1, 0.02, model.dim) / np.sqrt(fisher.diagonal())
    variances, axes = linalg.eigh(fisher @ np.cov(steps.T) @ fisher, fisher)
    coords = ig.exp_map(ig.Tangent(centre, steps)).coords()
    learner = theirs("learning.pca.TangentPCA")(space_of(model))
    assert learner.fit(coords).explained_variance_ == pytest.approx(variances[::-1], rel=0.01)
    assert learner.fit(coords, base_point=centre.coords()).explained_variance_ == pytest.approx(
        variances[::-1]
    )
    found = ig.Tangent(centre, learner.components_, chart="orthonormal").coords("params")
    assert abs(found @ fisher @ axes[:, ::-1]) == pytest.approx(np.eye(model.dim), abs=1e-6)
    assert learner.inverse_transform(learner.transform(coords)) == pytest.approx(coords)


@learners_models
def test_geodesic_regression(model):
    centre, slope = middle(model), np.linspace(0.3, -0.2, model.dim)
    times = np.linspace(-1, 1, 6)
    coords = around(centre, times[:, None] * slope).coords()
    regression = theirs("learning.geodesic_regression.GeodesicRegression")
    learner = regression(space_of(model), method="extrinsic", initialization="frechet")
    learner.fit(times, coords)
    assert_same_point(model.from_coords(learner.intercept_), centre, 1e-5)
    assert learner.coef_ == pytest.approx(slope, abs=1e-5)


@pytest.mark.filterwarnings(
    "ignore:invalid value:RuntimeWarning:scipy"
)  # it subtracts inf from inf
def test_regression_comes_back_from_geodesics_that_leave_the_model():
    centre, times = ig.Categorical(3)([0.05, 0.9, 0.05]), np.linspace(-1, 1, 20)
    space, coords = space_of(centre.model), around(centre, np.outer(times, [0.2, 0.1])).coords()
    outside = space.metric.exp([[-1, 0], [0, 0]], centre.coords())
    assert space.metric.squared_dist(outside, centre.coords()) == pytest.approx([np.inf, 0])
    regression = theirs("learning.geodesic_regression.GeodesicRegression")
    learner = regression(space, initialization="frechet").fit(times, coords)
    assert learner.coef_ == pytest.approx([0.2, 0.1], abs=1e-6)


@pytest.mark.parametrize(
    ("path", "settings", "model"),
    [
        ("beta.Beta", (), ig.Beta()),
        ("binomial.Binomial", (7,), ig.Binomial(7)),
        ("categorical.Categorical", (2,), ig.Categorical(3)),
        ("dirichlet.Dirichlet", (3,), ig.Dirichlet(3)),
        ("exponential.Exponential", (), ig.Exponential()),
        ("gamma.Gamma", (), ig.Gamma()),
        ("geometric.Geometric", (), ig.Geometric()),
        ("multinomial.Multinomial", (2, 5), ig.Multinomial(3, 5)),
        ("normal.Normal", (1,), ig.Normal()),
        ("normal.Normal", (3, "centered"), ig.CenteredNormal(3)),
        ("normal.Normal", (2, "diagonal"), ig.Product(ig.Normal(), ig.Normal())),
        ("normal.Normal", (3, "general"), ig.MultivariateNormal(3)),
        ("poisson.Poisson", (), ig.Poisson()),
    ],
    ids=str,
)
def test_their_families_give_our_points_the_same_density(path, settings, model):
    space = theirs(f"information_geometry.{path}Distributions")(*settings)
    points = random_point(model, np.random.default_rng(5), (2,))
    arrays, x = interop.to_geomstats_array(points, space), points[0].sample(4, rng=0)
    assert space.belongs(arrays).all()
    counts = np.eye(3)[x] if isinstance(model, ig.Categorical) else x
    assert space.point_to_pdf(arrays[0])(counts) == pytest.approx(points[0].pdf(x))
    assert_same_point(interop.from_geomstats_array(arrays, space), points, 1e-14)
    assert_same_point(interop.from_geomstats_array(arrays[0].tolist(), space), points[0], 1e-14)


def test_bad_input():
    space = space_of(ig.Poisson())
    gammas = theirs("information_geometry.gamma.GammaDistributions")()
    with pytest.raises(TypeError, match="model must be a model"):
        interop.to_geomstats(ig.Gamma)
    with pytest.raises(TypeError, match="space must come from"):
        interop.from_geomstats_array([1, 2], ig.Gamma())
    with pytest.raises(ValueError, match=r"p must belong to Gamma\(\)"):
        interop.to_geomstats_array(ig.Beta()(1, 2), gammas)
    with pytest.raises(ValueError, match=r"values must have shape \(..., 2\)"):
        interop.from_geomstats_array([1, 2, 3], gammas)
    with pytest.raises(ValueError, match=r"values\[1\] must be finite and greater than 0"):
        interop.from_geomstats_array([1, 0], gammas)
    with pytest.raises(ValueError, match="domain of Poisson"):
        space.metric.dist([-1], [2])
    with pytest.raises(NotImplementedError, match="orthonormal frame"):
        space.metric.christoffels(np.ones(1))
