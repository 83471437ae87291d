"""One table of input as text columns, whether it is a text file, Parquet or a DataFrame."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from pathlib import Path
from typing import NoReturn

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from kgxai.data import typed
from kgxai.data.delimited import read_cells
from kgxai.data.headers import Wanted, name_and_type, quoted, spelling
from kgxai.data.layout import find_layout
from kgxai.data.lists import spread
from kgxai.data.parts import parts_of
from kgxai.errors import DataError, UsageError, unknown

# Arrow-backed text under pandas 2 as well, where "str" would mean Python objects.
_TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


@dataclass(frozen=True)
class Table:
    """Rows as stripped text. The index of `rows` is the line that each begins on.

    Parquet and DataFrames have no lines, so their rows are counted from 1.
    """

    name: str
    rows: pd.DataFrame
    ignored_columns: tuple[str, ...] = ()
    # What a RecBole header declares for a column of `rows`, such as token_seq; "list" for lists.
    types: Mapping[str, str] = field(default_factory=dict)
    # The file's header, its name for each column of `rows`, and the keys of `columns` that applied.
    header: tuple[str, ...] = ()
    called: Mapping[str, str] = field(default_factory=dict)
    mapped: frozenset[str] = frozenset()
    # What was done in reading it, such as which lines were taken for a title.
    notes: tuple[str, ...] = ()
    unit: str = "line"
    # The file of each part, by what was added to its lines to keep the index distinct.
    parts: Mapping[int, str] = field(default_factory=dict)

    def place(self, line: int) -> str:
        start = max((start for start in self.parts if start < line), default=0)
        return f"{self.parts.get(start, self.name)}, {self.unit} {line - start}"

    def refuse(self, bad: pd.Series, column: str, problem: str) -> NoReturn:
        """Raise an error about the first of the `bad` rows."""
        line, others = bad.idxmax(), int(bad.sum()) - 1
        more = f" ({others:,} more rows are like it)" if others else ""
        value = self.rows.at[line, column]
        shown = f"{column} {value[:80]!r}" if value else f"the empty {column}"
        raise DataError(f"{self.place(line)}: {shown} {problem}{more}")

    def remarks(self) -> list[str]:
        """Return what people should know of how the table was read."""
        unused = ", ".join(self.ignored_columns)
        return [*self.notes, *([f"{self.name}: columns not used: {unused}"] if unused else [])]


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    *,
    columns: Mapping[str, str] | None = None,
    header: Sequence[str] | None = None,
    others: bool = False,
    aliases: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """Read the named columns, which the file may also call by their usual other names.

    `columns` maps a name to the file's own, where the file has it; see `require_mapped`.
    `header` names the columns of a file that has no header line; an optional one that no row
    fills is left out. `others` keeps all other columns, by their names in lower case.
    `aliases` replaces the usual other names of a column.
    """
    wanted = Wanted(required, optional, columns or {}, aliases or {}, others)
    return _read_one(path, wanted, "", header)


def table_of(given: Path | pd.DataFrame, wanted: Wanted, name: str) -> Table:
    """Read a file, a folder of parts or a DataFrame. `name` is what messages call a DataFrame."""
    if isinstance(given, pd.DataFrame) or not given.is_dir():
        return _read_one(given, wanted, name)
    tables = [_read_one(path, wanted, name) for path in parts_of(given)]
    require_same_columns(tables)
    frames, parts, start = [], {}, 0
    for table in tables:
        frames.append(table.rows.set_axis(table.rows.index + start))
        parts[start] = table.name
        start += int(table.rows.index.to_numpy().max(initial=0))
    notes = (f"{given}: parts read: {len(tables):,}", *(n for table in tables for n in table.notes))
    return replace(tables[0], name=str(given), rows=pd.concat(frames), parts=parts, notes=notes)


def header_of(path: Path, wanted: Wanted) -> Sequence[str]:
    """Return the names in a file's header without reading its rows."""
    path = parts_of(path)[0] if path.is_dir() else path
    if not typed.is_parquet(path):
        return find_layout(path, wanted).header
    with typed.open_parquet(path) as file:
        return [*file.schema_arrow.names, *typed.stored_ranges(file)]


def require_mapped(
    columns: Mapping[str, str] | None, tables: Iterable[Table], known: Collection[str] = ()
) -> None:
    """Refuse a `--column` that applied to none of the tables, or is not one of the `known`."""
    tables = list(tables)
    for name, own in (columns or {}).items():
        if known and name not in known:
            raise unknown("column", name, known)
        if not any(name in table.mapped for table in tables):
            found = "; ".join(f"{table.name} has {quoted(table.header)}" for table in tables)
            raise UsageError(
                f"--column {name}={own} matches nothing, as no table that takes "
                f"{name.rpartition('.')[2]!r} has a column {own!r} ({found}); "
                "correct it or leave it out"
            )


def require_same_columns(tables: Iterable[Table]) -> None:
    """Refuse tables that are to be joined, unless the same columns were read from each."""
    first, *others = tables
    for table in others:
        if differing := sorted(set(table.rows) ^ set(first.rows)):
            raise DataError(
                f"only one of {first.name} and {table.name} has the column {differing[0]!r}; "
                "give both the same columns"
            )


def _read_one(
    given: Path | pd.DataFrame, wanted: Wanted, name: str, header: Sequence[str] | None = None
) -> Table:
    def read(wanted: Wanted) -> Table:
        if isinstance(given, pd.DataFrame):
            return _read_frame(given, wanted, name)
        if typed.is_parquet(given):
            return _read_parquet(given, wanted)
        return _read_text(given, wanted, header)

    table = read(wanted)
    for column, rival in wanted.rivals(table.header):
        both = read(Wanted([column], ["rival"], {"rival": rival}))
        pairs = both.rows[both.rows["rival"] != ""].drop_duplicates()
        clash = pairs.duplicated(column)
        # Tracks share an artist_id, but no two items share an item_id.
        if spelling(rival) == f"{column}id":
            clash |= pairs.duplicated("rival")
        if clash.any():
            raise DataError(
                f"{both.place(clash.idxmax())}: both {column!r} and {rival!r} could be the "
                f"{column}, and they do not correspond one to one; "
                f"{wanted.choice(column, rival, column)}"
            )
    return table


def _read_text(path: Path, wanted: Wanted, header: Sequence[str] | None = None) -> Table:
    layout = find_layout(path, wanted, header)
    positions = wanted.positions(layout.header, f"{path}, line {layout.header_line}")
    lines, cells, spanning = read_cells(path, layout, list(positions.values()))
    found = dict(zip(positions, cells, strict=True))
    if not layout.header_line:
        found = {n: c for n, c in found.items() if n in wanted.required or _filled(c).any()}
    table = _table(str(path), wanted, layout.header, positions, found, lines)
    notes = []
    if layout.titles:
        skipped = f"line{'s' * (len(layout.titles) > 1)} {', '.join(map(str, layout.titles))}"
        notes.append(f"{path}: taken for a title and skipped: {skipped}")
    if spanning:
        notes.append(
            f"{path}: rows that span several lines, from line {spanning[0]} on, where a stray "
            f"quotation mark would have swallowed other rows: {len(spanning):,}"
        )
    return replace(table, notes=tuple(notes))


def _read_parquet(path: Path, wanted: Wanted) -> Table:
    with typed.open_parquet(path) as file:
        names, ranges = file.schema_arrow.names, typed.stored_ranges(file)
        header = ["" if name.startswith("__index_level_") else name for name in (*names, *ranges)]

        def load(places: Sequence[int]) -> list[pa.ChunkedArray]:
            stored = iter(
                typed.parquet_columns(path, file, [at for at in places if at < len(names)])
            )
            return [
                next(stored)
                if at < len(names)
                else pa.chunked_array([pa.array(ranges[header[at]], pa.int64())])
                for at in places
            ]

        return _typed_table(str(path), wanted, header, load)


def _read_frame(frame: pd.DataFrame, wanted: Wanted, name: str) -> Table:
    levels = [n for n in frame.index.names if n is not None and n not in frame.columns]
    columns = [column for _, column in frame.items()]
    columns += [frame.index.get_level_values(level).to_series() for level in levels]
    header = [str(column) for column in (*frame.columns, *levels)]
    return _typed_table(
        name, wanted, header, lambda places: [typed.frame_column(columns[at]) for at in places]
    )


def _typed_table(
    name: str,
    wanted: Wanted,
    header: Sequence[str],
    load: Callable[[Sequence[int]], list[pa.ChunkedArray]],
) -> Table:
    positions = wanted.positions(header, name)
    arrays = dict(zip(positions, load([*positions.values()]), strict=True))
    if wanted.spread and typed.is_list(arrays[wanted.spread].type):
        whole = pa.Table.from_arrays(load(range(len(header))), list(header))
        entries, notes = spread(whole, positions[wanted.spread], wanted, name)
        once = replace(wanted, spread="")
        table = _typed_table(
            name, once, entries.column_names, lambda at: entries.select(at).columns
        )
        mapped = table.mapped | wanted.mapped(header)
        return replace(table, unit="list entry", mapped=mapped, notes=notes)
    cells, lists = {}, {}
    for column in positions:
        kind = arrays[column].type
        if column in wanted.required and typed.has_lost_digits(arrays[column]):
            raise DataError(
                f"{name}: the column {header[positions[column]]!r} holds floats that are too large "
                "to keep every digit of an ID; load and store it as text or as Int64"
            )
        text = typed.as_text(arrays.pop(column))  # which frees the typed copy
        if column in (*wanted.required, *wanted.optional) and (text is None or typed.is_list(kind)):
            raise DataError(
                f"{name}: the column {header[positions[column]]!r} holds {str(kind)[:80]}, but a "
                f"row must have one {column}, as text or a number; DataFrame.explode spreads lists"
            )
        if text is not None:
            cells[column] = text
        if typed.is_list(kind):
            lists[column] = "list"
    filled = reduce(np.logical_or, map(_filled, cells.values()))
    table = _table(name, wanted, header, positions, cells, np.arange(1, len(filled) + 1))
    # A row is blank only if the columns that were not read are empty too, which is not known.
    rows = table.rows if filled.all() or table.ignored_columns else table.rows[filled]
    return replace(table, rows=rows, types={**table.types, **lists}, unit="row")


def _table(
    name: str,
    wanted: Wanted,
    header: Sequence[str],
    positions: Mapping[str, int],
    cells: Mapping[str, pa.ChunkedArray],
    lines: np.ndarray,
) -> Table:
    parsed = [name_and_type(cell) for cell in header]
    used = {at for column, at in positions.items() if column in cells or column in wanted.optional}
    return Table(
        name,
        pd.DataFrame({n: pd.array(c, _TEXT) for n, c in cells.items()}, lines, copy=False),
        tuple(own for at, (own, _) in enumerate(parsed) if own and at not in used),
        {column: kind for column in cells if (kind := parsed[positions[column]][1])},
        tuple(header),
        {column: parsed[positions[column]][0] for column in cells},
        wanted.mapped(header),
    )


def _filled(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.binary_length(cells).to_numpy() > 0
