"""The three geodesics between two points, on the manifold and as densities."""

from collections.abc import Sequence

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from infogeo.core.domains import Interval
from infogeo.core.inputs import check_choice
from infogeo.core.model import Model
from infogeo.core.point import Point, paired
from infogeo.geometry.geodesics import Geodesic, distance, geodesic
from infogeo.numerics import Array

# Okabe and Ito's colours, and a line style each so that the curves differ in grey too.
_STYLES: dict[str | float, tuple[str, str, str]] = {
    "e": ("e-geodesic, straight in θ", "#D55E00", "--"),
    "m": ("m-geodesic, straight in η", "#0072B2", "-."),
    "fisher": ("Fisher–Rao geodesic, shortest", "#009E73", "-"),
}
_STOPS = np.linspace(0, 1, 5)
# Times crowd at the ends, where e- and m-geodesics between distant points do most of their moving.
_TIMES = np.concatenate([[0], 1 / (1 + np.exp(-np.linspace(-20, 20, 801))), [1]])


def geodesics(
    p: Point,
    q: Point,
    *,
    ax: Axes | None = None,
    coordinates: Sequence[str] | None = None,
    labels: Sequence[str] = ("p", "q"),
) -> Axes:
    """Draw the e, m and Fisher–Rao geodesics from p to q, with dots at t = ¼, ½ and ¾.

    Parameters
    ----------
    p, q : Point
        Single points of one exponential family.
    ax : matplotlib.axes.Axes, optional
    coordinates : pair of str, optional
        Which of ``model.names`` to put on the axes: by default the first two. A model with one
        parameter is drawn against t.
    labels : pair of str
        The names of the two points.

    Examples
    --------
    >>> gamma = ig.Gamma()
    >>> ig.plot.geodesics(gamma(shape=2, rate=4), gamma(shape=9, rate=1)).get_xlabel()
    'shape'
    """
    return _draw_curves(_curves(p, q), ax, coordinates, labels)


def _draw_curves(
    curves: list[Geodesic],
    ax: Axes | None,
    coordinates: Sequence[str] | None,
    labels: Sequence[str],
) -> Axes:
    names = curves[0].start.model.names
    if coordinates is None:
        coordinates = names[:2] if len(names) > 1 else ("t", *names)
    if isinstance(coordinates, str) or len(coordinates) != 2:
        raise ValueError(f"coordinates must be two of {names}, not {coordinates!r}")
    for name in coordinates:
        check_choice(name, "each of coordinates", (*names, "t"))
    columns = [(*names, "t").index(name) for name in coordinates]

    def track(curve: Geodesic, t: Array) -> Array:
        return np.column_stack([curve(t).coords(), t])[:, columns].T

    tracks = [track(curve, _TIMES) for curve in curves]
    ax = ax or plt.subplots(layout="constrained")[1]
    handles = []
    for curve, line in zip(curves, tracks, strict=True):
        label, colour, dashes = _STYLES[curve.kind]
        handles += ax.plot(*line, color=colour, linestyle=dashes, linewidth=2, label=label)
        ax.plot(*track(curve, _STOPS[1:-1]), "o", color=colour, markersize=5)

    for set_scale, values in zip((ax.set_xscale, ax.set_yscale), np.hstack(tracks), strict=True):
        if values.max() > 100 * values.min() > 0:
            set_scale("log")
    ax.set_xlabel(coordinates[0], parse_math=False)
    ax.set_ylabel(coordinates[1], parse_math=False)
    for end, marker in zip(tracks[0].T[[0, -1]], "sD", strict=True):
        handles += ax.plot(*end, marker, color="black", markersize=7)
    ax.margins(0.1)
    entries = [*(_STYLES[curve.kind][0] for curve in curves), *labels]
    plt.setp(
        ax.legend(handles, entries, loc="best", fontsize="small").get_texts(), parse_math=False
    )
    return ax


def densities(curve: Geodesic, *, ax: Axes | None = None) -> Axes:
    """Draw the densities, or the probabilities, at t = 0, ¼, ½, ¾ and 1 along a geodesic.

    Parameters
    ----------
    curve : Geodesic
        A single geodesic, in a model whose observations are numbers.
    ax : matplotlib.axes.Axes, optional

    Examples
    --------
    >>> beta = ig.Beta()
    >>> curve = ig.geodesic(beta(a=2, b=9), beta(a=9, b=2))
    >>> len(ig.plot.densities(curve).lines)
    5
    """
    if not isinstance(curve, Geodesic) or curve.batch_shape:
        raise TypeError("curve must be a single geodesic, as made by ig.geodesic(p, q)")
    support = _scalar_support(curve.start.model)
    points = curve(_STOPS)
    # Quantiles of seeded samples find the mass of any family, however narrow or far off.
    samples = np.sort(points.sample(4000, rng=0), axis=0)
    low, high = samples[4].min(), samples[-40].max()
    margin = (high - low) / 20
    low, high = max(low - margin, support.low), min(high + margin, support.high)
    x = np.union1d(np.linspace(low, high, 400), samples[4:-40:40])
    x = np.unique(x.round()) if support.integer else x
    heights = points.pdf(x[:, None])

    ax = ax or plt.subplots(layout="constrained")[1]
    marker = "o" if support.integer and len(x) <= 60 else ""
    for t, height, colour in zip(
        _STOPS, heights.T, colormaps["viridis"](0.85 * _STOPS), strict=True
    ):
        ax.plot(x, height, color=colour, marker=marker, markersize=4, label=f"t = {t:g}")
    if support.integer:
        ax.xaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True))
        top = heights.max()
    else:
        # A density that has a pole at the edge would flatten all the others.
        ax.set_xlim(low, high)
        top = min(heights.max(), 3 * points.pdf(samples[[1000, 2000, 3000]]).min(axis=0).max())
    ax.set(xlabel="x", ylabel="probability" if support.integer else "density", ylim=(0, 1.08 * top))
    ax.ticklabel_format(scilimits=(-3, 5))
    title, colour, _ = _STYLES.get(curve.kind, (f"geodesic of α = {curve.kind}", "black", "-"))
    ax.set_title(title, color=colour, fontsize="medium")
    ax.legend(loc="best", fontsize="small")
    return ax


def compare_geodesics(
    p: Point, q: Point, *, labels: Sequence[str] = ("p", "q"), xlabel: str = "x"
) -> Figure:
    """Make one figure of the three geodesics from p to q: on the manifold, and as densities.

    Parameters
    ----------
    p, q : Point
        Single points of one exponential family whose observations are numbers.
    labels : pair of str
        The names of the two points.
    xlabel : str
        The name of the observed quantity.

    Examples
    --------
    >>> normal = ig.Normal()
    >>> len(ig.plot.compare_geodesics(normal(mean=0, sd=1), normal(mean=6, sd=2)).axes)
    4
    """
    curves = _curves(p, q)
    _scalar_support(p.model)
    figure, axes = plt.subplot_mosaic(
        [["manifold", str(kind)] for kind in _STYLES], figsize=(11, 6.5), layout="constrained"
    )
    _draw_curves(curves, axes["manifold"], None, labels)
    title = f"{type(p.model).__name__} manifold: Fisher–Rao distance {distance(p, q):.4g}"
    axes["manifold"].set_title(title, fontsize="medium")

    panels = [densities(curve, ax=axes[str(curve.kind)]) for curve in curves]
    limits = np.array([(*ax.get_xlim(), ax.get_ylim()[1]) for ax in panels])
    for ax in panels:
        ax.set(
            xlim=(limits[:, 0].max(), limits[:, 1].min()), ylim=(0, limits[:, 2].max()), xlabel=""
        )
        if legend := ax.get_legend():
            legend.remove()
    panels[-1].set_xlabel(xlabel, parse_math=False)
    names = [str(line.get_label()) for line in panels[0].lines]
    names[0], names[-1] = f"{names[0]}: {labels[0]}", f"{names[-1]}: {labels[1]}"
    legend = figure.legend(
        panels[0].lines, names, loc="outside lower right", ncols=5, frameon=False
    )
    plt.setp(legend.get_texts(), parse_math=False)
    return figure


def _curves(p: Point, q: Point) -> list[Geodesic]:
    if shape := paired(p, q)[1]:
        raise ValueError(f"p and q must be single points, not a batch of shape {shape}; index them")
    return [geodesic(p, q, kind) for kind in _STYLES]


def _scalar_support(model: Model) -> Interval:
    if not isinstance(model.support, Interval) or model.support.shape:
        raise ValueError(
            f"densities can be drawn where observations are a range of numbers, and in {model} "
            "they are not; ig.plot.geodesics draws the manifold alone"
        )
    return model.support
