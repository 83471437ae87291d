"""Teaching KPRN which paths the teacher takes, by hiding nodes and seeing which items fall.

The answers do two jobs. They single out the paths of the pairs that were read, and they train a
prior over paths, which serves every other pair and makes the next users' queries sharper.
"""

from collections.abc import Iterator
from dataclasses import replace
from time import perf_counter
from typing import ClassVar, NamedTuple

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.dataset import in_history
from kgxai.core.progress import track
from kgxai.core.protocols import Recommender
from kgxai.core.queries import ProbeSettings, Queries, best_items
from kgxai.core.reasons import PathReasons
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import ITEM, Graph
from kgxai.graphs.csr import offsets, padded_rows
from kgxai.graphs.segments import segment_softmax, segment_top
from kgxai.students.kprn import KPRN
from kgxai.students.path_masks import next_masks
from kgxai.students.route_belief import FELL, ROSE, SAME, UNREAD, Answer, Belief, Outcomes
from kgxai.students.route_prior import RoutePrior

_PATHS = {"cpu": 2**19, "cuda": 2**24}  # at most, in the lists that are probed at once
# The prior is fitted after so many users. All of these are judged again by the last fit.
_STAGES = (32, 64, 128, 256, 512, 1024, 2048)
_KEPT, _SAMPLED = 5, 48  # paths of a pair: stored as its reasons, and drawn to fit the prior
_SHARPNESS = 20  # of the weights that merits are shown as


class PathProbeSettings(ProbeSettings, TrainingSettings):
    search: ClassVar = {"learning_rate": (0.007, 0.05), "hidden": (32, 8), "epochs": (12,)}

    checks: float = Field(0.3, ge=0, le=1, description="share of the probes that try single paths")
    hidden: Width = Field(16, description="size of the prior's layer")
    epochs: PositiveInt = Field(6, description="most epochs of each fit of the prior")
    learning_rate: PositiveFloat = 0.02


class _Lessons(NamedTuple):
    """Paths drawn for some pairs, each [pairs, _SAMPLED, ...]."""

    features: Tensor
    labels: Tensor
    counts: Tensor
    log_chances: Tensor  # of being drawn


class ProbedPaths(nn.Module):
    probed: Tensor  # [users, top] the items whose scores were read, padded with -1
    found: Tensor  # [users, top, _KEPT, 3] the labels of their best paths
    merits: Tensor  # [users, top, _KEPT]

    def __init__(self, graph: Graph, settings: PathProbeSettings, kprn: KPRN) -> None:
        super().__init__()
        self.graph, self.settings, self.kprn = graph, settings, kprn
        self.prior, self.outcomes = RoutePrior(graph, settings.hidden), Outcomes()
        lists = graph.num_users, min(settings.top, graph.num_items)
        self.register_buffer("probed", torch.full(lists, -1, dtype=torch.int32))
        self.register_buffer("found", torch.full((*lists, _KEPT, 3), -1, dtype=torch.int32))
        self.register_buffer("merits", torch.zeros((*lists, _KEPT)))

    def score(self, users: Tensor) -> Tensor:
        return self.kprn.score(users)

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> PathReasons:
        def part(users: Tensor, items: Tensor) -> PathReasons:
            belief = self._belief(users, items)[0]
            routes, (read, place) = belief.routes, (self.probed[users] == items[:, None]).max(1)
            cells = users[routes.pair], place[routes.pair]
            same = (self.found[cells] == routes.labels[:, None]).all(2) & read[routes.pair, None]
            # No merit without probes is above 1.
            merits = torch.where(
                same.any(1), 1 + (same * self.merits[cells]).sum(1), belief.merit()
            )
            weights = segment_softmax(_SHARPNESS * merits, routes.paths.counts)
            return PathReasons.among(routes.paths, weights, k, merits)

        return PathReasons.in_parts(part, users, items, 4 * self.kprn.settings.explain_cap)

    def probed_items(self, users: Tensor) -> Tensor:
        return self.probed[users].long()

    def _belief(self, users: Tensor, items: Tensor) -> tuple[Belief, Tensor]:
        routes, features = self.prior.describe(self.kprn, users, items)
        return Belief(routes, self.prior(features, routes.labels), self.outcomes), features

    def distill(self, teacher: Recommender, queries: Queries) -> Training:
        began, users = perf_counter(), self.settings.draw_users(self.graph)
        self.prior.rank_histories(teacher)
        *stages, rest = users[torch.randperm(len(users))].tensor_split(_STAGES)
        lessons, early = [], []
        for stage in filter(len, stages):
            for batch in self._batches(stage):
                answers, lesson = self._probe(teacher, queries, batch)
                early.append((batch, answers))
                lessons.append(lesson)
            training = self._fit(_Lessons(*map(torch.cat, zip(*lessons, strict=True))))
        for batch, answers in early:
            self._revisit(batch, answers)
        for batch in self._batches(rest):
            self._probe(teacher, queries, batch)
        return replace(training, seconds=perf_counter() - began)

    def _batches(self, users: Tensor) -> Iterator[Tensor]:
        paths = self.probed.shape[1] * self.kprn.settings.explain_cap
        size = max(1, _PATHS[self.graph.device.type] // paths)
        return track(users.sort().values.split(size) if len(users) else (), "probing")

    def _about(self, users: Tensor) -> tuple[Belief, Tensor]:
        items = self.probed[users].long().clamp(min=0)
        return self._belief(users.repeat_interleave(items.shape[1]), items.flatten())

    @torch.no_grad()
    def _probe(
        self, teacher: Recommender, queries: Queries, users: Tensor
    ) -> tuple[list[Answer], _Lessons]:
        graph, settings, top = self.graph, self.settings, self.probed.shape[1]
        scores, listed = best_items(graph, teacher, users, top)
        self.probed[users], items = listed.int(), listed.clamp(min=0)
        before, ordered = (
            scores.gather(1, items),
            scores.masked_fill(in_history(graph, users), -torch.inf).sort(1).values,
        )
        # Below this, a change is the rounding of another batch.
        noise = 1e-5 * before.abs().masked_fill(listed < 0, 0).amax(1, True)
        (belief, features), answers = self._about(users), []
        for number in range(settings.probes):
            hidden = next_masks(
                belief, top, number >= round((1 - settings.checks) * settings.probes)
            )
            rows = padded_rows(
                torch.searchsorted(users, hidden >> 32), hidden & 0xFFFFFFFF, len(users)
            )
            after = queries.scores(users, items, rows)
            outcomes = torch.where(after < before, FELL, ROSE)
            outcomes[(after - before).abs() <= noise] = SAME
            places = torch.searchsorted(ordered, before) - torch.searchsorted(ordered, after)
            places = (places * (outcomes != SAME)).float().flatten()
            # An item that is itself hidden falls whatever its path was.
            gone = torch.isin(users[:, None] << 32 | items + graph.start[ITEM], hidden)
            outcomes[gone | (listed < 0)] = UNREAD
            sizes = (rows >= 0).sum(1).repeat_interleave(top)
            answers.append(Answer(hidden, sizes, outcomes.flatten(), places))
            belief.add(answers[-1])
        self._keep(users, belief)
        return answers, _draw(belief, features)

    @torch.no_grad()
    def _revisit(self, users: Tensor, answers: list[Answer]) -> None:
        belief = self._about(users)[0]
        for answer in answers:
            belief.add(answer)
        self._keep(users, belief)

    def _keep(self, users: Tensor, belief: Belief) -> None:
        merits, routes = belief.merit(), belief.routes
        # -1 picks the padding.
        best = segment_top(merits, routes.paths.counts, _KEPT).view(len(users), -1, _KEPT)
        self.found[users] = nn.functional.pad(routes.labels, (0, 0, 0, 1), value=-1)[best].int()
        self.merits[users] = nn.functional.pad(merits, (0, 1))[best]

    def _fit(self, lessons: _Lessons) -> Training:
        """Maximise the likelihood of the answers, summed over the path, which is never seen."""
        rows = torch.arange(len(lessons.labels), device=self.graph.device)
        held_out, trained = rows[::10], rows[rows % 10 > 0]

        def log_likelihood(rows: Tensor) -> Tensor:
            features, labels, counts, log_chances = (table[rows] for table in lessons)
            prior = (self.prior(features, labels.long()) - log_chances).log_softmax(1)
            return (prior + self.outcomes(counts).logsumexp(2)).logsumexp(1).mean()

        def losses() -> Iterator[Tensor]:
            size = max(16, min(256, len(trained) // 16))
            for batch in filter(len, trained[torch.randperm(len(trained))].split(size)):
                yield self.prior.favour.square().sum() / (2 * len(rows)) - log_likelihood(batch)

        return train_loop(
            f"the prior over paths on {len(rows):,} probed pairs",
            nn.ModuleList([self.prior, self.outcomes]),
            self.settings,
            losses,
            lambda: log_likelihood(held_out).item(),
            "validation log-likelihood",
        )


def _draw(belief: Belief, features: Tensor) -> _Lessons:
    """Sample each pair's paths: by the posterior, by the prior and evenly, a third each."""
    routes, counts = belief.routes, belief.routes.paths.counts
    chances = (
        belief.posterior()[0] + segment_softmax(belief.prior, counts) + 1 / counts[routes.pair]
    )
    joined, total = (counts > 0).nonzero()[:, 0], (chances.double() / 3).cumsum(0)
    steps = torch.arange(len(joined) * _SAMPLED, device=counts.device).view(-1, _SAMPLED).double()
    drawn = torch.searchsorted(total, (steps + torch.rand_like(steps[:, :1])) / _SAMPLED)
    bounds = offsets(counts)
    drawn = drawn.clamp(bounds[joined, None], bounds[joined + 1, None] - 1)
    labels, answers = routes.labels[drawn].int(), belief.counts[drawn].to(torch.uint8)
    return _Lessons(features[drawn], labels, answers, chances[drawn].log())
