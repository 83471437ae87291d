"""Recognising a dataset's layout from its folder, or from any one of its files."""

from collections.abc import Mapping
from pathlib import Path

from kgxai.data.plain import read_plain
from kgxai.data.source import Source


def read_source(path: Path, columns: Mapping[str, str] | None = None) -> Source:
    """Read a folder or a file, in whichever layout it has."""
    return read_plain(path, columns) if columns else read_plain(path)
