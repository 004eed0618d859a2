"""What a bound knows of each named quantity, apart from its error."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from infogeo.core.domains import POSITIVE, REAL, UNIT, Angles, Domain, Interval, Simplex
from infogeo.core.inputs import first_index
from infogeo.core.labels import AxisLabels
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.numerics import Array, Shape, circle
from infogeo.numerics.arrays import vector


class Coordinate(NamedTuple):
    centre: Array = np.array(np.nan)  # NaN where it is not known
    domain: Interval = REAL
    home: tuple[Model, str] | None = None  # the model and the chart that it comes from
    labels: AxisLabels = {}  # of the point there

    def offset(self, values: Array) -> Array:
        """Measure from the centre, or else from 0, and the short way round a circle."""
        subtract = circle.difference if isinstance(self.domain, Angles) else np.subtract
        return subtract(self.domain.tidy(values), np.nan_to_num(self.centre))

    def merged(self, other: "Coordinate", name: str, sd: Array) -> "Coordinate":
        """Join what two experiments know. Their centres must agree, to a millionth of `sd`."""
        a, b, sd = np.broadcast_arrays(self.centre, other.centre, sd)
        low, high = max(self.domain.low, other.domain.low), min(self.domain.high, other.domain.high)
        angles = [each.domain for each in (self, other) if isinstance(each.domain, Angles)]
        domain = angles[0] if angles else Interval(low, high, self.domain.closed)
        both = Coordinate(
            np.where(np.isnan(a), b, a), domain, self.home or other.home, other.labels | self.labels
        )
        differs = abs(both.offset(b)) > 1e-15 * abs(a) + 1e-6 * np.minimum(sd, abs(a))
        if differs.any():
            where = first_index(differs)
            raise ValueError(
                f"the bounds are centred at {name} = {a[where]} and {b[where]}; information adds "
                "only at one point, so take both there"
            )
        return both


def names_in(model: Model, chart: str) -> tuple[str, ...]:
    return model._names_in(chart) or tuple(f"{chart}[{i}]" for i in range(model.dim))


def coordinates_of(p: Point, chart: str) -> dict[str, Coordinate]:
    model, centres = p.model, np.moveaxis(p.coords(chart), -1, 0)
    ranges = [_range(each, i) for each in model.parameters.values() for i in each.free_entries()]
    return {
        name: Coordinate(centre, domain if chart == "params" else REAL, (model, chart), p._labels)
        for name, centre, domain in zip(names_in(model, chart), centres, ranges, strict=True)
    }


def _range(domain: Domain, position: int) -> Interval:
    if isinstance(domain, Interval):
        return replace(domain, shape=())
    if isinstance(domain, Simplex):
        return UNIT
    return REAL if position % (domain.shape[0] + 1) else POSITIVE  # a matrix, and its diagonal


def labels_in(coordinates: Mapping[str, Coordinate]) -> AxisLabels:
    return {role: found for each in coordinates.values() for role, found in each.labels.items()}


def centre_of(coordinates: Mapping[str, Coordinate], shape: Shape) -> Array:
    return vector(*(np.broadcast_to(each.centre, shape) for each in coordinates.values()))
