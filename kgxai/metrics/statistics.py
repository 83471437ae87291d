"""Confidence intervals and paired tests. Users are independent; one user's pairs are not."""

import math

import numpy as np
import pandas as pd
from scipy import stats

LEVEL = 0.05


class ByUser:
    """A metric as each user's `sum` and `count` of values. Its mean is over all the values."""

    def __init__(self, table: pd.DataFrame) -> None:
        """`table` is indexed by user. One who has several rows, as from several seeds, is one."""
        summed = table[["sum", "count"]].groupby(level=0).sum()
        self._table = summed[summed["count"] > 0]

    @property
    def users(self) -> int:
        return len(self._table)

    @property
    def mean(self) -> float | None:
        totals = self._table.sum()
        return float(totals["sum"] / totals["count"]) if len(self._table) else None

    def _influences(self) -> pd.Series:
        """Return one number for each user, whose mean and variance are those of the ratio.

        Where all users have as many values, these are simply their own means.
        """
        sums, counts = self._table["sum"], self._table["count"]
        return (sums - self.mean * counts) / counts.mean() + self.mean

    def interval(self) -> tuple[float, float] | None:
        """Return the 95% t-interval of the mean, which needs two users."""
        if len(self._table) < 2:
            return None
        values = self._influences()
        half = stats.t.ppf(1 - LEVEL / 2, len(values) - 1) * values.sem()
        return float(values.mean() - half), float(values.mean() + half)

    def against(self, other: "ByUser") -> tuple[float, float] | None:
        """Return (lead, two-sided p) of a paired t-test over the users that both have."""
        users = self._table.index.intersection(other._table.index)
        if len(users) < 2:
            return None
        first, second = (ByUser(side._table.loc[users])._influences() for side in (self, other))
        leads = first - second
        if np.allclose(leads, leads.iloc[0], rtol=0, atol=1e-12):  # t would be x / 0
            return float(leads.mean()), float(math.isclose(leads.mean(), 0, abs_tol=1e-12))
        return float(leads.mean()), float(stats.ttest_1samp(leads, 0).pvalue)

    def beats(self, other: "ByUser") -> bool:
        """Tell whether this mean is the higher one, with p < 0.05."""
        test = self.against(other)
        return test is not None and test[0] > 0 and test[1] < LEVEL
