"""Aspects, opinions and their signs from raw review text."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from kgxai.core.settings import Settings
from kgxai.errors import DataError
from kgxai.text.opinions import Mention
from kgxai.text.parser import DEFAULT_PARSER, MissingParser
from kgxai.text.reading import EMPTY, FOREIGN, read_all
from kgxai.text.vocabulary import count_reviews, known_aspects, least_reviews, name_aspects

__all__ = ["Extraction", "ExtractorSettings", "MissingParser", "extract_mentions", "mentions_of"]

COLUMNS = ["user", "item", "aspect", "sentiment", "opinion", "sentence", "place"]
NO_OPINION, ONLY_RARE = "give no opinion on an aspect", "judge only rare aspects"
_REASONS = (EMPTY, FOREIGN, NO_OPINION, ONLY_RARE)


class ExtractorSettings(Settings):
    parser: str = Field(DEFAULT_PARSER, description="an English spaCy model's name or folder")
    min_reviews: NonNegativeInt = Field(
        0, description="the least number of reviews for an aspect; 0 adapts it to the corpus"
    )
    max_aspects: PositiveInt = Field(500, description="the most aspects; the commonest are kept")
    processes: int = Field(
        0,
        ge=0,
        le=256,
        description="how many processes parse; 0 adapts it to the cores and the corpus",
    )


@dataclass(frozen=True)
class Extraction:
    """`mentions` has a row per mention: user, item, aspect, sentiment (±1), opinion, sentence,
    and the sentence's place among those of its review that hold an opinion.

    `skipped` counts the reviews that gave no mention, by reason.
    """

    mentions: pd.DataFrame
    skipped: dict[str, int]


def extract_mentions(
    reviews: pd.DataFrame, settings: ExtractorSettings | None = None
) -> Extraction:
    """Find the aspects that `reviews` (user, item, text) praise and blame.

    The aspects are chosen from these reviews, so pass training reviews only.
    """
    settings = settings or ExtractorSettings()
    found, skipped = _read(reviews, settings)
    parsed = len(reviews) - skipped.total()
    if found.empty:
        raise DataError(_why_nothing(len(reviews), skipped))

    least = settings.min_reviews or least_reviews(parsed)
    found["aspect"] = name_aspects(found, least)
    counts = count_reviews(found)
    aspects = counts[counts >= least].index[: settings.max_aspects]
    if aspects.empty:
        counts = count_reviews(found.assign(aspect=name_aspects(found, 1)))
        raise DataError(
            f"no aspect is judged in {least:,} or more of the {parsed:,} reviews (the commonest, "
            f"{counts.index[0]!r}, is in {counts.iloc[0]:,}); add reviews, or lower `min_reviews`"
        )
    kept = found[found["aspect"].isin(aspects)]
    skipped[NO_OPINION] = parsed - found["review"].nunique()
    skipped[ONLY_RARE] = found["review"].nunique() - kept["review"].nunique()
    reasons = {reason: skipped[reason] for reason in _REASONS if skipped[reason]}
    return Extraction(_with_ids(kept, reviews), reasons)


def mentions_of(
    reviews: pd.DataFrame, aspects: Collection[str], settings: ExtractorSettings | None = None
) -> pd.DataFrame:
    """Find the mentions of these aspects alone. No review changes what is found in another."""
    found, _ = _read(reviews, settings or ExtractorSettings())
    found["aspect"] = known_aspects(found, aspects)
    return _with_ids(found[found["aspect"] != ""], reviews)


def _read(reviews: pd.DataFrame, settings: ExtractorSettings) -> tuple[pd.DataFrame, Counter[str]]:
    """Return every opinion with the number of its review, and why others were not parsed."""
    if missing := [name for name in ("user", "item", "text") if name not in reviews]:
        raise DataError(f"the reviews have no column {missing[0]!r}; they need user, item and text")
    texts = ["" if pd.isna(text) else str(text) for text in reviews["text"]]
    distinct = sorted(set(texts))
    read = read_all(distinct, settings.parser, settings.processes)
    readings = dict(zip(distinct, read, strict=True))
    skipped = Counter(reason for text in texts if (reason := readings[text].skipped))
    rows = []
    for number, text in enumerate(texts):
        places: dict[str, int] = {}
        for one in readings[text].mentions:
            rows.append((number, *one, places.setdefault(one.sentence, len(places))))
    return pd.DataFrame(rows, columns=["review", *Mention._fields, "place"]), skipped


def _with_ids(found: pd.DataFrame, reviews: pd.DataFrame) -> pd.DataFrame:
    found = found.drop_duplicates(["review", *COLUMNS[2:]])
    whose = reviews[["user", "item"]].iloc[found["review"]].set_axis(found.index)
    return whose.join(found)[COLUMNS].sort_values(COLUMNS, ignore_index=True)


def _why_nothing(total: int, skipped: Counter[str]) -> str:
    if not total:
        return "there are no reviews to find aspects in"
    counts = {**skipped, NO_OPINION: total - skipped.total()}
    causes = ", ".join(f"{counts[why]:,} {why}" for why in _REASONS if counts.get(why))
    return (
        f"no aspect was found: of the {total:,} reviews, {causes}; the text must be English "
        'sentences such as "The battery is great", so check that its column is the right one'
    )
