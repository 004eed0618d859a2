"""What bounds and estimates print."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from infogeo.numerics import Array

if TYPE_CHECKING:
    from infogeo.geometry.bounds import Bound

_MAX_ROWS, _MAX_TERMS = 20, 6
# A smaller relative error does not show in four digits.
_NEGLIGIBLE = 1e-4
_STYLES = {"centre": ".6g", "estimate": ".6g", "error of sd": ".2%"}

# The rows of a table, and the lines under it.
Table: TypeAlias = tuple[list[list[str]], list[str]]


def combination(direction: Mapping[str, float]) -> str:
    """Write a direction as a sum, such as a - 2*b."""
    terms = [f"{'-' if c < 0 else '+'} {abs(c):.4g}*{name}" for name, c in direction.items()]
    terms = [term[:2] + term[2:].removeprefix("1*") for term in terms]
    return " ".join(terms[:_MAX_TERMS]).removeprefix("+ ") + " + ..." * (len(terms) > _MAX_TERMS)


def _contents(bound: Bound) -> Table:
    notes = []
    if bound.batch_shape:
        sd = bound.sd.reshape(-1, len(bound.names))
        columns = {"least sd": sd.min(axis=0, initial=np.inf), "most sd": sd.max(axis=0, initial=0)}
        notes.append(f"batch_shape={bound.batch_shape}")
    else:
        columns = {} if np.isnan(bound.centre).all() else {"centre": bound.centre}
        columns |= {"sd": bound.sd, "conditional sd": bound.conditional_sd}
        notes += flat_notes(bound.flat)
    errors = bound.sd_error.reshape(-1, len(bound.names)).max(axis=0, initial=0)
    if errors.max() > _NEGLIGIBLE:
        columns["error of sd"] = errors
    return tabulated(bound.names, columns, notes)


def flat_notes(flat: Sequence[Mapping[str, float]]) -> list[str]:
    notes = [f"flat along {combination(direction)}" for direction in flat[:_MAX_TERMS]]
    return notes + [f"and {len(flat) - _MAX_TERMS} more directions"] * (len(flat) > _MAX_TERMS)


def tabulated(names: Sequence[str], columns: Mapping[str, Array], notes: list[str]) -> Table:
    """Format the first rows. NaN is left blank."""
    notes = [f"and {len(names) - _MAX_ROWS} more"] * (len(names) > _MAX_ROWS) + notes
    names = [name if name.isprintable() else repr(name) for name in names[:_MAX_ROWS]]
    styles = [_STYLES.get(title, ".4g") for title in columns]
    rows = [
        [name, *("" if np.isnan(x) else format(x, s) for x, s in zip(row, styles, strict=True))]
        for name, *row in zip(names, *columns.values(), strict=False)
    ]
    return [["", *columns], *rows], notes


def as_text(bound: Bound) -> str:
    return text_table(*_contents(bound))


def as_html(bound: Bound) -> str:
    return html_table(*_contents(bound))


def text_table(rows: list[list[str]], notes: list[str]) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, row, widths)]) for name, *row in rows]
    return "\n".join(lines + notes)


def html_table(rows: list[list[str]], notes: list[str]) -> str:
    lines = ["<table>"]
    for i, row in enumerate(rows):
        tags = ["td" if i and j else "th" for j in range(len(row))]
        cells = (f"<{tag}>{escape(text)}</{tag}>" for tag, text in zip(tags, row, strict=True))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return "\n".join([*lines, "</table>", *(f"<p>{escape(note)}</p>" for note in notes)])
