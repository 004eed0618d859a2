"""The posterior of one factor of a model: its peaks, its mass around them, and its moments."""

from contextlib import suppress
from functools import cached_property
from typing import NoReturn

import numpy as np

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.masses import LOOSEST, Mass
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.geometry.volume import Box
from infogeo.numerics import Array
from infogeo.numerics.arrays import outer
from infogeo.numerics.peaks import Lens, climb
from infogeo.projection.likelihoods import Likelihood

_STARTS = 8
_REMEDY = "give more data, or bounds"


class Factor:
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

    def _peaks(self, starts: list[Lens]) -> list[tuple[Lens, Array]]:
        climbs = (climb(self._cheap_height, lens, 0.5) for lens in starts)
        return [(lens, root) for lens, root, is_peak in climbs if is_peak]

    def _centred(self, starts: list[Lens]) -> Mass:
        """Climb from each start, and lay coordinates around the peak that has the most mass."""
        is_concave = isinstance(self.box.model, ExponentialModel)
        found = self._peaks(starts if self.is_slow or not is_concave else [])
        if found and not is_concave:
            found += self._peaks(self._around(*max(found, key=lambda p: self._log_mass(*p))))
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
        lens, tries = box.lens(), [lens.centre for lens in box.tries(4 if is_concave else 128)]
        if not is_concave:
            tries += [box.scan(), self._at_data(lens)]
        x = self._likeliest(np.concatenate(tries), 1 if is_concave else _STARTS)
        if not len(x):  # the model may have an effect only in a small region
            if box.mass is None:
                raise ValueError(
                    f"{box.model} is not identifiable, so it has no Jeffreys posterior"
                )
            t = np.random.default_rng(0).normal(size=(2000, box.model.dim))
            x = self._likeliest(box.mass.lens.place(t)[0], _STARTS)
        if not len(x):
            raise box.unusable()
        return [lens._replace(centre=centre) for centre in x]

    def _at_data(self, lens: Lens) -> Array:
        """Put each parameter that may be a location at some of the observations."""
        x = self.likelihood.x
        values = np.quantile(x, np.linspace(0, 1, 33), method="nearest") if x.ndim == 1 else []
        return np.where(lens.is_line, np.reshape(values, (-1, 1)), lens.centre)

    def _likeliest(self, x: Array, count: int) -> Array:
        """Choose starts among tries. On one axis, only one for each rise of the likelihood."""
        lens = self.box.lens()
        x = np.unique(x[((lens.low < x) & (x < lens.high)).all(axis=-1)], axis=0)
        heights = self._cheap_height(x, 0 * x)
        if x.shape[1] == 1 and count > 1:
            sides = np.pad(heights, 1, constant_values=-np.inf)
            is_top = (heights >= sides[:-2]) & (heights > sides[2:])
            x, heights, count = x[is_top], heights[is_top], 64
        x = x[np.argsort(-heights)[:64]]
        heights = self._height(x, lens.place(lens.locate(x))[1]) if len(x) else np.zeros(0)
        return x[np.argsort(-heights)][: min(np.isfinite(heights).sum(), count)]

    def _around(self, lens: Lens, root: Array) -> list[Lens]:
        """Start again at many distances from a peak, since its twins tend to lie near it."""
        steps = np.random.default_rng(0).normal(size=(512, len(root))) @ root.T
        x = lens.shifted(steps * np.geomspace(10, 1e5, len(steps))[:, None])[0]
        return [lens._replace(centre=centre) for centre in self._likeliest(x, _STARTS)]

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
