"""Policy-guided path search: pruned actions, and a beam over many users at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from kgxai.errors import UsageError
from kgxai.graphs import kernels
from kgxai.graphs.arguments import blocked_rows, node_numbers
from kgxai.graphs.graph import Graph
from kgxai.graphs.ordering import top_columns
from kgxai.graphs.schema import INTERACT, USER

# The relation of the action that stays on an item, which ends a path of fewer hops than the beam.
STAY = -1


class Frontier(NamedTuple):
    """Partial paths of equal length, grouped by the query that each began from."""

    queries: Tensor  # [paths] position among the searched users
    nodes: Tensor  # [paths, hops + 1] int32; staying repeats the last node
    relations: Tensor  # [paths, hops]
    states: Tensor  # [paths] which prefix of a metapath the relations spell
    blocked: Tensor  # [paths, width]

    def take(self, rows: Tensor | slice) -> "Frontier":
        return Frontier(*(part[rows] for part in self))


class Actions(NamedTuple):
    """What each path may do next. Slot 0 is staying; a node of -1 marks a slot that is not open."""

    nodes: Tensor  # [paths, slots] int32
    relations: Tensor  # [paths, slots] int32


@dataclass(frozen=True)
class Pruning:
    """Of more than `limit` edges, keep those with the largest (e_user + offsets[r]) · e_node."""

    embeddings: Tensor  # [nodes, dim] float32
    offsets: Tensor  # [relations, dim] float32
    limit: int
    # False leaves blocked nodes open, as if their embeddings were 0.
    remove_blocked: bool = True


class ActionSpace:
    """The moves that keep a path on a metapath and end it on an item that is new to the user."""

    def __init__(self, graph: Graph, pruning: Pruning) -> None:
        dim = pruning.embeddings.shape[-1]
        shapes = pruning.embeddings.shape, pruning.offsets.shape
        if shapes != ((graph.num_nodes, dim), (len(graph.relations), dim)) or pruning.limit < 1:
            raise UsageError("pruning needs a vector for each node and relation, and a limit of 1+")
        self.graph, self.pruning = graph, pruning
        # The metapaths as a prefix tree: moves[state, relation] is the next state, or -1.
        prefixes = sorted({m[:n] for m in graph.metapaths for n in range(len(m) + 1)} | {()})
        state = {prefix: n for n, prefix in enumerate(prefixes)}
        moves = torch.full((len(prefixes), len(graph.relations)), -1)
        for prefix in prefixes[1:]:
            moves[state[prefix[:-1]], graph.number(prefix[-1])] = state[prefix]
        self.moves = moves.to(graph.device)
        self.final = (self.moves < 0).all(1)
        self.complete = torch.tensor([p in graph.metapaths for p in prefixes], device=graph.device)
        owners, items = graph.csr.neighbours(
            torch.arange(graph.num_users, device=graph.device), graph.number(INTERACT)
        )
        self._owned = owners * graph.num_nodes + items

    def start(self, users: Tensor, blocked: Tensor | None = None) -> Frontier:
        nodes = node_numbers(self.graph, USER, users)[:, None]
        queries = torch.arange(len(users), device=self.graph.device)
        hidden = blocked_rows(self.graph, blocked, len(users))
        return Frontier(queries, nodes, nodes[:, :0], torch.zeros_like(queries), hidden)

    def actions(self, frontier: Frontier) -> Actions:
        pruning = self.pruning
        nodes, relations = kernels.for_device(self.graph.device).prune_actions(
            self.graph.csr,
            frontier.nodes.contiguous(),
            self.moves,
            self.final,
            frontier.states.contiguous(),
            frontier.blocked.contiguous(),
            pruning.remove_blocked,
            pruning.embeddings.float().contiguous(),
            pruning.offsets.float().contiguous(),
            pruning.limit,
        )
        here = frontier.nodes[:, -1]
        stay = torch.where(self.complete[frontier.states] & ~self._is_owned(frontier), here, -1)
        return Actions(
            torch.cat([stay[:, None], nodes], 1),
            torch.nn.functional.pad(relations, (1, 0), value=STAY),
        )

    def step(self, frontier: Frontier, actions: Actions, rows: Tensor, slots: Tensor) -> Frontier:
        """Return the paths `rows`, each after the open action in its slot."""
        chosen, relations = frontier.take(rows), actions.relations[rows, slots]
        states = torch.where(
            relations == STAY, chosen.states, self.moves[chosen.states, relations.long()]
        )
        return chosen._replace(
            nodes=torch.cat([chosen.nodes, actions.nodes[rows, slots, None]], 1),
            relations=torch.cat([chosen.relations, relations[:, None]], 1),
            states=states,
        )

    def _is_owned(self, frontier: Frontier) -> Tensor:
        keys = frontier.nodes[:, 0].long() * self.graph.num_nodes + frontier.nodes[:, -1]
        places = torch.searchsorted(self._owned, keys).clamp(max=len(self._owned) - 1)
        return self._owned[places] == keys


class _ActionDots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, queries: Tensor, embeddings: Tensor, nodes: Tensor) -> Tensor:
        ctx.save_for_backward(embeddings, nodes)
        backend = kernels.for_device(queries.device)
        return backend.action_dots(
            queries.contiguous(), embeddings.contiguous(), nodes.contiguous()
        )

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        embeddings, nodes = ctx.saved_tensors
        weights = nodes.float().ge_(0).mul_(gradient)
        summed = torch.nn.functional.embedding_bag(
            nodes.clamp(min=0), embeddings, mode="sum", per_sample_weights=weights
        )
        return summed, None, None


def action_dots(queries: Tensor, embeddings: Tensor, actions: Actions) -> Tensor:
    """Return [paths, slots] of query · e_node without gathering the (frozen) embeddings."""
    return _ActionDots.apply(queries, embeddings, actions.nodes)


Policy = Callable[[Frontier, Actions], Tensor]
"""Gives [paths, slots] logits. Those of slots that are not open are ignored."""

# Paths that a policy sees at once: their [paths, slots] tensors then stay in the CPU's cache.
_PIECE = {"cpu": 2048, "cuda": 2**18}


def beam_search(
    space: ActionSpace,
    policy: Policy,
    users: Tensor,
    widths: Sequence[int],
    *,
    blocked: Tensor | None = None,
) -> tuple[Frontier, Tensor]:
    """Extend each path by its `widths[hop]` likeliest actions; return paths and log-probabilities.

    Equally likely actions are taken in slot order. Paths that meet a dead end are dropped.
    """
    frontier = space.start(users, blocked)
    log_p = torch.zeros(len(users), device=space.graph.device)
    piece = _PIECE[space.graph.device.type]
    for width in widths:
        parts, sums = [], []
        for first in range(0, max(1, len(log_p)), piece):
            paths = frontier.take(slice(first, first + piece))
            actions = space.actions(paths)
            logits = policy(paths, actions).masked_fill(actions.nodes < 0, -torch.inf)
            slots = top_columns(logits, min(width, logits.shape[1]))
            rows, place = (actions.nodes.gather(1, slots) >= 0).nonzero(as_tuple=True)
            slots = slots[rows, place]
            parts.append(space.step(paths, actions, rows, slots))
            sums.append(log_p[first + rows] + logits.log_softmax(1)[rows, slots])
        frontier, log_p = Frontier(*map(torch.cat, zip(*parts, strict=True))), torch.cat(sums)
    return frontier, log_p
