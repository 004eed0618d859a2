"""Exponential families made from a user's statistic and base."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import expectation
from infogeo.core.domains import Domain
from infogeo.core.information import Information
from infogeo.core.manifold import Manifold
from infogeo.core.model import Model
from infogeo.core.natural import NaturalModel
from infogeo.core.point import State
from infogeo.core.probes import check_minimal
from infogeo.core.regions import dimension, region_of
from infogeo.families.bases import Base, as_base
from infogeo.families.cumulants import ByFormula, ByQuadrature, BySummation, Cumulants
from infogeo.families.natural_geometry import NaturalManifold
from infogeo.families.statistics import Trial, tried
from infogeo.numerics import Array, Shape, derivatives
from infogeo.numerics.quadrature import TOLERANCE


class ExponentialFamily(NaturalModel):
    """A home-made exponential family: p(x) = g(x) exp(S(x)·θ − ψ(θ)).

    ψ, η and F come by summation on a finite set, else by adaptive quadrature to 1e-9. The
    parameter is the vector ``theta``.

    Parameters
    ----------
    statistic : callable
        S. It takes n observations, shape (n, *event), and gives shape (n, dim). A list or a stack
        of dim arrays of shape (n,) serves too, as does one such array.
    base : optional
        g: a point; a SciPy distribution; a function that gives log g for n observations; an array
        of weights, one for each value in `support`; or, with no `support`, a sample. The default
        is g = 1.
    support : optional
        A tuple (low, high), whose ends may be infinite; a `range` or `integers`; a list of up to
        three of those, for a box; or an array of values. A distribution as `base` is cut to it.
    log_partition : callable, optional
        ψ for one θ of shape (dim,). η and F then come from its derivatives, to 1e-6 at worst, and
        a box may have any number of sides.
    names : sequence of str, optional
        Names for the entries of θ, which then are the parameters.
    start : array_like, optional
        A θ inside the domain, from which `from_eta` and `fit` search. By default one is guessed.

    Raises
    ------
    ValueError
        If the statistic is not minimal: some combination of its entries is constant.

    Examples
    --------
    >>> quartic = ig.ExponentialFamily(lambda x: [x**2, x**4], support=(-np.inf, np.inf))
    >>> quartic(theta=[0, -1]).eta
    array([0.33798912, 0.25      ])
    >>> die = ig.ExponentialFamily(lambda x: x, support=range(1, 7))
    >>> die.from_eta([4.5]).pdf([1, 6])
    array([0.05435317, 0.34749407])
    """

    _state_ndims = (1, 0, 1)
    _base: Base
    _trial: Trial
    _cumulants: Cumulants

    @np.errstate(all="ignore")
    def __init__(
        self,
        statistic: Callable[[Array], Any],
        base: Any = None,
        support: Any = None,
        *,
        log_partition: Callable[[Array], float] | None = None,
        names: Sequence[str] | None = None,
        start: ArrayLike | None = None,
    ) -> None:
        if not callable(statistic) or not (log_partition is None or callable(log_partition)):
            raise TypeError("statistic and log_partition must be functions")
        base = as_base(base, support)
        trial = tried(statistic, base)
        check_minimal(trial.table)
        self._set_up(base, trial, start, names, log_partition)

    def _set_up(
        self,
        base: Base,
        trial: Trial,
        start: ArrayLike | None,
        names: Sequence[str] | None = None,
        log_partition: Callable[[Array], float] | None = None,
        tolerance: float = TOLERANCE,
    ) -> None:
        """Record a statistic that has been tried, and is minimal."""
        statistic = trial.statistic.function
        vars(self).update(_base=base, _trial=trial)
        self._declare(trial.values.shape[-1], names, start)
        self._fix(_key=(statistic, base.key, base.support, log_partition, self._scalar_names))
        cumulants: Cumulants = ByQuadrature(
            trial.support, self._ingredients, self._combine, tolerance
        )
        if trial.is_listed:
            cumulants = BySummation(trial.x, trial.log_base, trial.values)
        if log_partition is None:
            region_of(base.support)  # which refuses too many dimensions
        else:
            cumulants = ByFormula(log_partition, cumulants, base.support)
        vars(self).update(_cumulants=cumulants)

    @property
    def support(self) -> Domain:
        """The set of possible observations."""
        return self._trial.support

    def __repr__(self) -> str:
        return f"{self._name}(dim={self.dim})"

    @property
    def _probes(self) -> tuple[Array, Array]:
        return self._trial.x, self._trial.values

    @property
    def _outposts(self) -> tuple[Array, Array]:
        *_, is_listed, x, log_base, values, _ = self._trial
        if is_listed:
            return super()._outposts
        chosen = np.r_[values.argmin(0), values.argmax(0), : len(x) : 1 + len(x) // 400]
        return values[chosen], log_base[chosen]

    def _statistic(self, x: Array) -> Array:
        return self._trial.statistic(x)

    def _log_base(self, x: Array) -> Array:
        return self._base.log_density(x)

    def _ingredients(self, x: Array) -> expectation.Rows:
        return [self._log_base(x), *np.moveaxis(self._statistic(x), -1, 0)]

    def _combine(self, theta: Array, rows: Array) -> tuple[Array, Array]:
        """Give log g + θ·S, and S along the first axis."""
        exponent = rows[0]
        for weight, row in zip(np.moveaxis(theta, -1, 0), rows[1:], strict=True):
            term = weight * row  # in which a weight of zero must leave out an overflow too
            exponent = exponent + (term if weight.all() else np.where(weight, term, 0))
        return np.where(rows[0] == -np.inf, -np.inf, exponent), rows[1:]

    def _state_of(self, theta: Array) -> State:
        psi, eta = np.full(theta.shape[:-1], np.inf), np.full(theta.shape, np.nan)
        is_finite = np.isfinite(theta).all(axis=-1)
        psi[is_finite], eta[is_finite] = self._cumulants.first(theta[is_finite])
        return theta, psi, eta

    def _hessian(self, theta: Array, eta: Array) -> Array:
        return self._cumulants.second(theta, eta)

    def _fisher(self, state: State) -> Array:
        theta, eta = (a.reshape(state[1].size, self.dim) for a in (state[0], state[2]))
        fisher, exists = np.full((*eta.shape, self.dim), np.nan), np.isfinite(eta).all(axis=-1)
        fisher[exists] = self._hessian(theta[exists], eta[exists])
        if (failed := exists & np.isnan(fisher).any(axis=(-2, -1))).any():
            expectation.refuse(failed.reshape(state[1].shape), "fisher")
        return fisher.reshape(*state[0].shape, self.dim)

    def _log_root_det(self, state: State) -> Array | None:
        table = self._cumulants
        return table.log_root_det(state[0]) if isinstance(table, BySummation) else None

    def _information(self, state: State) -> Information:
        scatter = {ByFormula: derivatives.TOLERANCE, ByQuadrature: TOLERANCE}.get(
            type(self._cumulants), 0.0
        )
        return super()._information(state)._replace(scatter=scatter)

    def _logpdf(self, state: State, x: Array) -> Array:
        return self._combine(state[0], np.array(self._ingredients(x)))[0] - state[1]

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        x = self._cumulants.sample(state[0].reshape(state[1].size, self.dim), shape[0], rng)
        return x.reshape(shape + self.support.shape)

    def _kl(self, p: State, q: State) -> Array:
        with np.errstate(all="ignore"):
            value = np.array(q[1] - p[1] - np.vecdot(q[0] - p[0], p[2]))
            if isinstance(self._cumulants, ByFormula):
                return self._kl_by_curvature(p, q, value)
            is_same = (p[0] == q[0]).all(axis=-1)
            close = ~(value > self._kl_floor(p) + self._kl_floor(q)) & ~is_same
            if close.any():
                value[close] = Model._kl(self, *(self._take(s, value.shape, close) for s in (p, q)))
        return np.where(is_same, 0.0, value)

    @property
    def _manifold(self) -> Manifold:
        is_differenced = isinstance(self._cumulants, ByFormula) and dimension(self.support) > 1
        return NaturalManifold(self, self._cumulants.jets, has_exact_eta=not is_differenced)

    def _kl_floor(self, state: State) -> Array:
        size = abs(state[1]) + abs(state[0] * state[2]).sum(axis=-1)
        return self._cumulants.least_kl + 2e-5 * size

    def _noise_floor(self, p: State, q: State) -> Array:
        size = np.vecdot(abs(q[0] - p[0]), np.nan_to_num(abs(p[2])))
        return 100 * expectation.NOISE_FLOOR * size**2

    def _log_ratio(self, p: State, q: State, x: Array) -> Array:
        """Give δ·(S − η_p) − KL. An error in that KL matters to divergences only as its square."""
        delta, centre = q[0] - p[0], np.nan_to_num(p[2])
        kl, by_slopes = q[1] - p[1] - np.vecdot(delta, centre), np.vecdot(delta, q[2] - p[2]) / 2
        is_rounding = abs(kl - by_slopes) < 1e-14 * (1 + abs(p[1]) + abs(q[1]))
        return np.vecdot(self._statistic(x) - centre, delta) - np.where(is_rounding, by_slopes, kl)
