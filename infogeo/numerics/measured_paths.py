"""Shortest paths in a measured metric, whose chart has units and may have a boundary."""

from functools import partial

import numpy as np

from infogeo.numerics import Array, shortest_paths
from infogeo.numerics.arrays import length
from infogeo.numerics.atlas import Atlas
from infogeo.numerics.elements import SPECTRUM, VALUES, WEIGHTS, at_nodes, basis
from infogeo.numerics.patches import MOST_BLUR, SCAN
from infogeo.numerics.path_energy import exact_newton_step
from infogeo.numerics.paths import Group

# The e-folds by which one step may change an entry on the diagonal of the metric.
_MOST_STRAIN = 4.0
# Newton's steps on a few elements, and on more, where a path starts near its end.
_MAX_STEPS, _MAX_FINE_STEPS = 40, 15
_MAX_ELEMENTS = 100
# Across the knots of a spline the error falls slowly, so many elements may leave more of it.
_LEAST_TOLERANCE, _LAST_RESORT = 1e-14, 100
# How much more energy than the highest modes the changes of speed may have.
_UNEVENNESS = 10.0


def solve(
    atlas: Atlas, origins: Array, chords: Array, tolerance: float, keep: bool
) -> tuple[Array, list[Group]]:
    """As `shortest_paths.solve`, but to no more than the noise of the metric allows."""
    tolerance = max(tolerance, _LEAST_TOLERANCE)

    def improve(_: Array, origins: Array, paths: Array, widths: Array) -> tuple[Array, ...]:
        offsets, v = at_nodes(paths)
        jet, count = atlas(origins[:, None, None] + offsets), widths.shape[1]
        # Share the time by length, so that no element has far to slide.
        lengths = length(np.matvec(jet.root, v)) @ WEIGHTS
        is_timed = (lengths > 0).all(axis=1)
        widths[is_timed] = (lengths / lengths.sum(axis=1, keepdims=True))[is_timed]
        energy, roughness, is_done, unsettled = shortest_paths.descend(
            partial(_step, atlas),
            origins,
            paths,
            widths,
            tolerance * (1 if count < _MAX_ELEMENTS / 2 else _LAST_RESORT),
            _MAX_STEPS if count <= 4 else _MAX_FINE_STEPS,
            np.nan_to_num(jet.noise).max(initial=0),
        )
        energy[unsettled] = np.nan
        if keep:
            is_done[is_done] = _is_balanced(atlas, origins[is_done], paths[is_done])
        if len(rows := np.flatnonzero(is_done)):
            missed = _missed(atlas, origins[rows], paths[rows], widths[rows], energy[rows])
            roughness[rows] += missed * energy[rows, None]
            is_done[rows] = ~missed.any(axis=1)
        energy[~is_done & (count > _MAX_ELEMENTS)] = np.nan
        return energy, roughness, is_done

    return shortest_paths.minimise(improve, origins, chords, keep)


def _missed(atlas: Atlas, origins: Array, paths: Array, widths: Array, energy: Array) -> Array:
    """Tell which elements are longer than their nodes show."""
    parts = int(np.ceil(SCAN * widths.max()))
    x = origins[:, None, None] + basis(np.linspace(0, 1, parts + 1)) @ paths
    strides = atlas.survey.field.strides(x.clip(*atlas.survey.field.ends))
    noise = atlas(origins[:, None, None] + at_nodes(paths)[0]).noise.min(axis=-1)
    expected = np.sqrt(2 * energy)[:, None] * widths / parts
    return (strides.max(axis=-1) > (1.003 + 1e5 * noise) * expected + 1e-7).astype(float)


def _is_balanced(atlas: Atlas, origins: Array, paths: Array) -> Array:
    """Tell which paths meet the geodesic equation, even in directions that cost no energy."""
    offsets, v = at_nodes(paths)
    jet = atlas(origins[:, None, None] + offsets)
    gain = 2 * SPECTRUM[1::2].sum(axis=0) @ v
    miss = gain + WEIGHTS @ np.matvec(jet.inverse, jet.symbols(v, v))
    sizes = length(jet.root, -2).mean(axis=2)
    allowed = (1e-4 + 1e3 * jet.noise.max(axis=2)) * length(sizes * (WEIGHTS @ v))
    return np.asarray((length(sizes * miss) <= allowed).all(axis=1))


def _step(atlas: Atlas, origins: Array, paths: Array, widths: Array) -> shortest_paths.Step:
    offsets, v = at_nodes(paths)
    jet = atlas(origins[:, None, None] + offsets, order=2)
    root, white = jet.root, np.matvec(jet.root, v)
    turns = np.matvec(jet.slopes, white[..., None, :])
    kinetic = np.vecdot(white, white) / 2, np.matvec(turns, white) / 2, np.vecmat(white, root)
    xx = np.einsum("...ijab,...a,...b", jet.bends, white, white) / 2
    xv, vv = turns @ root, root.mT @ root
    step, energy, fall, roughness = exact_newton_step(paths, widths, kinetic, (xx, xv, vv))
    # Too few nodes may miss what the metric does between them, but then the speed is uneven.
    speeds = length(white) / widths[..., None]
    mean = np.vecdot(speeds @ WEIGHTS, widths)[:, None, None]
    unevenness = np.fmax(abs(speeds / mean - 1) - 300 * jet.noise, 0) ** 2 @ WEIGHTS * widths
    if (is_damped := ~(fall < np.inf) | np.isnan(energy)).any():
        # Gauss and Newton's Hessian for |root·v|² is positive, and has no units.
        safe = exact_newton_step(paths, widths, kinetic, (turns @ turns.mT / 3.9, xv / 2, vv))
        step[is_damped], energy[is_damped] = safe[0][is_damped], safe[1][is_damped]
        # A saddle must not pass for a shortest path, unless noise is what makes it look like one.
        is_saddle = (unevenness.sum(axis=1) < 1e-6) & (jet.doubt.max(axis=(1, 2)) * energy < 0.1)
        fall[is_damped] = np.where(is_saddle, np.inf, safe[2])[is_damped]

    columns = root / length(root, -2)[..., None, :]
    rates = np.einsum("...iab,...ak,...bk->...ik", jet.slopes, columns, columns)
    strain = abs(np.vecmat(VALUES @ step, rates)).max(axis=(1, 2, 3))
    step /= np.maximum(1, strain / _MOST_STRAIN)[:, None, None, None]
    # Along a curved valley a step that gains little may still be far from the last.
    fall = np.maximum(fall, strain**4 * energy / 100)
    is_settled = fall < unevenness.sum(axis=1) * energy / 100
    roughness = np.maximum(roughness, unevenness * (is_settled * energy)[:, None] / _UNEVENNESS)
    blur = jet.blur(v).max(axis=(1, 2))
    energy[blur > MOST_BLUR] = np.nan
    floor = (3 * blur) ** 2 * energy
    return step, energy, (fall - floor).clip(0), (roughness - floor[:, None] * widths).clip(0)
