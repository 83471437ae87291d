"""CEER (Zhou et al. 2024): a rating and a sentence from two IDs, guided by concepts."""

from typing import ClassVar, Literal

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from kgxai.core.training import Training
from kgxai.text.concepts.table import Concepts
from kgxai.text.corpus import PAD, Corpus
from kgxai.text.models.base import (
    Batch,
    RatingModel,
    embedding_table,
    fit_records,
    validation_loss,
    word_loss,
)
from kgxai.text.models.concept_tasks import ConceptTasks
from kgxai.text.models.decoding import write_in_batches
from kgxai.text.models.parts import PairEmbedding, RatingOutput
from kgxai.text.models.profiles import Biases, Profiles
from kgxai.text.models.transformer import Transformer, TransformerSettings
from kgxai.text.words import Words


class CEERSettings(TransformerSettings):
    search: ClassVar = {
        "l2": (1.0, 10.0),
        "dropout": (0.1, 0.3),
        "gamma": (0.01, 1.0),
        "alpha": (0.1, 0.001),
        "beta": (0.01, 1.0),
    }

    variant: Literal["full", "cw", "c", "p"] = Field(
        "full", description="`cw` drops L_p and c̄, `c` also substitution, and `p` all concepts"
    )
    alpha: NonNegativeFloat = Field(0.01, description="weight of substituted words (α)")
    beta: NonNegativeFloat = Field(0.1, description="weight of matching words to concepts (β)")
    gamma: NonNegativeFloat = Field(0.1, description="weight of predicting the concepts (γ)")
    profiles: bool = Field(True, description="add the concepts of past reviews to e_u and e_v")
    biases: bool = Field(True, description="add the biased mean to the rating")

    @property
    def uses_concepts(self) -> bool:
        return self.variant != "p"


def _mlp(dim: int, dropout: float, output: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(2 * dim, dim), nn.ReLU(), nn.Dropout(dropout), output)


class CEER(RatingModel):
    """A causal Transformer reads [e_u, e_v, c̄, BOS, words], and minimises

        L = L_s + β·L_m + γ·L_p + L_r,     c̄ = Σ_q ŵ_q·e_q,     ŵ = softmax(MLP([e_u; e_v]))

    Free embeddings learn little from a few sentences each before they overfit, so three things
    go past the paper. They have an L2 penalty. With `profiles`, each is added to a linear map of
    the concepts in the user's or item's other training reviews. With `biases`, the rating's MLP
    corrects the biased mean.
    """

    def __init__(self, corpus: Corpus, settings: CEERSettings, concepts: Concepts | None) -> None:
        super().__init__(corpus)
        self.settings, dim = settings, settings.dim
        self.pairs = PairEmbedding(corpus, dim)
        self.transformer = Transformer(corpus, settings)
        self.rater = _mlp(dim, settings.dropout, output := RatingOutput(corpus, dim))
        self.biases = Biases(corpus) if settings.biases else None
        if settings.biases:
            nn.init.zeros_(output.weight)
        self.profiles = None
        if settings.uses_concepts:
            assert concepts is not None
            self.tasks = ConceptTasks(concepts, corpus.vocabulary)
            self.concepts = embedding_table(len(self.tasks.names), dim)
            if settings.profiles:
                self.profiles = Profiles(corpus, concepts, dim, settings.dropout)
        if settings.variant == "full":
            self.preferences = _mlp(dim, settings.dropout, nn.Linear(dim, len(self.tasks.names)))

    def _pair(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [pairs, 2·dim]: [e_u ; e_v]."""
        pair = self.pairs(users, items)
        return pair if self.profiles is None else pair + self.profiles(users, items)

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        rating = self.rater(self._pair(users, items))
        return rating if self.biases is None else rating + self.biases.of(users, items)

    def prompt(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return [pairs, 2 or 3, dim] vectors, and the logits of ŵ if the variant has them."""
        pair, logits = self._pair(users, items), None
        if self.settings.variant == "full":
            logits = self.preferences(pair)
            pair = torch.cat([pair, logits.softmax(1) @ self.concepts.weight], 1)
        return pair.unflatten(1, (-1, self.settings.dim)), logits

    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        def tokens(users: Tensor, items: Tensor) -> Tensor:
            return self.transformer.continue_from(self.prompt(users, items)[0])

        return write_in_batches(self.corpus.vocabulary, tokens, users, items)

    def nll(self, batch: Batch) -> Tensor:
        prompt, _ = self.prompt(batch.users, batch.items)
        states = self.transformer(prompt, batch.tokens[:, :-1])[:, prompt.shape[1] :]
        return word_loss(self.transformer.output, states, batch.tokens[:, 1:])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Return the variant's terms of L, each with its weight."""
        settings = self.settings
        terms = {
            "rating": self.mse(batch),
            "penalty": settings.l2 * self.pairs.penalty(),
        }
        if not len((batch := batch.written()).rows):
            return terms
        prompt, logits = self.prompt(batch.users, batch.items)
        states = self.transformer(prompt, batch.tokens[:, :-1])[:, prompt.shape[1] :]
        real = batch.tokens[:, 1:] != PAD
        targets = batch.tokens[:, 1:][real][:, None]
        chances = self.transformer.output(states[real]).log_softmax(1)
        if settings.variant in ("full", "cw"):
            targets = torch.cat([targets, self.tasks.substitutes(targets)], 1)
        nll = -(chances.gather(1, targets) * (targets != PAD)).mean(0)
        terms["text"] = nll[0]
        if len(nll) > 1:
            terms["substitution"] = settings.alpha * nll[1]
        if settings.uses_concepts:
            tables = self.transformer.words, self.concepts.weight
            terms["matching"] = settings.beta * self.tasks.matching_loss(batch.tokens, *tables)
        if logits is not None:
            terms["preference"] = settings.gamma * self.tasks.preference_loss(batch.tokens, logits)
        return terms

    def fit(self) -> Training:
        train, valid = (Batch.of(r, self.corpus) for r in (self.corpus.train, self.corpus.valid))
        return fit_records(
            "ceer",
            self,
            self.settings,
            train,
            lambda batch: torch.stack([*self.losses(batch).values()]).sum(),
            lambda: validation_loss(valid, self.nll, self.mse),
        )
