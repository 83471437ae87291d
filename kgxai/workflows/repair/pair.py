"""`kgxai scrutinize --user --item`: one dislike, from the list before it to the list after."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, cast

from torch import Tensor

from kgxai.core.folding import Folded
from kgxai.core.masking import MaskedView
from kgxai.core.protocols import Maskable
from kgxai.core.ranking import ranks_of, top_items
from kgxai.errors import unknown
from kgxai.graphs import ITEM, Node
from kgxai.workflows.display.shown import Shown
from kgxai.workflows.feedback.steering import Ranking, Steering
from kgxai.workflows.feedback.store import SCOPES, Dislike, Scope
from kgxai.workflows.lookup import check_positive, user_row
from kgxai.workflows.models import Models, Teacher, WorkspacePath
from kgxai.workflows.pairing import check_maskable, kind_given
from kgxai.workflows.registry import DEFAULT_PAIRS, DEFAULT_WORKSPACE, entry_of, is_foreign
from kgxai.workflows.repair.goal import Fix, Goal
from kgxai.workflows.repair.search import find_fix
from kgxai.workflows.wording import Reason

Outcome = Literal["repaired", "hidden", "no_small_set", "not_recommended", "already_disliked"]


@dataclass(frozen=True)
class Repair(Shown):
    """`masked` are the reasons, and `masked_nodes` the nodes of theirs that the mask hides.

    A rank is None where the item is in no list: the user has it, or it is hidden. `stored` is the
    dislike's number in the workspace. `apc` and `cases` describe this one pair.

    `estimate` says that the teacher cannot be masked, so that the outcome is the student's
    estimate. `removed` are the past items that the mask takes from a teacher that reads only those.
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
    estimate: bool = False
    removed: Sequence[Node] = ()

    def dislike(self) -> Dislike | None:
        """Return what there is to store, if anything changed."""
        if self.outcome not in ("repaired", "hidden"):
            return None
        now = datetime.now(UTC).isoformat(timespec="seconds")
        what = self.user, self.item, self.name, self.scope, self.top, self.masked_nodes
        return Dislike(0, *what, self.outcome == "hidden", self.teacher, now)


class Repairer:
    """A teacher and an explainer, loaded once for many dislikes. Only `apply` stores anything.

    With `hide`, an item that no small set takes out is hidden, and any teacher will do.
    """

    def __init__(
        self,
        models: Models,
        teacher: Teacher | None = None,
        by: str | None = None,
        hide: bool = False,
    ) -> None:
        self.models, self._hide = models, hide
        self.names = teacher, by = models.names(teacher, by)
        maskable, self._estimate = models.maskable(teacher), models.estimates(teacher, by)
        if not self._estimate and (maskable or not hide):
            instead = f"use --by {DEFAULT_PAIRS['items'][1]} for an estimate"
            instead = instead if is_foreign(teacher) else "add --hide to hide a disliked item"
            check_maskable(teacher, maskable, by, "masked", instead)
        if maskable or self._estimate:
            self._explainer = models.explainer(by, teacher)
        self._kind = kind_given(by, teacher)
        self.teacher, self._wording = models.steerable(teacher, by), models.wording

    def fix(self, goal: Goal) -> Fix | None:
        """Return a smallest set of reasons that meets the goal, if there is one of up to five."""
        if not isinstance(self.teacher, Maskable):
            return None
        # An estimate can mask only what its student can.
        widen = entry_of(self.names[1 if self._estimate else 0]).kind == "items"
        return find_fix(self.models.graph, self.teacher, self._explainer, self._kind, goal, widen)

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
            earlier = self.models.feedback.read(user)
        steering, items = Steering(dataset, earlier), users.new_tensor([row])
        now = steering.rank(self.teacher, users)
        rank, listed = self._place(now, items, top)
        result = Repair(
            *(user, node.id, node.name, "not_recommended", rank, rank, [], [], listed, listed),
            *(*self.names, scope, top, 0.0),
            estimate=self._estimate,
        )
        if now.disliked[0, row]:
            return replace(result, outcome="already_disliked")
        if rank is None or rank > top:
            return result

        scores, closed, length = now.scores, now.closed, top
        if self._estimate:  # the item may have to fall below others that are not listed
            scores, closed = self._unlisted_too(steering, users)
            length = min(top, int((~(now.closed | now.disliked)).sum()))
        rivals = (~(closed | now.disliked)).index_fill(1, items, False)
        goal = Goal(users, items, length, scope, scores, rivals, steering.mask.blocked(users))
        if fix := self.fix(goal):
            numbers = fix.nodes[fix.nodes >= 0]
            reasons = wording.reasons(users, items, fix.reasons)[0]
            result = replace(
                result,
                outcome="repaired",
                masked=[replace(reason, estimate=self._estimate) for reason in reasons],
                masked_nodes=list(map(wording.node, dict.fromkeys(numbers.tolist()))),
                removed=self._removed(users, numbers),
            )
        else:
            result = replace(result, outcome="hidden" if self._hide else "no_small_set")
        if (dislike := result.dislike()) is None:
            return result
        steering = Steering(dataset, [*earlier, dislike])
        after, listed = self._place(steering.rank(self.teacher, users), items, top)
        if self._estimate and after is None and fix:
            after = int(ranks_of(*self._unlisted_too(steering, users), items[None]))
        return replace(result, rank_after=after, after=listed, apc=after and float(after - rank))

    def apply(self, user: str, item: str, scope: Scope = "item", top: int = 20) -> Repair:
        """Repair one dislike and, if that changes anything, store it."""
        while True:
            result = self.repair(user, item, scope, top)
            if (dislike := result.dislike()) is None:
                return result
            # If it is not stored, another command was quicker.
            if stored := self.models.feedback.add([dislike]):
                return replace(result, stored=stored[0].number)

    def _unlisted_too(self, steering: Steering, users: Tensor) -> tuple[Tensor, Tensor]:
        view = MaskedView(cast(Maskable, self.teacher), steering.mask)
        return view.score(users), self.models.dataset.seen(users)

    def _removed(self, users: Tensor, nodes: Tensor) -> list[Node]:
        if not isinstance(self.teacher, Folded):
            return []
        return list(map(self._wording.item, self.teacher.removed(users, nodes[None])[1].tolist()))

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
    teacher: Teacher | None = None,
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
    repairer = Repairer(models, teacher, by, hide)
    return (repairer.apply if apply else repairer.repair)(user, item, scope, top)
