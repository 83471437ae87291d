"""A table of scores or top-N lists as a teacher. What it does not list is never recommended."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from kgxai.core.dataset import Dataset
from kgxai.core.ranking import LOWEST
from kgxai.errors import DataError
from kgxai.graphs import ITEM, USER, Graph, Vocabulary
from kgxai.graphs.messages import Links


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
    users, exact = keys >> 32, rows["score"].to_numpy("float64")[known.numpy()][order.numpy()]
    scores, changed = _single_precision(users.numpy(), exact)
    if changed:
        notes.append("Its scores are too close or too large for 32 bits, so its ranks stand in.")
    listed = users.unique_consecutive().to(graph.device)
    if len(listed) < graph.num_users:
        notes.append(f"{graph.num_users - len(listed):,} of the graph's users have no list in it.")
    parts = graph.history(listed), dataset.held_out["valid"].of(listed)
    had = torch.cat([listed[owner] << 32 | items for owner, items in parts]).cpu()
    if count := int(torch.isin(keys, had).sum()):
        notes.append(f"{count:,} rows name an item that the user already has, and are not shown.")
    return {USER: users.int(), ITEM: (keys & 0xFFFFFFFF).int(), "score": scores}, notes


def _rows_of(known: Vocabulary, ids: pd.Series) -> Tensor:
    """A CSV export, such as ours, puts ' before an ID that looks like a formula."""
    rows = known.find(ids)
    rows[rows < 0] = known.find(
        ids[(rows < 0).numpy()].str.replace(r"^'([=+@-])", r"\1", regex=True)
    )
    return rows


def _single_precision(users: np.ndarray, exact: np.ndarray) -> tuple[Tensor, bool]:
    """Return scores that order each user's items as `exact` does, and whether they are ranks."""
    order = np.lexsort((exact, users))
    with np.errstate(over="ignore", invalid="ignore"):
        rounded = exact.astype(np.float32)
        apart = (np.diff(users[order]) == 0) & (np.diff(exact[order]) != 0)
        merged = apart & (np.diff(rounded[order]) == 0)
    # Sums of squares over a user's scores have to fit as well.
    if np.abs(rounded).max() < (-LOWEST) ** 0.4:
        # A few neighbours that rounding merges are moved apart by the least step.
        for _ in range(4):
            if not merged.any():
                return torch.from_numpy(rounded), False
            lower, higher = order[:-1][merged], order[1:][merged]
            rounded[higher] = np.nextafter(rounded[lower], np.float32(np.inf))
            steps = np.sign(np.diff(rounded[order]))
            merged = (np.diff(users[order]) == 0) & (steps != apart)
    ranks = pd.Series(exact).groupby(users).rank(method="dense", ascending=False)
    return torch.tensor(-ranks.to_numpy("float32")), True
