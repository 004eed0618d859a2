"""Maximum likelihood, as the m-projection of data onto a model."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import AxisLabels, as_weights
from infogeo.core.point import Point
from infogeo.numerics import Array
from infogeo.numerics.arrays import average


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
    n: float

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
        return self.point.model._inverse_fisher(self.point._state) / self.n

    @property
    def sd(self) -> Array:
        """The standard errors, in the order of ``model.names``."""
        return np.sqrt(np.diagonal(self.covariance(), axis1=-2, axis2=-1))

    def _is_on_boundary(self) -> bool:
        with np.errstate(all="ignore"):
            return not np.isfinite(self.point.model._coords(self.point._state, "theta")).all()

    def __repr__(self) -> str:
        model = self.point.model
        heading = f"{model} fitted to {self.n:.15g} observations"
        if self.point.batch_shape or model.dim > 100:
            return f"{heading}\n{self.point}"
        heading += f", log-likelihood {self.loglik:.6g}"
        if self._is_on_boundary():
            return f"{heading}\n{self.point}, on the boundary"
        width = max(map(len, model.names))
        rows = zip(model.names, self.point.coords(), self.sd, strict=True)
        lines = [f"{name:{width}}  {value:12.6g}{sd:12.3g}" for name, value, sd in rows]
        return "\n".join([heading, f"{'':{width}}  {'estimate':>12}{'sd':>12}", *lines])


def fit(model: ExponentialModel, data: ArrayLike, *, weights: ArrayLike | None = None) -> Estimate:
    """Fit an exponential family by maximum likelihood: find the point whose η is the mean of S.

    That point minimises KL(data, p), so it is the m-projection of the data onto the model.

    Parameters
    ----------
    model : ExponentialModel
    data : array_like, shape (n, *batch, *event)
        Observations along the first axis. Batch axes hold separate samples, each with its own fit.
    weights : array_like, shape (n,), optional
        Frequencies: a weight of 2 counts an observation twice.

    Raises
    ------
    ValueError
        If an observation is outside the support, or the likelihood has no maximum.

    Examples
    --------
    >>> ig.fit(ig.Normal(), [1, 5], weights=[1, 1]).point
    Normal(mean=3, sd=2)
    """
    if not isinstance(model, ExponentialModel):
        raise TypeError(f"model must be an exponential family, such as ig.Gamma(), not {model!r}")
    labels: AxisLabels = {}
    x = observed = model.support.checked(model.support.convert(data, "data", labels), "data")
    shape = model.support.batch_shape(x)
    if not shape or not shape[0]:
        raise ValueError(
            f"data must have observations along its first axis, but has shape {x.shape}"
        )
    labels.pop(-len(shape), None)

    n, shares, counted = float(len(x)), None, None
    if weights is not None:
        weights = as_weights(weights, "weights", data, len(x))
        n, counted = float(weights.sum()), weights > 0
        x, shares = x[counted], weights[counted] / n

    with np.errstate(all="ignore"):
        state = model._match(x, shares)
        valid = model._is_valid(state)
        if not valid.all():
            _refuse(model, observed, counted, valid)
        if model._base_is_affine:
            mean_loglik = -model._entropy(state)
        else:
            mean_loglik = average(model._logpdf(state, x), shares)
    return Estimate(Point(model, state, shape[1:], labels), (n * mean_loglik)[()], n)


def _refuse(model: ExponentialModel, x: Array, counted: Array | None, valid: Array) -> NoReturn:
    """Say why the likelihood has no maximum."""
    inside = np.isfinite(model._log_base(x))
    if counted is not None:
        inside[~counted] = True
    inputs.require(inside, x, "data", f"strictly inside the support to fit {model}")
    where = "".join(f", {i}" for i in inputs.first_index(~valid))
    raise ValueError(
        f"{model} has no maximum likelihood for {f'data[:{where}]' if where else 'these data'}: "
        "the observations are all at one end of the support, all equal or in a subspace, or their "
        "spread is beyond the range of float64"
    )
