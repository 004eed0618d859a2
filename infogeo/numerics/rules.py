"""The nodes and weights on which adaptive quadrature settles, for use as a fixed rule."""

from collections.abc import Sequence

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.panels import NODES, Axis, Panels, rules
from infogeo.numerics.quadrature import Integrand, Nest, blocks

_MAX_NODES = 8_000_000


def adapted_rule(integrand: Integrand, axes: Sequence[Axis]) -> tuple[Array, Array]:
    """Give the log weights (n,) of a rule for all the functions, and the ingredients (m, n)."""
    outer = next(blocks(axes, 1, 0.0))
    for depth in range(len(axes)):
        kept: list[tuple[Panels, Array]] = []
        nest = Nest(integrand, axes, 5 * _MAX_NODES)
        nest.refine(outer, kept)
        panels = Panels(*map(np.concatenate, zip(*(part for part, _ in kept), strict=True)))
        if nest.budget <= 0 or len(panels.owner) * NODES > _MAX_NODES:
            raise ConvergenceError(
                f"the density needs more than {_MAX_NODES:,} nodes of quadrature: it is too "
                f"narrow, or has too many jumps or kinks, for {len(axes)} dimensions"
            )
        t, matrix = rules(panels)
        nodes = nest.place(outer, panels, t)
        log_weights = outer.log_weights[panels.owner, None] + nodes.log_speed
        log_weights = (log_weights + np.log(matrix[..., 0])).ravel()
        if depth + 1 < len(axes):
            outer = outer.fixed(panels.owner, nodes)._replace(log_weights=log_weights)
    return log_weights, nest.ingredients(outer, panels.owner, nodes).reshape(-1, len(log_weights))
