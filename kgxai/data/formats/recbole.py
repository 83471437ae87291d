"""RecBole's atomic files: name.inter, and any of name.item, name.user, name.kg and name.link."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kgxai.data.folders import Folder
from kgxai.data.formats.folder import Columns, Files, Found, require_files
from kgxai.data.formats.knowledge import ENTITY, FACT, linked_triples, note_linked
from kgxai.data.formats.reading import Reading
from kgxai.data.ids import require_ids
from kgxai.data.interactions import interactions_of
from kgxai.data.source import PARTS, SPLITS, Source
from kgxai.data.tables import Table
from kgxai.data.typed import LIST_SEPARATOR
from kgxai.graphs import ITEM, USER

_INTERACTIONS = re.compile(rf"(.+?)(?:\.({'|'.join(SPLITS)}))?\.inter")
_SIDE = ("item", "user", "kg", "link")


def find(folder: Folder) -> list[Found]:
    # A dataset that is there both whole and split counts as two.
    datasets: dict[tuple[str, bool], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for name, paths in folder.files.items():
        if match := _INTERACTIONS.fullmatch(name):
            datasets[match[1], bool(match[2])][SPLITS.get(match[2], "inter")] += paths
    for name in folder.files:
        stem, _, ending = name.rpartition(".")
        if ending in ("kg", "link") and (stem, True) not in datasets:
            datasets.setdefault((stem, False), {})
    found = []
    for (stem, _), files in datasets.items():
        side = {end: named for end in _SIDE if (named := folder.files.get(f"{stem}.{end}"))}
        own = {role: files[role] for role in ("inter", *PARTS) if role in files}
        found.append(Found("RecBole atomic files", own | side, read))
    return found


def read(files: Files, columns: Columns) -> Source:
    stem = next(iter(files.values())).name.partition(".")[0]
    parts = [part for part in PARTS if part in files]
    needed = {"train": f"{stem}.train.inter"} if parts else {"inter": f"{stem}.inter"}
    require_files(files, "RecBole", **needed, **({"link": f"{stem}.link"} if "kg" in files else {}))

    reading = Reading(columns)
    optional = ("rating", "timestamp", "label", "text")
    tables = {part: reading.table(files[part], (USER, ITEM), optional) for part in parts or needed}
    rows = interactions_of(tables, reading.ledger)
    triples = names = None
    if "kg" in files:
        links = reading.table(files["link"], (ITEM, ENTITY), aliases={ENTITY: ["entity_id"]})
        triples = linked_triples(reading.table(files["kg"], FACT), links, reading.ledger)
        note_linked(rows, links, reading.ledger)
    elif "link" in files:
        reading.ledger.notes.append(f"{files['link']} was not read, as there is no {stem}.kg")
    if "item" in files and "kg" in files:
        names = _titles(files["item"], files["kg"], reading)
    elif "item" in files:
        triples, names = reading.item_facts(*_items(files["item"], reading))
    if "user" in files:
        reading.ledger.notes.append(
            f"{files['user']} was not read, so that no age, gender or address becomes a reason"
        )
    main = files[next(iter(needed))]
    return reading.source(
        {
            "interactions": main,
            "reviews": main,
            "triples": files.get("link" if "kg" in files else "item"),
            "names": files.get("item"),
        },
        rows,
        triples=triples,
        names=names,
    )


def _titles(path: Path, graph: Path, reading: Reading) -> pd.DataFrame | None:
    """Beside a knowledge graph, which tends to hold the same facts, the item file only names."""
    table = reading.table(path, (ITEM,), ("name",))
    require_ids(table, ITEM)
    if table.ignored_columns:
        reading.ledger.notes.append(
            f"{path} adds no triples, as {graph.name} is the knowledge graph"
        )
    if "name" not in table.rows:
        return None
    return pd.DataFrame({"type": ITEM, "id": table.rows[ITEM], "name": table.rows["name"]})


def _items(path: Path, reading: Reading) -> tuple[Table, list[str]]:
    """Return the item table, and its columns that hold lists with spaces between the members."""
    table = reading.table(path, (ITEM,), ("name",), others=True)
    rows, spaced = table.rows.copy(), []
    for column, kind in table.types.items():
        if kind != "token_seq" or column == "name":
            continue
        cells = rows[column][rows[column] != ""]
        # RecBole's Amazon and Yelp sets write lists as `'Books', 'True Crime'`, not with spaces.
        if cells.str.match(r"""\[?['"]""").all() or cells.str.contains(", ").mean() > 0.25:
            parted = rows[column].str.replace(r"""['"]?, ['"]?""", LIST_SEPARATOR, regex=True)
            rows[column] = parted.str.strip("[]'\"")
        elif not cells.str.contains("|", regex=False).any():
            spaced.append(column)
    return replace(table, rows=rows, notes=()), spaced
