"""What the readers of all layouts share: their tables, their account and the Source they give."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from kgxai.data.columns import require_filled
from kgxai.data.formats.folder import Columns
from kgxai.data.interactions import reviews_of
from kgxai.data.items import item_facts
from kgxai.data.source import Source
from kgxai.data.summary import Ledger
from kgxai.data.tables import Table, read_table, require_mapped
from kgxai.errors import DataError, UsageError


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

    def item_facts(
        self, table: Table, spaced: Sequence[str] = ()
    ) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
        """Return the triples and the names of an item table."""
        facts = item_facts(table, spaced)
        self.ledger.notes += facts.notes
        self.ledger.dropped += facts.dropped
        return facts.triples, facts.names

    def source(
        self, files: Mapping[str, Path | None], interactions: pd.DataFrame, **parts: Any
    ) -> Source:
        """`files` has the file behind each table, and `parts` are other fields of the Source."""
        if self.columns and not self._tables:
            raise UsageError(f"{files['interactions']} has no columns to name; leave out --column")
        require_mapped(self.columns, self._tables)
        parts.setdefault("reviews", reviews_of(interactions))
        return Source(
            description=str(files["interactions"]),
            interactions=interactions.drop(columns="text", errors="ignore"),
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
