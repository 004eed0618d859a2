"""Mixture families: the distributions under which some features have given means."""

import copy
from collections.abc import Hashable
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import Labels, labels_of
from infogeo.core.model import Model
from infogeo.numerics import Array
from infogeo.numerics.tables import Table
from infogeo.projection.constraints import Constraints, as_positive, names_from, read_constraints
from infogeo.projection.densities import Space
from infogeo.projection.features import as_matrix, by_name, check_count, read_frame
from infogeo.projection.moments import Moments, is_seen_outside, of_density, on_rows
from infogeo.projection.refusals import check_caps
from infogeo.projection.rows import Rows, listed_rows, plain, space_of

_MAX_SHOWN = 6


class MixtureFamily:
    """The distributions p under which features S have given means: {p : E_p S = targets}.

    It is flat under mixing. `project` finds its member that is nearest to a reference. The family
    is immutable, but reads a large array of features in place, so leave that as it is.

    Parameters
    ----------
    features : array_like, sparse matrix, DataFrame, Series, callable or ExponentialModel
        A table (n, k) or (n,), with a row for each outcome. Or a function that takes n
        observations of `support` and gives (n, k). Or a model, which stands for its statistic.
    targets : array_like, dict or Series, optional
        The means. Keys are matched to the names of columns, and a categorical column takes a share
        for each level: ``{"sex": {"f": 0.5, "m": 0.5}, "age": 40}``. A feature that has a bound
        may be left out, or be None or NaN.
    sigma : float, array_like, dict or Series, optional
        The standard deviation of each target. Zero, or no entry, means exact.
    cov : array_like or DataFrame, optional
        The covariance of the targets, in place of `sigma`. A row of zeros means exact.
    alpha : float
        With noise, a projection minimises α·KL + χ²/2.
    lower, upper : float, array_like, dict or Series, optional
        Hard bounds on the means.
    max_prob : float or array_like, optional
        A cap on the probability of each row.
    support : optional
        For a function: an array of values, such as a sample; a `range` or `integers`; a tuple
        (low, high); a list of up to three of those; or a model. The default is the reference's.

    Examples
    --------
    >>> loaded = ig.MixtureFamily([1, 2, 3, 4, 5, 6], lower=4.5)
    >>> loaded
    MixtureFamily(6 rows, {0: at least 4.5})
    >>> loaded.contains([0, 0, 0, 0, 1, 1]), loaded.residual([1, 1, 1, 1, 1, 1])
    (True, array([-1.]))
    """

    _constraints: Constraints
    # The rows are None where they depend on the reference, or the support is not a list.
    _rows: Rows | None
    _function: Any
    _support: Any
    _max_prob: Array | None

    def __init__(
        self,
        features: Any,
        targets: Any = None,
        *,
        sigma: Any = None,
        cov: ArrayLike | None = None,
        alpha: float = 1,
        lower: Any = None,
        upper: Any = None,
        max_prob: ArrayLike | None = None,
        support: Any = None,
    ) -> None:
        given = {"targets": targets, "lower": lower, "upper": upper, "sigma": sigma}
        given = {name: value for name, value in given.items() if value is not None}
        if not given.keys() - {"sigma"}:
            raise ValueError("there are no constraints; give targets, lower or upper")
        names: Labels | None = None
        rows, count = None, None
        if isinstance(features, ExponentialModel):
            names = features._names_in("eta")
            count = features.dim
        elif isinstance(features, Model):
            raise TypeError(f"features must be an exponential family, not {features}")
        elif callable(features):
            if matched := by_name(features, given):
                features, names = matched, matched.names
            if support is not None and not isinstance(support, Model):
                rows = listed_rows(features, support)
        elif support is not None:
            raise ValueError(
                "support goes with one function that gives all the features; a table of features "
                "lists its own rows"
            )
        elif axes := labels_of(features):
            x, names, given = read_frame(features, given, cov is None and sigma is None)
            rows = Rows(Table(x), axes[0], names=names)
        else:
            rows = Rows(Table(as_matrix(features)))
        if names is None:
            names = names_from(given, count if rows is None else rows.table.shape[1])
        if rows is not None and callable(features) and rows.table.shape[1] != len(names):
            raise ValueError(f"features gives {rows.table.shape[1]} values, not {len(names)}")
        check_count(len(names))
        vars(self).update(
            _constraints=read_constraints(names, given, cov, alpha),
            _rows=rows,
            _function=features if callable(features) else None,
            _support=support,
            _max_prob=None if max_prob is None else _as_caps(max_prob, rows),
        )
        if rows is not None:
            self._caps(rows, None)

    @property
    def names(self) -> tuple[Hashable, ...]:
        """The features, in the order of all results: labels, (column, level) or positions."""
        return tuple(self._constraints.names)

    def residual(self, p: Any) -> Array:
        """Give each mean under p less its target, or less the nearest value within its bounds.

        Parameters
        ----------
        p : array_like, Point, SciPy distribution or MaxEntSolution
            Weights may have any total.

        Examples
        --------
        >>> ig.MixtureFamily(lambda x: x, 1, support=(0, np.inf)).residual(ig.Gamma()(3, 1))
        array([2.])
        """
        return self._constraints.misses(self._means(p))[: len(self.names)]

    def contains(self, p: Any, *, tolerance: float = 1e-8) -> bool:
        """Tell whether p meets the exact targets, the bounds and the caps. Noise excludes nothing.

        Parameters
        ----------
        p : array_like, Point, SciPy distribution or MaxEntSolution
        tolerance : float
            In standard deviations of each feature under p, and as a share of each cap.

        Examples
        --------
        >>> ig.MixtureFamily([0, 1, 2], 1).contains(ig.Categorical(3)([0.1, 0.8, 0.1]))
        True
        """
        tolerance = as_positive(tolerance, "tolerance")
        if (moments := self._moments(p)) is None:
            return False
        constraints, (means, sd, overflow) = self._constraints, moments
        leeway = tolerance * sd + constraints.goal.precision * abs(means)
        is_met = abs(constraints.misses(means)) <= leeway[constraints.columns]
        return bool((is_met | constraints.is_noisy).all() and overflow <= tolerance + 1e-15)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("mixture families are immutable")

    def __repr__(self) -> str:
        constraints, count = self._constraints, len(self._constraints.columns)
        parts = [
            f"{constraints.names[j]!r}: {constraints.stated(i, 6)}"
            for i, j in enumerate(constraints.columns[:_MAX_SHOWN])
        ] + [f"and {count - _MAX_SHOWN} more"] * (count > _MAX_SHOWN)
        source = self._function if isinstance(self._function, Model) else "a function"
        where = source if self._rows is None else f"{len(self._rows):,} rows"
        caps = "" if self._max_prob is None else f", max_prob={self._max_prob.max():.6g}"
        return f"MixtureFamily({where}, {{{', '.join(parts)}}}{caps})"

    def _placed(self, reference: Any) -> tuple[Rows | Space, Any]:
        """Give the support, which may depend on the reference, and the reference in plain form."""
        reference = plain(reference, self._rows)
        if reference is None and isinstance(self._function, ExponentialModel):
            reference = self._function._log_base
        if self._rows is not None:
            return self._rows, reference
        space = space_of(self._function, reference, self._support)
        count = space.table.shape[1] if isinstance(space, Rows) else space.count
        if count != len(self.names):
            raise ValueError(
                f"features gives {count} values for each observation, but targets and bounds "
                f"cover {len(self.names)}; give each feature a target or a bound"
            )
        if self._max_prob is not None and not isinstance(space, Rows):
            raise ValueError("max_prob needs a finite support; list its values in support")
        return space, reference

    def _on(self, rows: Rows) -> "MixtureFamily":
        """Keep to the rows that a reference has chosen."""
        if rows is self._rows:
            return self
        family = copy.copy(self)
        vars(family).update(_rows=rows)
        return family

    def _caps(self, rows: Rows, log_reference: Array | None) -> Array | None:
        if (caps := self._max_prob) is None:
            return None
        caps = rows.aligned(caps, "max_prob") if caps.ndim else np.full(len(rows), caps)
        check_caps(caps, log_reference)
        return caps

    def _means(self, p: Any) -> Array:
        if (moments := self._moments(p)) is None:
            raise ValueError("p has mass outside the support of the family")
        return moments.means

    def _moments(self, p: Any) -> Moments | None:
        """Give None if p has mass outside the support."""
        if p is None or callable(p):
            raise TypeError(f"p must be weights or a distribution, not {p!r}")
        if self._rows is None and is_seen_outside(plain(p, None), self._function, self._support):
            return None
        space, p = self._placed(p)
        if isinstance(space, Rows):
            return on_rows(p, space, self._caps(space, None))
        return of_density(p, space, self._function)


def _as_caps(max_prob: Any, rows: Rows | None) -> Array:
    caps = rows.aligned(max_prob, "max_prob") if rows and np.ndim(max_prob) else max_prob
    caps = inputs.as_floats(caps, "max_prob")
    inputs.require(caps >= 0, caps, "max_prob", "a probability")
    return np.array(np.minimum(caps, 1))
