"""Confidence intervals and paired tests. Users are independent; one user's pairs are not."""

import math

import numpy as np
import pandas as pd
from scipy.special import stdtr, stdtrit

LEVEL = 0.05


class ByUser:
    """A metric as each user's `sum` and `count` of values. Its mean is over all the values."""

    def __init__(self, table: pd.DataFrame) -> None:
        """`table` is indexed by user. One who has several rows, as from several seeds, is one."""
        self._users, owner = np.unique(table.index.to_numpy(), return_inverse=True)
        self._sums, self._counts = (np.bincount(owner, table[n]) for n in ("sum", "count"))
        counted = self._counts > 0
        self._users, self._sums, self._counts = (
            column[counted] for column in (self._users, self._sums, self._counts)
        )

    @property
    def users(self) -> int:
        return len(self._users)

    @property
    def mean(self) -> float | None:
        return float(self._sums.sum() / self._counts.sum()) if self.users else None

    def _influences(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Return one number for each user, whose mean and variance are those of the ratio.

        Where all users have as many values, these are simply their own means.
        """
        sums, counts = self._sums[rows], self._counts[rows]
        mean = sums.sum() / counts.sum()
        return (sums - mean * counts) / counts.mean() + mean

    def _leads(self, other: "ByUser") -> np.ndarray | None:
        both, own, theirs = np.intersect1d(self._users, other._users, True, return_indices=True)
        return self._influences(own) - other._influences(theirs) if len(both) > 1 else None

    def interval(self) -> tuple[float, float] | None:
        """Return the 95% t-interval of the mean, which needs two users."""
        return _interval(self._influences()) if self.users > 1 else None

    def lead_interval(self, other: "ByUser") -> tuple[float, float] | None:
        """Return the 95% t-interval of the lead, over the users that both have."""
        return None if (leads := self._leads(other)) is None else _interval(leads)

    def against(self, other: "ByUser") -> tuple[float, float] | None:
        """Return (lead, two-sided p) of a paired t-test over the users that both have."""
        if (leads := self._leads(other)) is None:
            return None
        lead = float(leads.mean())
        if np.ptp(leads) <= 1e-12:  # t would be x / 0
            return lead, float(math.isclose(lead, 0, abs_tol=1e-12))
        return lead, float(2 * stdtr(len(leads) - 1, -abs(lead) / _error(leads)))

    def beats(self, other: "ByUser") -> bool:
        """Tell whether this mean is the higher one, with p < 0.05."""
        test = self.against(other)
        return test is not None and test[0] > 0 and test[1] < LEVEL


def _error(values: np.ndarray) -> float:
    return values.std(ddof=1) / math.sqrt(len(values))


def _interval(values: np.ndarray) -> tuple[float, float]:
    half = stdtrit(len(values) - 1, 1 - LEVEL / 2) * _error(values)
    return float(values.mean() - half), float(values.mean() + half)
