"""Aspects, opinions and their signs from raw review text."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from kgxai.core.progress import track
from kgxai.core.settings import Settings
from kgxai.errors import DataError
from kgxai.text.cleaning import clean, has_words, is_english, pieces
from kgxai.text.opinions import Mention, find_mentions
from kgxai.text.parser import DEFAULT_PARSER, MissingParser, load_parser

__all__ = ["Extraction", "ExtractorSettings", "MissingParser", "extract_mentions"]

COLUMNS = ["user", "item", "aspect", "sentiment", "opinion", "sentence"]
EMPTY, FOREIGN = "have no text", "are not in English"


class ExtractorSettings(Settings):
    parser: str = Field(DEFAULT_PARSER, description="an English spaCy model's name or folder")
    min_reviews: NonNegativeInt = Field(
        0, description="the least number of reviews for an aspect; 0 adapts it to the corpus"
    )
    max_aspects: PositiveInt = Field(500, description="the most aspects; the commonest are kept")


@dataclass(frozen=True)
class Extraction:
    """`mentions` has user, item, aspect, sentiment (±1), opinion and sentence, a row per mention.

    `skipped` counts the reviews that gave no mention, by reason.
    """

    mentions: pd.DataFrame
    skipped: dict[str, int]


def extract_mentions(
    reviews: pd.DataFrame, settings: ExtractorSettings | None = None
) -> Extraction:
    """Find the aspects that `reviews` (user, item, text) praise and blame."""
    settings = settings or ExtractorSettings()
    parser = load_parser(settings.parser)
    skipped: Counter[str] = Counter()
    found: list[tuple[object, ...]] = []
    rows: Sequence[tuple[str, str, str]] = sorted(
        zip(reviews["user"], reviews["item"], reviews["text"].fillna(""), strict=True)
    )
    for number, (user, item, raw) in enumerate(track(rows, "Reading reviews")):
        text = clean(raw)
        if not has_words(text) or not is_english(text):
            skipped[FOREIGN if has_words(text) else EMPTY] += 1
            continue
        for piece in pieces(text):
            found += [(number, user, item, *m) for m in find_mentions(parser(piece))]
    table = pd.DataFrame(found, columns=["review", "user", "item", *Mention._fields])
    counts = table.groupby("noun")["review"].nunique().sort_values(ascending=False, kind="stable")
    least = settings.min_reviews or max(1, round(len(rows) ** 0.25 - 1))
    table = table[table["noun"].isin(counts[counts >= least].index[: settings.max_aspects])]
    if table.empty:
        raise DataError(f"no aspect was found in {len(rows):,} reviews")
    skipped["give no opinion on an aspect"] = (
        len(rows) - skipped.total() - table["review"].nunique()
    )
    mentions = table.rename(columns={"noun": "aspect"})[COLUMNS].reset_index(drop=True)
    return Extraction(mentions, dict(+skipped))
