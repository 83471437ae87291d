"""Running a teacher and its explainers over users, and keeping every metric by user."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.dataset import Split
from kgxai.core.protocols import Explainer, Maskable, Probed, Recommender
from kgxai.core.ranking import LOWEST, sample_users, scores_of, top_items, user_batches
from kgxai.core.reasons import AspectReasons, PathReasons, Reasons, kind_of
from kgxai.errors import UsageError
from kgxai.metrics.accuracy import by_chance
from kgxai.metrics.faithfulness import AAO_ASPECTS, aao, ngld, path_matches
from kgxai.metrics.fidelity import item_overlap, spearman
from kgxai.workflows.accuracy import accuracy
from kgxai.workflows.failures import FAILURE_TOP, Failures, evaluated_users
from kgxai.workflows.feedback.steering import Steering
from kgxai.workflows.feedback.store import Dislike
from kgxai.workflows.models import Models
from kgxai.workflows.pairing import EXPLAINING, allows_ceiling, can_mask, shared_kind
from kgxai.workflows.registry import CEILINGS, REFERENCES, Kind, entry_of, is_foreign
from kgxai.workflows.removal import REASONS, Removal
from kgxai.workflows.shards.sharding import Sharding
from kgxai.workflows.shards.tables import FrameJob, Frames, joined

CHANCE, WITH_FEEDBACK = "chance", "with feedback"
# Users for whom students rank every item. One that follows paths has to search for each item.
_RANKED_USERS: dict[Kind, int] = {"aspects": 5000, "paths": 200, "items": 1000}


@dataclass(frozen=True)
class Cases:
    """The failure cases, and each explainer's best reason for them and the places that it cost."""

    users: Tensor
    items: Tensor
    ranks: Tensor
    reasons: dict[str, Reasons]
    falls: dict[str, Tensor]


@dataclass(frozen=True)
class Listed:
    """The pairs of the users' lists, and the best reason of each explainer that explained all."""

    users: Tensor
    items: Tensor
    reasons: dict[str, Reasons]


@dataclass(frozen=True)
class Measurements:
    """`table` has the columns model, metric, user, sum and count. APC has a row for each case."""

    kind: Kind
    explainers: list[str]
    users: int
    ranked_users: int
    table: pd.DataFrame
    cases: Cases
    listed: Listed | None = None


def measure(
    models: Models,
    teacher: str,
    asked: Sequence[str],
    *,
    top: int = 20,
    split: Split = "test",
    users: int | None = None,
    ranked_users: int | None = None,
    dislikes: list[Dislike] | None = None,
    sharding: Sharding | None = None,
    among: Tensor | None = None,
    keep: bool = False,
) -> Measurements:
    """Measure the explainers asked for and the references. An undefined metric has no rows.

    `dislikes` add the teacher's accuracy under them, and change nothing else. The users are sampled
    from `among`: by default, those with held-out items. `keep` fills in `listed`. A cluster sends
    back only the table and the cases, and no reasons.
    """
    kind, names = shared_kind(teacher, asked), list(dict.fromkeys([*asked, *REFERENCES, *CEILINGS]))
    usable = [
        name
        for name in names
        if (name not in CEILINGS or allows_ceiling(teacher, models.maskable(teacher), name))
        and (name in asked or kind in entry_of(name).classes)
    ]
    if kind == "items":  # which no teacher has as its own, and few references give
        names = [name for name in names if name in usable or name in asked]
    elif "similar" not in asked:
        names.remove("similar")
    models.check(teacher, *usable, kind=kind)
    if among is None:
        among = served(models, teacher, evaluated_users(models.dataset, split, teacher), split)
    everyone = sample_users(among, users, models.seed)
    most = min(_RANKED_USERS[entry_of(name).kind or kind] for name in usable)
    ranked = sample_users(everyone, ranked_users or most, models.seed)
    job = _Measuring(teacher, usable, kind, split, top, ranked.cpu(), dislikes)
    results = job.results(models, everyone, "comparing reasons", sharding, keep)
    return Measurements(kind, names, len(everyone), len(ranked), *results)


def measure_accuracy(
    models: Models,
    teacher: str,
    *,
    top: int = 20,
    split: Split = "test",
    users: int | None = None,
    dislikes: list[Dislike] | None = None,
    sharding: Sharding | None = None,
) -> Measurements:
    """Measure the teacher's ranking alone, with no explainer and no reference."""
    everyone = sample_users(evaluated_users(models.dataset, split), users, models.seed)
    job = _Measuring(teacher, [], shared_kind(teacher, []), split, top, torch.arange(0), dislikes)
    results = job.results(models, everyone, "ranking", sharding)
    return Measurements(job.kind, [], len(everyone), 0, *results)


def served(models: Models, teacher: str, users: Tensor, split: Split) -> Tensor:
    """Return the users to whom the teacher recommends anything. A built-in one does to all."""
    if not is_foreign(teacher):
        return users
    model, dataset = models.teacher(teacher), models.dataset
    found = [
        batch[
            top_items(scores_of(model, dataset.graph, batch), dataset.seen(batch, split), 1)[:, 0]
            >= 0
        ]
        for batch in user_batches(dataset.graph, users)
    ]
    if not len(users := torch.cat(found)):
        raise UsageError(f"{teacher} recommends nothing new to any user who is evaluated")
    return users


def compare(
    models: Models,
    teacher: str,
    explainers: Mapping[str, Explainer],
    users: Tensor,
    split: Split = "test",
    top: int = 20,
) -> pd.DataFrame:
    """Measure only the reasons, of explainers that need not be stored; "occlusion" is one."""
    run = _Run(models, teacher, explainers, split, top)
    for batch in user_batches(models.graph, users, "comparing reasons"):
        run.add(batch, torch.zeros_like(batch, dtype=torch.bool))
    return run.table()


def unprobed(name: str, probed: str | None = None) -> str:
    """Name an explainer's rows on the pairs that `probed`, by default itself, never asked about."""
    return f"{name} on pairs not probed by {probed or name}"


def faithfulness(own: Reasons | None, given: Reasons) -> dict[str, Tensor]:
    """Return the metrics that compare reasons with the teacher's, if they are of its kind."""
    if isinstance(own, AspectReasons) and isinstance(given, AspectReasons):
        return {"aao": aao(own, given)}
    if isinstance(own, PathReasons) and isinstance(given, PathReasons):
        exact, metapath = path_matches(own, given)
        return {"ngld": ngld(own, given), "exact_match": exact, "same_metapath": metapath}
    return {}


@dataclass(frozen=True)
class _Measuring(FrameJob):
    """Students rank every item for the `ranked` users only."""

    teacher: str
    explainers: list[str]
    kind: Kind
    split: Split
    top: int
    ranked: Tensor
    dislikes: list[Dislike] | None

    def results(
        self,
        models: Models,
        users: Tensor,
        task: str,
        sharding: Sharding | None,
        keep: bool = False,
    ) -> tuple[pd.DataFrame, Cases, Listed | None]:
        if sharding and sharding.cluster:
            frames = joined(list(sharding.map(models, self, users, task)))
            owners, items, ranks = torch.tensor(frames["cases"].to_numpy().T)
            return frames["metrics"], Cases(owners, items, ranks, {}, {}), None
        run, add = self._open(models, keep)
        for batch in user_batches(models.graph, users, task):
            add(batch)
        return run.table(), run.cases(), run.listed()

    def start(self, models: Models) -> Callable[[Tensor], Frames]:
        run, add = self._open(models)

        def frames(users: Tensor) -> Frames:
            run.clear()
            add(users)
            cases = run.cases()
            columns = {"user": cases.users, "item": cases.items, "rank": cases.ranks}
            listed = pd.DataFrame({name: column.cpu() for name, column in columns.items()})
            return {"metrics": run.table(), "cases": listed}

        return frames

    def _open(self, models: Models, keep: bool = False) -> tuple["_Run", Callable[[Tensor], None]]:
        explainers = {n: models.explainer(n, self.teacher, self.kind) for n in self.explainers}
        run = _Run(models, self.teacher, explainers, self.split, self.top, keep)
        steering = None if self.dislikes is None else Steering(models.dataset, self.dislikes)
        ranked = self.ranked.to(models.device)

        def add(users: Tensor) -> None:
            run.add(users, torch.isin(users, ranked))
            if steering:
                run.add_steered(users, steering)

        return run, add


class _Run:
    def __init__(
        self,
        models: Models,
        teacher: str,
        explainers: Mapping[str, Explainer],
        split: Split,
        top: int,
        keep: bool = False,
    ) -> None:
        self._dataset, self._graph, self._split, self._top = (
            models.dataset,
            models.graph,
            split,
            top,
        )
        self._name, self._explainers = teacher, explainers
        self._teacher: Any = models.teacher(teacher)
        self._maskable = models.maskable(teacher)
        folds = self._maskable and entry_of(teacher).kind == "items"
        self._removal = Removal(self._graph, cast(Maskable, self._teacher), top) if folds else None
        self._popularity = models.teacher("popularity")
        self._keep = keep
        self.clear()

    def clear(self) -> None:
        self._rows: list[pd.DataFrame] = []
        self._cases: list[Tensor] = []
        self._reasons: dict[str, list[Any]] = {}
        self._falls: dict[str, list[Tensor]] = {}
        self._pairs: list[Tensor] = []
        self._kept: dict[str, list[Any]] = {}

    def add(self, users: Tensor, ranked: Tensor) -> None:
        """Measure a batch of users. `ranked` says for which of them students rank every item."""
        scores = scores_of(self._teacher, self._graph, users)
        seen = self._dataset.seen(users, self._split)
        self._accuracy(users, scores, seen)
        self._explain(users, scores, seen, ranked)
        for name, explainer in self._explainers.items():
            if isinstance(explainer, Probed):
                self._explain(users, scores, seen, ranked & (self._removal is not None), name)
            if isinstance(explainer, Recommender) and ranked.any():
                self._fidelity(name, explainer, users[ranked], scores[ranked], seen[ranked])

    def add_steered(self, users: Tensor, steering: Steering) -> None:
        scores, closed, _ = steering.rank(self._teacher, users, self._split)
        best = top_items(scores, closed, self._top)
        self._record(WITH_FEEDBACK, users, accuracy(self._dataset, self._split, users, best))

    def _accuracy(self, users: Tensor, scores: Tensor, seen: Tensor) -> None:
        floor = scores_of(self._popularity, self._graph, users)
        for name, values in ({"popularity": floor} | {self._name: scores}).items():
            best = top_items(values, seen, self._top)
            self._record(name, users, accuracy(self._dataset, self._split, users, best))
        held_out = self._dataset.held_out[self._split]
        known = torch.bincount(held_out.of(users)[0], minlength=len(users))
        if held_out.counts.any():
            chance = by_chance((~seen).sum(1), known, held_out.counts[users], self._top)
            self._record(CHANCE, users, chance)

    def _explain(
        self, users: Tensor, scores: Tensor, seen: Tensor, ranked: Tensor, probed: str | None = None
    ) -> None:
        """Given a `probed` student, rate it and occlusion on the best items that it never read."""
        skipped, explainers = torch.zeros_like(seen), self._explainers
        if probed:
            read = cast(Probed, explainers[probed]).probed_items(users)
            skipped[(read >= 0).nonzero()[:, 0], read[read >= 0]] = True
            explainers = {name: explainers[name] for name in (probed, "occlusion")}
        failures = Failures(self._dataset, self._split, users, scores, skipped)
        if not probed:
            self._cases.append(torch.stack([failures.users, failures.items, failures.ranks]))
        best = top_items(scores, seen | skipped, max(self._top, FAILURE_TOP))
        owner, place = (best >= 0).nonzero(as_tuple=True)
        pairs, failed = (
            torch.stack([users[owner], best[owner, place]]),
            failures.among(best)[best >= 0],
        )
        listed, kind, own = place < self._top, entry_of(self._name).kind, None
        k = AAO_ASPECTS if kind == "aspects" else 1
        if self._name in EXPLAINING:
            own = self._teacher.explain(*pairs, k)
        if own is not None and not probed:
            self._record(self._name, pairs[0, listed], {"coverage": own.present[listed, 0]})

        if keep := self._keep and not probed:
            self._pairs.append(pairs[:, listed])

        for name, explainer in explainers.items():
            label = unprobed(name, probed) if probed else name
            # Occlusion of paths or past items asks the teacher many times for each pair.
            counted = (
                listed & ranked[owner] if name == "occlusion" and kind != "aspects" else listed
            )
            asked = counted | failed
            reasons = explainer.explain(pairs[0, asked], pairs[1, asked], k)
            rated = reasons[counted[asked]]
            if keep:
                self._kept.setdefault(name, []).append(rated)
            values = faithfulness(None if own is None else own[counted], rated)
            self._record(label, pairs[0, counted], values | {"coverage": rated.present[:, 0]})
            if self._removal and (chosen := ranked[owner] & (place < FAILURE_TOP)).any():
                some, rows = pairs[:, chosen], owner[chosen]
                named = explainer.explain(some[0], some[1], REASONS)
                found = self._removal.measure(some[0], some[1], scores[rows], seen[rows], named)
                self._record(label, some[0], found)
            if can_mask(self._name, self._maskable, kind_of(reasons)):
                falls = failures.falls(self._teacher, reasons[failed[asked]])
                self._record(label, failures.users, {"apc": falls, "fell": falls > 0})
                self._reasons.setdefault(label, []).append(reasons[failed[asked]])
                self._falls.setdefault(label, []).append(falls)

    def _fidelity(
        self, name: str, student: Recommender, users: Tensor, teacher: Tensor, seen: Tensor
    ) -> None:
        scores = scores_of(student, self._graph, users)
        best = top_items(scores, seen, self._top)
        values = accuracy(self._dataset, self._split, users, best) | {
            "aio": item_overlap(top_items(teacher, seen, self._top), best),
            "spearman": spearman(teacher, scores, seen | (teacher <= LOWEST)),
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

    def listed(self) -> Listed | None:
        if not self._keep:
            return None
        users, items = torch.cat(self._pairs, 1)
        reasons = {name: parts[0].cat(parts) for name, parts in self._kept.items()}
        return Listed(users, items, {n: r for n, r in reasons.items() if len(r) == len(users)})

    def cases(self) -> Cases:
        users, items, ranks = torch.cat(self._cases, 1)
        names = [name for name in self._explainers if name in self._reasons]
        reasons = {name: self._reasons[name][0].cat(self._reasons[name]) for name in names}
        return Cases(users, items, ranks, reasons, {n: torch.cat(self._falls[n]) for n in names})
