"""Exponential families made from a user's statistic and base."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import expectation
from infogeo.core.domains import Domain
from infogeo.core.inputs import as_floats, show
from infogeo.core.model import Model
from infogeo.core.natural import NaturalModel
from infogeo.core.point import State
from infogeo.core.probes import check_minimal, probes
from infogeo.core.regions import listed_values, region_of
from infogeo.families.bases import Base, as_base
from infogeo.families.cumulants import ByFormula, ByQuadrature, BySummation, Cumulants
from infogeo.numerics import Array, Shape


class ExponentialFamily(NaturalModel):
    """A home-made exponential family: p(x) = g(x) exp(S(x)·θ − ψ(θ)).

    ψ, η and F come by summation on a finite set, else by adaptive quadrature to 1e-9. The
    parameter is the vector ``theta``.

    Parameters
    ----------
    statistic : callable
        S. It takes n observations, shape (n, *event), and gives shape (n, dim), or a list of dim
        arrays of shape (n,), or one such array.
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
    _function: Callable[[Array], Any]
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
        for name, function in {
            "statistic": statistic,
            "log_partition": log_partition or len,
        }.items():
            if not callable(function):
                raise TypeError(f"{name} must be a function, not {type(function).__name__}")
        vars(self).update(_function=statistic, _base=as_base(base, support))
        self._declare(self._probes[1].shape[-1], names, start)
        self._fix(_key=(statistic, self._base.key, self.support, log_partition, self._scalar_names))
        check_minimal(self._probes[1])
        cumulants: Cumulants = ByQuadrature(self.support, self._ingredients, self._combine)
        if self._is_listed:
            x, table = self._probes
            cumulants = BySummation(x, self._log_base(x), table)
        if log_partition is None:
            region_of(self.support)
        else:
            cumulants = ByFormula(log_partition, cumulants, self.support)
        vars(self).update(_cumulants=cumulants)

    @property
    def support(self) -> Domain:
        """The set of possible observations."""
        return self._base.support

    def __repr__(self) -> str:
        return f"{self._name}(dim={self.dim})"

    @cached_property
    def _is_listed(self) -> bool:
        return listed_values(self.support) is not None

    @cached_property
    def _probes(self) -> tuple[Array, Array]:
        x = listed_values(self.support) if self._is_listed else probes(self.support)
        assert x is not None
        log_base = self._log_base(x)
        x, log_base = x[log_base != -np.inf], log_base[log_base != -np.inf]
        if not len(x):
            raise ValueError("base is zero everywhere on the support")
        statistic = self._statistic(x)
        # Far out a function may overflow. Anywhere else that is a fault.
        is_finite = np.isfinite(statistic).all(axis=-1) & np.isfinite(log_base)
        is_fault = (
            ~is_finite if self._is_listed else np.isnan(statistic).any(-1) | np.isnan(log_base)
        )
        is_fault &= self._is_listed | (abs(x).reshape(len(x), -1).max(axis=-1) < 10)
        if is_fault.any() or not is_finite.any():
            i = is_fault.argmax()
            name, value = (
                ("statistic", statistic) if np.isfinite(log_base[i]) else ("base", log_base)
            )
            raise ValueError(
                f"{name} must be finite on the support, but at x = {show(x[i])} it gives "
                f"{show(value[i])}"
            )
        return x[is_finite], statistic[is_finite]

    @cached_property
    def _outposts(self) -> tuple[Array, Array]:
        x, statistic = self._probes
        if self._is_listed:
            return super()._outposts
        chosen = np.r_[statistic.argmin(0), statistic.argmax(0), : len(x) : 1 + len(x) // 400]
        return statistic[chosen], self._log_base(x[chosen])

    def _statistic(self, x: Array) -> Array:
        rows = x.reshape(-1, *self.support.shape)
        result = self._function(rows.copy())
        if (
            isinstance(result, list | tuple)
            and all(np.shape(r) in ((), rows.shape[:1]) for r in result)
            and any(map(np.ndim, result))
        ):
            result = np.stack(np.broadcast_arrays(*result), axis=-1)
        table = as_floats(result, "the result of statistic")
        if table.ndim not in (1, 2) or len(table) != len(rows):
            raise ValueError(
                f"statistic must give shape (n, dim) for n observations, but for {len(rows)} it "
                f"gave {table.shape}"
            )
        return table.reshape(*self.support.batch_shape(x), *table.shape[1:] or (1,))

    def _log_base(self, x: Array) -> Array:
        return self._base.log_density(x)

    def _ingredients(self, x: Array) -> expectation.Rows:
        return [self._log_base(x), *np.moveaxis(self._statistic(x), -1, 0)]

    def _combine(self, theta: Array, rows: Array) -> tuple[Array, Array]:
        """Give log g + θ·S, and S along the first axis."""
        exponent = rows[0]
        for weight, row in zip(np.moveaxis(theta, -1, 0), rows[1:], strict=True):
            exponent = exponent + (
                weight * row if weight.all() else np.where(weight, weight * row, 0)
            )
        return np.where(rows[0] == -np.inf, -np.inf, exponent), rows[1:]

    def _state_of(self, theta: Array) -> State:
        psi, eta = np.full(theta.shape[:-1], np.inf), np.full(theta.shape, np.nan)
        is_finite = np.isfinite(theta).all(axis=-1)
        psi[is_finite], eta[is_finite] = self._cumulants.first(theta[is_finite])
        return theta, psi, eta

    def _hessian(self, theta: Array, eta: Array) -> Array:
        return self._cumulants.second(theta, eta)

    def _fisher(self, state: State) -> Array:
        theta, eta = (a.reshape(-1, self.dim) for a in (state[0], state[2]))
        fisher, exists = np.full((*eta.shape, self.dim), np.nan), np.isfinite(eta).all(axis=-1)
        fisher[exists] = self._hessian(theta[exists], eta[exists])
        if (failed := exists & np.isnan(fisher).any(axis=(-2, -1))).any():
            expectation.refuse(failed.reshape(state[1].shape), "fisher")
        return fisher.reshape(*state[0].shape, self.dim)

    def _logpdf(self, state: State, x: Array) -> Array:
        return self._combine(state[0], np.array(self._ingredients(x)))[0] - state[1]

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        x = self._cumulants.sample(state[0].reshape(-1, self.dim), shape[0], rng)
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

    def _kl_floor(self, state: State) -> Array:
        size = abs(state[1]) + abs(state[0] * state[2]).sum(axis=-1)
        return self._cumulants.least_kl + 2e-5 * size

    def _noise_floor(self, p: State, q: State) -> Array:
        return (
            100
            * expectation.NOISE_FLOOR
            * np.vecdot(abs(q[0] - p[0]), np.nan_to_num(abs(p[2]))) ** 2
        )

    def _log_ratio(self, p: State, q: State, x: Array) -> Array:
        """Give δ·(S − η_p) − KL. An error in that KL matters to divergences only as its square."""
        delta, centre = q[0] - p[0], np.nan_to_num(p[2])
        kl, by_slopes = q[1] - p[1] - np.vecdot(delta, centre), np.vecdot(delta, q[2] - p[2]) / 2
        is_rounding = abs(kl - by_slopes) < 1e-14 * (1 + abs(p[1]) + abs(q[1]))
        return np.vecdot(self._statistic(x) - centre, delta) - np.where(is_rounding, by_slopes, kl)
