"""The Fisher–Rao distance, and geodesics of the Fisher, e, m and α connections."""

from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.domains import REAL
from infogeo.core.point import Point, paired
from infogeo.core.tangent import Tangent, finite, tangent_at
from infogeo.errors import ConvergenceError
from infogeo.geometry.kinds import as_alpha, check_solved, described, name_of, refuse_exit
from infogeo.numerics import Array, linear

_LENGTH_TOLERANCE = 1e-10
# An e- or m-geodesic between distant points may do its moving at any scale of t. So its length is
# integrated in s, where log 2t = 1 − exp s, on equal panels that reach the least float.
_PANELS, _PANEL_WIDTH = np.arange(8), 0.825


def distance(p: Point, q: Point, *, on_failure: Literal["raise", "nan"] = "raise") -> Array:
    """Give the Fisher–Rao distance: the least length ∫ √(vᵀF v) dt of a path from p to q.

    On a user's model, a home-made family or a subfamily it is the length of a path that is
    locally shortest.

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
    with np.errstate(all="ignore"):
        result = p.model._manifold.connection(0.0).distance(p._state, q._state)
    if on_failure == "raise":
        check_solved(np.isnan(result), p, q, 0.0, can_go_on=True)
    return result[()]


def geodesic(p: Point, q: Point, kind: str | float = "fisher") -> "Geodesic":
    """Give the geodesic that is at p when t = 0 and at q when t = 1.

    Parameters
    ----------
    p, q : Point
        Points of one model. Their batches broadcast.
    kind : {"fisher", "e", "m"} or float
        The shortest path, at constant speed; the path that is straight in θ; or the one that is
        straight in η. A number is Amari's α, in which those three are 0, 1 and −1.

    Returns
    -------
    Geodesic
        Call it with t to get points.

    Raises
    ------
    ConvergenceError
        If it is not found. For α beyond ±1, distant points may have none.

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
    kind : {"fisher", "e", "m"} or float
    batch_shape : tuple of int

    Examples
    --------
    >>> poisson = ig.Poisson()
    >>> curve = ig.geodesic(poisson(rate=1), poisson(rate=9))
    >>> curve([0.5, 2]), float(curve.length)
    (Poisson(rate=[4, 25]), 4.0)
    """

    def __init__(self, p: Point, q: Point, kind: str | float) -> None:
        q, self.batch_shape = paired(p, q)
        self._alpha = as_alpha(kind)
        self.start, self.end, self.kind = p, q, name_of(self._alpha)
        with np.errstate(all="ignore"):
            self._curve = p.model._manifold.connection(self._alpha).curve(p._state, q._state)
        check_solved(np.broadcast_to(self._curve.failed, self.batch_shape), p, q, self._alpha)

    def __call__(self, t: ArrayLike) -> Point:
        """Give the points at times t, which broadcast against the batch.

        The geodesic goes on beyond [0, 1] for as long as it stays in the model.
        """
        return self._at(t)[0]

    def velocity(self, t: ArrayLike) -> Tangent:
        """Give the derivative in t, at times that broadcast against the batch.

        Examples
        --------
        >>> poisson = ig.Poisson()
        >>> ig.geodesic(poisson(rate=1), poisson(rate=9)).velocity(0.5)
        Tangent(Poisson(rate=4), [8])
        """
        point, times = self._at(t)
        with np.errstate(all="ignore"):
            return tangent_at(point, finite(self._curve.velocity(times), "the velocity"))

    @cached_property
    def length(self) -> Array:
        """The length ∫ √(vᵀF v) dt from t = 0 to 1. No kind is shorter than ``"fisher"``."""
        with np.errstate(all="ignore"):
            if self._alpha == 0:
                return self._curve.distance()[()]
            return self._integrate_speed()[()]

    def _integrate_speed(self) -> Array:
        from scipy.integrate import cubature

        # Each half is timed from its own end, where t has all its digits.
        halves = self._curve, Geodesic(self.end, self.start, self._alpha)._curve

        def integrand(s: Array) -> Array:
            scales = np.exp((s + _PANELS) * _PANEL_WIDTH)
            scales = scales.reshape(scales.shape + (1,) * len(self.batch_shape))
            t = np.exp(1 - scales) / 2
            speeds = sum(linear.length(half.velocity(t)) for half in halves)
            sums = (_PANEL_WIDTH * scales * t * speeds).sum(axis=1)
            check_solved(~np.isfinite(sums).all(axis=0), self.start, self.end, self._alpha)
            return sums

        result = cubature(integrand, [0], [1], rtol=_LENGTH_TOLERANCE, max_subdivisions=300)
        # A rush too brief for any node to see would leave less than the Hellinger distance.
        gap = self.start.model._bhattacharyya(self.start._state, self.end._state, np.array(0.5))
        if result.status != "converged" or (result.estimate**2 < -7 * np.expm1(-gap)).any():
            raise ConvergenceError(f"the length of {self} was not found to {_LENGTH_TOLERANCE:g}")
        return np.asarray(result.estimate)

    def _at(self, t: ArrayLike) -> tuple[Point, Array]:
        labels = self.end._labels | self.start._labels
        t = REAL.checked(REAL.convert(t, "t", labels), "t")
        remedy = "for every t on every curve, give t a new axis with [:, None]"
        shape = inputs.common_shape({"t": t.shape, "the curve": self.batch_shape}, remedy)
        model = self.start.model
        with np.errstate(all="ignore"):
            state = self._curve.at(t)
            valid = np.broadcast_to(model._is_valid(state), shape)
            if not valid.all():
                where = inputs.first_index(~valid)
                p, q = (Point(model, end._state, shape)[where] for end in (self.start, self.end))
                alone = Geodesic(p, q, self._alpha)._curve
                time = np.broadcast_to(t, shape)[where]
                refuse_exit(model, alone.at, time, self._alpha, where, alone.exit_time(time))
        return Point(model, state, shape, labels), t

    def __repr__(self) -> str:
        return f"<{described(self._alpha)} from {self.start} to {self.end}>"
