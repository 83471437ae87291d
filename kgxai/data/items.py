"""An item table, such as a product catalogue, as triples and names.

A column is worth a relation if items can share its values, as a reason is a path through one.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from kgxai.data.columns import FLAGS
from kgxai.data.headers import Wanted, name_and_type
from kgxai.data.ids import require_ids
from kgxai.data.source import TRIPLE_COLUMNS
from kgxai.data.summary import Dropped, Ledger
from kgxai.data.tables import Table
from kgxai.data.typed import LIST_SEPARATOR
from kgxai.graphs import ASPECT, ITEM, USER

# With fewer values than this, that they all differ or all agree says nothing about a column.
FEW = 20
_MOST_DISTINCT, _MOST_DISTINCT_NUMBERS, _MOST_WORDS, _MOST_CHARACTERS = 0.9, 0.5, 8, 80
PLACEHOLDER = (
    r"[(\[<]?(?:unknown|none|null|nan|n/?a|#n/a|\\n|undefined|unspecified|missing"
    r"|not (?:available|specified|set)|no \w+ listed|[-–—?.]*)[)\]>]?|\{\}"
)
# A list as Python, NumPy, JSON, PostgreSQL, R or Spark prints it, and its members.
_PRINTED = r"(?s)\[.*\]|\{.*\}"
_CALLED = r"(?s)^(?:c|WrappedArray|ArraySeq)\((.*)\)$|^character\(0\)$"
_MEMBER = re.compile(
    r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([^\s,'"\[\]{}](?:(?!\s['"])[^,\[\]{}])*)"""
)
_NESTED = r"""(?s)\[?\s*\{\s*(?:'[^']*'|"[^"]*")\s*:.*"""
# Bands as pandas.cut and R's cut name them, and as people do.
_INTERVAL = r"[(\[]-?(?:\d[\d.e+-]*|inf), ?-?(?:\d[\d.e+-]*|inf)[)\]]"
_BAND = rf"{_INTERVAL}|[$€£¥]?\d[\d.,]*k? ?(?:(?:-|–|to) ?[$€£¥]?\d[\d.,]*k?|\+) ?[$€£¥%]?|[<>≤≥].*"
_BANDS = {"band", "range", "bucket", "bin", "tier", "level", "class", "category", "group"}
_DATE = (
    r"(?:\d{4}[-./]\d\d?[-./]\d\d?|\d\d?[-./ ](?:\d\d?|[a-z]{3,9})[-./ ]\d{2,4}"
    r"|[a-z]{3,9} \d\d?, \d{4})(?:[ T].*)?"
)
# Words in a column's name that tell what it holds.
_FREE_TEXT = {
    *("description", "desc", "summary", "overview", "synopsis", "plot", "text", "notes"),
    *("comment", "comments", "remark", "remarks"),
}
_DATES = {"date", "time", "timestamp", "added", "created", "updated", "modified"}
_MEASURES = {
    *("price", "cost", "count", "num", "quantity", "stock", "weight", "sales", "rank", "rating"),
    *("ratings", "score", "votes", "reviews", "popularity", "runtime", "duration", "budget"),
}
_LISTS = {"genre", "genres", "tags", "keywords"}


class ItemFacts(NamedTuple):
    """Parts of a Source. `triples` and `names` are None if the table gives none."""

    triples: pd.DataFrame | None
    names: pd.DataFrame | None
    notes: tuple[str, ...]
    dropped: tuple[Dropped, ...]


def item_facts(table: Table, spaced: Collection[str] = ()) -> ItemFacts:
    """Turn a table that was read with the column `item` and `others=True` into facts.

    `spaced` names the columns that hold lists with spaces between their members.
    """
    require_ids(table, ITEM)
    ledger, repeated = Ledger(notes=[*table.notes]), table.rows.duplicated()
    ledger.drop("items", repeated.sum(), "repeat another row")
    rows = table.rows[~repeated]
    title = Wanted((), ["name"]).candidates(list(rows.columns)).get("name")
    named = rows.columns[title[0]] if title else None

    parts, used, blanks, respelt = [], [], 0, 0
    unused = [f"{column} (nested values)" for column in table.ignored_columns]
    for column in rows.columns.drop([ITEM, named], errors="ignore"):
        cells, how = _members(rows[column], column in spaced, table.types.get(column) == "list")
        blank = cells.str.fullmatch(PLACEHOLDER, case=False)
        values = _whole_numbers(cells[~blank])
        if reason := _useless(column, values, rows):
            unused.append(f"{column} ({reason})")
            continue
        kind = _type_name(column)
        if not column.endswith("id"):  # IDs may differ in letter case alone.
            given, values = values, _one_spelling(values)
            respelt += int((given != values).sum())
        if _is_flag(column, values):  # Items are alike in what they have, not in what they lack.
            values = values[values.str.lower().map(FLAGS).astype(bool)].str[:0] + column
            kind = "tag"
        blanks += int((blank & (cells != "")).sum())
        used.append(f"{column} as has_{kind}{how}")
        facts = (ITEM, rows[ITEM].loc[values.index].array, f"has_{kind}", kind, values.array)
        parts.append(pd.DataFrame(dict(zip(TRIPLE_COLUMNS, facts, strict=True)), values.index))

    names = None
    if named:
        used.insert(0, f"{table.called.get(named, named)} as the name")
        names = pd.DataFrame({"type": ITEM, "id": rows[ITEM], "name": rows[named]})
        names = names[names["name"] != ""]
    for what, columns in (("used", used), ("not used", unused)):
        if columns:
            ledger.notes.append(f"{table.name}: columns {what}: {', '.join(columns)}")
    ledger.note(blanks, f"{table.name}: placeholders such as 'unknown', which make no fact")
    ledger.note(respelt, f"{table.name}: values joined to one that differs only in letter case")
    triples = pd.concat(parts) if parts else None
    idle = rows.index
    for part in (triples, names):
        idle = idle if part is None else idle.difference(part.index)
    ledger.drop("items", len(idle), "give neither a name nor a fact")
    return ItemFacts(_distinct(triples), _distinct(names), (*ledger.notes,), (*ledger.dropped,))


def _distinct(rows: pd.DataFrame | None) -> pd.DataFrame | None:
    return None if rows is None or rows.empty else rows.drop_duplicates(ignore_index=True)


def _members(cells: pd.Series, spaced: bool, is_list: bool) -> tuple[pd.Series, str]:
    """Return a row for each member of a cell's list, and how it was split if that was a choice."""
    filled = cells[cells != ""]
    if is_list or filled.str.contains(LIST_SEPARATOR).any():
        return _split(filled, LIST_SEPARATOR), ""
    if filled.str.fullmatch(_NESTED).any():
        return filled, ""
    if spaced:
        return _split(filled, " "), ""
    intervals = filled[filled.str.fullmatch(_INTERVAL, case=False)]
    if not intervals.str.fullmatch(_PRINTED).all():
        return filled, ""
    # R prints a list of one as its member, so a single c(…) tells.
    printed = filled.str.replace(_CALLED, r"[\1]", regex=True)
    if (printed != filled).any() or filled.str.fullmatch(_PRINTED).sum() > len(filled) / 2:
        return _split(printed.map(_printed_list).astype(cells.dtype), LIST_SEPARATOR), ""
    if filled.str.contains("|", regex=False).any():
        return _split(filled, "|"), ""
    for mark, marks in ((";", "semicolons"), (",", "commas")):
        members = _split(filled, mark) if filled.str.contains(mark).any() else filled
        later = members.index.duplicated()
        # In "Action, Drama" any member may come first; in "Austin, TX" and "Acme, Inc." not.
        if later.any() and (
            cells.name in _LISTS or members[later].isin(members[~later].unique()).mean() >= 0.5
        ):
            return members, f" (split at {marks})"
    return filled, ""


def _split(cells: pd.Series, mark: str) -> pd.Series:
    return cells.str.split(mark, regex=False).explode().astype(cells.dtype).str.strip()


def _printed_list(cell: str) -> str:
    """Read a printed list without evaluating it.

    >>> _printed_list('''['Drama', "Children's"]''').split(LIST_SEPARATOR)
    ['Drama', "Children's"]
    """
    if cell[0] + cell[-1] not in ("[]", "{}"):
        return cell
    if re.fullmatch(r"\[[-\d.\s]*\]", cell):  # NumPy puts no commas between numbers
        return LIST_SEPARATOR.join(cell[1:-1].split())
    members = ("".join(groups) for groups in _MEMBER.findall(cell[1:-1]))
    return LIST_SEPARATOR.join(re.sub(r"\\(u[0-9a-f]{4}|.)", _unescaped, m) for m in members)


def _unescaped(escape: re.Match[str]) -> str:
    code = int(escape[1][1:], 16) if len(escape[1]) > 1 else ord(escape[1])
    return "" if 0xD800 <= code <= 0xDFFF else chr(code)  # half of an emoji is no character


def _whole_numbers(values: pd.Series) -> pd.Series:
    """pandas writes the years in a column with gaps as 1995.0."""
    return values.str.removesuffix(".0") if values.str.fullmatch(r"\d+\.0").all() else values


def _one_spelling(values: pd.Series) -> pd.Series:
    """Write "ACME" as "Acme" where that is the more frequent, so that both are one node."""
    counts = (
        values.value_counts()
        .sort_index(ascending=False)
        .sort_values(kind="stable", ascending=False)
    )
    spellings = counts.index.to_series()
    usual = spellings.groupby(spellings.str.normalize("NFKC").str.casefold()).transform("first")
    return values.map(usual)


def _words(column: str) -> list[str]:
    return re.split(r"[\W_]+", column)


def _is_flag(column: str, values: pd.Series) -> bool:
    found = set(values.str.lower().unique())
    # F alone is more likely a gender than a flag that is never set.
    return "id" not in _words(column) and found <= set(FLAGS) and not found <= {"f", "n"}


def _useless(column: str, values: pd.Series, rows: pd.DataFrame) -> str:
    """Return why a column makes no useful facts, or "" if it does."""

    def mostly(pattern: str) -> bool:
        return bool(values.str.fullmatch(pattern, case=False).mean() > 0.5)

    if values.empty:
        return "empty"
    words, stem = set(_words(column)), re.sub("_?id$", "", column)
    if stem != column and (twin := {stem, f"{stem}_name", f"{stem}name"} & {*rows} - {ITEM}):
        return f"{min(twin)} says the same"
    if mostly(r"(?:\w+://|www\.).*|\S+\.(?:jpe?g|png|gif|webp|html?)"):
        return "links"
    if mostly(_NESTED):
        return "nested values"
    if mostly(_DATE) or (words & _DATES and mostly(r"\d{5}[\d.,]*")):
        return "dates"
    long = values.str.count(" ").mean() >= _MOST_WORDS or values.str.len().mean() > _MOST_CHARACTERS
    # The last word says what a column holds: a text_color is a colour.
    if long or _words(column)[-1] in _FREE_TEXT:
        return "free text"
    numeric = mostly(r"[$€£¥]? ?[+-]?\d[\d., ']*(?:e[+-]\d+)? ?(?:[$€£¥%]|usd|eur|gbp)?")
    fractional = numeric and values.str.contains(r"[.,$€£¥]").any()
    banded = words & _BANDS or mostly(_BAND)
    if fractional or (words & _MEASURES and mostly(r"\W*\d.*") and not banded):
        return "measures"
    # An item that has several rows counts once.
    facts = pd.DataFrame({ITEM: rows[ITEM].loc[values.index].array, "value": values.array})
    count, distinct = len(facts.drop_duplicates()), values.nunique()
    counts = numeric and stem == column and "year" not in column
    most = _MOST_DISTINCT_NUMBERS if counts else _MOST_DISTINCT
    if words & {"unnamed", "index"} or (count >= FEW and distinct > most * count):
        return "hardly two items share a value"
    if distinct == 1 and count >= FEW and count == rows[ITEM].nunique():
        return "the same for every item"
    return ""


def _type_name(column: str) -> str:
    """Return the node type for a column's values.

    >>> [_type_name(c) for c in ("genres", "categories", "brand_name", "class", "user")]
    ['genre', 'category', 'brand', 'class', 'user_value']
    """
    name = re.sub(r"[\W_]+", "_", name_and_type(column)[0]).strip("_") or "value"
    name = re.sub(r"_(?:name|id)s?$", "", name)
    if not re.search(r"(?:ss|us|is|as|ics|series|species|news|lens|\bos)$", name):
        name = re.sub(r"(?<=[rtn])ies$", "y", name).removesuffix("s") or name
    return f"{name}_value" if name in (USER, ITEM, ASPECT) else name
