"""MaxEnt on real data with published answers."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import infogeo as ig

ROOT = Path(__file__).parents[1]


def read(name):
    for folder in (ROOT / "gallery" / "data", ROOT.parent / "shared" / "data"):
        if (path := folder / f"{name}.csv").exists():
            return pd.read_csv(path)
    pytest.skip(f"{name}.csv may not be redistributed, and is not in ../shared/data")


def covariates(people, is_rich):
    x = people.drop(columns=["treat", "re78"]).assign(u74=people.re74 == 0, u75=people.re75 == 0)
    if is_rich:
        skipped = {"black hisp", "educ nodegree", "re74 re75", "re74 u74", "re75 u75"}
        pairs = [*itertools.combinations(x, 2), ("age", "age"), ("educ", "educ")]
        x = x.assign(**{f"{a} {b}": x[a] * x[b] for a, b in pairs if f"{a} {b}" not in skipped})
    return x


@pytest.mark.parametrize(
    ("group", "is_rich", "effect", "ess"),
    [
        ("cps", False, 1406.304, 268.84),
        ("cps", True, 1571.368, 103.348),
        ("psid", False, 2424.661, None),
    ],
)
def test_lalonde(group, is_rich, effect, ess):
    treated, controls = read("lalonde_nsw").query("treat == 1"), read(f"lalonde_{group}")
    solution = ig.maxent(covariates(controls, is_rich), covariates(treated, is_rich).mean()[::-1])
    assert treated.re78.mean() - solution.mean(controls.re78) == pytest.approx(effect, abs=5e-4)
    assert ess is None or solution.ess == pytest.approx(ess, abs=5e-3)
    assert_allclose(solution.point.pdf(np.arange(len(controls))), solution.probs, atol=1e-10)


def test_survey_calibration_gives_the_weights_of_r():
    schools, total = read("api_clus1"), 6194
    targets = {"stype": {"H": 755 / total, "M": 1018 / total}, "api99": 3914069 / total}
    solution = ig.maxent(schools[["stype", "api99"]], targets, reference=schools.pw)
    assert_allclose(total * solution.probs, schools.w_raking, rtol=1e-6)


def test_nmr_couplings():
    measured = read("bme_couplings_exp").set_index("label")
    frames = pd.concat([read("bme_couplings_calc_1"), read("bme_couplings_calc_2")])
    solution = ig.maxent(frames, measured.J, sigma=measured.sigma, alpha=0.5)
    assert solution.chi2 / 26 == pytest.approx(0.08783, abs=5e-6)
    assert np.exp(-solution.kl) == pytest.approx(0.11401, abs=5e-6)
