"""How well a sum over aspects follows a teacher's scores, once other causes are allowed for."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from kgxai.core.histories import training_histories
from kgxai.core.protocols import Recommender
from kgxai.graphs import Graph
from kgxai.students.answers import sampled_scores

_SIDE, _HELD_OUT_SHARE, _CONTROLS = 256, 0.2, 64
# A cell weighs exp(_TILT · z), up to z = 2: reasons are asked for near the top of a list.
_TILT = 0.5


class ScoreFit(nn.Module):
    """The means of users and items are taken out, and interactions may explain what they can.

    Without that control, a teacher's collaborative filtering would be credited to aspects.
    """

    def __init__(self, graph: Graph, teacher: Recommender) -> None:
        super().__init__()
        self.users, self._scores = sampled_scores(graph, teacher)
        bought = training_histories(graph)
        weights = bought.degrees("head")[bought.heads] ** -0.5
        weights = weights * bought.degrees("tail")[bought.tails] ** -0.25
        self._of_items = bought.singular_vectors(weights, _CONTROLS)
        self._of_users = normalize(bought.send(self._of_items, weights, "head"))[self.users]
        self.controls = nn.Parameter(self._of_items.new_zeros(self._of_items.shape[1]))

        order = torch.randperm(len(self.users), device=graph.device)
        held = min(_SIDE, int(_HELD_OUT_SHARE * len(order)))
        self._trained = order[held:]
        self.held_out = order[:held] if held > 1 else order, self._some_items(2 * _SIDE)

    def draw(self) -> tuple[Tensor, Tensor]:
        """Return some positions in `users`, and some items."""
        return self._trained[torch.randperm(len(self._trained))[:_SIDE]], self._some_items(_SIDE)

    def _some_items(self, count: int) -> Tensor:
        return torch.randperm(self._scores.shape[1], device=self._scores.device)[:count]

    def correlation(self, users: Tensor, items: Tensor, found: Tensor) -> Tensor:
        wanted = self._scores[users[:, None], items]
        weights = (_TILT * wanted.clamp(max=2)).exp().nan_to_num()

        def centred(table: Tensor) -> Tensor:
            for axis in (1, 0):
                total = weights.sum(axis, True).clamp(min=1e-9)
                table = table - (table * weights).sum(axis, True) / total
            return table

        def unit(table: Tensor) -> Tensor:
            return normalize((centred(table) * weights.sqrt()).flatten(), dim=0)

        scale = (self._scores.shape[1] * len(self.controls)) ** 0.5 / 2
        control = (self._of_users[users] * self.controls) @ self._of_items[items].T * scale
        spread = (centred(found).square().mean() + 1e-20).sqrt()
        return unit(found / spread + control) @ unit(wanted.nan_to_num())
