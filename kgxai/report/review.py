"""One training review, with each word's informative level from the table of concepts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from kgxai.graphs import Node
from kgxai.text.cleaning import clean
from kgxai.text.words import TOKEN, words
from kgxai.workflows.models import Models

_FEWEST_WORDS, _MOST_WORDS, _MOST_CHARACTERS = 40, 120, 1200
_DRAWN = 500


@dataclass(frozen=True)
class Span:
    """A word or a phrase of the table, or the text between two of them, which has no level."""

    text: str
    concept: str | None = None
    level: float | None = None


@dataclass(frozen=True)
class ShadedReview:
    """The table has `words` in `concepts`, whose highest level is `highest`."""

    user: Node
    item: Node
    rating: float
    spans: list[Span]
    words: int
    concepts: int
    highest: float


def shaded_review(models: Models) -> ShadedReview | None:
    """Draw a review by the seed: one that fills a paragraph, if there is one. Nothing is mined."""
    if not (models.workspace.path / "concepts").is_dir() or not models.text.rated:
        return None
    if not (stored := models.text.stored_table()).file.exists():
        return None
    table, corpus = stored.read()[0].table, models.text.corpus
    listed = {words(row.word): (row.concept, float(row.level)) for row in table.itertuples()}
    written = [row for row, text in enumerate(corpus.reviews) if text]
    drawn = np.random.default_rng(models.seed).permutation(written)[:_DRAWN].tolist()
    found = {n: list(spans(clean(corpus.reviews[n])[:_MOST_CHARACTERS], listed)) for n in drawn}
    shaded = [row for row in drawn if any(span.concept for span in found[row])]
    if not shaded:
        return None
    row = min(
        shaded, key=lambda n: not _FEWEST_WORDS <= len(words(corpus.reviews[n])) <= _MOST_WORDS
    )
    train, wording = corpus.train, models.wording
    return ShadedReview(
        user=wording.node(int(train.users[row])),
        item=wording.item(int(train.items[row])),
        rating=float(train.ratings[row]),
        spans=found[row],
        words=len(table),
        concepts=table["concept"].nunique(),
        highest=float(table["level"].max()),
    )


def spans(text: str, listed: Mapping[tuple[str, ...], tuple[str, float]]) -> Iterator[Span]:
    """Cut a text at the listed words. A phrase of up to three wins over its first word.

    >>> table = {("sound",): ("tone", 0.2), ("sound", "quality"): ("tone", 0.5)}
    >>> [(span.text, span.level) for span in spans("Sound quality, and sound!", table)]
    [('Sound quality', 0.5), (', and ', None), ('sound', 0.2), ('!', None)]
    """
    tokens, done = list(TOKEN.finditer(text)), 0
    for place, first in enumerate(tokens):
        for last in reversed(tokens[place : place + 3] if first.start() >= done else ()):
            if known := listed.get(words(phrase := text[first.start() : last.end()])):
                if first.start() > done:
                    yield Span(text[done : first.start()])
                yield Span(phrase, *known)
                done = last.end()
                break
    if text[done:]:
        yield Span(text[done:])
