"""Telling from a text file's first lines where its rows begin and what parts its cells."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kgxai.data.files import open_text
from kgxai.data.headers import Wanted
from kgxai.errors import DataError

TAB, SPACE = "\t", " "
SEPARATORS = (TAB, ",", ";", "|")
# The header must be among a file's first lines; those above it are taken for a title.
HEADER_LINES = 20
MOST_COLUMNS = 10_000
_SAMPLE_LINES = 60
_SAMPLE_WIDTH = 100_000
_NUMBER = re.compile(r"[+-]?\d[\d.,]*(?:[eE][+-]?\d+)?")
_RULE = re.compile(r"[\s,;|+]*--[-\s,;|+]*")


@dataclass(frozen=True)
class Layout:
    header: Sequence[str]
    separator: str
    quoted: bool
    # The lines above the first row, and which of them is the header, or 0.
    lines_above: int
    header_line: int
    # The lines that were taken for a title.
    titles: tuple[int, ...]
    # The usual number of cells in a row, which may end in separators that the header lacks.
    width: int


def find_layout(path: Path, wanted: Wanted, header: Sequence[str] | None = None) -> Layout:
    """Find the header line or, given a `header` for a file that has none, the first row."""
    with open_text(path) as text:
        lines = [line[:_SAMPLE_WIDTH].rstrip("\n") for line in islice(text, _SAMPLE_LINES)]
    if not any(line.strip() for line in lines):
        needs = "rows" if header else f"a header ({', '.join(wanted.required)}) and rows"
        raise DataError(f"{path} is empty; it needs {needs}")
    if "\0" in lines[0]:
        raise DataError(f"{path} is not UTF-8 text; save it again as UTF-8 CSV or as Parquet")
    choices = [
        (number, separator, _cells(line, separator)[: MOST_COLUMNS + 1])
        for number, line in enumerate(lines[:HEADER_LINES])
        for separator in (*SEPARATORS, *([SPACE] if header else []))
    ]
    number, separator, names = max(
        choices, key=lambda choice: (wanted.count(choice[2]), sum(map(bool, choice[2])) > 1)
    )
    if len(names) > MOST_COLUMNS:
        raise DataError(
            f"{path}, line {number + 1}: there are more than the limit of {MOST_COLUMNS:,} "
            "columns; keep those that are needed"
        )
    if header and (wanted.count(names) < len(wanted.required) or separator == SPACE):
        return _without_header(lines, wanted, header)
    where = f"{path}, line {number + 1}"
    if not wanted.count(names) and _is_data(names):
        example = ",".join([*wanted.required, *wanted.optional[:2]])
        option = f". If it is the header, use {wanted.option}{wanted.required[0]}=NAME"
        raise DataError(
            f"{where}: {lines[number][:80]!r} looks like a row, so the file has no header; add a "
            f"first line that names its columns in their order, such as {example}, and part the "
            f"cells with commas or tabs{option if wanted.option else ''}"
        )
    # sqlcmd and psql underline the header.
    above = number + 1 + any(map(_RULE.fullmatch, lines[number + 1 : number + 2]))
    rows = [_cells(line, separator) for line in lines[above:] if line]
    if _has_row_names(names, rows, '"' in lines[number]):
        raise DataError(
            f"{where}: the rows have one cell more than the header, and begin with what looks like "
            "R's row names; write the table with row.names = FALSE, or begin the header with a "
            "separator. If the rows only end in a separator, end the header with one too"
        )
    widths = Counter(map(len, [names, *rows]))
    return Layout(
        header=names,
        separator=separator,
        quoted=separator != TAB or '"' in lines[number],
        lines_above=above,
        header_line=number + 1,
        titles=_filled(lines[:number], separator),
        width=max(len(names), *(width for width, _ in widths.most_common(1)), 1),
    )


def _is_data(cells: list[str]) -> bool:
    words = " ".join(cells).replace("::", " ").split()
    return any(map(_NUMBER.fullmatch, words)) or all(map(_has_digit, cells))


def _has_row_names(header: list[str], rows: list[list[str]], quoted: bool) -> bool:
    """Where the last column is empty, such rows would pass for ones that end in a separator."""
    first = [row[0] for row in rows if len(row) == len(header) + 1 and row[0].isdecimal()]
    if not rows or len(set(first)) < len(rows):
        return False
    return quoted or first == [str(n + 1) for n in range(len(rows))] or all(r[-1] for r in rows)


def _without_header(lines: list[str], wanted: Wanted, header: Sequence[str]) -> Layout:
    least = len(wanted.required)

    def parts_most_lines(separator: str) -> bool:
        sizes = [len(_cells(line, separator)) for line in lines if line.strip()]
        return 2 * sum(size > 1 for size in sizes) >= len(sizes)

    # Commas and spaces come last, as they also occur inside numbers and titles.
    separator = next(filter(parts_most_lines, (TAB, "::", ";", "|", ",")), SPACE)
    rows = [_cells(line, separator) for line in lines]
    filled = [row for row in rows if any(row)]
    later = filled[len(filled) // 2 :]
    numeric = [at for at in range(len(header)) if all(_has_number(row, at) for row in later)]

    def is_row(row: list[str]) -> bool:
        if not any(row) or wanted.count(row) == least:
            return False
        if sum(map(bool, row)) < least:  # a row with a gap is refused later, with its line
            return all(_NUMBER.fullmatch(cell) for cell in row if cell)
        # Words, where the rows below have numbers, are a header or a title.
        words = sum(at in numeric for at, cell in enumerate(row) if cell and not _has_digit(cell))
        return words < 1 + any(map(_has_digit, row[:2]))

    above = next((n for n, row in enumerate(rows[:HEADER_LINES]) if is_row(row)), 0)
    width = Counter(len(row) for row in later).most_common(1)[0][0] if later else len(header)
    quoted = separator in SEPARATORS[1:] or all(
        cell[:1] == '"' for cell in lines[above].split(TAB)[:1] + lines[-1].split(TAB)[:1]
    )
    titles = _filled(lines[:above], separator)
    return Layout(header, separator, quoted, above, 0, titles, width)


def _cells(line: str, separator: str) -> list[str]:
    if separator in (SPACE, "::"):
        return line.split(separator.strip() or None)
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _filled(lines: list[str], separator: str) -> tuple[int, ...]:
    return tuple(n for n, line in enumerate(lines, 1) if any(_cells(line, separator)))


def _has_number(row: list[str], at: int) -> bool:
    return at < len(row) and bool(_NUMBER.fullmatch(row[at]))


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
