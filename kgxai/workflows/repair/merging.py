"""Two masked nodes are one reason if a path runs through both, even one that the teacher spurns."""

import networkx as nx
import torch
from torch.nn.functional import pad

from kgxai.core.reasons import PathReasons
from kgxai.graphs import Graph, sample_paths
from kgxai.workflows.repair.goal import MOST_MASKED, Fix, Goal

_MOST_PATHS = 50_000  # of the pair, that are looked through


def merged(graph: Graph, goal: Goal, fix: Fix) -> Fix:
    """Return the same mask in as few reasons as a maximum matching of its nodes allows."""
    own, masked = fix.reasons, fix.nodes[fix.nodes >= 0].unique()
    assert isinstance(own, PathReasons)
    size = int(own.present.sum())
    if len(masked) > 2 * size - 2:
        return fix
    sample = sample_paths(graph, goal.user, goal.item, _MOST_PATHS)
    # The teacher's paths come first, so they stand for the nodes that stay single.
    nodes = torch.cat([own.nodes[own.present], sample.nodes])
    relations = torch.cat([own.relations[own.present], sample.relations])
    inner = PathReasons(nodes, relations, own.weights).interior
    hidden = inner.masked_fill(~torch.isin(inner, masked), -1)

    links = nx.Graph()
    for row in (hidden >= 0).all(1).nonzero()[:, 0].flip(0).tolist():
        links.add_edge(*hidden[row].tolist(), row=row)
    pairs = sorted(links.edges[pair]["row"] for pair in nx.max_weight_matching(links))
    single = masked[~torch.isin(masked, hidden[pairs])]
    rows = pairs + (hidden[:size, :, None] == single).any(1).byte().argmax(0).tolist()
    if len(rows) >= size:
        return fix

    hidden, more = hidden[rows], (0, 0, 0, MOST_MASKED - len(rows))
    # A reason weighs what the heaviest of the teacher's paths that it cuts does.
    weights = torch.stack([own.weights[own.using(mask[None])].max() for mask in hidden])
    reasons = PathReasons(
        pad(nodes[None, rows].long(), more, value=-1),
        pad(relations[None, rows].long(), more, value=-1),
        pad(weights[None], more[2:]),
    )
    return Fix(reasons, pad(hidden[None], more, value=-1))
