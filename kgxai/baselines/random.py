"""The chance level of every metric."""

import torch
from torch import Tensor

from kgxai.core.reasons import PathReasons
from kgxai.graphs import Graph, sample_paths
from kgxai.graphs.hashing import hash32

_CAP = 50


class RandomExplainer:
    """Ranks items at random, and draws reasons from up to 50 of a pair's real paths."""

    def __init__(self, graph: Graph, seed: int = 0) -> None:
        self.graph, self.seed = graph, seed

    def score(self, users: Tensor) -> Tensor:
        items = torch.arange(self.graph.num_items, device=users.device)
        return hash32(self.seed, users[:, None], items) / 2**32

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        paths = sample_paths(self.graph, users, items, _CAP, seed=self.seed)
        draws = hash32(self.seed, paths.metapaths, *paths.nodes.T)
        chosen = PathReasons.among(paths, draws, k)
        return PathReasons(
            chosen.nodes, chosen.relations, chosen.present / paths.counts.clamp(min=1)[:, None]
        )
