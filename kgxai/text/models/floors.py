"""Two floors that any text model should rise above."""

from collections import Counter
from typing import ClassVar

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from scipy import sparse
from scipy.sparse.linalg import lsqr
from torch import Tensor

from kgxai.core.settings import Settings
from kgxai.core.training import EpochSettings, Training, run_epochs
from kgxai.text.corpus import Corpus
from kgxai.text.models.base import Batch, RatingModel, validation_loss
from kgxai.text.words import Words


class BiasedMeanSettings(Settings):
    search: ClassVar = {"user_penalty": (10.0, 2.5, 20.0), "item_penalty": (10.0, 2.5, 20.0)}

    user_penalty: PositiveFloat = Field(5.0, description="L2 penalty on a user's bias")
    item_penalty: PositiveFloat = Field(5.0, description="L2 penalty on an item's bias")


def fit_biases(corpus: Corpus, settings: BiasedMeanSettings) -> tuple[Tensor, Tensor]:
    """Minimise Σ (r - μ - b_u - b_i)² + λ_u·Σ b_u² + λ_i·Σ b_i², and return (μ + b_u, b_i)."""
    train, sizes = corpus.train, [corpus.graph.num_users, corpus.graph.num_items]
    users, items, ratings = (t.cpu().numpy() for t in (train.users, train.items, train.ratings))
    columns, rows = np.r_[users, sizes[0] + items], np.tile(np.arange(len(train)), 2)
    scales = np.repeat([settings.user_penalty, settings.item_penalty], sizes) ** -0.5
    table = sparse.csr_array((scales[columns], (rows, columns)), (len(train), sum(sizes)))
    mean = ratings.mean(dtype="float64")
    biases = torch.from_numpy(scales * lsqr(table, ratings - mean, damp=1)[0]).float()
    return biases[: sizes[0]] + mean, biases[sizes[0] :]


class BiasedMean(RatingModel):
    """r̂ = μ + b_u + b_i."""

    of_users: Tensor
    of_items: Tensor

    def __init__(self, corpus: Corpus, settings: BiasedMeanSettings) -> None:
        super().__init__(corpus)
        self.settings = settings
        self.register_buffer("of_users", torch.zeros(self.graph.num_users))
        self.register_buffer("of_items", torch.zeros(self.graph.num_items))

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self.of_users[users] + self.of_items[items]

    def fit(self) -> Training:
        def solve() -> None:
            biases = fit_biases(self.corpus, self.settings)
            self.of_users, self.of_items = (b.to(self.graph.device) for b in biases)

        valid = Batch.of(self.corpus.valid, self.corpus)
        return run_epochs(
            "biased-mean",
            self,
            EpochSettings(epochs=1),
            solve,
            lambda: -validation_loss(valid, None, self.mse),
            "validation -(MSE)",
        )


class Frequent:
    """The commonest training sentence, for everyone. It has no rating, so all items tie."""

    def __init__(self, corpus: Corpus) -> None:
        corpus.require_sentences("frequent")
        counts = Counter(filter(None, corpus.train.sentences))
        self.graph = corpus.graph
        self.sentence = min(counts, key=lambda sentence: (-counts[sentence], sentence))

    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        return [self.sentence] * len(users)

    def score(self, users: Tensor) -> Tensor:
        return torch.zeros(len(users), self.graph.num_items, device=users.device)
