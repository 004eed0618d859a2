"""What the pictures draw."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import infogeo as ig
from infogeo.core.domains import Interval
from tests.models import every_model, random_pair

normal = ig.Normal()


def labelled(ax):
    return [line.get_xydata() for line in ax.get_legend_handles_labels()[0]]


@every_model
def test_three_curves_end_at_the_two_points(model):
    p, q = random_pair(model, np.random.default_rng(0))
    settings = dict(plt.rcParams)
    has_densities = isinstance(model.support, Interval) and not model.support.shape
    ax = ig.plot.compare_geodesics(p, q).axes[0] if has_densities else ig.plot.geodesics(p, q)
    ax.figure.canvas.draw()
    ends = ig.stack([p, q]).coords()[:, :2]
    ends = ends if model.dim > 1 else np.column_stack([[0, 1], ends])
    assert_allclose([line[[0, -1]] for line in labelled(ax)], [ends] * 3, atol=1e-10)
    assert dict(plt.rcParams) == settings


def test_the_shortest_path_between_normals_is_a_half_circle():
    _, ax = plt.subplots()
    assert ig.plot.geodesics(normal(-2, 1), normal(2, 1), ax=ax, coordinates=("sd", "mean")) is ax
    sd, mean = labelled(ax)[2].T
    assert_allclose(mean**2 / 2 + sd**2, 3)


def test_densities_are_those_along_the_curve():
    ax = ig.plot.densities(ig.geodesic(normal(1e6, 1), normal(1e6 + 8, 1), "e"))
    for line, mean in zip(labelled(ax), 1e6 + np.linspace(0, 8, 5), strict=True):
        assert_allclose(line[:, 1], stats.norm(mean).pdf(line[:, 0]), rtol=1e-8)
        assert np.trapezoid(line[:, 1], line[:, 0]) > 0.99


def test_labels_stay_text():
    labels = r"$\nosuch$", "_b"
    figure = ig.plot.compare_geodesics(normal(0, 1), normal(1, 2), labels=labels, xlabel=labels[0])
    figure.canvas.draw()
    assert tuple(text.get_text() for text in figure.axes[0].get_legend().get_texts()[3:]) == labels


def test_what_cannot_be_drawn_is_refused_before_a_figure_opens():
    simplex = ig.Dirichlet(3)([1, 2, 3])
    with pytest.raises(ValueError, match="single points"):
        ig.plot.geodesics(normal([0, 1], 1), normal(0, 2))
    with pytest.raises(ValueError, match="range of numbers"):
        ig.plot.compare_geodesics(simplex, simplex)
    assert not plt.get_fignums()
