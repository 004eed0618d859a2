"""Marginal errors of six-parameter black boxes, against derivkit with its default settings."""

import dataclasses
from functools import partial

import numpy as np

import infogeo as ig
from benchmarks.harness import Row, Side, relative_error
from tests.black_boxes import BOXES, marginal_errors


def _sides(box, noise):
    from derivkit import ForecastKit

    ours, theirs = (dataclasses.replace(box, calls=[]) for _ in range(2))
    exact, start = marginal_errors(box.fisher()), np.array(list(box.at.values()))
    is_varying = callable(box.cov)
    matrix = None if is_varying else np.diag(box.cov + np.zeros_like(box.mean(**box.at)))

    def of_vector(function):
        return lambda values: function(**dict(zip(box.at, values, strict=True)))

    def peer():
        mean, cov = theirs.functions(noise)
        kit = ForecastKit(of_vector(mean), start, of_vector(cov) if is_varying else matrix)
        return marginal_errors(kit.gaussian_fisher() if is_varying else kit.fisher())

    def side(name, call, counted):
        remark = partial("{0.calls_a_parameter:.1f} calls a parameter".format, counted)
        return Side(name, call, relative_error(exact), remark=remark)

    # Each call makes its model anew, so that nothing is remembered from the last.
    return [
        side("infogeo", lambda: ig.cramer_rao(ours.point(noise)).sd, ours),
        side("derivkit", peer, theirs),
    ]


# The target is for the cheap function. On the others the function's own time, or derivkit's
# inversion of a dense covariance, would decide the ratio.
ROWS = [
    Row(f"Bound, {name}{label}", partial(_sides, box, noise), 5 if "sinusoids" in name else None)
    for noise, label in ((0.0, ""), (1e-5, ", noisy"))
    for name, box in BOXES.items()
]
