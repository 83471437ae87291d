"""The distinct user-item pairs of a table of interactions, as integer codes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from kgxai.data.source import PARTS
from kgxai.data.summary import Ledger
from kgxai.graphs import ITEM, USER

# What becomes of a pair. The first three are places in PARTS.
TRAIN, VALID, TEST, FILTERED, ABSENT = range(5)
# Repeated purchases put a few pairs in two parts. From this share on, the split itself is wrong.
_LEAK = 0.1


@dataclass(frozen=True)
class Pairs:
    """One entry for each pair, sorted by user and then item.

    A code is a place among the sorted IDs, so nothing depends on the order of the table's rows.
    """

    table: pd.DataFrame
    ids: dict[str, pd.Index]  # of users and of items
    codes: dict[str, np.ndarray]  # [pairs] int32, likewise
    row: np.ndarray  # [pairs] the place in `table` of the row that counts
    part: np.ndarray  # [pairs] int8
    # What ordered the split, "timestamp" or "row", and from which value on each user is held out.
    clock: str = ""
    held_from: np.ndarray | None = None  # [users]

    def column(self, name: str, chosen: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.table[name].to_numpy("float64")[self.row[chosen]]

    def degrees(self, kind: str, chosen: np.ndarray) -> np.ndarray:
        """Return how many of the `chosen` pairs each user, or each item, has."""
        return np.bincount(self.codes[kind][chosen], minlength=len(self.ids[kind]))

    def rows_of(self, part: int) -> pd.DataFrame:
        chosen = self.part == part
        others = self.table.drop(columns=[USER, ITEM, "split"], errors="ignore")
        ids = {kind: self.ids[kind].take(self.codes[kind][chosen]) for kind in (USER, ITEM)}
        return pd.concat(
            [pd.DataFrame(ids), others.take(self.row[chosen]).reset_index(drop=True)], axis=1
        )

    def place_of(self, rows: pd.DataFrame) -> np.ndarray:
        """Return the place of the pair in each row of another table, or -1."""
        users, items = (self.ids[kind].get_indexer(rows[kind]) for kind in (USER, ITEM))
        # An unknown ID has the code -1, which makes the key negative.
        own, wanted = _keys(self.codes[USER], self.codes[ITEM]), _keys(users, items)
        place = own.searchsorted(wanted).clip(max=len(own) - 1)
        return np.where(own[place] == wanted, place, -1)

    def held_out(self, rows: pd.DataFrame, place: np.ndarray) -> np.ndarray:
        """Return which rows are marked held out or lie in held-out time, whatever their pair is."""
        held = np.zeros(len(rows), bool)
        if "split" in rows:
            held |= rows.split.isin(PARTS[VALID:]).to_numpy()
        if self.held_from is not None and self.clock in rows:
            when = rows[self.clock].to_numpy("float64")
            own = self.row[place] if self.clock == "row" else self.column(self.clock, place)
            # A training row may share its time with the first that is held out.
            held |= (when > own) & (when >= self.held_from[self.codes[USER][place]])
        return held

    def held_out_again(self) -> np.ndarray:
        """Return the places of the pairs that a held-out row repeats."""
        again = np.delete(np.arange(len(self.table)), self.row)
        rows = self.table.take(again).assign(row=again)
        place = self.place_of(rows)
        return place[self.held_out(rows, place)]


def distinct_pairs(table: pd.DataFrame, in_order: bool, ledger: Ledger) -> Pairs:
    """Keep one row of each pair: that of the earliest part, then time, then the highest rating.

    `in_order` says that the order of the rows tells the time.
    """
    ids, codes = {}, {}
    for kind in (USER, ITEM):
        ids[kind], codes[kind] = _encode(table[kind])
    part = np.full(len(table), TRAIN, np.int8)
    if "split" in table:
        for number in (VALID, TEST):
            part[table.split == PARTS[number]] = number

    keys = _keys(codes[USER], codes[ITEM])
    row = keys.argsort()
    keys = keys[row]
    again = np.r_[False, keys[1:] == keys[:-1]]
    # Only rows that share their pair need the slow sort by several columns.
    shared = again | np.r_[again[1:], False]
    rivals = row[shared]
    ranks = [keys[shared], part[rivals]]
    counts = "highest rating" if "rating" in table else "first"
    if in_order or "timestamp" in table:
        counts = "first" if in_order else "earliest"
        ranks.append(rivals if in_order else table.timestamp.to_numpy("float64")[rivals])
    if "rating" in table:
        ranks.append(-table.rating.to_numpy("float64")[rivals])
    row[shared] = rivals[np.lexsort(ranks[::-1])]

    _account(part[row], again, counts, ledger)
    row = row[~again]
    return Pairs(table, ids, {kind: codes[kind][row] for kind in codes}, row, part[row])


def _encode(column: pd.Series) -> tuple[pd.Index, np.ndarray]:
    codes, found = column.factorize()
    ids, order = found.astype("str").sort_values(return_indexer=True)
    return ids, order.argsort().astype(np.int32)[codes]


def _keys(users: np.ndarray, items: np.ndarray) -> np.ndarray:
    return users.astype(np.int64) << 32 | items


def _account(part: np.ndarray, again: np.ndarray, counts: str, ledger: Ledger) -> None:
    """Count the rows that follow the first of their pair, and warn of a split that leaks."""
    repeated = again & np.r_[False, part[1:] == part[:-1]]
    ledger.drop("interactions", repeated.sum(), f"repeat a user and item; the {counts} counts")
    for number, earlier in ((VALID, "training"), (TEST, "training or validation")):
        name, marked = PARTS[number], (part == number) & ~repeated
        leaked, given = int((marked & again).sum()), int(marked.sum())
        ledger.drop("interactions", leaked, f"are marked {name}, but the pair is also in {earlier}")
        if leaked and leaked >= _LEAK * given:
            left = f"only the other {given - leaked:,} are" if leaked < given else "no pair is"
            ledger.warnings.append(
                f"the given split has a leak: {leaked:,} of its {given:,} {name} pairs are also in "
                f"{earlier}. None of those is scored, so {left} left in {name}. "
                "--set resplit=true makes a new split."
            )
