"""Talk to the peers that run in environments of their own."""

import functools
import os
import pickle
import subprocess
from pathlib import Path


@functools.cache
def _worker(peer):
    python = os.environ.get(f"{peer.upper()}_PYTHON", f".venvs/{peer}/bin/python")
    script = Path(__file__).with_name(f"{peer}_worker.py")
    return subprocess.Popen([python, script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(peer, request):
    pickle.dump(request, _worker(peer).stdin)
    _worker(peer).stdin.flush()
    return pickle.load(_worker(peer).stdout)
