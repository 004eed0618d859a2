"""The careful way to a tilt: damped Newton on the dual, on a whitened copy of the rows.

It ends with a solution, with a face of the rows' hull that holds the target, or with a direction
along which all weights fall short of the target.
"""

from collections.abc import Callable

import numpy as np

from infogeo.errors import ConvergenceError
from infogeo.numerics import Array
from infogeo.numerics.caps import line_search, reach, weigh
from infogeo.numerics.equalities import ROUNDING, TOLERANCE, Problem, Refutation, Solution
from infogeo.numerics.faces import faces
from infogeo.numerics.progress import progress
from infogeo.numerics.tables import Table
from infogeo.numerics.whitening import Frame, Rounding, sizes

_MIN_STEPS = 300
_MAX_ENTRIES = 250_000_000  # of a sparse table, which this makes dense
# Newton's decrement, squared, at which one more step reaches rounding.
_CONVERGED = 1e-11
_NEARLY_CONVERGED = 1e-7

# Solves on a mask of the rows, which lie highest along a direction.
OnFace = Callable[[Array, Array], Solution | Refutation]


class _RoundingError(Exception):
    """Newton came as close as it can, and rounding might explain what is left."""


def descend(problem: Problem, on_face: OnFace) -> Solution | Refutation:
    """Solve. With noise, the hard targets must be known to lie inside the hull."""
    n, k = problem.table.shape
    if problem.table.is_sparse:
        if n * k > _MAX_ENTRIES:
            raise ConvergenceError(
                "the targets lie on or near the boundary of what is attainable, so the sparse "
                f"features must be made dense, but {n * k:.1e} entries are more than "
                f"{_MAX_ENTRIES:.1e}; drop the rows that can have no weight"
            )
        problem = problem._replace(table=Table(problem.table.dense()))
    spread = sizes(problem.table, problem.targets)
    strict = Rounding(ROUNDING * abs(problem.targets), ROUNDING)
    lenient = Rounding(problem.slack, TOLERANCE)
    loosest = Rounding(problem.loosest_slack(), TOLERANCE)
    # Leniency would blur a solution that is far narrower than the rows are, so it comes later, and
    # the floor comes only once rounding is known to be the obstacle.
    for rounding in (strict, lenient, loosest):
        try:
            return _Descent(problem, spread, rounding, loosest).run(on_face)
        except _RoundingError:
            continue
        except FloatingPointError:
            if rounding is not strict:
                break
    raise ConvergenceError(
        "MaxEnt found neither a solution nor a proof that there is none; "
        "the features may be too nearly dependent, or the targets too extreme, for float64"
    )


class _Descent:
    """One run of Newton's method. It raises FloatingPointError if its steps stop making sense."""

    def __init__(self, problem: Problem, spread: Array, rounding: Rounding, loosest: Rounding):
        self.problem, self.spread, self.loosest = problem, spread, loosest
        self.frame = Frame(problem.table, problem.targets, spread, rounding)
        self.theta, self.logits = np.zeros(len(spread)), problem.log_reference()
        self.weights, self.heights = weigh(self.logits, problem.caps), np.zeros(len(self.logits))
        # Capped rows add nothing to the Hessian, but then too few rows may be left to steer by. So
        # those within about √damping of coming free count too.
        self.damping = 1.0
        # The dual has the term ½|root·θ|². Little noise makes it nearly a linear programme, so the
        # noise starts inflated, and shrinks along a path.
        self.root, self.inflation, self.last_inflation = np.zeros((0, len(spread))), 1.0, 0.0
        if problem.noise is not None:
            noisy = ~problem.is_hard
            self.root = np.zeros((noisy.sum(), len(spread)))
            self.root[:, noisy] = np.linalg.cholesky(problem.noise[np.ix_(noisy, noisy)]).T
            ratios = spread[noisy] / self.root[:, noisy].diagonal()
            self.inflation = max(1.0, ratios.max() / 3)

    def run(self, on_face: OnFace) -> Solution | Refutation:
        problem, frame, drift, patience = self.problem, self.frame, np.inf, 250
        # A far mode creeps outward, and little noise has a long path. Small tables can afford both.
        steps = max(_MIN_STEPS * (10 if len(self.root) else 1), min(5000, 10**8 // frame.rows.size))
        for count in progress(range(steps), None, "MaxEnt"):
            root = self.inflation * self.root
            free = self.weights.probs / (1 + self.weights.pressures**2 / self.damping)
            # Weights that have hardly moved have the same covariance, which is the dear part.
            if drift > 1e-2 or problem.caps is not None:
                drift, (axes, noise) = 0.0, frame.principal_axes(free, root)
            gradient, explained = self._gradient(root, axes, noise)
            if count == 0 and frame.rounding.share == ROUNDING and not explained.any():
                # No column repeats the others, so their last digits are signal: take them as exact.
                frame.rounding, noise = Rounding(0 * self.theta, ROUNDING), 0 * noise
            decrement, step = float(gradient @ gradient), -axes @ gradient
            change, direction = step @ frame.rows, frame.axes @ step
            if problem.noise is None and (refutation := self._refutation(direction, change)):
                return refutation

            length = self._move(direction, change, decrement, root)
            change -= free @ change / free.sum()
            drift += length * abs(change).max()
            if self.inflation > 1 or self.last_inflation:
                drift = np.inf if self._follow_path(length, decrement) else drift
                continue

            # p·(1 + change) meets the targets exactly, so if it is positive they are interior.
            is_doubtful = problem.noise is None and (change.min() < -0.5 or explained.any())
            if decrement < _NEARLY_CONVERGED and is_doubtful:
                runaways = self.theta, direction
                for face, normal in faces(problem, self.weights, change, runaways, self.spread):
                    if isinstance(found := on_face(face, normal), Solution):
                        return found
            if decrement < _CONVERGED:
                if solution := self._checked(axes, noise):
                    return solution
                # An outlier that still has too much weight loses a nat of it in each step.
                if (patience := patience - (1 if abs(change).max() > 1e-3 else 50)) < 0:
                    raise _RoundingError
        raise FloatingPointError

    def _follow_path(self, length: float, decrement: float) -> bool:
        """Shrink the noise once its problem is roughly solved. Tell if it has changed."""
        last, now, self.last_inflation = self.last_inflation, self.inflation, 0.0
        if last and length < 1:
            # θ grows as 1/noise, so a share of the step is the whole step to a nearer stage.
            self.inflation = (last**-2 + length * (now**-2 - last**-2)) ** -0.5
        elif decrement < 0.1 and now > 1:
            self.last_inflation, self.inflation = now, max(1, now / 3)
        return self.inflation != now

    def _gradient(self, root: Array, axes: Array, noise: Array) -> tuple[Array, Array]:
        """Give the miss along each axis, and where it is put down to rounding and so left out.

        A miss that rounding explains is not worth a large move, and along noise it is worth none.
        """
        frame = self.frame
        pull = (root @ self.theta) @ (root @ frame.axes)
        gradient = (frame.rows @ self.weights.probs + pull) @ axes
        explained = gradient**2 <= noise
        doubtful = explained & (noise < 1e-4)
        if doubtful.any():
            moves = (axes * gradient)[:, doubtful].T @ frame.rows
            explained[doubtful] = abs(moves).max(axis=-1) > 0.5
        return np.where(explained, 0, gradient), explained

    def _refutation(self, direction: Array, change: Array) -> Refutation | None:
        for proof, along in ((direction, change), (self.theta, self.heights)):
            shortfall = -2 * reach(along, self.problem.caps)
            if shortfall > np.linalg.norm(self.loosest.at(self.frame.size) * proof):
                return Refutation(proof)
            if shortfall > np.linalg.norm(self.frame.rounding.at(self.frame.size) * proof):
                raise _RoundingError
        return None

    def _move(self, direction: Array, change: Array, decrement: float, root: Array) -> float:
        centred, bend = change - self.weights.probs @ change, np.square(root @ direction).sum()
        length, self.logits, self.weights = line_search(
            self.logits, self.weights, self.problem.caps, centred, decrement, bend
        )
        self.theta, self.heights = self.theta + length * direction, self.heights + length * change
        self.damping = min(1, max(1e-14, self.damping * (0.1 if length == 1 else 2)))
        return length

    def _checked(self, axes: Array, noise_shares: Array) -> Solution | None:
        """Check the means, since the decrement is blind to a far outlier that has little weight."""
        problem, frame, probs = self.problem, self.frame, self.weights.probs
        table, targets, theta = problem.table, problem.targets, self.theta
        miss = table.units * table.average(probs, targets)
        size = sizes(table, targets, probs)
        allowed = TOLERANCE * size + 4 * frame.rounding.at(frame.size)
        if (abs(miss + self.root.T @ (self.root @ theta)) > allowed).any():
            return None
        if problem.noise is not None:
            # The logits round as θ·x does, and the constraints correct only a part of that.
            centred = axes.T @ (frame.rows - (frame.rows @ probs)[:, None])
            uncorrected = probs @ (1 - probs * (1 + np.square(centred).sum(axis=0)))
            if 2e-16 * abs(theta) @ size * np.sqrt(max(uncorrected, 0)) > 1e-6:
                raise ConvergenceError(
                    "the noisy targets are out of reach by so many sigma that rounding would "
                    "decide the weights; check their units, or raise sigma or alpha"
                )
        if noise_shares.max() > 1e-4 and (hard := problem.is_hard).any():
            rounding = frame.rounding._replace(fixed=frame.rounding.fixed[hard])
            own = Frame(table.part(None, hard), targets[hard], self.spread[hard], rounding)
            theta = problem.shortest(theta, np.eye(len(hard))[:, hard] @ own.flats())
        return Solution(probs, theta, miss)
