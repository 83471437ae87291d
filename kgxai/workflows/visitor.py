"""A visitor: someone who is not in the graph, and is known only by some past items."""

from collections.abc import Sequence

import torch
from torch import Tensor

from kgxai.core.histories import ReadsHistories
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, Graph
from kgxai.workflows.models import Models
from kgxai.workflows.registry import DEFAULT_PAIRS, entry_of, is_foreign


def visitor_items(
    graph: Graph, history: Sequence[str], item: str | None
) -> tuple[Tensor, Tensor | None]:
    """Return the distinct rows of the past items, and that of `item` as a [1, 1] batch."""
    if isinstance(history, str) or not len(history):
        raise UsageError("a visitor's history must be a list of one or more item IDs")
    rows = sorted({graph.ids[ITEM].row(id_) for id_ in history})
    past = torch.tensor(rows, device=graph.device)
    if item is None:
        return past, None
    if (row := graph.ids[ITEM].row(item)) in rows:
        raise UsageError(f"item {item!r} is in the visitor's history, so it is not recommended")
    return past, past.new_tensor([[row]])


def check_visitable(models: Models, teacher: str, by: str) -> None:
    # Only a foreign teacher has to be loaded to tell; a built-in one would be trained for it.
    if entry_of(teacher).kind != "items" or (
        is_foreign(teacher) and not isinstance(models.teacher(teacher), ReadsHistories)
    ):
        raise UsageError(
            f"the teacher {teacher!r} scores only the users that it knows, so it cannot serve a "
            "visitor; use ease, mf, or a model of your own that has `score_histories`"
        )
    if "items" not in entry_of(by).classes:
        raise UsageError(
            f"{by} explains only users in the graph; for a visitor, use --by "
            f"{DEFAULT_PAIRS['items'][1]}, similar or occlusion"
        )
