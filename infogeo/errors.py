"""The library's own exceptions. Bad input raises plain ValueError or TypeError."""

from collections.abc import Hashable, Iterable
from typing import Any


class ConvergenceError(RuntimeError):
    """A solver missed its tolerance, so it has no answer to give.

    Examples
    --------
    >>> issubclass(ig.ConvergenceError, RuntimeError)
    True
    """


class InfeasibleError(ValueError):
    """No distribution satisfies the constraints.

    Attributes
    ----------
    constraints : tuple
        The constraints that clash: column labels where the features have them, else positions.
    certificate : ndarray or None
        The proof. For `maxent` it is a vector c, one entry for each feature and zero outside
        `constraints`. The constraints ask for a mean of x·c of at least Σ cⱼ·(lowerⱼ if cⱼ > 0
        else upperⱼ), where a target is both ends, and no x in the support reaches that. Under
        `max_prob`, no weights within the caps do. For `rake`, see there.
    nearest : ndarray or None
        The attainable targets that are nearest to those asked for.

    Examples
    --------
    >>> try:
    ...     ig.maxent([1, 2, 3, 4, 5, 6], 6.001)
    ... except ig.InfeasibleError as error:
    ...     print(error.constraints)
    (0,)
    """

    def __init__(
        self,
        message: str,
        constraints: Iterable[Hashable] = (),
        *,
        certificate: Any = None,
        nearest: Any = None,
    ) -> None:
        super().__init__(message)
        self.constraints, self.certificate, self.nearest = tuple(constraints), certificate, nearest
