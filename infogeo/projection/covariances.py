"""The covariances and the influence of a batch of fits.

Everything but F is found on axes along which n·F = 1, so that neither units nor the condition of F
matter. A fit that has no answer gets NaN; if none has one, the reason is raised.
"""

from dataclasses import replace
from functools import cached_property, partial
from typing import NoReturn

import numpy as np

from infogeo.core.exponential import ExponentialModel
from infogeo.core.fields import tried
from infogeo.core.information import ROUNDING, Information
from infogeo.core.point import Point, State
from infogeo.errors import ConvergenceError
from infogeo.geometry.bounds import Bound
from infogeo.geometry.coordinates import coordinates_of
from infogeo.geometry.cramer_rao import cramer_rao
from infogeo.numerics import Array
from infogeo.numerics.arrays import block_diagonal, outer
from infogeo.numerics.elimination import Spread, System
from infogeo.numerics.hessians import bend
from infogeo.projection.samples import Block, Sample

KINDS = ("fisher", "hessian", "opg", "sandwich")
# For each parameter, the units that it takes to average a curvature over kinks.
_UNITS_FOR_KINKS = 15


class Covariances:
    """Arrays have one axis for the k fits that did not fail. Held parameters count as known."""

    def __init__(
        self, point: Point, n: Array, sample: Sample | None, is_sound: Array, is_held: Array
    ) -> None:
        self._whole, self._sample, self._is_sound = point, sample, is_sound
        self._point = point if is_sound.all() else point[is_sound]
        self._model, self._n, self._is_held = point.model, n[is_sound], is_held[is_sound]
        self._state = point[is_sound]._state
        self._rows = np.where(is_sound.ravel(), is_sound.cumsum() - 1, -1)
        self._is_exponential = isinstance(point.model, ExponentialModel)

    def spread_out(self, values: Array) -> Array:
        """Take (k, ...) to the batch shape."""
        whole = np.full(self._is_sound.shape + values.shape[1:], np.nan)
        whole[self._is_sound] = values
        return whole

    def _shaped(self, values: Array) -> Array:
        return values.reshape(self._point.batch_shape + values.shape[1:])

    def _flat(self, matrices: Array) -> Array:
        return matrices.reshape(len(self._n), *matrices.shape[-2:])

    @cached_property
    def expected(self) -> Bound:
        """F⁻¹/n. What is held has no variance."""
        point, free = self._point, self._shaped(~self._is_held)[..., None, :]
        if (
            self._is_exponential
            and not np.isfinite(self._model._coords(self._state, "theta")).all()
        ):
            cov = self._shaped(self._model._inverse_fisher(self._state))
            one = Bound._of(
                coordinates_of(point, "params"), partial(System.of_covariance, cov), cov
            )
        else:
            one = cramer_rao(point)
            if not free.all():
                system = one._system
                system = system._replace(root=system.root * free, slopes=system.slopes * free)
                one = Bound._of(one._coordinates, system._replace(slack=system.slack * free))
        return one._repeated(self._shaped(self._n)[..., None, None])

    @cached_property
    def axes(self) -> Array:
        """As columns, moves of one standard error; zeros stand for what is held or flat."""
        system = self.expected._system
        if self.expected._cov is not None:
            return self._flat(system.slopes / np.sqrt(self._shaped(self._n))[..., None, None])
        axes = self._flat(self.expected._spread.root)
        white = self._flat(system.root) @ axes
        shares, turn = np.linalg.eigh(white.mT @ white)
        return np.where(shares[:, :1, None] > 0.5, axes, axes @ turn * (shares > 0.5)[:, None])

    @cached_property
    def _is_live(self) -> Array:
        return np.asarray(self.axes.any(axis=-2))

    @cached_property
    def residual_df(self) -> Array:
        """N − p, for a model with a level of noise."""
        df = self._n * np.prod(self._model.support.shape) - (self._is_live.sum(axis=-1) - 1)
        _excuse(df <= 0, ValueError("no data are left to tell the level of noise; give cov"))
        return np.where(df > 0, df, np.nan)

    def bound(self, kind: str) -> Bound:
        if not self._is_sound.any():
            return self._with_gaps(np.empty((0, self._model.dim, self._model.dim)))
        share = np.ones(len(self._n))
        if self._model._has_noise_level and kind != "sandwich":
            share = self.residual_df / self._n / np.prod(self._model.support.shape)
        if kind == "fisher" or (kind == "hessian" and self._is_exponential):
            bound, is_void = self.expected, np.isnan(share)
        else:
            root = {"hessian": self._observed, "opg": self._opg, "sandwich": self._sandwich}[kind]()
            is_void = np.isnan(share + root.sum(axis=(1, 2)))
            bound = self._bound_of(np.nan_to_num(self.axes @ root), self.expected._spread)
        if (share < 1).any():
            bound = bound._repeated(self._shaped(np.fmin(share, 1))[..., None, None])
        is_known = ~(self._is_held | is_void[:, None])
        if is_known.all() and self._is_sound.all():
            return bound
        return self._with_gaps(np.where(outer(is_known, is_known), self._flat(bound.cov), np.nan))

    def _bound_of(self, root: Array, spread: Spread) -> Bound:
        """Give the covariance root·rootᵀ, with the flat directions of F."""
        root = self._shaped(root)
        parts: list[tuple[Array, ...]] = [(np.eye(self._model.dim), root, ROUNDING * abs(root))]
        if spread.flat.any():
            parts.append((np.zeros(spread.flat.shape[-1:] * 2), spread.flat, spread.flat_slack))
        roots, slopes, slack = zip(*parts, strict=True)
        known = block_diagonal(roots) + np.zeros((*root.shape[:-2], 1, 1))
        system = System.of_root(known, np.zeros(()), 2 * spread.error.max(axis=-1))
        system = system._replace(slopes=np.concat(slopes, axis=-1), slack=np.concat(slack, axis=-1))
        return Bound._of(self.expected._coordinates, system)

    def _with_gaps(self, cov: Array) -> Bound:
        coords = self._model._coords(self._whole._state, "params")
        coordinates = coordinates_of(self._whole, "params", coords)
        return Bound._of(coordinates, _refuse_algebra, self.spread_out(cov))

    @property
    def sample(self) -> Sample:
        if self._sample is None:
            raise ValueError("this needs the data, but the fit was to their sufficient statistics")
        return self._sample

    def sound_blocks(self, sample: Sample) -> list[Block]:
        """Give the data of the k fits, with places among those."""
        blocks = (block._replace(places=self._rows[block.places]) for block in sample.blocks)
        kept = ((block, block.places >= 0) for block in blocks)
        return [b if keep.all() else b.take(keep) for b, keep in kept if keep.any()]

    def _state_at(self, rows: Array) -> State:
        return tuple(array[rows] for array in self._state)

    @cached_property
    def _is_one(self) -> bool:
        return all(len(block.x) == 1 for block in self.sample.blocks)

    def _scores(self, block: Block) -> Array:
        """Give the score of each unit along the axes, (units, k, dim)."""
        state = self._state_at(block.places)
        if self._is_one:
            scores = self._model._term_scores(state, block.x[0])
        else:
            scores = self._model._score(state, block.x)
        scores = np.where(self._is_held[block.places], 0, scores)
        return (scores.swapaxes(0, 1) @ self.axes[block.places]).swapaxes(0, 1)

    @cached_property
    def _outer(self) -> tuple[Array, Array]:
        """Give a root of J = Σ weight·score·scoreᵀ, and the number of units."""
        root, units = np.empty(self.axes.shape), np.empty(len(self._n))
        for block in self.sound_blocks(self.sample):
            scores = self._scores(block) * np.sqrt(block.weights)[..., None]
            root[block.places] = Information.of_columns(scores.swapaxes(0, 1), units).root
            count = np.maximum(np.count_nonzero(block.weights, axis=0), self._n[block.places])
            units[block.places] = len(scores) if self._is_one else count
        is_few = units <= self._is_live.sum(axis=-1)
        _excuse(is_few, ValueError("an outer product of scores needs more data than parameters"))
        return np.where(is_few[:, None, None], np.nan, root), units

    @cached_property
    def _inverse(self) -> tuple[Array, Array]:
        """Give a root of H⁻¹, and where H is only a mean over kinks."""
        (k, d), is_rough = self._is_live.shape, np.zeros(len(self._n), bool)
        hessian, error = np.tile(np.eye(d), (k, 1, 1)), np.full(k, ROUNDING)
        if self._is_exponential:
            return hessian, is_rough
        for block in self.sound_blocks(self.sample):
            for axis in range(d):
                part = block.take(self._is_live[block.places, axis])
                found = bend(partial(self._gradient, part, axis), len(part.places), d)
                hessian[part.places, axis] = found.column
                error[part.places] += found.error
                is_rough[part.places] |= found.is_rough
        if is_rough.any():
            hessian[is_rough & (self._outer[1] < _UNITS_FOR_KINKS * d)] = np.nan
        is_known = np.isfinite(hessian.sum(axis=(1, 2)))
        _excuse(~is_known, ConvergenceError(_ROUGH))
        bends, turn = np.linalg.eigh(np.where(is_known[:, None, None], hessian + hessian.mT, 0) / 2)
        is_peak = bends[:, 0] > 1e-6 + 10 * error
        _excuse(~is_peak, ConvergenceError("the observed Hessian is singular or indefinite"))
        return turn / np.sqrt(np.where(is_peak[:, None], bends, np.nan))[:, None], is_rough

    def _gradient(self, block: Block, axis: int, step: float, rows: Array) -> Array:
        """Give minus the total score along the axes, after a step along one of them."""

        def find(state: State, index: Array) -> Array:
            return self._model._total_score(state, *block.take(rows[index])[1:])

        places = block.places[rows]
        # Steps go by the number of observations, whatever the scale of their weights.
        unit = np.sqrt(self._n[places] / np.count_nonzero(block.weights[:, rows], axis=0))[:, None]
        x = self._model._coords(self._state_at(places), "params")
        x = x + step * unit * self.axes[places, :, axis]
        score = tried(self._model, x, find, np.full(x.shape, np.nan))
        return -np.vecmat(np.where(self._is_held[places], 0, score), self.axes[places]) / unit

    # Roots of the covariances along the axes.

    def _observed(self) -> Array:
        root, is_rough = self._inverse
        _excuse(is_rough, ConvergenceError(_ROUGH))
        return np.where(is_rough[:, None, None], np.nan, root)

    def _opg(self) -> Array:
        idle = np.eye(self._model.dim) * ~self._is_live[:, None]
        root = np.concat([np.nan_to_num(self._outer[0]), idle], axis=1)
        _, sizes, turn = np.linalg.svd(root, full_matrices=False)
        is_full = sizes[:, -1] > 1e-6 * np.maximum(sizes[:, 0], 1)
        _excuse(~is_full, ValueError("the outer product of the scores is singular for these data"))
        return turn.mT / np.where(is_full[:, None], sizes, np.nan)[:, None]

    def _sandwich(self) -> Array:
        scores, root = self._outer[0], self._inverse[0]
        return root @ root.mT @ scores.mT

    @property
    def effective_dim(self) -> Array:
        """tr(H⁻¹J)."""
        if not self._is_sound.any():
            return self.spread_out(self._n)
        return self.spread_out(((self._outer[0] @ self._inverse[0]) ** 2).sum(axis=(1, 2)))

    def influence(self) -> Array:
        if not self._is_sound.any():
            batch = self._is_sound.shape if self.sample.codes is None else ()
            return np.full((len(self.sample.x), *batch, self._model.dim), np.nan)
        sample, root, d = self.sample, self._inverse[0], self._model.dim
        is_known = ~self._is_held & np.isfinite(self.expected.sd.reshape(-1, d))
        moves = np.where(is_known[:, None], (self.axes @ root @ root.mT).mT, np.nan)
        if self._is_one:
            (block,) = self.sound_blocks(sample)
            scores = self._scores(block).swapaxes(0, 1)[block.places.argsort()]
            found = self.spread_out(scores.shape[1] * self._n[:, None, None] * scores @ moves)
            return np.moveaxis(found, -2, 0)
        # Observations of weight zero have an influence too.
        sample, moves = replace(sample, weights=None), self._n[:, None, None] * moves
        if sample.codes is None:
            (block,) = self.sound_blocks(sample)
            return np.moveaxis(self.spread_out(self._scores(block).swapaxes(0, 1) @ moves), -2, 0)
        found = np.full((len(sample.x), d), np.nan)
        for index in self.sound_blocks(replace(sample, x=np.arange(len(found)))):
            scores = self._scores(index._replace(x=sample.x[index.x]))
            found[index.x] = np.vecmat(scores, moves[index.places])
        return found


_ROUGH = (
    "the observed Hessian cannot be trusted: the likelihood has kinks at the data, is too noisy, "
    "or ends nearby"
)


def _excuse(is_void: Array, reason: Exception) -> None:
    if is_void.all() and len(is_void):
        raise reason


def _refuse_algebra() -> NoReturn:
    raise ValueError("some fits of this batch have errors of NaN; fit the others alone for this")
