"""A recommender's output: scores or top-N lists, as rows of user, item, and score or rank."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from kgxai.data.columns import numbers
from kgxai.data.headers import USUAL_NAMES, Wanted, quoted
from kgxai.data.ids import require_ids
from kgxai.data.lists import PLACE
from kgxai.data.summary import Dropped, Ledger
from kgxai.data.tables import Table, require_mapped, table_of
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER

SCORE, RANK = "score", "rank"
_ALIASES = {
    ITEM: [*USUAL_NAMES[ITEM], "items", "item_ids", "recommendations", "recs", "recommended_items"],
    SCORE: [
        *("scores", "prediction", "predictions", "pred", "predicted", "predicted_score"),
        *("pred_score", "predicted_rating", "pred_rating", "est", "estimate", "probability"),
        *("prob", "relevance", "similarity"),
    ],
    RANK: ["ranking", "position", "pos", "rnk"],
}
# implicit gives the lowest float32, -3.4e38, to the items that it filters out.
_EXTREME = 3e38
# A share of a user's largest score that float32 can still tell apart.
_NUDGE = 1e-6


@dataclass(frozen=True)
class ScoreFile:
    """`rows` has user and item as text and score, of which more is better.

    There is one row for each pair. A user's rows are together, with the best first.
    """

    name: str
    rows: pd.DataFrame
    dropped: list[Dropped]
    notes: list[str]


def read_scores(
    scores: str | os.PathLike[str] | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> ScoreFile:
    """Read scores or ranks from a file, a folder of parts or a DataFrame.

    `columns` maps user, item, score or rank to the table's own names.
    """
    table = _table(scores if isinstance(scores, pd.DataFrame) else Path(scores), columns or {})
    ledger = Ledger(notes=table.remarks())
    values, ranked = _values(table, ledger)
    scored = values[SCORE] > -_EXTREME
    ledger.drop("scores", values[SCORE].isna().sum(), f"have no {RANK if ranked else SCORE}")
    ledger.drop("scores", (values[SCORE] <= -_EXTREME).sum(), "score minus infinity")
    if not scored.any():
        raise DataError(f"{table.name} has no row with a score or a rank; export it again")
    if not scored.all():
        table, values = replace(table, rows=table.rows[scored]), values[scored]
    require_ids(table, USER, ITEM)

    for kind in (USER, ITEM):
        values[kind] = table.rows[kind].factorize()[0]
    # NaN sorts last, so a row without a rank follows those of the same score that have one.
    order = np.lexsort((*([values[RANK]] if RANK in values else []), -values[SCORE], values[USER]))
    values = _distinct(table, values.iloc[order], ledger)
    if RANK in values:
        _require_agreement(table, values.dropna())
        values[SCORE] = _ties_broken(values, ledger)
    tied = (values[USER].diff() == 0) & (values[SCORE].diff() == 0)
    ledger.note(int(tied.sum()), f"{table.name}: rows that tie with another of the same user")
    rows = table.rows.loc[values.index, [USER, ITEM]].assign(score=values[SCORE])
    return ScoreFile(table.name, rows.reset_index(drop=True), ledger.dropped, ledger.notes)


def _table(given: Path | pd.DataFrame, columns: Mapping[str, str]) -> Table:
    wanted = Wanted((USER, ITEM), (SCORE, RANK), columns, _ALIASES, spread=ITEM)
    table = table_of(given, wanted, "the scores DataFrame")
    require_mapped(columns, [table], (USER, ITEM, SCORE, RANK))
    if SCORE in table.rows or RANK in table.rows:
        return replace(table, ignored_columns=tuple(c for c in table.ignored_columns if c != PLACE))
    # Spark calls its scores `rating`; beside a prediction, that column is the true rating.
    if "rating" in table.ignored_columns and SCORE not in columns:
        table = _table(given, {**columns, SCORE: "rating"})
        return replace(table, notes=(*table.notes, f"{table.name}: rating is read as the score"))
    if PLACE in table.ignored_columns:
        return _table(given, {**columns, RANK: PLACE})
    require_ids(table, ITEM)  # a list that was saved as text is the likelier cause
    raise DataError(
        f"{table.name}: no column is called 'score' or 'rank' (found {quoted(table.header)}), and "
        "the order of the rows could mean anything; add a column rank that counts from 1 for "
        "each user, or name yours with --column score=NAME or --column rank=NAME"
    )


def _values(table: Table, ledger: Ledger) -> tuple[pd.DataFrame, bool]:
    """Return the scores, with the ranks if there are both, and whether they come from ranks."""
    values = pd.DataFrame(index=table.rows.index)
    if SCORE in table.rows:
        values[SCORE] = numbers(table, SCORE, infinite=True)
        if (huge := values[SCORE] >= _EXTREME).any():
            table.refuse(huge, SCORE, "is too large to compare; give a finite score or a rank")
    if RANK not in table.rows:
        return values, False
    ranks = numbers(table, RANK, whole=True)
    # pandas gives tied rows the mean of their places, which may end in a half.
    if (bad := (ranks < 0) | (ranks % 0.5 > 0)).any():
        fix = "is not a place in a list; count from 0 or 1, or read it with --column score=NAME"
        table.refuse(bad, RANK, fix)
    if SCORE in values and values[SCORE].notna().any():
        return values.assign(rank=ranks), False
    if ranks.min() == 0:
        ledger.notes.append(f"{table.name}: ranks count from 0, so rank 0 is the best")
        ranks = ranks + 1
    return values.assign(score=-ranks), True


def _distinct(table: Table, values: pd.DataFrame, ledger: Ledger) -> pd.DataFrame:
    """Keep the best row of each pair, which comes first."""
    again = (values[USER] * (values[ITEM].max() + 1) + values[ITEM]).duplicated()
    if not again.any():
        return values
    differing = again & ~values.duplicated([USER, ITEM, SCORE])
    ledger.drop("scores", (again & ~differing).sum(), "repeat another row")
    where = f"such as {table.place(values.index[differing].min())}"
    reason = f"give a user and item a second, lower score or place ({where}); the best counts"
    ledger.drop("scores", differing.sum(), reason)
    return values[~again]


def _require_agreement(table: Table, values: pd.DataFrame) -> None:
    """Refuse a row that has a better rank than the one before it, which has a higher score."""
    wrong = ((values[USER].diff() == 0) & (values[RANK].diff() < 0)).to_numpy()
    if wrong.any():
        line, other = values.index[[wrong.argmax(), wrong.argmax() - 1]]
        low, high = table.rows.loc[line], table.rows.loc[other]
        raise DataError(
            f"{table.place(line)}: user {low[USER]!r} has the score {low[SCORE]} at "
            f"rank {low[RANK]}, but the higher score {high[SCORE]} at rank {high[RANK]} "
            f"({table.place(other)}); to follow the ranks, remove the scores or give "
            "`--column score=`, and to follow the scores, `--column rank=`"
        )


def _ties_broken(values: pd.DataFrame, ledger: Ledger) -> pd.Series:
    """Lower equal scores, as rounding leaves them, just enough to keep the order of the ranks."""
    score, same_user = values[SCORE], values[USER].diff() == 0
    tied = same_user & (score.diff() == 0)
    steps = tied & (values[RANK].diff() > 0)
    if not steps.any():
        return score
    ledger.note(int(steps.sum()), "equal scores that were set apart to follow their ranks")
    run = (~tied).cumsum()
    below = (-score.diff()).where(same_user).shift(-1).groupby(run).transform("max")
    room = below.where(below > 0) / run.groupby(run).transform("size")
    largest = score.abs().groupby(values[USER]).transform("max").replace(0, 1)
    return score - steps.groupby(run).cumsum() * np.fmin(_NUDGE * largest, room)
