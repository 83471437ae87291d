"""The plain layout: a folder with `interactions`, and any of `aspects`, `triples` and `names`."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from kgxai.data.columns import choices, numbers, require_filled, seconds
from kgxai.data.headers import Wanted
from kgxai.data.source import TRIPLE_COLUMNS, Source
from kgxai.data.tables import Table, require_mapped, table_of
from kgxai.errors import DataError
from kgxai.graphs import ASPECT, ITEM, USER
from kgxai.graphs.schema import BUILT_IN, REVERSE_PREFIX

_ENDINGS = [
    f".{kind}{packed}" for kind in ("tsv", "csv", "txt", "parquet") for packed in ("", ".gz")
]
_COLUMNS = {
    "interactions": ((USER, ITEM), ("rating", "timestamp", "split")),
    "aspects": ((USER, ITEM, ASPECT, "sentiment"), ("opinion", "sentence")),
    "triples": (TRIPLE_COLUMNS, ()),
    "names": (("type", "id", "name"), ()),
}
_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def read_plain(path: Path, columns: Mapping[str, str] | None = None) -> Source:
    """Read a folder in the plain layout, or one file of interactions."""
    files = {"interactions": path} if path.is_file() else _find_files(path)
    return _source(str(path), files, columns)


def read_frames(
    frames: pd.DataFrame | Mapping[str, pd.DataFrame], columns: Mapping[str, str] | None = None
) -> Source:
    """Read a DataFrame of interactions, or DataFrames by the names of the layout's tables."""
    given = {"interactions": frames} if isinstance(frames, pd.DataFrame) else frames
    return _source("DataFrames", given, columns)


def _source(
    description: str, given: Mapping[str, Path | pd.DataFrame], columns: Mapping[str, str] | None
) -> Source:
    tables = {
        name: table_of(one, Wanted(*_COLUMNS[name], columns or {}), f"the {name} DataFrame")
        for name, one in given.items()
    }
    require_mapped(columns, tables.values())
    for table in tables.values():
        if table.rows.empty:
            raise DataError(f"{table.name} has a header but no rows; add rows or remove the file")
    notes = [
        f"{table.name}: columns not used: {', '.join(table.ignored_columns)}"
        for table in tables.values()
        if table.ignored_columns
    ]
    return Source(
        description=description,
        interactions=_interactions(tables["interactions"]),
        aspects=_aspects(tables["aspects"]) if "aspects" in tables else None,
        triples=_triples(tables["triples"]) if "triples" in tables else None,
        names=_names(tables["names"]) if "names" in tables else None,
        files={name: table.name for name, table in tables.items()},
        notes=tuple(notes),
    )


def _find_files(folder: Path) -> dict[str, Path]:
    if not folder.is_dir():
        raise DataError(f"{folder} does not exist; give a folder that holds interactions.tsv")
    present, files = sorted(folder.iterdir()), {}
    for name in _COLUMNS:
        found = [p for p in present if p.name.lower() in {name + end for end in _ENDINGS}]
        if len(found) > 1:
            raise DataError(f"{folder} holds both {found[0].name} and {found[1].name}; keep one")
        if found:
            files[name] = found[0]
    if "interactions" not in files:
        raise DataError(
            f"{folder} has no interactions.tsv (or .csv, or .gz); "
            "add one with the columns user and item"
        )
    return files


def _interactions(table: Table) -> pd.DataFrame:
    require_filled(table, USER, ITEM)
    rows = table.rows.copy()
    if "rating" in rows:
        rows["rating"] = numbers(table, "rating")
    if "timestamp" in rows:
        rows["timestamp"] = seconds(table, "timestamp")
    if "split" in rows:
        rows["split"] = choices(table, "split", _SPLITS)
    return rows


def _aspects(table: Table) -> pd.DataFrame:
    require_filled(table, USER, ITEM, ASPECT)
    sentiment = numbers(table, "sentiment")
    if (bad := ~sentiment.between(-1, 1)).any():
        table.refuse(bad, "sentiment", "must be from -1 to +1")
    return table.rows.assign(sentiment=sentiment)


def _triples(table: Table) -> pd.DataFrame:
    require_filled(table, *TRIPLE_COLUMNS)
    rows = table.rows.assign(
        head_type=table.rows.head_type.str.lower(), tail_type=table.rows.tail_type.str.lower()
    )
    ends = rows[["head_type", "tail_type"]]
    if (bad := (ends == USER).any(axis=1) & (ends == ITEM).any(axis=1)).any():
        fix = "joins a user and an item; move it to the interactions, where it can be held out"
        table.refuse(bad, "relation", fix)
    bare = rows.relation.str.removeprefix(REVERSE_PREFIX)
    reserved = bare.isin(["", *(r.name for r in BUILT_IN)]) | bare.str.startswith(REVERSE_PREFIX)
    if reserved.any():
        table.refuse(reserved, "relation", "is a name that kgxai uses itself; rename it")
    return rows


def _names(table: Table) -> pd.DataFrame:
    require_filled(table, "type", "id")
    return table.rows.assign(type=table.rows["type"].str.lower())
