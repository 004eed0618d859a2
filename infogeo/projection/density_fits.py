"""MaxEnt on the nodes of a rule, whose weights and features may span many decades."""

from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.relations import small_sizes
from infogeo.numerics.reweighting import reweight
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Clash, Goal, Tilt
from infogeo.projection.density_nodes import EPSILON, Nodes

# The nodes are taken in rings around the goal, each this much wider than the last.
_RING = 1e4


class Fit(NamedTuple):
    nodes: Nodes
    tilt: Tilt
    sizes: Array  # the mean absolute deviation of each feature
    shares: Array  # of each node in the mass and in those deviations
    noise: float  # the rounding of θ·S, where it counts

    def distance(self, theta: Array) -> float:
        """Give about how far the log-density lies from that of θ, where either has weight."""
        change = abs((self.nodes.values - self.tilt.means) @ (self.tilt.theta - theta))
        lost = softmax(self.nodes.logits(theta))[0] @ np.minimum(change, 1)
        return float(max(self.shares @ change, lost))

    def face(self) -> Array | None:
        """Give the nodes that have weight, if the others lack it for more than underflow."""
        is_kept, logits = self.tilt.probs > 0, self.nodes.logits(self.tilt.theta)
        return is_kept if (logits[~is_kept] > logits[is_kept].max() - 600).any() else None


def fit_nodes(
    nodes: Nodes, goal: Goal, start: Array | None, held: Array | None = None, explain: bool = False
) -> Fit | Clash:
    """Solve from a guess at θ, with θ = 0 for all but the constraints that are `held`."""
    if held is not None:
        noise = None if goal.noise is None else goal.noise * np.outer(held, held)
        ends = np.where(held, goal.lower, -np.inf), np.where(held, goal.upper, np.inf)
        goal = Goal(*ends, noise, goal.precision)
    tilt = _from_the_inside(nodes, goal, start, explain)
    if isinstance(tilt, Clash):
        return tilt
    deviations = abs(nodes.values - tilt.means)
    sizes = tilt.probs @ deviations + EPSILON * abs(tilt.means)
    sizes = np.where(sizes > 0, sizes, 1)
    shares = tilt.probs * (1 + deviations @ (1 / sizes))
    shares /= shares.sum()
    return Fit(
        nodes, tilt, sizes, shares, EPSILON / 2 * shares @ abs(nodes.values) @ abs(tilt.theta)
    )


def _from_the_inside(nodes: Nodes, goal: Goal, start: Array | None, explain: bool) -> Tilt | Clash:
    """Leave out far nodes for as long as they change nothing: Newton's method crawls past them."""
    gaps = abs(nodes.values - nodes.values.clip(goal.lower, goal.upper))
    distances = (gaps / small_sizes(gaps[:: 1 + len(gaps) // 2000])).max(axis=-1, initial=0)
    ring = _RING * max(1, distances.min())
    while not (is_near := distances <= ring).all():
        far, found = nodes.take(~is_near), _tilt(nodes.take(is_near), goal, start, explain)
        if isinstance(found, Clash):
            if (far.values @ found.certificate <= found.possible).all():
                return found
        else:
            logits = nodes.log_weights + (nodes.values - found.means) @ found.theta
            probs = softmax(logits)[0]
            if probs[~is_near] @ distances[~is_near] < EPSILON:
                probs[is_near] = found.probs
                return found._replace(probs=probs)
        ring = _RING * distances[~is_near].min()
    return _tilt(nodes, goal, start, explain)


def _tilt(nodes: Nodes, goal: Goal, start: Array | None, explain: bool) -> Tilt | Clash:
    """Tilt the reference by the guess first, if that lowers the dual. It changes no solution."""
    is_target, logs = goal.lower == goal.upper, nodes.log_weights
    head = np.zeros(len(is_target)) if start is None else start * is_target
    pull = 0 * head if goal.noise is None else goal.noise @ head
    tilted = logs + (nodes.values - np.where(is_target, goal.lower, 0)) @ head
    if softmax(tilted)[1] + head @ pull / 2 < softmax(logs)[1]:
        logs, goal = tilted, goal._replace(lower=goal.lower - pull, upper=goal.upper - pull)
    else:
        head[:] = 0
    found = reweight(Table(nodes.values), goal, logs, explain=explain)
    return found if isinstance(found, Clash) else found._replace(theta=found.theta + head)
