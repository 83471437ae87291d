"""A few users to look at, chosen by a fixed rule so that failures are among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import torch
from torch import Tensor

from kgxai.core.ranking import ranks_of, sample_users, scores_of, user_batches
from kgxai.core.reasons import Reasons
from kgxai.graphs import Node
from kgxai.workflows.explain import Explaining, Explanation
from kgxai.workflows.lookup import user_row
from kgxai.workflows.measure import Cases, Listed
from kgxai.workflows.models import Models
from kgxai.workflows.pairing import EXPLAINING, can_mask, kind_given
from kgxai.workflows.quotes import Quote, Quotes
from kgxai.workflows.repair.pair import Repair, Repairer
from kgxai.workflows.wording import AspectReason

# The list that a disliked item has to leave.
REPAIR_TOP = 10
_HISTORY, _AT_RANDOM = 6, 3
# The cases to choose among, and how many of them to try for a repair that works.
_CASES, _TRIES = 200, 20


@dataclass(frozen=True)
class Example:
    """One recommendation of one user, and what a dislike of it would do.

    `role` is "chosen", "success", "typical", "failure" ("weakest" if every case falls),
    "repaired" (if no other is), "unexplained" or "random". `history` is a few of their
    `past_items`. `own` is the sentence of the teacher's own best reason, and `quotes` are by
    aspect. `explanation` is None if the user is recommended nothing.
    """

    role: str
    user: Node
    past_items: int
    history: list[Node]
    explanation: Explanation | None
    own: str | None
    quotes: dict[str, Quote]
    repair: Repair | None


class Examples:
    """Stored dislikes are neither used nor changed."""

    def __init__(self, models: Models, teacher: str, by: str) -> None:
        self._models, self._quotes = models, Quotes(models.graph)
        self._explaining = Explaining(models, teacher, by)
        compared = teacher in EXPLAINING and by != "teacher"
        self._own = Explaining(models, teacher, "teacher") if compared else None
        self.masks = can_mask(teacher, models.maskable(teacher), kind_given(by, teacher))
        repairs = self.masks or models.estimates(teacher, by)
        self.repairer = Repairer(models, teacher, by) if repairs else None

    def all(self, cases: Cases, listed: Listed, asked: Sequence[str]) -> list[Example]:
        """Those `asked` for come first, each with their best item. No other user comes twice."""
        rows = dict.fromkeys(int(user_row(self._models.dataset, user)) for user in asked)
        found, taken = [self._one("chosen", row, None) for row in rows], listed.users[:0]
        for role, pairs, place in self._candidates(cases, listed):
            free = (~torch.isin(pairs[0], taken)).nonzero()[:, 0]
            nearest = pairs[:, free[(free - place).abs().argsort(stable=True)[:_TRIES]]].T.tolist()
            if role == "repaired":
                shown = any(e.repair and e.repair.outcome == "repaired" for e in found)
                nearest = [] if shown else list(islice(filter(self._can_be_repaired, nearest), 1))
            for user, item in nearest[:1]:
                taken = torch.cat([taken, taken.new_tensor([user])])
                found.append(self._one(role, user, item))
        return found

    def _candidates(self, cases: Cases, listed: Listed) -> Iterator[tuple[str, Tensor, float]]:
        """Give each role's [2, pairs] in order, and the place in them that it wants."""
        by, shuffled = self._explaining.names[1], self._shuffled
        explained, every = (
            listed.reasons[by].present[:, 0],
            torch.stack([listed.users, listed.items]),
        )
        if by in cases.falls and (given := cases.reasons[by].present[:, 0]).any():
            # Many cases fall equally far, and the order of IDs should not choose among them.
            rows = shuffled(given)[:_CASES]
            drawn = torch.stack([cases.users[rows], cases.items[rows]])
            falls, order = self._falls(drawn, cases.reasons[by][rows]).sort(stable=True)
            pairs, still = drawn[:, order], int((falls == 0).sum())
            yield "success", pairs[:, still:], (len(order) - still - 1) / 2
            yield "typical", pairs, (len(order) - 1) / 2
            yield ("failure", pairs[:, :still], 0) if still else ("weakest", pairs, 0)
            yield "repaired", drawn, 0
        else:
            first = torch.diff(listed.users, prepend=listed.users[:1] - 1) != 0
            yield from [("random", every[:, shuffled(first & explained)], 0)] * _AT_RANDOM
        yield "unexplained", every[:, shuffled(~explained)], 0

    def _shuffled(self, marked: Tensor) -> Tensor:
        rows, dice = marked.nonzero()[:, 0], torch.Generator().manual_seed(self._models.seed)
        return rows[torch.randperm(len(rows), generator=dice).to(rows.device)]

    def _falls(self, pairs: Tensor, reasons: Reasons) -> Tensor:
        """Mask each best reason alone, as an example shows it. APC masks a user's three at once."""
        models, falls = self._models, []
        teacher: Any = models.teacher(self._explaining.names[0])
        for rows in user_batches(models.graph, torch.arange(pairs.shape[1])):
            users, items = pairs[0, rows], pairs[1, rows, None]
            scores, seen = scores_of(teacher, models.graph, users), models.dataset.seen(users)
            change = teacher.score_change(users, items[:, 0], reasons[rows].interior[:, :1])
            after = ranks_of(scores, seen, items, scores.gather(1, items) + change)
            falls.append((after - ranks_of(scores, seen, items))[:, 0].clamp(min=0))
        return torch.cat(falls)

    def _can_be_repaired(self, pair: Sequence[int]) -> bool:
        assert self.repairer is not None
        user, item = self._models.wording.node(pair[0]), self._models.wording.item(pair[1])
        return bool(self.repairer.repair(user.id, item.id, top=REPAIR_TOP, earlier=[]).masked)

    def _one(self, role: str, row: int, item: int | None) -> Example:
        graph, wording = self._models.graph, self._models.wording
        user, past = wording.node(row), graph.history(torch.tensor([row], device=graph.device))[1]
        history = list(map(wording.item, sample_users(past, _HISTORY, self._models.seed).tolist()))
        given = None if item is None else wording.item(item).id
        found = self._explaining.of(user.id, given, top=1, dislikes=[])
        if not found:
            return Example(role, user, len(past), history, None, None, {}, None)
        (best,), own, repair = found, None, None
        if self.masks:
            best = self._tested(best)
        if self._own and (theirs := self._own.of(user.id, best.item, dislikes=[])[0]).reasons:
            own = theirs.text
        if self.repairer and best.reasons and best.rank <= REPAIR_TOP:
            repair = self.repairer.repair(user.id, best.item, top=REPAIR_TOP, earlier=[])
        aspects = (reason.aspect for reason in best.reasons if isinstance(reason, AspectReason))
        quotes = {a: said for a in aspects if (said := self._quotes.about(best.item, a))}
        return Example(role, user, len(past), history, best, own, quotes, repair)

    def _tested(self, plain: Explanation) -> Explanation:
        """Keep the explainer's order: that of the effects would hide a wrong first guess."""
        (found,) = self._explaining.of(plain.user, plain.item, verify=True, dislikes=[])
        tested = {repr(replace(r, estimate=True, effect=None)): r for r in found.reasons}
        return replace(plain, reasons=[tested.get(repr(r), r) for r in plain.reasons])
