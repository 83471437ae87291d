"""How well repair works on a teacher's failure cases, beside random masks of the same size."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import pandas as pd
import torch
from torch import Tensor

from kgxai.core.dataset import Split
from kgxai.core.folding import Folded
from kgxai.core.protocols import Maskable
from kgxai.core.ranking import ranks_of, scores_of, top_items, user_batches
from kgxai.core.reasons import AspectReasons, Reasons, kind_of
from kgxai.graphs import ASPECT, ITEM, Graph
from kgxai.graphs.csr import padded_rows
from kgxai.metrics.repair import f_ns, necessity, sufficiency
from kgxai.workflows.accuracy import accuracy
from kgxai.workflows.failures import Failures
from kgxai.workflows.feedback.store import Scope
from kgxai.workflows.models import Models
from kgxai.workflows.repair.goal import MOST_MASKED, Fix, Goal
from kgxai.workflows.repair.pair import Repairer
from kgxai.workflows.shards.sharding import Sharding
from kgxai.workflows.shards.tables import FrameJob, Frames, joined

_USERS = 32  # in a batch


@dataclass(frozen=True)
class RepairScores:
    """`success` is over all cases, and the rest over those for which the repair found a set.

    The changes are in the user's HR and nDCG. `ndcg_share` is that in nDCG as a share of what it
    was, and `displaced` is the share of the list's other items that left it too.
    """

    success: float | None
    size: float | None
    hr_change: float | None
    ndcg_change: float | None
    ndcg_share: float | None
    displaced: float | None
    pn: float | None
    ps: float | None
    f_ns: float | None


@dataclass(frozen=True)
class Survey:
    """Each of the `cases` is repaired by itself, with no stored feedback."""

    scope: Scope
    top: int
    users: int
    cases: int
    repair: RepairScores
    random: RepairScores


def survey(
    repairer: Repairer,
    everyone: Tensor,
    scope: Scope,
    top: int,
    split: Split = "test",
    sharding: Sharding | None = None,
) -> Survey:
    job = _Surveying(*repairer.names, scope, top, split)
    parts = (sharding or Sharding()).map(repairer.models, job, everyone, "repairing", _USERS)
    frames = joined(list(parts))
    cases = int(frames["cases"]["cases"].sum()) if frames else 0
    scores = {name: _summary(frames.get(name), cases, top) for name in ("repair", "random")}
    return Survey(scope, top, len(everyone), cases, **scores)


@dataclass(frozen=True)
class _Surveying(FrameJob):
    teacher: str
    by: str
    scope: Scope
    top: int
    split: Split

    def start(self, models: Models) -> Callable[[Tensor], Frames]:
        return partial(self._repair, Repairer(models, self.teacher, self.by))

    def _repair(self, repairer: Repairer, users: Tensor) -> Frames:
        goals = failure_goals(repairer, users, self.scope, self.top, self.split)
        fixes = [(goal, fix) for goal in goals if (fix := repairer.fix(goal))]
        parts = [{"cases": pd.DataFrame({"cases": [len(goals)]})}]
        for kind in sorted({kind_of(fix.reasons) for _, fix in fixes}):
            fixed = [(goal, fix) for goal, fix in fixes if kind_of(fix.reasons) == kind]
            pairs = _Pairs(repairer, [goal for goal, _ in fixed], self.split)
            reasons: list[Any] = [fix.reasons for _, fix in fixed]
            found = Fix(reasons[0].cat(reasons), torch.cat([fix.nodes for _, fix in fixed]))
            random = repairer.models.explainer("random", self.teacher, kind)
            drawn = _as_large_as(found, random.explain(pairs.users, pairs.items, MOST_MASKED))
            parts.append({"repair": pairs.effects(found), "random": pairs.effects(drawn)})
        return joined(parts)


def failure_goals(
    repairer: Repairer, everyone: Tensor, scope: Scope, top: int, split: Split
) -> list[Goal]:
    """Return a goal for each of the users' failure cases that is in their `top`."""
    dataset, goals = repairer.models.dataset, []
    for users in user_batches(dataset.graph, everyone):
        scores, seen = scores_of(repairer.teacher, dataset.graph, users), dataset.seen(users, split)
        cases = Failures(dataset, split, users, scores)
        for row, item in torch.stack([cases.owner, cases.items], 1)[cases.ranks <= top, :, None]:
            rivals = (~seen[row]).index_fill(1, item, False)
            goals.append(Goal(users[row], item, top, scope, scores[row], rivals, item[None, :0]))
    return goals


def _as_large_as(found: Fix, drawn: Reasons) -> Fix:
    """Keep as many of the drawn reasons as were found, and mask as many nodes of each."""
    wanted, inner = found.nodes >= 0, drawn.interior
    # A path of two hops has one inner node.
    nodes = torch.where(inner < 0, inner[..., :1], inner).masked_fill(~wanted, -1)
    return Fix(drawn.where(wanted.any(2)), nodes)


class _Pairs:
    """Cases with one row each, so that a user's masks do not meet."""

    def __init__(self, repairer: Repairer, goals: list[Goal], split: Split) -> None:
        self._teacher, self._dataset = cast(Maskable, repairer.teacher), repairer.models.dataset
        self.users, self.items = (
            torch.cat([g.user for g in goals]),
            torch.cat([g.item for g in goals]),
        )
        self._scores, self._split = torch.cat([goal.scores for goal in goals]), split
        self._seen, self._goal = self._dataset.seen(self.users, split), goals[0]

    def effects(self, fix: Fix) -> pd.DataFrame:
        teacher, users, items = self._teacher, self.users, self.items[:, None]
        nodes = fix.nodes.flatten(1)
        after = without = teacher.score(users, nodes)
        if self._goal.scope == "item":
            change = teacher.score_change(users, self.items, nodes[:, None])
            after = self._scores.scatter_add(1, items, change)
        if isinstance(teacher, Folded):
            only = teacher.score(users, teacher.all_but(users, nodes))
        else:
            only = teacher.score(
                users, _all_but(self._dataset.graph, users, self.items, fix.reasons)
            )
        old, new = (top_items(s, self._seen, self._goal.top) for s in (self._scores, after))
        was, now = (accuracy(self._dataset, self._split, users, best) for best in (old, new))
        others = (old >= 0) & (old != items)
        left = others & (old[:, :, None] != new[:, None]).all(2)
        columns = {
            **{
                name: ranks_of(scores, self._seen, items)[:, 0]
                for name, scores in (("after", after), ("without", without), ("only", only))
            },
            "size": fix.reasons.present.sum(1),
            "hr_change": now["hr"] - was["hr"],
            "ndcg_change": now["ndcg"] - was["ndcg"],
            "ndcg": was["ndcg"],
            "displaced": left.sum(1) / others.sum(1).clamp(min=1),
        }
        return pd.DataFrame({name: column.cpu() for name, column in columns.items()})


def _all_but(graph: Graph, users: Tensor, items: Tensor, reasons: Reasons) -> Tensor:
    """Return the nodes whose masking leaves each pair only these reasons.

    They are the other aspects or, for paths, the other neighbours of the user and of the item.
    """
    if isinstance(reasons, AspectReasons):
        every = torch.arange(graph.num_aspects, device=graph.device) + graph.start[ASPECT]
        nodes = every.expand(len(users), -1)
    else:
        ends = {(graph.number(m[0]), True) for m in graph.metapaths}
        ends |= {(graph.number(m[-1]) ^ 1, False) for m in graph.metapaths}
        near = [
            graph.csr.neighbours(users if first else items + graph.start[ITEM], r)
            for r, first in ends
        ]
        keys = torch.cat([owner << 32 | node for owner, node in near]).unique()
        nodes = padded_rows(keys >> 32, keys & 0xFFFFFFFF, len(users))
    return nodes.masked_fill((nodes[:, :, None] == reasons.interior.flatten(1)[:, None]).any(2), -1)


def _summary(table: pd.DataFrame | None, cases: int, top: int) -> RepairScores:
    if table is None:
        return RepairScores(0.0 if cases else None, *[None] * 8)
    mean: dict[str, Any] = {
        name: None if pd.isna(value) else float(value) for name, value in table.mean().items()
    }
    pn = necessity(torch.tensor(table["without"].to_numpy()), top)
    ps = sufficiency(torch.tensor(table["only"].to_numpy()), top)
    return RepairScores(
        success=int((table["after"] > top).sum()) / cases,
        size=mean["size"],
        hr_change=mean["hr_change"],
        ndcg_change=mean["ndcg_change"],
        ndcg_share=mean["ndcg_change"] / mean["ndcg"] if mean["ndcg"] else None,
        displaced=mean["displaced"],
        pn=pn,
        ps=ps,
        f_ns=f_ns(pn, ps),
    )
