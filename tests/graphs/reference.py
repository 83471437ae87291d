"""Generated graphs, and plain networkx answers to check the kernels against."""

import math

import networkx as nx
import numpy as np
import torch

from kgxai.graphs import (
    INTERACT,
    ITEM,
    MAX_HOPS,
    USER,
    Edges,
    Graph,
    Relation,
    Vocabulary,
)
from kgxai.graphs.beam import STAY, Pruning

TAGGED = Relation(ITEM, "tagged", "tag")
SEQUEL = Relation(ITEM, "sequel", ITEM)
FRIEND = Relation(USER, "friend", USER)
FOLLOWS = Relation(USER, "follows", "tag")
METAPATHS = [
    (INTERACT, TAGGED, TAGGED.reverse),
    (INTERACT, INTERACT.reverse, INTERACT),
    (FOLLOWS, TAGGED.reverse),
    (INTERACT, SEQUEL),
    (INTERACT, SEQUEL, SEQUEL),
    (FRIEND, FRIEND.reverse, INTERACT),
    (FRIEND, INTERACT),
]


def random_graph(seed, users=5, items=7, tags=3):
    """A graph with hubs, dead ends, self-loops, and relations within one type."""
    rng = np.random.default_rng(seed)
    sizes = {USER: users, ITEM: items, "tag": tags}
    edges = {}
    for relation in (INTERACT, TAGGED, SEQUEL, FRIEND, FOLLOWS):
        linked = rng.random((sizes[relation.head], sizes[relation.tail])) < rng.uniform(0.1, 0.7)
        linked[:, 0] |= rng.random() < 0.5
        linked[rng.integers(len(linked))] = False
        linked[0, -1] = True
        pairs = rng.permutation(np.argwhere(linked))
        edges[relation] = Edges(*torch.tensor(pairs).T)
    ids = [Vocabulary(kind, [f"{n:04}" for n in range(size)]) for kind, size in sizes.items()]
    return Graph(ids, edges, metapaths=METAPATHS)


def random_blocked(graph, rows, seed, width=3):
    """Unsorted rows with gaps and repeats, as a caller may pass them."""
    return torch.randint(-1, graph.num_nodes, (rows, width), generator=generator(seed))


def random_pruning(graph, seed, limit, remove=True, dim=5):
    """Small whole numbers make many ties, and sums that are exact in any order."""
    rng = generator(seed)
    vectors = torch.randint(-2, 3, (graph.num_nodes + len(graph.relations), dim), generator=rng)
    parts = vectors.float().to(graph.device).split([graph.num_nodes, len(graph.relations)])
    return Pruning(*parts, limit, remove)


def generator(seed):
    return torch.Generator().manual_seed(seed)


def all_pairs(graph):
    return torch.cartesian_prod(torch.arange(graph.num_users), torch.arange(graph.num_items)).T


def listed(paths):
    """Return each pair's paths as (metapath, nodes)."""
    rows = [
        (m, tuple(n for n in nodes if n >= 0))
        for m, nodes in zip(paths.metapaths.tolist(), paths.nodes.tolist(), strict=True)
    ]
    ends = paths.counts.cumsum(0).tolist()
    return [rows[end - n : end] for end, n in zip(ends, paths.counts.tolist(), strict=True)]


class Reference:
    def __init__(self, graph):
        self.graph = graph
        numbers = {(graph.node(n).type, graph.node(n).id): n for n in range(graph.num_nodes)}
        self.nx = nx.relabel_nodes(graph.to_networkx(), numbers)

    def neighbours(self, node, relation):
        return sorted(t for _, t, key in self.nx.out_edges(node, keys=True) if key == relation.name)

    def between(self, user, item, blocked=()):
        """Every simple path whose relations spell a metapath, and whose inside is not blocked."""
        spelled = {tuple(r.name for r in m): n for n, m in enumerate(self.graph.metapaths)}
        target, found = item + self.graph.start[ITEM], []
        for edges in nx.all_simple_edge_paths(self.nx, user, target, cutoff=MAX_HOPS):
            nodes, names = (user, *(e[1] for e in edges)), tuple(e[2] for e in edges)
            if names in spelled and not set(nodes[1:-1]) & set(blocked):
                found.append((spelled[names], nodes))
        return sorted(found)

    def starting_at(self, node, metapath, blocked=()):
        paths = [(node,)]
        for relation in metapath:
            paths = [
                (*path, n)
                for path in paths
                for n in self.neighbours(path[-1], relation)
                if n not in path and n not in blocked
            ]
        return paths

    def actions(self, nodes, taken, pruning, blocked):
        """Return the open (relation number, node) actions in slot order."""
        graph, user = self.graph, nodes[0]
        owned, found = self.neighbours(user, INTERACT), []
        for relation in graph.relations:
            longer = [m for m in graph.metapaths if m[: len(taken) + 1] == (*taken, relation)]
            ends = all(len(m) == len(taken) + 1 for m in longer)
            found += [
                (graph.number(relation), n)
                for n in (self.neighbours(nodes[-1], relation) if longer else [])
                if n not in nodes
                and not (ends and n in owned)
                and not (pruning.remove_blocked and n in blocked)
            ]

        def score(action):
            query = pruning.embeddings[user] + pruning.offsets[action[0]]
            return 0.0 if action[1] in blocked else float(query @ pruning.embeddings[action[1]])

        best = sorted(sorted(found, key=lambda action: -score(action))[: pruning.limit])
        return [(STAY, nodes[-1])] * (taken in graph.metapaths and nodes[-1] not in owned) + best

    def beam(self, user, widths, pruning, logit, blocked=()):
        paths = [((user,), (), 0.0)]
        for width in widths:
            longer = []
            for nodes, taken, log_p in paths:
                actions = self.actions(nodes, taken, pruning, blocked)
                logits = [logit(user, node) for _, node in actions]
                for n in sorted(range(len(actions)), key=lambda n: -logits[n])[:width]:
                    relation, node = actions[n]
                    step = () if relation == STAY else (self.graph.relations[relation],)
                    share = logits[n] - math.log(sum(map(math.exp, logits)))
                    longer.append(((*nodes, node), taken + step, log_p + share))
            paths = longer
        return [nodes for nodes, _, _ in paths], [log_p for _, _, log_p in paths]
