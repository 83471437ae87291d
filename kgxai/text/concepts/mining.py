"""From training reviews to a table of concepts (Zhou et al. 2024, steps 1 and 2)."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pandas as pd
import torch
from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor

from kgxai.core.runtime import seeded
from kgxai.errors import UsageError
from kgxai.graphs import ASPECT, MENTIONS
from kgxai.text.concepts import clusters
from kgxai.text.concepts.chat import ChatSettings, annotate
from kgxai.text.concepts.encoder import DEFAULT_ENCODER, Encoder
from kgxai.text.concepts.levels import bottleneck, vae_levels
from kgxai.text.concepts.table import Concepts
from kgxai.text.concepts.vectors import MOST_REVIEWS, Sample, WordVectors, usable, word_vectors
from kgxai.text.corpus import MOST_WORDS, Corpus
from kgxai.text.pretrained import require_extra

# A word's level is a mean, and is trusted once this many reviews have the word.
LEAST_REVIEWS = 3


class ConceptSettings(ChatSettings):
    encoder: str = Field(
        DEFAULT_ENCODER, min_length=1, description="a Hugging Face model's name or folder"
    )
    levels: Literal["bottleneck", "vae", "none"] = Field(
        "bottleneck", description="what ranks the words; with `none`, the commonest are kept"
    )
    words: int = Field(
        5000, gt=0, le=MOST_WORDS, description="how many words to keep, beside the aspects"
    )
    concepts: NonNegativeInt = Field(
        0, description="about how many clusters; 0 adapts it to the number of words"
    )
    likeness: float = Field(
        0.6, ge=0, le=1, description="the cosine from which aspects share a cluster"
    )
    annotator: Literal["auto", "clusters", "chat"] = Field(
        "auto", description="what groups the words; `auto` is `chat` if an endpoint is set"
    )
    max_reviews: PositiveInt = Field(
        MOST_REVIEWS, description="the most reviews to read; of more, a sample is taken"
    )
    steps: PositiveInt = Field(1000, description="training steps of the bottleneck or the VAE")

    @property
    def asks_chat(self) -> bool:
        return self.annotator != "clusters" and bool(self.endpoint)

    def check(self) -> None:
        super().check()
        if self.annotator == "chat" and not self.endpoint:
            raise UsageError(
                "annotator=chat needs a chat model; add --set endpoint=URL --set chat_model=NAME"
            )


@dataclass(frozen=True)
class Reading:
    """Of the `reviews` that were read, `cut` were too long to be read to their end.

    `tau` is the chosen bottleneck's strength, and `explained` the share of the variance of
    held-back ratings that passes through it.
    """

    reviews: int
    skipped: dict[str, int]
    cut: int
    encoder_hash: str
    tau: float | None
    explained: float | None
    notes: list[str]


def mine_concepts(
    corpus: Corpus, settings: ConceptSettings, seed: int, cache: Path
) -> tuple[Concepts, Reading]:
    """The table also says, for people, how many reviews have a word and how often it is judged."""
    settings.check()
    require_extra("mining concepts", "transformers")
    sample, device = usable(corpus.reviews, settings.max_reviews, seed), corpus.graph.device
    _require_text(sample)
    encoder = Encoder(settings.encoder, device)
    vectors = word_vectors(encoder, sample.texts, cache)
    notes = []
    if unread := len(corpus.reviews) - len(sample.rows) - sum(sample.skipped.values()):
        notes.append(f"records beyond the sample of max_reviews, which were not read: {unread:,}")

    found = pd.DataFrame({"level": 1.0, "reviews": vectors.review_counts()}, vectors.words)
    ratings, trial = corpus.train.ratings.cpu()[sample.rows], None
    with seeded(seed, device):
        if settings.levels == "vae":
            found["level"] = vae_levels(vectors, settings.steps, device).double().numpy()
        elif settings.levels == "bottleneck":
            if trial := bottleneck(vectors, ratings, settings.steps, device):
                found["level"] = trial.levels.double().numpy()
            else:
                notes.append(
                    "no word was found to tell the rating, as the reviews are too few or the "
                    "ratings too alike; so every level is 1, and the commonest words are kept"
                )

    table = _chosen(found, _aspects(corpus), settings.words)
    meanings = _meanings(table["word"].tolist(), vectors)
    table["concept"] = clusters.cluster(table, meanings, settings.concepts, settings.likeness)
    if settings.asks_chat:
        names, said = annotate(clusters.batches(table, meanings), settings, cache / "replies")
        table["concept"] = table["word"].map({word: name.lower() for word, name in names.items()})
        notes += said
    tau, explained = (trial.tau, trial.explained) if trial else (None, None)
    reading = Reading(
        len(sample.rows), sample.skipped, vectors.cut, encoder.fingerprint, tau, explained, notes
    )
    return Concepts(_for_reading(table.dropna(subset="concept"))), reading


def _require_text(sample: Sample) -> None:
    if not sample.rows:
        why = " and ".join(f"{count:,} {why}" for why, count in sample.skipped.items())
        raise UsageError(
            f"concepts are mined from English reviews, and of the training records {why}; build "
            "the graph again from data with review text, or give your own table with "
            "`kgxai concepts --from FILE`"
        )


def _aspects(corpus: Corpus) -> pd.Series:
    """Return how often each aspect is judged, with 0 for other words that name one."""
    said, graph = corpus.judgements, corpus.graph
    counts = Counter(said[ASPECT])
    if not counts and graph.num_aspects:
        edges = graph.edges(MENTIONS)
        totals = edges.tail.cpu().bincount(edges.data["count"].cpu(), graph.num_aspects)
        counts.update(dict(zip(graph.ids[ASPECT].names, totals.long().tolist(), strict=True)))
    found = dict.fromkeys(said["feature"], 0)
    for name, count in counts.items():
        word = " ".join(name.lower().replace("_", " ").split())
        found[word] = found.get(word, 0) + count
    found.pop("", None)
    return pd.Series(found, dtype="int64")


def _chosen(found: pd.DataFrame, aspects: pd.Series, most: int) -> pd.DataFrame:
    """Return the `most` informative words and the aspects. A compound has its words' mean level."""
    common = found[found["reviews"] >= min(LEAST_REVIEWS, found["reviews"].max())].sort_index()
    ranked = common.sort_values(["level", "reviews"], ascending=False, kind="stable")
    table = found.reindex(ranked.index[:most].union(aspects.index))
    for word in table.index[table["level"].isna()]:
        table.loc[word, "level"] = found["level"].reindex(word.split()).mean()
    table = table.fillna({"level": common["level"].median()}).round({"level": 4})
    table = table.astype({"reviews": "Int64"}).assign(aspect_mentions=aspects.astype("Int64"))
    return table.rename_axis("word").reset_index()


def _meanings(terms: list[str], vectors: WordVectors) -> Tensor:
    """Return [terms, d]: centred mean vectors. A compound has its words' mean, an unread word 0."""
    means = vectors.mean_by_word(lambda rows: rows)
    places = {word: place for place, word in enumerate(vectors.words)}
    parts = [[places[word] for word in term.split() if word in places] for term in terms]
    found = torch.stack([means[own].mean(0) for own in parts])
    return (found - found.nanmean(0)).nan_to_num()


def _for_reading(table: pd.DataFrame) -> pd.DataFrame:
    """Put the concepts that are judged most first, and within each its aspects."""
    mentions = table["aspect_mentions"].fillna(0)
    keys = {
        "judged": -mentions.groupby(table["concept"]).transform("sum"),
        "told": -table.groupby("concept")["level"].transform("mean"),
        "concept": table["concept"],
        "mentions": -mentions,
        "level": -table["level"],
        "word": table["word"],
    }
    order = pd.DataFrame(keys).sort_values(list(keys)).index
    columns = ["concept", "word", "level", "reviews", "aspect_mentions"]
    table = table.assign(aspect_mentions=mentions.mask(mentions == 0))
    return table.loc[order, columns].reset_index(drop=True)
