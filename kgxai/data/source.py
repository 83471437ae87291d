"""What a reader hands to the graph builder: tables of people's own IDs."""

from dataclasses import dataclass, field, replace
from typing import Self

import pandas as pd

from kgxai.data.summary import Dropped

TRIPLE_COLUMNS = ("head_type", "head", "relation", "tail_type", "tail")
PARTS = ("train", "valid", "test")
# What files and cells call each part.
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


@dataclass(frozen=True)
class Source:
    """Interactions and side data before any split. IDs are text.

    - `interactions`: user, item, and any of rating, timestamp and split (train, valid or test).
    - `aspects`: user, item, aspect, sentiment, and any of opinion and sentence; a row per mention.
    - `triples`: head_type, head, relation, tail_type, tail.
    - `names`: type, id, name.
    - `reviews`: user, item, text; raw review text, from which aspects can be extracted.

    An aspect or a review may have its own timestamp and split. A review that came with an
    interaction also has that one's place among them, as `row`.
    """

    description: str
    interactions: pd.DataFrame
    aspects: pd.DataFrame | None = None
    triples: pd.DataFrame | None = None
    names: pd.DataFrame | None = None
    reviews: pd.DataFrame | None = None
    verb: str = "chose"
    # Metapaths to use in place of the derived ones, unless the user sets others.
    metapaths: tuple[str, ...] = ()
    # The file behind each table, for messages, and what the reader wants people to know.
    files: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    dropped: tuple[Dropped, ...] = ()

    def file(self, table: str) -> str:
        return self.files.get(table, f"the {table} table")

    def without_split(self) -> Self:
        tables = {name: getattr(self, name) for name in ("interactions", "aspects", "reviews")}
        given = {name: rows for name, rows in tables.items() if rows is not None}
        return replace(
            self, **{n: r.drop(columns="split", errors="ignore") for n, r in given.items()}
        )
