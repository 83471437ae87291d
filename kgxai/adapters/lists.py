"""A table of scores or top-N lists as a teacher. What it does not list is never recommended."""

import pandas as pd
import torch
from torch import Tensor

from kgxai.adapters.precision import kept_apart
from kgxai.core.dataset import Dataset
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER, Graph, Vocabulary
from kgxai.graphs.messages import Links
from kgxai.graphs.segments import segment_order

_LARGEST = 1e15  # sums of squares of scores have to fit in 32 bits


class Lists:
    def __init__(self, graph: Graph, tensors: dict[str, Tensor]) -> None:
        users, items, scores = (tensors[name].to(graph.device) for name in (USER, ITEM, "score"))
        self._table = Links(users.long(), items.long(), scores, (graph.num_users, graph.num_items))

    def score(self, users: Tensor) -> Tensor:
        own = self._table.take(users)
        return own.values.new_full(own.shape, -torch.inf).index_put(
            (own.heads, own.tails), own.values
        )


def match_lists(
    dataset: Dataset, name: str, rows: pd.DataFrame
) -> tuple[dict[str, Tensor], list[str]]:
    """Turn rows of user, item and score into the tensors of `Lists`, and account for the rest."""
    graph, notes = dataset.graph, []
    found = {kind: _rows_of(graph.ids[kind], rows[kind]) for kind in (USER, ITEM)}
    known = torch.ones(len(rows), dtype=torch.bool)
    for kind, numbers in found.items():
        if not (numbers >= 0).any():
            raise DataError(
                f"no {kind} in {name} (such as {rows[kind].iloc[0]!r}) is in the graph (such as "
                f"{graph.ids[kind].ids[0]!r}); IDs are compared as text, so check that both files "
                "keep their leading zeros and letter case"
            )
        if (lost := known & (numbers < 0)).any():
            example = rows[kind].iloc[int(lost.byte().argmax())]
            notes.append(
                f"{int(lost.sum()):,} rows are left out, as their {kind} is not in the graph "
                f"(such as {example[:80]!r})."
            )
        known &= numbers >= 0
    if not known.any():
        raise DataError(f"no row of {name} has both a user and an item that are in the graph")

    keys, order = (found[USER] << 32 | found[ITEM])[known].sort()
    users, exact = keys >> 32, torch.tensor(rows["score"].to_numpy("float64"))[known][order]
    if exact.abs().max() > _LARGEST:
        exact = exact * (_LARGEST / exact.abs().max())
        notes.append(f"Its scores are scaled down to at most {_LARGEST:g}.")
    scores = _single_precision(users, exact)
    listed = users.unique_consecutive().to(graph.device)
    if len(listed) < graph.num_users:
        notes.append(f"{graph.num_users - len(listed):,} of the graph's users have no list in it.")
    parts = graph.history(listed), dataset.held_out["valid"].of(listed)
    had = torch.cat([listed[owner] << 32 | items for owner, items in parts]).cpu()
    if count := int(torch.isin(keys, had).sum()):
        notes.append(f"{count:,} rows name an item that the user already has, and are not shown.")
    owner, items = dataset.held_out["test"].of(listed)
    if count := int(torch.isin(keys, (listed[owner] << 32 | items).cpu()).sum()):
        notes.append(
            f"{count:,} rows name an item of the user's test part, and are shown; to count those "
            "among the user's past items, build with --set test=0 --set valid=0."
        )
    return {USER: users.int(), ITEM: (keys & 0xFFFFFFFF).int(), "score": scores}, notes


def _rows_of(known: Vocabulary, ids: pd.Series) -> Tensor:
    """A CSV export, such as ours, puts ' before an ID that looks like a formula."""
    rows = known.find(ids)
    rows[rows < 0] = known.find(ids[(rows < 0).numpy()].str.removeprefix("'"))
    return rows


def _single_precision(users: Tensor, exact: Tensor) -> Tensor:
    """Return scores that order each user's items as `exact` does."""
    rising = segment_order(-exact, users)
    return exact.float().index_put((rising,), kept_apart(exact[rising], users[rising]))
