"""A folder's files by name, and the tables of the plain layout among them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from kgxai.data.files import unpacked_name
from kgxai.data.headers import Wanted
from kgxai.data.parts import is_part, is_parted
from kgxai.data.source import PARTS, SPLITS
from kgxai.data.tables import header_of
from kgxai.errors import DataError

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
_SPLIT_FILE = re.compile(
    rf"(?:(?P<before>.+)[._-])?(?P<part>{'|'.join(SPLITS)})(?P<after>[._-].+)?"
)
# Cornac's rating.zip has no other ending.
_TEXT_ENDINGS = (".txt", ".csv", ".tsv", ".dat", "")


class Folder:
    """The folder that was given, or the one around the file that was given."""

    def __init__(self, given: Path) -> None:
        self.chosen = None if given.is_dir() else given
        self.path = given.parent if self.chosen else given
        # By the name in lower case, without .gz or .zip.
        self.files: dict[str, list[Path]] = defaultdict(list)
        try:
            self.entries = [p for p in sorted(self.path.iterdir()) if not p.name.startswith(".")]
            files = [path for path in self.entries if path.is_file()]
        except OSError as error:
            if not self.chosen:
                raise DataError(
                    f"{given} cannot be listed: {error}; check who may read it"
                ) from None
            self.entries = files = [given]
        for path in files:
            self.files[unpacked_name(path)].append(path)
        # Where letter case does not count, the name that was typed may not be the one listed.
        if self.chosen and given not in files:
            alike = self.files.get(unpacked_name(given), [])
            self.chosen = next((path for path in alike if path.samefile(given)), given)

    def named(self, *stems: str, endings: Sequence[str] = _TEXT_ENDINGS) -> list[Path]:
        return [p for stem in stems for end in endings for p in self.files.get(stem + end, ())]

    def roles(self, **stems: str) -> dict[str, list[Path]]:
        """Return the files that are there, by role."""
        return {role: paths for role, stem in stems.items() if (paths := self.named(stem))}

    def pick(self, paths: Sequence[Path]) -> Path:
        """Choose among the candidates for a role: the given file, or an unpacked copy."""
        if self.chosen is not None and self.chosen in paths:
            return self.chosen
        unpacked = [path for path in paths if unpacked_name(path) == path.name.lower()]
        stems = {unpacked_name(path) for path in paths}
        copies = len(unpacked) == 1 and stems <= {
            unpacked[0].name.lower(),
            unpacked[0].stem.lower(),
        }
        if len(paths) > 1 and not copies:
            raise DataError(
                f"{self.path} holds both {paths[0].name} and {paths[1].name}; give the one that "
                "is meant in place of the folder, or move the other to another folder"
            )
        return (unpacked or paths)[0]


def split_name(stem: str) -> tuple[str, str]:
    """Return what the files of one split have in common, and the part that this one is, if any.

    >>> split_name("ratings_val"), split_name("ratings")
    (('ratings', 'valid'), ('ratings', ''))
    """
    if not (found := _SPLIT_FILE.fullmatch(stem)):
        return stem, ""
    return (found["before"] or "") + (found["after"] or ""), SPLITS[found["part"]]


def find_files(folder: Folder, interactions: Wanted) -> tuple[dict[str, Path], list[Path]]:
    """Return the file of each table, or of each part of a split, and the files that are neither.

    `interactions` tells that table by its columns, if no file has a name for it.
    """
    stems = {path: stem for path in folder.entries if (stem := _stem(path))}
    files: dict[str, Path] = {}

    def take(table: str, found: list[Path]) -> None:
        if len(found) > 1:
            raise DataError(
                f"{folder.path} holds both {found[0].name} and {found[1].name}, and either could "
                f"be the {table} table; give only one the name {table}{found[0].suffix} or, to "
                f"read both, put them in a folder {table}/ as part-1{found[0].suffix} and "
                f"part-2{found[1].suffix}"
            )
        if found:
            files[table] = found[0]

    for table, names in FILE_NAMES.items():
        own = [path for path, stem in stems.items() if stem == table]
        take(table, own or [path for path, stem in stems.items() if stem in names])
    unnamed = [path for path in stems if path not in files.values()]
    if "interactions" not in files and (split := _split(stems, interactions)):
        for part in PARTS:
            take(part, split[part])
    elif "interactions" not in files and any(map(is_part, folder.entries)):
        files["interactions"] = folder.path
    elif "interactions" not in files:
        fitting = [path for path in unnamed if has_columns(path, interactions)]
        if "reviews" in files:
            fitting = [files.pop("reviews")]
        if not fitting and is_parted(folder.path):
            fitting = [folder.path]
        # A lone file is read even without the columns, for the message that says what it lacks.
        take("interactions", fitting or (unnamed if len(unnamed) == 1 else []))
    if not {"interactions", "train"} & set(files):
        raise DataError(
            f"{folder.path} has no interactions.tsv (or .csv, .parquet or .gz), nor another table "
            "with a header that names the columns user and item; add one, or name the columns "
            "with --column user=NAME"
        )
    if folder.path in files.values():
        stems = {path: stem for path, stem in stems.items() if not is_part(path)}
    return files, [path for path in stems if path not in files.values()]


def has_columns(path: Path, wanted: Wanted) -> bool:
    try:
        return wanted.count(header_of(path, wanted)) == len(wanted.required)
    except DataError:  # it is listed among the files that were not read
        return False


def _stem(path: Path) -> str:
    """Return the name of a table's file or folder of parts, without its ending, or else ""."""
    if found := _TABLE_FILE.fullmatch(unpacked_name(path)):
        return found[1]
    return path.name.lower() if "=" not in path.name and is_parted(path) else ""


def _split(stems: dict[Path, str], wanted: Wanted) -> dict[str, list[Path]]:
    """Return the candidates for each part, from files such as `train` or `ratings_train`."""
    groups: dict[str, dict[str, list[Path]]] = defaultdict(lambda: {part: [] for part in PARTS})
    for path, stem in stems.items():
        common, part = split_name(stem)
        if part:
            groups[common][part].append(path)
    if groups[""]["train"]:
        return groups[""]
    # A lone transactions_train.csv is all the data there is, and is split like any other.
    fitting = [
        parts
        for parts in groups.values()
        if (parts["valid"] or parts["test"]) and any(has_columns(p, wanted) for p in parts["train"])
    ]
    return {part: [p for parts in fitting for p in parts[part]] for part in PARTS if fitting}
