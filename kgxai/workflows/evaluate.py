"""`kgxai evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from kgxai.core.dataset import Split
from kgxai.errors import unknown
from kgxai.workflows.explain import check_positive
from kgxai.workflows.figures import Figures
from kgxai.workflows.measure import CHANCE, measure
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.registry import DEFAULT_WORKSPACE, Kind, check_name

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
    `Evaluation.ranked_users`.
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


METRICS = [field.name for field in fields(Metrics)]


@dataclass(frozen=True)
class ExplainerScores(Metrics):
    """`intervals` are 95% confidence intervals by metric. `p_values[other][metric]` is the
    two-sided p of a t-test against another explainer, paired by user.
    """

    without_reason: int | None
    users_without_reason: int | None
    intervals: Intervals
    p_values: dict[str, dict[str, float]]


@dataclass(frozen=True)
class Evaluation:
    """`kind` is the kind of the references' reasons. `findings` are sentences."""

    split: Split
    top: int
    kind: Kind
    users: int
    ranked_users: int
    cases: int
    teacher: TeacherScores
    popularity: TeacherScores
    chance: TeacherScores
    explainers: dict[str, ExplainerScores]
    findings: list[str]


def evaluate(
    teacher: str | None = None,
    by: str | Sequence[str] = (),
    *,
    top: int = 20,
    split: Split = "test",
    users: int | None = None,
    ranked_users: int | None = None,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Evaluation:
    """Measure a teacher, and how faithfully each explainer in `by` and each reference explains it.

    `users` samples the users with held-out items. The metrics that need a student's own ranking
    use at most `ranked_users` of them: by default 200 for paths and 5,000 for aspects.
    """
    check_positive(top=top, users=users, ranked_users=ranked_users)
    if split not in ("valid", "test"):
        raise unknown("split", split, ["valid", "test"])
    asked = [check_name("explainer", name) for name in ([by] if isinstance(by, str) else by)]
    models = Models(workspace, seed=seed, device=device)
    teacher, default = models.names(teacher, asked[0] if asked else None)
    found = measure(
        models,
        teacher,
        asked or [default],
        top=top,
        split=split,
        users=users,
        ranked_users=ranked_users,
    )
    figures = Figures(found.table)
    return Evaluation(
        split=split,
        top=top,
        kind=found.kind,
        users=found.users,
        ranked_users=found.ranked_users,
        cases=len(found.cases.items),
        teacher=_ranker(figures, teacher),
        popularity=_ranker(figures, "popularity"),
        chance=_ranker(figures, CHANCE),
        explainers={name: _explainer(figures, name, found.explainers) for name in found.explainers},
        findings=figures.findings(teacher, found.explainers),
    )


def _intervals(figures: Figures, name: str) -> Intervals:
    return {m: bounds for m, values in figures.of(name).items() if (bounds := values.interval())}


def _ranker(figures: Figures, name: str) -> TeacherScores:
    hr, ndcg, coverage = (figures.mean(name, metric) for metric in ("hr", "ndcg", "coverage"))
    return TeacherScores(name, hr, ndcg, coverage, _intervals(figures, name))


def _explainer(figures: Figures, name: str, names: Sequence[str]) -> ExplainerScores:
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
        intervals=_intervals(figures, name),
        p_values={other: tests for other, tests in p_values.items() if tests},
    )
