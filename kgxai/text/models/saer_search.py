"""SAER's decoder, which samples words and looks ahead where they carry sentiment."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from kgxai.graphs.hashing import hash32
from kgxai.text.corpus import BOS, EOS, PAD, UNK
from kgxai.text.models.saer_networks import Context, Generator
from kgxai.text.words import MAX_WORDS

TOP, CANDIDATES, COPY_GATE = 5, 5, 0.15
# Roll-outs times words of the vocabulary in one pass. It bounds the memory and changes no result.
_CELLS = {"cpu": 2**22, "cuda": 2**27}


class Drafts(NamedTuple):
    """Sentences that are all written up to the same place."""

    pairs: Tensor  # [n] the pair that each is for
    keys: Tensor  # [n] all of its randomness
    hidden: Tensor  # [n, hidden] the state before its last word
    tokens: Tensor  # [n, MAX_WORDS]
    copied: Tensor  # [n, MAX_WORDS] the tokens chosen while the copy gate was open, else PAD

    def take(self, rows: Tensor) -> "Drafts":
        return Drafts(*(column[rows] for column in self))

    def put(self, place: int, words: Tensor, copying: Tensor) -> None:
        self.tokens[:, place], self.copied[:, place] = words, words.where(copying, PAD)


def damp_repeats(chances: Tensor, copied: Tensor) -> Tensor:
    """Divide each word's chance by 1 + 2·(the times that it is in `copied`).

    >>> damp_repeats(torch.full((1, 4), 15.0), torch.tensor([[2, 3, 2]])).tolist()
    [[15.0, 15.0, 3.0, 5.0]]
    """
    times = (copied[:, :, None] == copied[:, None, :]).sum(2)
    return chances.scatter(1, copied, chances.gather(1, copied) / (1 + 2 * times))


def draw(chances: Tensor, keys: Tensor) -> Tensor:
    """Return [n, draws] words from each row's TOP likeliest, as a function of [n, draws] keys."""
    top, words = chances.topk(min(TOP, chances.shape[1]))
    bounds = top.double().cumsum(1)
    points = keys.double() / 2**32 * bounds[:, -1:]
    return words.gather(1, (points[:, :, None] > bounds[:, None, :]).sum(2))


@dataclass(frozen=True)
class Search:
    """`context` and `ratings` have a row for each pair. `regressor` rates finished sentences."""

    generator: Generator
    regressor: Callable[[Tensor], Tensor]
    context: Context
    ratings: Tensor
    gate: float
    rollouts: int

    @torch.no_grad()
    def run(self, hidden: Tensor, keys: Tensor) -> Tensor:
        """Return [pairs, MAX_WORDS] tokens, with PAD after EOS."""
        pairs = torch.arange(len(keys), device=keys.device)
        blank = keys.new_full((len(keys), MAX_WORDS), PAD)
        return self._finish(Drafts(pairs, keys, hidden, blank, blank.clone()), 0, look_ahead=True)

    def _finish(self, drafts: Drafts, start: int, look_ahead: bool) -> Tensor:
        generator, finished = self.generator, drafts.tokens.clone()
        rows = torch.arange(len(finished), device=finished.device)
        for place in range(start, MAX_WORDS):
            last = drafts.tokens[:, place - 1] if place else torch.full_like(rows, BOS)
            if not len(going := (last != EOS).nonzero()[:, 0]):
                break
            drafts, rows = drafts.take(going), rows[going]
            hidden = generator.advance(generator.words(last[going]), drafts.hidden)
            drafts = drafts._replace(hidden=hidden)
            outlook = generator.outlook(hidden, self.context.take(drafts.pairs))
            copying = outlook.copy_gate > COPY_GATE
            chances = outlook.mixture(generator.features.words)
            chances = damp_repeats(chances, drafts.copied.where(copying[:, None], PAD))
            chances[:, [PAD, BOS, UNK, *[EOS] * (place == 0)]] = 0
            turns = place * CANDIDATES + torch.arange(CANDIDATES, device=rows.device)
            candidates = draw(chances, hash32(0, drafts.keys[:, None], turns))
            words = candidates[:, 0].clone()
            if look_ahead and place:
                differ = (candidates != words[:, None]).any(1)
                unsure = (differ & (outlook.sentiment_gate > self.gate)).nonzero()[:, 0]
                size = _CELLS[rows.device.type] // (chances.shape[1] * CANDIDATES * self.rollouts)
                for part in unsure.split(max(1, size)) if len(unsure) else ():
                    words[part] = self._best(
                        drafts.take(part), place, candidates[part], copying[part]
                    )
            drafts.put(place, words, copying)
            finished[rows, place] = words
        return finished

    def _best(self, drafts: Drafts, place: int, candidates: Tensor, copying: Tensor) -> Tensor:
        """Return the candidates whose roll-outs have the lowest mean (R(sentence) - r̂)²."""
        # A word that was drawn twice is rolled out once.
        repeated = (candidates[:, :, None] == candidates[:, None, :]).tril(-1).any(2)
        rows, columns = (~repeated).nonzero().repeat_interleave(self.rollouts, 0).unbind(1)
        words, trials = candidates[rows, columns], drafts.take(rows)
        trials.put(place, words, copying[rows])
        turns = torch.arange(len(rows), device=rows.device) % self.rollouts
        trials = trials._replace(keys=hash32(1 + place, trials.keys, words, turns))
        sentences = self._finish(trials, place + 1, look_ahead=False)
        gaps = (self.regressor(sentences) - self.ratings[trials.pairs]).square()
        costs = torch.full_like(candidates, torch.inf, dtype=gaps.dtype)
        costs[~repeated] = gaps.view(-1, self.rollouts).mean(1)
        return candidates.gather(1, costs.argmin(1, keepdim=True))[:, 0]
