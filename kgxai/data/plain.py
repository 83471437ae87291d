"""The plain layout: a table of interactions, and any of items, reviews, aspects, triples, names."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kgxai.data.columns import choices, numbers, require_filled, seconds
from kgxai.data.folders import FILE_NAMES, SPLITS, find_files
from kgxai.data.headers import USUAL_NAMES, Wanted
from kgxai.data.items import item_facts
from kgxai.data.side import check_overlap
from kgxai.data.source import TRIPLE_COLUMNS, Source
from kgxai.data.tables import Table, require_mapped, table_of
from kgxai.errors import DataError, UsageError, unknown
from kgxai.graphs import ASPECT, ITEM, USER
from kgxai.graphs.schema import BUILT_IN, REVERSE_PREFIX

_TABLES = {
    "interactions": Wanted((USER, ITEM), ("rating", "timestamp", "split", "text")),
    "items": Wanted(
        (ITEM,),
        ("name",),
        aliases={ITEM: [*USUAL_NAMES[ITEM], "id"]},
        others=True,
        option="--column items.",
    ),
    "reviews": Wanted((USER, ITEM, "text")),
    "aspects": Wanted((USER, ITEM, ASPECT, "sentiment"), ("opinion", "sentence")),
    "triples": Wanted(TRIPLE_COLUMNS),
    "names": Wanted(("type", "id", "name")),
}
_PARTS = tuple(dict.fromkeys(SPLITS.values()))


def read_plain(path: Path, columns: Mapping[str, str] | None = None) -> Source:
    """Read a folder in the plain layout, or one file of interactions.

    `columns` maps a column's name, such as `user` or `items.item`, to the files' own name for it.
    """
    if path.is_file():
        return _source(str(path), {"interactions": path}, columns or {})
    files, unread = find_files(path, _wanted("interactions", columns or {}))
    source = _source(str(path), files, columns or {})
    note = f"files not read, as the layout has no such name: {', '.join(unread)}"
    return replace(source, notes=(*source.notes, note)) if unread else source


def read_frames(
    frames: pd.DataFrame | Mapping[str, pd.DataFrame], columns: Mapping[str, str] | None = None
) -> Source:
    """Read a DataFrame of interactions, or DataFrames by the names of the layout's tables."""
    named = {"interactions": frames} if isinstance(frames, pd.DataFrame) else frames
    kinds = {name: table for table, names in FILE_NAMES.items() for name in names} | SPLITS
    given: dict[str, pd.DataFrame] = {}
    for name, frame in named.items():
        if (table := kinds.get(str(name).lower())) is None:
            raise unknown("table", str(name), [*_TABLES, *_PARTS])
        if not isinstance(frame, pd.DataFrame):
            raise UsageError(f"{name!r} is a {type(frame).__name__}; give a pandas DataFrame")
        if given.setdefault(table, frame) is not frame:
            raise UsageError(f"{name!r} is a second {table} table; join the two, or give one")
    if not {"interactions", "train"} & set(given) and "reviews" in given:
        given["interactions"] = given.pop("reviews")
    if given.keys() & set(_PARTS) if "interactions" in given else "train" not in given:
        raise UsageError("give the interactions either as 'interactions', or as 'train' and 'test'")
    return _source("DataFrames" if len(given) > 1 else "a DataFrame", given, columns or {})


def _wanted(table: str, columns: Mapping[str, str]) -> Wanted:
    own = {k.removeprefix(f"{table}."): v for k, v in columns.items() if k.startswith(f"{table}.")}
    return replace(_TABLES[table], columns={**columns, **own})


def _read_tables(
    given: Mapping[str, Path | pd.DataFrame], columns: Mapping[str, str]
) -> dict[str, Table]:
    known = {table: (*wanted.required, *wanted.optional) for table, wanted in _TABLES.items()}
    for key in columns:
        table, _, name = key.rpartition(".")
        if table and table not in known:
            raise unknown("table", table, known)
        names = known[table] if table else {name for names in known.values() for name in names}
        if name not in names:
            raise unknown("column", name, names)
    tables: dict[str, Table] = {}
    for name in sorted(given, key=[*_PARTS, *_TABLES].index):
        kind = "interactions" if name in _PARTS else name
        # A catalogue often has several IDs; the one that the interactions use is meant.
        shared = {ITEM: next(iter(tables.values())).called[ITEM]} if kind == "items" else {}
        read = table_of(given[name], _wanted(kind, {**shared, **columns}), f"the {name} DataFrame")
        if read.rows.empty:
            raise DataError(f"{read.name} has a header but no rows; add rows or leave it out")
        keys = {f"{kind}.{n}" if f"{kind}.{n}" in columns else n for n in read.mapped}
        tables[name] = replace(read, mapped=frozenset(keys))
    require_mapped(columns, tables.values())
    return tables


def _source(
    description: str, given: Mapping[str, Path | pd.DataFrame], columns: Mapping[str, str]
) -> Source:
    tables = _read_tables(given, columns)
    files = {name: table.name for name, table in tables.items() if name not in _PARTS}
    if "interactions" in tables:
        rows = _interactions(tables["interactions"])
    else:
        parts = {part: tables[part] for part in _PARTS if part in tables}
        rows = _joined_parts(parts)
        files["interactions"] = " and ".join(table.name for table in parts.values())
    reviews = None
    if "reviews" in tables:
        require_filled(tables["reviews"], USER, ITEM)
        reviews = tables["reviews"].rows
    if "text" in rows:
        reviews = _joined(reviews, rows.loc[rows["text"] != "", [USER, ITEM, "text"]])
        files.setdefault("reviews", files["interactions"])
    source = Source(
        description,
        rows.drop(columns="text", errors="ignore"),
        aspects=_aspects(tables["aspects"]) if "aspects" in tables else None,
        triples=_triples(tables["triples"]) if "triples" in tables else None,
        names=_names(tables["names"]) if "names" in tables else None,
        reviews=reviews,
        files=files,
        notes=tuple(n for name in tables if name != "items" for n in tables[name].remarks()),
    )
    return _with_items(source, tables["items"]) if "items" in tables else source


def _with_items(source: Source, table: Table) -> Source:
    facts = item_facts(table)
    files = {**source.files, "triples": table.name, "names": table.name}
    if source.triples is not None or source.names is not None:
        # Once joined to the others, facts whose IDs match nothing would pass unnoticed.
        alone = Source("", source.interactions, None, facts.triples, facts.names, files=files)
        check_overlap(alone, {ITEM: pd.Index(source.interactions[ITEM].unique())})
    return replace(
        source,
        triples=_joined(source.triples, facts.triples),
        names=_joined(source.names, facts.names),
        files=files | source.files,
        notes=source.notes + facts.notes,
        dropped=source.dropped + facts.dropped,
    )


def _joined(*parts: pd.DataFrame | None) -> pd.DataFrame | None:
    filled = [part for part in parts if part is not None and len(part)]
    return pd.concat(filled, ignore_index=True) if filled else None


def _interactions(table: Table) -> pd.DataFrame:
    require_filled(table, USER, ITEM)
    rows = table.rows.copy(deep=False)
    if "rating" in rows:
        rows["rating"] = numbers(table, "rating")
    if "timestamp" in rows:
        rows["timestamp"] = seconds(table, "timestamp")
    if "split" in rows:
        rows["split"] = choices(table, "split", SPLITS)
    for kind in (USER, ITEM):
        if (broken := rows[kind].str.contains("\n", regex=False)).any():
            table.refuse(broken, kind, "runs over several lines; remove the stray quotation marks")
    return rows


def _joined_parts(parts: Mapping[str, Table]) -> pd.DataFrame:
    train = parts["train"]
    for table in parts.values():
        if "split" in table.rows:
            raise DataError(
                f"{table.name} has a split column, but its name gives the split; "
                "remove the column, or join the rows in one table called interactions"
            )
        if differing := sorted(set(table.rows) ^ set(train.rows)):
            raise DataError(
                f"only one of {train.name} and {table.name} has the column {differing[0]!r}; "
                f"add it to the other, or leave it unread with --column {differing[0]}="
            )
    found = [_interactions(table).assign(split=part) for part, table in parts.items()]
    return pd.concat(found, ignore_index=True)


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
