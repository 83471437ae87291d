"""The cells of a delimited text file, and the line that each row begins on.

The file is read in blocks. Arrow parses a block that has a row on each line. One with uneven rows
or cells of several lines goes to the `csv` module, which is several times slower but counts lines.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from kgxai.data.files import LONGEST_LINE, MIB, check_ahead, open_text
from kgxai.data.layout import SEPARATORS, SPACE, TAB, Layout
from kgxai.data.typed import TEXT
from kgxai.errors import DataError

BLOCK = MIB


class Cells(NamedTuple):
    lines: np.ndarray
    columns: list[pa.ChunkedArray]
    spanning: list[int]  # the lines on which a row of several lines begins


class _Block(NamedTuple):
    lines: np.ndarray
    columns: list[pa.Array]
    even: bool  # whether every row that is not blank has the usual number of cells
    spanning: Sequence[int] = ()


class _Uneven(Exception):
    pass


def read_cells(path: Path, layout: Layout, positions: Sequence[int]) -> Cells:
    """Return the stripped cells at `positions`, leaving out blank rows and repeated headers."""
    check_ahead(path)
    if layout.separator != TAB or layout.quoted:
        return _read(path, layout, positions, even_only=False)
    # Between tabs a quotation mark is an ordinary character, unless the rows are only even when
    # it quotes: pandas and spreadsheets write a cell with a line break or a tab in that way.
    for quoted in (False, True):
        with suppress(_Uneven, *([DataError] if quoted else [])):
            return _read(path, replace(layout, quoted=quoted), positions, even_only=True)
    return _read(path, layout, positions, even_only=False)


def _read(path: Path, layout: Layout, positions: Sequence[int], even_only: bool) -> Cells:
    lines = [np.empty(0, np.int64)]
    chunks: list[list[pa.Array]] = [[] for _ in positions]
    spanning: list[int] = []
    with open_text(path) as text:
        for block in _blocks(path, text, layout):
            if even_only and not block.even:
                raise _Uneven
            columns = [pc.utf8_trim_whitespace(column) for column in block.columns]
            keep = _real_rows(path, layout, block.lines, columns)
            lines.append(block.lines[keep])
            spanning += block.spanning
            for kept, at in zip(chunks, positions, strict=True):
                column = columns[at] if at < len(columns) else pa.repeat("", len(keep)).cast(TEXT)
                column = column if keep.all() else column.filter(keep)
                kept.append(column if layout.quoted else _unquoted(column))
    return Cells(np.concatenate(lines), [pa.chunked_array(kept, TEXT) for kept in chunks], spanning)


def _real_rows(
    path: Path, layout: Layout, lines: np.ndarray, columns: list[pa.Array]
) -> np.ndarray:
    filled = [np.asarray(pc.binary_length(column)) > 0 for column in columns]
    nothing = np.zeros(len(lines), bool)
    if (spilt := reduce(np.logical_or, filled[len(layout.header) :], nothing)).any():
        has = "the header's" if layout.header_line else "the expected"
        raise DataError(
            f"{path}, line {lines[spilt.argmax()]}: the row has more cells than {has} "
            f"{len(layout.header)}; check it for a stray separator"
        )
    keep = reduce(np.logical_or, filled, nothing)
    # Files that were joined end to end repeat their header, perhaps with a byte-order mark.
    if (
        layout.header_line
        and columns
        and pc.any(pc.ends_with(columns[0], layout.header[0])).as_py()
    ):
        bare = [pc.utf8_ltrim(columns[0], "\ufeff"), *columns[1:]]
        same = (pc.equal(column, name) for column, name in zip(bare, layout.header, strict=False))
        keep &= ~np.asarray(reduce(pc.and_, same))
    return keep


def _unquoted(column: pa.Array) -> pa.Array:
    """Undo what a spreadsheet does to a cell with a quotation mark, even between tabs."""
    if not pc.any(pc.starts_with(column, '"')).as_py():
        return column
    wrapped = pc.match_substring_regex(column, r'^"[^"]*(?:""[^"]*)+"$')
    inner = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(wrapped, inner, column)


def _blocks(path: Path, text: IO[str], layout: Layout) -> Iterator[_Block]:
    for _ in range(layout.lines_above):
        text.readline()
    line = layout.lines_above + 1
    separator = layout.separator if layout.separator in SEPARATORS else TAB
    while piece := text.read(BLOCK) + text.readline():
        if layout.separator == SPACE:
            piece = re.sub(r"[ \t]+", TAB, re.sub(r"(?m)^[ \t]+|(?<=\S)[ \t]+$", "", piece))
        elif layout.separator != separator:
            piece = piece.replace(layout.separator, TAB)
        piece = piece if piece.endswith("\n") else piece + "\n"
        count = piece.count("\n")
        if not piece.strip():
            line += count
        elif grid := _grid(piece, count, separator, layout):
            yield _Block(np.arange(line, line + count), grid, even=True)
            line += count
        else:
            rows, starts = _records(path, piece, text, line, separator, layout.quoted)
            line = starts.pop()
            named = len(layout.header)
            usual = (layout.width, named)
            even = all(len(row) in usual or not "".join(row).strip() for row in rows)
            spanning = [at for at, row in zip(starts, rows, strict=True) if "\n" in "".join(row)]
            yield _Block(np.array(starts, np.int64), _columns(rows, named), even, spanning)


def _columns(rows: list[tuple[str, ...]], named: int) -> list[pa.Array]:
    """Pad short rows. Cells beyond the header become one, or one wide row would pad all others."""
    rows = [row if len(row) <= named else (*row[:named], "".join(row[named:])) for row in rows]
    sizes = np.fromiter(map(len, rows), np.int64, len(rows))
    cells, first = pa.array([*chain.from_iterable(rows), ""], TEXT), sizes.cumsum() - sizes
    places = range(sizes.max(initial=0))
    return [cells.take(np.where(at < sizes, first + at, len(cells) - 1)) for at in places]


def _grid(piece: str, count: int, separator: str, layout: Layout) -> list[pa.Array]:
    """Return the columns, or none unless each of the `count` lines is a row of the usual width."""
    quote = layout.quoted and '"' in piece and '"'
    if quote and ' "' in piece:  # Arrow does not look for a quotation mark behind spaces.
        return []
    names = [str(at) for at in range(layout.width)]
    data = piece.encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, quote_char=quote, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, TEXT)),
        )
    except pa.ArrowInvalid:
        return []
    if table.num_rows != count or "\n" in table.columns[-1][-1].as_py():
        return []
    return [column.combine_chunks() for column in table.columns]


def _records(
    path: Path, piece: str, rest: IO[str], first: int, separator: str, quoted: bool
) -> tuple[list[tuple[str, ...]], list[int]]:
    """Return the rows that begin in `piece` and their lines, followed by the next row's line."""
    lines = io.StringIO(piece).readlines()
    count = len(lines)

    def more() -> Iterator[str]:
        # The last line break makes a quotation that the file leaves open span two lines.
        for line in chain(iter(rest.readline, ""), "\n"):
            lines.append(line)
            yield line

    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))
    reader = csv.reader(
        chain(lines[:], more()),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
    )
    rows, starts, done = [], [], 0
    try:
        for row in reader:
            if reader.line_num > done + 1:
                _check_quoting("".join(lines[done : reader.line_num]), separator)
            if row:
                rows.append(tuple(row))  # which, unlike a list, the garbage collector can skip
                starts.append(first + done)
            if (done := reader.line_num) >= count:
                break
    except csv.Error as error:
        raise DataError(
            f"{path}, line {first + done}: the row cannot be read ({error}); check it for a "
            'quotation mark that is not closed, and write " inside a quoted cell as ""'
        ) from None
    return rows, [*starts, first + done]


def _check_quoting(record: str, separator: str) -> None:
    """A row of several lines must be well quoted, or a stray mark has swallowed other rows."""
    tight = re.sub(rf'" +(?=[{separator}\n]|$)', '"', record)
    list(csv.reader(io.StringIO(tight), delimiter=separator, skipinitialspace=True, strict=True))
