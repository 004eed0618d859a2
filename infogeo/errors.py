"""The library's own exceptions. Bad input raises plain ValueError or TypeError."""

from collections.abc import Hashable, Iterable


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

    Examples
    --------
    >>> try:
    ...     ig.maxent([1, 2, 3, 4, 5, 6], 6.001)
    ... except ig.InfeasibleError as error:
    ...     print(error.constraints)
    (0,)
    """

    def __init__(self, message: str, constraints: Iterable[Hashable] = ()) -> None:
        super().__init__(message)
        self.constraints = tuple(constraints)
