"""The first three cumulants by quadrature, of a statistic that is whitened so that none cancels."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from infogeo.core.expectation import Integral, Rows
from infogeo.numerics import Array, linear
from infogeo.numerics.arrays import outer
from infogeo.numerics.jets import Jet, triangular_root
from infogeo.numerics.quadrature import TOLERANCE

# Each pass whitens S by up to half of float64's digits.
_MAX_PASSES = 4
# Moments keep their digits once the density is normalised, and S is white, to within this factor.
_NEARLY = 4.0
# What was found at a θ this many standard errors away is a good start.
_NEAR = 1.5
# Panels pile up as θ drifts, so they serve only this many calls.
_MAX_REUSES = 40


@dataclass
class _Guess:
    """Rows of θ, with what is known so far of ψ, η, the root of F, and the panels."""

    theta: Array
    psi: Array
    eta: Array
    root: Array
    covers: Array
    reuses: int = 0


class WhiteMoments:
    """Gives the `Jet` at rows of θ. Solvers move little, so each call starts from the last."""

    def __init__(
        self, integral: Callable[[Array, Callable[[Array, Array], Rows], Array], Integral]
    ):
        self._integral = integral
        self._last: _Guess | None = None

    def __call__(self, theta: Array) -> Jet:
        self._last = guess = self._start(theta)
        count, d = theta.shape
        third, rows = np.full((count, d, d, d), np.nan), np.arange(count)
        is_found = np.zeros(count, bool)
        for passes in range(bool(guess.reuses), _MAX_PASSES):
            moments = self._moments(guess, rows, 3 if passes else 2)
            exists = np.isfinite(moments[0] + moments[1].sum(axis=1) + moments[2].sum(axis=(1, 2)))
            rows, log_mass, mean, second, *raw = (a[exists] for a in (rows, *moments))
            cov, sizes = second - outer(mean, mean), np.sqrt(np.diagonal(second, 0, 1, 2))
            variances, axes = np.linalg.eigh(np.nan_to_num(cov / outer(sizes, sizes)))
            scaled = np.sqrt(variances.clip(1e-15))[..., None] * axes.mT * sizes[:, None]
            change = triangular_root(scaled)[1]
            guess.psi[rows] += log_mass
            guess.eta[rows] += np.vecmat(mean, guess.root[rows])
            guess.root[rows] = change @ guess.root[rows]
            if raw:
                logs = np.c_[log_mass, np.log(sizes), np.log(variances) / 2]
                is_white = (abs(logs) < np.log(_NEARLY)).all(axis=-1)
                central = _central_third(mean, cov, raw[0])[is_white]
                third[rows[is_white]] = _transformed(central, np.linalg.inv(change[is_white]))
                is_found[rows[is_white]] = True
            if not len(rows := rows[~is_found[rows] & np.isfinite(change).all(axis=(1, 2))]):
                break
        guess.root[~is_found] = np.nan
        return Jet(guess.eta, guess.root, lambda _: third)

    def _start(self, theta: Array) -> _Guess:
        last, (count, d) = self._last, theta.shape
        if last is not None and last.theta.shape == theta.shape and last.reuses < _MAX_REUSES:
            move = np.matvec(last.root, theta - last.theta)
            if ((span := linear.length(move)) < _NEAR).all():
                psi = last.psi + np.vecdot(last.eta, theta - last.theta) + span**2 / 2
                eta = last.eta + np.vecmat(move, last.root)
                return _Guess(theta, psi, eta, last.root.copy(), last.covers, last.reuses + 1)
        identities = np.tile(np.eye(d), (count, 1, 1))
        return _Guess(theta, np.zeros(count), 0 * theta, identities, np.full(count, None))

    def _moments(self, guess: _Guess, rows: Array, order: int) -> list[Array]:
        """Give the log of the mass, and the moments of the whitened statistic up to an order."""
        eta, inverse, covers = guess.eta[rows], np.linalg.inv(guess.root[rows]), guess.covers[rows]
        d, orders = eta.shape[-1], range(1, order + 1)
        entries = [entry for k in orders for entry in combinations_with_replacement(range(d), k)]

        def products(at: Array, statistic: Array) -> Rows:
            centred = statistic - np.moveaxis(eta[at], -1, 0)
            found: dict[tuple[int, ...], Array] = {
                (j,): np.sum([centred[i] * inverse[at, i, j] for i in range(j + 1)], axis=0)
                for j in range(d)
            }
            for entry in entries[d:]:
                found[entry] = found[entry[:-1]] * found[entry[-1:]]
            return list(found.values())

        # The first pass is of S as it is, whose moments have no known size.
        floor = TOLERANCE if order > 2 else 0.0
        integral = self._integral(guess.theta[rows], products, guess.psi[rows])
        logs, means = integral.values((1, len(entries)), (floor,), covers)
        guess.covers[rows] = covers
        columns = {entry: column for column, entry in enumerate(entries)}
        places = (
            np.reshape([columns[tuple(sorted(at))] for at in np.ndindex(shape)], shape)
            for shape in ((d,) * k for k in orders)
        )
        return [logs[:, 0], *(means[:, place] for place in places)]


def _central_third(mean: Array, cov: Array, raw: Array) -> Array:
    part = mean[:, :, None, None] * (cov + outer(mean, mean) / 3)[:, None]
    return raw - part - part.swapaxes(1, 2) - part.swapaxes(1, 3)


def _transformed(third: Array, matrix: Array) -> Array:
    for _ in range(3):
        third = np.moveaxis(third @ matrix[:, None], -1, 1)
    return third
