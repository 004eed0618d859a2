"""The geometry of the models that users build, against built-in twins and outside answers."""

import itertools
import pickle

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import infogeo as ig
from tests.models import assert_same_point, assert_same_tangent, every_kind

gamma, beta, normal, bernoulli = ig.Gamma(), ig.Beta(), ig.Normal(), ig.Bernoulli()
LINE, HALF_LINE = (-np.inf, np.inf), (0, np.inf)
UNITS = np.array([1e-8, 1e8])

die = ig.ExponentialFamily(lambda x: x, support=range(1, 7))
waits = ig.ExponentialFamily(lambda x: -x, support=HALF_LINE)
uniforms = ig.mixture_segment(stats.uniform(0, 1), stats.uniform(1, 1))
normals = ig.mixture_segment(normal(0, 1), normal(1, 1))


def home_made(twin, units=(1, 1), **options):
    statistic, base, support = {
        normal: (lambda x: [x, x * x], None, LINE),
        gamma: (lambda x: [np.log(x), x], lambda x: -np.log(x), HALF_LINE),
        beta: (lambda x: [np.log(x), np.log1p(-x)], lambda x: -np.log(x) - np.log1p(-x), (0, 1)),
    }[twin]
    return ig.ExponentialFamily(
        lambda x: np.stack(statistic(x), -1) * units, base, support, **options
    )


def padded(twin, units):
    """Make the twin as a subfamily that cannot borrow its parent's geodesics."""
    directions = np.r_[np.diag(units), [np.zeros(twin.dim)]]
    return ig.Subfamily(ig.Product(twin, ig.Poisson()), directions)


def assert_same_geometry(model, p, q, units, kind, tolerance=1e-8):
    """Compare with built-in points, whose θ is that of the model times the units."""

    def twin(x):
        if isinstance(x, ig.Tangent):
            return ig.Tangent(twin(x.point), x.coords("theta") * units, "theta")
        return p.model.from_theta(x.theta * units)

    def assert_twin_tangent(ours, theirs):
        ours = ig.Tangent(theirs.point, twin(ours).coords("theta"), "theta")
        assert_same_tangent(ours, theirs, tolerance)

    start, end = model(p.theta / units), model(q.theta / units)
    curve, known = ig.geodesic(start, end, kind), ig.geodesic(p, q, kind)
    times = np.reshape([0.4, 1.002], (2,) + (1,) * len(p.batch_shape))
    assert_same_point(twin(curve(times)), known(times), tolerance)
    assert_twin_tangent(curve.velocity(times), known.velocity(times))
    v = ig.log_map(start, end, kind)
    assert_twin_tangent(v, known.velocity(0))
    assert_same_point(twin(ig.exp_map(v, kind)), q, tolerance)
    w = ig.Tangent(start, np.arange(1, model.dim + 1), "orthonormal")
    assert_twin_tangent(ig.transport(w, end, kind), ig.transport(twin(w), q, kind))


@pytest.mark.parametrize("twin", [normal, gamma, beta], ids=repr)
def test_distances_by_quadrature_are_those_of_the_twin(twin):
    model = home_made(twin, UNITS)
    p, q = twin.from_coords([[0.1, 2], [2, 3]]), twin.from_coords([[4, 1], [2, 3.001]])
    distance = ig.distance(model(p.theta / UNITS), model(q.theta / UNITS))
    assert_allclose(distance, ig.distance(p, q), rtol=1e-10)


@pytest.mark.parametrize("twin", [normal, gamma, beta], ids=repr)
def test_distances_in_a_subfamily_are_those_of_the_twin(twin):
    units, corners = UNITS, twin.from_coords(list(itertools.product([0.1, 100], repeat=2)))
    p, q = (corners[index] for index in np.triu_indices(4))
    for model in (padded(twin, units), ig.Subfamily(twin, np.diag(units))):
        distance = ig.distance(model(p.theta / units), model(q.theta / units))
        assert_allclose(distance, ig.distance(p, q), rtol=1e-10)


@every_kind
def test_connections_by_quadrature_are_those_of_the_twin(kind):
    assert_same_geometry(home_made(normal, UNITS), normal(0, 1), normal(0.5, 1.2), UNITS, kind)


@pytest.mark.parametrize("kind", ["fisher", 0.4])
def test_a_coordinate_at_rest_may_have_any_units(kind):
    assert_same_geometry(padded(normal, UNITS), normal(0, 1), normal(0, 5), UNITS, kind)


@every_kind
def test_connections_of_subfamilies_are_those_of_the_twin(kind):
    p, q = gamma([0.5, 30], [4, 2]), gamma([6, 20], [3, 9])
    for model in (padded(gamma, UNITS), ig.Subfamily(gamma, np.diag(UNITS))):
        assert_same_geometry(model, p, q, UNITS, kind)


@every_kind
def test_connections_by_summation_are_those_of_the_twin(kind):
    twin, units = ig.Categorical(4), np.array([1e8, 1, 1e-8])
    model = ig.ExponentialFamily(lambda x: np.equal.outer(x, range(3)) * units, support=range(4))
    assert_same_geometry(
        model, twin([0.7, 0.1, 0.01, 0.19]), twin([0.1, 0.2, 0.3, 0.4]), units, kind
    )


@every_kind
def test_connections_on_a_line_are_those_of_the_twin(kind):
    twin = ig.Exponential()
    assert_same_geometry(waits, twin(0.5), twin(3), -np.ones(1), kind)


@pytest.mark.parametrize("tensor", [ig.christoffel, ig.amari_chentsov, ig.riemann])
@pytest.mark.parametrize("chart", ["theta", "eta"])
def test_tensors_are_those_of_the_twin(tensor, chart):
    def log_partition(theta):
        return special.gammaln(theta[0]) - theta[0] * np.log(-theta[1])

    p = gamma([0.3, 5], [2, 0.7])
    formula = home_made(gamma, log_partition=log_partition)
    for model in (home_made(gamma), formula, padded(gamma, (1, 1))):
        assert_allclose(tensor(model(p.theta), chart), tensor(p, chart), rtol=1e-9, atol=1e-10)


def test_narrow_distributions_keep_their_curvature():
    assert_allclose(ig.scalar_curvature(home_made(normal)(normal(100, 0.1).theta)), -1, rtol=1e-9)
    p = gamma(1e12, 3)
    curvature = ig.scalar_curvature(padded(gamma, (1, 1))(p.theta))
    assert_allclose(curvature, ig.scalar_curvature(p), rtol=1e-8)


def test_theta_may_shrink_by_any_factor():
    model, p, q = padded(gamma, (1, 1)), gamma(2, 1e8), gamma(3, 1e-8)
    assert_allclose(ig.distance(model(p.theta), model(q.theta)), ig.distance(p, q), rtol=1e-10)
    ours, theirs = (ig.exp_map(ig.Tangent(x, [-30, 1.5e9], "theta")) for x in (model(p.theta), p))
    assert_allclose(ours.theta, theirs.theta, rtol=1e-9)
    assert_allclose(ig.exp_map(ig.Tangent(waits(1), [-30])).theta, np.exp(-30), rtol=1e-11)
    with pytest.raises(ig.ConvergenceError):
        ig.geodesic(model(p.theta), model(q.theta))


def test_close_pairs_keep_the_digits_that_the_parent_rounds_away():
    p = gamma(3, 2)
    for model in (ig.Subfamily(gamma, origin=p), ig.Subfamily(gamma, [1, 0], p)):
        start, end = model(np.zeros(model.dim)), model(1e-20 * np.eye(model.dim)[0])
        expected = 1e-20 * np.sqrt(special.polygamma(1, 3))
        assert_allclose(ig.distance(start, end), expected, rtol=1e-12)
        assert_allclose(ig.norm(ig.geodesic(start, end).velocity(0.5)), expected, rtol=1e-12)


def test_a_line_finds_every_peak_of_the_metric():
    """With a rare middle value, the path runs along two edges of the simplex in turn."""
    model = ig.ExponentialFamily(lambda x: x, np.exp([0, 0, -300]), range(3))
    assert_allclose(ig.distance(model(-200), model(500)), 2 * np.pi, rtol=1e-12)


def test_exponential_segments():
    chord = ig.exponential_segment(normal(0, 1), normal(0, 4))
    assert_allclose(ig.distance(chord(0), chord(1)), np.sqrt(2) * np.log(4), rtol=1e-12)
    assert_allclose(ig.geodesic(chord(0), chord(1))(0.5).theta, 0.8, rtol=1e-12)
    assert_allclose(ig.geodesic(chord(0), chord(1), "m")(0.2).theta, 0.8, rtol=1e-9)
    segment = ig.exponential_segment(stats.expon(), stats.gamma(3))
    length = mpmath.quad(lambda shape: mpmath.sqrt(mpmath.psi(1, shape)), [1, 3])
    assert_allclose(ig.distance(segment(0), segment(1)), float(length), rtol=1e-11)


@every_kind
def test_disjoint_mixtures_have_the_geometry_of_bernoulli(kind):
    ends = [[0, 1, 0.3], [1, 0.2, 0]] if kind in ("fisher", "m") else [[0.1, 0.9], [0.8, 0.2]]
    curve, known = (ig.geodesic(*map(model, ends), kind) for model in (uniforms, bernoulli))
    t = [[0], [0.2], [0.7], [1]]
    assert_allclose(curve(t).coords(), known(t).coords(), rtol=1e-11)
    assert_allclose(curve.velocity(0.4).coords(), known.velocity(0.4).coords(), rtol=1e-11)
    assert_allclose(
        ig.christoffel(uniforms(0.2), kind=kind), ig.christoffel(bernoulli(0.2), kind=kind)
    )
    moved = (ig.transport(ig.Tangent(m(0.2), [1]), m(0.6), kind) for m in (uniforms, bernoulli))
    assert_allclose(*(v.coords() for v in moved), rtol=1e-11)


def test_mixture_distances_reach_the_ends():
    start, end = np.array([0, 1, 0, 1e-200, 0.3, 1]), np.array([1, 0.5, 1e-60, 0, 0.3 + 1e-15, 1])
    distance = ig.distance(uniforms(start), uniforms(end))
    assert_allclose(distance, ig.distance(bernoulli(start), bernoulli(end)), rtol=1e-12)
    reached = ig.exp_map(ig.log_map(uniforms(start), uniforms(end))).coords()[:, 0]
    assert (ig.distance(bernoulli(reached), bernoulli(end)) <= 1e-11 * distance + 1e-15).all()


def test_overlapping_mixtures_agree_with_scipy():
    x = np.linspace(-15, 16, 1500)
    a, b = stats.norm(0).pdf(x), stats.norm(1).pdf(x)

    def moment(t, order):
        return integrate.trapezoid((b - a) ** order / ((1 - t) * a + t * b) ** (order - 1), x)

    length = integrate.quad(lambda t: np.sqrt(moment(t, 2)), 0, 1, epsabs=1e-12, epsrel=1e-12)[0]
    assert_allclose(ig.distance(normals(0), normals(1)), length, rtol=1e-11)
    third = ig.amari_chentsov(normals([0, 0.3])).ravel()
    assert_allclose(third, [moment(0, 3), moment(0.3, 3)], rtol=1e-9)
    assert_allclose(ig.geodesic(normals(0), normals(1), "e")(0.5).coords(), 0.5, rtol=1e-11)
    assert ig.geodesic(normals(0), normals(1), "m")(0.3) == normals(0.3)


@pytest.mark.parametrize("kind", ["fisher", "m", 0.4])
def test_products_hold_mixture_segments(kind):
    ours, twin = (ig.Product(model, ig.Poisson()) for model in (uniforms, bernoulli))
    assert_allclose(ig.distance(ours(0, 1), ours(1, 4)), np.hypot(np.pi, 2), rtol=1e-12)
    curve, known = (ig.geodesic(m(0.1, 1), m(0.7, 4), kind) for m in (ours, twin))
    assert_allclose(curve(0.3).coords(), known(0.3).coords(), rtol=1e-11)
    assert_allclose(ig.exp_map(curve.velocity(0), kind).coords(), [0.7, 4], rtol=1e-11)


@pytest.mark.parametrize(
    ("model", "start", "end", "kind", "t", "exit"),
    [
        (waits, 2, 1, "e", 3, 2),
        (waits, 1, 2, "m", 3, 2),
        (die, 0, 300, "m", -2, -1),
        (uniforms, 0, 0.5, "fisher", 2.5, 2),
        (ig.Product(waits, die), [1, 0], [2, 0.1], "m", 3, 2),
        (uniforms, 0.25, 0.5, "m", -4, -1),
        (padded(normal, (1, 1)), [0, -0.5], [0, -1 / 32], 0.5, 2, 4 / 3),
        (home_made(normal), [0, -0.5], [3, -0.5], "m", 2, (1 + 13**0.5 / 3) / 2),
        (ig.Subfamily(ig.Product(ig.Poisson(), normal), [1, 0, 0], [0, 0, -1]), 2, 0, 0, 3, 1.582),
    ],
)
def test_leaving_the_model_is_reported_with_the_time(model, start, end, kind, t, exit):
    with pytest.raises(ValueError, match=f"at t = {exit:.5g}, so it has no point at t = {t}"):
        ig.geodesic(model.from_coords(start), model.from_coords(end), kind)([0, t])


@pytest.mark.parametrize("kind", ["fisher", "m"])
def test_exp_map_names_the_time_at_which_it_leaves_the_simplex(kind):
    model = ig.ExponentialFamily(lambda x: [x == 0, x == 1], support=range(3))
    messages = []
    for p in (model([0, 0]), ig.Categorical(3).from_theta([0, 0])):
        with pytest.raises(ValueError, match="leaves") as raised:
            ig.exp_map(ig.Tangent(p, [5, -3], "theta"), kind)
        messages.append(str(raised.value).partition("at t")[2])
    assert messages[0] == messages[1]


def test_a_point_outside_the_domain_has_a_frame_of_nan():
    theta = np.array([[2, -1], [-1, -1], [2, 1], [np.nan, 1]])
    for model in (home_made(gamma), padded(gamma, (1, 1)), ig.Subfamily(home_made(gamma))):
        with np.errstate(all="ignore"):
            white = model._manifold.frame(theta)(np.ones(2))
        assert np.isnan(white).any(axis=-1).tolist() == [False, True, True, True]


def test_a_trial_point_that_quadrature_cannot_reach_spoils_no_other():
    model = ig.Subfamily(ig.ExponentialFamily(lambda x: x, support=(0, 1)))
    with np.errstate(all="ignore"):
        white = model._manifold.frame(np.array([[0], [1e12]]))(np.ones(1))
    assert_allclose(white, [[12**-0.5], [np.nan]])


def test_geodesics_near_the_faces_of_the_simplex():
    model = ig.ExponentialFamily(lambda x: np.equal.outer(x, range(3)), support=range(4))
    ends = 10 * np.random.default_rng(0).normal(size=(2, 10, 3))
    p, q = map(ig.Categorical(4).from_theta, ends)
    assert_allclose(ig.distance(*map(model, ends)), ig.distance(p, q), rtol=1e-9)
    v = ig.Tangent(p, ig.log_map(*map(model, ends)).coords(), "theta")
    assert_same_tangent(v, ig.log_map(p, q), 1e-8)


def test_a_shortest_path_that_would_leave_the_domain_is_refused():
    quartic = ig.ExponentialFamily(lambda x: [x**2, x**4], support=LINE)
    with pytest.raises(ig.ConvergenceError):
        ig.distance(quartic([-1, 0]), quartic([-10, 0]))


def test_a_formula_in_many_dimensions_is_refused():
    model = ig.ExponentialFamily(
        lambda x: -x, support=[HALF_LINE] * 4, log_partition=lambda theta: -np.log(theta).sum()
    )
    p, q = model(np.ones(4)), model(np.full(4, 3))
    assert_allclose(ig.geodesic(p, q, "e")(0.5).theta, 2)
    with pytest.raises(ValueError, match="at most 3 sides"):
        ig.distance(p, q)


def test_batches_may_be_empty_and_points_stay_picklable():
    for model in (die, waits, uniforms, home_made(gamma), padded(gamma, (1, 1))):
        p = model.from_coords(np.empty((0, model.dim)))
        assert ig.distance(p, p).shape == ig.scalar_curvature(p).shape == (0,)
    model = padded(gamma, (1, 1))
    v = ig.log_map(model([1, -1]), model([2, -3]))
    assert_same_tangent(pickle.loads(pickle.dumps(v)), v)
