"""Cornac's files, which have no header: rating.txt, and sentiment.txt or review.txt."""

import csv
import re
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import pandas as pd

from kgxai.data.columns import numbers, require_filled
from kgxai.data.files import read_lines
from kgxai.data.folders import Folder, has_columns
from kgxai.data.formats.folder import (
    Columns,
    Files,
    Found,
    first_lines,
    first_row,
    require_files,
)
from kgxai.data.formats.reading import Reading, text_table
from kgxai.data.headers import Wanted
from kgxai.data.interactions import interactions_of
from kgxai.data.layout import SEPARATORS
from kgxai.data.source import Source
from kgxai.data.summary import Ledger
from kgxai.data.tables import Table
from kgxai.errors import DataError
from kgxai.graphs import ASPECT, ITEM, USER

_RATING_ROW = re.compile(r'(?:[^\t,;|]+[\t,;|]){2}[ "]*[0-9][0-9.]*[ "]*(?:[\t,;|]|$)')
_MENTION = re.compile(r":[+-]?[0-9]")
_SHAPE = "a row must be user,item,aspect:opinion:score,aspect:opinion:score,…"


class _Mentions(Table):
    """Several rows come from one line, so the line is a column and not the index."""

    def refuse(self, bad: pd.Series, column: str, problem: str) -> NoReturn:
        first = self.rows.loc[bad.index[bad]].drop_duplicates("line").set_index("line")
        Table(self.name, first).refuse(pd.Series(True, first.index), column, problem)


def find(folder: Folder) -> list[Found]:
    files = folder.roles(rating="rating", sentiment="sentiment")
    if reviews := folder.named("review", endings=(".txt", "")):
        files["review"] = reviews
    # A rating.csv that has a header and stands alone is a plain file.
    fits = any(
        _RATING_ROW.match(first_row(path)) and not has_columns(path, Wanted((USER, ITEM)))
        for path in files.get("rating", ())
    )
    for lines in map(first_lines, files.get("sentiment", ())):
        # One that cannot be read is taken too, so that its reader says what is wrong with it.
        fits = fits or not lines or any(map(_MENTION.search, lines))
    return [Found("Cornac files", files, read)] if fits else []


def read(files: Files, columns: Columns) -> Source:
    require_files(files, "Cornac", rating="rating.txt or rating.zip")
    reading = Reading(columns)
    ratings = reading.headerless(files["rating"], (USER, ITEM), ("rating", "timestamp"))
    sentiment, review = files.get("sentiment"), files.get("review")
    return reading.source(
        {"interactions": files["rating"], "aspects": sentiment, "reviews": review},
        interactions_of(ratings, reading.ledger),
        aspects=_mentions(sentiment, reading.ledger) if sentiment else None,
        reviews=_reviews(review) if review else None,
        verb="rated",
    )


def _mentions(path: Path, ledger: Ledger) -> pd.DataFrame:
    sample = "".join(first_lines(path))
    separator = max(SEPARATORS, key=sample.count)
    rows, bare = [], 0
    for number, line in read_lines(path):
        if not any(cells := _cells(line, separator)):
            continue
        mentions = [cell for cell in cells[2:] if cell]
        if len(cells) < 2 or any(
            cell.count(":") > 1 and _MENTION.search(cell) for cell in cells[:2]
        ):
            raise DataError(f"{path}, line {number}: {line[:80]!r} has no user and item; {_SHAPE}")
        bare += not mentions
        for cell in mentions:
            # From the right, as an aspect may hold a colon: "4:3 screen".
            if len(parts := cell.rsplit(":", 2)) < 3:
                raise DataError(
                    f"{path}, line {number}: {cell[:80]!r} is not a mention; {_SHAPE}, so remove "
                    "any header, and quote a mention that holds the separator"
                )
            rows.append((number, *cells[:2], *map(str.strip, parts)))
    found = text_table(path, rows, (USER, ITEM, ASPECT, "opinion", "score"))
    table = _Mentions(found.name, found.rows.reset_index(names="line"))
    require_filled(table, USER, ITEM, ASPECT)
    score = numbers(table, "score")
    if (bad := ~score.between(-1, 1)).any():
        table.refuse(bad, "score", "must be from -1 to +1")
    ledger.drop("aspects", bare, "have a user and an item but no mention")
    ledger.note((score == 0).sum(), f"mentions in {path.name} with the score 0, read as neutral")
    return table.rows.drop(columns=["line", "score"]).assign(sentiment=score)


def _cells(line: str, separator: str) -> list[str]:
    """Cornac quotes nothing, so only a quotation that wraps a whole cell is a spreadsheet's."""
    cells = line.split(separator)
    if '"' in line:
        with suppress(csv.Error):
            cells = next(
                csv.reader([line], delimiter=separator, skipinitialspace=True, strict=True)
            )
    return [cell.strip() for cell in cells]


def _reviews(path: Path) -> pd.DataFrame:
    rows = []
    for number, line in read_lines(path):
        user, item, text = [*line.split("\t", 2), "", ""][:3]
        if not item:
            raise DataError(
                f"{path}, line {number}: {line[:80]!r} has no tab; a row must be a user, an item "
                "and the text, with tabs between them"
            )
        rows.append((number, user.strip(), item.strip(), text.strip()))
    return text_table(path, rows, (USER, ITEM, "text")).rows.reset_index(drop=True)
