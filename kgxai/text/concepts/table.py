"""The table of concepts."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import pandas as pd


@dataclass(frozen=True)
class Concepts:
    """`table` has a row for each word: concept, word (lower case) and level (0 to 1).

    A word has one concept. Words that are not listed have none.
    """

    table: pd.DataFrame

    @cached_property
    def fingerprint(self) -> str:
        """Does not depend on the order of the rows."""
        rows = self.table[["concept", "word", "level"]].sort_values("word")
        text = rows.to_csv(index=False, lineterminator="\n", float_format="%.4f")
        return hashlib.sha256(text.encode()).hexdigest()[:16]
