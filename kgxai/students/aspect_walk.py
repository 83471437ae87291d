"""What HAM and SAM share (Xu et al. 2023): a walk from a user through an aspect to an item.

    s_ua = softmax over a of (u·a + anchor·X_ua)     s_ia = softmax over i of (i·a + anchor·Y_ia)
    p'_ui = Σ_a s_ua·s_ia

The terms of that sum are an item's reasons. The paper normalises s_ia over aspects, with no
exponential, so that p' is neither positive nor a distribution; and it has no anchor, so that SAM
can use any aspect in place of any other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import embedding

from kgxai.core.aspects import attention, open_aspects, quality
from kgxai.core.dataset import HeldOut, in_history
from kgxai.core.distributed import shared
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import ranks_of, sample_users, user_batches
from kgxai.core.reasons import AspectReasons
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import Graph
from kgxai.students.answers import Answers, cross_entropy
from kgxai.students.groups import own_review_aspects

_FEWEST_STEPS, _VALIDATION_PAIRS = 16, 3000
_IMITATION_WEIGHT = 0.3


class WalkSettings(TrainingSettings):
    search: ClassVar = {"temperature": (0.75, 3.0), "learning_rate": (0.007,), "anchor": (0.5, 2.0)}

    dim: Width = Field(64, description="size of each embedding")
    anchor: NonNegativeFloat = Field(1.0, description="weight of X and Y in the logits")
    temperature: PositiveFloat = Field(1.5, description="sharpness of the softmax in the loss (τ)")
    kept: PositiveInt = Field(
        256, ge=20, description="items for which the teacher's answer is kept whole"
    )
    negatives: PositiveInt = Field(4, le=1024, description="vanilla: items to rank each against")
    batch: PositiveInt = Field(256, description="most users in a step")
    epochs: PositiveInt = 30
    learning_rate: PositiveFloat = 0.02


class AspectWalk(nn.Module):
    """A subclass says which aspects each user and item are linked to."""

    name: str
    shares_steps = True

    def __init__(self, graph: Graph, settings: WalkSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.attention, self.quality = attention(graph), quality(graph)
        self.users = nn.Parameter(torch.randn(graph.num_users, settings.dim) * 0.05)
        self.items = nn.Parameter(torch.randn(graph.num_items, settings.dim) * 0.05)
        self.aspects = nn.Parameter(torch.randn(graph.num_aspects, settings.dim) * 0.05)

    def first_hop(self, users: Tensor) -> Tensor:
        """Return [users, aspects]: s_ua."""
        raise NotImplementedError

    def second_hop(self) -> Tensor:
        """Return [items, aspects]: s_ia."""
        raise NotImplementedError

    def walk(self, users: Tensor) -> Tensor:
        """Return [users, items]: p'."""
        raise NotImplementedError

    @torch.no_grad()
    def score(self, users: Tensor) -> Tensor:
        return self.walk(users)

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        """The weights of all of a pair's aspects add up to its score.

        A user who mentions no aspect gets no reason: nothing ties SAM's weights to them.
        """
        onwards, writes = self.second_hop(), self.attention.degrees("head") > 0

        def part(users: Tensor, items: Tensor) -> AspectReasons:
            distinct, owner = users.unique(return_inverse=True)
            terms = self.first_hop(distinct)[owner] * onwards[items] * writes[users, None]
            return AspectReasons.strongest(self.graph, terms, k)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)

    def terms(self, users: Tensor, items: Tensor, aspects: Tensor) -> Tensor:
        """Return [users, n, m]: s_ua·s_ia for each user's n items and m aspects."""
        cells = items[:, :, None] * self.graph.num_aspects + aspects[:, None]
        onwards = embedding(cells, self.second_hop().view(-1, 1))[..., 0]
        return self.first_hop(users).gather(1, aspects)[:, None] * onwards

    def distill(self, teacher: Recommender) -> Training:
        answers = Answers(self.graph, teacher, self.settings.temperature, self.settings.kept)
        return self._fit(self.name, partial(self._imitation, answers), *answers.held_out())

    @contextmanager
    def ranking_like(self, teacher: Recommender) -> Iterator[Callable[[Tensor], Tensor]]:
        """Yield the loss that keeps the ranking while the terms are fitted to probes."""
        answers = Answers(self.graph, teacher, self.settings.temperature, self.settings.kept)
        yield lambda users: _IMITATION_WEIGHT * self._imitation(answers, users)

    def _imitation(self, answers: Answers, users: Tensor) -> Tensor:
        """The cross-entropy to the teacher's softmax over each user's unseen items."""

        def errors(rows: slice) -> Tensor:
            wanted, counted = answers.of(users[rows])
            found = self.walk(users[rows]) * counted
            return cross_entropy(wanted, found / found.sum(1, True).clamp(min=1e-12))

        return shared(errors, len(users)).mean()

    def fit_vanilla(self, valid: HeldOut) -> Training:
        """Learn to put each training item above a few unseen ones, with no teacher."""
        graph, giveaways = self.graph, own_review_aspects(self.graph)

        def errors(users: Tensor, owner: Tensor, items: Tensor) -> Tensor:
            usable = open_aspects(graph, giveaways.blocked(users[owner], items[:, 0].contiguous()))
            starts = self.first_hop(users).index_select(0, owner) * usable
            ends = self.second_hop().index_select(0, items.flatten()).view(*items.shape, -1)
            logits = ((ends @ starts[..., None])[..., 0] + 1e-8).log() / self.settings.temperature
            known = in_history(graph, users)[owner[:, None], items]
            known[:, 0] = False
            return group_loss(logits.masked_fill(known, -torch.inf))

        def loss(users: Tensor) -> Tensor:
            owner, owned = graph.history(users)
            shape = len(owned), self.settings.negatives
            rivals = torch.randint(graph.num_items, shape, device=graph.device)
            items = torch.cat([owned[:, None], rivals], 1)
            each = shared(lambda pairs: errors(users, owner[pairs], items[pairs]), len(owned))
            return each.sum() / max(1, len(owned))

        users, items = valid.of(torch.arange(graph.num_users, device=graph.device))
        rows = sample_users(torch.arange(len(users), device=graph.device), _VALIDATION_PAIRS)
        return self._fit(f"{self.name}-vanilla", loss, users[rows], items[rows])

    def _fit(
        self, name: str, loss: Callable[[Tensor], Tensor], users: Tensor, items: Tensor
    ) -> Training:
        """Stop on how high the held-out (users, items) rank: the mean of 1 / log2(rank + 1)."""
        graph = self.graph
        size = min(self.settings.batch, -(-graph.num_users // _FEWEST_STEPS))

        def losses() -> Iterator[Tensor]:
            return map(loss, torch.randperm(graph.num_users).to(graph.device).split(size))

        def gains(pairs: slice) -> Tensor:
            found = [torch.empty(0, device=graph.device)]
            for rows in user_batches(graph, torch.arange(len(users))[pairs]):
                scores, seen = self.walk(users[rows]), in_history(graph, users[rows])
                found.append(1 / (ranks_of(scores, seen, items[rows, None])[:, 0] + 1.0).log2())
            return torch.cat(found)

        def validate() -> float:
            return shared(gains, len(users)).double().mean().item()

        return train_loop(name, self, self.settings, losses, validate, "validation DCG")


def group_loss(logits: Tensor) -> Tensor:
    """Return -log softmax of each row's first logit, which is the positive item's."""
    return -logits.log_softmax(1)[:, 0]
