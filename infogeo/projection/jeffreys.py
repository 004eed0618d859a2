"""Jeffreys' prior, and the count of distinguishable distributions."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infogeo.core.domains import POSITIVE
from infogeo.core.inputs import as_floats
from infogeo.core.model import Model, check_model_type
from infogeo.core.point import State
from infogeo.errors import ConvergenceError
from infogeo.geometry.volume import boxes
from infogeo.numerics import Array
from infogeo.numerics.quadrature import MAX_AXES
from infogeo.projection.likelihoods import LogPosterior, likelihoods
from infogeo.projection.posterior import OnModel, Posterior


def jeffreys_prior(model: Model, bounds: Mapping[str, Any] | None = None) -> "JeffreysPrior":
    """Give Jeffreys' prior, ∝ √det F, which weighs all distinguishable distributions alike.

    Parameters
    ----------
    model : Model
    bounds : dict, optional
        (low, high) for any of ``model.names``, or for all entries of a vector parameter. An end
        that is None or infinite is that of the parameter's own range.

    Examples
    --------
    >>> ig.jeffreys_prior(ig.Bernoulli())
    Jeffreys prior on Bernoulli(): volume 3.14159265
    >>> ig.jeffreys_prior(ig.Poisson())
    Jeffreys prior on Poisson(): improper, its volume is infinite
    >>> ig.jeffreys_prior(ig.Poisson(), {"rate": (1, 9)})
    Jeffreys prior on Poisson() with rate in (1, 9): volume 4
    """
    return JeffreysPrior(model, bounds)


class JeffreysPrior(OnModel):
    """The result of `jeffreys_prior`. Its volume is found when it is first needed.

    Attributes
    ----------
    model : Model
    bounds : dict

    Examples
    --------
    >>> prior = ig.jeffreys_prior(ig.Bernoulli())
    >>> print(f"{prior.pdf(prior.model(prob=0.5)) * np.pi:.9f}")
    2.000000000
    """

    def __init__(self, model: Model, bounds: Mapping[str, Any] | None = None) -> None:
        check_model_type(model, "model")
        if bounds is not None and not hasattr(bounds, "keys"):
            raise TypeError(f"bounds must map names to (low, high), not be {bounds!r}")
        self.bounds = {} if bounds is None else dict(bounds)
        super().__init__(model, boxes(model, self.bounds), {})

    def _log_volume(self) -> float:
        volumes = [box.volume[0] for box in self._boxes]
        # Zero times anything is zero, and infinity times an unknown is infinite.
        return -np.inf if -np.inf in volumes else np.inf if np.inf in volumes else sum(volumes)

    @property
    def log_volume(self) -> float:
        """The logarithm of `volume`, which does not overflow."""
        if np.isnan(log_volume := self._log_volume()):
            raise ValueError(
                f"the volume needs quadrature, which takes at most {MAX_AXES} parameters, but "
                f"{self.model} has {self.model.dim}; logpdf and log_posterior work without it"
            )
        return float(log_volume)

    @property
    def volume(self) -> float:
        """∫ √det F within the bounds: inf if improper, 0 if the model is not identifiable."""
        with np.errstate(over="ignore"):
            return float(np.exp(self.log_volume))

    @property
    def error(self) -> float:
        """An estimate of the relative error of `volume`: 1e-9 by quadrature, unless F is noisy."""
        return sum(box.volume[1] for box in self._boxes) if self.is_proper else 0.0

    @property
    def is_proper(self) -> bool:
        """Whether the volume is finite and positive."""
        return math.isfinite(self.log_volume)

    @property
    def is_normalized(self) -> bool:
        """Whether `logpdf` is: the prior is proper, and its volume is within reach."""
        known = [box.known_volume for box in self._boxes]
        is_beyond = (
            v is None and b.model.dim > MAX_AXES for b, v in zip(self._boxes, known, strict=True)
        )
        return np.inf not in known and not any(is_beyond) and self.is_proper

    def _log_density(self, state: State, chart: str) -> Array:
        return self._log_element(state, chart) - (self.log_volume if self.is_normalized else 0)

    def _draw(self, n: int, rng: np.random.Generator) -> list[State]:
        if not self.is_proper:
            raise ValueError(
                f"there is nothing to sample from the {self}; give bounds, such as "
                f"{{{self.model.names[0]!r}: (low, high)}}, within which the volume is finite"
            )
        return [box.sample(n, rng) for box in self._boxes]

    def count(self, n: ArrayLike) -> Array:
        """Count the distributions that n observations tell apart: volume·n^(d/2)/(unit ball).

        That is how many resolution cells {δ : n·δᵀFδ ≤ 1} fill the volume.

        Examples
        --------
        >>> print(f"{ig.jeffreys_prior(ig.Bernoulli()).count(100):.3f}")
        15.708
        """
        n, half = POSITIVE.checked(as_floats(n, "n"), "n"), self.model.dim / 2
        with np.errstate(over="ignore"):
            return np.exp(self.log_volume + half * np.log(n / np.pi) + math.lgamma(half + 1))

    def posterior(
        self, data: ArrayLike, weights: ArrayLike | None = None, *, start: Any = None
    ) -> Posterior:
        """Give the posterior, ∝ likelihood·√det F, by quadrature over up to three parameters.

        Parameters
        ----------
        data : array_like, shape (n, *event) or event
        weights : array_like, shape (n,), optional
            Frequencies.
        start : Point or dict, optional
            A point near the peak, for a model of your own whose peak is hard to find.

        Raises
        ------
        ValueError
            If the posterior is improper.

        Examples
        --------
        >>> ig.jeffreys_prior(ig.Poisson()).posterior([3, 5, 4, 4]).mean
        array([4.125])
        """
        return Posterior(self, *likelihoods(self.model, self._boxes, data, weights), start)

    def log_posterior(
        self, data: ArrayLike, weights: ArrayLike | None = None
    ) -> Callable[[ArrayLike], Array]:
        """Give log(likelihood·√det F) as a function of coordinates (..., dim), for samplers.

        It can be pickled if the model can, and is −inf outside the domain and the bounds.

        Examples
        --------
        >>> ig.jeffreys_prior(ig.Exponential()).log_posterior([2, 3])([[1], [-1]])
        array([ -5., -inf])
        """
        return LogPosterior(
            self.model, self._boxes, likelihoods(self.model, self._boxes, data, weights)[0]
        )

    def __repr__(self) -> str:
        sides = " and ".join(
            "{} in ({}, {})".format(name, *side) for name, side in self.bounds.items()
        )
        return f"Jeffreys prior on {self.model}{' with ' * bool(sides)}{sides}: {self._verdict()}"

    def _verdict(self) -> str:
        try:
            log_volume = self._log_volume()
        except (ConvergenceError, ValueError) as error:
            return f"volume unknown, since {error}"
        if np.isnan(log_volume):
            return f"not normalised, since quadrature takes at most {MAX_AXES} parameters"
        if log_volume == np.inf:
            return "improper, its volume is infinite"
        if log_volume == -np.inf:
            return "volume 0, since the model is not identifiable"
        size = f"{self.volume:.9g}" if abs(log_volume) < 700 else f"exp({log_volume:.9g})"
        return f"volume {size}" + f" ± {self.error * self.volume:.1g}" * (self.error > 1e-8)
