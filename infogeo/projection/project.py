"""The projection of a distribution onto a model or a mixture family, in either direction of KL."""

import contextlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np

from infogeo.core import inputs
from infogeo.core.boxes import check_same_names, union
from infogeo.core.exponential import ExponentialModel
from infogeo.core.fields import ends_of, tried
from infogeo.core.foreign import as_point
from infogeo.core.labels import EVENT
from infogeo.core.model import Model
from infogeo.core.point import Point
from infogeo.errors import ConvergenceError
from infogeo.families.independent import Repeated
from infogeo.families.scipy_twins import from_scipy
from infogeo.numerics import Array
from infogeo.projection.maxent import onto_mixture_family
from infogeo.projection.mixture_family import MixtureFamily
from infogeo.projection.nearest import nearest
from infogeo.projection.remainders import ambient, remainder
from infogeo.projection.scored import as_start
from infogeo.projection.solution import MaxEntSolution


@dataclass(frozen=True, eq=False)
class Projection:
    """The point q of a model that is nearest to a distribution p. `project` makes it.

    Attributes
    ----------
    point : Point
        With the batch shape of p.
    kind : {"m", "e"}

    Examples
    --------
    >>> ig.project(ig.Gamma()(shape=2, rate=1), ig.Exponential())
    Projection(Exponential(rate=0.5), kind='m', kl=0.115931516)
    """

    point: Point
    kind: str
    _source: Point

    @cached_property
    def kl(self) -> Array:
        """The remaining divergence in nats: KL(p, q) for "m", and KL(q, p) for "e"."""
        with np.errstate(all="ignore"):
            return np.asarray(remainder(self._source, self.point, self.kind))[()]

    @property
    def on_bound(self) -> Array:
        """Whether a parameter is at an end of its range."""
        model, state = self.point.model, self.point._state
        is_at_end = (self.point.coords()[..., None, :] == ends_of(model)).any(axis=-2)
        if isinstance(model, ExponentialModel):  # the last probability is no coordinate
            with np.errstate(all="ignore"):
                is_at_end |= ~np.isfinite(model._theta(state))
        return np.asarray(is_at_end.any(axis=-1))[()]

    def __repr__(self) -> str:
        parts = [repr(self.point).replace("\n", "\n" + " " * 11), f"kind={self.kind!r}"]
        with contextlib.suppress(ValueError, ConvergenceError):  # quadrature may not reach it
            digits: Any = {"float_kind": "{:.9g}".format}
            parts.append(f"kl={np.array2string(self.kl, separator=', ', formatter=digits)}")
        if self.on_bound.any():
            parts.append(f"on_bound={self.on_bound}")
        return f"Projection({', '.join(parts)})"


@overload
def project(p: Any, onto: MixtureFamily, *, kind: str | None = None) -> MaxEntSolution: ...
@overload
def project(p: Any, onto: Model, *, kind: str | None = None, start: Any = None) -> Projection: ...
def project(
    p: Any, onto: Model | MixtureFamily, *, kind: str | None = None, start: Any = None
) -> Projection | MaxEntSolution:
    """Find the q in a model or a mixture family that minimises KL(p, q) or KL(q, p).

    The m-projection onto an exponential family has η = E_p S. The e-projection onto a mixture
    family is q ∝ p·exp(θ·S); with noisy targets it minimises α·KL + χ²/2. Both are unique. Any
    other projection is the lowest local minimum that was found.

    Parameters
    ----------
    p : Point, SciPy distribution or MaxEntSolution
        Onto a model it may be a batch. Onto a mixture family it is the reference, which may also be
        weights of any total, None for uniform, or a Categorical point with a category for each row.
        Other points, and a function that gives the log-density, need features that are a function.
    onto : Model or MixtureFamily
    kind : {"m", "e"}, optional
        "m" minimises KL(p, q), and is the default onto a model. "e" minimises KL(q, p), and is the
        only kind onto a mixture family.
    start : dict or Point, optional
        Where a search in the model begins. What it leaves out is fitted to seeded draws from p.

    Returns
    -------
    Projection, or MaxEntSolution for a mixture family

    Raises
    ------
    ValueError
        If the supports or the tails make the divergence infinite.
    InfeasibleError
        If the mixture family has no member that is zero wherever the reference is.

    Examples
    --------
    >>> ig.project(ig.Gamma()(shape=4, rate=2), ig.Normal()).point
    Normal(mean=2, sd=1)
    >>> ig.project([4, 2, 1], ig.MixtureFamily([0, 1, 2], 1)).probs
    array([0.33333333, 0.33333333, 0.33333333])
    """
    if kind is not None:
        inputs.check_choice(kind, "kind", ("e", "m"))
    if isinstance(onto, MixtureFamily):
        if kind == "m":
            raise ValueError('kind must be "e" for a mixture family; it has no m-projection here')
        if start is not None:
            raise TypeError("start goes with a model; a mixture family needs none")
        return onto_mixture_family(p, onto)
    if not isinstance(onto, Model):
        raise TypeError(f"onto must be a model or an ig.MixtureFamily, not {onto!r}")
    return _onto_model(p.point if isinstance(p, MaxEntSolution) else p, onto, kind or "m", start)


@np.errstate(all="ignore")
def _onto_model(p: Any, onto: Model, kind: str, start: Any) -> Projection:
    with contextlib.suppress(TypeError, ValueError):
        p = from_scipy(p)
    p = as_point(p, "p")
    labels = dict(p._labels)
    start = as_start(onto, start, labels)
    shape = inputs.common_shape({"p": p.batch_shape, "start": start.shape[:-1]})
    p, start = Point(p.model, p._state, shape, p._labels), start + np.zeros((*shape, 1))
    if not isinstance(onto, ExponentialModel):  # a user's model shows its support only at a point
        trial = np.nan_to_num(start.reshape(-1, onto.dim)[:1], nan=1).clip(*ends_of(onto))
        tried(onto, trial, lambda _, index: index, np.zeros(1))
    check_same_names(p.model.support, onto.support)
    names = onto.support.names or p.model.support.names
    if p.model != onto:
        p = ambient(p)
        if names:
            p, labels[EVENT] = p._ordered_by({EVENT: names}, "p"), names
        if not (onto._permutes_with_x and onto.support.shape):
            labels.pop(EVENT, None)
        if not isinstance(onto.support, Repeated) or onto.support.shape != p.model.support.shape:
            union(p.model.support, onto.support)  # which checks that they are one sample space
    state = nearest(p, onto, kind, start)._state
    return Projection(Point(onto, state, p.batch_shape, labels), kind, p)
