"""Generated sentences that are checked to say what an item's reviews say about an aspect."""

from collections.abc import Sequence
from typing import cast

import pandas as pd
import torch

from kgxai.core.aspects import mentioned
from kgxai.graphs import ASPECT, DESCRIBED_BY, ITEM
from kgxai.text.models.guided import Cue, Guided
from kgxai.text.opinions import Mention
from kgxai.text.reading import read_texts
from kgxai.text.words import MAX_WORDS, Words, forms, naming, spelled, words

ATTEMPTS = 12
NO_VERDICT, NO_WORD, NO_SENTENCE = (
    "the item's reviews give no verdict on the aspect",
    "no training sentence names the aspect",
    "no generated sentence passed the check",
)


def says(cue: Cue, sentence: Words, opinions: Sequence[Mention]) -> bool:
    """Whether a whole sentence names the aspect and judges it, and has only the cue's sign."""
    head = words(cue.aspect)[-1]
    nouns = [(one.compound or one.noun).split()[-1] for one in opinions]
    return (
        len(sentence) < MAX_WORDS  # or else it was cut off
        and bool(naming(cue.aspect, sentence))
        and any(noun in forms(head) or head in forms(noun) for noun in nouns)
        and all(one.sentiment == cue.sentiment for one in opinions)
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
                if says(wanted[place], sentence, readings[text := spelled(sentence)].mentions):
                    found[place] = text, ""
                    del wanted[place]
        return found
