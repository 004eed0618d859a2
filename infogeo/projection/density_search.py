"""MaxEnt by quadrature: solve on nodes, move the nodes to the solution, and repeat.

An unbounded support is seen through a window, which grows while the solution leans on its edge.
If it never stops leaning, mass escapes to infinity and there is no maximum.
"""

import numpy as np

from infogeo.core.boxes import with_breaks
from infogeo.errors import ConvergenceError, InfeasibleError
from infogeo.numerics import Array
from infogeo.numerics.progress import progress
from infogeo.numerics.relations import basis_of
from infogeo.numerics.tilts import Clash, Goal
from infogeo.projection.density_clashes import holds, peaks, rising_axes, sharpened
from infogeo.projection.density_fits import Fit, fit_nodes
from infogeo.projection.density_nodes import EPSILON, LARGEST, Guide, Setting, Solved, misses

_MAX_ROUNDS, _MAX_WINDOWS, _MAX_POLISHES = 25, 14, 6
# By the number of axes: how many past guides the nodes still resolve, and to what tolerance.
_MEMORY, _ROUGH = (8, 3, 2), (1e-7, 1e-4, 1e-2)
# The most by which a mean may miss, in mean absolute deviations. Quadrature adds 1e-9.
_MISS = 5e-9
# The most rounding that a log-density may have where it counts.
_MAX_NOISE = 2e-7
_MAX_BLUR = 1e-4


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
        if isinstance(found, Fit):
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


def _in_window(setting: Setting, goal: Goal, guides: list[Guide]) -> Fit | Clash | Setting | Array:
    """Solve in the window of the first guide, which is kept up to date.

    Or give the face that holds the solution, or the axes along which the window hides it.
    """
    reach, rank = guides[0].reach, len(setting.axes) - 1
    last: Fit | Clash | None = None
    explain, blurred_rounds = False, 0
    for _ in progress(range(_MAX_ROUNDS), None, "MaxEnt"):
        sizes = last.sizes if isinstance(last, Fit) else None
        nodes = setting.nodes(guides[: _MEMORY[rank]], _ROUGH[rank], sizes)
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
    raise ConvergenceError("MaxEnt did not settle: the density is too narrow or too uneven")


def _polish(setting: Setting, goal: Goal, fit: Fit) -> Solved | None:
    """Meet the goal on the whole support. None means that the tails do not allow it."""
    held, polishes = np.full(len(goal.lower), True), 0
    while True:
        is_active = (goal.lower == goal.upper) | fit.tilt.is_active
        basis, plane = basis_of(setting.trial.table * is_active)
        theta = np.zeros(len(held))
        theta[basis] = plane.matrix @ fit.tilt.theta
        guide = Guide(theta, fit.tilt.means, setting.whole, fit.noise)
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
        if isinstance(found := fit_nodes(nodes, goal, fit.tilt.theta * held, held), Clash):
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
        is_active,
        _covariance(marked, fit, guide),
        guide.noise,
        plane.matrix,
    )


def _marked(setting: Setting, fit: Fit) -> Setting:
    """Put a break at a narrow peak, so that no later quadrature can miss it."""
    probs, coords = fit.tilt.probs, fit.nodes.coords
    middle = probs @ coords
    is_narrow = abs(middle) > 30 * probs @ abs(coords - middle)
    support = with_breaks(setting.trial.support, np.where(is_narrow, middle, 0))
    return Setting(setting.base, setting.trial._replace(support=support))


def _covariance(setting: Setting, fit: Fit, guide: Guide) -> Array:
    rows = (fit.nodes.values - guide.centre) * np.sqrt(fit.tilt.probs)[:, None]
    covariance, distances = rows.T @ rows, setting.beyond(fit.nodes.coords)
    tails = rows[(distances > 0.7 * distances.max(axis=0)).any(axis=-1)]
    if ((tails**2).sum(axis=0) <= 1e-10 * covariance.diagonal()).all():
        return covariance
    products = setting.moments(guide, lambda rows: [a * b for a in rows for b in rows])[1]
    return products.reshape(covariance.shape)


def _no_maximum(fit: Fit) -> InfeasibleError:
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
