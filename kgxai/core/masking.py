"""The view that a mask gives of a teacher."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from kgxai.graphs import Mask


class _Teacher(Protocol):
    def score(self, users: Tensor, blocked: Tensor | None = None) -> Tensor:
        """Score all items, with each user's row of `blocked` nodes hidden."""

    def score_change(self, users: Tensor, items: Tensor, hidden: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class MaskedView:
    """An item with entries of its own is scored by itself, so the others keep their scores."""

    teacher: _Teacher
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
