"""What a bound knows of each named quantity, apart from its error."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from infogeo.core.boxes import ranges_of
from infogeo.core.domains import REAL, Angles, Domain, Interval
from infogeo.core.inputs import first_index
from infogeo.core.labels import AxisLabels
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.numerics import Array, Shape, circle
from infogeo.numerics.arrays import vector


class Coordinate(NamedTuple):
    centre: Array = np.array(np.nan)  # NaN where it is not known
    domain: Interval = REAL
    labels: AxisLabels = {}  # of the point that it comes from
    # The model there, in words since users' functions may not pickle, and the chart.
    home: tuple[str, str] | None = None
    # The parameter that it is an entry of, with its domain and all its coordinates.
    whole: tuple[str, Domain, tuple[str, ...]] | None = None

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
        fuller = self if self.home else other
        labels = other.labels | self.labels
        both = fuller._replace(centre=np.where(np.isnan(a), b, a), domain=domain, labels=labels)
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


def coordinates_of(p: Point, chart: str, coords: Array | None = None) -> dict[str, Coordinate]:
    coords = p.coords(chart) if coords is None else coords
    names, centres = iter(names_in(p.model, chart)), iter(np.moveaxis(coords, -1, 0))
    coordinates, home = {}, (repr(p.model), chart)
    for parameter, domain in p.model.parameters.items():
        keys = tuple(next(names) for _ in domain.free_entries())
        for key, side in zip(keys, ranges_of(domain), strict=True):
            coordinates[key] = plain = Coordinate(next(centres), REAL, p._labels, home)
            if chart == "params":
                whole = parameter, domain, keys
                coordinates[key] = plain._replace(domain=side, whole=whole)
    return coordinates


def labels_in(coordinates: Mapping[str, Coordinate]) -> AxisLabels:
    return {role: found for each in coordinates.values() for role, found in each.labels.items()}


def centre_of(coordinates: Mapping[str, Coordinate], shape: Shape) -> Array:
    return vector(*(np.broadcast_to(each.centre, shape) for each in coordinates.values()))
