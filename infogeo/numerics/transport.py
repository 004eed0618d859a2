"""Which cells of a matrix can be positive under given row and column totals, by maximum flow."""

import math

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import procedure
from infogeo.numerics.scaling import Unattainable


def usable_cells(allowed: Array, targets: Array, slack: float) -> Array:
    """Keep the allowed cells that are positive in some matrix with these margins.

    They lie within the strong components of a graph with an arc from row to column for each
    allowed cell, and an arc back for each cell that one such matrix uses.
    """
    n = len(allowed)
    # A flow may neglect a column that is lost in the rounding of the others, so run it both ways.
    forth, back = _ship(allowed, targets, 0, slack), _ship(allowed.T, targets, n, slack)
    group = _components(np.r_[forth[0], back[1]], n + np.r_[forth[1], back[0]], targets, "weak")
    if not np.ptp(group[targets > 0]):
        return allowed
    tails, heads = (ends[allowed] for ends in np.broadcast_arrays(group[:n, None], group[n:]))
    group = _components(tails, heads, targets, "strong")[group]
    return allowed & (group[:n, None] == group[n:])


def _components(tails: Array, heads: Array, nodes: Array, connection: str) -> Array:
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(tails), bool), (tails, heads)), (len(nodes),) * 2)
    return csgraph.connected_components(graph.tocsr(), connection=connection)[1]


def _ship(allowed: Array, targets: Array, start: int, slack: float) -> tuple[Array, Array]:
    """Give the cells that carry the rows' targets, which begin at `start`, to the columns."""
    n, m = allowed.shape
    supply, demand = np.split(np.roll(targets, -start), [n])
    bits = np.zeros((n, -(-m // 32)), "<u4")
    bits.view(np.uint8)[:, : -(-m // 8)] = np.packbits(allowed, axis=1, bitorder="little")
    # Small rows go first, so that rounding leaves only large ones short; then those with few cells.
    degrees = np.bitwise_count(bits).sum(axis=1)
    order = np.lexsort((degrees, np.frexp(supply)[1] // 4))
    left, room, stuck = supply.copy(), demand.copy(), np.zeros(n + m)
    rows, columns, amounts = _max_flow(bits, int(degrees.sum()), order, left, room, slack, stuck)
    if stuck.any():
        # No matrix with these rows is nearer to the columns than the flow and what it left over.
        filled = demand - room + np.bincount(allowed.argmax(axis=1), left, m)
        raise Unattainable(np.roll(stuck, start), np.roll(np.r_[supply, filled], start))
    is_used = amounts > slack / 10 * np.minimum(supply[rows], demand[columns])
    return rows[is_used], columns[is_used]


@procedure
def _max_flow(
    bits: Array, cells: int, order: Array, left: Array, room: Array, slack: float, stuck: Array
) -> tuple[Array, Array, Array]:
    """Move what is `left` in each row to columns with `room`, along shortest augmenting paths.

    The first rows that cannot be emptied get 1 in `stuck`, and all the columns they reach −1.
    """
    n, m = len(left), len(room)
    supply, is_proved = left.copy(), False
    # Cells that have carried something are numbered from 1, and linked within their column.
    number, first, count = np.zeros((n, m), np.int32), np.zeros(m, np.int64), 0
    rows, columns = np.empty(cells + 1, np.int32), np.empty(cells + 1, np.int32)
    after, amounts = np.empty(cells + 1, np.int32), np.empty(cells + 1)
    # A search reaches a column from a row, and a row back through a cell.
    source, through, queue = np.empty(m, np.int64), np.empty(n, np.int64), np.empty(m, np.int64)
    seen, search, is_open = np.zeros(n, np.int64), 0, np.full(bits.shape[1], -1)
    for root in order:
        while left[root] > 0:
            search += 1
            unseen, head, tail, i, cell = is_open.copy(), 0, 0, root, 0
            seen[root], total, unsent, is_valid = search, 0.0, 0.0, True
            while is_valid and i >= 0:
                total, unsent = total + supply[i], unsent + left[i] * (i != root)
                for word in range(len(unseen)):
                    fresh = bits[i, word] & unseen[word]
                    unseen[word] ^= fresh
                    while fresh and is_valid:
                        j = 32 * word + math.frexp(float(fresh & -fresh))[1] - 1
                        fresh &= fresh - 1
                        source[j], queue[tail], tail = i, j, tail + 1
                        amount, row = min(room[j], left[root]), i
                        while amount and row != root:
                            amount = min(amount, amounts[through[row]])
                            row = source[columns[through[row]]]
                        if not amount:
                            continue
                        room[j] -= amount
                        left[root] -= amount
                        is_valid = left[root] > 0
                        while True:
                            row = source[j]
                            if not number[row, j]:
                                number[row, j] = count = count + 1
                                rows[count], columns[count], amounts[count] = row, j, 0.0
                                after[count], first[j] = first[j], count
                            amounts[number[row, j]] += amount
                            if row == root:
                                break
                            amounts[through[row]] -= amount
                            is_valid &= amounts[through[row]] > 0
                            j = columns[through[row]]
                i = -1
                while is_valid and i < 0 and (cell or head < tail):
                    if not cell:
                        cell, head = first[queue[head]], head + 1
                        continue
                    if amounts[cell] > 0 and seen[rows[cell]] != search:
                        i = rows[cell]
                        seen[i], through[i] = search, cell
                    cell = after[cell]
            if is_valid:  # the search found no more room
                if not is_proved and unsent + left[root] > slack * total:
                    stuck[:n], is_proved = seen == search, True
                    stuck[n + queue[:tail]] = -1
                if is_proved:
                    is_open = unseen
                break
    return rows[1 : count + 1], columns[1 : count + 1], amounts[1 : count + 1]
