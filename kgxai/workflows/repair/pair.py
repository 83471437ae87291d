"""`kgxai scrutinize --user --item`: one dislike, from the list before it to the list after."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal

from torch import Tensor

from kgxai.core.protocols import Maskable, Traceable
from kgxai.core.ranking import ranks_of, top_items
from kgxai.core.reasons import Reasons
from kgxai.errors import unknown
from kgxai.graphs import ITEM, Node
from kgxai.workflows.feedback.steering import Ranking, Steering
from kgxai.workflows.feedback.store import SCOPES, Dislike, FeedbackStore, Scope
from kgxai.workflows.lookup import check_positive, user_row
from kgxai.workflows.models import Models, WorkspacePath
from kgxai.workflows.pairing import MASKABLE, check_maskable
from kgxai.workflows.registry import DEFAULT_WORKSPACE
from kgxai.workflows.repair.aspects import fix_aspects
from kgxai.workflows.repair.goal import Fix, Goal
from kgxai.workflows.repair.merging import merged
from kgxai.workflows.repair.paths import fix_paths
from kgxai.workflows.wording import Reason, Wording

Outcome = Literal["repaired", "hidden", "no_small_set", "not_recommended", "already_disliked"]
_CREDITED = 100  # of the explainer's reasons


@dataclass(frozen=True)
class Repair:
    """`masked` are the reasons, and `masked_nodes` the nodes of theirs that the mask hides.

    A rank is None where the item is in no list: the user has it, or it is hidden. `stored` is the
    dislike's number in the workspace. `apc` and `cases` describe this one pair.
    """

    user: str
    item: str
    name: str
    outcome: Outcome
    rank_before: int | None
    rank_after: int | None
    masked: Sequence[Reason]
    masked_nodes: list[Node]
    before: list[Node]
    after: list[Node]
    teacher: str
    by: str
    scope: Scope
    top: int
    apc: float | None
    cases: int = 1
    stored: int | None = None

    def dislike(self) -> Dislike | None:
        """Return what there is to store, if anything changed."""
        if self.outcome not in ("repaired", "hidden"):
            return None
        now = datetime.now(UTC).isoformat(timespec="seconds")
        what = self.user, self.item, self.name, self.scope, self.top, self.masked_nodes
        return Dislike(0, *what, self.outcome == "hidden", self.teacher, now)


class Repairer:
    """A teacher and an explainer, loaded once for many dislikes. It stores nothing.

    With `hide`, an item that no small set takes out is hidden, and any teacher will do.
    """

    def __init__(
        self, models: Models, teacher: str | None = None, by: str | None = None, hide: bool = False
    ) -> None:
        self.models, self._hide = models, hide
        self.names = teacher, by = models.names(teacher, by)
        if teacher in MASKABLE or not hide:
            check_maskable(teacher, by, "masked", "add --hide to hide a disliked item")
            self._explainer = models.explainer(by, teacher)
        self.teacher, self._wording = models.teacher(teacher), Wording(models.dataset)

    def fix(self, goal: Goal) -> Fix | None:
        """Return a smallest set of reasons that meets the goal, if there is one of up to five."""

        def credit() -> Reasons:
            return self._explainer.explain(goal.user, goal.item, _CREDITED)

        if isinstance(self.teacher, Traceable):
            fix = fix_paths(self.teacher, goal, credit)
            return fix and merged(self.models.graph, goal, fix)
        if isinstance(self.teacher, Maskable):
            return fix_aspects(self.models.graph, self.teacher, goal, credit)
        return None

    def repair(
        self,
        user: str,
        item: str,
        scope: Scope = "item",
        top: int = 20,
        earlier: Sequence[Dislike] | None = None,
    ) -> Repair:
        """Repair one dislike on top of the user's `earlier` ones: by default, those stored."""
        check_goal(scope, top)
        dataset, wording = self.models.dataset, self._wording
        users, row = user_row(dataset, user), dataset.graph.ids[ITEM].row(item)
        user, node = wording.node(int(users)).id, wording.item(row)
        if earlier is None:
            earlier = FeedbackStore(self.models.workspace).read(user)
        steering, items = Steering(dataset, earlier), users.new_tensor([row])
        now = steering.rank(self.teacher, users)
        rank, listed = self._place(now, items, top)
        result = Repair(
            *(user, node.id, node.name, "not_recommended", rank, rank, [], [], listed, listed),
            *(*self.names, scope, top, 0.0),
        )
        if now.disliked[0, row]:
            return replace(result, outcome="already_disliked")
        if rank is None or rank > top:
            return result

        rivals = (~(now.closed | now.disliked)).index_fill(1, items, False)
        goal = Goal(users, items, top, scope, now.scores, rivals, steering.mask.blocked(users))
        if fix := self.fix(goal):
            numbers = dict.fromkeys(fix.nodes[fix.nodes >= 0].tolist())
            masked = [
                replace(r, estimate=False) for r in wording.reasons(users, items, fix.reasons)[0]
            ]
            nodes = map(wording.node, numbers)
            result = replace(result, outcome="repaired", masked=masked, masked_nodes=list(nodes))
        else:
            result = replace(result, outcome="hidden" if self._hide else "no_small_set")
        if (dislike := result.dislike()) is None:
            return result
        then = Steering(dataset, [*earlier, dislike]).rank(self.teacher, users)
        after, listed = self._place(then, items, top)
        return replace(result, rank_after=after, after=listed, apc=after and float(after - rank))

    def _place(self, ranking: Ranking, items: Tensor, top: int) -> tuple[int | None, list[Node]]:
        scores, closed, _ = ranking
        best = top_items(scores, closed, top)[0].tolist()
        rank = None if closed[0, items] else int(ranks_of(scores, closed, items[None]))
        return rank, [self._wording.item(row) for row in best if row >= 0]


def check_goal(scope: str, top: int) -> None:
    check_positive(top=top)
    if scope not in SCOPES:
        raise unknown("scope", scope, SCOPES)


def scrutinize_pair(
    user: str,
    item: str,
    *,
    teacher: str | None = None,
    by: str | None = None,
    scope: Scope = "item",
    top: int = 20,
    apply: bool = False,
    hide: bool = False,
    workspace: WorkspacePath = DEFAULT_WORKSPACE,
    seed: int = 0,
    device: str = "auto",
) -> Repair:
    """Find a smallest set of up to five reasons whose masking takes the item out of the `top`.

    With the scope "user", they are masked for all of that user's items. With `hide`, the item is
    hidden if there is no such set. Only `apply` stores anything.
    """
    check_goal(scope, top)
    models = Models(workspace, seed=seed, device=device)
    user_row(models.dataset, user), models.graph.ids[ITEM].row(item)  # before any training
    repairer, store = Repairer(models, teacher, by, hide), FeedbackStore(models.workspace)
    while True:
        result = repairer.repair(user, item, scope, top)
        if not apply or (dislike := result.dislike()) is None:
            return result
        if stored := store.add([dislike]):  # else another command was quicker
            return replace(result, stored=stored[0].number)
