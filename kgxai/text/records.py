"""Records: a user, an item, their rating, and the sentence of the review that gives the reason."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.dataset import SENTENCES, Dataset
from kgxai.graphs import ASPECT, INTERACT, ITEM, USER
from kgxai.text.words import MAX_WORDS, Words, naming, words

Part = Literal["train", "valid", "test"]
UNKNOWN_IDS, UNRATED = "have a user or an item that is not in training", "have no rating"


class Reason(NamedTuple):
    """`features` are the tokens that name aspects. `sentiment` is -1, 1, or 0 if mixed."""

    sentence: Words = ()
    features: Words = ()
    sentiment: int = 0


@dataclass(frozen=True)
class Records:
    """The rated interactions of one part, by user and item. `skipped` counts those left out.

    A record whose review judges no aspect has an empty sentence, and serves for its rating alone.
    """

    users: Tensor
    items: Tensor
    ratings: Tensor
    reasons: list[Reason]
    skipped: dict[str, int]

    def __len__(self) -> int:
        return len(self.users)

    def where(self, chosen: Iterable[bool]) -> "Records":
        rows = [row for row, wanted in enumerate(chosen) if wanted]
        reasons = [self.reasons[row] for row in rows]
        return Records(self.users[rows], self.items[rows], self.ratings[rows], reasons, {})

    @property
    def sentences(self) -> list[Words]:
        return [reason.sentence for reason in self.reasons]

    @property
    def features(self) -> list[Words]:
        return [reason.features for reason in self.reasons]


def records_of(dataset: Dataset, part: Part) -> Records:
    graph = dataset.graph
    if part == "train":
        edges = graph.edges(INTERACT)
        users, items, ratings = edges.head, edges.tail, edges.data.get("rating")
    else:
        table = dataset.tables[part]
        users, items = (graph.ids[kind].find(table[kind]) for kind in (USER, ITEM))
        ratings = torch.tensor(table["rating"].to_numpy("float32")) if "rating" in table else None
    if ratings is None:
        ratings = torch.full((len(users),), torch.nan)
    # Triples can put an item in the graph that no one has in training.
    trained = graph.edges(INTERACT)
    known = torch.isin(users, trained.head) & torch.isin(items, trained.tail)
    kept = known & ratings.isfinite()
    skipped = {UNKNOWN_IDS: int((~known).sum()), UNRATED: int((known & ~kept).sum())}
    users, items, ratings = (values[kept].to(graph.device) for values in (users, items, ratings))

    found = _reasons(judgements(dataset, part))
    pairs = zip(users.tolist(), items.tolist(), strict=True)
    return Records(
        users,
        items,
        ratings,
        [found.get(pair, Reason()) for pair in pairs],
        {why: count for why, count in skipped.items() if count},
    )


def judgements(dataset: Dataset, part: Part) -> pd.DataFrame:
    """Return a row for each opinion in a part's reviews, whose user and item are in the graph.

    Columns: user and item (rows), place (of the sentence in its review), aspect, sentiment,
    sentence (its first tokens), and feature (the token that names the aspect there, or "").
    """
    if SENTENCES not in dataset.texts:
        columns = [USER, ITEM, "place", ASPECT, "sentiment", "sentence", "feature"]
        return pd.DataFrame(columns=columns)
    table = dataset.texts[SENTENCES]
    table = table[table["part"] == part].drop(columns="part")
    table = table.assign(**{k: dataset.graph.ids[k].find(table[k]).numpy() for k in (USER, ITEM)})
    table = table[(table[USER] >= 0) & (table[ITEM] >= 0)].reset_index(drop=True)
    tokens = [words(text)[:MAX_WORDS] for text in table["sentence"]]
    features = [naming(*both) for both in zip(table[ASPECT], tokens, strict=True)]
    return table.assign(sentence=pd.Series(tokens, dtype=object), feature=features)


def _reasons(table: pd.DataFrame) -> dict[tuple[int, int], Reason]:
    """Choose each review's first sentence that names an aspect, or else its first opinion."""
    said: dict[tuple[int, int], dict[tuple[int, Words], list[tuple[str, float]]]] = {}
    for row in table.itertuples():
        if row.sentence:
            own = said.setdefault((row.user, row.item), {})
            own.setdefault((row.place, row.sentence), []).append((row.feature, row.sentiment))
    found = {}
    for pair, own in said.items():
        _, key = min((not any(feature for feature, _ in own[key]), key) for key in own)
        sentence, named = key[1], {feature for feature, _ in own[key] if feature}
        total = sum(sentiment for _, sentiment in own[key])
        features = tuple(sorted(named, key=sentence.index))
        found[pair] = Reason(sentence, features, (total > 0) - (total < 0))
    return found
