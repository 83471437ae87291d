"""Reasons that need neither a teacher nor learning. A useful student has to beat them."""

import torch
from torch import Tensor

from kgxai.baselines.candidates import best_candidates
from kgxai.baselines.random import shuffled_aspects
from kgxai.core.aspects import attention, quality
from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.graphs import MENTIONS, Graph, Metapath, PathSet
from kgxai.graphs.paths import log_walk_probability

# More than any path's -log P, so that a commoner metapath always comes first.
_STEP = 100.0


class PopularAspects:
    """The most mentioned aspects, for everyone."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        edges = graph.edges(MENTIONS)
        counts = torch.bincount(edges.tail, edges.data["count"], graph.num_aspects)
        self.graph, self._counts = graph, counts.to(graph.device)

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        return AspectReasons.strongest(self.graph, self._counts[None], k)[torch.zeros_like(users)]


class RawAspects:
    """The largest X_ua·Y_ia."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        self.graph, self.seed = graph, seed
        self._attention, self._quality = attention(graph), quality(graph)

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        def part(users: Tensor, items: Tensor) -> AspectReasons:
            products = self._attention.take(users).dense() * self._quality.take(items).dense()
            return self._choose(products, users, items, k)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)

    def _choose(self, products: Tensor, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        return AspectReasons.strongest(self.graph, products, k)


class SharedAspects(RawAspects):
    """A random draw among the aspects that both the user and the item's reviews mention."""

    def _choose(self, products: Tensor, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        draws = shuffled_aspects(self.graph, self.seed, users, items)
        return AspectReasons.strongest(self.graph, products.sign(), k, draws)


class RawPaths:
    """The path that a walk along its metapath is likeliest to take."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        self.graph = graph

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        return best_candidates(self.graph, users, items, k, self._rate)

    def _rate(self, paths: PathSet) -> Tensor:
        return log_walk_probability(self.graph, paths)


class PopularPaths(RawPaths):
    """The same, along the graph's commonest metapath that joins the pair."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        super().__init__(graph)
        walks = torch.tensor([_count_walks(graph, metapath) for metapath in graph.metapaths])
        self._places = walks.argsort(descending=True, stable=True).argsort().to(graph.device)

    def _rate(self, paths: PathSet) -> Tensor:
        return super()._rate(paths).double() - _STEP * self._places[paths.metapaths]


def _count_walks(graph: Graph, metapath: Metapath) -> float:
    arriving = torch.ones(graph.num_users, dtype=torch.double)
    for relation in metapath:
        edges = graph.edges(relation)
        arriving = torch.bincount(edges.tail, arriving[edges.head], len(graph.ids[relation.tail]))
    return arriving.sum().item()
