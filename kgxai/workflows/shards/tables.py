"""Results as Arrow tables and back, with no change in any value."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgxai.graphs import Node
from kgxai.workflows.wording import AspectReason, Effect, ItemReason, PathReason, Reason

Frames = Mapping[str, pd.DataFrame]
_GROUP = 10_000  # rows
_TEXT, _WHOLE, _REAL = pa.string(), pa.int64(), pa.float64()
# The fields of all three kinds of reason. Those that a kind lacks are null.
_REASON = {
    "text": _TEXT,
    "weight": _REAL,
    "estimate": pa.bool_(),
    "aspect": _TEXT,
    "name": _TEXT,
    "nodes": pa.list_(pa.struct({"type": _TEXT, "id": _TEXT, "name": _TEXT})),
    "relations": pa.list_(_TEXT),
    "past_item": _TEXT,
    "effect": pa.struct(
        {"rank_before": _WHOLE, "rank_after": _WHOLE, "score_change": _REAL, "text": _TEXT}
    ),
}
_COLUMNS = {
    **dict.fromkeys(("user", "item", "name"), _TEXT),
    "rank": _WHOLE,
    "score": _REAL,
    "text": _TEXT,
    "reasons": pa.list_(pa.struct(_REASON)),
    "generated": pa.bool_(),
    "fallback": _TEXT,
}


def rows_table(rows: Sequence[Any], columns: Iterable[str]) -> pa.Table:
    """Return recommendations or explanations as a table with these of `_COLUMNS`."""
    found = {name: [getattr(row, name) for row in rows] for name in columns}
    if "reasons" in found:
        found["reasons"] = [list(map(reason_fields, own)) for own in found["reasons"]]
    return pa.table(found, pa.schema({name: _COLUMNS[name] for name in found}))


def write_rows(rows: Iterator[Any], file: Path) -> int:
    """Write rows as Parquet, a group at a time, and return their number."""
    group, count = list(islice(rows, _GROUP)), 0
    columns = list(vars(group[0])) if group else ["user", "item", "name", "rank", "score"]
    with file.open("wb") as stream, pq.ParquetWriter(stream, rows_table([], columns).schema) as out:
        while group:
            out.write_table(rows_table(group, columns))
            count, group = count + len(group), list(islice(rows, _GROUP))
    return count


def reason_fields(reason: Reason) -> dict[str, Any]:
    fields = vars(reason) | {"effect": reason.effect and vars(reason.effect)}
    if isinstance(reason, PathReason):
        fields["nodes"] = list(map(vars, reason.nodes))
    return fields


def reason_from(fields: Mapping[str, Any]) -> Reason:
    given = {name: value for name, value in fields.items() if value is not None}
    if "effect" in given:
        given["effect"] = Effect(**given["effect"])
    if "aspect" in given:
        return AspectReason(**given)
    given["nodes"] = [Node(**node) for node in given["nodes"]]
    return ItemReason(**given) if "past_item" in given else PathReason(**given)


def joined(parts: Sequence[Frames]) -> dict[str, pd.DataFrame]:
    """Put the frames of each name end to end."""
    names = dict.fromkeys(name for part in parts for name in part)
    return {n: pd.concat([p[n] for p in parts if n in p], ignore_index=True) for n in names}


class FrameJob:
    """Packs named frames into one table, whose column `table` says where each row belongs."""

    def pack(self, parts: list[Frames]) -> pa.Table:
        frames = joined(parts)
        tables = [
            pa.Table.from_pandas(frame.assign(table=name), preserve_index=False)
            for name, frame in frames.items()
        ]
        columns = json.dumps({name: list(frame) for name, frame in frames.items()})
        whole = pa.concat_tables(tables, promote_options="default")
        return whole.replace_schema_metadata({"columns": columns})

    def unpack(self, table: pa.Table) -> Frames:
        return {
            name: table.filter(pc.field("table") == name).select(columns).to_pandas()
            for name, columns in json.loads(table.schema.metadata[b"columns"]).items()
        }
