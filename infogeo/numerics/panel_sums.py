"""What quadrature learns from the values on a panel: its integrals, and how far to trust them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import kernel
from infogeo.numerics.panels import LINEAR, LOG, Panels

# Beyond this log r a formula may overflow inside, so that a density of zero is not believed.
_OVERFLOWING = 170
# A logarithm beyond this shows divergence, if it rises to the end of a tail or meets an overflow.
_SOARING = 1e12
# The second gap between the nodes of a panel, over the first.
_SECOND_GAP = 2.3


class Sums(NamedTuple):
    """Integrals, in rows. The last three have a row for each function and then for each factor."""

    logs: Array  # the logarithm of the integral of each function
    means: Array  # the mean of each factor, under the first function
    log_sizes: Array  # the logarithm of the integral of the absolute value; inf if that diverges
    log_errors: Array
    is_stuck: Array  # true where splitting the panel would not help

    def take(self, index: Array) -> "Sums":
        return Sums(*(rows[:, index] for rows in self))


def joined(parts: Sequence[Sums]) -> Sums:
    return Sums(*(np.concatenate(rows, axis=1) for rows in zip(*parts, strict=True)))


def pooled(sums: Sums, owners: Array) -> Sums:
    """Add up the panels of each owner. They must be in order."""
    starts = np.flatnonzero(np.r_[True, owners[1:] != owners[:-1]])
    counts = np.diff(np.r_[starts, len(owners)])
    rows = np.r_[sums.log_sizes, sums.log_errors]
    top = _finite(np.maximum.reduceat(rows, starts, axis=1))
    weights = np.exp(rows - np.repeat(top, counts, axis=1))
    totals = np.add.reduceat(weights, starts, axis=1)
    log_sizes, log_errors = np.split(top + np.log(totals), 2)
    means = np.add.reduceat(weights[0] * sums.means, starts, axis=1) / totals[0]
    return Sums(log_sizes[: len(sums.logs)], means, log_sizes, log_errors, sums.is_stuck[:, starts])


def summed(
    panels: Panels,
    nodes: Sums,
    log_speed: Array,
    log_r: Array,
    matrix: Array,
    is_first: bool,
    is_bold: bool,
) -> Sums:
    """Apply the rule of each panel. A NaN at a node stands for a value that is not known.

    The first panels of an axis must hold a known value. A bold estimate of the error is smaller.
    """

    def apply_rule(values: Array) -> Array:
        return values @ matrix if matrix.ndim == 2 else np.vecmat(values, matrix)

    count, is_nested = len(nodes.logs), len(nodes.log_sizes) > 0
    logs = nodes.logs + log_speed
    if abs(log_r).max() > _OVERFLOWING:
        is_seen = np.isfinite(logs).any(axis=-1, keepdims=True)
        logs[(logs == -np.inf) & (abs(log_r) > _OVERFLOWING) & is_seen] = np.nan
    soars = (panels.outer == np.inf) & (logs[..., 0] > np.maximum(_SOARING, logs[..., 1]))
    logs[..., 0][soars | (np.isnan(logs).any(axis=-1) & (logs > _SOARING).any(axis=-1))] = np.inf
    top = _finite(np.fmax.reduce(logs, axis=-1))
    top = np.r_[top, np.broadcast_to(top[0], (len(nodes.means), top.shape[1]))]
    terms = np.empty((len(top), *log_speed.shape))
    np.exp(logs - top[:count, :, None], out=terms[:count])
    np.multiply(terms[0], nodes.means, out=terms[count:])
    terms[count:, terms[0] == 0] = 0
    sizes = np.exp(nodes.log_sizes + log_speed - top[..., None]) if is_nested else abs(terms)

    size = apply_rule(sizes)[..., 0]
    diverges = is_stuck = is_blank = np.zeros(top.shape, bool)
    lost = np.zeros(top.shape)
    if not np.isfinite(size).all() or panels.is_last.any():
        unknown, is_infinite = np.isnan(sizes), (sizes == np.inf).any(axis=-1)
        terms, sizes = (np.nan_to_num(values, posinf=0, neginf=0) for values in (terms, sizes))
        lost, is_stuck, rises = _at_edges(panels, sizes * np.exp(log_r - log_speed), unknown, log_r)
        diverges, is_blank = (
            np.asarray(is_infinite | rises),
            np.asarray(unknown.all(axis=-1) & is_first),
        )
        size = apply_rule(sizes)[..., 0]

    ruled = apply_rule(terms)
    error = abs(ruled[..., 1:4]) @ np.ones(3)
    if is_bold:  # the rule is exact to twice the degree, so a fast decay will have gone on
        error *= np.fmin(1, 100 * error / (abs(ruled[..., 4:]) @ np.ones(3))) ** 2
    error += lost
    # Some terms of a rough run may be all there is, so those that were not tried prove nothing.
    unseen = np.where(size[:count].any(axis=0), size, np.inf)
    log_errors = top + np.log(np.where(panels.is_rough, unseen, error))
    if is_nested:
        inherited = nodes.log_errors + log_speed + np.log(abs(matrix[..., 0]))
        inherited = np.where(np.isnan(inherited), -np.inf, inherited)
        log_errors = np.logaddexp(log_errors, np.logaddexp.reduce(inherited, axis=-1))
    hidden = np.where(panels.is_last & (panels.kind != LOG), -np.inf, _hidden_peak(logs))
    log_errors[:count] = np.fmax(log_errors[:count], hidden)
    log_sizes = np.where(diverges, np.inf, np.where(is_blank, np.nan, top + np.log(abs(size))))
    means = np.where(size[0] > 0, ruled[count:, :, 0] / size[0], 0)
    return Sums(log_sizes[:count], means, log_sizes, log_errors, is_stuck)


def _finite(logs: Array) -> Array:
    return np.where(np.isfinite(logs), logs, 0)


def _at_edges(panels: Panels, heights: Array, unknown: Array, log_r: Array) -> tuple[Array, ...]:
    """Look at the last known values, as densities in log r.

    Give the mass that may lie beyond them, whether the panel has closed in on them, and whether
    they rise at the end of the range of float64, so that the integral diverges.
    """
    borders = np.zeros_like(unknown)
    borders[..., 1:] = unknown[..., :-1]
    borders[..., :-1] |= unknown[..., 1:]
    borders[..., 0] |= panels.is_last & np.isinf(panels.outer)
    borders &= ~unknown
    lost = np.where(borders, heights * (1 + abs(log_r)), 0).max(axis=-1)
    is_log = panels.kind == LOG
    is_narrow = np.where(is_log, panels.width < 1.3, panels.kind == LINEAR) | panels.is_last
    is_stuck = is_narrow & (lost > 0)
    edge = np.where(borders, heights, 0).max(axis=-1)
    rises = is_log & (abs(panels.inner) > 20) & (edge >= (1 - 1e-5) * heights[..., -1])
    return lost, is_stuck, is_stuck & rises & ~unknown[..., -1]


@kernel("(n)->()")
def _hidden_peak(logs: Array, out: Array) -> None:
    """Bound a peak between the nodes. Beside a sharp local maximum it may be as high again."""
    last = logs.shape[1] - 1
    for i in range(len(out)):
        bound, before = -np.inf, 0.0
        for j in range(last + 1):
            after = logs[i, j] - logs[i, min(j + 1, last)]
            after = after if abs(after) < np.inf else 0.0
            drop = max(before, after)
            if j in (0, last):  # a peak midway to the next node shows only in the gap after that
                k = 1 if j == 0 else -1
                second = logs[i, j + k] - logs[i, j + 2 * k]
                third = logs[i, j + 2 * k] - logs[i, j + 3 * k]
                if 20 * drop < second < third < np.inf:  # as on a flank, and not in noise
                    drop = second / _SECOND_GAP
            if min(before, after) >= 0 and drop > 3:
                bound = max(bound, logs[i, j] + drop * (2 if 0 < j < last else 1))
            before = -after
        out[i] = bound
