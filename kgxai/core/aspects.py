"""From training reviews: how much a user attends to an aspect, and how good an item is at it."""

import torch
from torch import Tensor

from kgxai.graphs import ASPECT, DESCRIBED_BY, MENTIONS, Graph
from kgxai.graphs.messages import Links

# N: the top of the scale on which attention, quality and ratings lie.
TOP_RATING = 5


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
