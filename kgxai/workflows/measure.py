"""Running a teacher and its explainers over users, and keeping every metric by user."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.dataset import Split
from kgxai.core.protocols import Explainer, Recommender
from kgxai.core.ranking import sample_users, scores_of, top_items, user_batches
from kgxai.core.reasons import AspectReasons, PathReasons, Reasons
from kgxai.metrics.accuracy import by_chance
from kgxai.metrics.faithfulness import AAO_ASPECTS, aao, ngld, path_matches
from kgxai.metrics.fidelity import item_overlap, spearman
from kgxai.workflows.accuracy import accuracy
from kgxai.workflows.failures import FAILURE_TOP, Failures, evaluated_users
from kgxai.workflows.models import Models
from kgxai.workflows.pairing import MASKABLE, shared_kind
from kgxai.workflows.registry import CEILINGS, REFERENCES, Kind, entry_of

CHANCE = "chance"
# Users for whom students rank every item. One that follows paths has to search for each item.
_RANKED_USERS: dict[Kind, int] = {"aspects": 5000, "paths": 200}


@dataclass(frozen=True)
class Cases:
    """The failure cases, and each explainer's best reason for them and the places that it cost."""

    users: Tensor
    items: Tensor
    ranks: Tensor
    reasons: dict[str, Reasons]
    falls: dict[str, Tensor]


@dataclass(frozen=True)
class Measurements:
    """`table` has the columns model, metric, user, sum and count. APC has a row for each case."""

    kind: Kind
    explainers: list[str]
    users: int
    ranked_users: int
    table: pd.DataFrame
    cases: Cases


def measure(
    models: Models,
    teacher: str,
    asked: Sequence[str],
    *,
    top: int = 20,
    split: Split = "test",
    users: int | None = None,
    ranked_users: int | None = None,
) -> Measurements:
    """Measure the explainers asked for and the references. An undefined metric has no rows."""
    kind, names = shared_kind(teacher, asked), list(dict.fromkeys([*asked, *REFERENCES, *CEILINGS]))
    usable = [
        name
        for name in names
        if (name not in CEILINGS or teacher in MASKABLE)
        and (name in asked or kind in entry_of(name).classes)
    ]
    models.check(teacher, *usable, kind=kind)
    everyone = sample_users(evaluated_users(models.dataset, split), users, models.seed)
    most = min(_RANKED_USERS[entry_of(name).kind or kind] for name in usable)
    ranked = sample_users(everyone, ranked_users or most, models.seed)
    explainers = {name: models.explainer(name, teacher, kind) for name in usable}

    run = _Run(models, teacher, explainers, split, top)
    for batch in user_batches(models.graph, everyone, "comparing reasons"):
        run.add(batch, torch.isin(batch, ranked))
    return Measurements(kind, names, len(everyone), len(ranked), run.table(), run.cases())


def faithfulness(own: Reasons | None, given: Reasons) -> dict[str, Tensor]:
    """Return the metrics that compare reasons with the teacher's, if they are of its kind."""
    if isinstance(own, AspectReasons) and isinstance(given, AspectReasons):
        return {"aao": aao(own, given)}
    if isinstance(own, PathReasons) and isinstance(given, PathReasons):
        exact, metapath = path_matches(own, given)
        return {"ngld": ngld(own, given), "exact_match": exact, "same_metapath": metapath}
    return {}


class _Run:
    def __init__(
        self,
        models: Models,
        teacher: str,
        explainers: Mapping[str, Explainer],
        split: Split,
        top: int,
    ) -> None:
        self._dataset, self._graph, self._split, self._top = (
            models.dataset,
            models.graph,
            split,
            top,
        )
        self._name, self._explainers = teacher, explainers
        self._teacher: Any = models.teacher(teacher)
        self._popularity = models.teacher("popularity")
        self._rows: list[pd.DataFrame] = []
        self._cases: list[Tensor] = []
        self._reasons: dict[str, list[Any]] = {}
        self._falls: dict[str, list[Tensor]] = {}

    def add(self, users: Tensor, ranked: Tensor) -> None:
        """Measure a batch of users. `ranked` says for which of them students rank every item."""
        scores = scores_of(self._teacher, self._graph, users)
        seen = self._dataset.seen(users, self._split)
        self._accuracy(users, scores, seen)
        self._explain(users, scores, seen, ranked)
        for name, explainer in self._explainers.items():
            if isinstance(explainer, Recommender) and ranked.any():
                self._fidelity(name, explainer, users[ranked], scores[ranked], seen[ranked])

    def _accuracy(self, users: Tensor, scores: Tensor, seen: Tensor) -> None:
        floor = scores_of(self._popularity, self._graph, users)
        for name, values in ({"popularity": floor} | {self._name: scores}).items():
            best = top_items(values, seen, self._top)
            self._record(name, users, accuracy(self._dataset, self._split, users, best))
        held_out = self._dataset.held_out[self._split]
        known = torch.bincount(held_out.of(users)[0], minlength=len(users))
        self._record(
            CHANCE, users, by_chance((~seen).sum(1), known, held_out.counts[users], self._top)
        )

    def _explain(self, users: Tensor, scores: Tensor, seen: Tensor, ranked: Tensor) -> None:
        failures = Failures(self._dataset, self._split, users, scores)
        self._cases.append(torch.stack([failures.users, failures.items, failures.ranks]))
        best = top_items(scores, seen, max(self._top, FAILURE_TOP))
        owner, place = (best >= 0).nonzero(as_tuple=True)
        pairs, failed = (
            torch.stack([users[owner], best[owner, place]]),
            failures.among(best)[best >= 0],
        )
        listed, kind, own = place < self._top, entry_of(self._name).kind, None
        k = AAO_ASPECTS if kind == "aspects" else 1
        if kind:
            own = self._teacher.explain(*pairs, k)
            self._record(self._name, pairs[0, listed], {"coverage": own.present[listed, 0]})

        for name, explainer in self._explainers.items():
            # Occlusion of paths takes several searches for each pair.
            counted = listed & ranked[owner] if (name, kind) == ("occlusion", "paths") else listed
            asked = counted | failed
            reasons = explainer.explain(pairs[0, asked], pairs[1, asked], k)
            rated = reasons[counted[asked]]
            values = faithfulness(None if own is None else own[counted], rated)
            self._record(name, pairs[0, counted], values | {"coverage": rated.present[:, 0]})
            if type(reasons) is type(own):
                falls = failures.falls(self._teacher, reasons[failed[asked]])
                self._record(name, failures.users, {"apc": falls, "fell": falls > 0})
                self._reasons.setdefault(name, []).append(reasons[failed[asked]])
                self._falls.setdefault(name, []).append(falls)

    def _fidelity(
        self, name: str, student: Recommender, users: Tensor, teacher: Tensor, seen: Tensor
    ) -> None:
        scores = scores_of(student, self._graph, users)
        best = top_items(scores, seen, self._top)
        values = accuracy(self._dataset, self._split, users, best) | {
            "aio": item_overlap(top_items(teacher, seen, self._top), best),
            "spearman": spearman(teacher, scores, seen),
        }
        self._record(name, users, values)

    def _record(self, model: str, users: Tensor, metrics: Mapping[str, Tensor]) -> None:
        """NaN marks a user or pair for which a metric is undefined."""
        for metric, values in metrics.items():
            rows = pd.DataFrame({"user": users.cpu(), "sum": values.double().cpu(), "count": 1})
            rows = rows.dropna()
            if metric != "apc":  # its median needs the cases
                rows = rows.groupby("user", as_index=False).sum()
            self._rows.append(rows.assign(model=model, metric=metric))

    def table(self) -> pd.DataFrame:
        return pd.concat(self._rows, ignore_index=True)

    def cases(self) -> Cases:
        users, items, ranks = torch.cat(self._cases, 1)
        reasons = {name: parts[0].cat(parts) for name, parts in self._reasons.items()}
        return Cases(
            users, items, ranks, reasons, {n: torch.cat(f) for n, f in self._falls.items()}
        )
