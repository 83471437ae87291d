"""The view that a mask gives of a teacher."""

from dataclasses import dataclass

from torch import Tensor

from kgxai.core.protocols import Maskable
from kgxai.graphs import Mask


@dataclass(frozen=True)
class MaskedView:
    """An item with entries of its own is scored by itself, so the others keep their scores."""

    teacher: Maskable
    mask: Mask

    def score(self, users: Tensor) -> Tensor:
        everywhere, (owners, items) = self.mask.blocked(users), self.mask.pairs(users)
        scores = self.teacher.score(users, everywhere if everywhere.numel() else None)
        if not len(items):
            return scores
        plain = self.teacher.score(users) if everywhere.numel() else scores
        hidden = self.mask.blocked(users[owners], items)[:, None]
        change = self.teacher.score_change(users[owners], items, hidden)[:, 0]
        return scores.index_put((owners, items), plain[owners, items] + change)
