"""The table of dislikes. It holds people's IDs, so it outlives any graph and any model.

A masked concept is stored as the aspects that it stood for, and these are read as the nodes that
stand for them now. So a dislike also outlives the renaming, splitting and merging of concepts.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache, partial
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgxai.core.dataset import GROUPING, Dataset
from kgxai.errors import WorkspaceError
from kgxai.graphs import Node
from kgxai.workflows.formats import digest
from kgxai.workflows.text.grouping import Grouping, stored_grouping
from kgxai.workflows.workspace import Workspace

Scope = Literal["item", "user"]
SCOPES = ("item", "user")

# Parquet's own checksums leave out the footer. So the footer holds a hash of the whole file, taken
# while zeros stood in its place.
_MARK, _DIGITS = b"checksum ", 16
_BLANK = _MARK + b"0" * _DIGITS
_NODE = pa.struct([(name, pa.string()) for name in ("type", "id", "name")])
_SCHEMA = pa.schema(
    [
        ("number", pa.int64()),
        *((name, pa.string()) for name in ("user", "item", "name", "scope")),
        ("top", pa.int64()),
        ("masked_nodes", pa.list_(pa.field("element", _NODE))),
        ("hidden", pa.bool_()),
        ("teacher", pa.string()),
        ("time", pa.string()),
    ]
)


@dataclass(frozen=True)
class Dislike:
    """`item` stays out of the user's `top`. A `hidden` one is in no list at all.

    `teacher` is the one in which the mask was found. `number` is 0 until the dislike is stored.
    """

    number: int
    user: str
    item: str
    name: str
    scope: Scope
    top: int
    masked_nodes: list[Node]
    hidden: bool
    teacher: str
    time: str


class FeedbackStore:
    """Masks are in terms of the nodes of `dataset` or, without one, of the workspace's graph."""

    def __init__(self, workspace: Workspace, dataset: Dataset | None = None) -> None:
        self._workspace = workspace
        self._grouping: Callable[[], Grouping | None] = partial(stored_grouping, workspace)
        if dataset is not None:  # read now, as another graph may take its place on disk
            own = Grouping(dataset.texts[GROUPING]) if GROUPING in dataset.texts else None
            self._grouping = lambda: own

    def read(self, user: str | None = None) -> list[Dislike]:
        """Return the dislikes of one user or of all, oldest first."""
        table = self._table()
        found = _dislikes(table if user is None else table.filter(pc.field("user") == user))
        if found and (grouping := self._grouping()):
            return _reworded(found, grouping.nodes_for)
        return found

    def add(self, dislikes: Sequence[Dislike]) -> list[Dislike]:
        """Store, in one step, those whose user and item no other command has stored meanwhile."""
        with self._workspace.writing():
            if grouping := self._grouping():
                stored = self._append(_reworded(dislikes, grouping.aspects_of))
                return _reworded(stored, grouping.nodes_for)
            return self._append(dislikes)

    def copy_from(self, other: "FeedbackStore") -> list[Dislike]:
        """Add another workspace's dislikes, but for those whose user and item are stored here."""
        return self._append(_dislikes(other._table()))

    def _append(self, dislikes: Sequence[Dislike]) -> list[Dislike]:
        with self._workspace.writing():
            table = self._table()
            taken = set(zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True))
            new = [dislike for dislike in dislikes if (dislike.user, dislike.item) not in taken]
            first = (pc.max(table["number"]).as_py() or 0) + 1
            new = [replace(dislike, number=n) for n, dislike in enumerate(new, first)]
            if new:
                rows = pa.Table.from_pylist([asdict(dislike) for dislike in new], _SCHEMA)
                self._write(pa.concat_tables([table, rows]))
        return new

    def remove(self, dislikes: Collection[Dislike]) -> None:
        # By user and item, as a number may have been given anew since they were read.
        gone = {(dislike.user, dislike.item) for dislike in dislikes}
        with self._workspace.writing():
            table = self._table()
            pairs = zip(table["user"].to_pylist(), table["item"].to_pylist(), strict=True)
            self._write(table.filter(pa.array([pair not in gone for pair in pairs], pa.bool_())))

    def _table(self) -> pa.Table:
        file = self._workspace.feedback_file()
        if not file.exists():
            return _SCHEMA.empty_table()
        if (table := _checked(file.read_bytes())) is None:
            raise WorkspaceError(
                f"{file} is damaged: it does not match its checksum; restore it from a copy, or "
                "move it away to go on without the dislikes in it"
            )
        return table

    def _write(self, table: pa.Table) -> None:
        sink = pa.BufferOutputStream()
        pq.write_table(table.replace_schema_metadata({"kgxai": _BLANK}), sink)
        content = sink.getvalue().to_pybytes()
        before, _, after = content.rpartition(_BLANK)
        signed = before + _MARK + digest(content).encode() + after
        self._workspace.store_file(self._workspace.feedback_file(), signed)


@lru_cache(maxsize=1)  # a server reads the file for each request
def _checked(signed: bytes) -> pa.Table | None:
    before, _, after = signed.rpartition(_MARK)
    content = before + _BLANK + after[_DIGITS:]
    if digest(content).encode() != after[:_DIGITS]:
        return None
    return pq.ParquetFile(pa.BufferReader(content)).read().cast(_SCHEMA)


def _dislikes(table: pa.Table) -> list[Dislike]:
    return [
        Dislike(**row | {"masked_nodes": [Node(**node) for node in row["masked_nodes"]]})
        for row in table.to_pylist()
    ]


def _reworded(
    dislikes: Sequence[Dislike], change: Callable[[Sequence[Node]], list[Node]]
) -> list[Dislike]:
    return [replace(dislike, masked_nodes=change(dislike.masked_nodes)) for dislike in dislikes]
