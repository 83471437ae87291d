"""PETER (Li et al. 2021): one Transformer over the user, the item and the words."""

from typing import ClassVar

from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from kgxai.core.training import Training
from kgxai.text.corpus import UNK, Corpus
from kgxai.text.models.base import (
    Batch,
    RatingModel,
    fit_records,
    validation_loss,
    word_loss,
)
from kgxai.text.models.decoding import write_in_batches
from kgxai.text.models.parts import PairEmbedding, RatingOutput
from kgxai.text.models.transformer import Transformer, TransformerSettings
from kgxai.text.words import Words


class PETERSettings(TransformerSettings):
    search: ClassVar = {
        "l2": (25.0, 3.0),
        "dropout": (0.1, 0.3),
        "rating": (1.0,),
        "dim": (128,),
        "learning_rate": (0.001,),
    }

    l2: NonNegativeFloat = 10.0
    context: NonNegativeFloat = Field(1.0, description="weight of the context task")
    rating: NonNegativeFloat = Field(0.1, description="weight of the rating's squared error")


class PETER(RatingModel):
    """The user's state gives the rating, and the item's must predict every word of the sentence.

    It is trained by Adam and gets no feature word, as in Zhou et al.'s comparison.
    """

    def __init__(self, corpus: Corpus, settings: PETERSettings) -> None:
        super().__init__(corpus)
        self.settings, dim = settings, settings.dim
        self.pairs = PairEmbedding(corpus, dim)
        self.transformer = Transformer(corpus, settings, peek=True)
        self.rater = nn.Sequential(nn.Linear(dim, dim), nn.Sigmoid(), RatingOutput(corpus, dim))

    def prompt(self, users: Tensor, items: Tensor) -> Tensor:
        return self.pairs(users, items).unflatten(1, (2, -1))

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rater(self.transformer(self.prompt(users, items))[:, 0])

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
        error = self.mse(batch)
        total = self.settings.rating * error + self.settings.l2 * self.pairs.penalty()
        if len((written := batch.written()).rows):
            nll, context = self.text_losses(written)
            total = total + nll + self.settings.context * context
        return total

    def fit(self) -> Training:
        train, valid = (Batch.of(r, self.corpus) for r in (self.corpus.train, self.corpus.valid))

        def validate() -> float:
            return validation_loss(valid, lambda batch: self.text_losses(batch)[0], self.mse)

        return fit_records("peter", self, self.settings, train, self.loss, validate)
