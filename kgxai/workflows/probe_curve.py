"""How much truer a student's reasons get with probes, tried on a few users and never stored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.progress import log
from kgxai.core.protocols import Explainer, Probed, Recommender, ScoresOnly
from kgxai.core.queries import Queries
from kgxai.core.ranking import scores_of, user_batches
from kgxai.core.reasons import Reasons
from kgxai.core.runtime import seeded
from kgxai.graphs import Graph
from kgxai.workflows.failures import FAILURE_TOP
from kgxai.workflows.figures import LEAST_DEPENDENCE, Bounded, Figures
from kgxai.workflows.measure import compare, unprobed
from kgxai.workflows.models import Models
from kgxai.workflows.registry import PROBED, entry_of

BUDGETS = (2, 5, 20)
# A query reads so many of a user's best items. The default of 24 would double the time for paths.
READ = 10


@dataclass(frozen=True)
class Faithfulness:
    """`likeness` is AAO or nGLD, where the teacher has reasons of its own.

    There is no `apc_share` of a ceiling that hardly moves these items.
    """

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
    users = users.sort().values
    model, base = models.teacher(teacher), models.explainer(student, teacher)
    entry = entry_of(student + PROBED)
    # A path student asks for every user's scores, each a search, and uses only a user's own.
    plain = _Only(models.graph, model, users) if entry.kind == "paths" else ScoresOnly(model)

    class Chosen(entry.settings_class):  # type: ignore[name-defined]
        def draw_users(self, graph: Graph) -> Tensor:
            return users

    probed = {}
    for budget in BUDGETS:
        with seeded(models.seed, models.device), _quietly():
            settings = Chosen(probes=budget, top=READ)
            new = entry.model_class(entry.kind)(models.graph, settings, base).to(models.device)
            new.distill(plain, Queries(models.graph, model, budget))
        probed[budget] = new.eval()
    # Every budget is rated on the same pairs, which even the largest did not read.
    explainers: dict[str, Any] = {
        str(budget): _Rated(own, probed[BUDGETS[-1]])
        for budget, own in ({0: base} | probed).items()
    }
    ceiling = {"occlusion": _Remembered(models.explainer("occlusion", teacher))}
    figures = Figures(compare(models, teacher, explainers | ceiling, users, top=FAILURE_TOP))

    def rate(name: str, ceiling: str) -> Faithfulness:
        likeness = figures.bounded(name, "aao") or figures.bounded(name, "ngld")
        moves = (figures.mean(ceiling, "apc") or 0) >= LEAST_DEPENDENCE
        return Faithfulness(likeness, figures.apc_share(name, ceiling) if moves else None)

    points = [
        Point(int(n), rate(n, "occlusion"), rate(unprobed(n), unprobed("occlusion", n)))
        for n in explainers
    ]
    return Curve(student, len(users), min(READ, models.graph.num_items), points)


@contextmanager
def _quietly() -> Iterator[None]:
    """Each round of training would announce a model that is never stored."""
    level = log.level
    log.setLevel("WARNING")
    try:
        yield
    finally:
        log.setLevel(level)


class _Only:
    """A teacher's scores for some users, in rising order, and 0 for the others."""

    def __init__(self, graph: Graph, teacher: Recommender, users: Tensor) -> None:
        scores = [scores_of(teacher, graph, batch) for batch in user_batches(graph, users)]
        self._users, self._scores = users, pad(torch.cat(scores), (0, 0, 0, 1))

    def score(self, users: Tensor) -> Tensor:
        rows = torch.searchsorted(self._users, users)
        return self._scores[rows.where(torch.isin(users, self._users), -1)]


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
