"""The result of a fit."""

from dataclasses import dataclass

import numpy as np

from infogeo.core import inputs
from infogeo.core.point import Point
from infogeo.numerics import Array
from infogeo.projection.samples import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Estimate:
    """The result of `fit`.

    Attributes
    ----------
    point : Point
        The fitted distribution.
    loglik : float or ndarray
        The log-likelihood there, Σ weight·log p(x).
    n : float
        The number of observations: the sum of the weights.

    Examples
    --------
    >>> print(ig.fit(ig.Poisson(), [3, 5, 4, 4]))
    Poisson() fitted to 4 observations, log-likelihood -6.75465
              estimate          sd
    rate             4           1
    """

    point: Point
    loglik: Array
    n: Array
    _sample: Sample | None  # None after a fit to sufficient statistics
    _is_held: Array  # (*batch, dim), true where a bound held a parameter back in the search

    def covariance(self, kind: str = "fisher") -> Array:
        """Give the asymptotic covariance F⁻¹/n of the estimate, in the order of ``model.names``.

        Parameters
        ----------
        kind : {"fisher", "hessian"}
            The expected or the observed information. At the fit of an exponential family they
            are equal.

        Examples
        --------
        >>> ig.fit(ig.Poisson(), [3, 5, 4, 4]).covariance()
        array([[1.]])
        """
        inputs.check_choice(kind, "kind", ("fisher", "hessian"))
        if self._is_on_boundary():
            raise ValueError(
                f"the estimate {self.point} lies on the boundary of the model, where F⁻¹/n is not "
                "its covariance; merge the empty categories or gather more data"
            )
        return self.point.model._inverse_fisher(self.point._state) / self.n[..., None, None]

    @property
    def sd(self) -> Array:
        """The standard errors, in the order of ``model.names``."""
        return np.sqrt(np.diagonal(self.covariance(), axis1=-2, axis2=-1))

    def _is_on_boundary(self) -> bool:
        with np.errstate(all="ignore"):
            return (
                "theta" in self.point.model.charts
                and not np.isfinite(self.point.model._coords(self.point._state, "theta")).all()
            )

    def __repr__(self) -> str:
        model = self.point.model
        heading = f"{model} fitted to {np.sum(self.n):.15g} observations"
        if self.point.batch_shape or model.dim > 100:
            return f"{heading}\n{self.point}"
        heading += f", log-likelihood {self.loglik:.6g}"
        if self._is_on_boundary():
            return f"{heading}\n{self.point}, on the boundary"
        width = max(map(len, model.names))
        rows = zip(model.names, self.point.coords(), self.sd, strict=True)
        lines = [f"{name:{width}}  {value:12.6g}{sd:12.3g}" for name, value, sd in rows]
        return "\n".join([heading, f"{'':{width}}  {'estimate':>12}{'sd':>12}", *lines])
