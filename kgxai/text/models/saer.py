"""SAER (Yang et al. 2021): sentences whose sentiment is aligned with the predicted rating."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from kgxai.core.training import Training, take_step, train_loop
from kgxai.graphs.hashing import hash32
from kgxai.text.corpus import Corpus
from kgxai.text.models.base import Batch, RatingModel, fit_records, validation_loss
from kgxai.text.models.decoding import State, decode, write_in_batches
from kgxai.text.models.parts import (
    Dropout,
    RatingOutput,
    RecurrentSettings,
    linear,
    scored,
    whole,
)
from kgxai.text.models.saer_networks import Context, Generator, PairRater, Reader
from kgxai.text.models.saer_search import Search
from kgxai.text.words import Words

# The hinge's margin is 1.5 on a scale of 1 to 5.
_MARGIN, _GATE_PENALTY = 1.5 / 4, 0.005


class SAERSettings(RecurrentSettings):
    search: ClassVar = {
        "text_l2": (10.0, 0.0),
        "dropout": (0.2, 0.6),
        "learning_rate": (2e-3, 1e-2),
        "l2": (50.0, 0.0),
        "ranking_weight": (0.01, 0.5),
        "hidden": (256,),
    }

    decoder: Literal["search", "greedy"] = Field(
        "search", description="sample with roll-outs, or take the likeliest word"
    )
    rating_learning_rate: PositiveFloat = Field(
        1e-3, description="step size for the rater, the regressor and the last stage"
    )
    dropout: Dropout = Field(0.4, description="share of the GRU's inputs and outputs to drop")
    rating_dropout: Dropout = Field(0.4, description="share of the rater's embeddings to drop")
    l2: NonNegativeFloat = Field(10.0, description="L2 penalty on the rater's embeddings")
    text_l2: NonNegativeFloat = Field(3.0, description="L2 penalty on the text network's IDs")
    ranking_weight: NonNegativeFloat = Field(0.1, description="weight of the rater's hinge loss")
    alignment_weight: NonNegativeFloat = Field(
        0.1, description="weight of the gap between a sentence's sentiment and the rating"
    )
    adversarial_weight: NonNegativeFloat = Field(0.01, description="weight of the discriminator")
    alignment_epochs: PositiveInt = Field(2, description="most epochs of the last stage")
    samples: PositiveInt = Field(32, description="sentences sampled in each of its steps")
    search_gate: float = Field(
        0.35, ge=0, le=1, description="sentiment gate above which the search looks ahead"
    )
    rollouts: PositiveInt = Field(5, le=100, description="roll-outs for each candidate word")


class SAER(RatingModel):
    """Four stages: a regressor from text to rating, the rater, the generator, and its alignment.

    Departures from the paper:

    - Words start at random, not from GloVe, which no dependency provides.
    - In training, a record copies only the features that the item's other records name. Its own
      would always be there, which no new pair can count on.
    - All IDs have an L2 penalty, and each rating is ranked against one other of its user's.
    - The last stage samples sentences for a part of each batch, and takes few epochs.
    - The search's random numbers are hashed from the pair, so that its sentence is always the same.
    """

    def __init__(self, corpus: Corpus, settings: SAERSettings) -> None:
        super().__init__(corpus)
        corpus.require_sentences("saer")
        self.settings, dim, dropout = settings, settings.dim, settings.dropout
        self.regressor = Reader(corpus, dim, dropout, RatingOutput(corpus, dim))
        self.rater = PairRater(corpus, dim, settings.rating_dropout)
        self.generator = Generator(corpus, dim, settings.hidden, dropout)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rater(users, items)

    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        tokens = self._searched if self.settings.decoder == "search" else self._likeliest
        return write_in_batches(self.corpus.vocabulary, tokens, users, items)

    def write_greedily(self, users: Tensor, items: Tensor) -> list[Words]:
        """Write as `decoder=greedy` does, whatever the setting."""
        return write_in_batches(self.corpus.vocabulary, self._likeliest, users, items)

    def nll(self, batch: Batch) -> Tensor:
        return self.generator.read(batch.tokens, *self._begin(batch.users, batch.items))[0]

    def fit(self) -> Training:
        corpus, settings = self.corpus, self.settings
        train, valid = Batch.of(corpus.train, corpus), Batch.of(corpus.valid, corpus)
        for_text, written = settings.for_sentences(train), train.written()
        slow = {"learning_rate": settings.rating_learning_rate}
        validate = partial(validation_loss, valid)

        def misreading(batch: Batch) -> Tensor:
            return self.squared_error(self.regressor(batch.tokens[:, 1:]), batch.ratings)

        stages = [
            fit_records(
                "saer's regressor",
                self.regressor,
                for_text.model_copy(update={**slow, "patience": min(2, settings.patience)}),
                written,
                misreading,
                lambda: validate(misreading, None),
                "MSE",
            ),
            fit_records(
                "saer's ratings",
                self.rater,
                settings.model_copy(update=slow),
                train,
                partial(self._rating_loss, train, Rivals(train.users)),
                lambda: validate(None, self.mse),
                "MSE",
            ),
            fit_records(
                "saer's sentences",
                self.generator,
                for_text,
                written,
                self._text_loss,
                lambda: validate(self.nll, None),
                "NLL",
            ),
            self._align(written, valid, for_text.model_copy(update=slow)),
        ]
        return scored(whole(stages), lambda: validate(self.nll, self.mse))

    def _rating_loss(self, train: Batch, rivals: "Rivals", batch: Batch) -> Tensor:
        rival, (low, high) = train.take(rivals.draw(batch.rows)), self.corpus.scale
        own, other = self.rate(batch.users, batch.items), self.rate(rival.users, rival.items)
        hinge = ranking_loss(own - other, batch.ratings - rival.ratings, _MARGIN * (high - low))
        penalty = self.settings.l2 * self.rater.pairs.penalty()
        ranking = self.settings.ranking_weight * hinge / self.corpus.star
        return self.squared_error(own, batch.ratings) + ranking + penalty

    def _text_loss(self, batch: Batch) -> Tensor:
        begun = self._begin(batch.users, batch.items, batch.rows)
        nll, gate = self.generator.read(batch.tokens, *begun)
        return nll + _GATE_PENALTY * gate + self.settings.text_l2 * self.generator.pairs.penalty()

    def _align(self, train: Batch, valid: Batch, settings: SAERSettings) -> Training:
        """Minimise λ1·(R(x̃) - r̂)² - λ2·log D(x̃) + L_text, in turn with the discriminator D."""
        critic = Reader(self.corpus, settings.dim, settings.dropout, linear(settings.dim, 1))
        optimiser = torch.optim.Adam(
            critic.to(self.graph.device).parameters(), settings.learning_rate
        )
        # cuDNN gives a GRU's gradients only in training mode, which changes nothing else in it.
        self.regressor.requires_grad_(False).gru.train()

        def misalignment(batch: Batch, *sentences: Tensor) -> Tensor:
            ratings = self._clipped(batch.users, batch.items)
            return settings.alignment_weight * self.squared_error(
                self.regressor(*sentences), ratings
            )

        def losses() -> Iterator[Tensor]:
            for batch in train.split(settings.batch, shuffled=True):
                few = next(batch.split(settings.samples))
                tokens, one_hot = self.generator.sample(
                    *self._begin(few.users, few.items, few.rows)
                )
                critic.requires_grad_(True)
                real, fake = critic(few.tokens[:, 1:]), critic(tokens)
                (softplus(-real) + softplus(fake)).mean().backward()
                take_step("saer's discriminator", optimiser)
                critic.requires_grad_(False)
                caught = settings.adversarial_weight * softplus(-critic(tokens, one_hot)).mean()
                yield misalignment(few, tokens, one_hot) + caught + self._text_loss(batch)

        def validated(batch: Batch) -> Tensor:
            return self.nll(batch) + misalignment(batch, self._likeliest(batch.users, batch.items))

        return train_loop(
            "saer's alignment",
            self.generator,
            settings.model_copy(update={"epochs": settings.alignment_epochs}),
            losses,
            lambda: -validation_loss(valid, validated, None),
            "validation -(NLL + misalignment)",
        )

    def _begin(
        self, users: Tensor, items: Tensor, rows: Tensor | None = None
    ) -> tuple[Tensor, Context]:
        with torch.no_grad():
            sentiment = self.rater.sentiment(users, items)
        return self.generator.begin(users, items, sentiment, rows)

    @torch.no_grad()
    def _clipped(self, users: Tensor, items: Tensor) -> Tensor:
        return self.rate(users, items).clamp(*self.corpus.scale)

    def _likeliest(self, users: Tensor, items: Tensor) -> Tensor:
        generator = self.generator

        def step(last: Tensor, state: State) -> tuple[Tensor, State]:
            hidden = generator.advance(generator.words(last), state[0])
            outlook = generator.outlook(hidden, Context(*state[1:]))
            return outlook.mixture(generator.features.words), [hidden, *state[1:]]

        hidden, context = self._begin(users, items)
        return decode(step, [hidden, *context])

    def _searched(self, users: Tensor, items: Tensor) -> Tensor:
        (hidden, context), ratings = self._begin(users, items), self._clipped(users, items)
        gate, rollouts = self.settings.search_gate, self.settings.rollouts
        search = Search(self.generator, self.regressor, context, ratings, gate, rollouts)
        return search.run(hidden, hash32(0, users, items))


class Rivals:
    """Draws for each record one of the same user's, which may be itself."""

    def __init__(self, users: Tensor) -> None:
        ranked, self.order = users.sort(stable=True)
        self.first = torch.searchsorted(ranked, users)
        self.counts = torch.searchsorted(ranked, users, right=True) - self.first

    def draw(self, rows: Tensor) -> Tensor:
        return self.order[self.first[rows] + torch.randint_like(rows, 2**31) % self.counts[rows]]


def ranking_loss(predicted: Tensor, true: Tensor, margin: float) -> Tensor:
    """Return the mean of max(0, margin - (r̂_hi - r̂_lo)), from differences. Ties are left out.

    >>> ranking_loss(torch.tensor([2.0, 0.5, 9.0]), torch.tensor([1.0, -3.0, 0.0]), 1.5).item()
    1.0
    """
    differ = true != 0
    return ((margin - true.sign() * predicted).relu() * differ).sum() / differ.sum().clamp(min=1)
