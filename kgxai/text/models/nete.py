"""NETE (Li et al. 2020): two GRUs share a state, and one of them keeps reading a feature word."""

from functools import partial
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
from kgxai.text.models.decoding import State, decode, write_in_batches
from kgxai.text.models.features import Features
from kgxai.text.models.parts import (
    Depth,
    PairEmbedding,
    RecurrentSettings,
    SigmoidRater,
    linear,
    remember,
    scored,
    whole,
    word_output,
)
from kgxai.text.words import Words


class NETESettings(RecurrentSettings):
    search: ClassVar = {
        "learning_rate": (2e-3, 1e-2),
        "text_l2": (10.0, 0.0),
        "dropout": (0.4, 0.0),
        "rating_learning_rate": (3e-4, 3e-3),
        "l2": (10.0, 100.0),
        "hidden": (256,),
    }

    rating_layers: Depth = Field(4, description="sigmoid layers of the rating network")
    rating_learning_rate: PositiveFloat = Field(1e-3, description="step size for that network")
    l2: NonNegativeFloat = Field(50.0, description="L2 penalty on its embeddings of IDs")
    text_l2: NonNegativeFloat = Field(3.0, description="L2 penalty on the text network's IDs")


class FusedGRU(nn.Module):
    """h ← (1 - g)·a + g·b, where a = GRU(word, h), b = GRU(feature, h) and g is a scalar gate."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.of_words, self.of_features = nn.GRUCell(dim, hidden), nn.GRUCell(dim, hidden)
        remember(self.of_words, self.of_features)
        self.word_view, self.feature_view = (linear(hidden, hidden, bias=False) for _ in range(2))
        self.gate = linear(2 * hidden, 1, bias=False)

    def forward(self, word: Tensor, feature: Tensor, hidden: Tensor) -> Tensor:
        a, b = self.of_words(word, hidden), self.of_features(feature, hidden)
        gate = self.gate(torch.cat([self.word_view(a), self.feature_view(b)], 1).tanh()).sigmoid()
        return (1 - gate) * a + gate * b


class Template(nn.Module):
    """The text network, from h_0 = tanh(W·[e_u ; e_v ; e_s] + b). `liked` is s, as 0 or 1."""

    def __init__(self, corpus: Corpus, settings: NETESettings) -> None:
        super().__init__()
        dim, hidden = settings.dim, settings.hidden
        self.pairs, self.sentiments = PairEmbedding(corpus, dim), embedding_table(2, dim)
        self.start = linear(3 * dim, hidden)
        self.words = embedding_table(len(corpus.vocabulary), dim)
        self.cell = FusedGRU(dim, hidden)
        self.dropout = nn.Dropout(settings.dropout)
        self.output = word_output(corpus, hidden)

    def begin(self, users: Tensor, items: Tensor, features: Tensor, liked: Tensor) -> State:
        inputs = torch.cat([self.pairs(users, items), self.sentiments(liked.long())], 1)
        return [self.dropout(self.words(features)), self.start(inputs).tanh()]

    def step(self, last: Tensor, state: State) -> tuple[Tensor, State]:
        hidden = self.cell(self.words(last), *state)
        return self.output(hidden), [state[0], hidden]

    def nll(self, batch: Batch, features: Tensor, liked: Tensor) -> Tensor:
        feature, hidden = self.begin(batch.users, batch.items, features, liked)
        states = []
        for word in self.dropout(self.words(batch.tokens[:, :-1])).unbind(1):
            states.append(hidden := self.cell(word, feature, hidden))
        return word_loss(self.output, self.dropout(torch.stack(states, 1)), batch.tokens[:, 1:])


class NETE(RatingModel):
    """A rating network is trained first, and then the text network on embeddings of its own.

    Only training sentences come with their own feature (the first, if they name several) and
    sentiment. For any other pair the feature is predicted by PMI, where the authors' code reads it
    from the held-out record, and the sentiment is whether r̂ reaches the middle of the scale. The L2
    penalty is on both networks' IDs, and not on the deep sigmoid layers, which it would flatten.
    """

    def __init__(self, corpus: Corpus, settings: NETESettings) -> None:
        super().__init__(corpus)
        corpus.require_sentences("nete")
        self.settings, self.features, both = settings, Features(corpus), 2 * settings.dim
        self.pairs = PairEmbedding(corpus, settings.dim)
        self.rater = SigmoidRater(corpus, both, both, settings.rating_layers)
        self.template = Template(corpus, settings)
        self._middle = sum(corpus.scale) / 2

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rater(self.pairs(users, items))

    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        def tokens(users: Tensor, items: Tensor) -> Tensor:
            state = self.template.begin(users, items, *self._predicted(users, items))
            return decode(self.template.step, state)

        return write_in_batches(self.corpus.vocabulary, tokens, users, items)

    def nll(self, batch: Batch) -> Tensor:
        return self.template.nll(batch, *self._predicted(batch.users, batch.items))

    def fit(self) -> Training:
        corpus, settings = self.corpus, self.settings
        train, valid = Batch.of(corpus.train, corpus), Batch.of(corpus.valid, corpus)
        validate, (features, liked) = partial(validation_loss, valid), self._given()

        def rating_loss(batch: Batch) -> Tensor:
            error = self.mse(batch)
            return error + settings.l2 * self.pairs.penalty()

        def text_loss(batch: Batch) -> Tensor:
            nll = self.template.nll(batch, features[batch.rows], liked[batch.rows])
            return nll + settings.text_l2 * self.template.pairs.penalty()

        ratings = fit_records(
            "nete's ratings",
            nn.ModuleList([self.pairs, self.rater]),
            settings.model_copy(update={"learning_rate": settings.rating_learning_rate}),
            train,
            rating_loss,
            lambda: validate(None, self.mse),
            "MSE",
        )
        sentences = fit_records(
            "nete's sentences",
            self.template,
            settings.for_sentences(train),
            train.written(),
            text_loss,
            lambda: validate(self.nll, None),
            "NLL",
        )
        return scored(whole([ratings, sentences]), lambda: validate(self.nll, self.mse))

    def _predicted(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        return self.features.predict(users, items), self.rate(users, items) >= self._middle

    def _given(self) -> tuple[Tensor, Tensor]:
        """Return each training record's feature and sentiment. Its rating settles a mixed one."""
        train, number = self.corpus.train, self.corpus.vocabulary.number
        features = train.users.new_tensor(
            [number(own[0]) if own else UNK for own in train.features]
        )
        signs = train.users.new_tensor([reason.sentiment for reason in train.reasons])
        return features, torch.where(signs == 0, train.ratings >= self._middle, signs > 0)
