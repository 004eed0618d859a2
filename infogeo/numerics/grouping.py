"""Number the labels of observations, and gather those of each group, in linear time."""

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.compiled import procedure


def numbered(labels: Array) -> tuple[Array, Array]:
    """Give the different labels in any order, and the place of each label among them."""
    if labels.dtype.kind == "O":
        listed = labels.tolist()
        places = {label: i for i, label in enumerate(dict.fromkeys(listed))}
        codes = np.fromiter(map(places.__getitem__, listed), np.intp, len(listed))
        return np.fromiter(places, object, len(places)), codes
    if labels.dtype.kind in "iu" and np.can_cast(labels.dtype, np.intp):
        low, high = int(labels.min()), int(labels.max())
        if high - low <= len(labels):
            codes = np.subtract(labels, low, dtype=np.intp)
            is_used = tallied(codes, high - low + 1) > 0
            codes = codes if is_used.all() else (np.cumsum(is_used) - 1)[codes]
            return low + np.flatnonzero(is_used), codes
    if labels.dtype.kind != "U" or len(labels) < 10_000:  # too few to be worth compiling for
        return np.unique(labels, return_inverse=True)
    firsts, codes = _hashed(np.ascontiguousarray(labels).view(np.uint32).reshape(len(labels), -1))
    return labels[firsts], codes


@procedure
def tallied(codes: Array, count: int) -> Array:
    """Do `np.bincount` without its pass for the range."""
    sizes = np.zeros(count, np.intp)
    for code in codes:
        sizes[np.uint64(code)] += 1
    return sizes


@procedure
def _hashed(words: Array) -> tuple[Array, Array]:
    """Give the first place of each different row, and the number of each row among those."""
    n, width = words.shape
    bits = int(np.log2(n)) + 2
    table, count = np.zeros(1 << bits, np.intp), 0
    firsts, codes = np.empty(n, np.intp), np.empty(n, np.intp)
    for i in range(n):
        key = 0
        for j in range(width):
            key = (key + words[i, j]) * 0x5851F42D4C957F2D
        slot = key >> (64 - bits)
        while True:
            slot &= len(table) - 1
            if not table[slot]:
                firsts[count], count = i, count + 1
                table[slot] = count
            codes[i], differences = table[slot] - 1, 0
            first = firsts[codes[i]]
            for j in range(width):
                differences |= words[first, j] ^ words[i, j]
            if not differences:
                break
            slot += 1
    return firsts[:count], codes


@procedure
def gathered(rows: Array, codes: Array, starts: Array, widths: Array) -> Array:
    """Lay out the rows of each group from its start, and fill up its width with the first."""
    out, ends = np.empty((widths.sum(), rows.shape[1]), rows.dtype), starts.copy()
    for i in range(len(codes)):
        code = np.uint64(codes[i])  # a signed index is tested for counting from the end
        end = np.uint64(ends[code])
        ends[code] += 1
        out[end, 0] = rows[i, 0]
        for j in range(1, rows.shape[1]):
            out[end, j] = rows[i, j]
    for group in range(len(starts)):
        for j in range(rows.shape[1]):
            for i in range(ends[group], starts[group] + widths[group]):
                out[i, j] = out[starts[group], j]
    return out
