"""Finding the tables of the plain layout among a folder's files."""

import re
from pathlib import Path
from typing import NamedTuple

from kgxai.data.files import unpacked_name
from kgxai.data.headers import Wanted
from kgxai.data.tables import header_of
from kgxai.errors import DataError

SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Each table's own name comes first, and counts before any other.
FILE_NAMES = {
    "interactions": (
        *("interactions", "interaction", "ratings", "rating", "purchases", "orders"),
        *("transactions", "events", "clicks", "views", "plays"),
    ),
    "items": ("items", "products", "movies", "books", "catalog", "catalogue"),
    "reviews": ("reviews",),
    "aspects": ("aspects",),
    "triples": ("triples",),
    "names": ("names",),
}
_TABLE_FILE = re.compile(
    r"(?![.~]|readme|licen[cs]e)(.+?)(?:\.snappy|\.zstd)?\.(?:[ct]sv|txt|parquet|pq)"
)


class Folder(NamedTuple):
    # The file of each table. Interactions that come in parts are under train, valid and test.
    files: dict[str, Path]
    unread: list[str]


def find_files(folder: Path, interactions: Wanted) -> Folder:
    """`interactions` tells that table by its columns, if no file has a name for it."""
    if not folder.is_dir():
        raise DataError(f"{folder} does not exist; give a folder that holds interactions.tsv")
    try:
        present = sorted(folder.iterdir())
    except OSError as error:
        raise DataError(f"{folder} cannot be read: {error}; check its permissions") from None
    stems = {p: found[1] for p in present if (found := _TABLE_FILE.fullmatch(unpacked_name(p)))}
    files: dict[str, Path] = {}

    def take(table: str, found: list[Path]) -> None:
        if len(found) > 1:
            raise DataError(
                f"{folder} holds both {found[0].name} and {found[1].name}, and either could be the "
                f"{table} table; keep one, or give only one the name {table}{found[0].suffix}"
            )
        if found:
            files[table] = found[0]

    for table, names in FILE_NAMES.items():
        own = [path for path, stem in stems.items() if stem == table]
        take(table, own or [path for path, stem in stems.items() if stem in names])
    if "interactions" not in files and "train" in map(SPLITS.get, stems.values()):
        for part in dict.fromkeys(SPLITS.values()):
            take(part, [path for path, stem in stems.items() if SPLITS.get(stem) == part])
    elif "interactions" not in files:
        unnamed = [path for path in stems if path not in files.values()]
        fitting = [path for path in unnamed if _has_columns(path, interactions)]
        if "reviews" in files:
            fitting = [files.pop("reviews")]
        # A lone file is read even without the columns, for the message that says what it lacks.
        take("interactions", fitting or (unnamed if len(unnamed) == 1 else []))
    if not {"interactions", "train"} & set(files):
        raise DataError(
            f"{folder} has no interactions.tsv (or .csv, .parquet or .gz), nor another table with "
            "the columns user and item; add one, or name the columns with --column user=NAME"
        )
    return Folder(files, [path.name for path in stems if path not in files.values()])


def _has_columns(path: Path, wanted: Wanted) -> bool:
    try:
        return wanted.count(header_of(path, wanted)) == len(wanted.required)
    except DataError:  # it is listed among the files that were not read
        return False
