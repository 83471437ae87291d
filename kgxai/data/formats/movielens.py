"""The MovieLens sets that have no header: 100K, 1M and 10M. The later ones are plain tables."""

from functools import partial
from pathlib import Path

from kgxai.data.files import read_lines, unpacked_name
from kgxai.data.folders import Folder
from kgxai.data.formats.folder import Columns, Files, Found, first_lines
from kgxai.data.formats.reading import Reading, text_table
from kgxai.data.interactions import interactions_of
from kgxai.data.source import Source
from kgxai.data.tables import Table
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

# The flags that follow the first five cells of a row in u.item.
_GENRES = (
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime"),
    *("Documentary", "Drama", "Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance"),
    *("Sci-Fi", "Thriller", "War", "Western"),
)


def find(folder: Folder) -> list[Found]:
    found = []
    if "u.data" in folder.files:
        files = folder.roles(ratings="u.data", movies="u.item")
        found.append(Found("MovieLens 100K", files, partial(read, encoding="latin-1")))
    files = folder.roles(ratings="ratings.dat", movies="movies.dat")
    colons = any("::" in line for path in files.get("ratings", ()) for line in first_lines(path))
    if colons and not folder.named("item_index2entity_id"):  # with which they are KGCN's
        # 10M, the only one with tags, changed the encoding.
        size, encoding = ("10M", "utf-8-sig") if "tags.dat" in folder.files else ("1M", "latin-1")
        found.append(Found(f"MovieLens {size}", files, partial(read, encoding=encoding)))
    return found


def read(files: Files, columns: Columns, encoding: str) -> Source:
    reading, movies = Reading(columns), files.get("movies")
    ratings = reading.headerless(files["ratings"], (USER, ITEM), ("rating", "timestamp"))
    triples, names = reading.item_facts(_movies(movies, encoding)) if movies else (None, None)
    return reading.source(
        {"interactions": files["ratings"], "triples": movies, "names": movies},
        interactions_of(ratings, reading.ledger),
        triples=triples,
        names=names,
        verb="rated",
    )


def _movies(path: Path, encoding: str) -> Table:
    flagged = unpacked_name(path) == "u.item"
    shape = "id|title|date|video date|link|genre flags" if flagged else "id::title::genres"
    separator = "|" if flagged else "::"
    rows = []
    for number, line in read_lines(path, encoding):
        cells = [cell.strip() for cell in line.split(separator)]
        if len(cells) < len(shape.split(separator)) or not cells[0].isdecimal():
            raise DataError(f"{path}, line {number}: {line[:80]!r} is not {shape}; correct the row")
        if flagged:
            genres = (name for name, flag in zip(_GENRES, cells[5:], strict=False) if flag == "1")
            rows.append((number, *cells[:2], "|".join(genres)))
        else:
            rows.append((number, cells[0], separator.join(cells[1:-1]), cells[-1]))
    return text_table(path, rows, (ITEM, "title", "genres"))
