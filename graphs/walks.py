"""Random walks along a metapath."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgxai.graphs import kernels
from kgxai.graphs.arguments import blocked_rows, node_numbers, relation_numbers
from kgxai.graphs.graph import Graph
from kgxai.graphs.schema import Relation


def random_walks(
    graph: Graph,
    starts: Tensor,
    metapath: Sequence[Relation],
    *,
    seed: int = 0,
    blocked: Tensor | None = None,
) -> Tensor:
    """Return [walks, hops + 1] node numbers, with -1 from a dead end onwards.

    Walk `n` begins at row `starts[n]` of the metapath's first type, and each hop is uniform over
    the neighbours that are not in `blocked[n]`. It may visit a node twice. Its choices are a hash
    of (seed, n, hop), so every device and thread count gives the same walks.
    """
    relations = torch.tensor(relation_numbers(graph, metapath), device=graph.device)
    nodes = node_numbers(graph, metapath[0].head, starts)
    hidden = blocked_rows(graph, blocked, len(nodes))
    backend = kernels.for_device(graph.device)
    return backend.walk(graph.csr, nodes, relations, hidden, kernels.seed_bits(seed)).T
