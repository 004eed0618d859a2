"""Robust places and widths of weighted samples, which stand side by side as columns."""

import numpy as np

from infogeo.numerics import Array


def quantiles(x: Array, weights: Array, levels: list[float]) -> Array:
    """Give a row for each level. Where it falls between two values, take their middle."""
    order = x.argsort(axis=0)
    x, totals = np.take_along_axis(x, order, 0), np.take_along_axis(weights, order, 0).cumsum(0)
    wanted, columns = np.multiply.outer(levels, totals[-1])[:, None], np.arange(x.shape[1])
    below, above = ((totals < wanted * slack).sum(axis=1) for slack in (1 - 1e-12, 1 + 1e-12))
    return x[below, columns] / 2 + x[above.clip(max=len(x) - 1), columns] / 2


def middle_and_width(x: Array, weights: Array) -> tuple[Array, Array]:
    """Give the median, and half the interquartile range or else the mean deviation."""
    low, middle, high = quantiles(x, weights, [0.25, 0.5, 0.75])
    return middle, np.where(high > low, (high - low) / 2, mean_deviation(x, weights, middle))


def mean_deviation(x: Array, weights: Array, middle: Array) -> Array:
    return np.average(abs(x - middle), axis=0, weights=weights)
