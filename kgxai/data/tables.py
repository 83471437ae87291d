"""Reading one delimited file as text columns, however a person or a spreadsheet saved it."""

import csv
import gzip
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn

import pandas as pd

from kgxai.errors import DataError

SEPARATORS = "\t,;|"
# The header must be among a file's first lines; those above it are taken for a title.
HEADER_LINES = 20
_ENCODING = "utf-8-sig"


@dataclass(frozen=True)
class Table:
    """A file's rows as stripped text. The index of `rows` is the line that each begins on."""

    name: str
    rows: pd.DataFrame
    ignored_columns: tuple[str, ...] = ()

    def refuse(self, bad: pd.Series, column: str, problem: str) -> NoReturn:
        """Raise an error about the first of the `bad` rows."""
        line, others = bad.idxmax(), int(bad.sum()) - 1
        more = f" ({others:,} more rows are like it)" if others else ""
        value = self.rows.at[line, column]
        shown = f"{column} {value[:80]!r}" if value else f"the empty {column}"
        raise DataError(f"{self.name}, line {line}: {shown} {problem}{more}")


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """Read the named columns. Tab-separated files have no quoting unless their header has."""
    try:
        skipped, separator, quoting, named, width = _find_header(path, required)
        # The header is read as a row: pandas would take a first row that is too long for an index.
        cells = pd.read_csv(
            path,
            sep=separator,
            quoting=quoting,
            skiprows=skipped,
            header=None,
            names=range(width),
            dtype="str",
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != "\t",
            encoding=_ENCODING,
        )
    except UnicodeDecodeError:
        raise DataError(
            f'{path} is not UTF-8 text; save it again as UTF-8 ("CSV UTF-8" in Excel)'
        ) from None
    except pd.errors.ParserError as error:
        cause = str(error).strip().removeprefix("Error tokenizing data. C error: ")
        raise DataError(
            f"{path}: {cause}; check that row for a stray separator or quotation mark"
        ) from None
    except (OSError, EOFError, zlib.error, csv.Error) as error:
        raise DataError(f"{path} cannot be read: {error}; restore it or export it again") from None

    lines = cells.index + skipped + 1
    if quoting != csv.QUOTE_NONE:
        breaks = cells.apply(lambda column: column.str.count("\n")).sum(axis=1).astype(int)
        lines = lines + breaks.cumsum().shift(fill_value=0).to_numpy()
    cells = cells.set_axis(lines).apply(lambda column: column.fillna("").str.strip())
    if quoting == csv.QUOTE_NONE:
        cells = cells.apply(_unquoted)
    if (spilt := (cells.iloc[:, named:] != "").any(axis=1)).any():
        raise DataError(
            f"{path}, line {spilt.idxmax()}: the row has more cells than the header's {named}; "
            "check it for a stray separator"
        )
    header = [_column_name(cell) for cell in cells.iloc[0]]
    # Files that were joined end to end repeat their header.
    rows = cells[(cells != "").any(axis=1) & (cells != cells.iloc[0]).any(axis=1)]
    rows = rows.set_axis(header, axis=1)

    wanted = [name for name in (*required, *optional) if name in header]
    for name in wanted:
        if header.count(name) > 1:
            raise DataError(
                f"{path}, line {skipped + 1}: two columns are called {name!r}; keep one"
            )
    return Table(str(path), rows[wanted], tuple(n for n in header if n and n not in wanted))


def _unquoted(column: pd.Series) -> pd.Series:
    """Undo what a spreadsheet does to a cell with a quotation mark, even between tabs."""
    wrapped = column.str.fullmatch(r'"[^"]*(?:""[^"]*)+"')
    return column.mask(wrapped, column[wrapped].str[1:-1].str.replace('""', '"'))


def _column_name(cell: str) -> str:
    return re.sub(r"[\s-]+", "_", cell.strip().lower())


class _Header(NamedTuple):
    lines_above: int
    separator: str
    quoting: int
    columns: int
    widest_row: int  # rows may end in separators that the header lacks


def _find_header(path: Path, required: Sequence[str]) -> _Header:
    with (gzip.open if path.suffix.lower() == ".gz" else open)(
        path, "rt", encoding=_ENCODING
    ) as file:
        lines = list(islice(file, HEADER_LINES))
    if not any(line.strip() for line in lines):
        raise DataError(f"{path} is empty; it needs a header ({', '.join(required)}) and rows")
    candidates = [
        (number, separator, [_column_name(cell) for cell in cells])
        for number, line in enumerate(lines)
        for separator in SEPARATORS
        for cells in csv.reader([line.rstrip("\n")], delimiter=separator, skipinitialspace=True)
    ]
    number, separator, names = max(
        candidates, key=lambda found: (len(set(required) & set(found[2])), len(found[2]) > 1)
    )
    if missing := [name for name in required if name not in names]:
        raise DataError(
            f"{path}, line {number + 1}: no column is called {' or '.join(map(repr, missing))} "
            f"(found {', '.join(repr(name[:40]) for name in names[:12])}); "
            f"the header must name the columns {', '.join(required)}"
        )
    quoted = separator != "\t" or '"' in lines[number]
    widest = max(line.count(separator) + 1 for line in lines[number:])
    return _Header(
        number, separator, csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE, len(names), widest
    )
