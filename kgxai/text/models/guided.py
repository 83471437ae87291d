"""CEER, taught further to write about a given aspect with a given sentiment."""

import copy
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import pandas as pd
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from kgxai.core.training import Training
from kgxai.errors import UsageError
from kgxai.graphs import ASPECT, ITEM, USER
from kgxai.text.cleaning import word_set
from kgxai.text.corpus import EOS, PAD, Corpus
from kgxai.text.models.base import (
    Batch,
    TextSettings,
    embedding_table,
    fit_records,
    validation_loss,
    word_loss,
)
from kgxai.text.models.ceer import CEER
from kgxai.text.words import MAX_WORDS, Words, forms, words

_AT_ONCE, _SAMPLED_FROM = 512, 10
# Each opens another clause, whose claim nothing would stand behind.
_JOINERS = word_set(
    ", and but or so because as since when while if though although which that with"
)


class GuidedSettings(TextSettings):
    search: ClassVar = {"learning_rate": (0.001, 0.01), "batch": (64, 256)}

    batch: PositiveInt = 128
    epochs: PositiveInt = 30
    patience: PositiveInt = 2
    learning_rate: PositiveFloat = 0.003


class Cue(NamedTuple):
    """`feature` is the token that names the aspect, as "strings" does for `guitar string`."""

    aspect: str
    feature: str
    sentiment: int


class Guided(nn.Module):
    """A copy of CEER's Transformer reads [e_u, e_v, c̄, modifier, feature, sentiment, BOS, words].

    It learns from every training opinion that names its aspect. CEER itself is left as it was, so
    that its figures still come from the two IDs alone.
    """

    def __init__(self, corpus: Corpus, settings: GuidedSettings, ceer: CEER) -> None:
        super().__init__()
        self.corpus, self.settings, self._prompt = corpus, settings, ceer.prompt
        self.transformer = copy.deepcopy(ceer.transformer)
        self.sentiments = embedding_table(2, ceer.settings.dim)
        # Another aspect, or a number, would be a claim of its own.
        features = {
            form for word in set(corpus.judgements["feature"]) - {""} for form in forms(word)
        }
        claims = [
            not features.isdisjoint([word, *word.split("-")]) or any(map(str.isdigit, word))
            for word in corpus.vocabulary.words
        ]
        self._claims = torch.tensor(claims, device=corpus.graph.device)
        self._ends = [EOS, *(n for n, w in enumerate(corpus.vocabulary.words) if w in _JOINERS)]

    def _encode(self, cues: Sequence[Cue]) -> Tensor:
        """Return [cues, 3]: the tokens of a compound's modifier and of the feature, and 0 or 1."""
        number, rows = self.corpus.vocabulary.number, []
        for aspect, feature, sentiment in cues:
            modifier = words(aspect)[-2:-1]
            rows.append([number(*modifier) if modifier else PAD, number(feature), sentiment > 0])
        return torch.tensor(rows, dtype=torch.long, device=self._claims.device).view(-1, 3)

    def _cued(self, prompt: Tensor, cues: Tensor) -> Tensor:
        parts = prompt, self.transformer.words(cues[:, :2]), self.sentiments(cues[:, 2:])
        return torch.cat(parts, 1)

    @torch.no_grad()
    def write_about(
        self, users: Tensor, items: Tensor, cues: Sequence[Cue], attempt: int = 0
    ) -> list[Words]:
        """Write one clause for each cue. The first attempt is greedy, and later ones sample.

        All sentences of an attempt share its random numbers, so none depends on the others.
        """
        shape, generator = (MAX_WORDS, len(self._claims)), torch.Generator().manual_seed(attempt)
        noise = -torch.empty(shape).exponential_(generator=generator).log().to(users.device)
        found, numbers = [], self._encode(cues)
        for start in range(0, len(cues), _AT_ONCE):
            part = slice(start, start + _AT_ONCE)
            tokens = self._tokens(users[part], items[part], numbers[part], noise * bool(attempt))
            found += self.corpus.vocabulary.decode(tokens)
        return found

    def _tokens(self, users: Tensor, items: Tensor, cues: Tensor, noise: Tensor) -> Tensor:
        def choose(logits: Tensor, written: Tensor, rows: Tensor) -> Tensor:
            own = cues[rows, :2]
            banned = self._claims.repeat(len(rows), 1).scatter_(1, own, False)
            banned.scatter_(1, written, True)  # no word twice
            # The sentence ends where its first clause would, once it has named the aspect.
            logits[:, EOS], banned[:, self._ends] = logits[:, self._ends].logsumexp(1), True
            banned[:, EOS] = (written != own[:, 1:]).all(1)
            best = logits.masked_fill(banned, -torch.inf).topk(min(_SAMPLED_FROM, logits.shape[1]))
            place = (best.values + noise[written.shape[1]][best.indices]).argmax(1, True)
            return best.indices.gather(1, place)[:, 0]

        prompt = self._cued(self._prompt(users, items)[0], cues)
        return self.transformer.continue_from(prompt, choose)

    def _examples(self, table: pd.DataFrame) -> tuple[Batch, Tensor]:
        """Return the opinions that name their aspect, and their cues. No rating is needed."""
        table, device = (
            table[(table["feature"] != "") & (table["sentiment"] != 0)],
            self._claims.device,
        )
        users, items = (torch.tensor(table[k].tolist(), device=device).long() for k in (USER, ITEM))
        tokens = self.corpus.vocabulary.encode(table["sentence"].tolist()).to(device)
        cues = self._encode([*map(Cue, table[ASPECT], table["feature"], table["sentiment"])])
        rows = torch.arange(len(table), device=device)
        return Batch(rows, users, items, rows * torch.nan, tokens), cues

    def _nll(self, batch: Batch, cues: Tensor) -> Tensor:
        batch = batch.written()
        with torch.no_grad():
            prompt = self._prompt(batch.users, batch.items)[0]
        prompt = self._cued(prompt, cues[batch.rows])
        states = self.transformer(prompt, batch.tokens[:, :-1])[:, prompt.shape[1] :]
        return word_loss(self.transformer.output, states, batch.tokens[:, 1:])

    def fit(self) -> Training:
        train, cues = self._examples(self.corpus.judgements)
        valid, valid_cues = self._examples(self.corpus.valid_judgements)
        if not len(cues):
            raise UsageError(
                "no training sentence names its aspect, so CEER cannot learn to write about one; "
                "check the aspects' `sentence` column, or use --style template"
            )
        return fit_records(
            "ceer-guided",
            self,
            self.settings,
            train,
            lambda batch: self._nll(batch, cues),
            lambda: validation_loss(valid, lambda batch: self._nll(batch, valid_cues), None),
            "NLL",
        )
