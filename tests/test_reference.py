"""The pass marks on values computed in high precision."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import infogeo as ig
from tests.models import MODELS, assert_same_form

NO_ROWS = {"CenteredNormal", "ComplexCenteredNormal", "Wishart"}
every_family = pytest.mark.parametrize(
    "family", sorted({type(m).__name__ for m in MODELS} - NO_ROWS)
)


def rows(name, family):
    """Give each row of a family, with its points built."""
    lines = (Path(__file__).parent / "data" / f"{name}.jsonl").read_text().splitlines()
    chosen = [row for row in map(json.loads, lines) if row["family"] == family]
    assert chosen
    for row in chosen:
        model = getattr(ig, family)(*row["args"])
        yield row | {key: model(**row[key]) for key in ("p", "q", "midpoint") if key in row}


@every_family
def test_kl(family):
    for row in rows("divergences", family):
        assert_allclose(ig.kl(row["p"], row["q"]), float(row["kl"]), rtol=1e-12)


@every_family
def test_entropy_and_fisher(family):
    for row in rows("points", family):
        assert abs(row["p"].entropy() - row["entropy"]) <= 1e-11 * max(1, abs(row["entropy"]))
        if "fisher" in row:
            assert_same_form(ig.fisher(row["p"]), np.array(row["fisher"]), 1e-11)


@every_family
def test_distance_and_midpoint(family):
    for row in rows("distances", family):
        if family == "MultivariateNormal" and row["method"] == "forward":
            continue  # both the mean and the covariance differ
        assert_allclose(ig.distance(row["p"], row["q"]), row["distance"], rtol=1e-10)
        found, expected = ig.geodesic(row["p"], row["q"])(0.5), row["midpoint"]
        within_rounding = np.allclose(found.coords(), expected.coords(), rtol=1e-14, atol=0)
        assert within_rounding or np.sqrt(2 * ig.kl(expected, found)) <= 1e-6 * row["distance"]
