"""The view that a mask gives of a teacher, and the changes that it makes."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from kgxai.core.protocols import Maskable
from kgxai.core.ranking import batch_size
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


def changes_by_scoring(
    ask: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]],
    num_items: int,
    users: Tensor,
    items: Tensor,
    hidden: Tensor,
) -> Tensor:
    """`score_change` for a teacher that has to score every item. Each distinct mask is asked once.

    `ask(users, blocked)` gives the scores, and for each row a count that differs from the unmasked
    one's if the mask took effect. Rounding differs between batches, and would pass for a change.
    """
    pairs, masks, _ = hidden.shape
    hidden = pad(hidden, (0, 0, 1, 0), value=-1).flatten(0, 1).long()
    users, items = users.repeat_interleave(masks + 1), items.repeat_interleave(masks + 1)
    group = users.unique(return_inverse=True)[1]
    for nodes in hidden.T:
        group = (group << 32 | nodes + 1).unique(return_inverse=True)[1]
    group, order = group.sort(stable=True)
    starts = torch.searchsorted(group, group.unique_consecutive())
    size = batch_size(num_items, users.device)
    scores, counts = hidden.new_zeros(len(group), dtype=torch.float), torch.zeros_like(group)
    for low in range(0, len(starts), size):
        rows = order[starts[low : low + size]]
        found, count = ask(users[rows], hidden[rows])
        span = slice(starts[low], starts[low + size] if low + size < len(starts) else None)
        own, cells = group[span] - low, order[span]
        scores[cells], counts[cells] = found[own, items[cells]].float(), count[own]
    scores, counts = scores.view(pairs, masks + 1), counts.view(pairs, masks + 1)
    change = (scores[:, 1:] - scores[:, :1]).nan_to_num(nan=0.0)
    return change.masked_fill(counts[:, 1:] == counts[:, :1], 0)
