"""SAER's networks: the rater, the generator with its two gates, and a reader of sentences."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, gumbel_softmax, leaky_relu
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from kgxai.text.corpus import BOS, EOS, PAD, Corpus
from kgxai.text.models.base import embedding_table
from kgxai.text.models.features import Features
from kgxai.text.models.parts import PairEmbedding, RatingOutput, linear, remember, word_output
from kgxai.text.words import MAX_WORDS

_COPY_ROWS, _TEMPERATURE = 16, 0.5
# Stands for log 0, whose gradients would be NaN.
_NEVER = -1e4


class PairRater(nn.Module):
    """z = MLP([e_u ; e_v]) is the sentiment vector, and r̂ = MLP(z)."""

    def __init__(self, corpus: Corpus, dim: int, dropout: float) -> None:
        super().__init__()
        self.pairs = PairEmbedding(corpus, dim)
        self.encoder = nn.Sequential(
            nn.Dropout(dropout), linear(2 * dim, dim), nn.ReLU(), linear(dim, dim), nn.ReLU()
        )
        self.hidden, self.output = linear(dim, dim), RatingOutput(corpus, dim)

    def sentiment(self, users: Tensor, items: Tensor) -> Tensor:
        return self.encoder(self.pairs(users, items))

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        return self.output(leaky_relu(self.hidden(self.sentiment(users, items))))


class Reader(nn.Module):
    """From a sentence to a number: a bidirectional GRU, attention pooling and a tanh MLP."""

    def __init__(self, corpus: Corpus, dim: int, dropout: float, output: nn.Module) -> None:
        super().__init__()
        self.words, self.dropout = embedding_table(len(corpus.vocabulary), dim), nn.Dropout(dropout)
        self.gru = nn.GRU(dim, dim, batch_first=True, bidirectional=True)
        self.attention = nn.Sequential(linear(2 * dim, dim), nn.Tanh(), linear(dim, 1, bias=False))
        self.head = nn.Sequential(linear(2 * dim, dim), nn.Tanh(), output)

    def forward(self, tokens: Tensor, one_hot: Tensor | None = None) -> Tensor:
        """Read [n, length] tokens, without BOS. Gradients reach them as `one_hot`, if given."""
        tokens = tokens[:, :MAX_WORDS]
        vectors = self.words(tokens) if one_hot is None else one_hot @ self.words.weight
        lengths = (tokens != PAD).sum(1).cpu()
        packed = pack_padded_sequence(self.dropout(vectors), lengths, True, enforce_sorted=False)
        states, _ = pad_packed_sequence(self.gru(packed)[0], True, total_length=tokens.shape[1])
        weights = (
            self.attention(states).masked_fill(tokens[..., None] == PAD, -torch.inf).softmax(1)
        )
        return self.head(self.dropout((weights * states).sum(1))).view(-1)


class Context(NamedTuple):
    """What stays the same all through a sentence."""

    sentiment: Tensor  # [n, hidden] W_z·z
    ids: Tensor  # [n, 2·dim] the generator's own [e_u ; e_v]
    held: Tensor  # [n, features] whether the item has each

    def take(self, rows: Tensor) -> "Context":
        return Context(*(column.index_select(0, rows) for column in self))


class Outlook(NamedTuple):
    """The generator's view of the next word."""

    words: Tensor  # [n, words] logits of p_vocab
    features: Tensor  # [n, features] logits of p_copy
    sentiment_gate: Tensor  # [n] g
    copy_gate: Tensor  # [n] k

    def mixture(self, feature_words: Tensor) -> Tensor:
        """Return [n, words]: p = (1 - k)·p_vocab + k·p_copy."""
        k = self.copy_gate[:, None]
        copied = k * self.features.softmax(1)
        return ((1 - k) * self.words.softmax(1)).index_add_(1, feature_words, copied)

    def nll(self, feature_words: Tensor, targets: Tensor) -> Tensor:
        """Return the mean of -log p at [n] targets, without making all of p."""
        k, is_target = self.copy_gate, feature_words == targets[:, None]
        said = (-cross_entropy(self.words, targets, reduction="none")).exp()
        copied = (self.features.softmax(1) * is_target).sum(1)
        return -((1 - k) * said + k * copied).clamp(min=1e-30).log().mean()


class Generator(nn.Module):
    def __init__(self, corpus: Corpus, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.features = Features(corpus)
        self.pairs, self.start = PairEmbedding(corpus, dim), linear(2 * dim, hidden)
        self.words, self.dropout = embedding_table(len(corpus.vocabulary), dim), nn.Dropout(dropout)
        self.gru = nn.GRU(dim, hidden, batch_first=True)
        remember(self.gru)
        self.gates = linear(hidden, 2)
        # Few words are features, so the copy gate starts nearly shut.
        nn.init.constant_(self.gates.bias[1:], -2.0)
        self.from_state, self.from_sentiment = linear(hidden, hidden), linear(dim, hidden, False)
        self.output = word_output(corpus, hidden)
        self.copy_view = linear(hidden, _COPY_ROWS)
        self.copy_query = linear(_COPY_ROWS + 2 * dim, dim, bias=False)

    def begin(
        self, users: Tensor, items: Tensor, sentiment: Tensor, rows: Tensor | None
    ) -> tuple[Tensor, Context]:
        """`rows` are the pairs' places among the training records, if they are being learned."""
        ids = self.pairs(users, items)
        context = Context(self.from_sentiment(sentiment), ids, self.features.held_by(items, rows))
        return self.start(ids).tanh(), context

    def advance(self, vectors: Tensor, hidden: Tensor) -> Tensor:
        """Return the state after one more word, which is given as its embedding."""
        return self.gru(vectors[:, None], hidden[None])[1][0]

    def outlook(self, hidden: Tensor, context: Context) -> Outlook:
        g, k = self.gates(hidden).sigmoid().unbind(1)
        fused = (self.from_state(hidden) + g[:, None] * context.sentiment).tanh()
        query = self.copy_query(torch.cat([self.copy_view(hidden), context.ids], 1))
        features = (query @ self.words(self.features.words).T).masked_fill(~context.held, _NEVER)
        # An item with no feature has nothing to copy.
        return Outlook(self.output(self.dropout(fused)), features, g, k * context.held.any(1))

    def read(self, tokens: Tensor, hidden: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Return the NLL of [n, length] tokens from BOS on, and the mean sentiment gate."""
        states, _ = self.gru(self.dropout(self.words(tokens[:, :-1])), hidden[None])
        real = tokens[:, 1:] != PAD
        outlook = self.outlook(states[real], context.take(real.nonzero()[:, 0]))
        return outlook.nll(self.features.words, tokens[:, 1:][real]), outlook.sentiment_gate.mean()

    def sample(self, hidden: Tensor, context: Context) -> tuple[Tensor, Tensor]:
        """Draw by straight-through Gumbel-softmax: [n, length] tokens, and the same as one-hot."""
        drawn: list[Tensor] = []
        vectors, tokens = self.words.weight[BOS].expand(len(hidden), -1), []
        ended = torch.zeros(len(hidden), dtype=torch.bool, device=hidden.device)
        while len(drawn) < MAX_WORDS and not ended.all():
            hidden = self.advance(vectors, hidden)
            logits = (self.outlook(hidden, context).mixture(self.features.words) + 1e-12).log()
            logits[:, [PAD, BOS]] = _NEVER
            drawn.append(gumbel_softmax(logits, _TEMPERATURE, hard=True))
            tokens.append(drawn[-1].argmax(1).masked_fill(ended, PAD))
            vectors, ended = drawn[-1] @ self.words.weight, ended | (tokens[-1] == EOS)
        return torch.stack(tokens, 1), torch.stack(drawn, 1)
