"""What an estimate prints."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from infogeo.core.exponential import ExponentialModel
from infogeo.geometry.bound_tables import Table, flat_notes, tabulated

if TYPE_CHECKING:
    from infogeo.projection.estimate import Estimate

_MAX_DIM, _MAX_NAMES = 100, 6
# The most parameters whose Hessian is differenced, and the most numbers in all the scores.
_MAX_DIFFERENCED_DIM, _MAX_SCORES = 10, 10**7


@np.errstate(all="ignore")
def summary_of(estimate: Estimate) -> tuple[str, Table]:
    """Give a heading and a table. Whatever is slow or fails is left out, with a note."""
    model, shape, held = estimate.point.model, estimate.point.batch_shape, estimate.on_bound
    heading = f"{model} fitted to {np.sum(estimate.n):.15g} observation"
    heading += "s" * bool(np.sum(estimate.n) != 1)
    listed = ", ".join(held[:_MAX_NAMES]) + ", ..." * (len(held) > _MAX_NAMES)
    notes = [f"on a bound{' in some fits' * bool(shape)}: {listed}"] * bool(held)
    if failed := np.count_nonzero(~estimate._is_sound):
        notes.append(f"{failed} of {estimate._is_sound.size} fits failed")
    if shape:
        return f"{heading}, in {np.prod(shape)} fits", ([], [repr(estimate.point), *notes])
    heading += f", log-likelihood {estimate.loglik:.6g}, AIC {estimate.aic:.6g}"
    columns = {"estimate": estimate._coords}
    for title, kind in {} if failed else {"sd": "fisher", "sandwich sd": "sandwich"}.items():
        if not _is_quick(estimate, kind):
            notes.append(f"for the {title}, call bound({kind!r})")
            continue
        try:
            columns[title] = estimate._covariances.bound(kind).sd
            if kind == "fisher":
                notes += [f"not identifiable: {note}" for note in flat_notes(estimate.flat)]
        except Exception as error:  # users' functions may raise anything
            notes.append(f"no {title}: {error}")
            break
    return heading, tabulated(model.names, columns, notes)


def _is_quick(estimate: Estimate, kind: str) -> bool:
    model, sample = estimate.point.model, estimate._sample
    if kind == "fisher" or sample is None or model.dim > _MAX_DIM:
        return model.dim <= _MAX_DIM
    if isinstance(model, ExponentialModel):
        return len(sample.x) * model.dim <= _MAX_SCORES
    return model.dim <= _MAX_DIFFERENCED_DIM and 10 * sample.x.size * model.dim**2 <= _MAX_SCORES
