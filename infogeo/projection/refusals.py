"""Say why no distribution meets the constraints."""

from collections.abc import Iterable, Iterator

import numpy as np

from infogeo.errors import InfeasibleError
from infogeo.numerics import Array
from infogeo.numerics.caps import SHORTFALL
from infogeo.numerics.tilts import Clash
from infogeo.projection.constraints import Constraints
from infogeo.projection.features import Level

_MAX_LISTED = 12


def refusal(clash: Clash, constraints: Constraints, is_capped: bool) -> InfeasibleError:
    names, entries = constraints.names, np.flatnonzero(clash.certificate)
    entries = entries[constraints.columns[entries].argsort()]
    features = constraints.columns[entries]
    subject = "no distribution within max_prob" if is_capped else "no distribution"
    if len(entries) == 1:
        name, slope = names[features[0]], clash.certificate[entries[0]]
        limit = clash.possible / slope + 0.0
        message = (
            f"{subject} gives feature {name!r} a mean of {constraints.stated(entries[0], 15)}: "
            f"the {'largest' if slope > 0 else 'smallest'} mean is {limit:.15g}"
        )
        if isinstance(name, Level) and slope > 0 and limit == 0:
            message += f", since no row that may have weight has the level {name.level!r}"
    else:
        pairs = list(zip(features, entries, strict=True))
        asked = _listed(f"{names[j]!r}: {constraints.stated(i, 15)}" for j, i in pairs)
        nearest = _listed(f"{names[j]!r}: {clash.nearest[i]:.9g}" for j, i in pairs)
        message = (
            f"{subject} gives these features their means at once: {asked}; the nearest attainable "
            f"are {nearest}"
        )
    return InfeasibleError(
        "; ".join([*_faulty_shares(clash, constraints), message]),
        [names[j] for j in features],
        certificate=constraints.gathered(clash.certificate),
        nearest=clash.nearest[: len(names)],
    )


def _listed(parts: Iterable[str]) -> str:
    parts = list(parts)
    if len(parts) > _MAX_LISTED:
        parts[_MAX_LISTED:] = [f"and {len(parts) - _MAX_LISTED} more"]
    return f"{{{', '.join(parts)}}}"


def _faulty_shares(clash: Clash, constraints: Constraints) -> Iterator[str]:
    """Find the categorical columns in a clash whose shares cannot add up to one."""
    names, goal = constraints.names, constraints.goal
    levels: dict[object, list[int]] = {}
    for j, name in enumerate(names):
        if isinstance(name, Level):
            levels.setdefault(name.column, []).append(j)
    is_exact = constraints.is_target & ~constraints.is_noisy
    for column, at in levels.items():
        total, slopes = goal.lower[at].sum(), clash.certificate[at]
        # Less than one is a fault only if no level is left out to take the rest.
        is_short = total < 1 - goal.precision and abs(clash.nearest[at].sum() - 1) < 1e-9
        if is_exact[at].all() and slopes.any() and (total > 1 + goal.precision or is_short):
            yield f"the shares of {column!r} sum to {total:.15g}, not 1"


def check_caps(caps: Array, log_reference: Array | None) -> None:
    """Raise unless the rows that may have weight can hold all of it."""
    usable = caps if log_reference is None else caps[log_reference > -np.inf]
    total = usable.sum()
    if total >= 1 - SHORTFALL:  # n caps of 1/n may round down
        return
    remedy = f"the smallest cap that {len(usable)} rows can share is {1 / len(usable):.15g}"
    raise InfeasibleError(
        f"max_prob sums to {total:.15g} over the rows that have reference weight, which is less "
        f"than 1; {remedy}",
        ["max_prob"],
    )
