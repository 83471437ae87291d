"""Fitting triples and names to the interactions."""

from collections.abc import Mapping

import pandas as pd

from kgxai.data.ids import require_same_spelling
from kgxai.data.source import TRIPLE_COLUMNS, Source
from kgxai.data.summary import Ledger
from kgxai.data.tables import Table
from kgxai.errors import DataError
from kgxai.graphs import ASPECT, ITEM, USER
from kgxai.graphs.schema import BUILT_IN, REVERSE_PREFIX


def require_own_relations(table: Table) -> None:
    bare = table.rows.relation.str.removeprefix(REVERSE_PREFIX)
    reserved = bare.isin(["", *(r.name for r in BUILT_IN)]) | bare.str.startswith(REVERSE_PREFIX)
    if reserved.any():
        table.refuse(reserved, "relation", "is a name that kgxai uses itself; rename it")


def clean_triples(source: Source, core: Mapping[str, pd.Index], ledger: Ledger) -> pd.DataFrame:
    """Return the distinct triples, with each `rev_x` turned round into an `x`.

    Of the types in `core` only those IDs stay, or a triple would bring a filtered item back.
    """
    if source.triples is None:
        return pd.DataFrame(columns=TRIPLE_COLUMNS)
    rows = source.triples[list(TRIPLE_COLUMNS)].reset_index(drop=True)
    backwards = rows.relation.str.startswith(REVERSE_PREFIX)
    ledger.note(backwards.sum(), f"triples named {REVERSE_PREFIX}…, which were turned round")
    swap = {"head_type": "tail_type", "head": "tail", "tail_type": "head_type", "tail": "head"}
    rows = pd.concat([rows[~backwards], rows[backwards].rename(columns=swap)])
    rows["relation"] = rows.relation.str.removeprefix(REVERSE_PREFIX)

    loops = (rows.head_type == rows.tail_type) & (rows["head"] == rows["tail"])
    repeated = rows.duplicated() & ~loops
    ledger.drop("triples", loops.sum(), "join a node to itself")
    ledger.drop("triples", repeated.sum(), "repeat another triple")
    rows = rows[~loops & ~repeated]
    for kind, members in core.items():
        outside = (rows.head_type == kind) & (members.get_indexer(rows["head"]) < 0)
        outside |= (rows.tail_type == kind) & (members.get_indexer(rows["tail"]) < 0)
        ledger.drop("triples", outside.sum(), f"are about {kind}s outside the k-core")
        rows = rows[~outside]
    return rows


def entities_of(triples: pd.DataFrame) -> pd.DataFrame:
    """Return the type and ID of each distinct end of the triples."""
    ends = [
        triples[[f"{end}_type", end]].set_axis(["type", "id"], axis=1) for end in ("head", "tail")
    ]
    return pd.concat(ends).drop_duplicates(ignore_index=True)


def clean_names(
    source: Source, ids: Mapping[str, pd.Index], ledger: Ledger
) -> dict[str, pd.Series]:
    """Return a name for each ID of the types that have any. An ID stands in for a missing name."""
    if source.names is None:
        return {}
    rows = source.names[source.names["name"] != ""]
    ledger.drop("names", len(source.names) - len(rows), "have an empty name")
    distinct = rows.drop_duplicates(["type", "id"])
    ledger.drop("names", len(rows) - len(distinct), "name a node again; the first name counts")
    names, used = {}, 0
    for kind, given in distinct.groupby("type"):
        if kind in ids:
            found = given.set_index("id")["name"].reindex(ids[kind])
            names[kind], used = found.fillna(ids[kind].to_series()), used + found.count()
    ledger.drop("names", len(distinct) - used, "name something that is not in the graph")
    return names


def check_overlap(source: Source, ids: Mapping[str, pd.Index]) -> None:
    """Refuse a side table whose users, or whose items, are not spelt as in the interactions."""
    typed = {}
    if source.triples is not None and len(source.triples):
        typed["triples"] = entities_of(source.triples)
        if not (types := typed["triples"]["type"]).isin([USER, ITEM, ASPECT]).any():
            raise DataError(
                f"{source.file('triples')} has no head_type or tail_type 'item' (found "
                f"{', '.join(map(repr, types.unique()[:8]))}); give items the type 'item'"
            )
    if source.names is not None:
        typed["names"] = source.names[source.names["name"] != ""]
    for kind, known in ids.items():
        found = {
            table: rows[kind]
            for table, rows in (("aspects", source.aspects), ("reviews", source.reviews))
            if rows is not None
        }
        found |= {table: rows["id"][rows["type"] == kind] for table, rows in typed.items()}
        for table, theirs in found.items():
            names = source.file(table), source.file("interactions")
            require_same_spelling(theirs, known, *names, kind)
            if len(theirs) and not (known.get_indexer(theirs) >= 0).any():
                raise DataError(
                    f"no {kind} in {source.file(table)} (such as {theirs.iloc[0]!r}) is in "
                    f"{source.file('interactions')} (such as "
                    f"{source.interactions[kind].iloc[0]!r}); check that the files belong "
                    "together, and that both columns hold the same kind of ID"
                )
