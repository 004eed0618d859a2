"""The likelihood-ratio test."""

import numpy as np

from infogeo.core import inputs
from infogeo.core.exponential import ExponentialModel
from infogeo.core.point import Point
from infogeo.numerics import Array
from infogeo.projection.chi_square import ChiSquareTest
from infogeo.projection.estimate import Estimate


@np.errstate(all="ignore")
def likelihood_ratio_test(restricted: Estimate | Point, full: Estimate) -> ChiSquareTest:
    """Test a smaller model, or one distribution, against a model that contains it.

    The statistic is 2·(full.loglik − restricted.loglik), and df is the difference of dimensions.
    The χ² law needs the full model to be right, and the hypothesis not to lie on its boundary.

    Parameters
    ----------
    restricted : Estimate or Point
        A fit to the same data, or a distribution. A batch of points broadcasts to that of `full`.
    full : Estimate

    Examples
    --------
    >>> ig.likelihood_ratio_test(ig.Bernoulli()(0.5), ig.fit(ig.Bernoulli(), [1] * 8 + [0] * 2))
    ChiSquareTest(statistic=3.8549, df=1, pvalue=0.049601)
    """
    if not (isinstance(restricted, Estimate | Point) and isinstance(full, Estimate)):
        raise TypeError("full must be a result of ig.fit, and restricted one too, or a point")
    df = _dimension(full, "full")
    if isinstance(restricted, Point):
        gain = _gain_over(restricted._ordered_by(dict(full.point._labels), "restricted"), full)
    else:
        if not _have_same_data(restricted, full):
            raise ValueError("restricted and full must be fitted to the same data")
        gain, df = full.loglik - restricted.loglik, df - _dimension(restricted, "restricted")
    if df < 1:
        raise ValueError("restricted must have fewer parameters than full, and come first")
    if (is_higher := np.asarray(gain < -1e-4 - 1e-12 * abs(full.loglik))).any():
        raise ValueError(
            f"{inputs.entry('restricted', inputs.first_index(is_higher))} has the higher "
            "likelihood: it is not contained in the full model, or that fit missed its maximum"
        )
    return ChiSquareTest(2 * np.maximum(gain, 0), df)


def _dimension(estimate: Estimate, name: str) -> int:
    model = estimate.point.model
    is_regular = isinstance(model, ExponentialModel) or not estimate._is_sound.any()
    if not is_regular and np.isinf(estimate._covariances.expected.sd).any():
        raise ValueError(f"{name} is not identifiable; hold a parameter of each flat direction")
    return model.dim


def _have_same_data(a: Estimate, b: Estimate) -> bool:
    if np.shape(a.n) != np.shape(b.n) or not np.allclose(a.n, b.n, 1e-12, 0):
        return False
    if a._sample is None or b._sample is None:
        return True
    pairs = zip(a._sample.blocks, b._sample.blocks, strict=True)
    return len(a._sample.blocks) == len(b._sample.blocks) and all(
        np.array_equal(one.weights, other.weights) and np.array_equal(one.x.flat, other.x.flat)
        for one, other in pairs
    )


def _gain_over(p: Point, full: Estimate) -> Array:
    model, shape = full.point.model, full.point.batch_shape
    if inputs.common_shape({"restricted": p.batch_shape, "full": shape}) != shape:
        raise ValueError(f"restricted must be one point, or one for each fit, not {p.batch_shape}")
    if p.model == model and isinstance(model, ExponentialModel):
        gain = full.n * model._kl(full.point._state, p._state)
        return np.where(full._is_sound, gain, np.nan)
    if p.model.support.shape != model.support.shape:
        raise ValueError(f"restricted must be a law of the same observations as {model}")
    state, loglik = p.model._take(p._state, shape, np.ones(shape, bool)), np.empty(np.size(full.n))
    for places, x, weights in full._covariances.sample.blocks:
        logs = p.model._log_density(tuple(array[places] for array in state), x)
        loglik[places] = (weights * logs).sum(axis=0, where=weights > 0)
    return full.loglik - loglik.reshape(shape)
