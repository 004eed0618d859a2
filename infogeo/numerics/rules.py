"""The nodes and weights on which adaptive quadrature settles, for use as a fixed rule."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.nodes import Nodes
from infogeo.numerics.panel_sums import Sums
from infogeo.numerics.panels import NODES, Axis, Panels, rules
from infogeo.numerics.quadrature import Integrand, Nest, Outer, blocks

_MAX_NODES = 8_000_000


class Rule(NamedTuple):
    """Panels on the last axis, and what is fixed on each."""

    outer: Outer
    panels: Panels

    @property
    def owners(self) -> Array:
        return self.outer.owners[self.panels.owner]

    def take(self, index: Array | slice) -> "Rule":
        return Rule(self.outer, self.panels.take(index))


def settled(
    integrand: Integrand, axes: Sequence[Axis], outer: Outer, least: float | None = None
) -> tuple[Rule, Sums]:
    """Give the rule of a block, and its integrals. Panels of less log mass than `least` go."""
    sums = []
    for depth in range(len(axes)):
        kept: list[tuple[Panels, Array]] = []
        nest = Nest(integrand, axes, 5 * _MAX_NODES)
        sums.append(nest.refine(outer, kept))
        panels = Panels(*map(np.concatenate, zip(*(part for part, _ in kept), strict=True)))
        if least is not None:
            masses = np.concatenate([mass for _, mass in kept]) + outer.log_weights[panels.owner]
            panels = panels.take(masses > least)
        if len(axes) > 1 and (nest.budget <= 0 or len(panels.owner) * NODES > _MAX_NODES):
            raise ConvergenceError(
                f"the density needs more than {_MAX_NODES:,} nodes of quadrature: it is too "
                f"narrow, or has too many jumps or kinks, for {len(axes)} dimensions; a support "
                "that fits its mass more tightly needs fewer"
            )
        if depth + 1 == len(axes) or not len(panels.owner):
            break
        nodes, log_weights = placed(nest, Rule(outer, panels), avoids_ends=least is not None)
        outer = outer.fixed(panels.owner, nodes)._replace(log_weights=log_weights.ravel())
    return Rule(outer, panels), sums[0]


def placed(nest: Nest, rule: Rule, avoids_ends: bool = False) -> tuple[Nodes, Array]:
    """Give the nodes of each panel, and their log weights. Gauss's keep off a kink at an end."""
    outer, panels = rule
    t, matrix = rules(panels)
    weights = matrix[..., 0]
    if avoids_ends and t.ndim == 1:
        t, weights = np.add(np.polynomial.legendre.leggauss(NODES), [[1], [0]]) / 2
    nodes = nest.place(outer, panels, t)
    return nodes, outer.log_weights[panels.owner, None] + nodes.log_speed + np.log(weights)


def adapted_rule(integrand: Integrand, axes: Sequence[Axis]) -> tuple[Array, Array]:
    """Give the log weights (n,) of a rule for all the functions, and the ingredients (m, n)."""
    rule, _ = settled(integrand, axes, next(blocks(axes, 1, 0.0)))
    nest = Nest(integrand, axes, np.inf)
    nodes, log_weights = placed(nest, rule)
    rows = nest.ingredients(rule.outer, rule.panels.owner, nodes)
    return log_weights.ravel(), rows.reshape(-1, log_weights.size)
