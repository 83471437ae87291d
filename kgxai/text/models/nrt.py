"""NRT (Li et al. 2017): an MLP rates, and a GRU writes from the IDs and that rating."""

from typing import ClassVar

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn
from torch.nn.functional import one_hot

from kgxai.core.training import Training, run_epochs, take_step
from kgxai.text.corpus import Corpus
from kgxai.text.models.base import (
    Batch,
    RatingModel,
    embedding_table,
    validation_loss,
    word_loss,
)
from kgxai.text.models.decoding import State, decode, write_in_batches
from kgxai.text.models.parts import (
    Depth,
    PairEmbedding,
    RecurrentSettings,
    SigmoidRater,
    linear,
    remember,
    two_speeds,
    word_output,
)
from kgxai.text.words import Words

LEVELS = 5


class NRTSettings(RecurrentSettings):
    search: ClassVar = {
        "l2": (25.0, 3.0),
        "learning_rate": (2e-3, 1e-2),
        "dropout": (0.4, 0.0),
        "hidden": (256,),
        "rating_learning_rate": (1e-3,),
    }

    rating_layers: Depth = Field(5, description="sigmoid layers of the rating network")
    rating_learning_rate: PositiveFloat = Field(1e-4, description="step size for that network")
    l2: NonNegativeFloat = Field(10.0, description="L2 penalty on the embeddings of IDs")


def rating_level(ratings: Tensor, scale: tuple[float, float]) -> Tensor:
    """Return floor(clip(r, 1, 5)) - 1, once the scale is stretched to 1..5.

    >>> rating_level(torch.tensor([0.2, 2.9, 4.99, 5.3]), (1, 5)).tolist()
    [0, 1, 3, 4]
    """
    low, high = scale
    return ((ratings - low) * ((LEVELS - 1) / (high - low or 1))).clamp(0, LEVELS - 1).long()


class NRT(RatingModel):
    """h_0 = tanh(W·[e_u ; e_v ; onehot(r̂)] + b), with the predicted rating in training too.

    This is the form that later papers compare with: it decodes greedily and does not predict the
    review's bag of words. The original's L2 penalty is kept on the IDs, dropout is added, and the
    rating network takes smaller steps, because on small data the ratings are overfitted long before
    the sentences are learned.
    """

    def __init__(self, corpus: Corpus, settings: NRTSettings) -> None:
        super().__init__(corpus)
        corpus.require_sentences("nrt")
        self.settings, dim = settings, settings.dim
        self.pairs = PairEmbedding(corpus, dim)
        self.rater = SigmoidRater(corpus, 2 * dim, dim, settings.rating_layers)
        self.start = linear(2 * dim + LEVELS, settings.hidden)
        self.words = embedding_table(len(corpus.vocabulary), dim)
        self.gru = nn.GRU(dim, settings.hidden, batch_first=True)
        remember(self.gru)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = word_output(corpus, settings.hidden)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rater(self.pairs(users, items))

    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        def step(last: Tensor, state: State) -> tuple[Tensor, State]:
            hidden = self.gru(self.words(last)[:, None], state[0][None])[1][0]
            return self.output(hidden), [hidden]

        def tokens(users: Tensor, items: Tensor) -> Tensor:
            return decode(step, [self._first_state(users, items)])

        return write_in_batches(self.corpus.vocabulary, tokens, users, items)

    def nll(self, batch: Batch) -> Tensor:
        first = self._first_state(batch.users, batch.items)
        states, _ = self.gru(self.dropout(self.words(batch.tokens[:, :-1])), first[None])
        return word_loss(self.output, self.dropout(states), batch.tokens[:, 1:])

    def fit(self) -> Training:
        train, valid = (Batch.of(r, self.corpus) for r in (self.corpus.train, self.corpus.valid))
        settings, slow = self.settings, self.rater.parameters()
        optimiser = two_speeds(self, settings, slow, settings.rating_learning_rate)

        def epoch() -> None:
            for batch in train.split(settings.batch, shuffled=True):
                loss = self.mse(batch)
                if len((written := batch.written()).rows):
                    loss = loss + self.nll(written)
                (loss + settings.l2 * self.pairs.penalty()).backward()
                take_step("nrt", optimiser)

        def validate() -> float:
            return -validation_loss(valid, self.nll, self.mse)

        return run_epochs("nrt", self, settings, epoch, validate, "validation -(NLL + MSE)")

    def _first_state(self, users: Tensor, items: Tensor) -> Tensor:
        pairs = self.pairs(users, items)
        with torch.no_grad():
            level = one_hot(rating_level(self.rater(pairs), self.corpus.scale), LEVELS)
        return self.start(torch.cat([pairs, level], 1)).tanh()
