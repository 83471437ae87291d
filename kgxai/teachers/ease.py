"""EASE (Steck 2019): an item's score is a sum of learned weights over the user's past items."""

from typing import ClassVar

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from kgxai.core.folding import Folded
from kgxai.core.histories import as_matrix
from kgxai.core.protocols import Validation
from kgxai.core.runtime import fixed_order
from kgxai.core.settings import Settings
from kgxai.core.training import EpochSettings, Training, run_epochs
from kgxai.errors import UsageError
from kgxai.graphs import Graph
from kgxai.graphs.csr import offsets
from kgxai.graphs.messages import Links

MOST_ITEMS = 15_000  # the weights then take 900 MB


class EASESettings(Settings):
    search: ClassVar = {"l2": (100.0, 1500.0, 25.0, 200.0, 800.0, 5000.0, 8.0)}

    l2: PositiveFloat = Field(400.0, description="penalty on the weights (λ)")


class EASE(Folded, nn.Module):
    weights: Tensor

    def __init__(self, graph: Graph, settings: EASESettings) -> None:
        if graph.num_items > MOST_ITEMS:
            raise UsageError(
                f"ease holds a weight for each pair of items, so it takes at most {MOST_ITEMS:,} "
                f"and this graph has {graph.num_items:,}; use the teacher mf"
            )
        super().__init__(graph)
        self.settings = settings
        self.register_buffer("weights", torch.zeros(graph.num_items, graph.num_items))

    def fold(self, users: Tensor, past: Links) -> Tensor:
        # Over rows this wide, it is several times faster than DGL's message passing.
        starts = offsets(past.degrees("head"))[:-1]
        return embedding_bag(past.tails, self.weights, starts, mode="sum")

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """The score is a sum, so a mask takes away the terms of the items that it removes."""
        masks = hidden.shape[1]
        row, past = self.removed(users.repeat_interleave(masks), hidden.flatten(0, 1))
        lost = self.weights[past, items[row // masks]]
        with fixed_order(users.device):
            return -lost.new_zeros(len(users) * masks).index_add_(0, row, lost).view(-1, masks)

    def fit(self, validation: Validation) -> Training:
        def solve() -> None:
            """With P = (XᵀX + λI)⁻¹, B_ji = -P_ji / P_ii off the diagonal."""
            matrix = as_matrix(self.histories)
            self.weights.copy_(torch.from_numpy((matrix.T @ matrix).toarray()))
            self.weights.diagonal().add_(self.settings.l2)
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(self.weights))
            self.weights.copy_(inverse.div_(-inverse.diagonal().clone())).fill_diagonal_(0)

        once = EpochSettings(epochs=1)
        return run_epochs("ease", self, once, solve, lambda: validation(self), "validation nDCG@20")
