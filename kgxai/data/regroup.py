"""The same graph with its aspects merged into groups."""

from collections.abc import Mapping

import pandas as pd
import torch

from kgxai.core.aspects import WORD, mentioned
from kgxai.data.build import mention_edges, triple_edges
from kgxai.data.source import TRIPLE_COLUMNS
from kgxai.graphs import ASPECT, Edges, Graph, Relation, Vocabulary
from kgxai.graphs.schema import BUILT_IN


def aspect_triples(graph: Graph) -> pd.DataFrame:
    """Return the triples that have an aspect at either end, by people's IDs."""
    found = []
    for relation in _about_aspects(graph):
        edges = graph.edges(relation)
        heads = graph.ids[relation.head].ids[edges.head.numpy()]
        tails = graph.ids[relation.tail].ids[edges.tail.numpy()]
        kinds = {"head_type": relation.head, "relation": relation.name, "tail_type": relation.tail}
        found.append(pd.DataFrame({"head": heads, "tail": tails, **kinds}))
    rows = pd.concat(found, ignore_index=True) if found else pd.DataFrame()
    return rows.reindex(columns=list(TRIPLE_COLUMNS)).astype("str")


def regroup(
    graph: Graph, groups: Vocabulary, group_of: Mapping[str, str], triples: pd.DataFrame
) -> Graph:
    """Return the graph with `groups` as its aspect nodes. It may have been regrouped before.

    `group_of` and `triples` name the original aspects. Triples that become equal count once, and
    one within a group goes. Its relation stays, even without edges, so that every metapath does.
    """
    ids = graph.ids | {ASPECT: groups}
    edges = {r: graph.edges(r) for r in graph.relations[::2] if ASPECT not in (r.head, r.tail)}
    nothing = torch.zeros(0, dtype=torch.long)
    edges |= dict.fromkeys(_about_aspects(graph), Edges(nothing, nothing))
    triples = triples.copy()
    for end in ("head", "tail"):
        moved = triples[f"{end}_type"] == ASPECT
        triples[end] = triples[end].mask(moved, triples[end].map(group_of))
    loops = (triples["head_type"] == triples["tail_type"]) & (triples["head"] == triples["tail"])
    edges |= triple_edges(ids, triples[~loops].drop_duplicates())
    mentions = graph.mentions
    if mentions is not None:
        words = mentioned(graph)
        rows = groups.find(words.map(group_of)).numpy()
        mentions = mentions.assign(**{ASPECT: rows, WORD: words})
        edges |= mention_edges(mentions)
    return Graph(ids.values(), edges, mentions=mentions, metapaths=graph.metapaths)


def _about_aspects(graph: Graph) -> list[Relation]:
    return [r for r in graph.relations[::2] if ASPECT in (r.head, r.tail) and r not in BUILT_IN]
