"""PETER (Li et al. 2021): one Transformer over the user, the item and the words."""

from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from kgxai.core.training import Training
from kgxai.text.corpus import UNK, Corpus
from kgxai.text.models.base import (
    Batch,
    RatingModel,
    embedding_table,
    fit_records,
    validation_loss,
    word_loss,
)
from kgxai.text.models.decoding import write_in_batches
from kgxai.text.models.transformer import Transformer, TransformerSettings
from kgxai.text.words import Words


class PETERSettings(TransformerSettings):
    search: ClassVar = {"learning_rate": (0.001, 0.01), "dim": (128,), "dropout": (0.1, 0.4)}

    context: NonNegativeFloat = Field(1.0, description="weight of the context task")
    rating: NonNegativeFloat = Field(0.1, description="weight of the rating's squared error")
    learning_rate: PositiveFloat = 0.003


class PETER(RatingModel):
    """The user's state gives the rating, and the item's must predict every word of the sentence.

    It is trained by Adam and gets no feature word, as in Zhou et al.'s comparison.
    """

    def __init__(self, corpus: Corpus, settings: PETERSettings) -> None:
        super().__init__(corpus)
        self.settings, dim = settings, settings.dim
        self.users = embedding_table(self.graph.num_users, dim)
        self.items = embedding_table(self.graph.num_items, dim)
        self.transformer = Transformer(len(corpus.vocabulary), settings, peek=True)
        self.rater = nn.Sequential(nn.Linear(dim, dim), nn.Sigmoid(), nn.Linear(dim, 1))
        self._mean = corpus.train.ratings.mean().item()

    def prompt(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.stack([self.users(users), self.items(items)], 1)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self._mean + self.rater(self.transformer(self.prompt(users, items))[:, 0])[:, 0]

    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        def tokens(users: Tensor, items: Tensor) -> Tensor:
            return self.transformer.continue_from(self.prompt(users, items))

        return write_in_batches(self.corpus.vocabulary, tokens, users, items)

    def text_losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the NLL of the next word, and that of the context task."""
        states = self.transformer(self.prompt(batch.users, batch.items), batch.tokens[:, :-1])
        targets, output = batch.tokens[:, 1:], self.transformer.output
        counted = targets >= UNK
        context = -(output(states[:, 1]).log_softmax(1).gather(1, targets) * counted).sum()
        return word_loss(output, states[:, 2:], targets), context / counted.sum().clamp(min=1)

    def loss(self, batch: Batch) -> Tensor:
        error = (self.rate(batch.users, batch.items) - batch.ratings).square().mean()
        total = self.settings.rating * error
        if len((written := batch.written()).rows):
            nll, context = self.text_losses(written)
            total = total + nll + self.settings.context * context
        return total

    def fit(self) -> Training:
        train, valid = (Batch.of(r, self.corpus) for r in (self.corpus.train, self.corpus.valid))

        def validate() -> float:
            return validation_loss(valid, lambda batch: self.text_losses(batch)[0], self.rate)

        return fit_records("peter", self, self.settings, train, self.loss, validate)
