"""`kgxai scrutinize`: does masking a reason make the teacher drop the recommendation?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor

from kgxai.core.protocols import Maskable
from kgxai.core.ranking import sample_users, scores_of, user_batches
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.failures import Failures, evaluated_users
from kgxai.workflows.feedback.store import Scope
from kgxai.workflows.lookup import check_positive
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.pairing import check_maskable
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.repair.pair import Repairer, check_goal
from kgxai.workflows.repair.survey import Survey, survey
from kgxai.workflows.wording import Reason, Wording

_EXAMPLES = 3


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
class Scrutiny(Shown):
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
    repairs: Survey


def scrutinize(
    teacher: Teacher | None = None,
    by: str | None = None,
    *,
    users: int | None = None,
    repaired_users: int = 100,
    scope: Scope = "item",
    top: int = 20,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Scrutiny:
    """Mask the best reason of every failure case: a top-3 item that is not a test item.

    `users` samples the users with test items. The cases of `repaired_users` of them are also
    repaired, out of the `top` and at this `scope`. Feedback is neither used nor stored.
    """
    check_positive(users=users, repaired_users=repaired_users)
    check_goal(scope, top)
    models = Models(workspace, seed=seed, device=device)
    teacher, by = models.names(teacher, by)
    everyone = sample_users(evaluated_users(models.dataset, "test", teacher), users, seed)
    instead = "use `kgxai evaluate`" + ", or --user and --item" * models.estimates(teacher, by)
    check_maskable(teacher, models.maskable(teacher), by, "masked", instead)
    explainer, random = models.explainer(by, teacher), models.explainer("random", teacher)
    recommender = cast(Maskable, models.teacher(teacher))

    parts = []
    found: list[Any] = []
    for batch in user_batches(models.graph, everyone, "masking reasons"):
        scores = scores_of(recommender, models.graph, batch)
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
        repairs=survey(
            Repairer(models, teacher, by), sample_users(everyone, repaired_users, seed), scope, top
        ),
    )


def _mean(values: Tensor) -> float | None:
    # A GPU multiplies by 1 / n, and would differ from `evaluate` in the last digit.
    return values.cpu().double().mean().item() if len(values) else None
