"""KGAT's files: train.txt and test.txt with a line for each user, kg_final.txt and lists of IDs.

The numbers stay the IDs, as a model trained on these files knows no others. The original IDs in
the lists become names.
"""

import re
from pathlib import Path

import pandas as pd

from kgxai.data.files import read_lines
from kgxai.data.folders import Folder
from kgxai.data.formats.folder import Columns, Files, Found, first_lines, require_files
from kgxai.data.formats.knowledge import ENTITY, FACT, numbered_triples
from kgxai.data.formats.reading import Reading, text_table
from kgxai.data.source import PARTS, Source
from kgxai.data.summary import Ledger
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

_LISTS = (USER, ITEM, ENTITY, "relation")
_CELL = re.compile(r'[^\s,;|"]+')
# The published item list of yelp2018 lacks the space between its second and third columns.
_GLUED = re.compile(r"(\S{22}) ([0-9]+)\1")
_LIST_HEADER = re.compile(r'"?org_id"?([\s,;|])\s*"?remap_id\b(.*)', re.IGNORECASE)


def find(folder: Folder) -> list[Found]:
    parts = folder.roles(**{part: part for part in PARTS})
    side = folder.roles(kg="kg_final", **{kind: f"{kind}_list" for kind in _LISTS})
    if "kg" in side:
        fits = bool(parts) or not folder.named("ratings_final")
    else:
        # LightGCN and NGCF use the layout with no graph. Other tools' train.txt has a header.
        start = first_lines(parts["train"][0])[:1] if "train" in parts else []
        fits = "test" in parts and any(re.fullmatch(r"[0-9 ]+", line) for line in start)
    return [Found("KGAT files", parts | side, read)] if fits else []


def read(files: Files, columns: Columns) -> Source:
    require_files(files, "KGAT", train="train.txt")
    reading = Reading(columns)
    parts = [_pairs(files[p], reading.ledger).assign(split=p) for p in PARTS if p in files]
    rows = pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0][[USER, ITEM]]
    lists = {kind: _original_ids(files[kind]) for kind in _LISTS if kind in files}
    relations = lists.pop("relation", None)

    items, triples = rows[ITEM], None
    if ITEM in lists:
        items = pd.concat([items, lists[ITEM].index.to_series()])
    if "kg" in files:
        facts = reading.headerless(files["kg"], FACT)
        short = None if relations is None else _without_prefix(relations)
        triples = numbered_triples(facts, items, str(files["train"]), reading.ledger, short)
    if ENTITY in lists:
        # The list of entities begins with the items, which their own list names better.
        of_items = lists[ENTITY].index.isin(items.unique())
        if of_items.any():
            lists.setdefault(ITEM, lists[ENTITY][of_items])
        lists[ENTITY] = lists[ENTITY][~of_items]
    names = [
        pd.DataFrame({"type": kind, "id": given.index, "name": given.to_numpy()})
        for kind, given in lists.items()
    ]
    return reading.source(
        {"interactions": files["train"], "triples": files.get("kg")},
        rows,
        triples=triples,
        names=pd.concat(names, ignore_index=True) if names else None,
    )


def _pairs(path: Path, ledger: Ledger) -> pd.DataFrame:
    """Read lines of a user's number followed by the numbers of their items."""
    users: list[str] = []
    items: list[str] = []
    first: dict[str, tuple[int, list[str]]] = {}
    alone = 0
    for number, line in read_lines(path):
        if not (cells := _CELL.findall(line)):
            continue
        if wrong := next((cell for cell in cells if not cell.isdecimal()), None):
            raise DataError(
                f"{path}, line {number}: {wrong[:80]!r} is not a whole number; a line must hold a "
                "user's number and then those of their items, so remove any title or header"
            )
        user, *theirs = cells
        earlier, before = first.setdefault(user, (number, theirs))
        # Read as lists, `user item rating` rows would make items of the ratings.
        if theirs != before and min(len(theirs), len(before)) > 1:
            raise DataError(
                f"{path}, line {number}: user {user} also has line {earlier}, but this layout has "
                "one line for each user; if the columns are user, item and rating, name them in a "
                "header and call the file interactions.tsv"
            )
        alone += not theirs
        users += [user] * len(theirs)
        items += theirs
    if not items:
        raise DataError(f"{path} lists no items; add some or remove the file")
    ledger.drop("interactions", alone, f"have a user but no item, in {path.name}")
    return pd.DataFrame({USER: users, ITEM: items}, dtype="str")


def _original_ids(path: Path) -> pd.Series:
    """Read `org_id remap_id [freebase_id]`, by number. An original ID may hold spaces."""
    lines = read_lines(path)
    header = next((found for _, line in lines if (found := _LIST_HEADER.match(line))), None)
    if header is None:
        raise DataError(f"{path} has no header 'org_id remap_id'; add it or remove the file")
    gap = r"\s" if header[1].isspace() else re.escape(header[1])
    third = rf"(?:{gap}+[^{gap}]+)?" if _CELL.search(header[2]) else ""
    pattern = re.compile(rf'"?(.*?[^{gap}])"?{gap} *"?([0-9]+)"?{third}{gap}*')
    rows = []
    for number, line in lines:
        if match := _GLUED.fullmatch(line) or pattern.fullmatch(line):
            rows.append((number, match[2], match[1].strip()))
        elif _CELL.search(line) and not _LIST_HEADER.search(line):
            raise DataError(
                f"{path}, line {number}: {line[:80]!r} is not an ID followed by its number; "
                "correct or remove the row"
            )
    table = text_table(path, rows, ("remap_id", "org_id"))
    distinct = table.rows.drop_duplicates()
    if (again := distinct.remap_id.duplicated()).any():
        table.refuse(again, "remap_id", "is given to two IDs; give each its own number")
    return distinct.set_index("remap_id").org_id


def _without_prefix(relations: pd.Series) -> pd.Series:
    """Shorten http://rdf.freebase.com/ns/book.author to book.author, unless two would merge."""
    short = relations.str.replace(r"^https?://.*[/#](?=.)", "", regex=True)
    return short.mask(short.duplicated(keep=False), relations)
