"""`kgxai explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kgxai.core.dataset import Dataset, in_history
from kgxai.core.ranking import ranks_of, scores_of, top_items, user_batches
from kgxai.errors import UsageError
from kgxai.graphs import ITEM, USER
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.wording import Reason, Wording, no_reason

MOST_REASONS = 5


@dataclass(frozen=True)
class Explanation:
    """`rank` and `score` are the teacher's. `text` is the sentence of the best reason."""

    user: str
    item: str
    name: str
    rank: int
    score: float
    text: str
    reasons: Sequence[Reason]


def explain(
    user: str,
    item: str | None = None,
    *,
    teacher: str | None = None,
    by: str | None = None,
    top: int = 20,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> list[Explanation]:
    """Explain the teacher's `top` recommendations for one user, or its rank for one `item`."""
    check_positive(top=top)
    models = Models(workspace, seed=seed, device=device)
    users = user_row(models.dataset, user)
    items = None if item is None else unseen_item(models.dataset, users, item)
    return list(_explain(models, *models.names(teacher, by), users, items, top))


def explain_all(
    *,
    teacher: str | None = None,
    by: str | None = None,
    top: int = 20,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Iterator[Explanation]:
    """Explain every user's `top` recommendations, a batch of users at a time."""
    check_positive(top=top)
    models = Models(workspace, seed=seed, device=device)
    users = torch.arange(models.graph.num_users)
    return _explain(models, *models.names(teacher, by), users, None, top)


def check_positive(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and value < 1:
            raise UsageError(f"`{name}` must be at least 1, not {value}")


def user_row(dataset: Dataset, user: str) -> Tensor:
    """Return a user's row as a batch of one."""
    graph = dataset.graph
    held_out = any((table[USER] == user).any() for table in dataset.tables.values())
    if held_out and graph.ids[USER].find([user]) < 0:
        raise UsageError(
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


def _explain(
    models: Models, teacher: str, by: str, everyone: Tensor, given: Tensor | None, top: int
) -> Iterator[Explanation]:
    # Outside the generator, so that training and its errors come before any output.
    explainer, recommender = models.explainer(by, teacher), models.teacher(teacher)
    graph, wording = models.graph, Wording(models.dataset)

    def rows(users: Tensor) -> Iterator[Explanation]:
        scores, seen = scores_of(recommender, graph, users), models.dataset.seen(users)
        items = top_items(scores, seen, top) if given is None else given
        owner, place = (items >= 0).nonzero(as_tuple=True)
        ranks = place + 1 if given is None else ranks_of(scores, seen, given)[:, 0]
        pairs = users[owner], items[owner, place]
        found = explainer.explain(*pairs, MOST_REASONS)
        reasons = wording.reasons(*pairs, found)
        columns = [column.tolist() for column in (*pairs, ranks, scores[owner, pairs[1]])]
        for user, row, rank, score, own in zip(*columns, reasons, strict=True):
            item, text = wording.item(row), own[0].text if own else no_reason(found)
            yield Explanation(wording.node(user).id, item.id, item.name, rank, score, text, own)

    task = "explaining" if len(everyone) > 1 else None
    return (row for users in user_batches(graph, everyone, task) for row in rows(users))
