"""`kgxai scrutinize`: does masking a reason make the teacher drop the recommendation?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, cast

import torch
from torch import Tensor

from kgxai.core.protocols import Explainer, Maskable, Recommender
from kgxai.core.ranking import ranks_of, sample_users, scores_of, top_items, user_batches
from kgxai.errors import unknown
from kgxai.graphs import ALL_ITEMS, Mask, Node
from kgxai.workflows.explain import MOST_REASONS, check_positive, unseen_item, user_row
from kgxai.workflows.failures import Failures, evaluated_users
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.pairing import check_maskable
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.wording import Reason, Wording

_EXAMPLES = 3
# How far down an explainer's list to look for a reason that is not masked yet.
_CANDIDATES = 1000


@dataclass(frozen=True)
class Case:
    """One recommendation, before and after the reasons in `masked` were hidden."""

    user: str
    item: str
    name: str
    rank_before: int
    rank_after: int
    masked: Sequence[Reason]


@dataclass(frozen=True)
class Scrutiny:
    """`apc` is the mean of the places lost, and `fell` the share of cases that lost any."""

    teacher: str
    by: str
    cases: int
    without_reason: int
    apc: float | None
    fell: float | None
    random_apc: float | None
    random_fell: float | None
    largest_falls: list[Case]


@dataclass(frozen=True)
class Repair(Case):
    """A case with the user's list. `apc` and `cases` describe this one pair."""

    teacher: str
    by: str
    scope: str
    before: list[Node]
    after: list[Node]
    apc: float
    cases: int = 1


def scrutinize(
    teacher: str | None = None,
    by: str | None = None,
    *,
    users: int | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Scrutiny:
    """Mask the best reason of every failure case: a top-3 item that is not a test item.

    `users` samples the users with test items. Nothing is stored.
    """
    check_positive(users=users)
    models = Models(workspace, seed=seed, device=device)
    teacher, by = models.names(teacher, by)
    everyone = sample_users(evaluated_users(models.dataset, "test"), users, seed)
    (recommender, explainer), random = (
        _open(models, teacher, by),
        models.explainer("random", teacher),
    )

    parts = []
    found: list[Any] = []
    for batch in user_batches(models.graph, everyone, "masking reasons"):
        scores = scores_of(models.teacher(teacher), models.graph, batch)
        cases = Failures(models.dataset, "test", batch, scores)
        found.append(explainer.explain(cases.users, cases.items, 1))
        falls = cases.falls(recommender, found[-1])
        by_chance = cases.falls(recommender, random.explain(cases.users, cases.items, 1))
        parts.append(torch.stack([cases.users, cases.items, cases.ranks, falls, by_chance]))
    table, reasons = torch.cat(parts, 1), found[0].cat(found)
    falls, by_chance = table[3:]

    wording, examples = Wording(models.dataset), []
    largest = falls.argsort(descending=True, stable=True)[: min(_EXAMPLES, int((falls > 0).sum()))]
    for (user, row, rank, fall, _), masked in zip(
        table.T[largest].tolist(),
        wording.reasons(table[0, largest], table[1, largest], reasons[largest]),
        strict=True,
    ):
        item = wording.item(row)
        examples.append(Case(wording.node(user).id, item.id, item.name, rank, rank + fall, masked))
    return Scrutiny(
        teacher=teacher,
        by=by,
        cases=len(falls),
        without_reason=int((~reasons.present).sum()),
        apc=_mean(falls),
        fell=_mean(falls > 0),
        random_apc=_mean(by_chance),
        random_fell=_mean(by_chance > 0),
        largest_falls=examples,
    )


def scrutinize_pair(
    user: str,
    item: str,
    *,
    teacher: str | None = None,
    by: str | None = None,
    scope: Literal["item", "user"] = "item",
    top: int = 10,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Repair:
    """Mask one item's reasons, best first, until it falls or five are masked. Nothing is stored.

    With the scope "user", the reasons are hidden for all of that user's items.
    """
    check_positive(top=top)
    if scope not in ("item", "user"):
        raise unknown("scope", scope, ["item", "user"])
    models = Models(workspace, seed=seed, device=device)
    teacher, by = models.names(teacher, by)
    users = user_row(models.dataset, user)
    items, seen = unseen_item(models.dataset, users, item), models.dataset.seen(users)
    (recommender, explainer), wording = _open(models, teacher, by), Wording(models.dataset)
    reasons = explainer.explain(users, items[0], _CANDIDATES)

    def ranking(model: Recommender) -> tuple[int, list[Node]]:
        scores = scores_of(model, models.graph, users)
        listed = [wording.item(row) for row in top_items(scores, seen, top)[0].tolist() if row >= 0]
        return int(ranks_of(scores, seen, items)), listed

    rank_before, before = rank_after, after = ranking(models.teacher(teacher))
    target = items[0] if scope == "item" else torch.full_like(users, ALL_ITEMS)
    interior, standing = reasons.interior[0], reasons.present[0].clone()
    chosen: list[int] = []
    while standing.any() and len(chosen) < MOST_REASONS and rank_after <= rank_before:
        chosen.append(int(standing.nonzero()[0]))
        mask = Mask.of(users, target, interior[chosen].view(1, -1))
        standing &= ~torch.isin(interior, mask.nodes).any(1)
        rank_after, after = ranking(recommender.masked(mask))

    node, worded = wording.item(int(items)), wording.reasons(users, items[0], reasons)[0]
    return Repair(
        user=user,
        item=node.id,
        name=node.name,
        rank_before=rank_before,
        rank_after=rank_after,
        masked=[worded[n] for n in chosen],
        teacher=teacher,
        by=by,
        scope=scope,
        before=before,
        after=after,
        apc=float(rank_after - rank_before),
    )


def _open(models: Models, teacher: str, by: str) -> tuple[Maskable, Explainer]:
    """Return the teacher and the explainer, or refuse before anything is trained."""
    check_maskable(teacher, by, "masked", "use `kgxai evaluate`")
    explainer = models.explainer(by, teacher)
    return cast(Maskable, models.teacher(teacher)), explainer


def _mean(values: Tensor) -> float | None:
    return values.double().mean().item() if len(values) else None
