"""An item table, such as a product catalogue, as triples and names."""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from kgxai.data.columns import require_filled
from kgxai.data.headers import spelling
from kgxai.data.source import TRIPLE_COLUMNS
from kgxai.data.summary import Dropped
from kgxai.data.tables import Table
from kgxai.graphs import ITEM


class ItemFacts(NamedTuple):
    """Parts of a Source. `triples` and `names` are None if the table gives none."""

    triples: pd.DataFrame | None
    names: pd.DataFrame | None
    notes: tuple[str, ...]
    dropped: tuple[Dropped, ...]


def item_facts(table: Table, spaced: Collection[str] = ()) -> ItemFacts:
    """Turn a table that was read with the column `item` and `others=True` into facts.

    `spaced` names the columns that hold lists with spaces between their members.
    """
    require_filled(table, ITEM)
    rows = table.rows
    title = next((c for c in rows if re.search("(name|title)$", spelling(c))), None)
    parts = []
    for column in rows.columns.drop([ITEM, title], errors="ignore"):
        tails = rows[column].str.split(None if column in spaced else "|").explode().dropna()
        tails = tails[tails != ""].astype("str")
        cells = (ITEM, rows[ITEM][tails.index], f"has_{column}", column, tails)
        parts.append(pd.DataFrame(dict(zip(TRIPLE_COLUMNS, cells, strict=True))))
    names = pd.DataFrame({"type": ITEM, "id": rows[ITEM], "name": rows[title]}) if title else None
    return ItemFacts(pd.concat(parts, ignore_index=True) if parts else None, names, (), ())
