"""The result of `fit_moments` and of `solve_equations`."""

from typing import Any

import numpy as np

from infogeo.core.inputs import check_choice
from infogeo.core.point import Point
from infogeo.errors import ConvergenceError
from infogeo.geometry.bound_tables import flat_notes, tabulated, text_table
from infogeo.geometry.bounds import Bound
from infogeo.geometry.cramer_rao import cramer_rao
from infogeo.numerics import Array
from infogeo.projection.asymptotics import Asymptotic
from infogeo.projection.chi_square import ChiSquareTest
from infogeo.projection.equations import Equations


class MomentEstimate(Asymptotic):
    """A solution of GᵀWḡ = 0, with covariance MΩMᵀ/n, where M = (GᵀWG)⁻¹GᵀW.

    Ω is the covariance of g: in the sample for `kind` "sandwich", the default, and under the fitted
    point for "model".

    Attributes
    ----------
    params : dict
        The estimate, by name.
    point : Point or None
        The same as a distribution, where there is a model.
    n : float
        The number of observations: the sum of the weights.
    on_bound : tuple of str
        The parameters at an end of their range. With any, there is no covariance or test.

    Examples
    --------
    >>> ig.fit_moments(ig.Exponential(), np.square, [1, 1, 3, 7, 1, 1, 1, 1])
    1 equation on 8 observations, in Exponential()
          estimate      sd  model sd  efficiency
    rate       0.5  0.1736    0.1976         0.8
    """

    def __init__(self, equations: Equations, x: Array, point: Point | None) -> None:
        self._equations, self._x, self.point = equations, x, point
        self.params: dict[str, Any] = equations.params(x)
        self.n = float(equations.weights.sum())
        ends = np.flatnonzero((x == equations.ends).any(axis=0))
        self.on_bound = tuple(equations.names[i] for i in ends)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the parameters, with one for each entry of an array."""
        return self._equations.names

    def _check(self, kind: str | None) -> None:
        check_choice("sandwich" if kind is None else kind, "kind", ("sandwich", "model"))
        if self.on_bound:
            names = ", ".join(self.on_bound)
            raise ValueError(f"the estimate is on a bound of {names}, so it is not about normal")

    @np.errstate(all="ignore")
    def bound(self, kind: str | None = None) -> Bound:
        """Give the covariance as a `Bound` that is centred on the estimate."""
        self._check(kind)
        return self._equations.covariance(self._x, self.n, kind)[0]

    @np.errstate(all="ignore")
    def influence(self, data: Any = None) -> Array:
        """Give −M·g, shape (n, dim), at each observation or at new ones.

        The error of the estimate is about its mean. It is NaN for what is not identifiable.
        """
        self._check(None)
        bound, gain = self._equations.covariance(self._x, self.n, None)
        return np.where(bound.sd < np.inf, -self._equations.terms(self._x, data) @ gain.T, np.nan)

    def efficiency(self) -> Array:
        """Give the Cramér–Rao bound over the variance, for each parameter, if the model is true."""
        if self.point is None:
            raise ValueError("efficiency needs a model; ig.simulate can compare with one")
        return (cramer_rao(self.point, self.n).sd / self.bound("model").sd) ** 2

    @np.errstate(all="ignore")
    def overidentification(self, kind: str | None = None) -> ChiSquareTest:
        """Test the spare equations, by the least n(ḡ + Gδ)ᵀΩ⁻¹(ḡ + Gδ) over δ.

        That is χ² for any weight, and Hansen's J for the optimal one.
        """
        self._check(kind)
        here = self._equations.linear(self._x, kind)
        white = here.whitener(self._x)
        if not (df := len(white) - here.rank(white)):
            raise ValueError("there are no equations to spare, so there is nothing to test")
        moves, miss = here.inverted(white)[1], white @ here.mean
        return ChiSquareTest(self.n * np.sum((miss - moves @ (miss @ moves)) ** 2), df)

    def __repr__(self) -> str:
        here = self._equations.linear(self._x)
        k, columns, notes = len(here.mean), {"estimate": self._x}, []
        heading = f"{k} equation{'s' * (k > 1)} on {self.n:.15g} observations"
        heading += "" if self.point is None else f", in {self.point.model}"
        try:
            columns["sd"] = (bound := self.bound()).sd
            notes += flat_notes(bound.flat)
            if len(white := here.whitener(self._x)) > here.rank(white):
                notes.append(f"over-identification: {self.overidentification()}")
            if self.point is not None:
                columns |= {"model sd": self.bound("model").sd, "efficiency": self.efficiency()}
        except (ValueError, ConvergenceError) as error:
            notes.append(str(error))
        return f"{heading}\n{text_table(*tabulated(self.names, columns, notes))}"
