"""The result of a MaxEnt projection."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple, NoReturn

import numpy as np

from infogeo.core.domains import REAL
from infogeo.core.point import Point
from infogeo.families.probabilities import from_logits, from_probs
from infogeo.geometry.divergences import kl
from infogeo.numerics import Array, simplex
from infogeo.numerics.tilts import Tilt
from infogeo.projection.constraints import as_positive
from infogeo.projection.densities import Density
from infogeo.projection.mixture_family import MixtureFamily
from infogeo.projection.report import constraint_lines
from infogeo.projection.rows import Rows, Weighted, as_statistic, plain
from infogeo.projection.uncertainty import OfDensity, OfRows, Response
from infogeo.projection.weighting import Weighting


class Split(NamedTuple):
    """KL(p, reference), KL(p, solution) and KL(solution, reference)."""

    total: float
    within: float
    across: float


class MaxEntSolution(Weighted):
    """The result of `maxent` or `project`. Printing it gives a report.

    Arrays of shape (k,) have an entry for each feature, in the order of `names`.

    Attributes
    ----------
    family : MixtureFamily
    probs : ndarray, shape (n,), or None for a density
        The weight of each row. They sum to one, and are read-only.
    theta : ndarray, shape (k,)
        The multipliers: probs ∝ reference·exp(features @ theta) wherever probs is neither zero nor
        capped. With redundant features, those of least norm in standardised columns.
    kl : float
        KL(solution, reference), in nats.
    means, residual : ndarray, shape (k,)
        The means reached; and those less their targets, or the nearest value within their bounds.

    Examples
    --------
    >>> ig.maxent([0, 1], 1, sigma=0.5)
    MaxEnt on 2 rows: KL 0.119412, χ² 0.271752, effective size 1.62713
    1 of 1 constraints active
       constraint      mean  residual   theta
    0     1 ± 0.5  0.739351     -0.26  1.0426
    """

    family: MixtureFamily
    probs: Array | None
    theta: Array
    kl: float
    means: Array
    residual: Array
    _source: Weighting | Density
    _found: Tilt | Density

    def __init__(self, family: MixtureFamily, source: Weighting | Density) -> None:
        found, k = source.tilt if isinstance(source, Weighting) else source, len(family.names)
        probs = found.probs if isinstance(found, Tilt) else None
        if probs is not None:
            probs.flags.writeable = False  # since the point and the errors come from them later
        vars(self).update(
            family=family,
            probs=probs,
            theta=family._constraints.gathered(found.theta),
            kl=float(found.kl),
            means=found.means[:k].copy(),
            residual=found.residual[:k].copy(),
            _source=source,
            _found=found,
        )

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The features: labels, (column, level) or positions."""
        return self.family.names

    @property
    def active(self) -> Array:
        """For each feature, whether it has a target, or a bound that holds the solution back."""
        return self._found.is_active[: len(self.theta)].copy()

    @property
    def ess(self) -> float | None:
        """Kish's effective sample size 1/Σ probs², or None for a density."""
        return None if self.probs is None else float(1 / (self.probs @ self.probs))

    @property
    def chi2(self) -> float | None:
        """The misfit residualᵀ·cov⁻¹·residual of the noisy targets, or None if there are none."""
        cov, is_noisy = self.family._constraints.cov, self.family._constraints.is_noisy
        if cov is None:
            return None
        root = np.linalg.cholesky(cov[is_noisy][:, is_noisy])
        sd = root.diagonal()
        white = np.linalg.solve(root / sd[:, None], self._found.residual[is_noisy] / sd)
        return float(white @ white)

    @property
    def point(self) -> Point:
        """The solution in the minimal exponential family on its support, with the reference as g.

        The statistic is the features, less any that depend on earlier ones. Observations
        are row indices for a table, and values of the support for a function. Where a cap binds,
        or no feature is left, it is a Categorical point over the rows.
        """
        return self._source.point

    def mean(self, y: Any) -> Array:
        """Give the mean of y under the solution.

        Parameters
        ----------
        y : array_like, shape (n,) or (n, m), or callable
            A value for each row. Where the features are a function, y may be one too, and must be
            for a density.

        Examples
        --------
        >>> print(f"{ig.maxent([0, 1, 2], 1).mean([3, 6, 12]):.6f}")
        7.000000
        """
        values, source = self._outcomes(y), self._source
        means = source.mean(y) if isinstance(source, Density) else values @ source.tilt.probs
        return _shaped_as(y, means)

    def standard_error(self, y: Any, *, n: float | None = None) -> Array:
        """Give the standard error of `mean(y)`, under the same sampling as `covariance`.

        With fixed targets it is √Σ probs²·e², where e is what is left of y by its weighted
        regression on the active features.

        Examples
        --------
        >>> balanced = ig.maxent([0, 0, 1, 1], 0.5)
        >>> print(f"{balanced.standard_error([1, 3, 11, 13]):.6f}")
        0.500000
        """
        return _shaped_as(y, self._response.standard_error(self._outcomes(y), _as_size(n)))

    def covariance(self, *, n: float | None = None) -> Array:
        """Give the large-sample covariance of `theta`, shape (k, k).

        By default the rows are an independent sample, and the targets are fixed, apart from their
        stated noise. Without noise that is F⁻¹·Σ probs²·(x − means)(x − means)ᵀ·F⁻¹.

        Parameters
        ----------
        n : float, optional
            Hold the support fixed instead, and take the targets to be means of n draws from the
            solution, plus their stated noise. Without noise that gives F⁻¹/n.

        Examples
        --------
        >>> ig.maxent([0, 1], 0.5).covariance(n=100)
        array([[0.04]])
        """
        return self._response.covariance(_as_size(n))

    def split(self, p: Any) -> Split:
        """Split KL(p, reference) at the solution: `total`, `within` the family and `across` to it.

        For a member of a family with exact targets, total = within + across. For a member of one
        with bounds or caps, total ≥ within + across. For any p, if no cap binds and `within` is
        finite, total − within − across = theta·(E_p features − means).

        Parameters
        ----------
        p : array_like, Point, SciPy distribution or MaxEntSolution

        Examples
        --------
        >>> np.round(ig.maxent([0, 1, 2], 1.5).split([0, 0.5, 0.5]), 6)
        array([0.405465, 0.208088, 0.197378])
        """
        source = self._source
        if isinstance(source, Density):
            # The reference may have no finite mass, so it cannot be asked for the total.
            excess = self.theta @ (self.family._means(p) - self.means)
            within = float(kl(plain(p, None), source.point))
            return Split(within + self.kl + float(excess), within, self.kl)
        self.family._means(p)  # which refuses a p that is not on these rows
        own = from_logits(source.rows.log_weights(plain(p, source.rows), "p"))
        others = from_logits(source.log_reference), from_probs(source.tilt.probs)
        total, within = (float(simplex.kl(*own, *other)) for other in others)
        return Split(total, within, self.kl)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("solutions are immutable")

    def __repr__(self) -> str:
        source, figures = self._source, {"KL": self.kl, "χ²": self.chi2, "effective size": self.ess}
        where = "density" if isinstance(source, Density) else f"on {len(source.rows):,} rows"
        listed = ", ".join(f"{name} {x:.6g}" for name, x in figures.items() if x is not None)
        summary, *table = constraint_lines(self.family._constraints, self._found)
        if isinstance(source, Weighting):
            counts = {"zero": source.tilt.probs == 0, "capped": source.is_capped}
            summary += "".join(
                f"; {a.sum():,} of the weights {k}" for k, a in counts.items() if a.any()
            )
        return "\n".join([f"MaxEnt {where}: {listed}", summary, *table])

    @cached_property
    def _response(self) -> Response:
        if isinstance(self._source, Density):
            return OfDensity(self.family._constraints, self._source, self.family._function)
        return OfRows(self.family._constraints, self._source)

    def _outcomes(self, y: Any) -> Any:
        """Give an array (m, rows), or for a density the function itself."""
        if isinstance(self._source, Density):
            if not callable(y):
                raise TypeError("y must be a function of x, since a density has no rows")
            return y
        rows = self._source.rows
        if callable(y) and rows.values is not None:
            y = as_statistic(y, rows.values, "y")(rows.values)
        return REAL.checked(rows.aligned(y, "y"), "y").reshape(len(rows), -1).T

    def _distribution_on(self, rows: Rows | None) -> Point:
        return self.point if isinstance(self._source, Density) else self._source.seen_from(rows)


def _as_size(n: Any) -> float | None:
    return None if n is None else as_positive(n, "n")


def _shaped_as(y: Any, results: Array) -> Array:
    """Give one number for a y that has no axis of columns."""
    is_single = len(results) == 1 if callable(y) else np.ndim(y) == 1
    return results[0] if is_single else results
