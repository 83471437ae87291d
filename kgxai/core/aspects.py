"""From training reviews: how much a user attends to an aspect, and how good an item is at it."""

import pandas as pd
import torch
from torch import Tensor

from kgxai.graphs import ASPECT, DESCRIBED_BY, MENTIONS, Graph
from kgxai.graphs.messages import Links

# N: the top of the scale on which attention, quality and ratings lie.
TOP_RATING = 5

# Where aspect nodes are concepts: the column of `graph.mentions` with the original aspect's ID.
WORD = "word"


def mentioned(graph: Graph) -> pd.Series:
    """Return the original aspect's ID for each mention."""
    if graph.mentions is None:
        return pd.Series([], dtype="str")
    if WORD in graph.mentions:
        return graph.mentions[WORD]
    return pd.Series(graph.ids[ASPECT].ids[graph.mentions[ASPECT]], graph.mentions.index)


def members(graph: Graph) -> list[list[str]]:
    """Return, by aspect row, the IDs of the original aspects that it stands for, commonest first.

    Only those that a review mentions are listed. Any other node stands for itself.
    """
    found: list[list[str]] = [[] for _ in range(graph.num_aspects)]
    if graph.mentions is not None and WORD in graph.mentions:
        counts = graph.mentions.groupby([ASPECT, WORD]).size()
        for row, word in counts.sort_values(ascending=False, kind="stable").index:
            found[row].append(word)
    return [words or [graph.ids[ASPECT].ids[row]] for row, words in enumerate(found)]


def attention(graph: Graph) -> Links:
    """X_ua = 1 + (N - 1)·(2σ(t) - 1), where the user mentioned the aspect t > 0 times."""
    counts = graph.edges(MENTIONS).data["count"]
    return Links.of(graph, MENTIONS, 1 + (TOP_RATING - 1) * (2 * counts.sigmoid() - 1))


def quality(graph: Graph) -> Links:
    """Y_ia = 1 + (N - 1)·σ(S), where the item's mentions of the aspect have sentiments of sum S."""
    sums = graph.edges(DESCRIBED_BY).data["sentiment"]
    return Links.of(graph, DESCRIBED_BY, 1 + (TOP_RATING - 1) * sums.sigmoid())


def aspect_columns(graph: Graph, nodes: Tensor) -> Tensor:
    """Turn rows of node numbers into rows of aspects, in any order.

    Padding, other nodes and repeats become `graph.num_aspects`, one past the last aspect.
    """
    columns = (nodes - graph.start[ASPECT]).long()
    fit = (nodes >= 0) & (columns >= 0) & (columns < graph.num_aspects)
    columns = columns.masked_fill(~fit, graph.num_aspects)
    if columns.shape[-1] > 1:
        columns = columns.sort().values
        columns[..., 1:].masked_fill_(columns[..., 1:] == columns[..., :-1], graph.num_aspects)
    return columns


def open_aspects(graph: Graph, blocked: Tensor) -> Tensor:
    """Return [rows, aspects]: whether an aspect is missing from that row of `blocked` nodes."""
    table = torch.ones((len(blocked), graph.num_aspects + 1), dtype=torch.bool, device=graph.device)
    return table.scatter_(1, aspect_columns(graph, blocked), False)[:, :-1]
