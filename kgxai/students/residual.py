"""The part of a teacher's ranking that no aspect is credited with."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from kgxai.core.distributed import sharers
from kgxai.core.protocols import Recommender
from kgxai.graphs import Graph
from kgxai.students.answers import ask, sampled_scores, standardised


class Residual(nn.Module):
    """s_ui = c·(the aspects' sum, standardised) + b_i + z_u·z_i, fitted in closed form."""

    scale: Tensor
    bias: Tensor
    users: Tensor
    items: Tensor

    def __init__(self, graph: Graph, rank: int) -> None:
        super().__init__()
        self._graph = graph
        self.register_buffer("scale", torch.ones(()))
        self.register_buffer("bias", torch.zeros(graph.num_items))
        self.register_buffer("users", torch.zeros(graph.num_users, rank))
        self.register_buffer("items", torch.zeros(graph.num_items, rank))

    def forward(self, users: Tensor, explained: Tensor) -> Tensor:
        return self.scale * _even(explained) + self.bias + self.users[users] @ self.items.T

    @torch.no_grad()
    def fit(self, teacher: Recommender, explained: Callable[[Tensor], Tensor]) -> None:
        graph = self._graph
        users, wanted = sampled_scores(graph, teacher)
        found = _even(explained(users)).masked_fill(wanted.isnan(), torch.nan)
        first, second = ((table - table.nanmean(0)).nan_to_num() for table in (found, wanted))
        self.scale.copy_(((first * second).sum() / first.square().sum()).nan_to_num().clamp(min=0))
        left = wanted - self.scale * found
        self.bias.copy_(left.nanmean(0).nan_to_num())
        rank = min(self.items.shape[1], *left.shape)
        self.items[:, :rank] = torch.svd_lowrank((left - self.bias).nan_to_num(), rank, 4)[2]
        if ranks := sharers():  # a singular vector's sign may differ from one machine to another
            ranks.copy_first(self.items)

        def vectors(users: Tensor, scores: Tensor, seen: Tensor) -> list[Tensor]:
            left = standardised(scores, seen).float() - self(users, explained(users))
            return [left.nan_to_num() @ self.items]

        self.users.zero_()
        self.users.copy_(ask(graph, teacher, vectors)[0])


def _even(scores: Tensor) -> Tensor:
    centred = scores - scores.mean(1, True)
    return centred / centred.square().mean(1, True).sqrt().clamp(min=1e-30)
