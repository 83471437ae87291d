"""The explicit factor model (Zhang et al. 2014): ratings, attention and quality share factors.

    X̃ = U1·Vᵀ    Ỹ = U2·Vᵀ    Ã = U1·U2ᵀ + H1·H2ᵀ
    s_ui = α · Σ_{a in C_u} X̃_ua·Ỹ_ia / (c·N) + (1 - α)·Ã_ui

C_u holds the c aspects with the largest X̃_ua, and an item's reasons are the terms of that sum.

Zhang et al. fit the observed cells alone, which ranks items near chance: nothing tells the model
that users pass over most items. Here every other cell counts as a 0, with a small weight.
"""

from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import pad

from kgxai.core.aspects import TOP_RATING, aspect_columns, attention, open_aspects, quality
from kgxai.core.masking import MaskedView
from kgxai.core.protocols import Recommender, Validation
from kgxai.core.reasons import AspectReasons
from kgxai.core.settings import Width
from kgxai.core.training import EpochSettings, Training, run_epochs
from kgxai.graphs import INTERACT, Graph, Mask
from kgxai.graphs.messages import End, Links
from kgxai.graphs.ordering import top_columns

_UPDATES_PER_EPOCH = 10


class EFMSettings(EpochSettings):
    search: ClassVar = {"l2": (1.3, 0.6), "unseen_items": (0.2, 0.05), "aspect_weight": (1.5,)}

    explicit: Width = Field(80, description="factors that aspects share (r)")
    latent: Width = Field(32, description="factors for ratings alone (r′)")
    cared: PositiveInt = Field(15, description="aspects that count for a user (c)")
    alpha: float = Field(0.85, ge=0, le=1, description="weight of the aspects in the score (α)")
    aspect_weight: PositiveFloat = Field(2.0, description="loss weight of X and Y (λx, λy)")
    l2: NonNegativeFloat = Field(0.9, description="penalty on a factor, for each observed cell")
    unseen_items: float = Field(0.1, ge=0, le=1, description="loss weight of an item not rated")
    unseen_aspects: float = Field(
        1.0, ge=0, le=1, description="loss weight of an aspect not mentioned"
    )
    epochs: PositiveInt = 20
    patience: PositiveInt = 5


class EFM(nn.Module):
    users: Tensor  # [U1 ; H1]
    items: Tensor  # [U2 ; H2]
    aspects: Tensor  # V

    def __init__(self, graph: Graph, settings: EFMSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        rank = settings.explicit + settings.latent
        for name, shape in (
            ("users", (graph.num_users, rank)),
            ("items", (graph.num_items, rank)),
            ("aspects", (graph.num_aspects, settings.explicit)),
        ):
            self.register_buffer(name, torch.rand(shape) * (TOP_RATING / rank) ** 0.5)

    def _explicit(self, factors: Tensor) -> Tensor:
        return factors[:, : self.settings.explicit].contiguous()

    def _care(self, users: Tensor) -> Tensor:
        """Return [users, aspects]: α·X̃_ua / (c·N) inside C_u, and 0 outside."""
        filled = self._explicit(self.users[users]) @ self.aspects.T
        cared = top_columns(filled, min(self.settings.cared, self.graph.num_aspects))
        scale = self.settings.alpha / (cared.shape[1] * TOP_RATING)
        return torch.zeros_like(filled).scatter_(1, cared, filled.gather(1, cared) * scale)

    def _terms(self, users: Tensor, items: Tensor) -> Tensor:
        distinct, owner = users.unique(return_inverse=True)
        return self._care(distinct)[owner] * (self._explicit(self.items[items]) @ self.aspects.T)

    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        care = self._care(users)
        if blocked is not None:
            care = care * open_aspects(self.graph, blocked)
        query = pad(care @ self.aspects, (0, self.settings.latent))
        return (query + (1 - self.settings.alpha) * self.users[users]) @ self.items.T

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor:
        """A mask deletes an aspect's term. C_u and c·N stay as they are."""
        terms, columns = pad(self._terms(users, items), (0, 1)), aspect_columns(self.graph, hidden)
        return -terms.gather(1, columns.flatten(1)).view_as(columns).sum(2)

    def masked(self, mask: Mask) -> Recommender:
        return MaskedView(self, mask)

    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        def part(users: Tensor, items: Tensor) -> AspectReasons:
            return AspectReasons.strongest(self.graph, self._terms(users, items), k)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)

    def fit(self, validate: Validation) -> Training:
        tables = ratings(self.graph), attention(self.graph), quality(self.graph)

        def epoch() -> None:
            for _ in range(_UPDATES_PER_EPOCH):
                self.update(*tables)

        return run_epochs(
            "efm", self, self.settings, epoch, lambda: validate(self), "validation nDCG"
        )

    def update(self, rated: Links, attended: Links, described: Links) -> None:
        """Multiply every factor by sqrt(pull / push), the two signs of its loss's gradient."""
        settings, explicit = self.settings, self._explicit
        users, items = _forces(rated, self.users, self.items, settings.unseen_items, settings.l2)
        aspects = self.aspects.new_zeros((2, *self.aspects.shape))
        for table, factors, forces in (
            (attended, self.users, users),
            (described, self.items, items),
        ):
            own, of_aspects = _forces(
                table,
                explicit(factors),
                self.aspects,
                settings.unseen_aspects,
                settings.l2 / settings.aspect_weight,
            )
            forces[:, :, : settings.explicit] += settings.aspect_weight * own
            aspects += settings.aspect_weight * of_aspects
        for factors, (pull, push) in zip(self.buffers(), (users, items, aspects), strict=True):
            # Factors on their way to 0 would become denormal numbers, which are very slow.
            factors.mul_((pull / (push + 1e-9)).sqrt()).clamp_(min=1e-9)


def _forces(
    table: Links, of_heads: Tensor, of_tails: Tensor, unseen: float, l2: float
) -> tuple[Tensor, Tensor]:
    """Return [pull, push] on the heads' and the tails' factors, whose product should fit `table`.

    The push of all cells together is P·(QᵀQ), so the cells without an edge are never listed.
    """
    fitted = (1 - unseen) * table.dot(of_heads, of_tails)

    def on(end: End, own: Tensor, other: Tensor) -> Tensor:
        push = table.send(other, fitted, end) + unseen * own @ (other.T @ other)
        push += l2 * table.degrees(end)[:, None] * own
        return torch.stack([table.send(other, table.values, end), push])

    return on("head", of_heads, of_tails), on("tail", of_tails, of_heads)


def ratings(graph: Graph) -> Links:
    """Return A. Ratings on another scale are mapped to 1..N, and a missing one counts as N."""
    edges = graph.edges(INTERACT)
    values = edges.data.get("rating", torch.full((len(edges.head),), torch.nan))
    known = values[values.isfinite()]
    if len(known) and (known.min() < 1 or known.max() > TOP_RATING):
        values = 1 + (TOP_RATING - 1) * (values - known.min()) / (known.max() - known.min())
    return Links.of(graph, INTERACT, values.nan_to_num(TOP_RATING))
