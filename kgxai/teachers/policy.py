"""PGPR's policy and value network."""

import torch
from torch import Tensor, nn

from kgxai.graphs.beam import STAY, Actions, Frontier, action_dots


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
            nn.Linear(4 * dim, hidden[0]),
            nn.ELU(inplace=True),
            nn.Dropout(dropout),
            nn.Linear(*hidden),
            nn.ELU(inplace=True),
            nn.Dropout(dropout),
        )
        self.actor = nn.Linear(hidden[1], slots or dim + relations + 1)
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
        visited = paths.nodes[:, [0, -1, -2 if paths.relations.numel() else -1]].long()
        state = nodes.new_zeros((len(visited), 4, nodes.shape[1]))
        state[:, :3] = nodes[visited]
        if paths.relations.numel():
            last = paths.relations[:, -1].long()
            state[:, 3] = relations[last // 2] * (last != STAY)[:, None]
        else:
            state[:, 2] = 0
        if zero:
            state[:, :3] *= ~_is_blocked(visited, paths)[..., None]
        features = self.body(state.flatten(1))
        logits = self.actor(features)
        if not self.per_slot:
            query, biases = logits[:, : nodes.shape[1]], logits[:, nodes.shape[1] :]
            logits = action_dots(query, nodes, actions)
            if zero:
                logits = logits * ~_is_blocked(actions.nodes, paths)
            logits = logits + biases.gather(1, actions.relations.long() - STAY)
        return logits, self.critic(features)[:, 0]


def _is_blocked(nodes: Tensor, paths: Frontier) -> Tensor:
    return torch.any(nodes[:, :, None] == paths.blocked[:, None, :], dim=2)
