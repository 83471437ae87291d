"""A file of dislikes: the columns `user` and `item`, and perhaps `scope`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kgxai.data.columns import choices
from kgxai.data.headers import Wanted
from kgxai.data.ids import require_ids
from kgxai.data.tables import table_of
from kgxai.errors import DataError

MOST_DISLIKES = 100_000


def read_dislikes(path: Path, scope: str) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """Return the rows by line, and the columns that were not read. `scope` fills empty cells."""
    table = table_of(path, Wanted(["user", "item"], ["scope"], option=""), str(path))
    if len(table.rows) > MOST_DISLIKES:
        raise DataError(
            f"{path} has {len(table.rows):,} rows, and one import takes at most "
            f"{MOST_DISLIKES:,}; split the file"
        )
    require_ids(table, "user", "item")
    if "scope" not in table.rows:
        return table.rows.assign(scope=scope), table.ignored_columns
    filled = replace(table, rows=table.rows.replace({"scope": {"": scope}}))
    scopes = choices(filled, "scope", {"item": "item", "user": "user"})
    return table.rows.assign(scope=scopes), table.ignored_columns
