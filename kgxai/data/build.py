"""Building the heterograph from a source. Only training data reaches it."""

from collections import defaultdict

import numpy as np
import pandas as pd
import torch

from kgxai.core.dataset import Dataset
from kgxai.data.filters import core_members, filter_pairs
from kgxai.data.mentions import COLUMNS, Extractor, training_mentions
from kgxai.data.pairs import TEST, TRAIN, VALID, Pairs, distinct_pairs
from kgxai.data.settings import BuildSettings
from kgxai.data.side import check_overlap, clean_names, clean_triples, entities_of
from kgxai.data.source import PARTS, Source
from kgxai.data.split import split_pairs
from kgxai.data.summary import Ledger, Summary
from kgxai.data.texts import HeldOutReader, texts_of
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


def build_dataset(
    source: Source,
    settings: BuildSettings | None = None,
    seed: int = 0,
    extractor: Extractor | None = None,
    reader: HeldOutReader | None = None,
) -> tuple[Dataset, Summary]:
    """Filter, split and build. `extractor` finds mentions in the text of training reviews.

    `reader` then finds the same aspects in held-out reviews, to rate generated sentences against.
    """
    settings = settings or BuildSettings()
    settings.check_against(source)
    ledger = Ledger(list(source.dropped), list(source.notes))
    if settings.resplit and "split" in source.interactions:
        source = source.without_split()
        ledger.notes.append("the split that came with the data was ignored, as resplit is set")
    pairs = distinct_pairs(source.interactions, settings.order == "rows", ledger)
    pairs, how = split_pairs(filter_pairs(pairs, settings, ledger), settings, seed)
    triples = clean_triples(source, core_members(pairs, settings), ledger)
    check_overlap(source, pairs.ids)
    # Last, as reading reviews can take minutes.
    mentions = training_mentions(source, pairs, extractor, ledger)

    ids: dict[str, list[pd.Series]] = defaultdict(list)
    for kind, found in pairs.ids.items():
        ids[kind].append(found[pairs.degrees(kind, pairs.part == TRAIN) > 0].to_series())
    if len(mentions):
        ids[ASPECT].append(mentions[ASPECT])
    for kind, entities in entities_of(triples).groupby("type"):
        ids[kind].append(entities["id"])
    # Sorted IDs make the graph independent of the order of the rows.
    known = {kind: pd.Index(pd.concat(parts).unique()).sort_values() for kind, parts in ids.items()}
    names = clean_names(source, known, ledger)
    vocabularies = {kind: Vocabulary(kind, known[kind], names.get(kind)) for kind in known}

    graph = _assemble(vocabularies, pairs, mentions[COLUMNS], triples)
    chosen = [
        m for text in settings.metapaths or source.metapaths for m in parse_metapath(graph, text)
    ]
    graph = graph.with_metapaths(list(dict.fromkeys(chosen)) or derive_metapaths(graph))
    dataset = Dataset(
        graph,
        {"valid": pairs.rows_of(VALID), "test": pairs.rows_of(TEST)},
        settings.verb or source.verb,
        texts_of(source, pairs, mentions, reader),
    )
    _note_gaps(graph, pairs, ledger)
    return dataset, Summary(
        source=source.description,
        users=graph.num_users,
        items=graph.num_items,
        aspects=graph.num_aspects,
        mentions=len(mentions),
        triples=graph.num_triples,
        entities={k: len(v) for k, v in graph.ids.items() if k not in (USER, ITEM, ASPECT)},
        interactions={name: int((pairs.part == n).sum()) for n, name in enumerate(PARTS)},
        split=how,
        metapaths=[metapath_text(metapath) for metapath in graph.metapaths],
        dropped=ledger.dropped,
        notes=ledger.notes,
        warnings=ledger.warnings,
        fingerprint=dataset.fingerprint,
    )


def _assemble(
    ids: dict[str, Vocabulary], pairs: Pairs, mentions: pd.DataFrame, triples: pd.DataFrame
) -> Graph:
    found = {INTERACT: _interactions(ids, pairs)} | triple_edges(ids, triples)
    if not len(mentions):
        return Graph(ids.values(), found)
    numbered = {kind: ids[kind].find(mentions[kind]).numpy() for kind in (USER, ITEM, ASPECT)}
    mentions = mentions.assign(**numbered)
    return Graph(ids.values(), found | mention_edges(mentions), mentions=mentions)


def triple_edges(ids: dict[str, Vocabulary], triples: pd.DataFrame) -> dict[Relation, Edges]:
    found = {}
    for key, rows in triples.groupby(["head_type", "relation", "tail_type"]):
        relation = Relation(*key)
        heads, tails = ids[relation.head].find(rows["head"]), ids[relation.tail].find(rows["tail"])
        found[relation] = Edges(heads, tails)
    return found


def mention_edges(mentions: pd.DataFrame) -> dict[Relation, Edges]:
    """Sum the rows of `Graph.mentions` for each user and aspect, and for each item and aspect."""
    found = {}
    for relation in (MENTIONS, DESCRIBED_BY):
        sums = mentions.groupby([relation.head, ASPECT], as_index=False).agg(
            count=("sentiment", "size"), sentiment=("sentiment", "sum")
        )
        heads, tails = (torch.tensor(sums[kind].to_numpy()) for kind in (relation.head, ASPECT))
        data = {n: torch.tensor(sums[n].to_numpy("float32")) for n in ("count", "sentiment")}
        found[relation] = Edges(heads, tails, data)
    return found


def _interactions(ids: dict[str, Vocabulary], pairs: Pairs) -> Edges:
    train = pairs.part == TRAIN
    users, items = (
        ids[kind].find(pairs.ids[kind]).int()[pairs.codes[kind][train]] for kind in (USER, ITEM)
    )
    if "rating" not in pairs.table:
        return Edges(users, items)
    ratings = pairs.column("rating", train).astype(np.float32)
    return Edges(users, items, {"rating": torch.from_numpy(ratings)})


def _note_gaps(graph: Graph, pairs: Pairs, ledger: Ledger) -> None:
    held_out = (pairs.part == VALID) | (pairs.part == TEST)
    for kind, fate in ((USER, "who cannot be evaluated"), (ITEM, "which count as misses")):
        absent = graph.ids[kind].find(pairs.ids[kind][pairs.degrees(kind, held_out) > 0]) < 0
        what = f"{kind}s only in held-out rows, so not in the graph, {fate}"
        ledger.note(int(absent.sum()), what)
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
