"""Circular complex normal vectors: `CenteredNormal` in twice the dimension, by z = x + iy."""

from functools import cached_property

import numpy as np

from infogeo.core.complex_domains import ComplexVectors, Hermitian, real_form
from infogeo.core.domains import Domain, Symmetric
from infogeo.core.exponential import ExponentialModel, Summary
from infogeo.core.inputs import as_count
from infogeo.core.point import State
from infogeo.families.centered_normal import CenteredNormal, is_singular, scatter
from infogeo.families.covariance_geometry import Covariances
from infogeo.numerics import Array, Shape, cholesky


class ComplexCenteredNormal(ExponentialModel):
    """Circular complex normal vectors: p(z) = exp(−zᴴ cov⁻¹ z) / det(π·cov), with cov = E zzᴴ.

    Observations and `cov` are complex, and the charts are real. S is the upper triangle of zzᴴ,
    row by row, with the real and then the imaginary part of each entry off the diagonal; η and
    the ``"params"`` chart are the same parts of the covariance. θ is those parts of −cov⁻¹,
    doubled off the diagonal, and ψ = log det(π·cov).

    Parameters
    ----------
    d : int
        The length of an observation.

    Examples
    --------
    >>> normal = ig.ComplexCenteredNormal(2)
    >>> normal.names
    ('cov[0, 0]', 'cov[0, 1].real', 'cov[0, 1].imag', 'cov[1, 1]')
    >>> ig.fit(normal, [[2, 2j], [2, 0]]).point.eta
    array([ 4.,  0., -2.,  2.])
    """

    d: int
    _chart_rules = CenteredNormal._chart_rules | {"eta": "E zzᴴ is positive definite"}
    # The covariance, and then the state of (x, y).
    _state_ndims = (2, *CenteredNormal._state_ndims)
    _base_is_affine = True
    _degeneracy = CenteredNormal._degeneracy
    _log_volume = np.inf
    _plain_chart = "eta"

    def __init__(self, d: int) -> None:
        self._fix(d=as_count(d, "d", 1))

    @cached_property
    def _real(self) -> CenteredNormal:
        return CenteredNormal(2 * self.d)

    @property
    def parameters(self) -> dict[str, Domain]:
        return {"cov": Hermitian(self.d)}

    @property
    def support(self) -> Domain:
        return ComplexVectors(self.d)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of the coordinates in the ``"params"`` chart."""
        domain = Hermitian(self.d)
        parts = zip(*np.divmod(domain.free_entries(), self.d), domain.is_imaginary(), strict=True)
        return tuple(
            f"cov[{i}, {j}]" + ("" if i == j else ".imag" if is_imaginary else ".real")
            for i, j, is_imaginary in parts
        )

    def _store(self, *params: Array) -> State:
        return params[0], *self._real._store(_real_form(params[0]) / 2)

    def _params(self, state: State) -> tuple[Array, ...]:
        return state[:1]

    def _further_checks(self, state: State) -> dict[str, Array]:
        return self._real._further_checks(state[1:])

    def _vector(self, real: Array) -> Array:
        """Give the coordinates of zzᴴ from those of the products of (x, y)."""
        products = 2 * _complex_form(Symmetric(2 * self.d).unflatten(real))
        return Hermitian(self.d).flatten(products)

    def _covector(self, real: Array) -> Array:
        """Restrict a gradient in the covariance of (x, y) to circular covariances."""
        weights = Hermitian(self.d).flatten(1 + 1j - np.eye(self.d) / 2)
        return weights * self._vector(real / self._real._covector(np.array(2.0)))

    def _from_real(self, state: State) -> State:
        return self._from_eta(self._vector(self._real._eta(state)))

    def _statistic(self, x: Array) -> Array:
        return self._vector(self._real._statistic(_parts(x)))

    def _log_partition(self, state: State) -> Array:
        return self._real._log_partition(state[1:])

    def _theta(self, state: State) -> Array:
        return self._covector(self._real._theta(state[1:]))

    def _eta(self, state: State) -> Array:
        return Hermitian(self.d).flatten(state[0])

    def _from_theta(self, theta: Array) -> State:
        form = _real_form(Hermitian(self.d).unflatten(theta) * (1 + np.eye(self.d)))
        return self._from_real(self._real._from_theta(self._real._covector(form)))

    def _from_eta(self, eta: Array) -> State:
        return self._store(Hermitian(self.d).unflatten(eta))

    def _summarise(self, x: Array, shares: Array | None) -> Summary:
        # Each observation spans two real directions, z and iz.
        cov = (scatter(_parts(x), shares) + scatter(_parts(1j * x), shares)) / 2
        return (self._vector(self._real._vector(cov)),)

    def _is_degenerate(self, summary: Summary) -> Array:
        return is_singular(_real_form(Hermitian(self.d).unflatten(summary[0])))

    def _logpdf(self, state: State, x: Array) -> Array:
        return self._real._logpdf(state[1:], _parts(x))

    def _sample(self, state: State, shape: Shape, rng: np.random.Generator) -> Array:
        parts = self._real._sample(state[1:], shape, rng)
        return parts[..., ::2] + 1j * parts[..., 1::2]

    def _entropy(self, state: State) -> Array:
        return self._real._entropy(state[1:])

    def _score(self, state: State, x: Array) -> Array:
        return self._covector(self._real._score(state[1:], _parts(x)))

    def _score_in(self, state: State, x: Array, chart: str) -> Array:
        return self._statistic(x) - self._eta(state) if chart == "theta" else self._score(state, x)

    def _fisher(self, state: State) -> Array:
        return self._covector(self._covector(self._real._fisher(state[1:])).mT)

    def _log_root_det(self, state: State) -> Array:
        return -self.d / 2 * (cholesky.log_det(state[2:]) + (self.d + 1) * np.log(2))

    def _inverse_fisher(self, state: State) -> Array:
        return self._vector(self._vector(self._real._inverse_fisher(state[1:])).mT)

    def _kl(self, p: State, q: State) -> Array:
        return self._real._kl(p[1:], q[1:])

    def _bhattacharyya(self, p: State, q: State, order: Array) -> Array:
        return self._real._bhattacharyya(p[1:], q[1:], order)

    def _jensen_shannon(self, p: State, q: State) -> Array:
        return self._real._jensen_shannon(p[1:], q[1:])

    def _e_geodesic(self, p: State, q: State, t: Array) -> State:
        return self._from_real(self._real._e_geodesic(p[1:], q[1:], t))

    @cached_property
    def _manifold(self) -> Covariances:
        return _CircularCovariances(self)


class _CircularCovariances(Covariances):
    """No geodesic of the real covariances leaves the circular ones, nor do their factors."""

    parts = 2

    def unpack(self, v: Array) -> Array:
        return _real_form(Hermitian(self.model.d).unflatten(v))

    def pack(self, matrix: Array) -> Array:
        return Hermitian(self.model.d).flatten(_complex_form(matrix))

    def store(self, cov: Array) -> State:
        return self.model._from_eta(self.pack(2 * cov))


# Each x lies next to its y, so that the real Cholesky factor is the complex one's real form.


def _parts(z: Array) -> Array:
    return np.ascontiguousarray(z, complex).view(float)


def _real_form(matrices: Array) -> Array:
    d = matrices.shape[-1]
    order = np.arange(2 * d).reshape(2, d).T.ravel()
    return real_form(matrices)[..., order[:, None], order]


def _complex_form(m: Array) -> Array:
    """Give the complex matrix whose real form is nearest to m."""
    real = m[..., ::2, ::2] / 2 + m[..., 1::2, 1::2] / 2
    return real + 1j * (m[..., 1::2, ::2] / 2 - m[..., ::2, 1::2] / 2)
