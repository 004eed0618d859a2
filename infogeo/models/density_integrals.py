"""Where a user's density has its mass: nodes of quadrature, or draws beyond three dimensions."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from infogeo.core.boxes import sides_of, with_breaks
from infogeo.core.domains import Domain
from infogeo.core.expectation import Integral
from infogeo.core.probes import probes
from infogeo.errors import ConvergenceError
from infogeo.models.density_scores import TRUSTED, Function, Grid, Tally, check_support, slopes
from infogeo.numerics import Array
from infogeo.numerics.arrays import length
from infogeo.numerics.importance import weighted_draws
from infogeo.numerics.panel_sums import Sums
from infogeo.numerics.panels import Panels, halves, rules
from infogeo.numerics.quadrature import Nest, blocks
from infogeo.numerics.rules import Rule, placed, settled

if TYPE_CHECKING:
    from infogeo.models.density import DensityModel

# By the number of axes: the tolerance, and the log mass below which a node is left out.
_TOLERANCES, _CUTS = (1e-9, 1e-7, 1e-5), (-600, -50, -45)
_LOOSEST, _MASS_LEEWAY = 3e-4, 1e-5
_CHUNK, _MAX_ROUNDS, _MAX_SPLITS = 4096, 16, 300
SETS = 16  # of draws, whose spread shows the error
_WIDEST_SCATTER = 0.1


class Cover(NamedTuple):
    """A rule that holds all the mass of some points, and what it took to find it."""

    rule: Rule
    space: Domain
    tolerance: float
    peaks: list[Array]


def integral(function: Function, rows: Array, space: Domain, tolerance: float) -> Integral:
    """Integrate the density whose log is the first row, and with it the squares of any others."""
    return Integral(
        space,
        (len(rows),),
        lambda index, x: list(function(rows[index], x)),
        lambda _, logs: ([logs[0]], [1 + row**2 for row in logs[1:]]),
        tolerance,
    )


def _settled(whole: Integral, owners: Array) -> tuple[Rule, Sums]:
    integrand, axes, _ = whole.problem
    outer = next(blocks(axes, len(owners), 0.0))._replace(owners=owners)
    return settled(integrand, axes, outer, _CUTS[len(axes) - 1])


def covers(model: DensityModel, coords: Array) -> Iterator[Cover]:
    """Settle quadrature on each density, or say why that fails."""
    _, axes, _ = integral(model._logs, coords, model.support, 0).problem
    tolerance = _TOLERANCES[len(axes) - 1]

    def with_stand_in(rows: Array, x: Array) -> Array:
        """Let log p stand in for the scores, since a panel costs far more to split for them."""
        return model._logs(rows, x).repeat(2, axis=0)

    function = with_stand_in if len(axes) == 1 else model._logs

    def attempt(owners: Array, tolerance: float, peaks: list[Array]) -> tuple[Cover, Array, Array]:
        space = functools.reduce(with_breaks, peaks, model.support)
        rule, sums = _settled(integral(function, coords, space, tolerance), owners)
        errors = np.exp(sums.log_errors[0] - sums.logs[0])
        return Cover(rule, space, tolerance, peaks), np.exp(sums.logs[0]), errors

    for block in blocks(axes, len(coords), 0.0):
        try:
            cover, masses, errors = attempt(block.owners, tolerance, [])
        except ConvergenceError:  # on several axes, noise uses up all the nodes
            cover, masses, errors = attempt(block.owners, _LOOSEST, [])
        is_whole = abs(masses - 1) < cover.tolerance + errors.clip(max=_LOOSEST)
        is_sound = is_whole & (errors <= cover.tolerance)
        is_kept = np.isin(cover.rule.owners, block.owners[is_sound])
        yield cover._replace(rule=cover.rule.take(is_kept))
        for i in np.flatnonzero(~is_sound):
            owner, mass, error, peaks = block.owners[i, None], masses[i], errors[i], []
            if not is_whole[i] and (peaks := _candidates(model, coords[owner[0]])):
                cover, (mass,), (error,) = attempt(owner, tolerance, peaks)
            if error > tolerance or not peaks:  # the error that is left shows the noise
                looser = np.clip(20 * np.nan_to_num(error), tolerance, _LOOSEST)
                cover, (mass,), (error,) = attempt(owner, looser, peaks)
            if not abs(mass - 1) < _MASS_LEEWAY + np.nan_to_num(error):
                raise ValueError(_not_whole(model, coords[owner[0]], f"{mass:.7g}"))
            if not error <= cover.tolerance:
                raise ConvergenceError(
                    f"the density at {model._show(coords[owner[0]])} cannot be integrated to "
                    f"{_LOOSEST:g}: it is too noisy, too narrow or too singular for float64"
                )
            yield cover


def _not_whole(model: DensityModel, row: Array, mass: str) -> str:
    return (
        f"the density at {model._show(row)} must integrate to 1, but the mass found is {mass}; "
        "logpdf must give the logarithm of the density, with its constant, on the support stated. "
        "If it does, a narrow peak was missed: pass sample= to show where the mass is"
    )


def _candidates(model: DensityModel, row: Array) -> list[Array]:
    """Seek peaks that are zero all around: at the parameters, at every scale, and among draws."""
    event = model.support.shape
    values = np.unique(np.r_[row, -row, 0])
    picks = np.random.default_rng(0).choice(values, (4000, *event)) if event else values
    found = [picks, scan := probes(model.support)]
    if model._user_sample is not None:
        found.append(model._given_draws(row, 64, np.random.default_rng(0)))
    peaks = []
    for x in found:
        logs = model._logs(row, x)[0]
        order = np.argsort(-logs)[: 1 if event or x is scan else None]
        peaks += list(x[order[np.isfinite(logs[order])]])
    return peaks


def add_by_quadrature(tally: Tally, only_check: bool = False) -> None:
    """Differentiate on the nodes that each density needs, and split panels as its scores need."""
    for cover in covers(tally.model, tally.coords):
        rule = cover.rule
        if rule.outer.x.size and len(rule.owners) and not only_check:
            rule = _ready_for_scores(tally, cover)
        tally.scatter[rule.owners] = cover.tolerance
        most = np.bincount(rule.owners, minlength=len(tally.coords)) + _MAX_SPLITS
        for turn in range(1 if only_check else _MAX_ROUNDS):
            if not len(rule.owners):
                break
            rule = rule.take(np.argsort(rule.owners, kind="stable"))
            counts = np.bincount(rule.owners, minlength=len(most))
            may_split = (counts < most) & (turn + 1 < _MAX_ROUNDS)
            # A chunk has whole points, or panels from all over one, so that it shows the size of F.
            points = np.count_nonzero(counts)
            chunks = rule.owners if points > 1 else np.arange(len(rule.owners))
            chunks = chunks % (1 + points * counts.max() // _CHUNK)
            parts = [cover._replace(rule=rule.take(chunks == i)) for i in np.unique(chunks)]
            panels = _joined(*(_add_panels(tally, part, turn == 0, may_split) for part in parts))
            # What two rounds have not resolved is a kink or a pole, and a round costs many calls.
            for _ in range(3 if turn else 1):
                panels = _joined(panels.take(panels.is_last), halves(panels.take(~panels.is_last)))
            rule = Rule(rule.outer, panels)


def _ready_for_scores(tally: Tally, cover: Cover) -> Rule:
    """Settle again, on log p's change to a point nearby too: only the last axis is split later."""
    model, owner, tolerance = tally.model, cover.rule.owners[:1], cover.tolerance
    pilot = Tally(model, tally.coords)
    few = cover.rule.take(slice(None, None, 1 + len(cover.rule.owners) // 500))
    _add_panels(pilot, cover._replace(rule=few), True, np.zeros(len(tally.coords), bool))
    row, step, (low, high) = tally.coords[owner[0]], 3 * np.sqrt(tolerance), model._ends
    errors = np.sqrt(pilot.mass[owner[0]]) / length(pilot.root[owner[0]].T)
    moves = step * np.where(errors < 1e3 * np.maximum(abs(row), 1), errors, 0)
    moves *= np.where(high - row >= row - low, 1, -1) * np.linspace(1, 0.6, model.dim)
    nearby = row + moves.clip((low - row) / 2, (high - row) / 2)

    def with_change(rows: Array, x: Array) -> Array:
        logs = model._logs(rows, x)
        change = np.nan_to_num(model._nearby_logs(nearby, x) - logs, posinf=0, neginf=0)
        return np.r_[logs, change / step * np.sqrt(min(1, 1e5 * tolerance))]

    return _settled(integral(with_change, tally.coords, cover.space, tolerance), owner)[0]


def _joined(*parts: Panels) -> Panels:
    return Panels(*map(np.concatenate, zip(*parts, strict=True)))


def _add_panels(tally: Tally, cover: Cover, is_first: bool, may_split: Array) -> Panels:
    """Add the panels on which the scores are resolved, and give the others."""
    model, (outer, panels), tolerance = tally.model, cover.rule, cover.tolerance
    owners, starts, counts = np.unique(cover.rule.owners, return_index=True, return_counts=True)
    # A point with fewer panels than the others repeats some, which do not count.
    is_own = np.arange(counts.max()) < counts[:, None]
    table: Array = starts[:, None] + np.arange(counts.max()) % counts[:, None]
    nest = Nest(*integral(model._logs, tally.coords, cover.space, 0).problem[:2], np.inf)
    nodes, log_weights = placed(nest, cover.rule)
    # Differences try wider steps than the test for a moving support, and would meet its zeros.
    may_move = model._user_score is not None

    def at(function: Function, rows: Array, points: Array) -> Array:
        nonlocal may_move
        index = table[points].ravel()
        trials = outer.take(panels.owner[index])
        trials = trials._replace(owners=np.arange(len(rows)).repeat(table.shape[1]))
        there = nodes._replace(x=nodes.x[index], places=nodes.places[index])
        nest.integrand = integral(function, rows, cover.space, 0).problem[0]
        values = nest.ingredients(trials, np.arange(len(index)), there)
        may_move = may_move or bool((values[1] == -np.inf).any())
        return values.reshape(len(values), len(rows), table.shape[1], -1)

    grid = Grid(tally.coords[owners], log_weights[table], lambda *arguments: at(*arguments)[1:])
    log_jacobian, logs = at(model._logs, grid.coords, np.arange(len(owners)))
    grid = grid._replace(log_weights=grid.log_weights + log_jacobian)
    cut, log_masses = _CUTS[len(nest.axes) - 1], grid.log_weights + logs
    roots = np.where(log_masses > cut, np.exp(log_masses / 2), 0)
    found = slopes(model, grid, logs, roots, 100 * tolerance)

    values, errors = found.values, np.nan_to_num(found.errors)
    squares, masses = values**2, np.vecdot(roots, roots)[:, None]
    parts = squares.sum(axis=-1)
    seen = tally.mass[owners, None] + np.vecdot(masses, is_own[:, None])
    sizes = np.vecdot(parts, is_own[:, None]) + length(tally.root[owners].mT) ** 2
    sizes = np.sqrt(sizes / seen)[..., None]
    if is_first and may_move:
        check_support(model, grid, logs, roots, values, (logs == -np.inf).any(axis=(1, 2)))

    # The error in ∫ p·score², and in ∫ p·score, which shows where a score changes its sign.
    matrix = rules(panels)[1]
    matrix = matrix[table][:, None] if matrix.ndim > 2 else matrix
    tails = np.nan_to_num(matrix[..., 1:4] / matrix[..., :1])
    slack = abs(np.vecmat(squares, tails)).sum(axis=-1)
    slack += sizes * abs(np.vecmat(values * roots[:, None], tails)).sum(axis=-1)
    slack = np.where(panels.is_rough[table][:, None], parts, slack)
    spans = np.sqrt(parts) + sizes * np.sqrt(masses)
    slack = np.maximum(0, slack - spans * (10 * errors + 5 * tolerance * spans))
    is_open = slack > tolerance * sizes**2
    # Splitting also takes the weight off a node that is too near a kink to have a score.
    is_open |= (errors * spans > tolerance * sizes**2) & (errors > TRUSTED * spans)
    split = is_open.any(axis=1) & is_own & ~panels.is_last[table] & may_split[owners, None]
    # If the faintest nodes still add to F, so would those that were left out.
    is_faint = (log_masses < 0.8 * cut)[:, None]
    slack += np.vecdot(squares, is_faint)
    steep = np.sum(squares, axis=-1, where=squares > (1e3 * sizes[..., None] * roots[:, None]) ** 2)
    is_done = is_own & ~split
    if len(nest.axes) > 1:  # nothing follows such scores along the outer axes
        slack += steep
    tally.slack[owners] += np.vecdot(slack, is_done[:, None])
    tally.steep[owners] += np.vecdot(steep, is_done[:, None])
    tally.add(owners, roots, found, is_done)
    if tally.axes.size:
        cubes = tally.add_cubes(owners, roots, found, is_done)
        misses = abs(np.vecmat(cubes, tails)).sum(axis=-1) + np.vecdot(abs(cubes), is_faint)
        tally.cube_errors[owners] += misses.sum(axis=-1)
    return panels.take(table[split])


def add_by_sampling(tally: Tally, size: int) -> None:
    """Average over `SETS` sets of `size` draws, the same for a point in whatever batch it is."""
    model = tally.model
    for i, row in enumerate(tally.coords):
        x, log_weights = _draws(model, row, size)

        def at(function: Function, rows: Array, _: Array, x: Array = x) -> Array:
            return function(rows[:, None, None], x)

        logs = model._logs(row, x)
        if log_weights is None:
            if not np.isfinite(logs).all():
                raise ValueError(f"sample gave a draw at {model._show(row)} whose density is zero")
            log_weights = -logs[0]
        grid = Grid(row[None], log_weights[None] - np.log(SETS * size), at)
        roots = np.nan_to_num(np.exp((grid.log_weights + logs) / 2))
        masses = SETS * np.vecdot(roots[0], roots[0])
        mass, error = masses.mean(), masses.std(ddof=1) / np.sqrt(SETS)
        if not mass**2 > 0.01 * SETS * size * np.sum(roots**4):
            raise ConvergenceError(
                f"importance sampling found too few effective draws at {model._show(row)}; "
                "pass sample=, a function that draws from the density"
            )
        if not abs(mass - 1) < 5 * error + _MASS_LEEWAY:
            raise ValueError(_not_whole(model, row, f"{mass:.5g} ± {error:.1g}"))
        found = slopes(model, grid, logs, roots, 1e-4)
        values = found.values[0]
        check_support(model, grid, logs, roots, values[None], np.ones(1))
        sets = np.array([i]), roots, found, np.ones((1, SETS), bool)
        tally.add(*sets)
        cubes = tally.add_cubes(*sets)[0].sum(axis=-1) / masses
        tally.cube_errors[i] += cubes.std(axis=-1, ddof=1) * np.sqrt(SETS)
        tally.scatter[i] = _standard_error(tally.root[i], values / np.sqrt(masses)[:, None])
        if tally.scatter[i] > _WIDEST_SCATTER:
            raise ConvergenceError(
                f"the Fisher information at {model._show(row)} is infinite, or needs more draws: "
                f"{SETS * size:,} leave a standard error of {tally.scatter[i]:.0%}; raise draws="
            )


def _standard_error(root: Array, sets: Array) -> float:
    """Give the largest relative one of vᵀF v, along each parameter and each principal axis."""
    sizes = np.maximum(length(root.T), 1e-150)
    _, lengths, axes = np.linalg.svd(root / sizes)
    directions = np.r_[np.eye(len(root)), axes[lengths > 1e-6]] / sizes
    squares = length(np.tensordot(directions, sets, 1)) ** 2
    return np.nan_to_num(squares.std(axis=-1, ddof=1) / squares.mean(axis=-1)).max() / SETS**0.5


def _draws(model: DensityModel, row: Array, size: int) -> tuple[Array, Array | None]:
    shape = (SETS, size, *model.support.shape)
    if model._user_sample is not None:
        return model._given_draws(row, SETS * size, np.random.default_rng(0)).reshape(shape), None
    sides = sides_of(model.support)
    if sides is None or any(side.integer for side in sides):
        raise ValueError(
            "beyond 3 dimensions F comes by sampling, which on this support needs sample=, "
            "a function that draws from the density"
        )
    low, high = np.array([(side.low, side.high) for side in sides]).T
    middles = [low / 2 + high / 2, low + 1, high - 1]
    starts = [x for x in _candidates(model, row) if ((low < x) & (x < high)).all()]
    start = starts[0] if starts else np.select(np.isfinite(middles), middles)
    x, logs = weighted_draws(lambda x: model._logs(row, x)[0], low, high, start, SETS, size)
    return x.reshape(shape), logs
