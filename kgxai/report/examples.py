"""A few users to look at, chosen by a fixed rule so that failures are among them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from kgxai.core.ranking import sample_users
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


@dataclass(frozen=True)
class Example:
    """One recommendation of one user, and what a dislike of it would do.

    `role` is "chosen", "success", "typical", "failure" ("weakest" if every case falls),
    "unexplained" or "random". `history` is a few of their `past_items`. `own` is the sentence of
    the teacher's own best reason, and `quotes` are by aspect. `explanation` is None if the user is
    recommended nothing.
    """

    role: str
    user: Node
    past_items: int
    history: list[Node]
    explanation: Explanation | None
    own: str | None
    quotes: dict[str, Quote]
    repair: Repair | None


def choose(cases: Cases, listed: Listed, by: str, seed: int) -> Iterator[tuple[str, int, int]]:
    """Give (role, user, item). No user comes twice."""
    taken = listed.users[:0]
    for role, pairs, place in _candidates(cases, listed, by, seed):
        if (free := (~torch.isin(pairs[0], taken)).nonzero()[:, 0]).numel():
            user, item = pairs[:, free[(free - place).abs().argmin()]]
            taken = torch.cat([taken, user[None]])
            yield role, int(user), int(item)


def _candidates(
    cases: Cases, listed: Listed, by: str, seed: int
) -> Iterator[tuple[str, Tensor, float]]:
    """Give each role's [2, pairs] in order, and the place in them that it wants."""

    def shuffled(*columns: Tensor) -> Tensor:
        order = torch.randperm(len(columns[0]), generator=torch.Generator().manual_seed(seed))
        return torch.stack(columns)[:, order.to(columns[0].device)]

    explained = listed.reasons[by].present[:, 0]
    if by in cases.falls and (given := cases.reasons[by].present[:, 0]).any():
        # Many cases fall equally far, and the order of IDs should not choose among them.
        table = shuffled(cases.users[given], cases.items[given], cases.falls[by][given].long())
        # An item rises when those above it fall, which makes its own reason no worse.
        falls, order = table[2].clamp(min=0).sort(stable=True)
        pairs, still = table[:2, order], int((falls == 0).sum())
        yield "success", pairs[:, still:], (len(order) - still - 1) / 2
        yield "typical", pairs, (len(order) - 1) / 2
        yield ("failure", pairs[:, :still], 0) if still else ("weakest", pairs, 0)
    else:
        first = torch.diff(listed.users, prepend=listed.users[:1] - 1) != 0
        pairs = shuffled(listed.users[first & explained], listed.items[first & explained])
        yield from [("random", pairs, 0)] * _AT_RANDOM
    yield "unexplained", shuffled(listed.users[~explained], listed.items[~explained]), 0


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
        """The users who were `asked` for come first, each with their best item."""
        models, by = self._models, self._explaining.names[1]
        rows = dict.fromkeys(int(user_row(models.dataset, user)) for user in asked)
        return [
            *(self._one("chosen", row, None) for row in rows),
            *(self._one(*found) for found in choose(cases, listed, by, models.seed)),
        ]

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
