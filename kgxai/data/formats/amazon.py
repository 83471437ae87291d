"""Amazon reviews of 2014, 2018 and 2023, or their ratings alone, and the metadata beside them."""

import re
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from kgxai.data.files import read_lines, unpacked_name
from kgxai.data.folders import Folder, split_name
from kgxai.data.formats.folder import Columns, Files, Found, first_lines, first_row, require_files
from kgxai.data.formats.products import count_products, read_products
from kgxai.data.formats.reading import Reading, text_table
from kgxai.data.formats.records import Record, cell, parse_record, without_markup
from kgxai.data.headers import quoted
from kgxai.data.interactions import interactions_of
from kgxai.data.source import PARTS, Source
from kgxai.data.tables import Table
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

# Each column's field, by preference. In 2023 `asin` is one colour or size of a product, and only
# `parent_asin` is in the metadata.
_FIELDS = {
    USER: ("reviewerID", "user_id"),
    ITEM: ("parent_asin", "asin"),
    "rating": ("overall", "rating"),
    "timestamp": ("unixReviewTime", "timestamp", "sort_timestamp"),
    "text": ("reviewText", "text"),
}
_JSON = (".json", ".jsonl", ".ndjson")
_PRODUCT_KEY = re.compile(r"""["'](?:parent_)?asin["']\s*:""")
_USER_KEY = re.compile(r"""["'](?:reviewerID|user_id)["']\s*:""")

# The files of ratings have no header. 2014 has the user first and 2018 the item, and the shapes
# of the IDs, which no ID has both of, tell which.
_ASIN, _REVIEWER = "(?:B[0-9A-Z]{9}|[0-9]{9}[0-9X])", "(?:A[0-9A-Z]{7,}|#oc-[0-9A-Z]+)"
_GAP = '[ "]*[\t,;|][ "]*'
_USER_FIRST = re.compile(f'"?{_REVIEWER}{_GAP}{_ASIN}{_GAP}[1-5]')
_ITEM_FIRST = re.compile(f'"?{_ASIN}{_GAP}{_REVIEWER}{_GAP}[1-5]')
_HEADER_2023 = re.compile(
    f'"?user_id{_GAP}parent_asin{_GAP}rating{_GAP}timestamp(?:{_GAP}history)?"?', re.IGNORECASE
)


def find(folder: Folder) -> list[Found]:
    if folder.chosen and not _kind(unpacked_name(folder.chosen), [folder.chosen], folder):
        return []
    kinds = {name: _kind(name, paths, folder) for name, paths in folder.files.items()}
    catalogues = [name for name, kind in kinds.items() if kind == "metadata"]
    # The files of each dataset, by their role. Those of a split count as one.
    datasets: dict[str, dict[str, list[Path]]] = {}
    for name, kind in kinds.items():
        common, part = split_name(name)
        if kind == "table" and part:
            datasets.setdefault(f"{common}.split", {})[part] = folder.files[name]
        elif kind in ("reviews", "ratings", "table"):
            datasets[name] = {"reviews" if kind == "reviews" else "ratings": folder.files[name]}
    found, paired = [], set()
    for name, own in datasets.items():
        fitting = [other for other in catalogues if _category(other) == _category(name)]
        if kinds.get(name, "table") == "table" and not fitting:
            continue  # it has a header, so on its own it is a plain file
        if not fitting:
            # 2014 also has one catalogue of all categories.
            whole = [other for other in catalogues if not _category(other)]
            fitting = catalogues if len(datasets) == len(catalogues) == 1 else whole
        # 2018 and 2023 differ only in .json and .jsonl.
        fitting = [c for c in fitting if Path(c).suffix == Path(name).suffix] or fitting
        paired.update(fitting)
        role = "reviews" if "reviews" in own else "ratings"
        files = {part: own[part] for part in (role, *PARTS) if part in own}
        if fitting:
            files["metadata"] = [path for other in fitting for path in folder.files[other]]
        found.append(Found(f"Amazon {role}{' and metadata' * bool(fitting)}", files, read))
    alone = [
        Found("Amazon metadata", {"metadata": folder.files[name]}, read)
        for name in catalogues
        if name not in paired and (not found or folder.chosen in folder.files[name])
    ]
    return found + alone


def metadata_in(folder: Folder) -> list[Path]:
    named = [name for name in folder.files if name.startswith("meta_") and name.endswith(_JSON)]
    return [path for name in named for path in folder.files[name]]


def _kind(name: str, paths: list[Path], folder: Folder) -> str | None:
    if name.endswith(".csv") and name != "rating.csv":  # Cornac's has the same IDs
        start = first_row(paths[0])
        if _USER_FIRST.match(start) or _ITEM_FIRST.match(start):
            return "ratings"
        return "table" if _HEADER_2023.fullmatch(start) else None
    if not name.endswith(_JSON):
        return None
    if name.startswith("meta_"):
        return "metadata"
    if name.startswith("reviews_") or name.endswith("_5.json"):
        return "reviews"
    start = "\n".join(first_lines(paths[0]))
    if _PRODUCT_KEY.search(start):
        return "reviews" if _USER_KEY.search(start) else "metadata"
    # A damaged file is taken too, so that its reader says what is wrong with it.
    if folder.chosen in paths or (not start and paths[0].suffix.lower() != ".json"):
        return "metadata" if name.startswith("metadata.") else "reviews"
    return None


def _category(name: str) -> str:
    """Return what a file of reviews and its metadata have in common.

    >>> _category("reviews_baby_5.json"), _category("meta_baby.json"), _category("metadata.json")
    ('baby', 'baby', '')
    """
    return re.sub(r"^(?:reviews_|ratings_|meta_|metadata$)|_(?:5|10)$", "", name.partition(".")[0])


def read(files: Files, columns: Columns) -> Source:
    given = {role: path for role, path in files.items() if role != "metadata"}
    if not given:
        raise _no_reviews(files["metadata"])
    metadata, path, reading = files.get("metadata"), next(iter(given.values())), Reading(columns)
    if len(given) > 1:
        require_files(given, "Amazon", train=f"{path.name.partition('.')[0]}.train.csv")
    read_one = _reviews if "reviews" in files else _ratings
    tables = {role: read_one(file, reading) for role, file in given.items()}
    rows = interactions_of(tables if len(tables) > 1 else tables.popitem()[1], reading.ledger)
    triples = names = None
    if metadata:
        triples, names = read_products(metadata, rows[ITEM], path, reading.ledger)
    else:
        reading.ledger.notes.append(
            f"no meta_… file is beside {path.name}, so items have no titles, brands or categories"
        )
    return reading.source(
        {"interactions": path, "reviews": path, "triples": metadata, "names": metadata},
        rows,
        triples=triples,
        names=names,
        # Not "bought": many reviews are of no verified purchase.
        verb="reviewed" if "reviews" in files else "rated",
    )


def _no_reviews(metadata: Path) -> DataError:
    category = metadata.name.partition(".")[0].partition("_")[2] or "CATEGORY"
    names = f"reviews_{category}_5.json.gz (2014), {category}_5.json.gz (2018)"
    return DataError(
        f"{metadata} describes {count_products(metadata):,} products but has no users, and the "
        f"file of their reviews is missing; put {names} or {category}.jsonl.gz (2023) beside it"
    )


def _reviews(path: Path, reading: Reading) -> Table:
    records = ((n, parse_record(path, n, line)) for n, line in read_lines(path))
    if (first := next(records, None)) is None:
        raise DataError(f"{path} is empty; download or export it again")
    fields = _fields(first[1], reading.columns, f"{path}, line {first[0]}")
    keys: dict[str, None] = {}
    rows = []
    for number, record in chain([first], records):
        keys |= dict.fromkeys(record)
        rows.append((number, *(cell(record.get(field)) for field in fields.values())))
    table = text_table(path, rows, list(fields))
    # A review may lack any field but its IDs, so only now is it known which ones the file has.
    cells = table.rows[[column for column, field in fields.items() if field in keys]]
    if "text" in cells:
        cells = cells.assign(text=pd.Series(map(without_markup, cells.text), cells.index, "str"))
    mapped = {
        c for c, field in reading.columns.items() if c in cells or (c in _FIELDS and not field)
    }
    header = tuple(map(str, keys))
    return reading.add(replace(table, rows=cells, header=header, mapped=frozenset(mapped)))


def _fields(first: Record, columns: Columns, where: str) -> dict[str, str]:
    """Return the field of each column. The first review tells the year."""
    fields = {}
    for column, usual in _FIELDS.items():
        choices = [columns[column]] if column in columns else usual
        present = [field for field in choices if field in first]
        if column in (USER, ITEM) and not present:
            raise DataError(
                f"{where}: the review has no {' or '.join(choices)} (found "
                f"{quoted([*map(str, first)])}); JSON is read as Amazon reviews, so name the field "
                f"with --column {column}=NAME, or save the table as CSV"
            )
        of_the_year = choices[1:] if "user_id" in first else []
        if field := (present or of_the_year or choices)[0]:
            fields[column] = field
    return fields


def _ratings(path: Path, reading: Reading) -> Table:
    ids = (ITEM, USER) if _ITEM_FIRST.match(first_row(path)) else (USER, ITEM)
    table = reading.headerless(path, ids, ("rating", "timestamp"))
    if (swapped := table.rows[USER].str.fullmatch(_ASIN)).any():
        fix = "is a product's ID; the files of 2014 and 2018 differ in order, so keep them apart"
        table.refuse(swapped, USER, fix)
    return table
