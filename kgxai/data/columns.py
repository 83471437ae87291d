"""Turning text columns into numbers, times and choices. Nothing is guessed silently."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from kgxai.data.tables import Table

_EPOCH = pd.Timestamp(0, tz="UTC")
_TOO_MANY_SECONDS = 1e11  # the year 5138
# What spreadsheets write and pandas does not guess.
_SHEET_DATES = ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%m/%d/%Y", "%d/%m/%Y")
_SHEET_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_GROUPED = "[+-]?[0-9]{1,3}(?:[,. '\u00a0\u202f][0-9]{3}){2,}"


def require_filled(table: Table, *columns: str) -> None:
    for column in columns:
        if (empty := table.rows[column] == "").any():
            table.refuse(empty, column, "is not allowed; fill it in or remove the row")


def choices(table: Table, column: str, spellings: Mapping[str, object]) -> pd.Series:
    """Map each cell, in any letter case, through `spellings`."""
    values = table.rows[column].str.lower().map(spellings)
    if (bad := values.isna()).any():
        table.refuse(bad, column, f"must be one of {', '.join(spellings)}")
    return values


def _as_numbers(text: pd.Series) -> pd.Series:
    """Read "4,5" as 4.5 and "1,234,567" as a whole number; what is no number is NaN."""
    grouped = text.str.fullmatch(_GROUPED)
    text = text.mask(grouped, text[grouped].str.replace(r"[^0-9+-]", "", regex=True))
    values = pd.to_numeric(text.str.replace(",", ".").str.replace("−", "-"), errors="coerce")
    return values.astype("float64").where(np.isfinite)


def numbers(table: Table, column: str) -> pd.Series:
    """Return floats, with NaN for empty cells."""
    text = table.rows[column]
    if (unclear := text.str.fullmatch(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")).any():
        table.refuse(unclear, column, "could be a decimal or thousands; write 1.234 or 1234")
    values = _as_numbers(text)
    missing = text.str.lower().isin(["", "na", "n/a", "nan", "null", "none"])
    if (bad := values.isna() & ~missing).any():
        table.refuse(bad, column, "is not a number; correct it or leave the cell empty")
    return values


def seconds(table: Table, column: str) -> pd.Series:
    """Return seconds since 1970 (UTC). Small numbers, such as positions, stay as they are."""
    text = table.rows[column]
    if (empty := text == "").any():
        table.refuse(empty, column, "cannot be placed in time; fill it in or remove the column")
    values = _as_numbers(text)
    if values.notna().all():
        for _ in ("nanoseconds", "microseconds", "milliseconds"):
            values = values.mask(values >= _TOO_MANY_SECONDS, values / 1000)
        return values

    def parse(spelling: str) -> pd.Series:
        return pd.to_datetime(text, format=spelling, errors="coerce", utc=True)

    readings = [parse("ISO8601")]
    if readings[0].isna().any():
        readings += [parse(spelling) for spelling in _spellings(text)]
    whole = [dates for dates in readings if dates.notna().all()]
    if not whole:
        best = max([*readings, values], key=pd.Series.count)
        fix = "is not a time written like the other rows; use seconds or 2024-01-31 09:30:00"
        table.refuse(best.isna(), column, fix)
    for other in whole[1:]:
        if (differs := whole[0] != other).any():
            table.refuse(differs, column, "could have its day or its month first; write 2024-01-31")
    return (whole[0] - _EPOCH).dt.total_seconds()


def _spellings(text: pd.Series) -> list[str]:
    """List the date formats that fit some of the cells, with the day first and the month first."""
    samples = text.iloc[:: max(1, len(text) // 50)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that `dayfirst` did not apply to a cell
        found = {guess_datetime_format(s, dayfirst=f) for s in samples for f in (False, True)}
    for spelling in (date + time for date in _SHEET_DATES for time in _SHEET_TIMES):
        if pd.to_datetime(samples, format=spelling, errors="coerce").notna().any():
            found.add(spelling)
    # Nobody writes year, day, month.
    return sorted(
        f for f in found if f and not (f[:2] == "%Y" and 0 <= f.find("%d") < f.find("%m"))
    )
