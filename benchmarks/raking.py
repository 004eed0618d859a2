"""Raking, against POT's Sinkhorn for matrices and plain proportional fitting for other tables."""

import timeit
from functools import partial
from itertools import combinations

import numpy as np

import infogeo as ig
from benchmarks.harness import Row, Side

# What the peers must reach, relative to each margin entry. Ours stops at 1e-10.
_RESIDUAL = 1e-8


def _sums(table, axes):
    return np.einsum(table, list(range(table.ndim)), list(axes))


def _residual(margins, table):
    return max(abs(_sums(table, axes) / margin - 1).max() for axes, margin in margins.items())


def _against_pot(cost, width, rng):
    import ot

    a, b = (w / w.sum() for w in (rng.uniform(0.5, 1.5, n) for n in cost.shape))
    seed, error = np.exp(cost / -width), partial(_residual, {(0,): a, (1,): b})
    # Its plain method is its fastest. It gets the loosest threshold that meets the residual.
    for threshold in _RESIDUAL * 0.5 ** np.arange(30):
        call = partial(ot.sinkhorn, a, b, cost, width, numItermax=10**5, stopThr=threshold)
        if error(call()) <= _RESIDUAL:
            break

    def timer(runs):
        """Leave out the time that POT takes to make the seed, which we are given."""
        whole = timeit.timeit(call, number=runs)
        return whole - timeit.timeit(lambda: np.exp(cost / -width), number=runs)

    return [
        Side("infogeo", lambda: ig.rake(seed, [a, b]), error),
        Side("POT", call, error, 1, timer),
    ]


def _points(shape, dim, width):
    rng = np.random.default_rng(0)
    x, y = (rng.random((n, dim)) for n in shape)
    return _against_pot(((x[:, None] - y) ** 2).sum(axis=-1), width, rng)


def _random(shape):
    rng = np.random.default_rng(0)
    return _against_pot(rng.normal(0, 2, shape), 1.0, rng)


def _proportional_fitting(seed, margins):
    table, miss = seed.copy(), np.inf
    while miss > _RESIDUAL:
        miss = 0
        for axes, margin in margins.items():
            ratio = margin / _sums(table, axes)
            table *= np.expand_dims(ratio, tuple(set(range(table.ndim)) - set(axes)))
            miss = max(miss, abs(ratio - 1).max())
    return table


def _two_way_margins(shape, spread):
    """Take a log-normal seed, and all two-way margins of a table whose axes are correlated."""
    rng = np.random.default_rng(0)
    seed, truth = rng.lognormal(0, spread, shape), rng.lognormal(size=shape)
    truth *= np.exp(-8 * np.var(np.meshgrid(*map(rng.random, shape), indexing="ij"), axis=0))
    margins = {axes: _sums(truth, axes) for axes in combinations(range(len(shape)), 2)}
    error = partial(_residual, margins)
    return [
        Side("infogeo", partial(ig.rake, seed, margins), error),
        Side("NumPy", partial(_proportional_fitting, seed, margins), error),
    ]


ROWS = [
    *(
        Row(
            f"Raking 1000 × 1000, {dim}-d, exp(−d²/{width})",
            partial(_points, (1000, 1000), dim, width),
            2,
        )
        for dim in (2, 1)
        for width in (0.1, 0.003)
    ),
    Row("Raking 300 × 5000, 3-d, exp(−d²/0.01)", partial(_points, (300, 5000), 3, 0.01)),
    Row("Raking 2000 × 2000, log-normal", partial(_random, (2000, 2000))),
    Row("Raking 5 × 4, log-normal", partial(_random, (5, 4))),
    Row("Raking 100³, two-way margins", partial(_two_way_margins, (100,) * 3, 1)),
    Row("Raking 30³, two-way margins, uneven seed", partial(_two_way_margins, (30,) * 3, 5)),
    Row("Raking 30⁴, two-way margins", partial(_two_way_margins, (30,) * 4, 1)),
]
