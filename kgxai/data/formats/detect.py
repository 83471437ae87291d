"""Recognising a dataset's layout from its folder, or from any one of its files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kgxai.data.files import unpacked_name
from kgxai.data.formats import amazon, cornac, kgat, kgcn, recbole
from kgxai.data.formats.folder import TEXT_ENDINGS, Folder, Found, listed
from kgxai.data.plain import read_plain
from kgxai.data.source import Source
from kgxai.errors import DataError

_FINDERS = (recbole.find, kgat.find, kgcn.find, cornac.find, amazon.find)
_DATA_ENDINGS = (".txt", ".csv", ".tsv", ".dat", ".parquet", ".json", ".jsonl", ".zip", ".gz")
_ATOMIC_ENDINGS = (".inter", ".item", ".user", ".kg", ".link", ".net")


def read_source(path: Path, columns: Mapping[str, str] | None = None) -> Source:
    """Read a folder or a file, in whichever layout it has.

    A file of another tool's layout brings the rest of its dataset with it. Any other file is a
    table of interactions, and a folder with `interactions.tsv` is always in the plain layout.
    """
    if not (path.is_dir() or path.is_file()):
        return read_plain(path, columns)
    folder = Folder(path)
    found = [dataset for find in _FINDERS for dataset in find(folder)]
    if folder.chosen:
        found = [dataset for dataset in found if folder.chosen in dataset.paths]
    elif plain := folder.named("interactions", endings=(*TEXT_ENDINGS, ".parquet")):
        source = read_plain(path, columns)
        others = [
            f"{dataset} was not read, as the folder has {plain[0].name}; give that file to read it"
            for dataset in found
            if not set(plain) & set(dataset.paths)
        ]
        return replace(source, notes=(*source.notes, *others))
    elif not found:
        raise DataError(
            f"{path} has no interactions.tsv (or .csv, or .parquet), and no RecBole, KGAT, KGCN, "
            f"Cornac or Amazon files; it holds {listed(folder.entries) or 'nothing'}. Give the "
            "folder of one dataset, or the file that has the columns user and item"
        )
    if len(found) > 1:
        raise DataError(
            f"{path} {'belongs to' if folder.chosen else 'holds'} {len(found)} datasets: "
            f"{', '.join(map(str, found[:8]))}{', …' * (len(found) > 8)}; give one of these files "
            f"instead, such as {found[0].paths[0]}"
        )
    return _read(found[0], folder, path, columns or {}) if found else read_plain(path, columns)


def _read(dataset: Found, folder: Folder, given: Path, columns: Mapping[str, str]) -> Source:
    files = {role: folder.pick(paths) for role, paths in dataset.files.items()}
    source = dataset.read(files, columns)
    unread = [
        path
        for path in folder.entries
        if path not in files.values()
        and path.name.lower().endswith((*_DATA_ENDINGS, *_ATOMIC_ENDINGS))
        and not unpacked_name(path).startswith(("readme", "license"))
    ]
    notes = [f"files not read: {listed(unread)}"] if unread else []
    return replace(source, description=f"{given} ({dataset.layout})", notes=(*source.notes, *notes))
