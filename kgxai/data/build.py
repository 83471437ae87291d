"""Building the heterograph from a source. Only training data reaches it."""

from collections import defaultdict
from typing import Annotated, Literal

import pandas as pd
import torch
from pydantic import BeforeValidator, Field, NonNegativeFloat, field_validator

from kgxai.core.dataset import Dataset
from kgxai.core.settings import Settings
from kgxai.data.side import clean_names, clean_triples, entities_of, training_mentions
from kgxai.data.source import Source
from kgxai.data.split import PARTS, split_interactions
from kgxai.data.summary import Ledger, Summary
from kgxai.errors import UsageError
from kgxai.graphs import (
    ASPECT,
    DESCRIBED_BY,
    INTERACT,
    ITEM,
    MENTIONS,
    USER,
    Edges,
    Graph,
    Relation,
    Vocabulary,
    derive_metapaths,
    metapath_text,
    parse_metapath,
)

_Metapaths = Annotated[
    tuple[str, ...], BeforeValidator(lambda v: v.split(";") if isinstance(v, str) else v)
]


class BuildSettings(Settings):
    test: NonNegativeFloat = Field(0.1, description="each user's test share, or count if 1 or more")
    valid: NonNegativeFloat = Field(0.1, description="the same, for validation")
    order: Literal["time", "rows"] = Field(
        "time", description="what is held out: the latest by `time`, or each user's last `rows`"
    )
    metapaths: _Metapaths = Field((), description="metapaths to use in place of the derived ones")
    verb: str = Field("", description='the verb in "Because you … X"')

    @field_validator("test", "valid")
    @classmethod
    def _share_or_count(cls, amount: float) -> float:
        if amount > 1 and not amount.is_integer():
            raise ValueError("give a share below 1 or a whole number")
        return amount


def build_dataset(
    source: Source, settings: BuildSettings | None = None, seed: int = 0
) -> tuple[Dataset, Summary]:
    settings = settings or BuildSettings()
    marked = set(source.interactions["split"].unique() if "split" in source.interactions else ())
    for part, decided in (("test", bool(marked)), ("valid", "valid" in marked)):
        if decided and part in settings.model_fields_set:
            raise UsageError(
                f"the setting `{part}` cannot apply, as the split column of "
                f"{source.file('interactions')} decides that part; remove the setting or the column"
            )
    ledger = Ledger(list(source.dropped), list(source.notes))
    given, in_order = source.interactions.reset_index(drop=True), settings.order == "rows"
    rows, how = split_interactions(given, settings.valid, settings.test, in_order, seed, ledger)
    train, valid, test = (
        rows[rows.split == part].drop(columns="split").reset_index(drop=True) for part in PARTS
    )
    mentions = training_mentions(source, rows, ledger)
    triples = clean_triples(source, ledger)

    ids: dict[str, list[pd.Series]] = defaultdict(list, {USER: [train[USER]], ITEM: [train[ITEM]]})
    if len(mentions):
        ids[ASPECT].append(mentions[ASPECT])
    for kind, entities in entities_of(triples).groupby("type"):
        ids[kind].append(entities["id"])
    # Sorted IDs make the graph independent of the order of the rows.
    known = {kind: pd.Index(pd.concat(parts).unique()).sort_values() for kind, parts in ids.items()}
    names = clean_names(source, known, ledger)
    vocabularies = {kind: Vocabulary(kind, known[kind], names.get(kind)) for kind in known}

    graph = _assemble(vocabularies, train, mentions, triples)
    chosen = [
        m for text in settings.metapaths or source.metapaths for m in parse_metapath(graph, text)
    ]
    graph = graph.with_metapaths(list(dict.fromkeys(chosen)) or derive_metapaths(graph))
    dataset = Dataset(graph, {"valid": valid, "test": test}, settings.verb or source.verb)
    _note_gaps(graph, pd.concat([valid, test]), ledger)
    return dataset, Summary(
        source=source.description,
        users=graph.num_users,
        items=graph.num_items,
        aspects=graph.num_aspects,
        mentions=len(mentions),
        triples=graph.num_triples,
        entities={k: len(v) for k, v in graph.ids.items() if k not in (USER, ITEM, ASPECT)},
        interactions={"train": len(train), "valid": len(valid), "test": len(test)},
        split=how,
        metapaths=[metapath_text(metapath) for metapath in graph.metapaths],
        dropped=ledger.dropped,
        notes=ledger.notes,
        fingerprint=dataset.fingerprint,
    )


def _assemble(
    ids: dict[str, Vocabulary], train: pd.DataFrame, mentions: pd.DataFrame, triples: pd.DataFrame
) -> Graph:
    def edges(relation: Relation, heads: pd.Series, tails: pd.Series, data: pd.DataFrame) -> Edges:
        values = {name: torch.tensor(data[name].to_numpy("float32")) for name in data}
        return Edges(ids[relation.head].find(heads), ids[relation.tail].find(tails), values)

    found = {INTERACT: edges(INTERACT, train[USER], train[ITEM], train.filter(["rating"]))}
    for key, rows in triples.groupby(["head_type", "relation", "tail_type"]):
        found[Relation(*key)] = edges(Relation(*key), rows["head"], rows["tail"], rows[[]])
    if not len(mentions):
        return Graph(ids.values(), found)
    for relation in (MENTIONS, DESCRIBED_BY):
        sums = mentions.groupby([relation.head, ASPECT], as_index=False).agg(
            count=("sentiment", "size"), sentiment=("sentiment", "sum")
        )
        data = sums[["count", "sentiment"]]
        found[relation] = edges(relation, sums[relation.head], sums[ASPECT], data)
    numbered = {kind: ids[kind].find(mentions[kind]).numpy() for kind in (USER, ITEM, ASPECT)}
    return Graph(ids.values(), found, mentions=mentions.assign(**numbered))


def _note_gaps(graph: Graph, held_out: pd.DataFrame, ledger: Ledger) -> None:
    for kind, fate in ((USER, "who cannot be evaluated"), (ITEM, "which count as misses")):
        absent = (graph.ids[kind].find(held_out[kind].unique()) < 0).sum()
        ledger.note(int(absent), f"{kind}s only in held-out rows, so not in the graph, {fate}")
    items = torch.arange(graph.num_items) + graph.start[ITEM]
    linked = {
        relation: graph.csr.degrees(items, graph.number(relation)) > 0
        for relation in graph.relations
        if relation.head == ITEM
    }
    ledger.note(
        int((~linked.pop(INTERACT.reverse)).sum()), "items kept with no training interaction"
    )
    described = sum(linked.values(), torch.zeros_like(items)) > 0
    ledger.note(int((~described).sum()), "items kept with no triple or aspect")
