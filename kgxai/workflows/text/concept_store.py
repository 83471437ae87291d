"""The table of concepts in a workspace: a CSV that people may edit, and its origin beside it."""

import io
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from kgxai.data.concepts import read_concepts
from kgxai.text.concepts.mining import ConceptSettings, Reading
from kgxai.text.concepts.table import Concepts
from kgxai.workflows import formats
from kgxai.workflows.workspace import Workspace


class Origin(BaseModel):
    """How a table was mined, or the `source` that it was adopted from."""

    settings: dict[str, Any] | None = None
    seed: int | None = None
    device: str | None = None
    reading: Reading | None = None
    source: str | None = None
    # The aspects are always among the words, so a mined table depends on them too.
    aspects: list[str] | None = None
    version: str = ""
    # Of the file as kgxai wrote it, which shows whether a person has changed it since.
    checksum: str = ""

    @property
    def mined_with(self) -> ConceptSettings | None:
        return None if self.settings is None else ConceptSettings.parse(self.settings, "concepts")


@dataclass(frozen=True)
class StoredTable:
    """The place of the table for one set of training reviews. Tables of others are left alone."""

    workspace: Workspace
    file: Path

    def read(self) -> tuple[Concepts, list[str]]:
        table, notes = read_concepts(self.file)
        return Concepts(table), notes

    def origin(self) -> Origin:
        """Without a record, the table counts as a person's work."""
        try:
            return Origin.model_validate_json(self.file.with_suffix(".json").read_bytes())
        except (FileNotFoundError, ValidationError):
            return Origin()

    def edited(self) -> bool:
        return (
            self.file.exists() and formats.digest(self.file.read_bytes()) != self.origin().checksum
        )

    def personal(self) -> bool:
        """Whether the file holds what mining cannot bring back."""
        return self.edited() or (self.file.exists() and self.origin().source is not None)

    def write(self, concepts: Concepts, origin: Origin) -> list[str]:
        """Replace the table. A person's work is kept beside it, which the notes then say."""
        text = io.StringIO()
        formats.write_csv(text, list(concepts.table), concepts.table.itertuples(index=False))
        content = text.getvalue().encode()
        marks = {"version": version("kgxai"), "checksum": formats.digest(content)}
        record = origin.model_copy(update=marks).model_dump_json(indent=1).encode()
        with self.workspace.writing():
            notes = self.keep_unless(content)
            self.workspace.store_file(self.file, content)
            self.workspace.store_file(self.file.with_suffix(".json"), record)
        return notes

    def keep_unless(self, content: bytes) -> list[str]:
        """Copy a person's work aside, unless it is the same as what is about to replace it."""
        if not self.personal() or (old := self.file.read_bytes()) == content:
            return []
        kept = self.file.with_suffix(f".before-{formats.digest(old)[:8]}.csv")
        self.workspace.store_file(kept, old)
        return [f"your earlier table is kept as {kept}"]

    def left_behind(self) -> list[str]:
        """Return a note on each table of a person's that belongs to other reviews."""
        others = (f for f in sorted(self.file.parent.glob("*.csv")) if f.suffixes == [".csv"])
        return [
            f"your table {file} is not used, as it does not belong to these training reviews; "
            "`kgxai concepts --from` adopts it"
            for file in others
            if file != self.file and StoredTable(self.workspace, file).personal()
        ]
