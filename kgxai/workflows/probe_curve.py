"""How much truer a student's reasons get with probes, tried on a few users and never stored."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from kgxai.core.progress import log
from kgxai.core.protocols import Explainer, Probed, Recommender, ScoresOnly
from kgxai.core.queries import Queries
from kgxai.core.ranking import scores_of
from kgxai.core.reasons import Reasons
from kgxai.core.runtime import seeded
from kgxai.graphs import Graph
from kgxai.workflows.failures import FAILURE_TOP
from kgxai.workflows.figures import Bounded, Figures
from kgxai.workflows.measure import compare, unprobed
from kgxai.workflows.models import Models
from kgxai.workflows.registry import PROBED, entry_of

BUDGETS = (2, 5, 20)
# A query reads so many of a user's best items. The default of 24 would double the time for paths.
READ = 10


@dataclass(frozen=True)
class Faithfulness:
    """`likeness` is AAO or nGLD, where the teacher has reasons of its own."""

    likeness: Bounded | None
    apc_share: Bounded | None


@dataclass(frozen=True)
class Point:
    """On each user's best three items, which were `read`, and the best three that were not."""

    probes: int
    read: Faithfulness
    unread: Faithfulness


@dataclass(frozen=True)
class Curve:
    student: str
    users: int
    read: int
    points: list[Point]


def probe_curve(models: Models, teacher: str, student: str, users: Tensor) -> Curve:
    """Probe the same users afresh at each budget, starting from the stored `student`."""
    log.info("Trying %s probes on %d users.", ", ".join(map(str, BUDGETS)), len(users))
    probed = {budget: _probed(models, teacher, student, users, budget) for budget in BUDGETS}
    # Every budget is rated on the same pairs, which even the largest did not read.
    explainers: dict[str, Any] = {
        str(budget): _Rated(model, probed[BUDGETS[-1]])
        for budget, model in ({0: models.explainer(student, teacher)} | probed).items()
    }
    ceiling = {"occlusion": _Remembered(models.explainer("occlusion", teacher))}
    figures = Figures(compare(models, teacher, explainers | ceiling, users, top=FAILURE_TOP))

    def rate(name: str, ceiling: str) -> Faithfulness:
        likeness = figures.bounded(name, "aao") or figures.bounded(name, "ngld")
        return Faithfulness(likeness, figures.apc_share(name, ceiling))

    points = [
        Point(int(n), rate(n, "occlusion"), rate(unprobed(n), unprobed("occlusion", n)))
        for n in explainers
    ]
    return Curve(student, len(users), min(READ, models.graph.num_items), points)


def _probed(models: Models, teacher: str, student: str, users: Tensor, budget: int) -> Any:
    entry, graph, model = entry_of(student + PROBED), models.graph, models.teacher(teacher)

    class Chosen(entry.settings_class):  # type: ignore[name-defined]
        def draw_users(self, graph: Graph) -> Tensor:
            return users

    # A path student asks for every user's scores, each a search, and uses only a user's own.
    plain = _Only(graph, model, users) if entry.kind == "paths" else ScoresOnly(model)
    base, level = models.explainer(student, teacher), log.level
    log.setLevel("WARNING")  # or each round would announce a model that is never stored
    try:
        with seeded(models.seed, models.device):
            probed = entry.model_class(entry.kind)(graph, Chosen(probes=budget, top=READ), base)
            probed.to(models.device).distill(plain, Queries(graph, model, budget))
    finally:
        log.setLevel(level)
    return probed.eval()


class _Only:
    """A teacher's scores for some users, and 0 for the others."""

    def __init__(self, graph: Graph, teacher: Recommender, users: Tensor) -> None:
        self._graph, self._teacher, self._users = graph, teacher, users

    def score(self, users: Tensor) -> Tensor:
        scores = torch.zeros((len(users), self._graph.num_items), device=users.device)
        if (known := torch.isin(users, self._users)).any():
            scores[known] = scores_of(self._teacher, self._graph, users[known])
        return scores


class _Rated:
    """One student's reasons, with the items that another has read."""

    def __init__(self, student: Explainer, reader: Probed) -> None:
        self.explain, self.probed_items = student.explain, reader.probed_items


class _Remembered:
    """Occlusion is asked about the same unread pairs once for each budget."""

    def __init__(self, explainer: Explainer) -> None:
        self._explainer, self._known = explainer, dict[tuple[int, ...], Reasons]()

    def explain(self, users: Tensor, items: Tensor, k: int) -> Reasons:
        key = k, *(users << 32 | items).tolist()
        if key not in self._known:
            self._known[key] = self._explainer.explain(users, items, k)
        return self._known[key]
