"""Data for one fit or for many: observations with their weights, batch axes or groups."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import Domain, Interval
from infogeo.core.labels import AxisLabels, as_weights, labels_of, order_of
from infogeo.numerics import Array, Shape
from infogeo.numerics.arrays import flat
from infogeo.numerics.grouping import gathered, numbered, tallied
from infogeo.numerics.threads import cut, run_all


class Block(NamedTuple):
    """The data of k fits, side by side. A shorter one is filled up with repeats of weight zero."""

    places: Array  # (k,), in the flattened batch of fits
    x: Array  # (n, k, *event)
    weights: Array  # (n, k)

    def take(self, index: Array) -> "Block":
        return Block(self.places[index], self.x[:, index], self.weights[:, index])

    @property
    def shares(self) -> Array | None:
        """The weights over their total: one column if the fits share it, None if all are one."""
        weights = self.weights if self.weights.strides[1] else self.weights[:, :1]
        return weights / weights.sum(axis=0) if any(self.weights.strides) else None


@dataclass(frozen=True, eq=False)
class Sample:
    """Checked data, in the order in which they were given. The arrays are not the user's."""

    x: Array  # (n, *batch, *event)
    weights: Array | None  # (n,)
    codes: Array | None  # the group of each observation, (n,); then x has no batch axes
    shape: Shape  # of the batch of fits
    labels: AxisLabels  # of the fitted points
    is_one: bool  # true if the data were one observation, without an axis for it

    @cached_property
    def n(self) -> Array:
        """The total weight of each fit, in the batch shape."""
        if self.codes is not None and self.weights is None:
            return tallied(self.codes, self.shape[0]).astype(float)
        if self.codes is not None:
            return np.bincount(self.codes, self.weights, self.shape[0])
        return np.full(
            self.shape, len(self.x) if self.weights is None else self.weights.sum(), float
        )

    @cached_property
    def blocks(self) -> list[Block]:
        """Put groups of a like size together. Observations of weight zero are left out."""
        x, weights, codes = self.x, self.weights, self.codes
        if weights is not None and not weights.all():
            kept = weights > 0
            x, weights, codes = x[kept], weights[kept], None if codes is None else codes[kept]
        if codes is None:
            x = x.reshape(len(x), math.prod(self.shape), *x.shape[1 + len(self.shape) :])
            each = np.broadcast_to(1.0 if weights is None else weights[:, None], x.shape[:2])
            return [Block(np.arange(x.shape[1]), x, each)]
        sizes = self.n.astype(np.intp) if weights is None else tallied(codes, self.shape[0])
        classes, starts, widths = np.frexp(sizes)[1], np.empty_like(sizes), np.empty_like(sizes)
        sets, end = [np.flatnonzero(classes == c) for c in np.flatnonzero(np.bincount(classes))], 0
        for places in sets:
            widths[places] = width = sizes[places].max()
            starts[places], end = end + width * np.arange(len(places)), end + width * len(places)
        # Each group lies together in memory, where its sums are quickest and round least.
        rows, blocks = gathered(flat(x), codes, starts, widths), []
        weights = None if weights is None else gathered(weights[:, None], codes, starts, widths)
        for places in sets:
            shape = len(places), widths[places[0]]
            span = slice(starts[places[0]], starts[places[-1]] + shape[1])
            each = np.broadcast_to(1.0, shape) if weights is None else weights[span].reshape(shape)
            if sizes[places].min() < shape[1]:
                each = np.where(np.arange(shape[1]) < sizes[places, None], each, 0.0)
            blocks.append(
                Block(places, rows[span].reshape(shape + x.shape[1:]).swapaxes(0, 1), each.T)
            )
        return blocks


def as_sample(
    support: Domain, data: ArrayLike, weights: Any = None, groups: Any = None, is_part: bool = False
) -> Sample:
    """Check and copy data. If they are only a part of all the data, a fit may have no weight."""
    labels: AxisLabels = {}
    x = _checked_copy(support, support.convert(data, "data", labels))
    shape, table = support.batch_shape(x), data
    if is_one := bool(not shape and support.shape):
        x, shape, table = x[None], (1,), ()
    if not shape or not shape[0]:
        raise ValueError(
            f"data must have observations along its first axis, but has shape {x.shape}"
        )
    labels.pop(-len(shape), None)
    if (
        is_part
        and np.shape(weights) == shape[:1]
        and not inputs.as_floats(weights, "weights").any()
    ):
        weights = np.zeros(len(x))
    elif weights is not None:
        weights = as_weights(weights, "weights", table, len(x)).copy()
    if groups is None:
        return Sample(x, weights, None, shape[1:], labels, is_one)
    if len(shape) > 1:
        raise ValueError(
            f"groups cannot go with batch axes, and data has the batch shape {shape[1:]}; "
            "give one observation in each row, and its label in groups"
        )
    names, codes = _as_groups(groups, table, len(x))
    sample = Sample(x, weights, codes, names.shape, labels | {-1: names}, is_one)
    if weights is not None and not is_part and not sample.n.all():
        raise ValueError(
            f"the weights of group {names.item(sample.n.argmin())!r} are all zero; leave it out"
        )
    return sample


def _checked_copy(support: Domain, x: Array) -> Array:
    if type(support) is not Interval or support.integer or x.size < 1 << 17 or not x.ndim:
        return support.checked(x.copy(), "data")
    # The ends of each part vouch for it, and are found while it is in the cache.
    copy, parts = np.empty(x.shape), cut(slice(0, len(x)), 1 + (len(x) << 16) // x.size)
    ends = np.empty((len(parts), 2))

    def copy_part(i: int) -> None:
        part = copy[parts[i]]
        part[:] = x[parts[i]]
        ends[i] = part.min(), part.max()

    run_all(copy_part, len(parts), "infogeo")
    is_inside = support.contains(np.multiply.outer(ends, np.ones(support.shape))).all()
    return copy if is_inside else support.checked(copy, "data")


def _as_groups(groups: Any, table: Any, count: int) -> tuple[Any, Array]:
    """Give the sorted labels, and the place among them of each of the `count` rows of `table`."""
    if not hasattr(groups, "shape"):
        # NumPy would make strings of NaN and of numbers among strings.
        array = np.asarray(groups)
        groups = np.array(groups, object) if array.dtype.kind in "US" else array
    if groups.shape != (count,):
        raise ValueError(
            f"groups must have shape ({count},), one label for each row, not {groups.shape}"
        )
    if hasattr(groups, "factorize"):  # pandas, which gives a missing label the code −1
        codes, names = map(np.asarray, groups.factorize())
    else:
        names, codes = numbered(np.asarray(groups))
    is_missing = names != names
    if names.dtype == object:
        is_missing |= np.equal(names, np.array(None))
    if is_missing.any() or np.ma.is_masked(groups) or codes.min() < 0:
        first = np.argmax(np.append(is_missing, True)[codes] | np.ma.getmask(groups))
        raise ValueError(f"groups[{first}] is missing; drop that observation or give it a label")
    if labels_of(groups) and labels_of(table):
        order = order_of(labels_of(groups)[0], labels_of(table)[0], "groups")
        codes = codes if order is None else codes[order]
    names, ranks = sorted_labels(names)
    return names, codes if (np.diff(ranks) > 0).all() else ranks[codes]


def sorted_labels(labels: Array) -> tuple[Any, Array]:
    """Give the different labels in order, and the place of each label among them."""
    try:
        names, ranks = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise TypeError(
            f"the labels of groups must be of one kind, to be sorted: {error}"
        ) from None
    names.flags.writeable = False
    return names, ranks
