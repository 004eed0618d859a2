"""Location–scale models."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import infogeo as ig
from tests.models import assert_same_form

READY = {
    ig.Student(0.7): stats.t(0.7),
    ig.Student(30): stats.t(30),
    ig.Cauchy(): stats.cauchy(),
    ig.Laplace(): stats.laplace(),
    ig.Logistic(): stats.logistic(),
}


@pytest.mark.parametrize("model", READY, ids=repr)
def test_closed_forms_agree_with_the_general_model(model):
    general = ig.LocationScale(READY[model])
    assert_same_form(ig.fisher(general(1e6, 1e-3)), ig.fisher(model(1e6, 1e-3)), 1e-8)
    assert_allclose(general(1, 2).entropy(), model(1, 2).entropy(), rtol=1e-9)
    p, q = ([0, 1e6, 3], [1, 1e-3, 1e4]), ([1, 1e6 + 0.01, -5], [2, 1e-3, 1])
    assert_allclose(ig.kl(general(*p), general(*q)), ig.kl(model(*p), model(*q)), rtol=1e-8)
    assert_allclose(model(1, 2).to_scipy().cdf(3), READY[model].cdf(1), rtol=1e-14)


@pytest.mark.parametrize("gap", [1e-12, 1e-5, 0.5, 2, 1e9, 1e200])
@pytest.mark.parametrize("ratio", [1, 1 + 1e-9, 3, 1e-30])
def test_closed_divergences_keep_their_digits(gap, ratio):
    with mpmath.workdps(80):
        u, r = mpmath.mpf(gap), 1 / mpmath.mpf(ratio)
        laplace = r * (u + mpmath.exp(-u)) - 1 - mpmath.log(r)
        cauchy = mpmath.log1p((u**2 + (1 - 1 / r) ** 2) * r / 4)
    for model, exact in ((ig.Laplace(), laplace), (ig.Cauchy(), cauchy)):
        assert_allclose(ig.kl(model(0, 1), model(gap, ratio)), float(exact), rtol=1e-13)


@pytest.mark.parametrize("df", [1e-3, 1, 40, 2e4, 1e15])
def test_student_density_holds_for_any_degrees_of_freedom(df):
    with mpmath.workdps(50):
        half = mpmath.mpf(df) / 2
        peak = mpmath.loggamma(half + 0.5) - mpmath.loggamma(half) - mpmath.log(mpmath.pi * df) / 2
        exact = [peak - (half + 0.5) * mpmath.log1p(mpmath.mpf(z) ** 2 / df) for z in (2, 1e200)]
    assert_allclose(ig.Student(df)(0, 1).logpdf([2, 1e200]), np.array(exact, float), rtol=1e-12)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ig.LocationScale(stats.expon()), ValueError, "support would move"),
        (lambda: ig.Scale(stats.uniform()), ValueError, "support would move"),
        (lambda: ig.Location(stats.poisson(3)), ValueError, "one continuous number"),
        (lambda: ig.Location(lambda z: -(z**2) / 2), ValueError, "mass found is 2.506628"),
        (lambda: ig.Location(lambda z: np.where(z > 0, -z, -np.inf)), ValueError, "support moves"),
        (lambda: ig.Location("normal"), TypeError, "a distribution or a log-density"),
        (lambda: ig.Student(0), ValueError, "df must be"),
        (lambda: ig.Cauchy(0, 1), TypeError, "call the model"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
