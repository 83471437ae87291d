"""A recommender's output: scores or top-N lists, as rows of user, item, and score or rank."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from kgxai.data.columns import numbers, require_filled
from kgxai.data.headers import Wanted, listed
from kgxai.data.summary import Dropped
from kgxai.data.tables import require_mapped, table_of
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

SCORE, RANK = "score", "rank"
_ALIASES = {
    SCORE: [
        *("scores", "prediction", "predictions", "pred", "predicted", "predicted_score"),
        *(
            "pred_score",
            "predicted_rating",
            "pred_rating",
            "est",
            "estimate",
            "probability",
            "prob",
        ),
        *("relevance", "similarity"),
    ],
    RANK: ["ranking", "position", "pos", "rnk"],
}


@dataclass(frozen=True)
class ScoreFile:
    """`rows` has user and item as text and score, of which more is better; a row for each pair."""

    name: str
    rows: pd.DataFrame
    # True if the scores are the ranks negated, so that only their order means anything.
    ranked: bool
    dropped: list[Dropped]
    notes: list[str]


def read_scores(
    scores: str | os.PathLike[str] | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> ScoreFile:
    """Read scores or ranks. `columns` maps user, item, score or rank to the file's own names."""
    given = scores if isinstance(scores, pd.DataFrame) else Path(scores)
    wanted = Wanted((USER, ITEM), (SCORE, RANK), columns or {}, _ALIASES)
    table = table_of(given, wanted, "the scores DataFrame")
    require_mapped(columns, [table], (USER, ITEM, SCORE, RANK))
    require_filled(table, USER, ITEM)
    if SCORE not in table.rows and RANK not in table.rows:
        raise DataError(f"{table.name} has no score or rank (found {listed(table.header)})")
    ranked = SCORE not in table.rows
    rows = table.rows[[USER, ITEM]].assign(
        score=-numbers(table, RANK) if ranked else numbers(table, SCORE)
    )
    rows = rows.dropna().drop_duplicates([USER, ITEM]).reset_index(drop=True)
    return ScoreFile(table.name, rows, ranked, [], table.remarks())
