"""Linear dependence among the columns of a tall matrix, judged against their rounding.

Everything works on a root R, with RᵀR the matrix of second moments: the moments themselves would
hide any dependence that holds to eight digits.
"""

from collections.abc import Callable, Iterable

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.tables import row_blocks

# What rounding may leave of a column that depends on others, as a share of their size about zero,
# and of their spread.
_ROUNDING, _DEPENDENT = 1e-15, 1e-13
# The same, where the root was taken from second moments.
SQUARED_ROUNDING = 2e-7


def stacked_root(blocks: Iterable[Array], width: int) -> Array:
    """Give the R of a QR factorisation, from the rows a block at a time."""
    root = np.zeros((width, width))
    for block in blocks:
        root = np.asarray(np.linalg.qr(np.concatenate([root, block]), mode="r"))
    return root


def square_root(moments: Array) -> Array:
    """Give a root of each positive semi-definite matrix, whatever its units."""
    scale = np.sqrt(np.maximum(moments.diagonal(0, -2, -1), 0))[..., None, :]
    divisor = np.where(scale > 0, scale, np.inf)
    values, axes = np.linalg.eigh(moments / divisor / divisor.mT)
    return np.sqrt(np.maximum(values, 0))[..., None] * axes.mT * scale


def floors_of(spread: Array, offset: Array) -> Array:
    """Give the rounding in columns that have this spread about this offset."""
    return _DEPENDENT * spread + _ROUNDING * abs(offset)


def independent_columns(x: Array, offset: Array) -> tuple[Array, Array]:
    """Keep each column that is not a constant plus a combination of those kept before it.

    Give their positions, and C such that x = x[:, kept]·C + a constant. The columns have had
    `offset` taken from them.
    """
    k, mean = x.shape[1], x.mean(axis=0)
    blocks = (np.c_[np.ones(len(x[b])), x[b] - mean] for b in row_blocks(x.shape))
    root = stacked_root(blocks, 1 + k)[1:, 1:] / np.sqrt(len(x))
    floors = floors_of(np.linalg.norm(root, axis=0), offset)
    # Gram–Schmidt, in which `recipes` makes each unit vector from the columns.
    units, recipes, kept = np.zeros((k, k)), np.zeros((k, k)), list[int]()
    for j, rest in enumerate(root.T):
        recipe, count = np.eye(1, k, j)[0], len(kept)
        for _ in range(2):
            overlap = units[:count] @ rest
            rest, recipe = rest - overlap @ units[:count], recipe - overlap @ recipes[:count]
        if (length := np.linalg.norm(rest)) > abs(recipe) @ floors:
            units[count], recipes[count] = rest / length, recipe / length
            kept.append(j)
    folding = recipes[:, kept].T @ (units @ root)
    folding[:, kept] = np.eye(len(kept))
    return np.array(kept, int), folding


def scaled_axes(root: Array, sizes: Array) -> tuple[Array, Array]:
    """Give the singular values of root/sizes, and as columns their directions in the old units."""
    _, lengths, axes = np.linalg.svd(root / sizes[..., None, :], full_matrices=False)
    return lengths, axes.mT / sizes[..., None]


def whitening(root: Array, floors: Array, scales: Callable[[], Array]) -> Array:
    """Give W such that W·Wᵀ inverts RᵀR; if columns are dependent, by least norm in `scales`."""
    sizes = np.linalg.norm(root, axis=0)
    varies = sizes > floors
    lengths, axes = scaled_axes(root[:, varies], sizes[varies])
    is_kept = lengths > floors[varies] @ abs(axes)
    steep, flat = axes[:, is_kept] / lengths[is_kept], axes[:, ~is_kept]
    if flat.size:
        weights = scales()[varies, None]
        steep -= flat @ np.linalg.lstsq(weights * flat, weights * steep)[0]
    white = np.zeros((len(varies), is_kept.sum()))
    white[varies] = steep
    return white
