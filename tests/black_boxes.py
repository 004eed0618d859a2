"""Gaussian models of six parameters, with Fisher matrices from complex-step derivatives."""

from dataclasses import dataclass, field

import numpy as np

import infogeo as ig

ELL, TIMES, PLACES = np.arange(2.0, 2501.0), np.arange(500.0), np.linspace(0, 10, 60)


def acoustic(amplitude, tilt, tau, spacing, baryons, damping):
    screened = np.exp(-2 * tau) + (1 - np.exp(-2 * tau)) / (1 + (ELL / 12) ** 2)
    wave = (np.cos(np.pi * ELL / spacing + 0.8) - baryons) ** 2 + 0.35
    power = 1e12 * amplitude * (ELL / 700) ** (tilt - 1)
    return power * screened * wave * np.exp(-((ELL / damping) ** 1.4))


def sinusoids(a1, omega1, phase1, a2, omega2, phase2):
    return a1 * np.sin(omega1 * TIMES + phase1) + a2 * np.sin(omega2 * TIMES + phase2)


def trend(level, slope, **_):
    return level + slope * PLACES


def kernel(height, reach, power, floor, **_):
    gaps = abs(PLACES[:, None] - PLACES)
    return height**2 * (1 + (gaps / reach) ** 2) ** -power + floor**2 * np.eye(len(PLACES))


@dataclass
class Box:
    mean: object
    cov: object
    at: dict
    calls: list = field(default_factory=list)

    def wrapped(self, function, noise, rng):
        """Count the calls, and add relative noise that keeps a matrix symmetric."""

        def call(**params):
            self.calls.append((function, *params.values()))
            value = function(**params)
            if not noise:
                return value
            jitter = rng.normal(size=value.shape)
            return value * (
                1 + noise * (np.triu(jitter) + np.triu(jitter, 1).T if value.ndim > 1 else jitter)
            )

        return call if callable(function) else function

    def functions(self, noise=0.0, seed=0):
        self.calls.clear()
        rng = np.random.default_rng(seed)
        return self.wrapped(self.mean, noise, rng), self.wrapped(self.cov, noise, rng)

    def point(self, noise=0.0, seed=0, **options):
        return ig.GaussianModel(*self.functions(noise, seed), list(self.at), **options)(**self.at)

    @property
    def calls_a_parameter(self):
        """Of the function that was called most."""
        return max(sum(call[0] is f for call in self.calls) for f in (self.mean, self.cov)) / 6

    def slopes(self, function):
        moved = (self.at | {name: value + 1e-100j} for name, value in self.at.items())
        return np.array([np.imag(function(**params)) / 1e-100 for params in moved])

    def fisher(self):
        slopes = self.slopes(self.mean)
        if not callable(self.cov):
            return slopes / self.cov @ slopes.T
        precision = np.linalg.inv(self.cov(**self.at))
        turns = precision @ self.slopes(self.cov)
        return slopes @ precision @ slopes.T + np.einsum("iab,jba->ij", turns, turns) / 2


def marginal_errors(fisher):
    scale = np.sqrt(np.diag(fisher))
    return np.sqrt(np.diag(np.linalg.inv(fisher / np.outer(scale, scale)))) / scale


_SKY = {
    "amplitude": 2e-9,
    "tilt": 0.96,
    "tau": 0.055,
    "spacing": 301.0,
    "baryons": 0.2,
    "damping": 1e3,
}
BOXES = {
    "acoustic spectrum": Box(acoustic, 2 * (acoustic(**_SKY) + 20) ** 2 / (2 * ELL + 1), _SKY),
    "two sinusoids": Box(
        sinusoids,
        0.25,
        {"a1": 1.0, "omega1": 0.7, "phase1": 0.3, "a2": 0.5, "omega2": 0.71, "phase2": 0.0},
    ),
    "varying covariance": Box(
        trend,
        kernel,
        {"level": 3.0, "slope": -0.2, "height": 1.5, "reach": 0.8, "power": 1.2, "floor": 0.3},
    ),
}
