"""The anchored student: an aspect's weight is a function of what the reviews say about it.

    s_ui = c·Σ_a p_ua·q_ia + b_i + z_u·z_i          p_ua = fit_ua^t · reference_ua^(1 - t)

The terms of the sum are an item's reasons; no aspect is credited with the rest. `fit` is one small
network for all users and aspects, which reads the features of `kgxai.students.anchors`, and q_ia is
made likewise. Scores alone cannot tell aspects apart that the same people write about, so the fit
is drawn back to a fixed reference. Only probes give a single user or item weights of its own.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import embedding, normalize

from kgxai.core.aspects import open_aspects
from kgxai.core.dataset import HeldOut
from kgxai.core.distributed import shared
from kgxai.core.protocols import Recommender
from kgxai.core.reasons import AspectReasons
from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.graphs import Graph
from kgxai.graphs.messages import End
from kgxai.students.anchors import ALIKE, FEATURES, GUESSES, OWN, Anchors
from kgxai.students.groups import own_review_aspects
from kgxai.students.residual import Residual
from kgxai.students.score_fit import ScoreFit

_STEPS, _PAIRS = 20, 256  # in an epoch, and in a vanilla step
_CELLS = {"cpu": 2**18, "cuda": 2**24}
# The reference's weights on the guesses at a cell.
_SMOOTH = (0.15, 0.3, 0.3, 0.1, 0.15, 0, 0)
_FLOOR = 1e-6
# So many users train without their own vector, as one who was never probed has none.
_UNKNOWN_USERS = 0.15


class AnchoredSettings(TrainingSettings):
    search: ClassVar = {"learning_rate": (0.03, 0.15), "aspect_l2": (0.5, 2.0), "hidden": (16,)}

    hidden: Width = Field(8, description="size of the networks' layer")
    trust: float = Field(0.5, ge=0, le=1, description="weight of the fit against the reference (t)")
    smooth: float = Field(0.3, ge=0, le=1, description="weight of the neighbours in the reference")
    aspect_l2: NonNegativeFloat = Field(1.0, description="penalty on each aspect's own weight")
    dim: Width = Field(32, description="size of the vectors that probes fit")
    residual: Width = Field(32, description="rank of the part that no aspect is credited with")
    epochs: PositiveInt = 8
    learning_rate: PositiveFloat = 0.06


class _Side(nn.Module):
    """log p for users, or log q for items."""

    def __init__(self, graph: Graph, side: End, settings: AnchoredSettings) -> None:
        super().__init__()
        self.anchors, self.settings = Anchors(graph, side), settings
        self._unknown = _UNKNOWN_USERS * (side == "head")
        self.mix = nn.Parameter(torch.zeros(GUESSES))
        self.inner = nn.Linear(FEATURES - 1, settings.hidden)
        self.out = nn.Linear(settings.hidden, 1)
        nn.init.zeros_(self.out.weight)
        rows = graph.num_users if side == "head" else graph.num_items
        self.rows = nn.Parameter(torch.zeros(rows, settings.dim))
        self.aspects = nn.Parameter(
            torch.randn(graph.num_aspects, settings.dim) / settings.dim**0.5
        )

    def fit(self, features: Tensor) -> Tensor:
        guess = features[..., :GUESSES] @ self.mix.softmax(0)
        # The network may not read the coarse fill, from which it could rebuild latent factors.
        return (guess + _FLOOR).log() + self.out(self.inner(features[..., 1:]).relu())[..., 0]

    def forward(self, rows: Tensor, aspects: Tensor) -> Tensor:
        """Return [batch, n, m] for [batch, n] rows and [batch, m] aspects."""
        features, settings = self.anchors(rows, aspects), self.settings
        own, alike = features[..., OWN], features[..., ALIKE]
        # A cell that no review gives is filled in above the scale's lowest step.
        filled = torch.where(own > 0, own, 0.2 + 0.8 * alike).log()
        smooth = (features[..., :GUESSES] @ features.new_tensor(_SMOOTH) + _FLOOR).log()
        reference = filled.lerp(smooth, settings.smooth)
        vectors = embedding(rows, self.rows)
        if self.training:
            vectors = vectors * (torch.rand_like(vectors[..., :1]) >= self._unknown)
        personal = vectors @ embedding(aspects, self.aspects).mT
        return reference.lerp(self.fit(features), settings.trust) + personal


class Anchored(nn.Module):
    shares_steps = True

    def __init__(self, graph: Graph, settings: AnchoredSettings) -> None:
        super().__init__()
        self.graph, self.settings = graph, settings
        self.users, self.items = _Side(graph, "head", settings), _Side(graph, "tail", settings)
        self.importance = nn.Parameter(torch.zeros(graph.num_aspects))
        self.residual = Residual(graph, settings.residual)
        self._every = torch.arange(graph.num_aspects, device=graph.device)[None]
        self._qualities: Tensor | None = None

    def terms(self, users: Tensor, items: Tensor, aspects: Tensor) -> Tensor:
        """Return [users, n, m]: p_ua·q_ia for each user's n items and m aspects."""
        if aspects.stride(0) == 0 and not self.training:  # the same aspects for everyone
            return self._care(users)[:, None] * self._quality()[items]
        logs = self.users(users[:, None], aspects) + self.items(items, aspects)
        weights = self.settings.trust * embedding(aspects, self.importance[:, None]).mT
        return (logs + weights).exp()

    @torch.no_grad()
    def _table(self, side: _Side, rows: Tensor) -> Tensor:
        size = max(1, _CELLS[rows.device.type] // self.graph.num_aspects)
        return torch.cat([side(part[None], self._every)[0] for part in rows.split(size)]).exp()

    def _care(self, users: Tensor) -> Tensor:
        return self._table(self.users, users) * (self.settings.trust * self.importance).exp()

    def _quality(self) -> Tensor:
        if self._qualities is None:
            every = torch.arange(self.graph.num_items, device=self.graph.device)
            self._qualities = self._table(self.items, every)
        return self._qualities

    def train(self, mode: bool = True) -> "Anchored":
        self._qualities = None  # training changes them
        return super().train(mode)

    def _explained(self, users: Tensor) -> Tensor:
        return self._care(users) @ self._quality().T

    @torch.no_grad()
    def score(self, users: Tensor) -> Tensor:
        return self.residual(users, self._explained(users))

    @torch.no_grad()
    def explain(self, users: Tensor, items: Tensor, k: int) -> AspectReasons:
        def part(users: Tensor, items: Tensor) -> AspectReasons:
            distinct, owner = users.unique(return_inverse=True)
            terms = self._care(distinct)[owner] * self._quality()[items]
            return AspectReasons.strongest(self.graph, terms, k)

        return AspectReasons.in_parts(part, users, items, self.graph.num_aspects)

    def _fitted(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Return the networks' [users, aspects] and [items, aspects], without the reference."""

        def fit(side: _Side, rows: Tensor) -> Tensor:
            return shared(
                lambda part: side.fit(side.anchors(rows[None, part], self._every)[0]), len(rows)
            )

        care, quality = fit(self.users, users), fit(self.items, items)
        return normalize((care + self.importance).exp()), quality.exp()

    def _penalty(self) -> Tensor:
        return self.settings.aspect_l2 * self.importance.square().mean()

    def distill(self, teacher: Recommender) -> Training:
        """Fit the networks to the part of the scores that differs by user and by item."""
        target = ScoreFit(self.graph, teacher)

        def correlation(users: Tensor, items: Tensor) -> Tensor:
            care, quality = self._fitted(target.users[users], items)
            return target.correlation(users, items, care @ quality.T)

        training = train_loop(
            "anchored",
            nn.ModuleList([self, target]),
            self.settings,
            lambda: (self._penalty() - correlation(*target.draw()) for _ in range(_STEPS)),
            lambda: correlation(*target.held_out).item(),
            "validation correlation",
        )
        self.residual.fit(teacher, self._explained)
        return training

    def fit_vanilla(self, valid: HeldOut) -> Training:
        """Learn to match users with their own items among a batch's, with no teacher."""
        graph, giveaways = self.graph, own_review_aspects(self.graph)
        everyone = torch.arange(graph.num_users, device=graph.device)

        def draw(pairs: tuple[Tensor, Tensor], count: int) -> Tensor:
            return torch.stack(pairs)[:, torch.randperm(len(pairs[0]))[:count]]

        def log_likelihood(users: Tensor, items: Tensor) -> Tensor:
            care, quality = self._fitted(users, items)
            care = care * open_aspects(graph, giveaways.blocked(users, items))
            return (care @ quality.T + _FLOOR).log().log_softmax(1).diagonal().mean()

        owned, held_out = graph.history(everyone), draw(valid.of(everyone), 4 * _PAIRS)
        return train_loop(
            "anchored-vanilla",
            self,
            self.settings,
            lambda: (self._penalty() - log_likelihood(*draw(owned, _PAIRS)) for _ in range(_STEPS)),
            lambda: log_likelihood(*held_out).item() if held_out.numel() else torch.nan,
            "validation log-likelihood",
        )

    @contextmanager
    def ranking_like(self, teacher: Recommender) -> Iterator[Callable[[Tensor], Tensor]]:
        """Probes may move the terms freely, as the residual then makes up the ranking."""
        yield lambda users: self.importance.new_zeros(())
        self.residual.fit(teacher, self.eval()._explained)
