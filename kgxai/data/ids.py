"""Refusing IDs that an export has damaged, in one table or between two."""

from collections.abc import Collection

import pandas as pd

from kgxai.data.columns import require_filled
from kgxai.data.tables import Table
from kgxai.data.typed import LIST_SEPARATOR
from kgxai.errors import DataError

_DAMAGED = {
    r"(?s:.*\n.*)": "runs over several lines; remove the stray quotation marks",
    r"\\N|NULL|null|<NA>": "stands for a missing value; fill in the ID",
    r"\d(?:[.,]\d+)?[eE]\+\d+": (
        "was saved as a number with an exponent, which loses digits and merges IDs; "
        "export the column again as text"
    ),
    rf"\[.*[, ].*\]|.*{LIST_SEPARATOR}.*": "is a list; give each of its members a row",
}
# Each way in which two files come to spell one ID differently, and its cause and fix.
_SPELLINGS = {
    "a trailing .0": "one file holds its IDs as floats; export them as integers or text",
    "leading zeros": "one file has lost its zeros; export its IDs as text",
    "letter case": "write the IDs in the same case in both",
}
# Of one table's unmatched IDs. Fewer may resemble the other's by chance.
_SUBSTANTIAL = 0.25


def require_ids(table: Table, *columns: str) -> None:
    """Refuse an empty cell, or one that cannot be the ID that was meant."""
    require_filled(table, *columns)
    for column in columns:
        distinct = pd.Series(table.rows[column].unique())
        for pattern, problem in _DAMAGED.items():
            if (bad := distinct.str.fullmatch(f"(?:{pattern})")).any():
                table.refuse(table.rows[column].isin(distinct[bad]), column, problem)


def require_same_spelling(
    ids: Collection[str], other_ids: Collection[str], name: str, other_name: str, kind: str = "ID"
) -> None:
    """Refuse two tables whose unmatched IDs differ only in zeros, a trailing .0 or letter case.

    The IDs may repeat. `name` and `other_name` are the tables', and `kind` is what an ID is of.
    """
    ours, theirs = (_distinct(given) for given in (ids, other_ids))
    only = [ours[theirs.get_indexer(ours) < 0], theirs[ours.get_indexer(theirs) < 0]]
    if not (fewest := min(map(len, only))):
        return
    left, right = (pd.DataFrame({"id": own, "key": _loose(own)}) for own in only)
    near = left.drop_duplicates("key").merge(right.drop_duplicates("key"), on="key")
    for every in (ours, theirs):
        if len(near) >= _SUBSTANTIAL * fewest:
            # A table that has both 007 and 7 shows that they are two IDs.
            keys = _loose(every)
            near = near[keys[keys.duplicated()].unique().get_indexer(near["key"]) < 0]
    if len(near) < _SUBSTANTIAL * fewest:
        return
    one, other = near["id_x"].iloc[0], near["id_y"].iloc[0]
    differing = (("." in one) != ("." in other), len(one) != len(other), True)
    cause = list(_SPELLINGS)[differing.index(True)]
    raise DataError(
        f"{name} has the {kind} {one!r} where {other_name} has {other!r}, and IDs are compared as "
        f"text, so these would be two ({len(near):,} such cases); they differ in {cause}: "
        f"{_SPELLINGS[cause]}"
    )


def _distinct(ids: Collection[str]) -> pd.Index:
    return pd.Index(list(ids) if isinstance(ids, set | frozenset) else ids, dtype="str").unique()


def _loose(ids: pd.Index) -> pd.Index:
    return ids.str.lower().str.replace(r"^(\d+)\.0+$", r"\1", regex=True).str.lstrip("0")
