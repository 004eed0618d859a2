"""MaxEnt by quadrature: solve on nodes, move the nodes to the solution, and repeat.

An unbounded support is seen through a window, which grows while the solution leans on its edge.
If it never stops leaning, mass escapes to infinity and there is no maximum.
"""

from typing import NamedTuple

import numpy as np

from infogeo.core.boxes import with_breaks
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.progress import progress
from infogeo.numerics.relations import basis_of
from infogeo.numerics.reweighting import reweight
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Clash, Goal, Tilt
from infogeo.projection.density_nodes import EPSILON, LARGEST, Guide, Nodes, Setting, Solved, misses

_MAX_ROUNDS, _MAX_WINDOWS, _MAX_POLISHES = 25, 14, 6
# By the number of axes: how many past guides the nodes still resolve, the tolerance that they do
# it to, and by how much the bound in a certificate may exceed the least, as a share of the gap.
_MEMORY, _ROUGH, _SLACK = (8, 3, 2), (1e-7, 1e-4, 1e-2), (1e-7, 1e-3, 1e-1)
# The most by which a mean may miss, in mean absolute deviations. Quadrature adds 1e-9.
_MISS = 5e-9
# The most rounding that a log-density may have where it counts.
_MAX_NOISE = 2e-7


class _Fit(NamedTuple):
    """A solution on nodes."""

    nodes: Nodes
    tilt: Tilt
    guide: Guide
    sizes: Array  # the mean absolute deviation of each feature
    shares: Array  # of each node in the mass and in those deviations


def solve(setting: Setting, goal: Goal) -> Solved | Clash:
    """Meet a goal that has one entry for each feature."""
    reach, growth, zeros = setting.first_reach(goal), 2.5, np.zeros(len(goal.lower))
    guides = [Guide(zeros, zeros, reach)]
    for windows_left in reversed(range(_MAX_WINDOWS)):
        found = _in_window(setting, goal, guides)
        if isinstance(found, Setting):
            return solve(found, goal)
        if isinstance(found, Clash):
            return found
        leans, depth = found, 0.0
        if isinstance(found, _Fit):
            is_outer = setting.beyond(found.nodes.coords) > 0.7 * reach
            ends = abs(found.nodes.values[is_outer.any(axis=-1)]).max(axis=0, initial=0)
            leans, depth = found.shares @ is_outer > 1e-9, ends @ abs(found.tilt.theta)
            is_last = not (windows_left and depth * EPSILON < _MAX_NOISE and is_outer.any())
            is_last |= (ends > LARGEST**0.6).any()
            if (is_last or not leans.any()) and (solved := _polish(setting, goal, found)):
                return solved
            if is_last:
                raise _no_maximum(found)
        grows = leans if leans.any() else setting.is_unbounded
        # Power laws allow long strides. Where the terms of θ·S are large, they grow fast.
        growth = min(growth**2, 1e8) if depth < 300 else 4.0
        reach = np.where(grows, reach * growth, reach)
        guides[:] = [Guide(zeros, zeros, reach), *guides[:1]]
    raise ConvergenceError("MaxEnt found neither a density nor a proof that there is none")


def _in_window(setting: Setting, goal: Goal, guides: list[Guide]) -> _Fit | Clash | Setting | Array:
    """Solve in the window of the first guide, or find the face that the solution lies on."""
    reach, rank = guides[0].reach, len(setting.axes) - 1
    last: _Fit | Clash | None = None
    slack = 0.1
    for _ in progress(range(_MAX_ROUNDS), None, "MaxEnt"):
        sizes = last.sizes if isinstance(last, _Fit) else None
        nodes = setting.nodes(guides[: _MEMORY[rank]], _ROUGH[rank], sizes)
        if isinstance(last, Clash):
            margin = slack * (last.needed - last.possible)
            possible = float((nodes.values @ last.certificate).max() + margin)
            if possible < last.needed:
                is_sharp = slack < 2 * _SLACK[rank] or guides[0].noise > 1e-6
                if (is_sharp or slack == 0.1) and (rises := _rises(setting, guides[0])).any():
                    return rises
                if is_sharp:
                    if np.count_nonzero(last.certificate) == 1:  # the end of one feature's range
                        possible = round(possible - margin, -int(np.log10(margin))) + 0.0
                    return last._replace(possible=possible)
                slack /= 100
        found = _fit(nodes, goal, reach, last.guide.theta if isinstance(last, _Fit) else None)
        if isinstance(found, Clash):
            # This guide has a peak wherever the certificate comes close to failing.
            theta = found.certificate / (slack * (found.needed - found.possible))
            top = nodes.values[np.argmax(nodes.values @ found.certificate)]
            guide = Guide(theta, top, reach, EPSILON * abs(theta) @ abs(top))
            if not (guide.noise < 1e-2 and abs(theta).max() < LARGEST):
                raise _on_boundary(found.certificate)
        else:
            guide = found.guide
            if (face := _face(found)) is not None:
                if (smaller := setting.on_face(nodes.take(face))) is None:
                    raise _on_boundary(found.tilt.is_active)
                return smaller
            if EPSILON * abs(guide.theta) @ abs(guide.centre) > 1e-3:
                raise _on_boundary(found.tilt.is_active)
            if _moved(found, guides[0].theta) < 0.3:
                guides[0] = guide
                return found
        guides.insert(0, guide)
        last = found
    raise ConvergenceError("MaxEnt did not settle: the density is too narrow or too uneven")


def _fit(
    nodes: Nodes, goal: Goal, reach: Array, start: Array | None, held: Array | None = None
) -> _Fit | Clash:
    """Solve on nodes, with θ = 0 for all but the constraints that are `held`."""
    if held is not None and not held.all():
        noise = None if goal.noise is None else goal.noise * np.outer(held, held)
        ends = np.where(held, goal.lower, -np.inf), np.where(held, goal.upper, np.inf)
        goal = Goal(*ends, noise, goal.precision)
    # To tilt the reference first changes no solution, and starts the solver near it.
    is_target, logs = goal.lower == goal.upper, nodes.log_weights
    head = np.zeros(len(is_target)) if start is None else start * is_target
    tilted = logs + (nodes.values - np.where(is_target, goal.lower, 0)) @ head
    if softmax(tilted)[1] < softmax(logs)[1]:
        pull = 0 if goal.noise is None else goal.noise @ head
        logs, goal = tilted, goal._replace(lower=goal.lower - pull, upper=goal.upper - pull)
    else:
        head[:] = 0
    tilt = reweight(Table(nodes.values), goal, logs)
    if isinstance(tilt, Clash):
        return tilt
    tilt = tilt._replace(theta=tilt.theta + head)
    deviations = abs(nodes.values - tilt.means)
    sizes = tilt.probs @ deviations + EPSILON * abs(tilt.means)
    sizes = np.where(sizes > 0, sizes, 1)
    shares = tilt.probs * (1 + deviations @ (1 / sizes)) / (1 + len(sizes))
    noise = EPSILON / 2 * shares @ abs(nodes.values) @ abs(tilt.theta) / shares.sum()
    return _Fit(nodes, tilt, Guide(tilt.theta, tilt.means, reach, noise), sizes, shares)


def _moved(fit: _Fit, theta: Array) -> float:
    """Give about how far the log-density lies from that of θ, where it counts."""
    change = (fit.nodes.values - fit.tilt.means) @ (fit.tilt.theta - theta)
    lost = softmax(fit.nodes.logits(theta))[0] @ np.minimum(abs(change), 1)
    return float(max(fit.shares @ abs(change), lost))


def _face(fit: _Fit) -> Array | None:
    """Give the nodes that have weight, if the others lack it for more than underflow."""
    is_kept, logits = fit.tilt.probs > 0, fit.nodes.logits(fit.tilt.theta)
    return is_kept if (logits[~is_kept] > logits[is_kept].max() - 600).any() else None


def _rises(setting: Setting, guide: Guide) -> Array:
    """Tell along which axes θ·S rises, outside the window, above its value at the centre."""
    rises = np.full(len(setting.axes), False)
    for factor in (1e3, 1e12, 1e50) if setting.is_unbounded.any() else ():
        wide = Guide(0 * guide.theta, guide.centre, factor * guide.reach)
        _, values, coords = setting.nodes([wide], np.inf)
        rounding = 1e-14 * (abs(values) + abs(guide.centre)) @ abs(guide.theta)
        is_higher = (values - guide.centre) @ guide.theta > rounding
        rises |= (setting.beyond(coords[is_higher]) > guide.reach).any(axis=0)
    return rises


def _polish(setting: Setting, goal: Goal, fit: _Fit) -> Solved | None:
    """Meet the goal on the whole support. None means that the tails do not allow it."""
    basis, plane = basis_of(setting.trial.table)
    held, polishes = np.full(len(goal.lower), True), 0
    while True:
        theta = np.zeros(len(held))
        theta[basis] = plane.matrix @ fit.tilt.theta
        guide = fit.guide._replace(theta=theta, reach=setting.whole)
        marked = _marked(setting, fit)
        log_mass, offsets = marked.moments(guide)
        nodes = fit.nodes
        if log_mass == np.inf:
            # On the edge of the domain of θ, rounding decides whether the tails converge. The
            # terms that matter least must then be those that should vanish.
            terms = abs(theta * fit.sizes)[basis]
            if not terms.any():
                return None
            held &= ~plane.matrix[terms <= max(_MISS, terms[terms > 0].min())].any(axis=0)
        elif guide.noise > _MAX_NOISE:
            raise ConvergenceError(
                "the terms of θ·S cancel beyond the digits of float64: the density is too narrow "
                "for its distance from zero, or the features are too nearly dependent; centre x, "
                "or use orthogonal polynomials"
            )
        else:
            is_met = misses(goal, fit.tilt.theta, guide.centre, offsets) <= _MISS * fit.sizes
            if is_met.all() and np.isfinite(log_mass):
                break
            if (polishes and is_met[held].all()) or np.isinf(offsets).any():
                return None
            if (polishes := polishes + 1) > _MAX_POLISHES:
                raise ConvergenceError(
                    "quadrature could not confirm the means to 1e-8 standard deviations: the "
                    "density is too narrow or too noisy for float64, or is NaN or singular"
                )
            nodes = marked.nodes([guide], 1e-3 ** min(polishes + 1, 3), fit.sizes)
            logits = nodes.logits(theta)
            nodes = nodes.take(logits > logits.max() - 500)
        if isinstance(found := _fit(nodes, goal, setting.whole, theta, held), Clash):
            return None
        fit = found

    centre = guide.centre
    point = marked.of_columns(basis).point(
        guide._replace(theta=theta[basis]), log_mass + theta @ centre, (centre + offsets)[basis]
    )
    return Solved(
        point,
        fit.tilt.theta,
        centre + offsets,
        offsets - offsets.clip(goal.lower - centre, goal.upper - centre),
        float(theta @ offsets - log_mass),
        (goal.lower == goal.upper) | fit.tilt.is_active,
        _covariance(marked, fit, guide),
        guide.noise,
        plane.matrix,
    )


def _marked(setting: Setting, fit: _Fit) -> Setting:
    """Put a break at a narrow peak, so that no later quadrature can miss it."""
    probs, coords = fit.tilt.probs, fit.nodes.coords
    middle = probs @ coords
    is_narrow = abs(middle) > 30 * probs @ abs(coords - middle)
    support = with_breaks(setting.trial.support, np.where(is_narrow, middle, 0))
    return Setting(setting.base, setting.trial._replace(support=support))


def _covariance(setting: Setting, fit: _Fit, guide: Guide) -> Array:
    rows = (fit.nodes.values - guide.centre) * np.sqrt(fit.tilt.probs)[:, None]
    covariance, distances = rows.T @ rows, setting.beyond(fit.nodes.coords)
    tails = rows[(distances > 0.7 * distances.max(axis=0)).any(axis=-1)]
    if ((tails**2).sum(axis=0) <= 1e-10 * covariance.diagonal()).all():
        return covariance
    products = setting.moments(guide, lambda rows: [a * b for a in rows for b in rows])[1]
    return products.reshape(covariance.shape)


def _no_maximum(fit: _Fit) -> InfeasibleError:
    return InfeasibleError(
        "no maximum exists, or none that float64 can hold: the entropy keeps rising as mass moves "
        "towards infinity; bound the support, constrain a feature that grows faster, or give a "
        "reference with lighter tails",
        np.flatnonzero(fit.tilt.is_active).tolist(),
    )


def _on_boundary(involved: Array) -> InfeasibleError:
    return InfeasibleError(
        "no density meets the constraints: to within rounding they lie on the boundary of what is "
        "attainable, where only point masses meet them; move them inside, or give them a sigma",
        np.flatnonzero(involved).tolist(),
    )
