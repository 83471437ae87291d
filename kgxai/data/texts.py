"""The text that is stored beside a graph, for concepts and for the models that write."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from kgxai.core.dataset import REVIEWS, SENTENCES
from kgxai.data.mentions import training_reviews
from kgxai.data.pairs import TEST, TRAIN, VALID, Pairs
from kgxai.data.source import PARTS, Source
from kgxai.data.summary import Ledger
from kgxai.graphs import ASPECT, ITEM, USER

# From held-out reviews (user, item, text) to their mentions of aspects that training has chosen.
HeldOutReader = Callable[[pd.DataFrame, Collection[str]], pd.DataFrame]

_COLUMNS = ["part", USER, ITEM, "place", ASPECT, "sentiment", "sentence"]


def texts_of(
    source: Source, pairs: Pairs, mentions: pd.DataFrame, reader: HeldOutReader | None
) -> dict[str, pd.DataFrame]:
    """Return the tables of `Dataset.texts`. Without a `reader`, reviews are left unread."""
    found, said = {}, {TRAIN: mentions}
    reviews = None if reader is None else source.reviews
    if reviews is not None and len(training := training_reviews(reviews, pairs, Ledger())):
        found[REVIEWS] = training
    for part in (VALID, TEST):
        if source.aspects is not None:
            said[part] = _of_part(source.aspects, pairs, part)
        elif reader is not None and reviews is not None and len(mentions):
            rows = _of_part(reviews, pairs, part)[[USER, ITEM, "text"]].drop_duplicates()
            said[part] = reader(rows, set(mentions[ASPECT]))
    tables = [
        rows.reindex(columns=_COLUMNS, fill_value=0).assign(part=PARTS[part])[kept]
        for part, rows in said.items()
        if "sentence" in rows and (kept := rows["sentence"].fillna("") != "").any()
    ]
    if tables:
        found[SENTENCES] = pd.concat(tables).sort_values(_COLUMNS, ignore_index=True)
    return found


def _of_part(rows: pd.DataFrame, pairs: Pairs, part: int) -> pd.DataFrame:
    """Return the rows about a part's pairs, but for those of a later repeat of the pair."""
    place = pairs.place_of(rows)
    own = (place >= 0) & (pairs.part[place] == part)
    if "row" in rows:
        own &= (rows["row"].isna() | (rows["row"] == pairs.row[place])).to_numpy()
    if "split" in rows and part == VALID:
        own &= ~rows["split"].isin([PARTS[TEST]]).to_numpy()
    if pairs.clock == "timestamp" and "timestamp" in rows and part == VALID:
        when = rows["timestamp"].to_numpy("float64")
        tested = when >= _tested_from(pairs)[pairs.codes[USER][place]]
        own &= ~(tested & (when > pairs.column("timestamp", place)))
    return rows[own]


def _tested_from(pairs: Pairs) -> np.ndarray:
    """Return for each user when the test begins: with their first test row or, if all users are
    split at one time, with anyone's."""
    tested, first = pairs.part == TEST, np.full(len(pairs.ids[USER]), np.inf)
    np.fmin.at(first, pairs.codes[USER][tested], pairs.column("timestamp", tested))
    one_time = pairs.held_from is not None and len(np.unique(pairs.held_from)) == 1
    return np.full_like(first, first.min()) if one_time else first
