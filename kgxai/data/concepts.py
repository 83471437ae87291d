"""A table of concepts as people and spreadsheets save it: `concept`, `word` and perhaps `level`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from kgxai.data.columns import numbers, require_filled
from kgxai.data.headers import Wanted
from kgxai.data.tables import Table, table_of
from kgxai.errors import DataError

_NAMES = {"concept": ["concepts", "group"], "word": ["words", "aspect"], "level": ["levels"]}
# Columns that kgxai writes for people alone.
_HINTS = {"reviews", "aspect_mentions"}
# The mark that keeps a spreadsheet from taking text for a formula or a number.
_TEXT_MARK = r"""(?:^|(?<=;))'(?=[\s"]*[=+\-@＝＋－＠$\d])"""
# A cell may list several words. The comma of 1,000 parts nothing.
_BETWEEN_WORDS = r"[;\n]|(?<!\d),|,(?!\d)"


def read_concepts(given: Path | pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Return a row for each word, with concept and word in lower case, and notes for the user.

    An empty level is the median of its concept's others, or else of the table's, or else 1.
    """
    wanted = Wanted(["concept", "word"], ["level"], aliases=_NAMES, option="")
    table = table_of(given, wanted, "the table of concepts")
    if table.rows.empty:
        raise DataError(f"{table.name} lists no word; give each a row with its concept")
    require_filled(table, "word", "concept")
    rows = table.rows[["concept", "word"]].astype(object).assign(level=_levels(table))
    rows = rows.assign(word=rows["word"].str.split(_BETWEEN_WORDS, regex=True)).explode("word")
    rows = rows.assign(concept=_plain(rows["concept"]), word=_plain(rows["word"]))
    rows = rows[rows["word"] != ""].drop_duplicates(["concept", "word"])
    if rows.empty:
        table.refuse(table.rows["word"] != "", "word", "holds no word; correct it")
    _require_one_concept(table, rows)

    levels = rows["level"].reset_index(drop=True)
    usual = levels.groupby(rows["concept"].to_numpy()).transform("median")
    levels = levels.fillna(usual).fillna(levels.median() if levels.notna().any() else 1.0)
    unused = tuple(name for name in table.ignored_columns if name not in _HINTS)
    notes = replace(table, ignored_columns=unused).remarks()
    return rows.reset_index(drop=True).assign(level=levels.round(4)), notes


def _plain(cells: pd.Series) -> pd.Series:
    text = cells.astype(object).str.lower().str.replace("’", "'").str.split().str.join(" ")
    return text.str.normalize("NFC").str.replace(_TEXT_MARK, "", regex=True).astype("str")


def _levels(table: Table) -> pd.Series:
    if "level" not in table.rows:
        return pd.Series(float("nan"), table.rows.index)
    levels = numbers(table, "level")
    if (bad := (levels < 0) | (levels > 1)).any():
        table.refuse(bad, "level", "must be from 0 to 1; correct it or leave the cell empty")
    return levels


def _require_one_concept(table: Table, rows: pd.DataFrame) -> None:
    again = rows[rows.duplicated("word")]
    if len(again):
        word, others = again["word"].iloc[0], again["word"].nunique() - 1
        own = rows.loc[rows["word"] == word, "concept"]
        more = f" ({others:,} more words are like it)" if others else ""
        raise DataError(
            f"{table.place(own.index[1])}: the word {word!r} is in the concept {own.iloc[1]!r}, "
            f"and in {own.iloc[0]!r} on {table.unit} {own.index[0]}; a word has one concept, so "
            f"remove one of the two{more}"
        )
