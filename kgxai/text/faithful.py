"""Generated sentences that are checked to say what an item's reviews say about an aspect."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import cast

import pandas as pd
import torch

from kgxai.core.aspects import mentioned
from kgxai.graphs import ASPECT, DESCRIBED_BY, ITEM
from kgxai.text.cleaning import clean
from kgxai.text.lexicon import polarity
from kgxai.text.models.guided import Cue, Guided
from kgxai.text.opinions import Mention
from kgxai.text.reading import read_texts
from kgxai.text.words import Words, forms, naming, spelled, words

ATTEMPTS = 24
# In words beside the aspect's own. A small model's longer clauses seldom hold together.
_LONGEST = 7
_COMMON_WORDS = 100
NO_VERDICT, NO_WORD, NO_SENTENCE = (
    "the item's reviews give no verdict on the aspect",
    "no training sentence names the aspect",
    "no generated sentence passed the check",
)


def says(cue: Cue, sentence: Words, opinions: Sequence[Mention]) -> bool:
    """Whether a short sentence names the aspect and judges it, and has only the cue's sign."""
    own = words(cue.aspect)
    nouns = [word for one in opinions for word in words(one.compound or one.noun)[-1:]]
    # The extractor takes "too good" for an excess, and people take it for praise.
    ironic = any(a == "too" and polarity(b, "") > 0 for a, b in pairwise(sentence))
    return (
        len(sentence) <= _LONGEST + len(own)
        and bool(naming(cue.aspect, sentence))
        and any(noun in forms(word) or word in forms(noun) for noun in nouns for word in own)
        and all(one.sentiment == cue.sentiment for one in opinions)
        and not ironic
    )


class FaithfulWriter:
    def __init__(self, model: Guided, members: Sequence[Sequence[str]], parser: str) -> None:
        """`members` lists, for each aspect node, the aspects of the reviews that it stands for."""
        self._model, self._members, self._parser = model, members, parser
        graph, said = model.corpus.graph, model.corpus.judgements
        edges = graph.edges(DESCRIBED_BY)
        cells = zip(edges.head.tolist(), edges.tail.tolist(), strict=True)
        self._verdicts = dict(zip(cells, edges.data["sentiment"].sign().tolist(), strict=True))
        mentions = cast(pd.DataFrame, graph.mentions)
        self._sums = (
            mentions["sentiment"].groupby([mentions[ITEM], mentioned(graph)]).sum().to_dict()
        )
        named = said[said["feature"] != ""].groupby([ASPECT, "feature"]).size()
        self._features = dict(named.sort_values(kind="stable").index.tolist())  # the commonest
        counts = Counter(word for sentence in said["sentence"] for word in sentence)
        self._general = {word for word, _ in counts.most_common(_COMMON_WORDS)}
        self._general.update(*map(words, mentions["opinion"].dropna().unique()))
        items = model.corpus.train.items.cpu().numpy()
        self._reviews = pd.Series(model.corpus.reviews).groupby(items).agg("\n".join)
        self._words_of = lru_cache(4096)(lambda i: set(words(clean(self._reviews.get(i, "")))))

    def grounded(self, item: int, cue: Cue, sentence: Words) -> bool:
        """Whether each word is common, an opinion, or in the item's reviews: no other's brand."""
        rare = set(sentence) - self._general - {cue.feature, *words(cue.aspect)}
        return not rare or rare <= self._words_of(item)

    def cue(self, item: int, node: int) -> Cue | str:
        """Return what to write, or why nothing can be. A concept is named by the member that the
        item's reviews judge most strongly that way."""
        if not (sign := int(self._verdicts.get((item, node), 0))):
            return NO_VERDICT
        members = [aspect for aspect in self._members[node] if aspect in self._features]
        strength = {aspect: sign * self._sums.get((item, aspect), 0) for aspect in members}
        aspect = max(members, key=strength.__getitem__, default=None)
        if aspect is None or strength[aspect] <= 0:
            return NO_WORD
        return Cue(aspect, self._features[aspect], sign)

    def write(
        self, users: Sequence[int], items: Sequence[int], nodes: Sequence[int]
    ) -> list[tuple[str, str]]:
        """For each user, item and aspect row: a sentence and "", or "" and why there is none."""
        cues = [self.cue(item, node) for item, node in zip(items, nodes, strict=True)]
        found = [("", cue if isinstance(cue, str) else NO_SENTENCE) for cue in cues]
        wanted = {place: cue for place, cue in enumerate(cues) if isinstance(cue, Cue)}
        pairs = torch.tensor([users, items], device=self._model.corpus.graph.device)
        for attempt in range(ATTEMPTS):
            if not wanted:
                break
            places = list(wanted)
            written = self._model.write_about(
                pairs[0, places], pairs[1, places], [*wanted.values()], attempt
            )
            texts = sorted(set(map(spelled, written)))
            readings = dict(zip(texts, read_texts(texts, self._parser), strict=True))
            for place, sentence in zip(places, written, strict=True):
                cue, text = wanted[place], spelled(sentence)
                opinions = readings[text].mentions
                if says(cue, sentence, opinions) and self.grounded(items[place], cue, sentence):
                    found[place] = text, ""
                    del wanted[place]
        return found
