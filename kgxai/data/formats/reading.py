"""What the readers of all layouts share: their tables, their account and the Source they give."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kgxai.data.columns import numbers, require_filled, seconds
from kgxai.data.formats.folder import Columns
from kgxai.data.source import Source
from kgxai.data.summary import Ledger
from kgxai.data.tables import Table, read_table, require_mapped
from kgxai.errors import DataError, UsageError
from kgxai.graphs import ITEM, USER


class Reading:
    """Keeps the account of one dataset while its files are read."""

    def __init__(self, columns: Columns) -> None:
        self.columns, self.ledger = columns, Ledger()
        self._tables: list[Table] = []

    def table(
        self, path: Path, required: Sequence[str], optional: Sequence[str] = (), **options: Any
    ) -> Table:
        """Read a file whose first line names its columns. `options` are those of `read_table`."""
        return self.add(read_table(path, required, optional, columns=self.columns, **options))

    def headerless(
        self, path: Path, required: Sequence[str], optional: Sequence[str] = ()
    ) -> Table:
        """Read a file that has these columns in this order, and fills the required ones."""
        header = [*required, *optional]
        table = self.add(read_table(path, required, optional, columns=self.columns, header=header))
        require_filled(table, *required)
        return table

    def add(self, table: Table) -> Table:
        require_rows(table.name, table.rows)
        self.ledger.notes += table.remarks()
        self._tables.append(table)
        return table

    def without_negatives(self, table: Table, rows: pd.DataFrame) -> pd.DataFrame:
        """Leave out the rows with the label 0, which are things that a user did not choose."""
        label = numbers(table, "label")
        if (bad := ~label.isin([-1, 0, 1])).any():
            table.refuse(bad, "label", "must be 1, or 0 for a negative example")
        self.ledger.drop("interactions", (label < 1).sum(), "are negative examples, with label 0")
        return rows[label == 1]

    def source(
        self, files: Mapping[str, Path | None], interactions: pd.DataFrame, **parts: Any
    ) -> Source:
        """`files` has the file behind each table, and `parts` are other fields of the Source."""
        if self.columns and not self._tables:
            raise UsageError(f"{files['interactions']} has no columns to name; leave out --column")
        require_mapped(self.columns, self._tables)
        if interactions.empty:
            raise DataError(f"{files['interactions']} holds no positive interaction; add some")
        return Source(
            description=str(files["interactions"]),
            interactions=interactions,
            files={table: str(path) for table, path in files.items() if path},
            notes=tuple(self.ledger.notes),
            dropped=tuple(self.ledger.dropped),
            **parts,
        )


def require_rows(file: Path | str, rows: pd.DataFrame) -> None:
    if rows.empty:
        raise DataError(f"{file} has no rows; add some or remove the file")


def text_table(path: Path, rows: Sequence[Sequence[object]], columns: Sequence[str]) -> Table:
    """Make a Table of rows that each begin with the number of their line."""
    frame = pd.DataFrame(rows, columns=["line", *columns]).set_index("line").astype("str")
    require_rows(path, frame)
    return Table(str(path), frame.rename_axis(None))


def interactions_of(table: Table) -> pd.DataFrame:
    require_filled(table, USER, ITEM)
    rows = table.rows[[USER, ITEM]].copy()
    if "rating" in table.rows:
        rows["rating"] = numbers(table, "rating")
    if "timestamp" in table.rows:
        rows["timestamp"] = seconds(table, "timestamp")
    return rows
