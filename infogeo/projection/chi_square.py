"""The result of a test whose statistic is asymptotically χ²."""

from dataclasses import dataclass

import numpy as np

from infogeo.numerics import Array


@dataclass(frozen=True, repr=False, eq=False)
class ChiSquareTest:
    """A statistic that is asymptotically χ²(df) if the hypothesis holds.

    Attributes
    ----------
    statistic : float or ndarray
    df : int
        The degrees of freedom.

    Examples
    --------
    >>> ig.ChiSquareTest(6.0, 2)
    ChiSquareTest(statistic=6, df=2, pvalue=0.0497871)
    """

    statistic: Array
    df: int

    @property
    def pvalue(self) -> Array:
        """The probability that χ²(df) exceeds the statistic."""
        from scipy.special import chdtrc

        return np.asarray(chdtrc(self.df, self.statistic))[()]

    def __repr__(self) -> str:
        statistic, pvalue = (
            np.array2string(np.asarray(a, float), threshold=12, formatter={"all": "{:.6g}".format})
            for a in (self.statistic, self.pvalue)
        )
        return f"ChiSquareTest(statistic={statistic}, df={self.df}, pvalue={pvalue})"
