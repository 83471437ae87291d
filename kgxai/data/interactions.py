"""Interactions as typed rows, from one table or a split's. Every layout reads them here."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from kgxai.data.columns import FLAGS, choices, numbers, per_distinct, seconds
from kgxai.data.ids import require_ids, require_same_spelling
from kgxai.data.source import SPLITS
from kgxai.data.summary import Ledger
from kgxai.data.tables import Table, require_same_columns
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

_LABELS = {**FLAGS, "-1": False}


def typed_rows(table: Table) -> pd.DataFrame:
    """Return the rows of a table about users and items, with any rating, time and split read."""
    require_ids(table, USER, ITEM)
    rows = table.rows[[USER, ITEM, *table.rows.columns.drop([USER, ITEM])]].copy(deep=False)
    if "rating" in rows:
        rows["rating"] = numbers(table, "rating")
    if "timestamp" in rows:
        rows["timestamp"] = seconds(table, "timestamp")
    if "split" in rows:
        rows["split"] = choices(table, "split", SPLITS)
    return rows


def interactions_of(tables: Table | Mapping[str, Table], ledger: Ledger) -> pd.DataFrame:
    """Return the positive rows of one table, or of the tables of a split by their parts' names."""
    parts = {"": tables} if isinstance(tables, Table) else tables
    first = next(iter(parts.values()))
    rows = _joined(parts, ledger) if "train" in parts else _positive(first, ledger)
    if rows.empty:
        raise DataError(
            f"{first.name} holds no positive interaction, as every label is 0; add some"
        )
    return rows


def reviews_of(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Return the text of the interactions, with all that tells whether a row is held out."""
    if "text" not in rows:
        return None
    found = rows.filter([USER, ITEM, "text", "timestamp", "split"]).reset_index(drop=True)
    return found.assign(row=np.arange(len(found)))


def _positive(table: Table, ledger: Ledger) -> pd.DataFrame:
    """Leave out the rows with the label 0, which are things that a user did not choose."""
    rows = typed_rows(table)
    if "label" not in rows:
        return rows
    label = per_distinct(
        rows.pop("label"),
        lambda cells: cells.str.lower().str.replace(r"[.,]0+$", "", regex=True).map(_LABELS),
    )
    bad = label.isna()
    if 2 * (~bad).sum() <= (table.rows["label"] != "").sum():  # such as a record label
        ledger.notes.append(f"{table.name}: label is not used, as it does not hold 0 and 1")
        return rows
    if bad.any():
        fix = "must be 1, or 0 for a negative example; `--column label=` leaves the column unread"
        table.refuse(bad, "label", fix)
    chosen = label.astype(bool)
    ledger.drop("interactions", (~chosen).sum(), "are negative examples, with label 0")
    return rows[chosen]


def _joined(parts: Mapping[str, Table], ledger: Ledger) -> pd.DataFrame:
    require_same_columns(parts.values())
    if "split" in parts["train"].rows:
        raise DataError(
            f"{parts['train'].name} has a split column, but its name gives the split; "
            "leave the column unread with --column split=, or join the rows in one table"
        )
    found = [_positive(table, ledger).assign(split=part) for part, table in parts.items()]
    for kind in (USER, ITEM):
        distinct = [(table.name, table.rows[kind].unique()) for table in parts.values()]
        for (name, ids), (other_name, other_ids) in combinations(distinct, 2):
            require_same_spelling(ids, other_ids, name, other_name, kind)
    return pd.concat(found, ignore_index=True)
