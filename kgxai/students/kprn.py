"""KPRN (Wang et al. 2019): an LSTM scores each path, and an item's score pools its paths' scores.

The form `plain` is the published model. It can copy a ranking from the item's embedding alone, and
its best path then says little. The default form, `walk`, makes the paths carry the ranking:

- The LSTM corrects a random walk: s(π) = LSTM(π) + log P_walk(π).
- A sampled path counts for all the paths that it stands for, so that log-sum-exp pooling estimates
  the sum over every path, whatever the cap.
- Its state just before it reads the item is trained to rank too. Reasons use both scores.
- Reasons are weighed by `kgxai.students.credit`, not by s(π) alone.
"""

import math
from collections.abc import Iterator
from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.dataset import HeldOut
from kgxai.core.distributed import shared
from kgxai.core.protocols import Recommender
from kgxai.core.reasons import PathReasons
from kgxai.core.runtime import draw_seed
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import Graph, PathSet, sample_paths
from kgxai.graphs.paths import log_walk_probability
from kgxai.graphs.segments import segment_logsumexp, segment_mean, segment_softmax
from kgxai.students.credit import count_rivals, reason_weights
from kgxai.students.groups import Groups, InteractionGroups, TeacherGroups
from kgxai.students.path_lstm import PathLSTM

# Paths scored at once.
_PATHS = {"cpu": 2**15, "cuda": 2**20}
_USERS_IN_AN_EPOCH = (1024, 4096)  # at least and at most; in between, each user twice
_USAGE_USERS = 512


class KPRNSettings(TrainingSettings):
    search: ClassVar = {"learning_rate": (0.003, 0.03), "weight_decay": (0.1,), "dim": (64,)}

    form: Literal["walk", "plain"] = Field("walk", description="`walk`, or `plain` as published")
    pooling: Literal["logsumexp", "mean"] = Field("logsumexp", description="`logsumexp` or `mean`")
    dim: Width = Field(32, description="size of an entity's embedding")
    hidden: Width = Field(32, description="size of the LSTM's state")
    cap: PositiveInt = Field(50, description="paths for each pair when training and ranking")
    explain_cap: PositiveInt = Field(1000, description="paths for each pair when explaining")
    top: PositiveInt = Field(20, description="the teacher's items that serve as positives")
    negatives: PositiveInt = Field(4, description="items that each positive is ranked against")
    rival_discount: float = Field(
        0.1, gt=0, le=1, description="factor on a reason for each better item that it also reaches"
    )
    batch: PositiveInt = Field(16, description="users in a step")
    epochs: PositiveInt = 6
    patience: PositiveInt = 2
    learning_rate: PositiveFloat = 0.01


class KPRN(nn.Module):
    shares_steps = True
    preferred: Tensor
    usage: Tensor

    def __init__(self, graph: Graph, settings: KPRNSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self._walks = settings.form == "walk"
        self.network = PathLSTM(graph, settings.dim, settings.hidden)
        # Each user's best items according to the teacher, if there was one.
        top = min(settings.top, graph.num_items)
        self.register_buffer("preferred", torch.full((graph.num_users, top), -1))
        # The share of the training positives' scores that each metapath carries.
        self.register_buffer("usage", torch.ones(len(graph.metapaths)))

    def path_scores(self, paths: PathSet) -> Tensor:
        """Return [readings, paths]: with the item and, in the form `walk`, without it."""
        size = _PATHS[self.graph.device.type]
        if self.network.is_fused(paths.nodes):  # and so holds no states
            size = max(1, len(paths))
        parts = map(self.network, paths.nodes.split(size), paths.relations.split(size))
        scores = torch.cat(list(parts), 1)
        if not self._walks:
            return scores[:1]
        if self.settings.pooling == "logsumexp":
            scores = scores + paths.stands_for.log()
        return scores + log_walk_probability(self.graph, paths)

    def pair_scores(
        self, users: Tensor, items: Tensor, seed: int = 0, blocked: Tensor | None = None
    ) -> Tensor:
        """Return [readings, pairs] pooled scores, which are -inf for a pair with no path."""
        pool = segment_mean if self.settings.pooling == "mean" else segment_logsumexp
        scores, cap = [], self.settings.cap
        for part in self._parts(len(users), cap):
            hidden = None if blocked is None else blocked[part]
            paths = sample_paths(
                self.graph, users[part], items[part], cap, seed=seed, blocked=hidden
            )
            scores.append(torch.stack([pool(s, paths.counts) for s in self.path_scores(paths)]))
        return torch.cat(scores, 1)

    @torch.no_grad()
    def score(self, users: Tensor) -> Tensor:
        items = torch.arange(self.graph.num_items, device=users.device)
        scores = self.pair_scores(users.repeat_interleave(len(items)), items.repeat(len(users)))
        return scores[0].view(len(users), len(items))

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        found, cap = [], self.settings.explain_cap
        for part in self._parts(len(users), cap):
            paths = sample_paths(self.graph, users[part], items[part], cap)
            scores = self.path_scores(paths).mean(0)
            if self._walks:
                rivals = count_rivals(self.graph, paths, self.preferred, users[part], items[part])
                penalties = rivals[0] * math.log(self.settings.rival_discount)
                scores = reason_weights(paths, scores, penalties, self.usage)
            found.append(PathReasons.among(paths, segment_softmax(scores, paths.counts), k))
        return PathReasons.cat(found)

    def _parts(self, pairs: int, cap: int) -> list[slice]:
        size = max(1, _PATHS[self.graph.device.type] // cap)
        return [slice(first, first + size) for first in range(0, max(1, pairs), size)]

    def distill(self, teacher: Recommender) -> Training:
        """Learn to put each user's top items, by the teacher, above the rest of its list."""
        groups = TeacherGroups(
            self.graph, teacher, self.preferred.shape[1], self.settings.negatives
        )
        self.preferred.copy_(groups.preferred)
        return self._fit("kprn", groups)

    def fit_vanilla(self, valid: HeldOut) -> Training:
        """Learn to put each user's training items above the others, with no teacher."""
        return self._fit(
            "kprn-vanilla", InteractionGroups(self.graph, valid, self.settings.negatives)
        )

    def _fit(self, name: str, source: TeacherGroups | InteractionGroups) -> Training:
        graph, held_out = self.graph, source.held_out()

        def losses() -> Iterator[Tensor]:
            count = min(max(2 * graph.num_users, _USERS_IN_AN_EPOCH[0]), _USERS_IN_AN_EPOCH[1])
            for users in torch.randint(graph.num_users, (count,)).split(self.settings.batch):
                groups = source.draw(users.to(graph.device))
                log_p = self._log_likelihood(groups, seed=draw_seed())
                if len(log_p):
                    yield -log_p.mean()

        def validate() -> float:
            return self._log_likelihood(held_out, seed=0).mean().item()

        training = train_loop(
            name, self, self.settings, losses, validate, "validation log-likelihood"
        )
        self._measure_usage(
            source.draw(torch.randint(graph.num_users, (_USAGE_USERS,)).to(graph.device))
        )
        return training

    @torch.no_grad()
    def _measure_usage(self, groups: Groups) -> None:
        positives = groups.users, groups.items[:, 0]
        paths = sample_paths(self.graph, *positives, self.settings.cap, blocked=groups.blocked)
        shares = segment_softmax(self.path_scores(paths).mean(0), paths.counts)
        # Each metapath starts with one pair's worth, so that none is ruled out.
        totals = torch.ones_like(self.usage).index_add_(0, paths.metapaths, shares)
        self.usage.copy_(totals / totals.sum())

    def _log_likelihood(self, groups: Groups, seed: int) -> Tensor:
        """Return the log-softmax of the positive in each group where it has a path."""
        group, place = (groups.items >= 0).nonzero(as_tuple=True)
        users, items = groups.users[group], groups.items[group, place]

        def scored(pairs: slice) -> Tensor:
            blocked = None if groups.blocked is None else groups.blocked[group[pairs]]
            return self.pair_scores(users[pairs], items[pairs], seed, blocked).T

        scores = shared(scored, len(group)).T
        table = scores.new_full((len(scores), *groups.items.shape), -torch.inf)
        table = table.masked_scatter(groups.items >= 0, scores).flatten(0, 1)
        return table[table[:, 0].isfinite()].log_softmax(1)[:, 0]
