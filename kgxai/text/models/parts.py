"""Layers that several baselines share, each set up to learn within a few hundred steps."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.settings import Width
from kgxai.core.training import Training, TrainingSettings
from kgxai.text.corpus import PAD, Corpus
from kgxai.text.models.base import Batch, TextSettings, embedding_table, output_layer

Dropout = Annotated[float, Field(ge=0, lt=1)]
Depth = Annotated[int, Field(gt=0, le=16)]


class RecurrentSettings(TextSettings):
    dim: Width = Field(64, description="size of the embeddings of users, items and words")
    hidden: Width = Field(128, description="size of the GRU's state")
    dropout: Dropout = Field(0.2, description="share of the GRU's inputs and outputs to drop")
    learning_rate: PositiveFloat = Field(5e-3, description="Adam's step size")
    epochs: PositiveInt = 40

    def for_sentences(self, train: Batch) -> Self:
        """For a stage on sentences alone: as many in a step as `batch` records hold on average."""
        share = (train.tokens[:, 0] != PAD).float().mean().item()
        return self.model_copy(update={"batch": math.ceil(self.batch * share)})


class PairEmbedding(nn.Module):
    """From users and items to [pairs, 2·dim]: [e_u ; e_v]."""

    def __init__(self, corpus: Corpus, dim: int) -> None:
        super().__init__()
        self.users = embedding_table(corpus.graph.num_users, dim)
        self.items = embedding_table(corpus.graph.num_items, dim)
        self._records = len(corpus.train)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.cat([self.users(users), self.items(items)], 1)

    def penalty(self) -> Tensor:
        """Return ‖U‖² + ‖V‖² per training record, so that one weight suits data of any size."""
        return (self.users.weight.square().sum() + self.items.weight.square().sum()) / self._records


class RatingOutput(nn.Linear):
    """A linear output in units of the training ratings' deviation, which starts at their mean."""

    def __init__(self, corpus: Corpus, inputs: int) -> None:
        super().__init__(inputs, 1)
        nn.init.zeros_(self.bias)
        self.mean, self.spread = corpus.train.ratings.mean().item(), rating_spread(corpus)

    def forward(self, hidden: Tensor) -> Tensor:
        return self.mean + self.spread * super().forward(hidden)[:, 0]


class SigmoidRater(nn.Module):
    """Sigmoid layers and a linear output, as in NRT, NETE and PEPLER.

    A layer hands on 4·sig(x) - 2. The next layer could absorb both constants, so the functions are
    the same; but a stack of plain sigmoids starts out constant, and this one has slope 1 at 0.
    """

    def __init__(self, corpus: Corpus, inputs: int, hidden: int, layers: int) -> None:
        super().__init__()
        sizes = pairwise([inputs, *[hidden] * layers])
        self.layers = nn.ModuleList(linear(*size) for size in sizes)
        self.output = RatingOutput(corpus, hidden)

    def forward(self, hidden: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = 4 * layer(hidden).sigmoid() - 2
        return self.output(hidden)


def rating_spread(corpus: Corpus) -> float:
    return corpus.train.ratings.std(correction=0).item() or 1.0


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.xavier_uniform_(layer.weight)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer


@torch.no_grad()
def remember(*grus: nn.GRU | nn.GRUCell) -> None:
    """Start the update gates leaning to the old state, through which alone the IDs are seen."""
    for gru in grus:
        for name, weight in gru.named_parameters():
            if name.startswith("bias_hh"):
                weight.chunk(3)[1].fill_(1.5)


def word_output(corpus: Corpus, dim: int) -> nn.Linear:
    """Return a softmax layer that starts at the frequencies of the training words."""
    vocabulary = corpus.vocabulary
    targets = vocabulary.encode(corpus.train.sentences)[:, 1:]
    counts = targets[targets != PAD].bincount(minlength=len(vocabulary)) + 0.5
    layer = output_layer(dim, len(vocabulary))
    layer.bias.data = (counts / counts.sum()).log()
    return layer


def two_speeds(
    model: nn.Module, settings: TrainingSettings, slow: Iterable[Tensor], slow_rate: float
) -> torch.optim.Optimizer:
    """Return Adam for a model, some of whose weights have a step size of their own."""
    apart = dict.fromkeys(slow)
    rest = [weight for weight in model.parameters() if weight not in apart]
    optimiser = torch.optim.AdamW(
        rest, settings.learning_rate, weight_decay=settings.weight_decay, fused=True
    )
    optimiser.add_param_group({"params": list(apart), "lr": slow_rate})
    return optimiser


def whole(stages: list[Training]) -> Training:
    """Report stages as one training, which has the last one's score."""
    epochs, last = sum(stage.epochs for stage in stages), stages[-1]
    return replace(
        last,
        best_epoch=epochs - last.epochs + last.best_epoch,
        epochs=epochs,
        seconds=sum(stage.seconds for stage in stages),
    )


@torch.no_grad()
def scored(training: Training, validate: Callable[[], float]) -> Training:
    """Give a training the finished model's validation NLL + MSE, which is NaN if there is none."""
    best = None if math.isnan(loss := validate()) else -loss
    return replace(training, metric="validation -(NLL + MSE)", best=best)
