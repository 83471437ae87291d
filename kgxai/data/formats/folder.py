"""The datasets that a layout finds among a folder's files."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kgxai.data.files import read_lines
from kgxai.data.source import Source
from kgxai.errors import DataError

Files = Mapping[str, Path]
Columns = Mapping[str, str]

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
