"""Shortest paths in the metric F = ∇²ψ of a convex potential, in the chart θ where it is that.

That chart has a boundary and units, and its straight line may be exponentially longer than the
geodesic. So each path starts as a polygon, whose sides stay inside because the domain is convex,
and becomes a piecewise polynomial once F changes little along every side. No step depends on an
affine change of θ.
"""

from functools import partial

import numpy as np

from infogeo.numerics import Array, linear, shortest_paths
from infogeo.numerics.elements import SLOPES, VALUES, at_nodes
from infogeo.numerics.jets import Jet, Jets
from infogeo.numerics.path_energy import exact_newton_step
from infogeo.numerics.paths import Group

# The most strain, as in `Jet.strain`, of a polygon's side and of a step.
_SIDE_STRAIN, _STEP_STRAIN = 3.0, 2.0
# A polygon is relaxed once a step promises less than this share of its energy.
_RELAXED = 3e-3
_MAX_POLYGON_STEPS, _MAX_STEPS = 40, 25
_MAX_SIDES = 150
# Elements that take less time than this are judged as if they took this much.
_BRIEF = 0.01


def lengths(jets: Jets, starts: Array, ends: Array) -> Array:
    """Give the lengths, or NaN. These paths hold θ itself, which may vary by any factor."""
    starts, ends = np.broadcast_arrays(starts, ends)
    tolerance = shortest_paths.LENGTH_TOLERANCE
    return solve(jets, np.zeros(ends.shape), ends, tolerance, False, starts)[0]


def solve(
    jets: Jets,
    origins: Array,
    chords: Array,
    tolerance: float,
    keep: bool,
    starts: Array | float = 0.0,
) -> tuple[Array, list[Group]]:
    """As `shortest_paths.solve`, for paths that run from the offsets `starts` to `chords`."""
    firsts = np.broadcast_to(starts, chords.shape).reshape(-1, chords.shape[-1])
    is_polygon = np.ones(len(firsts), bool)

    def improve(index: Array, origins: Array, paths: Array, widths: Array) -> tuple[Array, ...]:
        energy, roughness = np.full(len(index), np.nan), np.zeros(widths.shape)
        is_done, paths[:, 0, 0] = np.zeros(len(index), bool), firsts[index]
        if (rows := is_polygon[index]).any() and widths.shape[1] <= _MAX_SIDES:
            corners = np.concatenate([paths[rows, :, 0], paths[rows, -1:, -1]], axis=1)
            paths[rows, :, 1:-1] = 0  # which cutting leaves with the rounding of the far corner
            widths[rows] = _timed(jets(origins[rows, None] + corners), corners)
            energy[rows], roughness[rows] = _relax(jets, origins[rows], corners, widths[rows])
            paths[rows, :, 0], paths[rows, :, -1] = corners[:, :-1], corners[:, 1:]
            is_polygon[index[rows]] = ~(roughness[rows].max(axis=1) <= _SIDE_STRAIN)
        if len(rows := np.flatnonzero(~is_polygon[index])):
            smooth = paths[rows]
            energy[rows], roughness[rows], is_done[rows], unsettled = shortest_paths.descend(
                partial(_path_step, jets, keep),
                origins[rows],
                smooth,
                widths[rows],
                tolerance,
                _MAX_STEPS,
            )
            paths[rows], energy[rows[unsettled]] = smooth, np.nan
        return energy, roughness, is_done

    return shortest_paths.minimise(improve, origins, chords, keep)


def _path_step(
    jets: Jets, is_kept: bool, origins: Array, paths: Array, widths: Array
) -> shortest_paths.Step:
    """Take Newton's step with the index form, which is the Hessian on a geodesic.

    Unlike the Hessian in θ, it needs no fourth derivative of ψ.
    """
    offsets, v = at_nodes(paths)
    jet = jets(origins[:, None, None] + offsets)
    frame, root = jet.frame, jet.root
    white = frame(v)
    rates = jet.skew(white)
    bend = np.matvec(rates, white)
    kinetic = np.vecdot(white, white) / 2, frame.T(bend) / 2, frame.T(white)
    hessian = root.mT @ jet.skew(bend / 4) @ root, root.mT @ rates @ root / 2, root.mT @ root
    step, energy, fall, roughness = exact_newton_step(paths, widths, kinetic, hessian)
    energy[jet.is_blurred(offsets).any(axis=(1, 2))] = np.nan
    if is_kept:  # a brief element adds little energy, but its velocity may be asked for
        changes = linear.length(frame(SLOPES @ step)) / widths[..., None]
        fall = np.maximum(fall, changes.max(axis=(1, 2)) ** 2 / 100)
        roughness = roughness / np.minimum(1, widths / _BRIEF)
    strain = jet.strain(VALUES @ step).max(axis=(1, 2))
    return step / np.maximum(1, strain / _STEP_STRAIN)[:, None, None, None], energy, fall, roughness


def _timed(jet: Jet, corners: Array) -> Array:
    """Share the time among the sides by their lengths, so that no corner has far to slide."""
    sides = np.diff(corners, axis=1)
    squares = np.vecdot(sides, np.diff(jet.gradient, axis=1))
    # Near a vertex of the domain of η, its differences are lost in rounding.
    before, after = linear.length(jet.frame(_beside(sides)))
    lengths = np.fmax(np.sqrt(squares), np.minimum(before[:, 1:], after[:, :-1]) / 10) + 1e-300
    return lengths / lengths.sum(axis=1, keepdims=True)


def _relax(jets: Jets, origins: Array, corners: Array, widths: Array) -> tuple[Array, Array]:
    """Move the inner corners in place. Give the energy, and the strain of each side."""
    energy, strains = np.full(len(corners), np.inf), np.full(widths.shape, np.nan)
    steps, active = np.zeros_like(corners), np.arange(len(corners))
    for _ in range(_MAX_POLYGON_STEPS):
        trial = corners[active] + steps[active]
        jet = jets(origins[active, None] + trial)
        # The side before each corner and the side after it; the ends have one of no length.
        sides = _beside(np.diff(trial, axis=1))
        before, after = jet.strain(sides)
        strain = np.maximum(before[:, 1:], after[:, :-1])
        is_short = strain.max(axis=1) <= _SIDE_STRAIN
        step, new_energy, fall = _polygon_step(jet, sides, 1 / widths[active])
        better = (new_energy < energy[active]) & np.isfinite(strain).all(axis=1)
        steps[active] = np.where(better[:, None, None], step, steps[active] / 3)
        accepted = active[better]
        corners[accepted], energy[accepted] = trial[better], new_energy[better]
        strains[accepted] = strain[better]
        stop = better & (is_short | ~(fall > _RELAXED * new_energy))
        if not len(active := active[~stop & np.isfinite(energy[active])]):
            break
    return energy, strains


def _beside(values: Array) -> Array:
    """Give, for each corner, the value of the side before it and of the side after it."""
    none = np.zeros_like(values[:, :1])
    return np.stack([np.concatenate(parts, axis=1) for parts in ((none, values), (values, none))])


def _polygon_step(jet: Jet, sides: Array, paces: Array) -> tuple[Array, Array, Array]:
    """Give Newton's step, the energy Σ Δθ·Δη/Δt, and twice the fall that the step promises.

    Δθ·Δη is the symmetric KL: near the squared length of a short side, and exact for a long one.
    """
    count, corners, d = jet.gradient.shape
    frame, rises, weights = jet.frame, _beside(np.diff(jet.gradient, axis=1)), _beside(paces)
    energy = np.vecdot(np.vecdot(sides[1], rises[1]), weights[1])
    step, inner = np.zeros((count, corners, d)), np.arange(corners - 2)
    if corners == 2:
        return step, energy, 0 * energy

    signed = (weights * np.array([1, -1])[:, None, None])[..., None]
    lean = frame((signed * sides).sum(axis=0))
    slope = (lean + frame.inverse.T((signed * rises).sum(axis=0)))[:, 1:-1]
    own = 2 * weights.sum(axis=0)[..., None, None] * np.eye(d) + jet.skew(lean)
    onward, back = jet.root[:, 1:] @ jet.inverse[:, :-1], jet.root[:, :-1] @ jet.inverse[:, 1:]
    shared = -(onward + back.mT) * paces[..., None, None]
    hessian = np.zeros((corners - 2, corners - 2, count, d, d))
    hessian[inner, inner] = own[:, 1:-1].swapaxes(0, 1)
    hessian[inner[1:], inner[:-1]] = shared[:, 1:-1].swapaxes(0, 1)
    moves = _downhill(
        hessian.transpose(2, 0, 3, 1, 4).reshape(count, len(inner) * d, -1),
        slope.reshape(count, -1),
    ).reshape(slope.shape)
    step[:, 1:-1] = np.matvec(jet.inverse[:, 1:-1], moves)
    step /= np.maximum(1, jet.strain(step).max(axis=1) / _STEP_STRAIN)[:, None, None]
    return step, energy, -np.vecdot(moves, slope).sum(axis=1)


def _downhill(lower: Array, slope: Array) -> Array:
    """Give Newton's step from a Hessian's lower triangle, taking its curvatures as positive."""
    lower = np.where(np.isfinite(lower).all(axis=(1, 2), keepdims=True), lower, 0)
    scales = np.sqrt(abs(lower).max(axis=1) + abs(lower).max(axis=2)).clip(1e-150)
    curvatures, axes = np.linalg.eigh(lower / scales[:, None] / scales[..., None])
    return -np.matvec(axes, np.vecmat(slope / scales, axes) / abs(curvatures).clip(1e-8)) / scales
