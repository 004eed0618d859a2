"""The pass marks on values computed in high precision."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infogeo as ig
from tests.models import assert_same_form

DATA = Path(__file__).parent / "data"


def lines(name):
    text = (DATA / f"{name}.jsonl").read_text()
    return [json.loads(line) for line in text.splitlines()]


FAMILIES = {row["family"] for row in lines("divergences")}
every_family = pytest.mark.parametrize("family", sorted(FAMILIES))


def rows(name, family):
    """Give each row of a family, with its points built."""
    chosen = [row for row in lines(name) if row["family"] == family]
    assert chosen
    for row in chosen:
        model = getattr(ig, family)(*row["args"])
        yield row | {key: model(**row[key]) for key in ("p", "q", "midpoint") if key in row}


@every_family
@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (ig.kl, {}, lambda row: row["kl"]),
        (ig.bhattacharyya, {}, lambda row: row["bhattacharyya"]),
        (ig.renyi, {"order": 0.3}, lambda row: row["renyi"]["0.3"]),
        (ig.renyi, {"order": 2}, lambda row: row["renyi"]["2"]),
    ],
    ids=["kl", "bhattacharyya", "renyi 0.3", "renyi 2"],
)
def test_divergence(family, function, options, expected):
    by_model = defaultdict(list)
    for row in rows("divergences", family):
        assert_allclose(function(row["p"], row["q"], **options), float(expected(row)), rtol=1e-12)
        by_model[row["p"].model].append((row["p"], row["q"], float(expected(row))))
    for group in by_model.values():
        p, q, values = zip(*group, strict=True)
        table = ig.pairwise(function, ig.stack(p), ig.stack(q), **options)
        assert_allclose(table.diagonal(), values, rtol=1e-9)


@every_family
def test_entropy_and_fisher(family):
    for row in rows("points", family):
        assert abs(row["p"].entropy() - row["entropy"]) <= 1e-11 * max(1, abs(row["entropy"]))
        if "fisher" in row:
            assert_same_form(ig.fisher(row["p"]), np.array(row["fisher"]), 1e-11)


@pytest.mark.parametrize("family", sorted({row["family"] for row in lines("distances")}))
def test_distance_and_midpoint(family):
    for row in rows("distances", family):
        assert_allclose(ig.distance(row["p"], row["q"]), row["distance"], rtol=1e-10)
        assert_allclose(ig.norm(ig.log_map(row["p"], row["q"])), row["distance"], rtol=1e-10)
        found, expected = ig.geodesic(row["p"], row["q"])(0.5), row["midpoint"]
        within_rounding = np.allclose(found.coords(), expected.coords(), rtol=1e-14, atol=0)
        assert within_rounding or np.sqrt(2 * ig.kl(expected, found)) <= 1e-6 * row["distance"]


def test_scalar_curvature():
    for row in json.loads((DATA / "facts.json").read_text())["scalar_curvatures"]:
        p = getattr(ig, row["family"])(*row["args"])(**row["p"])
        assert_allclose(ig.scalar_curvature(p), row["scalar"], rtol=1e-9)
