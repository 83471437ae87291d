"""A knowledge graph of untyped entities, some of which are the items."""

import pandas as pd

from kgxai.data.columns import require_filled
from kgxai.data.ids import require_ids, require_same_spelling
from kgxai.data.side import require_own_relations
from kgxai.data.source import TRIPLE_COLUMNS
from kgxai.data.summary import Ledger
from kgxai.data.tables import Table
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

ENTITY = "entity"
FACT = ("head", "relation", "tail")


def linked_triples(facts: Table, links: Table, ledger: Ledger) -> pd.DataFrame:
    """Return the triples, with each entity that `links` gives to an item replaced by that item.

    Items that share an entity, such as two editions of a film, each get its triples.
    """
    require_filled(facts, *FACT)
    require_ids(links, ITEM, ENTITY)
    require_own_relations(facts)

    pairs = links.rows[[ITEM, ENTITY]].drop_duplicates()
    rows = facts.rows[list(FACT)]
    entities = pd.concat([rows["head"], rows["tail"]])
    require_same_spelling(entities, pairs[ENTITY], facts.name, links.name, ENTITY)
    for end in ("head", "tail"):
        rows = rows.merge(pairs, how="left", left_on=end, right_on=ENTITY)
        rows[f"{end}_type"] = rows[ITEM].notna().map({True: ITEM, False: ENTITY})
        rows[end] = rows[ITEM].fillna(rows[end])
        rows = rows.drop(columns=[ITEM, ENTITY])
    if not (rows[["head_type", "tail_type"]] == ITEM).any(axis=None):
        raise DataError(
            f"no entity in {facts.name} (such as {facts.rows['head'].iloc[0]!r}) is that of an "
            f"item in {links.name} (such as {pairs[ENTITY].iloc[0]!r}); "
            "check that the files belong together"
        )
    ledger.note(len(rows) - len(facts.rows), "triples added for items that share one entity")
    return rows[list(TRIPLE_COLUMNS)]


def numbered_triples(
    facts: Table, items: pd.Series, file: str, ledger: Ledger, relations: pd.Series | None = None
) -> pd.DataFrame:
    """Return the triples of a graph in which the `items` of `file` keep their own numbers.

    `relations` has a name for each relation's number.
    """
    for end in ("head", "tail"):
        if (bad := ~facts.rows[end].str.fullmatch("[0-9]+")).any():
            facts.refuse(bad, end, "is not an entity's number; correct or remove the row")
    given = facts.rows.relation
    names = given.mask(given.str.isdigit(), "relation_" + given)
    if relations is not None:
        names = given.map(relations).fillna(names)
    links = pd.DataFrame(dict.fromkeys((ITEM, ENTITY), items.unique()))
    named = Table(facts.name, facts.rows.assign(relation=names))
    return linked_triples(named, Table(file, links), ledger)


def note_linked(interactions: pd.DataFrame, links: Table, ledger: Ledger) -> None:
    """Give the counts that tools report which leave out the items with no entity."""
    linked = interactions[pd.Index(links.rows[ITEM].unique()).get_indexer(interactions[ITEM]) >= 0]
    if len(linked) < len(interactions):
        ledger.notes.append(
            f"{links.name} gives an entity to {linked[ITEM].nunique():,} of the "
            f"{interactions[ITEM].nunique():,} items, which have {len(linked):,} rows of "
            f"{linked[USER].nunique():,} users; the other items are kept without one"
        )
