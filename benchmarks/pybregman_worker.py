"""Run pyBregMan for the benchmarks, in its own environment: it needs an older NumPy than they do.

It speaks as `efax_worker` does, but in lists: NumPy 1 cannot read the arrays of NumPy 2.
"""

import pickle
import sys
import timeit
from functools import partial

import numpy as np
from bregman.application.distribution.exponential_family.gaussian import GaussianManifold
from bregman.application.distribution.exponential_family.gaussian.dissimilarity import (
    GaussianFisherRaoDistance,
)
from bregman.base import LAMBDA_COORDS, Point

while sys.stdin.buffer.peek():
    request = pickle.load(sys.stdin.buffer)
    if isinstance(request, tuple):
        points = [Point(LAMBDA_COORDS, np.append(mean, cov)) for mean, cov in request]
        call = partial(GaussianFisherRaoDistance(GaussianManifold(len(request[0][0]))), *points)
    answer = float(call()) if isinstance(request, tuple) else timeit.timeit(call, number=request)
    pickle.dump(answer, sys.stdout.buffer)
    sys.stdout.flush()
