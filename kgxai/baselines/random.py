"""The chance level of every metric. Its choices are hashes, so no batch changes them."""

import torch
from torch import Tensor

from kgxai.core.reasons import AspectReasons, PathReasons
from kgxai.graphs import Graph, sample_paths
from kgxai.graphs.hashing import hash32

_CAP = 50


class _RandomRanking:
    def __init__(self, graph: Graph, seed: int = 0) -> None:
        self.graph, self.seed = graph, seed

    def score(self, users: Tensor) -> Tensor:
        items = torch.arange(self.graph.num_items, device=users.device)
        return hash32(self.seed, users[:, None], items) / 2**32


class RandomPaths(_RandomRanking):
    """Draws from up to 50 of a pair's real paths."""

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        paths = sample_paths(self.graph, users, items, _CAP, seed=self.seed)
        draws = hash32(self.seed, paths.metapaths, *paths.nodes.T)
        chosen = PathReasons.among(paths, draws, k)
        return PathReasons(
            chosen.nodes, chosen.relations, chosen.present / paths.counts.clamp(min=1)[:, None]
        )


class RandomAspects(_RandomRanking):
    """Draws from all aspects, mentioned or not, so its expected AAO is k / aspects."""

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        def part(users: Tensor, items: Tensor) -> AspectReasons:
            draws = shuffled_aspects(self.graph, self.seed, users, items)
            return AspectReasons.strongest(self.graph, torch.ones_like(draws).float(), k, draws)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)


def shuffled_aspects(graph: Graph, seed: int, users: Tensor, items: Tensor) -> Tensor:
    """Return [pairs, aspects] numbers whose order is random."""
    aspects = torch.arange(graph.num_aspects, device=graph.device)
    return hash32(seed, users[:, None], items[:, None], aspects).double()
