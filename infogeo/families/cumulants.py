"""The three ways to find ψ, η and F of a home-made family, for rows of θ."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from infogeo.core.domains import Domain, Symmetric
from infogeo.core.expectation import Integral, Rows
from infogeo.core.inputs import as_floats
from infogeo.core.regions import dimension
from infogeo.families.white_moments import WhiteMoments
from infogeo.numerics import Array, derivatives
from infogeo.numerics.arrays import softmax
from infogeo.numerics.jets import Jet, Jets, triangular_root
from infogeo.numerics.progress import progress
from infogeo.numerics.quadrature import MAX_AXES, TOLERANCE


class Cumulants(ABC):
    """Outside the domain ψ is inf. Whatever else is not found is NaN."""

    # KL is taken from ψ and η only above this, so that their error is a small part of it.
    least_kl: float

    @abstractmethod
    def first(self, theta: Array) -> tuple[Array, Array]:
        """Give ψ and η."""

    @abstractmethod
    def second(self, theta: Array, eta: Array) -> Array:
        """Give F."""

    @abstractmethod
    def jets(self) -> Jets:
        """Make the function for η, the root of F and the third cumulants, which geometry needs."""

    @abstractmethod
    def sample(self, theta: Array, n: int, rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True)
class BySummation(Cumulants):
    """On a finite set, with log g and S tabulated."""

    values: Array
    log_base: Array
    statistic: Array
    least_kl = 1e-4

    def _blocks(self, theta: Array, width: int) -> list[slice]:
        size = max(1, (1 << 18) // (len(self.values) * width))
        return [slice(start, start + size) for start in range(0, len(theta), size)]

    def _probs(self, theta: Array) -> tuple[Array, Array]:
        return softmax(self.log_base + theta @ self.statistic.T)

    def first(self, theta: Array) -> tuple[Array, Array]:
        psi, eta = np.empty(len(theta)), np.empty(theta.shape)
        for block in self._blocks(theta, 1):
            probs, psi[block] = self._probs(theta[block])
            eta[block] = probs @ self.statistic
        return psi, eta

    def second(self, theta: Array, eta: Array) -> Array:
        out = np.empty(theta.shape + theta.shape[-1:])
        for block in self._blocks(theta, theta.shape[-1]):
            centred = self.statistic - eta[block, None]
            centred *= np.sqrt(self._probs(theta[block])[0])[..., None]
            out[block] = centred.mT @ centred
        return out

    def _centred(self, theta: Array) -> tuple[Array, Array, Array]:
        """Give the probabilities, η and S − η. Near a vertex that needs the vertex as origin."""
        probs = self._probs(theta)[0]
        likeliest = self.statistic[probs.argmax(axis=-1)]
        centred = self.statistic - likeliest[:, None]
        shift = np.vecmat(probs, centred)
        return probs, likeliest + shift, centred - shift[:, None]

    def jets(self) -> Jets:
        return self._jet

    def _jet(self, theta: Array) -> Jet:
        eta, root = np.empty(theta.shape), np.empty(theta.shape + theta.shape[-1:])
        for block in self._blocks(theta, theta.shape[-1]):
            probs, eta[block], centred = self._centred(theta[block])
            root[block] = triangular_root(centred * np.sqrt(probs)[..., None])[1]
        return Jet(eta, root, partial(self._third, theta))

    def log_root_det(self, theta: Array) -> Array:
        """Give log √det F for any batch, also near a face, where F itself has lost it."""
        root = np.nan_to_num(self._jet(theta.reshape(-1, theta.shape[-1])).root)
        pivots = root.diagonal(0, -2, -1)
        is_rounding = pivots < 1e-14 * abs(root).max(axis=-2)
        return np.log(np.where(is_rounding, 0, pivots)).sum(axis=-1).reshape(theta.shape[:-1])

    def _third(self, theta: Array, inverse: Array) -> Array:
        d = theta.shape[-1]
        out = np.empty((len(theta), d, d, d))
        for block in self._blocks(theta, d):
            probs, _, centred = self._centred(theta[block])
            white = centred @ inverse[block]
            weighted = white * probs[..., None]
            for i in range(d):
                out[block, i] = (weighted * white[..., i, None]).mT @ white
        return out

    def sample(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        chosen = [rng.choice(len(self.values), n, p=self._probs(row)[0]) for row in theta]
        return self.values[np.array(chosen, np.intp).reshape(len(theta), n).T]


@dataclass(frozen=True)
class ByQuadrature(Cumulants):
    """On any region. `ingredients` of x are combined with θ into log g + θ·S, and into S."""

    support: Domain
    ingredients: Callable[[Array], Rows]
    combine: Callable[[Array, Array], tuple[Array, Array]]
    tolerance: float = TOLERANCE
    least_kl = 0.03

    def _integral(
        self, theta: Array, factors: Callable[[Array, Array], Rows], psi: Array | None = None
    ) -> Integral:
        def combine(index: tuple[Array, ...], rows: Array) -> tuple[Rows, Rows]:
            exponent, statistic = self.combine(theta[index], rows)
            return [exponent if psi is None else exponent - psi[index]], factors(
                index[0], statistic
            )

        return Integral(
            self.support, (len(theta),), lambda _, x: self.ingredients(x), combine, self.tolerance
        )

    def first(self, theta: Array) -> tuple[Array, Array]:
        psi, eta = self._integral(theta, lambda _, s: list(s)).values((1, theta.shape[-1]))
        is_found = np.isinf(psi[:, 0]) | ~np.isnan(eta).any(axis=-1)
        return np.where(is_found, psi[:, 0], np.nan), np.where(np.isinf(eta), np.nan, eta)

    def second(self, theta: Array, eta: Array) -> Array:
        first, second = np.triu_indices(theta.shape[-1])

        def products(rows: Array, statistic: Array) -> Rows:
            centred = statistic - np.moveaxis(eta[rows], -1, 0)
            return list(centred[first] * centred[second])

        _, means = self._integral(theta, products).values((1, len(first)))
        return Symmetric(theta.shape[-1]).unflatten(means)

    def jets(self) -> Jets:
        return WhiteMoments(self._integral)

    def sample(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        return self._integral(theta, lambda *_: []).sample(n, rng)


@dataclass(frozen=True)
class ByFormula(Cumulants):
    """From the user's ψ. A formula may be wrong, or finite outside the domain, so it is checked."""

    log_partition: Callable[[Array], float]
    direct: Cumulants
    support: Domain
    least_kl = 1e-4

    def _psi(self, theta: Array) -> float:
        try:
            result = self.log_partition(theta.copy())
        except (ValueError, ArithmeticError):  # as math.log does outside the domain
            return np.inf
        except TypeError as error:
            raise TypeError(
                f"log_partition must take θ as an array of shape {theta.shape}: {error}"
            ) from error
        value = as_floats(result, "the result of log_partition")
        if value.size != 1:
            raise ValueError(f"log_partition must give one number for one θ, not {value.shape}")
        return value.item() if np.isfinite(value) else np.inf

    def first(self, theta: Array) -> tuple[Array, Array]:
        psi, eta = np.array([self._psi(row) for row in theta]), np.full(theta.shape, np.nan)
        if dimension(self.support) == 1:
            direct, eta = self.direct.first(theta)
            psi[(psi == np.inf) & np.isfinite(direct)] = np.nan  # as (exp θ − 1)/θ is at 0
            psi[direct == np.inf] = np.inf
            if (is_off := abs(psi - direct) > 1e-7 * (1 + abs(direct))).any():
                i = is_off.argmax()
                raise ValueError(
                    f"log_partition gives {psi[i]} at θ = {theta[i]}, but with this base and "
                    f"support log ∫ g·exp(θ·S) is {direct[i]}"
                )
        eta[~(psi < np.inf)] = np.nan
        missing = np.flatnonzero((psi < np.inf) & np.isnan(eta).any(axis=-1))
        for i in progress(missing.tolist(), len(theta), "derivatives"):
            eta[i] = derivatives.gradient(self._psi, theta[i])
        return psi, eta

    def second(self, theta: Array, eta: Array) -> Array:
        rows = progress(range(len(theta)), len(theta), "derivatives")
        found = [derivatives.hessian(self._psi, theta[i]) for i in rows]
        return np.reshape(found, theta.shape + theta.shape[-1:])

    def jets(self) -> Jets:
        if dimension(self.support) > MAX_AXES:
            raise ValueError(
                "tangents, geodesics and curvature need more digits than differences of "
                f"log_partition have, and quadrature takes a box of at most {MAX_AXES} sides; for "
                "independent sides, use an ig.Product of families"
            )
        return self.direct.jets()

    def sample(self, theta: Array, n: int, rng: np.random.Generator) -> Array:
        return self.direct.sample(theta, n, rng)
