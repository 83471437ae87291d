"""`kgxai evaluate`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from kgxai.core.dataset import Dataset, Split
from kgxai.core.protocols import Explainer, Maskable, Recommender
from kgxai.core.ranking import sample_users, scores_of, top_items, user_batches
from kgxai.errors import unknown
from kgxai.metrics.faithfulness import ngld
from kgxai.metrics.fidelity import item_overlap, spearman
from kgxai.workflows.accuracy import accuracy
from kgxai.workflows.explain import check_positive
from kgxai.workflows.failures import Failures, evaluated_users
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE, check_name


@dataclass(frozen=True)
class TeacherScores:
    """`coverage` is the share of its top items for which it has a reason of its own."""

    name: str
    hr: float | None
    ndcg: float | None
    coverage: float | None = None


@dataclass(frozen=True)
class ExplainerScores:
    """Higher is better. None means that the metric is not defined for this pairing.

    `fell` is the share of failure cases that lose rank. `hr` and `ndcg` rate the explainer's own
    ranking; they, `aio` and `spearman` are over `Evaluation.ranked_users`.
    """

    ngld: float | None = None
    apc: float | None = None
    fell: float | None = None
    coverage: float | None = None
    aio: float | None = None
    spearman: float | None = None
    hr: float | None = None
    ndcg: float | None = None


@dataclass(frozen=True)
class Evaluation:
    split: Split
    top: int
    users: int
    ranked_users: int
    cases: int
    teacher: TeacherScores
    popularity: TeacherScores
    explainers: dict[str, ExplainerScores]


def evaluate(
    teacher: str | None = None,
    by: str | Sequence[str] = (),
    *,
    top: int = 20,
    split: Split = "test",
    users: int | None = None,
    ranked_users: int = 200,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Evaluation:
    """Measure a teacher, and how faithfully each explainer in `by`, and `random`, explains it.

    `users` samples the users with held-out items. A student must search the paths to every item
    to rank them, so the metrics that need its ranking use at most `ranked_users` of them.
    """
    check_positive(top=top, users=users, ranked_users=ranked_users)
    if split not in ("valid", "test"):
        raise unknown("split", split, ["valid", "test"])
    models = Models(workspace, seed=seed, device=device)
    dataset, graph = models.dataset, models.graph
    teacher, last = models.names(teacher, None)
    asked = [by] if isinstance(by, str) else by or [last]
    names = [check_name("explainer", name) for name in (*asked, "random")]
    everyone = sample_users(evaluated_users(dataset, split), users, seed)
    ranked = sample_users(everyone, ranked_users, seed)
    recommender, popularity = models.teacher(teacher), models.teacher("popularity")
    explainers = {name: models.explainer(name, teacher) for name in names}

    own, floor, cases = _Means(), _Means(), 0
    results = {name: _Means() for name in explainers}
    for batch in user_batches(graph, everyone, "comparing reasons"):
        scores, seen = scores_of(recommender, graph, batch), dataset.seen(batch, split)
        best = top_items(scores, seen, top)
        popular = top_items(scores_of(popularity, graph, batch), seen, top)
        own.add(**accuracy(dataset, split, batch, best))
        floor.add(**accuracy(dataset, split, batch, popular))
        pairs = batch[:, None].expand_as(best)[best >= 0], best[best >= 0]
        truth = recommender.explain(*pairs, 1) if isinstance(recommender, Explainer) else None
        if truth is not None:
            own.add(coverage=truth.present[:, 0])
        failures = Failures(dataset, split, batch, scores)
        cases += len(failures.items)
        for name, explainer in explainers.items():
            reasons = explainer.explain(*pairs, 1)
            results[name].add(coverage=reasons.present[:, 0])
            if truth is not None:
                results[name].add(ngld=ngld(truth, reasons))
            if isinstance(recommender, Maskable):
                falls = failures.falls(
                    recommender, explainer.explain(failures.users, failures.items, 1)
                )
                results[name].add(apc=falls, fell=falls > 0)

    for batch in user_batches(graph, ranked, "comparing rankings"):
        scores = scores_of(recommender, graph, batch)
        for name, explainer in explainers.items():
            if isinstance(explainer, Recommender):
                results[name].add(**_fidelity(dataset, split, batch, scores, explainer, top))
    return Evaluation(
        split=split,
        top=top,
        users=len(everyone),
        ranked_users=len(ranked),
        cases=cases,
        teacher=TeacherScores(teacher, **own.means()),
        popularity=TeacherScores("popularity", **floor.means()),
        explainers={name: ExplainerScores(**found.means()) for name, found in results.items()},
    )


def _fidelity(
    dataset: Dataset, split: Split, users: Tensor, teacher: Tensor, student: Recommender, top: int
) -> dict[str, Tensor]:
    scores, seen = scores_of(student, dataset.graph, users), dataset.seen(users, split)
    best = top_items(scores, seen, top)
    return accuracy(dataset, split, users, best) | {
        "aio": item_overlap(top_items(teacher, seen, top), best),
        "spearman": spearman(teacher, scores, seen),
    }


class _Means:
    """Collects values batch by batch. NaN marks a user or pair for which a metric is undefined."""

    def __init__(self) -> None:
        self._values: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, **metrics: Tensor) -> None:
        for name, values in metrics.items():
            self._values[name].append(values.double().cpu())

    def means(self) -> dict[str, float | None]:
        means = {name: torch.cat(parts).nanmean() for name, parts in self._values.items()}
        return {name: None if mean.isnan() else mean.item() for name, mean in means.items()}
