"""Which of a pair's many paths to give as its reason."""

import torch
from torch import Tensor

from kgxai.core.runtime import fixed_order
from kgxai.graphs import ITEM, Graph, PathSet
from kgxai.graphs.csr import expand
from kgxai.graphs.segments import segment_logsumexp, segment_max, segment_softmax


def reason_weights(paths: PathSet, scores: Tensor, penalties: Tensor, usage: Tensor) -> Tensor:
    """Return log-weights that choose a metapath first, and then a path along it.

    A metapath weighs its share of this pair's score × its `usage` over all pairs. Its best path,
    by `node_credit` + `penalties`, gets that weight, and the others get less in proportion.
    Compared directly, a lone path would beat each of the thousand that together carry the score.
    """
    pair, _ = expand(paths.counts)
    # Paths are ordered by pair and metapath, so each such cell is one run.
    sizes = (pair * len(usage) + paths.metapaths).unique_consecutive(return_counts=True)[1]
    cell, credit = expand(sizes)[0], node_credit(paths, scores) + penalties
    metapath = segment_logsumexp(scores, sizes)[cell] + usage.log()[paths.metapaths]
    return metapath + (credit - segment_max(credit, sizes)[cell])


def node_credit(paths: PathSet, scores: Tensor) -> Tensor:
    """Return log(share of the pair's score through a path's first inner node × through its last).

    A mask hides nodes, and with them every path that they are on. So a path matters as much as its
    nodes do, and a sample tells their shares far better than it tells a single path's.
    """
    shares = segment_softmax(scores.double(), paths.counts)
    first, last = (total_by(group, shares) for group in node_groups(paths))
    return (first * last).clamp(min=torch.finfo(torch.double).tiny).log().float()


def node_groups(paths: PathSet) -> tuple[Tensor, Tensor]:
    """Number each pair's paths by their first inner node, and by their last hop."""
    pair, _ = expand(paths.counts)

    def by(*keys: Tensor) -> Tensor:
        group = pair
        for key in keys:
            group = (group << 32 | key).unique(return_inverse=True)[1]
        return group

    return by(paths.nodes[:, 1]), by(*last_hop(paths))


def total_by(group: Tensor, values: Tensor) -> Tensor:
    """Give each path the sum of the values in its group."""
    with fixed_order(values.device):
        return torch.zeros_like(values).index_add_(0, group, values)[group]


def count_rivals(
    graph: Graph, paths: PathSet, preferred: Tensor, users: Tensor, items: Tensor
) -> Tensor:
    """Return [2, paths]: the items of `preferred` that a path's last hop also reaches, of those
    above its own item and of all.

    A node that leads to better items as well explains those rather than this one.
    """
    distinct, owner = users.unique(return_inverse=True)
    lists, top = preferred[distinct], preferred.shape[1]

    def key(user: Tensor, relation: Tensor | int, node: Tensor) -> Tensor:
        return ((user * len(graph.relations) + relation) * graph.num_nodes + node) * (top + 1)

    # One key for each edge into a listed item, which sorts by the item's place last.
    user, place = (lists >= 0).nonzero(as_tuple=True)
    keys = []
    for relation in {graph.number(metapath[-1]) for metapath in graph.metapaths}:
        listed, node = graph.csr.neighbours(lists[user, place] + graph.start[ITEM], relation ^ 1)
        keys.append(key(user[listed], relation, node) + place[listed])
    edges = torch.cat(keys).sort().values

    pair, _ = expand(paths.counts)
    above = ((lists[owner] == items[:, None]).cumsum(1) == 0).sum(1)
    first = key(owner[pair], *last_hop(paths))
    ends = torch.stack([first + above[pair], first + top])
    return torch.searchsorted(edges, ends) - torch.searchsorted(edges, first)


def last_hop(paths: PathSet) -> tuple[Tensor, Tensor]:
    """Return the relation that reaches the item, and the node that it leaves."""
    hop = (paths.relations >= 0).sum(1, keepdim=True) - 1
    return paths.relations.gather(1, hop)[:, 0], paths.nodes.gather(1, hop)[:, 0].long()
