"""Tests of a user's model, by identities that every regular model obeys."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from textwrap import fill

import numpy as np

from infogeo.core.boxes import sides_of
from infogeo.core.point import Point, check_point
from infogeo.core.regions import dimension
from infogeo.errors import ConvergenceError
from infogeo.models import density_integrals
from infogeo.models.density import DensityModel
from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.jacobians import jacobian
from infogeo.numerics.quadrature import MAX_AXES

_TOLERANCE = 1e-3
_TITLES = "normalisation", "mean score", "two forms of F"


@dataclass(frozen=True, repr=False)
class ModelCheck:
    """What `check_model` found. It is true if the model passed.

    Attributes
    ----------
    normalisation, mean_score, two_forms : float
        |∫p − 1|; the largest |E score|/√F; and the largest relative gap between the two forms of
        vᵀF v. The first two are 0 where the library supplies the density. Each is NaN if a fault
        kept it from being found.
    faults : tuple of str

    Examples
    --------
    >>> careless = ig.DensityModel(lambda x, rate: -rate * x, ["rate"], (0, np.inf))
    >>> check = ig.check_model(careless(rate=1))
    >>> print(check.ok, f"{check.mean_score:.3f}")
    False 0.707
    """

    normalisation: float
    mean_score: float
    two_forms: float
    faults: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether there is no fault."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        gaps = zip(_TITLES, (self.normalisation, self.mean_score, self.two_forms), strict=True)
        lines = [f"{t:16}{'not found' if np.isnan(g) else f'off by {g:.2g}'}" for t, g in gaps]
        return "\n".join([*lines, *([fill(f"FAULT: {f}", 80) for f in self.faults] or ["passed"])])


def check_model(p: Point) -> ModelCheck:
    """Test a model at one point: ∫p = 1, E[score] = 0, and E[score·scoreᵀ] = −E[∇² log p].

    The second form of F uses no supplied derivative, so it tests those too. A gap is a fault if it
    passes 1e-3 by more than its numerical error. Faults are reported, not raised.

    Examples
    --------
    >>> t = np.arange(5)
    >>> model = ig.GaussianModel(lambda a: a**2 * t, 1, ["a"], jacobian=lambda a: a * t)
    >>> ig.check_model(model(a=3))
    normalisation   off by 0
    mean score      off by 0
    two forms of F  off by 0.75
    FAULT: along a, F is 270 from the scores but 1080 from the curvature of log p: a
    supplied derivative or sampler is wrong, or the model is not regular
    """
    check_point(p, "p")
    if p.batch_shape:
        raise ValueError(f"p must be one point, not a batch of shape {p.batch_shape}")
    gaps, faults = np.full(3, np.nan), list[str]()
    try:
        with np.errstate(all="ignore"):
            gaps[:2] = _first_moments(p)
            gaps[2], faults = _two_forms(p)
    except (ValueError, ConvergenceError) as error:
        faults = [str(error)]
    return ModelCheck(*gaps.tolist(), tuple(faults))  # type: ignore[call-arg]


def _first_moments(p: Point) -> tuple[float, float]:
    """Measure the first two gaps. F itself is refused where they are too wide."""
    if not isinstance(p.model, DensityModel):
        return 0.0, 0.0
    tally = p.model._tally(p.coords()[None])
    drifts = abs(tally.mean) / length(tally.root.mT) / np.sqrt(tally.mass)
    return abs(tally.mass[0] - 1), np.nan_to_num(drifts).max()


def _two_forms(p: Point) -> tuple[float, list[str]]:
    """Compare vᵀF v with the squared slope of √(2·KL), along each axis and each pair of them."""
    model, centre = p.model, p.coords()
    root, floors, scatter = found = model._information(p._state)
    sizes, fisher = length(root.T), found.matrix
    units = np.where(sizes > 3 * floors, 1 / sizes, np.where(centre, abs(centre), 1))
    pairs = list(itertools.combinations_with_replacement(range(model.dim), 2))
    moves = np.zeros((len(pairs), model.dim))
    for move, (i, j) in zip(moves, pairs, strict=True):
        move[j], move[i] = np.copysign(units[j], fisher[i, j]), units[i]
    divergence = _divergence_from(p)

    def change(steps: Array, owners: Array) -> Array:
        rows = centre + steps * moves[owners]
        return (np.sign(steps) * np.sqrt(2 * np.array([divergence(row) for row in rows])))[:, None]

    start, ends = np.zeros((len(pairs), 1)), np.array([[-np.inf], [np.inf]])
    slopes, errors, _ = jacobian(change, start, ends, start[..., None] + 1, start + 1e-4)
    each, first = slopes[:, 0, 0] ** 2, length(moves @ root.T) ** 2
    second, count = each.mean(axis=-1), each.shape[-1]
    larger = np.maximum(np.maximum(first, second), 1e-6)
    gaps = abs(first - second) / larger
    blur = 2 * (errors[:, 0, 0] + abs(moves) @ floors) / np.sqrt(larger)
    blur += scatter + each.std(axis=-1) / np.sqrt(count) / larger
    worst = np.argmax(np.nan_to_num(gaps - 5 * blur, nan=-np.inf))
    i, j = pairs[worst]
    along, unit = " and ".join(dict.fromkeys([model.names[i], model.names[j]])), units[i] ** 2
    if not (blur[[i == j for i, j in pairs]] < 0.05).all():
        return np.nan, ["the curvature of log p cannot be found: it is too noisy, or not smooth"]
    fault = (
        f"along {along}, F is {first[worst] / unit:.4g} from the scores but "
        f"{second[worst] / unit:.4g} from the curvature of log p: a supplied derivative or sampler "
        "is wrong, or the model is not regular"
    )
    return np.nanmax(gaps), [fault] * bool(gaps[worst] > _TOLERANCE + 5 * blur[worst])


def _divergence_from(p: Point) -> Callable[[Array], Array]:
    """Make the function that gives KL(p, ·), or its curved part in each of some sets of draws."""
    model, centre, axes = p.model, p.coords(), dimension(p.model.support)
    x, sides = None, sides_of(model.support)
    is_smooth = sides and not any(side.integer for side in sides)
    # On several axes, so many quadratures would take too long.
    if isinstance(model, DensityModel) and axes > (1 if is_smooth else MAX_AXES):
        x, log_weights = density_integrals._draws(model, centre, model._set_size)
        logs = p.logpdf(x)
        weights = np.ones(logs.shape) if log_weights is None else np.exp(log_weights + logs)

    def divergence(row: Array) -> Array:
        with contextlib.suppress(ValueError, ConvergenceError):  # the step left the model
            if x is None:
                return np.atleast_1d(model._kl(p._state, model.from_coords(row)._state))
            ends = model.from_coords(np.array([row, 2 * centre - row])[:, None, None])
            bend = np.where(weights > 1e-30, logs - ends.logpdf(x).mean(axis=0), 0)
            return np.maximum(np.average(bend, -1, weights), 0)
        return np.full(1 if x is None else len(x), np.nan)

    return divergence
