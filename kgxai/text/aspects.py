"""Aspects, opinions and their signs from raw review text."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd
from pydantic import Field, NonNegativeInt, PositiveInt

from kgxai.core.settings import Settings
from kgxai.errors import DataError
from kgxai.text.opinions import Mention
from kgxai.text.parser import DEFAULT_PARSER, MissingParser
from kgxai.text.reading import EMPTY, FOREIGN, read_all
from kgxai.text.vocabulary import count_reviews, least_reviews, name_aspects

__all__ = ["Extraction", "ExtractorSettings", "MissingParser", "extract_mentions"]

COLUMNS = ["user", "item", "aspect", "sentiment", "opinion", "sentence"]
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
    """`mentions` has user, item, aspect, sentiment (±1), opinion and sentence, a row per mention.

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
    if missing := [name for name in ("user", "item", "text") if name not in reviews]:
        raise DataError(f"the reviews have no column {missing[0]!r}; they need user, item and text")
    texts = ["" if pd.isna(text) else str(text) for text in reviews["text"]]
    distinct = sorted(set(texts))
    read = read_all(distinct, settings.parser, settings.processes)
    readings = dict(zip(distinct, read, strict=True))
    skipped = Counter(reason for text in texts if (reason := readings[text].skipped))
    parsed = len(texts) - skipped.total()
    rows = [(number, *one) for number, text in enumerate(texts) for one in readings[text].mentions]
    if not rows:
        raise DataError(_why_nothing(len(texts), skipped))

    found = pd.DataFrame(rows, columns=["review", *Mention._fields])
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
    kept = found[found["aspect"].isin(aspects)].drop_duplicates(["review", *COLUMNS[2:]])
    skipped[NO_OPINION] = parsed - found["review"].nunique()
    skipped[ONLY_RARE] = found["review"].nunique() - kept["review"].nunique()
    whose = reviews[["user", "item"]].iloc[kept["review"]].set_axis(kept.index)
    mentions = whose.join(kept)[COLUMNS].sort_values(COLUMNS, ignore_index=True)
    return Extraction(mentions, {reason: skipped[reason] for reason in _REASONS if skipped[reason]})


def _why_nothing(total: int, skipped: Counter[str]) -> str:
    if not total:
        return "there are no reviews to find aspects in"
    counts = {**skipped, NO_OPINION: total - skipped.total()}
    causes = ", ".join(f"{counts[why]:,} {why}" for why in _REASONS if counts.get(why))
    return (
        f"no aspect was found: of the {total:,} reviews, {causes}; the text must be English "
        'sentences such as "The battery is great", so check that its column is the right one'
    )
