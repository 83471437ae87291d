"""The most telling thing that two items have in common, to put beside a past item."""

import re
from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from kgxai.graphs import DESCRIBED_BY, INTERACT, USER, Graph

# What more than this share of the items have says nothing about two of them.
_COMMONEST, _CACHED_ITEMS = 0.2, 20_000
# Among more facts of one kind than this, such as a page's links, some are shared by accident.
_WIDEST = 15


class Fact(NamedTuple):
    chance: float  # grows with the items that have it, and with an item's facts of its kind
    relation: int
    node: int


class CommonFacts:
    """Looks along the graph's metapaths of the form `interact,r,rev_r`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._readable = cache(self._has_name)
        self._facts = lru_cache(_CACHED_ITEMS)(self._facts_of)

    def between(self, first: int, second: int) -> Fact | None:
        """Return the fact of both item nodes that is least likely to be shared by chance."""
        return min(self._facts(first) & self._facts(second), default=None)

    @cached_property
    def _relations(self) -> dict[int, float]:
        """The relations to look along, each with its mean number of facts for an item."""
        graph, found = self._graph, {}
        for metapath in graph.metapaths:
            relation = metapath[1]
            if metapath == (INTERACT, relation, relation.reverse) and relation.tail != USER:
                heads = graph.edges(relation).head
                width = len(heads) / len(heads.unique())
                if width <= _WIDEST or relation == DESCRIBED_BY:
                    found[graph.number(relation)] = width
        return found

    @cached_property
    def _csr(self) -> list[np.ndarray]:
        return [tensor.cpu().numpy() for tensor in self._graph.csr]

    def _has_name(self, number: int) -> bool:
        """An ID that is one word with a digit in it, such as `m.04xvlr`, tells a reader nothing."""
        node = self._graph.node(number)
        return node.name != node.id or not re.fullmatch(r"\S*\d\S*", node.id)

    def _facts_of(self, item: int) -> frozenset[Fact]:
        (indptr, indices, base), found = self._csr, []
        most = max(2, _COMMONEST * self._graph.num_items)
        for relation, width in self._relations.items():
            nodes = indices[indptr[base[relation] + item] : indptr[base[relation] + item + 1]]
            back = base[relation ^ 1] + nodes
            counts = (indptr[back + 1] - indptr[back]).tolist()
            found += [
                Fact(count * width, relation, node)
                for count, node in zip(counts, nodes.tolist(), strict=True)
                if 2 <= count <= most and self._readable(node)
            ]
        return frozenset(found)
