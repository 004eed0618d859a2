"""Find members of the domain of a parameter, from coordinates that may be anything."""

from collections.abc import Callable

import numpy as np

from infogeo.core.domains import Angles, Domain, Interval, Simplex
from infogeo.core.model import Model
from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax

# An open set has no nearest point, and on the edge of a closed one the metric is singular.
_MARGIN = 1e-6


def by_parameter(model: Model, move: Callable[[Domain, Array], Array], coords: Array) -> Array:
    """Apply `move` to the value of each parameter, given and returned in the "params" chart."""
    domains = model.parameters.values()
    ends = np.cumsum([len(domain.free_entries()) for domain in domains])
    parts = zip(domains, np.split(coords, ends[:-1], axis=-1), strict=True)
    return np.concatenate([d.flatten(move(d, d.unflatten(part))) for d, part in parts], axis=-1)


def clipped(domain: Domain, values: Array) -> Array:
    """Move values that are outside a domain to just inside it."""
    match domain:
        case Angles():
            return values
        case Interval(low=low, high=high):
            margin = _MARGIN * min(1, high - low)
            inside = values.clip(low + margin, high - margin)
            return np.where((low < values) & (values < high), values, inside)
        case Simplex():
            inside = np.where(values > 0, values, _MARGIN)
            return inside / inside.sum(axis=-1, keepdims=True)
    return _of_eigenvalues(values, _raised)


def squeezed(domain: Domain, values: Array) -> Array:
    """Map all real values into a domain, and those about 1 in size to its middle."""
    match domain:
        case Interval(low=low, high=high):
            if high < np.inf:
                return (
                    high - np.exp(values)
                    if low == -np.inf
                    else high - (high - low) / (1 + np.exp(values))
                )
            return values if low == -np.inf else low + np.exp(values)
        case Simplex():
            return softmax(values)[0]
    return _of_eigenvalues(values, np.exp)


def _raised(eigenvalues: Array) -> Array:
    largest = abs(eigenvalues).max(axis=-1, keepdims=True)
    floor = _MARGIN * np.where(largest > 0, largest, 1)
    return np.where(eigenvalues > 1e-14 * largest, eigenvalues, floor)


def _of_eigenvalues(matrices: Array, function: Callable[[Array], Array]) -> Array:
    eigenvalues, axes = np.linalg.eigh(matrices)
    return (axes * function(eigenvalues)[..., None, :]) @ axes.conj().mT
