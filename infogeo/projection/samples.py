"""Data for one fit or for many: observations with their weights, batch axes or groups."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import Domain
from infogeo.core.labels import AxisLabels, as_weights
from infogeo.numerics import Array, Shape


class Block(NamedTuple):
    """The data of k fits, side by side. A shorter one is filled up with repeats of weight zero."""

    places: Array  # (k,), in the flattened batch of fits
    x: Array  # (n, k, *event)
    weights: Array  # (n, k)

    def take(self, index: Array) -> "Block":
        return Block(self.places[index], self.x[:, index], self.weights[:, index])


@dataclass(frozen=True, eq=False)
class Sample:
    """Checked data, in the order in which they were given."""

    x: Array  # (n, *batch, *event)
    weights: Array | None  # (n,)
    codes: Array | None  # the group of each observation, (n,); then x has no batch axes
    shape: Shape  # of the batch of fits
    labels: AxisLabels  # of the fitted points
    is_one: bool  # true if the data were one observation, without an axis for it

    @cached_property
    def n(self) -> Array:
        """The total weight of each fit, in the batch shape."""
        if self.codes is not None:
            return np.bincount(self.codes, self.weights, self.shape[0]).astype(float)
        return np.full(
            self.shape, len(self.x) if self.weights is None else self.weights.sum(), float
        )

    @cached_property
    def blocks(self) -> list[Block]:
        """Put groups of a like size together. Observations of weight zero are left out."""
        weights = np.ones(len(self.x)) if self.weights is None else self.weights
        kept = np.flatnonzero(weights)
        if self.codes is None:
            x, count = (
                self.x if len(kept) == len(weights) else self.x[kept],
                int(np.prod(self.shape)),
            )
            x = x.reshape(len(x), count, *x.shape[1 + len(self.shape) :])
            return [Block(np.arange(count), x, np.broadcast_to(weights[kept, None], x.shape[:2]))]
        kept = kept[np.argsort(self.codes[kept], kind="stable")]
        sizes = np.bincount(self.codes[kept], minlength=self.shape[0])
        firsts, classes, blocks = np.cumsum(sizes) - sizes, np.frexp(sizes)[1], []
        for places in (np.flatnonzero(classes == each) for each in np.unique(classes)):
            ranks = np.arange(sizes[places].max())[:, None]
            index = kept[firsts[places] + ranks % sizes[places]]
            blocks.append(Block(places, self.x[index], weights[index] * (ranks < sizes[places])))
        return blocks


def as_sample(support: Domain, data: ArrayLike, weights: Any = None, groups: Any = None) -> Sample:
    labels: AxisLabels = {}
    x = support.checked(support.convert(data, "data", labels), "data")
    shape = support.batch_shape(x)
    if is_one := bool(not shape and support.shape):
        x, shape, data = x[None], (1,), None
    if not shape or not shape[0]:
        raise ValueError(
            f"data must have observations along its first axis, but has shape {x.shape}"
        )
    labels.pop(-len(shape), None)
    if weights is not None:
        weights = as_weights(weights, "weights", data, len(x))
    if groups is None:
        return Sample(x, weights, None, shape[1:], labels, is_one)
    names, codes = np.unique(groups, return_inverse=True)
    return Sample(x, weights, codes, names.shape, labels | {-1: names}, is_one)
