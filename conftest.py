"""Settings shared by the tests and the examples in docstrings."""

from importlib.util import find_spec

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import settings

import infogeo as ig

collect_ignore_glob = [] if find_spec("geomstats") else ["infogeo/interop/geomstats_*.py"]

matplotlib.use("agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=1000, database=None
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _names_for_examples(doctest_namespace):
    doctest_namespace.update(ig=ig, np=np)
    yield
    plt.close("all")
