"""Random MaxEnt problems whose verdict is known by construction."""

from typing import NamedTuple

import numpy as np
from scipy import optimize


class Case(NamedTuple):
    x: np.ndarray
    reference: np.ndarray
    # Weights whose means are the targets. They are positive on the solution's support.
    member: np.ndarray
    # A direction along which the member is highest, in standard deviations; zero if it is inside.
    outward: np.ndarray


def plain_columns(rng, n, k):
    """Draw skewed, heavy-tailed, rare, discrete and correlated columns."""
    kinds = [
        lambda: rng.normal(size=n),
        lambda: rng.lognormal(0, 2, n),
        lambda: rng.standard_t(2, n),
        lambda: rng.random(n) < rng.choice([2 / n, 0.03, 0.5]),
        lambda: rng.poisson(2, n),
        lambda: rng.exponential(size=n) * (rng.random(n) < 0.2),
    ]
    x = np.column_stack([kinds[i]() for i in [0, *rng.integers(len(kinds), size=k - 1)]])
    if rng.random() < 0.3:
        x[:, -1] = x[:, 0] + 10 ** rng.uniform(-4, -1) * rng.normal(size=n)
    return x[:, np.ptp(x, axis=0) > 0]


def awkward(rng, x):
    """Add columns that repeat the others, and give all of them odd origins and units."""
    if rng.random() < 0.5:
        x = np.c_[x, x @ rng.integers(-1, 2, (x.shape[1], rng.integers(1, 3)))]
    x = x[:, np.ptp(x, axis=0) > 1e-9]
    x = x + rng.choice([0, 0, 100], x.shape[1])
    return x * 10.0 ** rng.integers(-8, 9, x.shape[1])


def _face(rng, x):
    """Give the rows on a face of the hull, and heights that are greatest there. May move rows."""
    n, k = x.shape
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    normal, kind = rng.normal(size=k), rng.integers(4)
    if kind == 1:
        normal *= np.arange(k) == rng.integers(k)
    elif kind == 2:
        found = optimize.linprog(-normal, z, np.ones(n), bounds=(None, None))
        normal = found.x if found.success else normal
    heights = z @ normal / np.linalg.norm(normal)
    if kind == 3:
        flattened = np.minimum(heights, np.quantile(heights, rng.uniform(0.2, 0.95)))
        x += np.outer(flattened - heights, normal / np.linalg.norm(normal) * x.std(axis=0))
        heights = flattened
    depths = heights.max() - heights
    # A row just off the face would be on it to within rounding.
    return (depths < 1e-10, heights) if (depths[depths >= 1e-10] > 1e-4).all() else _face(rng, x)


def random_case(rng, is_inside, most_rows=3000):
    n = int(10 ** rng.uniform(1.3, np.log10(most_rows)))
    x = plain_columns(rng, n, rng.integers(1, 12))
    face, heights = (np.full(n, True), np.zeros(n)) if is_inside else _face(rng, x)
    member = rng.gamma(rng.choice([0.3, 5]), size=n) * rng.lognormal(0, rng.choice([0, 2]), n)
    member = (member + 1e-3 * member.mean()) * face
    x = awkward(rng, x)
    sd = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), np.inf)
    normal = np.linalg.lstsq((x - x.mean(axis=0)) / sd, heights - heights.mean(), rcond=1e-9)[0]
    outward = normal / max(np.linalg.norm(normal), 1e-300) * np.where(sd < np.inf, sd, 0)
    return Case(x, rng.lognormal(0, rng.choice([0, 2]), n), member / member.sum(), outward)
