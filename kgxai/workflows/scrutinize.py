"""`kgxai scrutinize`: does masking a reason make the teacher drop the recommendation?"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.protocols import Maskable
from kgxai.core.ranking import sample_users, scores_of
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.failures import Failures, evaluated_users
from kgxai.workflows.feedback.store import Scope
from kgxai.workflows.lookup import check_positive
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.pairing import check_maskable
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.repair.pair import Repairer, check_goal
from kgxai.workflows.repair.survey import Survey, survey
from kgxai.workflows.shards.cluster import Cluster, using
from kgxai.workflows.shards.sharding import sharded
from kgxai.workflows.shards.tables import FrameJob, Frames, joined, reason_fields, reason_from
from kgxai.workflows.wording import Reason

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
    ray: str | Cluster | None = None,
    workers: int | None = None,
) -> Scrutiny:
    """Mask the best reason of every failure case: a top-3 item that is not a test item.

    `users` samples the users with test items. The cases of `repaired_users` of them are also
    repaired, out of the `top` and at this `scope`. Feedback is neither used nor stored.
    With `ray`, the users are shared out among that cluster's `workers`.
    """
    check_positive(users=users, repaired_users=repaired_users)
    check_goal(scope, top)
    cluster = using(ray, workers)
    models = Models(workspace, seed=seed, device=device)
    teacher, by = models.names(teacher, by)
    everyone = sample_users(evaluated_users(models.dataset, "test", teacher), users, seed)
    instead = "use `kgxai evaluate`" + ", or --user and --item" * models.estimates(teacher, by)
    check_maskable(teacher, models.maskable(teacher), by, "masked", instead)
    with sharded(cluster) as sharding:
        frames = joined(
            list(sharding.map(models, _Masking(teacher, by), everyone, "masking reasons"))
        )
        repaired = sample_users(everyone, repaired_users, seed)
        repairs = survey(Repairer(models, teacher, by), repaired, scope, top, sharding=sharding)

    falls, by_chance = (torch.tensor(frames["cases"][n].to_numpy()) for n in ("fall", "by_chance"))
    wording, examples = models.wording, []
    largest = frames["largest"].sort_values("fall", ascending=False, kind="stable")[:_EXAMPLES]
    for user, row, rank, fall, worded in largest.itertuples(index=False):
        item, masked = wording.item(row), list(map(reason_from, json.loads(worded)))
        examples.append(Case(wording.node(user).id, item.id, item.name, rank, rank + fall, masked))
    return Scrutiny(
        teacher=teacher,
        by=by,
        cases=len(falls),
        without_reason=int((frames["cases"]["reasons"] == 0).sum()),
        apc=_mean(falls),
        fell=_mean(falls > 0),
        random_apc=_mean(by_chance),
        random_fell=_mean(by_chance > 0),
        largest_falls=examples,
        repairs=repairs,
    )


@dataclass(frozen=True)
class _Masking(FrameJob):
    """For a batch of users: each case's falls, and the largest of them with what was masked."""

    teacher: str
    by: str

    def start(self, models: Models) -> Callable[[Tensor], Frames]:
        explainer, random = (models.explainer(name, self.teacher) for name in (self.by, "random"))
        recommender = cast(Maskable, models.teacher(self.teacher))

        def frames(users: Tensor) -> Frames:
            scores = scores_of(recommender, models.graph, users)
            cases = Failures(models.dataset, "test", users, scores)
            found = explainer.explain(cases.users, cases.items, 1)
            falls = cases.falls(recommender, found)
            by_chance = cases.falls(recommender, random.explain(cases.users, cases.items, 1))
            columns = cases.users, cases.items, cases.ranks, falls, by_chance, found.present.sum(1)
            names = ["user", "item", "rank", "fall", "by_chance", "reasons"]
            table = pd.DataFrame(torch.stack(columns, 1).cpu().numpy(), columns=names)
            best = falls.argsort(descending=True, stable=True)[
                : min(_EXAMPLES, int((falls > 0).sum()))
            ]
            worded = models.wording.reasons(cases.users[best], cases.items[best], found[best])
            masked = pd.array([json.dumps(list(map(reason_fields, own))) for own in worded], "str")
            return {"cases": table, "largest": table.iloc[best.tolist(), :4].assign(masked=masked)}

        return frames


def _mean(values: Tensor) -> float | None:
    return values.double().mean().item() if len(values) else None
