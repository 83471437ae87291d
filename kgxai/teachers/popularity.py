"""The floor that any recommender should clear."""

import torch
from torch import Tensor

from kgxai.graphs import INTERACT, ITEM, Graph


class Popularity:
    """Gives everyone the items with the most training interactions."""

    def __init__(self, graph: Graph) -> None:
        items = torch.arange(graph.num_items, device=graph.device) + graph.start[ITEM]
        self._counts = graph.csr.degrees(items, graph.number(INTERACT.reverse)).float()

    def score(self, users: Tensor) -> Tensor:
        return self._counts.expand(len(users), -1)
