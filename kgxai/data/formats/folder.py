"""A folder's files by name, and the datasets that a layout finds among them."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kgxai.data.files import read_lines, unpacked_name
from kgxai.data.source import Source
from kgxai.errors import DataError

Files = Mapping[str, Path]
Columns = Mapping[str, str]

# Cornac's rating.zip has no other ending.
_TEXT_ENDINGS = (".txt", ".csv", ".tsv", ".dat", "")
_SAMPLE_LINES = 20
_CELL = re.compile(r"[^\t,;|]+")


@dataclass(frozen=True)
class Found:
    """One dataset. `files` has the candidates for each role; the first role names the dataset."""

    layout: str
    files: Mapping[str, Sequence[Path]]
    read: Callable[[Files, Columns], Source]

    @property
    def paths(self) -> list[Path]:
        return [path for paths in self.files.values() for path in paths]

    def __str__(self) -> str:
        return f"{self.paths[0].name} ({self.layout})"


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
            raise DataError(f"{self.path} holds both {paths[0].name} and {paths[1].name}; keep one")
        return (unpacked or paths)[0]


def first_lines(path: Path) -> list[str]:
    """Return the start of a file, to recognise it by, or nothing if it cannot be read."""
    with suppress(DataError):
        return [line for _, line in islice(read_lines(path), _SAMPLE_LINES)]
    return []


def first_row(path: Path) -> str:
    """Return the first line with three cells or more: a header or a row, but not a title."""
    return next((line for line in first_lines(path) if len(_CELL.findall(line)) > 2), "")


def require_files(files: Files, layout: str, **needed: str) -> None:
    """Refuse a dataset that lacks a role. `needed` gives the usual file name of each."""
    if missing := [name for role, name in needed.items() if role not in files]:
        found = next(iter(files.values()))
        raise DataError(
            f"{found} is one of {layout}'s files, but {' and '.join(missing)} "
            f"{'is' if len(missing) == 1 else 'are'} missing; complete the folder {found.parent}"
        )


def listed(paths: Sequence[Path], most: int = 8) -> str:
    names = [path.name + "/" * path.is_dir() for path in paths[:most]]
    return ", ".join(names) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")
