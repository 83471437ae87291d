"""Parquet and DataFrame columns as the text that a file of the same data would hold."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgxai.data.files import check_size, open_input, unpacked_name
from kgxai.errors import DataError

TEXT = pa.large_string()
# Joins the members of a list: ASCII's unit separator, which ordinary text does not hold.
LIST_SEPARATOR = "\x1f"
PARQUET_ENDINGS = (".parquet", ".pq")
_BYTES_PER_VALUE = 4


def is_parquet(path: Path) -> bool:
    return any(ending in Path(unpacked_name(path)).suffixes for ending in PARQUET_ENDINGS)


@contextmanager
def open_parquet(path: Path) -> Iterator[pq.ParquetFile]:
    """Open a Parquet file, unless its metadata shows that it would unpack beyond the limits."""
    source: Any = path
    with open_input(path) as stream:
        # pandas users also call a file `.parquet.gz` when only the pages inside it are gzipped.
        with path.open("rb") as stored:
            if stored.read(4) != b"PAR1" and path.suffix.lower() not in PARQUET_ENDINGS:
                source = io.BytesIO(stream.read())
        try:
            metadata = pq.read_metadata(source)
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            parts = [group.column(at) for group in groups for at in range(group.num_columns)]
            size = sum(
                max(p.total_uncompressed_size, _BYTES_PER_VALUE * p.num_values) for p in parts
            )
            check_size(path, size, path.stat().st_size)
            # Text stays in its dictionary until its full size is known.
            leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
            with pq.ParquetFile(source, metadata=metadata, read_dictionary=leaves) as file:
                yield file
        except (pa.ArrowException, ValueError) as error:
            raise DataError(f"{path} cannot be read as Parquet: {error}; export it again") from None


def parquet_columns(
    path: Path, file: pq.ParquetFile, positions: Sequence[int]
) -> list[pa.ChunkedArray]:
    names = [file.schema_arrow.names[at] for at in positions]
    unique = len(set(file.schema_arrow.names)) == len(file.schema_arrow.names)
    table = file.read(names).select(names) if unique else file.read().select(positions)
    size = sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks)
    check_size(path, size, path.stat().st_size)
    return table.columns


def stored_ranges(file: pq.ParquetFile) -> dict[str, range]:
    """Return a named index of consecutive numbers, which pandas stores as metadata alone."""
    indexes = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    ranges = {
        str(index["name"]): range(index["start"], index["stop"], index["step"])
        for index in indexes
        if isinstance(index, dict) and index.get("name")
    }
    return {name: found for name, found in ranges.items() if len(found) == file.metadata.num_rows}


def _text_bytes(array: pa.Array) -> int:
    if pa.types.is_dictionary(array.type) and _is_text(array.type.value_type):
        return pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.flatten()) if is_list(array.type) else 0


def frame_column(column: pd.Series) -> pa.ChunkedArray:
    try:
        if isinstance(column.dtype, pd.PeriodDtype):
            column = column.dt.start_time
        elif isinstance(getattr(column.dtype, "categories", column).dtype, pd.IntervalDtype):
            column = column.astype("string")  # the bands of pandas.cut
        array = pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):  # cells of several types
        array = pa.array([_cell_text(cell) for cell in column], TEXT)
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def _cell_text(cell: object) -> str:
    if isinstance(cell, list | tuple | set | np.ndarray):
        return LIST_SEPARATOR.join(map(_cell_text, cell))
    if pd.isna(cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def has_lost_digits(column: pa.ChunkedArray) -> bool:
    """Whether the column holds floats so large that neighbouring IDs have become one."""
    exact = {pa.float32(): 2**24, pa.float64(): 2**53}.get(column.type)
    return exact is not None and (pc.max(pc.abs(column)).as_py() or 0) >= exact


def is_list(kind: pa.DataType) -> bool:
    types = pa.types
    return types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), TEXT, pa.binary(), pa.large_binary())


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return stripped text with "" for gaps, or None for values that have no text, like maps."""
    try:
        return pa.chunked_array([_as_text(chunk) for chunk in column.chunks], TEXT)
    except pa.ArrowException:
        return None


def _as_text(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_dictionary(kind):
        text = _as_text(array.dictionary).take(array.indices)
    elif is_list(kind):
        sizes = np.asarray(pc.list_value_length(array).fill_null(0))
        lists = pa.LargeListArray.from_arrays(np.r_[0, sizes.cumsum()], _as_text(array.flatten()))
        text = pc.binary_join(lists, pa.scalar(LIST_SEPARATOR, TEXT))
    elif pa.types.is_floating(kind):
        # A gap turns a column of whole numbers into floats; 7.0 is still the ID 7.
        array = array.cast(pa.float32()) if kind == pa.float16() else array
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), 2.0**63))
        digits = pc.if_else(whole, array, None).cast(pa.int64(), safe=False).cast(TEXT)
        text = pc.coalesce(digits, pc.if_else(pc.is_nan(array), None, array).cast(TEXT))
    elif pa.types.is_decimal(kind):
        # Warehouses store whole numbers as decimal(38, 10), in which Arrow writes 0 as 0E-10.
        text = pc.replace_substring_regex(array.cast(TEXT), r"\.0+$|^(0)E-\d+$", r"\1")
    elif pa.types.is_timestamp(kind):
        text = array.cast(pa.timestamp(kind.unit)).cast(TEXT)  # Arrow holds zoned times as UTC.
    elif getattr(kind, "extension_name", "") == "arrow.uuid":
        text = pa.array([_cell_text(cell) for cell in array.to_pylist()], TEXT)
    else:
        text = pc.utf8_trim_whitespace(array.cast(TEXT))
    return text.fill_null("")
