"""Teaching an aspect student by asking the teacher what each aspect is worth.

A probe masks one aspect for one user. It goes where the student expects the largest loss of score,
since an error there would reach the top of a list of reasons. The student's terms are then fitted
to the answers, and the next round is chosen by what it has learnt. The answers are kept too: a loss
that was measured is not estimated.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.progress import track
from kgxai.core.protocols import Recommender
from kgxai.core.queries import ProbeSettings, Queries, best_items
from kgxai.core.ranking import user_batches
from kgxai.core.reasons import AspectReasons
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import ASPECT, Graph
from kgxai.students.anchored import Anchored
from kgxai.students.aspect_walk import AspectWalk

_CELLS = {"cpu": 2**22, "cuda": 2**27}
_BATCH, _FEWEST_STEPS, _HELD_OUT_SHARE = 256, 16, 0.05


class AspectProbeSettings(ProbeSettings, TrainingSettings):
    search: ClassVar = {"learning_rate": (0.01, 0.1), "rounds": (2, 7), "epochs": (8,)}

    reads: Literal["list", "item"] = Field(
        "list", description="a query reads the scores of the user's `list`, or of one `item`"
    )
    rounds: PositiveInt = Field(4, description="times that the student asks and then learns")
    epochs: PositiveInt = Field(4, description="most epochs after each round")
    patience: PositiveInt = 2
    learning_rate: PositiveFloat = 0.03


class SoftProbeSettings(AspectProbeSettings):
    """SAM has no mentions to hold its weights in place, and needs smaller steps."""

    search: ClassVar = {**AspectProbeSettings.search, "learning_rate": (0.003, 0.03)}

    learning_rate: PositiveFloat = 0.01


class ProbedAspects(nn.Module):
    probed: Tensor  # [users, top] the items whose scores were read, padded with -1
    asked: Tensor  # [users, probes] the aspects that were masked
    losses: Tensor  # [users, top, probes] as in `_Probes`

    def __init__(
        self, graph: Graph, settings: AspectProbeSettings, student: Anchored | AspectWalk
    ) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.student = type(student)(graph, student.settings)  # type: ignore[arg-type]
        self.student.load_state_dict(student.state_dict())
        top = min(settings.top, graph.num_items)
        count = min(settings.probes, graph.num_aspects * (top if settings.reads == "item" else 1))
        self.register_buffer("probed", torch.full((graph.num_users, top), -1, dtype=torch.int32))
        self.register_buffer("asked", torch.zeros((graph.num_users, count), dtype=torch.int32))
        self.register_buffer("losses", torch.full((graph.num_users, top, count), torch.nan))

    def score(self, users: Tensor) -> Tensor:
        return self.student.score(users)

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        def part(users: Tensor, items: Tensor) -> AspectReasons:
            graph, (read, place) = self.graph, (self.probed[users] == items[:, None]).max(1)
            guess = self.student.explain(users, items, graph.num_aspects)
            columns = (guess.nodes - graph.start[ASPECT]).clamp(min=0)
            terms = guess.weights.new_zeros((len(users), graph.num_aspects))
            terms.scatter_add_(1, columns, guess.weights * guess.present)

            lost = self.losses[users, place].clamp(min=0)
            known, asked = ~lost.isnan() & read[:, None], self.asked[users].long()
            # The estimates are brought to the scale of the pair's answers.
            scale = lost.where(known, 0).sum(1) / (terms.gather(1, asked) * known).sum(1)
            terms *= scale.where(scale.isfinite() & (scale > 0), 1)[:, None]
            terms[known.nonzero()[:, 0], asked[known]] = lost[known]
            return AspectReasons.strongest(graph, terms, k)

        return AspectReasons.in_parts(part, users, items, 4 * self.graph.num_aspects)

    def probed_items(self, users: Tensor) -> Tensor:
        return self.probed[users].long()

    def distill(self, teacher: Recommender, queries: Queries) -> Training:
        settings = self.settings
        probes = _Probes(self.graph, settings, teacher, self.asked.shape[1])
        rounds = torch.arange(probes.aspects.shape[1]).tensor_split(settings.rounds)
        trainings = []
        with self.student.ranking_like(teacher) as ranking_loss:
            for number, columns in enumerate(filter(len, rounds), 1):
                probes.ask(self.student.eval(), queries, columns.tolist())
                name = f"the student on round {number} of its probes"
                trainings.append(self._learn(name, probes, ranking_loss))
        read = probes.items.masked_fill(probes.losses.isnan().all(2), -1)
        self.probed[probes.users], self.asked[probes.users] = read.int(), probes.aspects.int()
        self.losses[probes.users] = probes.losses
        return replace(trainings[-1], seconds=sum(training.seconds for training in trainings))

    def _learn(
        self, name: str, probes: "_Probes", ranking_loss: Callable[[Tensor], Tensor]
    ) -> Training:
        rows = torch.arange(len(probes.users), device=self.graph.device)
        size = min(_BATCH, -(-len(rows) // _FEWEST_STEPS))

        def losses() -> Iterator[Tensor]:
            for batch in rows[torch.randperm(len(rows))].split(size):
                error = probes.error(self.student, batch, held_out=False)
                yield error + ranking_loss(probes.users[batch])

        def validate() -> float:
            return 1 - probes.error(self.student, rows[: 4 * _BATCH], held_out=True).item()

        both = nn.ModuleList([self.student, probes])
        return train_loop(name, both, self.settings, losses, validate, "validation fit")


class _Probes(nn.Module):
    """What was asked and answered, and how a student's terms predict it."""

    def __init__(
        self, graph: Graph, settings: AspectProbeSettings, teacher: Recommender, count: int
    ) -> None:
        super().__init__()
        self._graph, self._one_item = graph, settings.reads == "item"
        self.users = settings.draw_users(graph)
        batches = user_batches(graph, self.users, "asking the teacher")
        self.items = torch.cat([best_items(graph, teacher, u, settings.top)[1] for u in batches])
        self.aspects = self.items.new_zeros((len(self.users), count))
        # [users, items, probes] the score that a mask took; NaN where it was not read.
        self.losses = torch.full((*self.items.shape, count), torch.nan, device=graph.device)
        self._held = torch.rand_like(self.losses) < _HELD_OUT_SHARE
        self._asked = 0
        # In some teachers an item's aspects compete: loss = term / (the item's terms)^rivalry.
        self.rivalry = nn.Parameter(torch.zeros((), device=graph.device))

    @torch.no_grad()
    def ask(self, student: Anchored | AspectWalk, queries: Queries, columns: list[int]) -> None:
        graph, rows = self._graph, torch.arange(len(self.users), device=self._graph.device)
        size = max(1, _CELLS[graph.device.type] // (self.items.shape[1] * graph.num_aspects))
        for batch in track(rows.split(size), "probing"):
            users, items = self.users[batch], self.items[batch].clamp(min=0)
            places, aspects = self._choose(student, batch, len(columns))
            hidden = (aspects + graph.start[ASPECT])[..., None]
            cells = batch[:, None], places, torch.tensor(columns, device=graph.device)
            if self._one_item:
                asked = users.repeat_interleave(len(columns)), items.gather(1, places).view(-1, 1)
                self.losses[cells] = -queries.changes(*asked, hidden.view(-1, 1, 1)).view_as(places)
            else:
                change = queries.changes(users, items, hidden)
                self.losses[batch, :, columns[0] : columns[-1] + 1] = -change
            self.aspects[batch[:, None], cells[2]] = aspects
        self.losses[self.items < 0] = torch.nan
        self._asked = columns[-1] + 1

    def _choose(
        self, student: Anchored | AspectWalk, batch: Tensor, count: int
    ) -> tuple[Tensor, Tensor]:
        """Return each user's next `count` places in the list, and aspects."""
        items, width = self.items[batch], self._graph.num_aspects
        every = torch.arange(width, device=batch.device).expand(len(batch), -1)
        terms = student.terms(self.users[batch], items.clamp(min=0), every)
        ranks = torch.arange(1, items.shape[1] + 1, device=batch.device)
        worth = terms / terms.amax(2, True).clamp(min=1e-30)
        worth = worth * ((items >= 0) * ranks**-0.5)[..., None]
        row, place, column = (~self.losses[batch].isnan()).nonzero(as_tuple=True)
        worth[row, place, self.aspects[batch[row], column]] = -1
        if not self._one_item:
            worth = worth.sum(1, True)
        cells = worth.flatten(1).topk(count).indices
        return cells // width, cells % width

    def error(self, student: Anchored | AspectWalk, batch: Tensor, held_out: bool) -> Tensor:
        """Return Σ (predicted - lost)² / Σ lost², with the best scale for the whole batch."""
        asked = slice(self._asked)
        lost = self.losses[batch, :, asked]
        counts = ~lost.isnan() & (self._held[batch, :, asked] == held_out)
        items, aspects = self.items[batch].clamp(min=0), self.aspects[batch, asked]
        logs = (student.terms(self.users[batch], items, aspects) + 1e-20).log()
        logs = logs - self.rivalry * logs.logsumexp(2, True)
        found, wanted = logs[counts].exp(), lost[counts].clamp(min=0)
        return 1 - nn.functional.cosine_similarity(found, wanted, 0, 1e-30).square()
