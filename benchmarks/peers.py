"""The same points in torch and in efax."""

import functools
import os
import pickle
import subprocess
from pathlib import Path

import torch

from benchmarks.harness import Side


def in_torch(model, params):
    return getattr(torch.distributions, type(model).__name__)(*map(torch.as_tensor, params))


def efax_side(task, model, coords, error):
    """Make the side on which efax does a task of `efax_worker`. Only the latest can be timed."""
    return Side("efax", lambda: _ask((task, type(model).__name__, *coords)), error, timer=_ask)


@functools.cache
def _worker():
    python = os.environ.get("EFAX_PYTHON", ".venvs/efax/bin/python")
    script = Path(__file__).with_name("efax_worker.py")
    return subprocess.Popen([python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def _ask(request):
    pickle.dump(request, _worker().stdin)
    _worker().stdin.flush()
    return pickle.load(_worker().stdout)
