"""Read the components of a vector or of a gradient, flat or with the shapes of the parameters."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from infogeo.core import inputs
from infogeo.core.complex_domains import ComplexDomain
from infogeo.core.domains import REAL, Domain, Simplex
from infogeo.core.labels import AxisLabels, as_named
from infogeo.core.point import Point, check_point
from infogeo.numerics import Array
from infogeo.numerics.arrays import joined

# What float32 leaves of a sum that should be zero, or of a symmetry.
_ROUNDING = 2e-6


def as_components(
    point: Point, value: Any, name: str, chart: str, is_gradient: bool = False
) -> tuple[Array, AxisLabels]:
    """Convert to an array (..., dim) that broadcasts against the point, and merge their labels."""
    check_point(point, "the base point")
    model, labels = point.model, dict(point._labels)
    domains = model.parameters
    if chart == "params" and isinstance(value, Mapping) and value.keys() <= domains.keys():
        if missing := [key for key in domains if key not in value]:
            raise ValueError(
                f"{name} has nothing for {' and '.join(missing)}; give 0 for no change"
            )
        parts = {
            key: _flat(domain, value[key], f"{name}[{key!r}]", labels, is_gradient)
            for key, domain in domains.items()
        }
        inputs.common_shape({key: part.shape[:-1] for key, part in parts.items()})
        values = joined(*parts.values())
    else:
        values = np.array(as_named(value, name, model._names_in(chart), labels), ndmin=1)
    if values.shape[-1] != model.dim:
        raise ValueError(
            f'{name} must have shape (..., {model.dim}), not {values.shape}; in the "params" '
            f"chart, a dict of {' and '.join(domains)} in their own shapes serves too"
        )
    inputs.common_shape({name: values.shape[:-1], "the point": point.batch_shape})
    return REAL.checked(values, name), labels


def _flat(domain: Domain, value: Any, name: str, labels: AxisLabels, is_gradient: bool) -> Array:
    """Keep a vector's free entries. A gradient's others count towards those they depend on."""
    if np.isscalar(value) and value == 0:
        value = np.zeros(domain.shape)
    if is_gradient and isinstance(domain, ComplexDomain):
        raise TypeError(f"{name} is complex, which is ambiguous; give real derivatives in an array")
    values = domain.convert(value, name, labels)
    inputs.require(np.isfinite(values), values, name, "finite")
    if isinstance(domain, Simplex):
        if is_gradient:
            return values[..., :-1] - values[..., -1:]
        is_level = abs(values.sum(axis=-1)) <= _ROUNDING * abs(values).sum(axis=-1)
        inputs.require(is_level, values, name, "changes that sum to 0")
    elif len(domain.shape) == 2:
        if is_gradient:
            return domain.flatten(values + np.triu(values.mT, 1))
        skew = abs(values - values.conj().mT).max(axis=(-2, -1))
        inputs.require(
            skew <= _ROUNDING * abs(values).max(axis=(-2, -1)), values, name, "symmetric"
        )
    return domain.flatten(values)
