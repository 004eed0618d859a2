"""The result of a fit."""

from dataclasses import dataclass
from functools import cached_property
from html import escape

import numpy as np

from infogeo.core import inputs
from infogeo.core.domains import Simplex
from infogeo.core.fields import ends_of
from infogeo.core.labels import Labels
from infogeo.core.point import Point
from infogeo.geometry.bound_tables import html_table, text_table
from infogeo.geometry.bounds import Bound
from infogeo.geometry.cells import as_level
from infogeo.numerics import Array
from infogeo.projection.asymptotics import Asymptotic
from infogeo.projection.covariances import KINDS, Covariances
from infogeo.projection.estimate_tables import summary_of
from infogeo.projection.profiles import profile_interval
from infogeo.projection.samples import Sample


@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Asymptotic):
    """The result of `fit`. Errors are found when they are first asked for.

    Where a fit has no errors, asking for them raises and says why. In a batch they are NaN
    instead, as long as some fit has them.

    Attributes
    ----------
    point : Point
        The fitted distribution.
    loglik : float or ndarray
        The log-likelihood there, Σ weight·log p(x).
    n : float or ndarray
        The number of observations: the sum of the weights.

    Examples
    --------
    >>> print(ig.fit(ig.Poisson(), [3, 5, 4, 4]))
    Poisson() fitted to 4 observations, log-likelihood -6.75465, AIC 15.5093
          estimate  sd  sandwich sd
    rate         4   1       0.3536
    """

    point: Point
    loglik: Array
    n: Array
    _sample: Sample | None  # None after a fit to sufficient statistics
    _is_held: Array  # (*batch, dim), true where a bound held a parameter back in the search

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the coordinates, which flat results follow."""
        return self.point.model.names

    @property
    def params(self) -> dict[str, Array]:
        """The fitted parameters by name, each with the batch axes first."""
        return self.point.params

    @property
    def groups(self) -> Labels | None:
        """The label of each fit along the last batch axis, if they have labels."""
        return self.point._labels.get(-1)

    @np.errstate(all="ignore")
    def bound(self, kind: str | None = None) -> Bound:
        """Give the asymptotic covariance as a `Bound` that is centred on the estimate.

        Parameters
        ----------
        kind : {"fisher", "hessian", "opg", "sandwich"}
            F⁻¹/n (the default), H⁻¹/n, J⁻¹/n or H⁻¹JH⁻¹/n. H is the mean of −∇²log p, and J that
            of score·scoreᵀ. Only the sandwich holds when the model is wrong. With unknown noise
            the others take RSS/(N − p) as its variance, which the sandwich does not depend on.

        Examples
        --------
        >>> estimate = ig.fit(ig.Exponential(), [1, 2, 2, 3])
        >>> estimate.bound("sandwich").propagate(lambda rate: {"mean": 1 / rate})
              centre      sd  conditional sd
        mean       2  0.3536          0.3536
        """
        kind = "fisher" if kind is None else kind
        inputs.check_choice(kind, "kind", KINDS)
        return self._inside().bound(kind)

    @property
    @np.errstate(all="ignore")
    def influence(self) -> Array:
        """H⁻¹·score for each observation, shape (n, *batch, dim), or (n, dim) with groups.

        H is the mean of −∇²log p. The error of the estimate is about the mean influence, and
        leaving one observation out moves it by about −influence/n. If the data are one observation,
        its entries or bins take the place of observations.

        Examples
        --------
        >>> ig.fit(ig.Poisson(), [1, 6, 5]).influence.ravel()
        array([-3.,  2.,  1.])
        """
        return self._inside().influence()

    @property
    @np.errstate(all="ignore")
    def efficiency(self) -> Array:
        """The Cramér–Rao variance over the sandwich one, which tends to 1 if the model is right.

        Examples
        --------
        >>> ig.fit(ig.Poisson(), [0, 8]).efficiency
        array([0.25])
        """
        return (self.sd / self.bound("sandwich").sd) ** 2

    @property
    def aic(self) -> Array:
        """Akaike's criterion, 2·dim − 2·loglik."""
        return 2 * self.point.model.dim - 2 * self.loglik

    @property
    @np.errstate(all="ignore")
    def tic(self) -> Array:
        """Takeuchi's criterion, 2·tr(H⁻¹J) − 2·loglik: AIC for a model that may be wrong."""
        return 2 * self._inside().effective_dim - 2 * self.loglik

    @np.errstate(all="ignore")
    def profile_interval(self, name: str, level: float = 0.95) -> Array:
        """Give the values of one parameter that a likelihood-ratio test keeps, shape (*batch, 2).

        At each end the log-likelihood, maximised over the others, has fallen by z²/2. With unknown
        noise that is N/2·log(1 + t²/(N − p)), which is exact for a linear mean. Where it never
        falls so far, the end is the parameter's bound or ±inf.

        Raises
        ------
        ConvergenceError
            If a higher likelihood than the fit's turns up, or the profile cannot be followed.

        Examples
        --------
        >>> ig.fit(ig.Bernoulli(), [0] * 20).profile_interval("prob").round(4)
        array([0.    , 0.0916])
        """
        inputs.check_choice(name, "name", self.names)
        return profile_interval(self, self.names.index(name), as_level(level))

    @cached_property
    def on_bound(self) -> tuple[str, ...]:
        """The parameters at an end of their range, in any fit of a batch.

        They have no standard error, but they have a `profile_interval`.
        """
        is_on = np.asarray(self._is_at_end.reshape(-1, len(self.names)).any(axis=0))
        names = [name for name, holds in zip(self.names, is_on, strict=True) if holds]
        return (*names, *(name for name, is_empty in self._last_shares.items() if is_empty.any()))

    @property
    @np.errstate(all="ignore")
    def flat(self) -> tuple[dict[str, float], ...]:
        """The directions that are not identifiable: how far each parameter moves along each."""
        return self._covariances.expected.flat

    @cached_property
    def _coords(self) -> Array:
        return self.point.model._coords(self.point._state, "params")

    @cached_property
    def _is_sound(self) -> Array:
        return np.asarray(~np.isnan(self._coords).any(axis=-1))

    @cached_property
    def _is_at_end(self) -> Array:
        low, high = ends_of(self.point.model)
        is_at_end = self._is_held | (self._coords == low) | (self._coords == high)
        return is_at_end & self._is_sound[..., None]

    @property
    def _last_shares(self) -> dict[str, Array]:
        """Tell where each last category, which has no coordinate, is empty."""
        return {
            f"{name}[{domain.size - 1}]": self.params[name][..., -1] == 0
            for name, domain in self.point.model.parameters.items()
            if isinstance(domain, Simplex)
        }

    @cached_property
    def _covariances(self) -> Covariances:
        n = np.broadcast_to(self.n, self.point.batch_shape)
        return Covariances(self.point, n, self._sample, self._is_sound, self._is_at_end)

    def _inside(self) -> Covariances:
        is_on = np.any([self._is_at_end.any(axis=-1), *self._last_shares.values()], axis=0)
        if self.on_bound and is_on[self._is_sound].all():
            raise ValueError(
                f"the estimate lies on the boundary of the model in {self.on_bound[0]}, where "
                "F⁻¹/n is not its covariance; use profile_interval, hold that parameter with "
                "ig.fix, or merge empty categories"
            )
        return self._covariances

    @np.errstate(all="ignore")
    def _radius(self, level: float) -> Array | float:
        from scipy.special import stdtrit

        if not (self.point.model._has_noise_level and self._is_sound.any()):
            return super()._radius(level)
        df = self._covariances.spread_out(self._covariances.residual_df)
        return -np.asarray(stdtrit(df, (1 - as_level(level)) / 2))[..., None]

    def __repr__(self) -> str:
        heading, (rows, notes) = summary_of(self)
        return "\n".join([heading, *([text_table(rows, [])] if rows else []), *notes])

    def _repr_html_(self) -> str:
        heading, table = summary_of(self)
        return f"<p>{escape(heading)}</p>\n{html_table(*table)}"
