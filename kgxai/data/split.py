"""Giving each distinct user-item pair to exactly one of train, valid and test."""

import numpy as np
import pandas as pd

from kgxai.data.summary import Ledger
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

PARTS = ("train", "valid", "test")


def split_interactions(
    rows: pd.DataFrame, valid: float, test: float, in_order: bool, seed: int, ledger: Ledger
) -> tuple[pd.DataFrame, str]:
    """Return the distinct pairs with a `split` column, and a sentence on how they were split.

    `valid` and `test` are each user's share or, from 1 upwards, each user's number of items.
    `in_order` says that the index tells the time.
    """
    given = "split" in rows
    missing = [] if given else [("test", test)]
    if not (given and (rows.split == "valid").any()):
        missing.append(("valid", valid))
    rows = _distinct(rows if given else rows.assign(split="train"), in_order, ledger)
    if not (rows.split == "train").any():
        raise DataError("no interaction has the split 'train'; mark some, or remove the column")

    # A hash of the pair stands in for a shuffle, so no row's fate depends on the file's order
    # or on anyone's held-out rows.
    chance = pd.util.hash_pandas_object(rows[[USER, ITEM]], index=False, hash_key=f"{seed:016x}")
    by_time = "timestamp" in rows
    rows = rows.assign(chance=chance).sort_values(["timestamp", "chance"] if by_time else "chance")
    if in_order:
        rows = rows.sort_index()
    sizes = rows[rows.split == "train"].groupby(USER)[ITEM].transform("size")
    for part, amount in missing:
        train = rows[rows.split == "train"].groupby(USER)
        wanted = amount if amount >= 1 else np.maximum((sizes * amount).round(), amount > 0)
        wanted = pd.Series(wanted, sizes.index)[train.obj.index]
        # Every user keeps at least one item to learn from.
        held = train.cumcount(ascending=False) < wanted.clip(
            upper=train[ITEM].transform("size") - 1
        )
        rows.loc[held.index[held], "split"] = part

    order = "by row order" if in_order else "by time" if by_time else f"at random (seed {seed})"
    if not given:
        how = f"per user, {order}"
    else:
        how = "as given" + (
            f"; validation taken from training per user, {order}" if missing else ""
        )
    return rows.drop(columns="chance").sort_values([USER, ITEM]), how


def _distinct(rows: pd.DataFrame, in_order: bool, ledger: Ledger) -> pd.DataFrame:
    """Keep one row of each pair: that of the earliest part, then time, then the highest rating."""
    keys = pd.DataFrame({"part": rows.split.map(PARTS.index)})
    if in_order or "timestamp" in rows:
        keys["time"] = rows.index if in_order else rows.timestamp
    if "rating" in rows:
        keys["rating"] = -rows.rating
    rows = rows.loc[keys.sort_values(list(keys)).index]
    repeated = rows.duplicated([USER, ITEM, "split"])
    leaked = rows.duplicated([USER, ITEM]) & ~repeated
    ledger.drop("interactions", repeated.sum(), "repeat a user and item; the first counts")
    for part, earlier in (("valid", "training"), ("test", "training or validation")):
        count = (leaked & (rows.split == part)).sum()
        ledger.drop("interactions", count, f"are marked {part}, but the pair is also in {earlier}")
    return rows[~repeated & ~leaked]
