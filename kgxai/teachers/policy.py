"""PGPR's policy and value network."""

import math
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from kgxai.graphs.beam import STAY, Actions, Frontier, action_dots
from kgxai.teachers.draws import Dropout
from kgxai.teachers.products import Linear, linear


class _ELU(nn.ELU):
    def forward(self, features: Tensor) -> Tensor:
        if self.training or features.requires_grad or features.device.type != "cpu":
            return super().forward(features)
        # max(x, e^min(x, 0) - 1) takes half the time of torch's one pass, which calls `expm1`.
        below = features.clamp(max=0).mul_(math.log2(math.e)).exp2_().sub_(1)
        return torch.maximum(features, below, out=features)


class PolicyNetwork(nn.Module):
    """Maps the state [e_user ; e_current ; e_previous ; r_last] to action logits and a value.

    With `slots`, the head has one logit per action slot, as in the authors' code. Without, it
    gives a vector that is multiplied with each action's embedding, and a bias for its relation.
    """

    def __init__(
        self, dim: int, relations: int, hidden: tuple[int, int], dropout: float, slots: int | None
    ) -> None:
        super().__init__()
        self.per_slot = slots is not None
        self.body = nn.Sequential(
            Linear(4 * dim, hidden[0]),
            _ELU(inplace=True),
            Dropout(dropout),
            Linear(*hidden),
            _ELU(inplace=True),
            Dropout(dropout),
        )
        self.actor = Linear(hidden[1], slots or dim + relations + 1)
        self.critic = nn.Linear(hidden[1], 1)

    def forward(
        self,
        nodes: Tensor,
        relations: Tensor,
        paths: Frontier,
        actions: Actions,
        zero: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """`nodes` and `relations` are frozen embeddings; `zero` sets blocked nodes' to 0."""
        features = self._features(nodes, relations, paths, zero)
        logits = self.actor(features)
        if not self.per_slot:
            query, biases = logits[:, : nodes.shape[1]], logits[:, nodes.shape[1] :]
            logits = action_dots(query, nodes, actions)
            if zero:
                logits = logits * ~_is_blocked(actions.nodes, paths)
            logits = logits + biases.gather(1, actions.relations.long() - STAY)
        return logits, self.critic(features)[:, 0]

    def aims(self, nodes: Tensor, relations: Tensor, paths: Frontier) -> Tensor:
        """Return the head's output alone, which depends on neither the actions nor a mask."""
        return self.actor(self._features(nodes, relations, paths, False))

    def _features(self, nodes: Tensor, relations: Tensor, paths: Frontier, zero: bool) -> Tensor:
        started = paths.relations.shape[1] > 0
        # Indexing by a list would copy it to the device, and wait for that.
        visited = torch.stack([paths.nodes[:, n] for n in (0, -1, -2 if started else -1)], 1).long()
        last = paths.relations[:, -1].long() if started else torch.full_like(paths.queries, STAY)
        absent = (
            _is_blocked(visited, paths) if zero else torch.zeros_like(visited, dtype=torch.bool)
        )
        absent[:, 2] |= not started
        parts = [(nodes, rows) for rows in visited.masked_fill(absent, -1).T]
        return self.body[1:](self._first_layer([*parts, (relations, last // 2)]))

    def _first_layer(self, parts: list[tuple[Tensor, Tensor]]) -> Tensor:
        """Apply the first layer to the concatenated `table[rows]`, where row -1 is 0."""
        layer = cast(nn.Linear, self.body[0])
        if self.training or layer.weight.device.type == "cuda":
            return layer(torch.cat([_rows(*part) for part in parts], 1))
        # A beam's paths share most of their nodes, so each distinct one is projected only once.
        # On a GPU, finding them would cost more than it saves.
        projected, places = [layer.bias[None]], [torch.zeros_like(parts[0][1])]
        for (table, rows), weight in zip(parts, layer.weight.chunk(len(parts), 1), strict=True):
            distinct, place = rows.unique(return_inverse=True)
            places.append(place + sum(map(len, projected)))
            projected.append(linear(_rows(table, distinct), weight))
        return embedding_bag(torch.stack(places, 1), torch.cat(projected), mode="sum")


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.clamp(min=0)).mul_((rows >= 0).float()[:, None])


def _is_blocked(nodes: Tensor, paths: Frontier) -> Tensor:
    return torch.any(nodes[:, :, None] == paths.blocked[:, None, :], dim=2)
