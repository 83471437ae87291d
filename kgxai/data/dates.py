"""Epoch times and dates, in any usual spelling, as seconds since 1970 (UTC)."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from kgxai.data.tables import Table

UNLIKE = "is not a time written like the other rows; use seconds or 2024-01-31 09:30:00"
_UNKNOWN = "is not a date in a spelling that kgxai knows; use seconds or 2024-01-31 09:30:00+01:00"
_TOO_MANY_SECONDS = 1e11  # the year 5138
_SHEET_EPOCH = 25_569  # 1 January 1970, as a spreadsheet counts days
# Dates that are written as digits alone, from the year 1900 to 2100.
_DIGITS = {1e4: "%Y%m%d", 1e8: "%Y%m%d%H%M", 1e10: "%Y%m%d%H%M%S"}
# What spreadsheets and Amazon write and pandas does not guess.
_DATES = (
    *("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%m %d, %Y"),
    *("%d-%m-%y", "%m-%d-%y", "%d %b %Y", "%b %d %Y", "%a %b %d %Y", "%d.%m.%Y"),
    *("%d-%b-%y", "%d %b %y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y", "%Y-%m-%d", "%Y年%m月%d日"),
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p", "%I:%M:%S.%f %p")
_TIMES = ("", *(gap + c + zone for gap in (" ", ", ") for c in _CLOCKS for zone in ("", " %z")))
_SPELLINGS = ("%a %b %d %H:%M:%S %z %Y", *(date + time for date in _DATES for time in _TIMES))
# Hours ahead of UTC. The American names are RFC 5322's; IST is missing, as three countries use it.
# dateutil knows no such names, reads GMT+1 as an hour behind, and takes one cell at a time.
_ZONES = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7},
    **{"MSK": 3, "SGT": 8, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11},
}
# Patterns, and what brings them to a spelling that pandas can parse.
_TIDYING = (
    ("[ \u00a0\u202f]{2,}|[\u00a0\u202f]", " "),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"(?i)\b(Sep)t\b\.?|\b([a-z]{3})\.", r"\1\2"),
    (r" (\d\d?)\.(\d\d)\.(\d\d)\b", r" \1:\2:\3"),  # Oracle
    (r"^(\d\d?)([A-Za-z]{3})(\d+):", r"\1 \2 \3 "),  # SAS
    (r"^(\d\d?)([A-Za-z]{3})(\d+)", r"\1 \2 \3"),
    (r"(:\d\d),(\d+)", r"\1.\2"),
    (r"(?i)(\d)([AP]M)\b", r"\1 \2"),
    (r"(\d)(?: \([A-Za-z ]+\)|\[[\w/]+\])$", r"\1"),  # a zone's name after its offset
    (r"(?:UTC|GMT)([+-])(\d)\b", r"GMT\10\2"),
    (r"(?:UTC|GMT)([+-]\d\d)$", r"\1:00"),
    (r"(?:UTC|GMT)([+-])", r"\1"),
)
_SHORT_DATE = r"\d\d[/-](?:0\d|1[0-2])[/-](?:[0-2]\d|3[01])(?:\D.*)?"
# With more values than this, and than the last number has, the first number is not the year.
_MOST_YEARS = 20
_MOST_SPELLINGS = 12
_CHUNK = 500_000
_ISO = "ISO8601"


def from_numbers(values: pd.Series, called: str = "") -> pd.Series:
    """Bring epoch times to seconds, whatever their unit. `called` is the file's name for them.

    >>> from_numbers(pd.Series([1_706_745_600_000.0, 3.0])).tolist()
    [1706745600.0, 3.0]
    """
    if "date" in called and values.between(_SHEET_EPOCH, 3 * _SHEET_EPOCH).all():
        return ((values - _SHEET_EPOCH) * 86_400).round()
    for scale, spelling in _DIGITS.items():
        if values.between(1900 * scale, 2100 * scale).all():
            codes, distinct = values.factorize()
            found = _parse(pd.Series(distinct).astype("int64").astype("str"), spelling)
            if found.notna().all():
                return found.take(codes).set_axis(values.index)
    for _ in ("nanoseconds", "microseconds", "milliseconds"):
        if (fine := values.abs() >= _TOO_MANY_SECONDS).any():
            values = values.mask(fine, values / 1000)
    return values


def from_text(table: Table, column: str) -> pd.Series:
    """Read dates. All rows must agree on whether the day or the month comes first."""
    text = table.rows[column]
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            found = pa.array(text).cast(pa.timestamp("us", zone)).cast(pa.int64())
            return pd.Series(found.to_numpy() / 1e6, text.index)

    _require_year_last(table, column)
    # One reading with the month first and one with the day first, each until it meets a misfit.
    readings = np.full((2, len(text)), np.nan)
    fitting = [0, 1]
    for start in range(0, len(text), _CHUNK):
        codes, distinct = text.iloc[start : start + _CHUNK].factorize()
        cells = _tidied(pd.Series(distinct))
        known: dict[tuple[str, ...], pd.Series] = {}
        for day_first in fitting:
            readings[day_first, start : start + _CHUNK] = _read(cells, day_first, known)[codes]
        gaps = np.isnan(readings[:, start : start + _CHUNK])
        if not (left := [order for order in fitting if not gaps[order].any()]):
            best = min(fitting, key=lambda order: gaps[order].sum())
            line = text.index[start + gaps[best].argmax()]
            table.refuse(
                pd.Series(True, [line]), column, _UNKNOWN if line == text.index[0] else UNLIKE
            )
        fitting = left
    if len(fitting) == 2 and (differs := pd.Series(readings[0] != readings[1], text.index)).any():
        table.refuse(differs, column, "could have its day or its month first; write 2024-01-31")
    return pd.Series(readings[fitting[0]], text.index)


def _require_year_last(table: Table, column: str) -> None:
    """Refuse dates such as 24/01/15 that all could begin with the year as well as end with it."""
    text = table.rows[column]
    if not re.fullmatch(_SHORT_DATE, text.iloc[0]):
        return
    days = pd.Series(text.str[:8].unique())
    first, last = days.str[:2].nunique(), days.str[6:].nunique()
    if days.str.fullmatch(_SHORT_DATE).all() and first <= max(last, _MOST_YEARS):
        fix = "could have its year first or last; write 2024-01-31"
        table.refuse(pd.Series(True, text.index), column, fix)


def _tidied(cells: pd.Series) -> pd.Series:
    text = pa.array(cells)
    for pattern, plain in _TIDYING:
        if pc.any(pc.match_substring_regex(text, pattern)).as_py():  # far quicker than replacing
            text = pc.replace_substring_regex(text, pattern, plain)
    named = pc.extract_regex(text, rf" (?P<zone>{'|'.join(_ZONES)})\b").drop_null()
    for zone in named.field("zone").unique().to_pylist():
        text = pc.replace_substring_regex(text, rf" {zone}\b", f" {_ZONES[zone]:+03}00")
    return pd.Series(text, dtype="str")


def _read(cells: pd.Series, day_first: int, known: dict[tuple[str, ...], pd.Series]) -> np.ndarray:
    """Parse with the spelling of the first cell that is left, until none is, or it has none.

    `known` keeps the results by the spellings that led to them, for the other order to reuse.
    """
    found = pd.Series(np.nan, cells.index)
    tried: tuple[str, ...] = ()
    while len(left := cells[found.isna()]) and len(tried) < _MOST_SPELLINGS:
        spelling = _spelling(left.iloc[0], bool(day_first))
        if spelling is None or spelling in tried:
            break
        tried += (spelling,)
        if tried not in known:
            known[tried] = found.fillna(_parse(left, spelling))
        found = known[tried]
    return found.to_numpy()


def _spelling(cell: str, day_first: bool) -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that `dayfirst` did not apply, or a zone is unknown
        guessed = guess_datetime_format(cell[:80], dayfirst=day_first)
    spellings = (_ISO, guessed, *_SPELLINGS)
    allowed = (spelling for spelling in spellings if spelling and _allowed(spelling, day_first))
    return next((s for s in allowed if _parse(pd.Series([cell]), s).notna().all()), None)


def _allowed(spelling: str, day_first: bool) -> bool:
    day, month = spelling.find("%d"), spelling.find("%m")
    if spelling == _ISO:
        return True
    if "%y" not in spelling.lower():  # a time of day alone cannot order rows
        return False
    # Nobody writes year, day, month.
    return min(day, month) < 0 or (day < month) == (day_first and spelling[:2] != "%Y")


def _parse(cells: pd.Series, spelling: str) -> pd.Series:
    # pandas would take "now" for the present, and a lone number for a year.
    cells = cells.where(cells.str.contains(r"\d\D+\d|\d{8}|[A-Za-z]\D*\d{4}"))
    found = pd.to_datetime(cells, format=spelling, errors="coerce", utc=True, cache=False)
    return (found - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()
