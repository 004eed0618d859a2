"""The point of a model that is nearest in KL to a distribution: by formula, or by search."""

import contextlib
from typing import NoReturn

import numpy as np

from infogeo.core.boxes import sides_of
from infogeo.core.exponential import ExponentialModel
from infogeo.core.fields import ends_of
from infogeo.core.inputs import entry
from infogeo.core.model import Model
from infogeo.core.point import Point, State
from infogeo.core.regions import dimension, listed_values
from infogeo.errors import ConvergenceError
from infogeo.families.affine import Subfamily
from infogeo.families.bernoulli import Bernoulli
from infogeo.families.categorical import Categorical
from infogeo.families.centered_normal import CenteredNormal
from infogeo.families.multivariate_normal import MultivariateNormal
from infogeo.families.product import Product
from infogeo.families.segments import MixtureSegment
from infogeo.numerics import Array
from infogeo.numerics.arrays import flat, outer, softmax
from infogeo.numerics.quadrature import MAX_AXES
from infogeo.projection.endings import refuse
from infogeo.projection.fit import fit
from infogeo.projection.remainders import Remainder, ambient, marginals, normal_moments, remainder
from infogeo.projection.search import search

_DRAWS = 1000


def nearest(p: Point, onto: Model, kind: str, start: Array | None = None, name: str = "p") -> Point:
    """Project a batch. `start` has coordinates for each entry, with NaN for those left open."""
    shape, p = p.batch_shape, p if p.model == onto else ambient(p)
    if p.model == onto:
        return p
    start = np.full((*shape, onto.dim), np.nan) if start is None else start
    if isinstance(onto, Product) and (parts := marginals(p, onto, kind)):
        starts = (start[..., run] for run in onto._runs(lambda factor: factor.dim))
        jobs = zip(parts, onto.factors, starts, strict=True)
        return onto(*(nearest(part, factor, kind, first, name) for part, factor, first in jobs))
    if isinstance(onto, MultivariateNormal | CenteredNormal) and (moments := normal_moments(p)):
        mean, cov = moments
        if isinstance(onto, MultivariateNormal):
            return onto(mean, cov)
        return onto(cov + outer(mean, mean) if kind == "m" else cov)
    if kind == "m" and isinstance(onto, ExponentialModel):
        # η is linear in p and in S. But p may have a projection where these parts have none.
        with contextlib.suppress(ValueError, ConvergenceError):
            if isinstance(onto, Subfamily):
                return onto.from_parent(nearest(p, onto.parent, kind))
            if isinstance(p.model, MixtureSegment):
                ends = (nearest(end, onto, kind) for end in (p.model.a, p.model.b))
                a, b = (Point(onto, end._state, shape)._state for end in ends)
                if onto._is_valid(state := onto._m_geodesic(a, b, p._state[0])).all():
                    return Point(onto, state, shape)
    coords = np.empty((*shape, onto.dim))
    for i in np.ndindex(shape):
        title = entry(name, i)
        state = _summed(p[i], onto, kind, title) or _searched(p[i], onto, kind, start[i], title)
        if not shape:
            return Point(onto, state, ())
        coords[i] = onto._coords(state, "params")
    return onto.from_coords(coords)


def _summed(p: Point, onto: Model, kind: str, name: str) -> State | None:
    """Match η over a finite support. Onto a whole simplex, "e" does that for p cut to it."""
    is_simplex = isinstance(onto, Categorical | Bernoulli)
    if not isinstance(onto, ExponentialModel) or not (kind == "m" or is_simplex):
        return None
    if (x := listed_values((p.model if kind == "m" else onto).support)) is None:
        return None
    logs = p.model._log_density(p._state, x)
    x, logs = x[logs > -np.inf], logs[logs > -np.inf]
    if not (len(x) and onto.support.contains(x).all() and (onto._log_base(x) > -np.inf).all()):
        _refuse_infinite(onto, kind, name)
    if not onto._is_valid(state := onto._match(x, softmax(logs)[0])):
        raise ValueError(f"{name} is beyond the edge of {onto}, so no point of that is nearest")
    return state


def _searched(p: Point, onto: Model, kind: str, start: Array, name: str) -> State:
    x, what = p.sample(_DRAWS, rng=0), f"{name}'s nearest point"
    starts = start[None]
    if (is_open := np.isnan(start)).any():
        starts = np.where(is_open, _starts(x[onto.support.contains(x)], onto, kind), start)
    # F may be infinite on a bound, which draws reach by missing what is rare.
    low, high = ends_of(onto)
    margin = 1e-3 * np.minimum(high - low, 1)
    starts = starts + margin * (starts == low) - margin * (starts == high)
    objective = Remainder(p, onto, kind, len(starts) + 1)
    values = objective.value(starts, np.arange(len(starts)))
    if len(starts):
        _check_finite(p, onto.from_coords(starts[values.argsort()[0]]), kind, name)
    # Beyond one axis quadrature is too slow to follow more than the most promising start.
    count = max(1, np.isfinite(values).sum()) if dimension(onto.support) == 1 else 1
    starts = np.r_[starts[values.argsort()], start[None]][:count]
    sizes = np.median(x.real), np.median(abs(x - np.median(x.real)))
    found = search(objective, starts, np.tile(sizes, (count, 1)))
    best = int(np.argsort(found.value - 1e-7 * found.is_found)[0])
    if not found.is_found[best]:
        if found.value[best] == np.inf:
            _check_finite(p, onto.from_coords(found.x[best]), kind, name)
        refuse(objective, starts, found, best, what)
    if found.is_flat[best] and not found.is_held[best].any():
        raise ConvergenceError(
            f"{what} stopped at {onto.from_coords(found.x[best])}, where F is singular in float64: "
            "the parameters are not identifiable, or nearly so; ig.fix can hold one"
        )
    return onto._from_coords(found.x[best], "params")


def _starts(x: Array, onto: Model, kind: str) -> Array:
    """Fit the draws, and for "e" each quarter of them too, which may lie on one peak."""
    samples, starts = [x], []
    if kind == "e" and len(x) and dimension(onto.support) <= MAX_AXES:
        columns = flat(x.real)
        samples += np.array_split(x[columns[:, columns.std(axis=0).argmax()].argsort()], 4)
    for sample in samples:
        with contextlib.suppress(ValueError, ConvergenceError):
            starts.append(fit(onto, sample).point.coords())
    return np.reshape(starts, (-1, onto.dim))


def _check_finite(p: Point, q: Point, kind: str, name: str) -> None:
    if remainder(p, q, kind) < np.inf:
        return
    over, under = (sides_of(x.model.support) or [] for x in ((p, q) if kind == "m" else (q, p)))
    if any(a.low < b.low or a.high > b.high for a, b in zip(over, under, strict=False)):
        _refuse_infinite(q.model, kind, name)
    heavy, light = (name, "q") if kind == "m" else ("q", name)
    why = (
        f"at the start q = {q}, {heavy} has infinite moments or mass where {light} has none; "
        "if another q may escape that, give it as start="
    )
    _refuse_infinite(q.model, kind, name, why)


def _refuse_infinite(
    onto: Model, kind: str, name: str, why: str = "the supports allow no finite value"
) -> NoReturn:
    divergence = f"KL({name}, q)" if kind == "m" else f"KL(q, {name})"
    raise ValueError(f'{name} has no "{kind}" projection onto {onto}: {divergence} = inf; {why}')
