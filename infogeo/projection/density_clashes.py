"""Carry a clash from some nodes to the whole support.

Its certificate c holds if c·S stays below what is needed. Nodes that resolve exp(t·c·S) come within
1/t of the highest c·S, so quadrature does the search.
"""

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.arrays import softmax
from infogeo.numerics.clashes import nearest_means
from infogeo.numerics.tables import Table
from infogeo.numerics.tilts import Clash, Goal
from infogeo.projection.density_nodes import EPSILON, Guide, Nodes, Setting

# 1/t as a share of the gap that a certificate leaves: at first, and later by the number of axes.
_SLACK = 0.1
_FINER = ((1e-3, 1e-5, 1e-7, 1e-9), (1e-3, 1e-5), ())


def peaks(clash: Clash, nodes: Nodes, reach: Array) -> Guide:
    """Give a guide that has a peak wherever the certificate comes close to failing."""
    return _towards(clash.certificate / (_SLACK * (clash.needed - clash.possible)), nodes, reach)


def _towards(theta: Array, nodes: Nodes, reach: Array) -> Guide:
    peak = nodes.values[np.argmax(nodes.values @ theta)]
    return Guide(theta, peak, reach, EPSILON * abs(theta) @ abs(peak))


def holds(clash: Clash, nodes: Nodes) -> bool:
    """Tell if the certificate holds in the window, from nodes that resolve its `peaks`."""
    margin = _SLACK * (clash.needed - clash.possible)
    return bool((nodes.values @ clash.certificate).max() + margin < clash.needed)


def rising_axes(setting: Setting, guide: Guide) -> Array:
    """Tell along which axes θ·S rises, outside the window, above its value at the centre."""
    rises = np.full(len(setting.axes), False)
    for factor in (1e3, 1e12, 1e50) if setting.is_unbounded.any() else ():
        wide = Guide(0 * guide.theta, guide.centre, factor * guide.reach)
        _, values, coords = setting.nodes([wide], np.inf)
        rounding = 1e-14 * (abs(values) + abs(guide.centre)) @ abs(guide.theta)
        is_higher = (values - guide.centre) @ guide.theta > rounding
        rises |= (setting.beyond(coords[is_higher]) > guide.reach).any(axis=0)
    return rises


def sharpened(setting: Setting, goal: Goal, clash: Clash, guide: Guide, nodes: Nodes) -> Clash:
    """Close in on the most that is possible, and on the nearest means."""
    gap, slack = clash.needed - clash.possible, _SLACK
    ends = goal.hard_ends()
    ruler = setting.flat() if setting.log_mass() == np.inf else setting
    plain = ruler.nodes([Guide(0 * guide.theta, guide.centre, guide.reach)], 1e-4)
    table = Table(plain.values)
    sd = table.mean_and_sd(softmax(plain.log_weights)[0])[1]
    sd = np.where(sd > 0, sd, 1)
    # Nodes crowd around the peaks of their guides, so keep all that were seen, and the probes.
    probes, (lowest, highest) = setting.trial.values, table.ranges
    seen = np.r_[nodes.values, probes[((lowest <= probes) & (probes <= highest)).all(axis=-1)]]
    nearest = nearest_means(Table(seen), *ends, sd, None)
    for finer in _FINER[len(setting.axes) - 1]:
        miss = (nearest.clip(*ends) - nearest) / sd
        slopes = clash.certificate / gap, miss / sd / (miss @ miss)
        guides = [*(_towards(slope / finer, nodes, guide.reach) for slope in slopes), guide]
        if not max(each.noise for each in guides) < 1e-5:
            break
        nodes, slack = setting.nodes(guides, 1e-4), finer
        seen = np.r_[seen, nodes.values]
        nearest = nearest_means(Table(seen), *ends, sd, None)
    top = float((nodes.values @ clash.certificate).max())
    if np.count_nonzero(clash.certificate) == 1:  # the end of a range, which messages print
        return clash._replace(
            possible=round(top, -int(np.log10(slack * gap))) + 0.0, nearest=nearest
        )
    return clash._replace(possible=top + slack * gap, nearest=nearest)
