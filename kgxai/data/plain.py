"""The plain layout: a table of interactions, and any of items, reviews, aspects, triples, names."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kgxai.data.columns import numbers, require_filled
from kgxai.data.folders import FILE_NAMES, Folder, find_files
from kgxai.data.headers import USUAL_NAMES, Wanted
from kgxai.data.interactions import interactions_of, reviews_of, typed_rows
from kgxai.data.items import item_facts
from kgxai.data.side import check_overlap, require_own_relations
from kgxai.data.source import PARTS, SPLITS, TRIPLE_COLUMNS, Source
from kgxai.data.summary import Ledger, listed
from kgxai.data.tables import Table, require_mapped, table_of
from kgxai.errors import DataError, UsageError, unknown
from kgxai.graphs import ASPECT, ITEM, USER

_TABLES = {
    "interactions": Wanted((USER, ITEM), ("rating", "timestamp", "split", "text", "label")),
    "items": Wanted(
        (ITEM,),
        ("name",),
        aliases={ITEM: [*USUAL_NAMES[ITEM], "id"]},
        others=True,
        option="--column items.",
    ),
    "reviews": Wanted((USER, ITEM, "text"), ("timestamp", "split")),
    "aspects": Wanted(
        (USER, ITEM, ASPECT, "sentiment"), ("opinion", "sentence", "timestamp", "split")
    ),
    "triples": Wanted(TRIPLE_COLUMNS),
    "names": Wanted(("type", "id", "name")),
}


def read_plain(path: Path, columns: Mapping[str, str] | None = None) -> Source:
    """Read a folder in the plain layout, or one file of interactions.

    `columns` maps a column's name, such as `user` or `items.item`, to the files' own name for it.
    """
    if not (path.is_dir() or path.is_file()):
        raise DataError(f"{path} does not exist; give a file of interactions, or a folder of data")
    folder, columns = Folder(path), columns or {}
    wanted, files, notes = _wanted("interactions", columns), {"interactions": path}, []
    if not folder.chosen:
        files, unread = find_files(folder, wanted)
        if unread:
            notes.append(f"files not read, as the layout has no such name: {listed(unread)}")
    # A folder of parts can be one table of the dataset around it, just as a file can.
    if path in files.values():
        with suppress(DataError):  # the folder around it is no dataset
            beside = [*find_files(Folder(path.parent), wanted)[0].values()]
            if path in beside and (others := [file for file in beside if file != path]):
                notes.append(
                    f"tables beside {path.name} that were not read: {listed(others)}; "
                    f"to read them too, give the folder {path.parent}"
                )
    source = _source(str(path), files, columns)
    return replace(source, notes=(*source.notes, *notes))


def read_frames(
    frames: pd.DataFrame | Mapping[str, pd.DataFrame], columns: Mapping[str, str] | None = None
) -> Source:
    """Read a DataFrame of interactions, or DataFrames by the names of the layout's tables."""
    named = {"interactions": frames} if isinstance(frames, pd.DataFrame) else frames
    kinds = {name: table for table, names in FILE_NAMES.items() for name in names} | SPLITS
    given: dict[str, pd.DataFrame] = {}
    for name, frame in named.items():
        if (table := kinds.get(str(name).lower())) is None:
            raise unknown("table", str(name), [*_TABLES, *PARTS])
        if not isinstance(frame, pd.DataFrame):
            raise UsageError(f"{name!r} is a {type(frame).__name__}; give a pandas DataFrame")
        if given.setdefault(table, frame) is not frame:
            raise UsageError(f"{name!r} is a second {table} table; join the two with pandas.concat")
    if not {"interactions", "train"} & set(given) and "reviews" in given:
        given["interactions"] = given.pop("reviews")
    if given.keys() & set(PARTS) if "interactions" in given else "train" not in given:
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
    for name in sorted(given, key=[*PARTS, *_TABLES].index):
        kind = "interactions" if name in PARTS else name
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
    files = {name: table.name for name, table in tables.items() if name not in PARTS}
    ledger = Ledger(notes=[n for name in tables if name != "items" for n in tables[name].remarks()])
    parts = {part: tables[part] for part in (*PARTS, "interactions") if part in tables}
    rows = interactions_of(parts, ledger)
    files["interactions"] = " and ".join(table.name for table in parts.values())
    reviews = typed_rows(tables["reviews"]) if "reviews" in tables else None
    if (written := reviews_of(rows)) is not None:
        reviews = _joined(reviews, written[written["text"] != ""])
        files.setdefault("reviews", files["interactions"])
    source = Source(
        description,
        rows.drop(columns="text", errors="ignore"),
        aspects=_aspects(tables["aspects"]) if "aspects" in tables else None,
        triples=_triples(tables["triples"]) if "triples" in tables else None,
        names=_names(tables["names"]) if "names" in tables else None,
        reviews=reviews,
        files=files,
        notes=tuple(ledger.notes),
        dropped=tuple(ledger.dropped),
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


def _aspects(table: Table) -> pd.DataFrame:
    require_filled(table, ASPECT)
    sentiment = numbers(table, "sentiment")
    if (bad := ~sentiment.between(-1, 1)).any():
        table.refuse(bad, "sentiment", "must be from -1 to +1")
    return typed_rows(table).assign(sentiment=sentiment)


def _triples(table: Table) -> pd.DataFrame:
    require_filled(table, *TRIPLE_COLUMNS)
    rows = table.rows.assign(
        head_type=table.rows.head_type.str.lower(), tail_type=table.rows.tail_type.str.lower()
    )
    ends = rows[["head_type", "tail_type"]]
    if (bad := (ends == USER).any(axis=1) & (ends == ITEM).any(axis=1)).any():
        fix = "joins a user and an item; move it to the interactions, where it can be held out"
        table.refuse(bad, "relation", fix)
    require_own_relations(table)
    return rows


def _names(table: Table) -> pd.DataFrame:
    require_filled(table, "type", "id")
    return table.rows.assign(type=table.rows["type"].str.lower())
