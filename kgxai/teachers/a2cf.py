"""A2CF (Chen et al. 2020), the user-item half that Xu et al. use.

    λ_ui = softmax over aspects of X̃_u∘Ỹ_i / ε     v_ui = Σ_a λ_uia·f_a     s_ui = u·i + MLP(v_ui)

The first stage, `Filler`, gives u, i, X̃ and Ỹ. They are then frozen, and the MLP is trained by BPR.
An item's reasons are its largest λ.

In Xu et al. one MLP reads u∘i and v_ui together. It then learns to ignore v_ui, and masking an
aspect moves nothing. Here the MLP reads v_ui alone and has to rank without the help of u·i.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from kgxai.core.aspects import aspect_columns, open_aspects
from kgxai.core.masking import MaskedView
from kgxai.core.protocols import Recommender, Validation
from kgxai.core.reasons import AspectReasons
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import Graph, Mask
from kgxai.teachers.filler import Filler

_BATCH, _MOST_PAIRS = 256, 2**15
# Cells of λ held at once. On the CPU they stay in the cache.
_CELLS = {"cpu": 2**19, "cuda": 2**27}


class A2CFSettings(TrainingSettings):
    search: ClassVar = {
        "l2": (0.05, 0.15),
        "epsilon": (8.0,),
        "dim": (128,),
        "aspect_weight": (0.03,),
    }

    dim: Width = Field(64, description="size of each embedding")
    l2: NonNegativeFloat = Field(0.1, description="penalty on the embeddings in a batch")
    aspect_weight: PositiveFloat = Field(0.1, description="loss weight of X and Y")
    unseen_aspects: NonNegativeInt = Field(
        4, le=256, description="other cells that are fitted with each observed one"
    )
    epsilon: PositiveFloat = Field(4.0, description="temperature of the weights on aspects (ε)")
    hidden: Width = Field(16, description="size of the scorer's layer")
    negatives: PositiveInt = Field(
        8, le=256, description="items that the scorer ranks each against"
    )
    scorer_epochs: PositiveInt = Field(3, description="most epochs of the second stage")
    epochs: PositiveInt = 40
    patience: PositiveInt = 6
    learning_rate: PositiveFloat = 0.01


class Scorer(nn.Module):
    """MLP(Σ_a λ_a·f_a). The first layer is linear, so it is applied to each f_a beforehand."""

    def __init__(self, aspects: int, dim: int, hidden: int) -> None:
        super().__init__()
        self.aspects = nn.Parameter(torch.zeros(aspects, dim))
        self.first, self.out = nn.Linear(dim, hidden), nn.Linear(hidden, 1)

    def projected(self) -> Tensor:
        return self.aspects @ self.first.weight.T

    def forward(self, mixed: Tensor) -> Tensor:
        """`mixed` is λ times `projected()`."""
        return self.out((mixed + self.first.bias).relu())[..., 0]


class A2CF(nn.Module):
    def __init__(self, graph: Graph, settings: A2CFSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.filler = Filler(graph, settings.dim)
        self.scorer = Scorer(graph.num_aspects, settings.dim, settings.hidden)

    @cached_property
    def _quality(self) -> Tensor:
        """Ỹ / ε. It is first read once the first stage is trained or loaded."""
        return self.filler.quality() / self.settings.epsilon

    def _weights(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [pairs, aspects]: λ."""
        distinct, owner = users.unique(return_inverse=True)
        return (self.filler.attention(distinct)[owner] * self._quality[items]).softmax(1)

    @torch.no_grad()
    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        scores, attention = self.filler.score(users), self.filler.attention(users)
        projected = self.scorer.projected().expand(len(users), -1, -1)
        if blocked is not None:
            projected = projected * open_aspects(self.graph, blocked)[..., None]
        pairs = max(1, _CELLS[self.graph.device.type] // self.graph.num_aspects)
        height = max(1, pairs // self.graph.num_items)
        for rows in (slice(n, n + height) for n in range(0, len(users), height)):
            for columns in (slice(n, n + pairs) for n in range(0, self.graph.num_items, pairs)):
                weights = (attention[rows, None] * self._quality[columns]).softmax(2)
                scores[rows, columns] += self.scorer(weights @ projected[rows])
        return scores

    @torch.no_grad()
    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """A mask sets an aspect's λ to 0, and the others stay. The score may also rise."""
        weights, projected = self._weights(users, items), self.scorer.projected()
        mixed, columns = (weights @ projected)[:, None], aspect_columns(self.graph, hidden)
        lost = pad(weights, (0, 1)).gather(1, columns.flatten(1)).view_as(columns)
        after = mixed - (lost[..., None] * pad(projected, (0, 0, 0, 1))[columns]).sum(2)
        # Where nothing is hidden, the change must be exactly 0, not a rounding error.
        return (self.scorer(after) - self.scorer(mixed)) * lost.any(2)

    def masked(self, mask: Mask) -> Recommender:
        return MaskedView(self, mask)

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        def part(users: Tensor, items: Tensor) -> AspectReasons:
            return AspectReasons.strongest(self.graph, self._weights(users, items), k)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)

    def fit(self, validate: Validation) -> Training:
        settings, filler = self.settings, self.filler
        first = train_loop(
            "a2cf's embeddings",
            filler,
            settings,
            lambda: filler.losses(settings.l2, settings.aspect_weight, settings.unseen_aspects),
            lambda: validate(filler),
            "validation nDCG",
        )
        # λ is nearly flat. Centred, the f_a cancel there, and v_ui tells only where λ stands out.
        centred = (filler.aspects - filler.aspects.mean(0)).detach()
        self.scorer.aspects.data.copy_(centred / centred.square().mean().sqrt().clamp(min=1e-9))
        second = train_loop(
            "a2cf",
            self.scorer,
            settings.model_copy(update={"epochs": settings.scorer_epochs}),
            self._scorer_losses,
            lambda: validate(self),
            "validation nDCG",
        )
        return replace(second, seconds=first.seconds + second.seconds)

    def _scorer_losses(self) -> Iterator[Tensor]:
        graph = self.graph
        owners, owned = graph.history(torch.arange(graph.num_users, device=graph.device))
        for batch in torch.randperm(len(owners), device=graph.device)[:_MOST_PAIRS].split(_BATCH):
            shape = len(batch), self.settings.negatives
            rivals = torch.randint(graph.num_items, shape, device=graph.device)
            items = torch.cat([owned[batch, None], rivals], 1)
            weights = self._weights(owners[batch].repeat_interleave(items.shape[1]), items.view(-1))
            scores = self.scorer(weights @ self.scorer.projected()).view_as(items)
            yield -logsigmoid(scores[:, :1] - scores[:, 1:]).mean()
