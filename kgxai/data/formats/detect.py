"""Recognising a dataset's layout from its folder, or from any one of its files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from kgxai.data.files import unpacked_name
from kgxai.data.folders import FILE_NAMES, Folder
from kgxai.data.formats import amazon, cornac, kgat, kgcn, movielens, recbole
from kgxai.data.formats.folder import Columns, Found
from kgxai.data.plain import read_plain
from kgxai.data.source import Source
from kgxai.data.summary import listed
from kgxai.errors import DataError

_FINDERS = (recbole.find, kgat.find, kgcn.find, movielens.find, cornac.find, amazon.find)
_PLAIN_ENDINGS = (".tsv", ".csv", ".txt", ".parquet", ".pq")
_DATA_ENDINGS = (*_PLAIN_ENDINGS, ".dat", ".json", ".jsonl", ".zip", ".gz")
_ATOMIC_ENDINGS = (".inter", ".item", ".user", ".kg", ".link", ".net")


def read_source(path: Path, columns: Mapping[str, str] | None = None) -> Source:
    """Read a folder or a file, in whichever layout it has.

    A file of another tool's layout brings the rest of its dataset with it. Any other file is a
    table of interactions, and a folder with `interactions.tsv` is always in the plain layout.
    """
    if not (path.is_dir() or path.is_file()):
        return read_plain(path, columns)
    folder, columns = Folder(path), columns or {}
    found = [dataset for find in _FINDERS for dataset in find(folder)]
    tables = []
    if folder.chosen:
        found = [dataset for dataset in found if folder.chosen in dataset.paths]
        if not found:
            return _read_plain(path, folder, [], columns)
    elif not found or folder.named("interactions", endings=_PLAIN_ENDINGS):
        return _read_plain(path, folder, found, columns)
    else:
        claimed = {file for dataset in found for file in dataset.paths}
        named = folder.named(*FILE_NAMES["interactions"], endings=_PLAIN_ENDINGS)
        tables = [f"{file.name} (plain layout)" for file in named if file not in claimed]
    if len(datasets := [*map(str, found), *tables]) > 1:
        raise DataError(
            f"{path} {'belongs to' if folder.chosen else 'holds'} {len(datasets)} datasets: "
            f"{listed(datasets)}; give one of these files "
            f"instead, such as {found[0].paths[0]}"
        )
    return _read(found[0], folder, path, columns)


def _read_plain(path: Path, folder: Folder, others: list[Found], columns: Columns) -> Source:
    try:
        source = read_plain(path, columns)
    except DataError as error:
        if not str(error).startswith(f"{folder.path} has no interactions"):
            raise
        raise DataError(
            f"{error}. The folder holds {listed(folder.entries) or 'nothing'}, and no RecBole, "
            "KGAT, KGCN, MovieLens, Cornac or Amazon dataset"
        ) from None
    notes = [
        f"{dataset} was not read; to read it, give that file in place of the folder"
        for dataset in others
        if str(dataset.paths[0]) not in source.files.values()
    ]
    if folder.chosen and (metadata := amazon.metadata_in(folder)):
        notes.append(
            f"not read: {listed(metadata)}; Amazon's metadata is read with reviews or ratings of "
            "its category, in the columns that Amazon publishes"
        )
    return replace(source, description=f"{path} (plain layout)", notes=(*source.notes, *notes))


def _read(dataset: Found, folder: Folder, given: Path, columns: Columns) -> Source:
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
