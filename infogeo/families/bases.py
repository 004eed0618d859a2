"""The base measure g of a home-made family, from whatever the user has."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from infogeo.core.boxes import intersection, named, sides_of, with_breaks
from infogeo.core.domains import Domain
from infogeo.core.inputs import as_floats
from infogeo.core.labels import EVENT, LabelError, Labels, as_aligned, as_weights, labels_of
from infogeo.core.point import Point
from infogeo.core.scipy_forms import scipy_classes
from infogeo.core.supports import Finite, as_support, as_values, column_names
from infogeo.families.scipy_twins import as_single_point
from infogeo.numerics import Array


class Base(NamedTuple):
    support: Domain
    log_density: Callable[[Array], Array]
    key: Hashable  # equal for equal bases
    name: str = "base"  # of the argument, for messages


def as_base(base: Any, support: Any, name: str = "base") -> Base:
    if isinstance(base, Point) or scipy_classes(base):
        return _of_point(as_single_point(base, name), support, name)
    if base is None or callable(base):
        if support is None:
            raise ValueError(f"support must be given unless {name} is a distribution or a sample")
        domain = as_support(support)
        return Base(domain, partial(_user_log_density, base, domain, name), base, name)
    if support is None:
        values = as_values(base, "base")
        return _of_weights(values, np.full(len(values), 1 / len(values)), column_names(base))
    if isinstance(support, tuple) and len(support) == 2 and np.size(base) != 2:
        raise ValueError("support must list the value of each weight in base; a sample takes none")
    values = as_values(support, "support")
    if labels_of(base) and not labels_of(support) and set(labels_of(base)[0]) == set(values.flat):
        base = as_aligned(base, "base", 0, {-1: values.tolist()})  # the labels are the values
    return _of_weights(
        values, as_weights(base, "base", support, len(values)), column_names(support)
    )


def marked_support(p: Point) -> Domain:
    """Give the support, with a break at a narrow peak of p, so that quadrature cannot miss it."""
    support = named(p.model.support, p._labels.get(EVENT))
    if not p.model.parameters or sides_of(support) is None:  # SciPy's has its breaks already
        return support
    x = p.sample(9, rng=0)
    middle = np.median(x, axis=0)
    return with_breaks(support, np.where(abs(middle) > 2 * np.ptp(x, axis=0), middle, 0))


def _of_point(p: Point, support: Any, name: str) -> Base:
    own = marked_support(p)
    domain = own if support is None else intersection(own, as_support(support))
    if domain is None:
        raise ValueError(f"{name} has no mass on the support {support}")
    return Base(domain, partial(p.model._log_density, p._state), p, name)


def _of_weights(values: Array, weights: Array, names: Labels | None) -> Base:
    values, weights = values[weights > 0], weights[weights > 0]
    domain = Finite(values, names)
    logs = np.log(np.bincount(domain.positions(values), weights))
    return Base(domain, partial(looked_up, domain, logs), logs.tobytes())


def looked_up(domain: Finite, logs: Array, x: Array) -> Array:
    return logs[domain.positions(x)]


def called(function: Callable[[Array], Any], argument: Array, name: str) -> Any:
    """Call a user's function on a copy, and say what it was given if it fails."""
    try:
        return function(argument.copy())
    except LabelError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise TypeError(
            f"{name} must take a NumPy array, here of shape {argument.shape}, so write it with "
            f"NumPy's functions or np.vectorize; it raised: {error}"
        ) from error


def _user_log_density(
    function: Callable[[Array], Any] | None, domain: Domain, name: str, x: Array
) -> Array:
    shape = domain.batch_shape(x)
    if function is None:
        return np.zeros(shape)
    rows = x.reshape(-1, *domain.shape)
    logs = as_floats(called(function, rows, name), f"the result of {name}")
    if logs.shape not in ((), (len(rows),)):
        raise ValueError(
            f"{name} must give one log-density for each of the {len(rows)} observations in x, "
            f"but it gave shape {logs.shape}"
        )
    return np.broadcast_to(logs, len(rows)).reshape(shape)
