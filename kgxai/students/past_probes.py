"""`past`, corrected by what the teacher does when one past item is removed.

A probe removes one past item and reads the change in the user's best items. Those answers are kept,
and a small network learns from them how the true effect departs from the student's weight, as when
a teacher leans less on an item that the rest of the history already predicts.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from kgxai.core.histories import PastItemExplainer
from kgxai.core.progress import track
from kgxai.core.protocols import Recommender
from kgxai.core.queries import ProbeSettings, Queries, best_items
from kgxai.core.ranking import user_batches
from kgxai.core.runtime import fixed_order
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, Graph
from kgxai.graphs.messages import Links
from kgxai.graphs.segments import segment_top
from kgxai.students.past import Past

_FEATURES, _EDGES, _BATCH, _FEWEST_STEPS = 12, 2**19, 1024, 100
_EXAMPLES, _HELD_OUT_SHARE = 400_000, 0.1


class PastProbeSettings(ProbeSettings, TrainingSettings):
    search: ClassVar = {"rounds": (1, 4), "hidden": (64,), "learning_rate": (0.002,)}

    rounds: PositiveInt = Field(2, description="times that it asks, and learns from the answers")
    hidden: Width = Field(32, description="size of the network's layers")
    epochs: PositiveInt = 8
    learning_rate: PositiveFloat = 0.005


class ProbedPast(PastItemExplainer, nn.Module):
    probed: Tensor  # [users, top] the items that were read
    asked: Tensor  # [users, probes] the past items that were removed
    losses: Tensor  # [users, top, probes] the score that each lost, in units of `unit`
    unit: Tensor

    def __init__(self, graph: Graph, settings: PastProbeSettings, student: Past) -> None:
        super().__init__(graph)
        self.settings = settings
        self._student = [student]  # in a list, so that its weights are not stored twice
        top, hidden = min(settings.top, graph.num_items), settings.hidden
        self.network = nn.Sequential(
            *(nn.Linear(_FEATURES, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()),
            last := nn.Linear(hidden, 1),
        )
        nn.init.zeros_(last.weight), nn.init.zeros_(last.bias)
        count = min(settings.probes, int(self.histories.degrees("head").max()))
        self.register_buffer("probed", torch.full((graph.num_users, top), -1, dtype=torch.int32))
        self.register_buffer("asked", torch.full((graph.num_users, count), -1, dtype=torch.int32))
        self.register_buffer("losses", torch.zeros(graph.num_users, top, count))
        self.register_buffer("unit", torch.ones(()))

    def score(self, users: Tensor) -> Tensor:
        student = self._student[0]
        return (student.visited_by(self.histories.tails) if self.visited else student).score(users)

    def probed_items(self, users: Tensor) -> Tensor:
        return self.probed[users].long()

    def weigh(self, users: Tensor, items: Tensor, past: Links) -> Tensor:
        features, scale = self._features(items, past)
        weights = self._predict(features) * scale
        if not self.visited:
            edges, lost = self._measured(users, items, past)
            weights[edges] = lost
        return weights

    def _predict(self, features: Tensor) -> Tensor:
        return features[:, 0] + torch.cat([self.network(f)[:, 0] for f in features.split(2**14)])

    def _features(self, items: Tensor, past: Links) -> tuple[Tensor, Tensor]:
        """Return each edge's features, and the scale of its pair's weights.

        The first feature is the student's weight on that scale.
        """
        student, pair = self._student[0], past.heads
        lengths, counts = past.degrees("head").float()[pair], student.both.counts

        def pooled(values: Tensor) -> Tensor:
            with fixed_order(items.device):
                return values.new_zeros(len(items)).index_add_(0, pair, values)[pair] / lengths

        def spread(values: Tensor) -> Tensor:
            return pooled(values.square()).sqrt().clamp(min=1e-20)

        both = student.both.of(items, past)
        latent, local = student.terms(items, past, both)
        scale = spread(latent + local)
        weights = (latent + local) / scale
        cosine = student.both.cosine(items, past, both)
        # How well the history predicts this past item, and how far the others pass its effect on.
        liked = past.dot(past.send(student.sources, past.values, "head"), student.targets)
        echo = past.dot(past.send(student.targets, weights, "head"), student.sources)
        own = (student.sources * student.targets).sum(1)
        columns = [
            *(weights, local / scale, pooled(weights), cosine / spread(cosine), 4 * cosine),
            *(liked / spread(liked), echo / spread(echo), own[past.tails] / spread(liked)),
            spread(echo) / own.abs().mean().clamp(min=1e-20) / lengths,
            *(x.log() / 3 - 1 for x in (lengths, counts[past.tails], counts[items][pair])),
        ]
        return torch.stack(columns, 1).nan_to_num().clamp(-30, 30), scale

    def _measured(self, users: Tensor, items: Tensor, past: Links) -> tuple[Tensor, Tensor]:
        """Return the edges whose effect a probe read, and that effect."""
        read, place = (self.probed[users] == items[:, None]).max(1)
        pair, probe = ((self.asked[users] >= 0) & read[:, None]).nonzero(as_tuple=True)
        edges = past.find(pair, self.asked[users[pair], probe])
        return edges, self.losses[users[pair], place[pair], probe] / self.unit

    def distill(self, teacher: Recommender, queries: Queries) -> Training:
        began, settings = time.perf_counter(), self.settings
        users = settings.draw_users(self.graph)
        for batch in user_batches(self.graph, users):
            self.probed[batch] = best_items(self.graph, teacher, batch, settings.top)[1].int()
        users = users[self.probed[users, 0] >= 0]
        if not len(users):
            raise UsageError(
                "the teacher recommends nothing new to any user, so nothing can be probed"
            )
        size = _EDGES * self.graph.num_users // (settings.top * len(self.histories.heads))
        batches, trainings = users.split(max(1, size)), []
        rounds = torch.arange(self.asked.shape[1]).tensor_split(settings.rounds)
        for number, columns in enumerate(filter(len, rounds), 1):
            share = min(1.0, _EXAMPLES / max(1, len(users) * settings.top * int(columns[-1] + 1)))
            examples = [self._ask(b, queries, columns, share) for b in track(batches, "probing")]
            name = f"the student on round {number} of its probes"
            trainings.append(self._learn(name, torch.cat(examples)))
        return replace(trainings[-1], seconds=time.perf_counter() - began)

    @torch.no_grad()
    def _ask(self, users: Tensor, queries: Queries, columns: Tensor, share: float) -> Tensor:
        """Probe the past items that matter most to the users' best items, and were not probed.

        Return a `share` of all their answers so far, each after its features and its scale.
        """
        listed = self.probed[users].long()
        owner, place = (listed >= 0).nonzero(as_tuple=True)
        items, own = listed[owner, place], self.histories.take(users)
        past = self.histories.take(users[owner])
        features, scale = self._features(items, past)
        # Cubing favours an item's few best reasons, and the first items count most.
        worth = self._predict(features).clamp(min=0) ** 3 / (place[past.heads] + 1)
        edge = own.find(owner[past.heads], past.tails)
        worth = torch.zeros_like(own.values).index_add_(0, edge, worth)
        fresh = (self.asked[users][own.heads] != own.tails[:, None]).all(1)
        best = segment_top(worth.masked_fill(~fresh, -1), own.degrees("head"), len(columns))
        chosen = pad(own.tails.masked_fill(~fresh, -1), (0, 1), value=-1)[best]

        hidden = torch.where(chosen >= 0, chosen + self.graph.start[ITEM], -1)[..., None]
        span = slice(int(columns[0]), int(columns[-1]) + 1)
        self.losses[users, :, span] = -queries.changes(users, listed.clamp(min=0), hidden)
        self.asked[users, span] = chosen.int()
        edges, lost = self._measured(users[owner], items, past)
        examples = torch.cat([features[edges], scale[edges, None], lost[:, None]], 1)
        return examples[torch.rand(len(examples)).to(users.device) < share]

    def _learn(self, name: str, examples: Tensor) -> Training:
        features, wanted = examples[:, :-2], examples[:, -1] / examples[:, -2]
        # The teacher's changes are brought to the student's scale.
        ratio = wanted.abs().median() / features[:, 0].abs().median()
        if len(wanted) and ratio.isfinite() and ratio > 0:
            self.unit *= ratio
            wanted = wanted / ratio
        wanted, kept = wanted.nan_to_num().clamp(-30, 30), int(len(wanted) * _HELD_OUT_SHARE)
        rows = torch.arange(len(wanted), device=wanted.device)

        def error(rows: Tensor) -> Tensor:
            return nn.functional.huber_loss(self._predict(features[rows]), wanted[rows])

        def losses() -> Iterator[Tensor]:
            size = min(_BATCH, max(1, len(rows) // _FEWEST_STEPS))
            shuffled = rows[kept:][torch.randperm(len(rows) - kept)]
            return map(error, filter(len, shuffled.split(size)))

        def validate() -> float:
            rest = self._predict(features[:kept]) - wanted[:kept]
            return (
                (1 - rest.square().mean() / wanted[:kept].var()).item() if kept > 1 else torch.nan
            )

        return train_loop(name, self, self.settings, losses, validate, "validation R²")
