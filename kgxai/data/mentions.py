"""The mentions of aspects in training reviews: given as a table, or extracted from the text."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from kgxai.data.pairs import ABSENT, FILTERED, TEST, TRAIN, VALID, Pairs
from kgxai.data.source import Source
from kgxai.data.summary import Ledger
from kgxai.graphs import ASPECT, ITEM, USER

# From reviews (user, item, text) to their mentions, or None. It accounts for what it leaves out.
Extractor = Callable[[pd.DataFrame, Ledger], pd.DataFrame | None]

COLUMNS = [USER, ITEM, ASPECT, "sentiment", "opinion", "sentence"]


def training_mentions(
    source: Source, pairs: Pairs, extractor: Extractor | None, ledger: Ledger
) -> pd.DataFrame:
    """Return the mentions in training reviews. Repeated rows all count."""
    found, reviews = None, source.reviews
    if source.aspects is not None:
        found = _in_training(source.aspects, "aspects", "come from held-out reviews", pairs, ledger)
    if reviews is not None:
        if found is not None:
            ledger.drop("reviews", len(reviews), "were not read, as the aspects are given")
        elif extractor is None:
            ledger.drop("reviews", len(reviews), "were not read, as reviews=skip")
        elif len(rows := training_reviews(reviews, pairs, ledger)):
            found = extractor(rows, ledger)
    if found is None:
        return pd.DataFrame(columns=COLUMNS)
    columns = [*COLUMNS, *found.columns.intersection(["place"])]
    return found.reindex(columns=columns, fill_value="").sort_values(columns, ignore_index=True)


def training_reviews(reviews: pd.DataFrame, pairs: Pairs, ledger: Ledger) -> pd.DataFrame:
    """Return user, item and text. Held-out text would help to choose the aspects and concepts."""
    empty = reviews.text.fillna("").str.strip() == ""
    ledger.drop("reviews", empty.sum(), "have no text")
    if empty.all():
        return reviews.loc[~empty, [USER, ITEM, "text"]]
    rows = _in_training(reviews[~empty], "reviews", "are held out", pairs, ledger)
    # A review in a table of its own may not say which of its pair's rows it goes with.
    telling = [*filter(None, [pairs.clock]), *pairs.table.columns.intersection(["split"])]
    doubtful = rows.reindex(columns=telling).isna().any(axis=1).to_numpy()
    if doubtful.any():
        doubtful = doubtful & np.isin(pairs.place_of(rows), pairs.held_out_again())
    ledger.drop("reviews", doubtful.sum(), "may go with a held-out row that repeats their pair")
    rows = rows.loc[~doubtful, [USER, ITEM, "text"]]
    repeated = rows.duplicated()
    ledger.drop("reviews", repeated.sum(), "repeat another review word for word")
    return rows[~repeated].sort_values([USER, ITEM, "text"], ignore_index=True)


def _in_training(
    rows: pd.DataFrame, table: str, held_out: str, pairs: Pairs, ledger: Ledger
) -> pd.DataFrame:
    place = pairs.place_of(rows)
    part = np.where(place < 0, ABSENT, pairs.part[place])
    part[(part == TRAIN) & pairs.held_out(rows, place)] = TEST
    ledger.drop(table, (part == ABSENT).sum(), "are about a user and item with no interaction")
    ledger.drop(table, (part == FILTERED).sum(), "are about an interaction that was filtered out")
    ledger.drop(table, ((part == VALID) | (part == TEST)).sum(), held_out)
    return rows[part == TRAIN]
