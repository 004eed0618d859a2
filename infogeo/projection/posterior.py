"""Posteriors under Jeffreys' prior, and their evidence."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.labels import AxisLabels, as_named, as_weights, event_labels
from infogeo.core.masses import LOOSEST, Mass
from infogeo.core.model import Model, factors_of
from infogeo.core.point import Point, State, defined
from infogeo.core.supports import Joined
from infogeo.errors import ConvergenceError
from infogeo.geometry.volume import Box, element, in_chart
from infogeo.numerics import Array
from infogeo.numerics.arrays import average, block_diagonal, outer
from infogeo.numerics.peaks import Lens, climb
from infogeo.numerics.quadrature import MAX_AXES
from infogeo.projection.fit import fit

if TYPE_CHECKING:
    from infogeo.projection.jeffreys import JeffreysPrior

_ROUNDING = 2e-16
_REMEDY = "give more data, or bounds"


class OnModel(ABC):
    """A distribution on the points of a model, under which its factors are independent."""

    def __init__(self, model: Model, boxes: Sequence[Box], labels: AxisLabels) -> None:
        self.model, self._boxes, self._labels = model, boxes, labels

    @abstractmethod
    def _log_density(self, state: State, chart: str) -> Array: ...

    @abstractmethod
    def _draw(self, n: int, rng: np.random.Generator) -> list[State]: ...

    def _log_element(self, state: State, chart: str) -> Array:
        total = np.zeros(())
        for box, (model, part) in zip(self._boxes, factors_of(self.model, state), strict=True):
            logs = in_chart(model, part, element(model, part)[0], chart)
            total = total + np.where(box.contains(model._coords(part, "params")), logs, -np.inf)
        return total

    def logpdf(self, p: Point, chart: str = "params") -> Array:
        """Give the log-density of the coordinates of p in a chart; −inf outside the bounds.

        For a prior that is not normalised (see `is_normalized`) it is log √det F itself.

        Examples
        --------
        >>> model = ig.Exponential()
        >>> ig.jeffreys_prior(model, {"rate": (1, np.e)}).pdf(model(rate=[2, 4]))
        array([0.5, 0. ])
        """
        self.model._check_member(p, "p")
        inputs.check_choice(chart, "chart", self.model.charts)
        state = p._ordered_by(dict(self._labels), "p")._state
        with np.errstate(all="ignore"):
            return defined(np.asarray(self._log_density(state, chart)), "logpdf")

    def pdf(self, p: Point, chart: str = "params") -> Array:
        """Give the exponential of `logpdf`."""
        with np.errstate(over="ignore"):
            return np.exp(self.logpdf(p, chart))

    @np.errstate(all="ignore")
    def sample(self, n: int, *, rng: np.random.Generator | int | None = None) -> Point:
        """Draw a batch of n independent points.

        Examples
        --------
        >>> ig.jeffreys_prior(ig.Categorical(3)).sample(10, rng=0).batch_shape
        (10,)
        """
        states = self._draw(n := inputs.as_count(n, "n", 0), np.random.default_rng(rng))
        return Point(self.model, tuple(chain(*states)), (n,), self._labels)


class Likelihood:
    """The log-likelihood less `offset`, with its rounding, for a model that is no product."""

    def __init__(self, model: Model, x: Array, weights: Array) -> None:
        self.model, self.n, self.offset = model, weights.sum(), 0.0
        self.peak: State | None = None
        self.mean: Array | None = None
        if isinstance(model, ExponentialModel):
            log_base = model._log_base(x)
            inputs.require(np.isfinite(log_base), x, "data", f"inside the support of {model}")
            with suppress(ValueError, ConvergenceError):
                estimate = fit(model, x, weights=weights)
                self.peak, self.offset = estimate.point._state, float(estimate.loglik)
            if self.peak and model._kl_floor(self.peak) > 0:  # its small KL takes a quadrature
                self.mean = average(model._statistic(x), weights / self.n)
                self.offset = float(weights @ log_base)
        if self.peak is None:
            self.x, rows = np.unique(x, return_inverse=True) if x.ndim == 1 else (x.copy(), None)
            self.weights = weights.copy() if rows is None else np.bincount(rows, weights)

    def __call__(self, state: State) -> tuple[Array, Array]:
        model = self.model
        if self.mean is not None:
            assert isinstance(model, ExponentialModel)
            linear, psi = model._theta(state) @ self.mean, model._log_partition(state)
            return self.n * (linear - psi), _ROUNDING * self.n * (abs(linear) + abs(psi))
        if self.peak is not None:
            return -self.n * model._kl(self.peak, state), np.zeros(())
        shape = model._batch_shape(state)
        count, size = int(np.prod(shape)), max(1, (1 << 18) // self.x.size)
        sums = np.empty((2, count))
        for start in range(0, count, size):
            rows = np.arange(start, min(start + size, count))
            part = model._take(state, shape, np.unravel_index(rows, shape)) if shape else state
            terms = model._logpdf(part, self.x[:, None])
            sums[:, rows] = self.weights @ terms, self.weights @ np.nan_to_num(abs(terms), posinf=0)
        return sums[0].reshape(shape), _ROUNDING * sums[1].reshape(shape)


@np.errstate(all="ignore")
def likelihoods(
    prior: OnModel, data: ArrayLike, weights: ArrayLike | None
) -> tuple[list[Likelihood], AxisLabels]:
    """Read data, and give the likelihood of each factor."""
    for box in prior._boxes:
        box.meet()
    model, labels = prior.model, AxisLabels()
    x = model.support.checked(model.support.convert(data, "data", labels), "data")
    if len(shape := model.support.batch_shape(x)) > 1 or shape == (0,):
        raise ValueError(
            f"data must have observations of shape {model.support.shape} along its first axis, "
            f"or be one of them, but has shape {x.shape}"
        )
    x, table = (x, data) if shape else (x[None], None)
    weights = np.ones(len(x)) if weights is None else as_weights(weights, "weights", table, len(x))

    def split(model: Model, x: Array) -> Iterator[Likelihood]:
        parts = [factor for factor, _ in model._each(())]
        if parts[0] is model:
            yield Likelihood(model, x, weights[weights > 0])
            return
        assert isinstance(model.support, Joined)
        for factor, piece in zip(parts, model.support.split(x), strict=True):
            yield from split(factor, piece)

    return list(split(model, x[weights > 0])), event_labels(labels)


@dataclass(frozen=True)
class LogPosterior:
    """What `JeffreysPrior.log_posterior` gives."""

    model: Model
    boxes: Sequence[Box]
    likelihoods: Sequence[Likelihood]

    @np.errstate(all="ignore")
    def __call__(self, coords: ArrayLike) -> Array:
        x = np.array(as_named(coords, "coords", self.model.names, {}), ndmin=1)
        if x.shape[-1] != self.model.dim:
            raise ValueError(f"coords must have shape (..., {self.model.dim}), not {x.shape}")
        rest, total = x.reshape(-1, self.model.dim), np.zeros(x.size // self.model.dim)
        for box, likelihood in zip(self.boxes, self.likelihoods, strict=True):
            own, rest = rest[:, : box.model.dim], rest[:, box.model.dim :]
            total[~box.contains(own) | ~np.isfinite(own).all(axis=-1)] = -np.inf
            if len(rows := np.flatnonzero(total != -np.inf)):
                total[rows] += self._term(box, likelihood, own[rows])
        return defined(total.reshape(x.shape[:-1]), "the log-posterior")

    def _term(self, box: Box, likelihood: Likelihood, x: Array) -> Array:
        """Take a point where the likelihood fails as outside the domain, but pass on F's errors."""
        try:
            loglik, logs, _ = box.evaluate(box.model._from_coords(x, "params"), -np.inf, likelihood)
        except ValueError:
            terms, works = np.full(len(x), -np.inf), box(x, np.inf, likelihood)[0] > -np.inf
            if works.all():
                raise
            if works.any():
                terms[works] = self._term(box, likelihood, x[works])
            return terms
        return np.where(loglik > -np.inf, loglik + logs + likelihood.offset, -np.inf)


class _Factor:
    """The posterior of one factor. It is a `Density`."""

    def __init__(self, box: Box, likelihood: Likelihood, start: State | None) -> None:
        model = box.model
        self.in_params, self.likelihood, self.is_slow = box, likelihood, box.is_slow
        # Logits keep the digits of a probability near 1.
        is_logits = box.known_volume not in (None, np.inf)
        self.box = Box(model, box.ends, "theta") if is_logits else box
        starts = self._starts(start or likelihood.peak)
        self.mass = self._centred(starts)
        with suppress(ConvergenceError):
            _ = self.mass.total
        if (summit := self.mass.summit[1]) is not self.mass.lens.centre:
            self.mass = self._centred([starts[0]._replace(centre=summit), *starts])

    def _centred(self, starts: list[Lens]) -> Mass:
        """Climb from each start, and lay coordinates around the peak that has the most mass."""
        climbs = (climb(self._cheap_height, lens, 0.5) for lens in starts if self.is_slow)
        found = [(lens, root) for lens, root, is_peak in climbs if is_peak]
        log_masses = np.array([self._log_mass(*peak) for peak in found])
        if not np.isfinite(log_masses).any():
            lens, root, is_peak = climb(self._height, starts[0], 0.5)
            found, log_masses = [(lens, root)], np.zeros(1)
            if not is_peak:
                self._refuse(lens)
        order = np.argsort(-log_masses)
        lens, root = found[order[0]]
        widths = 6 * np.hypot.reduce(abs(root), axis=1)
        lens = lens._replace(focus=np.where(lens.is_line, widths, np.minimum(1, widths)))
        frame = np.asarray(np.linalg.qr((3 * root / lens.focus[:, None]).T, mode="r")).T
        if not abs(frame.diagonal()).min() > 1e-15:
            self._refuse(lens)
        peaks = [lens.centre]
        for i in order[log_masses[order] > log_masses[order[0]] - 30]:
            x = found[i][0].centre
            steps = np.linalg.solve(frame, (lens.locate(np.array(peaks)) - lens.locate(x)).T)
            peaks += [x] * bool(abs(steps).max(axis=0).min() > 1)
        mass = Mass(self, lens, frame, peaks[1:])
        if not mass.noise < 3 * LOOSEST:
            self._refuse(lens)
        if mass.diverges():
            raise ValueError(f"the posterior on {self.box.model} is improper; {_REMEDY}")
        return mass

    def _refuse(self, lens: Lens) -> NoReturn:
        raise ValueError(
            f"the posterior on {self.box.model} is improper, or else too narrow for float64 or "
            f"piled on an undeclared edge: it rises towards {inputs.show(self.params(lens.centre))}"
            f"; {_REMEDY}"
        )

    def __call__(self, x: Array, least: Array | float = -np.inf) -> Array:
        return self.box(x, least, self.likelihood)

    def params(self, x: Array) -> Array:
        box = self.box
        is_plain = box.chart == "params" and not (box.is_simplex or box.is_pair)
        return x if is_plain else box.model._coords(box.state(x), "params")

    def _height(self, x: Array, log_slopes: Array) -> Array:
        return self(x)[:2].sum(axis=0) + log_slopes.sum(axis=-1)

    def _cheap_height(self, x: Array, log_slopes: Array) -> Array:
        """Leave out F, which hardly moves a peak that the likelihood makes."""
        loglik, _, noise = self(x, np.inf)
        return np.where(noise < np.inf, loglik, -np.inf) + log_slopes.sum(axis=-1)

    def _log_mass(self, lens: Lens, root: Array) -> float:
        top = self._height(*lens.shifted(np.zeros((1, len(root)))))[0]
        return np.nan_to_num(top + np.linalg.slogdet(root).logabsdet, nan=-np.inf)

    def _starts(self, near: State | None) -> list[Lens]:
        """Start at the fit, or else at the likeliest of many tries: there may be many peaks."""
        box = self.box
        if near is not None:
            lens = box.lens(box.model._coords(near, box.chart))
            if np.isfinite(self(lens.centre[None])[:2]).all():
                return [lens]
        is_concave = isinstance(box.model, ExponentialModel)
        x = np.concatenate([lens.centre for lens in box.tries(4 if is_concave else 128)])
        lens = box.lens()
        x = x[((lens.low < x) & (x < lens.high)).all(axis=-1)]
        x = x[np.argsort(-self._cheap_height(x, 0 * x))[:64]]
        heights = self._height(x, lens.place(lens.locate(x))[1])
        x = x[np.argsort(-heights)][: min(np.isfinite(heights).sum(), 1 if is_concave else 6)]
        if not len(x) and box.mass is None:
            raise ValueError(f"{box.model} is not identifiable, so it has no Jeffreys posterior")
        if not len(x):
            raise box.unusable()
        return [lens._replace(centre=centre) for centre in x]

    @cached_property
    @np.errstate(all="ignore")
    def moments(self) -> tuple[Array, Array, Array]:
        """The means, the standard deviations and the covariance."""
        lens, dim = self.mass.lens, self.mass.dim
        centre, (first, second) = self.params(lens.centre), np.triu_indices(dim)
        units = abs(self.params(lens.place(self.mass.frame.T / 3)[0]) - centre).max(axis=0)

        def powers(x: Array) -> list[Array]:
            steps = np.moveaxis((self.params(x) - centre) / units, -1, 0)
            return [*steps, *(steps[first] * steps[second])]

        means = self.mass.means(powers, self.in_params.is_bounded)
        shift, cov = means[:dim], np.empty((dim, dim))
        cov[first, second] = cov[second, first] = means[dim:]
        cov = np.where(np.isinf(cov), np.inf, cov - outer(shift, shift))
        sd = np.sqrt(cov.diagonal())
        sign = np.where(np.isinf(shift) & np.isfinite(lens.high), -1, 1)
        return centre + sign * units * shift, units * sd, cov * outer(units, units)

    @np.errstate(all="ignore")
    def mode(self) -> State:
        """Climb the density of the parameters themselves, to their ends if it leads there."""
        box = self.in_params

        def height(x: Array, _: Array) -> Array:
            return box(x, -np.inf, self.likelihood)[:2].sum(axis=0) - box.placed(x)[1]

        start = self.mass.lens if box is self.box else box.lens(self.params(self.mass.lens.centre))
        step = max(1e-4, self.mass.noise ** (1 / 3))
        lens, _, is_peak = climb(height, start, step)
        x, ends = lens.centre, np.where(lens.centre < start.centre, lens.low, lens.high)
        snapped = np.where(abs(x - ends) < 1e-7 * abs(start.centre - ends), ends, x)
        first, *last = height(np.array([start.centre, x, snapped]), x)
        if box.model.dim > 1 and not (is_peak and np.fmax(*last) < first + 50):
            raise ValueError("the posterior has no mode: its density is infinite on a boundary")
        return box.state(snapped if box.model._is_valid(box.state(snapped)) else x)


class Posterior(OnModel):
    """The result of `JeffreysPrior.posterior`. Arrays follow ``model.names``.

    Attributes
    ----------
    prior : JeffreysPrior
    log_integral : float
        log ∫ likelihood·√det F, which needs no proper prior.
    error : float
        An estimate of the relative error of that integral.

    Examples
    --------
    >>> posterior = ig.jeffreys_prior(ig.Bernoulli()).posterior([1, 0], weights=[7, 2])
    >>> print(posterior)
    Jeffreys posterior on Bernoulli() from 9 observations
                  mean          sd
    prob          0.75       0.131
    >>> print(f"{posterior.log_evidence:.6f}")
    -6.127510
    """

    @np.errstate(all="ignore")
    def __init__(
        self, prior: JeffreysPrior, parts: Sequence[Likelihood], labels: AxisLabels, start: Any
    ) -> None:
        super().__init__(model := prior.model, prior._boxes, labels)
        if max(box.model.dim for box in self._boxes) > MAX_AXES:
            raise ValueError(
                f"a posterior needs quadrature, which takes at most {MAX_AXES} parameters, but "
                f"{model} has {model.dim}; give prior.log_posterior(data) to a sampler"
            )
        if start is not None:
            start = model(**start) if isinstance(start, Mapping) else start
            model._check_member(start, "start")
            if start.batch_shape:
                raise ValueError(f"start must be one point, not a batch of {start.batch_shape}")
        starts = (state for _, state in factors_of(model, start._state if start else ()))
        self.prior, self._factors = prior, list(map(_Factor, self._boxes, parts, starts))
        totals = np.sum([factor.mass.total for factor in self._factors], axis=0)
        self._log_mass, self.error = totals.tolist()
        self.log_integral = float(self._log_mass + sum(part.offset for part in parts))

    @property
    def log_evidence(self) -> float:
        """Log ∫ likelihood·prior. It is refused if the prior is improper."""
        if not self.prior.is_proper:
            raise ValueError(
                "the prior is improper, so the evidence has an arbitrary factor and cannot compare "
                "models; give bounds, or take log_integral, which leaves the prior as √det F"
            )
        return self.log_integral - self.prior.log_volume

    @property
    def evidence(self) -> float:
        """The probability, or the density, of the data: the exponential of `log_evidence`."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_evidence))

    @property
    def mean(self) -> Array:
        """The mean of the parameters; infinite where it diverges."""
        return np.concatenate([factor.moments[0] for factor in self._factors])

    @property
    def sd(self) -> Array:
        """The standard deviations; inf where they diverge."""
        return np.concatenate([factor.moments[1] for factor in self._factors])

    @property
    def cov(self) -> Array:
        """The covariance matrix; inf where an entry diverges."""
        return block_diagonal([factor.moments[2] for factor in self._factors])

    @cached_property
    def mode(self) -> Point:
        """The peak of the density of the parameters, uphill from its bulk. Other charts differ."""
        return Point(self.model, tuple(chain(*(f.mode() for f in self._factors))), (), self._labels)

    def _log_density(self, state: State, chart: str) -> Array:
        pairs = zip(self._factors, factors_of(self.model, state), strict=True)
        loglik = sum(factor.likelihood(part)[0] for factor, (_, part) in pairs)
        total = loglik + self._log_element(state, chart) - self._log_mass
        return np.where(loglik == -np.inf, -np.inf, total)

    def _draw(self, n: int, rng: np.random.Generator) -> list[State]:
        return [factor.box.state(factor.mass.sample(n, rng)) for factor in self._factors]

    def __repr__(self) -> str:
        n, width = self._factors[0].likelihood.n, max(map(len, self.model.names))
        rows = zip(self.model.names, self.mean, self.sd, strict=True)
        lines = [f"{name:{width}}  {mean:12.6g}{sd:12.3g}" for name, mean, sd in rows]
        heading = f"Jeffreys posterior on {self.model} from {n:.15g} observations"
        return "\n".join([heading, f"{'':{width}}  {'mean':>12}{'sd':>12}", *lines])
