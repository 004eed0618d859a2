"""The same points in torch and in efax."""

from functools import partial

import torch

from benchmarks.harness import Side
from benchmarks.workers import ask


def in_torch(model, params):
    return getattr(torch.distributions, type(model).__name__)(*map(torch.as_tensor, params))


def efax_side(task, model, coords, error):
    """Make the side on which efax does a task of `efax_worker`. Only the latest can be timed."""
    peer = partial(ask, "efax")
    return Side("efax", partial(peer, (task, type(model).__name__, *coords)), error, timer=peer)
