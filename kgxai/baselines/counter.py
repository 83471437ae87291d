"""CountER (Tan et al. 2021): the least change Δ ≤ 0 to an item that takes it out of the top K.

    min over Δ of  ‖Δ‖₂ + γ·‖Δ‖₁ + λ·max(0, margin + G(item changed by Δ) - G(item at rank K + 1))

CountER explains its own network G. A teacher gives no gradients, so G is first fitted to the
teacher's ranks, as percentiles. Those of top items are all near 1, where G's sigmoid is flat and no
Δ would pay, so the objective uses G's logit. The reasons are the most negative Δ; where Δ ties,
they follow the gradient at Δ = 0 times the room that Δ has. There is an answer even if the item
does not leave the top K.
"""

from collections.abc import Callable, Iterator
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.dataset import in_history
from kgxai.core.protocols import Recommender
from kgxai.core.ranking import sample_users, scores_of, top_items, user_batches
from kgxai.core.settings import CommaSeparated, Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import Graph
from kgxai.graphs.segments import segment_softmax

_USERS, _BATCH, _HELD_OUT_SHARE = 4000, 512, 0.1


class CountERSettings(TrainingSettings):
    search: ClassVar = {
        "learning_rate": (0.001, 0.01),
        "weight_decay": (0.1,),
        "hidden": ((512, 128),),
    }

    hidden: CommaSeparated[tuple[Width, Width]] = Field(
        (256, 64), description="sizes of G's layers"
    )
    top: PositiveInt = Field(20, le=10_000, description="the list that an item has to leave (K)")
    sparsity: NonNegativeFloat = Field(1.0, description="weight of ‖Δ‖₁ (γ)")
    strength: PositiveFloat = Field(200.0, description="weight of leaving the list (λ)")
    margin: NonNegativeFloat = Field(0.5, description="how far below rank K + 1 to end, as a logit")
    steps: PositiveInt = Field(100, description="gradient steps on Δ")
    step_size: PositiveFloat = Field(0.1, description="their size")
    epochs: PositiveInt = 10
    patience: PositiveInt = 2
    learning_rate: PositiveFloat = 0.003


class CountER(nn.Module):
    """A subclass says what G reads, and which of that Δ may change."""

    rivals: Tensor
    samples: int  # items of each user that G is fitted to

    def __init__(self, graph: Graph, settings: CountERSettings, features: int) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.first = nn.Linear(features, settings.hidden[0])
        self.rest = nn.Sequential(
            nn.ReLU(),
            nn.Linear(*settings.hidden),
            nn.ReLU(),
            nn.Linear(settings.hidden[1], 1),
            nn.Flatten(0),
        )
        # Each user's item at rank K + 1, or their last.
        self.register_buffer("rivals", torch.zeros(graph.num_users, dtype=torch.long))

    def reader(self, users: Tensor, items: Tensor) -> Callable[[Tensor], Tensor]:
        """Return a function from positions among these pairs to the output of G's first layer."""
        raise NotImplementedError

    def distill(self, teacher: Recommender) -> Training:
        users, items, percentiles = self._ask(teacher)
        read, order = self.reader(users, items), torch.randperm(len(users)).to(users.device)
        held, used = order.tensor_split([int(_HELD_OUT_SHARE * len(order))])

        def error(rows: Tensor) -> Tensor:
            return (self.rest(read(rows)).sigmoid() - percentiles[rows]).square().mean()

        def losses() -> Iterator[Tensor]:
            return map(error, used[torch.randperm(len(used))].split(_BATCH) if len(used) else ())

        metric = "validation -MSE"
        return train_loop(
            "counter", self, self.settings, losses, lambda: -error(held).item(), metric
        )

    def _ask(self, teacher: Recommender) -> tuple[Tensor, Tensor, Tensor]:
        """Return pairs and their percentiles: half from the top 5·K, and half from anywhere."""
        graph, top, found = self.graph, self.settings.top, []
        everyone = torch.arange(graph.num_users, device=graph.device)
        sample = sample_users(everyone, _USERS)
        for users in user_batches(graph, everyone, "asking the teacher"):
            scores, seen = scores_of(teacher, graph, users), in_history(graph, users)
            sizes = (~seen).sum(1, keepdim=True)
            last = (sizes - 1).clamp(0, top)
            self.rivals[users] = top_items(scores, seen, top + 1).gather(1, last)[:, 0].clamp(min=0)

            rows = torch.isin(users, sample) & (sizes[:, 0] > 0)
            order = scores.masked_fill(seen, -torch.inf)[rows].argsort(descending=True, stable=True)
            depths = sizes[rows].repeat(1, self.samples)
            depths[:, ::2].clamp_(max=5 * top)
            places = (torch.rand(depths.shape, device=graph.device) * depths).long()
            columns = users[rows, None], order.gather(1, places), 1 - places / sizes[rows]
            found.append([column.flatten() for column in torch.broadcast_tensors(*columns)])
        users, items, percentiles = map(torch.cat, zip(*found, strict=True))
        return users, items, percentiles

    def rival_scores(self, users: Tensor) -> Tensor:
        distinct, owner = users.unique(return_inverse=True)
        return self.rest(self.reader(distinct, self.rivals[distinct])(owner))

    def least_change(
        self, score: Callable[[Tensor], Tensor], counts: Tensor, lowest: Tensor, rivals: Tensor
    ) -> Tensor:
        """Return each variable's weight as a reason: -Δ, and a little more by its gradient at 0.

        Variables stand in runs of `counts`, one for each pair. `score` maps all of Δ, which lies
        between `lowest` and 0, to each pair's logit. Each pair keeps the Δ of its lowest loss.
        """
        settings, pair = self.settings, torch.repeat_interleave(counts)
        change = best = torch.zeros_like(lowest)
        least, gradient = torch.full_like(rivals, torch.inf), slope(score, change)
        for _ in range(settings.steps):
            with torch.enable_grad():
                change = change.detach().requires_grad_()
                squares, sums = (
                    torch.zeros_like(rivals).index_add(0, pair, x) for x in (change**2, -change)
                )
                short = (settings.margin + score(change) - rivals).relu()
                loss = (
                    (squares + 1e-12).sqrt() + settings.sparsity * sums + settings.strength * short
                )
                (step,) = torch.autograd.grad(loss.sum(), change)
            best, least = torch.where((loss < least)[pair], change, best), least.minimum(loss)
            change = (change - settings.step_size * step).clamp(max=0).maximum(lowest)
        return -best.double() + 1e-6 * segment_softmax((gradient * -lowest).double(), counts)


def slope(score: Callable[[Tensor], Tensor], change: Tensor) -> Tensor:
    """Return the gradient of each pair's score in its own variables."""
    with torch.enable_grad():
        change = change.detach().requires_grad_()
        return torch.autograd.grad(score(change).sum(), change)[0]
