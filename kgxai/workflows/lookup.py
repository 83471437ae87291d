"""From what a person asked for to rows of the graph, or to a message."""

import torch
from torch import Tensor

from kgxai.core.dataset import Dataset, in_history
from kgxai.errors import NotFoundError, UsageError
from kgxai.graphs import ITEM, USER


def check_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise UsageError(f"`{name}` must be at least 1, not {value}")


def user_row(dataset: Dataset, user: str) -> Tensor:
    """Return a user's row as a batch of one."""
    graph = dataset.graph
    if str(user) not in graph.ids[USER].ids and any(
        (table[USER] == str(user)).any() for table in dataset.tables.values()
    ):
        raise NotFoundError(
            f"user {user!r} has only held-out interactions, so is not in the graph; "
            "give them a training interaction, or choose another user"
        )
    return torch.tensor([graph.ids[USER].row(user)], device=graph.device)


def unseen_item(dataset: Dataset, users: Tensor, item: str) -> Tensor:
    """Return an item's row as a [1, 1] batch, unless the one user has it already."""
    row = dataset.graph.ids[ITEM].row(item)
    if dataset.seen(users)[0, row]:
        part = "training" if in_history(dataset.graph, users)[0, row] else "validation"
        raise UsageError(
            f"this user already has item {item!r} (in the {part} data), so it is never "
            "recommended to them; choose an item that `kgxai explain --user` lists"
        )
    return torch.tensor([[row]], device=users.device)
