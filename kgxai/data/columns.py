"""Turning text columns into numbers and choices. Nothing is guessed silently."""

from collections.abc import Callable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgxai.data import dates
from kgxai.data.tables import Table

FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n"], False),
}
_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n"]
_GAP = "[ '’\u00a0\u202f]"
# With M for a point or a comma and O for the other: a number in which M may part thousands or
# begin the decimals, one in which it parts thousands, and one in which it begins the decimals.
_EITHER = r"[+-]?[1-9][0-9]{0,2}M[0-9]{3}"
_THOUSANDS = r"[+-]?[0-9]{1,3}(?:(?:M[0-9]{3}){2,}|(?:M[0-9]{3})+O[0-9]+)"
_DECIMAL = r"[+-]?[0-9]*M[0-9]+(?:[eE][+-]?[0-9]+)?%?"
_SPACED = rf"[+-]?[0-9]{{1,3}}(?:{_GAP}[0-9]{{3}})+(?:[.,][0-9]+)?|[^%]*{_GAP}%"
_FLOAT = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"


def require_filled(table: Table, *columns: str) -> None:
    for column in columns:
        if (empty := table.rows[column] == "").any():
            table.refuse(empty, column, "is not allowed; fill it in or remove the row")


def per_distinct(text: pd.Series, convert: Callable[[pd.Series], pd.Series]) -> pd.Series:
    """Apply `convert` once to each distinct cell."""
    codes, distinct = text.factorize()
    return convert(pd.Series(distinct)).take(codes).set_axis(text.index)


def choices(table: Table, column: str, spellings: Mapping[str, object]) -> pd.Series:
    """Map each cell, in any letter case, through `spellings`."""
    values = per_distinct(table.rows[column], lambda cells: cells.str.lower().map(spellings))
    if (bad := values.isna()).any():
        table.refuse(bad, column, f"must be one of {', '.join(spellings)}")
    return values


def numbers(table: Table, column: str, *, whole: bool = False, infinite: bool = False) -> pd.Series:
    """Return floats, with NaN for empty cells.

    In a column of `whole` numbers, `1,234` and `1.234` are thousands. `infinite` allows `inf`.
    """
    text = table.rows[column]
    values = _as_numbers(table, column, whole)
    bad = values.isna() if infinite else ~np.isfinite(values)
    if (bad := ~text[bad].str.lower().isin(_MISSING)).any():
        table.refuse(bad, column, "is not a number; correct it or leave the cell empty")
    return values


def seconds(table: Table, column: str) -> pd.Series:
    """Return seconds since 1970 (UTC). Small numbers, such as positions, stay as they are."""
    text = table.rows[column]
    if (empty := text == "").any():
        table.refuse(empty, column, "cannot be placed in time; fill it in or remove the column")
    if text.empty:
        return text.astype("float64")
    # The first cell tells numbers from dates, so that no column is parsed as both.
    first = Table(table.name, table.rows.iloc[:1])
    if np.isfinite(_as_numbers(first, column, whole=True)).all():
        values = _as_numbers(table, column, whole=False)
        if (bad := ~np.isfinite(values)).any():
            table.refuse(bad, column, dates.UNLIKE)
        return dates.from_numbers(values, table.called.get(column, column))
    return dates.from_text(table, column)


def _as_numbers(table: Table, column: str, whole: bool) -> pd.Series:
    """Read "4,5" as 4.5 and "1,234,567" as a whole number; what is no number is NaN."""
    text = table.rows[column]
    with suppress(pa.ArrowInvalid):
        values = _floats(text)
        if not (whole and (values % 1 > 0).any()):
            return values
    codes, distinct = text.factorize()
    cells = pd.Series(distinct).str.replace("−", "-")
    spaced = cells.str.fullmatch(_SPACED)
    cells = cells.mask(spaced, cells[spaced].str.replace(_GAP, "", regex=True))
    cells, doubtful = _without_thousands(cells, whole)
    if doubtful.any():
        fix = "could be a decimal or thousands; write 1.234 or 1234, and the other rows alike"
        table.refuse(text.isin(distinct[doubtful]), column, fix)
    scale = np.where(cells.str.endswith("%"), 100, 1)
    cells = cells.str.replace(",", ".").str.removesuffix("%")
    values = _floats(cells.where(cells.str.fullmatch(_FLOAT, case=False), "")) / scale
    return values.take(codes).set_axis(text.index)


def _without_thousands(cells: pd.Series, whole: bool) -> tuple[pd.Series, pd.Series]:
    """Drop the marks that part thousands, and flag a `1,234` that no other cell explains."""

    def like(pattern: str, mark: str) -> pd.Series:
        other = "." if mark == "," else ","
        return cells.str.fullmatch(pattern.replace("M", f"[{mark}]").replace("O", f"[{other}]"))

    either = {mark: like(_EITHER, mark) for mark in ",."}
    thousands = {mark: like(_THOUSANDS, mark) for mark in ",."}
    decimal = {mark: (like(_DECIMAL, mark) & ~either[mark]).any() for mark in ",."}
    grouping = {mark: not decimal[mark] and (whole or thousands[mark].any()) for mark in ",."}
    # A point is decimal unless the column has decimal commas; a comma needs a cell to show it.
    doubtful = either["."] & (decimal[","] and not decimal["."] and not grouping["."])
    doubtful |= either[","] & (not (decimal[","] or grouping[","] or grouping["."]))
    for mark in ",.":
        grouped = thousands[mark] | (either[mark] & grouping[mark])
        cells = cells.mask(grouped, cells[grouped].str.replace(mark, ""))
    return cells, doubtful


def _floats(text: pd.Series) -> pd.Series:
    cells = pa.array(text)
    if (empty := text == "").any():
        cells = pc.if_else(empty.to_numpy(), None, cells)
    return pd.Series(cells.cast(pa.float64()).to_numpy(zero_copy_only=False), text.index)
