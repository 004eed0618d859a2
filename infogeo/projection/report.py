"""What a MaxEnt solution prints."""

from collections.abc import Hashable

import numpy as np

from infogeo.numerics import Array
from infogeo.numerics.tilts import Tilt
from infogeo.projection.constraints import Constraints
from infogeo.projection.densities import Density
from infogeo.projection.features import Level

_MAX_LINES = 12
_MAX_WIDTH = 32


def constraint_lines(constraints: Constraints, found: Tilt | Density) -> list[str]:
    """Give a count of the constraints, and a table in which active bounds are never crowded out."""
    count, is_binding = len(found.theta), found.is_active & ~constraints.is_target
    shown: Array = np.sort(np.argsort(~is_binding, kind="stable")[:_MAX_LINES])
    table = [["", "constraint", "mean", "residual", "theta"]]
    for i in shown:
        table.append(
            [
                _text(constraints.names[constraints.columns[i]]),
                constraints.stated(i, 6),
                f"{found.means[i]:.6g}",
                f"{found.residual[i] + 0.0:.2g}",
                f"{found.theta[i] + 0.0:.6g}" if found.is_active[i] else "inactive",
            ]
        )
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = [f"{found.is_active.sum()} of {count} constraints active"]
    for name, *cells in table:
        lines.append("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]))
    if count > _MAX_LINES:
        largest = abs(np.delete(found.residual, shown)).max()
        lines.append(f"and {count - _MAX_LINES} more, with residuals up to {largest:.2g}")
    return lines


def _text(name: Hashable) -> str:
    text = f"{name.column} = {name.level}" if isinstance(name, Level) else str(name)
    text = text if text.isprintable() else repr(text)
    return text if len(text) <= _MAX_WIDTH else text[: _MAX_WIDTH - 1] + "…"
