"""Print the table of benchmarks. Arguments pick rows by a part of their names."""

import sys

from benchmarks import (
    black_boxes,
    centroids,
    divergences,
    fits,
    geodesics,
    matrix_geodesics,
    maxent,
    raking,
)
from benchmarks.harness import measure


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def verdict(row, ours, theirs):
    if row.target:
        return f"{row.target}×: {'met' if theirs / ours >= row.target else 'MISSED'}"
    if row.extra_seconds:
        return f"+{row.extra_seconds} s: {'met' if ours - theirs < row.extra_seconds else 'MISSED'}"
    return ""


def line(*cells):
    widths = (42, 9, 17, 9, 9, 8, 10, 0)
    padded = (f"{cell:{width}}" for cell, width in zip(cells, widths, strict=True))
    print(f"| {' | '.join(padded)} |", flush=True)


line("Row", "infogeo", "Fastest peer", "Its time", "Ratio", "Error", "Its error", "Target")
line(*["---"] * 8)
PAGES = divergences, geodesics, matrix_geodesics, centroids, fits, maxent, raking, black_boxes
for row in [row for page in PAGES for row in page.ROWS]:
    if sys.argv[1:] and not any(part.lower() in row.name.lower() for part in sys.argv[1:]):
        continue
    sides = row.sides()
    times, errors = measure(sides)
    if len(sides) == 1:
        line(row.name, duration(times[0]), *[""] * 6)
        continue
    best = 1 + times[1:].argmin()
    remarks = [f"{side.name} {side.remark()}" for side in (sides[0], sides[best]) if side.remark]
    ratio = times[best] / times[0]
    line(
        row.name,
        duration(times[0]),
        sides[best].name,
        duration(times[best]),
        f"{ratio:,.{1 if ratio < 100 else 0}f}×",
        *("" if errors[i] is None else f"{errors[i]:.0e}" for i in (0, best)),
        "; ".join(filter(None, [verdict(row, times[0], times[best]), *remarks])),
    )
