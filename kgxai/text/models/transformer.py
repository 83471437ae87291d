"""The Transformer of PETER and CEER: a prompt of vectors, then words, with a key-value cache."""

import math

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from kgxai.core.settings import Width
from kgxai.errors import UsageError
from kgxai.text.corpus import Corpus
from kgxai.text.models.base import TextSettings, embedding_table
from kgxai.text.models.decoding import Choice, State, decode, likeliest
from kgxai.text.models.parts import Dropout, word_output
from kgxai.text.words import MAX_WORDS

_LONGEST_PROMPT = 8


class TransformerSettings(TextSettings):
    dim: Width = Field(64, description="size of each embedding")
    heads: PositiveInt = Field(2, description="attention heads; they must divide `dim`")
    layers: PositiveInt = Field(2, le=24, description="Transformer layers")
    feedforward: Width = Field(256, description="size of a layer's feed-forward part")
    dropout: Dropout = Field(0.2, description="share of activations dropped in training")
    l2: NonNegativeFloat = Field(3.0, description="L2 penalty on the embeddings of IDs")
    learning_rate: PositiveFloat = 0.003


class _Layer(nn.Module):
    """Self-attention and a ReLU network, each followed by its residual and a layer norm."""

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        dim, self.heads = settings.dim, settings.heads
        self.project, self.mix = nn.Linear(dim, 3 * dim), nn.Linear(dim, dim)
        self.network = nn.Sequential(
            nn.Linear(dim, settings.feedforward), nn.ReLU(), nn.Linear(settings.feedforward, dim)
        )
        self.norms = nn.ModuleList([nn.LayerNorm(dim), nn.LayerNorm(dim)])
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor, sees: Tensor | None, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """`past` and the second result hold keys and values: [n, 2, heads, length, dim / heads]."""
        parts = self.project(x).unflatten(2, (3, self.heads, -1)).permute(0, 2, 3, 1, 4)
        cache = parts[:, 1:] if past is None else torch.cat([past, parts[:, 1:]], 3)
        found = scaled_dot_product_attention(parts[:, 0], cache[:, 0], cache[:, 1], sees)
        x = self.norms[0](x + self.dropout(self.mix(found.transpose(1, 2).flatten(2))))
        return self.norms[1](x + self.dropout(self.network(x))), cache


class Transformer(nn.Module):
    """Causal. With `peek`, the first position sees the second, as PETER's user sees the item."""

    positions: Tensor
    sees: Tensor

    def __init__(self, corpus: Corpus, settings: TransformerSettings, peek: bool = False) -> None:
        super().__init__()
        if settings.dim % settings.heads:
            raise UsageError(
                f"heads={settings.heads} does not divide dim={settings.dim}; change one"
            )
        self.words = embedding_table(len(corpus.vocabulary), settings.dim)
        self.output = word_output(corpus, settings.dim)
        self.layers = nn.ModuleList(_Layer(settings) for _ in range(settings.layers))
        self.dropout, self.scale = nn.Dropout(settings.dropout), math.sqrt(settings.dim)
        length, column = _LONGEST_PROMPT + MAX_WORDS + 1, torch.arange(settings.dim)
        angles = torch.arange(length)[:, None] / 10_000 ** ((column - column % 2) / settings.dim)
        positions = torch.where(column % 2 == 0, angles.sin(), angles.cos())
        sees = torch.ones(length, length, dtype=torch.bool).tril()
        sees[0, 1] = peek
        self.register_buffer("positions", positions, persistent=False)
        self.register_buffer("sees", sees, persistent=False)

    def forward(self, prompt: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Return [n, prompt + length, dim]: the state at each prompt vector and token."""
        vectors = prompt if tokens is None else torch.cat([prompt, self.words(tokens)], 1)
        return self._run(vectors)[0]

    @torch.no_grad()
    def continue_from(self, prompt: Tensor, choose: Choice = likeliest) -> Tensor:
        """Return the [n, MAX_WORDS] tokens that follow a [n, length, dim] prompt."""

        def step(last: Tensor, cache: State) -> tuple[Tensor, State]:
            states, cache = self._run(self.words(last)[:, None], cache)
            return self.output(states[:, 0]), cache

        return decode(step, self._run(prompt)[1], choose)

    def _run(self, vectors: Tensor, past: State | None = None) -> tuple[Tensor, State]:
        """With a `past`, there is one new position, which sees everything."""
        start, length = 0 if past is None else past[0].shape[3], vectors.shape[1]
        x = self.dropout(vectors * self.scale + self.positions[start : start + length])
        sees, caches = self.sees[:length, :length] if past is None else None, []
        for number, layer in enumerate(self.layers):
            x, cache = layer(x, sees, None if past is None else past[number])
            caches.append(cache)
        return x, caches
