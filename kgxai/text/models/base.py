"""What the text models share: their settings, their answers in batches, and their trainer."""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, Self, runtime_checkable

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from kgxai.core.training import Training, TrainingSettings, train_loop
from kgxai.text.corpus import PAD, Corpus
from kgxai.text.records import Records
from kgxai.text.words import Words

_PAIRS_RATED, _PAIRS_VALIDATED = 2**14, 1024


@runtime_checkable
class Rater(Protocol):
    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        """Return [pairs] ratings, which are not clipped."""


@runtime_checkable
class Writer(Protocol):
    def write(self, users: Tensor, items: Tensor) -> list[Words]:
        """Return a sentence for each pair, from the two IDs alone."""


class TextSettings(TrainingSettings):
    batch: PositiveInt = Field(256, description="records in a step")
    epochs: PositiveInt = 100
    patience: PositiveInt = 5


class Batch(NamedTuple):
    rows: Tensor  # [n] places among the records
    users: Tensor  # [n]
    items: Tensor  # [n]
    ratings: Tensor  # [n]
    tokens: Tensor  # [n, length] BOS, words, EOS, PAD; all PAD where there is no sentence

    @classmethod
    def of(cls, records: Records, corpus: Corpus) -> Self:
        rows = torch.arange(len(records), device=records.users.device)
        tokens = corpus.vocabulary.encode(records.sentences).to(rows.device)
        return cls(rows, records.users, records.items, records.ratings, tokens)

    def take(self, chosen: Tensor) -> "Batch":
        return Batch(*(column[chosen] for column in self))

    def split(self, size: int, shuffled: bool = False) -> Iterator["Batch"]:
        order = (torch.randperm if shuffled else torch.arange)(len(self.rows))
        return map(self.take, order.to(self.rows.device).split(size) if len(order) else ())

    def written(self) -> "Batch":
        """Return the records that have a sentence, with no column that is all padding."""
        found = self.take(self.tokens[:, 0] != PAD)
        return found._replace(tokens=found.tokens[:, : max(2, int(found.tokens.any(0).sum()))])


class RatingModel(nn.Module):
    """A model with `rate`, which makes it a teacher that only gives scores."""

    def __init__(self, corpus: Corpus) -> None:
        super().__init__()
        self.corpus, self.graph = corpus, corpus.graph

    def rate(self, users: Tensor, items: Tensor) -> Tensor:
        raise NotImplementedError

    def squared_error(self, predicted: Tensor, ratings: Tensor) -> Tensor:
        return mse_loss(predicted, ratings) / self.corpus.star**2

    def mse(self, batch: Batch) -> Tensor:
        return self.squared_error(self.rate(batch.users, batch.items), batch.ratings)

    @torch.no_grad()
    def score(self, users: Tensor) -> Tensor:
        count = self.graph.num_items
        cells = torch.arange(len(users) * count, device=users.device).split(_PAIRS_RATED)
        return torch.cat([self.rate(users[c // count], c % count) for c in cells]).view(-1, count)


def word_loss(output: nn.Module, states: Tensor, targets: Tensor) -> Tensor:
    """Return the mean NLL of [n, length] targets. Padding never reaches the output layer."""
    real = targets != PAD
    total = cross_entropy(output(states[real]), targets[real], reduction="sum")
    return total / real.sum().clamp(min=1)


def validation_loss(
    valid: Batch,
    nll: Callable[[Batch], Tensor] | None,
    mse: Callable[[Batch], Tensor] | None,
) -> float:
    """Return NLL + MSE, of those that are given; NaN where there is nothing to validate on.

    `nll` gives the mean over the target tokens of records that all have a sentence.
    """
    terms = []
    if nll is not None and (parts := list(valid.written().split(_PAIRS_VALIDATED))):
        sizes = [int((part.tokens[:, 1:] != PAD).sum()) for part in parts]
        total = sum(size * nll(part).item() for size, part in zip(sizes, parts, strict=True))
        terms.append(total / sum(sizes))
    if mse is not None and (parts := list(valid.split(_PAIRS_RATED))):
        terms.append(sum(len(part.rows) * mse(part).item() for part in parts) / len(valid.rows))
    return sum(terms) if terms else math.nan


def fit_records(
    name: str,
    model: nn.Module,
    settings: TextSettings,
    train: Batch,
    loss: Callable[[Batch], Tensor],
    validate: Callable[[], float],
    metric: str = "NLL + MSE",
) -> Training:
    """Take a step on each shuffled batch, and keep the epoch with the lowest validation loss."""

    def losses() -> Iterable[Tensor]:
        return map(loss, train.split(settings.batch, shuffled=True))

    return train_loop(name, model, settings, losses, lambda: -validate(), f"validation -({metric})")


def embedding_table(rows: int, dim: int) -> nn.Embedding:
    """Start at U(±0.1), as the public code of NRT, PETER and PEPLER does."""
    table = nn.Embedding(rows, dim)
    nn.init.uniform_(table.weight, -0.1, 0.1)
    return table


def output_layer(dim: int, words: int) -> nn.Linear:
    layer = nn.Linear(dim, words)
    nn.init.uniform_(layer.weight, -0.1, 0.1)
    nn.init.zeros_(layer.bias)
    return layer
