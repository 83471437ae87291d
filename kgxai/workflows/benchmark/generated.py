"""A generated graph with a few hubs and many rare nodes, as real catalogues have."""

import torch

from kgxai.graphs import (
    INTERACT,
    ITEM,
    USER,
    Edges,
    Graph,
    Relation,
    Vocabulary,
    derive_metapaths,
)


def power_law_graph(users: int, items: int, tags: int, degree: int, seed: int = 0) -> Graph:
    """Each relation has about `degree` edges for each head. The last user has none."""
    rng = torch.Generator().manual_seed(seed)
    sizes = {USER: users, ITEM: items, "tag": tags}
    edges = {}
    for relation in (
        INTERACT,
        Relation(ITEM, "tagged", "tag"),
        Relation(ITEM, "sequel", ITEM),
        Relation(USER, "follows", "tag"),
    ):
        heads, tails = sizes[relation.head], sizes[relation.tail]
        head = torch.randint(heads - 1, (heads * degree,), generator=rng)
        tail = (torch.rand(len(head), generator=rng) ** 2 * tails).long().clamp(max=tails - 1)
        keys = (head * tails + tail).unique()
        edges[relation] = Edges(keys // tails, keys % tails)
    ids = [Vocabulary(kind, [f"{n:09}" for n in range(size)]) for kind, size in sizes.items()]
    graph = Graph(ids, edges)
    return graph.with_metapaths(derive_metapaths(graph))
