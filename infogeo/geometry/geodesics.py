"""Exponential, mixture and Fisher–Rao geodesics, and the Fisher–Rao distance."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import REAL, UNIT
from infogeo.core.exponential import ExponentialModel
from infogeo.core.point import Point, State, paired
from infogeo.errors import ConvergenceError
from infogeo.numerics import Array, Shape, shortest_paths

_KINDS: dict[str | float, str] = {
    "fisher": "fisher",
    "e": "e",
    "m": "m",
    0: "fisher",
    1: "e",
    -1: "m",
}


def distance(p: Point, q: Point, *, on_failure: Literal["raise", "nan"] = "raise") -> Array:
    """Give the Fisher–Rao distance: the least length ∫ √(vᵀF v) dt of a path from p to q.

    Parameters
    ----------
    p, q : Point
        Points of one model. Their batches broadcast.
    on_failure : {"raise", "nan"}
        What to do with a pair for which the solver misses its tolerance: raise
        `ConvergenceError`, or give NaN for it and keep the rest.

    Examples
    --------
    >>> gamma = ig.Gamma()
    >>> print(f"{ig.distance(gamma(shape=0.2, rate=4 / 3), gamma(shape=90, rate=45)):.9f}")
    5.323288701
    """
    q, _ = paired(p, q)
    inputs.check_choice(on_failure, "on_failure", ("raise", "nan"))
    model = p.model
    with np.errstate(all="ignore"):
        result = model._distance(p._state, q._state)
        if result is None:
            result = shortest_paths.lengths(model._kinetic, *model._chord(p._state, q._state))
    if on_failure == "raise":
        _check_solved(np.isnan(result), p, q, '; on_failure="nan" keeps the other distances')
    return result[()]


def geodesic(p: Point, q: Point, kind: str | float = "fisher") -> "Geodesic":
    """Give the geodesic that is at p when t = 0 and at q when t = 1.

    Parameters
    ----------
    p, q : Point
        Points of one model. Their batches broadcast.
    kind : {"fisher", "e", "m"}
        The shortest path, at constant speed; the path that is straight in θ; or the one that is
        straight in η. Amari's α = 0, 1 and −1 name the same three.

    Returns
    -------
    Geodesic
        Call it with t to get points.

    Examples
    --------
    >>> normal = ig.Normal()
    >>> curve = ig.geodesic(normal(mean=0, sd=3), normal(mean=8, sd=3), kind="m")
    >>> curve([0, 0.5, 1])
    Normal(mean=[0, 4, 8], sd=[3, 5, 3])
    """
    return Geodesic(p, q, kind)


class Geodesic:
    """A geodesic, or a batch of them, as made by `geodesic`.

    Attributes
    ----------
    start, end : Point
    kind : {"fisher", "e", "m"}
    batch_shape : tuple of int

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> ig.geodesic(poisson(rate=1), poisson(rate=9))(0.5)
    Poisson(rate=4)
    """

    def __init__(self, p: Point, q: Point, kind: str | float) -> None:
        q, self.batch_shape = paired(p, q)
        inputs.check_choice(kind, "kind", _KINDS)
        self.start, self.end, self.kind = p, q, _KINDS[kind]
        self._paths = None
        model = p.model
        if self.kind != "fisher":
            if not isinstance(model, ExponentialModel):
                raise ValueError(f"{self.kind}-geodesics need an exponential family, not {model}")
            return
        with np.errstate(all="ignore"):
            if model._distance(p._state, q._state) is None:
                self._paths = shortest_paths.Paths(
                    model._kinetic, *model._chord(p._state, q._state)
                )
                _check_solved(self._paths.failed, p, q)

    def __call__(self, t: ArrayLike) -> Point:
        """Give the points at times t, which broadcast against the batch.

        Closed forms go on beyond [0, 1] for as long as they stay in the model. Geodesics from the
        solver take t in [0, 1].
        """
        labels = self.end._labels | self.start._labels
        t = REAL.checked(REAL.convert(t, "t", labels), "t")
        remedy = "for every t on every curve, give t a new axis with [:, None]"
        shape = inputs.common_shape({"t": t.shape, "the curve": self.batch_shape}, remedy)
        model = self.start.model
        with np.errstate(all="ignore"):
            state = self._state_at(t, shape)
            valid = np.broadcast_to(model._is_valid(state), shape)
        if not valid.all():
            where = inputs.first_index(~valid)
            raise ValueError(
                f"the {self.kind} geodesic has no point in {model} at "
                f"t = {np.broadcast_to(t, shape)[where]}"
                + (f", entry {where}" if where else "")
                + ": it has left the model or the range of float64, or its ends share no support"
            )
        return Point(model, state, shape, labels)

    def _state_at(self, t: Array, shape: Shape) -> State:
        model = self.start.model
        if self._paths is not None:
            inputs.require(UNIT.contains(t), t, "t", f"in [0, 1] for a Fisher geodesic of {model}")
            return model._displace(self.start._state, self._paths.offsets(t))
        # Give the ends and t the same number of batch axes, without repeating any of them.
        ends = (1,) * (len(shape) - len(self.batch_shape)) + self.batch_shape
        p, q = (Point(model, point._state, ends)._state for point in (self.start, self.end))
        t = t.reshape((1,) * (len(shape) - t.ndim) + t.shape)
        if self.kind == "fisher":
            return model._fisher_geodesic(p, q, t)
        assert isinstance(model, ExponentialModel)
        return model._e_geodesic(p, q, t) if self.kind == "e" else model._m_geodesic(p, q, t)

    def __repr__(self) -> str:
        return f"<{self.kind} geodesic from {self.start} to {self.end}>"


def _check_solved(failed: Array, p: Point, q: Point, remedy: str = "") -> None:
    if failed.any():
        where = inputs.first_index(failed)
        start, end = (Point(x.model, x._state, failed.shape)[where] for x in (p, q))
        raise ConvergenceError(
            f"the geodesic from {start} to {end} could not be found to its tolerance in float64"
            + (f" (entry {where}, of {failed.sum()} that failed){remedy}" if where else "")
        )
