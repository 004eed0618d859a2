"""MaxEnt by quadrature: solve on nodes, move the nodes to the solution, and repeat.

An unbounded support is seen through a window, which grows while the solution leans on its edge.
If it never stops leaning, mass escapes to infinity and there is no maximum.
"""

from typing import NamedTuple

import numpy as np

from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.numerics import Array
from infogeo.numerics.progress import progress
from infogeo.numerics.relations import basis_of
from infogeo.numerics.tilts import Clash, Goal
from infogeo.projection.density_clashes import holds, peaks, rising_axes, sharpened
from infogeo.projection.density_fits import Fit, fit_nodes
from infogeo.projection.density_nodes import EPSILON, LARGEST, Guide, Setting, Solved, misses

_MAX_ROUNDS, _MAX_WINDOWS, _MAX_POLISHES = 25, 14, 6
# The most by which a mean may miss, in mean absolute deviations. Quadrature adds 1e-9.
_MISS = 5e-9
# The most rounding that a log-density may have where it counts.
_MAX_NOISE = 2e-7
# The most rounding in a guide, and the share of a window beyond which its edge begins.
_MAX_BLUR, _OUTER = 1e-4, 0.7


class _Effort(NamedTuple):
    memory: int  # how many past guides the nodes still resolve
    tolerance: float  # to which they do; the true error is about its square
    nodes: float  # for all the rounds in one window
    depth: float  # the size of θ·S out to which escaping mass is followed


# By the number of axes.
_EFFORTS = {
    1: _Effort(8, 1e-7, 4e6, 1e9),
    2: _Effort(3, 1e-4, 4e6, 1e5),
    3: _Effort(2, 1e-2, 1.5e7, 1e4),
}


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
        if isinstance(found, Fit):
            leans, depth, is_last = _at_edge(setting, found, reach)
            is_last |= not windows_left
            if (is_last or not leans.any()) and (solved := _polish(setting, goal, found)):
                return solved
            if is_last:
                raise _no_maximum(found)
        else:
            leans, depth = found, 0.0
        grows = leans if leans.any() else setting.is_unbounded
        # Power laws allow long strides. Where the terms of θ·S are large, they grow fast.
        growth = min(growth**2, 1e8) if depth < 300 else 4.0
        reach = np.where(grows, reach * growth, reach)
        guides[:] = [Guide(zeros, zeros, reach), *guides[:1]]
    raise ConvergenceError("MaxEnt found neither a density nor a proof that there is none")


def _in_window(setting: Setting, goal: Goal, guides: list[Guide]) -> Fit | Clash | Setting | Array:
    """Solve in the window of the first guide, which is kept up to date.

    Or give the face that holds the solution, or the axes along which the window hides it.
    """
    reach, effort = guides[0].reach, _EFFORTS[len(setting.axes)]
    last: Fit | Clash | None = None
    explain, blurred_rounds, spent = False, 0, 0
    for _ in progress(range(_MAX_ROUNDS), None, "MaxEnt"):
        sizes = last.sizes if isinstance(last, Fit) else None
        nodes = setting.nodes(guides[: effort.memory], effort.tolerance, sizes)
        if (spent := spent + len(nodes.values)) > effort.nodes:
            break
        if isinstance(last, Clash) and holds(last, nodes):
            if explain:
                rises = rising_axes(setting, guides[0])
                return rises if rises.any() else sharpened(setting, goal, last, guides[0], nodes)
            explain = True  # which is dear, and wasted while the nodes are merely too coarse
        start = guides[0].theta if isinstance(last, Fit) else None
        last = fit_nodes(nodes, goal, start, explain=explain)
        if isinstance(last, Clash):
            guides.insert(0, peaks(last, nodes, reach))
            if not (guides[0].noise < 1e-2 and abs(guides[0].theta).max() < LARGEST):
                raise _on_boundary(last.certificate)
            continue
        if (face := last.face()) is not None:
            if (smaller := setting.on_face(nodes.take(face))) is None:
                raise _on_boundary(last.tilt.is_active)
            return smaller
        # Coarse nodes may give a θ that is all rounding. A flatter density still finds its peak.
        blur = max(1, EPSILON * abs(last.tilt.theta) @ abs(last.tilt.means) / _MAX_BLUR)
        guides.insert(0, Guide(last.tilt.theta / blur, last.tilt.means, reach, last.noise / blur))
        if (blurred_rounds := blurred_rounds + (blur > 1)) > 3:
            raise _on_boundary(last.tilt.is_active)
        if blur == 1 and last.distance(guides[1].theta) < 0.3:
            return last
    raise ConvergenceError(
        "MaxEnt did not settle within its limit of work: the density is too narrow or too uneven "
        "for quadrature, or the targets are on the boundary of what is attainable"
    )


def _at_edge(setting: Setting, fit: Fit, reach: Array) -> tuple[Array, float, bool]:
    """Give the axes that the fit leans on, the size of θ·S there, and whether to stop there."""
    is_outer = setting.beyond(fit.nodes.coords) > _OUTER * reach
    leans, rows = fit.shares @ is_outer > 1e-9, is_outer.any(axis=-1)
    deviations = abs(fit.nodes.values[rows] - fit.tilt.means)
    depths = deviations @ abs(fit.tilt.theta)
    depth = np.average(depths, weights=fit.shares[rows]) if leans.any() else depths.max(initial=0)
    limit = _EFFORTS[len(reach) if leans.any() else 1].depth
    is_last = depth > limit or not rows.any() or deviations.max() > LARGEST**0.6
    return leans, float(depth), bool(is_last)


def _polish(setting: Setting, goal: Goal, fit: Fit) -> Solved | None:
    """Meet the goal on the whole support. None means that the tails do not allow it."""
    held, polishes = np.full(len(goal.lower), True), 0
    basis, plane = basis_of(setting.trial.table)
    while True:
        theta = np.zeros(len(held))
        theta[basis] = plane.matrix @ fit.tilt.theta
        guide = Guide(theta, fit.tilt.means, setting.whole, fit.noise)
        marked = setting.with_peaks(fit.nodes.coords, fit.shares)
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
        if isinstance(found := fit_nodes(nodes, goal, fit.tilt.theta * held, held), Clash):
            return None
        fit = found

    centre = guide.centre
    state = theta[basis], np.array(log_mass + theta @ centre), (centre + offsets)[basis]
    return Solved(
        marked.of_columns(basis).point(state, guide.noise),
        fit.tilt.theta,
        centre + offsets,
        offsets - offsets.clip(goal.lower - centre, goal.upper - centre),
        float(theta @ offsets - log_mass),
        (goal.lower == goal.upper) | fit.tilt.is_active,
        _covariance(marked, fit, guide),
        guide.noise,
        plane.matrix,
    )


def _covariance(setting: Setting, fit: Fit, guide: Guide) -> Array:
    """Take it from the nodes, unless the tails are too heavy for that."""
    rows = (fit.nodes.values - guide.centre) * np.sqrt(fit.tilt.probs)[:, None]
    covariance, coords = rows.T @ rows, fit.nodes.coords[:, setting.is_unbounded]
    distances = abs(coords - fit.tilt.probs @ coords)
    tails = rows[(distances > _OUTER * distances.max(axis=0)).any(axis=-1)]
    if ((tails**2).sum(axis=0) <= 1e-10 * covariance.diagonal()).all():
        return covariance
    products = setting.moments(guide, lambda rows: [a * b for a in rows for b in rows])[1]
    return products.reshape(covariance.shape)


def _no_maximum(fit: Fit) -> InfeasibleError:
    return InfeasibleError(
        "no maximum exists, or none within reach of quadrature: the entropy keeps rising as "
        "mass moves towards infinity; bound the support, constrain a feature that grows faster, or "
        "give a reference with lighter tails",
        np.flatnonzero(fit.tilt.is_active).tolist(),
    )


def _on_boundary(involved: Array) -> InfeasibleError:
    return InfeasibleError(
        "no density meets the constraints: to within rounding they lie on the boundary of what is "
        "attainable, where only point masses meet them; move them inside, or give them a sigma",
        np.flatnonzero(involved).tolist(),
    )
