"""Compiled code under threads, fork, broadcasting and a read-only install."""

import io
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import infogeo as ig
from infogeo.numerics import progress, threads
from tests.models import every_model, random_point


def run(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr


@every_model
def test_blocks_threads_and_broadcasting_do_not_change_results(model):
    rng = np.random.default_rng(0)
    p, q = random_point(model, rng, (2, 1, 1)), random_point(model, rng, (2, 20_000))
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(ig.kl, [p] * 3, [q] * 3))
    before = ig.limit_threads(1)
    rows = [[ig.kl(one[0, 0], row) for row in q] for one in p]
    ig.limit_threads(before)
    assert_array_equal(results, [rows] * 3)
    assert ig.kl(p[1, 0, 0], q[1, -1]) == results[0][1, 1, -1]


def test_broadcasting_needs_little_more_memory_than_the_result():
    p = random_point(ig.Categorical(50), np.random.default_rng(0), (500,))
    ig.kl(p, p)
    before = ig.limit_threads(1)
    tracemalloc.start()
    result = ig.kl(p[:, None], p)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ig.limit_threads(before)
    assert peak < 3 * result.nbytes


def test_an_error_in_any_block_reaches_the_caller():
    for bad in (0, 49):
        with pytest.raises(ZeroDivisionError):
            threads.run_all(lambda number, bad=bad: 1 / (number - bad), 50, "test")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork")
def test_a_forked_child_computes_on_its_own_threads():
    run("""
import os, threading, numpy as np, infogeo as ig
p, q = ig.Gamma()(np.arange(1, 10**6), 1), ig.Gamma()(2, 3)
expected, count = ig.kl(p, q), threading.active_count()
if os.fork() == 0:
    same = (ig.kl(p, q) == expected).all()
    os._exit(0 if same and threading.active_count() == count else 1)
assert os.wait()[1] == 0
""")


def test_heavy_libraries_are_imported_on_first_use():
    run("import sys, infogeo; assert not {'numba', 'matplotlib', 'tqdm'} & set(sys.modules)")


def test_compiled_code_is_cached(tmp_path):
    code = "import infogeo as ig; p = ig.Exponential()(2); ig.kl(p, p)"
    stamps = []
    for _ in range(2):
        run(code, NUMBA_CACHE_DIR=str(tmp_path))
        stamps.append({path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.nbc")})
    assert stamps[0] == stamps[1] != {}


def test_works_where_no_folder_is_writable():
    # Numba tests a folder by making a temporary file in it. Permissions would not stop root.
    run("""
import tempfile, infogeo as ig
def refuse(*args, **kwargs): raise PermissionError
tempfile.TemporaryFile = refuse
assert ig.kl(ig.Normal()(0, 1), ig.Normal()(1, 1)) == 0.5
""")


@pytest.mark.parametrize(
    ("delay", "terminal", "shown"), [(-1, True, True), (-1, False, False), (60, True, False)]
)
def test_only_long_work_on_a_terminal_shows_progress(monkeypatch, delay, terminal, shown):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", delay)
    assert list(progress.progress(range(5), 5, "working")) == [0, 1, 2, 3, 4]
    assert ("working" in screen.getvalue()) == shown
