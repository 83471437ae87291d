"""Amazon's product metadata of 2014, 2018 and 2023, as names and triples."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from kgxai.data.files import read_lines
from kgxai.data.formats.records import Record, cell, parse_record, without_markup
from kgxai.data.items import PLACEHOLDER
from kgxai.data.source import TRIPLE_COLUMNS
from kgxai.data.summary import Ledger
from kgxai.errors import DataError
from kgxai.graphs import ITEM

# Each field of other products, and its relation.
_RELATED = {
    "also_bought": "also_bought",
    "also_buy": "also_bought",
    "also_viewed": "also_viewed",
    "also_view": "also_viewed",
    "bought_together": "bought_together",
    "buy_after_viewing": "bought_after_viewing",
}
# A placeholder would join products that have nothing in common.
_NO_BRAND = re.compile(
    rf"(?:{PLACEHOLDER}|generic|unbranded|no ?(?:brand|name)|others?|various(?: artists)?"
    r"|not applicable|does not apply)(?:[ /]*(?:generic|brand))?\W*",
    re.IGNORECASE,
)
_BYLINE = re.compile(r"^by\s*\n|^Visit (?:Amazon's|the) (.+) (?:Page|Store)$")
# Some titles of 2018 are the page's script.
_SCRIPT = re.compile(r"\bvar \w+ ?=|getTime\(")
_SENTENCE = re.compile(r"(?:\S+ ){3}.*[a-z0-9][.!]|.{70,}")
_FIRST_KEY = re.compile(r"\{'asin': '(\w+)'")


def read_products(
    path: Path, items: pd.Series, reviews: Path, ledger: Ledger
) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Return the triples and the names of the reviewed `items`. The rest of the shop stays out."""
    reviewed, seen = set(items.unique()), set()
    triples: list[tuple[str, ...]] = []
    names = []
    left_out: Counter[tuple[str, str]] = Counter()
    example = ""
    for item, record in _records(path, reviewed):
        example = example or item
        if record is None:
            left_out["metadata", "are products that nobody reviewed"] += 1
        elif item in seen:
            left_out["metadata", "repeat a product; the first counts"] += 1
        else:
            seen.add(item)
            if _SCRIPT.search(title := _text(record.get("title"))):
                left_out["names", "are a web page's script, not a title"] += 1
            elif title:
                names.append((ITEM, item, title))
            for relation, kind, tail, fault in dict.fromkeys(_facts(record, reviewed)):
                if fault:
                    left_out["triples", fault] += 1
                else:
                    triples.append((ITEM, item, relation, kind, tail))
    if not example:
        raise DataError(f"{path} has no products; add some or remove the file")
    if not seen:
        raise DataError(
            f"no product in {path} (such as {example!r}) is in {reviews} (such as "
            f"{items.iloc[0]!r}); use the metadata of the same category and year"
        )
    for (table, reason), count in sorted(left_out.items()):
        ledger.drop(table, count, reason)
    ledger.note(len(reviewed - seen), f"reviewed items that {path.name} does not describe")
    return (
        pd.DataFrame(triples, columns=TRIPLE_COLUMNS, dtype="str") if triples else None,
        pd.DataFrame(names, columns=["type", "id", "name"], dtype="str") if names else None,
    )


def count_products(path: Path) -> int:
    return len({item for item, _ in _records(path, set())})


def _records(path: Path, wanted: set[str]) -> Iterator[tuple[str, Record | None]]:
    """Yield each product's ID, and its record if it is wanted."""
    for number, line in read_lines(path):
        # Python's parser is slow, and most of a catalogue is not wanted.
        if (first := _FIRST_KEY.match(line)) and first[1] not in wanted:
            yield first[1], None
            continue
        record = parse_record(path, number, line)
        if not (item := cell(record.get("parent_asin") or record.get("asin"))):
            raise DataError(
                f"{path}, line {number}: the product has no asin or parent_asin; "
                "fill it in or remove the line"
            )
        yield item, record if item in wanted else None


def _facts(record: Record, reviewed: set[str]) -> Iterator[tuple[str, str, str, str]]:
    """Yield the relation, the tail's type, the tail, and why it is left out, if it is."""
    byline = without_markup(cell(record.get("brand") or record.get("store")))
    if brand := " ".join(_BYLINE.sub(r"\1", byline).split()):
        fault = "have a placeholder, such as Unknown, for the brand"
        yield "produced_by", "brand", brand, fault if _NO_BRAND.fullmatch(brand) else ""

    # 2014 has a list of paths through the category tree, and the later years one path.
    paths = _members(record.get("categories") or record.get("category"))
    for path in paths if any(isinstance(step, list) for step in paths) else [paths]:
        # In 2018 the path often runs on into the page's bullet points.
        bullets = _members(record.get("feature"))
        fault = ""
        for step in _members(path):
            category = _text(step)
            if step in bullets or "</span>" in str(step) or _SENTENCE.fullmatch(category):
                fault = "have a line of the description for a category"
            if category:
                yield "belongs_to", "category", category, fault

    related = record["related"] if isinstance(record.get("related"), dict) else record
    for field, relation in _RELATED.items():
        for other in map(cell, _members(related.get(field))):
            fault = "" if other in reviewed else "lead to a product that nobody reviewed"
            yield relation, ITEM, other, fault


def _members(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def _text(value: object) -> str:
    return " ".join(without_markup(cell(value)).split())
