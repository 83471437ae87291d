"""PGPR (Xian et al. 2019): a policy, trained by REINFORCE, walks from a user to good items.

Items that the beam reaches rank first, in the order of the embeddings' g(u, i); the others follow
in the same order. An item's reason is the likeliest path that reached it.

Departures from the authors' code: a path may only take actions that keep it on a metapath and end
it on an item that the user does not have; dropout is off when searching; a path's probability is
the product of its steps' probabilities; and `head` chooses how actions get their logits.
"""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from kgxai.core.masking import MaskedView
from kgxai.core.protocols import Recommender, Tracer, Validation
from kgxai.core.ranking import user_batches
from kgxai.core.reasons import PathReasons
from kgxai.core.settings import CommaSeparated, Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import ASPECT, INTERACT, ITEM, MAX_HOPS, MENTIONS, USER, Graph, Mask
from kgxai.graphs.beam import STAY, Actions, ActionSpace, Frontier, Pruning, beam_search
from kgxai.graphs.segments import matches, segment_softmax
from kgxai.graphs.shared_beam import shared_beam_search
from kgxai.teachers.draws import draw_columns, survivors
from kgxai.teachers.policy import PolicyNetwork
from kgxai.teachers.transe import TransE, affinity

_DISCOUNT = 0.99
_FEWEST_ACTIONS_TO_DROP = 5
_MOST_WALKS_PER_USER = 20
# Searches run at once. Each holds one row for each path of its beam.
_SEARCHES = {"cpu": 2048, "cuda": 2**16}


class PGPRSettings(TrainingSettings):
    search: ClassVar = {"learning_rate": (0.003, 0.0003), "entropy": (0.01,), "dropout": (0.2,)}

    beam: CommaSeparated[tuple[PositiveInt, PositiveInt, PositiveInt]] = Field(
        (25, 5, 1), description="actions kept at each hop"
    )
    max_actions: PositiveInt = Field(250, le=1024, description="edges left after pruning")
    hidden: CommaSeparated[tuple[Width, Width]] = Field(
        (512, 256), description="sizes of the policy's layers"
    )
    head: Literal["embedding", "slots"] = Field(
        "embedding",
        description="a logit from each action's `embedding`, or one for each of `slots`",
    )
    dropout: float = Field(0.5, ge=0, lt=1, description="dropout in the policy")
    action_dropout: float = Field(
        0.5, ge=0, lt=1, description="share of actions hidden in training"
    )
    entropy: NonNegativeFloat = Field(0.001, description="weight of the policy's entropy")
    episodes: PositiveInt = Field(16384, description="walks in an epoch, at most 20 for each user")
    batch: PositiveInt = Field(256, description="walks in a step")
    masking: Literal["remove", "zero"] = Field(
        "remove", description="a masked node is closed (`remove`) or its embedding is 0 (`zero`)"
    )
    epochs: PositiveInt = 20
    learning_rate: PositiveFloat = 1e-3


class PGPR(nn.Module):
    nodes: Tensor
    relations: Tensor

    def __init__(self, graph: Graph, settings: PGPRSettings, embeddings: TransE) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.register_buffer("nodes", embeddings.nodes.detach(), persistent=False)
        self.register_buffer("relations", embeddings.relations.detach(), persistent=False)
        slots = settings.max_actions + 1 if settings.head == "slots" else None
        self.policy = PolicyNetwork(
            self.nodes.shape[1], len(graph.relations), settings.hidden, settings.dropout, slots
        )
        pruning = Pruning(
            self.nodes, self._query_offsets(), settings.max_actions, settings.masking == "remove"
        )
        self._space = ActionSpace(graph, pruning)
        self.eval()

    def _query_offsets(self) -> Tensor:
        """Pruning looks for nodes near e_user plus the relations that lead from a user to them."""
        offsets = self.relations.new_zeros((len(self.graph.relations), self.relations.shape[1]))
        interact = self.relations[self.graph.number(INTERACT) // 2]
        for number, relation in enumerate(self.graph.relations):
            if relation.tail == ITEM:
                offsets[number] = interact
            elif relation.tail == ASPECT and MENTIONS in self.graph.relations:
                offsets[number] = self.relations[self.graph.number(MENTIONS) // 2]
            elif relation.tail != USER:
                offsets[number] = self.relations[number // 2] + interact * (relation.head != USER)
        return offsets

    @torch.no_grad()
    def search(
        self, users: Tensor, blocked: Tensor | None = None, goals: Tensor | None = None
    ) -> tuple[Frontier, Tensor]:
        """Return the beam's paths for each user, and their log-probabilities.

        Given an item in `goals` for each user, paths that end elsewhere may be left out.
        """
        space, beam = self._space, self.settings.beam
        zero = self.settings.masking == "zero" and blocked is not None
        if self.graph.device.type == "cpu" and not (zero or self.policy.per_slot or self.training):
            aims = partial(self.policy.aims, self.nodes, self.relations)
            return shared_beam_search(space, aims, users, beam, blocked=blocked, goals=goals)

        def logits(paths: Frontier, actions: Actions) -> Tensor:
            return self.policy(self.nodes, self.relations, paths, actions, zero)[0]

        return beam_search(space, logits, users, beam, blocked=blocked)

    def _items(self, paths: Frontier) -> Tensor:
        return paths.nodes[:, -1].long() - self.graph.start[ITEM]

    def _affinity(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """Return g, and what reaching an item adds to its score."""
        scores = affinity(self.graph, self.nodes, self.relations, users)
        return scores, scores.amax(1) - scores.amin(1) + 1

    def _lifted(self, scores: Tensor, lift: Tensor, paths: Frontier) -> Tensor:
        """Raise the reached items' scores in place; once, however many paths reach them."""
        cells = paths.queries, self._items(paths)
        return scores.index_put_(cells, scores[cells] + lift[paths.queries])

    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        paths, _ = self.search(users, blocked)
        return self._lifted(*self._affinity(users), paths)

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """Each mask gets a search, which either reaches the item or does not.

        The search without a mask is made beside them, as they share most of their paths with it.
        """
        tried = (hidden >= 0).any(2)
        hidden, asked = (
            pad(hidden, (0, 0, 1, 0), value=-1),
            torch.cat([tried.any(1, True), tried], 1),
        )
        reached = torch.zeros(asked.shape, device=asked.device)
        for part in asked.nonzero().split(_SEARCHES[self.graph.device.type]):
            pair, mask = part.T
            paths, _ = self.search(users[pair], hidden[pair, mask], items[pair])
            found = paths.queries[self._items(paths) == items[pair[paths.queries]]]
            reached[pair[found], mask[found]] = 1
        change = (reached[:, 1:] - reached[:, :1]).masked_fill(~tried, 0)
        moved = change.any(1).nonzero()[:, 0]
        distinct, owner = users[moved].unique(return_inverse=True)
        change[moved] *= self._affinity(distinct)[1][owner, None]
        return change

    def masked(self, mask: Mask) -> Recommender:
        return MaskedView(self, mask)

    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        """Return the beam's paths to each item, weighted by their share of its probability."""
        distinct, query = users.unique(return_inverse=True)
        return self._reasons(*self.search(distinct), query, items, k)

    def tracer(self, user: Tensor, item: Tensor) -> Tracer:
        plain, lift = self._affinity(user)

        def trace(blocked: Tensor) -> tuple[Tensor, PathReasons]:
            users, query = user.repeat(len(blocked)), torch.arange(len(blocked), device=user.device)
            paths, log_p = self.search(users, blocked)
            scores = self._lifted(plain.repeat(len(users), 1), lift.expand(len(users)), paths)
            return scores, self._reasons(paths, log_p, query, item, None)

        return trace

    def _reasons(
        self, paths: Frontier, log_p: Tensor, query: Tensor, items: Tensor, k: int | None
    ) -> PathReasons:
        rows, counts = matches(paths.queries << 32 | self._items(paths), query << 32 | items)
        nodes, relations = paths.nodes[rows], paths.relations[rows]
        nodes[:, 1:].masked_fill_(relations == STAY, -1)
        weights = segment_softmax(log_p[rows], counts)
        return PathReasons.strongest(
            nodes, relations, weights, counts, k or max(1, int(counts.max()))
        )

    @property
    def walks_per_epoch(self) -> int:
        return min(self.settings.episodes, _MOST_WALKS_PER_USER * self.graph.num_users)

    def fit(self, validate: Validation) -> Training:
        graph = self.graph
        peaks = torch.full((graph.num_users,), torch.nan, device=graph.device)

        def losses() -> Iterator[Tensor]:
            users = torch.randint(graph.num_users, (self.walks_per_epoch,)).to(graph.device)
            # max_j g(u, j) costs a pass over the items, so it is found once for each user.
            for new in user_batches(graph, users[peaks[users].isnan()].unique()):
                peaks[new] = affinity(graph, self.nodes, self.relations, new).amax(1)
            for batch in users.split(self.settings.batch):
                yield self._episode_loss(batch, peaks[batch])

        return train_loop(
            "pgpr", self, self.settings, losses, lambda: validate(self), "validation nDCG"
        )

    def _episode_loss(self, users: Tensor, peaks: Tensor) -> Tensor:
        """Σ_t -log π(a_t)·(G_t - V_t) + (G_t - V_t)² - β·H(π_t), averaged over one walk each."""
        paths, steps = self._space.start(users), []
        for _ in range(MAX_HOPS):
            actions = self._space.actions(paths)
            logits, values = self.policy(self.nodes, self.relations, paths, actions)
            is_open = self._thin(actions.nodes.float().ge_(0))
            # A finite stand-in for -inf keeps dead ends, which have no open slot, free of NaN.
            logits = logits.add(is_open - 1, alpha=1e9)
            chances, log_p = logits.softmax(1), logits.log_softmax(1)  # `exp` is slow to underflow
            slots, alive = draw_columns(chances.detach()), is_open.amax(1)
            entropy = -(chances * log_p).sum(1)
            steps.append(
                (paths.queries, log_p.gather(1, slots)[:, 0] * alive, entropy * alive, values)
            )
            rows = alive.nonzero()[:, 0]
            paths = self._space.step(paths, actions, rows, slots[rows, 0])

        rewards, loss = self._rewards(paths, peaks), torch.zeros((), device=users.device)
        for hop, (queries, log_p, entropy, values) in enumerate(steps):
            advantage = rewards[queries] * _DISCOUNT ** (MAX_HOPS - 1 - hop) - values
            terms = -log_p * advantage.detach() + advantage.square()
            loss = loss + (terms - self.settings.entropy * entropy).sum()
        return loss / len(users)

    def _thin(self, is_open: Tensor) -> Tensor:
        """Hide a random share of the edges, so that the policy cannot lean on a few of them.

        A slot is open at 1 and closed at 0: the CPU is several times slower with booleans.
        """
        kept = survivors(is_open, self.settings.action_dropout)
        kept[:, 0] = 1
        few = is_open.sum(1, keepdim=True) < _FEWEST_ACTIONS_TO_DROP
        spared = few | (kept.mul_(is_open).amax(1, keepdim=True) == 0)
        return torch.maximum(kept, is_open * spared.float())

    def _rewards(self, ends: Frontier, peaks: Tensor) -> Tensor:
        """max(0, g(u, i) / max_j g(u, j)) for walks that end on an item, and 0 for dead ends."""
        aims = self.nodes[ends.nodes[:, 0]] + self.relations[self.graph.number(INTERACT) // 2]
        rewards = torch.zeros_like(peaks)
        rewards[ends.queries] = (aims * self.nodes[ends.nodes[:, -1]]).sum(1)
        return (rewards / peaks.clamp(min=1e-9)).clamp(min=0)
