"""Fitting the side tables (aspects, triples, names) to the interactions."""

from collections.abc import Mapping

import pandas as pd

from kgxai.data.source import TRIPLE_COLUMNS, Source
from kgxai.data.summary import Ledger
from kgxai.errors import DataError
from kgxai.graphs import ASPECT, ITEM, USER
from kgxai.graphs.schema import REVERSE_PREFIX

_MENTION_COLUMNS = [USER, ITEM, ASPECT, "sentiment", "opinion", "sentence"]


def training_mentions(source: Source, interactions: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Return the mentions in reviews of training pairs. Repeated rows all count."""
    if source.aspects is None:
        return pd.DataFrame(columns=_MENTION_COLUMNS)
    for kind in (USER, ITEM):
        _require_overlap(source, "aspects", kind, source.aspects[kind])
    rows = source.aspects.reindex(columns=_MENTION_COLUMNS, fill_value="")
    part = rows.merge(interactions[[USER, ITEM, "split"]], how="left").split.set_axis(rows.index)
    ledger.drop("aspects", part.isna().sum(), "are about a user and item with no interaction")
    ledger.drop("aspects", part.isin(["valid", "test"]).sum(), "come from held-out reviews")
    return rows[part == "train"].sort_values(_MENTION_COLUMNS, ignore_index=True)


def clean_triples(source: Source, ledger: Ledger) -> pd.DataFrame:
    """Return the distinct triples, with each `rev_x` turned round into an `x`."""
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
    entities = entities_of(rows)
    if not entities["type"].isin([USER, ITEM, ASPECT]).any():
        raise DataError(
            f"{source.file('triples')} has no head_type or tail_type 'item' (found "
            f"{', '.join(map(repr, entities['type'].unique()[:8]))}); give items the type 'item'"
        )
    for kind in (USER, ITEM):
        _require_overlap(source, "triples", kind, entities["id"][entities["type"] == kind])
    return rows[~loops & ~repeated]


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
        if kind in (USER, ITEM):
            _require_overlap(source, "names", kind, given["id"])
        if kind in ids:
            found = given.set_index("id")["name"].reindex(ids[kind])
            names[kind], used = found.fillna(ids[kind].to_series()), used + found.count()
    ledger.drop("names", len(distinct) - used, "name something that is not in the graph")
    return names


def _require_overlap(source: Source, table: str, kind: str, ids: pd.Series) -> None:
    theirs = source.interactions[kind]
    if len(ids) and not (pd.Index(theirs.unique()).get_indexer(ids) >= 0).any():
        raise DataError(
            f"no {kind} in {source.file(table)} (such as {ids.iloc[0]!r}) is in "
            f"{source.file('interactions')} (such as {theirs.iloc[0]!r}); IDs are compared as "
            "text, so check that both files keep their leading zeros and letter case"
        )
