"""`kgxai evaluate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from kgxai.core.dataset import Split
from kgxai.errors import unknown
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.figures import Figures
from kgxai.workflows.lookup import check_positive
from kgxai.workflows.measure import (
    CHANCE,
    WITH_FEEDBACK,
    Measurements,
    measure,
    measure_accuracy,
    unprobed,
)
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.registry import CEILINGS, DEFAULT_WORKSPACE, PROBED, Kind, check_name, entry_of
from kgxai.workflows.shards.cluster import Cluster, using
from kgxai.workflows.shards.sharding import sharded
from kgxai.workflows.text.evaluate import TextScores, evaluate_text, judge_settings, text_findings

Intervals = dict[str, tuple[float, float]]


@dataclass(frozen=True)
class TeacherScores:
    """`coverage` is the share of its top items for which it has a reason of its own."""

    name: str
    hr: float | None
    ndcg: float | None
    coverage: float | None
    intervals: Intervals


@dataclass(frozen=True)
class Metrics:
    """Higher is better. None means that the metric is not defined for this pairing.

    `apc_share` is APC as a share of occlusion's, and `fell` the share of failure cases that lose
    rank. `hr` and `ndcg` rate the explainer's own ranking; they, `aio` and `spearman` are over
    `Evaluation.ranked_users`. So are `pos` (POS@top), `cdcg`, `deletion` and `insertion`, for a
    teacher that reads only interactions; for the first three, lower is better.
    """

    aao: float | None
    ngld: float | None
    exact_match: float | None
    same_metapath: float | None
    apc: float | None
    apc_median: float | None
    apc_share: float | None
    fell: float | None
    coverage: float | None
    aio: float | None
    spearman: float | None
    hr: float | None
    ndcg: float | None
    pos: float | None
    cdcg: float | None
    deletion: float | None
    insertion: float | None


METRICS = [field.name for field in fields(Metrics)]


@dataclass(frozen=True)
class Unprobed:
    """A probed student's figures on each user's best items among those that it never read."""

    aao: float | None
    ngld: float | None
    apc: float | None
    apc_share: float | None
    pos: float | None
    cdcg: float | None
    deletion: float | None
    insertion: float | None
    intervals: Intervals


@dataclass(frozen=True)
class ExplainerScores(Metrics):
    """`intervals` are 95% confidence intervals by metric. `p_values[other][metric]` is the
    two-sided p of a t-test against another explainer, paired by user. A probed student
    asked `queries` masked queries in training.
    """

    without_reason: int | None
    users_without_reason: int | None
    queries: int | None
    unprobed: Unprobed | None
    intervals: Intervals
    p_values: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation(Shown):
    """`kind` is the kind of the references' reasons. `findings` are sentences.

    `text` rates a text model's ratings and sentences, and is None for any other teacher.
    """

    split: Split
    top: int
    kind: Kind
    maskable: bool
    users: int
    ranked_users: int
    cases: int
    teacher: TeacherScores
    text: TextScores | None
    with_feedback: TeacherScores | None
    popularity: TeacherScores
    chance: TeacherScores
    explainers: dict[str, ExplainerScores]
    findings: list[str]


def evaluate(
    teacher: Teacher | None = None,
    by: str | Sequence[str] = (),
    *,
    top: int = 20,
    split: Split = "test",
    users: int | None = None,
    ranked_users: int | None = None,
    with_feedback: bool = False,
    judge: bool = False,
    settings: Mapping[str, object] | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
    ray: str | Cluster | None = None,
    workers: int | None = None,
) -> Evaluation:
    """Measure a teacher, and how faithfully each explainer in `by` and each reference explains it.

    `users` samples the users with held-out items. The metrics that need a student's own ranking
    use at most `ranked_users` of them: by default 200 for paths, 1,000 for past items and 5,000 for
    aspects. Stored dislikes change no figure; `with_feedback` adds the accuracy under them.

    A text model's ratings and sentences are measured too, and no explainer runs unless `by` names
    one. `judge` adds Entail and Consistency, by the pretrained models that `settings` may name.

    With `ray`, the users are shared out among that cluster's `workers`.
    """
    check_positive(top=top, users=users, ranked_users=ranked_users)
    if split not in ("valid", "test"):
        raise unknown("split", split, ["valid", "test"])
    asked = [check_name("explainer", name) for name in ([by] if isinstance(by, str) else by)]
    cluster = using(ray, workers)
    models = Models(workspace, seed=seed, device=device)
    teacher, default = models.names(teacher, asked[0] if asked else None)
    dislikes = models.feedback.read() if with_feedback else None
    judging, text = judge_settings(teacher, judge, settings), None
    if entry_of(teacher).text:
        models.check(teacher, *(name for name in asked if name not in CEILINGS))
        text = evaluate_text(models, teacher, split, users, judging)
    with sharded(cluster) as sharding:
        common: dict[str, Any] = {"top": top, "split": split, "users": users}
        common |= {"dislikes": dislikes, "sharding": sharding}
        if text and not asked:
            found = measure_accuracy(models, teacher, **common)
        else:
            found = measure(
                models, teacher, asked or [default], ranked_users=ranked_users, **common
            )
    return evaluation_of(
        models, teacher, found, top=top, split=split, text=text, with_feedback=with_feedback
    )


def evaluation_of(
    models: Models,
    teacher: str,
    found: Measurements,
    *,
    top: int,
    split: Split,
    text: TextScores | None = None,
    with_feedback: bool = False,
) -> Evaluation:
    """Summarise what `measure` found for this `top` and `split`."""
    figures = Figures(found.table)
    records = {n: models.obtain(n, teacher).record for n in found.explainers if n.endswith(PROBED)}
    queries = {name: record.training.queries for name, record in records.items() if record}
    return Evaluation(
        split=split,
        top=top,
        kind=found.kind,
        maskable=models.maskable(teacher),
        users=found.users,
        ranked_users=found.ranked_users,
        cases=len(found.cases.items),
        teacher=_ranker(figures, teacher),
        text=text,
        with_feedback=_ranker(figures, WITH_FEEDBACK) if with_feedback else None,
        popularity=_ranker(figures, "popularity"),
        chance=_ranker(figures, CHANCE),
        explainers={
            name: _explainer(figures, name, found.explainers, queries.get(name))
            for name in found.explainers
        },
        findings=[
            *(text_findings(teacher, text, split) if text else ()),
            *figures.findings(teacher, found.explainers),
        ],
    )


def _intervals(figures: Figures, name: str) -> Intervals:
    return {m: bounds for m, values in figures.of(name).items() if (bounds := values.interval())}


def _ranker(figures: Figures, name: str) -> TeacherScores:
    hr, ndcg, coverage = (figures.mean(name, metric) for metric in ("hr", "ndcg", "coverage"))
    return TeacherScores(name, hr, ndcg, coverage, _intervals(figures, name))


def _unprobed(figures: Figures, name: str) -> Unprobed:
    own, ceiling = unprobed(name), unprobed("occlusion", name)
    means = {f.name: figures.mean(own, f.name, ceiling) for f in fields(Unprobed)[:-1]}
    return Unprobed(**means, intervals=_intervals(figures, own))


def _explainer(
    figures: Figures, name: str, names: Sequence[str], queries: int | None
) -> ExplainerScores:
    own, (items, users) = figures.of(name), figures.without_reason(name)
    p_values = {
        other: {
            metric: test[1]
            for metric, values in figures.of(other).items()
            if metric in own and (test := own[metric].against(values))
        }
        for other in names
        if other != name
    }
    return ExplainerScores(
        **{metric: figures.mean(name, metric) for metric in METRICS},
        without_reason=items,
        users_without_reason=users,
        queries=queries,
        unprobed=None if queries is None else _unprobed(figures, name),
        intervals=_intervals(figures, name),
        p_values={other: tests for other, tests in p_values.items() if tests},
    )
