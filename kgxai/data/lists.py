"""Top-N lists with a row for each user, as a row for each entry."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgxai.data.headers import Wanted
from kgxai.data.typed import is_list
from kgxai.errors import DataError

# The column that gives an entry's place in its list, from 1.
PLACE = "place_in_list"


def spread(table: pa.Table, at: int, wanted: Wanted, name: str) -> tuple[pa.Table, tuple[str, ...]]:
    """Return a row for each entry of the lists in column `at`, and a note of any empty ones.

    Lists of the same lengths, such as scores, are spread with them, and a struct's fields become
    columns.
    """
    sizes = _sizes(table[at])
    rows = np.repeat(np.arange(len(sizes)), sizes)
    columns = [(PLACE, pa.array(np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows] + 1))]
    for place, (called, column) in enumerate(zip(table.column_names, table.columns, strict=True)):
        if not is_list(column.type):
            columns.append((called, column.take(rows)))
        elif (uneven := _sizes(column) != sizes).any():
            if Wanted((), wanted.optional, wanted.columns, wanted.aliases).candidates([called]):
                raise DataError(
                    f"{name}, row {uneven.argmax() + 1}: the lists {table.column_names[at]!r} and "
                    f"{called!r} differ in length; give each item one value"
                )
        elif not pa.types.is_struct((entries := pc.list_flatten(column)).type):
            columns.append((called, entries))
        elif place == at:
            columns += zip((field.name for field in entries.type), entries.flatten(), strict=True)
    empty = int((sizes == 0).sum())
    return (
        pa.Table.from_arrays([column for _, column in columns], [called for called, _ in columns]),
        (f"{name}: rows with an empty list: {empty:,}",) if empty else (),
    )


def _sizes(lists: pa.ChunkedArray) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()
