"""A generated graph with a few hubs and many rare nodes, as real catalogues have."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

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
)

_DEGREE, _MOST_ASPECTS = 10, 500
_RELATIONS = (
    INTERACT,
    Relation(ITEM, "tagged", "tag"),
    Relation(ITEM, "sequel", ITEM),
    Relation(USER, "follows", "tag"),
)


def power_law_graph(users: int, items: int, tags: int, degree: int, seed: int = 0) -> Graph:
    """Each relation has about `degree` edges for each head. The last user has none."""
    rng = torch.Generator().manual_seed(seed)
    sizes = {USER: users, ITEM: items, "tag": tags}
    graph = Graph(_ids(sizes), {r: _edges(sizes, r, degree, rng) for r in _RELATIONS})
    return graph.with_metapaths(derive_metapaths(graph))


def graph_of_size(edges: int, seed: int = 0) -> Graph:
    """Return a graph of about that many edges, not counting their reverses.

    It has two users for each item, and two items for each tag.
    """
    items = edges // (6 * _DEGREE) + 1
    return power_law_graph(2 * items, items, items // 2, _DEGREE, seed)


def aspect_count(items: int) -> int:
    return min(items, _MOST_ASPECTS)


def aspect_graph(users: int, items: int, seed: int = 0) -> Graph:
    """Return users and items that are linked to aspects, with all that HAM and SAM read."""
    rng = torch.Generator().manual_seed(seed)
    sizes = {USER: users, ITEM: items, ASPECT: aspect_count(items)}
    edges = {INTERACT: _edges(sizes, INTERACT, 1, rng)}
    for relation, column in ((MENTIONS, "count"), (DESCRIBED_BY, "sentiment")):
        ends = _edges(sizes, relation, _DEGREE, rng)
        values = torch.randint(1, 4, ends.head.shape, generator=rng).float()
        edges[relation] = Edges(ends.head, ends.tail, {column: values})
    return Graph(_ids(sizes), edges)


def _edges(sizes: dict[str, int], relation: Relation, degree: int, rng: torch.Generator) -> Edges:
    """Heads are uniform. Tail t has a chance of about 1 / √t."""
    heads, tails = sizes[relation.head], sizes[relation.tail]
    drawn = torch.randint(heads - 1, (heads * degree,), generator=rng).mul_(tails)
    drawn += torch.rand(len(drawn), generator=rng).square_().mul_(tails).int().clamp_(max=tails - 1)
    keys = drawn.numpy()
    keys.sort()  # in place, where `unique` would hold several copies
    keys = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
    return Edges(torch.from_numpy(keys // tails).int(), torch.from_numpy(keys % tails).int())


def _ids(sizes: dict[str, int]) -> list[Vocabulary]:
    """Arrow writes millions of IDs without making a Python string of each."""
    numbers = {kind: pa.array(np.arange(size)).cast(pa.string()) for kind, size in sizes.items()}
    return [Vocabulary(kind, pc.utf8_lpad(n, 9, "0").to_pandas()) for kind, n in numbers.items()]
