"""Time two calls in turn, and make seeded inputs."""

import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import infogeo as ig


@dataclass
class Side:
    """A call, how many items it does, and how far its result is from the right one."""

    name: str
    call: Callable
    error: Callable | None = None
    items: int = 1
    # For a call that runs in another process: gives the time of so many runs, as measured there.
    timer: Callable[[int], float] | None = None
    # Says what else the last call cost, such as how often it called a user's function.
    remark: Callable[[], str] | None = None


@dataclass
class Row:
    name: str
    # Gives our side and then the peers. It runs only if the row is chosen.
    sides: Callable[[], list[Side]]
    # The least ratio of the fastest peer's time to ours, or else the most that ours may add to it.
    target: float | None = None
    extra_seconds: float | None = None


def measure(sides, seconds=2.0):
    """Give each side's median time per item and its error. The first call compiles, untimed."""
    errors, repeats = [], []
    for side in sides:
        result = side.call()
        errors.append(side.error(result) if side.error else None)
        # Short calls are timed in runs, since the first one after a pause is slow.
        once = _seconds(side, 1)
        repeats.append(1 if once > 1e-3 else max(1, int(5e-3 / _seconds(side, 20))))
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append([_seconds(s, n) / s.items for s, n in zip(sides, repeats, strict=True)])
    return np.median(times, axis=0), errors


def _seconds(side, repeats):
    # Peers' worker threads spin for a while after a call, on the cores that the next one needs.
    time.sleep(0.03)
    return (side.timer or timeit.Timer(side.call).timeit)(repeats) / repeats


def shapes(rng, size):
    return np.exp(rng.uniform(np.log(0.5), np.log(20), size))


def parameters(model, n, rng):
    """Give the parameters of n random points, as a list in the order of the call."""
    match model:
        case ig.Normal():
            return [rng.normal(0, 3, n), shapes(rng, n)]
        case ig.Bernoulli():
            return [1 / (1 + shapes(rng, n) / shapes(rng, n))]
        case ig.Categorical():
            weights = shapes(rng, (n, model.k))
            return [weights / weights.sum(axis=-1, keepdims=True)]
        case ig.MultivariateNormal():
            root = rng.normal(size=(n, model.d, 2 * model.d))
            return [rng.normal(size=(n, model.d)), root @ root.mT / model.d]
    return [shapes(rng, (n, *domain.shape)) for domain in model.parameters.values()]


def random_pair(model, n):
    rng = np.random.default_rng(0)
    return model(*parameters(model, n, rng)), model(*parameters(model, n, rng))


def relative_error(exact):
    """Make the function that gives the largest relative error in the first items of a result."""
    return lambda result: np.max(abs(np.ravel(result)[: len(exact)] / exact - 1))
